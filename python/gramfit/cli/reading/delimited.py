"""A CSV file, with any separator.

There are two ways to read one. In place is the faster, but it stops at the first irregular row. The
other way takes over there: it gives DuckDB a piece of decoded text at a time, and so knows every
row's line. It also serves pipes, gzip and other encodings.

DuckDB is always strict. Its lenient modes lose rows after an unclosed quote without a word.
"""

import contextlib
import io
import itertools
import re
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import duckdb
import numpy as np
import pyarrow as pa

from ..._arrays import Array
from ..._layout import counted
from .columns import BadCell, Batch, Column, Rules, to_batch, vet
from .database import FAILURES, file_literal, literal, literals, reason, streamed
from .layout import find_layout, sniff_separator
from .names import Header
from .notation import is_numeral
from .request import Request
from .source import Source
from .style import Style
from .text import LONGEST_ROW, Piece, pieces

_Result = TypeVar("_Result")


class _Irregular(Exception):
    """The quick query has met a row that needs a closer look."""


class DelimitedFile:
    """Opening one finds its header. If the request asks for them, `lines` has each row's line."""

    def __init__(
        self,
        source: Source,
        rules: Rules,
        database: duckdb.DuckDBPyConnection,
        scratch: Path,
        request: Request,
    ) -> None:
        self._source, self._rules, self._database, self._scratch = source, rules, database, scratch
        self._request = request
        name, compressed = source.name, source.start.startswith(b"\x1f\x8b")
        self._pieces = pieces(io.BufferedReader(source, 1 << 20), compressed, rules.encoding, name)
        head = next(self._pieces, Piece("", 1))
        given = rules.separator
        separators = [given] if given else sniff_separator(head, database, scratch)
        layout = find_layout(head, separators, request.landmarks, name)
        self._head = head.from_line(layout.first_data_line)
        self._width = len(layout.names)
        # A single column has no separator, and any comma in it is part of a value.
        self._separator = layout.separator if given or self._width > 1 else "\t"
        plain = not compressed and not rules.encoding and layout.header_line == 1
        self._path = source.path if plain and source.bytes_read != source.size else None
        self._style = Style(rules, self._separator)
        self._columns: Sequence[Column] = ()
        self._positions: Sequence[int] = ()

        self.header = Header(layout.names, name, layout.margins)
        self.notes: list[str] = []
        if layout.has_preamble:
            self.notes.append(f"the table in {name} starts at line {layout.header_line}")
        self.progress: float | None = None
        self.lines: list[Array] = []

    def batches(self, columns: Sequence[Column], positions: Sequence[int]) -> Iterator[Batch]:
        """Yield the columns at these positions."""
        self._columns, self._positions = columns, positions
        self._study(self._head, range(len(columns)))
        done = 0
        if self._path and all(c.kind for c in columns) and not self._request.wants_lines:
            expected = (self._source.size or 0) * self._head.text.count("\n")
            with contextlib.suppress(_Irregular):
                for batch in self._quickly(self._path, has_header=True):
                    done += len(batch[0])
                    self.progress = min(done * len(self._head.text) / max(expected, 1), 1)
                    yield batch
                return
        yield from self._in_pieces(done)

    def _in_pieces(self, done: int) -> Iterator[Batch]:
        """Yield the rows that follow the first `done`."""
        n_empty = 0
        every = itertools.chain([self._head], self._pieces)
        with contextlib.closing(_meanwhile(self._convert, every)) as converted:
            for piece, (batch, empty) in converted:
                self._refuse_swallowed_rows(piece, len(empty))
                n_empty += int(empty.sum())
                new = np.arange(len(empty)) >= done
                done = max(done - len(empty), 0)
                kept = new if self._request.keeps_empty_rows else new & ~empty
                if size := self._source.size:
                    self.progress = max(self.progress or 0, self._source.bytes_read / size)
                if self._request.wants_lines:
                    self.lines.append(self._lines(piece, len(kept))[kept])
                if kept.any():
                    yield batch if kept.all() else [values[kept] for values in batch]
        if n_empty and not self._request.keeps_empty_rows:
            self.notes.append(f"passed over {counted(n_empty, 'empty row')} in {self._source.name}")

    def _study(self, piece: Piece, chosen: Sequence[int]) -> None:
        positions = [self._positions[i] for i in chosen]
        sample = self._query(piece, [f"c{j}" for j in positions])
        self._style.study(sample, [self._columns[i] for i in chosen], positions)

    def _convert(self, piece: Piece) -> tuple[Batch, Array]:
        """Return a piece's rows, and which of them are empty."""
        if unsettled := [i for i, column in enumerate(self._columns) if column.kind is None]:
            self._study(piece, unsettled)
        with contextlib.suppress(_Irregular), self._on_disk(piece.text) as path:
            if parts := list(self._quickly(path, has_header=False)):
                batch = [np.concatenate(each) for each in zip(*parts, strict=True)]
                return batch, np.zeros(len(batch[0]), bool)
        return self._carefully(piece)

    def _quickly(self, path: Path, has_header: bool) -> Iterator[Batch]:
        """Yield batches while they are regular. DuckDB converts plain numbers as it parses."""
        columns, rules, style = self._columns, self._rules, self._style
        pairs = list(zip(columns, self._positions, strict=True))
        plain = {j for column, j in pairs if style.is_plain(column, j)}
        values = ", ".join(f"c{j}" if j in plain else style.sql(column, j) for column, j in pairs)
        options = (
            f"header = {has_header}, decimal_separator = '{style.mark or '.'}', "
            f"nullstr = {literals(sorted(style.markers))}"
        )
        if texts := [f"c{j}" for j in self._positions if j not in plain]:
            options += f", force_not_null = {literals(texts)}"  # a level may be spelt like a gap
        try:
            query = self._database.sql(f"SELECT {values} FROM {self._scan(path, plain, options)}")
            for cells in streamed(query, len(columns)):
                batch = to_batch(cells, columns, rules, rules.gaps.in_text)
                vet(batch, columns, rules)
                if rules.drop_missing and _all_missing(batch).any():
                    raise _Irregular  # perhaps an empty row, which does not count as dropped
                yield batch
        except (BadCell, *FAILURES):
            raise _Irregular from None

    def _carefully(self, piece: Piece) -> tuple[Batch, Array]:
        """Do as `_convert` does, or say what is wrong and on which line."""
        columns, positions = self._columns, self._positions
        every = ", ".join(f"c{j}" for j in range(self._width))
        is_empty = f"CASE WHEN trim(c0) <> '' THEN false ELSE trim(concat({every})) = '' END"
        table = self._query(piece, [*map(self._style.sql, columns, positions), is_empty])
        cells = pa.record_batch([c.combine_chunks() for c in table.columns], table.column_names)
        empty = cells.column(len(columns)).to_numpy(zero_copy_only=False)
        batch = to_batch(cells, columns, self._rules, self._rules.gaps.in_text)
        try:
            vet(batch, columns, self._rules, spared=empty)
        except BadCell as bad:
            line, texts = next(itertools.islice(self._rows(piece), bad.row, None))
            text = "".join(texts[positions[bad.index] :][:1])
            raise bad.refusal(f"{self._source.name}, line {line}", text) from None
        return batch, empty

    def _query(self, piece: Piece, values: Sequence[str]) -> pa.Table:
        with self._on_disk(piece.without_padding(self._separator)) as path:
            sql = f"SELECT {', '.join(values)} FROM {self._scan(path, set(), 'header = false')}"
            try:
                return self._database.sql(sql).to_arrow_table()
            except duckdb.InvalidInputException as failure:
                raise self._malformed(piece, failure) from None

    @contextlib.contextmanager
    def _on_disk(self, text: str) -> Iterator[Path]:
        path = self._scratch / "piece.csv"
        try:
            path.write_bytes(text.encode())
            yield path
        finally:
            path.unlink(missing_ok=True)

    def _scan(self, path: Path, doubles: set[int], options: str) -> str:
        # Columns go by position, which keeps users' names out of the SQL.
        types = (f"c{j}: '{'DOUBLE' if j in doubles else 'VARCHAR'}'" for j in range(self._width))
        return (
            f"read_csv({file_literal(path)}, columns = {{{', '.join(types)}}}, {options}, "
            f"""delim = {literal(self._separator)}, quote = '"', escape = '"', """
            "auto_detect = false, strict_mode = true, compression = 'none', hive_partitioning = "
            f"false, max_line_size = {LONGEST_ROW}, buffer_size = {4 * LONGEST_ROW})"
        )

    def _rows(self, piece: Piece) -> Iterator[tuple[int, list[str]]]:
        """Yield the lines and cells of the rows that DuckDB returns for a piece."""
        tidied = piece._replace(text=piece.without_padding(self._separator))
        return (row for row in tidied.records(self._separator) if row[1] or self._width == 1)

    def _refuse_swallowed_rows(self, piece: Piece, n_rows: int) -> None:
        """Two stray quotes, such as ditto marks, make valid CSV of one cell with rows inside it."""
        if '"' not in piece.text or piece.text.count("\n") == n_rows:
            return
        lines = piece.text.split("\n")
        numeric = [
            j for c, j in zip(self._columns, self._positions, strict=True) if c.kind == "number"
        ]
        for line, cells in self._rows(piece):
            if any("\n" in cell for cell in cells):
                start = line - piece.first_line
                two = [text.split(self._separator) for text in lines[start : start + 2]]
                whole = all(len(row) == self._width for row in two)
                if whole and numeric and all(is_numeral(row[j]) for row in two for j in numeric):
                    raise ValueError(
                        f"{self._source.name}, line {line}: a stray quote takes in the rows below "
                        "it. Remove the quote"
                    )

    def _lines(self, piece: Piece, n_rows: int) -> Array:
        if piece.text.count("\n") == n_rows:
            return piece.first_line + np.arange(n_rows)
        return np.array([line for line, _ in self._rows(piece)], int)

    def _malformed(self, piece: Piece, failure: Exception) -> ValueError:
        name = self._source.name
        # DuckDB counts a row as one line, whatever line breaks its cells hold.
        number = re.search(r"on Line: (\d+)", str(failure))
        rows = itertools.islice(
            piece.records(self._separator), int(number[1]) - 1 if number else 0, None
        )
        line, cells = next(rows, (piece.first_line, []))
        if number is None:
            return ValueError(f"{name} cannot be read as CSV after line {line}: {reason(failure)}")
        if "Expected Number of Columns" in str(failure):
            advice = "Name every column, and put quotes around a cell that holds the separator"
            if len(cells) < self._width:
                advice = f"Complete or remove the line, which starts {cells[0]!r:.40}"
            problem = f"{counted(len(cells), 'cell')}, but the header has {self._width}. {advice}"
        else:
            problem = (
                "a quote is not closed, or the row is too long. Write a quote inside quotes as "
                f'"", and keep rows under {LONGEST_ROW:,} bytes'
            )
        return ValueError(f"{name}, line {line}: {problem}")


def _meanwhile(
    convert: Callable[[Piece], _Result], every: Iterable[Piece]
) -> Generator[tuple[Piece, _Result], None, None]:
    """Convert each piece while the next is read, but never while the caller has a result."""
    with ThreadPoolExecutor(1) as worker:
        pending = None
        for piece in every:
            if pending:
                yield pending[0], pending[1].result()
            pending = piece, worker.submit(convert, piece)
        if pending:
            yield pending[0], pending[1].result()


def _all_missing(batch: Batch) -> Array:
    missing = np.isnan(batch[0])
    for values in batch[1:]:
        if missing.any():
            missing &= np.isnan(values)
    return missing
