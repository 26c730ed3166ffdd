"""Reading the columns of pandas, polars and Arrow objects, in place where they allow it.

narwhals tells the libraries apart, and brings any other frame that it knows to Arrow. Cells are
read with each library's own calls, which cost a tenth as much for each column.
"""

from __future__ import annotations

import contextlib
import datetime
import functools
import itertools
import numbers
import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .. import _core
from ..exceptions import bad_cell
from . import Array
from .arrays import (
    as_objects,
    as_readable,
    is_dask,
    is_readable,
    is_sparse,
    require_same_index,
    unwrapped,
    with_none,
)
from .integers import distinct, exact_column, is_decimal, side_by_side, with_gaps
from .schema import Kind
from .text import is_numeral

#: So many columns of one type are worth asking pandas for together.
_LONG_RUN = 64
#: What pandas and Dask call an index without a name, when they store it as a column.
UNNAMED_INDEX = r"__index_level_\d+__|__null_dask_index__"


class Factor(NamedTuple):
    """A categorical column, as integer codes."""

    #: For each row, an index into `labels`, or -1 for a missing value.
    codes: Array
    labels: list[str]
    kind: Kind
    #: Whether the order of the labels was chosen, rather than found.
    declared: bool = False
    #: For an interaction, whose labels name its cells.
    crossing: Crossing | None = None


class Crossing(NamedTuple):
    """What an interaction is made of. See `schema.Interaction`."""

    parts: tuple[str, ...]
    factors: tuple[Factor | None, ...]
    cells: list[tuple[str, ...]]
    #: The product of its numeric variables, if it has any.
    values: Array | None


class Place(NamedTuple):
    """Where a column came from, for messages."""

    argument: str
    column: int
    name: str | None

    def __str__(self) -> str:
        return self.argument if self.name is None else f"column {self.name!r} of {self.argument}"

    def exact(self, cells: Sequence[Any]) -> Array:
        """Return the column that is here, given as Python numbers."""
        return exact_column(
            cells, self.argument, None if self.name is None else self.column, self.name
        )


class ChunkedColumn(_core.ArrowColumn):
    """A numeric column in several buffers, as file readers leave it, read in place."""

    def __init__(self, series: Any) -> None:
        super().__init__(series.__arrow_c_stream__())
        self._series = series

    @functools.cached_property
    def _joined(self) -> Array:
        return as_readable(self._series.to_numpy(), "X")

    def __getitem__(self, rows: slice | Array) -> Array:
        return self._joined[rows]


Column: TypeAlias = "Array | ChunkedColumn | Factor"


def _chunked(series: Any, n_pieces: int, n_missing: int) -> ChunkedColumn | None:
    if n_pieces > 1 and not n_missing and hasattr(series, "__arrow_c_stream__"):
        with contextlib.suppress(TypeError):  # a type that must be converted
            return ChunkedColumn(series)
    return None


class Table:
    """A frame, or a series as a frame of one column."""

    def __init__(self, native: Any, names: Sequence[Any], flat: bool = False) -> None:
        self.native = native
        self.names = tuple(map(str, names))
        self.flat = flat
        self.n_rows = len(native)

    def without_index(self, wanted: Sequence[str] = ()) -> Table:
        """Leave out the columns that only label the rows, unless they are `wanted` by name."""
        return self

    def matrix(self) -> Array | None:
        """Return all the columns as one numeric array, if they are stored as one."""
        return None

    def take(self, rows: Array) -> Any:
        """Return the rows at some ascending positions, in the library's own type."""
        return getattr(self.native, "take", self.native.__getitem__)(rows)

    def named(self, names: Sequence[str]) -> dict[str, Any]:
        """Return some columns, in the library's own type."""
        series = [self.native] if self.flat else self._series(list(map(self.names.index, names)))
        return dict(zip(names, series, strict=True))

    def columns(self, positions: Sequence[int], argument: str) -> list[Column]:
        """Read some columns. Missing numbers become NaN, or are masked among large integers."""
        series = [self.native] if self.flat else self._series(positions)
        return [
            self._read(one, self._place(argument, j))
            for one, j in zip(series, positions, strict=True)
        ]

    def _place(self, argument: str, j: int) -> Place:
        return Place(argument, j, None if self.flat and not self.names[j] else self.names[j])

    def numbers(self, argument: str) -> Array:
        """Return the table as an array, for a y or weights."""
        if (whole := self.matrix()) is not None:
            return whole
        if (table := self.without_index()) is not self:
            return table.numbers(argument)
        arrays = []
        for j, column in enumerate(self.columns(range(len(self.names)), argument)):
            if isinstance(column, Factor):
                column = numbers_only(column, self._place(argument, j), "Convert it to numbers")
            arrays.append(column[:])
        if self.flat:
            return arrays[0]
        return side_by_side(arrays, argument, self.names) if arrays else np.empty((self.n_rows, 0))

    def _series(self, positions: Sequence[int]) -> list[Any]:
        raise NotImplementedError

    def _read(self, series: Any, place: Place) -> Column:
        raise NotImplementedError


class _Pandas(Table):
    def matrix(self) -> Array | None:
        return None if self.flat else self._one_block(self.native)

    @staticmethod
    def _one_block(frame: Any) -> Array | None:
        if frame.shape[1] >= _LONG_RUN:  # the test below is slow on many blocks
            ends = (frame.iloc[:, j].values for j in (0, -1))
            if len({id(getattr(end, "base", None)) for end in ends}) > 1:
                return None
        # Only a frame of one block gives its own memory, rather than a copy each time.
        head = frame.iloc[:1]
        row = head.to_numpy()
        if row.dtype.kind in "fiub" and np.may_share_memory(row, head.to_numpy()):
            whole = frame.to_numpy()  # objects, if a nullable column has a gap below the first row
            return None if whole.dtype.kind == "O" else as_readable(whole, "X")
        return None

    def columns(self, positions: Sequence[int], argument: str) -> list[Column]:
        """Take long runs of columns from their block, since pandas is slow to make each series."""
        if len(positions) < _LONG_RUN:
            return super().columns(positions, argument)
        found: dict[int, Column] = {}
        stop = 0
        for dtype, run in itertools.groupby(self.native.dtypes.tolist()):
            start, stop = stop, stop + len(list(run))
            if stop - start >= _LONG_RUN and isinstance(dtype, np.dtype):
                block = self._one_block(self.native.iloc[:, start:stop])
                found.update(enumerate(() if block is None else block.T, start))
        rest = [j for j in positions if j not in found]
        found.update(zip(rest, super().columns(rest, argument), strict=True))
        return [found[j] for j in positions]

    def _series(self, positions: Sequence[int]) -> list[Any]:
        if len(positions) < len(self.names) // 2:
            return [self.native.iloc[:, j] for j in positions]
        every = [series for _, series in self.native.items()]
        return [every[j] for j in positions]

    def _read(self, series: Any, place: Place) -> Column:
        pandas, dtype = sys.modules["pandas"], series.dtype
        if isinstance(dtype, np.dtype) and dtype.kind in "fiubc":
            return as_readable(series.to_numpy(), str(place))
        if isinstance(dtype, pandas.ArrowDtype):
            return _read_arrow(sys.modules["pyarrow"].array(series.array), place)
        if isinstance(dtype, pandas.CategoricalDtype):
            return _coded(series.array.codes, dtype.categories.tolist(), declared=True)
        if isinstance(dtype, pandas.StringDtype):
            codes, labels = pandas.factorize(series.array)
            return Factor(codes, labels.tolist(), "text")
        if dtype.kind in "fiub":  # nullable or sparse
            stored = np.dtype(getattr(dtype, "numpy_dtype", float))
            if isinstance(dtype, pandas.SparseDtype) and dtype.kind in "iu":
                stored = dtype.subtype
            if dtype.kind != "f" and not series.hasnans:
                return as_readable(series.to_numpy(stored), str(place))
            if dtype.kind in "iu":
                filled = as_readable(series.fillna(0).to_numpy(stored), str(place))
                return with_gaps(filled, series.isna().to_numpy(bool))
            return as_readable(series.to_numpy(_floats(stored), na_value=np.nan), str(place))
        if dtype.kind in "mM" or isinstance(dtype, pandas.PeriodDtype):
            raise _dates(place)
        cells = series.to_numpy(object)
        if pandas.api.types.infer_dtype(cells) == "string":
            codes, labels = pandas.factorize(cells)
            return Factor(codes, labels.tolist(), "text")
        return _read_objects(with_none(cells, pandas.isna(cells)), place)


class _Polars(Table):
    def _series(self, positions: Sequence[int]) -> list[Any]:
        return [self.native.to_series(j) for j in positions]

    def _read(self, series: Any, place: Place) -> Column:
        polars, dtype = sys.modules["polars"], series.dtype
        if dtype.is_numeric() and (
            pieces := _chunked(series, series.n_chunks(), series.null_count())
        ):
            return pieces
        if dtype.is_float():
            return as_readable(series.to_numpy(), str(place))
        if dtype in (polars.Int64, polars.UInt64):
            if not series.null_count():
                return as_readable(series.to_numpy(), str(place))
            filled = as_readable(series.fill_null(0).to_numpy(), str(place))
            return with_gaps(filled, series.is_null().to_numpy())
        if str(dtype) in ("Int128", "UInt128") or (dtype.is_decimal() and dtype.scale == 0):
            narrowed = series.cast(polars.Int64, strict=False)
            if narrowed.null_count() == series.null_count():
                return self._read(narrowed, place)
            return place.exact(series.to_list())
        if dtype.is_numeric() or dtype in (polars.Boolean, polars.Null):
            readable = dtype in (polars.Int32, polars.UInt8, polars.Boolean)
            if series.null_count() or not readable:
                series = series.cast(polars.Float64)
            return as_readable(series.to_numpy(), str(place))
        if dtype == polars.Enum:
            return Factor(self._codes(series), dtype.categories.to_list(), "category", True)
        if dtype in (polars.String, polars.Categorical):
            labels = series.unique().drop_nulls().cast(polars.String).to_list()
            codes = self._codes(series.cast(polars.Enum(labels)))
            return Factor(codes, labels, "text" if dtype == polars.String else "category")
        raise _dates(place) if dtype.is_temporal() else _unreadable(place, dtype)

    @staticmethod
    def _codes(enum: Any) -> Array:
        codes: Array = enum.to_physical().cast(sys.modules["polars"].Int32).fill_null(-1).to_numpy()
        return codes


class _Arrow(Table):
    def without_index(self, wanted: Sequence[str] = ()) -> Table:
        if self.flat:
            return self
        noted: list[object] = []
        with contextlib.suppress(ValueError, LookupError, TypeError):  # not pandas' own note
            noted = list(self.native.schema.pandas_metadata["index_columns"])
        kept = [
            j
            for j, name in enumerate(self.names)
            if name in wanted or not (name in noted or re.fullmatch(UNNAMED_INDEX, name))
        ]
        if len(kept) in (0, len(self.names)):  # an index that is alone was chosen on purpose
            return self
        return _Arrow(self.native.select(kept), [self.names[j] for j in kept])

    def take(self, rows: Array) -> Any:
        with contextlib.suppress(NotImplementedError):  # for string views and run-end encoding
            return self.native.take(rows)
        arrow = sys.modules["pyarrow"]
        whole = arrow.table([self.native], [""]) if self.flat else arrow.table(self.native)
        runs = np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1)
        taken = arrow.concat_tables(whole.slice(run[0], len(run)) for run in runs)
        return taken.column(0) if self.flat else taken

    def _series(self, positions: Sequence[int]) -> list[Any]:
        return [self.native.column(j) for j in positions]

    def _read(self, series: Any, place: Place) -> Column:
        return _read_arrow(series, place)


class Cells(Table):
    """An array of Python objects, for a model whose columns include categories."""

    def _series(self, positions: Sequence[int]) -> list[Any]:
        return [self.native[:, j] for j in positions]

    def _read(self, series: Any, place: Place) -> Column:
        if pandas := sys.modules.get("pandas"):
            series = with_none(series, pandas.isna(series))
        return _read_objects(series, place)


class NamedColumns(Table):
    """A dict of columns, for a formula."""

    def __init__(self, columns: Mapping[Any, Any]) -> None:
        super().__init__(list(columns.values()), list(columns))
        lengths = set(map(self._length, self.native))
        if len(lengths) != 1 or None in lengths:
            raise ValueError("the columns of data must be flat lists or arrays of the same length")
        require_same_index(**{f"data[{name!r}]": column for name, column in columns.items()})
        self.n_rows = len(self.native[0])

    @staticmethod
    def _length(column: Any) -> int | None:
        """Return None for anything but a flat column."""
        if table := find_table(column, "data"):
            return table.n_rows if table.flat else None
        flat = isinstance(column, list | tuple | range) or getattr(column, "ndim", 0) == 1
        return len(column) if flat else None

    def take(self, rows: Array) -> Any:
        tables = (find_table(column, "data") for column in self.native)
        return {
            name: table.take(rows)
            if table
            else np.asanyarray(column, getattr(column, "dtype", object))[rows]
            for name, column, table in zip(self.names, self.native, tables, strict=True)
        }

    def _series(self, positions: Sequence[int]) -> list[Any]:
        return [self.native[j] for j in positions]

    def _read(self, series: Any, place: Place) -> Column:
        if table := find_table(series, place.argument):
            return table._read(table.native, place)
        if is_readable(series):
            return series
        if isinstance(series, np.ndarray) and series.dtype.kind in "mM":
            raise _dates(place)
        if (cells := as_objects(series, place.argument)).ndim != 1:
            raise ValueError(f"{place} has shape {cells.shape}; give one value for each row")
        return Cells(cells, ())._read(cells, place)


def _read_arrow(array: Any, place: Place) -> Column:
    arrow = sys.modules["pyarrow"]
    types, dtype = arrow.types, array.type
    if isinstance(array, arrow.ChunkedArray) and array.num_chunks == 1:
        array = array.chunk(0)
    if types.is_run_end_encoded(dtype):
        from pyarrow.compute import run_end_decode

        with contextlib.suppress(NotImplementedError):  # which is refused below, by its type
            return _read_arrow(run_end_decode(array), place)
    if getattr(dtype, "extension_name", None) == "arrow.bool8":
        return _read_arrow(array.cast(arrow.int8()).cast(arrow.bool_()), place)
    if types.is_decimal(dtype) and dtype.scale == 0:
        try:
            return _read_arrow(array.cast(arrow.int64()), place)
        except (arrow.ArrowInvalid, arrow.ArrowNotImplementedError):  # too long for that
            return place.exact(array.to_pylist())
    if types.is_decimal(dtype):
        # Arrow's direct cast is not correctly rounded.
        return _read_arrow(array.cast(arrow.string()).cast(arrow.float64()), place)
    if types.is_null(dtype) or (types.is_boolean(dtype) and array.null_count):
        return _read_arrow(array.cast(arrow.float64()), place)
    if types.is_integer(dtype) and dtype.bit_width == 64 and array.null_count:
        filled = as_readable(array.fill_null(0).to_numpy(zero_copy_only=False), str(place))
        return with_gaps(filled, array.is_null().to_numpy(zero_copy_only=False))
    if types.is_floating(dtype) or types.is_integer(dtype) or types.is_boolean(dtype):
        if pieces := _chunked(array, getattr(array, "num_chunks", 1), array.null_count):
            return pieces
        return as_readable(array.to_numpy(zero_copy_only=False), str(place))
    text = types.is_string(dtype) or types.is_large_string(dtype) or types.is_string_view(dtype)
    if not text and not types.is_dictionary(dtype):
        raise _dates(place) if types.is_temporal(dtype) else _unreadable(place, dtype)
    if text:
        array = array.dictionary_encode()
    if isinstance(array, arrow.ChunkedArray):
        array = _with_one_dictionary(array)
    codes = array.indices.cast(arrow.int32())
    codes = (codes.fill_null(-1) if codes.null_count else codes).to_numpy()
    values = array.dictionary.to_pylist()
    return Factor(codes, values, "text") if text else _coded(codes, values, dtype.ordered)


def _with_one_dictionary(chunked: Any) -> Any:
    """Join chunks. Arrow cannot if a dictionary holds a null, or the levels outgrow the codes."""
    arrow = sys.modules["pyarrow"]
    with contextlib.suppress(arrow.ArrowInvalid):
        return chunked.combine_chunks()
    levels = arrow.concat_arrays([each.dictionary for each in chunked.chunks]).dictionary_encode()
    starts = itertools.accumulate((len(each.dictionary) for each in chunked.chunks[:-1]), initial=0)
    codes = [
        levels.indices[start:].take(each.indices)
        for start, each in zip(starts, chunked.chunks, strict=True)
    ]
    return arrow.DictionaryArray.from_arrays(arrow.concat_arrays(codes), levels.dictionary)


def _read_objects(cells: Array, place: Place) -> Column:
    """Read Python objects, which must be all text or all numbers, apart from the missing ones."""
    values = cells.tolist()
    kinds = set(map(type, values)) - {type(None)}
    if any(issubclass(kind, _DATES) for kind in kinds):
        raise _dates(place)
    if odd := [kind for kind in kinds if not (issubclass(kind, str) or _is_number(kind))]:
        raise _unreadable(place, odd[0].__name__)
    if not any(issubclass(kind, str) for kind in kinds):
        return place.exact(values)
    is_text = np.array([isinstance(value, str) for value in values])
    is_other = ~is_text & np.array([value is not None and value == value for value in values])
    if is_other.any():
        row = int(np.argmax(is_text if is_text.sum() <= is_other.sum() else is_other))
        what = f"both text and numbers, such as {values[row]!r:.40}"
        raise bad_cell(place.argument, what, (row, place.column), place.name, "Give it one type")
    index: dict[str, int] = {}
    codes = [index.setdefault(v, len(index)) if isinstance(v, str) else -1 for v in values]
    return Factor(np.array(codes), list(map(str, index)), "text")


_DATES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)


def _is_number(kind: type) -> bool:
    return issubclass(kind, numbers.Real | np.bool_) or is_decimal(kind)


def _floats(stored: np.dtype[Any]) -> type:
    return np.float32 if stored == np.float32 else np.float64


def _label(value: Any) -> str:
    """Return a level as text. 4 and 4.0 agree, since a gap turns whole numbers into floats."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def _coded(codes: Array, values: list[Any], declared: bool = False) -> Factor:
    """Label the values of a categorical type, which may repeat or be missing themselves."""
    present = [value for value in values if value is not None and value == value]
    labels = list(dict.fromkeys(map(_label, present)))
    if len(labels) < len(values):
        index = {label: code for code, label in enumerate(labels)}
        renumbered = [-1 if v is None or v != v else index[_label(v)] for v in values]
        codes = np.array([*renumbered, -1])[codes]
    numeric = all(_is_number(type(v)) and not isinstance(v, bool) for v in present)
    return Factor(codes, labels, "number" if numeric else "category", declared)


def as_categories(column: Column, known: Sequence[str], place: Place) -> Factor:
    """Take a column's distinct numbers for categories, if it has none of its own."""
    if isinstance(column, Factor):
        return column
    cells = column[:]
    values, codes = distinct(np.asarray(cells))
    if type(cells) is not np.ndarray:
        codes[np.ma.getmaskarray(cells)] = -1
    if values.dtype.kind == "f" and (np.abs(values) >= 2**53).any():
        raise ValueError(
            f"{place} holds numbers too large to tell apart as floats; give it a categorical type"
        )
    if {"False", "True"}.issuperset(known):  # a gap turns booleans into floats
        return _coded(codes, [bool(v) if v in (0, 1) else v for v in values.tolist()])
    return _coded(codes, values.tolist())


def numbers_only(column: Factor, place: Place, advice: str) -> Array:
    """Return a categorical column that is due to be numeric, if it has no text in it."""
    present = column.codes >= 0
    if column.kind == "number" or not present.any():
        values = column.labels if column.kind == "number" else []
        levels = [int(v) if v.lstrip("-").isdecimal() else float(v) for v in values]
        return place.exact(np.array([*levels, None], object)[column.codes].tolist())
    # The cell to show is the one that kept a reader from taking the column for numbers.
    is_word = np.array([not is_numeral(label) for label in column.labels] + [False])
    words = is_word[column.codes]
    row = int(np.argmax(words if words.any() else present))
    what = f"the text {column.labels[column.codes[row]]!r:.40}"
    where = (row,) if place.name is None else (row, place.column)
    raise bad_cell(place.argument, what, where, place.name, advice)


def _dates(place: Place) -> ValueError:
    return ValueError(
        f"{place} holds dates or times. Convert it to a number, such as days since a start, or to "
        "a category, such as the month; or leave it out"
    )


def _unreadable(place: Place, dtype: object) -> ValueError:
    return ValueError(
        f"{place} holds values of type {dtype}. Convert it to numbers or text, or leave it out"
    )


def plain_doubles(X: Any, y: Any) -> list[Array] | None:
    """Return the columns of a polars frame and then a series, if each is one buffer of doubles."""
    polars = sys.modules.get("polars")
    if not (polars and type(X) is polars.DataFrame and type(y) is polars.Series):
        return None
    every = [*X.get_columns(), y]
    for series in every:
        if type(series.dtype) is not polars.Float64 or series.n_chunks() > 1:
            return None
    return [as_readable(series.to_numpy(), "X") for series in every]


def find_table(data: Any, argument: str) -> Table | None:
    """Return a frame or a series as a table, and None for anything else."""
    if isinstance(data, np.ndarray | list | tuple) or is_sparse(data):
        return None
    data = unwrapped(data)
    if polars := sys.modules.get("polars"):  # narwhals' tests would be felt in a small fit
        if isinstance(data, polars.DataFrame):
            return _Polars(data, data.columns)
        if isinstance(data, polars.Series):
            return _Polars(data, [data.name], flat=True)
    import narwhals
    from narwhals import dependencies as libraries

    if libraries.is_pandas_dataframe(data):
        return _Pandas(data, data.columns.tolist())
    if libraries.is_pandas_series(data):
        return _Pandas(data, ["" if data.name is None else data.name], flat=True)
    if (pandas := libraries.get_pandas()) and isinstance(
        data, pandas.api.extensions.ExtensionArray
    ):
        return _Pandas(pandas.Series(data, copy=False), [""], flat=True)
    if arrow := libraries.get_pyarrow():
        if isinstance(data, arrow.Table | arrow.RecordBatch):
            return _Arrow(data, data.schema.names)
        if isinstance(data, arrow.Array | arrow.ChunkedArray):
            return _Arrow(data, [""], flat=True)
    lazy = is_dask(data) and hasattr(data, "divisions")
    wrapped = None if lazy else narwhals.from_native(data, pass_through=True, allow_series=True)
    if isinstance(wrapped, narwhals.LazyFrame) or (lazy and data.ndim == 2):
        raise TypeError(
            f"{argument} is a lazy frame; collect it first, or give its batches to fit_chunks"
        )
    if isinstance(wrapped, narwhals.DataFrame | narwhals.Series):
        return find_table(wrapped.to_arrow(), argument)
    return None
