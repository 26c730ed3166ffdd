"""From a formula's text to a tree. Nothing in the text is ever run."""

from __future__ import annotations

import functools
import re
from typing import Any, NamedTuple

from ..._output.layout import printable
from ...exceptions import InputError

MOST_CHARACTERS = 100_000
MOST_NESTING = 50

_NAME = r"\.?[^\W\d][\w.]*"
_TOKEN = re.compile(
    rf"""\s*(?:(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    |(?P<name>{_NAME}|`(?:[^`\\]|\\.)+`)
    |(?P<text>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    |(?P<sign>\*\*|[<>=!]=|[-+*/:^()\[\],~|&<>=!.])
    |(?P<end>\Z)|(?P<other>.))""",
    re.VERBOSE | re.DOTALL,
)
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
FLAGS = {"True": True, "TRUE": True, "False": False, "FALSE": False}
#: How tightly each operator binds, as in R.
_BINDING = {"|": 1, "&": 2, **dict.fromkeys(COMPARISONS, 4), "+": 5, "-": 5, "*": 6, "/": 6}
_BINDING |= {":": 7, "^": 9, "**": 9}
_NOT, _SUM, _SIGN = 3, 5, 8


class Node(NamedTuple):
    """Part of a formula. `kind` is an operator, or says what the `value` is."""

    kind: str
    value: Any
    parts: tuple[Node, ...]
    formula: str
    start: int
    stop: int
    depth: int = 0

    @property
    def text(self) -> str:
        """This part as it was written."""
        return self.formula[self.start : self.stop]

    @property
    def key(self) -> tuple[Any, ...]:
        """What is the same for parts that differ only in spelling."""
        if self.kind == "group" or (self.kind == "call" and self.value == "I"):
            return self.parts[0].key
        return self.kind, self.value, *(part.key for part in self.parts)

    def walk(self) -> list[Node]:
        """Return this node and all that it holds, from left to right."""
        return [self, *(node for part in self.parts for node in part.walk())]

    def error(self, problem: str, remedy: str = "") -> InputError:
        """Return an error that points here."""
        return FormulaError(problem, remedy, kind="formula", text=self.formula, place=self.start)


class FormulaError(InputError):
    """A fault at some `place` in a formula's `text`, which the message shows."""

    text, place = "", 0

    def worded(self, subject: str, remedy: str) -> str:
        return super().worded(subject, remedy) + self.pointer

    @property
    def position(self) -> str:
        """What can stand for `pointer`, in a message of one line."""
        there = f", at {self.text[self.place : self.place + 25]!r}" * (self.place < len(self.text))
        return f" (character {self.place + 1} of the formula{there})"

    @property
    def pointer(self) -> str:
        """Two more lines: the text about the place, and a caret."""
        start = max(self.place - 50, 0)
        before, after = (
            printable(re.sub(r"\s", " ", self.text[a:b]))
            for a, b in ((start, self.place), (self.place, self.place + 25))
        )
        before, after = (
            "..." * (start > 0) + before,
            after + "..." * (len(self.text) > self.place + 25),
        )
        return f"\n    {before}{after}\n    {' ' * len(before)}^"


class Sides(NamedTuple):
    """``response ~ terms | absorbed | endogenous ~ instruments``."""

    response: Node
    terms: Node
    absorbed: Node | None = None
    endogenous: Node | None = None
    instruments: Node | None = None


def quoted(name: str) -> str:
    """Return a column's name as a formula must spell it."""
    plain = re.fullmatch(_NAME, name) and name not in FLAGS
    return name if plain else "`" + re.sub(r"([`\\])", r"\\\1", name) + "`"


def parse(text: Any) -> Sides:
    """Return a formula's trees."""
    if not isinstance(text, str):
        raise TypeError(f"formula is a {type(text).__name__}; give text, such as 'y ~ a + b'")
    if len(text) > MOST_CHARACTERS:
        raise InputError(
            f"the formula has {len(text):,} characters, and the limit is {MOST_CHARACTERS:,}",
            "write . for all the other columns",
            kind="formula",
        )
    return _parsed(text)


@functools.lru_cache(maxsize=32)
def _parsed(text: str) -> Sides:
    return _Parser(text).sides()


class _Parser:
    """Precedence climbing. Terms and arithmetic share one grammar."""

    def __init__(self, text: str) -> None:
        self._text, self._nesting = text, 0
        self._next = self._token(0)

    def _token(self, at: int) -> Node:
        match = _TOKEN.match(self._text, at)
        assert match  # some branch takes anything
        assert match.lastgroup
        kind = match.lastgroup
        value: Any = match[kind]
        if kind == "sign":
            kind, value = value, None
        elif kind == "number":
            value = int(value) if value.isdigit() and len(value) < 20 else float(value)
        elif kind != "other" and value[:1] in ("`", "'", '"'):
            value = re.sub(r"""\\([`'"\\])""", r"\1", value[1:-1])
        token = Node(kind, value, (), self._text, *match.span(match.lastgroup))
        if kind == "other" and value in "`'\"":
            raise token.error(f"this {value} is never closed, or encloses nothing")
        if kind == "other":
            raise token.error(
                f"a formula cannot hold {value!r}", "if that is part of a name, put it in backticks"
            )
        return token

    def _take(self, *kinds: str) -> Node | None:
        token = self._next
        if token.kind not in kinds:
            return None
        self._next = self._token(token.stop)
        return token

    def _expect(self, kind: str, wanted: str) -> Node:
        if token := self._take(kind):
            return token
        raise self._unexpected(wanted)

    def _unexpected(self, wanted: str) -> InputError:
        token = self._next
        found = "ends" if token.kind == "end" else f"has {token.text!r:.40}"
        remedy = {"name": "put a name with spaces in backticks", "=": "compare with =="}
        return token.error(f"the formula {found} where {wanted} is due", remedy.get(token.kind, ""))

    def _node(self, kind: str, value: Any, parts: list[Node], first: Node, last: Node) -> Node:
        depth = 1 + max((part.depth for part in parts), default=0)
        self._limit(depth, first)
        return Node(kind, value, tuple(parts), self._text, first.start, last.stop, depth)

    @staticmethod
    def _limit(depth: int, at: Node) -> None:
        if depth > MOST_NESTING:
            raise at.error(f"the formula is nested more than {MOST_NESTING} deep", "simplify it")

    def sides(self) -> Sides:
        if self._next.kind in ("~", "end"):
            raise self._next.error("the formula has no response", "write it as y ~ a + b")
        response = self._expression(2)
        self._expect("~", "the ~ of y ~ a + b")
        sides = Sides(response, self._expression(2))
        while not sides.instruments and self._take("|"):
            part = self._expression(2)
            if sides.absorbed or self._next.kind == "~":
                self._expect("~", "the ~ before the instruments")
                sides = sides._replace(endogenous=part, instruments=self._expression(2))
            else:
                sides = sides._replace(absorbed=part)
        self._expect("end", "+ or the end")
        return sides

    def _expression(self, least: int = 1) -> Node:
        """Parse for as long as operators bind at `least` so tightly."""
        self._nesting += 1
        self._limit(self._nesting // 2, self._next)
        left = self._operand()
        while (binding := _BINDING.get(self._next.kind, 0)) >= least:
            if binding == _SUM:  # kept flat, since it may be long
                parts = [left]
                while sign := self._take("+", "-"):
                    parts.append(self._signed(sign, _SUM + 1))
                left = self._node("+", None, parts, left, parts[-1])
                continue
            operator = self._expect(self._next.kind, "an operator")
            kind = "^" if operator.kind == "**" else operator.kind
            if kind in COMPARISONS and left.kind in COMPARISONS:
                raise operator.error("comparisons do not chain", "write (a < x) & (x < b)")
            right = self._expression(binding + (kind != "^"))
            if kind in COMPARISONS and right.text in FLAGS:
                right = right._replace(kind="number", value=int(FLAGS[right.text]))
            left = self._node(kind, None, [left, right], left, right)
        self._nesting -= 1
        return left

    def _signed(self, sign: Node, least: int) -> Node:
        operand = self._expression(least)
        return (
            operand if sign.kind == "+" else self._node(sign.kind, None, [operand], sign, operand)
        )

    def _operand(self) -> Node:
        if sign := self._take("+", "-", "!"):
            return self._signed(sign, _NOT if sign.kind == "!" else _SIGN)
        if first := self._take("("):
            inner = self._expression()
            return self._node("group", None, [inner], first, self._expect(")", "a )"))
        if first := self._take("["):
            return self._node("list", None, self._items(), first, self._expect("]", "a ]"))
        if not (first := self._take("name", "number", "text", ".")):
            raise self._unexpected("a column or a term")
        if first.kind != "name" or not self._take("("):
            return first
        name = re.sub(r"^(np|numpy)\.", "", first.value)
        kind = "list" if name == "c" else "call"
        return self._node(kind, name, self._items(), first, self._expect(")", "a comma or a )"))

    def _items(self) -> list[Node]:
        items: list[Node] = []
        while self._next.kind not in (")", "]") and (not items or self._take(",")):
            item = self._expression()
            if item.kind == "name" and self._take("="):
                value = self._expression()
                item = self._node("=", item.value, [value], item, value)
            items.append(item)
        return items
