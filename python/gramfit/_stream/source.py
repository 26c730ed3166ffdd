"""Reading a source of chunks: once for its moments, or again and again for gradient descent."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._core import inference
from .._data.dataset import read_as_fitted, read_chunk
from .._data.schema import Schema
from ..exceptions import locate
from .backlog import Backlog, joined, read_next
from .labelled import FoldAssignment, LabelledMoments

#: Beyond this many features, descent reads a source repeatedly rather than hold p × p.
MOST_FEATURES_FOR_MOMENTS = 2000

_SHAPE = "an iterable of (X, y) or (X, y, sample_weight), or a function that returns one"


class Progress:
    """A line on standard error that counts the rows read, and is wiped at the end."""

    def __init__(self, wanted: bool | None) -> None:
        terminal = sys.stderr is not None and sys.stderr.isatty()
        self._shown = terminal if wanted is None else wanted
        self._due = 0.0
        self._width = 0

    def update(self, passes: int, rows: int, chunks: int) -> None:
        """Redraw, at most ten times a second."""
        if self._shown and (now := time.monotonic()) >= self._due:
            self._due = now + 0.1
            prefix = f"pass {passes}: " if passes > 1 else ""
            self._draw(f"{prefix}{rows:,} rows in {chunks:,} chunk{'s' * (chunks > 1)}")

    def close(self) -> None:
        """Wipe the line."""
        if self._width:
            self._draw("", end="\r")

    def _draw(self, text: str, end: str = "") -> None:
        print(f"\r{text:<{self._width}}", end=end, file=sys.stderr, flush=True)
        self._width = max(self._width, len(text))


class Outline(NamedTuple):
    """The columns and the row counts of a source, without its moments."""

    schema: Schema
    flat: bool
    n_rows: int
    n_dropped: int


class Source:
    """A user's chunks. It keeps count, so that errors give a row's number in the whole stream."""

    def __init__(
        self, source: Any, missing: str, threads: int, owner: str, progress: bool | None
    ) -> None:
        if not callable(source) and (not isinstance(source, Iterable) or isinstance(source, str)):
            raise TypeError(f"source is a {type(source).__name__}; give {_SHAPE}")
        self.repeatable = callable(source) or isinstance(source, Sequence)
        self._open: Callable[[], Any] = source if callable(source) else lambda: source
        self._missing, self._threads, self._owner = missing, threads, owner
        self._progress = Progress(progress)
        self._reader = _core.Reader(threads)
        self._passes = self._rows = self._chunks = 0
        self._length: int | None = None
        self._checksums: dict[str, int] = {}
        #: The chunk in hand, while an error could be about it.
        self._reading: int | None = None

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """Add to an error the place in the stream of the chunk that caused it, and tidy up."""
        try:
            yield
        except ValueError as error:
            if self._reading is not None:
                locate(error, f"chunk {self._reading}", self._rows)
            raise
        finally:
            self._reader.close()
            self._progress.close()

    def _chunk_arguments(self) -> Iterator[tuple[Any, Any, Any]]:
        """Make one pass. The caller must report each chunk's length to `_advance`."""
        self._passes += 1
        self._rows = self._chunks = 0
        self._reading = None
        chunks = self._open()
        if not isinstance(chunks, Iterable):
            raise TypeError(f"source returned a {type(chunks).__name__}; give {_SHAPE}")
        for chunk in chunks:
            if not isinstance(chunk, tuple | list) or len(chunk) not in (2, 3):
                raise TypeError(
                    f"chunk {self._chunks} is a {type(chunk).__name__}; source must be {_SHAPE}"
                )
            self._reading = self._chunks
            yield chunk[0], chunk[1], chunk[2] if len(chunk) == 3 else None
            self._reading = None
            del chunk  # so that it can be freed while the next is made
        if self._length not in (None, self._rows):
            raise ValueError(
                f"source gave {self._length} rows on its first pass and {self._rows} on pass "
                f"{self._passes}; make it return a fresh iterator over the same rows each time"
            )
        if not self._chunks:
            raise ValueError("source gave no chunks; if it is an iterator, it may be used up")
        self._length = self._rows

    def _advance(self, rows: int) -> None:
        self._rows += rows
        self._chunks += 1
        self._progress.update(self._passes, self._rows, self._chunks)

    def read(
        self, folds: FoldAssignment | None, may_repeat: bool, check: Callable[[Schema], None]
    ) -> LabelledMoments | Outline:
        """Read every chunk for its moments; or, if it is wide and `may_repeat`, for its outline."""
        if folds and not folds.shuffle:
            folds = folds._replace(n_rows=self._count_rows())
        chunks = self._chunk_arguments()
        total: Backlog | None = None
        for chunk in chunks:
            if total is None and may_repeat and self.repeatable:
                first = self._outline(chunk, None)
                if first.schema.n_features > MOST_FEATURES_FOR_MOMENTS:
                    return self._survey(first, chunks)
                self._rows = self._chunks = 0
            if folds and total:
                folds = folds._replace(first_row=total.n_rows)
            part = read_next(
                total, chunk, self._missing, self._threads, self._owner, folds, self._reader
            )
            is_first, total = total is None, joined(total, part, self._threads)
            if is_first and total.n_rows:
                check(total.schema)
            self._advance(part.length)
            del chunk
        assert total is not None  # an empty source has raised
        return total.settled(self._threads)

    def _count_rows(self) -> int:
        """Make a pass to learn where consecutive folds end."""
        if not self.repeatable:
            raise ValueError(
                "shuffle=False must know the number of rows beforehand; give the chunks as a list, "
                "or as a function that returns them, so that they can be read twice"
            )
        outline = None
        for chunk in self._chunk_arguments():
            outline = self._outline(chunk, outline)
            del chunk
        return outline.n_rows if outline else 0

    def _outline(self, chunk: tuple[Any, Any, Any], so_far: Outline | None) -> Outline:
        known = so_far.schema if so_far and so_far.n_rows else None
        data = read_chunk(*chunk, self._missing, self._threads, known, self._owner, all_levels=True)
        schema = data.x.schema
        rows = data.n_weighted
        if known:
            schema = known.union(schema) if rows else known
        self._advance(data.x.n_rows)
        before = so_far or Outline(schema, data.y.ndim == 1, 0, 0)
        return Outline(schema, before.flat, before.n_rows + rows, before.n_dropped + data.n_dropped)

    def _survey(self, outline: Outline, chunks: Iterator[tuple[Any, Any, Any]]) -> Outline:
        for chunk in chunks:
            outline = self._outline(chunk, outline)
            del chunk
        return outline

    def datasets(self, schema: Schema) -> Iterator[_core.Data]:
        """Make one more pass, with every chunk encoded alike."""
        checksums = dict.fromkeys(("y", "X", "sample_weight"), 0)
        for chunk in self._chunk_arguments():
            data = read_as_fitted(*chunk, self._missing, self._threads, schema, self._owner)
            length = data.x.n_rows
            if length > data.n_dropped:
                yield data.core
            for name, cells in zip(checksums, (data.y, data.x.matrix, data.weights), strict=True):
                checksums[name] = (checksums[name] + _checksum(cells, length)) % 2**64
            self._advance(length)
            del chunk, data
        for name, checksum in checksums.items():
            if self._checksums.setdefault(name, checksum) != checksum:
                raise ValueError(
                    f"source gave other values of {name} on pass {self._passes} than before; make "
                    "it return the same rows each time, with any random generator seeded anew"
                )


def _checksum(cells: Any, n_rows: int) -> int:
    """Add up the bits of a matrix, which is exact in any order. None stands for weights of 1."""
    if cells is None:
        return n_rows * _checksum(np.ones(1), 1)
    if isinstance(cells, list):  # of columns, and of the codes of categories
        own = (each[0] if isinstance(each, tuple) else each for each in cells)
        return sum(_checksum(each, n_rows) for each in own)
    if isinstance(cells, tuple):
        cells = cells[-1]
    elif not isinstance(cells, np.ndarray):
        cells = inference.take([cells], np.arange(n_rows), 0, 1, 1)
    return int(np.asarray(cells, np.float64).view(np.uint64).sum())
