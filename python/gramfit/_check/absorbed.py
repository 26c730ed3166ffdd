"""A category of many levels, which is allowed for by demeaning and not by a column for each.

The rest of `check` sees data in which one indicator stands for it.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._data import Array, Floats
from .._data.dataset import Dataset
from .._data.schema import Categories

_MANY_LEVELS = 200


class Absorbed(NamedTuple):
    """The category, and the data with all of its indicators."""

    whole: Dataset
    codes: Array
    #: Its features in the whole data. The first of them is the one that stays.
    span: slice

    @staticmethod
    def split(data: Dataset) -> tuple[Dataset, Absorbed | None]:
        """Return the data with its largest category narrowed, if that is large."""
        schema, blocks = data.x.schema, data.x.matrix
        spans = schema.spans()
        plain = [
            j for j, c in schema.categories.items() if isinstance(c, Categories) and c.baseline
        ]
        column = max(plain, key=lambda j: spans[j].stop - spans[j].start, default=None)
        if column is None or spans[column].stop - spans[column].start < _MANY_LEVELS:
            return data, None
        own: Any = schema.categories[column]
        place = column - sum(span.start == span.stop for j, span in spans.items() if j < column)
        narrow: list[Any] = list(blocks)
        codes = narrow[place][0]
        narrow[place] = (codes == 1).astype(codes.dtype), 1, 1  # later levels join the baseline
        levels = own._replace(levels=own.levels[:2])
        x = data.x._replace(
            matrix=narrow, schema=schema._replace(categories={**schema.categories, column: levels})
        )
        core = _core.Data(narrow, data.y, data.weights, data.n_dropped > 0)
        return data._replace(core=core, x=x), Absorbed(data, codes, spans[column])

    def narrowed(self, values: Floats) -> Floats:
        """Return a value for each feature that stays. The category's is the greatest of its own."""
        own = np.fmax.reduce(values[self.span])
        return np.concatenate([values[: self.span.start], [own], values[self.span.stop :]])


class LevelMeans:
    """Weighted means by level, over the first of some rows, less the mean over all of those."""

    def __init__(self, codes: Array, root_weights: Floats, kept: int) -> None:
        self._codes = np.unique(codes, return_inverse=True)[1]
        self._roots, self._kept = root_weights, kept
        totals = self._sums(root_weights)
        self._total = totals.sum()
        #: A row of a level that has none among the first gets no mean of its own.
        self._known = (totals > 0)[self._codes]
        self._totals = np.where(totals > 0, totals, self._total)[self._codes]
        #: The parameters that the means take, besides an intercept.
        self.count = int(np.count_nonzero(totals)) - 1
        self.leverage: Floats = root_weights**2 * (1 / self._totals - 1 / self._total)

    def _sums(self, weighted: Floats) -> Array:
        codes, terms = self._codes[: self._kept], (self._roots * weighted)[: self._kept]
        return np.bincount(codes, terms, self._codes.max() + 1)

    def project(self, weighted: Floats) -> Floats:
        """Return the means for each row. Both they and the columns are times the root weights."""
        if weighted.ndim == 2:
            return np.column_stack([self.project(column) for column in weighted.T])
        sums = self._sums(weighted)
        means = sums[self._codes] / self._totals - sums.sum() / self._total
        projected: Floats = self._roots * self._known * means
        return projected

    def between_neighbours(self) -> Floats:
        """Return the hat matrix's entry for each of the first rows and the next."""
        first, second = slice(self._kept - 1), slice(1, self._kept)
        same = self._codes[first] == self._codes[second]
        shared: Floats = same / self._totals[first] - 1 / self._total
        return self._roots[first] * self._roots[second] * shared
