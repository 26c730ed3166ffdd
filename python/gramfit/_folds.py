"""Which fold each row goes to, where the rows come a chunk at a time."""

from __future__ import annotations

import functools
import itertools
from typing import NamedTuple

import numpy as np

from . import _core
from ._arrays import Array
from ._validation import Dataset
from .exceptions import BadValueError

#: Each fold holds cross-products of its own.
MOST_FOLDS = 1000
#: Shorter runs are copied together, since each reading has a cost of its own.
_SHORT_RUN = 4096


class Deal(NamedTuple):
    """Runs of consecutive rows, which go to the folds in turn."""

    n_folds: int
    #: The number of rows up to the end of each run.
    ends: Array
    #: The number of rows before the chunk in hand.
    first: int = 0
    #: Whether those numbers leave out the rows of weight zero.
    skips_weightless: bool = True

    @classmethod
    def evenly(cls, n_folds: int, n_rows: int, skips_weightless: bool) -> Deal:
        """Give each fold one run, as a fit in memory does."""
        sizes = n_rows // n_folds + (np.arange(n_folds) < n_rows % n_folds)
        return cls(n_folds, np.cumsum(sizes), 0, skips_weightless)

    @classmethod
    def endlessly(cls, n_folds: int) -> Deal:
        """Deal any number of rows: each run is one row, and an eighth of what its fold holds.

        So the folds are about even wherever the stream ends, and late chunks are read whole. Runs
        of a fixed length would also send all of a weekday, say, to one fold.
        """
        return cls(n_folds, _growing_ends(n_folds))

    def moments(self, data: Dataset, read: _core.Reader) -> list[_core.Moments]:
        """Return each fold's share of a chunk."""
        folds = [no_rows(data)] * self.n_folds
        try:
            for fold, runs in self._runs(data).items():
                pieces: list[slice] | list[Array] = [slice(run.start, run.stop) for run in runs]
                if len(runs) > 1 and sum(map(len, runs)) < _SHORT_RUN * len(runs):
                    pieces = [np.concatenate([np.arange(run.start, run.stop) for run in runs])]
                for rows in pieces:
                    folds[fold] += read(data.take(rows))
        except BadValueError:
            read(data.core)  # raises with the row's number in the chunk
            raise
        return folds

    def _runs(self, data: Dataset) -> dict[int, list[range]]:
        """Return the rows of each fold that has any."""
        length = data.x.n_rows
        counted = None
        if self.skips_weightless and data.weights is not None:
            counted = np.flatnonzero(data.weights)
        last = self.first + (length if counted is None else len(counted)) - 1
        begin, end = np.searchsorted(self.ends, [self.first, last], "right").tolist()
        cuts = self.ends[begin:end] - self.first
        edges = [0, *(cuts if counted is None else counted[cuts]).tolist(), length]
        runs: dict[int, list[range]] = {}
        for turn, (start, stop) in enumerate(itertools.pairwise(edges), begin):
            if start < stop:
                runs.setdefault(turn % self.n_folds, []).append(range(start, stop))
        return runs


@functools.lru_cache(maxsize=4)
def _growing_ends(n_folds: int) -> Array:
    lengths, held = [], 0
    while held * n_folds < 2**50:
        lengths.append(1 + held // 8)
        held += lengths[-1]
    return np.cumsum(np.repeat(lengths, n_folds))


def no_rows(data: Dataset) -> _core.Moments:
    """Return the moments of no rows, with the data's columns."""
    weightless = _core.Data(np.zeros(1), np.zeros((1, *data.y.shape[1:])), np.zeros(1), False)
    return _core.Moments.from_data(weightless, 1).select([-1] * data.x.schema.n_features)
