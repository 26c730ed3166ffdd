"""Some data beside a model's predictions for it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._core import inference
from .._data import Array, Floats, scalars
from .._data.arguments import as_matrix, paired
from .._data.dataset import Dataset
from .._data.integers import as_floats
from .._results.predicting import predict, residuals
from .._results.result import FitResult
from ..exceptions import bad_cell


class Observed(NamedTuple):
    """The rows that count as observations, for one target."""

    result: FitResult
    X: Any
    data: Dataset
    rows: Array
    y: Floats
    fitted: Floats
    target: int
    name: str

    def residuals(self) -> Floats:
        """Return y less the predictions, which `y - fitted` would round if they are large."""
        chosen = None
        if len(self.rows) < len(self.data.y):
            chosen = np.zeros(len(self.data.y), bool)
            chosen[self.rows] = True
        each = residuals(self.result, self.data, chosen, 0)
        own: Floats = each.reshape(len(each), -1)[self.rows, self.target]
        return own

    def column(self, feature: int) -> Floats:
        """Return the values that one coefficient multiplies."""
        return inference.take(self.data.x.matrix, self.rows, feature, 1, 0)


def result_of(model: Any) -> FitResult:
    """Return a model's result, which stays the same whatever another thread fits meanwhile."""
    if not hasattr(model, "_result"):
        raise TypeError(
            f"model is a {type(model).__name__}; pass a fitted estimator, such as "
            "LinearRegression().fit(X, y)"
        )
    result: FitResult = model._result()
    result.require_ordinary("plots")
    return result


def observe(model: Any, X: Any, y: Any, sample_weight: Any, target: Any) -> Observed:
    """Read the data as the model would, and predict."""
    result = result_of(model)
    X, y, sample_weight = paired(X=X, y=y, sample_weight=sample_weight)
    if result.n_features_in == 1:
        X = as_matrix(X, (result.schema.inputs or ["x0"])[0])
    allows_unseen = result.penalised or result.missing == "drop"
    schema, data = result.schema, result.read(X, y, sample_weight, allows_unseen)
    coef = np.atleast_2d(result.coef)
    targets = data.y.reshape(len(data.y), -1)
    if targets.shape[1] != len(coef):
        raise ValueError(f"y has {targets.shape[1]} columns, but the model has {len(coef)} targets")
    if isinstance(target, str) and schema.targets:
        target = schema.targets.index(scalars.choice(target, "target", schema.targets))
    target = choose_target(target, len(coef))

    rows = np.arange(len(targets))
    if data.weights is not None:
        if len(bad := np.flatnonzero(~np.isfinite(data.weights) | (data.weights < 0))):
            raise bad_cell("sample_weight", str(data.weights[bad[0]]), bad[:1].tolist())
        rows = np.flatnonzero(data.weights)
    if data.x.unseen and not result.penalised:  # least squares has no prediction for these
        rows = rows[~data.x.unseen.rows[rows]]
    if not len(rows):
        raise ValueError("there are no rows to draw")
    values = as_floats(targets[rows, target])
    if len(bad := rows[~np.isfinite(values)]):
        raise bad_cell("y", str(values[~np.isfinite(values)][0]), bad[:1].tolist())
    fitted = predict(result, X, result.missing, result.threads)
    fitted = fitted.reshape(len(targets), -1)[rows, target]
    name = schema.targets[target] if schema.targets else f"y{target}" if len(coef) > 1 else "y"
    return Observed(result, X, data, rows, values, fitted, target, name)


def choose_target(target: Any, count: int) -> int:
    """Return the index of the target to draw."""
    index = 0 if target is None and count == 1 else target
    if index is None or not 0 <= scalars.integer(index, "target") < count:
        raise ValueError(f"target is {target!r}; choose one of the model's, from 0 to {count - 1}")
    return int(index)
