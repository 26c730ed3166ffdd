"""Some data beside a model's predictions for it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .. import _parameters
from .._arrays import Array, Floats, as_matrix
from .._base import LinearModel
from .._core import inference
from .._integers import as_floats
from .._predicting import residuals
from .._validation import Dataset, paired, read_dataset
from ..exceptions import bad_cell


class Observed(NamedTuple):
    """The rows that count as observations, for one target."""

    #: As it was when it predicted, whatever another thread has fitted since.
    model: LinearModel
    data: Dataset
    rows: Array
    y: Floats
    fitted: Floats
    target: int
    name: str

    def residuals(self) -> Floats:
        """Return y less the predictions, which `y - fitted` would round if they are large."""
        chosen = None if self.data.weights is None else self.data.weights != 0
        each = residuals(vars(self.model), self.data, chosen, 0)
        own: Floats = each.reshape(len(each), -1)[self.rows, self.target]
        return own

    def column(self, feature: int) -> Floats:
        """Return the values that one coefficient multiplies."""
        return inference.take(self.data.x.matrix, self.rows, feature, 1, 0)


def observe(model: Any, X: Any, y: Any, sample_weight: Any, target: Any) -> Observed:
    """Read the data as the model would, and predict."""
    if not isinstance(model, LinearModel):
        raise TypeError(
            f"model is a {type(model).__name__}; pass a fitted estimator, such as "
            "LinearRegression().fit(X, y)"
        )
    model = model._as_fitted()
    X, y, sample_weight = paired(X=X, y=y, sample_weight=sample_weight)
    if model.n_features_in_ == 1:
        X = as_matrix(X, (model._schema.names or ["x0"])[0])
    threads, schema = _parameters.threads(model.n_jobs), model._schema
    data = read_dataset(X, y, sample_weight, model.missing, threads, schema, type(model).__name__)
    coef = np.atleast_2d(model.coef_)
    targets = data.y.reshape(len(data.y), -1)
    if targets.shape[1] != len(coef):
        raise ValueError(f"y has {targets.shape[1]} columns, but the model has {len(coef)} targets")
    if isinstance(target, str) and schema.targets:
        target = schema.targets.index(_parameters.choice(target, "target", schema.targets))
    target = choose_target(target, len(coef))

    rows = np.arange(len(targets))
    if data.weights is not None:
        if len(bad := np.flatnonzero(~np.isfinite(data.weights) | (data.weights < 0))):
            raise bad_cell("sample_weight", str(data.weights[bad[0]]), bad[:1].tolist())
        rows = np.flatnonzero(data.weights)
    if not len(rows):
        raise ValueError("there are no rows to draw")
    values = as_floats(targets[rows, target])
    if len(bad := rows[~np.isfinite(values)]):
        raise bad_cell("y", str(values[~np.isfinite(values)][0]), bad[:1].tolist())
    fitted = model.predict(X).reshape(len(targets), -1)[rows, target]
    name = schema.targets[target] if schema.targets else f"y{target}" if len(coef) > 1 else "y"
    return Observed(model, data, rows, values, fitted, target, name)


def choose_target(target: Any, count: int) -> int:
    """Return the index of the target to draw."""
    index = 0 if target is None and count == 1 else target
    if index is None or not 0 <= _parameters.integer(index, "target") < count:
        raise ValueError(f"target is {target!r}; choose one of the model's, from 0 to {count - 1}")
    return int(index)
