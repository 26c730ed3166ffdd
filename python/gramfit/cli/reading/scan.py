"""A text file's rows, as DuckDB parses them, and the line on which each stands.

DuckDB reads a plain file in place, and any other from a temporary copy. Even in its strict mode it
can pass over rows, in three ways that are guarded against here:

- Its last thread drops its part without a word, if the first row there is faulty.
- On one thread, it drops all that follows a quote which is never closed.
- A thread skips a faulty row and goes on, and the error may come only after some later rows.
"""

import collections
import contextlib
import itertools
import re
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TextIO

import duckdb
import numpy as np
import pyarrow as pa

from ..._output.layout import counted
from .database import FAILURES, READ_AHEAD, file_literal, literal, reason, streamed
from .dialect import Record
from .layout import Layout, find_layout
from .source import Source
from .survey import Survey, survey
from .text import LONGEST_ROW, blocks, decoded, is_gzip

#: In bytes: what DuckDB reads at a time.
_BUFFER = 8 * LONGEST_ROW
#: Beyond so many columns, a second thread gains nothing and reserves gigabytes.
_MOST_COLUMNS_FOR_THREADS = 4096


class Scan:
    """Queries on a file whose columns are called c0, c1 and so on, so that no name enters SQL.

    Attributes
    ----------
    doubles : set of int
        The columns that DuckDB converts as it parses, which is fastest. If some cell is no plain
        number, they become text like the others.
    parallel : bool
        Whether threads may start in the middle of the file, which a cell's line break could fool.
    """

    def __init__(
        self,
        source: Source,
        database: duckdb.DuckDBPyConnection,
        wanted: Sequence[str],
        separator: str | None,
        encoding: str | None,
    ) -> None:
        self._source, self._database = source, database
        text = decoded(source, encoding)
        later = blocks(text, source.name)
        head = next(later, "").removeprefix("\ufeff")
        self.layout = layout = find_layout(head, separator, wanted, source.name)
        self.width = len(layout.names)
        if self.width > _MOST_COLUMNS_FOR_THREADS:
            database.execute("SET threads = 1")
        self.doubles: set[int] = set()
        self.decimal_mark = "."
        self.parallel = True

        rows = head.split("\n", layout.first_data_line - 1)[-1]
        self.n_sampled, self._n_sampled_bytes = rows.count("\n"), len(rows)
        self._text = itertools.chain([rows], later)
        is_plain = not (is_gzip(source) or encoding) and text.newlines in ("\n", "\r\n")
        self._path = source.path if is_plain and _header_is_plain(layout) else None
        self.survey = Survey()

    def prepare(self) -> None:
        """Go through the file once, and make any copy that the queries need."""
        if self._path is None:
            self._copy(self._text)
        if self.layout.dialect.separator == " " and self._turns_out_aligned():
            self.layout = self.layout._replace(dialect=self.layout.dialect._replace(aligned=True))
        if self.layout.dialect.aligned or self._survey().is_untidy:
            with self._rows() as rows:
                self._copy(map(self._tidied, blocks(rows, self._source.name)))
            self._survey()

    def _survey(self) -> Survey:
        self.survey = survey(self._file, self._has_header, self.layout.dialect, self.width)
        return self.survey

    def _turns_out_aligned(self) -> bool:
        """Tell whether the first run of spaces is padding. It could also enclose a gap."""
        single = self.layout.dialect
        if single.aligned or not all(single.split(self.layout.header.text)):
            return single.aligned
        aligned = single._replace(aligned=True)
        for _, text in self.records():
            if "  " in text or "\t" in text or text.startswith(" ") or text.endswith(" \n"):
                fits = [len(d.split(d.standardised(text))) == self.width for d in (single, aligned)]
                if fits[0] != fits[1]:
                    return fits[1]
        return False

    def _copy(self, text: Iterable[str]) -> None:
        self._path = self._source.copy(map(str.encode, text))

    def _tidied(self, lines: str) -> str:
        """Return lines without the padding that DuckDB minds, and with empty rows of full width."""
        dialect = self.layout.dialect
        separator, lines = dialect.separator, dialect.standardised(lines)

        def empty_row(line: re.Match[str]) -> str:
            return "\n" + separator * (self.width - 1) * (separator in line[0])

        return re.sub(rf"\n[ \t{re.escape(separator)}]+(?=\n)", empty_row, "\n" + lines)[1:]

    @property
    def _file(self) -> Path:
        assert self._path is not None  # `prepare` comes first
        return self._path

    @property
    def _has_header(self) -> bool:
        """A copy holds only what is below the header."""
        return self._path == self._source.path

    @contextlib.contextmanager
    def _rows(self, errors: str = "strict") -> Iterator[TextIO]:
        """Give the text below the header."""
        with self._file.open(encoding="utf-8", errors=errors) as lines:
            if self._has_header:
                lines.readline()
            yield lines

    def fraction(self, n_rows: int) -> float:
        """Estimate how much of the file so many rows are."""
        size = self._file.stat().st_size * self.n_sampled
        return min(n_rows * self._n_sampled_bytes / max(size, 1), 1)

    def select(
        self,
        values: Callable[[], Sequence[str]],
        accept: Callable[[pa.RecordBatch], bool] = lambda cells: True,
        limit: int | None = None,
    ) -> Generator[pa.RecordBatch, None, None]:
        """Yield each row's `values` once, in order.

        If DuckDB fails, or `accept` turns a batch down having changed what the query depends on,
        the query is made anew and goes on from that row.
        """
        done = checksum = 0
        while True:
            seen = seen_checksum = 0
            try:
                for cells in self._query(values(), limit):
                    if old := min(done - seen, len(cells)):
                        seen, seen_checksum = seen + old, seen_checksum + _checksum(cells[:old])
                        if seen == done and (seen_checksum - checksum) % 2**64:
                            raise ValueError(
                                f"{self._source.name} gave other rows when it was read again. If "
                                "it is not being written to, pass --threads 1"
                            )
                    if len(new := cells[old:]):
                        if not accept(new):
                            break
                        done = seen = seen + len(new)
                        checksum += _checksum(new)
                        yield new
                else:
                    if limit is not None or self._has_rows(seen):
                        return
                    self._fail("some of its rows cannot be told apart")
            except FAILURES as failure:
                self._fail(reason(failure))

    def _query(self, values: Sequence[str], limit: int | None) -> Iterator[pa.RecordBatch]:
        sql = f"SELECT {', '.join(values)} FROM {self._table()}"
        query = self._database.sql(sql if limit is None else f"{sql} LIMIT {limit}")
        batches = streamed(query, len(values))
        # Only a query for doubles can fail on a valid file, and must keep the rows it has read.
        return _held_back(batches) if self.doubles else batches

    def _has_rows(self, count: int) -> bool:
        return count == self.survey.n_lines or count == sum(1 for _ in self.records())

    def _fail(self, cause: str) -> None:
        """Give up some speed, if that may let DuckDB read on; or else raise."""
        if self.doubles:
            self.doubles = set()
        elif self.parallel and self.survey.has_opaque_cells:
            self.parallel = False
        else:
            raise self._malformed(cause)

    def _table(self) -> str:
        kinds = ("DOUBLE" if j in self.doubles else "VARCHAR" for j in range(self.width))
        types = ", ".join(f"c{j}: '{kind}'" for j, kind in enumerate(kinds))
        # DuckDB lets a row have extra cells if they are null, so no cell may be. But in a single
        # column, a blank line is a row only if it is null.
        null = literal("\n" if self.width > 1 else "")
        table = (
            f"read_csv({file_literal(self._file)}, columns = {{{types}}}, "
            f"header = {self._has_header}, delim = {literal(self.layout.dialect.separator)}, "
            f"""quote = '"', escape = '"', nullstr = {null}, allow_quoted_nulls = false, """
            f"parallel = {self.parallel}, auto_detect = false, strict_mode = true, "
            f"decimal_separator = '{self.decimal_mark}', "
            "compression = 'none', hive_partitioning = false, "
            f"max_line_size = {LONGEST_ROW}, buffer_size = {_BUFFER})"
        )
        if surplus := [f"c{j}" for j in range(self.width - self.layout.surplus, self.width)]:
            is_empty = f"trim(concat({', '.join(surplus)})) = ''"
            return f"{table} WHERE if({is_empty}, true, error('a row is too long'))"
        return table

    def records(self, first: int = 0) -> Generator[Record, None, None]:
        """Yield the rows that `select` does, as they are written, from the `first` on."""
        with self._rows(errors="replace") as lines:
            records = self.layout.dialect.records(lines, self.layout.first_data_line)
            rows = (record for record in records if record.text != "\n" or self.width == 1)
            yield from itertools.islice(rows, first, None)

    def _malformed(self, cause: str) -> ValueError:
        """Find the row at fault, which DuckDB does not always name."""
        for line, text in self.records():
            if fault := self._fault(text):
                return ValueError(f"{self._source.name}, line {line}: {fault}")
        with self._rows() as rows:
            all(blocks(rows, self._source.name))  # raises if the text is not UTF-8
        return ValueError(f"{self._source.name} cannot be read as CSV: {cause}")

    def _fault(self, record: str) -> str | None:
        dialect, n_named = self.layout.dialect, self.width - self.layout.surplus
        if len(record.encode()) >= LONGEST_ROW or not dialect.has_sound_quotes(record):
            return (
                "a quote is not closed, or the row is too long. Write a quote inside quotes as "
                f'"", and keep rows under {LONGEST_ROW:,} bytes'
            )
        cells = dialect.split(record) or [""]
        if len(cells) == self.width and not "".join(cells[n_named:]).strip():
            return None
        is_long = len(cells) >= self.width
        advice = (
            "Name every column, and put quotes around a cell that holds the separator"
            if is_long
            else f"Complete or remove the line, which starts {cells[0]!r:.40}"
        )
        if self.layout.has_row_names or (self.layout.surplus and not is_long):
            return f"{counted(len(cells), 'cell')}, but most rows have {self.width}. {advice}"
        return f"{counted(len(cells), 'cell')}, but the header has {n_named}. {advice}"


def _held_back(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Yield each batch only once DuckDB has read so far past it as to report any error in it."""
    held: collections.deque[pa.RecordBatch] = collections.deque()
    n_bytes = 0
    for batch in batches:
        held.append(batch)
        n_bytes += batch.nbytes
        while n_bytes - held[0].nbytes > 1.5 * READ_AHEAD:
            n_bytes -= held[0].nbytes
            yield held.popleft()
    while held:
        yield held.popleft()


def _checksum(cells: pa.RecordBatch) -> int:
    numbers = (column.to_numpy() for column in cells.columns if column.type == pa.float64())
    return sum(int(values.view(np.uint64).sum()) for values in numbers)


def _header_is_plain(layout: Layout) -> bool:
    """Tell whether DuckDB is sure to pass over the same text as was taken for the header."""
    return layout.first_data_line == 2 and layout.dialect.has_sound_quotes(layout.header.text)
