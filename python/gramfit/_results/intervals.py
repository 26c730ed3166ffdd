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
from .covariance import classical, factorisation
from .predicting import predictions
from .result import FitResult
from .summarising import NO_DF, penalty_error, read_level, residual_df, t_quantile


def interval(
    fit: FitResult, X: Any, level: Any, kind: Any, sample_weight: Any
) -> tuple[Floats, Floats]:
    """See `LinearModel.predict_interval`."""
    level = read_level(level)
    kind = scalars.choice(kind, "kind", ("prediction", "confidence"))
    fit.require_ordinary("predict_interval")
    if fit.biased:
        raise penalty_error(fit, "intervals", "Refit")
    if fit.omitted is not None or (fit.errors and not fit.errors.estimates):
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
    if kind == "prediction" and sample_weight is None:
        _warn_of_unusual_weight(fit)

    def forecast(matrix: Any) -> Floats:
        return np.vstack(_forecast(fit, matrix, threads)).T

    mean, variance = np.hsplit(for_rows(x, complete, forecast), [fit.n_targets])
    if open_rows := np.flatnonzero(np.isnan(variance[:, 0]) & ~np.isnan(mean[:, 0])).tolist():
        cause = (
            "the fit had collinear or constant columns, and some rows depart from that pattern, so "
            "the data does not determine their predictions"
        )
        if fit.errors and {"single_row", "single_cluster"} & {*fit.errors.targets[0].obstacles}:
            cause = "some predictions rest on one row or group, whose error cannot be estimated"
        warn(f"{cause}. The intervals are NaN at {numbered(open_rows)}", CollinearityWarning)
    shape = (x.n_rows, *fit.coef.shape[:-1])
    half = _half_widths(fit, variance, np.reshape(noise, (-1, 1)), level)
    return (mean - half).reshape(shape), np.add(mean, half, out=half).reshape(shape)


def half_widths(fit: FitResult, x: Floats, target: int, level: float) -> dict[str, Floats]:
    """Return the half-widths of whichever intervals the model has, for rows of encoded columns."""
    moments = fit.moments
    if fit.biased or moments is None or (fit.errors and not fit.errors.estimates):
        return {}
    variance = np.column_stack(_forecast(fit, x, 1)[1:])
    noises = {"confidence": 0.0}
    if math.isclose(moments.weight, moments.rows):  # with weights, a new row's noise is unknown
        noises["prediction"] = 1.0
    widths = {
        kind: _half_widths(fit, variance.copy(), noise, level)[:, target]
        for kind, noise in noises.items()
    }
    return {kind: half for kind, half in widths.items() if np.isfinite(half).all()}


def _forecast(fit: FitResult, matrix: Any, threads: int) -> list[Floats]:
    """Return the means of all targets, and then the variances that `_half_widths` takes."""
    each = fit.errors.estimates if fit.errors else [None]
    means, variances = zip(
        *(factorisation(fit).forecast(matrix, e, threads) for e in each), strict=True
    )
    return [means[0].reshape(-1, fit.n_targets).T, *variances]


def _half_widths(fit: FitResult, variance: Floats, noise: float | Floats, level: float) -> Floats:
    """Work in place on the means' variances, since fresh memory costs more than the arithmetic.

    A chosen covariance gives each target its own, and the classical one shares them, over sigma².
    """
    targets = (fit.errors or classical(fit)).targets
    of_noise: Floats = np.array([t_quantile(s.df_resid, level) * s.sigma for s in targets])
    if not fit.errors:
        variance += noise
        return np.sqrt(variance, out=variance) * of_noise
    # Clusters leave the mean's variance fewer degrees of freedom than the noise has.
    variance *= t_quantile(targets[0].df_test, level) ** 2
    variance += noise * of_noise**2
    return np.sqrt(variance, out=variance)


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
