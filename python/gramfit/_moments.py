"""The moments of a data set, which merge exactly."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from . import _core, _parameters
from ._arrays import Floats, is_dask
from ._folds import Folds, no_rows
from ._repeats import Repeats
from ._schema import Schema
from ._validation import Dataset, Explained, read_dataset


class Tally(NamedTuple):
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
        split: Folds | None = None,
        after: Tally | None = None,
        owner: str = "",
        reader: _core.Reader | None = None,
    ) -> Tally:
        """Read a chunk, which must have the columns of the rows that it comes `after`."""
        known = after.schema if after and after.n_rows else None
        with Explained() as errors:
            data = read_dataset(X, y, weights, missing, threads, known, owner, chunk=True)
            errors.schema = data.x.schema
            own = reader or _core.Reader(threads)
            try:
                folds = _measure(data, split, own)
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
    ) -> Tally:
        """Take moments in any encoding, and give the baselines their indicators."""
        if runs := schema.baseline_runs():
            folds = [fold.with_baselines(runs) for fold in folds]
        return cls(tuple(folds), schema.encoded(all_levels=True), flat, n_dropped, length, repeats)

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

    def then(self, later: Tally) -> Tally:
        """Return the tally of these rows followed by those."""
        if self.folds[0].targets != later.folds[0].targets:
            raise ValueError(
                f"y has {later.folds[0].targets} columns, but earlier rows had "
                f"{self.folds[0].targets}; give every chunk the same targets"
            )
        totals = self.n_dropped + later.n_dropped, self.length + later.length
        if not (self.n_rows and later.n_rows):
            # Columns that hold nothing have no type to speak of, but their names must agree.
            self.schema._replace(categories={}).union(later.schema._replace(categories={}))
            kept = later if later.n_rows else self
            return Tally(kept.folds, kept.schema, kept.flat, *totals, kept.repeats)
        schema = self.schema.union(later.schema)
        schema.refuse_identifiers_early(self.n_rows + later.n_rows)
        pairs = zip(self.encoded(schema), later.encoded(schema), strict=True)
        folds = tuple(ours + theirs for ours, theirs in pairs)
        repeats = None
        if self.repeats and later.repeats:
            repeats = self.repeats.merged(later.repeats, self._places_in(later.schema))
        return Tally(folds, schema, self.flat, *totals, repeats)


def tally(
    X: Any,
    y: Any,
    weights: Any,
    missing: str,
    n_jobs: int | None,
    after: Tally | None = None,
    owner: str = "",
) -> Tally:
    """Read data, here or on Dask's workers, with the columns of the rows it comes `after`."""
    if is_dask(X):
        from . import _dask

        return _dask.tally(X, y, weights, missing, n_jobs)
    return Tally.read(X, y, weights, missing, _parameters.threads(n_jobs), None, after, owner)


def _measure(data: Dataset, split: Folds | None, read: _core.Reader) -> list[_core.Moments]:
    try:
        if split:
            return split.moments(data, read)
        return [read(data.core) if data.x.n_rows else no_rows(data)]
    except MemoryError as error:
        raise MemoryError(
            f"the cross-products of {data.x.schema.n_features} columns do not fit in memory. Use "
            "fewer columns; or solver='gd', and give fit_chunks a function that returns the chunks"
        ) from error


class Moments:
    """The total weight, row count, means and centred cross-products of ``[X y]``.

    They are all that a linear model needs of its data. They add with ``+``, and pickle.

    Examples
    --------
    >>> both = Moments.from_data([[1], [2]], [3, 5]) + Moments.from_data([[3]], [7])
    >>> both.n_rows, both.means
    (3, array([2., 5.]))
    """

    def __init__(self, tally: Tally) -> None:
        self._tally = tally

    @classmethod
    def from_data(
        cls,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        missing: str = "raise",
        n_jobs: int | None = None,
    ) -> Moments:
        """Read the data. The arguments are as for an estimator."""
        return cls(tally(X, y, sample_weight, missing, n_jobs))

    @property
    def _core(self) -> _core.Moments:
        return self._tally.folds[0]

    @property
    def n_rows(self) -> int:
        """The number of rows of positive weight."""
        return self._core.rows

    @property
    def n_dropped(self) -> int:
        """The number of rows that ``missing="drop"`` left out."""
        return self._tally.n_dropped

    @property
    def weight(self) -> float:
        """The total weight."""
        return self._core.weight

    @property
    def means(self) -> Floats:
        """The weighted mean of each numeric column and each level, then of each target."""
        return self._core.means

    def __add__(self, other: Moments) -> Moments:
        if not isinstance(other, Moments):
            return NotImplemented
        return Moments(self._tally.then(other._tally))

    def __radd__(self, other: object) -> Moments:
        """Let the built-in `sum`, which starts from 0, add moments."""
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __repr__(self) -> str:
        core = self._core
        return f"<Moments of {core.rows} rows, {core.features} features, {core.targets} targets>"
