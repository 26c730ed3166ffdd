"""Standard errors for least squares under bounds, given which coefficients are on them."""

from __future__ import annotations

import math

import numpy as np

from .. import _core
from .._core import inference
from .._data import Array
from .._data.constraints import limits
from .result import FitResult
from .statistics import Errors


def given_bounds(fit: FitResult, moments: _core.Moments) -> Errors:
    """Return the errors of the regression on the free columns, with the others held."""
    lower, upper = limits(
        fit.parameters.get("bounds"), bool(fit.parameters.get("positive")), fit.schema
    )
    targets, estimates = [], []
    for t, coef in enumerate(np.atleast_2d(fit.coef)):
        held = np.flatnonzero((coef == lower) | (coef == upper))
        found = _holding(held, fit, moments, t)
        if loose := _loose(held, found, lower < upper, fit, moments, t):
            held = np.setdiff1d(held, loose)
            found = _holding(held, fit, moments, t)
        own = Errors.of([found], "classical").targets[0]
        places = held + fit.fit_intercept
        obstacles = np.array(own.obstacles, object)
        obstacles[obstacles == "collinear"] = "collinear_in_bounds"
        obstacles[places] = "bound"
        # The regression's solution of least norm may lie outside the bounds.
        shown = np.append(fit.of_target("intercept", t), coef)[not fit.fit_intercept :]
        tss, r2, adjusted = (float(fit.of_target(k, t)) for k in ("tss", "r2", "adjusted_r2"))
        targets.append(
            own._replace(
                coef=shown,
                obstacles=tuple(obstacles),
                tss=tss,
                ess=tss - own.rss,
                r2=r2,
                adjusted_r2=adjusted,
                f=math.nan if len(held) else own.f,
            )
        )
        estimates.append(found.estimates)
    return Errors("classical", targets, estimates)


def _holding(held: Array, fit: FitResult, moments: _core.Moments, target: int) -> inference.Summary:
    values = fit.of_target("coef", target)[held]
    free = moments.with_fixed_coefficients(held.tolist(), values.tolist())
    return inference.Inference(free, fit.fit_intercept, fit.threads).summaries()[target]


def _loose(
    held: Array,
    found: inference.Summary,
    has_room: Array,
    fit: FitResult,
    moments: _core.Moments,
    target: int,
) -> list[int]:
    """Return the features that only touch a bound, and could trade their effect with others."""
    exact = np.array(found.coef[fit.fit_intercept :])
    exact[held] = fit.of_target("coef", target)[held]
    slack = moments.slack_features(target, exact.tolist(), fit.fit_intercept)
    touching = np.intersect1d(held[has_room[held]], slack).astype(int).tolist()
    if not touching:
        return []
    obstacles = _holding(np.setdiff1d(held, touching), fit, moments, target).obstacles
    return [j for j in touching if obstacles[j + fit.fit_intercept].name == "collinear"]
