"""How a text file separates its cells. DuckDB reads the data; this finds headers and bad lines."""

import contextlib
import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .text import LONGEST_ROW


class Record(NamedTuple):
    """A row as written, which is several lines if a cell holds a line break."""

    line: int
    text: str


class Dialect(NamedTuple):
    """A separator. Cells are quoted as in RFC 4180."""

    separator: str
    #: Whether any run of spaces and tabs is one separator.
    aligned: bool = False
    #: Whether a quote inside quotes is written with a backslash, as by R's write.table.
    has_escapes: bool = False

    def standardised(self, lines: str) -> str:
        """Return whole lines with no escapes, and no more padding than DuckDB allows.

        Quotes need no tracking: inside them this only shortens white space, as levels do anyway.
        """
        if self.has_escapes:
            lines = lines.replace('\\"', '""')
        if self.aligned:
            lines = lines.replace("\t", " ")
            while "  " in lines:
                lines = lines.replace("  ", " ")
            return lines.replace("\n ", "\n").replace(" \n", "\n").removeprefix(" ")
        if self.separator == " " or '"' not in lines:
            return lines
        pad = "[ ]" if self.separator == "\t" else r"[ \t]"
        return re.sub(rf'(?<!{pad}){pad}++(?=")|(?<="){pad}+', " ", lines)

    def records(self, lines: Iterable[str], first_line: int) -> Iterator[Record]:
        """Group lines into rows, blank ones included."""
        lines = iter(lines)
        for text in lines:
            if '"' in text and self._may_go_on(text):
                text = self._whole_record(itertools.chain([text], lines))
            yield Record(first_line, text)
            first_line += text.count("\n")

    def _may_go_on(self, line: str) -> bool:
        """Tell cheaply whether a line may end inside quotes."""
        before_last_quote = line.rpartition('"')[0]
        return line.count('"') % 2 == 1 or before_last_quote.rstrip().endswith(self.separator)

    def _whole_record(self, lines: Iterator[str]) -> str:
        taken = []

        def noting() -> Iterator[str]:
            for line in lines:
                taken.append(line)
                yield line

        self._cells(noting())
        return "".join(taken)

    def split(self, record: str) -> list[str]:
        """Return a row's cells; none for a blank line."""
        if '"' in record:
            return self._cells([record])
        return line.split(self.separator) if (line := record.removesuffix("\n")) else []

    def _cells(self, lines: Iterable[str]) -> list[str]:
        csv.field_size_limit(LONGEST_ROW)
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=self.separator != " ")
        with contextlib.suppress(csv.Error):  # a quote that is never closed
            return next(reader, [])
        return []

    def has_sound_quotes(self, record: str) -> bool:
        """Tell whether every cell that starts with a quote ends with one."""
        if '"' not in record:
            return True
        separator, pad = re.escape(self.separator), " *" * (self.separator != " ")
        cell = rf'(?:{pad}"(?:[^"]++|"")*+"{pad}|(?!{pad}")[^{separator}\n]*+)'
        return re.fullmatch(rf"{cell}(?:{separator}{cell})*+\n?", record) is not None
