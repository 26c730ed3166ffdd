"""Some rows of the columns that a command reads."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..._data import Array

#: From here on, a double cannot hold every integer.
LONG_NUMBER = 2.0**53


class Batch(NamedTuple):
    """The rows of one query result."""

    #: For each column, its numbers or its levels' codes, as floats. NaN is a missing value.
    values: list[Array]
    #: By the column's index, the exact values of integers that `values` had to round.
    integers: dict[int, pa.Array]
    #: The cells of the request's `verbatim` columns, as text.
    texts: list[pa.Array]

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return len(self.values[0])

    def take(self, kept: Array) -> Batch:
        """Return the rows that a mask keeps."""
        integers = {i: array.filter(kept) for i, array in self.integers.items()}
        texts = [cells.filter(kept) for cells in self.texts]
        return Batch([values[kept] for values in self.values], integers, texts)


def has_long_numbers(values: Array) -> bool:
    """Tell whether some finite value is so large that it may be a rounded integer."""
    if values.max() < LONG_NUMBER and values.min() > -LONG_NUMBER:
        return False
    return bool((np.isfinite(values) & (np.abs(values) >= LONG_NUMBER)).any())


def as_integers(parts: Sequence[pa.Array]) -> pa.Array | None:
    """Join numbers or numerals as 64-bit integers, if that is exact."""
    for dtype in (pa.int64(), pa.uint64()):
        with contextlib.suppress(pa.ArrowInvalid):
            return pa.concat_arrays([part.cast(dtype) for part in parts])
    return None


def joined(batches: Sequence[Batch], index: int) -> Array:
    """Return a column's values over several batches."""
    parts = [batch.values[index] for batch in batches]
    return np.concatenate(parts) if parts[1:] else parts[0]


def joined_integers(batches: Sequence[Batch], index: int) -> pa.Array | None:
    """Return a column's exact values, if it holds long integers and no fractions."""
    if not any(index in batch.integers for batch in batches):
        return None
    return as_integers(
        [
            batch.integers[index]
            if index in batch.integers
            else pa.array(batch.values[index], mask=np.isnan(batch.values[index]))
            for batch in batches
        ]
    )
