"""Which columns may hold one value in all but a row or two, as seen while the rows are at hand.

The moments cannot tell such a column from any other, yet they give those rows away to a reader
who knows the value. `_disclosure` judges them by what is noted here.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._core import inference
from .._data import Array

if TYPE_CHECKING:
    from .._data.dataset import Dataset

#: A sum over fewer rows than this gives them away.
LEAST_ROWS = 3
#: Beyond this many features, moments are not saved unless they are asked for.
MOST_FEATURES = 1000
#: So many rows are looked at, whatever their number.
_SAMPLE = 256


class Repeats(NamedTuple):
    """What a sample of the rows leaves in doubt. It merges, as moments do."""

    #: For each numeric column of [X y] that is in doubt, its values, each at most `LEAST_ROWS`
    #: times. A column is cleared for good once that many rows differ from its commonest value.
    values: Mapping[int, tuple[float, ...]]
    #: The largest weight of a row.
    heaviest: float

    @staticmethod
    def of(data: Dataset) -> Repeats | None:
        """Look at some rows. Return None if there are too many columns for it to matter."""
        X, y, weights = data.x.matrix, data.y, data.weights
        # Measurements seldom repeat, so a glance clears them. Of two rows that differ, one lacks
        # the usual value, so three such pairs are enough.
        if type(X) is np.ndarray and y.ndim == 1 and len(y) >= 6:
            a, b, c, d, e, f = y[:6].tolist()
            differ = a != d and b != e and c != f and 1 not in (X[:3] == X[3:6]).tobytes()
            if differ and (weights is None or all(weights[:6].tolist())):
                return _CLEARED if weights is None else Repeats({}, _largest(weights))
        return _sampled(data) if data.x.schema.n_features <= MOST_FEATURES else None

    def merged(self, other: Repeats, places: Sequence[int]) -> Repeats:
        """Return what is in doubt in both sets of rows. Column j of X is the other's places[j]."""
        values = {}
        for j, ours in self.values.items():
            theirs = other.values.get(places[j] if j < len(places) else j)
            if theirs is not None and (both := _in_doubt(ours + theirs)):
                values[j] = both
        return Repeats(values, max(self.heaviest, other.heaviest))

    def commonest(self) -> Repeats:
        """Return only each column's usual value, where one is known: the others are single rows."""
        usual = {
            j: tuple(v for v in each if each.count(v) == LEAST_ROWS) or each
            for j, each in self.values.items()
        }
        return self._replace(values=usual)


_CLEARED = Repeats({}, 1.0)


def _sampled(data: Dataset) -> Repeats:
    X, schema = data.x.matrix, data.x.schema
    rows = _spread_rows(data.x.n_rows, data.weights)
    if type(X) is np.ndarray:
        features = X[rows]
    else:
        positions = np.arange(*rows.indices(data.x.n_rows)) if isinstance(rows, slice) else rows
        cells = inference.take(X, positions, 0, schema.n_features, 1)
        features = cells.reshape(schema.n_features, len(positions)).T
    ordered = np.column_stack([features, data.y[rows]])
    ordered.sort(axis=0)
    # In order, a value that all but two rows have fills a run that starts in the first three.
    if (run := len(ordered) - LEAST_ROWS) > 0:
        suspects = (ordered[:LEAST_ROWS] == ordered[run:]).any(axis=0).nonzero()[0].tolist()
    else:
        suspects = list(range(ordered.shape[1]))
    values = {}
    if suspects:
        columns = [j if level is None else None for j, level in schema.features()]
        columns += range(schema.n_columns, schema.n_columns + ordered.shape[1] - len(columns))
        for i in suspects:
            if (column := columns[i]) is not None:
                values[column] = _in_doubt(ordered[:, i].astype(float).tolist())
    return Repeats(values, 1.0 if data.weights is None else _largest(data.weights))


def _largest(weights: Array) -> float:
    return float(np.maximum.reduce(weights, initial=0))


def _spread_rows(n_rows: int, weights: Array | None) -> slice | Array:
    """Return up to `_SAMPLE` rows of positive weight, from all over the data."""
    if weights is None:
        return slice(0, n_rows, 1 + n_rows // _SAMPLE)
    rows = np.arange(0, n_rows, 1 + n_rows // _SAMPLE)
    counted: Array = rows[weights[rows] != 0]
    if 4 * len(counted) >= max(len(rows), _SAMPLE // 2):
        return counted
    counted = np.flatnonzero(weights)
    return counted[:: 1 + len(counted) // _SAMPLE]


def _in_doubt(values: Iterable[float]) -> tuple[float, ...]:
    """Return the values with their repeats limited, or none if they clear their column."""
    counts = Counter(values)
    if counts.total() - max(counts.values(), default=0) >= LEAST_ROWS:
        return ()
    return tuple(v for v, count in counts.items() for _ in range(min(count, LEAST_ROWS)))
