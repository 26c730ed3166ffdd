"""A fit for each group of rows, or for each window."""

from __future__ import annotations

import functools
import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core import many_fits
from .._data import scalars
from .._data.arguments import paired
from .._data.arrays import is_dask, unwrapped
from .._data.dataset import Dataset, ErrorContext, final_schema, read_dataset
from .._data.keys import Keys, from_parts, parts_of, read_keys
from .._data.schema import Schema
from .._data.times import read_span, read_times
from .._output.layout import counted
from .._results.many import GroupFits, RollingFits
from ..exceptions import CollinearityWarning, unconverged, warn
from .linear import FixedPenaltyModel, LinearRegression
from .options import require_factors_in_order

if TYPE_CHECKING:
    from .._stream.grouped import GroupedRows


def fit_groups(
    X: Any,
    y: Any,
    groups: Any,
    sample_weight: Any = None,
    model: FixedPenaltyModel | None = None,
    stderr: bool = False,
) -> GroupFits:
    """Fit a model to each group of rows, with the result of a separate `fit` on them.

    What a group does not determine is NaN, and one warning counts such groups.

    Parameters
    ----------
    X : array, sparse matrix, data frame or Dask collection of shape (rows, features)
    y : array of shape (rows,)
    groups : array of shape (rows,), or a frame or a list of several
        Each row's key, of any type and in any order.
    sample_weight : array of shape (rows,), optional
    model : estimator with a fixed penalty, default LinearRegression()
        Its parameters apply, including `missing` and `n_jobs`. It is not changed.
    stderr : bool, default False
        Whether to find classical standard errors. For least squares only.

    Examples
    --------
    >>> fits = fit_groups([[1], [2], [1], [3]], [3, 5, 0, -2], ["a", "a", "b", "b"])
    >>> print(fits.keys, fits.coef[:, 0], fits.intercept)
    ['a' 'b'] [ 2. -1.] [1. 1.]
    """
    model, stderr = _checked(model), scalars.flag(stderr, "stderr")
    parts = parts_of(groups)
    if is_dask(X):
        return solve_groups(_read_blocks(X, y, sample_weight, parts, model), model, stderr)
    threads, library = scalars.threads(model.n_jobs), _library_of(X, y, *parts.values())
    X, y, sample_weight, *columns = paired(X=X, y=y, sample_weight=sample_weight, **parts)
    with ErrorContext() as errors:
        data = _read(X, y, sample_weight, model, errors)
        schema, drop = data.x.schema, scalars.drops(model.missing)
        codes, keys = read_keys(from_parts(columns), data.x.n_rows, drop, threads, data.weights)
        options = model._options(schema)
        found = many_fits.fit_groups(data.core, codes, keys.count, options, stderr, threads)
    return _group_fits(found, keys, schema, model, stderr, library)


def solve_groups(rows: GroupedRows, model: FixedPenaltyModel, stderr: bool) -> GroupFits:
    """Return the fits of groups that were read a chunk at a time."""
    threads = scalars.threads(model.n_jobs)
    with ErrorContext() as errors:
        if rows.loose and not rows.labelled:
            keys, data, codes = rows.loose.sorted()
            errors.schema = schema = data.x.schema
            options = model._options(schema)
            found = many_fits.fit_groups(data.core, codes, keys.count, options, stderr, threads)
        else:
            rows = rows.settled()
            read = rows.labelled
            assert read is not None
            errors.schema = schema = final_schema(
                read.schema, read.n_rows, read.n_dropped, model._PENALISED, model.fit_intercept
            )
            keys, moments = rows.sorted(schema)
            found = moments.fit(model._options(schema), stderr, threads)
    return _group_fits(found, keys, schema, model, stderr, None)


def fit_rolling(
    X: Any,
    y: Any,
    window: Any = None,
    time: Any = None,
    half_life: Any = None,
    min_rows: int | None = None,
    groups: Any = None,
    sample_weight: Any = None,
    model: FixedPenaltyModel | None = None,
    stderr: bool = False,
) -> RollingFits:
    """Fit least squares or ridge to the window that ends with each row.

    Each equals a separate `fit` on its rows. What a window does not determine is NaN.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (rows, features)
    y : array of shape (rows,)
    window : number, timedelta or text such as "30d", optional
        A number of rows; or with `time`, a span that holds the rows later than the last row's time
        less the span. Without it, windows expand.
    time : array of shape (rows,), optional
        Numbers, dates or times, which must not decrease within a unit.
    half_life : number, timedelta or text, optional
        Multiplies a row's weight by ``2 ** (-age / half_life)``, in rows or with `time` in time.
    min_rows : int, optional
        The fewest rows of positive weight that make a fit. By default, a window's number of rows,
        or else one more than the coefficients.
    groups : array of shape (rows,), or a frame or a list of several, optional
        Each row's unit. A window holds only rows of one unit, which may lie among others'.
    sample_weight, model, stderr
        As for `fit_groups`. Under ``missing="drop"`` a row with a gap keeps its place.

    Examples
    --------
    >>> fits = fit_rolling([[1], [2], [3], [4]], [3, 5, 7, 6], window=2)
    >>> print(fits.coef[:, 0], fits.forecast)
    [nan  2.  2. -1.] [nan nan  7.  9.]
    """
    model, stderr = _checked(model), scalars.flag(stderr, "stderr")
    min_rows = None if min_rows is None else scalars.integer(min_rows, "min_rows")
    threads, drop = scalars.threads(model.n_jobs), scalars.drops(model.missing)
    given = {"X": X, "y": y, "sample_weight": sample_weight, "time": time} | parts_of(groups)
    X, y, sample_weight, time, *columns = paired(**given)
    with ErrorContext() as errors:
        data = _read(X, y, sample_weight, model, errors)
        schema, n_rows = data.x.schema, data.x.n_rows
        times = None if time is None else read_times(time, n_rows)
        spans = read_span(window, "window", times), read_span(half_life, "half_life", times)
        units = keys = None
        if groups is not None:
            units, keys = read_keys(from_parts(columns), n_rows, drop, threads, data.weights)
        ticks = None if times is None or times.dtype.kind == "f" else times.view(np.int64)
        clocks = ticks, times if ticks is None else None
        found = many_fits.fit_rolling(
            data.core, *spans, min_rows, *clocks, units, model._options(schema), stderr, threads
        )
    for block in data.x.matrix if isinstance(data.x.matrix, list) else ():
        if isinstance(block, tuple):  # a missing level, or one that no observation has
            found["forecast"][block[0] < 0] = np.nan
    return RollingFits(
        **_shared(found, schema, model, stderr, "window"),
        forecast=found["forecast"],
        _library=_library_of(X, y, time, *columns),
        _keys=keys,
        _times=times,
        _units=units,
        _index=_index_of(X, y, time, *columns),
    )


def _checked(model: Any) -> FixedPenaltyModel:
    if model is None:
        return LinearRegression()
    if not isinstance(model, FixedPenaltyModel):
        raise TypeError(
            f"model is {model!r:.80}; give an estimator with a fixed penalty, such as "
            "LinearRegression() or Ridge(alpha=1)"
        )
    model._check_parameters()
    return model


def _read(X: Any, y: Any, weights: Any, model: FixedPenaltyModel, errors: ErrorContext) -> Dataset:
    threads = scalars.threads(model.n_jobs)
    data = read_dataset(
        X, y, weights, model.missing, threads, model._PENALISED, model.fit_intercept
    )
    errors.schema, errors.y = data.x.schema, data.y
    return data


def _read_blocks(
    X: Any, y: Any, weights: Any, groups: dict[str, Any], model: FixedPenaltyModel
) -> GroupedRows:
    from .._data.blocks import in_blocks
    from .._stream.dask import task_threads, tree_reduce
    from .._stream.grouped import GroupedRows

    read = functools.partial(
        GroupedRows.read, missing=model.missing, threads=task_threads(model.n_jobs)
    )
    return in_blocks(
        lambda blocks: tree_reduce([each.task(read) for each in blocks], GroupedRows.then),
        *(X, y, weights),
        **groups,
    )


def _library_of(*arguments: Any) -> str | None:
    for each in arguments:
        if (name := type(unwrapped(each)).__module__.partition(".")[0]) in ("pandas", "polars"):
            return name
    return None


def _index_of(*arguments: Any) -> Any:
    if pandas := sys.modules.get("pandas"):
        for each in map(unwrapped, arguments):
            if isinstance(each, (pandas.DataFrame, pandas.Series)):
                return each.index
    return None


def _group_fits(
    found: dict[str, Any],
    keys: Keys,
    schema: Schema,
    model: FixedPenaltyModel,
    stderr: bool,
    library: str | None,
) -> GroupFits:
    return GroupFits(
        **_shared(found, schema, model, stderr, "group"),
        keys=keys.values(),
        _keys=keys,
        _library=library,
        _special=found["special"],
        _equations=found["equations"],
        _penalised=model._PENALISED,
        _missing=model.missing,
        _n_jobs=model.n_jobs,
    )


def _shared(
    found: dict[str, Any], schema: Schema, model: FixedPenaltyModel, stderr: bool, noun: str
) -> dict[str, Any]:
    """Return the fields of any result, and give its one warning."""
    require_factors_in_order(getattr(model, "penalty_factor", None), schema)
    count, features = len(found["intercept"]), schema.n_features
    short = f"{counted(found['unconverged'], noun)} stopped short of tol"
    if found["undetermined"]:
        problem = (
            f"NaN stands for what {found['undetermined']:,} of {counted(count, noun)} cannot "
            "determine, for too few rows or for columns that are constant or collinear there"
        )
        problem += f"; and {short}" * bool(found["unconverged"])
        warn(CollinearityWarning(problem, "Use fewer columns, or Ridge", kind="collinear"))
    elif found["unconverged"]:
        warn(unconverged(short, "Raise max_iter or tol", kind="max_iter"))
    terms = features + bool(model.fit_intercept)
    return {name: found[name] for name in ("intercept", "r2", "n_rows")} | {
        "coef": found["coef"].reshape(features, count).T,
        "stderr": found["stderr"].reshape(terms, count).T if stderr else None,
        "_schema": schema,
        "_has_intercept": bool(model.fit_intercept),
    }
