"""Columns that only group or order the rows, and may have as many values as there are rows."""

import contextlib
from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc


def tidied(cells: pa.Array, gaps: Collection[str]) -> pa.Array:
    """Return text with one spelling for each id, and nulls for its gaps."""
    coded = cells.dictionary_encode()
    cells = pc.utf8_trim_whitespace(coded.dictionary)
    is_gap = pc.is_in(pc.utf8_lower(cells), pa.array(sorted(gaps), cells.type))
    # A gap makes many programs write a whole column's 4 as 4.0.
    cells = pc.replace_substring_regex(pc.if_else(is_gap, None, cells), r"^(-?\d+)[.,]0$", r"\1")
    return cells.take(coded.indices)


def as_ids(cells: pa.Array) -> pa.Array:
    """Return tidied text as numbers, if they tell the same cells apart."""
    for dtype in (pa.int64(), pa.float64()):
        with contextlib.suppress(pa.ArrowInvalid):
            numbers = cells.cast(dtype)
            if pc.count_distinct(numbers) == pc.count_distinct(cells):
                return numbers
    return cells
