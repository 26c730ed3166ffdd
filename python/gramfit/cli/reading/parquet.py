"""A Parquet file, whose own types say which columns are numbers."""

import base64
import contextlib
import itertools
import json
import re
from collections.abc import Iterator, Sequence

import duckdb
import pyarrow as pa

from ..._data.frames import UNNAMED_INDEX
from .batch import Batch
from .columns import BadCell, Column, Rules, to_batch, vet, vet_rounding
from .database import FAILURES, file_literal, reason, streamed
from .names import Header
from .notation import Notation, is_gap_sql
from .source import Source

_TEXT = ("varchar", "enum", "uuid")
_NUMBERS = ("float", "double", "decimal", "boolean", "null")
#: Types that are not cast to double, which would hide float32's precision and round integers.
_KEPT = ("float", "bigint", "ubigint")


class ParquetFile:
    """Reads in place, or from a copy of a pipe, since the file's index is at its end."""

    def __init__(self, source: Source, rules: Rules, database: duckdb.DuckDBPyConnection) -> None:
        self._name, self._rules, self._database = source.name, rules, database
        self._path = source.path or source.copy(iter(lambda: source.stream.read(1 << 20), b""))
        file = file_literal(self._path)
        self._scan = f"read_parquet({file}, hive_partitioning = false)"
        try:
            table = database.sql(f"FROM {self._scan}")
            self._types = table.types
            self._length: int = table.count("*").fetchall()[0][0]
            self._names = names = _own_names(database, file)
            noted = dict(
                database.sql(f"SELECT key, value FROM parquet_kv_metadata({file})").fetchall()
            )
        except FAILURES as failure:
            raise self._damaged(failure) from None
        self._fields = dict(enumerate(_arrow_fields(noted.get(b"ARROW:schema", b""))))
        index, self._categoricals = _pandas_roles(noted.get(b"pandas", b""))
        unnamed = {j for j, name in enumerate(names) if re.fullmatch(UNNAMED_INDEX, name)}
        self.header = Header(
            ["" if j in unnamed else name for j, name in enumerate(names)],
            self._name,
            margins=unnamed,
            index={j for j, name in enumerate(names) if name in index},
        )
        self.notes: list[str] = []
        self.progress: float | None = 0.0

    def batches(
        self, columns: Sequence[Column], positions: Sequence[int], as_text: Sequence[int]
    ) -> Iterator[Batch]:
        """Yield the columns at these positions, and the text of some others."""
        pairs = list(zip(columns, positions, strict=True))
        values = [f"{self._sql(column, j)} AS value{j}" for column, j in pairs]
        for i, (column, j) in enumerate(pairs):
            if column.kind == "category":
                self._describe_levels(column, j)
            elif re.fullmatch(r"VARCHAR|DECIMAL\(\d+,0\)", str(self._types[j])):
                digits = Notation(self._rules.decimal).digits_sql(f"#{j + 1}::VARCHAR")
                values.append(f"{digits} AS digits{i}")
        values += [f"#{j + 1}::VARCHAR AS text{i}" for i, j in enumerate(as_text)]
        # Parquet has a null of its own, so text marks a gap only if the user says so.
        gaps = self._rules.gaps
        gaps = gaps._replace(in_text=gaps.given)
        texts = {i for i, j in enumerate(positions) if self._types[j].id in _TEXT}
        done = 0
        try:
            query = self._database.sql(f"SELECT {', '.join(values)} FROM {self._scan}")
            for cells in streamed(query, len(columns)):
                batch = to_batch(cells, done, columns, gaps, self._rules.decimal, texts)
                vet(batch, done, columns, self._rules)
                done += len(cells)
                self.progress = done / self._length
                yield batch
            vet_rounding(columns)
        except BadCell as bad:
            row, cell = bad.row, f"#{positions[bad.index] + 1}::VARCHAR"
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
        origin = _origin(self._fields.get(position))
        if is_span := origin.startswith(("duration", "pandas.period")):
            is_number = False  # a count of some unit, which another file may not share
        if is_text or is_number:
            column.settle("category" if is_text or self._is_categorical(position) else "number")
        if column.kind == "category" and (is_text or is_number or not column.inferred):
            return f"{cell}::VARCHAR"
        if is_text:
            return Notation(self._rules.decimal).value_sql(f"{cell}::VARCHAR", self._rules.gaps)
        if is_number:
            value = cell if stored.id in _KEPT else f"{cell}::DOUBLE"
            if self._rules.gaps.has_infinity:
                return f"if({is_gap_sql(f'{cell}::VARCHAR', self._rules.gaps)}, NULL, {value})"
            return value
        is_time = is_span or stored.id.startswith(("date", "time", "interval"))
        what = "dates or times" if is_time else stored
        raise ValueError(
            f"column {column.name!r} of {self._name} holds {what!s:.60}. Convert it to numbers, or "
            "name it in --exclude or --categorical"
        )

    def _is_categorical(self, position: int) -> bool:
        origin = _origin(self._fields.get(position))
        return origin.startswith("dictionary") or self._names[position] in self._categoricals

    def _describe_levels(self, column: Column, position: int) -> None:
        """Order a column's levels as the frame that was written would."""
        levels, field = column.levels, self._fields.get(position)
        if self._types[position].id not in _TEXT:
            return
        levels.is_text = True
        levels.trusted |= self._is_categorical(position)
        is_ordered = field is not None and getattr(field.type, "ordered", False)
        if is_ordered or self._names[position] in self._categoricals:
            levels.declared = list(dict.fromkeys([*levels.declared, *self._dictionary(position)]))

    def _dictionary(self, position: int) -> Iterator[str]:
        """Yield a column's levels in their stored order, which DuckDB does not tell."""
        from pyarrow import parquet

        names = [self._names[position]]
        with parquet.ParquetFile(self._path, read_dictionary=names, buffer_size=1 << 16) as file:
            for group in range(file.num_row_groups):
                for first in itertools.islice(file.iter_batches(1, [group], names), 1):
                    yield from first.column(0).dictionary.to_pylist()

    def _damaged(self, failure: Exception) -> ValueError:
        return ValueError(f"{self._name} cannot be read as Parquet: {reason(failure)}")


def _arrow_fields(noted: bytes) -> list[pa.Field]:
    """Return the types that the writer noted, if it did. Parquet's own show some as integers."""
    with contextlib.suppress(ValueError, OSError, pa.ArrowException):
        return list(pa.ipc.read_schema(pa.py_buffer(base64.b64decode(noted))))
    return []


def _origin(field: pa.Field | None) -> str:
    """Return the name of a column's type before it was written."""
    if field is None:
        return ""
    extension: str = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode()
    return extension or getattr(field.type, "extension_name", str(field.type))


def _pandas_roles(noted: bytes) -> tuple[list[object], list[object]]:
    """Return the columns that pandas noted as the index, and as categorical."""
    with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
        frame = json.loads(noted)
        kinds = {each["field_name"]: each["pandas_type"] for each in frame["columns"]}
        return list(frame["index_columns"]), [
            name for name in kinds if kinds[name] == "categorical"
        ]
    return [], []


def _own_names(database: duckdb.DuckDBPyConnection, file: str) -> list[str]:
    """Return the names as stored: a query renames those that differ only in case."""
    query = f"SELECT name, coalesce(num_children, 0) FROM parquet_schema({file})"
    names, nested = [], 0
    for name, children in database.sql(query).fetchall()[1:]:
        if nested:
            nested -= 1
        else:
            names.append(name)
        nested += children
    return names
