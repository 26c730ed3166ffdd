"""Data on which double precision misleads, against exact arithmetic and refitting."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import gramfit as gf
from truth import exact_fit


def indicators(codes):
    return sparse.csr_matrix((np.ones(len(codes)), (np.arange(len(codes)), codes)))


def ordinary(rng, n=200, p=3):
    X = rng.normal(size=(n, p))
    return X, X[:, :3] @ [1, 2, 3] + rng.normal(size=n)


def exact_minimum(X, y, alpha, ratio, signs):
    """Return the elastic net's minimum, having proved that it has these signs."""
    exact = np.vectorize(Fraction, otypes=[object])
    Z, t = exact(X), exact(y)
    Z, t = Z - Z.sum(axis=0) / len(y), t - t.sum() / len(y)
    l1 = len(y) * Fraction(alpha) * Fraction(ratio)
    l2 = len(y) * Fraction(alpha) - l1
    support = np.flatnonzero(signs)
    used, sign = Z[:, support], signs[support].astype(int).astype(object)
    system = np.c_[used.T @ used + l2 * np.eye(len(support), dtype=object), used.T @ t - l1 * sign]
    for i in range(len(support)):
        pivot_row = system[i] / system[i, i]
        system -= np.outer(system[:, i], pivot_row)
        system[i] = pivot_row
    values = system[:, -1]
    assert all(values * sign > 0)
    gradient = np.delete(Z, support, axis=1).T @ (t - used @ values)
    assert all(abs(gradient) <= l1 * Fraction(1_000_001, 1_000_000))
    coef = np.zeros(len(signs))
    coef[support] = values
    return coef


def assert_is_minimum(X, y, alpha, ratio, coef):
    assert_allclose(coef, exact_minimum(X, y, alpha, ratio, np.sign(coef)), rtol=1e-6)


@pytest.mark.parametrize("sentinel", [1e6, 1e8, 1e10, 99_999_999_999, 1e12])
@pytest.mark.parametrize("ratio", [1, 0.5])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_descent_finds_the_minimum_after_a_sentinel(rng, sentinel, ratio, layout):
    X, y = ordinary(rng)
    X[0, :2] = sentinel
    model = gf.ElasticNet(0.1, l1_ratio=ratio).fit(layout(X), y)
    assert_is_minimum(X, y, 0.1, ratio, model.coef_)
    path = gf.fit_path(layout(X), y, l1_ratio=ratio, alphas=[1, 0.1, 0.01])
    for alpha, coef in zip(path.alphas, path.coefs, strict=True):
        assert_is_minimum(X, y, alpha, ratio, coef)


@pytest.mark.parametrize("sentinel", [1e15, 1e20, 9.96921e36])
def test_a_sentinel_beyond_double_double_is_refused(rng, sentinel):
    X, y = ordinary(rng)
    X[0, :2] = sentinel
    with pytest.raises(ValueError, match="huge value that stands for a gap"):
        gf.Lasso(0.1).fit(X, y)


@pytest.mark.parametrize(("p", "layout"), [(5200, np.asarray), (300, sparse.csc_array)])
def test_a_wide_lasso_finds_the_minimum_after_a_huge_row(rng, p, layout):
    X, y = ordinary(rng, 20, p)
    X[0] *= 1e9
    assert_is_minimum(X, y, 0.5, 1, gf.Lasso(0.5).fit(layout(X), y).coef_)


@pytest.mark.parametrize("scale", [1, 1e2, 1e3, 1e4, 1e6, 1e8])
@pytest.mark.parametrize("shape", [(200, 3), (30, 200)])
def test_the_elastic_net_splits_equal_columns_equally(rng, scale, shape):
    X, y = ordinary(rng, *shape)
    X[:, :2] = scale * X[:, [2]]
    coef = gf.ElasticNet(0.01).fit(X, y).coef_
    assert coef[0] != 0
    assert coef[0] == pytest.approx(coef[1], rel=1e-5, abs=0)


def refitted_errors(X, y, alphas, weights):
    errors = np.empty((len(alphas), len(y)))
    for i in range(len(y)):
        others = np.arange(len(y)) != i
        for k, alpha in enumerate(alphas):
            model = gf.Ridge(alpha).fit(X[others], y[others], weights[others])
            errors[k, i] = (y[i] - model.predict(X[[i]])[0]) ** 2
    return errors @ weights / weights.sum()


@pytest.mark.parametrize("sentinel", [1e5, 1e7, 99_999_999, 1e11])
@pytest.mark.parametrize("columns", [slice(2, 3), slice(2), slice(None)])
@pytest.mark.parametrize("shape", [(60, 3), (25, 150)])
@pytest.mark.filterwarnings("ignore:.*alphas:UserWarning")
def test_leave_one_out_equals_refitting_after_a_sentinel(rng, sentinel, columns, shape):
    X, y = ordinary(rng, *shape)
    X[0, columns] = sentinel
    weights = rng.uniform(0.5, 2, len(y))
    alphas = [1e-3, 1, 1e3, 1e9]
    model = gf.RidgeCV(alphas).fit(X, y, weights)
    assert_allclose(model.mse_mean_, refitted_errors(X, y, alphas, weights), rtol=1e-4)


@pytest.mark.parametrize("rows", [[0], [7, 50, 51]])
def test_a_sentinel_does_not_make_single_precision_columns_collinear(rng, rows):
    X, y = rng.normal(size=(200, 3)).astype("f4"), rng.normal(size=200)
    X[rows] = 999_999_999
    model = gf.LinearRegression().fit(X, y)
    assert model.rank_ == model.summary().df_model == 3
    assert_allclose(model.coef_, exact_fit(X.astype(float), y)[1], rtol=1e-9)


def test_a_single_precision_cubic_in_years_is_fitted(rng):
    year = rng.integers(1990, 2025, 300).astype("f4")
    X = np.c_[year, year**2, year**3]
    y = ((year.astype(float) - 2007) / 10) ** 3 + 0.1 * rng.normal(size=300)
    assert_allclose(gf.LinearRegression().fit(X, y).coef_, exact_fit(X.astype(float), y)[1], 1e-9)


@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize(("offset", "outlier"), [(100, 0), (0, 1e5), (0, 1e9)])
def test_a_single_precision_sum_is_still_collinear(rng, noise, offset, outlier):
    X = (rng.normal(size=(200, 3)) + offset).astype("f4")
    X[5, 0] += outlier
    X[:, 2] = X[:, 0] + X[:, 1]
    with pytest.warns(gf.CollinearityWarning):
        model = gf.LinearRegression().fit(X, X @ [1.0, 2, 4] + noise * rng.normal(size=200))
    assert model.rank_ == 2


@pytest.mark.parametrize("columns", ["cubic", "quintic", "times"])
@pytest.mark.parametrize("model", [gf.LinearRegression, gf.Ridge])
def test_large_sparse_data_with_nearly_collinear_numbers_reaches_the_minimum(rng, columns, model):
    n = 12_000
    year = rng.uniform(1990, 2025, n)
    if columns == "times":
        wait = rng.uniform(0, 1e-3, n)
        numbers, y = 5e7 * year[:, None] / 60 + np.c_[np.zeros(n), wait], 1e4 * wait
    else:
        degree = 3 if columns == "cubic" else 5
        numbers, y = year[:, None] ** np.arange(1, degree + 1), ((year - 2007) / 10) ** degree
    X = sparse.hstack([indicators(np.arange(n) % 1200)[:, 1:], numbers]).tocsr()
    y += rng.normal(size=n)
    found, direct = model().fit(X, y), model(solver="cholesky").fit(X, y)
    assert found.rss_ == pytest.approx(direct.rss_, rel=1e-9)
    assert_allclose(found.coef_[1199:], direct.coef_[1199:], rtol=1e-6)


@pytest.mark.parametrize("columns", ["quintic", "pair"])
def test_conjugate_gradients_refuse_a_fit_that_is_not_the_minimum(rng, columns):
    year, noise = rng.uniform(1990, 2025, 12_000), rng.normal(size=(12_000, 2))
    numbers, y = year[:, None] ** np.arange(1, 6), ((year - 2007) / 10) ** 5
    if columns == "pair":
        numbers, y = noise @ [[1, 1], [0, 1e-11]], noise[:, 1]
    X = sparse.hstack([indicators(np.arange(12_000) % 1200)[:, 1:], numbers]).tocsr()
    with pytest.raises(ValueError, match="too nearly collinear"):
        gf.LinearRegression(solver="cg").fit(X, y + rng.normal(size=12_000))


@pytest.mark.parametrize("solver", ["auto", "cg"])
@pytest.mark.parametrize("offset", [0, 30, 60, 1e4])
@pytest.mark.parametrize("seed", [2, 4, 8])
def test_an_exact_fit_to_dependent_numbers_does_not_run_away(solver, offset, seed):
    pair = np.random.default_rng(seed).uniform(1, 2, (12_000, 2)) + offset
    numbers = pair @ [[1, 0, 1], [0, 1, 1]]
    X = sparse.hstack([indicators(np.arange(12_000) % 1500)[:, 1:], numbers]).tocsr()
    with pytest.warns(gf.CollinearityWarning):
        model = gf.LinearRegression(solver=solver).fit(X, numbers[:, 2])
    assert model.rank_ == 1501
    assert_allclose(model.coef_[1499:], [1 / 3, 1 / 3, 2 / 3], rtol=1e-5)


@pytest.mark.parametrize("columns", ["times", "twice", "total"])
def test_ridge_on_too_many_levels_for_a_direct_solve_takes_nearly_equal_numbers(rng, columns):
    n, levels = 120_000, 40_000
    codes, start, wait = np.arange(n) % levels, rng.uniform(0, 3e7, n), rng.uniform(0, 3600, n)
    numbers = {
        "times": np.c_[start, start + wait] + 1.7e9,
        "twice": np.c_[start, start],
        "total": np.c_[start, wait].round() @ [[1, 0, 1], [0, 1, 1]],
    }[columns]
    y = wait / 1e3 + start / 1e7 + rng.normal(size=n)
    model = gf.Ridge().fit(sparse.hstack([indicators(codes), numbers]).tocsr(), y)
    # With three rows to a level, eliminating the levels takes half of its mean from each row.
    table = np.c_[numbers, y] - np.c_[numbers, y].min(axis=0)
    table -= np.tile(table.reshape(3, levels, -1).mean(axis=0), (3, 1)) / 2
    if columns == "total":
        table[:, :3] = (table[:, :2] * 64).round() / 64 @ [[1, 0, 1], [0, 1, 1]]
    assert_allclose(
        model.coef_[levels:], gf.Ridge().fit(table[:, :-1], table[:, -1]).coef_, rtol=1e-4
    )


@pytest.mark.filterwarnings("ignore::gramfit.CollinearityWarning")  # wide data has many exact fits
@pytest.mark.parametrize("shape", [(20, 50), (30, 600), (500, 14)])
def test_an_exact_fit_without_a_penalty_is_not_refused(rng, shape):
    X = rng.normal(size=shape)
    y = X[:, :3] @ [1, 2, 3] + (shape[1] > shape[0]) * rng.normal(size=len(X))
    assert gf.Lasso(0, positive=True).fit(X, y).r2_ == pytest.approx(1, abs=1e-12)
    path = gf.fit_path(X, y, alphas=[1, 0.1, 0], positive=True)
    assert_allclose(X @ path.coefs[-1] + path.intercepts[-1], y, atol=1e-6)


@pytest.mark.parametrize("degree", [5, 7])
def test_the_lasso_fits_raw_powers_of_a_year(rng, degree):
    year = rng.integers(1990, 2025, 500).astype(float)
    X, y = (
        year[:, None] ** np.arange(1, degree + 1),
        ((year - 2007) / 10) ** 2 + rng.normal(size=500),
    )
    quadratic = gf.LinearRegression().fit(X[:, :2], y).rss_
    assert gf.Lasso().fit(X, y).rss_ == pytest.approx(quadratic, rel=0.02)
    if degree == 5:
        assert gf.LassoCV().fit(X, y).rss_ == pytest.approx(quadratic, rel=0.02)


@pytest.mark.parametrize("sentinel", [1e13, 1e14, 1e15])
def test_leave_one_out_refuses_a_shared_sentinel_that_it_cannot_resolve(rng, sentinel):
    X, y = ordinary(rng)
    X[:2] = sentinel
    with pytest.raises(ValueError, match="huge value that stands for a gap"):
        gf.RidgeCV([1.0]).fit(X, y)


@pytest.mark.parametrize("seed", range(6))
def test_three_nested_categories_have_the_exact_rank_and_the_least_norm(seed):
    rng = np.random.default_rng(seed)
    codes, y = rng.integers(0, 1300, 9000), rng.normal(size=9000)
    X = sparse.hstack([indicators(codes // size) for size in (1, 3, 50)]).tocsr()
    with pytest.warns(gf.CollinearityWarning):
        model = gf.LinearRegression().fit(X, y)
    assert model.rank_ == len(set(codes)) - 1
    # At the least norm, a coarse level's coefficient is the sum of those of its fine levels.
    assert_allclose(
        model.coef_[1300:1734], np.bincount(np.arange(1300) // 3, model.coef_[:1300]), atol=1e-5
    )


def test_the_rank_of_nested_indicators_is_exact(rng):
    codes = rng.integers(0, 1500, 6000)
    X = sparse.hstack([indicators(codes), indicators(codes // 3)]).tocsr()
    with pytest.warns(gf.CollinearityWarning):
        model = gf.LinearRegression().fit(X, rng.normal(size=6000))
    rank = len(set(codes)) - 1
    assert (model.solver_, model.rank_) == ("cg", rank)
    assert model.adjusted_r2_ == pytest.approx(1 - (1 - model.r2_) * 5999 / (5999 - rank))


@pytest.mark.parametrize("search", [gf.LassoCV, gf.ElasticNetCV, gf.RidgeCV])
@pytest.mark.parametrize("p", [60, 300])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_alpha_of_zero_scores_the_fit_of_least_norm(rng, search, p):
    X, y = ordinary(rng, 40, p)
    model = search(alphas=[1.0, 0.0], cv=2, shuffle=False).fit(X, y)
    for fold, (train, test) in enumerate([(slice(20, 40), slice(20)), (slice(20), slice(20, 40))]):
        centre, mean = X[train].mean(axis=0), y[train].mean()
        coef = np.linalg.pinv(X[train] - centre, 1e-10) @ (y[train] - mean)
        error = np.mean((y[test] - mean - (X[test] - centre) @ coef) ** 2)
        assert model.mse_path_[1, fold] == pytest.approx(error, rel=1e-8)
