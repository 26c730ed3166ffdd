"""`gramfit.load`."""

from __future__ import annotations

import os

from .._results import storage
from .base import LinearModel
from .cv import ElasticNetCV, LassoCV, RidgeCV
from .linear import ElasticNet, Lasso, LinearRegression, Ridge
from .robust import RobustRegression
from .subsets import BestSubset

_ESTIMATORS: tuple[type[LinearModel], ...] = (
    *(LinearRegression, Ridge, Lasso, ElasticNet, RidgeCV, LassoCV, ElasticNetCV),
    *(RobustRegression, BestSubset),
)


def load(path: str | os.PathLike[str]) -> LinearModel:
    """Read a model that `save` wrote. Nothing in the file is executed.

    Raises
    ------
    ValueError
        If the file is cut short, inconsistent, not a model, or from a newer gramfit.
    """
    return storage.load(
        path,
        lambda result: _named(result.estimator)._from_result(result),
        lambda name: _named(name)._implied(),
    )


def _named(name: str) -> type[LinearModel]:
    for estimator in _ESTIMATORS:
        if estimator.__name__ == name:
            return estimator
    raise ValueError(f"the estimator {name!r:.40} is unknown")
