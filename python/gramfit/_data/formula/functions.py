"""The fixed list of functions, and the checking of their arguments."""

from __future__ import annotations

import difflib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .bases import Basis, BSpline, Center, NaturalSpline, Poly, Scale
from .syntax import FLAGS, Node

ELEMENTWISE: dict[str, Callable[[Any], Any]] = {
    name: getattr(np, name) for name in ("log", "log1p", "log2", "log10", "exp", "sqrt", "abs")
}
_BOUNDS = ("lower_bound", "upper_bound")
_BASES: dict[str, type[Basis]]
_BASES = {"center": Center, "scale": Scale, "poly": Poly, "bs": BSpline, "ns": NaturalSpline}
#: What each function takes after its column, in order.
_OPTIONS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("I", *ELEMENTWISE, "center", "scale"), ()),
    "C": ("ref",),
    "poly": ("degree", "raw"),
    "bs": ("df", "knots", "degree", *_BOUNDS),
    "ns": ("df", "knots", *_BOUNDS),
}
#: Other programs' names.
_SYNONYMS = {"factor": "C", "as.factor": "C", "relevel": "C", "ln": "log", "cr": "ns"}
#: What to write for other programs' functions that have no namesake here.
_EQUIVALENTS = {
    "i": "write i(g, ref=0) as C(g, ref=0), and i(g, x, ref=0) as x*C(g, ref=0)",
    "Q": "put the name in backticks",
    "offset": "subtract it from the response, as in I(y - x) ~ a",
    **dict.fromkeys(("power", "pow", "square"), "write a power as x^2"),
    **dict.fromkeys(("Treatment", "contr.treatment"), "write C(g, ref='level')"),
}


def options(call: Node) -> dict[str, Any]:
    """Return a call's arguments after the first, by name."""
    name = call.value
    if name not in _OPTIONS:
        near = _SYNONYMS.get(name) or next(iter(difflib.get_close_matches(name[:20], _OPTIONS)), "")
        remedy = f"did you mean {near}?" if near else f"choose from {', '.join(_OPTIONS)}"
        raise call.error(f"a formula has no function {name!r:.40}", _EQUIVALENTS.get(name, remedy))
    allowed, found = _OPTIONS[name], {}
    usage = f"{name}({', '.join(['x', *(f'{option}=...' for option in allowed)])})"
    if not call.parts or call.parts[0].kind == "=":
        raise call.error(f"{name} lacks its column", f"write {usage}")
    for place, given in enumerate(call.parts[1:]):
        named = given.kind == "="
        option = given.value if named else next(iter(allowed[place:]), None)
        if option not in allowed or option in found:
            raise given.error(f"{name} does not take this argument", f"write {usage}")
        found[option] = _constant(given.parts[0] if named else given, usage)
    return found


def _constant(node: Node, usage: str, in_list: bool = False) -> Any:
    if node.kind == "text" or (node.kind == "number" and math.isfinite(node.value)):
        return node.value
    if node.kind == "-" and node.parts[0].kind == "number":
        return -_constant(node.parts[0], usage)
    if node.kind == "name" and node.text in FLAGS:
        return FLAGS[node.text]
    if node.kind == "list" and not in_list:
        return [_constant(part, usage, True) for part in node.parts]
    remedy = _EQUIVALENTS.get(node.value, f"write {usage}")
    raise node.error("this must be a number, a list of numbers, or text in quotes", remedy)


def basis_of(node: Node) -> Basis | None:
    """Return the function that a node calls, if it is one that learns from the rows."""
    if node.kind != "call" or node.value not in _BASES:
        return None
    given = options(node)
    try:
        return _BASES[node.value](**given)
    except ValueError as error:
        raise node.error(f"{node.value} {error}") from None


def operands(node: Node) -> list[Node]:
    """Return a node and all that it is computed from, without the functions' options."""
    parts = node.parts[:1] if node.kind == "call" else node.parts
    return [node, *(each for part in parts for each in operands(part))]


def check(variable: Node) -> None:
    """Refuse what cannot be computed from any data."""
    nodes = operands(variable)
    compared = {part.start for node in nodes if node.kind in ("==", "!=") for part in node.parts}
    for node in nodes:
        if node.kind == "call":
            if isinstance(options(node).get("ref"), list):
                raise node.error("ref must be one level")
            basis = basis_of(node)
            if node is not variable and (node.value == "C" or (basis and basis.numbered)):
                raise node.error(f"{node.value} makes several columns, so it must stand alone")
        elif node.kind in (":", ".", "list"):
            raise node.error("this has no meaning in arithmetic", "use + - * / and **")
        elif node.kind == "text" and node.start not in compared:
            raise node.error(
                "text can only be compared by == or !=",
                "put a column's name in backticks, or make a column that holds the comparison",
            )
        if (node is variable or node.kind in ("==", "!=") or basis_of(node)) and not any(
            each.kind == "name" for each in operands(node)
        ):
            raise node.error(f"{node.text:.80} uses no column", "put a column's name in backticks")
