"""Choosing among the lasso's equally good fits to a categorical column.

A number added to every level's coefficient, and taken from the intercept, changes no prediction.
With an even count of levels it can leave the penalty unchanged too, so rounding would decide.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .._data import Floats
from .._data.schema import Schema
from .._results.result import FitResult


def zero_median_levels(
    coef: Floats, intercept: Any, schema: Schema, penalty_factor: Any, standardize: bool
) -> tuple[Floats, Any]:
    """Return the fit in which each column's lower median level has the coefficient zero.

    The last axis of `coef` is over the features, and `intercept` has its other axes.
    """
    coef = coef.copy()
    factors = np.ones(coef.shape[-1]) if penalty_factor is None else np.asarray(penalty_factor)
    for span in schema.spans().values():
        if standardize and span.stop - span.start > 2:  # their unequal scales break the tie
            continue
        levels = coef[..., span]
        order = np.argsort(levels)
        costs = np.cumsum(factors[span].astype(float)[order], axis=-1)
        middle = np.argmax(costs >= costs[..., -1:] * (0.5 - 1e-12), axis=-1, keepdims=True)
        shift = np.take_along_axis(levels, np.take_along_axis(order, middle, -1), -1)
        levels -= shift
        intercept = intercept + (shift[..., 0] if coef.ndim > 1 else shift.item())
    return coef, intercept


def settle_lasso(result: FitResult, model: Any) -> FitResult:
    """Apply `zero_median_levels` to the targets whose penalty is the lasso's alone."""
    alpha = getattr(model, "alpha", 0) if result.alpha is None else result.alpha
    ratio = getattr(model, "l1_ratio", 0) if result.l1_ratio is None else result.l1_ratio
    chosen: Any = (alpha > 0) & (ratio == 1) & (not getattr(model, "positive", False))
    if not (result.fit_intercept and np.any(chosen)):
        return result
    coef, shift = zero_median_levels(
        result.coef, 0.0, result.schema, model.penalty_factor, model.standardize
    )
    if np.ndim(chosen):
        coef, shift = np.where(chosen[:, None], coef, result.coef), shift * chosen
    intercept = result.intercept + shift
    correction = result.correction + (shift - (intercept - result.intercept))
    rank, spare = np.count_nonzero(coef, axis=-1), result.n_rows - 1
    adjusted = 1 - (1 - result.r2) * spare / np.where(spare > rank, spare - rank, np.nan)
    if coef.ndim == 1:
        rank, adjusted = int(rank), float(adjusted)
    return result._replace(
        coef=coef, intercept=intercept, correction=correction, rank=rank, adjusted_r2=adjusted
    )
