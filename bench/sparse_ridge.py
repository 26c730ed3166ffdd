"""Sparse ridge and least squares, beside scikit-learn's iterative solvers at equal accuracy.

Run as: python bench/sparse_ridge.py [WORD...]
"""

from functools import partial

import numpy as np
from scipy import sparse

from harness import Case, main
from lasso import CLOSE_ENOUGH
from selection import fitter


def zipf(rng, levels, size):
    shares = 1 / np.arange(1, levels + 1)
    return rng.permutation(levels)[rng.choice(levels, size, p=shares / shares.sum())]


def random(rng, n, p, per_row):
    return sparse.random(n, p, per_row / p, "csr", random_state=rng, data_rvs=rng.standard_normal)


def text(rng, n, p, per_row):
    """Tf-idf of documents of unequal lengths, in rows of unit norm."""
    rows = np.repeat(np.arange(n), 1 + rng.geometric(1 / per_row, n))
    X = sparse.csr_matrix((np.ones(len(rows)), (rows, zipf(rng, p, len(rows)))), (n, p))
    X.data *= (1 + np.log((1 + n) / (1 + X.getnnz(axis=0))))[X.indices]
    X.data /= np.repeat(np.sqrt(np.add.reduceat(X.data**2, X.indptr[:-1])), np.diff(X.indptr))
    return X


def one_hot(rng, n, p, per_row):
    """Categories of very unequal sizes, with p levels in all, less those that do not occur."""
    shares = np.geomspace(1, 300, per_row)
    sizes = np.maximum(p * shares / shares.sum(), 2).astype(int)
    codes = [np.unique(zipf(rng, size, n), return_inverse=True)[1] for size in sizes]
    return sparse.hstack(
        [sparse.csr_matrix((np.ones(n), (np.arange(n), each))) for each in codes], "csr"
    )


def regression(kind, form, *shape):
    """A tenth of the columns matter."""
    rng = np.random.default_rng(0)
    X = kind(rng, *shape).asformat(form)
    signal = X @ (rng.standard_normal(X.shape[1]) * (rng.random(X.shape[1]) < 0.1))
    return X, signal + signal.std() / 3 * rng.standard_normal(len(signal)), None


def sklearn_sparse(solver, alpha, X, y, w):
    """At the loosest tolerance that reaches gramfit's objective, as in lasso.py."""
    from sklearn.linear_model import Ridge

    def objective(model):
        return ((y - model.predict(X)) ** 2).sum() + alpha * model.coef_ @ model.coef_

    best = objective(fitter("gramfit", "Ridge", {"alpha": alpha}, X, y, w)())
    for tol in 10.0 ** -np.arange(1, 13):
        call = partial(Ridge(alpha, solver=solver, tol=tol).fit, X, y)
        if objective(call()) - best <= CLOSE_ENOUGH * len(y) * y.var():
            return call
    raise RuntimeError("no tolerance was tight enough")


def case(alpha, kind, n, p, per_row, form="csr", target=3):
    contenders = {"gramfit": partial(fitter, "gramfit", "Ridge", {"alpha": alpha})}
    contenders |= {each: partial(sklearn_sparse, each, alpha) for each in ("lsqr", "sparse_cg")}
    if alpha == 0 and p > n:  # where scikit-learn's Ridge would iterate for minutes
        contenders = {"gramfit": contenders["gramfit"]}
        contenders["sklearn"] = partial(fitter, "sklearn.linear_model", "LinearRegression", {})
    name = f"{'Ridge' if alpha else 'OLS'} {kind.__name__} {n:,} × {p:,}, {per_row} a row, {form}"
    return Case(name, partial(regression, kind, form, n, p, per_row), contenders, target)


SHAPES = [
    (random, 200_000, 5000, 10),
    (random, 20_000, 50_000, 50),
    (text, 100_000, 10_000, 40),
    (text, 10_000, 30_000, 80),
    (one_hot, 200_000, 10_000, 10),
    (one_hot, 20_000, 50_000, 20),
]

CASES = [
    *(case(1, *shape, form) for shape in SHAPES for form in ("csr", "csc")),
    case(1, random, 50_000, 1500, 50),
    case(0, random, 1_000_000, 300, 6, target=1),
    case(0, random, 200_000, 5000, 10, target=2),
    case(0, text, 10_000, 30_000, 80, target=1),
]

if __name__ == "__main__":
    main(CASES)
