"""Where a text file's table starts: at the row that names the columns asked for."""

import contextlib
import itertools
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import duckdb

from .database import file_literal
from .names import loosely
from .notation import is_numeral
from .text import Piece

#: The header is looked for in so many rows.
MOST_ROWS_OF_PREAMBLE = 100

#: How many of the wanted names a row has, and whether it is about as wide as the table.
_Merit = tuple[int, bool]


class Layout(NamedTuple):
    """A header, and how it was found."""

    separator: str
    names: list[str]
    header_line: int
    first_data_line: int
    #: Whether there is anything but empty rows above the header.
    has_preamble: bool
    #: The columns that have neither a name nor, in the first rows, a value.
    margins: Collection[int] = ()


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
    best: tuple[_Merit, Layout] | None = None
    for separator in separators:
        candidate = _best_row(head, separator, keys)
        if candidate and (best is None or candidate[0] > best[0]):
            best = candidate
        if best and best[0] == (len(keys), True):
            break
    if best is None:
        raise ValueError(f"{name} is empty")
    (found, _), layout = best
    if not found and _is_data(layout.names):
        raise ValueError(f"{name} has no header. Add a first line that names the columns")
    return _with_margins(layout, head)


def _best_row(head: Piece, separator: str, keys: set[str]) -> tuple[_Merit, Layout] | None:
    rows = list(itertools.islice(head.records(separator), MOST_ROWS_OF_PREAMBLE + 1))
    widths = [sum(1 for cell in cells if cell.strip()) for _, cells in rows]
    ends = [line for line, _ in rows[1:]] + [head.first_line + head.text.count("\n")]
    widest, best, best_width = max(widths, default=0), None, 0
    for i, (line, cells) in enumerate(rows[:MOST_ROWS_OF_PREAMBLE]):
        merit = (len(keys.intersection(map(loosely, cells))), 2 * widths[i] > widest > 1)
        if merit[0] and _is_data(cells) and any(_is_data(above) for _, above in rows[:i]):
            continue  # --target 3, in a file that has no header
        # A line such as "Target:, price" yields to a wider line of names below it.
        wider = merit[0] and widths[i] > best_width and not any(map(is_numeral, cells))
        if widths[i] and (best is None or merit > best[0] or (merit == best[0] and wider)):
            best = merit, Layout(separator, cells, line, ends[i], any(widths[:i]))
            best_width = widths[i]
            if merit[0] == len(keys) and best_width == widest:
                break
    return best


def _is_data(cells: Sequence[str]) -> bool:
    return 2 * sum(map(is_numeral, cells)) > len(cells)


def _with_margins(layout: Layout, head: Piece) -> Layout:
    """Account for the empty columns that a spreadsheet saves beside its table."""
    names = layout.names
    records = head.from_line(layout.first_data_line).records(layout.separator)
    rows = [c for _, c in itertools.islice(records, MOST_ROWS_OF_PREAMBLE) if "".join(c).strip()]
    while not names[-1].strip() and not (rows and len(rows[0]) >= len(names)):
        names.pop()
    unnamed = (j for j, name in enumerate(names) if not name.strip())
    margins = {j for j in unnamed if not any("".join(row[j : j + 1]).strip() for row in rows)}
    return layout._replace(margins=margins)
