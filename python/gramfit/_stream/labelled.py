"""Moments with the names and levels of their columns, so that unlike chunks can merge."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._data.dataset import Dataset, ErrorContext, read_chunk
from .._data.schema import Schema
from ..exceptions import TooLargeError
from .repeats import Repeats

#: Each fold holds cross-products of its own.
MOST_FOLDS = 1000


class FoldAssignment(NamedTuple):
    """A search's folds, and a chunk's place among the rows. Only rows of positive weight count."""

    n_folds: int
    shuffle: bool
    first_row: int = 0
    #: Needed for consecutive folds alone.
    n_rows: int | None = None

    def moments(self, data: Dataset, reader: _core.Reader) -> list[_core.Moments]:
        """Return each fold's part of a chunk."""
        if not data.x.n_rows:
            return [_no_rows(data)] * self.n_folds
        consecutive_rows = None if self.shuffle else self.n_rows
        return reader.read_folds(data.core, self.n_folds, self.first_row, consecutive_rows)


def _no_rows(data: Dataset) -> _core.Moments:
    """Return the moments of no rows, with the data's columns."""
    weightless = _core.Data(np.zeros(1), np.zeros((1, *data.y.shape[1:])), np.zeros(1), False)
    return _core.Moments.from_data(weightless, 1).select([-1] * data.x.schema.n_features)


class LabelledMoments(NamedTuple):
    """The moments of some rows, in one fold or several, with what is known of their columns.

    Every level has an indicator: which is the baseline is not known until the last row is in.
    """

    folds: tuple[_core.Moments, ...]
    schema: Schema
    #: Whether y has one dimension.
    flat: bool
    n_dropped: int
    #: All the rows read, whatever their weight.
    length: int
    #: None where it is not known.
    repeats: Repeats | None = None

    @classmethod
    def read(
        cls,
        X: Any,
        y: Any,
        weights: Any,
        missing: str,
        threads: int,
        split: FoldAssignment | None = None,
    ) -> LabelledMoments:
        """Read a chunk."""
        with ErrorContext():
            data = read_chunk(X, y, weights, missing, threads)
        return cls.of_dataset(data, threads, split)

    @classmethod
    def of_dataset(
        cls,
        data: Dataset,
        threads: int,
        split: FoldAssignment | None = None,
        reader: _core.Reader | None = None,
    ) -> LabelledMoments:
        """Take the moments of a chunk that has been read."""
        with ErrorContext() as errors:
            errors.schema, errors.y = data.x.schema, data.y
            own = reader or _core.Reader(threads)
            try:
                folds = _accumulate(data, split, own)
            finally:
                if own is not reader:
                    own.close()
        flat, repeats = data.y.ndim == 1, Repeats.of(data)
        return cls.of(folds, data.x.schema, flat, data.n_dropped, data.x.n_rows, repeats)

    @classmethod
    def of(
        cls,
        folds: list[_core.Moments],
        schema: Schema,
        flat: bool,
        n_dropped: int,
        length: int,
        repeats: Repeats | None,
    ) -> LabelledMoments:
        """Take moments in any encoding, and give the baselines their indicators."""
        if runs := schema.baseline_runs():
            folds = [fold.with_baselines(runs) for fold in folds]
        return cls(tuple(folds), schema.encoded(all_levels=True), flat, n_dropped, length, repeats)

    def to_state(self) -> dict[str, Any]:
        """Return the fields in built-in types and arrays, for a pickle."""
        return self._asdict() | {
            "folds": [fold.record() for fold in self.folds],
            "schema": self.schema.to_state(),
            "repeats": self.repeats and self.repeats._asdict(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> LabelledMoments:
        """Undo `to_state`."""
        return cls(**state)._replace(
            folds=tuple(map(_core.Moments, state["folds"])),
            schema=Schema.from_state(state["schema"]),
            repeats=state["repeats"] and Repeats(**state["repeats"]),
        )

    @property
    def n_rows(self) -> int:
        """The rows of positive weight."""
        return sum(fold.rows for fold in self.folds)

    def encoded(self, schema: Schema) -> list[_core.Moments]:
        """Return the folds with another schema's features. A level without rows is all zero."""
        if schema[:3] == self.schema[:3] or not (schema.categories or self.schema.names):
            return list(self.folds)
        moved = self._places_in(schema)
        ours = {(moved[j], level): i for i, (j, level) in enumerate(self.schema.features())}
        chosen = [ours.get(feature, -1) for feature in schema.features()]
        return [fold.select(chosen) for fold in self.folds]

    def _places_in(self, schema: Schema) -> Sequence[int]:
        """Return where another schema has each of these columns."""
        if not (schema.names and self.schema.names):
            return range(schema.n_columns)
        places = {name: j for j, name in enumerate(schema.names)}
        return [places[name] for name in self.schema.names]

    def then(self, later: LabelledMoments) -> LabelledMoments:
        """Return the moments of these rows followed by those."""
        if self.folds[0].targets != later.folds[0].targets:
            raise ValueError(
                f"y has {later.folds[0].targets} columns, but earlier rows had "
                f"{self.folds[0].targets}; give every chunk the same targets"
            )
        totals = self.n_dropped + later.n_dropped, self.length + later.length
        if not (self.n_rows and later.n_rows):
            # Empty columns have no type to compare, but their names must agree.
            self.schema._replace(categories={}).union(later.schema._replace(categories={}))
            kept = later if later.n_rows else self
            return LabelledMoments(kept.folds, kept.schema, kept.flat, *totals, kept.repeats)
        schema = self.schema.union(later.schema)
        schema.refuse_identifiers_early(self.n_rows + later.n_rows)
        pairs = zip(self.encoded(schema), later.encoded(schema), strict=True)
        folds = tuple(ours + theirs for ours, theirs in pairs)
        repeats = None
        if self.repeats and later.repeats:
            repeats = self.repeats.merged(later.repeats, self._places_in(later.schema))
        return LabelledMoments(folds, schema, self.flat, *totals, repeats)


def _accumulate(
    data: Dataset, split: FoldAssignment | None, read: _core.Reader
) -> list[_core.Moments]:
    try:
        if split:
            return split.moments(data, read)
        return [read(data.core) if data.x.n_rows else _no_rows(data)]
    except MemoryError as error:
        raise TooLargeError(
            f"the cross-products of {data.x.schema.n_features} columns do not fit in memory",
            "Use fewer columns; or solver='gd', and give fit_chunks a function that returns the "
            "chunks",
        ) from error
