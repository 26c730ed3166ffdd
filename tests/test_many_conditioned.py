"""Groups and windows of nearly collinear columns, which are fitted in another basis."""

import os
import pickle
import subprocess
import sys

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gramfit as gf
from test_many_fits import assert_fit, assert_same, assert_window
from truth import conditioned, exact_fit

pytestmark = pytest.mark.filterwarnings("ignore::gramfit.CollinearityWarning")

KINDS = ["rotated", "prices", "powers", "changing", "offset"]


def problem(kind, n, p, seed=0, condition=1e5):
    rng = np.random.default_rng(seed)
    X = conditioned(rng, n, p, condition) * np.sqrt(n)
    if kind == "prices":
        X = 100 + np.cumsum(rng.normal(size=(n, 1)), axis=0) + 1e-3 * rng.normal(size=(n, p))
    elif kind == "powers":
        X[:, :3] = (1 + np.arange(n)[:, None] / 500) ** np.arange(1, min(p, 3) + 1)
    elif kind == "changing":
        X[n // 2 :] = X[n // 2 :, ::-1] * 30
        X[n // 3 : n // 2] = rng.normal(size=(n // 2 - n // 3, p))
    elif kind == "offset":
        X += 1e4
    return X, X @ rng.normal(size=p) + 2 + 0.1 * rng.normal(size=n), rng


def assert_exact(fits, i, X, y, weights, intercept):
    """To the stated error, which near zero is relative to the standard error of 100 rows."""
    constant, coef, _ = exact_fit(X, y, weights, intercept=intercept)
    summary = gf.LinearRegression(fit_intercept=intercept).fit(X, y, weights).summary()
    expected = np.r_[constant, coef][1 - intercept :]
    actual = np.r_[fits.intercept[i], fits.coef[i]][1 - intercept :]
    scale = np.maximum(np.abs(expected), np.asarray(summary.stderr) * np.sqrt(len(y) / 100))
    assert np.all(np.abs(actual - expected) <= 1e-10 * scale)
    if fits.stderr is not None:
        assert_allclose(fits.stderr[i], summary.stderr, rtol=1e-9)


@given(
    seed=st.integers(0, 2**31),
    kind=st.sampled_from(KINDS),
    p=st.sampled_from([2, 3, 6, 11]),
    condition=st.sampled_from([1e3, 1e5, 1e7]),
    window=st.sampled_from([25, 300, 2100, None]),
    half_life=st.sampled_from([None, 200]),
    flags=st.tuples(st.booleans(), st.booleans(), st.booleans()),
)
@settings(max_examples=25, deadline=None, derandomize=True)
def test_fits_agree_with_exact_arithmetic(seed, kind, p, condition, window, half_life, flags):
    intercept, stderr, weighted = flags
    intercept |= kind == "offset"  # or the condition would pass what any fit is held to
    X, y, rng = problem(kind, 3300, p, seed, condition)
    weights = rng.choice([0, 0.5, 1, 3], 3300, p=[0.05, 0.3, 0.35, 0.3]) if weighted else None
    each = np.ones(3300) if weights is None else weights
    model = gf.LinearRegression(fit_intercept=intercept)
    options = {"sample_weight": weights, "model": model, "stderr": stderr}

    fits = gf.fit_rolling(X, y, window, half_life=half_life, min_rows=p + 2, **options)
    for i in rng.integers(30, 3300, 2):
        rows = np.arange(max(i + 1 - (window or 3300), 0), i + 1)
        decay = 2.0 ** ((rows - i) / (half_life or np.inf))
        assert_exact(fits, i, X[rows], y[rows], each[rows] * decay, intercept)

    groups = rng.integers(0, 20, 3300)
    rows = groups == 7
    fits = gf.fit_groups(X, y, groups, **options)
    assert_exact(fits, 7, X[rows], y[rows], each[rows], intercept)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("p", "window"), [(4, 60), (26, 100), (26, 700)])
def test_every_result_equals_a_separate_fit(kind, p, window):
    X, y, rng = problem(kind, 1500, p)
    fits = gf.fit_rolling(X, y, window, stderr=True)
    assert np.isnan(fits.coef[: window - 1]).all()
    assert np.isfinite(fits.coef[window - 1 :]).all()
    for i in range(window - 1, 1500, 37):
        assert_window(fits, i, X, y, np.arange(i + 1 - window, i + 1))
    groups = rng.integers(0, 9, 1500)
    fits = gf.fit_groups(X, y, groups, stderr=True)
    for key in range(9):
        assert_fit(fits, key, X[groups == key], y[groups == key])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("offset", [0, 1e3])
def test_a_basis_does_not_fit_rounding_error(dtype, offset):
    X, y, _ = problem("rotated", 900, 7, condition=10)
    X += offset
    X[300:600, 4] = X[300:600, 1] / 3 + X[300:600, 2] / 7
    X[:, 6] = X[:, 5] + 1e-3 * (1 + offset / 50) * np.random.default_rng(1).normal(size=900)
    X = X.astype(dtype)
    expected = np.zeros((900, 7), bool)
    expected[:49] = expected[349:600, [1, 2, 4]] = True
    assert_array_equal(np.isnan(gf.fit_rolling(X, y, 50).coef), expected)
    assert_array_equal(np.isnan(gf.fit_groups(X, y, np.arange(900) // 50).coef), expected[49::50])


@pytest.mark.parametrize("constant", [0, 4])
def test_a_constant_column_beside_nearly_collinear_ones(constant):
    X, y, _ = problem("rotated", 900, 7)
    X[300:600, 2] = constant
    fits = gf.fit_rolling(X, y, 50)
    others = [0, 1, 3, 4, 5, 6]
    for i in range(349, 599, 10):
        alone = gf.LinearRegression().fit(X[i - 49 : i + 1, others], y[i - 49 : i + 1])
        assert_allclose(fits.coef[i], np.insert(alone.coef_, 2, np.nan), rtol=1e-9)
        assert_allclose(fits.intercept[i], np.nan if constant else alone.intercept_, rtol=1e-9)
        assert_allclose(fits.forecast[i + 1], alone.predict(X[[i + 1]][:, others])[0], rtol=1e-9)
    assert np.isnan(fits.forecast[600])


def test_forecasts_keep_their_digits_where_the_terms_cancel():
    X, y, _ = problem("powers", 700, 3)
    forecast = gf.fit_rolling(X, y, 6).forecast
    with mpmath.workdps(100):
        rows = mpmath.matrix(np.c_[np.ones(700), X].tolist())
        for i in range(6, 700, 23):
            coef = mpmath.lu_solve(rows[i - 6 : i, :], y[i - 6 : i].tolist())
            assert_allclose(forecast[i], float((rows[i, :] * coef)[0]), rtol=1e-9)


def test_threads_and_instruction_sets_agree():
    X, y, rng = problem("changing", 20_000, 9)
    calls = [(gf.fit_rolling, X, y, 2500), (gf.fit_groups, X, y, rng.integers(0, 99, 20_000))]
    for call, *arguments in calls:
        assert_same(*(call(*arguments, model=gf.LinearRegression(n_jobs=n)) for n in (1, 3)))
    code = (
        "import pickle, sys; calls = pickle.load(sys.stdin.buffer); "
        "pickle.dump([f(*args, stderr=True) for f, *args in calls], sys.stdout.buffer)"
    )
    for name in gf.instruction_sets()[:-1]:
        output = subprocess.check_output(
            [sys.executable, "-c", code],
            input=pickle.dumps(calls),
            env=os.environ | {"GRAMFIT_ISA": name},
        )
        for fits, (call, *arguments) in zip(pickle.loads(output), calls, strict=True):
            own = call(*arguments, stderr=True)
            assert_allclose(fits.stderr, own.stderr, rtol=1e-9)
            scale = np.maximum(np.abs(own.coef), own.stderr[:, 1:])
            assert_allclose(fits.coef / scale, own.coef / scale, rtol=0, atol=1e-9)
