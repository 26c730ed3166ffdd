"""Fast and accurate least squares, ridge, lasso and elastic net."""

import importlib
from typing import TYPE_CHECKING

from . import metrics
from ._core import available_threads, instruction_set, instruction_sets
from ._cv import ElasticNetCV, LassoCV, RidgeCV
from ._line import fit_line
from ._linear import ElasticNet, Lasso, LinearRegression, Ridge
from ._moments import Moments
from ._path import Path, fit_path
from .exceptions import (
    BadValueError,
    CollinearityWarning,
    ConvergenceWarning,
    DivergenceError,
    NotFittedError,
    UnseenLevelWarning,
)

if TYPE_CHECKING:
    from . import plot
    from ._check import check
    from ._storage import load

__version__ = "0.1.0"

__all__ = [
    "BadValueError",
    "CollinearityWarning",
    "ConvergenceWarning",
    "DivergenceError",
    "ElasticNet",
    "ElasticNetCV",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "Moments",
    "NotFittedError",
    "Path",
    "Ridge",
    "RidgeCV",
    "UnseenLevelWarning",
    "available_threads",
    "check",
    "fit_line",
    "fit_path",
    "instruction_set",
    "instruction_sets",
    "load",
    "metrics",
    "plot",
]

# Imported on first use, to keep start-up short.
_LAZY = {"check": "._check", "load": "._storage"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "plot":
            return importlib.import_module(".plot", __name__)
        if name in _LAZY:
            return getattr(importlib.import_module(_LAZY[name], __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
