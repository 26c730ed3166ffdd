"""Chunks and Dask. Run as: python bench/streaming.py [WORD...], or with --memory or --passes.

For chunks, a ratio of 0.769 means that streaming costs 1.3 times as much as the fit in memory.
"""

import atexit
import json
import sys
import time
from functools import partial

import numpy as np

from harness import Case, in_own_process, main
from least_squares import gramfit_fit, regression

CHUNK = 100_000
MEMORY_CAP = 10**9


def cut(X, y):
    return [(X[i : i + CHUNK], y[i : i + CHUNK]) for i in range(0, len(y), CHUNK)]


def fit_chunks(X, y, w, model="LinearRegression"):
    import gramfit

    return lambda: getattr(gramfit, model)().fit_chunks(cut(X, y), progress=False)


def partial_fit(X, y, w):
    import gramfit

    def run():
        model = gramfit.LinearRegression()
        for chunk in cut(X, y):
            model.partial_fit(*chunk)
        return model.coef_

    return run


def streamed(how, n, p):
    contenders = {"gramfit": how, "gramfit in memory": gramfit_fit}
    return Case(f"{how.__name__} {n:,} × {p}", partial(regression, n, p), contenders, 1 / 1.3)


def lasso_cv(X, y, w):
    import gramfit

    return lambda: gramfit.LassoCV().fit(X, y)


def cross_validated(n, p):
    contenders = {"gramfit": partial(fit_chunks, model="LassoCV"), "gramfit in memory": lasso_cv}
    return Case(f"LassoCV chunks {n:,} × {p}", partial(regression, n, p), contenders, 1 / 1.3)


def on_cluster(n, p, blocks):
    """X and y, already in the memory of two worker processes."""
    import dask.array as da
    from distributed import Client, wait

    client = Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    atexit.register(client.close)
    rng = da.random.default_rng(0)
    X = rng.standard_normal((n, p), chunks=(n // blocks, p))
    y = X @ np.linspace(-1, 1, p) + rng.standard_normal(n, chunks=n // blocks)
    X, y = client.persist([X, y])
    wait([X, y])
    return X, y, None


def dask_ml(X, y, w):
    from dask_ml.linear_model import LinearRegression

    return lambda: LinearRegression(solver="lbfgs").fit(X, y)


def dask_lstsq(X, y, w):
    """Spared the column of ones."""
    import dask.array as da

    return lambda: da.linalg.lstsq(X, y)[0].compute()


def distributed(n, p, blocks):
    contenders = {"gramfit": gramfit_fit, "dask-ml": dask_ml, "dask lstsq": dask_lstsq}
    name = f"Dask {n:,} × {p} in {blocks} blocks"
    return Case(name, partial(on_cluster, n, p, blocks), contenders, 5)


def long_stream(rows, p=20):
    """Fit rows made on the fly, with the address space capped."""
    import resource

    import gramfit

    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    rng, truth = np.random.default_rng(0), np.linspace(-1, 1, p)

    def chunks():
        for _ in range(rows // CHUNK):
            X = rng.random((CHUNK, p))
            yield X, np.einsum("ij,j", X, truth) + rng.random(CHUNK)

    start = time.perf_counter()
    model = gramfit.LinearRegression().fit_chunks(chunks)
    return {
        "rows": model.n_rows_,
        "seconds, with making the rows": round(time.perf_counter() - start, 1),
        "peak MB": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, 1),
        "largest error in standard errors": round(
            float(np.max(np.abs(model.coef_ - truth) / model.summary().stderr[1:])), 2
        ),
    }


def wide_stream(rows, p=1_000_000, per_row=10):
    """Fit sparse rows by gradient descent, making them anew on each pass."""
    import resource

    from scipy import sparse

    import gramfit

    truth, passes = np.linspace(-1, 1, p), []

    def chunks():
        passes.append(None)
        rng = np.random.default_rng(0)
        starts = np.arange(CHUNK + 1) * per_row
        bands = np.arange(per_row) * (p // per_row)
        for _ in range(rows // CHUNK):
            places = (bands + rng.integers(0, p // per_row, (CHUNK, per_row))).ravel()
            X = sparse.csr_array((rng.random(len(places)) - 0.5, places, starts), (CHUNK, p))
            yield X, X @ truth + rng.random(CHUNK)

    start = time.perf_counter()
    model = gramfit.Ridge(solver="gd").fit_chunks(chunks)
    return {
        "sparse rows": model.n_rows_,
        "passes": len(passes),
        "seconds, with making the rows": round(time.perf_counter() - start, 1),
        "peak MB": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, 1),
    }


CASES = [
    *(streamed(how, 4_000_000, 20) for how in (fit_chunks, partial_fit)),
    streamed(fit_chunks, 10_000_000, 5),
    streamed(fit_chunks, 1_000_000, 100),
    cross_validated(2_000_000, 20),
    cross_validated(20_000_000, 20),
    distributed(8_000_000, 20, 16),
    distributed(4_000_000, 50, 40),
]

if __name__ == "__main__":
    if sys.argv[1:2] == ["--stream"]:
        print(json.dumps(long_stream(int(sys.argv[2]))))
    elif sys.argv[1:2] == ["--wide"]:
        print(json.dumps(wide_stream(int(sys.argv[2]))))
    elif sys.argv[1:] == ["--passes"]:
        for rows in (100_000, 1_000_000):
            print(in_own_process("--wide", str(rows)))
    elif sys.argv[1:] == ["--memory"]:
        for rows in (20_000_000, 200_000_000):
            print(in_own_process("--stream", str(rows)))
    else:
        main(CASES)
