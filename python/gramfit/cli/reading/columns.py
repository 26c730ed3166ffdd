"""The columns that a command reads, and what their cells may hold."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from ..._arrays import Array, Floats
from .levels import Levels
from .names import loosely
from .notation import CURRENCIES, Gaps, is_ambiguous, is_debit, is_numeral

#: An array for each column: its numbers, or its levels' codes. NaN is a missing value.
Batch: TypeAlias = list[Floats]


@dataclass
class Column:
    """A column to read. A feature's kind is None until its values have settled it."""

    name: str
    kind: Literal["number", "category"] | None = None
    levels: Levels = field(default_factory=Levels)
    role: Literal["feature", "target", "weights"] = "feature"
    #: Whether a file's values chose the kind, so that the user may overrule it.
    inferred: bool = False

    def settle(self, kind: Literal["number", "category"]) -> None:
        """Take the kind that a file suggests, unless there is one."""
        if self.kind is None:
            self.kind, self.inferred = kind, True

    def to_arrow(self, values: Floats) -> pa.Array:
        """Return a batch's values as the estimators take them."""
        return self.levels.decode(values) if self.kind == "category" else pa.array(values)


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
        return ValueError(f"{place}, column {self._column.name!r}: {self._problem(text.strip())}")

    def _problem(self, text: str) -> str:
        column, shown = self._column, f"{text!r:.60}"
        if column.kind is None:
            return "the column starts empty. Name it in --exclude, or pass --missing drop"
        if math.isnan(self._value):
            marker = f"{shown} marks a missing value" if text else "the value is missing"
            level = ", or --na '' if it is a level" if text and column.kind == "category" else ""
            return f"{marker}. Pass --missing drop to pass over such rows{level}"
        if column.kind == "category":
            return column.levels.objection(text)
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


def to_batch(
    cells: pa.RecordBatch, columns: Sequence[Column], rules: Rules, text_gaps: Collection[str]
) -> Batch:
    """Convert a query's result, which is text for categories and doubles for the rest."""
    batch, codes = [], rules.gaps.codes
    for column, array in zip(columns, cells.columns, strict=False):
        if column.kind == "category":
            batch.append(column.levels.encode(column.name, array, text_gaps))
        else:
            values = array.to_numpy(zero_copy_only=False)
            batch.append(np.where(np.isin(values, codes), np.nan, values) if codes else values)
    return batch


def vet(batch: Batch, columns: Sequence[Column], rules: Rules, spared: Array | None = None) -> None:
    """Raise BadCell for the first cell that may not pass, outside the `spared` rows."""
    faults = []
    for index, (column, values) in enumerate(zip(columns, batch, strict=True)):
        bad = np.isinf(values) if rules.drop_missing else ~np.isfinite(values)
        if column.role == "weights":
            bad |= values < 0
        if spared is not None:
            bad &= ~spared
        if bad.any():
            faults.append((int(bad.argmax()), index))
    if faults:
        row, index = min(faults)
        raise BadCell(row, index, columns[index], batch[index][row])
