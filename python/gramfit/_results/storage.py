"""Results as JSON files. docs/saving.md describes the format."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, get_args

import numpy as np

from .. import _core
from .._data import Array
from .._data.arguments import by_name
from .._data.schema import Categories, Interaction, Kind, Levels, Schema, repeated
from .._data.text import is_numeral
from .._output.files import replacing
from .._stream.repeats import Repeats
from ..exceptions import DisclosureWarning, InputError, MomentsOmittedWarning, warn
from .disclosure import objection, objection_to_covariance, objection_to_panel, shown_by_effects
from .result import (
    FEWEST_RIDGE_ALPHAS,
    FitResult,
    Unsaved,
    added_to_search_after_0_1,
)
from .statistics import Errors, Statistics

if TYPE_CHECKING:
    from .._data.formula.terms import Formula
    from .effects import Effects, Panel, Test

FORMAT = "gramfit-model"
VERSION = 3

#: A file's entries, by the version that added them. In an earlier file, they are read as None.
_KEYS = {
    1: ("format", "version", "estimator", "parameters", "columns", "attributes", "moments"),
    2: ("correction", "centred", "domain", "repeats", "summary"),
    3: ("formula", "best_score", "errors", "panel", "robust", "subsets"),
}
#: An earlier file may lack any parameter but these.
_FIRST_PARAMETERS = (
    *("fit_intercept", "n_jobs", "missing", "solver", "tol", "max_iter", "learning_rate"),
    *("alpha", "l1_ratio", "standardize", "penalty_factor", "alphas", "eps", "cv", "rule"),
)
_BY_NAME = ("bounds", "feature_groups")
_NOT_FINITE = ("nan", "inf", "-inf")
_PER_TARGET = ("intercept_", "r2_", "adjusted_r2_", "rss_", "tss_")
_ALWAYS = (*_PER_TARGET, "coef_", "rank_", "n_iter_", "n_rows_", "n_dropped_", "solver_")
_OF_SOLVER = {
    "summation": (),
    "cholesky": (),
    "cd": ("dual_gap_",),
    "cg": ("dual_gap_",),
    "gd": ("dual_gap_", "cost_history_"),
}
_OF_SEARCH = ("alpha_", "alphas_", "mse_path_", "mse_stderr_", "mse_mean_", "cv_mse_", "l1_ratio_")

#: The result's fields in the entries that only one estimator has.
_OF_ESTIMATOR = {
    "robust": ("scale", "n_downweighted"),
    "subsets": ("subsets", "rss_path", "criterion_path", "size", "proved_best"),
}

_OBSTACLES = (
    *("none", "collinear", "constant"),
    *("single_row", "single_cluster", "singular", "fragile"),
)
#: In place of moments that the model had.
_OMITTED = "omitted"

T = TypeVar("T")


def save(
    result: FitResult,
    path: str | os.PathLike[str],
    moments: Any,
    check: Callable[[FitResult], Any],
    effects: Any = "auto",
) -> None:
    """Write a result, unless `load` with the same `check` would refuse the file."""
    for name, value in (("moments", moments), ("effects", effects)):
        if not (isinstance(value, bool | np.bool_) or (type(value) is str and value == "auto")):
            raise ValueError(f"{name} is {value!r:.40}; choose 'auto', True or False")
    automatic, panel = type(moments) is str, result.panel
    schema, reason = result.schema, None
    if automatic:
        reason = result.moments and objection(result.moments, schema, result.repeats)
        reason = reason or (result.errors and objection_to_covariance(result.errors))
        reason = reason or (panel and objection_to_panel(result))
        moments = not reason
    elif moments and result.omitted is not None:
        raise result.without_moments_error("moments=True")
    names = [*_ALWAYS, *_OF_SOLVER[result.solver]]
    names += [name for name in _OF_SEARCH if getattr(result, name[:-1]) is not None]
    document = {
        "format": FORMAT,
        "version": VERSION,
        "estimator": result.estimator,
        "parameters": {key: _parameter(key, value) for key, value in result.parameters.items()},
        "columns": {
            "count": schema.n_columns,
            "names": _plain(schema.names),
            "targets": _plain(schema.targets),
            "categories": [
                {"column": j} | _levels_record(each) for j, each in schema.categories.items()
            ],
        },
        "formula": schema.formula and schema.formula.to_state(),
        "attributes": {name: _plain(getattr(result, name[:-1])) for name in sorted(names)},
        "correction": _plain(result.correction),
        "best_score": _plain(result.best_score),
        "centred": bool(result.centred),
        "domain": result.domain and _record(result.domain),
        **_moments_or_statistics(result, moments),
        "errors": result.errors
        and _errors_record(result.errors, bool(moments and (result.moments or panel))),
        "panel": panel and _panel_record(panel, bool(effects)),
    }
    for key, own in _OF_ESTIMATOR.items():
        fields = {name: getattr(result, name) for name in own}
        document[key] = None if fields[own[0]] is None else _record(fields)
    try:
        check(_restore(document))
    except ValueError as error:
        raise ValueError(f"this {result.estimator} cannot be saved: {error}") from None
    if reason:  # before writing, since a filter may raise it
        problem = f"the cross-products were left out of the file: {reason}"
        remedy = (
            "After loading, predict and summary work, but intervals, tests and partial_fit need "
            "moments=True. Pass moments=False to leave them out without this warning"
        )
        warn(MomentsOmittedWarning(problem, remedy, kind="moments_omitted", reason=reason))
    if panel and type(effects) is str and (shown := shown_by_effects(result)):
        problem = f"the fixed effects in the file show {shown}"
        remedy = "Pass effects=False to leave them out, or effects=True to keep them quietly"
        warn(DisclosureWarning(problem, remedy, kind="effects_saved"))
    lines = (f" {json.dumps(k)}: {json.dumps(v, allow_nan=False)}" for k, v in document.items())
    with replacing(Path(path)) as file:
        file.write(("{\n" + ",\n".join(lines) + "\n}\n").encode("ascii"))


def _moments_or_statistics(result: FitResult, with_moments: bool) -> dict[str, Any]:
    """Return the entries for the moments, or else for the summary that they would have given."""
    entries: dict[str, Any] = dict.fromkeys(("moments", "repeats", "summary"))
    if result.moments and with_moments:
        entries["moments"] = _record(result.moments.record())
        if result.repeats:
            values, heaviest = result.repeats.commonest()
            entries["repeats"] = {"heaviest": heaviest, "values": _plain(list(values.items()))}
            if result.schema.has_interactions:
                entries["repeats"]["large_cells"] = result.repeats.cells_are_large()
    elif result.moments or result.omitted is not None:
        entries["moments"] = _OMITTED
        if not result.biased:
            from .covariance import classical

            entries["summary"] = [_record(each._asdict()) for each in classical(result).targets]
    return entries


def _errors_record(errors: Errors, with_matrix: bool) -> dict[str, Any]:
    """The covariance matrix reveals as much as the moments, so it is saved only with them."""
    state = (errors if with_matrix else errors._replace(estimates=())).to_state()
    return _record(state) | {
        key: list(map(_record, state[key])) for key in ("targets", "estimates")
    }


def _panel_record(panel: Panel, with_effects: bool) -> dict[str, Any]:
    """Ids that JSON cannot hold, such as dates, become text, by which they match too."""
    from .._data.ids import Levels, as_text

    def labels(own: Array) -> list[Any]:
        keys = Levels([""], [own]).keys
        is_plain = own.dtype.kind in "iub"
        return keys if is_plain else [k if _is_id(k) else as_text(k) for k in keys]

    effects = [
        {"labels": list(map(labels, each.levels.labels))}
        | _record({"values": each.values, "relation": each.relation})
        for each in panel.effects
        if with_effects
    ]
    return _record(panel._replace(effects=())._asdict()) | {"effects": effects}


def _is_id(value: Any) -> bool:
    return type(value) in (str, int, bool) or (type(value) is float and math.isfinite(value))


def _levels_record(each: Levels) -> dict[str, Any]:
    if isinstance(each, Categories):
        return _record(each._asdict())
    factors = [factor and _levels_record(factor) for factor in each.factors]
    return {"factors": factors, "cells": _plain(each.cells), "baseline": each.baseline}


def _record(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {key: _plain(value) for key, value in fields.items()}


def _plain(value: Any) -> Any:
    """Return a value in JSON's types, with the floats that JSON lacks as text."""
    if isinstance(value, np.ndarray | np.generic):
        finite = value.dtype.kind in "fiub" and np.isfinite(value).all()
        return value.tolist() if finite else _plain(value.tolist())
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _parameter(name: str, value: Any) -> Any:
    if value is None or isinstance(value, str | int | float | np.generic):
        return _plain(value)
    if (
        name in Unsaved.PARAMETERS
    ):  # a splitter or a scorer is code, and splits are as long as the data
        return {"unsaved": Unsaved.of(value).description}
    if isinstance(value, list | tuple):
        items = [_parameter(name, item) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if name in _BY_NAME and (named := by_name(value)) is not None:
        return {"mapping": {key: _parameter(name, item) for key, item in named.items()}}
    # The fit accepted this value, so it is labels or numbers, such as a series or a Fraction.
    array = np.asarray(value)
    if name == "feature_groups" and array.ndim and array.dtype.kind not in "fiub":
        return _parameter(name, array.tolist())
    cells = _plain(array if array.dtype.kind in "fiub" else array.astype(float))
    return {"array": cells} if array.ndim else cells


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
        return build(_restore(_migrated(document, implied)))
    except (ValueError, OverflowError, RecursionError) as error:
        raise ValueError(f"{path} is inconsistent: {error}. Save the model again") from None


def _migrated(
    document: dict[str, Any], implied: Callable[[str], Mapping[str, Any]]
) -> dict[str, Any]:
    """Return a document of an earlier version as one of the present version."""
    version = _typed(document.get("version"), int, "version")
    if not 1 <= version < VERSION:
        return document
    estimator = _typed(document.get("estimator"), str, "estimator")
    parameters = _typed(document.get("parameters"), dict, "parameters")
    if version == 1:
        document.setdefault("centred", bool(parameters.get("fit_intercept")))
        if estimator in ("RidgeCV", "LassoCV", "ElasticNetCV"):
            _migrate_search(document)
    for name, value in implied(estimator).items():
        if name not in _FIRST_PARAMETERS:
            parameters.setdefault(name, _parameter(name, value))
    added = {key: None for since, keys in _KEYS.items() if since > version for key in keys}
    return added | document | {"version": VERSION}


def _migrate_search(document: dict[str, Any]) -> None:
    parameters, attributes = (
        _typed(document.get(k), dict, k) for k in ("parameters", "attributes")
    )
    names = ("alpha_", "alphas_", "mse_path_", "l1_ratio_")
    state = {name[:-1]: _numbers(attributes[name], name) for name in attributes.keys() & names}
    ratios = _read_parameter("l1_ratio", parameters.get("l1_ratio"))
    try:
        added = added_to_search_after_0_1(state, ratios)
    except (KeyError, TypeError, ValueError):
        raise ValueError("alphas_, mse_path_ and l1_ratio disagree") from None
    count = parameters.get("alphas")
    if document["estimator"] == "RidgeCV" and type(count) is int and count < FEWEST_RIDGE_ALPHAS:
        parameters["alphas"] = attributes["alphas_"]
    parameters["shuffle"] = False
    attributes |= {f"{name}_": _plain(value) for name, value in added.items()}


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def _fields(record: Any, what: str, *names: str) -> dict[str, Any]:
    fields = _typed(record, dict, what)
    absent, unknown = set(names) - fields.keys(), fields.keys() - set(names)
    _require(not absent, f"{what} lacks {sorted(absent)}")
    _require(not unknown, f"{what} has the unknown entries {sorted(unknown)!s:.200}")
    return fields


def _typed(value: Any, kind: type[T], what: str) -> T:
    if type(value) is not kind:
        raise ValueError(f"{what} is {value!r:.40}, and not of type {kind.__name__}")
    return value


def _count(value: Any, what: str) -> int:
    _require(0 <= _typed(value, int, what) < 2**63, f"{what} is out of range")
    return int(value)


def _texts(values: Any, what: str) -> tuple[str, ...]:
    return tuple(_typed(value, str, f"an entry of {what}") for value in _typed(values, list, what))


def _distinct(values: Any, what: str) -> tuple[str, ...]:
    texts = _texts(values, what)
    _require(repeated(texts) is None, f"{what} has an entry twice")
    return texts


def _numbers(values: Any, what: str, dtype: type = float) -> Any:
    """Return an array, or a Python number where there are no dimensions."""
    cells = np.array(values, dtype=object)
    allowed = (int,) if dtype is int else (int, float)
    odd = (cell for cell in cells.ravel().tolist() if type(cell) not in allowed)
    _require(
        all(dtype is float and cell in _NOT_FINITE for cell in odd),
        f"{what} is not a regular array of numbers",
    )
    array: Any = cells.astype(dtype)
    return array if array.ndim else array.item()


def _restore(document: dict[str, Any]) -> FitResult:
    _fields(document, "the file", *(key for keys in _KEYS.values() for key in keys))
    _require(_typed(document["version"], int, "version") == VERSION, "its version is unknown")
    given = _typed(document["parameters"], dict, "parameters")
    parameters = {key: _read_parameter(key, value) for key, value in given.items()}
    schema = _read_schema(document["columns"], document["formula"])
    chosen = () if "alphas" not in given else _OF_SEARCH if "eps" in given else _OF_SEARCH[:-1]
    attributes = _read_attributes(
        document["attributes"], schema, chosen, document["panel"] is not None
    )
    shape, correction = np.shape(attributes["intercept_"]), 0 * attributes["intercept_"]
    if document["correction"] is not None:
        correction = _numbers(document["correction"], "correction")
    _require(
        np.shape(correction) == shape and np.isfinite(correction).all(),
        "correction is not a finite number for each intercept",
    )
    domain = document["domain"]
    fields: dict[str, Any] = {"dual_gap": None, "cost_history": None}
    result = FitResult(
        **fields | {name[:-1]: value for name, value in attributes.items()},
        correction=correction,
        estimator=_typed(document["estimator"], str, "estimator"),
        parameters=parameters,
        penalised="alpha" in given or "alphas" in given,
        schema=schema,
        centred=_typed(document["centred"], bool, "centred"),
        domain=None if domain is None else _read_domain(domain, schema.n_features),
    )
    n_targets, repeats = result.n_targets, document["repeats"]
    _require(not schema.targets or len(schema.targets) == n_targets, "targets and coef_ disagree")
    if document["best_score"] is not None:
        score = _numbers(document["best_score"], "best_score")
        _require(chosen and np.shape(score) == np.shape(result.alpha), "best_score is out of place")
        result = result._replace(best_score=score)
    if repeats is not None:
        result = result._replace(repeats=_read_repeats(repeats, schema, n_targets))
    is_panel = schema.formula and (schema.formula.absorbed or schema.formula.instruments)
    _require(bool(is_panel) == (document["panel"] is not None), "panel and the formula disagree")
    if is_panel:
        _require(
            document["errors"] is not None and document["moments"] is None and not shape,
            "a model with fixed effects or instruments has errors, one target and no moments",
        )
        result = result._replace(panel=_read_panel(document["panel"], result))
    for key, owner, read in (
        ("robust", "RobustRegression", _read_robust),
        ("subsets", "BestSubset", _read_subsets),
    ):
        _require((document[key] is None) != (result.estimator == owner), f"{key} is out of place")
        if document[key] is not None:
            result = read(_fields(document[key], key, *_OF_ESTIMATOR[key]), result)
    _require(result.scale is None or document["errors"] is not None, "a robust fit lacks errors")
    if document["errors"] is not None:
        result = result._replace(errors=_read_errors(document["errors"], result))
    return _with_moments(result.named(), document["moments"], document["summary"])


def _read_robust(fields: dict[str, Any], result: FitResult) -> FitResult:
    scale = _numbers(fields["scale"], "scale")
    count = _numbers(fields["n_downweighted"], "n_downweighted", int)
    _require(
        np.shape(scale) == np.shape(count) == np.shape(result.intercept)
        and np.all((scale >= 0) & (count >= 0) & (count <= result.n_rows)),
        "the robust scale, or the count of rows weighted down, is wrong",
    )
    return result._replace(scale=scale, n_downweighted=count)


def _read_subsets(fields: dict[str, Any], result: FitResult) -> FitResult:
    rss, criterion = (_numbers(fields[name], name) for name in ("rss_path", "criterion_path"))
    size, proved = _numbers(fields["size"], "size", int), np.array(fields["proved_best"], object)
    shape = np.shape(result.intercept)
    _require(
        np.shape(size) == proved.shape == shape
        and all(type(each) is bool for each in proved.flat)
        and np.shape(rss) == np.shape(criterion) == (*shape, *(np.shape(rss)[-1:] or [0]))
        and np.all((size >= 0) & (size < rss.shape[-1])),
        "rss_path, criterion_path, size and proved_best disagree",
    )
    paths = _typed(fields["subsets"], list, "subsets") if shape else [fields["subsets"]]
    _require(len(paths) == result.n_targets, "subsets is of other targets")
    for path in paths:
        _require(len(_typed(path, list, "subsets")) == rss.shape[-1], "subsets is of other sizes")
        places = (_count(j, "a column") for each in path for j in _typed(each, list, "a subset"))
        _require(max(places, default=0) < result.schema.n_features, "a subset is out of range")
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
    _require(
        (summary is not None) == (record == _OMITTED and not result.biased),
        "summary must be there if the moments of least squares were omitted, and only then",
    )
    if summary is not None:
        n_terms = n_features + bool(result.parameters.get("fit_intercept"))
        saved = [_read_statistics(each, n_terms) for each in _typed(summary, list, "summary")]
        rows = [each.n_rows for each in saved]
        _require(rows == [result.n_rows] * n_targets, "summary is of other targets or rows")
        return result._replace(omitted=saved)
    if record in (_OMITTED, None):
        return result._replace(omitted=record and [])
    moments = _read_moments(record)
    _require(
        (moments.features, moments.targets, moments.rows) == (n_features, n_targets, result.n_rows),
        "the moments are of other columns or rows than the coefficients",
    )
    return result._replace(moments=moments)


def _read_parameter(name: str, value: Any) -> Any:
    if isinstance(value, list):
        return [_read_parameter(name, item) for item in value]
    if isinstance(value, dict) and name in Unsaved.PARAMETERS:
        return Unsaved(_typed(_fields(value, name, "unsaved")["unsaved"], str, name))
    if isinstance(value, dict) and "tuple" in value:
        return tuple(_read_parameter(name, _typed(value["tuple"], list, name)))
    if isinstance(value, dict) and name in _BY_NAME and "mapping" in value:
        named = _typed(value["mapping"], dict, name)
        return {key: _read_parameter(name, item) for key, item in named.items()}
    if isinstance(value, dict):
        cells = _fields(value, name, "array")["array"]
        array = np.array(cells)
        return array if array.dtype.kind in "fiub" else _numbers(cells, name)
    return float(value) if value in _NOT_FINITE and name != "feature_groups" else value


def _read_schema(record: Any, of_formula: Any) -> Schema:
    fields = _fields(record, "columns", "count", "names", "targets", "categories")
    count = _count(fields["count"], "the count of columns")
    names = None if fields["names"] is None else _distinct(fields["names"], "names")
    targets = None if fields["targets"] is None else _texts(fields["targets"], "targets")
    _require(names is None or len(names) == count, "the names and the count of columns disagree")
    _require(targets != (), "targets is empty")
    formula = None if of_formula is None else _read_formula(of_formula, names)
    categories: dict[int, Levels] = {}
    previous = -1
    for entry in _typed(fields["categories"], list, "categories"):
        each = dict(_typed(entry, dict, "a categorical column"))
        column = _count(each.pop("column", None), "a categorical column's position")
        _require(names and previous < column < count, "a categorical column is out of place")
        parts = formula.design[column].parts if formula else ()
        categories[column] = _read_interaction(each, parts) if parts[1:] else _read_levels(each)
        previous = column
    schema = Schema(count, names, categories, targets, formula)
    _require(schema.n_features > 0, "there are no features")
    _require(schema.agrees_with_formula(), "the categories and the formula disagree")
    return schema


def _read_levels(record: Any) -> Categories:
    each = _fields(record, "a categorical column", *Categories._fields)
    levels, declared = (_distinct(each[key], key) for key in ("levels", "declared"))
    _require(levels, "a categorical column has no levels")
    _require(each["kind"] in get_args(Kind), "a categorical column's kind is unknown")
    if each["kind"] == "number":
        words = [v for v in levels + declared if not is_numeral(v) and v not in _NOT_FINITE]
        _require(not words, "a level is not a number")
    return Categories(levels, each["kind"], declared, _typed(each["baseline"], bool, "baseline"))


def _read_interaction(record: Any, parts: tuple[str, ...]) -> Interaction:
    each = _fields(record, "an interaction", "factors", "cells", "baseline")
    factors = tuple(
        None if one is None else _read_levels(one)
        for one in _typed(each["factors"], list, "factors")
    )
    cells = tuple(_texts(cell, "a cell") for cell in _typed(each["cells"], list, "cells"))
    known, baseline = [set(f.levels) for f in factors if f], _count(each["baseline"], "baseline")
    _require(
        len(factors) == len(parts)
        and known
        and baseline <= len(cells) == len(set(cells))
        and all(len(c) == len(known) and all(map(set.__contains__, known, c)) for c in cells),
        "an interaction's cells and factors disagree",
    )
    levels = tuple(Interaction.label(parts, factors, cell) for cell in cells)
    return Interaction(parts, factors, cells, levels, baseline)


def _read_formula(record: Any, names: tuple[str, ...] | None) -> Formula:
    from .._data.formula.syntax import FormulaError
    from .._data.formula.terms import Formula

    fields = _fields(record, "formula", "text", "dot", "weights", "labels", "learned")
    _typed(fields["text"], str, "the formula")
    if fields["weights"] is not None:
        _typed(fields["weights"], str, "weights")
    for key in ("dot", "labels"):
        _texts(fields[key], key)
    for numbers in _typed(fields["learned"], dict, "learned").values():
        for number in _typed(numbers, list, "what a term learned"):
            _require(
                math.isfinite(_typed(number, float, "a number learned")), "a term is not finite"
            )
    try:
        formula = Formula.from_state(fields)
    except FormulaError as error:  # whose remedy and caret are for someone who is writing one
        raise ValueError(error.problem + error.position) from None
    _require(formula.has_learned(), "the formula and what it learned disagree")
    _require(formula.names == names, "the formula and the columns' names disagree")
    return formula


def _read_attributes(
    record: Any, schema: Schema, chosen: tuple[str, ...], allows_nan: bool
) -> dict[str, Any]:
    solver = _typed(_typed(record, dict, "attributes").get("solver_"), str, "solver_")
    _require(solver in _OF_SOLVER, f"the solver {solver!r:.40} is unknown")
    fields = _fields(record, "attributes", *_ALWAYS, *_OF_SOLVER[solver], *chosen)

    coef = _numbers(fields["coef_"], "coef_")
    _require(
        np.ndim(coef) in (1, 2) and coef.shape[-1] == schema.n_features,
        f"coef_ has shape {np.shape(coef)}, but the columns make {schema.n_features} features",
    )
    shape = coef.shape[:-1]
    state = {"coef_": coef, "solver_": solver}
    if fields["rank_"] is None:
        state["rank_"] = None
    for name, value in fields.items():
        if name in ("n_rows_", "n_dropped_"):
            state[name] = _count(value, name)
        elif name == "cost_history_" and shape:  # each target has its own number of steps
            state[name] = [_numbers(each, name) for each in _typed(value, list, name)]
            _require(len(value) == len(coef), f"{name} and coef_ disagree on the targets")
        elif name not in state:
            state[name] = _numbers(value, name, int if name in ("rank_", "n_iter_") else float)
    for name in fields.keys() & {*_PER_TARGET, "dual_gap_", "rank_", "n_iter_"}:
        shared = () if name in ("rank_", "n_iter_") else shape
        _require(np.shape(state[name]) in (shape, shared), f"{name} and coef_ disagree in shape")
    every = np.append(coef, state["intercept_"])
    _require(
        (~np.isinf(every) if allows_nan else np.isfinite(every)).all(),
        "a coefficient is not finite",
    )
    _require(state["n_rows_"] > 0, "n_rows_ is 0")
    rank = state["rank_"]
    _require(rank is None or np.all((rank >= 0) & (rank <= coef.shape[-1])), "rank_ is wrong")
    if chosen:
        _check_search(state)
    return state


def _check_search(state: dict[str, Any]) -> None:
    alphas, path, stderr, mean, chosen = (np.shape(state[name]) for name in _OF_SEARCH[1:-1])
    targets, choices = np.shape(state["intercept_"]), np.shape(state["alpha_"])
    _require({chosen, choices} <= {(), targets}, "alpha_, cv_mse_ and coef_ disagree in shape")
    _require(
        len(stderr) - len(choices) in (1, 2)
        and stderr[: len(choices)] == choices
        and path[:-1] == stderr == mean
        and alphas in (stderr, stderr[-1:]),
        "alphas_, mse_path_, mse_mean_ and mse_stderr_ disagree in shape",
    )
    ratio = state.get("l1_ratio_", np.zeros(choices))
    _require(np.isin(state["alpha_"], state["alphas_"]).all(), "alpha_ is not among alphas_")
    _require(
        np.shape(ratio) == choices and np.all((ratio >= 0) & (ratio <= 1)),
        "l1_ratio_ is not between 0 and 1",
    )


def _read_moments(record: Any) -> _core.Moments:
    counts, arrays = ("features", "targets", "rows"), ("epsilon", "high", "low")
    fields = _fields(record, "moments", *counts, "log_weight", *arrays)
    read: Any = {name: _count(fields[name], name) for name in counts}
    for name in (*arrays, "log_weight"):
        read[name] = _numbers(fields[name], name)
        _require(np.ndim(read[name]) == (name in arrays), f"{name} has the wrong shape")
    return _core.Moments(read)


def _read_domain(record: Any, n_features: int) -> Any:
    numbers = ("factors", "offset", "correction", "tolerance", "size")
    fields = _fields(record, "domain", *numbers, "faint")
    read = {name: _numbers(fields[name], name) for name in numbers}
    for name, value in read.items():
        shapes = [(0,), (n_features,)] if name == "factors" else [()]
        _require(
            np.shape(value) in shapes and np.isfinite(value).all(), f"the domain's {name} is wrong"
        )
    read["faint"] = []
    for entry in _typed(fields["faint"], list, "faint"):
        _require(len(_typed(entry, list, "a faint column")) in (2, 3), "a faint column is wrong")
        column, limit = _count(entry[0], "a faint column"), _typed(entry[1], float, "a limit")
        _require(column < n_features, "a faint column is out of range")
        factors = _numbers(entry[2] if entry[2:] else [], "a faint column's factors")
        _require(
            np.shape(factors) in [(0,), (n_features,)] and np.isfinite(factors).all(),
            "a faint column's factors are wrong",
        )
        read["faint"].append((column, limit, factors.tolist()))
    return read


def _read_repeats(record: Any, schema: Schema, n_targets: int) -> Repeats:
    fields = _fields(
        record, "repeats", "heaviest", "values", *["large_cells"] * schema.has_interactions
    )
    heaviest = _numbers(fields["heaviest"], "heaviest")
    _require(np.ndim(heaviest) == 0 and 0 <= heaviest < math.inf, "heaviest is not a weight")
    values = {}
    for entry in _typed(fields["values"], list, "values"):
        _require(len(_typed(entry, list, "a repeat")) == 2, "a repeat is not a pair")
        column, cells = _count(entry[0], "a repeat's column"), _numbers(entry[1], "a repeat")
        numeric = column < schema.n_columns + n_targets and column not in schema.categories
        _require(numeric and np.ndim(cells) == 1, "a repeat is not of a numeric column")
        values[column] = tuple(cells.tolist())
    large_cells = _typed(fields.get("large_cells", False), bool, "large_cells")
    return Repeats(values, heaviest, {}, {} if large_cells else None)


def _read_panel(record: Any, result: FitResult) -> Panel:
    from .effects import Panel

    fields, formula = _fields(record, "panel", *Panel._fields), result.schema.formula
    assert formula
    lists = {
        k: _typed(fields[k], list, k)
        for k in ("n_levels", "constant_within", "effects", "first_stage")
    }
    _require(len(lists["effects"]) in (0, len(formula.absorbed)), "effects is of other factors")
    read = {k: _numbers(fields[k], k) for k in ("slopes", "constant", "within_r2", "sargan")}
    read |= {k: _count(fields[k], k) for k in ("n_singletons", "n_redundant", "sargan_df")}
    panel = Panel(
        **read,
        n_levels=[_count(each, "a number of levels") for each in lists["n_levels"]],
        constant_within=[_typed(each, int, "a factor") for each in lists["constant_within"]],
        effects=[
            _read_effects(each, formula.absorbed[j], result.domain is not None)
            for j, each in enumerate(lists["effects"])
        ],
        first_stage=list(map(_read_test, lists["first_stage"])),
        wu_hausman=_read_test(fields["wu_hausman"]),
        has_rare_rows=_typed(fields["has_rare_rows"], bool, "has_rare_rows"),
    )
    _require(
        np.shape(panel.slopes) == (len(panel.constant_within),) == result.coef.shape
        and not any(map(np.ndim, (panel.constant, panel.within_r2, panel.sargan)))
        and np.isfinite(np.append(panel.slopes, panel.constant)).all()
        and len(panel.n_levels) == len(formula.absorbed)
        and all(-1 <= each < len(panel.n_levels) for each in panel.constant_within)
        and bool(panel.first_stage) == bool(formula.instruments)
        and len(panel.first_stage) <= len(result.coef),
        "panel is of other columns or factors",
    )
    return panel


def _read_effects(record: Any, columns: tuple[str, ...], has_relation: bool) -> Effects:
    from .._data.ids import Levels
    from .effects import Effects

    fields = _fields(record, "a factor", "labels", "values", "relation")
    labels = [_typed(each, list, "labels") for each in _typed(fields["labels"], list, "labels")]
    values = _numbers(fields["values"], "a factor's values")
    relation = _numbers(fields["relation"], "a factor's relation") if has_relation else None
    numbers = [values] if relation is None else [values, relation]
    _require(
        len(labels) == len(columns)
        and all(np.shape(each) == (len(own),) for each in numbers for own in labels)
        and len(values) > 0
        and np.isfinite(numbers).all()
        and all(all(map(_is_id, own)) for own in labels),
        "a factor's labels and effects disagree",
    )
    levels = Levels(columns, [np.array(own, object) for own in labels])
    _require(len(set(levels.keys)) == len(levels), "a factor has a level twice")
    return Effects(levels, values, relation)


def _read_test(record: Any) -> Test:
    from .effects import Test

    _require(len(_typed(record, list, "a test")) == len(Test._fields), "a test is incomplete")
    *figures, obstacle = record
    read = [(_count if k in (1, 2) else _numbers)(each, "a test") for k, each in enumerate(figures)]
    _require(not any(map(np.ndim, read)), "a test has a list in place of a number")
    return Test._make([*read, _typed(obstacle, str, "a test's obstacle")])


def _read_errors(record: Any, result: FitResult) -> Errors:
    from .covariance import COVARIANCES

    fields = _fields(record, "errors", *Errors._fields)
    lists = {key: _typed(fields[key], list, key) for key in ("targets", "estimates", "clusters")}
    n_terms = result.schema.n_features + (
        "fit_intercept" in result.parameters and result.fit_intercept
    )
    errors = Errors(
        _typed(fields["cov"], str, "cov"),
        [_read_statistics(each, n_terms) for each in lists["targets"]],
        [_read_estimates(each, n_terms) for each in lists["estimates"]],
        _texts(fields["groups"], "groups"),
        [_count(each, "a number of clusters") for each in lists["clusters"]],
        _count(fields["periods"], "periods"),
        _count(fields["lags"], "lags"),
        [_count(each, "clipped") for each in _typed(fields["clipped"], list, "clipped")],
        _typed(fields["exposes_row"], bool, "exposes_row"),
    )
    kinds = ("H1",) if result.scale is not None else () if result.biased else COVARIANCES
    _require(errors.cov in kinds, "errors is of an unknown kind")
    _require(
        [each.n_rows for each in errors.targets] == [result.n_rows] * result.n_targets
        and len(errors.estimates) in (0, result.n_targets)
        and len(errors.clusters) == len(errors.groups) * (errors.cov == "cluster"),
        "errors is of other targets, rows or groups",
    )
    return errors


def _read_estimates(record: Any, n_terms: int) -> _core.inference.Estimates:
    counts, flags = ("dimension", "df", "most_restrictions"), ("clustered", "exact")
    arrays = ("coef", "stderr", "loadings", "middle", "noise", "undetermined", "unsupported")
    fields = _fields(record, "estimates", *counts, *flags, *arrays, "scale", "tolerance")
    read: dict[str, Any] = {name: _count(fields[name], name) for name in counts}
    read |= {name: _typed(fields[name], bool, name) for name in flags}
    for name in fields.keys() - read.keys():
        read[name] = _numbers(fields[name], name)
        _require(np.ndim(read[name]) == (name in arrays), f"{name} has the wrong shape")
    _require(len(read["stderr"]) == n_terms, "the estimates are of other terms")
    return _core.inference.Estimates(read)


def _read_statistics(record: Any, n_terms: int) -> Statistics:
    read: dict[str, Any] = {}
    for name, value in _fields(record, "summary", *Statistics._fields).items():
        if name == "obstacles":
            read[name] = _texts(value, name)
            _require(set(read[name]).issubset(_OBSTACLES), "an obstacle is unknown")
        elif name in ("centred", "exact"):
            read[name] = _typed(value, bool, name)
        else:
            read[name] = (_count if name.startswith(("n_", "df_")) else _numbers)(value, name)
        shape = (n_terms,) if name in ("coef", "stderr", "t", "obstacles") else ()
        _require(np.shape(read[name]) == shape, f"the summary's {name} has the wrong shape")
    return Statistics(**read)
