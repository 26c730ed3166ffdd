"""Checking the shapes and names of a fit's data. The core checks the cells, as it reads them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import _core
from ._arrays import (
    Array,
    as_column,
    as_numbers_or_columns,
    as_objects,
    as_scipy,
    as_sparse,
    as_targets,
    find_table,
    is_dask,
    is_readable,
    is_sparse,
    require_same_index,
)
from ._schema import Schema, Unseen, repeated
from .exceptions import BadValueError, suggest_dropping

if TYPE_CHECKING:
    from ._core import _Block, _Matrix, _Sparse
    from ._frames import Column

ALL_DROPPED = (
    "every row has a missing value, so missing='drop' leaves none. "
    "Leave out the columns that are mostly empty"
)

#: How many complete rows are copied at a time, to get them away from rows with gaps.
_PIECE = 1 << 15


class Predictors(NamedTuple):
    """X as the core reads it."""

    matrix: _Matrix
    n_rows: int
    schema: Schema
    unseen: Unseen | None = None

    def take(self, rows: slice | Array) -> Predictors:
        """Return the rows at some positions. A slice of dense data is a view."""
        matrix: _Matrix
        if isinstance(self.matrix, list):
            blocks: list[Any] = self.matrix
            matrix = [
                (block[0][rows], *block[1:]) if isinstance(block, tuple) else block[rows]
                for block in blocks
            ]
        elif isinstance(self.matrix, tuple):
            matrix = as_sparse(as_scipy(self.matrix).tocsr()[rows])
        else:
            matrix = self.matrix[rows]
        count = len(range(self.n_rows)[rows]) if isinstance(rows, slice) else len(rows)
        return Predictors(matrix, count, self.schema)


class Dataset(NamedTuple):
    """X, y and weights, ready for the core. Dropped rows stay in place, with weight zero."""

    core: _core.Data
    x: Predictors
    y: Array
    weights: Array | None
    n_dropped: int

    @property
    def n_weighted(self) -> int:
        """The number of rows whose weight is not zero."""
        return self.x.n_rows if self.weights is None else int(np.count_nonzero(self.weights))

    def without_first_levels(self) -> _core.Data:
        """Return the same rows, with a baseline for each category. None may have one yet."""
        assert isinstance(self.x.matrix, list)
        blocks: list[_Block] = [
            (block[0], block[1] - 1, 1) if isinstance(block, tuple) else block
            for block in self.x.matrix
            if not isinstance(block, tuple) or block[1] > 1
        ]
        return _core.Data(blocks, self.y, self.weights, self.n_dropped > 0)

    def take(self, rows: slice | Array) -> _core.Data:
        """Return some of the rows."""
        weights = None if self.weights is None else self.weights[rows]
        return _core.Data(self.x.take(rows).matrix, self.y[rows], weights, self.n_dropped > 0)


class Explained:
    """Around a fit: adds the names of columns, and the ways out, to errors about the data."""

    schema: Schema | None = None

    def __enter__(self) -> Explained:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, BadValueError | MemoryError):
            suggest_dropping(error)
            if self.schema:
                self.schema.explain(error)


class _Unencoded(NamedTuple):
    """X before its levels are settled, which depends on the rows that count."""

    cells: Array | _Sparse | list[Column]
    n_rows: int
    schema: Schema

    def complete_rows(self, threads: int) -> Array:
        if not isinstance(self.cells, list):
            return _core.complete_rows(self.cells, threads).view(bool)
        from ._frames import Coded

        numbers: list[_Block] = [c for c in self.cells if not isinstance(c, Coded)]
        complete = np.ones(self.n_rows, bool)
        if numbers:
            complete = _core.complete_rows(numbers, threads).view(bool)
        for column in self.cells:
            if isinstance(column, Coded):
                complete &= column.codes >= 0
        return complete

    def encode(
        self,
        schema: Schema,
        counted: Array | None = None,
        complete: Array | None = None,
        allows_unseen: bool = False,
    ) -> Predictors:
        if not isinstance(self.cells, list):
            return Predictors(self.cells, self.n_rows, schema)
        from ._encoding import encode, find_unseen

        if unseen := find_unseen(self.cells, schema, counted) if allows_unseen else None:
            counted = ~unseen.rows if counted is None else counted & ~unseen.rows
        blocks = encode(self.cells, schema, counted, complete)
        return Predictors(blocks, self.n_rows, schema, unseen)


def _read(
    X: Any, known: Schema | None, owner: str, masked_as_nan: bool, chunk: bool = False
) -> _Unencoded:
    """Read X, with the `known` columns if given. A frame may have others, unless a `chunk`."""
    table = None if type(X) is np.ndarray else find_table(X, "X")
    if table is None and known and known.categories and not is_sparse(X):
        from ._frames import Cells

        cells = as_objects(X, "X")
        _check_shape(cells.shape, known, owner)
        table = Cells(cells, known.names or ())
    if table is None:
        if not (sparse := is_sparse(X)):
            X = as_numbers_or_columns(X, "X", masked_as_nan=masked_as_nan)
        elif known and known.categories:
            raise ValueError(f"X is sparse, but {owner} was fitted on categories; pass a frame")
        shape = (len(X[0]), len(X)) if isinstance(X, list) else X.shape
        _check_shape(shape, known, owner)
        n_rows, n_columns = shape
        return _Unencoded(as_sparse(X) if sparse else X, n_rows, known or Schema(n_columns, None))

    from ._encoding import read_columns

    table = table.without_index(known.names or () if known else ())
    names = table.names
    if table.flat or not (known and known.names):
        _check_shape((table.n_rows,) if table.flat else (table.n_rows, len(names)), known, owner)
    if chunk and known and not known.names and repeated(names) is None:
        known = known._replace(names=names)  # so that later frames are matched to this one
    columns = read_columns(table, known, owner, adds_levels=chunk)
    if chunk and known and known.names and len(names) > known.n_columns:
        extra = sorted(set(names) - set(known.names))
        raise ValueError(f"X has columns that earlier rows lacked: {extra!s:.400}; leave them out")
    return _Unencoded(columns, table.n_rows, known or Schema(len(names), names))


def _check_shape(shape: tuple[int, ...], known: Schema | None, owner: str) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"X has shape {shape}, but must be (rows, columns). Reshape your data with "
            "X.reshape(-1, 1) for one column, or X.reshape(1, -1) for one row; "
            "take one column of a frame as frame[[name]]"
        )
    if shape[1] == 0:
        raise ValueError(f"X has 0 feature(s) (shape={shape}) while a minimum of 1 is required.")
    if known and shape[1] != known.n_columns:
        raise ValueError(
            f"X has {shape[1]} features, but {owner} is expecting {known.n_columns} features "
            "as input"
        )


def paired(**arguments: Any) -> Iterable[Any]:
    """Return the arguments in memory, or refuse them if position may not pair their rows."""
    if any(map(is_dask, arguments.values())):
        from ._blocks import gather

        return gather(arguments).values()
    require_same_index(**arguments)
    return arguments.values()


def drops(missing: Any) -> bool:
    """Tell whether rows with gaps are to be left out."""
    if not isinstance(missing, str) or missing not in ("raise", "drop"):
        raise ValueError(f"missing is {missing!r}; choose 'raise' or 'drop'")
    return missing == "drop"


def read_new_rows(
    X: Any, fitted: Schema, owner: str, missing: str, threads: int, penalised: bool = False
) -> tuple[Predictors, Array | None]:
    """Read rows to predict. If some are to be left out, also return a mask of the others.

    Unless the model is `penalised`, an unseen level is refused or left out as a gap would be.
    """
    if not drops(missing):
        if is_readable(X) and not fitted.categories:  # kept short, for one row
            if X.ndim != 2 or X.shape[1] != fitted.n_columns:
                _check_shape(X.shape, fitted, owner)
            return Predictors(X, len(X), fitted), None
        return _read(X, fitted, owner, masked_as_nan=False).encode(
            fitted, None, None, penalised
        ), None
    x = _read(X, fitted, owner, masked_as_nan=True)
    complete = x.complete_rows(threads)
    encoded = x.encode(fitted, complete, complete, allows_unseen=True)
    if encoded.unseen and not penalised:
        complete &= ~encoded.unseen.rows
    return encoded, None if complete.all() else complete


def for_rows(
    x: Predictors,
    chosen: Array | None,
    work: Callable[..., Array],
    more: tuple[Any, ...] = (),
    y: Array | None = None,
) -> Array:
    """Return `work(X, *more)` for each `chosen` row, and NaN for the others. None is all.

    If `y` is given, its rows follow those of X as the second argument.
    """
    rows = None
    try:
        if chosen is None:
            return work(x.matrix, *more) if y is None else work(x.matrix, y, *more)
        positions = np.flatnonzero(chosen)
        result = np.full((x.n_rows, *_on_rows(x, y, positions[:0], work, more).shape[1:]), np.nan)
        step = x.n_rows if isinstance(x.matrix, tuple) else _PIECE
        for start in range(0, len(positions), step):
            rows = positions[start : start + step]
            result[rows] = _on_rows(x, y, rows, work, more)
    except BadValueError as error:
        if rows is not None and error.row is not None:
            error._move_to(int(rows[error.row]))
        x.schema.name_in(error)
        raise
    return result


def _on_rows(
    x: Predictors, y: Array | None, rows: Array, work: Callable[..., Array], more: tuple[Any, ...]
) -> Array:
    return work(x.take(rows).matrix, *(() if y is None else (y[rows],)), *more)


def _with_levels(x: _Unencoded, counted: Array | None) -> Schema:
    if not isinstance(x.cells, list):
        return x.schema
    from ._encoding import find_categories

    return x.schema._replace(categories=find_categories(x.cells, counted))


def read_dataset(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    missing: str = "raise",
    threads: int = 0,
    fitted: Schema | None = None,
    owner: str = "",
    *,
    all_levels: bool = False,
    intercept: bool = True,
    chunk: bool = False,
    allows_unseen: bool = False,
) -> Dataset:
    """Read a fit's data. With `missing="drop"`, rows that hold NaN get weight zero.

    Categories are encoded as `fitted`, if given; otherwise see `Schema.encoded`. A `chunk` of a
    longer table has exactly the `fitted` columns, but levels of its own, and may have no rows.
    """
    drop = drops(missing)
    if y is None:
        raise ValueError("a fit requires y to be passed, but the target y is None")
    for argument, given in (("y", y), ("sample_weight", sample_weight)):
        if isinstance(given, str):
            raise TypeError(f"{argument} is a name; give the values, such as frame[{given!r:.40}]")
    plain = is_readable(X) and is_readable(y) and sample_weight is None
    if not plain:
        X, y, sample_weight = paired(X=X, y=y, sample_weight=sample_weight)
    elif not (drop or fitted) and X.ndim == 2 and X.size and y.shape == X.shape[:1]:
        predictors = Predictors(X, len(y), _unnamed(X.shape[1]))  # kept short, for small fits
        return Dataset(_core.Data(X, y, None, False), predictors, y, None, 0)
    x = _read(X, fitted, owner, drop, chunk)
    schema = x.schema
    if not plain and (table := find_table(y, "y")) and all(table.names):
        schema = schema.with_targets(table.without_index().names)
    y = as_targets(y, "y", masked_as_nan=drop)
    if len(y) != x.n_rows:
        raise ValueError(f"X has {x.n_rows} rows, but y has {len(y)}; give one target for each row")
    weights = read_weights(sample_weight, x.n_rows, masked_as_nan=drop)

    complete, n_dropped = None, 0
    if drop and x.n_rows:
        complete = x.complete_rows(threads)
        for part in (y,) if weights is None else (y, weights):
            complete &= _core.complete_rows(part, threads).view(bool)
        if n_dropped := x.n_rows - int(np.count_nonzero(complete)):
            weights = complete if weights is None else np.where(complete, weights, 0)
        if n_dropped == x.n_rows and not (chunk or fitted):
            raise ValueError(ALL_DROPPED + _emptiest(x, y, threads))

    counted = None
    if isinstance(x.cells, list):
        counted = None if weights is None else weights != 0
        if chunk or not fitted:
            schema = _with_levels(x._replace(schema=schema), counted)
            schema = schema.encoded(all_levels, intercept)
            rows = x.n_rows if counted is None else int(np.count_nonzero(counted))
            schema = _vetted(schema, rows, chunk)
    predictors = x.encode(schema, counted, complete, allows_unseen)
    core = _core.Data(predictors.matrix, y, weights, n_dropped > 0)
    return Dataset(core, predictors, y, weights, n_dropped)


@functools.lru_cache(maxsize=16)
def _unnamed(n_columns: int) -> Schema:
    return Schema(n_columns, None)


def _emptiest(x: _Unencoded, y: Array, threads: int) -> str:
    """Return a sentence that names the column with the fewest values."""
    if isinstance(x.cells, tuple):
        return ""
    each = x.cells if isinstance(x.cells, list) else x.cells.T
    counts = [x._replace(cells=[one]).complete_rows(threads).sum() for one in (*each, y)]
    j = int(np.argmin(counts))
    name = "y" if j == len(each) else f"column {(x.schema.names or range(len(each)))[j]!r}"
    return f". The emptiest is {name}, with {counts[j]} of {x.n_rows} values"


def _vetted(schema: Schema, rows: int, chunk: bool) -> Schema:
    """Refuse categories that cannot be fitted. A chunk is spared what more rows might cure."""
    if chunk:
        schema.refuse_identifiers_early(rows)
    else:
        schema.check(rows)
    if rows and schema.n_features:
        return schema
    # The core needs a feature, even to check a chunk that adds nothing.
    categories = {
        j: each._replace(levels=each.levels or ("",) * (not rows), baseline=False)
        for j, each in schema.categories.items()
    }
    return schema._replace(categories=categories)


def settled(
    schema: Schema, n_rows: int, n_dropped: int, all_levels: bool, intercept: bool = True
) -> Schema:
    """Return the encoding to fit, now that all the chunks are in."""
    if not n_rows:
        unweighted = "there are no rows with a sample_weight above zero; give at least one"
        raise ValueError(ALL_DROPPED if n_dropped else unweighted)
    schema = schema.encoded(all_levels, intercept)
    schema.check(n_rows)
    return schema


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
