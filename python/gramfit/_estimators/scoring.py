"""Judging ridge's alphas by one of scikit-learn's scorers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .. import _core
from .._data import Array, Floats
from .._data.dataset import Dataset
from .._results.result import FitResult, Unsaved
from ..exceptions import InputError
from .linear import Ridge
from .protocol import Estimator
from .splits import Splits, take

Scorer = Callable[..., float]


def read_scorer(scoring: Any) -> Scorer:
    """Return the function `scorer(estimator, X, y)` that `scoring` is or names."""
    if isinstance(scoring, Unsaved):
        raise scoring.error("scoring")
    if callable(scoring):
        return scoring  # type: ignore[no-any-return]
    try:
        from sklearn.metrics import get_scorer, get_scorer_names
    except ImportError:
        remedy = "install scikit-learn, or give a function scorer(estimator, X, y)"
        raise InputError(f"is {scoring!r:.40}", remedy, subject="scoring") from None
    if scoring not in get_scorer_names():
        remedy = "choose from sklearn.metrics.get_scorer_names(), or give a function"
        raise InputError(f"is {scoring!r:.40}", remedy, subject="scoring")
    return get_scorer(scoring)  # type: ignore[no-any-return]


class _Predicted(Estimator):
    """Stands for all the fits of leave-one-out. It is given their predictions as X."""

    missing = "raise"

    def predict(self, X: Any) -> Any:
        return X


def left_out(found: _core.Selection, data: Dataset, squared: bool) -> Floats:
    """Return leave-one-out's predictions, or its weighted squared errors, with the alphas last."""
    residuals = found.residuals.reshape(-1, *data.y.shape)
    if not squared:
        return np.moveaxis(np.asarray(data.y, float) - residuals, 0, -1)  # type: ignore[no-any-return]
    squares = np.moveaxis(np.nan_to_num(residuals) ** 2, 0, -1)
    return squares if data.weights is None else (squares.T * data.weights).T


def of_rows(scorer: Scorer, predictions: Floats, data: Dataset, per_target: bool) -> Floats:
    """Return a row of scores for each choice, given predictions whose last axis is the alphas."""
    rows = _observed(np.arange(len(data.y)), data)
    y, weights, predictions = np.asarray(data.y[rows]), _weights(data, rows), predictions[rows]
    parts = zip(predictions.swapaxes(0, 1), y.T, strict=True) if per_target else [(predictions, y)]
    model = _Predicted()
    return np.array(
        [
            [scorer(model, each, own, **weights) for each in np.moveaxis(p, -1, 0)]
            for p, own in parts
        ]
    )


def of_splits(
    scorer: Scorer,
    models: list[Ridge],
    splits: Splits,
    data: Dataset,
    X: Any,
    per_target: bool,
    threads: int,
) -> Floats:
    """As `of_rows`, by the mean over some splits. There is a model for each alpha."""
    scores = []
    for test, train in splits:
        if not len(rows := _observed(test, data)):
            continue
        training = np.setdiff1d(np.arange(len(data.y)), test) if train is None else train
        held_out, y, weights = take(X, rows), np.asarray(data.y[rows]), _weights(data, rows)
        own = np.empty((y.shape[1] if per_target else 1, len(models)))
        for k, result in _fits(models, data, training, threads):
            for t in range(len(own)):
                part, wanted = (_of_target(result, t), y[:, t]) if per_target else (result, y)
                own[t, k] = scorer(models[k]._adopt(part), held_out, wanted, **weights)
        scores.append(own)
    return np.mean(scores, axis=0)  # type: ignore[no-any-return]


def best(scores: Floats) -> Array:
    """Return the place of each row's greatest score."""
    if np.isnan(scores).all(axis=1).any():
        remedy = "Use fewer folds, so that each has enough rows, or another scorer"
        raise InputError("gave NaN for every alpha", remedy, subject="scoring")
    return np.nanargmax(scores, axis=1)  # type: ignore[no-any-return]


def _fits(
    models: list[Ridge], data: Dataset, rows: Array, threads: int
) -> Iterator[tuple[int, FitResult]]:
    """Fit each model to some rows. The moments that serve the least alpha serve the others."""
    part, schema, moments = data.take(rows), data.x.schema, None
    for k in sorted(range(len(models)), key=lambda k: models[k].alpha):
        options = models[k]._options(schema)
        if moments:
            fit = _core.fit_moments(moments, options, threads)
        else:
            fit = _core.fit(part, options, threads)
            moments = fit.moments
        yield k, models[k]._result_of(fit, schema, data.y.ndim == 1, 0, None, None, {})


def _of_target(result: FitResult, target: int) -> FitResult:
    fields = ("coef", "intercept", "correction")
    return result._replace(**{name: result.of_target(name, target) for name in fields})


def _observed(rows: Array, data: Dataset) -> Array:
    return rows if data.weights is None else rows[data.weights[rows] != 0]


def _weights(data: Dataset, rows: Array) -> dict[str, Array]:
    """Return a scorer's argument for weights, unless they only mark the rows that were dropped."""
    if data.weights is None or data.weights.dtype == bool:
        return {}
    return {"sample_weight": data.weights[rows]}
