"""From a table and a formula to the columns of X, with y and the weights."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..exceptions import InputError, TooLargeError
from . import Array
from .arguments import read_weights
from .arrays import is_dask
from .formula.syntax import parse
from .formula.terms import DesignColumn, Formula, Variable
from .frames import Column, Crossing, Factor, NamedColumns, Table, find_table
from .groups import crossed_names
from .integers import distinct
from .schema import Interaction, Schema, repeated
from .variables import Variables, multiply, widened


class Design(NamedTuple):
    """A formula's values in some rows."""

    columns: list[Column]
    n_rows: int
    #: Without levels, if there was no earlier one.
    schema: Schema
    y: Array | None
    weights: Array | None
    #: Marks the rows without a gap, if the others are being dropped.
    complete: Array | None


def table_of(data: Any) -> Table:
    """Return the table that a formula's names refer to."""
    table = NamedColumns(data) if isinstance(data, Mapping) else find_table(data, "data")
    if table is None or (table.flat and not table.names[0]):
        raise TypeError(
            f"data is a {type(data).__name__}, but a formula needs named columns; give a data "
            "frame, or a dict of columns"
        )
    return table


def bind(text: str, data: Any, weights: Any = None, labels: Sequence[str] = ()) -> Formula:
    """Return a formula for a table, which may be Dask's. `weights` counts if it is a name."""
    parse(text)  # whose faults come before the table's
    names = table_of(data._meta if is_dask(data) else data).without_index().names
    labels = [name for label in labels for name in crossed_names(label, names)]
    weights = weights if isinstance(weights, str) else None
    try:
        return Formula(text, names, weights, labels)
    except InputError as error:
        # pandas' panels often keep their ids in the index.
        if index := list(filter(None, getattr(getattr(data, "index", None), "names", ()))):
            Formula(text, [*names, *map(str, index)], weights, labels)  # raises any other fault
            error.amend(remedy="it is in the index, so call reset_index() first")
        raise


def read_design(
    data: Any,
    formula: Formula,
    known: Schema | None,
    drop: bool,
    threads: int,
    *,
    with_y: bool,
    weights: Any = None,
    chunk: bool = False,
) -> Design:
    """Evaluate a formula. `weights` is values or a column's name; by default the formula's."""
    table = table_of(data)
    levels = known.levels_by_variable() if known and not chunk else None
    variables = Variables(table, formula.learned, levels, may_learn=not (known or chunk))
    if with_y and weights is None and formula.weights in table.names:
        weights = formula.weights
    names = formula.inputs if with_y else formula.predictors
    as_levels = [variable.column for variable in formula.variables if variable.as_category]
    variables.read([*names, weights] if isinstance(weights, str) else names, as_levels)
    if drop:
        variables.drop_gaps([n for n in formula.ids if with_y and n in table.names], threads)
    if isinstance(weights, str):
        weights = variables.numeric(weights)[:]
    weights = read_weights(weights, table.n_rows, masked_as_nan=drop)
    if variables.complete is not None and weights is not None:
        variables.complete &= ~np.isnan(weights)
    variables.counted = variables.complete
    if weights is not None:
        variables.counted = (weights != 0) & (True if not drop else variables.complete)

    _require_room(formula, table.n_rows)
    y = _response(variables, formula.response) if with_y else None
    columns = [_product(variables, each) for each in formula.design]
    if known is None:
        names = formula.names
        if (twice := repeated(names)) is not None:
            raise InputError(f"two terms are named {twice!r:.80}", "rename the column")
        formula = formula.with_learned(variables.learned)
        known = Schema(len(names), names, {}, (formula.response.name,), formula)
    return Design(columns, table.n_rows, known, y, weights, variables.complete)


def _require_room(formula: Formula, n_rows: int) -> None:
    """Refuse at once, where computing the columns one by one would first fill the memory."""
    if n_rows * len(formula.design) < 10**8:
        return
    count = sum(len(term) > 1 or term[0].column is None for term, _ in formula.design)
    try:
        np.empty((count, n_rows))  # which touches no page
    except MemoryError:
        raise TooLargeError(
            f"the formula computes {count:,} columns of {n_rows:,} rows, too many for the memory",
            "Use fewer terms, or give the data in chunks",
        ) from None


def _response(variables: Variables, response: Variable) -> Array:
    column = variables.numeric(response.column) if response.column else variables.of(response)[0]
    assert not isinstance(column, Factor)
    return column[:]


def _product(variables: Variables, design: DesignColumn) -> Column:
    """Multiply a term's numbers together, and cross its categories."""
    each = [variables.of(v)[k] for v, k in zip(design.term, design.choice, strict=True)]
    if len(each) == 1:
        return each[0]
    values = None
    if numbers := [widened(column) for column in each if not isinstance(column, Factor)]:
        with np.errstate(all="ignore"):
            values = functools.reduce(multiply, numbers)
            columns = [name for variable in design.term for name in variable.columns]
            variables.require_finite(values, ":".join(design.parts), columns)
    if len(numbers) == len(each):
        assert values is not None
        return values
    factors = tuple(column if isinstance(column, Factor) else None for column in each)
    codes, cells = _cells([factor for factor in factors if factor])
    values = None if values is None else np.ascontiguousarray(values, float)
    labels = [Interaction.label(design.parts, factors, cell) for cell in cells]
    return Factor(codes, labels, "category", False, Crossing(design.parts, factors, cells, values))


def _cells(factors: Sequence[Factor]) -> tuple[Array, list[tuple[str, ...]]]:
    """Number the combinations of levels that occur."""
    codes = factors[0].codes
    cells: list[tuple[str, ...]] = [(label,) for label in factors[0].labels]
    for factor in factors[1:]:
        count = len(factor.labels)
        pairs = codes.astype(np.int64) * count + factor.codes
        pairs[(codes < 0) | (factor.codes < 0)] = -1
        occurring, codes = distinct(pairs)
        if gaps := int(len(occurring) > 0 and occurring[0] < 0):
            codes -= 1
        cells = [(*cells[k // count], factor.labels[k % count]) for k in occurring[gaps:].tolist()]
    return codes, cells
