"""A command's inputs and outputs."""

import contextlib
import os
import stat
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from .._core import available_threads
from .reading.columns import Batch, Rules
from .reading.request import Request
from .reading.table import Table, Watcher
from .terminal import progress_bar, say


@contextlib.contextmanager
def reading(
    files: Sequence[str], request: Request, rules: Rules, threads: int | None, bar: bool = True
) -> Iterator[tuple[Table, Iterator[Batch]]]:
    """Give the table and its batches, with a progress bar, and then the reader's notes."""
    notes: list[str] = []
    with progress_bar(bar) as advance:
        watcher = Watcher(advance, notes.append)
        table = Table(files, request, rules, threads or available_threads(), watcher)
        with table.open() as batches:
            yield table, batches
    for note in notes:
        say("note", note)


def require_writable(output: Path, inputs: Sequence[str | Path]) -> None:
    """Refuse, before the work, an output that has no place or would replace an input."""
    if output.is_dir():
        raise ValueError(f"{output} is a folder. Give the name of a file to write")
    if not output.parent.is_dir():
        raise ValueError(f"there is no folder {output.parent} to write {output.name} in")
    if not output.exists():
        return
    written = output.stat()
    for each in inputs:
        with contextlib.suppress(FileNotFoundError):
            read = os.fstat(sys.stdin.fileno()) if each == "-" else os.stat(each)
            if stat.S_ISREG(read.st_mode) and os.path.samestat(read, written):
                raise ValueError(
                    f"{output} is an input, and will not be overwritten. Choose another name"
                )
