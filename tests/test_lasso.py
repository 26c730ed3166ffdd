"""Coordinate descent, judged by the optimality conditions and by exact answers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse

import gramfit as gf
from truth import A, Y, columns, dense, kkt_error, largest_alpha, lasso_problem, regression

FAULTS = ["", "correlated", "duplicated", "scaled", "offset"]
KINDS = [f"{shape} {fault}" for shape in ("tall", "long", "wide", "sparse") for fault in FAULTS]


@pytest.mark.parametrize("container", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("solver", ["auto", "cd", "gd"])
def test_the_small_cases(container, solver):
    def fit(alpha, X, y):
        return gf.Lasso(alpha, solver=solver).fit(container(X), y)

    model = fit(1, columns(A), Y)
    assert_allclose([model.coef_[0], model.intercept_], [34 / 35, 3 / 5], rtol=1e-12)
    for alpha in (23 / 6, 4, 1e300):
        model = fit(alpha, columns(A), Y)
        assert (model.coef_[0], model.intercept_, model.rank_) == (0, 4, 0)
    assert_allclose(fit(1e-9, columns(A), Y * 1e-9).coef_, 1e-9 * 34 / 35, rtol=1e-12)
    twins = fit(0.001, columns(A, A + np.array([1, -1, 0, 0, -1, 1]) / 64), Y)
    assert_allclose(twins.coef_, [-34.3973714286, 35.712], rtol=1e-7 if solver == "gd" else 1e-10)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("share", [0.3, 0.02, 0.001])
def test_the_optimality_conditions_hold(rng, kind, share):
    X, y = lasso_problem(rng, kind)
    alpha = share * largest_alpha(X, y)
    model = gf.Lasso(alpha).fit(X, y)
    assert kkt_error(X, y, model.coef_, alpha) < 1e-6
    assert model.rank_ == np.count_nonzero(model.coef_) > 0
    assert 0 <= model.dual_gap_ < 1e-6 * np.var(y)
    assert model.r2_ == pytest.approx(model.score(X, y), abs=1e-6 if "offset" in kind else 1e-11)


@pytest.mark.filterwarnings("ignore::gramfit.CollinearityWarning")  # among unpenalised columns
@pytest.mark.parametrize("kind", ["tall", "wide", "sparse", "wide duplicated", "tall scaled"])
@settings(max_examples=20)
@given(
    seed=st.integers(0, 2**32),
    share=st.sampled_from([0.5, 0.05, 0.003]),
    l1_ratio=st.sampled_from([1, 0.5, 0.02, 0]),
    flags=st.fixed_dictionaries(
        dict.fromkeys(["fit_intercept", "standardize", "positive"], st.booleans())
    ),
    weighted=st.booleans(),
    uneven=st.booleans(),
)
def test_every_option_keeps_them(kind, seed, share, l1_ratio, flags, weighted, uneven):
    rng = np.random.default_rng(seed)
    X, y = lasso_problem(rng, kind)
    w = rng.integers(0, 4, len(y)) * rng.random(len(y)) if weighted else None
    factor = np.r_[0, 0, rng.uniform(0.2, 3, X.shape[1] - 2)] if uneven else None
    alpha = share * (1 if flags["standardize"] else largest_alpha(X, y))
    options = {"l1_ratio": l1_ratio, "penalty_factor": factor, **flags}
    model = gf.ElasticNet(alpha, **options).fit(X, y, w)
    assert kkt_error(X, y, model.coef_, alpha, w, **options) < 1e-6
    assert not flags["positive"] or model.coef_.min() >= 0
    bias = np.average(y - model.predict(X), weights=w)
    assert abs(bias) < 1e-9 if flags["fit_intercept"] else model.intercept_ == 0


@pytest.mark.parametrize("kind", ["tall", "wide", "sparse", "tall correlated"])
def test_ridge_by_coordinates_is_the_direct_answer(rng, kind):
    X, y = lasso_problem(rng, kind)
    direct = gf.Ridge(3, solver="cholesky").fit(dense(X), y)
    model = gf.Ridge(3, solver="cd").fit(X, y)
    assert model.solver_ == "cd"
    assert_allclose(model.coef_, direct.coef_, atol=1e-6 * np.abs(direct.coef_).max())


def test_positive_with_no_penalty_is_non_negative_least_squares(rng):
    X, y = regression(rng, 80, 12)
    model = gf.Lasso(0, positive=True, fit_intercept=False).fit(X, y)
    assert_allclose(model.coef_, optimize.nnls(X, y)[0], atol=1e-11)


@pytest.mark.parametrize("kind", ["tall", "wide"])
@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_units_change_nothing(rng, kind, unit):
    X, y = lasso_problem(rng, kind)
    plain = gf.Lasso(0.05).fit(X, y)
    assert_allclose(gf.Lasso(0.05 * unit).fit(X, y * unit).coef_, plain.coef_ * unit, rtol=1e-8)
    assert_allclose(gf.Lasso(0.05 * unit).fit(X * unit, y).coef_, plain.coef_ / unit, rtol=1e-8)


@pytest.mark.parametrize("kind", ["tall", "wide", "sparse"])
def test_a_tiny_alpha_ends_without_a_warning(rng, kind):
    X, y = lasso_problem(rng, kind)
    assert kkt_error(X, y, gf.Lasso(1e-7).fit(X, y).coef_, 1e-7) < 1e-5
    least = gf.Ridge(1e-10).fit(dense(X), y).rss_
    assert gf.Lasso(1e-15).fit(X, y).rss_ == pytest.approx(least, abs=1e-9)


@pytest.mark.parametrize("kind", ["tall", "wide", "sparse"])
def test_targets_are_fitted_one_by_one_and_gaps_are_dropped(rng, kind):
    X, y = lasso_problem(rng, kind)
    targets = columns(y, np.full_like(y, 0.1), rng.normal(size=len(y)))
    holed = dense(X).copy()
    holed[0, 5] = np.nan
    holed = sparse.csr_array(holed) if kind == "sparse" else holed
    model = gf.Lasso(0.01, missing="drop").fit(holed, targets)
    for coef, target in zip(model.coef_, targets.T, strict=True):
        assert kkt_error(X[1:], target[1:], coef, 0.01) < 1e-6
    assert_array_equal(model.coef_[1], 0)


def test_reaching_max_iter_warns_and_the_gap_bounds_the_loss(rng):
    X, y = lasso_problem(rng, "tall correlated")
    with pytest.warns(gf.ConvergenceWarning, match="max_iter=1 with a relative accuracy"):
        early = gf.Lasso(0.01, max_iter=1).fit(X, y)
    costs = [
        m.rss_ / (2 * len(y)) + 0.01 * np.abs(m.coef_).sum()
        for m in (early, gf.Lasso(0.01).fit(X, y))
    ]
    assert early.n_iter_ == 1
    assert 0 < costs[0] - costs[1] <= early.dual_gap_


@pytest.mark.parametrize("shape", [(6000, 400), (300, 4000)])
@pytest.mark.parametrize(
    "layout", [np.asarray, np.asfortranarray, np.float32, sparse.csr_array, sparse.csc_array]
)
@pytest.mark.parametrize("trouble", ["none", "offset", "gap"])
def test_products_shared_over_threads_suit_every_layout(rng, shape, layout, trouble):
    X = np.float32(rng.normal(size=shape) * (rng.random(shape) < 0.15)).astype(float)
    y = X[:, :9].sum(axis=1) + rng.normal(size=len(X))
    w = rng.uniform(0.5, 2, len(y))
    if trouble == "offset":  # whose only zero lies in a row of no weight
        X[:, 0] = 2**23 + np.round(4 * X[:, 0])
        X[7, 0] = w[7] = 0
    given = X.copy()
    if trouble == "gap":
        given[7, 3], w[7] = np.nan, 0
    alpha = 0.03 * np.std(y)
    one, two = (gf.Lasso(alpha, missing="drop", n_jobs=n).fit(layout(given), y, w) for n in (1, 2))
    assert_array_equal(one.coef_, two.coef_)
    assert kkt_error(X, y, one.coef_, alpha, w) < 1e-6
    assert one.rss_ == pytest.approx(w @ (y - one.predict(X)) ** 2, rel=1e-7)
    ridge = gf.Ridge(30, solver="cg", missing="drop").fit(layout(given), y, w)
    assert_allclose(ridge.coef_, gf.Ridge(30).fit(X, y, w).coef_, atol=1e-6)


@pytest.mark.parametrize("wild_target", [False, True])
@pytest.mark.parametrize(("n", "p"), [(300, 5), (300, 12), (4000, 350), (200, 500)])
def test_a_wild_row_does_not_hide_the_minimum(rng, n, p, wild_target):
    """Such a row leaves nothing of the others in products rounded to double."""
    X = rng.normal(size=(n, p))
    X[150] = 1e9
    y = X[:, :3] @ [1, 2, -1] + rng.normal(size=n)
    y[150] *= wild_target
    alpha = 0.1
    model = gf.Lasso(alpha).fit(X, y)

    # The wild row all but forces the coefficients' sum, which leaves a tame problem in the rest.
    tame = np.delete(np.c_[X, y], 150, axis=0)
    tame -= tame.mean(axis=0)
    pulls = tame[:, :p].T @ (tame[:, p] - tame[:, :p] @ model.coef_) / n
    used = model.coef_ != 0
    multiplier = np.mean((pulls - alpha * np.sign(model.coef_))[used])
    assert_allclose(pulls[used] - multiplier, alpha * np.sign(model.coef_[used]), rtol=1e-6)
    assert np.all(np.abs(pulls[~used] - multiplier) <= alpha)
    assert model.coef_.sum() == pytest.approx(y[150] / 1e9, abs=1e-8)

    chunks = [(X[i : i + 200], y[i : i + 200]) for i in range(0, n, 200)]
    for other in (
        gf.Lasso(alpha).fit_chunks(chunks).coef_,
        gf.fit_path(X, y, alphas=[1, alpha]).coefs[-1],
        gf.LassoCV(alphas=[alpha], cv=2).fit(X, y).coef_,
    ):
        assert_allclose(other, model.coef_, atol=1e-9)


@settings(max_examples=25)
@given(
    seed=st.integers(0, 2**32),
    shared=st.sampled_from([0, 0.9, 0.999]),
    l1_ratio=st.sampled_from([0, 0.01, 0.1, 0.5]),
    flags=st.fixed_dictionaries(
        dict.fromkeys(["fit_intercept", "standardize", "positive"], st.booleans())
    ),
    weighted=st.booleans(),
)
def test_a_support_may_outnumber_the_rows(seed, shared, l1_ratio, flags, weighted):
    rng = np.random.default_rng(seed)
    X = np.sqrt(1 - shared) * rng.normal(size=(37, 500)) + np.sqrt(shared) * rng.normal(
        size=(37, 1)
    )
    y = X[:, :5].sum(axis=1) + rng.normal(size=37)
    w = rng.integers(0, 4, 37) * rng.random(37) if weighted else None
    options = {"l1_ratio": l1_ratio, "penalty_factor": rng.uniform(0.9, 1.1, 500), **flags}
    path = gf.fit_path(X, y, sample_weight=w, alphas=np.geomspace(30, 1e-3, 12), **options)
    for alpha, coef in zip(path.alphas, path.coefs, strict=True):
        assert kkt_error(X, y, coef, alpha, w, **options) < 1e-6


def test_a_large_support_of_like_columns_takes_few_iterations(rng):
    X = 0.1 * rng.normal(size=(60, 1200)) + rng.normal(size=(60, 1))
    y = X[:, :5].sum(axis=1) + rng.normal(size=60)
    _, coefs, _, iterations = gf.enet_path(X, y, l1_ratio=0.1, eps=0.01, return_n_iter=True)
    assert np.count_nonzero(coefs, axis=0).max() > 600
    assert np.median(iterations) <= 2


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", [(30_001, 11), (4003, 150), (45, 700)])
def test_scattered_cells_read_alike_in_either_layout(rng, shape, dtype):
    X = (rng.normal(size=(shape[0], shape[1] + 3)) + 5).astype(dtype)[::-1, 2:-1]
    y = X[:, ::40].sum(axis=1) + rng.normal(size=len(X))
    w = rng.integers(0, 3, len(X))
    by_rows, by_columns = (
        gf.LassoCV(alphas=[0.1]).fit(each, y, w) for each in (X, np.asfortranarray(X))
    )
    assert_allclose(by_rows.mse_path_, by_columns.mse_path_, rtol=1e-6)
    assert kkt_error(X, y, gf.Lasso(0.3).fit(X, y, w).coef_, 0.3, w) < 1e-6
