"""Turning what users pass into arrays that the core reads in place."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from .exceptions import bad_cell

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from ._core import _Sparse
    from ._frames import Table

Array: TypeAlias = "NDArray[Any]"
Floats: TypeAlias = "NDArray[np.float64]"

READABLE = frozenset(map(np.dtype, ("f8", "f4", "i8", "i4", "u1", "?")))


def as_numbers(values: Any, argument: str, *, masked_as_nan: bool = False) -> Array:
    """Return a numeric array, which is a copy only if the core cannot read the original."""
    if type(values) is np.ndarray and values.dtype in READABLE and values.flags.aligned:
        return values
    if is_sparse(values):
        raise TypeError(f"{argument} is a sparse matrix; pass {argument}.toarray()")
    if table := find_table(values, argument):
        return table.numbers(argument)
    masked = sys.modules.get("numpy.ma")
    if masked and masked.is_masked(values):
        if not masked_as_nan:
            raise bad_cell(argument, "a masked value", np.argwhere(values.mask)[0].tolist())
        return np.where(values.mask, np.nan, as_numbers(values.data, argument))
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{argument} is ragged; give every row the same length") from error
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: split {argument} into .real and .imag")
    if array.dtype.kind == "O" and array.ndim == 0:
        raise TypeError(f"{argument} is a {type(values).__name__}; give an array or a data frame")
    if array.dtype.kind in "OUST":
        return _from_objects(np.asarray(values, dtype=object), argument)
    if array.dtype.kind not in "fiub":
        raise ValueError(f"{argument} holds {array.dtype} values; convert them to numbers")
    if array.dtype in READABLE:
        return np.require(array, requirements="A")
    return array.astype(np.float32 if array.dtype.str[1:] == "f4" else np.float64)


def _from_objects(cells: Array, argument: str) -> Floats:
    if set(map(type, cells.flat)) <= {float, np.float64, int, bool, type(None)}:
        return cells.astype(float)
    pandas = sys.modules.get("pandas")
    numbers = np.empty(cells.shape)
    for place, cell in np.ndenumerate(cells):
        if isinstance(cell, str | bytes):
            raise bad_cell(argument, f"the text {cell!r:.40}", place)
        if isinstance(cell, complex):
            raise bad_cell(argument, f"the complex number {cell}", place)
        try:
            numbers[place] = (
                np.nan if cell is None or (pandas and cell is pandas.NA) else float(cell)
            )
        except TypeError as error:
            raise TypeError(f"{argument}{list(place)}: {error}") from None
    return numbers


def find_table(values: Any, argument: str) -> Table | None:
    """Return a data frame or a series as a table, without importing anything for an array."""
    if isinstance(values, np.ndarray | list | tuple) or is_sparse(values):
        return None
    from ._frames import as_table

    return as_table(values, argument)


def require_same_index(**arguments: Any) -> None:
    """Refuse pandas objects whose rows are labelled differently: position may not pair them."""
    if (pandas := sys.modules.get("pandas")) is None:
        return
    kinds = (pandas.DataFrame, pandas.Series)
    indexes = [(name, each.index) for name, each in arguments.items() if isinstance(each, kinds)]
    for name, index in indexes[1:]:
        first, expected = indexes[0]
        if len(index) == len(expected) and not index.equals(expected):
            raise ValueError(
                f"the indexes of {first} and {name} disagree, so their rows may not correspond. "
                f"Pass {name}.loc[{first}.index] to pair them by label, or {name}.to_numpy() to "
                "pair them by position"
            )


def is_dask(values: object) -> bool:
    """Tell whether this is a Dask collection, without importing Dask."""
    return type(values).__module__.startswith(("dask.", "dask_expr."))


def is_sparse(values: object) -> bool:
    """Tell whether this is a scipy sparse matrix, without importing scipy."""
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(values))


def as_sparse(matrix: Any) -> _Sparse:
    """Return a scipy matrix's own arrays. The core checks and orders them."""
    if matrix.format not in ("csr", "csc", "coo"):
        matrix = matrix.tocsr()
    coordinates = matrix.format == "coo"
    outer, inner = (matrix.row, matrix.col) if coordinates else (matrix.indptr, matrix.indices)
    rows, columns = matrix.shape
    return (
        matrix.format,
        rows,
        columns,
        np.require(outer, requirements=("C", "A")),
        np.require(inner, requirements=("C", "A")),
        as_numbers(matrix.data, "X"),
    )


def as_scipy(matrix: _Sparse) -> Any:
    """Undo `as_sparse`."""
    sparse = sys.modules["scipy.sparse"]
    layout, rows, columns, outer, inner, values = matrix
    if layout == "coo":
        return sparse.coo_array((values, (outer, inner)), (rows, columns))
    result = getattr(sparse, f"{layout}_array")((values, inner, outer), (rows, columns))
    result.check_format()
    return result


def as_column(values: Any, argument: str, *, masked_as_nan: bool = False) -> Array:
    """Return a flat numeric array."""
    array = as_numbers(values, argument, masked_as_nan=masked_as_nan)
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
    flat = np.isscalar(values[0]) if isinstance(values, list | tuple) and values else False
    return np.reshape(values, (-1, 1)) if flat or getattr(values, "ndim", 2) == 1 else values


def as_targets(values: Any, argument: str, *, masked_as_nan: bool = False) -> Array:
    """Return a numeric array that is flat, or has one column for each target."""
    array = as_numbers(values, argument, masked_as_nan=masked_as_nan)
    if array.ndim not in (1, 2):
        raise ValueError(f"{argument} has shape {array.shape}; give (rows,) or (rows, targets)")
    return array
