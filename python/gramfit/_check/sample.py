"""The rows on which the residuals' patterns are judged."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from .. import _core
from .._core import inference
from .._data import Array, Floats
from .._data.integers import SMALL
from .absorbed import LevelMeans
from .fit import Fit, outlier_limit
from .report import target_name

if TYPE_CHECKING:
    from .._core import _Matrix

#: Enough to show, beyond doubt, any pattern that is large enough to matter.
_MOST_ROWS = 20_000
_MOST_SUSPECTS = 2000
#: Rows are drawn this many in a row, so that neighbours can be compared.
_RUN = 4


class Sample:
    """Some rows, with residuals that are refined as their patterns are found.

    The first `kept` rows are in order, and take part in the fits. Those up to `drawn` are a fair
    sample of the data, outliers included. The rest are other rows that may be outliers.
    """

    def __init__(self, whole: Fit, clean: Fit, derived: list[int]) -> None:
        data, threads = whole.data, whole.threads
        self.schema = data.x.schema
        self.target = target_name(self.schema)
        self.limit = outlier_limit(whole.summary.n_rows, clean.summary.df_resid)
        #: The rows that the straight fit cannot explain, with the worst first.
        self.suspects = clean.worst_first(clean.beyond(self.limit))
        drawn = draw(whole, _MOST_ROWS)
        excluded = np.isin(drawn, np.concatenate([self.suspects, clean.excluded]))
        others = np.setdiff1d(np.union1d(self.suspects[:_MOST_SUSPECTS], whole.remote(0.01)), drawn)
        self.rows = np.concatenate([drawn[~excluded], drawn[excluded], others])
        self.kept, self.drawn = int(np.count_nonzero(~excluded)), len(drawn)

        self.x = whole.cells(self.rows)
        self.y = whole.target(self.rows)
        self.root_weights = whole.root_weights(self.rows)
        self.coef = clean.coef
        self.deviation = clean.deviation
        self.indicators = whole.indicators
        self.absorbed = whole.absorbed
        self.levels = self.absorbed and LevelMeans(
            self.absorbed.codes[self.rows], self.root_weights, self.kept
        )
        #: The columns made from others, whose curves are those others' curves.
        self.derived = derived

        weights = None if data.weights is None else data.weights[self.rows[: self.kept]]
        # The columns' own types say how finely they can be told apart.
        epsilon = whole.epsilon[:-1]
        every: _Matrix = self.x
        if self.levels:
            roots = self.root_weights[:, None]
            every = self.x - self.levels.project(self.x * roots) / roots
            # What is left of a column that the levels determine is only rounding.
            every *= np.ptp(every[: self.kept], axis=0) > 1e-12 * np.abs(self.x).max(axis=0)
            kept = _core.Data(every[: self.kept], self.y[: self.kept], weights, False)
        elif whole.spanning or np.any((epsilon == 0) & (np.abs(whole.means[:-1]) > SMALL)):
            source = whole.spanning.data if whole.spanning else data
            kept, every = source.take(self.rows[: self.kept]), source.x.take(self.rows).matrix
        else:
            x = self.x[: self.kept].astype("f4" if max(epsilon) > 1e-10 else "f8", copy=False)
            kept = _core.Data(x, self.y[: self.kept], weights, False)
        moments = _core.Moments.from_data(kept, threads)
        cells = inference.Inference(moments, True, threads).coordinates(every, threads)
        #: Orthonormal over the kept rows. These and the residuals are weighted.
        self.basis = cells.reshape(-1, len(self.rows)).T
        if weights is not None:
            self.basis *= self.root_weights[:, None]
        self.leverage = np.einsum("ij,ij->i", self.basis, self.basis)
        if self.levels:
            self.leverage += self.levels.leverage
        self.residuals = self.unexplained(clean.residuals[self.rows])
        #: Each row's standard deviation, relative to the others'.
        self.spread = np.ones(len(self.rows))
        #: The columns that have gained curves of their own.
        self.curved: list[int] = []
        #: Whether curves or spread have changed the model.
        self.refined = False
        # Once a curve has explained nearly everything, what is left is the curve's own misfit.
        self._least_sigma = max(clean.rounding, 0.01 * self.sigma)
        self.bins = Bins(self.x[: self.kept])

    @property
    def df_resid(self) -> int:
        """The kept rows' residual degrees of freedom."""
        return int(self.kept - self.basis.shape[1]) - (self.levels.count if self.levels else 0)

    @property
    def sigma(self) -> float:
        """The deviation of the kept rows' errors, after dividing by `spread`."""
        errors = (self.residuals / self.spread)[: self.kept]
        return math.sqrt(errors @ errors / max(self.df_resid, 1))

    @property
    def is_exact(self) -> bool:
        """Whether no noise is left to judge."""
        return self.sigma <= self._least_sigma

    @property
    def fitted(self) -> Floats:
        """The present model's predictions. y less the residuals would break ties by their size."""
        centre = self.y[: self.kept].mean()
        weighted = (self.y - centre) * self.root_weights
        fitted: Floats = centre + self._explained(weighted) / self.root_weights
        return fitted

    def unexplained(self, values: Floats) -> Floats:
        """Return the weighted residuals of one or more columns, fitted on the kept rows."""
        values = (values.T * self.root_weights).T
        return values - self._explained(values)

    def _explained(self, weighted: Floats) -> Floats:
        explained: Floats = self.basis @ (self.basis[: self.kept].T @ weighted[: self.kept])
        return explained + self.levels.project(weighted) if self.levels else explained

    def extend(self, directions: Floats) -> None:
        """Add terms to the model, given as orthonormal parts of them that it does not explain."""
        effects = directions[: self.kept].T @ self.residuals[: self.kept]
        self.residuals = self.residuals - directions @ effects
        self.leverage = self.leverage + np.einsum("ij,ij->i", directions, directions)
        self.basis = np.concatenate([self.basis.T, directions.T]).T
        self.refined = True

    def reweighted(self, count: int) -> tuple[Floats, Floats]:
        """Return how weighting by the spread shifts the last few terms, and their covariance."""
        basis = self.basis[: self.kept].T / self.spread[: self.kept]
        inverse = np.linalg.solve(basis @ basis.T, np.eye(len(basis))[:, -count:]).T
        shifts = inverse @ (basis @ (self.residuals / self.spread)[: self.kept])
        return shifts, inverse[:, -count:] * self.sigma**2

    def standardised(self) -> Floats:
        """Return each residual over its standard error."""
        variances = 1 + self.leverage
        variances[: self.kept] = np.maximum(1 - self.leverage[: self.kept], 1e-6)
        sigma = max(self.sigma, self._least_sigma, 1e-300)
        scores: Floats = self.residuals / (self.spread * sigma * np.sqrt(variances))
        return scores

    def informative(self) -> Array:
        """Mark the kept rows whose residuals are not forced to zero by their own leverage."""
        return np.asarray(self.leverage[: self.kept] < 0.99)


def draw(fit: Fit, most: int) -> Array:
    """Return a run of observations from each of some equal stretches: the same every time.

    Where that would leave few rows in each level of an absorbed category, take whole levels.
    """
    data = fit.data
    observed = None if data.weights is None else np.flatnonzero(data.weights > 0)
    if fit.absorbed and 5 * (fit.absorbed.span.stop - fit.absorbed.span.start) > most:
        rows = np.arange(data.x.n_rows) if observed is None else observed
        codes = fit.absorbed.codes[rows]
        sizes = np.bincount(codes)
        order = np.random.default_rng(0).permutation(len(sizes))
        wanted = np.zeros(len(sizes), bool)
        wanted[order] = np.cumsum(sizes[order]) - sizes[order] < most
        observed = rows[wanted[codes]]
        most *= 2  # so that the last level need not break the others up
    count = data.x.n_rows if observed is None else len(observed)
    chosen = np.arange(min(count, most))
    if count > most:
        places = np.arange(most // _RUN + 1) * count // (most // _RUN)
        starts = np.random.default_rng(0).integers(places[:-1], places[1:] - _RUN, endpoint=True)
        chosen = np.add.outer(starts, np.arange(_RUN)).ravel()
    return chosen if observed is None else observed[chosen]


class Bins:
    """Each column cut at its quantiles. A value that many rows share gets a bin to itself."""

    def __init__(self, x: Floats) -> None:
        count = min(max(len(x) // 20, 3), 10)
        ordered = np.sort(x[:: 1 + len(x) // 2000], axis=0)
        below = np.maximum(np.arange(1, count) * len(ordered) // count - 1, 0)
        self._codes = np.zeros(x.shape[::-1], np.uint8)
        for edge in (ordered[below] + ordered[np.minimum(below + 1, len(ordered) - 1)]) / 2:
            self._codes += edge[:, None] < x.T
            self._codes += edge[:, None] <= x.T
        self._size = 2 * count - 1
        self.counts = self.sums(None)

    def sums(self, values: Floats | None) -> Floats:
        """Return the total in each bin, with a row for each column."""
        return np.array([np.bincount(codes, values, self._size) for codes in self._codes], float)
