"""Computing a formula's variables from a table's columns."""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np

from .. import _core
from ..exceptions import MISSING, InputError, bad_cell, warn
from . import Array
from .formula import functions
from .formula.bases import Basis, Learned, largest, power
from .formula.syntax import COMPARISONS, Node
from .formula.terms import Variable, no_column
from .frames import Column, Factor, Place, Table, as_categories, numbers_only
from .groups import table_groups
from .integers import as_floats
from .schema import Categories

_COMPARE = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
_TESTS: dict[str, Any] = dict(zip(COMPARISONS, _COMPARE, strict=True))
_TESTS |= {"&": np.logical_and, "|": np.logical_or, "!": np.logical_not}


class Variables:
    """One table, as a formula sees it. Each column is read once, and each variable computed once.

    `known` has the levels of a fit's categorical variables, by name; None if there is no fit yet.
    """

    def __init__(
        self,
        table: Table,
        learned: Mapping[str, Learned],
        known: Mapping[str, Categories] | None,
        may_learn: bool,
    ) -> None:
        self.table, self.learned = table, dict(learned)
        self._known, self._may_learn = known, may_learn
        #: The rows without a gap, if the others are being dropped; and those to learn from.
        self.complete: Array | None = None
        self.counted: Array | None = None
        self._places: dict[str, int | None] = {}
        for j, name in enumerate(table.names):
            self._places[name] = None if name in self._places else j
        self._columns: dict[str, Column] = {}
        self._values: dict[Variable, Sequence[Column]] = {}

    def place(self, name: str) -> Place:
        if name not in self._places:
            raise InputError(*no_column(name, self.table.names), kind="formula")
        if (position := self._places[name]) is None:
            raise ValueError(f"the data has two columns named {name!r}; rename or drop one")
        return Place("data", position, name)

    def read(self, names: Sequence[str], as_levels: Sequence[str | None]) -> None:
        """Read some columns together. Those that are wanted `as_levels` may hold dates."""
        for name in set(as_levels).intersection(names):
            assert name is not None
            position = self.place(name).column
            try:
                self._columns[name] = self.table.columns([position], "data")[0]
            except ValueError:
                groups = table_groups(self.table, position, "data")
                labels = list(map(_level, groups.labels))
                self._columns[name] = Factor(groups.codes, labels, "category")
        names = [name for name in dict.fromkeys(names) if name not in self._columns]
        columns = self.table.columns([self.place(name).column for name in names], "data")
        self._columns.update(zip(names, columns, strict=True))

    def drop_gaps(self, ids: Sequence[str], threads: int) -> None:
        """Note the rows that have a value in every column read, and in the `ids`."""
        numbers: list[Any] = [c for c in self._columns.values() if not isinstance(c, Factor)]
        self.complete = np.ones(self.table.n_rows, bool)
        if numbers and self.table.n_rows:
            self.complete = _core.complete_rows(numbers, threads).view(bool)
        coded: list[Any] = [c for c in self._columns.values() if isinstance(c, Factor)]
        for name in set(ids) - self._columns.keys():
            position = self.place(name).column
            coded.append(table_groups(self.table, position, "data", sort=False, threads=threads))
        for column in coded:
            self.complete &= column.codes >= 0

    def numeric(self, name: str, advice: str = "Convert it to numbers") -> Column:
        """Return a column that is due to be numeric, as it is stored."""
        column = self._columns[name]
        return (
            numbers_only(column, self.place(name), advice) if isinstance(column, Factor) else column
        )

    def of(self, variable: Variable) -> Sequence[Column]:
        """Return a variable's columns."""
        if variable not in self._values:
            with np.errstate(all="ignore"):
                self._values[variable] = self._compute(variable)
        return self._values[variable]

    def _compute(self, variable: Variable) -> Sequence[Column]:
        node = variable.node.parts[0] if variable.as_category else variable.node
        if node.kind == "number":
            return [np.ones(self.table.n_rows)]
        known = None if self._known is None else self._known.get(variable.name)
        if variable.column is None:
            columns = self._applied(basis, node) if (basis := functions.basis_of(node)) else None
            columns = columns or [self._evaluate(node)]
            for each in columns:
                self.require_finite(each, variable.name, variable.columns)
            if not variable.as_category:
                return columns
            column: Column = columns[0]
        elif known or variable.as_category or self._known is None:
            column = self._columns[variable.column]
        else:
            advice = "The model was fitted on numbers there; convert it to numbers"
            column = self.numeric(variable.column, advice)
        if not isinstance(column, Factor) and (known or variable.as_category):
            flags = isinstance(column, np.ndarray) and column.dtype.kind == "b"
            levels = known.levels if known else ("True",) if flags else ("",)
            column = as_categories(column, levels, Place("data", 0, variable.name))
        if isinstance(column, Factor) and column.codes.min(initial=0) < 0:
            self._refuse_first(column.codes < 0, variable.name, variable.columns, None)
        return [column]

    def require_finite(self, values: Array, name: str, columns: Sequence[str]) -> None:
        """Refuse a value that is not finite, unless its row is dropped for a gap."""
        if values.dtype.kind == "f" and not np.isfinite(np.add.reduce(values)):
            self._refuse_first(~np.isfinite(values), name, columns, values)

    def _refuse_first(
        self, faulty: Array, name: str, columns: Sequence[str], values: Array | None
    ) -> None:
        if self.complete is not None:
            faulty &= self.complete
        if not faulty.any():
            return
        row, cells = int(np.argmax(faulty)), []
        for column in columns:
            stored = self._columns[column]
            if isinstance(stored, Factor):
                cell = np.nan if stored.codes[row] < 0 else None
            else:
                cell = as_floats(stored[row : row + 1])[0]
            if cell is not None and not np.isfinite(cell):
                what = MISSING if np.isnan(cell) else "infinity"
                where = row, self.place(column).column
                raise bad_cell("data", what, where, column, "Replace it or drop the row")
            cells += [] if cell is None else [f"{column} is {cell:g}"]
        assert values is not None
        advice = f"There, {' and '.join(cells[:4])}. Leave out such rows, or use another function"
        raise bad_cell(
            "data", f"{values[row]}".replace("nan", "an undefined value"), (row, 0), name, advice
        )

    def _evaluate(self, node: Node) -> Any:
        """Return doubles, or 64-bit integers for as long as arithmetic keeps them exact."""
        kind = node.kind
        if kind == "number":
            return np.int64(node.value) if _is_small(node.value) else np.float64(node.value)
        if kind == "name":
            return widened(self.numeric(node.value, "Arithmetic needs numbers; convert it to them"))
        if kind == "group" or (kind == "call" and node.value == "I"):
            return self._evaluate(node.parts[0])
        if basis := functions.basis_of(node):
            return self._applied(basis, node)[0]
        if kind == "call":
            return functions.ELEMENTWISE[node.value](
                np.asarray(self._evaluate(node.parts[0]), float)
            )
        if kind in ("==", "!=") and any(part.kind == "text" for part in node.parts):
            return self._has_level(node)
        if kind == "+":
            return functools.reduce(_add, map(self._evaluate, node.parts))
        values = [self._evaluate(part) for part in node.parts]
        if kind in _TESTS:
            gaps = functools.reduce(np.logical_or, map(np.isnan, values))
            return np.where(gaps, np.nan, _TESTS[kind](*values))
        if kind == "-":
            return multiply(values[0], np.int64(-1))
        if kind == "/":
            return values[0] / values[1]
        return multiply(*values) if kind == "*" else power(*values)

    def _has_level(self, node: Node) -> Array:
        column, text = sorted(node.parts, key=lambda part: part.kind == "text")
        if column.kind != "name":
            raise node.error("only a column can be compared with text")
        factor = as_categories(self._columns[column.value], [text.value], self.place(column.value))
        if self._may_learn and text.value not in factor.labels:
            warn(
                f"no row has {text.text:.80} in column {column.value!r}, so {node.text:.160} never "
                f"varies. Its values are {list(factor.labels[:20])!s:.400}",
                UserWarning,
            )
        matches = [(label == text.value) == (node.kind == "==") for label in factor.labels]
        return np.array([*matches, np.nan])[factor.codes]

    def _applied(self, basis: Basis, node: Node) -> Sequence[Array]:
        x = self._evaluate(node.parts[0])
        columns = [each.value for each in functions.operands(node) if each.kind == "name"]
        self.require_finite(x, node.parts[0].text, columns)
        if node.text not in self.learned:
            try:
                self.learned[node.text] = basis.learn(lambda: self._to_learn_from(x, node))
            except InputError:
                raise
            except ValueError as error:
                raise node.error(f"{node.text:.80} {error}") from None
        learned = self.learned[node.text]
        if (bounds := basis.bounds(learned)) is not None:
            beyond = (x < bounds[0]) | (x > bounds[1])
            if (beyond if self.counted is None else beyond & self.counted).any():
                warn(
                    f"some rows lie outside the range {bounds[0]:g} to {bounds[1]:g} of "
                    f"{node.text}, whose curve soon runs wild there. With ns, it goes on straight",
                    UserWarning,
                )
        return basis.apply(x, learned)

    def _to_learn_from(self, x: Array, node: Node) -> Array:
        if not self._may_learn:
            raise node.error(
                f"{node.text:.80} must see all the rows at once, and these come in parts",
                "Write the arithmetic out, as in I(x - 40), or give a spline its knots and bounds",
            )
        x = x if self.counted is None else x[self.counted]
        if not len(x):
            raise InputError("no row has a weight above zero and no missing value", "give some")
        return x


def _level(value: Any) -> str:
    """Spell a moment in one way, whatever type holds it."""
    if isinstance(value, datetime):
        value = value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
        value = np.datetime64(value.isoformat())
    return str(np.datetime_as_string(value, "auto") if isinstance(value, np.datetime64) else value)


def _is_small(number: float) -> bool:
    return isinstance(number, int) and number < 2**63


def widened(column: Column) -> Array:
    """Return a numeric column as 64-bit integers or as doubles."""
    assert not isinstance(column, Factor)
    cells = column[:]
    if cells.dtype.kind == "f" or np.ma.is_masked(cells):
        return as_floats(cells)
    if cells.dtype == np.uint64 and cells.max(initial=0) >= 2**63:
        return as_floats(cells)
    return np.asarray(cells, np.int64)


def _exactly(combine: Any, left: Any, right: Any) -> Any:
    """Add or multiply: as integers if both are, and the result cannot overflow."""
    if left.dtype.kind == right.dtype.kind == "i":
        if combine(largest(left), largest(right)) < 2**63:
            return combine(left, right)
        left = left.astype(float)
    return combine(left, right)


_add = functools.partial(_exactly, operator.add)
multiply = functools.partial(_exactly, operator.mul)
