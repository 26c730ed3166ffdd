"""Summaries and intervals: the core's standard errors, with scipy's distributions."""

from __future__ import annotations

import contextlib
import math
import re
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from . import _core, _parameters
from ._arrays import Array, Floats, find_table
from ._core import inference
from ._doubts import Doubts
from ._layout import column_name, counted, listed, numbered
from ._predicting import predictions
from ._schema import _WHOLE_NUMBER
from ._summary import Figures, Summaries, Summary
from ._validation import Dataset, for_rows, paired, read_dataset, read_new_rows, read_weights
from .exceptions import BadValueError, CollinearityWarning, saved_without_moments, warn

if TYPE_CHECKING:
    from ._base import LinearModel

_COVARIANCES = inference.Covariance.__members__
_FIGURES = (
    *("coef", "stderr", "t", "n_rows", "df_model", "df_resid", "rss", "ess", "tss", "sigma"),
    *("r2", "adjusted_r2", "f", "log_likelihood", "aic", "bic"),
)
_OBSTACLES = {
    "collinear": "The columns are collinear, so the data does not determine {}. The values shown "
    "are the solution of least norm. Drop a column from each dependent set, or use Ridge.",
    "constant": "There is no variation in {}, so there is no coefficient to estimate.",
    "single_row": "A row of leverage 1 alone decides {}, and its error cannot be estimated. Drop "
    "that row or its column.",
    "single_cluster": "One group alone decides {}, and clustered errors cannot be estimated from "
    "one group. That does no harm to the other terms.",
}
_ENOUGH_GROUPS = 20
_UNCENTRED = "With no intercept, TSS and R² are measured about zero, not about the mean."
_NO_FREEDOM = (
    "There are no residual degrees of freedom: the fit passes through every row, which leaves "
    "nothing to estimate the noise from. Add rows, or drop columns."
)

# Factorisations are kept beside the models rather than in them, so that pickles stay plain.
_factored: weakref.WeakKeyDictionary[_core.Moments, tuple[bool, inference.Inference]]
_factored = weakref.WeakKeyDictionary()


def is_penalised(model: LinearModel) -> bool:
    """Tell whether a fitted model has a penalty."""
    return hasattr(model, "alpha") or hasattr(model, "alpha_")


def summarise(
    model: LinearModel, X: Any, y: Any, weights: Any, cov: Any, groups: Any, level: Any
) -> Summary | Summaries:
    """See `Inference.summary`."""
    model = model._as_fitted()
    level = read_level(level)
    cov = _covariance_name(cov)
    has_data = X is not None and y is not None
    if is_penalised(model) and (has_data or cov != "classical"):
        raise _penalty_error(model, "standard errors", "Call summary() with no data, or refit")
    wants_data = cov != "classical" or any(a is not None for a in (X, y, weights))
    if (wants_data and not has_data) or (isinstance(weights, str) and weights in _COVARIANCES):
        example = "HC3" if cov == "classical" else cov
        raise ValueError(
            "pass both the X and the y that the model was fitted on, and options by name: "
            f"summary(X, y, cov={example!r})"
        )
    if (cov == "cluster") != (groups is not None):
        raise ValueError("cov='cluster' and groups go together; pass both or neither")

    if is_penalised(model) or not (has_data or model._moments or "_omitted" in vars(model)):
        each = [_from_attributes(model, t, level) for t in range(len(np.atleast_2d(model.coef_)))]
    else:
        results = _from_data(model, X, y, weights, cov, groups) if has_data else classical(model)
        each = [_from_core(model, t, result, cov, level) for t, result in enumerate(results)]
    return each[0] if model.coef_.ndim == 1 else Summaries(each)


def interval(
    model: LinearModel, X: Any, level: Any, kind: Any, sample_weight: Any
) -> tuple[Floats, Floats]:
    """See `Inference.predict_interval`."""
    model = model._as_fitted()
    level = read_level(level)
    kind = _parameters.choice(kind, "kind", ("prediction", "confidence"))
    if is_penalised(model):
        raise _penalty_error(model, "intervals", "Refit")
    if "_omitted" in vars(model):
        raise saved_without_moments(type(model).__name__, "predict_interval")
    threads = _parameters.threads(model.n_jobs)
    X, sample_weight = paired(X=X, sample_weight=sample_weight)
    x, complete = read_new_rows(X, model._schema, type(model).__name__, model.missing, threads)
    if x.unseen:
        Doubts.of(x.unseen).warn(penalised=False)
    noise = _noise(kind, sample_weight, x.n_rows, complete)
    if _residual_freedom(model, 0) == 0:
        warn(f"the intervals are NaN. {_NO_FREEDOM}", RuntimeWarning)
        unknown = predictions(vars(model), x, complete, threads) * np.nan
        return unknown, unknown.copy()
    results = classical(model)
    if kind == "prediction" and sample_weight is None:
        _warn_of_unusual_weight(model)

    def forecast(matrix: Any) -> Floats:
        mean, variance = _inference(model).forecast(matrix, threads)
        return np.vstack([mean.reshape(-1, len(results)).T, variance]).T

    made = for_rows(x, complete, forecast)
    mean, variance = made[:, :-1], made[:, -1]
    if open_rows := np.flatnonzero(np.isnan(variance) & ~np.isnan(mean[:, 0])).tolist():
        warn(
            "the fit had collinear or constant columns, and some rows depart from that pattern, so "
            "the data does not determine their predictions. The intervals are NaN at "
            + numbered(open_rows),
            CollinearityWarning,
        )
    scales = [_quantile(result.df_resid, level) * result.sigma for result in results]
    shape = (x.n_rows, *model.coef_.shape[:-1])
    variance += noise  # in place, since fresh memory costs more than the arithmetic
    half = np.sqrt(variance, out=variance)[:, None] * scales
    return (mean - half).reshape(shape), np.add(mean, half, out=half).reshape(shape)


def half_widths(model: LinearModel, x: Floats, target: int, level: float) -> dict[str, Floats]:
    """Return the half-widths of whichever intervals the model has, for rows of encoded columns."""
    model = model._as_fitted()
    moments = model._moments
    if is_penalised(model) or moments is None:
        return {}
    result = classical(model)[target]
    variances = {"confidence": _inference(model).forecast(x, 1)[1]}
    if math.isclose(moments.weight, moments.rows):  # with weights, a new row's noise is unknown
        variances["prediction"] = variances["confidence"] + 1
    scale = _quantile(result.df_resid, level) * result.sigma
    widths = {kind: scale * np.sqrt(variance) for kind, variance in variances.items()}
    return {kind: half for kind, half in widths.items() if np.isfinite(half).all()}


def read_level(level: Any) -> float:
    """Return an interval's level."""
    if not 0 < _parameters.number(level, "level") < 1:
        raise ValueError(f"level is {level!r}; it must lie between 0 and 1, as 0.95 does")
    return float(level)


def _covariance_name(cov: Any) -> str:
    spellings = {name.lower(): name for name in _COVARIANCES} | {"nonrobust": "classical"}
    return _parameters.choice(spellings.get(str(cov).lower(), cov), "cov", tuple(_COVARIANCES))


def _quantile(freedom: int, level: float) -> float:
    return -float(special.stdtrit(freedom, (1 - level) / 2)) if freedom else math.nan


def _penalty_error(model: LinearModel, wanted: str, remedy: str) -> ValueError:
    return ValueError(
        f"{type(model).__name__} is penalised, which biases it, so its {wanted} would be invalid. "
        f"{remedy} with LinearRegression"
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


def _warn_of_unusual_weight(model: LinearModel) -> None:
    moments = model._moments
    if moments is not None and not 0.1 <= (mean := moments.weight / moments.rows) <= 10:
        warn(
            "these intervals are for new rows of weight 1, but the fit's weights average "
            f"{mean:.3g}. Pass the new rows' weights as sample_weight",
            UserWarning,
        )


def _inference(model: LinearModel) -> inference.Inference:
    moments = model._moments
    if moments is None:
        raise ValueError(
            f"the solver {model.solver_!r} did not form the cross-products that intervals need. "
            "Refit with solver='cholesky'"
        )
    intercept = _parameters.flag(model.fit_intercept, "fit_intercept")
    known = _factored.get(moments)
    if known is None or known[0] != intercept:
        threads = _parameters.threads(model.n_jobs)
        known = _factored[moments] = intercept, inference.Inference(moments, intercept, threads)
    return known[1]


def _describe_the_fit(model: LinearModel, results: list[Figures]) -> bool:
    """Tell whether figures from some data are the model's, which has no moments to compare."""
    if len(results) != np.size(model.tss_):
        return False
    saved = vars(model).get("_omitted")
    return all(
        result.n_rows == model.n_rows_
        and (
            math.isclose(result.tss, _of_target(model, "tss_", t), rel_tol=1e-5)
            # An iterative fit may have missed a constant among its columns.
            or (result.centred != _is_centred(model) and _agree_in_rss(model, result, t))
        )
        and (not saved or _agree(result, saved[t]))
        for t, result in enumerate(results)
    )


def _is_centred(model: LinearModel) -> bool:
    return bool(vars(model).get("_centred", model.fit_intercept))  # 0.1.0 kept no such mark


def _agree_in_rss(model: LinearModel, found: Figures, target: int) -> bool:
    rss, tss = (_of_target(model, name, target) for name in ("rss_", "tss_"))
    return bool(abs(found.rss - rss) <= 1e-5 * rss + 1e-10 * tss)


def _agree(found: Figures, saved: Figures) -> bool:
    """Leaves room for cells that have been through single precision."""
    apart = np.abs(found.coef - saved.coef) > 0.01 * saved.stderr + 1e-5 * np.abs(saved.coef).max()
    return abs(found.rss - saved.rss) <= 1e-5 * saved.tss and not apart.any()


def _figures(results: list[inference.Summary]) -> list[Figures]:
    return [
        Figures(
            **{name: getattr(result, name) for name in (*_FIGURES, "df_test", "centred", "exact")},
            obstacles=tuple(obstacle.name for obstacle in result.obstacles),
        )
        for result in results
    ]


def classical(model: LinearModel) -> list[Figures]:
    """Return a least-squares model's figures, from its moments or as they were saved."""
    return vars(model).get("_omitted") or _figures(_inference(model).summaries())


def _from_data(
    model: LinearModel, X: Any, y: Any, weights: Any, cov: str, groups: Any
) -> list[Figures]:
    threads = _parameters.threads(model.n_jobs)
    X, y, weights, groups = paired(X=X, y=y, sample_weight=weights, groups=groups)
    data = read_dataset(X, y, weights, model.missing, threads, model._schema, type(model).__name__)
    codes = np.empty(0, np.intp) if groups is None else _group_codes(groups, data)
    try:
        if model._moments is not None:
            fitted = _inference(model)
        else:
            moments = _core.Moments.from_data(data.core, threads)
            fitted = inference.Inference(moments, model.fit_intercept, threads)
            if not _describe_the_fit(model, _figures(fitted.summaries())):
                raise ValueError(
                    "this is not the data that the model was fitted on. "
                    "Pass the same X, y and sample_weight as the fit had"
                )
        return _figures(fitted.summaries_from(data.core, _COVARIANCES[cov], codes, threads))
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
        from ._frames import Coded

        with contextlib.suppress(ValueError):  # dates and the like, which are fine as labels
            (column,) = table.columns([0], "groups")
            if isinstance(column, Coded):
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


def _of_target(model: LinearModel, attribute: str, target: int) -> Any:
    value = getattr(model, attribute)
    return value[target] if model.coef_.ndim == 2 and np.ndim(value) else value


def _residual_freedom(model: LinearModel, target: int) -> int:
    rank = int(_of_target(model, "rank_", target))
    return max(model.n_rows_ - rank - int(model.fit_intercept), 0)


def _own_coefficients(model: LinearModel, target: int) -> Floats:
    coef: Floats = np.append(
        _of_target(model, "intercept_", target), _of_target(model, "coef_", target)
    )
    return coef if model.fit_intercept else coef[1:]


def _common(model: LinearModel, target: int, title: str, level: float) -> dict[str, Any]:
    coef = _of_target(model, "coef_", target)
    columns = [column_name(model._schema.label(j)) for j in range(len(coef))]
    intercept = "(intercept)" if "intercept" in columns else "intercept"
    name = model._schema.targets[target] if model._schema.targets else target
    return {
        "title": title if model.coef_.ndim == 1 else f"Target {name!r}: {title}",
        "target": name,
        "names": [intercept, *columns] if model.fit_intercept else columns,
        "selected": [columns[j] for j in np.flatnonzero(coef)],
        "has_intercept": bool(model.fit_intercept),
        "level": level,
        "n_dropped": model.n_dropped_,
    }


def _from_attributes(model: LinearModel, target: int, level: float) -> Summary:
    """Summarise a model that has no standard errors."""
    penalised = is_penalised(model)
    freedom = _residual_freedom(model, target)
    if penalised:
        note = "A penalty biases the coefficients, so standard errors and tests would be invalid."
    elif freedom == 0:
        note = _NO_FREEDOM
    else:
        note = (
            f"The solver {model.solver_!r} did not form the cross-products that standard errors "
            "need. Call summary(X, y) to get them."
        )
    coef = _own_coefficients(model, target)
    fit = {
        name: float(_of_target(model, f"{name}_", target))
        for name in ("rss", "tss", "r2", "adjusted_r2")
    }
    figures: dict[str, Any] = {
        **_common(
            model, target, _penalty_title(model, target) if penalised else "Least squares", level
        ),
        **fit,
        **{name: np.full(len(coef), np.nan) for name in ("stderr", "t", "pvalue")},
    }
    return Summary(
        **figures,
        penalised=penalised,
        coef=coef,
        conf_int=np.full((len(coef), 2), np.nan),
        n_rows=model.n_rows_,
        df_model=int(_of_target(model, "rank_", target)),
        df_resid=freedom,
        ess=fit["tss"] - fit["rss"],
        cv_mse=float(_of_target(model, "cv_mse_", target)) if hasattr(model, "cv") else math.nan,
        notes=[note, *[_UNCENTRED] * (not _is_centred(model)), *_numbers_as_categories(model)],
    )


def _penalty_title(model: LinearModel, target: int) -> str:
    given = model.get_params()
    settings = [
        f"{name}={_of_target(model, name + '_' * ('cv' in given), target):.6g}"
        for name in ("alpha", "l1_ratio")
        if name == "alpha" or name in given
    ]
    settings += [f"{name}=True" for name in ("standardize", "positive") if given.get(name)]
    if given.get("rule") == "1se":
        settings.append("rule='1se'")
    if given.get("penalty_factor") is not None:
        settings.append("penalty_factor=...")
    return f"{type(model).__name__}({', '.join(settings)})"


def _from_core(model: LinearModel, target: int, result: Figures, cov: str, level: float) -> Summary:
    errors = {
        "classical": "",
        "cluster": f" with errors clustered in {result.df_test + 1:,} groups",
    }
    title = "Least squares" + errors.get(cov, f" with {cov} standard errors")
    common = _common(model, target, title, level)
    half = _quantile(result.df_test, level) * result.stderr
    return Summary(
        **common,
        **{name: getattr(result, name) for name in _FIGURES},
        cov=cov,
        pvalue=2 * special.stdtr(result.df_test, -np.abs(result.t)),
        conf_int=np.column_stack([result.coef - half, result.coef + half]),
        f_pvalue=float(special.fdtrc(result.df_model, result.df_test, result.f)),
        notes=[
            *_notes(model, target, result, common["names"], cov),
            *_numbers_as_categories(model),
        ],
    )


def _numbers_as_categories(model: LinearModel) -> Iterator[str]:
    """Text is how many people ask for categories, but it is also what a stray word leaves."""
    names = model._schema.names or ()
    for j, each in model._schema.categories.items():
        if each.kind == "text" and all(re.fullmatch(_WHOLE_NUMBER, v) for v in each.levels):
            yield (
                f"Column {names[j]!r} holds whole numbers as text, which were taken as categories "
                f"({counted(len(each.levels), 'level')}). For one slope, convert it to numbers."
            )


def _notes(
    model: LinearModel, target: int, result: Figures, names: list[str], cov: str
) -> Iterator[str]:
    for obstacle, sentence in _OBSTACLES.items():
        if terms := [
            repr(n) for n, own in zip(names, result.obstacles, strict=True) if own == obstacle
        ]:
            yield sentence.format(listed(terms))
    if result.df_resid == 0:
        yield _NO_FREEDOM
    elif result.exact:
        cause = "The target is constant, so the" if result.tss == 0 else "The"
        yield f"{cause} fit is exact to within rounding, and the tests say nothing."
    elif cov == "cluster" and result.df_test < result.df_model:
        yield (
            f"F is NaN, because {counted(result.df_test + 1, 'group')} cannot test "
            f"{counted(result.df_model, 'coefficient')} together."
        )
    elif result.df_model and math.isnan(result.f):
        yield f"F is NaN, because the {cov} covariance of the coefficients is singular."
    if cov == "cluster" and result.df_test + 1 < _ENOUGH_GROUPS:
        yield "With so few groups, clustered standard errors are apt to be too small."
    if not result.centred:
        yield _UNCENTRED
    if model.solver_ in ("summation", "cholesky"):
        return
    gap = np.abs(_own_coefficients(model, target) - result.coef)
    if np.any(gap > 0.01 * result.stderr + 1e-6 * np.abs(result.coef).max()):
        yield (
            f"The solver {model.solver_!r} stopped short of the least-squares solution. This table "
            "describes that solution, not the model's coef_."
        )
