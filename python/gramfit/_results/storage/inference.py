"""Reading a file's standard errors, tests and fixed effects."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ... import _core
from ..result import (
    FitResult,
)
from ..statistics import Errors, Statistics
from .entries import as_count, as_fields, as_numbers, as_texts, as_type, is_id, require
from .layout import OBSTACLES

if TYPE_CHECKING:
    from ..effects import Effects, Panel, Test


def read_panel(record: Any, result: FitResult) -> Panel:
    from ..effects import Panel

    fields, formula = as_fields(record, "panel", *Panel._fields), result.schema.formula
    assert formula
    lists = {
        k: as_type(fields[k], list, k)
        for k in ("n_levels", "constant_within", "effects", "first_stage")
    }
    require(len(lists["effects"]) in (0, len(formula.absorbed)), "effects is of other factors")
    read = {k: as_numbers(fields[k], k) for k in ("slopes", "constant", "within_r2", "sargan")}
    read |= {k: as_count(fields[k], k) for k in ("n_singletons", "n_redundant", "sargan_df")}
    panel = Panel(
        **read,
        n_levels=[as_count(each, "a number of levels") for each in lists["n_levels"]],
        constant_within=[as_type(each, int, "a factor") for each in lists["constant_within"]],
        effects=[
            _read_effects(each, formula.absorbed[j], result.domain is not None)
            for j, each in enumerate(lists["effects"])
        ],
        first_stage=list(map(_read_test, lists["first_stage"])),
        wu_hausman=_read_test(fields["wu_hausman"]),
        has_rare_rows=as_type(fields["has_rare_rows"], bool, "has_rare_rows"),
    )
    require(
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
    from ..._data.ids import Levels
    from ..effects import Effects

    fields = as_fields(record, "a factor", "labels", "values", "relation")
    labels = [as_type(each, list, "labels") for each in as_type(fields["labels"], list, "labels")]
    values = as_numbers(fields["values"], "a factor's values")
    relation = as_numbers(fields["relation"], "a factor's relation") if has_relation else None
    numbers = [values] if relation is None else [values, relation]
    require(
        len(labels) == len(columns)
        and all(np.shape(each) == (len(own),) for each in numbers for own in labels)
        and len(values) > 0
        and np.isfinite(numbers).all()
        and all(all(map(is_id, own)) for own in labels),
        "a factor's labels and effects disagree",
    )
    levels = Levels(columns, [np.array(own, object) for own in labels])
    require(len(set(levels.keys)) == len(levels), "a factor has a level twice")
    return Effects(levels, values, relation)


def _read_test(record: Any) -> Test:
    from ..effects import Test

    require(len(as_type(record, list, "a test")) == len(Test._fields), "a test is incomplete")
    *figures, obstacle = record
    read = [
        (as_count if k in (1, 2) else as_numbers)(each, "a test") for k, each in enumerate(figures)
    ]
    require(not any(map(np.ndim, read)), "a test has a list in place of a number")
    return Test._make([*read, as_type(obstacle, str, "a test's obstacle")])


def read_errors(record: Any, result: FitResult) -> Errors:
    from ..covariance import COVARIANCES

    fields = as_fields(record, "errors", *Errors._fields)
    lists = {key: as_type(fields[key], list, key) for key in ("targets", "estimates", "clusters")}
    n_terms = result.schema.n_features + (
        "fit_intercept" in result.parameters and result.fit_intercept
    )
    errors = Errors(
        as_type(fields["cov"], str, "cov"),
        [read_statistics(each, n_terms) for each in lists["targets"]],
        [_read_estimates(each, n_terms) for each in lists["estimates"]],
        as_texts(fields["groups"], "groups"),
        [as_count(each, "a number of clusters") for each in lists["clusters"]],
        as_count(fields["periods"], "periods"),
        as_count(fields["lags"], "lags"),
        [as_count(each, "clipped") for each in as_type(fields["clipped"], list, "clipped")],
        as_type(fields["exposes_row"], bool, "exposes_row"),
    )
    kinds = ("H1",) if result.scale is not None else () if result.biased else COVARIANCES
    require(errors.cov in kinds, "errors is of an unknown kind")
    require(
        [each.n_rows for each in errors.targets] == [result.n_rows] * result.n_targets
        and len(errors.estimates) in (0, result.n_targets)
        and len(errors.clusters) == len(errors.groups) * (errors.cov == "cluster"),
        "errors is of other targets, rows or groups",
    )
    return errors


def _read_estimates(record: Any, n_terms: int) -> _core.inference.Estimates:
    counts, flags = ("dimension", "df", "most_restrictions"), ("clustered", "exact")
    arrays = ("coef", "stderr", "loadings", "middle", "noise", "undetermined", "unsupported")
    fields = as_fields(record, "estimates", *counts, *flags, *arrays, "scale", "tolerance")
    read: dict[str, Any] = {name: as_count(fields[name], name) for name in counts}
    read |= {name: as_type(fields[name], bool, name) for name in flags}
    for name in fields.keys() - read.keys():
        read[name] = as_numbers(fields[name], name)
        require(np.ndim(read[name]) == (name in arrays), f"{name} has the wrong shape")
    require(len(read["stderr"]) == n_terms, "the estimates are of other terms")
    return _core.inference.Estimates(read)


def read_statistics(record: Any, n_terms: int) -> Statistics:
    read: dict[str, Any] = {}
    for name, value in as_fields(record, "summary", *Statistics._fields).items():
        if name == "obstacles":
            read[name] = as_texts(value, name)
            require(set(read[name]).issubset(OBSTACLES), "an obstacle is unknown")
        elif name in ("centred", "exact"):
            read[name] = as_type(value, bool, name)
        else:
            read[name] = (as_count if name.startswith(("n_", "df_")) else as_numbers)(value, name)
        shape = (n_terms,) if name in ("coef", "stderr", "t", "obstacles") else ()
        require(np.shape(read[name]) == shape, f"the summary's {name} has the wrong shape")
    return Statistics(**read)
