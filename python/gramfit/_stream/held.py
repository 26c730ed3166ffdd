"""Copies of rows, held where their moments would cost more.

Only those are held that the core could not refuse, so that no error comes late.
"""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._data import Array
from .._data.arrays import as_scipy, as_sparse
from .._data.dataset import Dataset, Predictors
from .._data.schema import Schema

#: Products of values between these stay far from overflow and underflow, and integers are exact.
_SMALLEST, _LARGEST = 2.0**-100, 2.0**53


class HeldRows(NamedTuple):
    """A copy of a chunk's rows of positive weight."""

    #: Dense, or in CSR form.
    X: Any
    y: Array
    weights: Array | None
    schema: Schema
    n_dropped: int
    #: All the rows read, whatever their weight.
    length: int

    @classmethod
    def of(cls, data: Dataset) -> HeldRows | None:
        """Return None unless the chunk is numeric, and sure to be accepted."""
        schema, y, weights = data.x.schema, data.y, data.weights
        if schema.categories or (X := _copied(data.x.matrix)) is None:
            return None
        if data.n_dropped and weights is not None:  # whose rows of weight zero are never read
            X, y, weights = (each[weights != 0] for each in (X, y, weights))
        if not (is_ordinary(X if isinstance(X, np.ndarray) else X.data) and is_ordinary(y)):
            return None
        if weights is not None:
            if not is_ordinary(weights) or (weights < 0).any():
                return None
            X, y, weights = (each[weights != 0] for each in (X, y, weights))
        return cls(X, y.copy(), weights, schema, data.n_dropped, data.x.n_rows) if len(y) else None

    def stacks_on(self, other: HeldRows) -> bool:
        """Tell whether both have one form, and types that were rounded alike."""
        return type(self.X) is type(other.X) and (
            (self.X.dtype, self.y.dtype, self.y.shape[1:], self.schema)
            == (other.X.dtype, other.y.dtype, other.y.shape[1:], other.schema)
        )


def _copied(matrix: Any) -> Any:
    """Return X as one matrix, or None if the core must see it as it is."""
    if isinstance(matrix, tuple):
        try:
            sparse = as_scipy(matrix)
        except ValueError:  # which the core words better
            return None
        return sparse.tocsr(copy=True) if sparse.has_canonical_format else None
    if not isinstance(matrix, list):
        return np.array(matrix, order="C")
    arrays = all(type(column) is np.ndarray for column in matrix)
    if not arrays or len({column.dtype == np.float32 for column in matrix}) > 1:
        return None
    return np.array(matrix).T


def is_ordinary(cells: Array) -> bool:
    """Tell whether every value is zero, or of a size that nothing refuses or rounds."""
    sizes = np.abs(cells, dtype=float)
    return bool(sizes.max(initial=0) < _LARGEST and not sizes[sizes < _SMALLEST].any())


def stacked(chunks: tuple[HeldRows, ...]) -> Dataset:
    """Join chunks that stack."""
    matrices, targets, given, schemas, dropped, _ = zip(*chunks, strict=True)
    X: Any
    if isinstance(matrices[0], np.ndarray):
        X = np.concatenate(matrices)
    else:
        X = as_sparse(sys.modules["scipy.sparse"].vstack(matrices, "csr"))
    y, weights = np.concatenate(targets), None
    if any(each is not None for each in given):
        pairs = zip(given, targets, strict=True)
        weights = np.concatenate([np.ones(len(own)) if w is None else w for w, own in pairs])
    x = Predictors(X, len(y), schemas[0])
    return Dataset(_core.Data(X, y, weights, False), x, y, weights, sum(dropped))
