"""The columns that a command reads, and what their cells may hold."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from ..._data import Array
from ..._data.text import CURRENCIES, is_numeral
from .batch import Batch, has_long_numbers, joined, joined_integers
from .levels import Levels
from .names import loosely
from .notation import Gaps, is_ambiguous, is_debit, value_of
from .rounding import Rounding, whole_numbers


@dataclass
class Column:
    """A column to read. A feature's kind is None until its values have settled it."""

    name: str
    kind: Literal["number", "category"] | None = None
    levels: Levels = field(default_factory=Levels)
    role: Literal["feature", "target", "weights"] = "feature"
    #: Whether a file's values chose the kind, so that the user may overrule it.
    inferred: bool = False
    rounding: Rounding = field(default_factory=Rounding)

    def settle(self, kind: Literal["number", "category"]) -> None:
        """Take the kind that a file suggests, unless there is one."""
        if self.kind is not None:
            return
        if kind == "number" and self.levels.gap_is_level:
            raise ValueError(
                f"column {self.name!r} holds numbers, and --gap-as-level is for categories. Name "
                "it in --categorical too, or pass --missing drop"
            )
        self.kind, self.inferred = kind, True

    def to_arrow(self, batches: Sequence[Batch], index: int) -> pa.Array:
        """Return the column at an index of some batches, as the estimators take it."""
        if self.kind == "category":
            return self.levels.decode(joined(batches, index))
        return joined_integers(batches, index) or pa.array(joined(batches, index))


class Rules(NamedTuple):
    """The user's options for reading."""

    drop_missing: bool
    gaps: Gaps
    separator: str | None
    decimal: str | None
    encoding: str | None


class BadCell(Exception):
    """A cell that may not pass. Only its file knows its line and its text."""

    def __init__(self, row: int, index: int, column: Column, value: float) -> None:
        self.row, self.index, self._column, self._value = row, index, column, value

    def refusal(self, place: str, text: str) -> ValueError:
        """Return the error to show."""
        return ValueError(f"{place}, column {self._column.name!r}: {self._problem(text)}")

    def _problem(self, cell: str) -> str:
        column, text = self._column, cell.strip()
        shown = f"{text!r:.60}"
        if column.kind is None:
            return "the column starts empty. Name it in --exclude, or pass --missing drop"
        if math.isnan(self._value):
            marker = f"{shown} marks a missing value" if text else "the value is missing"
            level = ", or --gap-as-level if it means none" * column.levels.may_take_gaps
            level *= column.kind == "category"
            return f"{marker}. Pass --missing drop to pass over such rows{level}"
        if column.kind == "category":
            return column.levels.objection(cell)
        if math.isfinite(self._value):
            return f"the weight {text} is negative. Weights must be 0 or more"
        if loosely(text) == loosely(column.name):
            return "the header is repeated. Remove the line, or give each table as a file"
        if is_ambiguous(text.strip(CURRENCIES + " ")):
            return f"the mark in {shown} may be for decimals or thousands. Pass --decimal . or ,"
        if re.fullmatch(r"[-+]?(inf|infinity|[\d.,]+e\+?\d{3,})", text.lower()):
            return f"{shown} is infinite. Correct it, or remove the row"
        if is_debit(text):
            return (
                f"{shown} may be negative. Write it with a minus sign first, or use --categorical"
            )
        if is_numeral(text) and text.isascii():
            return f"{shown} is unlike the file's other numbers. Correct it, or pass --decimal"
        others = "; or name the column in --categorical or --exclude" * column.inferred
        remedy = "Correct it, remove the line, or pass it to --na if it is a gap"
        return f"{shown} is not a number. {remedy}{others}"


class RoundedCell(BadCell):
    """A number that keeps its column from being read exactly."""

    def _problem(self, cell: str) -> str:
        return (
            f"{cell.strip()!r:.60} is no 64-bit integer, and floats would round away the "
            "differences in its column. Subtract a round number from the column, or name it in "
            "--exclude or --categorical"
        )


def vet_rounding(columns: Sequence[Column]) -> None:
    """At the end of a file, raise for a column that was rounded too much."""
    for index, column in enumerate(columns):
        if (row := column.rounding.faulty_row()) is not None:
            raise RoundedCell(row, index, column, math.inf)


def to_batch(
    cells: pa.RecordBatch,
    first_row: int,
    columns: Sequence[Column],
    gaps: Gaps,
    mark: str | None,
    verbatim: Collection[int] = (),
) -> Batch:
    """Convert a query's result, which starts with text for categories and numbers for the rest.

    If the ith column is floats that may be rounded integers, their text comes as `digits{i}`.
    Cells to pass on as they are come as `text0`, `text1` and so on.
    The columns at the `verbatim` indices were stored as text, so every character of theirs counts.
    """
    number_gaps = gaps.numbers(mark)

    def is_gap(text: str) -> bool:
        return text in gaps.in_text or bool(number_gaps and value_of(text, mark) in number_gaps)

    texts = [cells[name] for name in cells.schema.names if re.fullmatch(r"text\d+", name)]
    batch, names = Batch([], {}, texts), set(cells.schema.names)
    for i, column in enumerate(columns):
        array = cells.column(i)
        if column.kind == "category":
            test = gaps.given.__contains__ if i in verbatim else is_gap
            batch.values.append(column.levels.encode(column.name, array, test, i in verbatim))
            continue
        values = array.to_numpy(zero_copy_only=False)
        values = values if values.dtype.kind == "f" else values.astype(float)
        exact = array if pa.types.is_integer(array.type) else None
        if f"digits{i}" in names:
            exact = cells[f"digits{i}"]
        if number_gaps:
            values = np.where(_is_marker(values, exact, number_gaps), np.nan, values)
        if exact is not None and has_long_numbers(values):
            exact = exact.take(pa.array(np.arange(len(values)), mask=~np.isfinite(values)))
            if integers := column.rounding.integers(exact, values, first_row):
                batch.integers[i] = integers
        batch.values.append(values)
    return batch


def _is_marker(values: Array, exact: pa.Array | None, markers: Collection[Decimal]) -> Array:
    """Compare in the column's own precision: as floats of its size, or as exact integers."""
    with np.errstate(over="ignore"):
        rounded = np.array([float(marker) for marker in markers]).astype(values.dtype)
    found: Array = np.isin(values, rounded[np.isfinite(rounded)])
    rows = np.flatnonzero(found)
    if (
        exact is not None
        and len(rows)
        and (integers := whole_numbers(exact.take(rows), values[rows]))
    ):
        found[rows] = [value in markers for value in integers.to_pylist()]
    return found


def vet(
    batch: Batch,
    first_row: int,
    columns: Sequence[Column],
    rules: Rules,
    spared: Array | None = None,
) -> None:
    """Raise BadCell for the first cell that may not pass, outside the `spared` rows."""
    faults = []
    for index, (column, values) in enumerate(zip(columns, batch.values, strict=True)):
        bad = np.isinf(values) if rules.drop_missing else ~np.isfinite(values)
        if column.role == "weights":
            bad |= values < 0
        if spared is not None:
            bad &= ~spared
        if bad.any():
            faults.append((int(bad.argmax()), index))
    if faults:
        row, index = min(faults)
        raise BadCell(first_row + row, index, columns[index], batch.values[index][row])
