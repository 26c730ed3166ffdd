"""Whatever Dask has done to the rows, each X meets its own y, or the call is refused."""

import itertools

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, wait
from numpy.testing import assert_allclose

import gramfit as gf

ROWS = 240
ADVICE = r"Take both from one Dask frame, as frame\[names\] and frame\[name\]"


@pytest.fixture
def local(rng):
    a = rng.normal(size=ROWS)
    numbers = {"t": range(ROWS), "u": rng.permutation(ROWS), "k": rng.integers(0, 8, ROWS)}
    return pd.DataFrame(numbers | {"a": a, "y": 2 * a, "w": rng.uniform(1, 2, ROWS)})


def lazy(frame, count=4, **options):
    return dd.from_pandas(frame, count, **options)


KEYS = pd.DataFrame({"k": range(7, -1, -1)})
MOVES = {
    "sort": lambda f: lazy(f).sort_values("k"),
    "shuffle": lambda f: lazy(f).shuffle("k", ignore_index=True),
    "set_index": lambda f: lazy(f).set_index("k"),
    "merge": lambda f: lazy(f).merge(lazy(KEYS), on="k", broadcast=False),
    "broadcast": lambda f: lazy(f).merge(lazy(KEYS, 2), on="k", broadcast=True),
    "lookup": lambda f: lazy(KEYS, 1).merge(lazy(f), on="k"),
    "sort one partition": lambda f: lazy(f, 1).sort_values("k").reset_index(drop=True),
    "index one partition": lambda f: lazy(f, 1).set_index("u"),
    "sample": lambda f: lazy(f).sample(frac=1, random_state=0),
    "from_pandas": lambda f: lazy(f.set_index("u")),
    "reversed": lambda f: lazy(f.set_axis(pd.RangeIndex(ROWS)[::-1])),
}
FORMS = {
    "lazy": lambda part: part,
    "array": lambda part: part.values,
    "persisted": lambda part: part.persist(),
    "persisted array": lambda part: part.values.persist(),
    "rebuilt": lambda part: dd.from_dask_array(part.to_dask_array(lengths=True)),
    "pandas": lambda part: part.compute(),
    "numpy": lambda part: part.compute().to_numpy(),
}
IN_MEMORY = {"pandas", "numpy"}


def slope(X, y, weights=None):
    model = gf.LinearRegression().fit(X, y, weights)
    assert model.n_rows_ == ROWS
    return model.coef_[0]


def slope_or_refusal(X, y):
    try:
        return slope(X, y)
    except ValueError as error:
        message = str(error)
    assert "Take both from one Dask frame" in message
    assert "to_numpy" not in message
    return None


@pytest.mark.parametrize("move", MOVES)
def test_no_mix_of_forms_is_paired_wrongly(local, move):
    frame = MOVES[move](local)
    xs, ys = ({k: form(part) for k, form in FORMS.items()} for part in (frame[["a"]], frame.y))
    for x_form, y_form in itertools.product(FORMS, repeat=2):
        if {x_form, y_form} - IN_MEMORY:
            found = slope_or_refusal(xs[x_form], ys[y_form])
            assert found is None or found == pytest.approx(2), (x_form, y_form)
    y = local.y.to_numpy()
    for form in FORMS.keys() - IN_MEMORY:
        for target in (y, da.from_array(y, 60)):
            assert slope_or_refusal(xs[form], target) is None, form
        assert slope_or_refusal(local[["a"]].to_numpy(), ys[form]) is None, form


def doubling():
    return gf.LinearRegression().fit(pd.DataFrame({"a": [0, 1, 2]}), [0, 2, 4])


#: Each is 2 if the rows are paired rightly.
CALLS = {
    "fit": slope,
    "partial_fit": lambda X, y, w: gf.LinearRegression().partial_fit(X, y, w).coef_[0],
    "search": lambda X, y, w: gf.RidgeCV([1e-12], cv=3).fit(X, y, w).coef_[0],
    "moments": lambda X, y, w: gf.Ridge(0).fit_moments(gf.Moments.from_data(X, y, w)).coef_[0],
    "fit_path": lambda X, y, w: gf.fit_path(X, y, alphas=[1e-12], sample_weight=w).coefs[0, 0],
    "fit_chunks": lambda X, y, w: gf.LinearRegression().fit_chunks([(X, y, w)]).coef_[0],
    "score": lambda X, y, w: 2 * doubling().score(X, y, w),
    "check": lambda X, y, w: 2 + np.abs(gf.check(X.a, y, w).residuals).max(),
    "fit_line": lambda X, y, w: gf.fit_line(X.a, y).slope,
    "r2_score": lambda X, y, w: 2 * gf.metrics.r2_score(y, doubling().predict(X), sample_weight=w),
    "mse": lambda X, y, w: 2 + gf.metrics.mean_squared_error(y, doubling().predict(X)),
}


@pytest.mark.parametrize("move", ["sort", "set_index", "merge", "from_pandas"])
@pytest.mark.parametrize("call", CALLS)
def test_columns_of_one_frame_are_paired_in_every_call(local, call, move):
    frame = MOVES[move](local)
    assert CALLS[call](frame[["a"]], frame.y, frame.w) == pytest.approx(2)
    with pytest.raises(ValueError, match=ADVICE):
        CALLS[call](frame[["a"]], local.y.to_numpy(), None)


@pytest.mark.parametrize("move", MOVES)
def test_one_frame_may_be_persisted_or_made_an_array_whole(local, move):
    frame = MOVES[move](local)
    kept, array = frame.persist(), frame[["a", "y"]].values
    assert slope(frame[["a"]], frame.y) == pytest.approx(2)
    assert slope(kept[["a"]], kept.y) == pytest.approx(2)
    assert slope(kept[["a"]].values, kept.y.values) == pytest.approx(2)
    for each in (array, array.persist()):
        assert slope(each[:, :1], each[:, 1]) == pytest.approx(2)


def test_weights_and_groups_are_paired_too(local, rng):
    local["y"] += rng.normal(size=ROWS)
    frame = MOVES["merge"](local)
    model = gf.LinearRegression().fit(local[["a"]], local.y, local.w)
    expected = model.summary(local[["a"]], local.y, local.w, cov="cluster", groups=local.k)
    data = frame[["a"]], frame.y, frame.w
    assert_allclose(model.summary(*data, cov="cluster", groups=frame.k).stderr, expected.stderr)
    with pytest.raises(ValueError, match=f"X and groups may not.*{ADVICE}"):
        model.summary(*data, cov="cluster", groups=local.k.to_numpy())
    with pytest.raises(ValueError, match=f"X and sample_weight may not.*{ADVICE}"):
        model.fit(*data[:2], local.w.to_numpy())
    with pytest.raises(ValueError, match=f"X and sample_weight may not.*{ADVICE}"):
        model.predict_interval(local[["a"]], sample_weight=frame.w)


def test_a_plot_draws_each_row_beside_its_own_prediction(local):
    from matplotlib.figure import Figure

    frame = MOVES["merge"](local)
    ax = gf.plot.fit(doubling(), frame[["a"]].assign(b=0), frame.y, Figure().subplots())
    x, y = ax.collections[0].get_offsets().T
    assert_allclose(y, 2 * x)


def test_a_frame_whose_order_is_certain_takes_any_y(local, tmp_path):
    local.to_csv(tmp_path / "rows.csv", index=False)
    lazy(local).to_parquet(tmp_path / "rows")
    files = dd.read_csv(tmp_path / "rows.csv", blocksize=4000), dd.read_parquet(tmp_path / "rows")
    unsorted = lazy(local.set_index("u"), sort=False)
    y = local.y.to_numpy()
    for frame in (lazy(local), lazy(local).repartition(npartitions=3), unsorted, *files):
        X = frame[["a"]] - frame.a.mean()
        for target in (y, da.from_array(y, 70), frame.y, frame.y.values):
            assert slope(X, target) == pytest.approx(2)
        assert slope(frame[["a"]].values, frame.y.values) == pytest.approx(2)
    for frame in files:
        assert slope(frame[["a"]].values, y) == pytest.approx(2)


def test_labels_that_identify_the_rows_are_proof(local):
    for frame in (lazy(local), lazy(local).set_index("u"), MOVES["from_pandas"](local)):
        X, y = frame[["a"]], frame.y
        for pair in (dask.persist(X, y), (X.compute(), y), (X, y.compute())):
            assert slope(*pair) == pytest.approx(2)


@pytest.mark.parametrize("label", [lambda y: y, lambda y: y.reset_index(drop=True)])
def test_the_refusal_of_a_pandas_y_does_not_advise_an_array(local, label):
    shuffled = local.sample(frac=1, random_state=0)
    assert slope_or_refusal(lazy(shuffled)[["a"]], label(shuffled.y)) is None


def test_more_blocks_than_partitions(local):
    frame = lazy(local, 2).sort_values("t", npartitions=20)
    assert slope(frame[["a"]], frame.y) == pytest.approx(2)


def test_as_many_blocks_of_other_lengths(local):
    X, y = lazy(local, 2)[["a"]], da.from_array(local.y.to_numpy(), 150)
    for target in (y, y[y < np.inf]):
        assert slope(X, target) == pytest.approx(2)


def test_a_frame_is_read_once(local):
    reads = []
    frame = dd.from_map(lambda i: reads.append(i) or local[i::4], range(4), meta=local[:0])
    assert slope(frame[["a"]], frame.y, frame.w) == pytest.approx(2)
    assert sorted(reads) == [0, 1, 2, 3]


def test_a_column_may_have_the_name_of_an_attribute_of_arrays(local):
    frame = lazy(local.rename(columns={"a": "numblocks"}))
    assert slope(frame[["numblocks"]], frame.y) == pytest.approx(2)


def test_on_a_cluster(local):
    y = local.y.to_numpy()
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        for move in ("sort", "merge"):
            frame = MOVES[move](local)
            # Dask can stall if a shuffle is asked for again while it is being persisted.
            wait(kept := frame.persist())
            wait(array := frame[["a"]].values.persist())
            for each in (frame, kept):
                assert slope(each[["a"]], each.y) == pytest.approx(2)
                assert gf.fit_line(each.a, each.y).slope == pytest.approx(2)
            for X in (frame[["a"]], kept[["a"]], kept[["a"]].values, array):
                assert slope_or_refusal(X, y) is None
        assert slope(da.from_array(local[["a"]].to_numpy(), 50).persist(), y) == pytest.approx(2)


@pytest.fixture
def csv(local, tmp_path):
    lazy(local).to_csv(tmp_path / "*.csv", index=False)
    return dd.read_csv(tmp_path / "*.csv")


def one(frame):
    return frame.repartition(npartitions=1).reset_index(drop=True)


def anew(frame):
    return frame.reset_index(drop=True)


def mixed(part):
    return part.sample(frac=1, ignore_index=True)


#: Each gives two frames of the same rows in different orders, from files and from pandas.
UNLIKE = {
    "merges": lambda c, p: (one(c).merge(KEYS, on="k"), lazy(KEYS, 1).merge(one(c), on="k")),
    "merge keys": lambda c, p: (lazy(each, 1).merge(c, on="k") for each in (KEYS, KEYS[::-1] + 0)),
    "sorts": lambda c, p: (one(c).sort_values(by, ignore_index=True) for by in "uw"),
    "sort keys": lambda c, p: (one(c).assign(u=one(c)[by]).sort_values("u") for by in "uw"),
    "samples": lambda c, p: (anew(c.sample(frac=1, random_state=seed)) for seed in (0, 1)),
    "own samples": lambda c, p: (
        anew(c[names].map_partitions(dask.utils.M.sample, frac=1)) for names in (["a"], ["y"])
    ),
    "map_partitions": lambda c, p: (c.map_partitions(lambda q: KEYS.merge(q, on="k")), c),
    "one partition": lambda c, p: (lazy(p, 1).map_partitions(mixed), lazy(p, 1)),
    "known divisions": lambda c, p: (lazy(p).map_partitions(mixed), lazy(p)),
    "random_split": lambda c, p: (c.random_split([1.0, 0.0], shuffle=True)[0], c),
    "nlargest": lambda c, p: (c.nlargest(ROWS, "a"), c),
    "groupby": lambda c, p: (anew(c.groupby("u", sort=sort).first()) for sort in (False, True)),
    "set_index": lambda c, p: (lazy(p).set_index("u"), lazy(p.set_axis(p.t.to_numpy().copy()))),
    "unnamed": lambda c, p: (lazy(p).set_index("u").rename_axis(None), lazy(p.set_axis([*p.t]))),
    "labels": lambda c, p: (lazy(p, 1).loc[list(p.u)], lazy(p, 1)),
    "aligned": lambda c, p: (one(c).sort_values("u") + 0 * one(c), one(c).sort_values("u")),
}


@pytest.mark.parametrize("case", UNLIKE)
def test_frames_that_were_moved_unalike_are_refused(local, csv, case):
    first, second = UNLIKE[case](csv, local)
    for X, y in itertools.product((first[["a"]], first[["a"]].values), (second.y, second.y.values)):
        assert slope_or_refusal(X, y) is None
    with pytest.raises(ValueError, match=ADVICE):
        gf.fit_line(first.a, second.y)


def test_partitions_in_another_order_are_refused(csv):
    head, tail = csv.partitions[:2], csv.partitions[2:]
    for moved in (csv.partitions[::-1], dd.concat([tail, head])):
        assert slope_or_refusal(moved[["a"]], csv.y) is None
    assert slope(dd.concat([head, tail])[["a"]], csv.y) == pytest.approx(2)


def test_arrays_that_were_persisted_uncounted(local, csv):
    frame = csv.shuffle("k")
    parts = (part.values.astype("f4").persist() for part in (frame[["a"]], frame.y))
    assert slope_or_refusal(*parts) is None
    X, y = da.from_array(local[["a"]].to_numpy(), 50), da.from_array(local.y.to_numpy(), 50)
    counted = (each[y < np.inf].astype("f4").compute_chunk_sizes() for each in (X, y))
    for pair in ((X.rechunk(70), y + 0), (X[y < np.inf], y[y < np.inf]), counted):
        assert slope(*dask.persist(*pair)) == pytest.approx(2)


@pytest.mark.parametrize("move", ["sort", "from_pandas"])
@pytest.mark.parametrize("change", [lambda a: a.rechunk(70), lambda a: a + 0, lambda a: a[:, :1]])
def test_a_persisted_array_is_refused_beside_a_frame(local, csv, move, change):
    both = change(MOVES[move](local)[["a", "y"]].to_dask_array(lengths=True)).persist()
    for y in (local.y, lazy(local).y, csv.y, csv.y.values):
        assert slope_or_refusal(both[:, :1], y) is None
    assert slope_or_refusal(lazy(local)[["y"]], both[:, 0]) is None
    assert slope(dd.from_dask_array(both)[[0]], 2 * both[:, 0]) == pytest.approx(2)


def test_an_array_that_was_only_persisted_takes_any_y(local):
    X = da.from_array(local[["a"]].to_numpy(), 50).persist()
    for y in (local.y, lazy(local).y):
        assert slope(X, y) == pytest.approx(2)


@pytest.mark.parametrize(
    "move",
    [
        lambda c: c.sample(frac=1, random_state=0),
        lambda c: lazy(KEYS, 1).merge(c, on="k"),
        lambda c: one(c).sort_values("k"),
        lambda c: c.merge(KEYS, on="k").sample(frac=1),
        lambda c: c.map_partitions(mixed),
    ],
)
def test_arrays_of_one_frame_that_moved_within_its_partitions(csv, move):
    frame = move(csv)
    X, y = frame[["a"]].values, frame.y.values
    assert slope(X, y) == pytest.approx(2)
    assert gf.fit_line(X[:, 0], y).slope == pytest.approx(2)


def test_one_index_object_is_proof(local, csv, tmp_path):
    local.to_parquet(tmp_path / "rows")
    parquet = dd.read_parquet(tmp_path / "rows")
    changed = csv.map_partitions(lambda part: part.assign(z=1))[["a"]], csv.y
    for X, y in (changed, *(dask.persist(each[["a"]], each.y) for each in (csv, parquet))):
        assert slope(X, y) == pytest.approx(2)
        assert gf.fit_line(X.a, y).slope == pytest.approx(2)


def test_an_array_from_a_frame_that_from_pandas_did_not_sort(local):
    for rows, expected in ((local, pytest.approx(2)), (local[::-1], None)):
        frame = lazy(rows)
        X = frame[["a"]].to_dask_array(lengths=True)
        assert slope_or_refusal(X, rows.y.to_numpy()) == expected
        assert slope_or_refusal(rows[["a"]].to_numpy(), frame.y.values) == expected


KEEPING = {
    "standardised": lambda f: (f.a - f.a.mean()) / f.a.std() * f.a.std(),
    "functions": lambda f: np.log(np.exp(f.a.abs() - abs(f.a) + f.a)).round(12).clip(-9, 9),
    "gaps": lambda f: f.a.where(f.t >= 0).fillna(f.a.quantile()).ffill().dropna(),
    "lookup": lambda f: f.a + 0 * f.k.map(f.groupby("k").y.mean(), meta=("k", float)),
    "filters": lambda f: f[f.k.isin(range(8))].query("t >= 0").loc[f.t >= 0].a,
    "windows": lambda f: f.a + 0 * f.t.cumsum() + 0 * f.t.shift(1).fillna(0),
    "dummies": lambda f: dd.get_dummies(f.astype({"k": str}).categorize("k")).drop(columns="t").a,
    "columns": lambda f: dd.concat([f.t, f.rename(columns={"a": "b"}).b], axis=1).b.rename("a"),
    "cut": lambda f: f.repartition(npartitions=7).reset_index().a,
    "rebuilt": lambda f: dd.from_delayed(f.to_delayed(), f._meta).a,
    "row sums": lambda f: f[["a"]].sum(axis=1),
}


@pytest.mark.parametrize("count", [1, 4])
@pytest.mark.parametrize("step", KEEPING)
def test_steps_that_keep_rows_in_order_take_any_y(local, step, count):
    if step in ("lookup", "rebuilt") and dask.__version__.startswith("2025.1."):
        pytest.skip("this Dask cannot show the one graph unoptimised, and hides the other's steps")
    frame = lazy(local, count)
    X = KEEPING[step](frame).to_frame("a")
    assert slope(X, local.y.to_numpy()) == pytest.approx(2)
