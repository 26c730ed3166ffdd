"""DuckDB, set up to stream local files and to do nothing else."""

import glob
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import duckdb
import pyarrow as pa

# Each reader holds buffers of its own, so memory would otherwise grow with the machine.
_MOST_THREADS = 4
_CELLS_IN_BATCH = 1_000_000
#: In bytes: room for DuckDB to read on while Python is busy.
READ_AHEAD = 20_000_000

NAN, INFINITY = "'nan'::DOUBLE", "'inf'::DOUBLE"

#: An error in the middle of a stream comes through Arrow, as an OSError.
FAILURES = (duckdb.Error, OSError)


def connect(threads: int) -> duckdb.DuckDBPyConnection:
    """Return a connection that cannot load the extensions which reach a network."""
    database = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "temp_directory": "",
            "threads": min(threads, _MOST_THREADS),
            # Reading ahead and caching take memory in proportion to the file.
            "read_ahead_depth": 0,
            "enable_external_file_cache": False,
        }
    )
    database.execute(
        "SET disable_parquet_prefetching = true; SET enable_progress_bar = false; "
        f"SET streaming_buffer_size = '{READ_AHEAD}B'"
    )
    return database


def streamed(query: duckdb.DuckDBPyRelation, n_columns: int) -> Iterator[pa.RecordBatch]:
    """Yield a query's rows. Each batch has a cost in Python, so short ones are joined."""
    length = 2048 * min(max(_CELLS_IN_BATCH // (2048 * n_columns), 1), 64)
    parts: list[pa.RecordBatch] = []
    for part in query.to_arrow_reader(length):
        parts.append(part)
        if 2 * sum(map(len, parts)) >= length:
            joined, parts = pa.concat_batches(parts) if parts[1:] else part, []
            yield joined
    if parts:
        yield pa.concat_batches(parts)


def literal(text: str) -> str:
    """Return text as an SQL constant."""
    return "'" + text.replace("'", "''") + "'"


def literals(texts: Iterable[str]) -> str:
    """Return texts as an SQL list."""
    return f"[{', '.join(map(literal, texts))}]"


def file_literal(path: Path) -> str:
    """Return a constant that DuckDB cannot take for a URL or a pattern."""
    return literal(glob.escape(str(path.absolute())))


def reason(failure: Exception) -> str:
    """Return the gist of one of DuckDB's long messages; or raise, if the file is not at fault."""
    gist = str(failure).partition("\n")[0]
    if re.search("Out of Memory|bad_alloc", gist):
        raise MemoryError("Allow the command more, or read fewer columns") from None
    return gist.split("Error: ")[-1][:200]
