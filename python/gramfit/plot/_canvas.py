"""What all the plots share: axes, colours, users' words and clouds of points."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colors
from matplotlib.axes import Axes
from matplotlib.gridspec import GridSpec
from matplotlib.transforms import Bbox, BboxTransformTo

from .._data import Array, Floats
from .._output.layout import printable

DATA, MODEL, FAULT, GUIDE = "#2b6ca3", "#d9660a", "#c1272d", "#777777"
#: Names are never read as mathematics or TeX.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}

_MOST_POINTS = 5000
_GRID = (200, 140)
_SHADES = colors.LinearSegmentedColormap.from_list("density", ["#a9c8e3", DATA, "#0b2540"])


def new_axes(rows: int = 1, columns: int = 1) -> list[Axes]:
    """Return the panels of a new figure."""
    from matplotlib import pyplot

    size = (6.4, 4.4) if rows == columns == 1 else (4.8 * columns, 3.7 * rows)
    figure, _ = pyplot.subplots(rows, columns, figsize=size, layout="constrained")
    for ax in figure.axes:
        ax.spines[["top", "right"]].set_visible(False)
    return figure.axes


def one_axes(ax: Any) -> Axes:
    """Return the caller's Axes, or a new figure's."""
    return panels(ax, 1, 1)[0]


def panels(ax: Any, rows: int, columns: int) -> list[Axes]:
    """Return a grid of panels: the caller's, or one of theirs divided up, or a new figure's."""
    if ax is None:
        return new_axes(rows, columns)
    given, count = list(np.ravel(ax)), rows * columns
    if len(given) not in (1, count) or not all(isinstance(each, Axes) for each in given):
        wanted = "a matplotlib Axes" + f", or {count} of them" * (count > 1)
        raise TypeError(f"ax is {ax!r:.60}; it must be {wanted}")
    if len(given) == count:
        return given
    first = given[0]
    if first.get_axes_locator() is not None:
        return _divide_inset(first, rows, columns)
    figure, place = first.figure, first.get_subplotspec()
    if place is None:
        left, bottom, right, top = first.get_position().extents
        place = figure.add_gridspec(left=left, bottom=bottom, right=right, top=top)[0]
    grid = place.subgridspec(rows, columns)
    first.set_subplotspec(grid[0])
    return [first, *(figure.add_subplot(grid[k]) for k in range(1, count))]


def _divide_inset(first: Axes, rows: int, columns: int) -> list[Axes]:
    """An inset is placed anew at each drawing, by a locator. Each panel takes a part of that."""
    whole = first.get_axes_locator()
    figure: Any = first.figure
    grid = GridSpec(rows, columns, left=0, bottom=0, right=1, top=1, wspace=0.2, hspace=0.2)

    def locate(part: Bbox, _: Axes, renderer: Any) -> Bbox:
        return part.transformed(BboxTransformTo(whole(first, renderer)))

    parts = [first, *(figure.add_axes((0, 0, 1, 1)) for _ in range(1, rows * columns))]
    for k, ax in enumerate(parts):
        ax.set_axes_locator(functools.partial(locate, grid[k].get_position(figure)))
    return parts


def shown(words: object, most: int = 70) -> str:
    """Return a user's words, cut to fit."""
    text = printable(words)
    return text if len(text) <= most else f"{text[: most - 1]}…"


def label(ax: Axes, x: object, y: object) -> None:
    """Name both axes."""
    ax.set_xlabel(shown(x), **PLAIN)
    ax.set_ylabel(shown(y), **PLAIN)


def legend(ax: Axes, handles: Sequence[Any], names: Sequence[object], **options: Any) -> None:
    """Add a legend, which keeps even the names that start with an underscore."""
    box = ax.legend(handles, ["-"] * len(names), edgecolor="none", fontsize="small", **options)
    for handle, text, name in zip(handles, box.get_texts(), names, strict=True):
        text.set(text=shown(name, 48), **PLAIN)
        handle.set_label(printable(name).replace("$", r"\$"))  # for a legend that the user makes


def cloud(ax: Axes, x: Floats, y: Floats) -> None:
    """Draw points. Of very many, the crowded ones become shades, and the lonely stay points."""
    drawable = np.isfinite(x) & np.isfinite(y)
    if not drawable.all():
        x, y = x[drawable], y[drawable]
    if len(x) <= _MOST_POINTS:
        size, opacity = np.interp(len(x), (50, 500, 5000), (26, 12, 5)), 0.8 - len(x) / 14_000
        ax.scatter(x, y, float(size), DATA, alpha=opacity, linewidths=0)
        return
    (across, x_edges), (up, y_edges) = _cut(x, _GRID[0]), _cut(y, _GRID[1])
    cells = up * _GRID[0] + across
    counts = np.bincount(cells, minlength=_GRID[0] * _GRID[1]).reshape(_GRID[::-1])
    lonely = counts.ravel()[cells] <= 1
    ax.scatter(
        x[lonely],
        y[lonely],
        7 if lonely.sum() > 50 else 14,
        DATA,
        alpha=0.7,
        linewidths=0,
        rasterized=True,
    )
    shades = np.ma.masked_less(counts, 2)
    scale = colors.LogNorm(2, max(counts.max(), 20))
    mesh = ax.pcolormesh(x_edges, y_edges, shades, cmap=_SHADES, norm=scale, rasterized=True)
    mesh.sticky_edges.x.clear()
    mesh.sticky_edges.y.clear()
    ax.autoscale_view()


def _cut(values: Floats, count: int) -> tuple[Array, Floats]:
    """Return each value's cell, and the cells' edges."""
    low, high = values.min(), values.max()
    if low == high:
        low, high = low - 0.5 - abs(low) / 100, high + 0.5 + abs(high) / 100
    width = (high - low) / count * (1 + 1e-9)
    return ((values - low) / width).astype(np.intp), low + width * np.arange(count + 1)
