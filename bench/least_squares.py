"""Least-squares fits, predictions and start-up. Run as: python bench/least_squares.py [WORD...]"""

import subprocess
import sys
from functools import partial

import numpy as np

from harness import Case, main

# The best that bench/limits.cpp has measured on the machine in docs/speed.md. For remarks only.
BYTES_PER_SECOND = 85e9
FLOPS = 288e9


def regression(n, p, order="C", dtype="f8", weighted=False, fault=None):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p) if order == "C" else (p, n), dtype=dtype)
    X = X if order == "C" else X.T
    if fault == "dummy trap":
        X[:, :3] = np.eye(3)[rng.integers(0, 3, n)]
    if fault == "condition 1e6":
        X[:, 1] = X[:, 0] + 2e-6 * X[:, 1]
    noise = 0 if fault == "no noise" else rng.standard_normal(n, dtype=dtype)
    y = X @ rng.standard_normal(p, dtype=dtype) + 1 + noise
    return X, y, rng.uniform(0.5, 2, n) if weighted else None


def gramfit_fit(X, y, w):
    import gramfit

    return lambda: gramfit.LinearRegression().fit(X, y, w)


def sklearn_ridge(X, y, w):
    from sklearn.linear_model import Ridge

    return lambda: Ridge(1e-8, solver="cholesky").fit(X, y, w)


def sklearn_ols(X, y, w):
    from sklearn.linear_model import LinearRegression

    return lambda: LinearRegression().fit(X, y, w)


def intelex(X, y, w):
    from sklearnex.linear_model import LinearRegression

    return lambda: LinearRegression().fit(X, y, w)


def statsmodels(X, y, w):
    from statsmodels.api import OLS

    with_ones = np.column_stack([np.ones(len(y)), X])
    return lambda: OLS(y, with_ones).fit()


def bare_numpy(X, y, w):
    """No intercept, centring or validation: the least that the normal equations can cost."""
    from scipy.linalg import cho_factor, cho_solve

    def fit():
        Z, t = (X, y) if w is None else (X * np.sqrt(w)[:, None], y * np.sqrt(w))
        return cho_solve(cho_factor(Z.T @ Z, check_finite=False), Z.T @ t, check_finite=False)

    def fit_in_one_pool():
        # scipy's threads and numpy's get in each other's way on large systems.
        return np.linalg.cholesky(X.T @ X), X.T @ y

    return fit_in_one_pool if w is None and X.shape[1] > 100 else fit


def share_of_limit(n, p, size, time):
    memory, arithmetic = n * (p + 1) * size / BYTES_PER_SECOND, n * (p + 1) * (p + 2) / FLOPS
    name = "memory bandwidth" if memory > arithmetic else "FMA peak"
    return f"{max(memory, arithmetic) / time:.0%} of {name}"


def fit_case(n, p, target, **kind):
    notes = [
        {"F": "column-major", "f4": "float32", True: "weighted"}.get(v, v) for v in kind.values()
    ]
    peers = {"numpy": bare_numpy, "intelex": intelex, "sklearn Ridge": sklearn_ridge}
    return Case(
        ", ".join([f"fit {n:,} × {p:,}", *notes]),
        partial(regression, n, p, **kind),
        {"gramfit": gramfit_fit, **peers},
        target,
        partial(share_of_limit, n, p, np.dtype(kind.get("dtype", "f8")).itemsize),
    )


def hard_case(n, p, fault):
    """The peer is gramfit itself on plain data, so a ratio of 0.2 is five times the cost."""
    contenders = {
        "gramfit": lambda: gramfit_fit(*regression(n, p, fault=fault)),
        "plain data": lambda: gramfit_fit(*regression(n, p)),
    }
    return Case(
        f"hard {n:,} × {p:,}, {fault}", tuple, contenders, 1 / 1.5 if fault == "dummy trap" else 0.2
    )


def predictor(module, X, y, _, rows=None):
    model = __import__(module, fromlist=["Ridge"]).Ridge().fit(X[:2000], y[:2000])
    return partial(model.predict, X[:rows])


def numpy_product(X, y, _):
    coef = np.ones(X.shape[1], X.dtype)
    return lambda: X @ coef + 1


def predict_case(n, p, **kind):
    contenders = {"gramfit": partial(predictor, "gramfit"), "numpy": numpy_product}
    name = ", ".join([f"predict {n:,} × {p:,}", *kind.values()])
    return Case(name, partial(regression, n, p, **kind), contenders, 1)


def importer(module):
    return lambda: partial(subprocess.run, [sys.executable, "-c", f"import {module}"], check=True)


CASES = [
    fit_case(10_000_000, 1, 1.5),
    *(fit_case(n, p, 6) for n, p in [(4_000_000, 5), (2_000_000, 10), (2_000_000, 20)]),
    *(fit_case(2_000_000, p, 6, order="F") for p in (10, 20)),
    fit_case(2_000_000, 10, 2, dtype="f4"),
    *(fit_case(1_000_000, p, 5) for p in (30, 50, 100)),
    *(fit_case(1_000_000, p, 5, order="F") for p in (30, 50, 100)),
    *(fit_case(1_000_000, p, 3, dtype="f4") for p in (30, 50, 100)),
    fit_case(1_000_000, 50, None, weighted=True),
    fit_case(1_000_000, 50, None, fault="no noise"),
    fit_case(200_000, 200, 4),
    fit_case(20_000, 1000, 2.1),
    *(
        fit_case(n, p, None, order=order)
        for n, p in [(2000, 40), (10_000, 20), (5000, 200), (50_000, 60)]
        for order in "CF"
    ),
    Case(
        "small fit 100 × 5",
        partial(regression, 100, 5),
        {"gramfit": gramfit_fit, "sklearn": sklearn_ols, "statsmodels": statsmodels},
        8,
    ),
    Case(
        "wide 500 × 20,000",
        partial(regression, 500, 20_000),
        {"gramfit": gramfit_fit, "sklearn Ridge": sklearn_ridge},
    ),
    *(
        hard_case(n, p, fault)
        for n, p in [(2_000_000, 5), (1_000_000, 50), (20_000, 1000)]
        for fault in ("dummy trap", "condition 1e6")
    ),
    Case(
        "predict one row",
        partial(regression, 100, 10),
        {
            "gramfit": partial(predictor, "gramfit", rows=1),
            "sklearn": partial(predictor, "sklearn.linear_model", rows=1),
        },
        20,
    ),
    predict_case(5_000_000, 3),
    predict_case(1_000_000, 50),
    predict_case(1_000_000, 50, order="F"),
    predict_case(1_000_000, 50, dtype="f4"),
    predict_case(20_000, 1000),
    Case("import", tuple, {"gramfit": importer("gramfit"), "numpy": importer("numpy")}, 1 / 1.3),
]

if __name__ == "__main__":
    main(CASES)
