"""The data, the fitted line and its interval bands."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .. import _core
from .._core import inference
from .._data import Floats, scalars
from .._data.arguments import as_column, paired
from .._data.frames import find_table
from .._estimators.line import Line
from .._output.layout import column_name
from .._results.intervals import half_widths
from .._results.result import FitResult
from .._results.summarising import read_level
from ._canvas import MODEL, cloud, label, legend, one_axes
from ._curve import curve_columns, mean_rows
from ._observed import Observed, observe

_STEPS = 100


def fit(
    model: Any,
    X: Any,
    y: Any = None,
    ax: Axes | None = None,
    *,
    column: str | int | None = None,
    level: float = 0.95,
    target: str | int | None = None,
) -> Axes:
    """Draw the data and the fitted line. Least squares also gets its interval bands.

    A model of several columns is drawn as y against the fitted values, unless `column` is given.

    Parameters
    ----------
    model : a fitted estimator, or the result of `fit_line`
    X, y : the data. A model of a formula takes its table alone.
    column : str or int, optional
        Draw y against this column, with the other columns' effects moved to their means. For a
        formula, name one of the table's columns to see the curve that all its terms make.
    level : float, default 0.95
    target : str or int, optional
        Which of several targets to draw.
    """
    if isinstance(model, Line):
        return _line(model, X, y, ax)
    seen = observe(model, X, y, None, target)
    result, schema = seen.result, seen.result.schema
    level = read_level(level)
    raw = curve_columns(schema)
    if column is None and len(raw) == 1 == result.n_features_in:
        column = raw[0]
    one = column is None and schema.n_features == 1
    feature = 0 if one else None if column is None or column in raw else _feature(result, column)
    ax = one_axes(ax)
    if column in raw:
        grid, line, bands = _against_raw(ax, seen, str(column), level)
    elif feature is None:
        grid, line, bands = _against_fitted(ax, seen, level)
    else:
        grid, line, bands = _against_column(ax, seen, feature, level)

    handles: list[Any] = ax.plot(grid, line, color=MODEL, linewidth=1.8)
    for kind, half in bands.items():
        fill, edge = (0.35, 0) if kind == "confidence" else (0.08, 0.7)
        shades: dict[str, Any] = {
            "facecolor": (MODEL, fill),
            "edgecolor": (MODEL, edge),
            "linewidth": 0.8,
        }
        handles.append(ax.fill_between(grid, line - half, line + half, **shades))
    typical = "typical " * (feature is None and column is None)
    names = ["fit", *(f"{typical}{100 * level:g}% {kind} interval" for kind in bands)]
    legend(ax, handles, names, loc="upper left" if line[-1] >= line[0] else "upper right")
    return ax


def _line(line: Line, x: Any, y: Any, ax: Axes | None) -> Axes:
    if y is None:
        raise ValueError("y is None; pass the x and the y to draw beside the line")
    x, y = paired(x=x, y=y)
    names = [(t.names[0] if (t := find_table(v, n)) else "") or n for v, n in ((x, "x"), (y, "y"))]
    x, y = as_column(x, "x").astype(float), as_column(y, "y").astype(float)
    if len(x) != len(y) or not len(x):
        raise ValueError(f"x has {len(x)} values and y has {len(y)}; give one of each for each row")
    heights = line.predict(x)
    ends = [x.argmin(), x.argmax()]
    ax = one_axes(ax)
    cloud(ax, x, y)
    label(ax, *names)
    handles = ax.plot(x[ends], heights[ends], color=MODEL, linewidth=1.8)
    legend(ax, handles, [line.equation], loc="upper left" if line.slope >= 0 else "upper right")
    return ax


def _against_raw(
    ax: Axes, seen: Observed, column: str, level: float
) -> tuple[Floats, Floats, dict[str, Floats]]:
    result = seen.result
    x, grid, rows = mean_rows(seen, column)
    line = _core.predict(rows, result.coef, result.intercept, result.correction, 0)
    alone = result.n_features_in == 1
    cloud(ax, x, seen.y if alone else seen.y - seen.fitted + np.interp(x, grid, line))
    label(ax, column, seen.name if alone else f"{seen.name}, averaged over the other columns")
    return grid, line, half_widths(result, rows, seen.target, level)


def _feature(result: FitResult, column: Any) -> int:
    count = result.schema.n_features
    if isinstance(column, str):
        names = [column_name(result.schema.label(j)) for j in range(count)]
        choices = tuple(dict.fromkeys([*curve_columns(result.schema), *names]))
        return names.index(scalars.choice(column, "column", choices))
    if not 0 <= (feature := scalars.integer(column, "column")) < count:
        raise ValueError(f"column is {column}; it must be a name, or from 0 to {count - 1}")
    return feature


def _against_column(
    ax: Axes, seen: Observed, feature: int, level: float
) -> tuple[Floats, Floats, dict[str, Floats]]:
    result = seen.result
    coef = np.atleast_2d(result.coef)[seen.target]
    x = seen.column(feature)
    # What the intercept and the other columns add to each row, and on average.
    rest = seen.fitted - coef[feature] * x
    base = rest.mean()
    if result.moments is not None:
        means = result.moments.means[: len(coef)]
        base = np.ravel(result.intercept)[seen.target] + np.delete(coef * means, feature).sum()
    alone = len(coef) == 1
    cloud(ax, x, seen.y if alone else seen.y - rest + base)
    name = seen.name if alone else f"{seen.name}, with the other columns at their means"
    label(ax, column_name(result.schema.label(feature)), name)

    grid = np.linspace(x.min(), x.max(), _STEPS)
    bands = {}
    if result.moments is not None:
        rows = np.tile(means, (_STEPS, 1))
        rows[:, feature] = grid
        bands = half_widths(result, rows, seen.target, level)
    return grid, base + coef[feature] * grid, bands


def _against_fitted(
    ax: Axes, seen: Observed, level: float
) -> tuple[Floats, Floats, dict[str, Floats]]:
    result = seen.result
    cloud(ax, seen.fitted, seen.y)
    label(ax, f"fitted {seen.name}", seen.name)
    grid = np.array([seen.fitted.min(), seen.fitted.max()])
    if result.biased or result.moments is None:
        return grid, grid, {}
    # Rows with one fitted value have intervals of many widths, so the band is the median one.
    rows, p = seen.rows[:: 1 + len(seen.rows) // 500], result.schema.n_features
    x = inference.take(seen.data.x.matrix, rows, 0, p, 0).reshape(p, -1).T
    half = half_widths(result, x, seen.target, level).get("prediction")
    return grid, grid, {} if half is None else {"prediction": np.full(2, np.median(half))}
