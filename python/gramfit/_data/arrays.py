"""Turning what users pass into arrays that the core reads in place."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np

from .. import _core
from ..exceptions import MASKED, bad_cell
from . import Array
from .integers import SMALL, exact_column, is_exact, is_large, with_gaps

if TYPE_CHECKING:
    from .._core import _Sparse
    from .formula.terms import Formula


READABLE = frozenset(map(np.dtype, ("f8", "f4", "i8", "u8", "i4", "u1", "?")))
_PLAIN = {float, np.float64, int, bool, type(None)}


def is_readable(values: object) -> TypeGuard[Array]:
    """Tell whether the core can read this as it is."""
    return type(values) is np.ndarray and values.dtype in READABLE and values.flags.aligned


def numeric_cells(
    values: Any, argument: str, *, masked_as_nan: bool = False
) -> Array | list[Array]:
    """Read anything but a frame: as one array, or as columns if they need different types."""
    if is_readable(values):
        return values
    listed = isinstance(values, list | tuple)
    if listed and _core.is_plain(values, SMALL):
        return as_readable(_regular(values, argument), argument)
    if is_sparse(values):
        raise TypeError(f"{argument} is a sparse matrix; pass {argument}.toarray()")
    values, mask = without_masks(values, argument)
    if mask is not None and not masked_as_nan:
        raise bad_cell(argument, MASKED, np.argwhere(mask)[0].tolist())
    array = _regular(values, argument)
    if array.dtype.kind == "O" and array.ndim == 0:
        raise TypeError(f"{argument} is a {type(values).__name__}; give an array or a data frame")
    rounded = listed and array.dtype.kind == "f" and is_large(array) and not _all_floats(values)
    if rounded or array.dtype.kind in "OUST":
        cells = np.asarray(values, dtype=object)
        return _from_objects(cells if mask is None else with_none(cells, mask), argument)
    array = as_readable(array, argument)
    return array if mask is None else with_gaps(array, mask)


def _regular(values: Any, argument: str, dtype: type | None = None) -> Array:
    try:
        return np.asarray(values, dtype)
    except ValueError as error:
        raise ValueError(f"{argument} is ragged; give every row the same length") from error


def as_readable(array: Array, argument: str) -> Array:
    """Return an array of numbers, converted only if the core cannot read it as it is."""
    if array.dtype in READABLE:
        return array if array.flags.aligned else array.copy("A")
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: split {argument} into .real and .imag")
    if array.dtype.kind not in "fiub":
        raise ValueError(f"{argument} holds {array.dtype} values; convert them to numbers")
    native = array.dtype.newbyteorder("=")
    return array.astype(native if native in READABLE else np.float64)


def _all_floats(rows: Sequence[Any]) -> bool:
    return all(isinstance(row, np.ndarray | np.generic) and row.dtype.kind == "f" for row in rows)


def without_masks(values: Any, argument: str) -> tuple[Any, Array | None]:
    """Separate cells from their mask, if any is masked. numpy drops the masks within a list."""
    if (masked := sys.modules.get("numpy.ma")) is None:
        return values, None
    if isinstance(values, masked.MaskedArray):
        return values.data, masked.getmaskarray(values) if masked.is_masked(values) else None
    if not isinstance(values, list | tuple):
        return values, None
    if not any(
        issubclass(kind, (list, tuple, masked.MaskedArray)) for kind in set(map(type, values))
    ):
        return values, None
    parts = [without_masks(item, argument) for item in values]
    if all(mask is None for _, mask in parts):
        return values, None
    # The constant `masked` holds a float, which would turn the integers beside it into floats.
    cells = [False if mask is not None and mask.ndim == 0 else item for item, mask in parts]
    masks = [np.zeros(np.shape(item), bool) if mask is None else mask for item, mask in parts]
    return cells, _regular(masks, argument)


def with_none(cells: Array, absent: Array) -> Array:
    """Return a copy that holds Python objects, and None where cells are absent."""
    objects = np.array(cells, object)
    objects[absent] = None
    return objects


def as_objects(values: Any, argument: str) -> Array:
    """Return an array of Python objects, with None for those that are masked."""
    values, mask = without_masks(values, argument)
    cells = _regular(values, argument, object)
    return cells if mask is None else with_none(cells, mask)


def _from_objects(cells: Array, argument: str) -> Array | list[Array]:
    if not set(map(type, cells.flat)) <= _PLAIN:
        cells = cells.copy()
        for place, cell in np.ndenumerate(cells):
            cells[place] = _number(cell, argument, place)
    with contextlib.suppress(OverflowError):  # which is refused below, by its place
        floats = cells.astype(float)
        if not is_large(floats):
            return floats
    if cells.ndim == 1:
        return exact_column(cells.tolist(), argument, None)
    if cells.ndim != 2:  # its shape is refused later
        return cells.astype(float)
    columns = [exact_column(column, argument, j) for j, column in enumerate(cells.T.tolist())]
    return columns if any(c.dtype.kind != "f" for c in columns) else np.stack(columns, axis=1)


def _number(cell: Any, argument: str, place: tuple[int, ...]) -> Any:
    """Return a cell as a number, or None if it is missing."""
    if isinstance(cell, str | bytes):
        raise bad_cell(argument, f"the text {cell!r:.40}", place)
    if isinstance(cell, complex):
        raise bad_cell(argument, f"the complex number {cell}", place)
    if cell is None or cell is getattr(sys.modules.get("pandas"), "NA", None):
        return None
    if cell is getattr(sys.modules.get("numpy.ma"), "masked", None):
        return None
    try:
        return cell if is_exact(cell) else float(cell)
    except TypeError as error:
        raise TypeError(f"{argument}{list(place)}: {error}") from None


def require_same_index(**arguments: Any) -> None:
    """Refuse pandas objects whose rows are labelled differently: position may not pair them."""
    if (pandas := sys.modules.get("pandas")) is None:
        return
    kinds = (pandas.DataFrame, pandas.Series)
    natives = ((name, unwrapped(each)) for name, each in arguments.items())
    indexes = [(name, each.index) for name, each in natives if isinstance(each, kinds)]
    for name, index in indexes[1:]:
        first, expected = indexes[0]
        if len(index) == len(expected) and not _same_labels(index, expected):
            raise ValueError(
                f"the indexes of {first} and {name} disagree, so their rows may not correspond. "
                f"Pass {name}.loc[{first}.index] to pair them by label, or {name}.to_numpy() to "
                "pair them by position"
            )


def _same_labels(first: Any, second: Any) -> bool:
    """pandas alone holds an extension type unequal to a numpy type, whatever the labels."""
    if first.equals(second):
        return True
    plain = sys.modules["pandas"].Index
    return bool(plain(first.to_numpy()).equals(plain(second.to_numpy())))


def unwrapped(values: Any) -> Any:
    """Return the frame or series within a narwhals object, and anything else as it is."""
    kind = type(values)
    wrapped = kind.__module__.startswith("narwhals.") and hasattr(kind, "to_native")
    return values.to_native() if wrapped else values


def is_dask(values: object) -> bool:
    """Tell whether this is a Dask collection, without importing Dask."""
    return type(values).__module__.startswith(("dask.", "dask_expr."))


def is_formula(values: object) -> TypeGuard[Formula]:
    """Tell whether this is a formula, without importing the parser."""
    return type(values).__module__ == f"{__package__}.formula.terms"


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
        as_readable(matrix.data, "X"),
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
