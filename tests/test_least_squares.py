"""Least squares and ridge: small cases with exact answers, and rank."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gramfit as gf
from truth import A, B, Y, columns, exact_fit, lstsq, regression


def exactly(value):
    return pytest.approx(value, rel=1e-14, abs=0)


@pytest.mark.parametrize("solver", ["auto", "summation", "cholesky"])
def test_one_column(solver):
    model = gf.LinearRegression(solver=solver).fit(columns(A), Y)
    assert (model.coef_[0], model.intercept_) == exactly((46 / 35, -3 / 5))
    assert (model.rss_, model.tss_) == exactly((342 / 35, 40))
    assert (model.r2_, model.adjusted_r2_) == exactly((529 / 700, 389 / 560))
    assert (model.rank_, model.n_rows_, model.n_features_in_) == (1, 6, 1)


def test_the_elastic_net_takes_both_strengths_by_position():
    assert gf.ElasticNet(1, 1).fit(columns(A), Y).coef_[0] == exactly(34 / 35)


def test_fit_line():
    assert gf.fit_line(A, Y) == exactly((46 / 35, -3 / 5, 529 / 700))
    with pytest.raises(ValueError, match="slope is undefined"):
        gf.fit_line(np.full(6, 0.1), Y)


@pytest.mark.parametrize(
    ("X", "expected"),
    [
        (columns(A, B), [673 / 552, -167 / 552]),
        (columns(A * 1e-9, B * 1e9), [1e9 * 673 / 552, -1e-9 * 167 / 552]),
        (columns(A * 1e-110, B * 1e110), [1e110 * 673 / 552, -1e-110 * 167 / 552]),
        (columns(1.8e9 + 2592000 * A, B / 100), [673 / 552 / 2592000, -100 * 167 / 552]),
        (columns(A + 1e7).astype(np.float32), [46 / 35]),
        (columns(A + 1e7, B + 1e7).astype(np.float32), [673 / 552, -167 / 552]),
        (columns(A * 4e9).astype(np.int64), [46 / 35 / 4e9]),
    ],
)
def test_units_and_offsets_change_nothing(X, expected):
    model = gf.LinearRegression().fit(X, Y)
    assert list(model.coef_) == exactly(expected)
    assert model.rank_ == len(expected)


def test_weights_and_no_intercept():
    model = gf.LinearRegression().fit(columns(A), Y, [1, 1, 1, 1, 1, 0])
    assert (model.coef_[0], model.intercept_, model.n_rows_) == exactly((4 / 5, 3 / 5, 5))
    model = gf.LinearRegression(fit_intercept=False).fit(columns(A), Y)
    assert (model.coef_[0], model.intercept_) == exactly((107 / 91, 0))
    assert model.r2_ == exactly(1 - 927 / (91 * 136))
    assert model.score(columns(A), Y) == exactly(1 - 927 / (91 * 40))


def test_constant_target():
    y = np.full(6, 0.1)
    model = gf.LinearRegression().fit(columns(A), y)
    assert (model.coef_[0], model.intercept_, model.score(columns(A), y)) == (0, 0.1, 1)
    assert model.score(columns(A), y + 1) == 0


@pytest.mark.parametrize("constant", [np.full(6, 0.1), np.tile([0.3, 0.1 + 0.2], 3)])
def test_constant_column_gets_zero(constant):
    model = gf.LinearRegression().fit(columns(A, constant), Y)
    assert list(model.coef_) == exactly([46 / 35, 0])


def test_ridge():
    model = gf.Ridge(alpha=2.5).fit(columns(A), Y)
    assert (model.coef_[0], model.intercept_) == exactly((23 / 20, -1 / 40))


@pytest.mark.parametrize("shape", [(60, 8), (20, 110)])
@pytest.mark.parametrize("intercept", [True, False])
def test_ridge_with_factors_scales_and_weights(rng, shape, intercept):
    X, y = regression(rng, *shape)
    X = (X + 2) * 10.0 ** rng.integers(-3, 4, shape[1])
    w, factors = rng.uniform(0.1, 2, shape[0]), rng.uniform(0.5, 2, shape[1])
    w[3], factors[:2] = 0, 0
    variance = np.average((X - np.average(X, axis=0, weights=w)) ** 2, axis=0, weights=w)
    model = gf.Ridge(3.0, standardize=True, penalty_factor=factors, fit_intercept=intercept)
    model.fit(X, y, w)
    constant, coef, rss = exact_fit(X, y, w, 3 * factors * variance, intercept)
    assert_allclose(model.coef_, coef, rtol=1e-9)
    assert (model.intercept_, model.rss_) == pytest.approx((constant, rss), rel=1e-9)


@pytest.mark.parametrize(
    ("X", "coef", "intercept", "rank", "named"),
    [
        (columns(A, 2 * A), [46 / 175, 92 / 175], -3 / 5, 1, "0, 1"),
        (np.repeat(np.eye(3), 2, axis=0), [-2, -1 / 2, 5 / 2], 4, 2, "0, 1, 2"),
        (
            columns(B * 1e-9, A, A / 3),
            [-1e9 * 167 / 552, 6057 / 5520, 2019 / 5520],
            -8 / 69,
            2,
            "1, 2",
        ),
        (
            columns(A * 1e-9, A * 1e9, A * 2e9),
            np.array([1e-27, 1e-9, 2e-9]) * 46 / 175,
            -3 / 5,
            1,
            "0, 1, 2",
        ),
    ],
)
def test_collinear_columns_get_the_shortest_solution(X, coef, intercept, rank, named):
    with pytest.warns(gf.CollinearityWarning, match=f"columns {named} are") as caught:
        model = gf.LinearRegression().fit(X, Y)
    assert len(caught) == 1
    assert caught[0].filename == __file__
    assert_allclose(model.coef_, coef, rtol=1e-13, atol=1e-23)
    assert (model.intercept_, model.rank_) == pytest.approx((intercept, rank), rel=1e-13)


@pytest.mark.parametrize(("dtype", "offset"), [("f8", 0), ("f8", 1e6), ("f4", 0)])
@pytest.mark.parametrize("n", [50, 30_000])
def test_a_sum_that_was_rounded_is_collinear(rng, dtype, offset, n):
    X, y = regression(rng, n, 5)
    X = (X + offset).astype(dtype)
    with pytest.warns(gf.CollinearityWarning, match="columns 1, 3, 5 are"):
        model = gf.LinearRegression().fit(columns(X, X[:, 1] + X[:, 3]), y)
    expected = np.append(lstsq(X, y)[1], 0)
    null = np.array([0, 1, 0, 1, 0, -1])
    assert_allclose(model.coef_, expected - null * (null @ expected) / 3, atol=1e-6)
    assert model.rank_ == 5


@pytest.mark.parametrize("shape", [(10, 30), (40, 700)])
def test_wide_data_with_repeated_rows(rng, shape):
    X, y = regression(rng, *shape)
    X[5], w = X[2], rng.uniform(0.5, 2, shape[0])
    with pytest.warns(gf.CollinearityWarning):
        model = gf.LinearRegression().fit(X, y, w)
    intercept, coef = lstsq(X, y, w)
    assert_allclose(model.coef_, coef, atol=1e-12)
    assert (model.intercept_, model.rank_) == pytest.approx((intercept, shape[0] - 2))
    assert model.rss_ == pytest.approx(w @ (y - model.predict(X)) ** 2)


def test_one_row():
    model = gf.LinearRegression().fit([[1.0, 2.0]], [3.0])
    assert (list(model.coef_), model.intercept_, model.rank_) == ([0, 0], 3, 0)
    assert np.isnan(model.adjusted_r2_)


@pytest.mark.filterwarnings("ignore::gramfit.CollinearityWarning")
def test_a_row_of_zeros_in_wide_data_keeps_its_residual(rng):
    X = rng.normal(size=(3, 200))
    X[1] = 0
    model = gf.LinearRegression(fit_intercept=False).fit(X, [1, 2, 3])
    assert (model.rss_, model.r2_) == exactly((4, 10 / 14))


@pytest.mark.parametrize(
    "model",
    [
        gf.Ridge(0.01),
        gf.Ridge(0.01, solver="cd"),
        gf.Lasso(1e-6),
        gf.RidgeCV([0.01]),
        gf.RidgeCV([0.01], cv=3),
        gf.LassoCV(alphas=[1e-6]),
    ],
    ids=repr,
)
def test_a_nearly_exact_penalised_fit_keeps_the_digits_of_its_rss(rng, model):
    X = rng.normal(size=(20_000, 10))
    y = X @ rng.normal(size=10) + 3
    model.fit(X, y)
    residuals = y - X.astype(np.longdouble) @ model.coef_ - model.intercept_
    assert model.rss_ == pytest.approx(float(residuals @ residuals), rel=1e-8, abs=0)


@pytest.mark.parametrize(("solver", "shape"), [("cg", (200, 10)), ("cd", (50, 500))])
def test_iterating_finds_what_a_weak_ridge_alone_decides(rng, solver, shape):
    X, y = regression(rng, *shape)
    X[:, 0] = 3 * X[:, 1]
    expected = gf.Ridge(1e-6).fit(X, y).coef_
    found = gf.Ridge(1e-6, solver=solver).fit(X, y).coef_
    assert found[0] == pytest.approx(3 * found[1], rel=1e-4)
    assert_allclose(found, expected, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("solver", ["cg", "gd"])
def test_a_ridge_below_rounding_gives_the_least_norm(solver):
    model = gf.Ridge(1e-20, solver=solver).fit(columns(A, 2 * A), Y)
    assert_allclose(model.coef_, [46 / 175, 92 / 175], rtol=1e-6)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("estimator", [gf.Ridge, gf.Lasso, gf.ElasticNet])
def test_the_greatest_alpha_leaves_only_the_unpenalised_column(estimator, standardize):
    model = estimator(1e308, standardize=standardize, penalty_factor=[0, 1]).fit(columns(A, B), Y)
    assert_allclose(model.coef_, [46 / 35, 0], atol=1e-14)
