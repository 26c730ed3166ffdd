"""The keys of groups as their user gave them, in one column or several."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..exceptions import InputError
from . import Array
from .frames import find_table
from .groups import Groups, crossed, read_groups, require_ids


class Keys(NamedTuple):
    """A key for each group."""

    #: Of the columns. One that has no name is empty.
    names: tuple[str, ...]
    columns: tuple[Array, ...]
    #: For each column, the levels of its pandas categorical type, which give its order.
    levels: tuple[tuple[Any, ...], ...]
    #: For each column that came from polars, its type there, which numpy's may not keep.
    types: tuple[Any, ...] = ()

    @property
    def count(self) -> int:  # type: ignore[override]
        """The number of groups."""
        return len(self.columns[0])

    def values(self) -> Array:
        """Return the only column, or else a tuple for each group."""
        if len(self.columns) == 1:
            return self.columns[0]
        cells = (list(each) if each.dtype.kind in "mM" else each.tolist() for each in self.columns)
        return np.fromiter(zip(*cells, strict=True), object, self.count)

    def hashable(self) -> list[Any]:
        """Return objects that are equal wherever keys are, whatever their arrays' types."""
        cells = [_hashable(each) for each in self.columns]
        return cells[0] if len(cells) == 1 else list(zip(*cells, strict=True))

    def take(self, positions: Array) -> Keys:
        """Return some of the keys."""
        return self._replace(columns=tuple(each[positions] for each in self.columns))

    def then(self, later: Keys) -> Keys:
        """Return these keys followed by those."""
        columns = map(_joined, self.columns, later.columns)
        pairs = zip(self.levels, later.levels, strict=True)
        return Keys(self.names, tuple(columns), tuple(a if a == b else () for a, b in pairs))

    def order(self) -> Array:
        """Return the positions that sort the keys."""
        columns = []
        for column, levels in zip(self.columns, self.levels, strict=True):
            ranks = {level: rank for rank, level in enumerate(levels)}
            columns.append(np.array([ranks[key] for key in _hashable(column)]) if ranks else column)
        return crossed([read_groups(each, "groups", self.count)[0] for each in columns])[1]


def read_keys(
    groups: Any, n_rows: int, drop: bool, threads: int, weights: Array | None = None
) -> tuple[Array, Keys]:
    """Return each row's group, and the sorted keys. A row without a key has the group -1.

    Such a row is refused unless it is to be dropped or has no weight.
    """
    if groups is None or isinstance(groups, str):
        raise TypeError(f"groups is {groups!r:.40}; give each row's key, such as frame['store']")
    if isinstance(groups, list | tuple) and 0 < len(groups) != n_rows and type(groups[0]) is str:
        remedy = "give each row's key, or for several columns frame[['store', 'year']]"
        problem = f"is {groups!r:.40}, but X has {n_rows} rows"
        raise InputError(problem, remedy, subject="groups")
    if hasattr(groups, "is_unique") and all(getattr(groups, "names", [None])):  # a named index
        groups = groups.to_frame(index=False)
    columns = read_groups(groups, "groups", n_rows, threads=threads)
    for each in () if drop else columns:
        require_ids(each, "groups", weights)
    codes, rows = crossed(columns, threads=threads)
    names = tuple(each.name for each in columns)
    series = [one for part in parts_of(groups).values() for one in _series(part)]
    series = series if len(series) == len(columns) else [None] * len(columns)
    values = tuple(_values(*pair, rows) for pair in zip(columns, series, strict=True))
    types = tuple(each.dtype if _is_polars(each) else None for each in series)
    return codes, Keys(names, values, tuple(map(_levels, series)), types)


def parts_of(groups: Any) -> dict[str, Any]:
    """Name the series, frames or arrays in `groups`, so that their rows can be paired with X's."""
    if _is_polars(groups) and type(groups.dtype).__name__ == "Struct":
        groups = groups.struct.unnest()
    several = isinstance(groups, list | tuple) and groups and hasattr(groups[0], "shape")
    if several and len(groups[0].shape) == 1 and groups[0].shape[0] != len(groups) <= 32:
        return {f"groups[{j}]": each for j, each in enumerate(groups)}
    return {"groups": groups}


def from_parts(parts: Sequence[Any]) -> Any:
    """Undo `parts_of`."""
    return parts[0] if len(parts) == 1 else list(parts)


def _is_polars(series: Any) -> bool:
    polars = sys.modules.get("polars")
    return polars is not None and type(series) is polars.Series


def _series(part: Any) -> list[Any]:
    if not (table := find_table(part, "groups")):
        return [None]
    table = table.without_index()
    return [table.native] if table.flat else table._series(range(len(table.names)))


def _values(column: Groups, series: Any, rows: Array) -> Array:
    if series is not None and column.labels.dtype != np.int64:  # they may be text or floats by now
        return np.asarray(series.take(rows) if hasattr(series, "take") else series[rows])
    values: Array = column.labels[column.codes[rows]]
    if values.dtype.kind == "O" and set(map(type, values)) in ({int}, {float}, {bool}):
        return typed if (typed := np.array(values.tolist())).tolist() == list(values) else values
    return values


def _levels(series: Any) -> tuple[Any, ...]:
    levels = getattr(getattr(series, "dtype", None), "categories", None)
    return tuple(_hashable(np.asarray(levels))) if hasattr(levels, "is_unique") else ()


def _hashable(column: Array) -> list[Any]:
    if column.dtype.kind not in "mM":
        return list(column.tolist())
    # Python's own times hash alike whatever the unit, but hold only microseconds.
    coarse = column.astype(f"{column.dtype.kind}8[us]")
    cells: list[Any] = coarse.tolist()
    for i in np.flatnonzero(coarse != column):
        cells[i] = str(column[i])
    return cells


def _joined(first: Array, second: Array) -> Array:
    """Join arrays, without rounding integers to suit floats."""
    if not (len(first) and len(second)):
        return first if len(first) else second
    alike = first.dtype.kind == second.dtype.kind
    return np.concatenate([first, second], dtype=None if alike else object)
