"""Numbering the groups of rows, from ids of any type."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core.inference import number_groups
from ..exceptions import InputError
from . import Array
from .arrays import as_readable, with_none
from .frames import ChunkedColumn, Factor, Table, find_table


class Groups(NamedTuple):
    """The distinct ids of one column."""

    #: For each row, an int32 index into `labels`, or -1 where the id is missing.
    codes: Array
    #: Only ids that occur. Text and categories are Python strings.
    labels: Array
    #: The first row of each group.
    rows: Array
    #: The column's name, or empty.
    name: str = ""
    #: Whether sorted labels are in the order of a categorical type's levels.
    declared: bool = False


def read_groups(
    ids: Any, argument: str, n_rows: int, *, sort: bool = True, threads: int = 0
) -> list[Groups]:
    """Number each column of ids: a series, a flat array or list, a table, or a list of columns."""
    several = isinstance(ids, list | tuple) and 0 < len(ids) != n_rows and np.ndim(ids[0]) > 0
    found = []
    for part in ids if several else [ids]:
        if table := find_table(part, argument):
            table = table.without_index()
            found += [
                table_groups(table, j, argument, sort=sort, threads=threads)
                for j in range(len(table.names))
            ]
            continue
        # As objects, a list's NaN stays NaN among text, and its large integers stay exact.
        cells = np.asanyarray(part, dtype=object if isinstance(part, list | tuple) else None)
        if cells.ndim not in (1, 2) or len(cells) != n_rows:
            raise _wrong_shape(argument, cells.shape, n_rows)
        columns = cells.T if cells.ndim == 2 else [cells]
        found += [column_groups(column, sort=sort, threads=threads) for column in columns]
    for shape in [each.codes.shape for each in found] or [(n_rows, 0)]:
        if shape != (n_rows,):
            raise _wrong_shape(argument, shape, n_rows)
    return found


def _wrong_shape(argument: str, shape: tuple[int, ...], n_rows: int) -> InputError:
    each = "value" if argument == "time" else "group"
    return InputError(
        f"has shape {shape}, but X has {n_rows} rows",
        f"give one {each} for each row",
        subject=argument,
    )


def table_groups(
    table: Table, position: int, argument: str, *, sort: bool = True, threads: int = 0
) -> Groups:
    """Number the ids in one column of a table."""
    try:
        (column,) = table.columns([position], argument)
    except ValueError:  # dates and the like, which are fine as ids
        series = table.native if table.flat else table._series([position])[0]
        zoned = getattr(getattr(series, "dtype", None), "tz", None) is not None
        column = np.asarray(series.dt.tz_convert(None) if zoned else series)
    return column_groups(column, sort=sort, threads=threads)._replace(name=table.names[position])


def column_groups(
    column: Array | ChunkedColumn | Factor, *, sort: bool = True, threads: int = 0
) -> Groups:
    """Number the ids in a flat array of any type, or in a column that a table has read."""
    if isinstance(column, Factor):
        labels = np.fromiter(column.labels, object, len(column.labels))
        ordered = sort and not column.declared
        order = _order(labels.astype(float) if column.kind == "number" else labels, ordered)
        return _relabelled(column.codes, labels, order, threads)._replace(declared=column.declared)
    cells = column[:]
    gaps = np.ma.getmaskarray(cells) if np.ma.is_masked(cells) else None
    cells = np.ma.getdata(cells)
    kind = cells.dtype.kind
    if kind in "mM":
        gaps = np.isnat(cells) if gaps is None else gaps | np.isnat(cells)
        keys = [cells.astype(np.int64)]
    elif kind in "iub" or (kind == "f" and cells.itemsize <= 8):
        keys = [as_readable(cells, "ids")]
    elif kind in "US" and 0 < cells.itemsize <= 128:  # a few words, which the core can hash
        width = -(-cells.itemsize // 8)
        padded = cells.astype(f"U{2 * width}" if kind == "U" else f"S{8 * width}")
        keys = list(padded.view(np.int64).reshape(len(cells), width).T)
    else:
        return _object_groups(cells, gaps, sort, threads)
    if gaps is not None and gaps.any():
        keys.append(np.where(gaps, np.nan, 0))
    codes, rows = number_groups(keys, sort and kind not in "US", threads)
    if kind in "US":
        return _relabelled(codes, cells[rows].astype(object), _order(cells[rows], sort), threads)
    return Groups(codes, cells[rows], rows)


def _object_groups(cells: Array, gaps: Array | None, sort: bool, threads: int) -> Groups:
    values = (cells if gaps is None else with_none(cells, gaps)).tolist()
    distinct = dict.fromkeys(values, -1)
    present = [value for value in distinct if not _is_missing(value)]
    distinct.update(zip(present, range(len(present)), strict=True))
    codes = np.fromiter(map(distinct.__getitem__, values), np.int32, len(values))
    labels = np.fromiter(present, object, len(present))
    return _relabelled(codes, labels, _order(labels, sort), threads)


def _is_missing(label: Any) -> bool:
    """Tell None, NaN, NaT and pandas' NA, which cannot even say whether it equals itself."""
    return label is None or (label == label) not in {True}


def _order(labels: Array, sort: bool) -> Array | None:
    """Return the order that sorts the labels, if that is wanted and they can be compared."""
    with contextlib.suppress(TypeError):
        if sort and labels.dtype.kind == "O":  # Python's own sort is the quicker on objects
            return np.array(sorted(range(len(labels)), key=labels.tolist().__getitem__), np.intp)
        if sort:
            return np.argsort(labels)
    return None


def _relabelled(codes: Array, labels: Array, order: Array | None, threads: int) -> Groups:
    """Put some labels in an order, and leave out those that no row has."""
    if order is not None:
        ranks = np.full(len(labels) + 1, -1, np.int32)
        ranks[order] = np.arange(len(labels))
        codes, labels = ranks[codes], labels[order]
    numbers, rows = number_groups([_with_gaps(codes)], True, threads)
    return Groups(numbers, labels[codes[rows]], rows)


def _with_gaps(codes: Array) -> Array:
    """Return codes as a key for the core, in which -1 is missing."""
    if codes.min(initial=0) >= 0:
        return as_readable(codes, "ids")
    return np.ma.array(codes.astype(np.int64), mask=codes < 0)


def crossed(keys: Sequence[Groups], *, sort: bool = True, threads: int = 0) -> tuple[Array, Array]:
    """Number the combinations that occur. Return each row's code, and each one's first row."""
    if len(keys) == 1:
        return keys[0].codes, keys[0].rows
    return number_groups([_with_gaps(key.codes) for key in keys], sort, threads)


def require_ids(groups: Groups, argument: str, weights: Array | None = None) -> None:
    """Refuse a missing id, unless its row has no weight."""
    if groups.codes.min(initial=0) >= 0:
        return
    gaps = groups.codes < 0 if weights is None else (groups.codes < 0) & (weights > 0)
    if gaps.any():
        column = f", column {groups.name!r}" if groups.name else ""
        raise InputError(
            f"is missing at row {gaps.argmax()}{column}",
            "give it one, or drop the row",
            subject=argument,
        )
