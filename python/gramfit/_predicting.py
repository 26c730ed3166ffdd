"""A fit's predictions and residuals for some rows, and the sums of squares that score it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from . import _core, metrics
from ._arrays import Array, Floats
from ._doubts import Doubts
from ._integers import has_large_integers
from ._validation import Dataset, Predictors, for_rows


def predictions(fit: dict[str, Any], x: Predictors, chosen: Array | None, threads: int) -> Floats:
    """Return the predictions for the `chosen` rows, given a model's fitted attributes."""
    correction = fit.get("_correction", 0.0)  # 0.1.0 kept none
    return for_rows(
        x, chosen, _core.predict, (fit["coef_"], fit["intercept_"], correction, threads)
    )


def residuals(fit: dict[str, Any], data: Dataset, chosen: Array | None, threads: int) -> Floats:
    """Return y less the predictions, which are not rounded first."""
    more = fit["coef_"], fit["intercept_"], fit.get("_correction", 0.0), threads
    return for_rows(data.x, chosen, _core.residuals, more, data.y)


def doubts_about(fit: dict[str, Any], x: Predictors, chosen: Array | None, threads: int) -> Doubts:
    """Return what the `chosen` rows, and any with unseen levels, have that the fit's did not."""
    doubts = Doubts.of(x.unseen)
    if not (domain := fit.get("_domain")):
        return doubts

    def marks(matrix: Any, marked: Floats) -> Floats:
        marked[_core.undetermined_rows(matrix, domain, threads)] = 1
        return marked

    rows = np.flatnonzero(for_rows(x, chosen, marks, y=np.zeros(x.n_rows)) == 1)
    return doubts._replace(n_undetermined=len(rows), first=int(rows[0]) if len(rows) else None)


class Scored(NamedTuple):
    """The rows that a score counts."""

    y: Array
    weights: Array | None
    #: The predictions; or, where those could not be as fine as y, the residuals.
    values: Floats
    are_residuals: bool
    doubts: Doubts

    @classmethod
    def of(cls, fit: dict[str, Any], data: Dataset, penalised: bool, threads: int) -> Scored:
        """Evaluate a fit on the rows that are not dropped, and that it can predict."""
        kept = data.weights != 0 if data.weights is not None and data.n_dropped else None
        if (unseen := data.x.unseen) and not penalised:
            kept = ~unseen.rows if kept is None else kept & ~unseen.rows
        fine = has_large_integers(data.y)
        values = (
            residuals(fit, data, kept, threads) if fine else predictions(fit, data.x, kept, threads)
        )
        doubts = doubts_about(fit, data.x, kept, threads)
        if kept is None:
            return cls(data.y, data.weights, values, fine, doubts)
        weights = None if data.weights is None else data.weights[kept]
        return cls(data.y[kept], weights, values[kept], fine, doubts)

    def squares(self) -> list[tuple[float, float]]:
        """Return each target's residual and total sums of squares."""
        if not self.are_residuals:
            return [(s.rss, s.tss) for s in metrics._sums(self.y, self.values, self.weights)]
        left = metrics._sums(self.values, np.zeros_like(self.values), self.weights)
        whole = metrics._sums(self.y, self.y, self.weights)
        return [(r.rss, t.tss) for r, t in zip(left, whole, strict=True)]
