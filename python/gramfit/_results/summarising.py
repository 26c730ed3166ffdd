"""Summaries: the core's standard errors, with scipy's distributions."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy import special

from .._data import Floats, scalars
from .._data.arguments import paired
from .._data.text import is_whole_number
from .._output.layout import column_name, counted, listed
from ..exceptions import InputError
from . import panel_summary
from .covariance import COVARIANCES, SERIAL, Request, classical, from_data
from .result import DIRECT, FitResult, is_constrained
from .robust_subsets import (
    refusal,
    robust_figures,
    robust_notes,
    robust_title,
    subset_notes,
    subset_title,
)
from .statistics import Errors
from .summary import Summaries, Summary

_STATISTICS = (
    *(
        "coef",
        "stderr",
        "t",
        "n_rows",
        "df_model",
        "df_resid",
        "df_test",
        "rss",
        "ess",
        "tss",
        "sigma",
    ),
    *("r2", "adjusted_r2", "f", "log_likelihood", "aic", "bic"),
)
_OBSTACLES = {
    "collinear": "The columns are collinear, so the data does not determine {}. The values shown "
    "are the solution of least norm. {collinear}.",
    "collinear_in_bounds": "The columns are collinear, so other values of {} may fit as well. "
    "{collinear}.",
    "constant": "There is no variation in {}, so there is no coefficient to estimate.",
    "bound": "A bound holds {}. The other errors take that as given, so they are optimistic where "
    "another sample might free it.",
    "single_row": "A row of leverage 1 alone decides {}, and its error cannot be estimated. Drop "
    "that row or its column.",
    "single_cluster": "One {unit} alone decides {}, and clustered errors cannot be estimated from "
    "one {unit}. That does no harm to the other terms.",
    "singular": "This covariance leaves no variance for {}, so there is no error to give.",
    "fragile": "In effect, fewer than 12 {unit}s decide {}. Robust errors from so few are apt to "
    "be too small, and so are their p-values.",
}
#: Python's remedies in the notes. Another interface passes its own to `summarise`.
_REMEDIES = {
    "collinear": "Drop a column from each dependent set, or use Ridge",
    "no_moments": "Call summary(X, y) to get them",
}
_ENOUGH_GROUPS = 20
_MOST_WAYS = 3
_UNCENTRED = "With no intercept, TSS and R² are measured about zero, not about the mean."
_NO_RANK = (
    "The solver did not find the rank, so adjusted R² and the degrees of freedom are unknown."
)
NO_DF = (
    "There are no residual degrees of freedom: the fit passes through every row, which leaves "
    "nothing to estimate the noise from. Add rows, or drop columns."
)


def summarise(
    fit: FitResult,
    X: Any = None,
    y: Any = None,
    weights: Any = None,
    cov: Any = None,
    groups: Any = None,
    level: Any = 0.95,
    time: Any = None,
    lags: Any = None,
    remedies: Mapping[str, str] = _REMEDIES,
) -> Summary | Summaries:
    """See `LinearModel.summary`."""
    level = read_level(level)
    has_data = X is not None and (y is not None or fit.schema.formula is not None)
    kept = fit.errors if groups is None and time is None and lags is None else None
    if kept and cov is not None and (has_data or str(cov).lower() != kept.cov.lower()):
        kept = None
    request = Request.of("classical" if kept or cov is None else cov, groups, time, lags)
    if fit.scale is not None and (X is not None or not kept):
        raise penalty_error(fit, "choice of data or cov in summary", "")
    cov = request.cov
    if fit.biased and (has_data or cov != "classical"):
        raise penalty_error(fit, "standard errors", "Call summary() with no data, or refit")
    if fit.panel and fit.errors and cov == fit.errors.cov == "classical":
        kept = fit.errors
    wants_data = (
        cov != "classical"
        or bool(fit.panel and not kept)
        or any(a is not None for a in (X, y, weights))
    )
    if (wants_data and not has_data) or (isinstance(weights, str) and weights in COVARIANCES):
        example = "HC3" if cov == "classical" and not fit.panel else cov
        wanted, call = (
            ("the table", "data") if fit.schema.formula else ("both the X and the y", "X, y")
        )
        raise ValueError(
            f"pass {wanted} that the model was fitted on, and options by name: "
            f"summary({call}, cov={example!r})"
        )

    errors = kept
    if has_data and fit.panel:
        from .panel import refit

        again = refit(fit, X, y, weights, request)
        fit = fit if kept else again
        errors = fit.errors
    elif has_data:  # which is checked, even where it is not needed
        found = _from_data(fit, X, y, weights, request)
        errors = kept or found
    elif not (kept or fit.biased) and (fit.moments or fit.omitted is not None):
        errors = classical(fit)
    elif fit.moments and is_constrained(fit.parameters) and not fit.penalised:
        from .bounded import given_bounds

        errors = given_bounds(fit, fit.moments)
    each = [
        _from_errors(fit, t, errors, level, remedies)
        if errors
        else _from_attributes(fit, t, level, remedies)
        for t in range(fit.n_targets)
    ]
    return each[0] if fit.coef.ndim == 1 else Summaries(each)


def _from_data(fit: FitResult, X: Any, y: Any, weights: Any, request: Request) -> Errors:
    X, y, weights, groups, time = paired(
        X=X, y=y, sample_weight=weights, groups=request.groups, time=request.time
    )
    if isinstance(groups, list | tuple) and len(groups) <= _MOST_WAYS:  # perhaps of series
        groups = [list(paired(X=X, groups=each))[1] for each in groups]
    if weights is None and fit.schema.formula and y is None:
        weights = fit.schema.formula.weights
    return from_data(fit, fit.read(X, y, weights), request._replace(groups=groups, time=time), X)


def read_level(level: Any) -> float:
    """Return an interval's level."""
    if not 0 < scalars.number(level, "level") < 1:
        raise InputError(
            f"is {level!r}", "it must lie between 0 and 1, as 0.95 does", subject="level"
        )
    return float(level)


def t_quantile(df: int, level: float) -> float:
    return -float(special.stdtrit(df, (1 - level) / 2)) if df else math.nan


def penalty_error(fit: FitResult, wanted: str, remedy: str) -> ValueError:
    if error := refusal(fit, wanted):
        return error
    if not fit.penalised:
        limit = "positive=True" if fit.parameters.get("positive") else "bounds"
        problem = f"{fit.estimator} is constrained, so it offers only the errors in summary()"
        return InputError(problem, f"{remedy} without {limit}", kind="constrained")
    return InputError(
        f"{fit.estimator} is penalised, which biases it, so its {wanted} would be invalid",
        f"{remedy} with LinearRegression",
        kind="penalised",
    )


def residual_df(fit: FitResult, target: int) -> int | None:
    if fit.rank is None:
        return None
    rank = int(fit.of_target("rank", target))
    return max(fit.n_rows - rank - fit.fit_intercept, 0)


def _slopes(fit: FitResult, target: int) -> Floats:
    """Return the coefficients to show. The constant column of ``y ~ 1`` is none of the user's."""
    coef: Floats = fit.of_target("coef", target)
    return coef[:0] if fit.schema.formula and fit.schema.formula.is_null else coef


def _own_coefficients(fit: FitResult, target: int) -> Floats:
    coef: Floats = np.append(fit.of_target("intercept", target), _slopes(fit, target))
    return coef if fit.fit_intercept else coef[1:]


def _common(fit: FitResult, target: int, title: str, level: float) -> dict[str, Any]:
    coef = _slopes(fit, target)
    columns = [column_name(fit.schema.label(j)) for j in range(len(coef))]
    intercept = "(intercept)" if "intercept" in columns else "intercept"
    name = fit.schema.targets[target] if fit.schema.targets else target
    return {
        "title": title if fit.coef.ndim == 1 else f"Target {name!r}: {title}",
        "target": name,
        "names": [intercept, *columns] if fit.fit_intercept else columns,
        "selected": [columns[j] for j in np.flatnonzero(coef)],
        "has_intercept": fit.fit_intercept,
        "level": level,
        "_schema": fit.schema if columns else None,
        "n_dropped": fit.n_dropped,
    }


def _from_attributes(
    fit: FitResult, target: int, level: float, remedies: Mapping[str, str]
) -> Summary:
    """Summarise a model that has no standard errors."""
    penalised = fit.biased
    df = residual_df(fit, target)
    if penalised:
        note = "A penalty biases the coefficients, so standard errors and tests would be invalid."
        if not fit.penalised:
            note = "Standard errors under bounds need the cross-products, which this model lacks."
    elif df == 0:
        note = NO_DF
    else:
        note = (
            f"The solver {fit.solver!r} did not form the cross-products that standard errors "
            f"need. {remedies['no_moments']}."
        )
    if fit.subsets is not None:
        title, notes = subset_title(fit), list(subset_notes(fit, target))
    else:
        title, notes = _penalty_title(fit, target) if penalised else "Least squares", [note]
    coef = _own_coefficients(fit, target)
    scores = {
        name: float(fit.of_target(name, target)) for name in ("rss", "tss", "r2", "adjusted_r2")
    }
    figures: dict[str, Any] = {
        **_common(fit, target, title, level),
        **scores,
        **{name: np.full(len(coef), np.nan) for name in ("stderr", "t", "pvalue")},
    }
    return Summary(
        **figures,
        penalised=penalised,
        coef=coef,
        conf_int=np.full((len(coef), 2), np.nan),
        n_rows=fit.n_rows,
        df_model=None if fit.rank is None else int(fit.of_target("rank", target)),
        df_resid=df,
        ess=scores["tss"] - scores["rss"],
        cv_mse=float(fit.of_target("cv_mse", target)) if fit.cv_mse is not None else math.nan,
        notes=[
            *notes,
            *[_NO_RANK] * (df is None),
            *[_UNCENTRED] * (not fit.centred),
            *_numbers_as_categories(fit),
        ],
    )


def _penalty_title(fit: FitResult, target: int) -> str:
    given = fit.parameters
    names = [name for name in ("alpha", "l1_ratio") if name in given or f"{name}s" in given]
    values = (
        fit.of_target(name, target)
        if "cv" in given
        else np.broadcast_to(np.asarray(given[name], float), fit.n_targets)[target]
        for name in names
    )
    settings = [f"{name}={value:.6g}" for name, value in zip(names, values, strict=True)]
    settings += [f"{name}=True" for name in ("standardize", "positive") if given.get(name)]
    if given.get("rule") == "1se":
        settings.append("rule='1se'")
    for name in ("penalty_factor", "bounds", "feature_groups"):
        if (value := given.get(name)) is not None:
            settings.append(f"{name}={value!r}" if isinstance(value, str) else f"{name}=...")
    return f"{fit.estimator}({', '.join(settings)})"


def _covariance_title(errors: Errors) -> str:
    if errors.cov == "cluster":
        ways = zip(errors.clusters, errors.groups, strict=True)
        return " with errors clustered in " + listed(
            [f"{count:,} groups" + (name and f" ({name})") for count, name in ways]
        )
    over = f" ({counted(errors.lags, 'lag')}, {counted(errors.periods, 'period')})"
    title = f" with {errors.cov} standard errors" + over * (errors.cov in SERIAL)
    return "" if errors.cov == "classical" else title


def _from_errors(
    fit: FitResult, target: int, errors: Errors, level: float, remedies: Mapping[str, str]
) -> Summary:
    stats = errors.targets[target]
    method = "Two-stage least squares" if fit.panel and fit.panel.first_stage else "Least squares"
    method = method if fit.scale is None else robust_title(fit)
    method += " within bounds" * is_constrained(fit.parameters)
    common = _common(fit, target, method + _covariance_title(errors), level)
    if fit.scale is not None:
        common |= robust_figures(fit, target)
    if fit.panel:
        common |= panel_summary.figures(fit, common["names"], errors.cov)
    if not common["_schema"]:  # the intercept alone, or the fixed effects
        each = ("coef", "stderr", "t", "obstacles")
        count = len(common["names"])
        stats = stats._replace(**{name: getattr(stats, name)[:count] for name in each})
        errors = errors._replace(targets=[stats])
    estimates = errors.estimates[target] if errors.estimates else None
    half = t_quantile(stats.df_test, level) * stats.stderr
    return Summary(
        **common,
        **{name: getattr(stats, name) for name in _STATISTICS},
        cov=errors.cov,
        groups=list(errors.groups),
        n_groups=list(errors.clusters),
        lags=errors.lags if errors.cov in SERIAL else None,
        _estimates=estimates,
        _threads=fit.threads,
        _bounded="bound" in stats.obstacles,
        pvalue=2 * special.stdtr(stats.df_test, -np.abs(stats.t)),
        conf_int=np.column_stack([stats.coef - half, stats.coef + half]),
        f_pvalue=float(special.fdtrc(stats.df_model, stats.df_test, stats.f)),
        notes=[
            *_notes(fit, target, errors, common["names"], remedies),
            *(() if fit.scale is None else robust_notes(fit, target, common["downweighted"])),
            *panel_summary.instrument_notes(common, errors.cov),
            *_numbers_as_categories(fit),
        ],
    )


def _numbers_as_categories(fit: FitResult) -> Iterator[str]:
    """Note whole numbers held as text. They may be categories, or a parsing accident."""
    names = fit.schema.names or ()
    for j, each in fit.schema.categories.items():
        if each.kind == "text" and all(map(is_whole_number, each.levels)):
            yield (
                f"Column {names[j]!r} holds whole numbers as text, which were taken as categories "
                f"({counted(len(each.levels), 'level')}). For one slope, convert it to numbers."
            )


def _notes(
    fit: FitResult,
    target: int,
    errors: Errors,
    names: list[str],
    remedies: Mapping[str, str],
) -> Iterator[str]:
    stats, cov = errors.targets[target], errors.cov
    unit = {"cluster": "group", "DK": "period"}.get(cov, "row")
    if cov == "HAC" and "single_cluster" in stats.obstacles:
        unit = "period"
    if fit.panel:
        yield from panel_summary.obstacle_notes(fit, names, stats.obstacles)
    for obstacle, sentence in _OBSTACLES.items():
        if fit.panel and obstacle in ("collinear", "constant"):
            continue
        if terms := [
            repr(n) for n, own in zip(names, stats.obstacles, strict=True) if own == obstacle
        ]:
            yield sentence.format(listed(terms), unit=unit, **remedies)
    if stats.df_resid == 0:
        yield NO_DF
    elif stats.exact and fit.scale is None:  # a robust fit has its own note, and no F
        cause = "The target is constant, so the" if stats.tss == 0 else "The"
        yield f"{cause} fit is exact to within rounding, and the tests say nothing."
    elif cov in ("cluster", "DK") and stats.df_test < stats.df_model:
        yield (
            f"F is NaN, because {counted(stats.df_test + 1, unit)} cannot test "
            f"{counted(stats.df_model, 'coefficient')} together."
        )
    elif stats.df_model and math.isnan(stats.f) and not fit.biased:
        yield f"F is NaN, because the {cov} covariance of the coefficients is singular."
    if cov == "cluster" and stats.df_test + 1 < _ENOUGH_GROUPS:
        yield "With so few groups, clustered standard errors are apt to be too small."
    if cov in SERIAL and errors.periods < _ENOUGH_GROUPS:
        yield f"With so few periods, {cov} standard errors are apt to be too small."
    if target in errors.clipped:
        yield (
            "Clustering in several ways gave a covariance with negative eigenvalues, which were "
            "made zero. That raises the errors, and often means that one way has too few groups."
        )
    if not stats.centred:
        yield _UNCENTRED
    if fit.solver in DIRECT:
        return
    gap = np.abs(_own_coefficients(fit, target) - stats.coef)
    if np.any(gap > 0.01 * stats.stderr + 1e-6 * np.abs(stats.coef).max()):
        yield (
            f"The solver {fit.solver!r} stopped short of the least-squares solution. This table "
            "describes that solution, not the model's coef_."
        )
