"""The best-fit line through two columns."""

from __future__ import annotations

import numbers
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._data.arguments import as_column, paired


class Line(NamedTuple):
    """``y = slope * x + intercept``, and the fraction of y's variance that it explains."""

    slope: float
    intercept: float
    r2: float

    @property
    def equation(self) -> str:
        """The line and its R², as text."""
        sign = "-" if self.intercept < 0 else "+"
        return f"y = {self.slope:.5g}x {sign} {abs(self.intercept):.5g}, R² = {self.r2:.3f}"

    def predict(self, x: Any) -> Any:
        """Return the line's height at a number, or at each of several.

        Examples
        --------
        >>> fit_line([1, 2, 3], [3, 5, 7]).predict(10)
        21.0
        """
        if isinstance(x, numbers.Real):
            return float(self.predict([x])[0])
        (x,) = paired(x=x)
        return _core.predict(as_column(x, "x"), np.array([self.slope]), self.intercept, 0.0, 0)


def fit_line(x: Any, y: Any) -> Line:
    """Fit a line by the summation formulas. All x being equal is an error.

    Examples
    --------
    >>> fit_line([1, 2, 3], [3, 5, 7])
    Line(slope=2.0, intercept=1.0, r2=1.0)
    """
    x, y = paired(x=x, y=y)
    return Line(*_core.fit_line(as_column(x, "x"), as_column(y, "y")))
