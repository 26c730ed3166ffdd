"""Checking the shapes and names of a fit's data. The core checks the cells, as it reads them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import _core
from ..exceptions import MASKED, MISSING, BadValueError, InputError, TooLargeError
from . import Array, scalars
from .arguments import as_matrix, as_targets, paired, read_weights
from .arrays import (
    as_objects,
    as_scipy,
    as_sparse,
    is_formula,
    is_readable,
    is_sparse,
    numeric_cells,
)
from .encoding import encode, find_categories, find_unseen, read_columns
from .frames import Cells, Column, Factor, find_table, plain_doubles
from .schema import Schema, Unseen, repeated

if TYPE_CHECKING:
    from .._core import _Block, _Matrix, _Sparse


#: How many complete rows are copied at a time, to get them away from rows with gaps.
_PIECE = 1 << 15
#: Makes a named tuple from all its fields, in a third of the time that its constructor takes.
_unchecked = tuple.__new__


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
                _take_indicators(block, rows) if isinstance(block, tuple) else block[rows]
                for block in blocks
            ]
        elif isinstance(self.matrix, tuple):
            matrix = as_sparse(as_scipy(self.matrix).tocsr()[rows])
        else:
            matrix = self.matrix[rows]
        count = len(range(self.n_rows)[rows]) if isinstance(rows, slice) else len(rows)
        return Predictors(matrix, count, self.schema)


def _take_indicators(block: tuple[Any, ...], rows: slice | Array) -> tuple[Any, ...]:
    return block[0][rows], *block[1:3], *(np.ascontiguousarray(each[rows]) for each in block[3:])


class Dataset(NamedTuple):
    """X, y and weights, ready for the core. Dropped rows stay in place, with weight zero."""

    core: _core.Data
    x: Predictors
    y: Array
    weights: Array | None
    n_dropped: int

    @property
    def n_targets(self) -> int:
        return 1 if self.y.ndim == 1 else int(self.y.shape[1])

    @property
    def n_weighted(self) -> int:
        """The number of rows whose weight is not zero."""
        return self.x.n_rows if self.weights is None else int(np.count_nonzero(self.weights))

    def take(self, rows: slice | Array) -> _core.Data:
        """Return some of the rows."""
        weights = None if self.weights is None else self.weights[rows]
        return _core.Data(self.x.take(rows).matrix, self.y[rows], weights, self.n_dropped > 0)


class ErrorContext:
    """Wraps a fit, and adds to its errors what the core cannot know, such as a column's name."""

    schema: Schema | None = None
    y: Array | None = None

    def __enter__(self) -> ErrorContext:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, BadValueError):
            if error.problem in ("NaN", MISSING, MASKED):
                error.amend(remedy=f"{error.remedy}, as missing='drop' does", kind="missing")
            if error.argument == "y" and self.y is not None and self.y.size > len(self.y):
                error.amend(flat=False)
            if self.schema:
                self.schema.name_in(error)
        elif self.schema and isinstance(error, TooLargeError):
            self.schema.blame_levels(error)


class _Unencoded(NamedTuple):
    """X before its levels are known, which depends on the rows that have a weight."""

    cells: Array | _Sparse | list[Column]
    n_rows: int
    schema: Schema

    def complete_rows(self, threads: int) -> Array:
        if not isinstance(self.cells, list):
            return _core.complete_rows(self.cells, threads).view(bool)
        numbers: list[_Block] = [c for c in self.cells if not isinstance(c, Factor)]
        complete = np.ones(self.n_rows, bool)
        if numbers:
            complete = _core.complete_rows(numbers, threads).view(bool)
        for column in self.cells:
            if isinstance(column, Factor):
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
        if unseen := find_unseen(self.cells, schema, counted) if allows_unseen else None:
            counted = ~unseen.rows if counted is None else counted & ~unseen.rows
        blocks = encode(self.cells, schema, counted, complete)
        return Predictors(blocks, self.n_rows, schema, unseen)


def _read(
    X: Any, known: Schema | None, owner: str, masked_as_nan: bool, chunk: bool = False
) -> _Unencoded:
    """Read X, with the `known` columns if given. A frame may have others, unless a `chunk`."""
    if known and known.formula:
        from .design import read_design

        design = read_design(X, known.formula, known, masked_as_nan, 0, with_y=False)
        return _Unencoded(design.columns, design.n_rows, known)
    table = None if type(X) is np.ndarray else find_table(X, "X")
    if table and table.flat and (not known or known.n_columns == 1):  # a series is one column
        table = find_table(as_matrix(X, known.names[0] if known and known.names else "x0"), "X")
    if table is None and known and known.categories and not is_sparse(X):
        cells = as_objects(X, "X")
        _check_shape(cells.shape, known, owner)
        table = Cells(cells, known.names or ())
    if table is None:
        if not (sparse := is_sparse(X)):
            X = numeric_cells(X, "X", masked_as_nan=masked_as_nan)
        elif known and known.categories:
            raise ValueError(f"X is sparse, but {owner} was fitted on categories; pass a frame")
        shape = (len(X[0]), len(X)) if isinstance(X, list) else X.shape
        _check_shape(shape, known, owner)
        n_rows, n_columns = shape
        return _Unencoded(as_sparse(X) if sparse else X, n_rows, known or Schema(n_columns, None))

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


def read_new_rows(
    X: Any, fitted: Schema, owner: str, missing: str, threads: int, penalised: bool = False
) -> tuple[Predictors, Array | None]:
    """Read rows to predict. If some are to be left out, also return a mask of the others.

    Unless the model is `penalised`, an unseen level is refused or left out as a gap would be.
    """
    if not scalars.drops(missing):
        if is_readable(X) and not (
            fitted.categories or fitted.formula
        ):  # the fast path, for one row
            if X.ndim != 2 or X.shape[1] != fitted.n_columns:
                _check_shape(X.shape, fitted, owner)
            return Predictors(X, len(X), fitted), None
        x = _read(X, fitted, owner, masked_as_nan=False)
        return x.encode(fitted, allows_unseen=penalised), None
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
            error.amend(row=int(rows[error.row]))
        x.schema.name_in(error)
        raise
    return result


def _on_rows(
    x: Predictors, y: Array | None, rows: Array, work: Callable[..., Array], more: tuple[Any, ...]
) -> Array:
    return work(x.take(rows).matrix, *(() if y is None else (y[rows],)), *more)


def read_dataset(
    X: Any,
    y: Any,
    weights: Any,
    missing: str,
    threads: int,
    all_levels: bool = False,
    intercept: bool = True,
) -> Dataset:
    """Read all of a fit's data. `Schema.encoded` says how categories are encoded."""
    if plain := _read_plain(X, y, weights, missing):
        return plain
    rows = _read_rows(X, y, weights, missing, threads)
    if 0 < rows.n_dropped == rows.x.n_rows:
        raise all_dropped(_emptiest(rows.x, rows.y, threads))
    schema = rows.with_own_levels().encoded(all_levels, intercept)
    if schema.categories:
        schema.check(rows.n_weighted)
    return rows.encode(_with_a_feature(schema, rows))


def read_chunk(
    X: Any,
    y: Any,
    weights: Any,
    missing: str,
    threads: int,
    known: Schema | None = None,
    owner: str = "",
    all_levels: bool = False,
) -> Dataset:
    """Read part of a table. It has just the `known` columns, its own levels, and maybe no rows."""
    if not known and (plain := _read_plain(X, y, weights, missing)):
        return plain
    rows = _read_rows(X, y, weights, missing, threads, known, owner, chunk=True)
    schema = rows.with_own_levels()
    schema = schema.encoded(
        all_levels or schema.has_interactions
    )  # whose baselines do not come back
    if schema.categories:
        schema.refuse_identifiers_early(rows.n_weighted)
    return rows.encode(_with_a_feature(schema, rows))


def read_as_fitted(
    X: Any,
    y: Any,
    weights: Any,
    missing: str,
    threads: int,
    fitted: Schema,
    owner: str,
    allows_unseen: bool = False,
) -> Dataset:
    """Read data with the columns, levels and baselines of an earlier fit."""
    rows = _read_rows(X, y, weights, missing, threads, fitted, owner)
    return rows.encode(rows.x.schema, allows_unseen)


def _read_plain(X: Any, y: Any, weights: Any, missing: str) -> Dataset | None:
    """The fast path for small fits: columns and a flat y that need no conversion."""
    if weights is not None or type(missing) is not str or missing != "raise":
        return None
    if is_readable(X) and is_readable(y) and X.ndim == 2 and X.size and y.shape == X.shape[:1]:
        x = _unchecked(Predictors, (X, len(y), _unnamed(X.shape[1]), None))
    elif (columns := plain_doubles(X, y)) and columns[1:] and 0 < len(columns[0]) == len(y):
        schema = Schema(len(columns) - 1, tuple(X.columns), {}, (y.name,) if y.name else None)
        y = columns.pop()
        x = Predictors([*columns], len(y), schema)
    else:
        return None
    return _unchecked(Dataset, (_core.Data(x.matrix, y, None, False), x, y, None, 0))


class _Rows(NamedTuple):
    """X, y and weights, before the categories are encoded."""

    x: _Unencoded
    y: Array
    weights: Array | None
    #: Marks the rows without a missing value, if the others are being dropped.
    complete: Array | None
    n_dropped: int

    @property
    def n_weighted(self) -> int:
        return self.x.n_rows if self.weights is None else int(np.count_nonzero(self.weights))

    def with_own_levels(self) -> Schema:
        if not isinstance(self.x.cells, list):
            return self.x.schema
        return self.x.schema._replace(categories=find_categories(self.x.cells, self._counted()))

    def encode(self, schema: Schema, allows_unseen: bool = False) -> Dataset:
        x = self.x.encode(schema, self._counted(), self.complete, allows_unseen)
        core = _core.Data(x.matrix, self.y, self.weights, self.n_dropped > 0)
        return Dataset(core, x, self.y, self.weights, self.n_dropped)

    def _counted(self) -> Array | None:
        if self.weights is None or not isinstance(self.x.cells, list):
            return None
        return np.asarray(self.weights != 0)


def _read_rows(
    X: Any,
    y: Any,
    weights: Any,
    missing: str,
    threads: int,
    known: Schema | None = None,
    owner: str = "",
    chunk: bool = False,
) -> _Rows:
    """With `missing="drop"`, rows that hold NaN get weight zero.

    y may be a formula, which makes X its table, and lets the weights be a column's name. The
    formula of a `known` schema supplies a y that is None.
    """
    drop = scalars.drops(missing)
    if formula := y if is_formula(y) else known.formula if known and y is None else None:
        from .design import read_design

        if not isinstance(weights, str | None):
            X, weights = paired(data=X, weights=weights)
        made = read_design(
            X, formula, known, drop, threads, with_y=True, weights=weights, chunk=chunk
        )
        assert made.y is not None
        x = _Unencoded(made.columns, made.n_rows, made.schema)
        return _weighted(x, made.y, made.weights, made.complete)
    if y is None:
        raise ValueError("a fit requires y to be passed, but the target y is None")
    for argument, given in (("y", y), ("sample_weight", weights)):
        if isinstance(given, str):
            raise TypeError(f"{argument} is a name; give the values, such as frame[{given!r:.40}]")
    if not (is_readable(X) and is_readable(y) and weights is None):
        X, y, weights = paired(X=X, y=y, sample_weight=weights)
    x = _read(X, known, owner, drop, chunk)
    if (table := find_table(y, "y")) and all(table.names):
        if known and known.formula:
            known.formula.refuse_raw_response(table.names)
        x = x._replace(schema=x.schema.with_targets(table.without_index().names))
    y = as_targets(y, "y", masked_as_nan=drop)
    if len(y) != x.n_rows:
        raise ValueError(f"X has {x.n_rows} rows, but y has {len(y)}; give one target for each row")
    weights = read_weights(weights, x.n_rows, masked_as_nan=drop)
    if not (drop and x.n_rows):
        return _Rows(x, y, weights, None, 0)
    complete = x.complete_rows(threads)
    for part in (y,) if weights is None else (y, weights):
        complete &= _core.complete_rows(part, threads).view(bool)
    return _weighted(x, y, weights, complete)


def _weighted(x: _Unencoded, y: Array, weights: Array | None, complete: Array | None) -> _Rows:
    """Give the rows that are not `complete` no weight."""
    if complete is None:
        return _Rows(x, y, weights, None, 0)
    if n_dropped := x.n_rows - int(np.count_nonzero(complete)):
        weights = complete if weights is None else np.where(complete, weights, 0)
    return _Rows(x, y, weights, complete, n_dropped)


def _with_a_feature(schema: Schema, rows: _Rows) -> Schema:
    """The core needs at least one feature, even to check a chunk that adds nothing."""
    if not schema.categories or (rows.n_weighted and schema.n_features):
        return schema
    categories = {
        j: each._replace(levels=each.levels or ("",) * (not rows.n_weighted), baseline=False)
        for j, each in schema.categories.items()
    }
    return schema._replace(categories=categories)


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


def final_schema(
    schema: Schema, n_rows: int, n_dropped: int, all_levels: bool, intercept: bool = True
) -> Schema:
    """Return the encoding to fit, now that all the chunks are in."""
    if not n_rows:
        unweighted = InputError("there are no rows with a weight above zero", "give at least one")
        raise all_dropped() if n_dropped else unweighted
    schema = schema.encoded(all_levels, intercept)
    schema.check(n_rows)
    return schema


def all_dropped(detail: str = "") -> InputError:
    """Return the error for data in which no row is complete."""
    return InputError(
        f"every row has a missing value, so none is left to fit{detail}",
        "Leave out the columns that are mostly empty",
    )
