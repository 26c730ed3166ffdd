"""Lasso fits and paths at equal accuracy. Run as: python bench/lasso.py [WORD...]

gramfit runs with its defaults. A peer runs at the loosest tolerance that brings every objective
within 1e-7, relative to the empty model's, of the best found.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from harness import Case, main

CLOSE_ENOUGH = 1e-7


class Problem(NamedTuple):
    X: object
    y: np.ndarray
    w: np.ndarray | None
    alphas: np.ndarray
    l1_ratio: float

    @property
    def intercept(self):
        """Paths have none, since scikit-learn's and celer's cannot."""
        return len(self.alphas) == 1

    def objectives(self, coefs):
        residuals = self.y[:, None] - self.X @ coefs.astype(float).T
        if self.intercept:
            residuals -= np.average(residuals, axis=0, weights=self.w)
        errors = np.average(residuals**2, axis=0, weights=self.w)
        penalties = self.l1_ratio * np.abs(coefs) + (1 - self.l1_ratio) * coefs**2 / 2
        return errors / 2 + self.alphas * penalties.sum(axis=1, dtype=float)

    def by_columns(self):
        return self.X.tocsc() if sparse.issparse(self.X) else np.asfortranarray(self.X)


def chained_columns(rng, n, p, correlation):
    """X transposed, with each column correlated with the one before."""
    X = rng.standard_normal((p, n))
    for j in range(1, p if correlation else 0):
        X[j] = correlation * X[j - 1] + np.sqrt(1 - correlation**2) * X[j]
    return X


def regression(
    n, p, density=None, correlation=0.0, shared=0.0, order="C", dtype="f8", weighted=False, used=0
):
    """`correlation` is that of neighbours, and `shared` that of every two columns.

    Unless `used` says how many, a tenth of the columns matter, or fewer where rows are few.
    """
    rng = np.random.default_rng(0)
    if density:
        X = sparse.random(n, p, density, "csc", random_state=rng, data_rvs=rng.standard_normal)
    else:
        X = chained_columns(rng, n, p, correlation)
        if shared:
            X = np.sqrt(1 - shared) * X + np.sqrt(shared) * rng.standard_normal(n)
        X = np.asarray(X.T, dtype, order=order)
    coef = np.zeros(p)
    used = used or max(min(p // 10, n // 20), min(p, 3))
    coef[rng.choice(p, used, replace=False)] = rng.standard_normal(used)
    signal = X @ coef
    y = (signal + signal.std() / 3 * rng.standard_normal(n)).astype(dtype)
    return X, y, rng.uniform(0.5, 2, n) if weighted else None


def problem(n, p, steps, l1_ratio=1.0, **kind):
    X, y, w = regression(n, p, **kind)
    largest = float(np.abs(X.T @ y).max()) / n / l1_ratio
    shares = np.geomspace(1, 1e-3 if n > p else 1e-2, steps) if steps > 1 else np.array([1 / 20])
    return (Problem(X, y, w, largest * shares, l1_ratio),)


def gramfit_lasso(task, **settings):
    import gramfit

    X, y, w, alphas, settings["l1_ratio"] = task
    if task.intercept:
        return lambda: gramfit.ElasticNet(alphas[0], **settings).fit(X, y, w).coef_[None]
    return lambda: gramfit.fit_path(X, y, alphas=alphas, fit_intercept=False, **settings).coefs


def sklearn_lasso(task, tol, precompute=False):
    from sklearn.linear_model import ElasticNet, enet_path

    X, (_, y, w, alphas, l1_ratio) = task.by_columns(), task
    settings = {"tol": tol, "max_iter": 10**6, "precompute": precompute, "copy_X": False}
    settings["l1_ratio"] = l1_ratio
    if task.intercept:
        X = X.copy() if sparse.issparse(X) else X.copy("F")  # it centres this in place
        settings["copy_X"] = w is not None
        return lambda: ElasticNet(alphas[0], **settings).fit(X, y, w).coef_[None]
    return lambda: enet_path(X, y, alphas=alphas, **settings)[1].T


def celer_lasso(task, tol):
    from celer import Lasso, celer_path

    X, (_, y, _, alphas, _) = task.by_columns(), task
    settings = {"tol": tol, "max_iter": 100, "prune": True}
    if task.intercept:
        return lambda: Lasso(alphas[0], **settings).fit(X, y).coef_[None]
    return lambda: celer_path(X, y, "lasso", alphas=alphas, **settings)[1].T


def skglm_lasso(task, tol):
    from skglm import Lasso

    X, (_, y, _, alphas, _) = task.by_columns(), task
    model = Lasso(alphas[0], tol=tol * alphas[0], max_iter=100, fit_intercept=task.intercept)
    if task.intercept:
        return lambda: model.fit(X, y).coef_[None]
    return lambda: model.path(X, y, alphas)[1].T


def adelie_lasso(task, tol):
    import adelie

    X, (_, y, w, alphas, l1_ratio) = task.by_columns(), task
    settings = {"lmda_path": alphas, "intercept": task.intercept, "tol": tol / 1e5}
    settings["alpha"] = l1_ratio

    def fit():
        matrix = adelie.matrix.sparse if sparse.issparse(X) else adelie.matrix.dense
        glm = adelie.glm.gaussian(y, weights=w)
        state = adelie.grpnet(matrix(X), glm, early_exit=False, progress_bar=False, **settings)
        return state.betas

    return fit


def glmnet_lasso(task, tol):
    from glmnet import ElasticNet

    X, (_, y, w, alphas, l1_ratio) = task.by_columns(), task
    model = ElasticNet(
        alpha=l1_ratio,
        lambda_path=alphas,
        standardize=False,
        fit_intercept=task.intercept,
        n_splits=0,
        tol=tol / 1e5,
        max_iter=10**7,
    )
    return lambda: model.fit(X, y, w).coef_path_.T


def at_equal_accuracy(peer, task):
    best = task.objectives(gramfit_lasso(task, tol=1e-10)())
    empty = task.objectives(np.zeros((1, task.X.shape[1])))[0]
    for tol in 10.0 ** -np.arange(1, 13):
        call = peer(task, tol)
        coefs = call()
        coefs = coefs.toarray() if sparse.issparse(coefs) else coefs
        if (task.objectives(coefs) - best).max() <= CLOSE_ENOUGH * empty:
            return call
    raise RuntimeError("no tolerance was tight enough")


def case(n, p, steps, target, **kind):
    peers = {"sklearn": sklearn_lasso, "adelie": adelie_lasso, "glmnet": glmnet_lasso}
    if "l1_ratio" in kind:
        del peers["glmnet"]  # which scales y, and so weighs the two penalties otherwise
    elif "weighted" not in kind:
        peers |= {"celer": celer_lasso, "skglm": skglm_lasso}
    if n > p and "density" not in kind:
        peers["sklearn Gram"] = partial(sklearn_lasso, precompute=True)
    name = f"{'path' if steps > 1 else 'fit'} {n:,} × {p:,}"
    return Case(
        ", ".join([name, *(f"{key}={value}" for key, value in kind.items())]),
        partial(problem, n, p, steps, **kind),
        {"gramfit": gramfit_lasso}
        | {name: partial(at_equal_accuracy, peer) for name, peer in peers.items()},
        target,
    )


CASES = [
    *(case(100_000, 200, *each) for each in [(1, 4), (100, 7)]),
    case(5000, 500, 100, 6, correlation=0.95),
    *(case(500, 20_000, *each) for each in [(1, 4), (100, 8)]),
    *(case(20_000, 50_000, *each, density=0.001) for each in [(1, 4), (100, 3)]),
    *(case(n, p, steps, 1) for n, p in [(100, 10), (100, 1000)] for steps in (1, 100)),
    case(20_000, 2000, 1, 1),
    case(110_000, 183, 1, 4, used=50),
    case(300, 3000, 100, 2, l1_ratio=0.1, correlation=0.98),
    case(300, 3000, 100, 2, l1_ratio=0.1, shared=0.98),
    *(
        case(n, p, 1, 1, **kind)
        for n, p in [(100_000, 200), (500, 20_000)]
        for kind in ({"order": "F"}, {"dtype": "f4"}, {"weighted": True})
    ),
]

if __name__ == "__main__":
    main(CASES)
