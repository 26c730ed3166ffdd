"""Huber's regression and best subsets. Run as: python bench/robust_subsets.py [WORD...]

The peers in R need Rscript on the path, with MASS and leaps.
"""

from functools import partial

import numpy as np

import gramfit as gf
from harness import Case, main
from r_peers import HAS_R, in_r


def r_peer(name, call):
    def contender(X, y):
        setup = "y <- cells[, 1]; X <- cells[, -1]; X1 <- cbind(1, X)"
        return in_r(np.column_stack([y, X]), setup, call)

    return {name: contender} if HAS_R else {}


def contaminated(n, p):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    return X, X @ rng.normal(size=p) + rng.normal(size=n) + 20 * (rng.random(n) < 0.05)


def statsmodels_rlm(X, y):
    import statsmodels.api as sm

    X = sm.add_constant(X)
    return lambda: sm.RLM(y, X).fit(conv="coefs", tol=1e-8).bse


def huber(n, p, target=None):
    contenders = {
        "gramfit": lambda X, y: lambda: gf.RobustRegression().fit(X, y),
        "RLM": statsmodels_rlm,
        **r_peer("rlm", "MASS::rlm(X1, y, maxit = 200, acc = 1e-8)"),
    }
    return Case(f"Huber, {n:,} × {p}", partial(contaminated, n, p), contenders, target)


def correlated(p, rho, n=1000):
    """Neighbours correlate by rho. A quarter of the columns count, and explain half of y."""
    rng = np.random.default_rng(0)
    root = np.linalg.cholesky(rho ** abs(np.arange(p)[:, None] - np.arange(p)))
    X = rng.normal(size=(n, p)) @ root.T
    signal = X[:, ::4] @ rng.normal(size=len(range(0, p, 4)))
    return X, signal + signal.std() * rng.normal(size=n)


def subsets(p, rho, target=None):
    contenders = {
        "gramfit": lambda X, y: lambda: gf.BestSubset(12, "exact").fit(X, y),
        **r_peer("leaps", "leaps::regsubsets(X, y, nvmax = 12, really.big = TRUE)"),
    }
    name = f"Subsets up to 12 of {p}, correlation {rho}"
    return Case(name, partial(correlated, p, rho), contenders, target)


if __name__ == "__main__":
    main([huber(500_000, 20, 20), huber(1000, 5), subsets(40, 0.9, 10), subsets(45, 0.7, 10)])
