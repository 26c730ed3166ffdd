"""The columns that a model was fitted on, and how they map to its coefficients."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import numpy as np

from ..exceptions import BadValueError, InputError, TooLargeError
from . import Array
from .text import GAPS_AMONG_NUMBERS, is_date, is_numeral, is_whole_number, unit_of

if TYPE_CHECKING:
    from .formula.terms import Formula

#: "text" is plain strings. The others come from a categorical type, of numbers or of anything else.
Kind: TypeAlias = Literal["text", "category", "number"]

MOST_LEVELS = 1_000_000
#: Chunks are merged as moments, which hold the square of this number.
MOST_STREAMED_LEVELS = 10_000
#: So many values are enough to tell what a column of text holds.
_MANY_WORDS = 2000


class Categories(NamedTuple):
    """The levels of one column, each of which has an indicator unless it is the baseline."""

    #: Those that occur in a row that counts, in order.
    levels: tuple[str, ...]
    kind: Kind
    #: The order that the column's type gives, unused levels included; empty if that is sorted.
    declared: tuple[str, ...] = ()
    #: Whether the first level is left without an indicator.
    baseline: bool = False

    @classmethod
    def of(cls, levels: Iterable[str], kind: Kind, declared: Sequence[str] = ()) -> Categories:
        """Put levels in the declared order, and sort those that it leaves out."""
        levels = tuple(dict.fromkeys(levels))
        if len(levels) > MOST_LEVELS:  # they will be refused, and may be millions
            return cls(levels, kind)
        key: Callable[[str], Any] = _by_value if kind == "number" else str
        if list(declared) == sorted(declared, key=key):
            declared = ()
        present = set(levels)
        first = [level for level in declared if level in present]
        rest = sorted(present.difference(first), key=key)
        return cls((*first, *rest), kind, tuple(declared))

    @property
    def indicated(self) -> tuple[str, ...]:
        """The levels that have a coefficient."""
        return self.levels[self.baseline :]

    def union(self, other: Categories) -> Categories:
        """Return the levels of both, as one table of all their rows would order them."""
        if self == other:
            return self
        declared = other.declared
        if not set(self.declared) < set(declared):
            declared = tuple(dict.fromkeys(self.declared + declared))
        kind: Kind = self.kind if self.kind == other.kind else "text"
        return Categories.of(self.levels + other.levels, kind, declared)

    def stray_word(self) -> str | None:
        """Return a word that appears to be all that keeps this column from being numeric."""
        if self.kind != "text":
            return None
        # Enough to settle it, without going through all of an identifier's values.
        words = list(itertools.islice(itertools.filterfalse(is_numeral, self.levels), _MANY_WORDS))
        if len(words) == _MANY_WORDS:
            return None
        numbers = len(self.levels) - len(words)
        gaps = all(word.strip().lower() in GAPS_AMONG_NUMBERS for word in words)
        return words[0] if words and numbers and (gaps or numbers >= 5 * len(words)) else None

    def disguise(self) -> tuple[str, str] | None:
        """Return what this text really holds, if it is dates or amounts, and one of its values."""
        if self.kind != "text":
            return None
        values = [
            v for v in self.levels[: 5 * _MANY_WORDS] if v.strip().lower() not in GAPS_AMONG_NUMBERS
        ]
        if values and all(map(is_date, values)):
            return "dates", values[0]
        # Whole numbers are often codes, and a few doses or rates do no harm as categories.
        if len(values) <= 10 or any(unit_of(value) is None for value in values):
            return None
        if sum(unit.isalpha() for unit in filter(None, set(map(unit_of, values)))) > 1:
            return None  # labels such as 12A and 12B
        return next((("numbers", value) for value in values if not is_whole_number(value)), None)


class Interaction(NamedTuple):
    """Categories crossed with each other, or with numbers. Its levels are the cells that occur."""

    #: The name of each variable of the term, and its levels if it is categorical.
    parts: tuple[str, ...]
    factors: tuple[Categories | None, ...]
    #: Each cell's level of each categorical variable, and the name of its coefficient.
    cells: tuple[tuple[str, ...], ...]
    levels: tuple[str, ...]
    #: How many cells, which come first, have no coefficient because other terms stand for them.
    baseline: int = 0
    kind: Kind = "category"

    @staticmethod
    def label(parts: Sequence[str], factors: Sequence[object], cell: Sequence[str]) -> str:
        levels = iter(cell)
        pairs = zip(parts, factors, strict=True)
        return ":".join(part if each is None else f"{part}[{next(levels)}]" for part, each in pairs)

    @classmethod
    def of(
        cls,
        parts: tuple[str, ...],
        factors: tuple[Categories | None, ...],
        cells: Iterable[tuple[str, ...]],
        is_spanned: Callable[[tuple[str, ...]], bool] = lambda cell: False,
    ) -> Interaction:
        """Put the cells in order, with the first variable changing fastest, as in R."""
        ranks = [{level: k for k, level in enumerate(f.levels)} for f in factors if f is not None]
        spanned = {cell: is_spanned(cell) for cell in cells}
        ordered = sorted(
            spanned, key=lambda cell: (not spanned[cell], *[*map(dict.get, ranks, cell)][::-1])
        )
        levels = tuple(cls.label(parts, factors, cell) for cell in ordered)
        return cls(parts, factors, tuple(ordered), levels, sum(spanned.values()))

    @property
    def indicated(self) -> tuple[str, ...]:
        """The levels that have a coefficient."""
        return self.levels[self.baseline :]

    @property
    def has_numbers(self) -> bool:
        return None in self.factors


Levels: TypeAlias = Categories | Interaction


class Term(NamedTuple):
    """What is tested as a whole: one of a formula's terms, or else one column."""

    name: str
    #: Its coefficients' places in `coef`.
    features: range
    #: One term contains another if it has all of the other's variables.
    variables: frozenset[str]
    #: The name with each ``C(g, ...)`` written as ``g``.
    alias: str


class Unseen(NamedTuple):
    """Where new rows have levels that a fit did not see."""

    #: A mask.
    rows: Array
    #: Each with the name of its column first.
    levels: set[tuple[str, str]]


class Schema(NamedTuple):
    """The columns of X. A numeric one is a feature; a categorical one is several indicators."""

    n_columns: int
    names: tuple[str, ...] | None
    #: By the column's position, in ascending order.
    categories: Mapping[int, Levels] = {}
    #: The names of y's columns, if it had any.
    targets: tuple[str, ...] | None = None
    #: If there is one, these columns are computed from those of a table.
    formula: Formula | None = None

    @property
    def inputs(self) -> tuple[str, ...] | None:
        """The names of the columns that a table must have."""
        if not self.formula:
            return self.names
        return tuple(
            dict.fromkeys(itertools.chain(self.formula.predictors, *self.formula.absorbed))
        )

    @property
    def has_interactions(self) -> bool:
        """Whether a category is crossed with anything."""
        return any(isinstance(each, Interaction) for each in self.categories.values())

    def terms(self) -> list[Term]:
        """Return the terms, in the order of their coefficients."""
        terms: list[Term] = []
        start = 0
        for j in range(self.n_columns):
            stop = start + (len(self.categories[j].indicated) if j in self.categories else 1)
            names = aliases = [self._name(j)]
            if self.formula:
                term, choice = self.formula.design[j]
                names, aliases = [v.name for v in term], [v.column or v.name for v in term]
                if any(choice):  # a later column of a spline or a polynomial
                    start = terms.pop().features.start
            terms.append(
                Term(":".join(names), range(start, stop), frozenset(names), ":".join(aliases))
            )
            start = stop
        return terms

    def agrees_with_formula(self) -> bool:
        """Tell whether each variable is categorical in all its terms or in none, and can be."""
        if not self.formula:
            return True
        known = self.levels_by_variable()
        for j, (term, _) in enumerate(self.formula.design):
            each = self.categories.get(j)
            factors = each.factors if isinstance(each, Interaction) else [each] * len(term)
            for variable, factor in zip(term, factors, strict=True):
                due = variable.as_category or bool(variable.column and variable.name in known)
                if due != (factor is not None):
                    return False
        return True

    def levels_by_variable(self) -> dict[str, Categories]:
        """Return the levels of each categorical column, or of each such variable of a formula."""
        found = {}
        for j, each in self.categories.items():
            if isinstance(each, Categories):
                found[self._name(j)] = each
            else:
                found |= {name: f for name, f in zip(each.parts, each.factors, strict=True) if f}
        return found

    @property
    def n_features(self) -> int:
        """The number of coefficients."""
        return self.n_columns + sum(len(c.indicated) - 1 for c in self.categories.values())

    @property
    def is_numbered(self) -> bool:
        """Whether the columns' labels only count them, as pandas' default ones do."""
        return self.names is not None and all(name == str(j) for j, name in enumerate(self.names))

    @property
    def given_names(self) -> Array | None:
        """The columns' names, unless they are only numbered."""
        return None if not self.names or self.is_numbered else np.array(self.inputs, dtype=object)

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The name of each coefficient, if columns have names."""
        if not (self.names and self.categories):
            return self.names
        names: list[str] = []
        for j, name in enumerate(self.names):
            if (each := self.categories.get(j)) is None:
                names.append(name)
            elif isinstance(each, Interaction):
                names += each.indicated
            else:
                names += [f"{name}[{level}]" for level in each.indicated]
        return tuple(names)

    def to_state(self) -> dict[str, Any]:
        """Return the fields in built-in types, for a pickle."""
        categories = {j: each._asdict() for j, each in self.categories.items()}
        for each in categories.values():
            if "factors" in each:
                each["factors"] = [factor and factor._asdict() for factor in each["factors"]]
        formula = self.formula and self.formula.to_state()
        return self._asdict() | {"categories": categories, "formula": formula}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Schema:
        """Undo `to_state`."""

        def levels(each: dict[str, Any]) -> Levels:
            if "factors" not in each:
                return Categories(**each)
            factors = tuple(factor and Categories(**factor) for factor in each["factors"])
            return Interaction(**each)._replace(factors=factors)

        if formula := state.get("formula"):
            from .formula.terms import Formula

            formula = Formula.from_state(formula)
        categories = {j: levels(each) for j, each in state["categories"].items()}
        return cls(**state)._replace(categories=categories, formula=formula)

    def features(self) -> Iterator[tuple[int, str | None]]:
        """Yield each coefficient's column, and its level if it is an indicator's."""
        for column in range(self.n_columns):
            categories = self.categories.get(column)
            for level in (None,) if categories is None else categories.indicated:
                yield column, level

    def origin(self, feature: int) -> tuple[int, str | None]:
        """Return one item of `features`."""
        for column, categories in self.categories.items():
            if feature < column:
                break
            count = len(categories.levels) - categories.baseline
            if feature < column + count:
                return column, categories.levels[feature - column + categories.baseline]
            feature -= count - 1
        return feature, None

    def _name(self, column: int, level: str | None = None) -> str:
        name = self.names[column] if self.names else str(column)
        if level is None:
            return name
        return level if isinstance(self.categories[column], Interaction) else f"{name}[{level}]"

    def label(self, feature: int) -> str | int:
        """Return the name of a coefficient, or its index if columns have no names."""
        return self._name(*self.origin(feature)) if self.names else feature

    def indicator_of(self, feature: int) -> str | None:
        """Return the name of the column that an indicator stands for; None for a number."""
        column, level = self.origin(feature)
        each = self.categories.get(column)
        has_numbers = isinstance(each, Interaction) and each.has_numbers
        return None if level is None or has_numbers else self._name(column)

    def describe(self, features: Sequence[int], most: int = 20) -> str:
        """List coefficients for a message."""
        listed = ", ".join(repr(self.label(j)) for j in features[:most])
        return listed if len(features) <= most else f"{listed} and {len(features) - most} more"

    def name_in(self, error: BadValueError) -> None:
        """Put a column's name in place of its index in one of the core's errors."""
        names = {"X": self.names, "y": self.targets}.get(error.argument)
        if not names or error.name is not None:
            return
        column = self.origin(error.column)[0] if error.argument == "X" else error.column
        error.amend(column=column, name=names[column], flat=False)
        if self.formula:
            error.amend(subject="data")

    def blame_levels(self, error: TooLargeError) -> None:
        """Name the column with the most levels, in an error about memory."""
        if self.categories:
            column = max(self.categories, key=lambda j: len(self.categories[j].levels))
            error.amend(
                remedy=f"{error.remedy}. Column {self._name(column)!r} has "
                f"{len(self.categories[column].levels)} levels, each of which is a column; group "
                "them, or leave it out"
            )

    def spans(self) -> dict[int, slice]:
        """Return the features of each categorical column, by its position."""
        spans, extra = {}, 0
        for column, each in self.categories.items():
            count = len(each.levels) - each.baseline
            spans[column] = slice(column + extra, column + extra + count)
            extra += count - 1
        return spans

    def plain_spans(self) -> dict[int, slice]:
        """As `spans`, without the interactions."""
        spans = self.spans().items()
        return {j: span for j, span in spans if isinstance(self.categories[j], Categories)}

    def full_spans(self) -> tuple[tuple[int, int], ...]:
        """Return the start and the stop of each column that has an indicator for every level."""
        return tuple(
            (span.start, span.stop)
            for span, each in zip(self.spans().values(), self.categories.values(), strict=True)
            if not (each.baseline or (isinstance(each, Interaction) and each.has_numbers))
        )

    def baseline_runs(self) -> list[tuple[int, int]]:
        """Return the first feature and the number of features of each column with a baseline."""
        spans = self.plain_spans().items()
        return [(s.start, s.stop - s.start) for j, s in spans if self.categories[j].baseline]

    def encoded(self, all_levels: bool, intercept: bool = True) -> Schema:
        """Choose the baselines. Without an intercept, the first column's levels stand in for it."""
        if not self.categories:
            return self
        if self.formula:
            return self._replace(categories=_contrasts(self, self.formula, all_levels, intercept))
        categories = {
            column: each._replace(baseline=not all_levels and (intercept or place > 0))
            for place, (column, each) in enumerate(self.categories.items())
        }
        return self._replace(categories=categories)

    def with_targets(self, targets: tuple[str, ...] | None) -> Schema:
        """Name the targets. Several that have names already must come in the same order."""
        if not self.targets:
            return self._replace(targets=targets)
        if targets and len(targets) > 1 and targets != self.targets:
            raise ValueError(
                f"y has the columns {list(targets)}, but earlier rows had {list(self.targets)}; "
                "give the same targets in the same order"
            )
        return self

    def union(self, other: Schema) -> Schema:
        """Return the schema of two sets of rows together. Neither may have baselines."""
        if self == other:
            return self
        if self.formula != other.formula:
            raise ValueError("moments of different formulas cannot merge")
        names = self.names or other.names
        if self.n_columns != other.n_columns or set(other.names or ()) - set(names or ()):
            raise ValueError(
                f"moments of {self._columns()} cannot merge with moments of {other._columns()}; "
                "give both the same columns"
            )
        merged = self._replace(names=names).with_targets(other.targets)
        other = other._ordered_as(merged)
        own, others = merged.levels_by_variable(), other.levels_by_variable()
        for name in own | others:
            ours, theirs = own.get(name), others.get(name)
            # A reader that took "007" for 7 in some rows would split that level in two.
            if not (ours and theirs) or (ours.kind == "number") != (theirs.kind == "number"):
                refuse_mixed_types(name, ours if ours and ours.kind != "number" else theirs)
        both = {name: each.union(others[name]) for name, each in own.items()}

        def united(j: int) -> Levels:
            ours, theirs = self.categories[j], other.categories[j]
            if isinstance(ours, Interaction) and isinstance(theirs, Interaction):
                factors = tuple(map(both.get, ours.parts))
                return Interaction.of(ours.parts, factors, ours.cells + theirs.cells)
            return both[merged._name(j)]

        return merged._replace(categories={j: united(j) for j in self.categories})

    def _ordered_as(self, other: Schema) -> Schema:
        """Return these columns in the order of another schema's names."""
        if not (self.names and other.names) or self.names == other.names:
            return self
        named = {self.names[j]: each for j, each in self.categories.items()}
        categories = {j: named[name] for j, name in enumerate(other.names) if name in named}
        return self._replace(names=other.names, categories=categories)

    def _columns(self) -> str:
        return (
            f"the columns {list(self.names)!s:.200}" if self.names else f"{self.n_columns} columns"
        )

    def refuse_identifiers_early(self, rows: int) -> None:
        """Raise if text has so many levels, in a stream's first rows, that more would not help."""
        for name, each in self.levels_by_variable().items():
            if each.kind == "text" and len(each.levels) >= max(2000, 0.9 * rows):
                advice = ". If later rows repeat them, give it a categorical type"
                _refuse_identifier(name, each, rows, advice)
            _refuse_too_many_levels(name, each, MOST_STREAMED_LEVELS)
        self._refuse_large_design()

    def _refuse_large_design(self) -> None:
        if self.formula:
            self.formula.limit_columns(self.n_features)

    def check(self, rows: int) -> None:
        """Raise unless these categories, found in so many rows, make sense to fit."""
        if not (self.categories and rows):
            return
        variables = self.levels_by_variable()
        for name, each in variables.items():
            if len(each.levels) >= max(5, 0.8 * rows):
                _refuse_identifier(name, each, rows)
            _refuse_too_many_levels(name, each, MOST_LEVELS)
            _refuse_disguised(name, each)
        self._refuse_large_design()
        for variable in self.formula.variables if self.formula else ():
            if variable.reference is not None:
                variable.require_reference(variables[variable.name].levels)
        if not (names := self.feature_names):
            raise ValueError(
                f"column {self._name(0)!r} has a single level, which leaves nothing to fit; "
                "add a column that varies"
            )
        if (twice := repeated(names)) is not None:
            raise ValueError(f"two coefficients would be named {twice!r}; rename a column")


def _contrasts(
    schema: Schema, formula: Formula, all_levels: bool, intercept: bool
) -> dict[int, Levels]:
    """Give each term the indicators that earlier terms do not span.

    A cell is spanned if its variables that are off their first levels all lie in one earlier term
    with the same numeric variables.
    """
    variables = schema.levels_by_variable()
    for variable in formula.variables:
        if (each := variables.get(variable.name)) and (first := variable.first_of(each.levels)):
            rest = (level for level in each.levels if level != first[0])
            variables[variable.name] = each._replace(levels=(*first, *rest))
    earlier: dict[frozenset[str], list[set[str]]] = {frozenset(): [set()] * intercept}
    categories: dict[int, Levels] = {}
    for j, column in enumerate(formula.design):
        names = [part for part in column.parts if part in variables]
        spans = earlier.setdefault(frozenset(column.parts).difference(names), [])
        if isinstance(own := schema.categories.get(j), Categories):
            categories[j] = variables[names[0]]._replace(baseline=bool(spans) and not all_levels)
        elif own:
            firsts = {name: variables[name].levels[:1] for name in names}
            shared = set() if all_levels else {frozenset(s.intersection(names)) for s in spans}
            factors = tuple(f and f._replace(baseline=False) for f in map(variables.get, own.parts))
            is_spanned = functools.partial(_is_spanned, firsts, shared)
            categories[j] = Interaction.of(own.parts, factors, own.cells, is_spanned)
        spans.append(set(names))
    return categories


def _is_spanned(
    firsts: Mapping[str, Sequence[str]], spans: Iterable[frozenset[str]], cell: Sequence[str]
) -> bool:
    off = {name for name, level in zip(firsts, cell, strict=True) if level not in firsts[name]}
    return any(off <= span for span in spans)


def refuse_mixed_types(name: str, categories: Categories | None) -> None:
    """Raise for a column that holds numbers in some chunks and categories in others."""
    if categories:
        _refuse_disguised(name, categories)
    raise ValueError(
        f"column {name!r} holds numbers in some rows and categories in others; "
        "give it the same type in every chunk"
    )


def _refuse_too_many_levels(name: str, categories: Categories, limit: int) -> None:
    if (count := len(categories.levels)) > limit:
        _refuse_disguised(name, categories)
        raise InputError(
            f"column {name!r} has {count} levels, and the limit is {limit}"
            + " for data that comes in chunks" * (limit < MOST_LEVELS),
            "Leave it out, group its values, or absorb it with a formula such as y ~ x | id",
            kind="too_many_levels",
        )


def _refuse_identifier(name: str, categories: Categories, rows: int, advice: str = "") -> None:
    _refuse_disguised(name, categories)
    raise InputError(
        f"column {name!r} has {len(categories.levels)} different "
        f"values in {rows} rows, so it looks like an identifier and not a category",
        f"Leave it out, convert it to numbers, or group its values{advice}",
        kind="too_many_levels",
    )


def _refuse_disguised(name: str, categories: Categories) -> None:
    if (word := categories.stray_word()) is not None:
        raise InputError(
            f"column {name!r} holds numbers as text, and also {word!r:.40}",
            "Convert it to numbers, with that as a missing value, or give it a categorical "
            "type if its values are categories",
            kind="not_categories",
        )
    if found := categories.disguise():
        raise InputError(
            f"column {name!r} holds {found[0]} as text, such as {found[1]!r:.40}",
            "Convert it to numbers, or give it a categorical type if its values are categories",
            kind="not_categories",
        )


def _by_value(level: str) -> tuple[float, str]:
    return float(level), level  # long whole numbers round to the same float


def repeated(names: Sequence[str]) -> str | None:
    """Return the first name that occurs a second time."""
    seen: set[str] = set()
    for name in names:
        if name in seen:
            return name
        seen.add(name)
    return None
