"""The curve that a formula's terms make in one of the table's columns."""

from __future__ import annotations

import numpy as np

from .._core import inference
from .._data import Floats
from .._data.arguments import as_column
from .._data.dataset import read_new_rows
from .._data.design import table_of
from .._data.schema import Schema
from ..exceptions import BadValueError
from ._observed import Observed

_STEPS = 100
#: A term of several columns is averaged over up to so many rows.
_MOST_ROWS = 1000


def curve_columns(schema: Schema) -> list[str]:
    """Return the columns that a formula uses only as numbers."""
    if not (formula := schema.formula):
        return []
    levels = schema.levels_by_variable()
    others = {v.column for v in formula.variables if v.name in levels} | set(formula.compared)
    return [name for name in formula.predictors if name not in others]


def mean_rows(seen: Observed, column: str) -> tuple[Floats, Floats, Floats]:
    """Return a column, a grid over it, and the mean row of X if it had each of those values."""
    result, schema, table = seen.result, seen.result.schema, table_of(seen.X)
    assert schema.formula
    x = as_column(table.named([column])[column], column)[seen.rows].astype(float)
    grid = np.unique(x[:: 1 + len(x) // 100_000])
    grid = np.union1d(np.linspace(x.min(), x.max(), _STEPS), grid[:: 1 + len(grid) // _STEPS])

    uses = [{name for v in each.term for name in v.columns} for each in schema.formula.design]
    features = [(j, uses[own]) for j, (own, _) in enumerate(schema.features())]
    mixed = any(column in names and len(names) > 1 for names in uses)
    sample = seen.rows[:: 1 + len(seen.rows) // _MOST_ROWS] if mixed else seen.rows[:1]
    varied = table_of(table.take(np.repeat(sample, len(grid)))).named(schema.formula.predictors)
    varied[column] = np.tile(grid, len(sample))
    try:
        made, _ = read_new_rows(varied, schema, result.estimator, "raise", 0, result.penalised)
    except BadValueError as error:
        raise ValueError(
            f"{error.name} is not defined over the whole range of {column!r}, so there is no "
            "curve to draw; name one of the coefficients as the column"
        ) from None

    weights = None if seen.data.weights is None else seen.data.weights[seen.rows]
    shares = None if seen.data.weights is None else seen.data.weights[sample]
    rows, every = np.empty((len(grid), len(features))), np.arange(made.n_rows)
    for j, names in features:
        if column in names:
            cells = inference.take(made.matrix, every, j, 1, 0).reshape(len(sample), -1)
            rows[:, j] = np.average(cells, 0, shares)
        else:
            rows[:, j] = np.average(seen.column(j), 0, weights)
    return x, grid, rows
