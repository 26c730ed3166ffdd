"""RidgeCV's shortcuts for many alphas, targets and folds, against the plain formulas and refits."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import model_selection
from sklearn.preprocessing import PolynomialFeatures

import gramfit as gf

pytestmark = pytest.mark.filterwarnings("ignore:the (least|largest) of the alphas")


def problem(rng, n, p, targets, noise=1.0):
    X = rng.normal(size=(n, p)) + 3
    return X, X @ rng.normal(size=(p, targets)) + noise * rng.normal(size=(n, targets))


def squared_errors(X, Y, w, alphas):
    """By alpha, row and target, from the singular value decomposition."""
    root = np.sqrt(w)[:, None]
    X, Y = (root * (each - np.average(each, axis=0, weights=w)) for each in (X, Y))
    U, values, _ = np.linalg.svd(X, full_matrices=False)
    kept = values**2 / (values**2 + np.asarray(alphas)[:, None])
    residuals = Y - U @ (kept[:, :, None] * (U.T @ Y))
    return (residuals / root / (1 - w / w.sum() - kept @ U.T**2)[:, :, None]) ** 2


def assert_summarises(model, squares, w, rtol):
    """`squares` has an axis of rows last."""
    mean = np.average(squares, axis=-1, weights=w)
    variance = np.average((squares - mean[..., None]) ** 2, axis=-1, weights=w)
    assert_allclose(model.mse_mean_, mean, rtol=rtol)
    assert_allclose(model.mse_stderr_, np.sqrt(variance / (len(w) - 1)), rtol=1000 * rtol)


def fold_errors(model, X, y, w, splits):
    return [
        np.average(
            (y[test] - model.fit(X[train], y[train], w[train]).predict(X[test])) ** 2,
            weights=w[test],
        )
        for train, test in splits
    ]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(3, 140), st.integers(1, 140), st.integers(1, 130), st.integers(2, 40))
def test_any_shape_has_the_errors_of_the_formula(n, p, targets, count):
    rng = np.random.default_rng(n * p)
    X, Y = problem(rng, n, p, targets)
    w, alphas = rng.uniform(0.5, 2, n), np.geomspace(1, 1e4, count)
    model = gf.RidgeCV(alphas).fit(X, Y, w)
    squares = squared_errors(X, Y, w, alphas)
    assert_summarises(model, squares.mean(axis=2), w, 1e-10)
    chosen = squares[model.mse_mean_.argmin()]
    assert_allclose(model.cv_mse_, np.average(chosen, axis=0, weights=w), rtol=1e-10)


@pytest.mark.parametrize("rule", ["min", "1se"])
@pytest.mark.parametrize(("noise", "rtol"), [(3, 1e-13), (1e-6, 1e-8)])
def test_targets_that_share_an_alpha_keep_their_own_errors(rng, rule, noise, rtol):
    X, Y = problem(rng, 300, 21, 500, noise)
    w, alphas = rng.uniform(0.5, 2, 300), noise**2 * np.geomspace(0.01, 100, 9)
    model = gf.RidgeCV(alphas, rule=rule).fit(X, Y, w)
    squares = squared_errors(X, Y, w, alphas)
    assert_summarises(model, squares.mean(axis=2), w, rtol)
    chosen = squares[list(alphas).index(model.alpha_)]
    assert_allclose(model.cv_mse_, np.average(chosen, axis=0, weights=w), rtol=10 * rtol)


def test_pooled_targets_refit_a_row_of_high_leverage(rng):
    X, Y = problem(rng, 100, 6, 200)
    X[:, 0] = 0
    X[7, 0] = 1e4
    alphas = [1e-4, 1e-2, 1e3, 1e5]
    pooled = gf.RidgeCV(alphas).fit(X, Y)
    each = gf.RidgeCV(alphas, store_cv_results=True).fit(X, Y)
    assert_allclose(pooled.mse_mean_, each.cv_results_.mean(axis=(0, 1)), rtol=1e-7)
    assert_allclose(pooled.cv_mse_, each.cv_mse_, rtol=1e-7)


@pytest.mark.parametrize(
    ("scales", "rtol"),
    [(1, 1e-13), (np.repeat([0, 1e-3, 1, 30], 10), 1e-12)],
    ids=["even", "clustered"],
)
def test_a_fine_grid_loses_no_digit(rng, scales, rtol):
    """A component below the middle alpha costs epsilon times the root of the grid's range."""
    X, Y = problem(rng, 4000, 40, 3)
    X, w, alphas = X * scales, rng.uniform(0.5, 2, 4000), np.geomspace(1e-1, 1e7, 100)
    model = gf.RidgeCV(alphas, alpha_per_target=True).fit(X, Y, w)
    assert_summarises(model, squared_errors(X, Y, w, alphas).transpose(2, 0, 1), w, rtol)


def test_a_large_reduction_is_right_and_the_same_on_any_threads(rng):
    X, Y = problem(rng, 731, 800, 1)
    one, two = (gf.RidgeCV([10, 100, 1e3], n_jobs=jobs).fit(X, Y) for jobs in (1, 2))
    assert_array_equal(one.mse_mean_, two.mse_mean_)
    w = np.ones(731)
    assert_summarises(one, squared_errors(X, Y, w, one.alphas_)[:, :, 0], w, 1e-11)
    assert_allclose(one.coef_, gf.Ridge(one.alpha_).fit(X, Y).coef_, atol=1e-12)


def graded_table(rng, n, levels):
    """Products of indicators and of columns in unlike units, with repeated rows."""
    raw = np.c_[rng.uniform(1, 2, (n, 3)) * [1, 1e2, 1e5], np.eye(levels)[rng.choice(levels, n)]]
    raw[:4] = raw[4:8]
    X = PolynomialFeatures(include_bias=False).fit_transform(raw)
    return X, raw[:, 0] + raw[:, 3] + rng.normal(size=n), rng.uniform(0.5, 2, n)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_wide_graded_columns_have_the_errors_of_refitting(rng, fit_intercept):
    X, y, w = graded_table(rng, 40, 8)
    w[20] = 0
    alphas = np.geomspace(1e-7, 1e3, 6)
    model = gf.RidgeCV(alphas, fit_intercept=fit_intercept).fit(X, y, w)
    splits = [each for each in model_selection.LeaveOneOut().split(X) if w[each[1]] > 0]
    for alpha, error in zip(alphas, model.mse_mean_, strict=True):
        each = fold_errors(gf.Ridge(alpha, fit_intercept=fit_intercept), X, y, w, splits)
        assert error == pytest.approx(np.average(each, weights=w[w > 0]), rel=1e-8)


@pytest.mark.filterwarnings("ignore::gramfit.exceptions.CollinearityWarning")
@pytest.mark.parametrize("standardize", [False, True])
def test_folds_share_a_decomposition_without_loss(rng, standardize):
    X, y, w = graded_table(rng, 200, 4)
    alphas, cv = np.r_[0, np.geomspace(1e-6, 1e14, 30)], model_selection.KFold(3)
    model = gf.RidgeCV(alphas, cv=cv, standardize=standardize).fit(X, y, w)
    for alpha, errors in zip(alphas, model.mse_path_, strict=True):
        single = gf.Ridge(alpha, standardize=standardize)
        assert_allclose(errors, fold_errors(single, X, y, w, cv.split(X)), rtol=1e-9)


@pytest.mark.parametrize(
    ("family", "kind", "cv"),
    [
        ("Ridge", np.asarray, model_selection.KFold(450, shuffle=True, random_state=0)),
        ("Ridge", sparse.csr_array, model_selection.ShuffleSplit(450, test_size=5, random_state=0)),
        ("Lasso", np.asarray, model_selection.KFold(450)),
    ],
    ids=["shuffled", "overlapping", "lasso"],
)
def test_folds_that_are_too_many_to_keep_are_read_again(rng, family, kind, cv):
    X, Y = problem(rng, 1000, 100, 1)
    X, y, w = kind(X), Y[:, 0], rng.uniform(0.5, 2, 1000)
    model = getattr(gf, family + "CV")(alphas=[0.5], cv=cv).fit(X, y, w)
    expected = fold_errors(getattr(gf, family)(0.5), X, y, w, list(cv.split(y))[::37])
    assert_allclose(model.mse_path_[0, ::37], expected, rtol=1e-10 if family == "Ridge" else 1e-4)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(("n", "p", "folds"), [(150, 20, 16), (900, 100, 420)])
def test_small_folds_have_the_errors_of_refitting(rng, fit_intercept, n, p, folds):
    """Only the first fold has rows in which the first column is not zero, so it must be fitted."""
    X, Y = problem(rng, n, p, 2)
    X[2:, 0] = 0
    w = rng.uniform(0.5, 2, n)
    w[::7] = 0
    settings = {"fit_intercept": fit_intercept, "penalty_factor": np.r_[np.ones(p - 1), 0]}
    cv = model_selection.KFold(folds)
    model = gf.RidgeCV([1e-9, 1e5, 1, 30], cv=cv, alpha_per_target=True, **settings).fit(X, Y, w)
    splits = list(cv.split(X))[:: folds // 8]
    for k, alpha in enumerate(model.alphas_):
        expected = fold_errors(gf.Ridge(alpha, **settings), X, Y[:, 1], w, splits)
        assert_allclose(model.mse_path_[1, k, :: folds // 8], expected, rtol=1e-10)


@pytest.mark.parametrize("standardize", [False, True])
def test_an_offset_changes_no_error_of_many_folds(rng, standardize):
    X, Y = (np.round(8 * each) for each in problem(rng, 1000, 100, 1))
    model = gf.RidgeCV([0.5], cv=450, standardize=standardize)
    assert_allclose(model.fit(X + 1e12, Y - 1e13).mse_path_, model.fit(X, Y).mse_path_, rtol=1e-9)
