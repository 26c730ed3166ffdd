"""Least squares on all the rows, and again without those that would distort it."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from .. import _core
from .._core import inference
from .._data import Array, Floats
from .._data.dataset import Dataset
from .._data.integers import SMALL
from .absorbed import Absorbed
from .wide import Spanning

if TYPE_CHECKING:
    from .._core import _Matrix

#: The family-wise rate of false outliers in clean data.
_SIGNIFICANCE = 0.002
_MOST_REFITS = 6
_NONE = np.empty(0, np.intp)
_BY_LEVEL = _core.Options(None, True, "cholesky", 0, 1, None, route="levels")


class Fit:
    """A fit that leaves some rows `excluded`, and judges those as new observations."""

    def __init__(
        self,
        data: Dataset,
        absorbed: Absorbed | None,
        threads: int,
        excluded: Array = _NONE,
        spanning: Spanning | None = None,
    ) -> None:
        self.data, self.absorbed, self.threads, self.excluded = data, absorbed, threads, excluded
        self.spanning = spanning
        left_out = np.zeros(data.x.n_rows if len(excluded) else 0, bool)
        left_out[excluded] = True
        if absorbed or not Spanning.saves_work(data):
            model, fitted = self._fit_all_columns(left_out)
        else:
            model, fitted = self._fit_spanning_columns(left_out)
        self.residuals, self.leverage, self.studentised, self.cooks_distance = model.influence(
            fitted.core, left_out, threads
        )
        self.rounding = self._rounding()
        fractions = np.clip(self.means[:-1], 0, 1)
        #: Marks the columns of zeros and ones, whose mean fixes their deviation.
        self.indicators = (
            np.abs(self.deviation - np.sqrt(fractions * (1 - fractions))) < 1e-9 * self.deviation
        )

    def _fit_all_columns(self, left_out: Array) -> tuple[inference.Inference, Dataset]:
        data, absorbed, threads = self.data, self.absorbed, self.threads
        moments = _core.Moments.from_data(_without(data, left_out), threads)
        model = inference.Inference(moments, True, threads)
        deviation, self.vif, correlation = model.collinearity(True)
        self.correlation = correlation.reshape(len(self.vif), -1)
        #: Of every feature, an absorbed category's too.
        self.all_vif = self.vif
        if absorbed:
            data = absorbed.whole
            by_level = _core.fit(_without(data, left_out), _BY_LEVEL, threads).moments
            assert by_level is not None
            model = inference.Inference(by_level, True, threads)
            self.all_vif = model.collinearity(False)[1]
            self.vif = absorbed.narrowed(self.all_vif)
        self.summary = model.summaries()[0]
        self.coef = self.summary.coef[1:]
        if absorbed:
            self.coef = absorbed.narrowed(self.coef)
            self.coef[absorbed.span.start] = 0
        deviations = np.append(deviation, math.sqrt(self.summary.tss / moments.weight))
        self._describe(moments.weight, moments.means, deviations, moments.record()["epsilon"])
        return model, data

    def _fit_spanning_columns(self, left_out: Array) -> tuple[inference.Inference, Dataset]:
        self._describe(*inference.describe_columns(_without(self.data, left_out), self.threads))
        if self.spanning is None:
            cells = self.cells(np.arange(self.data.x.n_rows))
            self.spanning = Spanning.of(self.data, cells, self._standardised(), self.epsilon)
        moments = _core.Moments.from_data(_without(self.spanning.data, left_out), self.threads)
        model = inference.Inference(moments, True, self.threads)
        self.summary = model.summaries()[0]
        self.coef = self.spanning.widened(self.summary.coef[1:], np.zeros(len(self.deviation)))
        of_others = np.where(self.deviation > 0, np.inf, np.nan)
        self.all_vif = self.vif = self.spanning.widened(model.collinearity(False)[1], of_others)
        return model, self.spanning.data

    def _describe(self, weight: float, means: Floats, deviations: Floats, epsilon: Floats) -> None:
        """Note what is known of each column of [X y]."""
        self.weight, self.means, self.epsilon = weight, means, epsilon
        self._deviations, self.deviation = deviations, deviations[:-1]
        large_mean = (epsilon == 0) & (np.abs(means) > np.maximum(1e6 * deviations, SMALL))
        # The margin keeps shifted values far from zero, so that no log or root is tried on them.
        margin = np.sign(means) * np.maximum(1e4 * deviations, 1e4)
        #: Subtracted from each column of [X y] by `cells` and `target`. Zero, except for integers
        #: so large that floats would round away their differences.
        self.origins = np.where(large_mean, means - margin, 0)

    def _standardised(self) -> Floats:
        """Return the fitted rows of X, weighted so that varying columns have unit length."""
        rows = np.setdiff1d(np.arange(self.data.x.n_rows), self.excluded)
        rows = rows[self.root_weights(rows) > 0]
        roots, cells = (
            self.root_weights(rows),
            self._take(self.data.x.matrix, rows, self.means[:-1]),
        )
        cells -= np.einsum("i,ij->j", roots**2, cells) / self.weight  # what rounding the means left
        cells *= roots[:, None] / math.sqrt(self.weight)
        cells /= np.where(self.deviation > 0, self.deviation, np.inf)
        return cells

    @functools.cached_property
    def correlation(self) -> Floats:
        """Of the columns of X. A fit of them all has set it."""
        cells = self._standardised()
        products: Floats = cells.T @ cells
        np.fill_diagonal(products, 1)
        return products

    def without(self, rows: Array) -> Fit:
        """Return the fit of the same data that leaves out these rows."""
        return Fit(self.data, self.absorbed, self.threads, rows, self.spanning)

    def _rounding(self) -> float:
        """Return a sigma that the rounding of the cells, or of the sums, could account for."""
        inexact = np.where(self.epsilon == 0, 0, self.means)
        terms = np.append(self.coef, 1) * np.hypot(inexact, self._deviations)
        size = math.hypot(*terms) * math.sqrt(self.weight / self.summary.n_rows)
        return 4 * size * float(max(np.finfo(float).eps, *self.epsilon))

    def cells(self, rows: Array) -> Floats:
        """Return some rows of X, less the `origins`."""
        return self._take(self.data.x.matrix, rows, self.origins[:-1])

    def target(self, rows: Array) -> Floats:
        """Return some rows of y, less its origin."""
        return self._take(self.data.y, rows, self.origins[-1:])[:, 0]

    def _take(self, matrix: _Matrix, rows: Array, origins: Floats) -> Floats:
        return inference.take_from(matrix, rows, origins, self.threads).reshape(len(origins), -1).T

    def root_weights(self, rows: Array) -> Floats:
        """Return the square roots of these rows' weights."""
        weights = self.data.weights
        return np.ones(len(rows)) if weights is None else np.sqrt(weights[rows], dtype=float)

    def beyond(self, limit: float) -> Array:
        """Return the rows whose studentised residuals pass a limit, and are more than rounding."""
        rows = np.flatnonzero((self.studentised > limit) | (self.studentised < -limit))
        real: Array = rows[~self.is_rounding(rows, limit)]
        return real

    def is_rounding(self, rows: Array, deviations: float) -> Array:
        """Mark the rows whose residuals are within so many deviations of what rounding leaves."""
        errors = np.abs(self.residuals[rows]) * self.root_weights(rows)
        return np.asarray(errors <= deviations * self.rounding * np.sqrt(1 + self.leverage[rows]))

    def worst_first(self, rows: Array) -> Array:
        """Order rows by their studentised residuals, with those that have none in front."""
        sizes = np.nan_to_num(np.abs(self.studentised[rows]), nan=np.inf, posinf=np.inf)
        return rows[np.argsort(-sizes, kind="stable")]

    def remote(self, least: float) -> Array:
        """Return the rows with at least this leverage, and far more than the average."""
        average = (self.summary.df_model + 1) / self.summary.n_rows
        return np.flatnonzero(self.leverage > max(least, min(3 * average, (1 + average) / 2)))


def _without(data: Dataset, left_out: Array) -> _core.Data:
    if not len(left_out):
        return data.core
    weights = ~left_out if data.weights is None else np.where(left_out, 0, data.weights)
    return _core.Data(data.x.matrix, data.y, weights, True)


def outlier_limit(n_rows: int, df_resid: int) -> float:
    """Return the Bonferroni critical value of a studentised residual.

    Among very many rows, one must also hold a thousandth of the RSS, or lie 7 deviations out.
    """
    by_chance = -float(special.stdtrit(df_resid, _SIGNIFICANCE / (2 * n_rows)))
    return max(by_chance, min(math.sqrt(n_rows / 1000), 7))


def refit_without_outliers(whole: Fit) -> Fit:
    """Return a fit without the rows that the other rows' fit cannot explain.

    Outliers mask each other, by inflating sigma or by moving the fit. So at first every
    suspect row is left out, and those that the new fit explains come back.
    """
    n, most = whole.summary.n_rows, max(whole.summary.df_resid // 4, 1)
    limit = outlier_limit(n, whole.summary.df_resid - 1)
    suspects = whole.beyond(min(limit, max(_typical_scale(whole) * outlier_limit(n, 10**9), 2)))
    remote = whole.remote(0.001)
    if not len(remote) and _has_converged(whole, suspects):
        return whole
    fit, wanted = whole, np.union1d(suspects, remote)
    for _ in range(_MOST_REFITS):
        wanted = np.sort(fit.worst_first(wanted)[:most])
        if not len(wanted):
            return whole
        if np.array_equal(wanted, fit.excluded):
            break
        fit = whole.without(wanted)
        # If all of a level's rows were left out, the other rows cannot predict them.
        unjudged = fit.excluded[np.isnan(fit.studentised[fit.excluded])]
        fit.studentised[unjudged] = np.where(
            np.isin(unjudged, suspects), whole.studentised[unjudged], np.nan
        )
        wanted = fit.beyond(outlier_limit(n, fit.summary.df_resid))
        if _has_converged(fit, wanted):
            break
    return fit


def _typical_scale(fit: Fit) -> float:
    """Return a robust scale of the studentised residuals: median(|t|) / 0.6745."""
    sizes = np.abs(fit.studentised[:: 1 + len(fit.studentised) // 10_000])
    sizes = sizes[~np.isnan(sizes)]
    return float(np.median(sizes)) / 0.6745 if len(sizes) else 1.0


def _has_converged(fit: Fit, wanted: Array) -> bool:
    """Tell whether a slow refit would change too little to be worth its time."""
    n = fit.summary.n_rows
    if n < 50_000 and fit.summary.df_model < 500:
        return False
    leaving = np.setdiff1d(wanted, fit.excluded, assume_unique=True)
    returning = len(fit.excluded) - (len(wanted) - len(leaving))
    return bool(np.sum(fit.studentised[leaving] ** 2) < 0.1 * n and returning < 0.01 * n)
