"""A Parquet file, whose own types say which columns are numbers."""

import base64
import contextlib
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import duckdb
import pyarrow as pa

from .columns import BadCell, Batch, Column, Rules, to_batch, vet
from .database import FAILURES, file_literal, reason, streamed
from .names import Header
from .notation import Gaps, number_sql
from .source import Source

_TEXT = ("varchar", "enum", "uuid")
_NUMBERS = ("float", "double", "decimal", "boolean", "null")


class ParquetFile:
    """Reads in place, or from a copy of a pipe, since the file's index is at its end."""

    def __init__(
        self, source: Source, rules: Rules, database: duckdb.DuckDBPyConnection, scratch: Path
    ) -> None:
        self._name, self._rules, self._database = source.name, rules, database
        if (path := source.path) is None:
            with (path := scratch / "piped.parquet").open("wb") as copy:
                shutil.copyfileobj(source, copy)
        self._scan = f"read_parquet({file_literal(path)}, hive_partitioning = false)"
        try:
            table = database.sql(f"FROM {self._scan}")
            self._types = table.types
            self._length: int = table.count("*").fetchall()[0][0]
            names = _own_names(database, path)
            self._origins = dict(enumerate(_arrow_types(database, path)))
        except FAILURES as failure:
            raise self._damaged(failure) from None
        # pandas stores a frame's unnamed row labels as a column.
        self.header = Header(
            ["" if n.startswith("__index_level_") else n for n in names], self._name
        )
        self.notes: list[str] = []
        self.progress: float | None = 0.0

    def batches(self, columns: Sequence[Column], positions: Sequence[int]) -> Iterator[Batch]:
        """Yield the columns at these positions."""
        values = ", ".join(map(self._sql, columns, positions))
        # Parquet has a null of its own, so text marks a gap only if the user says so.
        text_gaps = () if self._rules.gaps == Gaps() else self._rules.gaps.in_text
        done = 0
        try:
            query = self._database.sql(f"SELECT {values} FROM {self._scan}")
            for cells in streamed(query, len(columns)):
                batch = to_batch(cells, columns, self._rules, text_gaps)
                vet(batch, columns, self._rules)
                done += len(cells)
                self.progress = done / self._length
                yield batch
        except BadCell as bad:
            row, cell = done + bad.row, f"#{positions[bad.index] + 1}::VARCHAR"
            found = self._database.sql(f"SELECT {cell} FROM {self._scan} LIMIT 1 OFFSET {row}")
            raise bad.refusal(
                f"{self._name}, row {row + 1}", found.fetchall()[0][0] or ""
            ) from None
        except FAILURES as failure:
            raise self._damaged(failure) from None

    def _sql(self, column: Column, position: int) -> str:
        cell, stored = f"#{position + 1}", self._types[position]
        is_text = stored.id in _TEXT
        is_number = stored.id in _NUMBERS or stored.id.endswith(("int", "integer"))
        origin = self._origins.get(position, "")
        if is_span := origin.startswith(("duration", "pandas.period")):
            is_number = False  # a count of some unit, which another file may not share
        if is_text or is_number:
            column.settle("category" if is_text or origin.startswith("dictionary") else "number")
        if column.kind == "category" and (is_text or is_number or not column.inferred):
            return f"{cell}::VARCHAR"
        if is_text:
            return number_sql(f"{cell}::VARCHAR", self._rules.gaps, self._rules.decimal)
        if is_number:
            return f"{cell}::DOUBLE"
        is_time = is_span or stored.id.startswith(("date", "time", "interval"))
        what = "dates or times" if is_time else stored
        raise ValueError(
            f"column {column.name!r} of {self._name} holds {what!s:.60}. Convert it to numbers, or "
            "name it in --exclude or --categorical"
        )

    def _damaged(self, failure: Exception) -> ValueError:
        return ValueError(f"{self._name} cannot be read as Parquet: {reason(failure)}")


def _arrow_types(database: duckdb.DuckDBPyConnection, path: Path) -> list[str]:
    """Return the types that the writer noted, if it did. Parquet's own show some as integers."""
    query = (
        f"SELECT value FROM parquet_kv_metadata({file_literal(path)}) WHERE key = 'ARROW:schema'"
    )
    for (noted,) in database.sql(query).fetchall():
        with contextlib.suppress(ValueError, OSError, pa.ArrowException):
            schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(noted)))
            return [
                (field.metadata or {}).get(b"ARROW:extension:name", b"").decode()
                or getattr(field.type, "extension_name", str(field.type))
                for field in schema
            ]
    return []


def _own_names(database: duckdb.DuckDBPyConnection, path: Path) -> list[str]:
    """Return the names as stored: a query renames those that differ only in case."""
    query = f"SELECT name, coalesce(num_children, 0) FROM parquet_schema({file_literal(path)})"
    names, nested = [], 0
    for name, children in database.sql(query).fetchall()[1:]:
        if nested:
            nested -= 1
        else:
            names.append(name)
        nested += children
    return names
