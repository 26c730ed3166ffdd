"""Standard errors for least squares under bounds, given which coefficients are on them."""

from __future__ import annotations

import math

import numpy as np

from .. import _core
from .._core import inference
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
        free = moments.with_fixed_coefficients(held.tolist(), coef[held].tolist())
        found = inference.Inference(free, fit.fit_intercept, fit.threads).summaries()[t]
        own = Errors.of([found], "classical").targets[0]
        places = held + fit.fit_intercept
        shown, obstacles = own.coef.copy(), np.array(own.obstacles, object)
        shown[places], obstacles[places] = coef[held], "bound"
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
