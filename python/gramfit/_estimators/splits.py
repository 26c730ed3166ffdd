"""Reading the train and test rows that a splitter or a list gives."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .. import _core
from .._data import Array
from .._data.arguments import paired
from .._data.arrays import is_sparse
from .._data.dataset import Dataset
from .._data.frames import find_table
from .._results.result import Unsaved

#: Each split's test rows, and its training rows unless they are all the others.
Splits: TypeAlias = "list[tuple[Array, Array | None]]"


class Grouped(NamedTuple):
    """A splitter, with the `groups` of one fit."""

    splitter: Any
    groups: Any


def as_splits(folds: int, shuffle: bool, data: Dataset) -> Splits:
    """Return the splits that the core makes of a number of folds."""
    assigned = _core.assign_folds(data.core, folds, None if shuffle else data.n_weighted)
    return [(np.flatnonzero(assigned == fold), None) for fold in range(folds)]


def read_splits(cv: Any, data: Dataset, X: Any) -> Splits:
    """Return the splits of a splitter, or of a list of (train, test) rows."""
    cv, groups = cv if isinstance(cv, Grouped) else (cv, None)
    if isinstance(cv, Unsaved):
        raise cv.error("cv")
    n = data.x.n_rows
    kept = None
    if hasattr(cv, "split"):
        # A splitter sees the rows that are left, as if the others had been dropped beforehand.
        # A PredefinedSplit for all the rows ignores X, and is read as a list is.
        if data.n_dropped and data.weights is not None and len(getattr(cv, "test_fold", ())) != n:
            kept = np.flatnonzero(data.weights)
        y = data.y
        if groups is not None:
            _, groups = paired(X=X, groups=groups)
            if np.shape(groups)[:1] != (n,):
                raise ValueError(
                    f"groups has shape {np.shape(groups)}, but X has {n} rows; "
                    "give one group for each row"
                )
        elif "Group" in type(cv).__name__ and type(cv).__module__.startswith("sklearn."):
            raise ValueError(f"{type(cv).__name__} needs groups; call fit(X, y, groups=...)")
        if kept is not None:
            X, y, n = take(X, kept), y[kept], len(kept)
            groups = None if groups is None else take(groups, kept)
        cv = cv.split(X, y) if groups is None else cv.split(X, y, groups)
    splits: Splits = []
    for pair in cv:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise ValueError(f"split {len(splits)} of cv is not a pair of (train, test) rows")
        train, test = (_rows(rows, n, len(splits)) for rows in pair)
        covered = np.zeros(n, bool)
        covered[train] = covered[test] = True
        complement = len(train) + len(test) == n and covered.all()
        if kept is not None:
            train, test = kept[train], kept[test]
        splits.append((test, None if complement else train))
    if not splits:
        raise ValueError("cv gave no splits; if it is an iterator, it may be used up")
    return splits


def take(X: Any, rows: Array) -> Any:
    """Return some rows of X, in the type that the caller gave."""
    if isinstance(X, Mapping) and not is_sparse(X):
        return {name: take(column, rows) for name, column in X.items()}
    if table := find_table(X, "X"):
        return table.take(rows)
    return (X.tocsr() if is_sparse(X) else np.asanyarray(X))[rows]


def _rows(given: Any, n: int, split: int) -> Array:
    rows = np.asarray(given)
    if rows.dtype.kind == "b" and rows.shape == (n,):
        return np.flatnonzero(rows)
    if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "iu"):
        raise ValueError(f"split {split} of cv must give rows as whole numbers, or as a mask")
    if rows.size and not 0 <= rows.min() <= rows.max() < n:
        raise ValueError(
            f"split {split} of cv names rows {rows.min()} to {rows.max()}, but X has {n}; "
            "make the splits for this data"
        )
    return rows.astype(np.int64, copy=False)
