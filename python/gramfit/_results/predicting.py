"""A fit's predictions and residuals for some rows, and the sums of squares that score it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .. import _core, metrics
from .._data import Array, Floats, scalars
from .._data.arguments import as_targets, paired, read_weights
from .._data.arrays import is_readable
from .._data.dataset import Dataset, Predictors, for_rows, read_new_rows
from .._data.integers import has_large_integers
from .caveats import Caveats
from .result import FitResult

NOTHING_TO_SCORE = "no row has a positive weight and no missing value; give at least one"


def predict(
    result: FitResult, X: Any, missing: str, threads: int, found: list[Caveats] | None = None
) -> Floats:
    """Return the predictions for X. Any caveats are added to `found` if given, or else warn."""
    x, chosen = read_new_rows(
        X, result.schema, result.estimator, missing, threads, result.penalised
    )
    if result.panel:
        from .panel import as_plain

        result, x, chosen = as_plain(result, X, x, chosen, scalars.drops(missing), threads)
    more = result.coef, result.intercept, result.correction, threads
    values = for_rows(x, chosen, _core.predict, more)  # one row would feel another call
    if x.unseen or result.domain:
        caveats = caveats_about(result, x, chosen, threads)
        if found is None:
            caveats.warn(result.penalised)
        else:
            found.append(caveats)
    return values


def score(result: FitResult, X: Any, y: Any, weights: Any) -> float:
    """Return R² about the mean of y, averaged over the targets."""
    plain = weights is None and is_readable(X) and is_readable(y) and y.dtype.kind == "f"
    if (
        plain
        and result.missing == "raise"
        and y.size
        and y.shape == X.shape[:1] + result.coef.shape[:-1]
    ):
        return metrics.r2_score(y, predict(result, X, "raise", result.threads))
    rows = Scored.of(result, X, y, weights)
    rows.caveats.warn(result.penalised)
    if not len(rows.y):
        raise ValueError(NOTHING_TO_SCORE)
    n_rows = len(rows.y) if rows.weights is None else int(np.count_nonzero(rows.weights))
    return metrics._r2(rows.squares(), n_rows)


def score_predictions(fitted: Any, y: Any, weights: Any, missing: str) -> float:
    """As `score`, for predictions that a subclass has made. Gaps in them or in y may be dropped."""
    if scalars.drops(missing):
        y, fitted, weights = paired(y=y, fitted=fitted, sample_weight=weights)
        y, fitted = as_targets(y, "y", masked_as_nan=True), as_targets(fitted, "fitted")
        weights = read_weights(1 if weights is None else weights, len(y), masked_as_nan=True)
        if len(fitted) == len(y):
            kept = np.all([_core.complete_rows(each, 1) for each in (y, fitted, weights)], axis=0)
            y, fitted, weights = y[kept], fitted[kept], np.asarray(weights)[kept]
    return metrics.r2_score(y, fitted, sample_weight=weights)


def predictions(fit: FitResult, x: Predictors, chosen: Array | None, threads: int) -> Floats:
    """Return the predictions for the `chosen` rows."""
    return for_rows(x, chosen, _core.predict, (fit.coef, fit.intercept, fit.correction, threads))


def residuals(fit: FitResult, data: Dataset, chosen: Array | None, threads: int) -> Floats:
    """Return y less the predictions, which are not rounded first."""
    more = fit.coef, fit.intercept, fit.correction, threads
    return for_rows(data.x, chosen, _core.residuals, more, data.y)


def caveats_about(fit: FitResult, x: Predictors, chosen: Array | None, threads: int) -> Caveats:
    """Count the rows with unseen levels, and the `chosen` rows that the fit does not determine."""
    caveats = Caveats.of(x.unseen)
    if not (domain := fit.domain):
        return caveats

    def marks(matrix: Any, marked: Floats) -> Floats:
        marked[_core.undetermined_rows(matrix, domain, threads)] = 1
        return marked

    rows = np.flatnonzero(for_rows(x, chosen, marks, y=np.zeros(x.n_rows)) == 1)
    return caveats._replace(n_undetermined=len(rows), first=int(rows[0]) if len(rows) else None)


class Scored(NamedTuple):
    """The rows that a score counts."""

    y: Array
    weights: Array | None
    #: The predictions; or the residuals, if y holds integers that a float would round.
    values: Floats
    are_residuals: bool
    caveats: Caveats

    @classmethod
    def of(cls, fit: FitResult, X: Any, y: Any, weights: Any) -> Scored:
        """Evaluate a fit on the rows that are not dropped, and that it can predict."""
        data, threads = fit.read(X, y, weights, fit.penalised or fit.missing == "drop"), fit.threads
        kept = data.weights != 0 if data.weights is not None and data.n_dropped else None
        if (unseen := data.x.unseen) and not fit.penalised:
            kept = ~unseen.rows if kept is None else kept & ~unseen.rows
        if fit.panel:
            from .panel import as_plain

            fit, x, kept = as_plain(fit, X, data.x, kept, fit.missing == "drop", threads)
            data = data._replace(x=x)
        exact = has_large_integers(data.y)
        values = (
            residuals(fit, data, kept, threads)
            if exact
            else predictions(fit, data.x, kept, threads)
        )
        caveats = caveats_about(fit, data.x, kept, threads)
        if kept is None:
            return cls(data.y, data.weights, values, exact, caveats)
        weights = None if data.weights is None else data.weights[kept]
        return cls(data.y[kept], weights, values[kept], exact, caveats)

    def squares(self) -> list[tuple[float, float]]:
        """Return each target's residual and total sums of squares."""
        if not self.are_residuals:
            return [(s.rss, s.tss) for s in metrics._sums(self.y, self.values, self.weights)]
        left = metrics._sums(self.values, np.zeros_like(self.values), self.weights)
        whole = metrics._sums(self.y, self.y, self.weights)
        return [(r.rss, t.tss) for r, t in zip(left, whole, strict=True)]
