"""The best-fit line through two columns."""

from __future__ import annotations

from typing import Any, NamedTuple

from .. import _core
from .._data.arguments import as_column, paired


class Line(NamedTuple):
    """``y = slope * x + intercept``, and the fraction of y's variance that it explains."""

    slope: float
    intercept: float
    r2: float


def fit_line(x: Any, y: Any) -> Line:
    """Fit a line by the summation formulas. All x being equal is an error.

    Examples
    --------
    >>> fit_line([1, 2, 3], [3, 5, 7])
    Line(slope=2.0, intercept=1.0, r2=1.0)
    """
    x, y = paired(x=x, y=y)
    return Line(*_core.fit_line(as_column(x, "x"), as_column(y, "y")))
