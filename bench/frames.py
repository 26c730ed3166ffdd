"""Fits on data frames, beside the array fit. Run as: python bench/frames.py [WORD...]

A ratio of 0.667 means that the frame costs 1.5 times as much as the array.
"""

import io
from functools import partial

import numpy as np

from harness import Case, main
from least_squares import regression


def as_frame(library, X):
    named = {f"x{j}": np.ascontiguousarray(column) for j, column in enumerate(X.T)}
    if library.startswith("pandas"):
        import pandas as pd

        if library == "pandas, half integers":
            named |= {name: (100 * named[name]).astype(int) for name in list(named)[::2]}
        return pd.DataFrame(named, copy=library == "pandas")  # one block, or one for each column
    import polars as pl

    frame = pl.DataFrame(named)
    if library == "polars from Parquet":  # each column is in many pieces
        frame.write_parquet(stored := io.BytesIO(), compression="uncompressed")
        return pl.read_parquet(stored.getvalue())
    return frame.to_arrow() if library == "Arrow" else frame


def fit(library, X, y, w):
    import gramfit

    X = as_frame(library, X) if library else X
    return lambda: gramfit.LinearRegression().fit(X, y)


def numeric(library, n, p, target=None):
    contenders = {"gramfit": partial(fit, library), "gramfit on an array": partial(fit, None)}
    return Case(f"{library} {n:,} × {p}", partial(regression, n, p), contenders, target)


def with_text(n, p, levels):
    import pandas as pd

    X, y, _ = regression(n, p)
    frame, rng = as_frame("pandas", X), np.random.default_rng(1)
    for j, count in enumerate(levels):
        codes = rng.integers(0, count, n)
        frame[f"g{j}"] = pd.array([f"level {k}" for k in range(count)], "str")[codes]
        y += rng.normal(size=count)[codes]
    return frame, y, None


def one_hot_ridge(frame, y, w):
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    text = (OneHotEncoder(drop="first"), [name for name in frame if name.startswith("g")])
    steps = make_column_transformer(text, remainder="passthrough"), Ridge(1e-8)
    return lambda: make_pipeline(*steps).fit(frame, y)


def categorical(n, p, *levels):
    name = f"{n:,} × {p} and text of {', '.join(map(str, levels))} levels"
    contenders = {"gramfit": partial(fit, None), "scikit-learn": one_hot_ridge}
    return Case(name, partial(with_text, n, p, levels), contenders, 2)


def ours(name, parameters, frame, y, w):
    import gramfit

    return lambda: getattr(gramfit, name)(**parameters).fit(frame, y)


def encoded(name, parameters, frame, y, w):
    from sklearn import linear_model
    from sklearn.compose import make_column_transformer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    text = (OneHotEncoder(), [name for name in frame if name.startswith("g")])
    encoder = make_column_transformer(text, remainder="passthrough")
    return lambda: make_pipeline(encoder, getattr(linear_model, name)(**parameters)).fit(frame, y)


def many_levels(name, n, *levels, **parameters):
    """scikit-learn keeps its default tolerance, which gives fewer digits than ours."""
    contenders = {
        "gramfit": partial(ours, name, parameters),
        "scikit-learn": partial(encoded, name, parameters),
    }
    title = f"{name}, {n:,} × 5 and text of {', '.join(map(str, levels))} levels"
    return Case(title, partial(with_text, n, 5, levels), contenders, 2)


def chained_panel(n, levels):
    """Two sets of indicators, each level of which meets only its neighbours in the other."""
    import scipy.sparse

    rng = np.random.default_rng(0)
    first = rng.integers(0, levels, n)
    codes = first, first * 2 // 3 + rng.integers(0, 3, n)
    X = [scipy.sparse.csr_array((np.ones(n), (np.arange(n), each))) for each in codes]
    return scipy.sparse.hstack(X).tocsr(), np.sin(first) + rng.normal(size=n), None


def sparse_peer(X, y, w):
    from sklearn.linear_model import LinearRegression

    return lambda: LinearRegression().fit(X, y)


def chained(n, levels):
    contenders = {"gramfit": partial(ours, "LinearRegression", {}), "scikit-learn": sparse_peer}
    title = f"LinearRegression, sparse chain of {levels:,} levels, {n:,} rows"
    return Case(title, partial(chained_panel, n, levels), contenders, 2)


LIBRARIES = [
    "pandas",
    "pandas by column",
    "pandas, half integers",
    "polars",
    "polars from Parquet",
    "Arrow",
]

CASES = [
    *(numeric(library, 1_000_000, 50, 1 / 1.5) for library in LIBRARIES),
    *(numeric(library, 1000, 10) for library in ("pandas", "polars")),
    categorical(1_000_000, 10, 3, 12, 50),
    categorical(1_000_000, 10, 1000, 30),
    many_levels("LinearRegression", 100_000, 5000),
    many_levels("Ridge", 100_000, 5000),
    many_levels("Lasso", 100_000, 5000, alpha=1e-4),
    many_levels("LinearRegression", 1_000_000, 200_000),
    many_levels("Ridge", 100_000, 9000, 9000, 9000, 9000),
    many_levels("LinearRegression", 100_000, 9000, 9000, 9000, 9000),
    chained(60_000, 3000),
]

if __name__ == "__main__":
    main(CASES)
