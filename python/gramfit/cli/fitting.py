"""`gramfit fit`."""

import importlib
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import gramfit as gf

from .._estimators.base import LinearModel
from .._output.layout import counted
from ..exceptions import InputError
from .files import reading, require_writable
from .reading.batch import Batch
from .reading.columns import Rules
from .reading.request import Regression
from .reading.table import Table
from .terminal import REMEDIES, show, show_json

#: Up to so many cells are fitted at once, which suits wide data and gives what Python's `fit` does.
MOST_CELLS_IN_MEMORY = 4_000_000

_PENALISED = {"ridge": "Ridge", "lasso": "Lasso", "elasticnet": "ElasticNet"}
_STATISTICS = ("df_resid", "sigma", "f", "f_pvalue", "aic", "bic")


def estimator(
    model: str,
    alpha: float | None,
    folds: int | None,
    l1_ratio: float | None,
    standardize: bool,
    solver: str,
) -> LinearModel:
    """Return the estimator that the options describe."""
    if l1_ratio is not None and model != "elasticnet":
        raise ValueError("--l1-ratio needs --model elasticnet")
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


def run(
    model: LinearModel,
    kind: str,
    files: Sequence[str],
    request: Regression,
    rules: Rules,
    save: Path | None,
    moments: bool | Literal["auto"],
    as_json: bool,
) -> None:
    """Fit, save and print."""
    model._check_parameters()
    if save:
        require_writable(save, files)
    with reading(files, request, rules, model.n_jobs) as (table, batches):
        held = _first(batches)
        if (more := next(batches, None)) is None:
            _fit_in_memory(model, table.to_arguments(held))
        else:
            # The summary's imports are slow, so they are made while the reader works ahead.
            importlib.import_module(".._results.uncertainty", __package__)
            stream = itertools.chain(_emptying(held), [more], batches)
            model.fit_chunks((table.to_arguments([each]) for each in stream), progress=False)
    if save:
        model.save(save, moments=moments)
    threads = model.n_jobs or gf.available_threads()
    if as_json:
        show_json(_document(model, kind, table, threads))
        return
    from .._results.uncertainty import summarise

    show(summarise(model._result(), remedies=REMEDIES))
    machine = f"{gf.instruction_set()} instructions, {counted(threads, 'thread')}"
    show(f"\nSolver {model.solver_}, {machine}")


def _fit_in_memory(model: LinearModel, arguments: Sequence[Any]) -> None:
    try:
        model.fit(*arguments)
    except InputError as error:
        if error.subject != "cv":
            raise
        problem = f"the table has too few rows for {model.get_params()['cv']} folds"
        raise InputError(problem, "Pass --alpha, or fewer --folds") from None


def _first(batches: Iterator[Batch]) -> list[Batch]:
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
        "target": table.columns[model.n_features_in_].name,
        "intercept": model.intercept_,
        "coefficients": dict(zip(names, model.coef_.tolist(), strict=True)),
        "r2": model.r2_,
        "adjusted_r2": model.adjusted_r2_,
        "n_rows": model.n_rows_,
        "n_dropped": model.n_dropped_,
    }
    if kind == "ols":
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
    else:
        document["alpha"] = _alpha(model)
    machine = {"instruction_set": gf.instruction_set(), "threads": threads}
    return document | {"solver": model.solver_} | machine
