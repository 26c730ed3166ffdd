"""Summaries: the core's standard errors, with scipy's distributions."""

from __future__ import annotations

import math
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import special

from .. import _core
from .._core import inference
from .._data import Floats, scalars
from .._data.arguments import paired
from .._data.groups import read_groups, require_ids
from .._data.text import is_whole_number
from .._output.layout import column_name, counted, listed
from ..exceptions import BadValueError, InputError
from .result import DIRECT, FitResult, Statistics
from .summary import Summaries, Summary

_COVARIANCES = inference.Covariance.__members__
_STATISTICS = (
    *("coef", "stderr", "t", "n_rows", "df_model", "df_resid", "rss", "ess", "tss", "sigma"),
    *("r2", "adjusted_r2", "f", "log_likelihood", "aic", "bic"),
)
_OBSTACLES = {
    "collinear": "The columns are collinear, so the data does not determine {}. The values shown "
    "are the solution of least norm. {collinear}.",
    "constant": "There is no variation in {}, so there is no coefficient to estimate.",
    "single_row": "A row of leverage 1 alone decides {}, and its error cannot be estimated. Drop "
    "that row or its column.",
    "single_cluster": "One group alone decides {}, and clustered errors cannot be estimated from "
    "one group. That does no harm to the other terms.",
    "fragile": "In effect, fewer than 12 {units} decide {}. Robust errors from so few are apt to "
    "be too small, and so are their p-values.",
}
#: Python's remedies in the notes. Another interface passes its own to `summarise`.
_REMEDIES = {
    "collinear": "Drop a column from each dependent set, or use Ridge",
    "no_moments": "Call summary(X, y) to get them",
}
_ENOUGH_GROUPS = 20
_UNCENTRED = "With no intercept, TSS and R² are measured about zero, not about the mean."
_NO_RANK = (
    "The solver did not find the rank, so adjusted R² and the degrees of freedom are unknown."
)
NO_DF = (
    "There are no residual degrees of freedom: the fit passes through every row, which leaves "
    "nothing to estimate the noise from. Add rows, or drop columns."
)

# Factorisations are cached here, since a result is immutable.
_factored: weakref.WeakKeyDictionary[_core.Moments, tuple[bool, inference.Inference]]
_factored = weakref.WeakKeyDictionary()


def summarise(
    fit: FitResult,
    X: Any = None,
    y: Any = None,
    weights: Any = None,
    cov: Any = "classical",
    groups: Any = None,
    level: Any = 0.95,
    remedies: Mapping[str, str] = _REMEDIES,
) -> Summary | Summaries:
    """See `LinearModel.summary`."""
    level = read_level(level)
    cov = _covariance_name(cov)
    has_data = X is not None and y is not None
    if fit.biased and (has_data or cov != "classical"):
        raise penalty_error(fit, "standard errors", "Call summary() with no data, or refit")
    wants_data = cov != "classical" or any(a is not None for a in (X, y, weights))
    if (wants_data and not has_data) or (isinstance(weights, str) and weights in _COVARIANCES):
        example = "HC3" if cov == "classical" else cov
        raise ValueError(
            "pass both the X and the y that the model was fitted on, and options by name: "
            f"summary(X, y, cov={example!r})"
        )
    if (cov == "cluster") != (groups is not None):
        raise ValueError("cov='cluster' and groups go together; pass both or neither")

    if fit.biased or not (has_data or fit.moments or fit.omitted is not None):
        each = [_from_attributes(fit, t, level, remedies) for t in range(fit.n_targets)]
    else:
        targets = _from_data(fit, X, y, weights, cov, groups) if has_data else classical(fit)
        each = [_from_core(fit, t, stats, cov, level, remedies) for t, stats in enumerate(targets)]
    return each[0] if fit.coef.ndim == 1 else Summaries(each)


def read_level(level: Any) -> float:
    """Return an interval's level."""
    if not 0 < scalars.number(level, "level") < 1:
        raise InputError(
            f"is {level!r}", "it must lie between 0 and 1, as 0.95 does", subject="level"
        )
    return float(level)


def _covariance_name(cov: Any) -> str:
    spellings = {name.lower(): name for name in _COVARIANCES} | {"nonrobust": "classical"}
    return scalars.choice(spellings.get(str(cov).lower(), cov), "cov", tuple(_COVARIANCES))


def t_quantile(df: int, level: float) -> float:
    return -float(special.stdtrit(df, (1 - level) / 2)) if df else math.nan


def penalty_error(fit: FitResult, wanted: str, remedy: str) -> ValueError:
    cause = "penalised" if fit.penalised else "constrained"
    return InputError(
        f"{fit.estimator} is {cause}, which biases it, so its {wanted} would be invalid",
        f"{remedy} with{' LinearRegression' if fit.penalised else 'out positive=True'}",
        kind=cause,
    )


def factorisation(fit: FitResult) -> inference.Inference:
    moments = fit.moments
    if moments is None:
        raise ValueError(
            f"the solver {fit.solver!r} did not form the cross-products that intervals need. "
            "Refit with solver='cholesky'"
        )
    intercept = fit.fit_intercept
    known = _factored.get(moments)
    if known is None or known[0] != intercept:
        threads = fit.threads
        known = _factored[moments] = intercept, inference.Inference(moments, intercept, threads)
    return known[1]


def _match_fit(fit: FitResult, targets: list[Statistics]) -> bool:
    """Tell whether statistics from some data are this fit's, which has no moments to compare."""
    if len(targets) != fit.n_targets:
        return False
    saved = fit.omitted
    return all(
        stats.n_rows == fit.n_rows
        and (
            math.isclose(stats.tss, fit.of_target("tss", t), rel_tol=1e-5)
            # An iterative fit may have missed a constant among its columns.
            or (stats.centred != fit.centred and _agree_in_rss(fit, stats, t))
        )
        and (not saved or _agree(stats, saved[t]))
        for t, stats in enumerate(targets)
    )


def _agree_in_rss(fit: FitResult, found: Statistics, target: int) -> bool:
    rss, tss = (fit.of_target(name, target) for name in ("rss", "tss"))
    return bool(abs(found.rss - rss) <= 1e-5 * rss + 1e-10 * tss)


def _agree(found: Statistics, saved: Statistics) -> bool:
    """Compare loosely enough for data that has been rounded to single precision."""
    apart = np.abs(found.coef - saved.coef) > 0.01 * saved.stderr + 1e-5 * np.abs(saved.coef).max()
    return abs(found.rss - saved.rss) <= 1e-5 * saved.tss and not apart.any()


def _obstacles(stats: inference.Summary) -> tuple[str, ...]:
    fragile = set(stats.fragile)
    return tuple("fragile" if j in fragile else own.name for j, own in enumerate(stats.obstacles))


def _statistics(targets: list[inference.Summary]) -> list[Statistics]:
    return [
        Statistics(
            **{
                name: getattr(stats, name) for name in (*_STATISTICS, "df_test", "centred", "exact")
            },
            obstacles=_obstacles(stats),
        )
        for stats in targets
    ]


def classical(fit: FitResult) -> Sequence[Statistics]:
    """Return a least-squares model's figures, from its moments or as they were saved."""
    return fit.omitted or _statistics(factorisation(fit).summaries())


def _from_data(
    fit: FitResult, X: Any, y: Any, weights: Any, cov: str, groups: Any
) -> list[Statistics]:
    threads = fit.threads
    X, y, weights, groups = paired(X=X, y=y, sample_weight=weights, groups=groups)
    data = fit.read(X, y, weights)
    codes = np.empty(0, np.intp)
    if groups is not None:
        clusters, *others = read_groups(groups, "groups", data.x.n_rows, threads=threads)
        if others:
            raise ValueError("groups has several columns; give one group for each row")
        require_ids(clusters, "groups", data.weights)
        codes = np.maximum(clusters.codes, 0)
    try:
        if fit.moments is not None:
            fitted = factorisation(fit)
        else:
            moments = _core.Moments.from_data(data.core, threads)
            fitted = inference.Inference(moments, fit.fit_intercept, threads)
            if not _match_fit(fit, _statistics(fitted.summaries())):
                raise ValueError(
                    "this is not the data that the model was fitted on. "
                    "Pass the same X, y and sample_weight as the fit had"
                )
        return _statistics(fitted.summaries_from(data.core, _COVARIANCES[cov], codes, threads))
    except BadValueError as error:
        data.x.schema.name_in(error)
        raise


def residual_df(fit: FitResult, target: int) -> int | None:
    if fit.rank is None:
        return None
    rank = int(fit.of_target("rank", target))
    return max(fit.n_rows - rank - fit.fit_intercept, 0)


def _own_coefficients(fit: FitResult, target: int) -> Floats:
    coef: Floats = np.append(fit.of_target("intercept", target), fit.of_target("coef", target))
    return coef if fit.fit_intercept else coef[1:]


def _common(fit: FitResult, target: int, title: str, level: float) -> dict[str, Any]:
    coef = fit.of_target("coef", target)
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
        "n_dropped": fit.n_dropped,
    }


def _from_attributes(
    fit: FitResult, target: int, level: float, remedies: Mapping[str, str]
) -> Summary:
    """Summarise a model that has no standard errors."""
    penalised = fit.biased
    df = residual_df(fit, target)
    if penalised:
        cause = "penalty" if fit.penalised else "constraint"
        note = f"A {cause} biases the coefficients, so standard errors and tests would be invalid."
    elif df == 0:
        note = NO_DF
    else:
        note = (
            f"The solver {fit.solver!r} did not form the cross-products that standard errors "
            f"need. {remedies['no_moments']}."
        )
    coef = _own_coefficients(fit, target)
    scores = {
        name: float(fit.of_target(name, target)) for name in ("rss", "tss", "r2", "adjusted_r2")
    }
    figures: dict[str, Any] = {
        **_common(
            fit, target, _penalty_title(fit, target) if penalised else "Least squares", level
        ),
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
            note,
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
    if given.get("penalty_factor") is not None:
        settings.append("penalty_factor=...")
    return f"{fit.estimator}({', '.join(settings)})"


def _from_core(
    fit: FitResult,
    target: int,
    stats: Statistics,
    cov: str,
    level: float,
    remedies: Mapping[str, str],
) -> Summary:
    errors = {
        "classical": "",
        "cluster": f" with errors clustered in {stats.df_test + 1:,} groups",
    }
    title = "Least squares" + errors.get(cov, f" with {cov} standard errors")
    common = _common(fit, target, title, level)
    half = t_quantile(stats.df_test, level) * stats.stderr
    return Summary(
        **common,
        **{name: getattr(stats, name) for name in _STATISTICS},
        cov=cov,
        pvalue=2 * special.stdtr(stats.df_test, -np.abs(stats.t)),
        conf_int=np.column_stack([stats.coef - half, stats.coef + half]),
        f_pvalue=float(special.fdtrc(stats.df_model, stats.df_test, stats.f)),
        notes=[
            *_notes(fit, target, stats, common["names"], cov, remedies),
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
    stats: Statistics,
    names: list[str],
    cov: str,
    remedies: Mapping[str, str],
) -> Iterator[str]:
    for obstacle, sentence in _OBSTACLES.items():
        if terms := [
            repr(n) for n, own in zip(names, stats.obstacles, strict=True) if own == obstacle
        ]:
            yield sentence.format(
                listed(terms), units="groups" if cov == "cluster" else "rows", **remedies
            )
    if stats.df_resid == 0:
        yield NO_DF
    elif stats.exact:
        cause = "The target is constant, so the" if stats.tss == 0 else "The"
        yield f"{cause} fit is exact to within rounding, and the tests say nothing."
    elif cov == "cluster" and stats.df_test < stats.df_model:
        yield (
            f"F is NaN, because {counted(stats.df_test + 1, 'group')} cannot test "
            f"{counted(stats.df_model, 'coefficient')} together."
        )
    elif stats.df_model and math.isnan(stats.f):
        yield f"F is NaN, because the {cov} covariance of the coefficients is singular."
    if cov == "cluster" and stats.df_test + 1 < _ENOUGH_GROUPS:
        yield "With so few groups, clustered standard errors are apt to be too small."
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
