"""Moments that take short chunks in batches.

To merge a chunk costs a pass over p × p sums in double-double, however few its rows are. So copies
of short chunks wait until they are worth that. Only those wait that the core could not refuse.
"""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._data import Array
from .._data.arrays import as_scipy, as_sparse
from .._data.dataset import Dataset, ErrorContext, Predictors, read_chunk
from .._data.schema import Schema
from .labelled import FoldAssignment, LabelledMoments

#: With fewer columns, merging a chunk takes no longer than copying it.
_LEAST_FEATURES = 16
#: A batch's rows for each column. With so many, its sums seldom need double-double.
_ROWS_PER_FEATURE = 2
#: Products of values between these stay far from overflow and underflow, and integers are exact.
_SMALLEST, _LARGEST = 2.0**-100, 2.0**53


class ShortChunk(NamedTuple):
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
    def of(cls, data: Dataset) -> ShortChunk | None:
        """Return None unless the chunk is short, numeric, and sure to be accepted."""
        schema, y, weights = data.x.schema, data.y, data.weights
        if schema.categories or schema.n_columns < max(data.x.n_rows, _LEAST_FEATURES):
            return None
        if (X := _copied(data.x.matrix)) is None:
            return None
        if data.n_dropped and weights is not None:  # whose rows of weight zero are never read
            X, y, weights = (each[weights != 0] for each in (X, y, weights))
        if not (_is_ordinary(X if isinstance(X, np.ndarray) else X.data) and _is_ordinary(y)):
            return None
        if weights is not None:
            if not _is_ordinary(weights) or (weights < 0).any():
                return None
            X, y, weights = (each[weights != 0] for each in (X, y, weights))
        return cls(X, y.copy(), weights, schema, data.n_dropped, data.x.n_rows) if len(y) else None

    def stacks_on(self, other: ShortChunk) -> bool:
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


def _is_ordinary(cells: Array) -> bool:
    sizes = np.abs(cells, dtype=float)
    return bool(sizes.max(initial=0) < _LARGEST and not sizes[sizes < _SMALLEST].any())


def _moments(chunks: tuple[ShortChunk, ...], threads: int) -> LabelledMoments:
    """Return the moments of chunks that stack."""
    matrices, targets, given, schemas, dropped, lengths = zip(*chunks, strict=True)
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
    data = Dataset(_core.Data(X, y, weights, False), x, y, weights, sum(dropped))
    return LabelledMoments.of_dataset(data, threads)._replace(length=sum(lengths))


class Backlog(NamedTuple):
    """The moments of some rows, and other rows that have yet to join them."""

    merged: LabelledMoments
    waiting: tuple[ShortChunk, ...] = ()
    n_waiting: int = 0

    @property
    def schema(self) -> Schema:
        return self.merged.schema

    @property
    def n_rows(self) -> int:
        """The rows of positive weight."""
        return self.merged.n_rows + self.n_waiting

    @property
    def n_dropped(self) -> int:
        return self.merged.n_dropped + sum(each.n_dropped for each in self.waiting)

    def then(self, later: LabelledMoments | ShortChunk, threads: int) -> Backlog:
        """Return these rows and those, or refuse them now."""
        if isinstance(later, LabelledMoments):
            return Backlog(self.settled(threads).then(later))
        if not (self.waiting and later.stacks_on(self.waiting[0])):
            merged = self.settled(threads)
            if not _takes(merged, later):
                return Backlog(merged.then(_moments((later,), threads)))
            return Backlog(merged, (later,), len(later.y))
        longer = Backlog(self.merged, (*self.waiting, later), self.n_waiting + len(later.y))
        is_full = longer.n_waiting >= _ROWS_PER_FEATURE * self.schema.n_columns
        return Backlog(longer.settled(threads)) if is_full else longer

    def settled(self, threads: int) -> LabelledMoments:
        """Return the moments of all the rows."""
        return self.merged.then(_moments(self.waiting, threads)) if self.waiting else self.merged


def read_next(
    after: Backlog | None,
    chunk: tuple[Any, Any, Any],
    missing: str,
    threads: int,
    owner: str,
    split: FoldAssignment | None = None,
    reader: _core.Reader | None = None,
) -> LabelledMoments | ShortChunk:
    """Read X, y and weights, which must have the columns of the rows that they come `after`."""
    known = after.schema if after and after.n_rows else None
    with ErrorContext():
        data = read_chunk(*chunk, missing, threads, known, owner)
    short = ShortChunk.of(data) if known and not split else None
    return short or LabelledMoments.of_dataset(data, threads, split, reader)


def joined(rows: Backlog | None, later: LabelledMoments | ShortChunk, threads: int) -> Backlog:
    """As `Backlog.then`, but there may be no rows yet."""
    if rows:
        return rows.then(later, threads)
    return Backlog(later if isinstance(later, LabelledMoments) else _moments((later,), threads))


def _takes(merged: LabelledMoments, chunk: ShortChunk) -> bool:
    """Tell whether a merge is sure to succeed, and to leave the columns as they are."""
    moments = merged.folds[0]
    alike = chunk.schema == merged.schema and chunk.y[0].size == moments.targets
    return alike and moments.rows > 0 and _is_ordinary(np.append(moments.means, moments.weight))
