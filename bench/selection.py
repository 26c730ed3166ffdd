"""Cross-validation and gradient descent, beside scikit-learn and numpy.

Run as: python bench/selection.py [WORD...]
"""

from functools import partial
from importlib import import_module

import numpy as np

from harness import Case, main
from lasso import regression

ALPHAS = np.geomspace(1e-3, 1e4, 100)


def fitter(module, name, settings, X, y, w):
    model = getattr(import_module(module), name)(**settings)
    return partial(model.fit, X, y, w)


def shape_of(n, p, kind):
    return ", ".join([f"{n:,} × {p:,}", *(f"{key}={value}" for key, value in kind.items())])


def cv_case(name, settings, n, p, target, **kind):
    """scikit-learn keeps its default tolerance, which is far looser than gramfit's."""
    contenders = {
        "gramfit": partial(fitter, "gramfit", name, settings),
        "sklearn": partial(fitter, "sklearn.linear_model", name, settings),
    }
    if name == "LassoCV":
        threaded = settings | {"n_jobs": -1}
        contenders["sklearn, threads"] = partial(fitter, "sklearn.linear_model", name, threaded)
    data = partial(regression, n, p, **kind)
    return Case(f"{name} {shape_of(n, p, kind)}", data, contenders, target)


def numpy_descent(rate, steps, X, y, w):
    def fit():
        intercept, coef, costs = 0.0, np.zeros(X.shape[1]), []
        for _ in range(steps):
            residuals = y - intercept - X @ coef
            costs.append(residuals @ residuals / (2 * len(y)))
            intercept += rate * residuals.mean()
            coef += rate / len(y) * (residuals @ X)

    return fit


def descent_case(n, p, steps):
    settings = {"solver": "gd", "learning_rate": 1e-3, "max_iter": steps}
    contenders = {
        "gramfit": partial(fitter, "gramfit", "LinearRegression", settings),
        "numpy": partial(numpy_descent, 1e-3, steps),
    }
    return Case(f"gd, {steps:,} steps, {n:,} × {p:,}", partial(regression, n, p), contenders, 1)


CASES = [
    *(cv_case("LassoCV", {"cv": 10}, n, p, 70) for n, p in [(100_000, 200), (500_000, 20)]),
    *(cv_case("RidgeCV", {"alphas": ALPHAS}, n, p, 80) for n, p in [(50_000, 100), (500_000, 20)]),
    cv_case("LassoCV", {"cv": 5}, 200, 10, 1),
    cv_case("LassoCV", {"cv": 5}, 200, 3000, 1),
    cv_case("RidgeCV", {"alphas": ALPHAS}, 500, 20_000, 1),
    cv_case("RidgeCV", {"alphas": ALPHAS}, 2000, 5000, 2),
    cv_case("RidgeCV", {"alphas": ALPHAS, "cv": 5}, 5000, 300, 10),
    cv_case("LassoCV", {"cv": 200}, 2000, 300, 1),
    descent_case(100, 2, 1000),
    descent_case(100_000, 50, 200),
    descent_case(500, 20_000, 50),
]

if __name__ == "__main__":
    main(CASES)
