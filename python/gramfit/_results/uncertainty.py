"""Summaries and intervals: the core's standard errors, with scipy's distributions."""

from __future__ import annotations

import contextlib
import math
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import special

from .. import _core
from .._core import inference
from .._data import Array, Floats, scalars
from .._data.arguments import paired, read_weights
from .._data.dataset import Dataset, for_rows, read_new_rows
from .._data.frames import Factor, find_table
from .._data.text import is_whole_number
from .._output.layout import column_name, counted, listed, numbered
from ..exceptions import BadValueError, CollinearityWarning, InputError, warn
from .caveats import Caveats
from .predicting import predictions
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
}
#: Python's remedies in the notes. Another interface passes its own to `summarise`.
_REMEDIES = {
    "collinear": "Drop a column from each dependent set, or use Ridge",
    "no_moments": "Call summary(X, y) to get them",
}
_ENOUGH_GROUPS = 20
_UNCENTRED = "With no intercept, TSS and R² are measured about zero, not about the mean."
_NO_DF = (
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
    if fit.penalised and (has_data or cov != "classical"):
        raise _penalty_error(fit, "standard errors", "Call summary() with no data, or refit")
    wants_data = cov != "classical" or any(a is not None for a in (X, y, weights))
    if (wants_data and not has_data) or (isinstance(weights, str) and weights in _COVARIANCES):
        example = "HC3" if cov == "classical" else cov
        raise ValueError(
            "pass both the X and the y that the model was fitted on, and options by name: "
            f"summary(X, y, cov={example!r})"
        )
    if (cov == "cluster") != (groups is not None):
        raise ValueError("cov='cluster' and groups go together; pass both or neither")

    if fit.penalised or not (has_data or fit.moments or fit.omitted is not None):
        each = [_from_attributes(fit, t, level, remedies) for t in range(fit.n_targets)]
    else:
        targets = _from_data(fit, X, y, weights, cov, groups) if has_data else classical(fit)
        each = [_from_core(fit, t, stats, cov, level, remedies) for t, stats in enumerate(targets)]
    return each[0] if fit.coef.ndim == 1 else Summaries(each)


def interval(
    fit: FitResult, X: Any, level: Any, kind: Any, sample_weight: Any
) -> tuple[Floats, Floats]:
    """See `LinearModel.predict_interval`."""
    level = read_level(level)
    kind = scalars.choice(kind, "kind", ("prediction", "confidence"))
    if fit.penalised:
        raise _penalty_error(fit, "intervals", "Refit")
    if fit.omitted is not None:
        raise fit.without_moments_error("predict_interval")
    threads = fit.threads
    X, sample_weight = paired(X=X, sample_weight=sample_weight)
    x, complete = read_new_rows(X, fit.schema, fit.estimator, fit.missing, threads)
    if x.unseen:
        Caveats.of(x.unseen).warn(penalised=False)
    noise = _noise(kind, sample_weight, x.n_rows, complete)
    if _df_resid(fit, 0) == 0:
        warn(f"the intervals are NaN. {_NO_DF}", RuntimeWarning)
        unknown = predictions(fit, x, complete, threads) * np.nan
        return unknown, unknown.copy()
    targets = classical(fit)
    if kind == "prediction" and sample_weight is None:
        _warn_of_unusual_weight(fit)

    def forecast(matrix: Any) -> Floats:
        mean, variance = _inference(fit).forecast(matrix, threads)
        return np.vstack([mean.reshape(-1, len(targets)).T, variance]).T

    made = for_rows(x, complete, forecast)
    mean, variance = made[:, :-1], made[:, -1]
    if open_rows := np.flatnonzero(np.isnan(variance) & ~np.isnan(mean[:, 0])).tolist():
        warn(
            "the fit had collinear or constant columns, and some rows depart from that pattern, so "
            "the data does not determine their predictions. The intervals are NaN at "
            + numbered(open_rows),
            CollinearityWarning,
        )
    scales = [_quantile(stats.df_resid, level) * stats.sigma for stats in targets]
    shape = (x.n_rows, *fit.coef.shape[:-1])
    variance += noise  # in place, since fresh memory costs more than the arithmetic
    half = np.sqrt(variance, out=variance)[:, None] * scales
    return (mean - half).reshape(shape), np.add(mean, half, out=half).reshape(shape)


def half_widths(fit: FitResult, x: Floats, target: int, level: float) -> dict[str, Floats]:
    """Return the half-widths of whichever intervals the model has, for rows of encoded columns."""
    moments = fit.moments
    if fit.penalised or moments is None:
        return {}
    stats = classical(fit)[target]
    variances = {"confidence": _inference(fit).forecast(x, 1)[1]}
    if math.isclose(moments.weight, moments.rows):  # with weights, a new row's noise is unknown
        variances["prediction"] = variances["confidence"] + 1
    scale = _quantile(stats.df_resid, level) * stats.sigma
    widths = {kind: scale * np.sqrt(variance) for kind, variance in variances.items()}
    return {kind: half for kind, half in widths.items() if np.isfinite(half).all()}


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


def _quantile(df: int, level: float) -> float:
    return -float(special.stdtrit(df, (1 - level) / 2)) if df else math.nan


def _penalty_error(fit: FitResult, wanted: str, remedy: str) -> ValueError:
    return InputError(
        f"{fit.estimator} is penalised, which biases it, so its {wanted} would be invalid",
        f"{remedy} with LinearRegression",
        kind="penalised",
    )


def _noise(kind: str, sample_weight: Any, n_rows: int, complete: Array | None) -> float | Floats:
    """Return a new observation's own variance, over sigma squared."""
    weights = read_weights(sample_weight, n_rows)
    if weights is None:
        return float(kind == "prediction")
    if kind == "confidence":
        raise ValueError("sample_weight is for kind='prediction'; a mean's interval needs none")
    if complete is not None:
        weights = np.where(complete, weights, 1)
    if len(bad := np.flatnonzero(~(np.isfinite(weights) & (weights > 0)))):
        raise ValueError(f"sample_weight is {weights[bad[0]]} at row {bad[0]}; it must be above 0")
    return 1 / weights.astype(np.float64)


def _warn_of_unusual_weight(fit: FitResult) -> None:
    moments = fit.moments
    if moments is not None and not 0.1 <= (mean := moments.weight / moments.rows) <= 10:
        warn(
            "these intervals are for new rows of weight 1, but the fit's weights average "
            f"{mean:.3g}. Pass the new rows' weights as sample_weight",
            UserWarning,
        )


def _inference(fit: FitResult) -> inference.Inference:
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


def _statistics(targets: list[inference.Summary]) -> list[Statistics]:
    return [
        Statistics(
            **{
                name: getattr(stats, name) for name in (*_STATISTICS, "df_test", "centred", "exact")
            },
            obstacles=tuple(obstacle.name for obstacle in stats.obstacles),
        )
        for stats in targets
    ]


def classical(fit: FitResult) -> Sequence[Statistics]:
    """Return a least-squares model's figures, from its moments or as they were saved."""
    return fit.omitted or _statistics(_inference(fit).summaries())


def _from_data(
    fit: FitResult, X: Any, y: Any, weights: Any, cov: str, groups: Any
) -> list[Statistics]:
    threads = fit.threads
    X, y, weights, groups = paired(X=X, y=y, sample_weight=weights, groups=groups)
    data = fit.read(X, y, weights)
    codes = np.empty(0, np.intp) if groups is None else _group_codes(groups, data)
    try:
        if fit.moments is not None:
            fitted = _inference(fit)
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


def _group_codes(groups: Any, data: Dataset) -> Array:
    """Number the groups from zero. Rows that are not observations need no group."""
    n_rows = data.x.n_rows
    labels = _group_labels(groups)
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"groups has shape {labels.shape}, but X has {n_rows} rows; give one group for each row"
        )
    labels = labels.reshape(n_rows)
    if labels.dtype.kind in "iu" and labels.min() >= 0 and labels.max() < n_rows // 8:
        return labels
    if labels.dtype.kind in "OUS":  # hashing text is far quicker than sorting it
        numbers: dict[Any, int] = {}
        codes = np.array([numbers.setdefault(label, len(numbers)) for label in labels.tolist()])
        absent = np.array([_is_missing(label) for label in numbers])
    else:
        distinct, codes = np.unique(labels, return_inverse=True)
        absent = distinct != distinct
    gaps = absent[codes]
    if data.weights is not None:
        gaps &= data.weights > 0
    if gaps.any():
        raise ValueError(f"groups is missing at row {gaps.argmax()}; give it one, or drop the row")
    return codes


def _group_labels(groups: Any) -> Array:
    table = find_table(groups, "groups")
    if table and len(table.names) == 1:
        with contextlib.suppress(ValueError):  # dates and the like, which are fine as labels
            (column,) = table.columns([0], "groups")
            if isinstance(column, Factor):
                codes = column.codes
                return codes if codes.min(initial=0) >= 0 else np.where(codes < 0, np.nan, codes)
            if np.ma.is_masked(column):  # large integers, which floats would merge
                groups = column
    if np.ma.is_masked(groups):
        groups = groups.tolist()
    # As objects, a list's NaN stays NaN among text.
    return np.asarray(groups, dtype=object if isinstance(groups, list | tuple) else None)


def _is_missing(label: Any) -> bool:
    """Tell None, NaN, NaT and pandas' NA, which cannot even say whether it equals itself."""
    return label is None or (label == label) not in {True}


def _df_resid(fit: FitResult, target: int) -> int:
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
    penalised = fit.penalised
    df = _df_resid(fit, target)
    if penalised:
        note = "A penalty biases the coefficients, so standard errors and tests would be invalid."
    elif df == 0:
        note = _NO_DF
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
        df_model=int(fit.of_target("rank", target)),
        df_resid=df,
        ess=scores["tss"] - scores["rss"],
        cv_mse=float(fit.of_target("cv_mse", target)) if fit.cv_mse is not None else math.nan,
        notes=[note, *[_UNCENTRED] * (not fit.centred), *_numbers_as_categories(fit)],
    )


def _penalty_title(fit: FitResult, target: int) -> str:
    given = fit.parameters
    names = ("alpha", "l1_ratio") if "l1_ratio" in given else ("alpha",)
    values = (fit.of_target(name, target) if "cv" in given else given[name] for name in names)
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
    half = _quantile(stats.df_test, level) * stats.stderr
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
            yield sentence.format(listed(terms), **remedies)
    if stats.df_resid == 0:
        yield _NO_DF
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
