"""A CSV file, with any separator.

There are two ways to read one. In place, DuckDB converts the numbers as it parses, which is the
faster way but stops at the first irregular row. The careful way takes over there: it gives DuckDB a
piece of decoded text at a time, converts the cells in SQL, and knows every row's line. It also
serves pipes, gzip and other encodings.

DuckDB is always strict. Its lenient modes lose rows after an unclosed quote without a word.
"""

import io
import itertools
import re
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

from ..._arrays import Array
from ..._layout import counted
from .columns import BadCell, Batch, Column, Rules, to_batch, vet
from .database import FAILURES, file_literal, literal, literals, reason, rows_in_batch
from .layout import find_layout, sniff_separator
from .names import Header
from .notation import TRUTHS, decimal_mark, holds_numbers, number_sql, truth_sql
from .request import Request
from .source import Source
from .text import LONGEST_ROW, Piece, pieces

_SAMPLED_VALUES = 2000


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
        self._separator = layout.separator
        self._width = len(layout.names)
        plain = not compressed and not rules.encoding and layout.header_line == 1
        self._path = source.path if plain and source.bytes_read != source.size else None
        self._mark = rules.decimal
        self._truths: set[int] = set()
        self._markers = {""}

        self.header = Header(layout.names, name)
        self.notes: list[str] = []
        if layout.has_preamble:
            self.notes.append(f"the table in {name} starts at line {layout.header_line}")
        self.progress: float | None = None
        self.lines: list[Array] = []

    def batches(self, columns: Sequence[Column], positions: Sequence[int]) -> Iterator[Batch]:
        """Yield the columns at these positions."""
        self._study(self._head, columns, positions)
        done = 0
        if self._suits_reading_in_place(columns):
            done, finished = yield from self._in_place(columns, positions)
            if finished:
                return
        n_empty = 0
        for piece in itertools.chain([self._head], self._pieces):
            if unsettled := [j for j, column in enumerate(columns) if column.kind is None]:
                self._study(
                    piece, [columns[j] for j in unsettled], [positions[j] for j in unsettled]
                )
            batch, empty = self._carefully(piece, columns, positions)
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

    def _study(self, piece: Piece, columns: Sequence[Column], positions: Sequence[int]) -> None:
        """Settle from some of a piece's cells which columns are numbers, and in what notation."""
        sample = self._query(piece, [f"c{j}" for j in positions])
        gaps, numerals = self._rules.gaps, []
        for column, position, cells in zip(columns, positions, sample.columns, strict=True):
            tally = Counter(filter(None, cells.to_numpy().tolist()))
            values: Counter[str] = Counter()
            for text, count in tally.most_common(max(_SAMPLED_VALUES // len(columns), 50)):
                if text.lower() in gaps.in_text:
                    self._markers.add(text)
                if (word := text.strip().lower()) not in gaps.in_numbers:
                    values[word] += count
            if not values:
                continue
            is_truth = 2 * sum(values.get(word, 0) for word in TRUTHS) > sum(values.values())
            column.settle("number" if is_truth or holds_numbers(values) else "category")
            if column.kind == "number" and is_truth:
                self._truths.add(position)
            elif column.kind == "number":
                numerals += list(values)
        self._mark = self._mark or decimal_mark(numerals)

    def _suits_reading_in_place(self, columns: Sequence[Column]) -> bool:
        doubtful = self._mark is None and self._separator == ";"
        settled = all(column.kind for column in columns)
        return bool(self._path) and settled and not doubtful and not self._request.wants_lines

    def _in_place(
        self, columns: Sequence[Column], positions: Sequence[int]
    ) -> Generator[Batch, None, tuple[int, bool]]:
        """Yield batches while they are regular. Return the rows done, and whether that was all."""
        assert self._path
        assert self._source.size
        numeric = {j for j, c in zip(positions, columns, strict=True) if c.kind == "number"}
        values = [
            truth_sql(f"c{j}", self._rules.gaps) if j in self._truths else f"c{j}"
            for j in positions
        ]
        # A model's own level may be spelt like a gap.
        markers = self._markers if all(c.inferred or c.kind == "number" for c in columns) else {""}
        options = f"header = true, nullstr = {literals(sorted(markers))}"
        if self._mark == ",":
            options += ", decimal_separator = ','"
        scan = self._scan(self._path, numeric - self._truths, options)
        expected = self._source.size * self._head.text.count("\n") / max(len(self._head.text), 1)
        done = 0
        try:
            query = self._database.sql(f"SELECT {', '.join(values)} FROM {scan}")
            for cells in query.to_arrow_reader(rows_in_batch(len(columns))):
                batch = to_batch(cells, columns, self._rules, self._rules.gaps.in_text)
                vet(batch, columns, self._rules)
                if self._rules.drop_missing and _all_missing(batch).any():
                    return done, False
                done += len(cells)
                self.progress = min(done / max(expected, 1), 1)
                yield batch
        except (BadCell, *FAILURES):
            return done, False
        return done, True

    def _carefully(
        self, piece: Piece, columns: Sequence[Column], positions: Sequence[int]
    ) -> tuple[Batch, Array]:
        """Return a piece's rows, and which of them are empty."""
        gaps = self._rules.gaps
        values = [
            f"c{j}"
            if column.kind == "category"
            else truth_sql(f"c{j}", gaps)
            if j in self._truths
            else number_sql(f"c{j}", gaps, self._mark, doubt_points=self._separator == ";")
            for column, j in zip(columns, positions, strict=True)
        ]
        every = ", ".join(f"c{j}" for j in range(self._width))
        is_empty = f"CASE WHEN trim(c0) <> '' THEN false ELSE trim(concat({every})) = '' END"
        table = self._query(piece, [*values, is_empty])
        cells = pa.record_batch([c.combine_chunks() for c in table.columns], table.column_names)
        empty = cells.column(len(columns)).to_numpy(zero_copy_only=False)
        batch = to_batch(cells, columns, self._rules, gaps.in_text)
        try:
            vet(batch, columns, self._rules, spared=empty)
        except BadCell as bad:
            line, texts = next(itertools.islice(self._rows(piece), bad.row, None))
            text = "".join(texts[positions[bad.index] :][:1])
            raise bad.refusal(f"{self._source.name}, line {line}", text) from None
        return batch, empty

    def _query(self, piece: Piece, values: Sequence[str]) -> pa.Table:
        path = self._scratch / "piece.csv"
        try:
            path.write_bytes(piece.without_padding(self._separator).encode())
            scan = self._scan(path, set(), "header = false")
            return self._database.sql(f"SELECT {', '.join(values)} FROM {scan}").to_arrow_table()
        except duckdb.InvalidInputException as failure:
            raise self._malformed(piece, failure) from None
        finally:
            path.unlink(missing_ok=True)

    def _scan(self, path: Path, doubles: set[int], options: str) -> str:
        # Columns go by position, which keeps users' names out of the SQL.
        types = (f"c{j}: '{'DOUBLE' if j in doubles else 'VARCHAR'}'" for j in range(self._width))
        return (
            f"read_csv({file_literal(path)}, columns = {{{', '.join(types)}}}, {options}, "
            f"""delim = {literal(self._separator)}, quote = '"', escape = '"', """
            "auto_detect = false, strict_mode = true, compression = 'none', hive_partitioning = "
            f"false, max_line_size = {LONGEST_ROW}, buffer_size = {2 * LONGEST_ROW})"
        )

    def _rows(self, piece: Piece) -> Iterator[tuple[int, list[str]]]:
        """Yield the lines and cells of the rows that DuckDB returns for a piece."""
        tidied = piece._replace(text=piece.without_padding(self._separator))
        return (row for row in tidied.records(self._separator) if row[1] or self._width == 1)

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
            advice = "Put quotes around any cell that holds the separator"
            if len(cells) < self._width:
                advice = f"Complete or remove the line, which starts {cells[0]!r:.40}"
            problem = f"{counted(len(cells), 'cell')}, but the header has {self._width}. {advice}"
        else:
            problem = (
                "a quote is not closed, or the row is too long. Write a quote inside quotes as "
                f'"", and keep rows under {LONGEST_ROW:,} bytes'
            )
        return ValueError(f"{name}, line {line}: {problem}")


def _all_missing(batch: Batch) -> Array:
    missing = np.isnan(batch[0])
    for values in batch[1:]:
        if missing.any():
            missing &= np.isnan(values)
    return missing
