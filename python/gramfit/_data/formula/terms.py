"""A formula's terms: R's algebra of sums and products, worked out for a table's columns."""

from __future__ import annotations

import copy
import difflib
import functools
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from ...exceptions import InputError
from . import functions
from .bases import Learned
from .syntax import Node, parse, quoted

#: Of terms, and of the columns that they make.
MOST_COLUMNS = 20_000
#: Of the terms that are formed along the way, kept or not.
_MOST_WORK = 10 * MOST_COLUMNS
#: Of one interaction. Every column that it makes repeats its variables and its name.
_MOST_CROSSED, _LONGEST_NAME = 20, 2000


class Variable:
    """A column, or something computed from columns. A formula has one object for each."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.name: str = node.value if node.kind == "name" else node.text
        self.as_category = node.kind == "call" and node.value == "C"
        self.reference = functions.options(node).get("ref") if self.as_category else None
        inner = node.parts[0] if self.as_category else node
        #: The table's column, if this is one as it stands, or `C` of one.
        self.column: str | None = inner.value if inner.kind == "name" else None
        operands = functions.operands(node)
        self.columns = tuple(dict.fromkeys(n.value for n in operands if n.kind == "name"))
        basis = functions.basis_of(node)
        #: The names of the columns that it makes, if it is numeric.
        self.names: tuple[str, ...] = (self.name,)
        if basis and basis.numbered:
            self.names = tuple(f"{self.name}[{k + 1}]" for k in range(basis.width))

    def first_of(self, levels: Sequence[str]) -> tuple[str, ...]:
        """Return the level that `ref` names, if it is among these."""
        ref = self.reference
        if ref is None:
            return ()
        spellings = [str(ref)] if isinstance(ref, str) or ref % 1 else [str(ref), str(int(ref))]
        return tuple(each for each in spellings if each in levels)[:1]

    def require_reference(self, levels: Sequence[str]) -> None:
        if not self.first_of(levels):
            raise self.node.error(
                f"no row has the level {self.reference!r:.40}",
                f"choose ref from {list(levels[:20])!s:.400}",
            )


#: The variables that are multiplied together.
Product: TypeAlias = tuple[Variable, ...]


class DesignColumn(NamedTuple):
    """A term, with one column chosen from each of its variables. Categories may expand it."""

    term: Product
    choice: tuple[int, ...]

    @property
    def parts(self) -> tuple[str, ...]:
        return tuple(v.names[k] for v, k in zip(self.term, self.choice, strict=True))


class Formula:
    """A formula, for a table with certain columns. It does not change once it is made.

    Parameters
    ----------
    available : the table's columns
    weights : the column of weights
    labels : columns of groups or times, in which a gap also makes a row incomplete
    dot : what ``.`` stands for, if that is known already
    """

    def __init__(
        self,
        text: str,
        available: Sequence[str] | None,
        weights: str | None = None,
        labels: Sequence[str] = (),
        dot: Sequence[str] | None = None,
    ) -> None:
        sides = parse(text)
        self.text, self.weights, self.labels = text, weights, tuple(labels)
        #: What each function that learns from the rows has learned, by its text.
        self.learned: Mapping[str, Learned] = {}
        algebra = _Algebra()
        self.response = algebra.response(sides.response)
        #: The factors of each set of fixed effects: ``state^year`` has two.
        self.absorbed = _absorbed(sides.absorbed) if sides.absorbed else ()
        self.endogenous, self.instruments = (
            algebra.terms(side, constants=False) if side else () for side in sides[3:]
        )
        if dot is None and any(node.kind == "." for node in sides.terms.walk()):
            used = {weights, *labels, *itertools.chain(*self.absorbed), *algebra.columns()}
            dot = [name for name in available or () if name not in used]
        self.dot = algebra.dot = tuple(dot or ())
        self.exogenous = algebra.terms(sides.terms, constants=True)
        #: None unless the formula says.
        self.intercept = algebra.intercept
        # Regressors are their own instruments, whether or not they are listed again.
        if self.instruments:
            own = set(map(frozenset, self.exogenous))
            self.instruments = tuple(t for t in self.instruments if frozenset(t) not in own)
            if not self.instruments:
                raise sides.terms.error(
                    "every instrument is also a regressor", "add one that is not in this part"
                )
        #: Those that get coefficients.
        self.terms = self.exogenous + self.endogenous
        #: Whether this is ``y ~ 1``, with any effects. A fit needs a column, so it gets a constant.
        self.is_null = bool(self.intercept or self.absorbed) and not (
            self.terms or self.instruments
        )
        if self.is_null:
            self.terms = ((Variable(Node("number", 1, (), "1", 0, 1)),),)
        #: Every column in the text, even those that it takes out.
        self.named = tuple(dict.fromkeys(itertools.chain(algebra.columns(), *self.absorbed)))
        if available is not None:
            named = (n for v in algebra.variables.values() for n in functions.operands(v.node))
            absorbed = functions.operands(sides.absorbed) if sides.absorbed else ()
            self._require(itertools.chain(named, absorbed), available)
        self._check_terms(sides.terms)

    def _require(self, nodes: Iterable[Node], available: Sequence[str]) -> None:
        known = set(available)
        for node in nodes:
            if node.kind == "name" and node.value not in known:
                raise node.error(*no_column(node.value, available))
        for name in (self.weights, *self.labels):
            if name is not None and name not in known:
                raise InputError(*no_column(name, available), kind="formula")

    def _check_terms(self, node: Node) -> None:
        if (self.response,) in self.terms + self.instruments:
            raise node.error(f"the response {self.response.name:.80} is also a term", "remove it")
        for term in set(self.endogenous) & {*self.exogenous, *self.instruments}:
            raise node.error(f"{name_of(term):.80} is both endogenous and exogenous", "choose one")
        terms = self.terms + self.instruments
        self.limit_columns(sum(math.prod(len(v.names) for v in term) for term in terms))

    @staticmethod
    def limit_columns(count: int) -> None:
        if count > MOST_COLUMNS:
            raise too_many_columns()

    def refuse_raw_response(self, names: Sequence[str]) -> None:
        """Refuse, as y, the column that the response is computed from."""
        if self.response.column is None and set(names) & set(self.response.columns):
            raise ValueError(
                f"y is the column {names[0]!r}, but the model predicts {self.response.name}; "
                "pass the data alone, and the formula will compute y"
            )

    def with_terms(self, terms: Sequence[Product]) -> Formula:
        """Return a formula that gives these terms, and counts the same rows as complete."""
        other = self.with_learned(self.learned)
        other.terms = tuple(terms)
        for cached in ("design", "variables", "predictors"):
            vars(other).pop(cached, None)
        return other

    def with_learned(self, learned: Mapping[str, Learned]) -> Formula:
        other = copy.copy(self)
        other.learned = learned
        return other

    @functools.cached_property
    def design(self) -> tuple[DesignColumn, ...]:
        """The columns of X."""
        return tuple(
            DesignColumn(term, choice[::-1])
            for term in self.terms
            for choice in itertools.product(*(range(len(v.names)) for v in term[::-1]))
        )

    @property
    def names(self) -> tuple[str, ...]:
        """Those of the columns of X."""
        return tuple(":".join(column.parts) for column in self.design)

    def has_learned(self) -> bool:
        """Tell whether `learned` has what each function needs."""
        nodes = (n for v in (self.response, *self.variables) for n in functions.operands(v.node))
        return all(
            node.text in self.learned and basis.accepts(self.learned[node.text])
            for node in nodes
            if (basis := functions.basis_of(node))
        )

    @functools.cached_property
    def variables(self) -> tuple[Variable, ...]:
        return tuple(dict.fromkeys(itertools.chain(*self.terms)))

    @functools.cached_property
    def predictors(self) -> tuple[str, ...]:
        """The table's columns that the terms use."""
        return _columns(self.variables)

    @property
    def inputs(self) -> tuple[str, ...]:
        """The table's columns that a fit computes with."""
        terms = self.exogenous + self.endogenous + self.instruments
        return _columns([self.response, *itertools.chain(*terms)])

    @property
    def compared(self) -> tuple[str, ...]:
        """The table's columns that are compared with text."""
        terms = self.exogenous + self.endogenous + self.instruments
        variables = (self.response, *itertools.chain(*terms))
        return tuple(
            part.value
            for variable in dict.fromkeys(variables)
            for node in functions.operands(variable.node)
            if node.kind in ("==", "!=") and any(each.kind == "text" for each in node.parts)
            for part in node.parts
            if part.kind == "name"
        )

    @property
    def needs_all_rows(self) -> bool:
        """Whether some function learns from the rows, so that they cannot come in chunks."""
        nodes = (n for v in (self.response, *self.variables) for n in functions.operands(v.node))
        return any(basis.needs_rows for basis in map(functions.basis_of, nodes) if basis)

    @property
    def ids(self) -> tuple[str, ...]:
        """The table's columns that only group or order the rows."""
        return tuple(dict.fromkeys(itertools.chain(*self.absorbed, self.labels)))

    def to_state(self) -> dict[str, Any]:
        """Return the formula in JSON's types."""
        return {
            "text": self.text,
            "dot": list(self.dot),
            "weights": self.weights,
            "labels": list(self.labels),
            "learned": {text: list(numbers) for text, numbers in self.learned.items()},
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Formula:
        """Undo `to_state`."""
        formula = cls(state["text"], None, state["weights"], state["labels"], state["dot"])
        formula.learned = {text: tuple(numbers) for text, numbers in state["learned"].items()}
        return formula

    def __copy__(self) -> Formula:
        other = object.__new__(Formula)
        vars(other).update(vars(self))
        return other

    def __reduce__(self) -> tuple[Any, ...]:
        return Formula.from_state, (self.to_state(),)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Formula) and self.to_state() == other.to_state()

    def __hash__(self) -> int:
        return hash(self.text)


def name_of(term: Product) -> str:
    return ":".join(variable.name for variable in term)


def _columns(variables: Iterable[Variable]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for variable in variables for name in variable.columns))


def no_column(name: str, available: Sequence[str]) -> tuple[str, str]:
    """Return the problem and the remedy for a name that a table lacks."""
    folded = {each.lower()[:100]: each for each in available[:MOST_COLUMNS]}
    near = difflib.get_close_matches(name.lower()[:100], folded, 1, 0.5)
    near = near or [each for each in folded if each.startswith(name.lower())]
    remedy = f"its columns are {list(available[:40])!s:.400}"
    if near:
        remedy = f"did you mean {quoted(folded[near[0]])!r:.120}?"
    return f"the data has no column {name!r:.80}", remedy


def too_many_columns() -> InputError:
    return InputError(
        f"the formula makes more than {MOST_COLUMNS:,} columns, which is the limit",
        "use fewer or smaller interactions",
        kind="formula",
    )


def _absorbed(side: Node) -> tuple[tuple[str, ...], ...]:
    def factors(node: Node) -> tuple[str, ...]:
        if node.kind == "name":
            return (node.value,)
        if node.kind in ("^", ":") or (node.kind, node.value, len(node.parts)) == ("call", "C", 1):
            return tuple(dict.fromkeys(name for part in node.parts for name in factors(part)))
        raise node.error("fixed effects must be columns", "write them as firm + year + state^year")

    nodes = side.parts if side.kind == "+" else (side,)
    sets = [factors(node) for node in nodes if (node.kind, node.value) != ("number", 0)]
    return tuple({frozenset(each): each for each in sets}.values())


_Terms: TypeAlias = dict[frozenset[Variable], Product]


class _Algebra:
    """Expands trees into terms."""

    def __init__(self) -> None:
        self.variables: dict[Any, Variable] = {}
        self.dot: tuple[str, ...] | None = None
        self.intercept: bool | None = None
        self._work = 0

    def columns(self) -> tuple[str, ...]:
        return _columns(self.variables.values())

    def response(self, node: Node) -> Variable:
        if node.kind not in ("name", "call", "^"):
            raise node.error("the response must be one column", f"write I({node.text:.80})")
        variable = self._variable(node)
        if variable.as_category or variable.names != (variable.name,):
            raise node.error("the response must be one column of numbers")
        return variable

    def terms(self, side: Node, constants: bool) -> tuple[Product, ...]:
        """Return main effects first, then the products of two, and so on."""
        return tuple(sorted(self._expand(side, constants).values(), key=len))

    def _variable(self, node: Node) -> Variable:
        functions.check(node)
        return self.variables.setdefault((node.kind == "name", node.key), Variable(node))

    def _count(self, terms: int) -> None:
        self._work += terms
        if terms > MOST_COLUMNS or self._work > _MOST_WORK:
            raise too_many_columns()

    def _expand(self, node: Node, constants: bool = False) -> _Terms:
        """`constants` says whether a 0 or a 1 may stand here."""
        if node.kind == "group":
            return self._expand(node.parts[0], constants)
        if node.kind in ("+", "-", "number"):
            return self._sum(node.parts if node.kind == "+" else (node,), constants)
        if node.kind in (":", "*"):
            left, right = map(self._expand, node.parts)
            if len(left) == 1 and left.keys() == right.keys():
                raise node.error("a term crossed with itself is only that term", "a square is x^2")
            crossed = self._cross(left, right)
            return crossed if node.kind == ":" else _joined(left, right, crossed)
        if node.kind == "^" and (crossings := self._power(node)) is not None:
            return crossings
        if node.kind in ("name", "call", "^"):
            nodes = [node]
        elif node.kind == "." and self.dot is not None:
            self._count(len(self.dot))
            nodes = [node._replace(kind="name", value=name) for name in self.dot]
        elif node.kind in (".", "list", "text"):
            raise node.error("this is not a term", "put a column's name in backticks")
        else:
            remedy = f"for arithmetic, write I({node.text:.80})"
            nested = "; for nesting, write a + a:b" * (node.kind == "/")
            raise node.error(f"{node.kind} does not join terms", remedy + nested)
        return {frozenset([v]): (v,) for v in map(self._variable, nodes)}

    def _sum(self, parts: Sequence[Node], constants: bool) -> _Terms:
        terms: _Terms = {}
        for part in parts:
            removed = part.kind == "-"
            part = part.parts[0] if removed else part
            if part.kind == "number":
                if not constants or part.value not in (0, 1):
                    remedy = "put arithmetic inside I(), or a column's name in backticks"
                    raise part.error("a number is not a term", remedy)
                self.intercept = (part.value == 1) != removed
            elif removed:
                for key in self._expand(part):
                    terms.pop(key, None)
            else:
                for key, term in self._expand(part, constants).items():
                    terms.setdefault(key, term)
        return terms

    def _cross(self, left: _Terms, right: _Terms) -> _Terms:
        self._work += len(left) * len(right)
        self._count(0)
        terms: _Terms = {}
        for (ours, first), (theirs, second) in itertools.product(left.items(), right.items()):
            term = first + tuple(v for v in second if v not in ours)
            if len(term) > _MOST_CROSSED or sum(len(v.name) for v in term) > _LONGEST_NAME:
                raise term[0].node.error(
                    f"an interaction may have {_MOST_CROSSED} variables, whose names have "
                    f"{_LONGEST_NAME:,} characters in all",
                    "compute some of it beforehand, or rename the columns",
                )
            terms.setdefault(ours | theirs, term)
            Formula.limit_columns(len(terms))
        self._count(len(terms))
        return terms

    def _power(self, node: Node) -> _Terms | None:
        """Return all the crossings of a sum up to some order; None if it is a number's power."""
        inner, order = node.parts
        while inner.kind == "group":
            inner = inner.parts[0]
        if inner.kind in ("name", "call"):
            return None
        terms = base = self._expand(inner)
        if len(base) < 2 or order.kind != "number" or order.value not in range(1, 100):
            raise node.error(
                "only a sum of terms can be crossed with itself, a whole number of times",
                f"for arithmetic, write I({node.text:.80})",
            )
        for _ in range(min(int(order.value), len(base)) - 1):
            terms = _joined(terms, self._cross(terms, base))
        return terms


def _joined(*sums: _Terms) -> _Terms:
    terms: _Terms = {}
    for key, term in itertools.chain(*(each.items() for each in sums)):
        terms.setdefault(key, term)
    return terms
