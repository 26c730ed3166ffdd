"""Scores of predictions against what was observed.

y and the predictions are flat, or have one column for each target. Scores are then averaged over
the targets, and `sums_of_squares` gives arrays.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from . import _core
from ._data import scalars
from ._data.arguments import as_targets, paired, read_weights
from .exceptions import BadValueError, warn

__all__ = ["adjusted_r2_score", "mean_squared_error", "r2_score", "sums_of_squares"]


class SumsOfSquares(NamedTuple):
    """Weighted residual, explained and total sums of squares, about the mean of y."""

    rss: Any
    ess: Any
    tss: Any


def _sums(y: Any, fitted: Any, sample_weight: Any) -> list[_core.SumsOfSquares]:
    if sample_weight is not None or not (type(y) is type(fitted) is np.ndarray):
        y, fitted, sample_weight = paired(y=y, fitted=fitted, sample_weight=sample_weight)
    observed = as_targets(y, "y")
    weights = read_weights(sample_weight, len(observed))
    try:
        return _core.sums_of_squares(observed, as_targets(fitted, "fitted"), weights, 0)
    except BadValueError as error:
        if error.argument == "X":
            error.amend(subject="fitted")
        raise


def _unexplained(pairs: Iterable[tuple[float, float]]) -> float:
    fractions = [rss / tss if tss > 0 else float(rss > 0) for rss, tss in pairs]
    return sum(fractions) / len(fractions)


def _r2(pairs: Iterable[tuple[float, float]], n_rows: int) -> float:
    if n_rows > 1:
        return 1 - _unexplained(pairs)
    warn("R² of one row is NaN, since y cannot vary. Score by the squared error", RuntimeWarning)
    return np.nan


def sums_of_squares(y: Any, fitted: Any, *, sample_weight: Any = None) -> SumsOfSquares:
    """Return the sums of ``(y - fitted)**2``, ``(fitted - mean)**2`` and ``(y - mean)**2``.

    Examples
    --------
    >>> sums_of_squares([1, 2, 6], [0, 3, 6])
    SumsOfSquares(rss=2.0, ess=18.0, tss=14.0)
    """
    each = [(s.rss, s.ess, s.tss) for s in _sums(y, fitted, sample_weight)]
    return SumsOfSquares(*(each[0] if np.ndim(y) == 1 else np.transpose(each)))


def mean_squared_error(y: Any, fitted: Any, *, sample_weight: Any = None) -> float:
    """Return RSS over the total weight."""
    each = _sums(y, fitted, sample_weight)
    return sum(s.rss / s.weight for s in each) / len(each)


def r2_score(y: Any, fitted: Any, *, sample_weight: Any = None) -> float:
    """Return ``1 - RSS / TSS``.

    A y that is constant to 15 digits scores 1 if it is predicted to as many, and otherwise 0.
    One row scores NaN, with a warning.
    """
    each = _sums(y, fitted, sample_weight)
    return _r2([(s.rss, s.tss) for s in each], each[0].rows)


def adjusted_r2_score(y: Any, fitted: Any, n_features: int, *, sample_weight: Any = None) -> float:
    """Return ``1 - (1 - R²) (n - 1) / (n - 1 - n_features)``, or NaN without spare rows."""
    if (count := scalars.integer(n_features, "n_features")) < 0:
        raise ValueError(f"n_features is {n_features}; it must be zero or more")
    each = _sums(y, fitted, sample_weight)
    return _core.adjusted_r2(1 - _unexplained((s.rss, s.tss) for s in each), each[0].rows, count)
