"""Coefficients that were set by hand, as when a model is rebuilt from published figures."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._data.arguments import as_numbers
from .._data.schema import Schema
from .._results.result import FitResult
from ..exceptions import InputError, not_fitted


class Given(NamedTuple):
    """What has been set on a model that was never fitted, by the fields' names and as it came."""

    values: Mapping[str, Any]

    def known(self) -> Mapping[str, Any]:
        """Return the fields that can be read."""
        counts = np.shape(self.values.get("coef", 0))[-1:]
        return {"n_features_in": counts[0], **self.values} if counts else self.values

    def result(self, estimator: str, parameters: Mapping[str, Any]) -> FitResult:
        """Return a result that serves only to predict."""
        if absent := [name for name in ("coef", "intercept") if name not in self.values]:
            raise not_fitted(f"this {estimator} has no {absent[0]}_; set that too, or call fit")
        coef, intercept = _numbers(self.values["coef"], "coef_"), self.values["intercept"]
        if coef.ndim not in (1, 2) or not coef.size:
            remedy = "give a value for each column, or a row of them for each target"
            raise InputError(f"has shape {coef.shape}", remedy, subject="coef_")
        count, names = coef.shape[-1], self.values.get("feature_names_in")
        names = None if names is None else tuple(map(str, names))
        if names is not None and not len(names) == len(set(names)) == count:
            remedy = f"give a different name for each of the {count} coefficients"
            raise InputError(f"is {names!s:.200}", remedy, subject="feature_names_in_")
        known = {"coef": coef, "estimator": estimator, "parameters": parameters}
        result = FitResult._make(map(known.get, FitResult._fields))
        result = result._replace(schema=Schema(count, names))
        return changed(result, "intercept", intercept)


def changed(result: FitResult, field: str, value: Any) -> FitResult:
    """Return a copy of a result with one field set."""
    if field == "n_features_in":
        if value != result.n_features_in:
            remedy = "to take other columns, set coef_ and intercept_ on a new model"
            raise InputError(f"is {result.n_features_in}", remedy, subject="n_features_in_")
        return result
    if field not in ("coef", "intercept"):
        return result._replace(**{field: value})
    value, targets = _numbers(value, f"{field}_"), result.coef.shape[:-1]
    if field == "coef" and value.shape[-1:] != result.coef.shape[-1:]:
        remedy = f"give {result.coef.shape[-1]} for each target, or set it on a new model"
        raise InputError(f"has shape {value.shape}", remedy, subject="coef_")
    if field == "intercept":
        if value.size != 1 and value.shape != targets:
            remedy = "give one number for each target"
            raise InputError(f"has shape {value.shape}", remedy, subject="intercept_")
        value = np.full(targets, value) if targets else value.item()
    result = result._replace(**{field: value})
    # The correction belongs to the fit's own rounding.
    return result._replace(correction=0 * result.intercept)


def _numbers(value: Any, name: str) -> Any:
    numbers = np.asarray(as_numbers(value, name), float)
    if not np.isfinite(numbers).all():
        raise InputError("holds NaN or an infinity", "give finite numbers", subject=name)
    return numbers
