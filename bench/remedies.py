"""Huber's regression and best subsets. Run as: python bench/remedies.py [WORD...]

The peers in R need Rscript on the path, with MASS and leaps.
"""

import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import gramfit as gf
from harness import Case, main


def in_r(call, X, y):
    """One R process holds X and y, and makes the call whenever it reads a line."""
    with tempfile.TemporaryDirectory() as folder:
        cells, script = Path(folder, "cells"), Path(folder, "fit.R")
        np.vstack([y, X.T]).tofile(cells)
        script.write_text(f"""
            X <- matrix(readBin("{cells.as_posix()}", "double", {X.size + y.size}), {len(y)})
            y <- X[, 1]; X <- X[, -1]; X1 <- cbind(1, X)
            input <- file("stdin", "r")
            repeat {{
              cat("ready\\n"); flush(stdout())
              if (!length(readLines(input, 1))) break
              fit <- {call}
            }}""")
        r = subprocess.Popen(["Rscript", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        r.stdout.readline()

    def run():
        r.stdin.write(b"\n")
        r.stdin.flush()
        assert r.stdout.readline() == b"ready\n"

    return run


def r_peer(name, call):
    return {name: partial(in_r, call)} if shutil.which("Rscript") else {}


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
