"""Where a text file's table starts: at the row that names the columns asked for."""

import contextlib
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import duckdb

from .database import file_literal
from .names import loosely
from .notation import is_numeral
from .text import Piece

#: The header is looked for in so many rows.
MOST_ROWS_OF_PREAMBLE = 100


class Layout(NamedTuple):
    """A header, and how it was found."""

    separator: str
    names: list[str]
    header_line: int
    first_data_line: int
    #: Whether there is anything but empty rows above the header.
    has_preamble: bool


def sniff_separator(head: Piece, database: duckdb.DuckDBPyConnection, scratch: Path) -> list[str]:
    """Return the likely separators, with DuckDB's choice first. A title can mislead it."""
    path = scratch / "head.csv"
    path.write_bytes("\n".join(head.text[:200_000].split("\n")[:MOST_ROWS_OF_PREAMBLE]).encode())
    options = "all_varchar = true, ignore_errors = true, null_padding = true, comment = ''"
    chosen = []
    with contextlib.suppress(duckdb.InvalidInputException):
        query = f"SELECT Delimiter FROM sniff_csv({file_literal(path)}, {options})"
        chosen = [row[0] for row in database.sql(query).fetchall()]
    return list(dict.fromkeys([*chosen, *",;\t|"]))


def find_layout(head: Piece, separators: Sequence[str], wanted: Sequence[str], name: str) -> Layout:
    """Return the first full row that has the most `wanted` names, or else the first full row."""
    keys = set(map(loosely, wanted))
    best: tuple[tuple[int, bool], Layout] | None = None
    for separator in separators:
        rows = list(itertools.islice(head.records(separator), MOST_ROWS_OF_PREAMBLE + 1))
        widths = [sum(1 for cell in cells if cell.strip()) for _, cells in rows]
        ends = [line for line, _ in rows[1:]] + [head.first_line + head.text.count("\n")]
        widest = max(widths, default=0)
        for i, (line, cells) in enumerate(rows[:MOST_ROWS_OF_PREAMBLE]):
            found = len(keys.intersection(map(loosely, cells)))
            merit = (found, 2 * widths[i] > widest > 1)
            if widths[i] and (best is None or merit > best[0]):
                best = merit, Layout(separator, cells, line, ends[i], any(widths[:i]))
            if merit == (len(keys), True):
                break
        if best and best[0] == (len(keys), True):
            break
    if best is None:
        raise ValueError(f"{name} is empty")
    (found, _), layout = best
    if not found and 2 * sum(map(is_numeral, layout.names)) > len(layout.names):
        raise ValueError(f"{name} has no header. Add a first line that names the columns")
    # A separator at the end of each line makes no column.
    while not layout.names[-1].strip():
        layout.names.pop()
    return layout
