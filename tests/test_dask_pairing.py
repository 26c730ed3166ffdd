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
