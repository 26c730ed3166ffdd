"""Turning what users pass into arrays that the core reads in place."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from .exceptions import BadValueError

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from ._core import _Sparse

Array: TypeAlias = "NDArray[Any]"
Floats: TypeAlias = "NDArray[np.float64]"

READABLE = frozenset(map(np.dtype, ("f8", "f4", "i8", "i4", "u1", "?")))


def as_numbers(values: Any, argument: str, *, masked_as_nan: bool = False) -> Array:
    """Return a numeric array, which is a copy only if the core cannot read the original."""
    if type(values) is np.ndarray and values.dtype in READABLE and values.flags.aligned:
        return values
    if is_sparse(values):
        raise TypeError(f"{argument} is a sparse matrix; pass {argument}.toarray()")
    masked = sys.modules.get("numpy.ma")
    if masked and masked.is_masked(values):
        if not masked_as_nan:
            raise bad_cell(argument, "a masked value", np.argwhere(values.mask)[0])
        return np.where(values.mask, np.nan, as_numbers(values.data, argument))
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{argument} is ragged; give every row the same length") from error
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: split {argument} into .real and .imag")
    if array.dtype.kind in "OUST":
        return _from_objects(np.asarray(values, dtype=object), argument)
    if array.dtype.kind not in "fiub":
        raise ValueError(f"{argument} holds {array.dtype} values; convert them to numbers")
    if array.dtype in READABLE:
        return np.require(array, requirements="A")
    return array.astype(np.float32 if array.dtype.str[1:] == "f4" else np.float64)


def _from_objects(cells: Array, argument: str) -> Floats:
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
            raise TypeError(f"{argument} at {_describe(place)}: {error}") from None
    return numbers


def _describe(place: Any) -> str:
    return ", ".join(f"{axis} {i}" for axis, i in zip(("row", "column"), place, strict=False))


def bad_cell(argument: str, what: str, place: Any) -> BadValueError:
    """Return the error for a cell at (row,) or (row, column)."""
    error = BadValueError(
        f"{argument} contains {what} at {_describe(place) or 'row 0'}. "
        "Replace it with a number or drop the row"
    )
    error.argument = argument
    error.row, error.column = (*map(int, place), 0, 0)[:2]
    return error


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


def as_column(values: Any, argument: str, *, masked_as_nan: bool = False) -> Array:
    """Return a flat numeric array."""
    array = as_numbers(values, argument, masked_as_nan=masked_as_nan)
    if array.ndim == 2 and array.shape[1] == 1:
        return array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"{argument} has shape {array.shape}; give one value for each row")
    return array


def as_targets(values: Any, argument: str, *, masked_as_nan: bool = False) -> Array:
    """Return a numeric array that is flat, or has one column for each target."""
    array = as_numbers(values, argument, masked_as_nan=masked_as_nan)
    if array.ndim not in (1, 2):
        raise ValueError(f"{argument} has shape {array.shape}; give (rows,) or (rows, targets)")
    return array
