"""Which fold each row goes to, where the rows come a chunk at a time. The core has the rule."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from . import _core
from ._validation import Dataset

#: Each fold holds cross-products of its own.
MOST_FOLDS = 1000


class Folds(NamedTuple):
    """A search's folds, and a chunk's place among the rows. Only rows of positive weight count."""

    n_folds: int
    shuffle: bool
    first_row: int = 0
    #: Needed for consecutive folds alone.
    n_rows: int | None = None

    def moments(self, data: Dataset, reader: _core.Reader) -> list[_core.Moments]:
        """Return each fold's part of a chunk."""
        if not data.x.n_rows:
            return [no_rows(data)] * self.n_folds
        consecutive_rows = None if self.shuffle else self.n_rows
        return reader.read_folds(data.core, self.n_folds, self.first_row, consecutive_rows)


def no_rows(data: Dataset) -> _core.Moments:
    """Return the moments of no rows, with the data's columns."""
    weightless = _core.Data(np.zeros(1), np.zeros((1, *data.y.shape[1:])), np.zeros(1), False)
    return _core.Moments.from_data(weightless, 1).select([-1] * data.x.schema.n_features)
