"""The short cuts for ill-conditioned data lose no digit: of a fit, or of what follows from it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.linalg import solve_triangular

import gramfit as gf
from truth import exact_shortest

SHIFT = 200


def whole(values):
    """Python integers that are exactly 2**SHIFT times these doubles."""
    return np.frompyfunc(int, 1, 1)(np.ldexp(values, SHIFT))


def triangle(X, w, alpha, intercept):
    """R with R'R the normal equations, by Householder reflections."""
    Z = (X - np.average(X, axis=0, weights=w) * intercept) * np.sqrt(w)[:, None]
    return np.linalg.qr(np.vstack([Z, np.sqrt(alpha) * np.eye(X.shape[1])]), mode="r")


def error_of(model, X, y, w=None, alpha=0.0):
    """The distance to the exact solution, by one Newton step from an exact gradient.

    It is relative to the largest coefficient, with each in units of its column's length.
    """
    w = np.ones(len(y)) if w is None else w
    x, weights, coef = whole(X), whole(w), whole(model.coef_)
    residuals, total = (whole(y) << SHIFT) - x.dot(coef), weights.sum()
    mean = weights.dot(residuals) if model.fit_intercept else 0
    gradient = (weights * (total * residuals - mean)).dot(x)
    gradient -= total * (int(np.ldexp(alpha, SHIFT)) * coef << 2 * SHIFT)
    R = triangle(X, w, alpha, model.fit_intercept)
    gradient = (gradient / (total << 4 * SHIFT)).astype(float)
    step = solve_triangular(R, solve_triangular(R, gradient, trans="T"))
    lengths = np.linalg.norm(R, axis=0)
    return np.abs(step * lengths).max() / np.abs(model.coef_ * lengths).max()


def columns(rng, kind, n, p):
    X = rng.normal(size=(n, p))
    if kind == "chain":
        for j in range(1, p):
            X[:, j] = 0.999 * X[:, j - 1] + np.sqrt(1 - 0.999**2) * X[:, j]
    if kind == "twins":
        X[:, 7] = X[:, 3] + 1e-5 * X[:, 7]
        X[:, 20] = X[:, 1] - X[:, 2] + 1e-8 * X[:, 20]
    if kind == "zeros":
        X = (X + 100) * (rng.random((n, p)) < 0.1)
        X[:, 5] = X[:, 4] * (1 + 1e-7 * rng.normal(size=n))
    return X * rng.choice([0.1, 1, 30], p) + (kind != "zeros") * rng.choice([0, 5], p)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("kind", "shape", "alpha", "precision"),
    [
        ("chain", (700, 90), 0, "standard"),
        ("chain", (700, 90), 1e-3, "standard"),
        ("twins", (500, 130), 0, "standard"),
        ("twins", (500, 130), 1e-7, "standard"),
        ("plain", (205, 200), 0, "standard"),
        ("zeros", (600, 100), 0, "extended"),
        ("zeros", (600, 100), 1e-3, "extended"),
        ("chain", (130, 400), 1e-2, "standard"),
        ("zeros", (130, 400), 1e-2, "extended"),
    ],
)
def test_coefficients_are_exact_to_rounding(rng, kind, shape, alpha, precision, weighted):
    X = columns(rng, kind, *shape)
    y = X @ rng.normal(size=shape[1]) + rng.normal(size=len(X))
    w = rng.uniform(0.5, 2, len(X)) if weighted else None
    model = (gf.Ridge(alpha) if alpha else gf.LinearRegression()).fit(X, y, w)
    assert model.plan_.precision == precision
    assert error_of(model, X, y, w, alpha) < 1e-14
    alone = type(model)(**model.get_params() | {"n_jobs": 1}).fit(X, y, w)
    assert_array_equal(alone.coef_, model.coef_)


@pytest.mark.parametrize("kind", ["chain", "twins"])
def test_without_an_intercept(rng, kind):
    X = columns(rng, kind, 500, 170)
    X -= X.mean(axis=0) * (np.arange(170) % 9 > 0)
    X[:, 30] = 1
    y = X @ rng.normal(size=170) + rng.normal(size=500)
    assert error_of(gf.LinearRegression(fit_intercept=False).fit(X, y), X, y) < 1e-14


@pytest.mark.parametrize("kind", ["chain", "twins"])
def test_the_moments_serve_a_summary_and_more_rows(rng, kind):
    X = columns(rng, kind, 900, 130)
    y = X @ rng.normal(size=130) + 1e-4 * rng.normal(size=900)
    model = gf.LinearRegression().fit(X[:600], y[:600])
    assert model.plan_.precision == "standard"
    # So few rows at a time are read in double-double.
    exact = gf.LinearRegression().fit_chunks(
        (X[i : i + 20], y[i : i + 20]) for i in range(0, 600, 20)
    )
    assert_allclose(model.rss_, exact.rss_, rtol=1e-13)
    assert_allclose(model.summary().stderr, exact.summary().stderr, rtol=1e-11)
    assert error_of(model.partial_fit(X[600:], y[600:]), X, y) < 1e-13


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shape", [(70_000, 5), (800, 130)])
def test_a_dummy_trap_needs_no_double_double(rng, shape, weighted):
    X = rng.normal(size=shape)
    X[:, :3] = np.eye(3)[rng.integers(0, 3, len(X))]
    y = X @ rng.normal(size=shape[1]) + rng.normal(size=len(X))
    w = rng.uniform(0.5, 2, len(X)) if weighted else None
    with pytest.warns(gf.CollinearityWarning, match="columns 0, 1.* 2 are collinear"):
        model = gf.LinearRegression().fit(X, y, w)
    assert (model.plan_.precision, model.rank_) == ("standard", shape[1] - 1)
    coef = np.append(0, gf.LinearRegression().fit(X[:, 1:], y, w).coef_)
    coef[:3] -= coef[:3].mean()
    assert_allclose(model.coef_, coef, rtol=0, atol=1e-14)
    ridge = gf.Ridge(1e-3).fit(X, y, w)
    assert ridge.plan_.precision == "standard"
    assert abs(ridge.coef_[:3].sum()) < 1e-14


@pytest.mark.parametrize("fault", [1, 1e-9])
def test_one_row_breaks_a_relation(rng, fault):
    X = rng.normal(size=(70_000, 5))
    X[:, :3] = np.eye(3)[rng.integers(0, 3, len(X))]
    X[-1, 0] += fault
    y = X[:, 0] + X[:, 4] + rng.normal(size=len(X))
    model = gf.LinearRegression().fit(X, y)
    assert model.rank_ == 5
    assert abs(model.predict(X[-1:])[0] - y[-1]) < 1e-5  # that row has a direction to itself


def test_a_sentinel_in_two_of_many_single_precision_columns(rng):
    X = rng.normal(size=(600, 130)).astype("f4")
    y = X[:, 0] - X[:, 1] + rng.normal(size=600)
    X[0, :2] = 999_999_999
    model = gf.LinearRegression().fit(X, y)
    assert model.rank_ == 130
    assert error_of(model, X.astype(float), y) < 1e-14


def test_a_few_columns_whose_shift_is_rounded(rng):
    X = columns(rng, "twins", 300, 60)
    X[:, [3, 7]] += 9 * X[:, 3].std()
    X[::50, [3, 7]] *= 1e-3
    X[:, 7] = X[:, 3] * (1 + 1e-7 * rng.normal(size=300))
    y = X @ rng.normal(size=60) + rng.normal(size=300)
    assert error_of(gf.LinearRegression().fit(X, y), X, y) < 1e-14


def test_square_least_squares(rng):
    X, y = rng.normal(size=(520, 520)), rng.normal(size=520)
    with pytest.warns(gf.CollinearityWarning, match="rank 519"):
        model = gf.LinearRegression().fit(X, y)
    shortest = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), rcond=1e-10)[0]
    assert_allclose(model.coef_, shortest, atol=1e-9)


def test_a_bad_cell_is_named_by_its_own_row_whichever_the_pilot_reads(rng):
    X = rng.normal(size=(70_000, 5))
    X[40_000:, 2] = np.nan
    with pytest.raises(gf.BadValueError, match="row 40000"):
        gf.LinearRegression().fit(X, X[:, 0])


def test_wide_least_squares_with_repeated_rows_and_huge_columns(rng):
    p = 150
    X = rng.integers(-3, 4, size=(30, p)) * np.where(np.arange(p) < 4, 2.0**20, 1)
    X[:, 4:] = X[rng.integers(0, 26, 30), 4:]  # only the huge columns tell some rows apart
    X = X[[*np.unique(X[:, 4:], axis=0, return_index=True)[1], 0]]
    X[-1, :4] += 2.0**20
    y = rng.normal(size=len(X))
    with pytest.warns(gf.CollinearityWarning, match=f"rank {len(X) - 1}"):
        model = gf.LinearRegression().fit(np.vstack([X, X[:3]]), np.append(y, y[:3]))
    scales = X.std(axis=0)
    assert_allclose(model.coef_ * scales, exact_shortest(X, y) * scales, rtol=0, atol=1e-12)


@pytest.mark.parametrize("shape", [(300, 510), (510, 510), (100, 150)])
def test_a_rounded_total_of_huge_columns_gets_the_least_norm(rng, shape):
    X = rng.normal(size=shape)
    X[:, :2] *= 1e7
    X[:, 2] = X[:, 0] + X[:, 1]
    X[-20:, 3:] = X[:20, 3:]
    X[-10:], X[20:40, 3:] = X[:10], X[40:60, 3:] + 1e-6 * X[20:40, 3:]
    with pytest.warns(gf.CollinearityWarning):
        coef = gf.LinearRegression().fit(X, rng.normal(size=len(X))).coef_[:3]
    assert abs(coef @ [1, 1, -1]) < 1e-12 * np.abs(coef).max()


def test_square_data_far_from_saturated_keeps_its_errors(rng):
    X = rng.normal(size=(520, 520))
    X[:, -10:] = X[:, :10]
    with pytest.warns(gf.CollinearityWarning):
        model = gf.LinearRegression().fit(X, rng.normal(size=520))
    assert np.isfinite(model.summary().stderr).sum() == 501


def test_wide_single_precision_columns_of_unlike_sizes_keep_their_rank(rng):
    X = rng.normal(size=(60, 120)) * np.where(np.arange(120) < 20, 3000, 1)
    X[:, 20:] = X[:, 20:50] @ rng.integers(-1, 2, (30, 100))
    X[:, 119] = 1e-4 * rng.normal(size=60)
    with pytest.warns(gf.CollinearityWarning):
        assert gf.LinearRegression().fit(X.astype("f4"), X[:, 119]).r2_ > 0.999


def test_wide_data_names_only_the_columns_that_are_collinear(rng):
    X = rng.integers(-3, 4, size=(40, 20)) @ rng.integers(-3, 4, size=(20, 200)) * 1.0
    X[:, :5] = rng.normal(size=(40, 5))
    with pytest.warns(gf.CollinearityWarning, match="columns 5, 6"):
        model = gf.LinearRegression().fit(X, rng.normal(size=40))
    assert (model.plan_.route, model.rank_) == ("dual", 25)


def test_wide_data_that_spans_a_constant_is_scored_about_its_mean(rng):
    X = np.tile(rng.normal(size=(15, 200)), (2, 1))
    y = rng.normal(size=30) + 5
    with pytest.warns(gf.CollinearityWarning):
        model = gf.LinearRegression(fit_intercept=False).fit(X, y)
    assert_allclose(model.tss_, 30 * y.var())


def test_columns_of_zeros(rng):
    X = np.zeros((900, 240))
    used = np.r_[3:40, 100, 180:190]
    X[:, used] = rng.normal(size=(900, len(used))) * (rng.random((900, len(used))) < 0.2)
    X[-1, 230] = 2
    used, y = np.append(used, 230), rng.normal(size=900)
    coef = np.zeros(240)
    coef[used] = gf.Ridge().fit(X[:, used], y).coef_
    assert_allclose(gf.Ridge().fit(X, y).coef_, coef, rtol=1e-13)
    X[500, 210] = np.inf
    with pytest.raises(gf.BadValueError, match="row 500, column 210"):
        gf.Ridge().fit(X, y)


def test_a_total_that_is_rounded_is_not_taken_for_exact(rng):
    X = rng.normal(size=(3000, 20))
    X[:, 2] = X[:, 0] + X[:, 1]
    y = X[:, 0] + rng.normal(size=3000)
    assert error_of(gf.Ridge(1e-7).fit(X, y), X, y, alpha=1e-7) < 1e-13


@pytest.mark.parametrize("shape", [(1403, 1031), (1031, 1403)])
def test_many_columns(rng, shape):
    X = rng.normal(size=shape) + 3
    Y = rng.normal(size=(len(X), 3))
    w = rng.uniform(0, 2, len(X)) * (rng.random(len(X)) < 0.9)
    model = gf.Ridge(50).fit(X, Y, w)
    residuals = Y - model.predict(X)
    assert_allclose(X.T @ (w[:, None] * residuals), 50 * model.coef_.T, atol=1e-9)
    assert_allclose(model.rss_, w @ residuals**2, rtol=1e-12)
    assert_array_equal(gf.Ridge(50, n_jobs=1).fit(X, Y, w).coef_, model.coef_)


def test_sparse_data_of_modest_width_iterates_to_the_digits_of_a_direct_solve(rng):
    X = sparse.random(20_000, 900, 0.01, "csr", random_state=rng)
    y = X @ rng.normal(size=900) + rng.normal(size=20_000)
    model = gf.Ridge().fit(X, y)
    assert model.solver_ == "cg"
    assert_allclose(model.coef_, gf.Ridge(solver="cholesky").fit(X, y).coef_, rtol=0, atol=1e-11)


def test_clocks_among_many_columns(rng):
    X = rng.integers(0, 1000, (600, 130))
    X[:, 0] = 1_700_000_000_000_000_000 + rng.integers(0, 10**9, 600)
    X[:, 1] += X[:, 0]
    y = X[:, 1] - X[:, 0] + rng.normal(size=600)
    shifted = gf.LinearRegression().fit(X - X[0], y)
    assert_allclose(gf.LinearRegression().fit(X, y).coef_, shifted.coef_, rtol=0, atol=1e-13)
