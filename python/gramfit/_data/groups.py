"""Numbering the groups of rows, from ids of any type."""

from __future__ import annotations

import collections
import contextlib
import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core.inference import number_groups
from ..exceptions import InputError
from . import Array
from .arrays import as_readable, is_readable, with_none
from .frames import Column, Factor, NamedColumns, Table, find_table

#: A longer list of texts is taken for ids, and not for the names of columns.
_MOST_NAMES = 4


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
    return [
        column_groups(column, sort=sort, threads=threads)._replace(name=name)
        for name, column in id_columns(ids, argument, n_rows)
    ]


def id_columns(ids: Any, argument: str, n_rows: int, frame: Any = None) -> list[tuple[str, Column]]:
    """Return each column of ids with its name. They may be given as names of a frame's columns."""
    several = (
        isinstance(ids, list | tuple)
        and 0 < len(ids) != n_rows
        and (np.ndim(ids[0]) > 0 or (isinstance(ids[0], str) and len(ids) <= _MOST_NAMES))
    )
    found: list[tuple[str, Column]] = []
    for part in ids if several else [ids]:
        if isinstance(part, str):
            found.append((part, _named_column(frame, part, argument)))
        elif table := find_table(part, argument):
            table = table.without_index()
            found += [(name, _id_column(table, j, argument)) for j, name in enumerate(table.names)]
            if table.n_rows != n_rows:
                raise _wrong_shape(argument, (table.n_rows,), n_rows)
        else:
            # As objects, a list's NaN stays NaN among text, and its large integers stay exact.
            cells = np.asanyarray(part, dtype=object if isinstance(part, list | tuple) else None)
            if cells.ndim not in (1, 2) or len(cells) != n_rows:
                raise _wrong_shape(argument, cells.shape, n_rows)
            found += [("", column) for column in (cells.T if cells.ndim == 2 else [cells])]
    if not found:
        raise _wrong_shape(argument, (n_rows, 0), n_rows)
    return found


def crossed_names(name: str, available: Sequence[str] = ()) -> list[str]:
    """Return the columns that ``state^year`` crosses, unless an available one has that name."""
    if name in available or "^" not in name:
        return [name]
    return [each.strip() for each in name.split("^")]


def _named_column(frame: Any, name: str, argument: str) -> Column:
    table = NamedColumns(frame) if isinstance(frame, Mapping) else find_table(frame, argument)
    if table and name in table.names:
        return _id_column(table, table.names.index(name), argument)
    if table and argument == "groups" and (parts := crossed_names(name))[1:]:
        keys = [column_groups(_named_column(frame, each, argument), sort=False) for each in parts]
        return _with_gaps(crossed(keys, sort=False)[0])
    import difflib

    nearest = difflib.get_close_matches(name[:200], table.names if table else (), 1)
    raise InputError(
        f"is {name!r:.60}, but the data has no such column",
        f"Did you mean {nearest[0]!r}?" if nearest else "name one, or give a value for each row",
        subject=argument,
    )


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
    column = _id_column(table, position, argument)
    return column_groups(column, sort=sort, threads=threads)._replace(name=table.names[position])


def _id_column(table: Table, position: int, argument: str) -> Column:
    try:
        return table.columns([position], argument)[0]
    except ValueError:  # dates and the like, which are fine as ids
        series = table.native if table.flat else table._series([position])[0]
        zoned = getattr(getattr(series, "dtype", None), "tz", None) is not None
        return np.asarray(series.dt.tz_convert(None) if zoned else series)


def id_key(column: Column, threads: int = 0) -> Array:
    """Return ids as numbers that the core can group, with NaN or a mask where they are missing."""
    if isinstance(column, Factor):
        return _with_gaps(column.codes)
    if is_readable(cells := column[:]):
        return cells
    return _with_gaps(column_groups(cells, sort=False, threads=threads).codes)


def period_key(column: Column, threads: int = 0) -> Array:
    """As `id_key`, with numbers that rise with time. Refuse ids whose order is not plain."""
    if not isinstance(column, Factor) and is_readable(cells := column[:]):
        return cells
    groups = column_groups(column, threads=threads)
    if groups.labels.dtype.kind == "O" and not _is_in_order_of_time(column, groups):
        raise InputError(
            f"holds values such as {groups.labels[0]!r:.40}, whose order in time is not plain",
            "Convert it to dates or numbers",
            subject="time",
        )
    return _with_gaps(groups.codes)


def _is_in_order_of_time(column: Column, groups: Groups) -> bool:
    """Text is, if all of it has one shape, which starts with a year or holds a single number."""
    labels = groups.labels.tolist()
    if (isinstance(column, Factor) and column.kind == "number") or not labels:
        return True
    if _order(groups.labels, True) is None:
        return False
    # A categorical type whose levels are merely in alphabetical order says no more than text.
    if not isinstance(labels[0], str | bytes) or (groups.declared and labels != sorted(labels)):
        return True
    shapes = {re.sub(r"\d", "0", str(label)) for label in labels}
    return len(shapes) == 1 and re.match(r"[^\d-]*0+\D*$|0000", shapes.pop()) is not None


def column_groups(column: Column, *, sort: bool = True, threads: int = 0) -> Groups:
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
    numbers: dict[Any, int] = collections.defaultdict(itertools.count().__next__)
    codes = np.fromiter(map(numbers.__getitem__, values), np.int32, len(values))
    labels = np.fromiter(numbers, object, len(numbers))
    present = ~np.fromiter(map(_is_missing, numbers), bool, len(numbers))
    if not present.all():
        codes, labels = np.where(present, present.cumsum() - 1, -1)[codes], labels[present]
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
