"""Every route and precision, forced in turn on the same data, gives the same answer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gramfit import _core
from truth import exact_fit, kkt_error

PRECISIONS = ("standard", "extended")
DIRECT = [(route, "cholesky", each) for route in ("moments", "dual") for each in PRECISIONS]
BY_GRADIENTS = [
    (route, solver, precision)
    for solver in ("cg", "gd")
    for route, precision in [
        ("moments", "standard"),
        ("moments", "extended"),
        ("columns", "standard"),
    ]
]
BY_COORDINATES = [(route, "cd", each) for route in ("moments", "columns") for each in PRECISIONS]
WORKING_SET = ("working_set", "cd", "standard")


@pytest.fixture
def problem(rng):
    X = (rng.normal(size=(120, 12)) + 2) * (rng.random((120, 12)) < 0.5) * np.logspace(-1, 1, 12)
    return X, X @ rng.normal(size=12) + rng.normal(size=120), rng.uniform(0.5, 2, 120)


def options(kind, alpha, route, solver="auto", precision=None):
    penalty = _core.Penalty(kind, alpha, float(kind == "elastic_net"), None, False, False)
    return _core.Options(penalty, True, solver, 1e-10, 100_000, None, (), route, precision)


def described(plan):
    return plan.route, plan.solver, plan.precision


@pytest.mark.parametrize("plan", DIRECT + BY_GRADIENTS + BY_COORDINATES + [WORKING_SET], ids=str)
def test_ridge(problem, plan):
    fit = _core.fit(_core.Data(*problem, False), options("ridge", 300, *plan), 0)
    assert described(fit.plan) == plan
    assert_allclose(fit.targets[0].coef, exact_fit(*problem, ridge=300)[1], rtol=1e-7)


@pytest.mark.parametrize("plan", [*BY_COORDINATES, WORKING_SET, *BY_GRADIENTS[3:]], ids=str)
def test_lasso(problem, plan):
    X, y, w = problem
    fit = _core.fit(_core.Data(X, y, w, False), options("elastic_net", 0.3, *plan), 0)
    assert described(fit.plan) == plan
    assert kkt_error(X, y, fit.targets[0].coef, 0.3, w) < 1e-9


@pytest.mark.parametrize("plan", BY_COORDINATES, ids=str)
def test_paths(problem, plan):
    X, y, w = problem
    forced = options("elastic_net", 0, plan[0], "auto", plan[2])
    path = _core.fit_path(_core.Data(X, y, w, False), forced, _core.Grid([], 10, 1e-3), 0)
    assert described(path.plan) == plan
    for alpha, coef in zip(path.alphas, path.coefs.reshape(10, -1), strict=True):
        assert kkt_error(X, y, coef, alpha, w) < 1e-9


@pytest.mark.parametrize(
    ("kind", "folds", "plans"),
    [("elastic_net", 4, BY_COORDINATES), ("ridge", 4, DIRECT), ("ridge", 0, DIRECT)],
)
def test_searches_agree(problem, kind, folds, plans):
    search = _core.Search(
        _core.Grid([1e4, 1e3, 300, 100] if kind == "ridge" else [3, 0.1], 0, None),
        [],
        folds,
        False,
        True,
    )
    errors = []
    for route, solver, precision in plans:
        forced = options(kind, 0, route, "auto", precision)
        found = _core.cross_validate(_core.Data(*problem, False), forced, search, [], 0)
        assert described(found.plan) == (route, solver, precision)
        errors.append(found.choices[0].errors)
    assert_allclose(errors, [errors[0]] * len(errors), rtol=1e-8)


@pytest.mark.parametrize(
    ("shape", "kind", "plan"),
    [
        ((50, 3), "none", ("moments", "cholesky", "extended")),
        ((20_000, 10), "none", ("moments", "cholesky", "standard")),
        ((50, 500), "ridge", ("dual", "cholesky", "standard")),
        ((50, 500), "elastic_net", ("columns", "cd", "standard")),
        ((3000, 600), "elastic_net", WORKING_SET),
    ],
)
def test_the_planner_reaches_each_route(rng, shape, kind, plan):
    X = rng.normal(size=shape)
    data = _core.Data(X, X[:, 0] + rng.normal(size=len(X)), None, False)
    alpha = 0 if kind == "none" else 0.2
    assert described(_core.fit(data, options(kind, alpha, None), 0).plan) == plan


def test_a_forced_plan_that_cannot_serve_is_refused(problem):
    X, y, w = problem
    with pytest.raises(ValueError, match="route does not go with"):
        _core.fit(_core.Data(X, y, w, False), options("elastic_net", 0.3, "dual"), 0)
    X[:, 0] = X[:, 1] + 1e-7 * X[:, 0]
    with pytest.raises(ValueError, match="too nearly collinear"):
        _core.fit(_core.Data(X, y, w, False), options("none", 0, None, "auto", "standard"), 0)
