"""Advice as terms that can be pasted into a formula."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from .._data.formula.syntax import quoted
from .._data.formula.terms import Variable
from .._data.schema import Schema
from .._output.layout import column_name

_TERMS = {
    "square": "I({0}**2)",
    "cubic": "I({0}**2) + I({0}**3)",
    "reciprocal": "I(1/{0})",
}
#: As many as the most knots that the search for curves tries.
_SPLINE_COLUMNS = 9


class Origin(NamedTuple):
    """What a feature is made from, as a formula spells it."""

    #: Fit to stand in arithmetic, or as a term.
    numbers: tuple[str, ...]
    categories: tuple[str, ...]
    #: If it is one column of a spline or a polynomial, that whole term.
    basis: Variable | None = None

    @classmethod
    def of(cls, schema: Schema, feature: int) -> Origin:
        column, level = schema.origin(feature)
        if not schema.formula:
            name = quoted(schema.names[column] if schema.names else column_name(column))
            return cls((name,), ()) if level is None else cls((), (name,))
        term, levels = schema.formula.design[column].term, schema.levels_by_variable()
        numbers = [v for v in term if v.name not in levels]
        return cls(
            tuple(map(_spelt, numbers)),
            tuple(_spelt(v) for v in term if v.name in levels),
            next((v for v in numbers if v.names != (v.name,)), None),
        )

    def within_levels(self, term: str) -> str:
        """Return some terms, for each level of this feature's categories."""
        term = f"({term})" if self.categories and " + " in term else term
        return ":".join([term, *self.categories])


def _spelt(variable: Variable) -> str:
    if variable.node.kind == "name":
        return quoted(variable.name)
    return f"I({variable.name})" if variable.node.kind == "^" else variable.name


def transformed(transform: str, numbers: Sequence[str]) -> str:
    """Return a transform of some numbers' product."""
    inner = "*".join(numbers)
    if transform not in _TERMS:
        return f"{transform}({inner})"
    return _TERMS[transform].format(f"({inner})" if numbers[1:] else inner)


def of_target(schema: Schema, transform: str) -> str:
    """Return a transform of y."""
    if not schema.formula:
        return transformed(transform, [quoted(schema.targets[0] if schema.targets else "y")])
    node = schema.formula.response.node
    if (transform, node.kind, node.value) == ("exp", "call", "log"):
        inner = node.parts[0]
        return inner.text if inner.kind in ("name", "call") else f"I({inner.text})"
    return transformed(transform, [_spelt(schema.formula.response)])


def spline(origin: Origin) -> str:
    """Return a spline to take the place of a feature's numbers."""
    if basis := origin.basis:
        return f"ns({basis.node.parts[0].text}, df={max(_SPLINE_COLUMNS, 2 * len(basis.names))})"
    return f"ns({'*'.join(origin.numbers)}, df={_SPLINE_COLUMNS})"


def product(origins: Sequence[Origin]) -> str:
    """Return the interaction of some features' whole terms."""
    numbers = [number for each in origins for number in each.numbers]
    bases = {each.basis.name for each in origins if each.basis}
    parts = [
        number if numbers.count(number) == 1 or number in bases else transformed("square", [number])
        for number in dict.fromkeys(numbers)
    ]
    return ":".join(dict.fromkeys([*parts, *(c for each in origins for c in each.categories)]))


def second_order(origins: Sequence[Origin], squares: bool) -> str:
    """Return the products of some features in pairs, and perhaps their squares."""
    terms = list(dict.fromkeys(product([each]) for each in origins))
    own = [transformed("square", o.numbers) for o in origins if squares and not o.basis]
    pairs = ":".join(terms) if len(terms) == 2 else f"({' + '.join(terms)})^2"
    return " + ".join([pairs] * (len(terms) > 1) + list(dict.fromkeys(own)))


def derived(schema: Schema) -> set[int]:
    """Return the features of a formula that use no column but those that earlier ones use."""
    if not schema.formula:
        return set()
    found, used = set(), set[str]()
    plain = schema.plain_spans()
    for feature, (column, _) in enumerate(schema.features()):
        names = {name for v in schema.formula.design[column].term for name in v.columns}
        if column not in plain and (names <= used or column in schema.categories):
            found.add(feature)
        used |= names
    return found
