"""Gradient descent: the textbook rule to the letter, and the one that needs no tuning."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gramfit as gf
from truth import A, B, Y, columns, dense, kkt_error, lasso_problem, lstsq, regression


def textbook(X, y, rate, steps, l1=0.0, l2=0.0):
    n = len(y)
    intercept, coef, costs = 0.0, np.zeros(X.shape[1]), []
    while True:
        r = y - intercept - X @ coef
        costs.append(r @ r / (2 * n) + l1 * np.abs(coef).sum() + l2 * coef @ coef / 2)
        if len(costs) > steps:
            return intercept, coef, costs
        intercept += rate * r.mean()
        coef = coef + rate * (X.T @ r / n - l2 * coef)
        coef = np.sign(coef) * np.maximum(np.abs(coef) - rate * l1, 0)


@pytest.mark.parametrize("container", [np.asarray, sparse.coo_array])
def test_the_small_cases(container):
    X = container(columns(A))
    with pytest.warns(gf.ConvergenceWarning, match="max_iter=1 "):
        model = gf.LinearRegression(solver="gd", learning_rate=0.01, max_iter=1).fit(X, Y)
    assert_allclose([model.intercept_, model.coef_[0]], [0.04, 107 / 600], rtol=1e-14)
    assert model.cost_history_[0] == pytest.approx(34 / 3, rel=1e-15)
    assert len(model.cost_history_) == 2

    with pytest.raises(gf.DivergenceError, match=r"largest stable rate .* 0\.125") as caught:
        gf.LinearRegression(solver="gd", learning_rate=0.2).fit(X, Y)
    hessian = [[1, 3.5], [3.5, 91 / 6]]
    assert caught.value.largest_stable_rate == pytest.approx(2 / np.linalg.eigvalsh(hessian)[-1])
    model = gf.LinearRegression(solver="gd", learning_rate=0.125).fit(X, Y)
    assert_allclose([model.intercept_, model.coef_[0]], [-3 / 5, 46 / 35], rtol=1e-5)

    model = gf.LinearRegression(solver="gd").fit(container(columns(A * 1e-9, B * 1e9)), Y)
    assert_allclose(model.coef_, [1e9 * 673 / 552, -1e-9 * 167 / 552], rtol=1e-6)


@pytest.mark.filterwarnings("ignore::gramfit.ConvergenceWarning")
@pytest.mark.parametrize("kind", ["tall", "wide", "sparse"])
@pytest.mark.parametrize("model", [gf.LinearRegression(), gf.Ridge(7), gf.ElasticNet(0.1)], ids=str)
def test_a_numeric_rate_is_the_textbook_rule(rng, kind, model):
    X, y = lasso_problem(rng, kind)
    l1, l2 = {gf.Ridge: (0, 7 / len(y)), gf.ElasticNet: (0.05, 0.05)}.get(type(model), (0, 0))
    intercept, coef, costs = textbook(dense(X), y, 0.02, 25, l1, l2)
    model.set_params(solver="gd", learning_rate=0.02, max_iter=25).fit(X, y)
    assert_allclose([model.intercept_, *model.coef_], [intercept, *coef], atol=1e-13)
    assert_array_equal(model.coef_ == 0, coef == 0)
    assert_allclose(model.cost_history_, costs, rtol=1e-11)
    assert model.r2_ == pytest.approx(model.score(X, y))


@pytest.mark.parametrize("kind", ["tall", "wide", "sparse"])
def test_the_largest_stable_rate_is_that_of_the_hessian(rng, kind):
    X, y = lasso_problem(rng, kind)
    limit = 2 * len(y) / np.linalg.norm(columns(np.ones(len(y)), dense(X)), 2) ** 2
    for rate in (1.05 * limit, 1e300):
        with pytest.raises(gf.DivergenceError) as caught:
            gf.LinearRegression(solver="gd", learning_rate=rate).fit(X, y)
        assert caught.value.largest_stable_rate == pytest.approx(limit, rel=1e-6)


@pytest.mark.parametrize("solver", ["gd", "cg"])
@pytest.mark.parametrize("kind", ["tall", "tall correlated", "tall scaled", "tall offset", "long"])
def test_the_defaults_give_the_direct_answer(rng, solver, kind):
    X, y = lasso_problem(rng, kind)
    direct = gf.LinearRegression().fit(X, y)
    model = gf.LinearRegression(solver=solver).fit(X, y)
    error = (model.coef_ - direct.coef_) * X.std(axis=0)
    assert np.abs(error).max() < 2e-6 * np.abs(direct.coef_ * X.std(axis=0)).max()
    assert model.rank_ == X.shape[1]
    if solver == "gd":
        assert len(model.cost_history_) == model.n_iter_ + 1
        assert (np.diff(model.cost_history_) <= 0).all()
        assert model.cost_history_[-1] == pytest.approx(direct.rss_ / (2 * len(y)))


@pytest.mark.parametrize("solver", ["gd", "cg"])
@pytest.mark.parametrize("shape", [(100, 6), (40, 300)])
def test_collinear_columns_get_the_least_norm(rng, solver, shape):
    X, y = regression(rng, *shape)
    X[:, 4] = 3 * X[:, 1] - X[:, 2]
    with pytest.warns(gf.CollinearityWarning):
        model = gf.LinearRegression(solver=solver).fit(X, y)
    assert_allclose(model.coef_, lstsq(X, y)[1], atol=1e-5)


@pytest.mark.parametrize(
    "kind", ["tall", "tall scaled", "tall correlated", "wide", "sparse offset"]
)
def test_the_lasso_has_exact_zeros(rng, kind):
    X, y = lasso_problem(rng, kind)
    model = gf.Lasso(0.02, solver="gd").fit(X, y)
    assert kkt_error(X, y, model.coef_, 0.02) < 1e-6
    assert_array_equal(model.coef_ == 0, gf.Lasso(0.02).fit(X, y).coef_ == 0)


@pytest.mark.parametrize("rate", ["auto", 0.05])
def test_a_constant_target_converges(rate):
    model = gf.LinearRegression(solver="gd", learning_rate=rate).fit(columns(A), np.full(6, 0.1))
    assert_allclose([model.intercept_, model.coef_[0]], [0.1, 0], atol=1e-7)


def test_very_many_columns_need_no_square_matrix(rng):
    X = sparse.random_array((300, 400_000), density=2e-4, random_state=rng, format="csr")
    y = rng.normal(size=300)
    model = gf.Ridge(2, solver="gd", fit_intercept=False).fit(X, y)
    exact = X.T @ np.linalg.solve((X @ X.T).toarray() + 2 * np.eye(300), y)
    assert_allclose(model.coef_, exact, atol=1e-7)
