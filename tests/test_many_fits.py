"""Every group and every window equals a separate fit of its rows."""

import datetime
import os
import pickle
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gramfit as gf

pytestmark = pytest.mark.filterwarnings("ignore::gramfit.CollinearityWarning")

FIELDS = ("coef", "intercept", "r2", "n_rows", "stderr")
MODELS = [
    gf.LinearRegression(),
    gf.LinearRegression(fit_intercept=False),
    gf.Ridge(3.0),
    gf.Ridge(3.0, fit_intercept=False),
    gf.Ridge(3.0, standardize=True, penalty_factor=[1, 0, 2]),
    gf.ElasticNet(0.1, l1_ratio=0),
]


def problem(n, p=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return X, X @ np.arange(1, p + 1) + 5 + rng.normal(size=n), rng


def is_least_squares(model):
    return type(model) is gf.LinearRegression and not model.positive


def assert_fit(fits, i, X, y, weights=None, model=None):
    """Compare one fit with a separate one, and return that."""
    model = gf.LinearRegression() if model is None else model
    alone = type(model)(**model.get_params()).fit(X, y, weights)
    assert_allclose(fits.coef[i], alone.coef_, rtol=1e-9, atol=0)
    assert_allclose(fits.intercept[i], alone.intercept_, rtol=1e-9, atol=0)
    assert_allclose(fits.r2[i], alone.r2_, rtol=0, atol=1e-9)
    assert fits.n_rows[i] == alone.n_rows_
    if fits.stderr is not None:
        assert_allclose(fits.stderr[i], alone.summary().stderr, rtol=1e-9)
    return alone


def assert_window(fits, i, X, y, rows, weights=None, model=None, following=None):
    alone = assert_fit(fits, i, X[rows], y[rows], weights, model)
    following = i + 1 if following is None else following
    if following < len(y):
        terms = np.abs(X[following] * alone.coef_).sum()
        expected = alone.predict(X[[following]])[0]
        assert_allclose(fits.forecast[following], expected, rtol=1e-9, atol=1e-14 * terms)


def assert_same(first, second, same=assert_array_equal):
    for name in FIELDS:
        if getattr(first, name) is not None:
            same(getattr(first, name), getattr(second, name))


def assert_close(first, second):
    assert_same(first, second, lambda a, b: assert_allclose(a, b, rtol=1e-9, atol=1e-12))


# Groups.


@pytest.mark.parametrize(
    "model", [*MODELS, gf.Lasso(0.1), gf.LinearRegression(positive=True)], ids=repr
)
@pytest.mark.parametrize("weighted", [False, True])
def test_each_group_equals_its_own_fit(model, weighted):
    X, y, rng = problem(4000)
    groups = rng.choice([7, -2, 40, 3], 4000, p=[0.7, 0.2, 0.09, 0.01])
    weights = rng.integers(0, 4, 4000) * rng.random(4000) if weighted else None
    fits = gf.fit_groups(X, y, groups, weights, model, stderr=is_least_squares(model))
    assert fits.keys.tolist() == [-2, 3, 7, 40]
    predicted = fits.predict(X, groups)
    for i, key in enumerate(fits.keys):
        rows = groups == key
        alone = assert_fit(fits, i, X[rows], y[rows], weights[rows] if weighted else None, model)
        assert_allclose(predicted[rows], alone.predict(X[rows]), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("p", [1, 6, 7, 23, 130])
def test_groups_of_any_width(p):
    X, y, rng = problem(3000, p)
    groups = rng.integers(0, 9, 3000)
    fits = gf.fit_groups(X, y, groups, stderr=True)
    for key in range(9):
        assert_fit(fits, key, X[groups == key], y[groups == key])


def test_large_groups():
    X, y, rng = problem(200_000, 12)
    groups = np.r_[rng.integers(0, 5, 199_900), [5] * 100]
    weights = rng.integers(0, 3, 200_000)
    fits = gf.fit_groups(X + 1e8, y, groups, weights, stderr=True)
    for key in range(6):
        assert_fit(fits, key, X[groups == key] + 1e8, y[groups == key], weights[groups == key])


def hard_problem(kind, n):
    X, y, rng = problem(n)
    if kind == "offset":
        return X + 1e8, y + 1e8
    if kind == "nearly collinear":
        X[:, 2] = X[:, 1] + 1e-6 * X[:, 2]
    elif kind == "nearly exact":
        y = X @ [1, 2, 3] + 5 + 1e-7 * rng.normal(size=n)
    elif kind == "spikes":
        X[::97, 0] = 1e9
        y[::97] += 1e9
    elif kind == "trend":
        X[:, 0] = 1.7e9 + np.arange(n)
    elif kind == "units":
        X *= [1e-90, 1, 1e90]
    elif kind == "nanoseconds":
        return 1_700_000_000_000_000_000 + (X * 100).astype(np.int64), y
    return X, y


HARD = ["offset", "nearly collinear", "nearly exact", "spikes", "trend", "units", "nanoseconds"]


@pytest.mark.parametrize("kind", HARD)
def test_hard_groups(kind):
    X, y = hard_problem(kind, 2000)
    groups = np.arange(2000) % 25
    fits = gf.fit_groups(X, y, groups, stderr=True)
    predicted = fits.predict(X, groups)
    for key in range(25):
        rows = groups == key
        alone = assert_fit(fits, key, X[rows], y[rows])
        assert_allclose(predicted[rows], alone.predict(X[rows]), rtol=1e-7, atol=1e-6)


def test_what_a_group_does_not_determine_is_nan():
    X, y, _ = problem(63)
    groups = np.repeat(list("abcdef"), [14, 3, 14, 14, 14, 4])
    X[groups == "c", 1] = 0
    X[groups == "d", 1] = 2.5
    X[groups == "e", 2] = 3 * X[groups == "e", 0]
    with pytest.warns(gf.CollinearityWarning, match="4 of 6 groups") as caught:
        fits = gf.fit_groups(X, y, groups, stderr=True)
    assert len(caught) == 1
    unknown = [[0, 0, 0, 0], [1, 1, 1, 1], [0, 0, 1, 0], [1, 0, 1, 0], [0, 1, 0, 1], [0, 0, 0, 0]]
    assert_array_equal(np.isnan(np.column_stack([fits.intercept, fits.coef])), unknown)
    assert_array_equal(np.isnan(fits.stderr), [*unknown[:5], [1, 1, 1, 1]])
    assert fits.n_rows.tolist() == [14, 3, 14, 14, 14, 4]
    for i, key, kept in ((2, "c", [0, 2]), (3, "d", [0, 2]), (4, "e", [0, 1])):
        rows = groups == key
        alone = gf.LinearRegression().fit(X[rows][:, kept], y[rows])
        known = ~np.isnan(fits.coef[i, kept])
        assert_allclose(fits.coef[i, kept][known], alone.coef_[known], rtol=1e-9)
        assert_allclose(fits.predict(X[rows], groups[rows]), alone.predict(X[rows][:, kept]))
    assert np.isnan(fits.predict(np.ones((6, 3)), fits.keys)).tolist() == [0, 1, 1, 1, 1, 0]


@pytest.mark.parametrize(
    "keys",
    [
        ["a", "b", "c"],
        [-1.5, 0.0, 2.0],
        [2**62, 2**62 + 1, 2**62 + 2],
        [datetime.date(2024, 1, day) for day in (1, 2, 3)],
        [datetime.datetime(2024, 1, 1, hour) for hour in (1, 2, 3)],
    ],
    ids=lambda keys: type(keys[0]).__name__,
)
@pytest.mark.parametrize(
    "kind", [list, np.array, pd.Series, pl.Series, lambda keys: pd.Series(keys, dtype="category")]
)
def test_keys_keep_their_type_and_are_sorted(keys, kind):
    X, y, rng = problem(60)
    codes = rng.integers(0, 3, 60)
    groups = kind([keys[code] for code in codes])
    fits = gf.fit_groups(X, y, groups)
    dated = fits.keys.dtype.kind == "M"
    assert_array_equal(fits.keys, np.array(keys, "M8[us]" if dated else object))
    by_code = gf.fit_groups(X, y, codes)
    assert_same(fits, by_code)
    assert_array_equal(fits.predict(X, groups), by_code.predict(X, codes))
    assert len(fits.to_frame("polars")) == 3


@pytest.mark.parametrize("library", [pd, pl])
def test_several_keys_and_frames(library):
    X, y, rng = problem(400, 2)
    columns = {"r2": X[:, 0], "b": X[:, 1], "y": y, "year": rng.integers(2020, 2022, 400)}
    frame = library.DataFrame(columns | {"shop": rng.choice(["z", "m"], 400)})
    fits = gf.fit_groups(frame[["r2", "b"]], frame["y"], frame[["shop", "year"]], stderr=True)
    assert fits.keys.tolist() == [("m", 2020), ("m", 2021), ("z", 2020), ("z", 2021)]
    rows = np.asarray((frame["shop"] == "z") & (frame["year"] == 2020))
    alone = assert_fit(fits, 2, X[rows], y[rows])
    assert_same(fits, gf.fit_groups(X, y, [frame["shop"], frame["year"]], stderr=True))
    predicted = fits.predict(frame, frame[["year", "shop"]])
    assert_allclose(predicted[rows], alone.predict(X[rows]))
    table = fits.to_frame()
    assert isinstance(table, library.DataFrame)
    table = table.reset_index() if library is pd else table
    assert list(table.columns) == [
        *("shop", "year", "intercept", "r2", "b", "intercept_stderr", "r2_stderr", "b_stderr"),
        *("r2_", "n_rows"),
    ]
    assert_array_equal(table["b"], fits.coef[:, 1])


def test_gaps_and_unseen_keys():
    X, y, rng = problem(200)
    groups = rng.integers(0, 3, 200).astype(float)
    X[5, 1], groups[9] = np.nan, np.nan
    with pytest.raises(ValueError, match="groups is missing at row 9"):
        gf.fit_groups(X, y, groups)
    for model in (None, gf.Lasso(0.1)):
        with pytest.raises(gf.BadValueError, match="NaN at row 5, column 1"):
            gf.fit_groups(X, y, np.arange(200) % 100, model=model)
    fits = gf.fit_groups(X, y, groups, model=gf.LinearRegression(missing="drop"))
    kept = ~np.isin(np.arange(200), [5, 9])
    strict = gf.fit_groups(X[kept], y[kept], groups[kept])
    assert_close(fits, strict)
    assert_array_equal(np.isnan(fits.predict(X, groups)), ~kept)
    with pytest.warns(gf.UnseenLevelWarning, match="1 row got NaN"):
        assert np.isnan(fits.predict(X[:2], [1, 7])).tolist() == [False, True]
    with pytest.raises(ValueError, match="unseen key 7 at row 1"):
        strict.predict(X[:2], [1, 7])


def test_sparse_and_chunked_columns_give_the_same_fits():
    X, y, rng = problem(3000)
    groups = rng.integers(0, 7, 3000)
    frame = pl.DataFrame(X)
    pieces = pl.concat([frame[:1000], frame[1000:1100], frame[1100:]], rechunk=False)
    for other in (sparse.csr_matrix(X), sparse.csc_matrix(X), pieces):
        assert_close(gf.fit_groups(other, y, groups), gf.fit_groups(X, y, groups))
        assert_close(*(gf.fit_rolling(x, y, 50, groups=groups) for x in (other, X)))


@pytest.mark.parametrize("model", [gf.LinearRegression(missing="drop"), gf.Ridge(missing="drop")])
def test_groups_span_dask_blocks(model):
    import dask.dataframe as dd

    X, y, rng = problem(1200, 2)
    frame = pd.DataFrame({"a": X[:, 0] + 1e8, "b": X[:, 1], "y": y, "w": rng.random(1200)})
    frame["c"] = np.where(frame.index < 500, "u", rng.choice(["t", "u", "v"], 1200))
    frame["g"] = rng.choice(["p", "q", None], 1200, p=[0.5, 0.45, 0.05])
    frame["h"] = np.where(frame.index < 100, 99, rng.integers(0, 9, 1200))
    frame.loc[:99, "y"] = np.nan
    errors = is_least_squares(model)
    lazy, whole = (
        gf.fit_groups(f[["a", "c", "b"]], f["y"], f[["g", "h"]], f["w"], model, errors)
        for f in (dd.from_pandas(frame, npartitions=12), frame)
    )
    assert lazy.keys.tolist() == whole.keys.tolist()
    assert lazy.feature_names == whole.feature_names
    assert_close(lazy, whole)


def test_dask_arrays_and_moments_that_travel():
    import dask.array as da

    from gramfit._stream.grouped import GroupedRows

    X, y, rng = problem(900)
    groups = rng.integers(0, 40, 900)
    fits = gf.fit_groups(da.from_array(X, (100, 2)), da.from_array(y, 250), groups)
    assert_close(fits, gf.fit_groups(X, y, groups))
    rows = GroupedRows.read(X, y, None, groups, missing="raise", threads=1)
    assert pickle.loads(pickle.dumps(rows)).then(rows).labelled.n_rows == 1800


# Windows.


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize(
    ("window", "half_life"), [(7, None), (2500, None), (None, None), (300, 40), (None, 900)]
)
def test_each_window_equals_its_own_fit(model, window, half_life):
    X, y, rng = problem(6000)
    weights = rng.random(6000) + 0.1
    fits = gf.fit_rolling(
        *(X, y, window, None, half_life),
        sample_weight=weights,
        model=model,
        stderr=is_least_squares(model),
    )
    first = (window or 4 + model.fit_intercept) - 1
    assert np.isnan(fits.coef[:first]).all()
    assert np.isnan(fits.forecast[: first + 1]).all()
    assert not np.isnan(fits.coef[first:]).any()
    for i in (first, 3071, 3072, 5999, *rng.integers(first, 6000, 12)):
        rows = np.arange(max(i + 1 - (window or 6000), 0), i + 1)
        decay = 2.0 ** ((rows - i) / (half_life or np.inf))
        assert_window(fits, i, X, y, rows, weights[rows] * decay, model)


@pytest.mark.parametrize("kind", HARD)
@pytest.mark.parametrize("window", [30, 2200])
def test_hard_windows(kind, window):
    X, y = hard_problem(kind, 3500)
    fits = gf.fit_rolling(X, y, window, stderr=True)
    for i in range(window - 1, 3500, 53):
        assert_window(fits, i, X, y, np.arange(i + 1 - window, i + 1))


@pytest.mark.parametrize("p", [1, 2, 30])
def test_a_spike_leaves_no_trace(p):
    X, y, _ = problem(1500, p)
    clean = gf.fit_rolling(X, y, 100)
    X[499, 0] = y[700] = 1e12
    fits = gf.fit_rolling(X, y, 100)
    untouched = np.r_[:499, 599:700, 800:1500]
    assert_allclose(fits.coef[untouched], clean.coef[untouched], rtol=1e-9)
    for i in (499, 598, 599, 799, 800):
        assert_window(fits, i, X, y, np.arange(i - 99, i + 1))


def test_a_spike_fades_with_a_half_life():
    X, y, _ = problem(2000)
    X[0, 0] = X[1024, 1] = y[1024] = 1e12
    fits = gf.fit_rolling(X, y, half_life=2)
    for i in (30, 100, 200, 900, 1030, 1100, 1200, 1999):
        assert_window(fits, i, X, y, np.arange(i + 1), 2.0 ** (np.arange(-i, 1) / 2))


def test_ten_million_rows_do_not_drift():
    n = 10_000_000
    rng = np.random.default_rng(0)
    X = rng.integers(0, 3, (n, 1), np.uint8) * 0.1 + 1e8  # which always rounds the same way
    y = 2 * X[:, 0] + rng.random(n, np.float32)
    for window in (250, None):
        fits = gf.fit_rolling(X, y, window)
        assert_window(fits, n - 2, X, y, slice(n - 1 - window if window else 0, n - 1))
    assert_fit(gf.fit_groups(X, y, np.zeros(n, np.uint8)), 0, X, y)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 1000),
    n=st.sampled_from([1, 9, 150, 5000]),
    p=st.sampled_from([1, 2, 40]),
    units=st.sampled_from([1, 2, 11]),
    interleaved=st.booleans(),
    clock=st.sampled_from([None, int, float]),
    window=st.sampled_from([None, 60, 700, 3000]),
    half_life=st.sampled_from([None, 150]),
    gaps=st.sampled_from([0, 1, 300]),
)
def test_any_windows(seed, n, p, units, interleaved, clock, window, half_life, gaps):
    X, y, rng = problem(n, p, seed)
    groups = rng.integers(0, units, n)
    groups = groups if interleaved else np.sort(groups)[::-1]
    time = np.cumsum(rng.choice([0, 1, 2, 500], n, p=[0.3, 0.5, 0.198, 0.002])).astype(clock)
    y[:-1][np.repeat(rng.random(n) < 0.2, gaps or 1)[: n - 1] & (gaps > 0)] = np.nan
    model = gf.LinearRegression(missing="drop")
    fits = gf.fit_rolling(
        X, y, window, time if clock else None, half_life, p + 4, groups, model=model, stderr=True
    )
    for i in rng.integers(0, n, 10):
        own = np.flatnonzero(groups == groups[i])
        rows, following = own[own <= i], [*own[own > i], n][0]
        age = time[i] - time[rows] if clock else np.arange(len(rows))[::-1]
        rows, age = (each[age < (window or np.inf)] for each in (rows, age))
        assert fits.n_rows[i] == np.isfinite(y[rows]).sum()
        assert np.isnan(fits.forecast[own[0]])
        if fits.n_rows[i] < p + 4:
            assert np.isnan([*fits.coef[i], *fits.forecast[following : following + 1]]).all()
        else:
            decay = 2.0 ** (-age / (half_life or np.inf))
            assert_window(fits, i, X, y, rows, decay, model, following)


def test_a_window_with_a_constant_column():
    X, y, _ = problem(60)
    X[:, 1] = np.repeat([0, 1], 30)
    with pytest.warns(gf.CollinearityWarning, match="42 of 60 windows") as caught:
        fits = gf.fit_rolling(X, y, 10, stderr=True)
    assert len(caught) == 1
    assert_array_equal(np.flatnonzero(~np.isnan(fits.coef[:, 1])), np.arange(30, 39))
    assert_array_equal(np.flatnonzero(~np.isnan(fits.intercept)), np.arange(9, 39))
    assert_array_equal(np.flatnonzero(np.isnan(fits.forecast)), [*range(10), 30])
    for i in (20, 50):
        alone = gf.LinearRegression().fit(X[i - 9 : i + 1, ::2], y[i - 9 : i + 1])
        assert_allclose(fits.coef[i, ::2], alone.coef_, rtol=1e-9)
        assert_allclose(fits.stderr[i, 1::2], alone.summary().stderr[1:], rtol=1e-9)
        assert_allclose(fits.forecast[i + 1], alone.predict(X[[i + 1], ::2])[0], rtol=1e-9)


def test_collinear_windows_keep_their_other_coefficients():
    X, y, _ = problem(300)
    fits = gf.fit_rolling(np.column_stack([X, X[:, 0] * 2]), y, 20)
    reduced = gf.fit_rolling(X, y, 20)
    assert np.isnan(fits.coef[:, ::3]).all()
    assert_allclose(fits.coef[:, 1:3], reduced.coef[:, 1:], rtol=1e-9)
    assert_allclose(fits.forecast, reduced.forecast, rtol=1e-9)


@pytest.mark.parametrize("model", [gf.LinearRegression, gf.Ridge])
@pytest.mark.parametrize("shares", [False, True])
def test_columns_that_span_a_constant_centre_r2(model, shares):
    X, y, rng = problem(100)
    X[:, 0] = rng.random(100) if shares else 1
    X[:, 1] = 1 - X[:, 0] if shares else X[:, 1]
    model = model(fit_intercept=False)
    assert_window(gf.fit_rolling(X, y, 40, model=model), 70, X, y, slice(31, 71), None, model)


@pytest.mark.parametrize(
    "span",
    ["3d", "2d 24h", "72hours", datetime.timedelta(3), np.timedelta64(3, "D"), pd.Timedelta("3D")],
)
def test_spans_of_dates(span):
    X, y, rng = problem(300)
    hours = np.cumsum(rng.integers(0, 7, 300))
    expected = gf.fit_rolling(X, y, 72, hours, half_life=72)
    dates = np.datetime64("2024-03-01T00") + hours
    zoned = pd.Series(dates.astype("M8[ns]")).dt.tz_localize("UTC").dt.tz_convert("Europe/Paris")
    in_polars = pl.Series(dates.astype("M8[ms]")).dt.replace_time_zone("UTC")
    for time in (dates, zoned, pd.DatetimeIndex(zoned), zoned.tolist(), in_polars):
        assert_close(gf.fit_rolling(X, y, span, time, half_life=span), expected)


def test_rolling_frames_and_missing_levels():
    X, y, rng = problem(80, 1)
    index = pd.date_range("2024-01-01", periods=80, name="day")
    frame = pd.DataFrame({"x": X[:, 0], "kind": np.tile(["a", "b"], 40)}, index)
    frame.iloc[50, 1] = None
    y[60] = np.nan
    model = gf.LinearRegression(missing="drop")
    fits = gf.fit_rolling(frame, pd.Series(y, index), "20d", index, model=model)
    table = fits.to_frame()
    assert table.index.equals(index)
    assert list(table) == ["intercept", "x", "kind[b]", "r2", "n_rows", "forecast"]
    assert table["forecast"].isna().to_numpy()[[49, 50, 51, 60]].tolist() == [0, 1, 0, 0]
    assert_fit(fits, 65, frame[46:66], y[46:66], None, model)
    assert isinstance(gf.fit_rolling(pl.DataFrame(X), rng.random(80)).to_frame(), pl.DataFrame)


def test_a_row_without_a_unit_has_no_fit():
    X, y, _ = problem(30, 1)
    units = np.where(np.arange(30) == 12, np.nan, 1)
    fits = gf.fit_rolling(X, y, 5, groups=units, model=gf.LinearRegression(missing="drop"))
    assert np.isnan([fits.coef[12, 0], fits.forecast[12]]).all()
    assert_window(fits, 13, X, y, [8, 9, 10, 11, 13])


# Both.


def test_threads_do_not_change_the_bits():
    X, y, rng = problem(300_000)
    X[::5000, 0] = y[::5000] = 1e12
    groups = rng.integers(0, 300, 300_000)
    for call in (
        lambda model: gf.fit_groups(X, y, groups, model=model, stderr=True),
        lambda model: gf.fit_groups(np.c_[X, X**3][:, 1:], y, groups % 9, groups > 20, model),
        lambda model: gf.fit_rolling(X, y, 20, groups=groups, model=model),
        lambda model: gf.fit_rolling(X[:, 1:], y, 9000, half_life=5000, model=model),
    ):
        assert_same(*(call(gf.LinearRegression(n_jobs=n_jobs)) for n_jobs in (1, 3)))


@pytest.mark.parametrize("name", gf.instruction_sets()[:-1])
def test_other_instruction_sets_agree(name):
    X, y, rng = problem(5000, 9)
    groups, time = rng.integers(0, 30, 5000), np.cumsum(rng.integers(0, 3, 5000))
    calls = [
        (gf.fit_groups, X, y, groups),
        (gf.fit_groups, X[:, :3], y, groups),
        (gf.fit_rolling, X, y, 2500, time),
        (gf.fit_rolling, X[:, :1], y, 51),
    ]
    code = (
        "import pickle, sys; calls = pickle.load(sys.stdin.buffer); "
        "pickle.dump([f(*args, stderr=True) for f, *args in calls], sys.stdout.buffer)"
    )
    environment = os.environ | {"GRAMFIT_ISA": name}
    output = subprocess.check_output(
        [sys.executable, "-c", code], input=pickle.dumps(calls), env=environment
    )
    for fits, (call, *arguments) in zip(pickle.loads(output), calls, strict=True):
        assert_close(fits, call(*arguments, stderr=True))


def test_pickles_name_only_public_classes():
    X, y, rng = problem(100)
    frame = pd.DataFrame({"x": X[:, 0], "c": rng.choice(["a", "b"], 100)})
    groups = rng.choice(["p", "q"], 100)
    for fits in (gf.fit_rolling(frame, y, 20, groups=groups), gf.fit_groups(frame, y, groups)):
        stored = pickle.dumps(fits)
        assert b"gramfit._" not in stored
        restored = pickle.loads(stored)
        assert restored.to_frame().equals(fits.to_frame())
    assert_array_equal(restored.predict(frame, groups), fits.predict(frame, groups))


def test_warnings_count_the_fits_at_fault():
    X, y, _ = problem(100)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert np.isnan(gf.fit_rolling(X, y, 20).r2).sum() == 19
    with pytest.warns(gf.CollinearityWarning, match="98 of 100 windows"):
        assert np.isnan(gf.fit_rolling(X, y, 3).coef).all()
    with pytest.warns(gf.ConvergenceWarning, match="2 groups stopped"):
        gf.fit_groups(X, y, y > 5, model=gf.Ridge(solver="gd", max_iter=1))


def test_an_output_too_large_for_memory_is_refused():
    X, y = np.broadcast_to(1.0, (10**9, 5000)), np.broadcast_to(1.0, 10**9)
    with pytest.raises(MemoryError, match="The results of"):
        gf.fit_rolling(X, y, 10_000)


DAYS = np.datetime64("2024-01-01") + np.arange(20)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"window": 0}, "window is 0"),
        ({"window": 2.5}, "whole number of rows"),
        ({"window": "5d"}, "give each row's date"),
        ({"window": 5, "time": DAYS}, "give a unit"),
        ({"window": "1mo", "time": DAYS}, "no fixed length"),
        ({"window": 5, "min_rows": 6}, "never holds"),
        ({"min_rows": 0}, "min_rows is 0"),
        ({"half_life": np.nan}, "half_life is nan"),
        ({"time": [*range(7), 3, *range(8, 20)]}, "runs backwards at row 7"),
        ({"time": [*range(12), 8, *range(7)], "groups": [0, 1] * 10}, "runs backwards at row 12"),
        ({"time": [*range(19), np.nan]}, "time is nan at row 19"),
        ({"time": [*DAYS[:19].tolist(), None]}, "time is missing at row 19"),
        ({"time": ["a"] * 20}, "give numbers, dates or times"),
        ({"time": range(3)}, "one time for each row"),
        ({"groups": "shop"}, "give each row's key"),
        ({"sample_weight": [1] * 19 + [-1]}, "negative weight -1 at row 19"),
        ({"y": [1] * 19 + [np.inf], "groups": [0, 1] * 10}, "y contains infinity at row 19"),
        ({"y": np.ones((20, 2))}, "one target at a time"),
        ({"model": gf.Lasso()}, "least squares or ridge"),
        ({"model": gf.Ridge(positive=True)}, "positive does not apply"),
        ({"model": gf.RidgeCV()}, "fixed penalty"),
        ({"model": gf.Ridge(), "stderr": True}, "stderr is for least squares"),
    ],
)
def test_refusals(arguments, message):
    X, y, _ = problem(20)
    with pytest.raises((ValueError, TypeError), match=message):
        gf.fit_rolling(**{"X": X, "y": y} | arguments)


def test_plots_show_the_coefficients_and_their_bands():
    from matplotlib.figure import Figure
    from scipy import stats

    X, y, rng = problem(400, 2)
    frame, groups = pd.DataFrame(X, columns=["$a$", "b"]), rng.choice(["p", "$q$"], 400)
    fits = gf.fit_rolling(frame, y, 50, stderr=True)
    ax = gf.plot.coefficients(fits, Figure().add_subplot(), terms="b")
    assert_array_equal(ax.lines[0].get_ydata(), fits.coef[:, 1])
    upper = fits.coef[:, 1] + stats.t.ppf(0.975, 47) * fits.stderr[:, 2]
    assert_allclose(ax.collections[0].get_paths()[0].vertices[:, 1].max(), np.nanmax(upper))

    fits = gf.fit_rolling(frame, y, 50, groups=groups)
    first, _ = gf.plot.coefficients(fits, Figure().add_subplot(), units=["p"])
    assert_array_equal(first.lines[0].get_ydata(), fits.coef[groups == "p", 0])
    assert not first.yaxis.label.get_parse_math()

    fits = gf.fit_groups(frame, y, groups, stderr=True)
    ax = gf.plot.coefficients(fits, Figure().add_subplot(), terms="intercept")
    assert_array_equal(ax.lines[0].get_xdata(), fits.intercept)
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["$q$", "p"]
    fits = gf.fit_groups(frame, y, np.arange(400) % 50, stderr=True)
    ax = gf.plot.coefficients(fits, Figure().add_subplot(), terms="b")
    assert_array_equal(ax.lines[0].get_ydata(), np.sort(fits.coef[:, 1]))


@pytest.mark.parametrize("target", ["y", ""])
def test_polars_doubles_in_one_piece_are_read_as_any_others(target):
    X, y, _ = problem(50, 2)
    frame, y = pl.DataFrame(X, schema=["a", "b"]), pl.Series(target, y)
    pieces = pl.concat([frame[:20], frame[20:]], rechunk=False)
    assert gf.fit_rolling(frame, y, 9).to_frame().equals(gf.fit_rolling(pieces, y, 9).to_frame())
    first, second = (gf.LinearRegression().fit(each, y)._result() for each in (frame, pieces))
    assert first.schema == second.schema
    with pytest.raises(ValueError, match="X has 50 rows, but y has 49"):
        gf.fit_rolling(frame, y[1:], 9)
    with pytest.raises(ValueError, match=r"row 3.*'b'"):
        gf.fit_rolling(frame.with_columns(frame["b"].clone().scatter(3, None)), y, 9)


DAYS = [datetime.datetime(2020, 1, day) for day in (3, 1, 2)]


@pytest.mark.parametrize(
    "keys",
    [
        pl.Series(DAYS).dt.replace_time_zone("Asia/Tokyo"),
        pl.Series(DAYS).dt.cast_time_unit("ns"),
        pl.Series(DAYS).dt.date(),
        pl.Series([datetime.time(hour) for hour in (3, 1, 2)]),
        pl.Series([datetime.timedelta(days) for days in (3, 1, 2)]),
        pl.Series(["b", "c", "a"], dtype=pl.Enum(["c", "b", "a", "unused"])),
        pl.Series(["b", "c", "a"], dtype=pl.Categorical),
        pl.Series(["b", "c", "a"]),
        pl.Series([3, 1, 2], dtype=pl.Int16),
        pl.Series([3, 1, 2], dtype=pl.UInt32),
        pl.Series([3.1, 1.1, 2.1], dtype=pl.Float32),
        pl.Series(["3.1", "1.1", "2.1"]).cast(pl.Decimal(5, 2)),
    ],
    ids=lambda keys: str(keys.dtype),
)
def test_a_polars_frame_of_fits_joins_its_input(keys):
    X, y, _ = problem(30, 1)
    rows = pl.DataFrame({"x": X[:, 0], "key": keys.gather(np.arange(30) % 3), "side": True})
    for groups in (rows["key"], rows["key", "side"], rows["key", "side"].to_struct()):
        fits = pickle.loads(pickle.dumps(gf.fit_groups(rows[["x"]], y, groups)))
        assert fits.to_frame()["key"].dtype == keys.dtype
        both = rows.with_row_index().join(fits.to_frame(), on="key").sort("index")
        assert_allclose(both["intercept"] + both["x"] * both["x_right"], fits.predict(X, groups))


def test_dates_as_keys_cross_between_libraries():
    X, y, _ = problem(30, 1)
    days = pd.Series(pd.DatetimeIndex(DAYS * 10, tz="Asia/Tokyo"))
    expected = sorted(set(days))
    assert gf.fit_groups(X, y, pl.from_pandas(days)).to_frame("pandas").index[0].day == 1
    frame = gf.fit_groups(X, y, days).to_frame("polars")
    assert isinstance(frame["group"].dtype, pl.Datetime)
    assert frame["group"].to_list() == expected
    assert gf.fit_groups(X, y, days.dt.date).to_frame("polars")["group"].dtype == pl.Date


@pytest.mark.parametrize(
    ("index", "places", "title"),
    [
        (pd.Index(range(1990, 2010), name="year"), np.arange(1990, 2010), "year"),
        (pd.period_range("1990", periods=20, freq="Y"), np.arange(20, 40).astype("M8[Y]"), "time"),
        (pd.Index(range(20, 0, -1), name="id"), np.arange(20), "row"),
    ],
)
def test_windows_are_drawn_along_an_index_of_times(index, places, title):
    from matplotlib.figure import Figure

    X, y, _ = problem(20, 1)
    ax = gf.plot.coefficients(gf.fit_rolling(pd.DataFrame(X, index), y, 5), Figure().add_subplot())
    assert_array_equal(ax.lines[0].get_xdata(), places)
    assert ax.get_xlabel() == title


def test_names_are_not_taken_for_keys():
    X, y, _ = problem(20, 2)
    with pytest.raises(ValueError, match=r"groups is \['a', 'b'\], but X has 20 rows"):
        gf.fit_groups(pd.DataFrame(X, columns=["a", "b"]), y, ["a", "b"])
