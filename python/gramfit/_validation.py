"""Checking the shapes and names of a fit's data. The core checks the cells, as it reads them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import _core
from ._arrays import Array, as_column, as_numbers, as_sparse, as_targets, is_sparse
from .exceptions import BadValueError

if TYPE_CHECKING:
    from ._core import _Matrix


class Schema(NamedTuple):
    """The columns of X that a model was fitted on."""

    n_columns: int
    names: tuple[str, ...] | None

    def label(self, feature: int) -> str | int:
        """Return the name of a coefficient's column, or its index if columns have no names."""
        return self.names[feature] if self.names else feature

    def describe(self, features: Sequence[int], most: int = 20) -> str:
        """List columns for a message."""
        listed = ", ".join(repr(self.label(j)) for j in features[:most])
        return listed if len(features) <= most else f"{listed} and {len(features) - most} more"

    def name_in(self, error: BadValueError) -> None:
        """Put a column's name in place of its index in one of the core's errors."""
        if self.names and error.argument == "X":
            named = f"column {self.label(error.column)!r}"
            error.args = (str(error).replace(f"column {error.column}", named, 1),)


class Predictors(NamedTuple):
    """X as the core reads it."""

    matrix: _Matrix
    n_rows: int
    schema: Schema


class Dataset(NamedTuple):
    """X, y and weights, ready for the core. Dropped rows stay in place, with weight zero."""

    core: _core.Data
    x: Predictors
    y: Array
    weights: Array | None
    n_dropped: int


def read_predictors(
    X: Any, fitted: Schema | None = None, owner: str = "", *, masked_as_nan: bool = False
) -> Predictors:
    """Read X, and match its columns to those that `owner` was `fitted` on, if given."""
    names = None if type(X) is np.ndarray else _column_names(X)
    if names and fitted and fitted.names and names != fitted.names:
        if absent := [name for name in fitted.names if name not in names]:
            raise ValueError(f"X lacks columns that {owner} was fitted on: {absent}")
        X, names = X[list(fitted.names)], fitted.names
    if not (sparse := is_sparse(X)):
        X = as_numbers(X, "X", masked_as_nan=masked_as_nan)
    if X.ndim != 2:
        raise ValueError(
            f"X has shape {X.shape}, but must be (rows, columns). Reshape your data with "
            "X.reshape(-1, 1) for one column, or X.reshape(1, -1) for one row"
        )
    n_rows, n_columns = X.shape
    if n_columns == 0:
        raise ValueError(f"X has 0 feature(s) (shape={X.shape}) while a minimum of 1 is required.")
    if fitted and n_columns != fitted.n_columns:
        raise ValueError(
            f"X has {n_columns} features, but {owner} is expecting {fitted.n_columns} features "
            "as input"
        )
    return Predictors(as_sparse(X) if sparse else X, n_rows, fitted or Schema(n_columns, names))


def _column_names(X: Any) -> tuple[str, ...] | None:
    names = tuple(getattr(X, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None


def read_dataset(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    missing: str = "raise",
    threads: int = 0,
    fitted: Schema | None = None,
    owner: str = "",
) -> Dataset:
    """Read a fit's data. With `missing="drop"`, rows that hold NaN get weight zero."""
    if missing not in ("raise", "drop"):
        raise ValueError(f"missing is {missing!r}; choose 'raise' or 'drop'")
    if y is None:
        raise ValueError("a fit requires y to be passed, but the target y is None")
    drop = missing == "drop"
    x = read_predictors(X, fitted, owner, masked_as_nan=drop)
    y = as_targets(y, "y", masked_as_nan=drop)
    if len(y) != x.n_rows:
        raise ValueError(f"X has {x.n_rows} rows, but y has {len(y)}; give one target for each row")
    weights = read_weights(sample_weight, x.n_rows, masked_as_nan=drop)
    n_dropped = 0
    if drop:
        parts = (x.matrix, y) if weights is None else (x.matrix, y, weights)
        complete = np.logical_and.reduce([_core.complete_rows(part, threads) for part in parts])
        if n_dropped := x.n_rows - int(np.count_nonzero(complete)):
            weights = complete if weights is None else np.where(complete, weights, 0)
    return Dataset(_core.Data(x.matrix, y, weights, n_dropped > 0), x, y, weights, n_dropped)


def read_weights(sample_weight: Any, n_rows: int, *, masked_as_nan: bool = False) -> Array | None:
    """Read one weight for each row, or a single number for all."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, int | float | np.number):
        sample_weight = np.broadcast_to(float(sample_weight), n_rows)
    weights = as_column(sample_weight, "sample_weight", masked_as_nan=masked_as_nan)
    if len(weights) != n_rows:
        raise ValueError(
            f"sample_weight has {len(weights)} values, but there are {n_rows} rows; "
            "give one weight for each row"
        )
    return weights
