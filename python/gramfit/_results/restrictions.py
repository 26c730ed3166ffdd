"""Reading linear restrictions, such as "a + b = 2*c". The text is parsed, and never run."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Sequence
from typing import NoReturn

from ..exceptions import InputError

LONGEST = 100_000
DEEPEST = 50

#: Each coefficient's position and factor, and the value of their sum.
Restriction = tuple[list[tuple[int, float]], float]
#: A linear expression: the factor of each coefficient, by position, and of `_ONE`.
_Sum = dict[int, float]
_ONE = -1

_NUMBER = re.compile(r"([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_SPACE = re.compile(r"\s*")
#: What an unknown name is taken to be.
_WORD = re.compile(r"(?:\[[^\]]{0,200}\]|\([^=)]{0,200}\)|[^\s=,+\-*/)])+")
_AFTER_NAME = re.compile(r"\s*(?:[-+*/=,)^]|$)")


class Parser:
    """A name may hold anything, so where one is due, the longest that fits the text is taken."""

    def __init__(self, names: Sequence[str], terms: Collection[str]) -> None:
        self._places = {name: j for j, name in enumerate(names)}
        self._terms = terms
        self._lengths = sorted({len(name) for name in names if name}, reverse=True)

    def restrictions(self, text: str) -> list[Restriction]:
        """Return those of equations and chains of them, between commas. "a" means "a = 0"."""
        if len(text) > LONGEST:
            raise InputError(f"a hypothesis has {len(text):,} characters; the limit is {LONGEST:,}")
        self._text, self._at = text, 0
        found: list[Restriction] = []
        while not found or self._take(","):
            sides = [self._sum(0)]
            while self._take("==", "="):
                sides.append(self._sum(0))
            found += map(self._equation, sides, sides[1:] or [{}])
        if self._at < len(text):
            self._refuse("Restrictions are linear: they take only + - * / ( ) and =")
        return found

    def _equation(self, left: _Sum, right: _Sum) -> Restriction:
        if left.keys() <= {_ONE}:
            left, right = right, left
        factors = _add(dict(left), right, -1)
        value = -factors.pop(_ONE, 0.0)
        if not all(map(math.isfinite, (value, *factors.values()))):
            self._refuse("A number is too large")
        if not any(factors.values()):
            self._refuse("That restricts no coefficient. A name that is a number needs backticks")
        return list(factors.items()), value

    def _sum(self, depth: int) -> _Sum:
        total = self._product(depth)
        while sign := self._take("+", "-"):
            _add(total, self._product(depth), 1 if sign == "+" else -1)
        return total

    def _product(self, depth: int) -> _Sum:
        result = self._factor(depth)
        while operator := self._take("*", "/"):
            other = self._factor(depth)
            if operator == "*" and result.keys() <= {_ONE}:
                result, other = other, result
            if other.keys() != {_ONE}:
                self._refuse("Restrictions are linear: multiply and divide only by numbers")
            if operator == "/" and other[_ONE] == 0:
                self._refuse("That divides by zero")
            result = _add({}, result, other[_ONE] if operator == "*" else 1 / other[_ONE])
        return result

    def _factor(self, depth: int) -> _Sum:
        if depth > DEEPEST:
            self._refuse(f"Signs and brackets may be nested at most {DEEPEST} deep")
        self._take()
        text, start = self._text, self._at
        number = _NUMBER.match(text, start)
        for length in self._lengths:
            name, end = text[start : start + length], start + length
            longer = end <= len(text) and (not number or end > number.end())
            if longer and name in self._places and _AFTER_NAME.match(text, end):
                self._at = end
                return {self._places[name]: 1.0}
        if number:
            self._at = number.end()
            return {_ONE: float(number[0])}
        if sign := self._take("+", "-"):
            return _add({}, self._factor(depth + 1), 1 if sign == "+" else -1)
        if self._take("("):
            inner = self._sum(depth + 1)
            if not self._take(")"):
                self._refuse("A closing bracket is due")
            return inner
        if text.startswith("`", start) and (end := text.find("`", start + 1)) > 0:
            if (name := text[start + 1 : end]) not in self._places:
                self._unknown(name)
            self._at = end + 1
            return {self._places[name]: 1.0}
        word = _WORD.match(text, start)
        if word and word[0] in self._places:
            self._at = word.end()
            self._refuse("An operator is due")
        if word:
            self._unknown(word[0])
        self._refuse("A name or a number is due")

    def _take(self, *symbols: str) -> str:
        """Pass any space, and then the first of some symbols that is next. Return it, or ""."""
        self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
        found = next((each for each in symbols if self._text.startswith(each, self._at)), "")
        self._at += len(found)
        return found

    def _unknown(self, name: str) -> NoReturn:
        import difflib

        if name in self._terms:
            remedy = f"That is a term. Test all of it with test({name!r}), or name its coefficients"
        elif nearest := difflib.get_close_matches(name[:200], [*self._places, *self._terms], 1):
            remedy = f"Did you mean {nearest[0]!r}?"
        else:
            remedy = "The summary's names lists them"
        raise InputError(f"there is no coefficient {name!r:.80}", remedy)

    def _refuse(self, remedy: str) -> NoReturn:
        read = self._text[: self._at].rstrip()
        place = f"after {read[-40:]!r}" if read else "at its start"
        raise InputError(f"the hypothesis {self._text!r:.80} fails {place}", remedy)


def _add(total: _Sum, other: _Sum, factor: float) -> _Sum:
    for place, value in other.items():
        total[place] = total.get(place, 0.0) + factor * value
    return total
