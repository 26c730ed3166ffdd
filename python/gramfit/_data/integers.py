"""Keeping large integers as integers, where numpy would round them to floats.

The core reads 64-bit integers exactly. They have no NaN, so their gaps are masked instead.
"""

from __future__ import annotations

import math
import numbers
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..exceptions import bad_cell
from . import Array, Floats

#: Up to this size, an integer fits and predicts as well when it is read as a float.
SMALL = 2**32


def is_large(values: Array) -> bool:
    """Tell whether some number lies beyond `SMALL`."""
    if not values.size:
        return False
    return bool(np.fmax.reduce(values, None) > SMALL or np.fmin.reduce(values, None) < -SMALL)


def has_large_integers(values: Array) -> bool:
    """Tell whether this is an array of integers that floats would serve worse."""
    return values.dtype.kind in "iu" and is_large(np.asarray(values))


def with_gaps(values: Array, absent: Array) -> Array:
    """Return numbers of which some are missing: NaN among floats, or masked large integers."""
    if not absent.any():
        return values
    if has_large_integers(values):
        return np.ma.MaskedArray(values, absent)
    return np.where(absent, np.nan, values)


def as_floats(values: Array) -> Floats:
    """Return the nearest floats, with NaN for the gaps."""
    floats: Floats = np.asarray(values, np.float64)
    return np.where(values.mask, np.nan, floats) if hasattr(values, "mask") else floats


def exact_column(
    cells: Sequence[Any], argument: str, column: int | None, name: str | None = None
) -> Array:
    """Return Python numbers, with None or NaN for gaps, as an array that rounds no integer."""

    def refuse(row: int, what: str, advice: str) -> ValueError:
        return bad_cell(argument, what, (row,) if column is None else (row, column), name, advice)

    try:
        floats = np.array(cells, np.float64)
    except OverflowError:
        row = next(i for i, cell in enumerate(cells) if is_exact(cell) and abs(cell) > 1e308)
        raise refuse(row, "a number too large for a float", "Rescale the column") from None
    if not is_large(floats) or not any(is_exact(c) and abs(c) > SMALL for c in cells):
        return floats
    absent = np.isnan(floats)
    present = [0 if gap else cell for cell, gap in zip(cells, absent.tolist(), strict=True)]
    if all(math.isfinite(cell) and cell == int(cell) for cell in present):
        whole = list(map(int, present))
        for limits in map(np.iinfo, (np.int64, np.uint64)):
            if limits.min <= min(whole) and max(whole) <= limits.max:
                return with_gaps(np.array(whole, limits.dtype), absent)
    for row, cell in enumerate(present):
        if isinstance(cell, numbers.Integral) and int(cell) != float(cell):
            what = f"the integer {int(cell)!s:.40}"
            advice = (
                "A float would round it, and no 64-bit integer type holds its whole column. "
                "Subtract a round number from the column, or convert it to floats"
            )
            raise refuse(row, what, advice)
    return floats


def is_exact(cell: Any) -> bool:
    """Tell whether this is a number of a type that is never rounded."""
    return isinstance(cell, numbers.Rational) or (is_decimal(type(cell)) and cell.is_finite())


def is_decimal(kind: type) -> bool:
    """Tell whether a type is `Decimal`, without importing it."""
    decimal = sys.modules.get("decimal")
    return decimal is not None and issubclass(kind, decimal.Decimal)


def side_by_side(columns: Sequence[Array], argument: str, names: Sequence[str] = ()) -> Array:
    """Join columns into one array, of a type that rounds none of their integers."""
    if not any(map(has_large_integers, columns)):
        return np.stack(columns).T
    floats = np.stack([as_floats(column) for column in columns])
    absent = np.isnan(floats)
    filled = np.where(absent, 0, floats)
    if all(c.dtype.kind != "f" or _is_small_and_whole(filled[j]) for j, c in enumerate(columns)):
        cells = [np.where(absent[j], False, np.asarray(c)) for j, c in enumerate(columns)]
        for limits in map(np.iinfo, (np.int64, np.uint64)):
            if all(limits.min <= int(c.min()) and int(c.max()) <= limits.max for c in cells):
                return with_gaps(np.stack([c.astype(limits.dtype) for c in cells]).T, absent.T)
    for j, column in enumerate(columns):
        for row in np.flatnonzero(np.abs(filled[j]) >= 2**53) if column.dtype.kind != "f" else ():
            if int(column[row]) != float(column[row]):
                advice = (
                    "It would be rounded beside columns of another type. Take one column at a "
                    "time, or give them all the same type"
                )
                name = names[j] if names else None
                raise bad_cell(argument, f"the integer {column[row]}", (int(row), j), name, advice)
    return floats.T


def _is_small_and_whole(floats: Floats) -> bool:
    return not is_large(floats) and bool((floats == np.round(floats)).all())


def distinct(values: Array) -> tuple[Array, Array]:
    """Return the sorted values that occur, and each cell's index among them."""
    if values.dtype.kind == "i" and len(values):
        least, most = int(values.min()), int(values.max())
        if most - least <= len(values):  # a table is far quicker than sorting
            offsets = np.subtract(values, least, dtype=np.int64)
            occurs = np.zeros(most - least + 1, bool)
            occurs[offsets] = True
            return np.flatnonzero(occurs) + least, (np.cumsum(occurs, dtype=np.int32) - 1)[offsets]
    return np.unique(values, return_inverse=True)
