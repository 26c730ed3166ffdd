"""Writing a result to a model file."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._data import Array
from ..._data.schema import Categories, Levels
from ..._output.files import replacing
from ...exceptions import DisclosureWarning, MomentsOmittedWarning, warn
from ..disclosure import objection, objection_to_covariance, objection_to_panel, shown_by_effects
from ..result import (
    FitResult,
)
from ..statistics import Errors
from .entries import is_id, parameter, plain
from .layout import ALWAYS, FORMAT, OF_ESTIMATOR, OF_SEARCH, OF_SOLVER, OMITTED, VERSION
from .reading import restore

if TYPE_CHECKING:
    from ..effects import Panel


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
    names = [*ALWAYS, *OF_SOLVER[result.solver]]
    names += [name for name in OF_SEARCH if getattr(result, name[:-1]) is not None]
    document = {
        "format": FORMAT,
        "version": VERSION,
        "estimator": result.estimator,
        "parameters": {key: parameter(key, value) for key, value in result.parameters.items()},
        "columns": {
            "count": schema.n_columns,
            "names": plain(schema.names),
            "targets": plain(schema.targets),
            "categories": [
                {"column": j} | _levels_record(each) for j, each in schema.categories.items()
            ],
        },
        "formula": schema.formula and schema.formula.to_state(),
        "attributes": {name: plain(getattr(result, name[:-1])) for name in sorted(names)},
        "correction": plain(result.correction),
        "best_score": plain(result.best_score),
        "centred": bool(result.centred),
        "domain": result.domain and _record(result.domain),
        **_moments_or_statistics(result, moments),
        "errors": result.errors
        and _errors_record(result.errors, bool(moments and (result.moments or panel))),
        "panel": panel and _panel_record(panel, bool(effects)),
    }
    for key, own in OF_ESTIMATOR.items():
        fields = {name: getattr(result, name) for name in own}
        document[key] = None if fields[own[0]] is None else _record(fields)
    try:
        check(restore(document))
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
            entries["repeats"] = {"heaviest": heaviest, "values": plain(list(values.items()))}
            if result.schema.has_interactions:
                entries["repeats"]["large_cells"] = result.repeats.cells_are_large()
    elif result.moments or result.omitted is not None:
        entries["moments"] = OMITTED
        if not result.biased:
            from ..covariance import classical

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
    from ..._data.ids import Levels, as_text

    def labels(own: Array) -> list[Any]:
        keys = Levels([""], [own]).keys
        is_plain = own.dtype.kind in "iub"
        return keys if is_plain else [k if is_id(k) else as_text(k) for k in keys]

    effects = [
        {"labels": list(map(labels, each.levels.labels))}
        | _record({"values": each.values, "relation": each.relation})
        for each in panel.effects
        if with_effects
    ]
    return _record(panel._replace(effects=())._asdict()) | {"effects": effects}


def _levels_record(each: Levels) -> dict[str, Any]:
    if isinstance(each, Categories):
        return _record(each._asdict())
    factors = [factor and _levels_record(factor) for factor in each.factors]
    return {"factors": factors, "cells": plain(each.cells), "baseline": each.baseline}


def _record(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {key: plain(value) for key, value in fields.items()}
