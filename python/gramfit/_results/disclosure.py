"""Whether a model's moments would give away a row of its data.

A column's cross-products are sums of the rows, each times its value in that column. If the column
is zero in all rows but one, they are that row. The same holds for a column less a constant, for the
difference of two columns, and for what is left after 0/1 columns that never overlap. A set of rows
that was not counted is taken for too few if it weighs no more than two of the heaviest.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from .. import _core
from .._data import Array, Floats
from .._data.schema import Categories, Schema
from .._output.layout import counted, listed
from .._stream.repeats import LEAST_ROWS, MOST_FEATURES, Repeats
from .result import FitResult

if TYPE_CHECKING:
    from .statistics import Errors

#: Sums that agree to this relative tolerance are equal but for rounding.
_ROUNDING = 1e-12
_FEW = "fewer than three rows"


def objection(moments: _core.Moments, schema: Schema, repeats: Repeats | None) -> str | None:
    """Return why these moments should not be saved unasked, if there is a reason."""
    if moments.features > MOST_FEATURES:
        return f"those of {moments.features:,} columns would make a large file"
    if moments.rows <= moments.features + 1:
        cause: str | None = "there are no more rows than columns"
    elif schema.has_interactions and not (repeats and repeats.cells_are_large()):
        cause = f"a cell of an interaction may single out {_FEW}"
    else:
        cause = _Sums(moments, schema, repeats).small_set()
    return cause and f"they could reveal a row, since {cause}"


def objection_to_covariance(errors: Errors) -> str | None:
    """Return why a robust covariance, whose sums weight rows by their residuals, is unsafe."""
    if not errors.exposes_row:
        return None
    return f"with the {errors.cov} covariance they could reveal a row, on which part of it rests"


def objection_to_panel(fit: FitResult) -> str | None:
    """As `objection`, for the covariance matrix of a fit with fixed effects or instruments."""
    if len(fit.coef) > MOST_FEATURES:
        return f"those of {len(fit.coef):,} columns would make a large file"
    if fit.n_rows <= len(fit.coef) + 1 or (fit.panel and fit.panel.has_rare_rows):
        return f"they could reveal a row, since a column or a level may single out {_FEW}"
    return None


def shown_by_effects(fit: FitResult) -> str:
    """Say what a fit's fixed effects tell of single rows, if anything."""
    shown = []
    if fit.panel and fit.panel.effects and (count := fit.panel.n_singletons):
        shown.append(f"y in {counted(count, 'singleton row')}, to whoever knows the other columns")
    if fit.panel and fit.panel.effects and len(absorbed := np.flatnonzero(np.isnan(fit.coef))):
        shown.append(f"each level's part in {fit.schema.describe(absorbed.tolist(), 5)}")
    return ", and ".join(shown)


class _Sums:
    """The moments of [X y] as arrays, with an indicator for every level."""

    def __init__(self, moments: _core.Moments, schema: Schema, repeats: Repeats | None) -> None:
        if runs := schema.baseline_runs():
            moments = moments.with_baselines(runs)
        self._schema = schema._replace(
            categories={
                j: each._replace(baseline=False) if isinstance(each, Categories) else each
                for j, each in schema.categories.items()
            }
        )
        self._repeats = repeats
        heaviest = repeats.heaviest if repeats else _heaviest_possible(moments)
        self._limit = (LEAST_ROWS - 1) * heaviest * (1 + 1e-6)

        record, p, k = moments.record(), moments.features, moments.targets
        self._weight, self._means = moments.weight, moments.means
        self._nothing = _ROUNDING * self._weight
        triangle, xy, yy = np.split(record["high"][1 + p + k :], [p * (p + 1) // 2, -k])
        self._cross = np.zeros((p + k, p))
        self._cross[np.tril_indices(p)] = triangle
        self._cross[p:] = xy.reshape(k, p)
        self._squares = np.append(np.diag(self._cross), yy)

    def small_set(self) -> str | None:
        """Describe a set of too few rows that the cross-products single out, if there is one."""
        features = list(self._schema.features())
        p, n_columns = len(features), self._schema.n_columns
        is_level = np.zeros(len(self._means), bool)
        for span in self._schema.plain_spans().values():
            is_level[span] = True
        ones = self._weight * self._means
        counted = self._repeats.levels if self._repeats else {}
        for i in np.flatnonzero(is_level & (ones <= self._limit)):
            if counted.get(features[i], 0) < LEAST_ROWS:
                return f"the level {self._name(i)} may have {_FEW}"

        tolerance = _ROUNDING * np.abs(ones)
        binary = is_level | (np.abs(self._squares - ones * (1 - self._means)) <= tolerance)
        rarer = np.minimum(ones, self._weight - ones)
        unusual = binary & ~is_level & self._is_few(rarer)
        columns = [j for j, _ in features] + list(range(n_columns, n_columns + len(ones) - p))
        if self._repeats:  # which has cleared all the columns that it does not list
            for place, column in enumerate(columns):
                values = self._repeats.values.get(column, ())
                unusual[place] = any(
                    unusual[place] or self._seldom_leaves(place, v) for v in values
                )
        for i in np.flatnonzero(unusual):
            return f"{self._name(i)} may differ from its usual value in {_FEW}"

        # From here on, a set is large enough if it holds all of a column's ones, or all its zeros.
        kept = np.flatnonzero(binary & (rarer > self._nothing))
        both = np.zeros((len(ones), len(ones)))
        both[:, :p] = np.tril(self._cross)
        both = (both + np.tril(both, -1).T + np.outer(ones, self._means))[np.ix_(kept, kept)]
        ones, in_x = ones[kept], np.count_nonzero(kept < p)
        # The targets' products with each other are not saved.
        for i, j in np.argwhere(self._near_copies(ones, both, np.array(columns)[kept])[:, :in_x]):
            return f"{self._name(kept[j])} and {self._name(kept[i])} together may single out {_FEW}"
        for members in self._leaving_few(ones[:in_x], both[:in_x, :in_x]):
            return f"{listed([self._name(i) for i in kept[members]], 4)} may single out {_FEW}"
        return None

    def _near_copies(self, ones: Floats, both: Floats, columns: Array) -> Array:
        """Mark the pairs of 0/1 features that agree, or disagree, in all but too few rows."""
        only = ones[:, None] - both
        neither = self._weight - ones - only
        meets, exceeds = both > self._nothing, only > self._nothing
        # A feature's rows outside a level number at least the other levels that they fall in.
        same = columns[:, None] == columns
        outside = np.maximum(meets.astype(np.float32) @ same - meets, exceeds)
        apart = self._is_few(only + only.T) & (outside + outside.T < LEAST_ROWS)
        apart &= meets & (neither > self._nothing)
        alike = self._is_few(both + neither) & exceeds & exceeds.T & ~same
        pairs: Array = np.tril(apart | alike, -1)
        return pairs

    def _leaving_few(self, ones: Floats, both: Floats) -> Iterator[Array]:
        """Yield sets of disjoint 0/1 features that cover all but too few rows, or of another's.

        A dropped dummy is such a remainder. To try every set is out of reach, so one is grown from
        each feature: by those that follow it, as dummies do, and then by the heaviest.
        """
        count = len(ones)
        disjoint = both <= self._nothing
        inside = (ones - both <= self._nothing) & (ones[:, None] - both > self._nothing)
        parents = np.flatnonzero(inside.any(axis=1))
        starts = np.append(np.arange(count), parents)
        by_weight: list[tuple[int, Array | bool]] = [(j, True) for j in np.argsort(-ones)]
        for order in ([*((j, starts < j) for j in range(count)), *by_weight], by_weight):
            free = np.vstack([disjoint, inside[parents]])
            left = np.append(self._weight - ones, ones[parents])
            members = np.eye(count, dtype=bool)[starts]
            for j, allowed in order:
                takers = np.flatnonzero(free[:, j] & allowed)
                free[takers] &= disjoint[j]
                left[takers] -= ones[j]
                members[takers, j] = True
            # A feature that nothing joined has been judged already.
            yield from map(np.flatnonzero, members[self._is_few(left) & (members.sum(axis=1) > 1)])

    def _is_few(self, weights: Floats) -> Array:
        """Tell for each weight of a set of rows whether it has some, but may have too few."""
        return (weights > self._nothing) & (weights <= self._limit)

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
