"""Targets that are fitted together get the fits that they would get alone."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gramfit as gf
from truth import conditioned, exact_fit


def problem(rng, n, p, targets, noise=1.0):
    X = (rng.normal(size=(n, p)) + 0.5) * np.logspace(-6, 6, p)
    coef = rng.normal(size=(p, targets)) / np.logspace(-6, 6, p)[:, None]
    return X, (X @ coef + 3 + noise * rng.normal(size=(n, targets))) * np.logspace(-9, 9, targets)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("alpha", [0, 50])
@pytest.mark.parametrize(("n", "targets", "noise"), [(40, 12, 1), (900, 700, 1), (900, 300, 1e-6)])
def test_many_targets_match_exact_arithmetic(rng, n, targets, noise, alpha, intercept):
    X, y = problem(rng, n, 9, targets, noise)
    w = rng.uniform(0.5, 2, n)
    model = gf.Ridge(alpha, fit_intercept=intercept).fit(X, y, w)
    for t in (0, targets // 2, targets - 1):
        constant, coef, rss = exact_fit(X, y[:, t], w, alpha, intercept)
        assert_allclose(model.coef_[t] * X.std(0), coef * X.std(0), atol=1e-13 * y[:, t].std())
        assert_allclose(model.intercept_[t], constant, atol=1e-13 * y[:, t].std())
        assert_allclose(model.rss_[t], rss, rtol=1e-9)


@pytest.mark.parametrize("condition", [1e2, 1e4, 1e6, 1e10])
def test_many_targets_of_ill_conditioned_columns(rng, condition):
    X = conditioned(rng, 300, 6, condition)
    y = rng.normal(size=(300, 20))
    model = gf.LinearRegression().fit(X, y)
    for t in (0, 19):
        _, coef, rss = exact_fit(X, y[:, t])
        assert_allclose(model.coef_[t], coef, atol=1e-10 * np.abs(coef).max())
        assert_allclose(model.rss_[t], rss, rtol=1e-10)


@pytest.mark.filterwarnings("ignore::gramfit.CollinearityWarning")
def test_constant_columns_and_targets_among_many(rng):
    X, y = problem(rng, 3000, 7, 40)
    X[:, 2], y[:, 5] = 0.1, 4
    model = gf.LinearRegression().fit(X, y)
    assert not model.coef_[:, 2].any()
    assert not model.coef_[5].any()
    for t in (0, 5, 39):
        alone = gf.LinearRegression().fit(X, y[:, t])
        assert_allclose(model.coef_[t], alone.coef_, rtol=1e-11)
        assert_allclose([model.r2_[t], model.tss_[t]], [alone.r2_, alone.tss_], rtol=1e-12)
        assert model.rank_ == alone.rank_


@pytest.mark.parametrize(("n", "p", "targets"), [(300, 20, 1500), (9000, 10, 300), (700, 90, 600)])
def test_many_targets_give_the_same_bits_on_any_threads(rng, n, p, targets):
    X, y = problem(rng, n, p, targets)
    one, *others = (gf.Ridge(n_jobs=jobs).fit(X, y) for jobs in (1, 2, 5))
    for other in others:
        assert_array_equal(other.coef_, one.coef_)
        assert_array_equal(other.rss_, one.rss_)


def test_a_bad_cell_among_many_targets_is_named(rng):
    X, y = problem(rng, 200, 20, 900)
    y[17, 801] = np.inf
    with pytest.raises(ValueError, match="row 17, column 801"):
        gf.Ridge().fit(X, y)
