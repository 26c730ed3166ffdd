"""`gramfit.ols`: least squares from a formula, with its standard errors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._data.arguments import paired
from .._data.arrays import is_dask
from .._data.design import bind
from .._data.formula.terms import Formula
from .._results.covariance import Request, with_covariance
from .._results.result import FitResult, is_constrained
from ..exceptions import CollinearityWarning, InputError, warn
from .formulas import fit_formula, in_chunks, require_plain, suited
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
        Such as ``"log(wage) ~ educ*region + exper + exper^2"``. Fixed effects and instruments
        follow bars, as in ``"y ~ x | firm + year | d ~ z"``: see docs/panels.md.
    data : data frame, dict of columns, Dask frame, or an iterable of frames
    weights : str, optional
        The column of weights.
    cov, groups, time, lags
        As for `LinearRegression.summary`, with columns' names. The model keeps this covariance.
        ``groups="state^year"`` makes a group of each combination.
    missing, n_jobs
        As for `LinearRegression`.

    Examples
    --------
    >>> model = ols("y ~ x + x^2", {"x": [1, 2, 3, 4], "y": [2, 5, 10, 17]})
    >>> model.predict({"x": [5]}).round(6)
    array([26.])
    """
    model = LinearRegression(missing=missing, n_jobs=n_jobs)
    return model._adopt(least_squares(model, formula, data, weights, cov, groups, time, lags))


def least_squares(
    model: LinearRegression,
    text: str,
    data: Any,
    weights: Any,
    cov: Any,
    groups: Any,
    time: Any,
    lags: Any,
) -> FitResult:
    """Return the result of `ols`, with a model's other parameters."""
    request = Request.of(cov, groups, time, lags)
    if request.cov != "classical" and is_constrained(model._parameters()):
        raise InputError(
            f"is {cov!r}, but bounds make errors invalid", "leave one out", subject="cov"
        )
    if request.cov == "classical" and (in_chunks(data) or is_dask(data)):
        return fit_formula(model, text, data, weights)
    if in_chunks(data):
        raise InputError(
            f"is {cov!r}, which needs all the rows at once", "give one table", subject="cov"
        )
    ids = (
        [*groups, time] if isinstance(groups, list | tuple) and len(groups) <= 3 else [groups, time]
    )
    formula = bind(text, data, weights, [each for each in ids if isinstance(each, str)])
    is_panel = bool(formula.absorbed or formula.instruments)
    if is_dask(data) or not is_panel:
        require_plain(formula, "a fit to a Dask frame")
    if is_dask(data):
        data, weights = paired(data=data, weights=weights)
    for each in ids:
        paired(data=data, **{"time" if each is time else "groups": each})
    if is_panel:
        return _panel(suited(model, formula), formula, data, weights, request)
    result, rows = suited(model, formula)._solve_rows(data, formula, weights)
    return with_covariance(result, rows, request, data)


def _panel(
    model: LinearRegression, formula: Formula, data: Any, weights: Any, request: Request
) -> FitResult:
    """Return the result of a fit with fixed effects or instruments, and give its warning."""
    from .._results.panel import fit_panel

    model._check_parameters()
    if model.solver not in ("auto", "cholesky"):
        raise InputError(
            f"is {model.solver!r}, which takes no fixed effects or instruments",
            "leave it out",
            subject="solver",
        )
    if is_constrained(model._parameters()):
        name = "positive" if model.positive else "bounds"
        remedy = "leave it out, or write an effect as a term such as C(firm)"
        raise InputError("cannot go with fixed effects or instruments", remedy, subject=name)
    if not formula.terms:
        raise InputError("the formula has no terms", "add a column after the ~", kind="formula")
    result = fit_panel(formula, data, weights, request, model._parameters())
    assert result.errors
    obstacles = result.errors.targets[0].obstacles[-len(result.coef) :]
    if collinear := [j for j, each in enumerate(obstacles) if each == "collinear"]:
        net = " net of the fixed effects" if formula.absorbed else ""
        problem = (
            f"columns {result.schema.describe(collinear)} are collinear{net}, so their "
            "coefficients are NaN"
        )
        remedy = "Drop some of them"
        if formula.absorbed and result.schema.has_interactions:
            remedy += ". To measure x:g against a reference level of g, write x*g"
        warn(CollinearityWarning(problem, remedy, kind="collinear"))
    return result
