"""Moments that take short chunks in batches.

To merge a chunk costs a pass over p × p sums in double-double, however few its rows are. So copies
of short chunks wait until they are worth that.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._data.dataset import ErrorContext, read_chunk
from .._data.schema import Schema
from .held import HeldRows, is_ordinary, stacked
from .labelled import FoldAssignment, LabelledMoments

#: With fewer columns, merging a chunk takes no longer than copying it.
_LEAST_FEATURES = 16
#: A batch's rows for each column. With so many, its sums seldom need double-double.
_ROWS_PER_FEATURE = 2


def _moments(chunks: tuple[HeldRows, ...], threads: int) -> LabelledMoments:
    moments = LabelledMoments.of_dataset(stacked(chunks), threads)
    return moments._replace(length=sum(each.length for each in chunks))


class Backlog(NamedTuple):
    """The moments of some rows, and other rows that have yet to join them."""

    merged: LabelledMoments
    waiting: tuple[HeldRows, ...] = ()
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

    def then(self, later: LabelledMoments | HeldRows, threads: int) -> Backlog:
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
) -> LabelledMoments | HeldRows:
    """Read X, y and weights, which must have the columns of the rows that they come `after`."""
    known = after.schema if after and after.n_rows else None
    with ErrorContext():
        data = read_chunk(*chunk, missing, threads, known, owner)
    is_short = data.x.schema.n_columns >= max(data.x.n_rows, _LEAST_FEATURES)
    held = HeldRows.of(data) if is_short and known and not split else None
    return held or LabelledMoments.of_dataset(data, threads, split, reader)


def joined(rows: Backlog | None, later: LabelledMoments | HeldRows, threads: int) -> Backlog:
    """As `Backlog.then`, but there may be no rows yet."""
    if rows:
        return rows.then(later, threads)
    return Backlog(later if isinstance(later, LabelledMoments) else _moments((later,), threads))


def _takes(merged: LabelledMoments, chunk: HeldRows) -> bool:
    """Tell whether a merge is sure to succeed, and to leave the columns as they are."""
    moments = merged.folds[0]
    alike = chunk.schema == merged.schema and chunk.y[0].size == moments.targets
    return alike and moments.rows > 0 and is_ordinary(np.append(moments.means, moments.weight))
