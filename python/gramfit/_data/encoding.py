"""From a table's columns to the blocks that the core reads, with categories as indicators."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from ..exceptions import MISSING, bad_cell
from . import Array
from .frames import Column, Factor, Place, Table, as_categories, numbers_only
from .schema import Categories, Interaction, Levels, Schema, Unseen, refuse_mixed_types, repeated

if TYPE_CHECKING:
    from .._core import _Block


def read_columns(
    table: Table, known: Schema | None, owner: str, adds_levels: bool
) -> Array | list[Column]:
    """Read a table's columns, or the `known` ones in their order and as their types."""
    positions = _positions(table, known, owner)
    if positions == list(range(len(table.names))) and not (known and known.categories):
        whole = table.matrix()
        if whole is not None:
            return whole
    columns = table.columns(positions, "X")
    if known is None:
        return columns
    for j, column in enumerate(columns):
        if j in known.categories:
            place = Place("X", j, table.names[positions[j]])
            columns[j] = as_categories(column, known.categories[j].levels, place)
        elif isinstance(column, Factor):
            if adds_levels and column.kind == "number" and column.labels:
                refuse_mixed_types(table.names[positions[j]], None)
            advice = f"{owner or 'The model'} was fitted on numbers there; convert it to numbers"
            columns[j] = numbers_only(column, Place("X", j, table.names[positions[j]]), advice)
    return columns


def _positions(table: Table, known: Schema | None, owner: str) -> list[int]:
    names = table.names
    if known and known.names in (None, names):
        return list(range(len(names)))
    numbered = known and known.is_numbered and known.n_columns == len(names)
    if numbered and not any(map(str.isdecimal, names)):  # there are no names to match
        return list(range(len(names)))
    wanted = dict.fromkeys(known.names if known and known.names else names)
    if (twice := repeated([name for name in names if name in wanted])) is not None:
        raise ValueError(f"X has two columns named {twice!r}; rename or drop one")
    places = {name: j for j, name in enumerate(names)}
    if absent := [name for name in wanted if name not in places]:
        raise ValueError(
            f"X lacks columns that {owner or 'the model'} was fitted on: {absent!s:.400}; add them"
        )
    return [places[name] for name in wanted]


def find_categories(columns: list[Column], counted: Array | None) -> dict[int, Levels]:
    """Return the levels that occur in the rows that count, for each categorical column."""
    found = {}
    for j, column in enumerate(columns):
        if isinstance(column, Factor):
            seen = np.zeros(len(column.labels) + 1, bool)  # the last is for missing values
            seen[column.codes if counted is None else column.codes[counted]] = True
            found[j] = _levels(column, np.flatnonzero(seen[:-1]).tolist())
    return found


def _levels(column: Factor, codes: list[int]) -> Levels:
    def ordered(factor: Factor, levels: Iterable[str]) -> Categories:
        return Categories.of(levels, factor.kind, factor.labels if factor.declared else ())

    if not (crossing := column.crossing):
        return ordered(column, (column.labels[code] for code in codes))
    cells, places = [crossing.cells[code] for code in codes], itertools.count()
    factors = tuple(
        factor and ordered(factor, map(operator.itemgetter(next(places)), cells))
        for factor in crossing.factors
    )
    return Interaction.of(crossing.parts, factors, cells)


def find_unseen(columns: list[Column], schema: Schema, counted: Array | None) -> Unseen | None:
    """Return the levels that the schema lacks, if any of the `counted` rows has one."""
    found = None
    for j, column in enumerate(columns):
        if not isinstance(column, Factor):
            continue
        known = set(schema.categories[j].levels)
        if known.issuperset(column.labels):
            continue
        rows = np.array([*(label not in known for label in column.labels), False])[column.codes]
        if counted is not None:
            rows &= counted
        if rows.any():
            name = (schema.names or ())[j]
            levels = {(name, column.labels[code]) for code in np.unique(column.codes[rows])}
            found = (
                Unseen(rows | found.rows, levels | found.levels) if found else Unseen(rows, levels)
            )
    return found


def encode(
    columns: list[Column], schema: Schema, counted: Array | None, complete: Array | None
) -> list[_Block]:
    """Return the core's blocks. An unseen level has none of the indicators.

    Levels must be known in the `counted` rows, and present in the `complete` ones; None is all.
    """
    blocks: list[_Block] = []
    for j, column in enumerate(columns):
        if not isinstance(column, Factor):
            blocks.append(column)
            continue
        categories, name = schema.categories[j], schema.names[j] if schema.names else None
        index = {level: code for code, level in enumerate(categories.levels)}
        lookup = np.array([*(index.get(label, -2) for label in column.labels), -1], np.int32)
        codes = lookup[column.codes]
        if codes.min(initial=0) < 0:
            if (row := _first(codes == -1, complete)) is not None:
                raise bad_cell("X", MISSING, (row, j), name, "Replace it or drop the row")
            if (row := _first(codes == -2, counted)) is not None:
                what = f"the unseen level {column.labels[column.codes[row]]!r:.80}"
                advice = (
                    f"The model knows {list(categories.levels[:10])!s:.400}"
                    f"{' and more' * (len(categories.levels) > 10)}. Replace it with one of those, "
                    "fit on data that has it, or set missing='drop' to predict only the other rows"
                )
                raise bad_cell("X", what, (row, j), name, advice)
        if count := len(categories.indicated):
            block = codes, count, int(categories.baseline)
            values = column.crossing.values if column.crossing else None
            blocks.append(block if values is None else (*block, values))
    return blocks


def _first(faulty: Array, among: Array | None) -> int | None:
    if among is not None:
        faulty &= among
    return int(np.argmax(faulty)) if faulty.any() else None
