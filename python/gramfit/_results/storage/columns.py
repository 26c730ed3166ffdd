"""Reading a file's columns, levels and formula."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, get_args

from ..._data.schema import Categories, Interaction, Kind, Levels, Schema
from ..._data.text import is_numeral
from .entries import as_count, as_distinct, as_fields, as_texts, as_type, require
from .layout import NOT_FINITE

if TYPE_CHECKING:
    from ..._data.formula.terms import Formula


def read_schema(record: Any, of_formula: Any) -> Schema:
    fields = as_fields(record, "columns", "count", "names", "targets", "categories")
    count = as_count(fields["count"], "the count of columns")
    names = None if fields["names"] is None else as_distinct(fields["names"], "names")
    targets = None if fields["targets"] is None else as_texts(fields["targets"], "targets")
    require(names is None or len(names) == count, "the names and the count of columns disagree")
    require(targets != (), "targets is empty")
    formula = None if of_formula is None else _read_formula(of_formula, names)
    categories: dict[int, Levels] = {}
    previous = -1
    for entry in as_type(fields["categories"], list, "categories"):
        each = dict(as_type(entry, dict, "a categorical column"))
        column = as_count(each.pop("column", None), "a categorical column's position")
        require(names and previous < column < count, "a categorical column is out of place")
        parts = formula.design[column].parts if formula else ()
        categories[column] = _read_interaction(each, parts) if parts[1:] else _read_levels(each)
        previous = column
    schema = Schema(count, names, categories, targets, formula)
    require(schema.n_features > 0, "there are no features")
    require(schema.agrees_with_formula(), "the categories and the formula disagree")
    return schema


def _read_levels(record: Any) -> Categories:
    each = as_fields(record, "a categorical column", *Categories._fields)
    levels, declared = (as_distinct(each[key], key) for key in ("levels", "declared"))
    require(levels, "a categorical column has no levels")
    require(each["kind"] in get_args(Kind), "a categorical column's kind is unknown")
    if each["kind"] == "number":
        words = [v for v in levels + declared if not is_numeral(v) and v not in NOT_FINITE]
        require(not words, "a level is not a number")
    return Categories(levels, each["kind"], declared, as_type(each["baseline"], bool, "baseline"))


def _read_interaction(record: Any, parts: tuple[str, ...]) -> Interaction:
    each = as_fields(record, "an interaction", "factors", "cells", "baseline")
    factors = tuple(
        None if one is None else _read_levels(one)
        for one in as_type(each["factors"], list, "factors")
    )
    cells = tuple(as_texts(cell, "a cell") for cell in as_type(each["cells"], list, "cells"))
    known, baseline = [set(f.levels) for f in factors if f], as_count(each["baseline"], "baseline")
    require(
        len(factors) == len(parts)
        and known
        and baseline <= len(cells) == len(set(cells))
        and all(len(c) == len(known) and all(map(set.__contains__, known, c)) for c in cells),
        "an interaction's cells and factors disagree",
    )
    levels = tuple(Interaction.label(parts, factors, cell) for cell in cells)
    return Interaction(parts, factors, cells, levels, baseline)


def _read_formula(record: Any, names: tuple[str, ...] | None) -> Formula:
    from ..._data.formula.syntax import FormulaError
    from ..._data.formula.terms import Formula

    fields = as_fields(record, "formula", "text", "dot", "weights", "labels", "learned")
    as_type(fields["text"], str, "the formula")
    if fields["weights"] is not None:
        as_type(fields["weights"], str, "weights")
    for key in ("dot", "labels"):
        as_texts(fields[key], key)
    for numbers in as_type(fields["learned"], dict, "learned").values():
        for number in as_type(numbers, list, "what a term learned"):
            require(
                math.isfinite(as_type(number, float, "a number learned")), "a term is not finite"
            )
    try:
        formula = Formula.from_state(fields)
    except FormulaError as error:  # whose remedy and caret are for someone who is writing one
        raise ValueError(error.problem + error.position) from None
    require(formula.has_learned(), "the formula and what it learned disagree")
    require(formula.names == names, "the formula and the columns' names disagree")
    return formula
