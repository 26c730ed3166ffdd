"""Reading a model file of any version, and refusing one that is inconsistent."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ... import _core
from ..._data.schema import Schema
from ..._stream.repeats import Repeats
from ...exceptions import InputError
from ..result import (
    FEWEST_RIDGE_ALPHAS,
    FitResult,
    Unsaved,
    added_to_search_after_0_1,
)
from .columns import read_schema
from .entries import as_count, as_fields, as_numbers, as_type, parameter, plain, require
from .inference import read_errors, read_panel, read_statistics
from .layout import (
    ALWAYS,
    BY_NAME,
    FIRST_PARAMETERS,
    FORMAT,
    KEYS,
    NOT_FINITE,
    OF_ESTIMATOR,
    OF_SEARCH,
    OF_SOLVER,
    OMITTED,
    PER_TARGET,
    VERSION,
)

T = TypeVar("T")


def load(
    path: str | os.PathLike[str],
    build: Callable[[FitResult], T],
    implied: Callable[[str], Mapping[str, Any]],
) -> T:
    """Return what `build` makes of a file's result. It raises ValueError to refuse the file.

    Given an estimator's name, `implied` returns the values of parameters that a file predates.
    """
    path = Path(path)
    foreign = InputError(
        f"{path} is not a gramfit model", "give a file that model.save wrote", kind="not_a_model"
    )
    with path.open("rb") as file:
        head = file.read(4096)
        if b"{" not in head[:64]:  # spares reading a large data file given by mistake
            raise foreign if head else ValueError(f"{path} is empty; save the model again")
        content = head + file.read()
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        if FORMAT.encode() not in head:
            raise foreign from None
        raise ValueError(f"{path} is truncated or damaged ({error}); save it again") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise foreign
    version = document.get("version")
    if type(version) is int and version > VERSION:
        raise ValueError(
            f"{path} has format version {version}, which is newer than this gramfit reads "
            f"({VERSION}); upgrade gramfit"
        )
    try:
        return build(restore(_migrated(document, implied)))
    except (ValueError, OverflowError, RecursionError) as error:
        raise ValueError(f"{path} is inconsistent: {error}. Save the model again") from None


def _migrated(
    document: dict[str, Any], implied: Callable[[str], Mapping[str, Any]]
) -> dict[str, Any]:
    """Return a document of an earlier version as one of the present version."""
    version = as_type(document.get("version"), int, "version")
    if not 1 <= version < VERSION:
        return document
    estimator = as_type(document.get("estimator"), str, "estimator")
    parameters = as_type(document.get("parameters"), dict, "parameters")
    if version == 1:
        document.setdefault("centred", bool(parameters.get("fit_intercept")))
        if estimator in ("RidgeCV", "LassoCV", "ElasticNetCV"):
            _migrate_search(document)
    for name, value in implied(estimator).items():
        if name not in FIRST_PARAMETERS:
            parameters.setdefault(name, parameter(name, value))
    added = {key: None for since, keys in KEYS.items() if since > version for key in keys}
    return added | document | {"version": VERSION}


def _migrate_search(document: dict[str, Any]) -> None:
    parameters, attributes = (
        as_type(document.get(k), dict, k) for k in ("parameters", "attributes")
    )
    names = ("alpha_", "alphas_", "mse_path_", "l1_ratio_")
    state = {name[:-1]: as_numbers(attributes[name], name) for name in attributes.keys() & names}
    ratios = _read_parameter("l1_ratio", parameters.get("l1_ratio"))
    try:
        added = added_to_search_after_0_1(state, ratios)
    except (KeyError, TypeError, ValueError):
        raise ValueError("alphas_, mse_path_ and l1_ratio disagree") from None
    count = parameters.get("alphas")
    if document["estimator"] == "RidgeCV" and type(count) is int and count < FEWEST_RIDGE_ALPHAS:
        parameters["alphas"] = attributes["alphas_"]
    parameters["shuffle"] = False
    attributes |= {f"{name}_": plain(value) for name, value in added.items()}


def restore(document: dict[str, Any]) -> FitResult:
    as_fields(document, "the file", *(key for keys in KEYS.values() for key in keys))
    require(as_type(document["version"], int, "version") == VERSION, "its version is unknown")
    given = as_type(document["parameters"], dict, "parameters")
    parameters = {key: _read_parameter(key, value) for key, value in given.items()}
    schema = read_schema(document["columns"], document["formula"])
    chosen = () if "alphas" not in given else OF_SEARCH if "eps" in given else OF_SEARCH[:-1]
    attributes = _read_attributes(
        document["attributes"], schema, chosen, document["panel"] is not None
    )
    shape, correction = np.shape(attributes["intercept_"]), 0 * attributes["intercept_"]
    if document["correction"] is not None:
        correction = as_numbers(document["correction"], "correction")
    require(
        np.shape(correction) == shape and np.isfinite(correction).all(),
        "correction is not a finite number for each intercept",
    )
    domain = document["domain"]
    fields: dict[str, Any] = {"dual_gap": None, "cost_history": None}
    result = FitResult(
        **fields | {name[:-1]: value for name, value in attributes.items()},
        correction=correction,
        estimator=as_type(document["estimator"], str, "estimator"),
        parameters=parameters,
        penalised="alpha" in given or "alphas" in given,
        schema=schema,
        centred=as_type(document["centred"], bool, "centred"),
        domain=None if domain is None else _read_domain(domain, schema.n_features),
    )
    n_targets, repeats = result.n_targets, document["repeats"]
    require(not schema.targets or len(schema.targets) == n_targets, "targets and coef_ disagree")
    if document["best_score"] is not None:
        score = as_numbers(document["best_score"], "best_score")
        require(chosen and np.shape(score) == np.shape(result.alpha), "best_score is out of place")
        result = result._replace(best_score=score)
    if repeats is not None:
        result = result._replace(repeats=_read_repeats(repeats, schema, n_targets))
    is_panel = schema.formula and (schema.formula.absorbed or schema.formula.instruments)
    require(bool(is_panel) == (document["panel"] is not None), "panel and the formula disagree")
    if is_panel:
        require(
            document["errors"] is not None and document["moments"] is None and not shape,
            "a model with fixed effects or instruments has errors, one target and no moments",
        )
        result = result._replace(panel=read_panel(document["panel"], result))
    for key, owner, read in (
        ("robust", "RobustRegression", _read_robust),
        ("subsets", "BestSubset", _read_subsets),
    ):
        require((document[key] is None) != (result.estimator == owner), f"{key} is out of place")
        if document[key] is not None:
            result = read(as_fields(document[key], key, *OF_ESTIMATOR[key]), result)
    require(result.scale is None or document["errors"] is not None, "a robust fit lacks errors")
    if document["errors"] is not None:
        result = result._replace(errors=read_errors(document["errors"], result))
    return _with_moments(result.named(), document["moments"], document["summary"])


def _read_robust(fields: dict[str, Any], result: FitResult) -> FitResult:
    scale = as_numbers(fields["scale"], "scale")
    count = as_numbers(fields["n_downweighted"], "n_downweighted", int)
    require(
        np.shape(scale) == np.shape(count) == np.shape(result.intercept)
        and np.all((scale >= 0) & (count >= 0) & (count <= result.n_rows)),
        "the robust scale, or the count of rows weighted down, is wrong",
    )
    return result._replace(scale=scale, n_downweighted=count)


def _read_subsets(fields: dict[str, Any], result: FitResult) -> FitResult:
    rss, criterion = (as_numbers(fields[name], name) for name in ("rss_path", "criterion_path"))
    size, proved = as_numbers(fields["size"], "size", int), np.array(fields["proved_best"], object)
    shape = np.shape(result.intercept)
    require(
        np.shape(size) == proved.shape == shape
        and all(type(each) is bool for each in proved.flat)
        and np.shape(rss) == np.shape(criterion) == (*shape, *(np.shape(rss)[-1:] or [0]))
        and np.all((size >= 0) & (size < rss.shape[-1])),
        "rss_path, criterion_path, size and proved_best disagree",
    )
    paths = as_type(fields["subsets"], list, "subsets") if shape else [fields["subsets"]]
    require(len(paths) == result.n_targets, "subsets is of other targets")
    for path in paths:
        require(len(as_type(path, list, "subsets")) == rss.shape[-1], "subsets is of other sizes")
        places = (as_count(j, "a column") for each in path for j in as_type(each, list, "a subset"))
        require(max(places, default=0) < result.schema.n_features, "a subset is out of range")
    return result._replace(
        subsets=fields["subsets"],
        rss_path=rss,
        criterion_path=criterion,
        size=size,
        proved_best=proved.astype(bool) if shape else proved.item(),
    )


def _with_moments(result: FitResult, record: Any, summary: Any) -> FitResult:
    """Add a file's moments, or the statistics that it has in their place."""
    n_features, n_targets = result.schema.n_features, result.n_targets
    require(
        (summary is not None) == (record == OMITTED and not result.biased),
        "summary must be there if the moments of least squares were omitted, and only then",
    )
    if summary is not None:
        n_terms = n_features + bool(result.parameters.get("fit_intercept"))
        saved = [read_statistics(each, n_terms) for each in as_type(summary, list, "summary")]
        rows = [each.n_rows for each in saved]
        require(rows == [result.n_rows] * n_targets, "summary is of other targets or rows")
        return result._replace(omitted=saved)
    if record in (OMITTED, None):
        return result._replace(omitted=record and [])
    moments = _read_moments(record)
    require(
        (moments.features, moments.targets, moments.rows) == (n_features, n_targets, result.n_rows),
        "the moments are of other columns or rows than the coefficients",
    )
    return result._replace(moments=moments)


def _read_parameter(name: str, value: Any) -> Any:
    if isinstance(value, list):
        return [_read_parameter(name, item) for item in value]
    if isinstance(value, dict) and name in Unsaved.PARAMETERS:
        return Unsaved(as_type(as_fields(value, name, "unsaved")["unsaved"], str, name))
    if isinstance(value, dict) and "tuple" in value:
        return tuple(_read_parameter(name, as_type(value["tuple"], list, name)))
    if isinstance(value, dict) and name in BY_NAME and "mapping" in value:
        named = as_type(value["mapping"], dict, name)
        return {key: _read_parameter(name, item) for key, item in named.items()}
    if isinstance(value, dict):
        cells = as_fields(value, name, "array")["array"]
        array = np.array(cells)
        return array if array.dtype.kind in "fiub" else as_numbers(cells, name)
    return float(value) if value in NOT_FINITE and name != "feature_groups" else value


def _read_attributes(
    record: Any, schema: Schema, chosen: tuple[str, ...], allows_nan: bool
) -> dict[str, Any]:
    solver = as_type(as_type(record, dict, "attributes").get("solver_"), str, "solver_")
    require(solver in OF_SOLVER, f"the solver {solver!r:.40} is unknown")
    fields = as_fields(record, "attributes", *ALWAYS, *OF_SOLVER[solver], *chosen)

    coef = as_numbers(fields["coef_"], "coef_")
    require(
        np.ndim(coef) in (1, 2) and coef.shape[-1] == schema.n_features,
        f"coef_ has shape {np.shape(coef)}, but the columns make {schema.n_features} features",
    )
    shape = coef.shape[:-1]
    state = {"coef_": coef, "solver_": solver}
    if fields["rank_"] is None:
        state["rank_"] = None
    for name, value in fields.items():
        if name in ("n_rows_", "n_dropped_"):
            state[name] = as_count(value, name)
        elif name == "cost_history_" and shape:  # each target has its own number of steps
            state[name] = [as_numbers(each, name) for each in as_type(value, list, name)]
            require(len(value) == len(coef), f"{name} and coef_ disagree on the targets")
        elif name not in state:
            state[name] = as_numbers(value, name, int if name in ("rank_", "n_iter_") else float)
    for name in fields.keys() & {*PER_TARGET, "dual_gap_", "rank_", "n_iter_"}:
        shared = () if name in ("rank_", "n_iter_") else shape
        require(np.shape(state[name]) in (shape, shared), f"{name} and coef_ disagree in shape")
    every = np.append(coef, state["intercept_"])
    require(
        (~np.isinf(every) if allows_nan else np.isfinite(every)).all(),
        "a coefficient is not finite",
    )
    require(state["n_rows_"] > 0, "n_rows_ is 0")
    rank = state["rank_"]
    require(rank is None or np.all((rank >= 0) & (rank <= coef.shape[-1])), "rank_ is wrong")
    if chosen:
        _check_search(state)
    return state


def _check_search(state: dict[str, Any]) -> None:
    alphas, path, stderr, mean, chosen = (np.shape(state[name]) for name in OF_SEARCH[1:-1])
    targets, choices = np.shape(state["intercept_"]), np.shape(state["alpha_"])
    require({chosen, choices} <= {(), targets}, "alpha_, cv_mse_ and coef_ disagree in shape")
    require(
        len(stderr) - len(choices) in (1, 2)
        and stderr[: len(choices)] == choices
        and path[:-1] == stderr == mean
        and alphas in (stderr, stderr[-1:]),
        "alphas_, mse_path_, mse_mean_ and mse_stderr_ disagree in shape",
    )
    ratio = state.get("l1_ratio_", np.zeros(choices))
    require(np.isin(state["alpha_"], state["alphas_"]).all(), "alpha_ is not among alphas_")
    require(
        np.shape(ratio) == choices and np.all((ratio >= 0) & (ratio <= 1)),
        "l1_ratio_ is not between 0 and 1",
    )


def _read_moments(record: Any) -> _core.Moments:
    counts, arrays = ("features", "targets", "rows"), ("epsilon", "high", "low")
    fields = as_fields(record, "moments", *counts, "log_weight", *arrays)
    read: Any = {name: as_count(fields[name], name) for name in counts}
    for name in (*arrays, "log_weight"):
        read[name] = as_numbers(fields[name], name)
        require(np.ndim(read[name]) == (name in arrays), f"{name} has the wrong shape")
    return _core.Moments(read)


def _read_domain(record: Any, n_features: int) -> Any:
    numbers = ("factors", "offset", "correction", "tolerance", "size")
    fields = as_fields(record, "domain", *numbers, "faint")
    read = {name: as_numbers(fields[name], name) for name in numbers}
    for name, value in read.items():
        shapes = [(0,), (n_features,)] if name == "factors" else [()]
        require(
            np.shape(value) in shapes and np.isfinite(value).all(), f"the domain's {name} is wrong"
        )
    read["faint"] = []
    for entry in as_type(fields["faint"], list, "faint"):
        require(len(as_type(entry, list, "a faint column")) in (2, 3), "a faint column is wrong")
        column, limit = as_count(entry[0], "a faint column"), as_type(entry[1], float, "a limit")
        require(column < n_features, "a faint column is out of range")
        factors = as_numbers(entry[2] if entry[2:] else [], "a faint column's factors")
        require(
            np.shape(factors) in [(0,), (n_features,)] and np.isfinite(factors).all(),
            "a faint column's factors are wrong",
        )
        read["faint"].append((column, limit, factors.tolist()))
    return read


def _read_repeats(record: Any, schema: Schema, n_targets: int) -> Repeats:
    fields = as_fields(
        record, "repeats", "heaviest", "values", *["large_cells"] * schema.has_interactions
    )
    heaviest = as_numbers(fields["heaviest"], "heaviest")
    require(np.ndim(heaviest) == 0 and 0 <= heaviest < math.inf, "heaviest is not a weight")
    values = {}
    for entry in as_type(fields["values"], list, "values"):
        require(len(as_type(entry, list, "a repeat")) == 2, "a repeat is not a pair")
        column, cells = as_count(entry[0], "a repeat's column"), as_numbers(entry[1], "a repeat")
        numeric = column < schema.n_columns + n_targets and column not in schema.categories
        require(numeric and np.ndim(cells) == 1, "a repeat is not of a numeric column")
        values[column] = tuple(cells.tolist())
    large_cells = as_type(fields.get("large_cells", False), bool, "large_cells")
    return Repeats(values, heaviest, {}, {} if large_cells else None)
