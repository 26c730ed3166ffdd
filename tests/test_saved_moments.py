"""A saved model gives no row away, and stays useful without its moments."""

import json
import pickle
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

import gramfit as gf
from gramfit.exceptions import MomentsOmittedWarning

pytestmark = pytest.mark.filterwarnings("error::gramfit.exceptions.MomentsOmittedWarning")
ROWS = 600


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


@pytest.fixture
def frame(rng):
    return pd.DataFrame(
        {
            "a": rng.normal(size=ROWS),
            "g": rng.choice(["p", "q", "r"], ROWS),
            "flag": rng.integers(0, 2, ROWS),
            "rating": rng.integers(-2, 3, ROWS),
            "y": rng.normal(size=ROWS),
        }
    )


def column(usual, *others):
    """A column with other values in a few rows, which no sample of every third row meets."""
    values = np.full(ROWS, usual, object if isinstance(usual, str) else float)
    values[[301, 415, 598][: len(others)]] = others
    return values


def in_chunks(model, X, y, weights):
    for number, start in enumerate(range(0, ROWS, 70)):
        rows = slice(start, start + 70)
        names = list(X)[:: -1 if number % 2 else 1]
        model.partial_fit(X[rows][names], y[rows], None if weights is None else weights[rows])
    return model


def by_moments(model, X, y, weights):
    weights = np.ones(ROWS) if weights is None else weights
    first = gf.Moments.from_data(X[:350], y[:350], weights[:350])
    second = gf.Moments.from_data(X[350:][list(X)[::-1]], y[350:], weights[350:])
    return model.fit_moments(pickle.loads(pickle.dumps(first + second)))


WAYS = {
    "fit": lambda model, *data: model.fit(*data),
    "chunks": in_chunks,
    "moments": by_moments,
    "dask": lambda model, X, y, weights: model.fit(dd.from_pandas(X, 4), y, weights),
}
REVEALING = {
    "level of one row": (lambda f: column("m", "z"), r"level 'x\[z\]'"),
    "level of two rows": (lambda f: column("m", "z", "z"), r"level 'x\[z\]'"),
    "baseline": (lambda f: column("m", "a"), r"level 'x\[a\]'"),
    "one 1": (lambda f: column(0, 1), "'x' may differ"),
    "two 0s": (lambda f: column(1, 0, 0), "'x' may differ"),
    "two amounts": (lambda f: column(0, 3.7, 120), "'x' may differ"),
    "amounts that cancel": (lambda f: column(0, 5, -5), "'x' may differ"),
    "usual value": (lambda f: column(37.3, 41.9), "'x' may differ"),
    "large usual value": (lambda f: column(1e9 + 0.1, 1e9 + 1.1, 1e9 + 1.1), "'x' may differ"),
    "near copy": (lambda f: f.flag ^ column(0, 1).astype(int), "'flag' and 'x' together"),
}


def omits(model, path, match):
    with pytest.warns(MomentsOmittedWarning, match=f"{match}.*partial_fit need moments=True"):
        model.save(path)
    document = json.loads(path.read_text())
    return (document["moments"], document["repeats"]) == ("omitted", None)


def keeps(model, path):
    model.save(path)
    return isinstance(json.loads(path.read_text())["moments"], dict)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("case", REVEALING)
def test_moments_that_reveal_a_row_are_left_out(frame, path, rng, case, weighted, way):
    make, reason = REVEALING[case]
    y, X = frame.pop("y"), frame.assign(x=make(frame))
    weights = rng.uniform(1, 2, ROWS) * column(1, 7, 7) if weighted else None
    model = WAYS[way](gf.LinearRegression(), X, y, weights)
    assert omits(model, path, reason)
    model.save(path, moments=True)
    assert omits(gf.load(path), path, reason)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    "x", [column("m", *"zzz"), column(0, 1, 1, 1), column(5, 6, 7, 6), column(0.1)], ids=range(4)
)
def test_three_rows_are_enough(frame, path, x, way):
    y, X = frame.pop("y"), frame.assign(x=x)
    assert keeps(WAYS[way](gf.Ridge(), X, y, None), path)
    assert keeps(gf.load(path), path)


def test_ordinary_weights_keep_the_moments(frame, path, rng):
    y, weights = frame.pop("y"), rng.exponential(size=ROWS)
    assert keeps(gf.Ridge().fit(frame.assign(x=0.1), y, weights), path)
    assert keeps(gf.load(path), path)


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array, scipy.sparse.csc_array])
def test_arrays_and_targets_are_checked(frame, path, form):
    X = np.c_[frame.a, column(4, 9, 2)]
    assert omits(gf.Ridge().fit(form(X), frame.y), path, "column 1 may differ")
    assert omits(gf.Ridge().fit(form(X[:, :1]), column(3, 8)), path, "y may differ")
    assert omits(gf.Ridge().fit(form(X[:, :1]), np.c_[frame.y, X[:, 1]]), path, "y may differ")


def test_rows_that_do_not_count_hide_nothing(frame, path):
    X = np.c_[frame.a, column(4, 9)]
    X[:100, 1], counted = frame.a[:100], np.arange(ROWS) >= 100
    assert omits(gf.Ridge().fit(X, frame.y, counted), path, "column 1 may differ")
    model = gf.Ridge(missing="drop").fit(X, frame.y.where(counted))
    assert omits(model, path, "column 1 may differ")


def test_a_constant_column_is_watched_after_loading(frame, path):
    gf.Ridge().fit(np.c_[frame.a, column(4)], frame.y).save(path)
    assert omits(gf.load(path).partial_fit([[0, 5]], [1]), path, "column 1 may differ")


def test_a_file_of_version_1_is_judged_by_its_moments(frame, path):
    weights = column(1, 30)
    gf.Ridge().fit(frame[["a"]].assign(x=column("m", "z")), frame.y, weights).save(path, True)
    document = json.loads(path.read_text()) | {"version": 1}
    del document["repeats"], document["summary"]
    path.write_text(json.dumps(document))
    assert omits(gf.load(path), path, r"level 'x\[z\]'")


def test_no_more_rows_than_columns(rng, path):
    X, y = rng.normal(size=(12, 10)), rng.normal(size=12)
    assert omits(gf.Ridge().partial_fit(X[:11], y[:11]), path, "no more rows than columns")
    assert keeps(gf.Ridge().partial_fit(X, y), path)


def test_many_columns_make_a_small_file(rng, path):
    model = gf.LinearRegression().fit(rng.normal(size=(2100, 1001)), rng.normal(size=2100))
    assert omits(model, path, "1,001 columns")
    assert path.stat().st_size < 100 * 1001
    assert_array_equal(gf.load(path).summary().stderr, model.summary().stderr)


@pytest.mark.parametrize("intercept", [True, False])
def test_a_model_without_moments_predicts_and_summarises(frame, path, intercept):
    X, y = frame[["a", "rating"]], frame.y
    model = gf.LinearRegression(fit_intercept=intercept).fit(X, y)
    model.save(path, moments=False)
    first = path.read_bytes()
    pickle.loads(pickle.dumps(gf.load(path))).save(path)
    assert path.read_bytes() == first
    loaded, truth = gf.load(path), sm.OLS(y, sm.add_constant(X) if intercept else X).fit()
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert_allclose(loaded.summary(level=0.8).conf_int, truth.conf_int(0.2), rtol=1e-11)
    assert_allclose(loaded.summary(X, y, cov="HC3").stderr, truth.HC3_se, rtol=1e-11)
    with pytest.raises(ValueError, match="not the data that the model was fitted on"):
        loaded.summary(X, y.to_numpy()[::-1], cov="HC3")
    for call in (
        lambda: loaded.predict_interval(X),
        lambda: loaded.partial_fit(X, y),
        lambda: loaded.save(path, moments=True),
    ):
        with pytest.raises(ValueError, match="Save the original model with moments=True"):
            call()
    assert_array_equal(loaded.fit(X, y).predict_interval(X), model.predict_interval(X))


@pytest.mark.filterwarnings("ignore::gramfit.CollinearityWarning")
@pytest.mark.parametrize("make", [gf.LinearRegression, gf.Lasso, gf.RidgeCV])
def test_the_summary_keeps_its_gaps_and_notes(frame, path, make):
    model = make().fit(frame[["a", "g"]].assign(b=frame.a, c=1), frame[["y", "rating"]])
    model.save(path, moments=False)
    assert str(gf.load(path).summary(level=0.5)) == str(model.summary(level=0.5))


def test_a_refused_save_leaves_the_file(frame, path):
    path.write_text("before")
    model = gf.Ridge().fit(np.c_[frame.a, column(0, 1)], frame.y)
    with pytest.raises(ValueError, match="moments is 'yes'; choose 'auto', True or False"):
        model.save(path, moments="yes")
    with warnings.catch_warnings(action="error"), pytest.raises(MomentsOmittedWarning):
        model.save(path)
    assert path.read_text() == "before"


def dummies(rng, levels, first):
    """Dummies whose dropped level has only the `first` rows."""
    labels = np.r_[np.zeros(first, int), rng.integers(1, levels, ROWS - first)]
    return pd.get_dummies(labels, prefix="d", drop_first=True)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("first", [1, 2, 3])
@pytest.mark.parametrize("levels", [4, 40])
@pytest.mark.parametrize("scattered", [False, True])
def test_a_dropped_dummy_is_a_level_too(frame, path, rng, scattered, levels, first, way):
    y = frame.pop("y")
    X = frame.join([dummies(rng, levels, first), pd.get_dummies(rng.choice(list("stuv"), ROWS))])
    model = WAYS[way](gf.Ridge(), X[rng.permutation(list(X))] if scattered else X, y, None)
    assert keeps(model, path) if first == 3 else omits(model, path, "'d_.*may single out")


def test_what_is_left_of_a_level_after_those_within_it(frame, path):
    region = np.arange(ROWS) // 200
    towns = {f"t{i}": (np.arange(ROWS) - 1) // 50 == i for i in range(3)}
    X = frame[["a"]].assign(region=region.astype(str), **towns)
    assert keeps(gf.Ridge().fit(X, frame.y), path)
    X["t3"] = (np.arange(ROWS) > 150) & (region == 0)
    assert omits(gf.Ridge().fit(X, frame.y), path, "'t0'.*may single out")


@pytest.mark.parametrize("way", WAYS)
def test_light_rows_count_as_rows(frame, path, rng, way):
    y, weights = frame.pop("y"), rng.lognormal(size=ROWS) * column(1, *[1e-4] * 3)
    weights[:75] *= 1e-4
    X = frame.assign(level=(np.arange(ROWS) // 75).astype(str), rare=column("m", *"zzz"))
    X["flag"], X["amount"] = np.arange(ROWS) % 100 == 0, np.arange(ROWS) // 5 == 21
    assert keeps(WAYS[way](gf.Ridge(), X, y, weights), path)
    weights[301] = 0
    assert omits(WAYS[way](gf.Ridge(), X, y, weights), path, r"level 'rare\[z\]'")


def test_a_rare_level_is_counted_in_many_rows(path, rng):
    labels, weights = np.full(20_000, "m"), rng.uniform(1, 2, 20_000)
    labels[[1, 2, 3]], weights[[1, 2, 3]] = "z", 0.01
    X, y = pd.DataFrame({"g": labels}), rng.normal(size=20_000)
    assert keeps(gf.Ridge().fit(X, y, weights), path)


def in_pieces(X):
    import pyarrow as pa

    table = pa.table({str(j): each for j, each in enumerate(X.T)})
    return pa.concat_tables([table[:2000], table[2000:]])


@pytest.mark.parametrize(
    "form",
    [np.array, in_pieces, scipy.sparse.csr_array, scipy.sparse.csc_array, scipy.sparse.coo_array],
)
def test_a_few_values_that_cancel_are_counted(path, rng, form):
    X, y = np.zeros((5000, 100)), rng.normal(size=5000)
    for values in X.T:
        values[rng.choice(5000, 24, replace=False)] = [1.5, -1.5] * 12
    assert keeps(gf.Ridge().fit(form(X), y), path)
    X[np.flatnonzero(X[:, 70])[2:], 70] = 0
    assert omits(gf.Ridge().fit(form(X), y), path, "70'? may differ")
