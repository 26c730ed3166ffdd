"""One figure for each column of X, for selectors, where categories have many coefficients."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from .._data import Floats
from .._results.result import FitResult
from .by_hand import Given
from .state import Fitted, ResultHolder


class Coefficients(Fitted):
    """`coef_`, which scikit-learn's selectors take to have a value for each column of X.

    They offer no way to say otherwise. So where that is untrue they are told that there is no
    `coef_`, and turn to `feature_importances_`.
    """

    def __get__(self, model: ResultHolder | None, owner: type | None = None) -> Any:
        if model is None or isinstance(model._held, Given):
            return super().__get__(model, owner)
        result = model._solved()
        if result.schema.categories:
            caller = sys._getframe(1).f_globals.get("__name__", "")
            if caller.startswith("sklearn.feature_selection."):
                raise AttributeError(
                    "coef_ has a value for each level of a category, not for each column; "
                    "select by feature_importances_"
                )
        return result.coef


def by_column(result: FitResult) -> Floats:
    """Return the greatest magnitude among each column's coefficients."""
    if not result.schema.categories:
        raise AttributeError("feature_importances_ is for models with categories; use coef_")
    sizes = np.zeros((result.schema.n_columns, *result.coef.shape[:-1]))
    np.maximum.at(sizes, [column for column, _ in result.schema.features()], np.abs(result.coef.T))
    return sizes.T
