"""`gramfit.ols`: least squares from a formula, with its standard errors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .linear import LinearRegression


def ols(
    formula: str,
    data: Any,
    weights: Any = None,
    cov: str = "classical",
    groups: str | Sequence[str] | None = None,
    time: str | None = None,
    lags: int | None = None,
    missing: str = "raise",
    n_jobs: int | None = None,
) -> LinearRegression:
    """Fit a formula by least squares. docs/formulas.md describes the notation.

    Parameters
    ----------
    formula : str
        Such as ``"log(wage) ~ educ*region + exper + exper^2"``.
    data : data frame, dict of columns, Dask frame, or an iterable of frames
    weights : str, optional
        The column of weights.
    cov, groups, time, lags
        As for `LinearRegression.summary`, with columns' names. The model keeps this covariance.
    missing, n_jobs
        As for `LinearRegression`.

    Examples
    --------
    >>> model = ols("y ~ x + x^2", {"x": [1, 2, 3, 4], "y": [2, 5, 10, 17]})
    >>> model.predict({"x": [5]}).round(6)
    array([26.])
    """
    if cov != "classical" or any(each is not None for each in (groups, time, lags)):
        raise ValueError("cov is not 'classical'; use summary(data, cov=...)")
    return LinearRegression(missing=missing, n_jobs=n_jobs).fit_formula(formula, data, weights)
