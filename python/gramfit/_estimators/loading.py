"""`gramfit.load`."""

from __future__ import annotations

import os

from .._results import storage
from .._results.result import FitResult
from .base import LinearModel
from .cv import ElasticNetCV, LassoCV, RidgeCV
from .linear import ElasticNet, Lasso, LinearRegression, Ridge

_ESTIMATORS: tuple[type[LinearModel], ...]
_ESTIMATORS = (LinearRegression, Ridge, Lasso, ElasticNet, RidgeCV, LassoCV, ElasticNetCV)


def load(path: str | os.PathLike[str]) -> LinearModel:
    """Read a model that `save` wrote. Nothing in the file is executed.

    Raises
    ------
    ValueError
        If the file is cut short, inconsistent, not a model, or from a newer gramfit.
    """
    return storage.load(path, _build)


def _build(result: FitResult) -> LinearModel:
    for estimator in _ESTIMATORS:
        if estimator.__name__ == result.estimator:
            return estimator._from_result(result)
    raise ValueError(f"the estimator {result.estimator!r:.40} is unknown")
