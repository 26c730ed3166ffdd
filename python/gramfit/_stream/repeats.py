"""Counts of the rows that set a column apart, taken while the rows are at hand.

The moments hold weights, not counts, and cannot tell a column with one value in all but a row or
two from any other. Yet they give those rows away. `disclosure` judges them by what is noted here.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._core import inference
from .._data import Array
from .._data.schema import Interaction

if TYPE_CHECKING:
    from .._core import _Sparse
    from .._data.dataset import Dataset

#: A sum over fewer rows than this gives them away.
LEAST_ROWS = 3
#: Beyond this many features, moments are not saved unless they are asked for.
MOST_FEATURES = 1000
#: So many rows are looked at in turn, for the columns that are still in doubt.
_SAMPLES = (256, 1536, 8192)
#: The limit on a sample's rows times its columns.
_MOST_CELLS = 2**21


class Repeats(NamedTuple):
    """What a sample of the rows leaves in doubt. It merges, as moments do."""

    #: For each numeric column of [X y] that is in doubt, its values, each at most `LEAST_ROWS`
    #: times. A column is cleared for good once that many rows differ from its commonest value.
    values: Mapping[int, tuple[float, ...]]
    #: The largest weight of a row.
    heaviest: float
    #: How many rows a level is known to have, up to `LEAST_ROWS`, by its column and its name.
    #: Without weights the moments tell, so it is not noted. Nor is it saved.
    levels: Mapping[tuple[int, str | None], int] = {}
    #: As `values`, for each cell of each interaction; empty if it is cleared. None is not known.
    cells: Mapping[str, tuple[float, ...]] | None = None

    @staticmethod
    def of(data: Dataset) -> Repeats | None:
        """Look at some rows. Return None if there are too many columns for it to matter."""
        weights = data.weights
        # Measurements seldom repeat, so a glance clears them. Of two rows that differ, one lacks
        # the usual value, so three such pairs are enough.
        glanced = data.core.first_rows_differ and not data.x.schema.categories
        if glanced and (weights is None or all(weights[:6].tolist())):
            return _CLEARED if weights is None else Repeats({}, _largest(weights))
        if data.x.schema.n_features > MOST_FEATURES:
            return None
        cells = _cell_values(data) if data.x.schema.has_interactions else None
        if weights is None:
            return Repeats(_doubtful(data), 1.0, {}, cells)
        return Repeats(_doubtful(data), _largest(weights), _level_counts(data, weights), cells)

    def cells_are_large(self) -> bool:
        """Tell whether each cell is cleared, or has enough rows that all have one value."""
        return self.cells is not None and all(
            each == each[:1] * LEAST_ROWS for each in self.cells.values()
        )

    def merged(self, other: Repeats, places: Sequence[int]) -> Repeats:
        """Return what is in doubt in both sets of rows. Column j of X is the other's places[j]."""
        values = {}
        for j, ours in self.values.items():
            theirs = other.values.get(places[j] if j < len(places) else j)
            if theirs is not None and (both := _in_doubt(ours + theirs)):
                values[j] = both
        levels = dict(self.levels)
        if other.levels:
            back = {place: j for j, place in enumerate(places)}
            for (place, level), count in other.levels.items():
                key = back[place], level
                levels[key] = min(levels.get(key, 0) + count, LEAST_ROWS)
        cells = None
        if self.cells is not None and other.cells is not None:
            cells = {**self.cells, **other.cells}
            for cell in self.cells.keys() & other.cells.keys():
                ours, theirs = self.cells[cell], other.cells[cell]
                cells[cell] = ours and theirs and _in_doubt(ours + theirs)
        return Repeats(values, max(self.heaviest, other.heaviest), levels, cells)

    def commonest(self) -> tuple[dict[int, tuple[float, ...]], float]:
        """Return `values` and `heaviest` to save. Beside a usual value, others are single rows."""
        usual = {
            j: tuple(v for v in each if each.count(v) == LEAST_ROWS) or each
            for j, each in self.values.items()
        }
        return usual, self.heaviest


_CLEARED = Repeats({}, 1.0)


def _doubtful(data: Dataset) -> dict[int, tuple[float, ...]]:
    """Return `Repeats.values`, from ever more rows until no column is in doubt."""
    X, n_rows = data.x.matrix, data.x.n_rows
    # To take any rows of these is to read them all, which is done only once.
    once = isinstance(X, tuple) and X[0] != "csr" and n_rows > _SAMPLES[-1]
    values: dict[int, tuple[float, ...]] = {}
    for most in _SAMPLES if n_rows > _SAMPLES[-1] else _SAMPLES[::2]:
        width = len(values) if values and not isinstance(X, tuple) else data.x.schema.n_columns
        size = min(most, _MOST_CELLS // width)
        columns = _sample(data, _spread_rows(n_rows, data.weights, size), values)
        values = {j: found for j, found in columns if found}
        if not values or size >= n_rows or once:
            break
    return values


def _sample(
    data: Dataset, rows: slice | Array, wanted: Collection[int]
) -> Iterator[tuple[int, tuple[float, ...]]]:
    """Yield what some rows leave in doubt in the `wanted` columns of [X y]; if none, in any."""
    X, schema, y = data.x.matrix, data.x.schema, data.y
    if isinstance(X, list):
        targets = [y] if y.ndim == 1 else list(y.T)
        numeric = [j for j in range(schema.n_columns + len(targets)) if j not in schema.categories]
        blocks: list[Any] = [each for each in X if not isinstance(each, tuple)]
        for j, block in zip(numeric, blocks + targets, strict=True):
            if wanted and j not in wanted:
                continue
            if isinstance(block, np.ndarray):
                yield j, _in_doubt_among(block[rows])
            else:  # which indexing would copy whole
                yield j, _in_doubt_among(inference.take([block], _positions(rows), 0, 1, 1))
        return
    taken = rows
    if isinstance(X, tuple):
        X, taken = _dense_rows(X, _positions(rows)), slice(None)
    y = y.reshape(len(y), data.n_targets)
    for first, block, own in (0, X, taken), (schema.n_columns, y, rows):
        columns = np.arange(block.shape[1])
        some = [j - first for j in wanted if 0 <= j - first < len(columns)]
        if wanted and 8 * len(some) < len(columns):
            columns = columns[some]
            cells = (
                block[own][:, columns] if isinstance(own, slice) else block[own[:, None], columns]
            )
        else:
            cells = block[own]
        for k, found in _columns_in_doubt(cells):
            if (j := first + int(columns[k])) in wanted or not wanted:
                yield j, found


def _columns_in_doubt(cells: Array) -> Iterator[tuple[int, tuple[float, ...]]]:
    """As `_in_doubt_among`, for all the columns at once. It may omit those that are cleared."""
    if len(cells) < 2 * LEAST_ROWS:
        yield from enumerate(map(_in_doubt_among, cells.T))
        return
    usual = np.sort(cells[: 2 * LEAST_ROWS - 1], axis=0)[LEAST_ROWS - 1]
    others = np.add.reduce((cells != usual).view(np.uint8), axis=0, dtype=np.uint16)
    for k in np.flatnonzero(others < LEAST_ROWS).tolist():
        yield k, _in_doubt_among(cells[:, k]) if others[k] else (float(usual[k]),) * LEAST_ROWS


def _dense_rows(X: _Sparse, rows: Array) -> Array:
    layout, n_rows, n_columns, starts, indices, cells = X
    if layout == "csr" and len(rows) < n_rows:  # the core would check every row first
        lengths = starts[rows + 1] - starts[rows]
        bounds = np.append(0, np.cumsum(lengths)).astype(starts.dtype)
        entries = np.arange(bounds[-1]) + np.repeat(starts[rows] - bounds[:-1], lengths)
        X = layout, len(rows), n_columns, bounds, indices[entries], cells[entries]
        rows = np.arange(len(rows))
    return inference.take(X, rows, 0, n_columns, 1).reshape(n_columns, len(rows)).T


def _level_counts(data: Dataset, weights: Array) -> dict[tuple[int, str | None], int]:
    """Return `Repeats.levels`. All the rows are counted only if a sample leaves a level short."""
    levels: dict[tuple[int, str | None], int] = {}
    if not data.x.schema.categories:
        return levels
    blocks = (each[0] for each in data.x.matrix if isinstance(each, tuple))
    rows = _spread_rows(data.x.n_rows, weights, _SAMPLES[1])
    for j, each in data.x.schema.categories.items():
        if each.indicated:
            codes = next(blocks)
            counts = np.bincount(codes[rows], minlength=len(each.levels)).tolist()
            if min(counts) < LEAST_ROWS and data.x.n_rows > _SAMPLES[1]:
                counts = np.bincount(codes[weights != 0], minlength=len(each.levels)).tolist()
        else:  # it has no block, and no level but a baseline
            counts = [data.n_weighted] * len(each.levels)
        for level, count in zip(each.levels, counts, strict=True):
            levels[j, level] = min(count, LEAST_ROWS)
    return levels


def _cell_values(data: Dataset) -> dict[str, tuple[float, ...]]:
    """Return `Repeats.cells`. All the rows are read only for the cells that a sample leaves."""
    found: dict[str, tuple[float, ...]] = {}
    blocks = (each for each in data.x.matrix if isinstance(each, tuple))
    for each in data.x.schema.categories.values():
        block = next(blocks) if each.indicated else None
        if block is None or not isinstance(each, Interaction):
            continue
        codes = block[0] if data.weights is None else np.where(data.weights != 0, block[0], -1)
        if not each.has_numbers:
            counts = np.bincount(codes[codes >= 0], minlength=len(each.levels)).tolist()
            found |= {
                c: (1.0,) * min(n, LEAST_ROWS) for c, n in zip(each.levels, counts, strict=True)
            }
            continue
        rows = np.arange(0, len(codes), 1 + len(codes) // _SAMPLES[-1])
        left = list(range(len(each.levels)))
        for _ in range(1 + (len(rows) < len(codes))):
            rows = rows[np.argsort(codes[rows], kind="stable")]
            values = block[3][rows]
            starts = np.searchsorted(codes[rows], np.arange(len(each.levels) + 1)).tolist()
            for k in left:
                own = values[starts[k] : starts[k + 1]]
                found[each.levels[k]] = _in_doubt_among(own) if len(own) else (0.0,)
            if not (left := [k for k in left if found[each.levels[k]]]):
                break
            rows = np.flatnonzero(np.isin(codes, left, kind="table"))
    return found


def _largest(weights: Array) -> float:
    return float(np.maximum.reduce(weights, initial=0))


def _spread_rows(n_rows: int, weights: Array | None, size: int) -> slice | Array:
    """Return up to `size` rows of positive weight, from all over the data."""
    step = 1 + max(n_rows - 1, 0) // size
    if weights is None or (count := np.count_nonzero(weights[::step])) * step >= n_rows:
        return slice(0, n_rows, step)
    if 4 * count >= size:
        return np.flatnonzero(weights[::step]) * step
    counted = np.flatnonzero(weights)
    return counted[:: 1 + len(counted) // size]


def _positions(rows: slice | Array) -> Array:
    return np.arange(rows.start, rows.stop, rows.step) if isinstance(rows, slice) else rows


def _in_doubt_among(cells: Array) -> tuple[float, ...]:
    """As `_in_doubt`, without a loop over the cells."""
    head = cells[: 2 * LEAST_ROWS - 1].tolist()
    if len(set(head)) > LEAST_ROWS:
        return ()
    if len(head) == len(cells):
        return _in_doubt(map(float, head))
    # A value that all but two rows have is the median of any five.
    usual = sorted(head)[LEAST_ROWS - 1]
    others = cells[cells != usual]
    if len(others) >= LEAST_ROWS:
        return ()
    return tuple(map(float, [usual] * LEAST_ROWS + others.tolist()))


def _in_doubt(values: Iterable[float]) -> tuple[float, ...]:
    """Return the values with their repeats limited, or none if they clear their column."""
    counts = Counter(values)
    if counts.total() - max(counts.values(), default=0) >= LEAST_ROWS:
        return ()
    return tuple(v for v, count in counts.items() for _ in range(min(count, LEAST_ROWS)))
