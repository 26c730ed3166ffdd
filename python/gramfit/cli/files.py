"""A command's inputs and outputs."""

import contextlib
import io
import os
import stat
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from .._core import available_threads
from .reading.batch import Batch
from .reading.columns import Rules
from .reading.request import Request
from .reading.table import Table, Watcher
from .terminal import progress_bar, say

#: For work that holds the rows in memory, at eight bytes a cell.
MOST_CELLS = 500_000_000


@contextlib.contextmanager
def reading(
    files: Sequence[str], request: Request, rules: Rules, threads: int | None, bar: bool = True
) -> Iterator[tuple[Table, Iterator[Batch]]]:
    """Give the table and its batches, with a progress bar, and then the reader's notes."""
    _require_separate_stdout(files)
    notes: list[str] = []
    with progress_bar(bar) as advance:
        watcher = Watcher(advance, notes.append)
        table = Table(files, request, rules, threads or available_threads(), watcher)
        with table.open() as batches:
            yield table, batches
    for note in notes:
        say("note", note)


def every_batch(table: Table, batches: Iterable[Batch], holder: str) -> list[Batch]:
    """Read all the rows, for some work that needs them in memory."""
    held = []
    for batch in batches:
        held.append(batch)
        if table.n_rows * (len(batch.values) + len(batch.texts)) > MOST_CELLS:
            raise ValueError(
                f"{holder} holds its data in memory, and takes at most {MOST_CELLS:,} cells. "
                "Give it a sample of the rows, or fewer --features"
            )
    return held


def require_writable(output: Path, inputs: Sequence[str | Path]) -> None:
    """Refuse, before the work, an output that has no place or would replace an input."""
    if output.is_dir():
        raise ValueError(f"{output} is a folder. Give the name of a file to write")
    if not output.parent.is_dir():
        raise ValueError(f"there is no folder {output.parent} to write {output.name} in")
    if output.exists():
        if not os.access(output, os.W_OK):
            raise ValueError(f"{output} is read-only. Choose another name")
        _require_apart(output.stat(), str(output), inputs)


def _require_separate_stdout(inputs: Sequence[str | Path]) -> None:
    """Refuse to add to an input, as `>> FILE` would."""
    with contextlib.suppress(io.UnsupportedOperation):
        _require_apart(os.fstat(sys.stdout.fileno()), "standard output", inputs)


def _require_apart(written: os.stat_result, name: str, inputs: Sequence[str | Path]) -> None:
    for each in inputs:
        with contextlib.suppress(OSError):
            read = os.fstat(sys.stdin.fileno()) if each == "-" else os.stat(each)
            if stat.S_ISREG(read.st_mode) and os.path.samestat(read, written):
                raise ValueError(
                    f"{name} is an input, and will not be overwritten. Choose another name"
                )
