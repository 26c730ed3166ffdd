"""Choosing among the lasso's equally good fits to a categorical column.

A number added to every level's coefficient, and taken from the intercept, changes no prediction.
With an even count of levels it can leave the penalty unchanged too, so rounding would decide.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ._arrays import Floats
from ._schema import Schema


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


def settle_lasso(
    state: dict[str, Any], schema: Schema, penalty_factor: Any, standardize: bool, chosen: Any
) -> None:
    """Apply `zero_median_levels` to the `chosen` targets, whose attributes count columns in use."""
    coef, shift = zero_median_levels(state["coef_"], 0.0, schema, penalty_factor, standardize)
    if np.ndim(chosen):
        coef, shift = np.where(chosen[:, None], coef, state["coef_"]), shift * chosen
    before, state["intercept_"] = state["intercept_"], state["intercept_"] + shift
    state["_correction"] += shift - (state["intercept_"] - before)  # what a large intercept loses
    rank, spare = np.count_nonzero(coef, axis=-1), state["n_rows_"] - 1
    adjusted = 1 - (1 - state["r2_"]) * spare / np.where(spare > rank, spare - rank, np.nan)
    state.update(coef_=coef, rank_=rank, adjusted_r2_=adjusted)
    if coef.ndim == 1:
        state.update(rank_=int(rank), adjusted_r2_=float(adjusted))
