"""Fitting fixed effects and instruments, and predicting with them."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import _core
from .._data import Array, scalars
from .._data.arguments import paired
from .._data.dataset import Dataset, ErrorContext, Predictors, read_dataset
from .._data.design import table_of
from .._data.formula.terms import Formula, no_column
from .._data.ids import Coded, as_text, read_factors
from .._data.schema import Schema, Unseen
from .._stream.repeats import LEAST_ROWS, Repeats
from ..exceptions import InputError, bad_cell
from .covariance import Request
from .effects import Effects, Panel, Test
from .result import FitResult, Plan
from .statistics import Errors


def fit_panel(
    formula: Formula, table: Any, weights: Any, request: Request, parameters: Mapping[str, Any]
) -> FitResult:
    """Return the result of `LinearRegression` with these parameters."""
    threads = scalars.threads(parameters["n_jobs"])
    intercept = bool(formula.absorbed or parameters["fit_intercept"])
    with ErrorContext() as context:
        whole = formula.with_terms(formula.terms + formula.instruments)
        data = read_dataset(table, whole, weights, parameters["missing"], threads, False, intercept)
        context.schema, context.y = data.x.schema, data.y
        schema, n_endogenous = _regressors(data.x.schema, formula)
        factors = read_factors(formula.absorbed, table, data.x.n_rows, data.weights, threads)
        model, groups = _error_model(request, factors, table, data.x.n_rows, threads)
        fit = _core.fit_panel(
            data.core,
            [(each.codes, len(each.levels)) for each in factors],
            n_endogenous,
            data.x.schema.n_features - schema.n_features,
            intercept,
            model,
            threads,
        )
    errors = Errors.of([fit.summary], request.cov, groups)
    stats, domain = errors.targets[0], fit.domain
    effects, start = [], schema.n_features
    for coded, found in zip(factors, fit.factors, strict=True):
        values = found.effects
        relation = domain["factors"][start : start + len(values)] if domain else None
        start += len(values)
        levels = coded.levels
        if data.weights is not None and not (seen := ~np.isnan(values)).all():
            levels, values = levels.take(seen), values[seen]
            relation = None if relation is None else relation[seen]
        effects.append(Effects(levels, values, relation))
    if domain:
        domain["factors"] = domain["factors"][: schema.n_features]
    panel = Panel(
        slopes=fit.coef,
        constant=fit.intercept,
        n_levels=[each.n_levels for each in fit.factors],
        n_singletons=fit.n_singletons,
        n_redundant=fit.n_redundant,
        within_r2=fit.within_r2,
        constant_within=fit.constant_within,
        effects=effects,
        first_stage=[Test.of(each) for each in fit.first_stage],
        sargan=fit.sargan,
        sargan_df=fit.sargan_df,
        wu_hausman=Test.of(fit.wu_hausman),
        has_rare_rows=not formula.is_null and _has_rare_rows(data),
    )
    first = len(stats.coef) - schema.n_features
    return FitResult(
        coef=np.zeros(1) if formula.is_null else stats.coef[first:].copy(),
        intercept=float(stats.coef[0]) if first else 0.0,
        correction=0.0,
        **{name: getattr(stats, name) for name in ("r2", "adjusted_r2", "rss", "tss", "n_rows")},
        rank=stats.df_model + int(stats.centred and not intercept),
        n_iter=1,
        dual_gap=None,
        cost_history=None,
        n_dropped=data.n_dropped,
        solver="cholesky",
        estimator="LinearRegression",
        parameters=parameters,
        penalised=False,
        schema=schema,
        centred=stats.centred,
        domain=domain,
        plan=Plan.of(fit.plan),
        errors=errors,
        panel=panel,
    ).named()


def _regressors(whole: Schema, formula: Formula) -> tuple[Schema, int]:
    """Return the schema without the instruments, and the number of endogenous coefficients."""
    assert whole.formula

    def first(count: int) -> Schema:
        categories = {j: each for j, each in whole.categories.items() if j < count}
        return whole._replace(n_columns=count, names=formula.names[:count], categories=categories)

    schema = first(len(formula.design))._replace(
        formula=formula.with_learned(whole.formula.learned)
    )
    exogenous = sum(column.term not in formula.endogenous for column in formula.design)
    return schema, schema.n_features - first(exogenous).n_features


def _has_rare_rows(data: Dataset) -> bool:
    """Tell whether some column or level may single out one or two rows."""
    repeats = Repeats.of(data)
    if not repeats or repeats.values or (repeats.cells and not repeats.cells_are_large()):
        return True
    counted = slice(None) if data.weights is None else data.weights != 0
    codes = (block[0][counted] for block in data.x.matrix if isinstance(block, tuple))
    return any(np.bincount(each).min() < LEAST_ROWS for each in codes)


def _error_model(
    request: Request, factors: list[Coded], table: Any, n_rows: int, threads: int
) -> tuple[_core.inference.ErrorModel, list[str]]:
    """As `Request.read`, but without numbering a factor's ids a second time."""
    groups = [request.groups] if isinstance(request.groups, str) else request.groups
    if not (isinstance(groups, list | tuple) and 0 < len(groups) < min(4, n_rows)):
        return request.read(table, n_rows, threads)
    known = {each.levels.name: each.codes for each in factors if len(each.levels.columns) == 1}
    coded = [known.get(each, each) if isinstance(each, str) else each for each in groups]
    model, names = request._replace(groups=coded).read(table, n_rows, threads)
    if len(names) == len(groups):
        names = [g if isinstance(g, str) else name for g, name in zip(groups, names, strict=True)]
    return model, names


def refit(fit: FitResult, table: Any, y: Any, weights: Any, request: Request) -> FitResult:
    """Return a fit under another covariance, or refuse data that is not its own."""
    formula = fit.schema.formula
    assert formula
    if y is not None:
        raise InputError("comes from the formula", "pass the table alone", subject="y")
    for name, ids in (("groups", request.groups), ("time", request.time)):
        for each in ids if isinstance(ids, list | tuple) and len(ids) <= 3 else [ids]:
            paired(data=table, **{name: each})
    again = fit_panel(
        formula, table, formula.weights if weights is None else weights, request, fit.parameters
    )
    assert fit.errors
    assert again.errors
    before, after = fit.errors.targets[0], again.errors.targets[0]
    if not (
        (again.n_rows, after.df_resid) == (fit.n_rows, before.df_resid)
        and again.schema.feature_names == fit.schema.feature_names
        and abs(after.rss - before.rss) <= 1e-5 * before.rss + 1e-10 * before.tss
        and not np.any(
            abs(after.coef - before.coef) > 0.01 * before.stderr + 1e-5 * abs(before.coef)
        )
    ):
        raise ValueError(
            "this is not the data that the model was fitted on. Pass the same table and weights "
            "as the fit had"
        )
    return again


def as_plain(
    fit: FitResult, table: Any, x: Predictors, chosen: Array | None, drops: bool, threads: int
) -> tuple[FitResult, Predictors, Array | None]:
    """Return an ordinary fit and rows that predict alike, with indicators for the rows' levels.

    `chosen` marks the rows to predict, or is None for all. If the model `drops` rows, those with a
    missing or unseen level are taken out of it; otherwise they are refused.
    """
    panel, domain = fit.panel, fit.domain
    assert panel
    assert isinstance(x.matrix, list)
    if len(panel.effects) < len(panel.n_levels):
        raise InputError(
            "this model was saved without the fixed effects that predictions need",
            "Save the original model with effects=True",
            kind="saved_without_effects",
        )
    slopes, intercept = panel.for_predictions(fit.coef, fit.intercept)
    coef, blocks, unseen = [slopes], list(x.matrix), x.unseen
    relation = [domain["factors"]] if domain else []
    needed = np.zeros(x.n_rows, bool) if drops else chosen
    columns = [each.levels.columns for each in panel.effects]
    available = table_of(table).names
    for name in itertools.chain(*columns):
        if name not in available:
            raise InputError(*no_column(name, available), kind="formula")
    found = read_factors(columns, table, x.n_rows, needed, threads)
    for effects, (levels, codes) in zip(panel.effects, found, strict=True):
        places = np.append(effects.levels.find(levels), -1)  # the last is for missing ids
        if (places[:-1] < 0).any() or codes.min(initial=0) < 0:
            known = places[codes] >= 0
            chosen_before = np.ones(x.n_rows, bool) if chosen is None else chosen
            new = chosen_before & ~known & (codes >= 0)
            if new.any():
                unseen = _with_unseen(unseen, Coded(levels, codes), new, drops)
            chosen, codes = chosen_before & known, np.maximum(codes, 0)
        blocks.append((codes, len(places), 0))
        coef.append(effects.values[places])
        if effects.relation is not None:
            relation.append(effects.relation[places])
    if domain:
        domain = domain.copy()
        domain["factors"] = np.concatenate(relation)
    plain = fit._replace(coef=np.concatenate(coef), intercept=intercept, domain=domain, panel=None)
    return plain, x._replace(matrix=blocks, unseen=unseen), chosen


def _with_unseen(before: Unseen | None, factor: Coded, rows: Array, allowed: bool) -> Unseen:
    levels, codes = factor

    def label(code: int) -> str:
        key = levels.keys[code]
        return "^".join(map(as_text, key if levels.columns[1:] else [key]))

    if not allowed:
        row = int(rows.argmax())
        advice = "Fit on data that has it, or set missing='drop' to predict only the other rows"
        what = f"the unseen level {label(codes[row])!r:.80}"
        raise bad_cell("X", what, (row, 0), levels.name, advice)
    names = {(levels.name, label(code)) for code in np.unique(codes[rows]).tolist()}
    return Unseen(rows | before.rows, names | before.levels) if before else Unseen(rows, names)
