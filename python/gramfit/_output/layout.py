"""Reports as headings, tables and paragraphs, set as plain text or as HTML."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

_WIDTH = 88


def printable(text: object) -> str:
    """Return text in which control characters, such as a terminal's escapes, are spelled out."""
    if (given := str(text)).isprintable():
        return given
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in given)


def _escaped(text: str) -> str:
    import html  # its table of entities would slow `import gramfit`

    return html.escape(printable(text))


def column_name(label: str | int) -> str:
    """Return a column's name, or "x0", "x1" and so on for an index."""
    return label if isinstance(label, str) else f"x{label}"


def figure(value: float, digits: int = 6) -> str:
    """Return a number to some significant digits, or to a whole one where that is no longer."""
    if 10**digits - 0.5 <= abs(value) < 10 ** (digits + 4):
        return f"{value:.0f}"
    return "NaN" if math.isnan(value) else f"{value + 0.0:.{digits}g}"


def probability(p: float) -> str:
    """Return a p-value, which is never shown as zero."""
    return "<1e-300" if p < 1e-300 else figure(p, 3)


def counted(count: int, noun: str) -> str:
    """Return "1 row" or "2 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[object], most: int = 10) -> str:
    """Return "a, b and c", cut short if there are many."""
    words = [str(item) for item in items[:most]]
    if len(items) > most:
        words.append(f"{len(items) - most:,} more")
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


def numbered(rows: Sequence[int]) -> str:
    """Return "row 4" or "rows 4 and 9"."""
    return f"row{'s' * (len(rows) > 1)} {listed(rows)}"


def for_json(value: Any) -> Any:
    """Return nested lists and dicts, with None for each figure that is not finite."""
    if isinstance(value, dict):
        return {key: for_json(each) for key, each in value.items()}
    if isinstance(value, list):
        return [for_json(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


class Estimate(str):
    """A cell that holds a number, and perhaps stars after it or parentheses round it."""

    __slots__ = ()

    @property
    def point(self) -> int:
        """Where the decimal point is, or would be."""
        return self.index(".") if "." in self else len(self.replace("NaN", "0").rstrip("*)"))


class Heading(NamedTuple):
    """A line that stands out."""

    words: str

    def text(self) -> str:
        return printable(self.words)

    def html(self) -> str:
        return f"<p><strong>{_escaped(self.words)}</strong></p>"


class Paragraph(NamedTuple):
    """Sentences, which may hang from a label."""

    words: str
    label: str = ""

    def text(self) -> str:
        return textwrap.fill(
            printable(self.words),
            _WIDTH,
            initial_indent=self.label and f"{self.label}: ",
            subsequent_indent=self.label and "    ",
            break_long_words=False,
            break_on_hyphens=False,
        )

    def html(self) -> str:
        label = self.label and f"<strong>{_escaped(self.label)}:</strong> "
        return f"<p>{label}{_escaped(self.words)}</p>"


class Table(NamedTuple):
    """Rows of cells. The columns in `labels` are set to the left, and the rest to the right."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: tuple[int, ...] = (0,)
    #: The rows that have a line above them. By default the first, if there is a header.
    rules: tuple[int, ...] = ()
    #: Whether the other columns are centred instead, with their `Estimate` cells' points in line.
    centred: bool = False

    def _padded(self, j: int, column: Sequence[str]) -> list[str]:
        cells = [printable(cell) for cell in column]
        if points := {i: c.point for i, c in enumerate(column) if isinstance(c, Estimate)}:
            before = max(points.values())
            after = max(len(cells[i]) - point for i, point in points.items())
            for i, point in points.items():
                cells[i] = (" " * (before - point) + cells[i]).ljust(before + after)
        width = max(map(len, cells))
        if j in self.labels:
            return [" " * (2 if j else 0) + cell.ljust(width) for cell in cells]
        return [cell.center(width) if self.centred else cell.rjust(width) for cell in cells]

    def text(self) -> str:
        rows = (row for row in (self.header, *self.rows) if row)
        columns = (self._padded(j, column) for j, column in enumerate(zip(*rows, strict=True)))
        lines = ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
        for row in sorted(set(self.rules or [0]), reverse=True) if self.header else ():
            lines.insert(row + 1, "-" * max(map(len, lines)))
        return "\n".join(lines)

    def html(self) -> str:
        figures = "center" if self.centred else "right"

        def line(row: Sequence[str], tag: str, ruled: bool = False) -> str:
            border = "; border-top: 1px solid" * ruled
            cells = (
                f'<{tag} style="text-align: {"left" if j in self.labels else figures}{border}">'
                f"{_escaped(cell)}</{tag}>"
                for j, cell in enumerate(row)
            )
            return f"<tr>{''.join(cells)}</tr>"

        head = f"<thead>{line(self.header, 'th')}</thead>" if self.header else ""
        body = "".join(line(row, "td", i in self.rules) for i, row in enumerate(self.rows))
        return f"<table>{head}<tbody>{body}</tbody></table>"


Part = Heading | Paragraph | Table


class Document:
    """Prints as text, and renders as HTML in a notebook."""

    def _parts(self) -> Iterable[Part]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n\n".join(part.text() for part in self._parts())

    def _repr_html_(self) -> str:
        # The classes keep notebooks from reading dollar signs in names as mathematics.
        body = "\n".join(part.html() for part in self._parts())
        return f'<div class="tex2jax_ignore mathjax_ignore">\n{body}\n</div>'
