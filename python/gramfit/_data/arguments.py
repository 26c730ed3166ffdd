"""Reading a whole argument, such as y or the weights, from an array, a list or a frame."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from . import Array
from .arrays import is_dask, is_readable, numeric_cells, require_same_index
from .frames import find_table
from .integers import as_floats, side_by_side


def as_numbers(values: Any, argument: str, *, masked_as_nan: bool = False) -> Array:
    """Return a numeric array, which is a copy only if the core cannot read the original.

    Large integers keep their type, and a mask for their gaps, which the core reads as NaN.
    """
    if is_readable(values):
        return values
    if table := find_table(values, argument):
        return table.numbers(argument)
    read = numeric_cells(values, argument, masked_as_nan=masked_as_nan)
    return side_by_side(read, argument) if isinstance(read, list) else read


def as_column(values: Any, argument: str, *, masked_as_nan: bool = False) -> Array:
    """Return a flat numeric array, with NaN for any gaps."""
    array = as_numbers(values, argument, masked_as_nan=masked_as_nan)
    if type(array) is not np.ndarray:
        array = as_floats(array)
    if array.ndim == 2 and array.shape[1] == 1:
        return array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"{argument} has shape {array.shape}; give one value for each row")
    return array


def as_matrix(values: Any, name: str = "x0") -> Any:
    """Return a series or a flat array as one column, and anything else as it is.

    The `name` is for a series that has none.
    """
    if table := find_table(values, "X"):
        if not table.flat:
            return values
        name = table.names[0] or name
        if hasattr(table.native, "to_frame"):
            return table.native.to_frame(name)
        return sys.modules["pyarrow"].table({name: table.native})
    if isinstance(values, list | tuple):  # an array would lose masks, and round large integers
        flat = bool(values) and np.asarray(values[0], object).ndim == 0
        return [[value] for value in values] if flat else values
    return np.reshape(values, (-1, 1)) if getattr(values, "ndim", 2) == 1 else values


def as_targets(values: Any, argument: str, *, masked_as_nan: bool = False) -> Array:
    """Return a numeric array that is flat, or has one column for each target."""
    array = as_numbers(values, argument, masked_as_nan=masked_as_nan)
    if array.ndim not in (1, 2):
        raise ValueError(f"{argument} has shape {array.shape}; give (rows,) or (rows, targets)")
    return array


def read_weights(sample_weight: Any, n_rows: int, *, masked_as_nan: bool = False) -> Array | None:
    """Read one weight for each row, or a single number for all."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, int | float | np.number):
        sample_weight = np.broadcast_to(float(sample_weight), n_rows)
    weights = as_column(sample_weight, "sample_weight", masked_as_nan=masked_as_nan)
    if len(weights) != n_rows:
        raise ValueError(
            f"sample_weight has {len(weights)} values, but there are {n_rows} rows; "
            "give one weight for each row"
        )
    return weights


def paired(**arguments: Any) -> Iterable[Any]:
    """Return the arguments in memory, or refuse them if position may not pair their rows."""
    if any(map(is_dask, arguments.values())):
        from .blocks import gather

        return gather(arguments).values()
    require_same_index(**arguments)
    return arguments.values()


def by_name(values: Any) -> dict[str, Any] | None:
    """Return the items of a mapping, or of a series that text labels; otherwise None."""
    pandas = sys.modules.get("pandas")
    labelled = (
        pandas and isinstance(values, pandas.Series) and values.index.inferred_type == "string"
    )
    if labelled or isinstance(values, Mapping):
        return {str(name): value for name, value in values.items()}
    return None
