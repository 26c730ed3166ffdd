"""Confidence and prediction intervals for new rows."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._data import Array, Floats, scalars
from .._data.arguments import paired, read_weights
from .._data.dataset import for_rows, read_new_rows
from .._output.layout import numbered
from ..exceptions import CollinearityWarning, warn
from .caveats import Caveats
from .predicting import predictions
from .result import FitResult
from .uncertainty import (
    NO_DF,
    classical,
    factorisation,
    penalty_error,
    read_level,
    residual_df,
    t_quantile,
)


def interval(
    fit: FitResult, X: Any, level: Any, kind: Any, sample_weight: Any
) -> tuple[Floats, Floats]:
    """See `LinearModel.predict_interval`."""
    level = read_level(level)
    kind = scalars.choice(kind, "kind", ("prediction", "confidence"))
    if fit.biased:
        raise penalty_error(fit, "intervals", "Refit")
    if fit.omitted is not None:
        raise fit.without_moments_error("predict_interval")
    threads = fit.threads
    X, sample_weight = paired(X=X, sample_weight=sample_weight)
    x, complete = read_new_rows(X, fit.schema, fit.estimator, fit.missing, threads)
    if x.unseen:
        Caveats.of(x.unseen).warn(penalised=False)
    noise = _noise(kind, sample_weight, x.n_rows, complete)
    if residual_df(fit, 0) == 0:
        warn(f"the intervals are NaN. {NO_DF}", RuntimeWarning)
        unknown = predictions(fit, x, complete, threads) * np.nan
        return unknown, unknown.copy()
    targets = classical(fit)
    if kind == "prediction" and sample_weight is None:
        _warn_of_unusual_weight(fit)

    def forecast(matrix: Any) -> Floats:
        mean, variance = factorisation(fit).forecast(matrix, threads)
        return np.vstack([mean.reshape(-1, len(targets)).T, variance]).T

    made = for_rows(x, complete, forecast)
    mean, variance = made[:, :-1], made[:, -1]
    if open_rows := np.flatnonzero(np.isnan(variance) & ~np.isnan(mean[:, 0])).tolist():
        warn(
            "the fit had collinear or constant columns, and some rows depart from that pattern, so "
            "the data does not determine their predictions. The intervals are NaN at "
            + numbered(open_rows),
            CollinearityWarning,
        )
    scales = [t_quantile(stats.df_resid, level) * stats.sigma for stats in targets]
    shape = (x.n_rows, *fit.coef.shape[:-1])
    variance += noise  # in place, since fresh memory costs more than the arithmetic
    half = np.sqrt(variance, out=variance)[:, None] * scales
    return (mean - half).reshape(shape), np.add(mean, half, out=half).reshape(shape)


def half_widths(fit: FitResult, x: Floats, target: int, level: float) -> dict[str, Floats]:
    """Return the half-widths of whichever intervals the model has, for rows of encoded columns."""
    moments = fit.moments
    if fit.biased or moments is None:
        return {}
    stats = classical(fit)[target]
    variances = {"confidence": factorisation(fit).forecast(x, 1)[1]}
    if math.isclose(moments.weight, moments.rows):  # with weights, a new row's noise is unknown
        variances["prediction"] = variances["confidence"] + 1
    scale = t_quantile(stats.df_resid, level) * stats.sigma
    widths = {kind: scale * np.sqrt(variance) for kind, variance in variances.items()}
    return {kind: half for kind, half in widths.items() if np.isfinite(half).all()}


def _noise(kind: str, sample_weight: Any, n_rows: int, complete: Array | None) -> float | Floats:
    """Return a new observation's own variance, over sigma squared."""
    weights = read_weights(sample_weight, n_rows)
    if weights is None:
        return float(kind == "prediction")
    if kind == "confidence":
        raise ValueError("sample_weight is for kind='prediction'; a mean's interval needs none")
    if complete is not None:
        weights = np.where(complete, weights, 1)
    if len(bad := np.flatnonzero(~(np.isfinite(weights) & (weights > 0)))):
        raise ValueError(f"sample_weight is {weights[bad[0]]} at row {bad[0]}; it must be above 0")
    return 1 / weights.astype(np.float64)


def _warn_of_unusual_weight(fit: FitResult) -> None:
    moments = fit.moments
    if moments is not None and not 0.1 <= (mean := moments.weight / moments.rows) <= 10:
        warn(
            "these intervals are for new rows of weight 1, but the fit's weights average "
            f"{mean:.3g}. Pass the new rows' weights as sample_weight",
            UserWarning,
        )
