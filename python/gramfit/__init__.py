"""Fast and accurate least squares, ridge, lasso and elastic net."""

import importlib
from typing import TYPE_CHECKING

from . import metrics
from ._core import available_threads, instruction_set, instruction_sets
from ._estimators import legacy as _legacy
from ._estimators.cv import ElasticNetCV, LassoCV, RidgeCV
from ._estimators.line import Line, fit_line
from ._estimators.linear import ElasticNet, Lasso, LinearRegression, Ridge
from ._estimators.path import Path, enet_path, fit_path, lasso_path
from ._results.result import Plan
from ._stream.moments import Moments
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
    from ._check.report import Finding, Report
    from ._estimators.loading import load
    from ._estimators.many import fit_groups, fit_rolling
    from ._estimators.ols import ols
    from ._estimators.robust import RobustRegression
    from ._estimators.subsets import BestSubset
    from ._results.comparison import Comparison, table
    from ._results.hypotheses import Anova, WaldTest
    from ._results.many import GroupFits, RollingFits
    from ._results.summary import Summaries, Summary

__version__ = "0.2.0"

__all__ = [
    "Anova",
    "BadValueError",
    "BestSubset",
    "CollinearityWarning",
    "Comparison",
    "ConvergenceWarning",
    "DivergenceError",
    "ElasticNet",
    "ElasticNetCV",
    "Finding",
    "GroupFits",
    "Lasso",
    "LassoCV",
    "Line",
    "LinearRegression",
    "Moments",
    "NotFittedError",
    "Path",
    "Plan",
    "Report",
    "Ridge",
    "RidgeCV",
    "RobustRegression",
    "RollingFits",
    "Summaries",
    "Summary",
    "UnseenLevelWarning",
    "WaldTest",
    "available_threads",
    "check",
    "enet_path",
    "fit_groups",
    "fit_line",
    "fit_path",
    "fit_rolling",
    "instruction_set",
    "instruction_sets",
    "lasso_path",
    "load",
    "metrics",
    "ols",
    "plot",
    "table",
]

# A pickle names a class by its module, and only this module's name is public.
for _class in (LinearRegression, Ridge, Lasso, ElasticNet, RidgeCV, LassoCV, ElasticNetCV):
    _class.__module__ = __name__
Line.__module__ = Moments.__module__ = Path.__module__ = Plan.__module__ = __name__
_legacy.install_modules()

# Imported on first use, to keep start-up short.
_LAZY = {
    "check": "._check",
    "Finding": "._check.report",
    "Report": "._check.report",
    "load": "._estimators.loading",
    "fit_groups": "._estimators.many",
    "fit_rolling": "._estimators.many",
    "GroupFits": "._results.many",
    "RollingFits": "._results.many",
    "ols": "._estimators.ols",
    "RobustRegression": "._estimators.robust",
    "BestSubset": "._estimators.subsets",
    "table": "._results.comparison",
    "Comparison": "._results.comparison",
    "Anova": "._results.hypotheses",
    "WaldTest": "._results.hypotheses",
    "Summaries": "._results.summary",
    "Summary": "._results.summary",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "plot":
            return importlib.import_module(".plot", __name__)
        if name in _LAZY:
            found = globals()[name] = getattr(importlib.import_module(_LAZY[name], __name__), name)
            return found
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
