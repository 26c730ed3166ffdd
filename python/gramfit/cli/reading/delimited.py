"""A CSV file, with any separator: one query gives every row, and the same checks apply to each."""

from collections.abc import Callable, Iterator, Sequence

import duckdb
import numpy as np
import pyarrow as pa

from ..._data import Array
from ..._output.layout import counted
from .batch import Batch, has_long_numbers
from .columns import BadCell, Column, Rules, to_batch, vet, vet_rounding
from .dialect import Record
from .names import Header
from .quotes import holds_rows, stray_quote
from .request import Request
from .scan import Scan
from .source import Source
from .style import Style

_FEWEST_SAMPLED_ROWS = 50


class DelimitedFile:
    """Opening one finds its header. If the request asks for them, `lines` has each row's line."""

    def __init__(
        self, source: Source, rules: Rules, database: duckdb.DuckDBPyConnection, request: Request
    ) -> None:
        self._name, self._rules, self._request = source.name, rules, request
        self._scan = Scan(source, database, request.landmarks, rules.separator, rules.encoding)
        layout = self._scan.layout
        self._separator = layout.dialect.separator
        self._style = Style(rules, self._separator)
        #: The columns to read, by their positions.
        self._columns: dict[int, Column] = {}
        self._as_text: Sequence[int] = ()

        self.header = Header(layout.names, self._name, layout.margins)
        self.notes: list[str] = []
        if layout.has_preamble:
            self.notes.append(f"the table in {self._name} starts at line {layout.header.line}")
        if layout.has_row_names:
            self.notes.append(
                f"the header of {self._name} is one cell short, so its first column is taken for "
                "row names and left out"
            )
        self.progress: float | None = None
        self.lines: Array | None = None

    def batches(
        self, columns: Sequence[Column], positions: Sequence[int], as_text: Sequence[int]
    ) -> Iterator[Batch]:
        """Yield the columns at these positions, and the text of some others."""
        self._as_text = as_text
        self._columns = dict(zip(positions, columns, strict=True))
        self._study()
        try:
            yield from self._batches(columns)
        except BadCell as bad:
            line, text = self._record(bad.row)
            cell = "".join(self._scan.layout.dialect.split(text)[positions[bad.index] :][:1])
            raise bad.refusal(f"{self._name}, line {line}", cell.strip()) from None

    def _batches(self, columns: Sequence[Column]) -> Iterator[Batch]:
        done, empty_rows, broken_rows = 0, [], []
        for cells in self._scan.select(self._values, self._accept):
            if len(broken := _rows_with_line_breaks(cells)):
                broken_rows.append(done + broken)
                self._refuse_hidden_rows(broken_rows[-1], cells["broken"].drop_null())
            is_empty = cells["is_empty"].to_numpy(zero_copy_only=False)
            batch = to_batch(cells, done, columns, self._rules.gaps, self._style.mark)
            vet(batch, done, columns, self._rules, spared=is_empty if is_empty.any() else None)
            if is_empty.any() and not self._request.keeps_empty_rows:
                empty_rows.append(done + np.flatnonzero(is_empty))
                batch = batch.take(~is_empty)
            done += len(cells)
            self.progress = self._scan.fraction(done)
            if batch.n_rows:
                yield batch
        vet_rounding(columns)
        if n_empty := sum(map(len, empty_rows)):
            self.notes.append(f"passed over {counted(n_empty, 'empty row')} in {self._name}")
        if broken_rows:  # stray quotes may have swallowed rows too malformed to recognise
            count = counted(sum(map(len, broken_rows)), "row")
            self.notes.append(
                f"cells in quotes span several lines in {count} of {self._name}, first at line "
                f"{self._record(broken_rows[0][0]).line}"
            )
        if self._request.wants_lines:
            lines = np.fromiter((record.line for record in self._scan.records()), int)
            self.lines = np.delete(lines, np.concatenate(empty_rows)) if empty_rows else lines

    def _study(self) -> None:
        """Learn each column's kind and notation from the first rows, or from its first values."""
        scan, style = self._scan, self._style
        scan.prepare()
        style.has_false_numerals = scan.survey.has_false_numerals

        def texts(positions: Sequence[int]) -> Callable[[], list[str]]:
            return lambda: [f"c{j}" for j in positions]

        limit = max(scan.n_sampled, _FEWEST_SAMPLED_ROWS)
        if sample := list(scan.select(texts(list(self._columns)), limit=limit)):
            style.study(pa.concat_batches(sample), self._columns)
        if unsettled := self._unsettled():
            for cells in scan.select(texts(list(unsettled))):
                style.study(cells, unsettled)
                if not (unsettled := self._unsettled()):
                    break
        for column in self._unsettled().values():
            if column.levels.gap_is_level:
                column.settle("category")
        scan.decimal_mark = style.mark or "."
        scan.doubles = {j for j, column in self._columns.items() if style.is_plain(column, j)}
        scan.doubles.difference_update(self._as_text)

    def _unsettled(self) -> dict[int, Column]:
        return {j: column for j, column in self._columns.items() if column.kind is None}

    def _text_positions(self) -> list[int]:
        return [j for j in range(self._scan.width) if j not in self._scan.doubles]

    def _values(self) -> list[str]:
        """Return what `to_batch` takes, and then what the checks of whole rows need."""
        style, plain = self._style, self._scan.doubles
        values = [f"c{j}" if j in plain else style.sql(c, j) for j, c in self._columns.items()]
        for i, j in enumerate(self._columns):
            if j in style.long_numbers:
                values.append(f"{style.digits_sql(j)} AS digits{i}")
        values += [f"c{j} AS text{i}" for i, j in enumerate(self._as_text)]
        texts = ", ".join(f"c{j}" for j in self._text_positions())
        # A row of plain numbers is not empty.
        is_empty = f"CASE WHEN trim(c0) <> '' THEN false ELSE trim(concat({texts})) = '' END"
        values.append(f"{'false' if plain else is_empty} AS is_empty")
        if texts and self._scan.survey.has_opaque_cells:
            values.append(f"if(contains(concat({texts}), chr(10)), [{texts}], NULL) AS broken")
        return values

    def _accept(self, cells: pa.RecordBatch) -> bool:
        """Tell whether the query suits these rows. If not, change it."""
        scan, style = self._scan, self._style
        if scan.parallel and len(_rows_with_line_breaks(cells)):
            scan.parallel = False
            return False
        numeric = {j: i for i, (j, c) in enumerate(self._columns.items()) if c.kind == "number"}
        others = (cells.column(i) for j, i in numeric.items() if j not in style.long_numbers)
        if any(has_long_numbers(values.to_numpy()) for values in others):
            # Every column at once, so that a file is read again only once.
            style.long_numbers, scan.doubles = set(numeric), set()
            return False
        return True

    def _refuse_hidden_rows(self, rows: Array, cells: pa.ListArray) -> None:
        tests = {j: self._style.value_test(column) for j, column in self._columns.items()}
        positions = self._text_positions()
        for row, texts in zip(rows, cells.to_pylist(), strict=True):
            for j, text in zip(positions, texts, strict=True):
                if "\n" in text and holds_rows(text, j, self._scan.width, self._separator, tests):
                    raise stray_quote(self._name, self._record(row).line)

    def _record(self, row: int) -> Record:
        return next(self._scan.records(row))


def _rows_with_line_breaks(cells: pa.RecordBatch) -> Array:
    if "broken" not in cells.schema.names or cells["broken"].null_count == len(cells):
        return np.empty(0, int)
    return np.flatnonzero(cells["broken"].is_valid().to_numpy(zero_copy_only=False))
