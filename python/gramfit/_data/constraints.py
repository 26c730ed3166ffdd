"""`bounds` and `feature_groups`, as a value for each coefficient."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import _core
from .._output.layout import column_name
from ..exceptions import InputError
from . import Array, Floats, scalars
from .arguments import as_numbers, by_name
from .schema import Schema

_NONE: Array = np.empty(0, np.int64)


def with_columns(
    penalty: _core.Penalty, schema: Schema | None, bounds: Any, groups: Any, positive: Any = False
) -> _core.Penalty:
    """Add bounds and groups to a penalty. Without a schema, only check their form."""
    is_pair = (
        isinstance(bounds, tuple | list | np.ndarray) and _is_sequence(bounds) and len(bounds) == 2
    )
    if bounds is not None and not is_pair:
        remedy = "give (lower, upper), each None, a number, an array or a mapping by name"
        raise InputError(f"is {bounds!r:.60}", remedy, subject="bounds")
    if isinstance(bounds, list) and all(type(end) is tuple and len(end) == 2 for end in bounds):
        remedy = "give the lower limits and then the upper, as in ([a, b], [c, d])"
        raise InputError("looks like a pair for each coefficient", remedy, subject="bounds")
    if groups is not None and not (
        groups == "columns" if isinstance(groups, str) else _is_sequence(groups)
    ):
        remedy = "give 'columns', a label for each coefficient, or a mapping from names to labels"
        raise InputError(f"is {groups!r:.60}", remedy, subject="feature_groups")
    if schema is None:
        return penalty
    codes = _NONE if groups is None else _codes(groups, schema)
    if bounds is None:
        return penalty.with_columns(_NONE, _NONE, codes)
    lower, upper = limits(bounds, positive, schema)

    def require(holds: Array, remedy: str) -> None:
        if not holds.all():
            j = int(holds.argmin())
            problem = f"are {lower[j]:g} and {upper[j]:g} for column {schema.label(j)!r}"
            raise InputError(problem, remedy, subject="bounds")

    require(
        (lower <= upper) & (lower < math.inf) & (upper > -math.inf),
        "some finite number must lie between them, with the lower first",
    )
    if groups is not None:
        require(
            (np.bincount(codes)[codes] == 1) | ((lower <= 0) & (upper >= 0)),
            "in a group they must allow zero; widen them, or give the column a group of its own",
        )
    return penalty.with_columns(lower, upper, codes)


def limits(bounds: Any, positive: bool, schema: Schema) -> tuple[Floats, Floats]:
    """Return the least and the greatest value of each coefficient."""
    ends = (None, None) if bounds is None else bounds
    lower, upper = _one_end(ends[0], -math.inf, schema), _one_end(ends[1], math.inf, schema)
    return np.maximum(lower, 0) if positive else lower, upper


def _is_sequence(value: Any) -> bool:
    """Tell whether this holds several values, in order or by name."""
    unsuited = (
        isinstance(value, str | bytes | set | frozenset) or getattr(value, "shape", None) == ()
    )
    return hasattr(value, "__len__") and not unsuited


def _one_end(given: Any, default: float, schema: Schema) -> Floats:
    limits = np.full(schema.n_features, default)
    if (named := by_name(given)) is not None:
        for features, value in _places(named, schema, "bounds"):
            limits[features] = default if value is None else scalars.number(value, "bounds")
    elif given is not None and not _is_sequence(given):
        limits[:] = scalars.number(
            given.item() if isinstance(given, np.ndarray) else given, "bounds"
        )
    elif given is not None:
        if isinstance(given, list | tuple):
            given = [default if value is None else value for value in given]
        values = as_numbers(given, "bounds")
        if values.shape[1:] not in ((), (1,)):
            remedy = "give one value for each coefficient, which holds for every target"
            raise InputError(f"has an end of shape {values.shape}", remedy, subject="bounds")
        _require_count(len(values), schema, "bounds")
        limits[:] = values.ravel()
    return limits


def _codes(groups: Any, schema: Schema) -> Array:
    """Return each coefficient's group, as the place of a member."""
    codes = np.arange(schema.n_features)
    if isinstance(groups, str):
        for term in schema.terms() if schema.categories or schema.formula else ():
            codes[term.features] = term.features.start
        return codes
    if (named := by_name(groups)) is not None:
        labels = {j: label for js, label in _places(named, schema, "feature_groups") for j in js}
    else:
        _require_count(len(groups), schema, "feature_groups")
        if isinstance(groups, np.ndarray) and groups.dtype.kind in "iu" and groups.ndim == 1:
            return np.unique(groups, return_inverse=True)[1]
        labels = dict(enumerate(np.asarray(groups, object)))
    first: dict[Any, int] = {}
    for j, label in labels.items():
        if not isinstance(label, str | numbers.Real) or label != label:
            problem = f"is {label!r:.40} for column {schema.label(j)!r}"
            raise InputError(problem, "a label is text or a number", subject="feature_groups")
        codes[j] = first.setdefault(label, j)
    return codes


def _places(named: dict[str, Any], schema: Schema, subject: str) -> Iterator[tuple[range, Any]]:
    """Yield the coefficients that each name stands for. A level's comes after its column's."""
    shown = (column_name(schema.label(j)) for j in range(schema.n_features))
    known = {name: range(j, j + 1) for j, name in enumerate(shown)}
    known |= {name: term.features for term in schema.terms() for name in (term.alias, term.name)}
    if unknown := [name for name in named if name not in known]:
        problem = f"names {unknown[0]!r:.60}, which is no column, term or coefficient"
        raise InputError(problem, f"choose among {list(known)[:50]!s:.300}", subject=subject)
    for name in sorted(named, key=lambda name: -len(known[name])):
        yield known[name], named[name]


def _require_count(count: int, schema: Schema, subject: str) -> None:
    if count != schema.n_features:
        raise InputError(
            f"has {count} values for {schema.n_features} coefficients",
            "give one for each coefficient, or a mapping by name",
            subject=subject,
        )
