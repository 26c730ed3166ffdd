"""Conjugate gradients and gradient descent are right, or say that they are not."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gramfit as gf
from truth import exact_fit

SOURCES = ["dense", "sparse", "chunks"]


def fitted(model, source, X, y):
    """Sparse data gets empty columns, so that it is too wide for its moments to be formed."""
    if source == "chunks":
        return model.fit_chunks([(X[:25], y[:25]), (X[25:], y[25:])]).coef_
    if source == "sparse":
        extra = 200
        X = sparse.hstack([sparse.csr_array(X), sparse.csr_array((len(X), extra))], "csr")
        if getattr(model, "penalty_factor", None) is not None:
            model.set_params(penalty_factor=np.r_[model.penalty_factor, np.ones(extra)])
        return model.fit(X, y).coef_[:-extra]
    return model.fit(X, y).coef_


def unless_declined(model, source, X, y):
    """None if the fit is refused, or warns that it has not converged."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            return fitted(model, source, X, y)
    except gf.ConvergenceWarning:
        return None
    except ValueError as error:
        if "too nearly collinear" not in str(error):
            raise
        return None


def nearly_equal_pair(rng, digits):
    """Only the small difference of the first two columns tells their effects apart."""
    X = rng.normal(size=(60, 4))
    X[:, 1] = X[:, 0] + 10.0**-digits * X[:, 1]
    return X, X @ [1, 2, 3, -1] + 10.0**-digits * rng.normal(size=60)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("alpha", [0, 1e-12])
@pytest.mark.parametrize("digits", [3, 4, 5])
def test_conjugate_gradients_separate_nearly_equal_columns(rng, source, alpha, digits):
    X, y = nearly_equal_pair(rng, digits)
    found = fitted(gf.Ridge(alpha, solver="cg"), source, X, y)
    assert_allclose(
        found, exact_fit(X, y, ridge=alpha)[1], atol=max(10.0 ** (2 * digits - 14), 1e-6)
    )


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(("solver", "rate"), [("cg", "auto"), ("gd", "auto"), ("gd", 0.3)])
@pytest.mark.parametrize(
    "penalty", [{"alpha": 0}, {"alpha": 1e-13}, {"penalty_factor": [0, 0, 1, 1]}], ids=str
)
def test_no_answer_is_silently_wrong(rng, source, solver, rate, penalty):
    for digits in (0, 4, 5, 6, 7, 8, 10, 12):
        X, y = nearly_equal_pair(rng, digits)
        model = gf.Ridge(**penalty, solver=solver, learning_rate=rate, max_iter=300)
        ridge = model.alpha * np.array(penalty.get("penalty_factor", 1))
        found = unless_declined(model, source, X, y)
        assert found is not None or digits > 0
        if found is not None:
            exact = exact_fit(X, y, ridge=ridge)[1]
            assert_allclose(found, exact, atol=1e-4 * np.abs(exact).max(), err_msg=str(digits))


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("solver", ["cg", "gd"])
@pytest.mark.parametrize("alpha", [1e-7, 1e-9, 1e-12, 1e-20])
def test_collinear_columns_share_an_effect_as_their_factors_say(rng, source, solver, alpha):
    X = rng.integers(-9, 10, (60, 4)).astype(float)
    X[:, 2] = X[:, 0] + 2 * X[:, 1]
    y, factors = X @ [1, 2, 3, -1] + rng.normal(size=60), np.array([1, 5, 0.25, 2])
    found = fitted(gf.Ridge(alpha, penalty_factor=factors, solver=solver), source, X, y)
    assert_allclose(found, exact_fit(X, y, ridge=alpha * factors)[1], atol=1e-4)


def test_a_negligible_ridge_on_only_some_collinear_columns_is_refused(rng):
    X = rng.normal(size=(60, 1)) * [1, 2]
    with pytest.raises(ValueError, match="too nearly collinear"):
        gf.Ridge(1e-15, penalty_factor=[0, 1], solver="cg").fit(X, X[:, 0] + rng.normal(size=60))


def skewed(rng, n, p, cells):
    """Rows and columns of very unequal lengths. The last column is full, and far from zero."""
    rows, cols = ((size * rng.random(cells) ** 3).astype(int) for size in (n, p - 1))
    body = sparse.coo_array((rng.normal(size=cells), (rows, cols)), (n, p - 1))
    return sparse.hstack([body, 1e6 + rng.normal(size=(n, 1))], "csr")


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    shape=st.sampled_from(
        [
            (3, 400, 50),
            (900, 700, 9000),
            (70_000, 300, 200_000),
            (500, 70_000, 9000),
            (70_000, 20_000, 50_000),
        ]
    ),
    form=st.sampled_from(["csr", "csc"]),
    targets=st.integers(1, 3),
    weighted=st.booleans(),
)
def test_sparse_ridge_meets_its_optimality_conditions(shape, form, targets, weighted):
    rng = np.random.default_rng(0)
    X, Y = skewed(rng, *shape), rng.normal(size=(shape[0], targets))
    w = rng.uniform(0.5, 2, len(Y)) if weighted else None
    model = gf.Ridge(3, solver="cg", tol=1e-10).fit(X.asformat(form), Y, w)
    X.data[X.indices == shape[1] - 1] -= 1e6
    coef, w = model.coef_.reshape(targets, -1).T, np.ones(len(Y)) if w is None else w
    residuals = Y - X @ coef
    residuals -= np.average(residuals, axis=0, weights=w)
    assert_allclose(X.T @ (w[:, None] * residuals), 3 * coef, atol=1e-6)
    assert_allclose(model.rss_, w @ residuals**2, rtol=1e-9)


@pytest.mark.parametrize("form", ["csr", "csc"])
def test_sparse_ridge_has_the_same_bits_for_any_threads(rng, form):
    X, Y = skewed(rng, 20_000, 15_000, 200_000).asformat(form), rng.normal(size=(20_000, 17))
    one, three = (gf.Ridge(300, n_jobs=threads).fit(X, Y) for threads in (1, 3))
    assert one.solver_ == "cg"
    assert_array_equal(one.coef_, three.coef_)
    for target in (9, 16):
        assert_allclose(one.coef_[target], gf.Ridge(300).fit(X, Y[:, target]).coef_, atol=1e-8)
