"""Numerals that are too long for a double: read as integers, or else watched."""

import contextlib
import math
from decimal import Decimal

import numpy as np
import pyarrow as pa

from ..._data import Array
from .batch import LONG_NUMBER, as_integers

#: The fraction of a column's range that rounding may take.
_HARMLESS = 1e-9


def whole_numbers(cells: pa.Array, values: Array) -> pa.Array | None:
    """Return cells as 64-bit integers in any notation, such as 1.7e18, if that is exact."""
    if (integers := as_integers([cells])) or (np.abs(values) > 2.0**64).any():
        return integers
    with contextlib.suppress(ArithmeticError):  # as for "true"
        numbers = [text and Decimal(text) for text in cells.to_pylist()]
        if all(number is None or _fits(number) for number in numbers):
            return as_integers([pa.array([n if n is None else str(int(n)) for n in numbers])])
    return None


class Rounding:
    """What doubles lose of a column. Only its whole range can tell whether that matters."""

    def __init__(self) -> None:
        self._low, self._high = math.inf, -math.inf
        #: Enough of the exact values to tell a constant from numbers that round alike.
        self._ends: set[Decimal] = set()
        self._row: int | None = None
        self._has_integers = False

    def integers(self, cells: pa.Array, values: Array, first_row: int) -> pa.Array | None:
        """Return a batch's numerals as integers; or else note what its `values` lose."""
        self._low = np.fmin.reduce(values, initial=self._low)
        self._high = np.fmax.reduce(values, initial=self._high)
        # As integers, floats would claim more digits than they have, and hide collinearity.
        is_whole = self._has_integers or not _are_floats(cells, values)
        if is_whole and (integers := whole_numbers(cells, values)):
            self._has_integers = True
            return integers
        if self._is_narrow() and (self._row is None or not self._varies()):
            self._study(cells, first_row)
        return None

    def _study(self, cells: pa.Array, first_row: int) -> None:
        numbers = {i: Decimal(text) for i, text in enumerate(cells.to_pylist()) if text}
        self._ends |= {min(numbers.values()), max(numbers.values())}
        if self._row is None and not all(map(_is_double, numbers.values())):
            self._row = first_row + next(i for i, n in numbers.items() if not _fits(n))

    def faulty_row(self) -> int | None:
        """At the end of a file, return its first row that is no 64-bit integer, if that matters."""
        row, self._row = self._row, None
        return row if row is not None and self._is_narrow() and self._varies() else None

    def _is_narrow(self) -> bool:
        step = math.ulp(max(self._high, -self._low))
        return step > _HARMLESS * (float(self._high) - float(self._low))

    def _varies(self) -> bool:
        return self._low < self._high or len(self._ends) > 1


def _fits(number: Decimal) -> bool:
    return -(2**63) <= number < 2**64 and number == int(number)


def _are_floats(cells: pa.Array, values: Array) -> bool:
    """Tell whether every number that might be a long integer is written as a float is."""
    sizes = np.abs(values)
    texts = map(str, cells.filter((sizes >= LONG_NUMBER) & (sizes <= 2.0**64)))
    return all("e" in text.lower() and _is_double(Decimal(text)) for text in texts)


def _is_double(number: Decimal) -> bool:
    """Tell whether the nearest double has every digit that was written, as for 6.02e23."""
    return Decimal(f"{float(number):.{len(number.as_tuple().digits) - 1}e}") == number
