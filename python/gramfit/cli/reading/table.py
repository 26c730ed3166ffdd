"""Several files as one table."""

import contextlib
import os
import re
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np
import pyarrow as pa

from ..._data import Array
from ..._data.schema import repeated
from ..._output.layout import listed
from .batch import Batch
from .columns import Column, Rules
from .database import connect, reason
from .delimited import DelimitedFile
from .ids import as_ids, refuse_lookalikes, tidied
from .names import Header
from .parquet import ParquetFile
from .request import Regression, Request
from .source import Source, require_local
from .totals import refusing_totals

_WORKBOOKS = rb"PK\x03\x04|\xd0\xcf\x11\xe0"
_ARCHIVES = rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd"


class Watcher(NamedTuple):
    """Who to tell how the reading goes."""

    #: Takes the rows so far, and the fraction of the input if that is known.
    advance: Callable[[int, float | None], None]
    note: Callable[[str], None]


class Table:
    """Reads the files once, in order. `columns` is set from the first batch on."""

    def __init__(
        self, files: Sequence[str], request: Request, rules: Rules, threads: int, watcher: Watcher
    ) -> None:
        for file in files:
            require_local(file)
        if twice := repeated([os.path.realpath(file) for file in files]):
            watcher.note(f"{Path(twice).name} is given twice, so its rows count twice")
        self._files, self._request, self._rules = files, request, rules
        self._threads, self._watcher = threads, watcher
        self.columns: list[Column] = []
        #: The names of `Batch.texts`.
        self.text_names: list[str] = []
        self._gaps = rules.gaps.in_text
        self.n_rows = 0
        self._n_gaps: Counter[str] = Counter()
        #: Each row's line in a text file, if the request asks for them.
        self.lines: Array | None = None

    @contextlib.contextmanager
    def open(self) -> Iterator[Iterator[Batch]]:
        """Give the batches, and clear away any temporary file afterwards."""
        try:
            with (
                connect(self._threads) as database,
                contextlib.closing(self._batches(database)) as batches,
            ):
                yield batches
        except duckdb.Error as failure:
            raise ValueError(f"DuckDB failed: {reason(failure)}") from None

    def to_arrow(self, batches: Sequence[Batch]) -> pa.RecordBatch:
        """Join batches into a frame."""
        frame = pa.record_batch(
            [column.to_arrow(batches, i) for i, column in enumerate(self.columns)],
            [column.name for column in self.columns],
        )
        for name in self._request.removed if isinstance(self._request, Regression) else ():
            frame = frame.append_column(name, pa.nulls(len(frame)))  # for the formula to find
        return frame

    def name_of(self, role: str) -> str | None:
        """Return the name of the target's or the weights' column."""
        return next((column.name for column in self.columns if column.role == role), None)

    def with_ids(self, batches: Sequence[Batch], names: Sequence[str]) -> pa.RecordBatch:
        """Join batches into a frame that also has some columns of ids."""
        self._require_rows(batches)
        frame = self.to_arrow(batches)
        for name in dict.fromkeys(names):
            if name not in frame.schema.names:
                ids = as_ids(self.id_text(batches, name))
                if isinstance(self._request, Regression) and not self._request.trusts(name):
                    refuse_lookalikes(name, ids)
                frame = frame.append_column(name, ids)
        return frame

    def id_text(self, batches: Sequence[Batch], name: str) -> pa.Array:
        """Join one of the `text_names`, with nulls for its gaps."""
        place = self.text_names.index(name)
        return tidied(pa.concat_arrays([batch.texts[place] for batch in batches]), self._gaps)

    def _require_rows(self, batches: Sequence[Batch]) -> None:
        if not batches:
            raise ValueError(f"there are no rows below the header in {listed(self._files)}")

    def to_arguments(
        self, batches: Sequence[Batch], named_target: bool = False
    ) -> tuple[pa.RecordBatch, Any, pa.Array | None]:
        """Join a regression's batches into X, y and the weights."""
        self._require_rows(batches)
        frame = self.to_arrow(batches)
        weighted = self.columns[-1].role == "weights"
        target = len(self.columns) - 1 - weighted
        y = frame.select([target]) if named_target else frame.column(target)
        return frame.select(range(target)), y, frame.column(target + 1) if weighted else None

    def _batches(self, database: duckdb.DuckDBPyConnection) -> Generator[Batch, None, None]:
        for done, argument in enumerate(self._files):
            with Source(argument) as source:
                file = self._reader(source, database)
                columns, positions = self._match(file.header, source.name)
                self.text_names = self.text_names or self._request.as_text(file.header, columns)
                batches = file.batches(
                    columns, positions, [*map(file.header.find, self.text_names)]
                )
                self._gaps = (
                    self._rules.gaps.in_text
                    if isinstance(file, DelimitedFile)
                    else self._rules.gaps.given
                )
                if isinstance(file, DelimitedFile) and isinstance(self._request, Regression):
                    batches = refusing_totals(batches, self.columns, source.name)
                for batch in batches:
                    self._count(batch)
                    fraction = file.progress and (done + file.progress) / len(self._files)
                    self._watcher.advance(self.n_rows, fraction)
                    yield batch
                for note in file.notes:
                    self._watcher.note(note)
                if isinstance(file, DelimitedFile):
                    self.lines = file.lines
        self._report_gaps()

    def _count(self, batch: Batch) -> None:
        self.n_rows += batch.n_rows
        if self._rules.drop_missing and isinstance(self._request, Regression):
            for column, values in zip(self.columns, batch.values, strict=True):
                self._n_gaps[column.name] += int(np.count_nonzero(np.isnan(values)))

    def _report_gaps(self) -> None:
        """Name the columns that cost rows, the worst first."""
        gaps = (+self._n_gaps).most_common()
        if empty := [repr(name) for name, count in gaps if count == self.n_rows]:
            raise ValueError(
                f"no row has a value for {listed(empty)}, so none is left. Use --exclude, or "
                "fill in the column"
            )
        if gaps:
            counts = listed([f"{count:,} in {name!r}" for name, count in gaps], most=5)
            self._watcher.note(f"values are missing: {counts}")

    def _reader(
        self, source: Source, database: duckdb.DuckDBPyConnection
    ) -> DelimitedFile | ParquetFile:
        if re.match(_WORKBOOKS, source.start):
            raise ValueError(f"{source.name} is a workbook or a zip archive. Save the table as CSV")
        if re.match(_ARCHIVES, source.start):
            raise ValueError(f"{source.name} is compressed, but not by gzip. Unpack it into a pipe")
        # Every Parquet file goes on with a binary header, which a column named PAR1 does not.
        if re.match(rb"PAR1[\0-\x08\x0e-\x1f]", source.start):
            return ParquetFile(source, self._rules, database)
        return DelimitedFile(source, self._rules, database, self._request)

    def _match(self, header: Header, file: str) -> tuple[list[Column], list[int]]:
        self.columns = self.columns or self._request.columns(header)
        positions = [header.find(column.name) for column in self.columns]
        if len(set(positions)) < len(positions):
            names = [
                repr(c.name)
                for c, j in zip(self.columns, positions, strict=True)
                if positions.count(j) > 1
            ]
            raise ValueError(f"{file} has one column for {listed(names)}. Add the one it lacks")
        for position in self._request.unused(header, positions):
            name = header.names[position]
            if position in header.index:
                self._watcher.note(
                    f"{name!r} is the stored index of {file}, so it is left out. To use it, name "
                    "it in --features"
                )
                continue
            if name:
                raise ValueError(
                    f"{file} has a column {name!r}, which the first file lacks. Name it in "
                    "--exclude, or choose the columns with --features"
                )
            self._watcher.note(f"column {position + 1} of {file} has no name, so it is left out")
        return self.columns, positions
