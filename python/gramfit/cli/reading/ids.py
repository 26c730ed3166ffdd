"""Columns that only group or order the rows, and may have as many values as there are rows."""

import contextlib
from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc


def as_ids(cells: pa.Array, gaps: Collection[str]) -> pa.Array:
    """Return text with nulls for its gaps, or numbers if they tell the same cells apart."""
    cells = pc.utf8_trim_whitespace(cells)
    is_gap = pc.is_in(pc.utf8_lower(cells), pa.array(sorted(gaps), cells.type))
    # A gap makes many programs write a whole column's 4 as 4.0.
    cells = pc.replace_substring_regex(pc.if_else(is_gap, None, cells), r"^(-?\d+)[.,]0$", r"\1")
    for dtype in (pa.int64(), pa.float64()):
        with contextlib.suppress(pa.ArrowInvalid):
            numbers = cells.cast(dtype)
            if pc.count_distinct(numbers) == pc.count_distinct(cells):
                return numbers
    return cells
