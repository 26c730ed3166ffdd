"""Correlated, square and many-target data, and shapes that are easily made slow.

Run as: python bench/hard.py [WORD...]
"""

from functools import partial
from importlib import import_module

import numpy as np
from scipy import sparse

from harness import Case, main
from lasso import chained_columns
from selection import fitter

MODULES = {
    "gramfit": "gramfit",
    "sklearn": "sklearn.linear_model",
    "intelex": "sklearnex.linear_model",
}


def regression(n, p, correlation=0.0, targets=None, density=None):
    """Every column matters, and each is correlated with the one before."""
    rng = np.random.default_rng(0)
    if density:
        X = sparse.random(n, p, density, "csr", random_state=rng, data_rvs=rng.standard_normal)
    else:
        X = np.ascontiguousarray(chained_columns(rng, n, p, correlation).T)
    signal = X @ rng.standard_normal((p, targets) if targets else p)
    return X, signal + signal.std() / 3 * rng.standard_normal(signal.shape), None


def title(name, n, p, kind):
    return ", ".join([f"{name} {n:,} × {p:,}", *(f"{key}={value}" for key, value in kind.items())])


def fit_case(name, n, p, target, peers=("sklearn",), settings=None, **kind):
    contenders = {
        each: partial(fitter, MODULES[each], name, settings or {}) for each in ("gramfit", *peers)
    }
    return Case(title(name, n, p, kind), partial(regression, n, p, **kind), contenders, target)


def least_squares_case(n, p, **kind):
    """The peer is gramfit's own ridge."""
    contenders = {
        "gramfit": partial(fitter, "gramfit", "LinearRegression", {}),
        "own Ridge": partial(fitter, "gramfit", "Ridge", {}),
    }
    data = partial(regression, n, p, **kind)
    return Case(title("least squares", n, p, kind), data, contenders, 1 / 1.5)


def gramfit_check(X, y, _):
    import gramfit

    return partial(gramfit.check, X, y)


def statsmodels_influence(X, y, _):
    from statsmodels.api import OLS, add_constant

    def influence():
        found = OLS(y, add_constant(X)).fit().get_influence()
        return found.cooks_distance, found.resid_studentized_internal

    return influence


def in_small_chunks(module, name, X, y, _, size=10):
    """Reading `coef_` at the end makes sure that the model is solved."""

    def fit():
        model = getattr(import_module(module), name)()
        for first in range(0, len(y), size):
            model.partial_fit(X[first : first + size], y[first : first + size])
        return model.coef_

    return fit


DENSE = ("sklearn", "intelex")
GRID = {"alphas": np.geomspace(1e-3, 1e4, 100)}
FEW = {"alphas": np.geomspace(0.1, 1e3, 5)}

CASES = [
    fit_case("Ridge", 3000, 3000, 1.5, DENSE),
    fit_case("Ridge", 10_000, 2000, 1.5, DENSE, correlation=0.999),
    least_squares_case(3000, 3000),
    least_squares_case(10_000, 2000, correlation=0.999),
    fit_case("Ridge", 10_000, 300, 2, DENSE, targets=2000),
    fit_case("Ridge", 500, 50, 1, DENSE, targets=20_000),
    fit_case("RidgeCV", 10_000, 300, 5, settings=FEW, targets=2000),
    fit_case("RidgeCV", 2000, 5000, 2, settings=GRID),
    fit_case("RidgeCV", 2000, 600, 1, settings=FEW | {"cv": 200}),
    fit_case("Ridge", 5000, 20_000, 2, density=0.002, targets=200),
    Case(
        "check 200 × 3,000",
        partial(regression, 200, 3000),
        {"gramfit": gramfit_check, "statsmodels": statsmodels_influence},
        1,
    ),
    Case(
        "partial_fit, 200 calls of 10 × 1,000",
        partial(regression, 2000, 1000),
        {
            "gramfit": partial(in_small_chunks, "gramfit", "Ridge"),
            "sklearn SGD, inexact": partial(in_small_chunks, MODULES["sklearn"], "SGDRegressor"),
        },
    ),
]

if __name__ == "__main__":
    main(CASES)
