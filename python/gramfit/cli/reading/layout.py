"""Where a text file's table starts: at the row that names the columns asked for."""

import io
import itertools
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ..._data.text import is_numeral
from .dialect import Dialect, Record
from .names import loosely
from .quotes import stray_quote

#: The header is looked for in so many rows, and so many below it show the table's width.
MOST_ROWS_OF_PREAMBLE = 100


class Layout(NamedTuple):
    """A table's place in its file."""

    dialect: Dialect
    header: Record
    #: One for each cell of a row.
    names: list[str]
    #: Whether there is anything but empty rows above the header.
    has_preamble: bool
    #: The columns that have neither a name nor, in the first rows, a value.
    margins: Collection[int] = ()
    #: How many cells every row has beyond the header's last. They must be empty.
    surplus: int = 0
    #: Whether the header is one cell short, as R writes it above row names.
    has_row_names: bool = False

    @property
    def first_data_line(self) -> int:
        """The line that follows the header."""
        return self.header.line + self.header.text.count("\n")


class _Row(NamedTuple):
    record: Record
    cells: list[str]

    @property
    def n_filled(self) -> int:
        return sum(1 for cell in self.cells if cell.strip())


class _Score(NamedTuple):
    """How well a dialect suits a file, with the most important field first."""

    n_names_found: int
    #: Whether the header is about as wide as the table.
    is_wide: bool
    has_sound_quotes: bool
    #: Spaces also pad other separators, so they are the last resort.
    is_not_spaced: bool
    rows_fit: bool
    is_all_named: bool


def find_layout(head: str, separator: str | None, wanted: Sequence[str], file: str) -> Layout:
    """Return the first full row that has the most `wanted` names, or else the first full row."""
    keys = set(map(loosely, wanted))
    found = []
    for dialect in _dialects(separator):
        records = dialect.records(io.StringIO(dialect.standardised(head)), 1)
        first = itertools.islice(records, 2 * MOST_ROWS_OF_PREAMBLE)
        rows = [_Row(record, dialect.split(record.text)) for record in first]
        if (best := _find_header(rows[: MOST_ROWS_OF_PREAMBLE + 1], keys)) is None:
            continue
        place, n_found, is_wide = best
        body = [row for row in rows[place + 1 :] if row.n_filled]
        header = rows[place]
        has_preamble = any(row.n_filled for row in rows[:place])
        layout = _fit_to_rows(Layout(dialect, header.record, header.cells, has_preamble), body)
        n_fitting = sum(len(row.cells) == len(layout.names) for row in body)
        n_sound = sum(dialect.has_sound_quotes(row.record.text) for row in body)
        score = _Score(
            n_found,
            is_wide,
            has_sound_quotes=2 * n_sound >= len(body),
            is_not_spaced=dialect.separator != " ",
            rows_fit=n_fitting == len(body),
            is_all_named=all(header.cells),
        )
        if separator or score.is_not_spaced or 2 * n_fitting >= len(body):
            found.append((score, layout))
        if n_found == len(keys) and all(score[1:-1]):
            break
    if not found:
        raise ValueError(f"{file} is empty")
    score, layout = max(found, key=lambda each: each[0])
    if not score.n_names_found and _is_data(layout.names):
        raise ValueError(f"{file} has no header. Add a first line that names the columns")
    if _header_holds_rows(layout):
        raise stray_quote(file, layout.header.line)
    if len(layout.names) == 1 and not separator:  # any comma is part of a value
        return layout._replace(dialect=Dialect("\t"))
    return layout


def _dialects(separator: str | None) -> list[Dialect]:
    """Return the dialects to try, the likeliest first."""
    dialects = [Dialect(each) for each in separator or ",;\t| "]
    return dialects + [Dialect(" ", aligned=True)] * (dialects[-1].separator == " ")


def _find_header(rows: Sequence[_Row], keys: set[str]) -> tuple[int, int, bool] | None:
    """Return the header's place, how many of the keys it has, and whether it is wide."""
    widths = [row.n_filled for row in rows]
    widest, best_width = max(widths, default=0), 0
    best: tuple[int, int, bool] | None = None
    for i, (_, cells) in enumerate(rows[:MOST_ROWS_OF_PREAMBLE]):
        score = (len(keys.intersection(map(loosely, cells))), 2 * widths[i] > widest > 1)
        if score[0] and _is_data(cells) and any(_is_data(above.cells) for above in rows[:i]):
            continue  # --target 3, in a file that has no header
        # A line such as "Target:, price" yields to a wider line of names below it.
        wider = score[0] and widths[i] > best_width and not any(map(is_numeral, cells))
        if widths[i] and (best is None or score > best[1:] or (score == best[1:] and wider)):
            best, best_width = (i, *score), widths[i]
            if score[0] == len(keys) and widths[i] == widest:
                break
    return best


def _is_data(cells: Sequence[str]) -> bool:
    return 2 * sum(map(is_numeral, cells)) > len(cells)


def _fit_to_rows(layout: Layout, body: Sequence[_Row]) -> Layout:
    """Account for row names, and for the empty columns that a spreadsheet saves beside a table."""
    names = list(layout.names)
    counts = Counter(len(row.cells) for row in body)
    width = max([len(names), *counts], key=counts.__getitem__) if body else 0
    usual = [row for row in body if len(row.cells) == width]
    while len(names) > width and not names[-1].strip():
        names.pop()
    if width > len(names):
        if not any("".join(row.cells[len(names) :]).strip() for row in usual):
            layout = layout._replace(surplus=width - len(names))
            names += [""] * layout.surplus
        elif width == len(names) + 1 and _start_with_row_names(usual, layout):
            dialect = layout.dialect._replace(has_escapes=True)
            layout = layout._replace(dialect=dialect, has_row_names=True)
            names.insert(0, "")
    unnamed = (j for j, name in enumerate(names) if not name.strip())
    margins = {j for j in unnamed if not any("".join(r.cells[j : j + 1]).strip() for r in body)}
    return layout._replace(names=names, margins=margins | ({0} if layout.has_row_names else set()))


def _start_with_row_names(rows: Sequence[_Row], layout: Layout) -> bool:
    """Tell whether the first cells are R's row names: all different, and words or counts."""
    firsts = [row.cells[0].strip() for row in rows]
    # A last column that is mostly empty is a margin with remarks in it.
    if len(set(firsts)) < len(firsts) or 2 * sum(not row.cells[-1] for row in rows) > len(rows):
        return False
    records = [layout.header, *(row.record for row in rows)]
    are_quoted = all(record.text.lstrip().startswith('"') for record in records)
    are_counts = all(map(str.isdigit, firsts))
    if layout.dialect.separator == ",":  # one cell too many could be a decimal comma
        numerals = (cell for row in rows for cell in row.cells if is_numeral(cell))
        return are_quoted and (are_counts or any("." in numeral for numeral in numerals))
    return are_quoted or all(text.isdigit() or not is_numeral(text) for text in firsts)


def _header_holds_rows(layout: Layout) -> bool:
    first, *rest = (line.split(layout.dialect.separator) for line in layout.header.text.split("\n"))
    width = len(layout.dialect.split(layout.header.text))
    return len(first) >= width and any(
        len(cells) >= width and any(map(is_numeral, cells)) for cells in rest
    )
