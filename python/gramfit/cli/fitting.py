"""`gramfit fit`."""

import importlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import gramfit as gf

from .._data.formula.syntax import quoted
from .._estimators.base import LinearModel
from .._estimators.formulas import fit_formula
from .._estimators.ols import least_squares
from .._output.layout import counted
from .._results.covariance import Request
from ..exceptions import InputError
from .files import every_batch, reading, require_writable
from .formulas import counting_from_one, outline
from .reading.batch import Batch
from .reading.columns import Rules
from .reading.request import Regression
from .reading.table import Table
from .terminal import REMEDIES, show, show_json

#: Up to so many cells are fitted at once, which suits wide data and gives what Python's `fit` does.
MOST_CELLS_IN_MEMORY = 4_000_000

_PENALISED = {"ridge": "Ridge", "lasso": "Lasso", "elasticnet": "ElasticNet"}
#: The options that only some models take, by their names in Python.
_OWN_OPTIONS = {
    "threshold": ("huber", "bisquare"),
    **dict.fromkeys(("max_features", "method", "criterion"), ("subset",)),
}
_STATISTICS = ("cov", "df_resid", "sigma", "f", "f_pvalue", "aic", "bic")
_OF_EFFECTS = ("absorbed", "n_singletons", "n_redundant", "within_r2")


def estimator(
    model: str,
    alpha: float | None,
    folds: int | None,
    l1_ratio: float | None,
    standardize: bool,
    solver: str,
    **own: Any,
) -> LinearModel:
    """Return the estimator that the options describe."""
    if l1_ratio is not None and model != "elasticnet":
        raise ValueError("--l1-ratio needs --model elasticnet")
    own = {name: value for name, value in own.items() if value is not None}
    for name in own:
        if model not in _OWN_OPTIONS[name]:
            models = " or ".join(_OWN_OPTIONS[name])
            raise ValueError(f"--{name.replace('_', '-')} needs --model {models}")
    if model != "ols" and model not in _PENALISED:
        if alpha is not None or standardize or solver != "auto":
            raise ValueError(f"--model {model} takes no --alpha, --standardize or --solver")
        if folds is not None and own.get("criterion") != "cv":
            raise ValueError("--folds needs a penalty, or --model subset with --criterion cv")
        if model == "subset":
            return gf.BestSubset(cv=folds or 5, **own)
        return gf.RobustRegression(model, **own)
    if folds is not None and (model == "ols" or alpha is not None):
        raise ValueError("--folds needs --model ridge, lasso or elasticnet, and no --alpha")
    if model == "ols":
        if alpha is not None or standardize:
            raise ValueError("--alpha and --standardize need --model ridge, lasso or elasticnet")
        return gf.LinearRegression(solver=solver)
    made: LinearModel = getattr(gf, _PENALISED[model] + "CV" * (alpha is None))()
    given = {
        "alpha": alpha,
        "cv": folds,
        "l1_ratio": l1_ratio,
        "solver": None if solver == "auto" else solver,
    }
    if given["solver"] and "solver" not in made.get_params():
        raise ValueError("cross-validation has its own solver. Pass --alpha, or drop --solver")
    chosen = {name: value for name, value in given.items() if value is not None}
    return made.set_params(standardize=standardize, **chosen)


def constrain(model: LinearModel, bounds: Sequence[str], group_columns: bool) -> None:
    """Give an estimator the bounds and groups that the options describe."""
    if group_columns:
        if "feature_groups" not in model.get_params():
            raise ValueError("--group-columns needs --model lasso or elasticnet")
        model.set_params(feature_groups="columns")
    if not bounds:
        return
    if "bounds" not in model.get_params():
        raise ValueError("--bounds needs --model ols, ridge, lasso or elasticnet")
    lower, upper = {}, {}
    for text in bounds:
        name, _, ends = text.rpartition("=")
        if name in lower or (not name and len(bounds) > 1):
            raise ValueError("--bounds is given twice for a column; give one for all, or one each")
        try:
            lower[name], upper[name] = (float(end) if end else None for end in ends.split(":"))
        except ValueError:
            raise ValueError(f"--bounds is {text!r}; write it as 0:1, 0: or price=:0") from None
    model.set_params(bounds=(lower[""], upper[""]) if "" in lower else (lower, upper))


def covariance(
    model: str, cov: str | None, groups: Sequence[str], time: str | None, lags: int | None
) -> Request:
    """Return the covariance that the options describe."""
    if model != "ols" and (cov or groups or time or lags is not None):
        raise ValueError("--cov, --cluster, --time and --lags need --model ols")
    if len(groups) > 3:
        raise ValueError(f"--cluster names {len(groups)} columns; give at most 3")
    cov = cov or ("cluster" if groups else "classical")
    try:
        return Request.of(cov, list(groups) or None, time, lags)
    except InputError as error:
        if error.kind == "groups":
            error.amend(problem="--cov cluster and --cluster go together")
        raise


class Job(NamedTuple):
    """What to fit."""

    model: LinearModel
    #: As --model names it.
    kind: str
    formula: str | None
    errors: Request


def run(
    job: Job,
    files: Sequence[str],
    request: Regression,
    rules: Rules,
    save: Path | None,
    saved_parts: Mapping[str, bool],
    as_json: bool,
) -> None:
    """Fit, save and print."""
    model = job.model
    model._check_parameters()
    if save:
        require_writable(save, files)
    with reading(files, request, rules, model.n_jobs) as (table, batches), counting_from_one():
        holder = _holder(job)
        held = every_batch(table, batches, holder) if holder else first_batches(batches)
        if (more := next(batches, None)) is None:
            _fit_in_memory(job, table, held, request.ids)
        else:
            # The summary's imports are slow, so they are made while the reader works ahead.
            importlib.import_module(".._results.summarising", __package__)
            _fit_stream(job, table, itertools.chain(_emptying(held), [more], batches))
    if save:
        model.save(save, **saved_parts)
    threads = model.n_jobs or gf.available_threads()
    if as_json:
        show_json(_document(model, job.kind, table, threads))
        return
    from .._results.summarising import summarise

    show(summarise(model._result(), remedies=REMEDIES))
    machine = f"{gf.instruction_set()} instructions, {counted(threads, 'thread')}"
    show(f"\nSolver {model.solver_}, {machine}")


def _holder(job: Job) -> str | None:
    """Return what needs all the rows at once, if anything does."""
    if job.errors.cov != "classical":
        return f"--cov {job.errors.cov}"
    if job.kind in _OWN_OPTIONS["threshold"]:
        return f"--model {job.kind}"
    formula = None if job.formula is None else outline(job.formula)
    if formula and (formula.needs_all_rows or formula.absorbed or formula.instruments):
        return "this formula"
    return None


def _fit_stream(job: Job, table: Table, batches: Iterator[Batch]) -> None:
    if job.formula is None:
        job.model.fit_chunks((table.to_arguments([each]) for each in batches), progress=False)
        return
    frames = (table.to_arrow([each]) for each in batches)
    job.model._adopt(fit_formula(job.model, job.formula, frames, table.name_of("weights"), False))


def _fit_in_memory(job: Job, table: Table, held: list[Batch], ids: Sequence[str]) -> None:
    model, formula, weights = job.model, job.formula, table.name_of("weights")
    try:
        if formula is None and job.errors.cov == "classical":
            model.fit(*table.to_arguments(held))
            return
        frame = table.with_ids(held, ids)
        held.clear()
        if formula is None:
            features = (quoted(each.name) for each in table.columns if each.role == "feature")
            formula = f"{quoted(table.name_of('target') or '')} ~ {' + '.join(features)}"
        if isinstance(model, gf.LinearRegression):
            model._adopt(least_squares(model, formula, frame, weights, *job.errors))
        else:
            model.fit_formula(formula, frame, weights)
    except InputError as error:
        if error.subject != "cv":
            raise
        problem = f"the table has too few rows for {model.get_params()['cv']} folds"
        raise InputError(
            problem,
            "Pass --alpha, or fewer --folds" if job.kind in _PENALISED else "Pass fewer --folds",
        ) from None


def first_batches(batches: Iterator[Batch]) -> list[Batch]:
    """Read as many rows as are fitted at once."""
    held, cells = [], 0
    while cells < MOST_CELLS_IN_MEMORY and (batch := next(batches, None)) is not None:
        held.append(batch)
        cells += len(batch.values) * batch.n_rows
    return held


def _emptying(held: list[Batch]) -> Iterator[Batch]:
    while held:
        yield held.pop(0)


def _alpha(model: Any) -> Any:
    return getattr(model, "alpha_", getattr(model, "alpha", None))


def _document(model: LinearModel, kind: str, table: Table, threads: int) -> dict[str, Any]:
    names = model.coef_names_.tolist()
    document = {
        "model": kind,
        "target": (model._result().schema.targets or [""])[0] or table.name_of("target"),
        "intercept": model.intercept_,
        "coefficients": dict(zip(names, model.coef_.tolist(), strict=True)),
        "r2": model.r2_,
        "adjusted_r2": model.adjusted_r2_,
        "n_rows": model.n_rows_,
        "n_dropped": model.n_dropped_,
    }
    if isinstance(model, gf.BestSubset):
        document["subsets"] = [[names[j] for j in subset] for subset in model.subsets_]
        document |= {"rss_path": model.rss_path_.tolist(), "size": model.size_}
        document["proved_best"] = model.proved_best_
    elif model._result().errors or not model._result().biased:
        summary = model.summary()
        terms = (
            summary.names,
            *(getattr(summary, a).tolist() for a in ("coef", "stderr", "t", "pvalue", "conf_int")),
        )
        keys = ("name", "coef", "stderr", "t", "pvalue", "conf_int")
        document["terms"] = [
            dict(zip(keys, term, strict=True)) for term in zip(*terms, strict=True)
        ]
        document |= {name: getattr(summary, name) for name in _STATISTICS}
        document |= {name: getattr(summary, name) for name in _OF_EFFECTS if summary.absorbed}
        if summary.wu_hausman:
            document["first_stage_f"] = {name: test.f for name, test in summary.first_stage.items()}
            document["wu_hausman_pvalue"] = summary.wu_hausman.pvalue
            document["sargan_pvalue"] = summary.sargan_pvalue
    elif kind != "ols":
        document["alpha"] = _alpha(model)
    machine = {"instruction_set": gf.instruction_set(), "threads": threads}
    return document | {"solver": model.solver_} | machine
