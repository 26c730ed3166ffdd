"""Whether a model's moments would give away a row of its data.

A column's cross-products are sums of the rows, each times its value in that column. If the column
is zero in all rows but one, they are that row. The same holds for a column less a constant, and
for the difference of two columns. Counts of rows are not known, only weights, so a set of rows is
taken for too few if it weighs no more than two of the heaviest.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from .. import _core
from .._data import Array, Floats
from .._data.schema import Schema
from .._stream.repeats import LEAST_ROWS, MOST_FEATURES, Repeats

#: Sums that agree to this relative tolerance are equal but for rounding.
_ROUNDING = 1e-12
_FEW = "fewer than three rows"


def objection(moments: _core.Moments, schema: Schema, repeats: Repeats | None) -> str | None:
    """Return why these moments should not be saved unasked, if there is a reason."""
    if moments.features > MOST_FEATURES:
        return f"those of {moments.features:,} columns would make a large file"
    if moments.rows <= moments.features + 1:
        cause: str | None = "there are no more rows than columns"
    else:
        cause = next(_Sums(moments, schema, repeats).small_sets(), None)
    return cause and f"they could reveal a row, since {cause}"


class _Sums:
    """The moments of [X y] as arrays, with an indicator for every level."""

    def __init__(self, moments: _core.Moments, schema: Schema, repeats: Repeats | None) -> None:
        if runs := schema.baseline_runs():
            moments = moments.with_baselines(runs)
        self._schema = schema.encoded(all_levels=True)
        self._repeats = repeats or Repeats({}, _heaviest_possible(moments))
        self._limit = (LEAST_ROWS - 1) * self._repeats.heaviest * (1 + 1e-6)

        record, p, k = moments.record(), moments.features, moments.targets
        self._weight, self._means = moments.weight, moments.means
        triangle, xy, yy = np.split(record["high"][1 + p + k :], [p * (p + 1) // 2, -k])
        self._cross = np.zeros((p + k, p))
        self._cross[np.tril_indices(p)] = triangle
        self._cross[p:] = xy.reshape(k, p)
        self._squares = np.append(np.diag(self._cross), yy)

    def small_sets(self) -> Iterator[str]:
        """Describe each set of too few rows that the cross-products single out."""
        features = list(self._schema.features())
        is_level = np.zeros(len(self._means), bool)
        is_level[: len(features)] = [level is not None for _, level in features]
        ones = self._weight * self._means
        for i in np.flatnonzero(is_level & (ones <= self._limit)):
            yield f"the level {self._name(i)} may have {_FEW}"

        tolerance = _ROUNDING * np.abs(ones)
        binary = is_level | (np.abs(self._squares - ones * (1 - self._means)) <= tolerance)
        unusual = binary & self._splits_off_few(ones)
        places = {j: i for i, (j, _) in enumerate(features)}
        for column, values in self._repeats.values.items():
            place = places.get(column, column - self._schema.n_columns + len(features))
            unusual[place] |= any(self._seldom_leaves(place, value) for value in values)
        for i in np.flatnonzero(unusual):
            yield f"{self._name(i)} may differ from its usual value in {_FEW}"

        both = self._cross + np.outer(ones, self._means[: len(features)])
        apart = ones[:, None] + ones[: len(features)] - 2 * both
        pairs = np.tril(np.outer(binary, binary[: len(features)]), -1)
        for i, j in np.argwhere(pairs & self._splits_off_few(apart)):
            yield f"{self._name(j)} and {self._name(i)} together may single out {_FEW}"

    def _splits_off_few(self, weights: Floats) -> Array:
        """Tell for each weight of some rows whether they, or the others, are too few."""
        lighter = np.minimum(weights, self._weight - weights)
        return (lighter > _ROUNDING * self._weight) & (lighter <= self._limit)

    def _seldom_leaves(self, column: int, usual: float) -> bool:
        """By Cauchy-Schwarz, the rows that differ from `usual` weigh at least sum² / squares."""
        if self._squares[column] == 0:
            return False
        shift = abs(self._means[column] - usual) - np.spacing(abs(usual))
        total = self._weight * max(shift, 0)
        return bool(total**2 <= self._limit * (self._squares[column] + total * shift))

    def _name(self, i: np.intp) -> str:
        target = int(i) - self._schema.n_features
        if target >= 0:
            return repr(self._schema.targets[target]) if self._schema.targets else "y"
        label = self._schema.label(int(i))
        return repr(label) if isinstance(label, str) else f"column {label}"


def _heaviest_possible(moments: _core.Moments) -> float:
    """Bound a row's weight by how far the weights' geometric mean falls below their mean."""
    mean = moments.weight / moments.rows
    gap = max(moments.rows * math.log(mean) - moments.record()["log_weight"], 0)
    return mean * (1 + math.sqrt(2 * gap) + gap)
