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


def refuse_lookalikes(name: str, ids: pa.Array) -> None:
    """Refuse text ids that differ only in case, in Unicode form or by a full stop."""
    if pa.types.is_integer(ids.type) or pa.types.is_floating(ids.type):
        return
    labels = pc.unique(ids).drop_null()
    skeletons = pc.utf8_rtrim(pc.utf8_lower(pc.utf8_normalize(labels, "NFKD")), ".")
    counts = pc.value_counts(skeletons)
    if len(counts) < len(labels):
        shared = counts.field("values").filter(pc.greater(counts.field("counts"), 1))[0]
        first, second, *_ = labels.filter(pc.equal(skeletons, shared)).to_pylist()
        raise ValueError(
            f"column {name!r} holds {first!r:.60} and {second!r:.60}, which look like one id in "
            "two spellings. Correct them, or name the column in --categorical to keep them apart"
        )


def as_ids(cells: pa.Array) -> pa.Array:
    """Return tidied text as numbers, if they tell the same cells apart."""
    for dtype in (pa.int64(), pa.float64()):
        with contextlib.suppress(pa.ArrowInvalid):
            numbers = cells.cast(dtype)
            if pc.count_distinct(numbers) == pc.count_distinct(cells):
                return numbers
    return cells
