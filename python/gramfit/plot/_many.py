"""The coefficients of many fits: over time, or by group."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes

from .._data import Array, Floats, scalars
from .._output.layout import listed
from .._results.many import Fits, GroupFits, RollingFits
from ._canvas import DATA, PLAIN, label, legend, panels, shown

_MOST_PANELS = 12
_MOST_NAMED_GROUPS = 40
_MOST_UNITS = 10
_MOST_BAND_POINTS = 2000


def coefficients(
    fits: GroupFits | RollingFits,
    ax: Any = None,
    *,
    terms: str | Sequence[str] | None = None,
    units: Sequence[Any] | None = None,
    level: float = 0.95,
) -> Axes | list[Axes]:
    """Draw each coefficient of `fit_rolling` over time, or of `fit_groups` by group.

    Fits made with ``stderr=True`` get confidence bands. Several terms give a list of Axes.

    Parameters
    ----------
    terms : str or list of str, optional
        As `to_frame` names them. By default, the first 12 slopes.
    units : list, optional
        For windows within groups: the keys to draw. By default, the first 10.
    level : float, default 0.95
    """
    if not isinstance(fits, Fits):
        raise TypeError(f"fits is {fits!r:.60}; give the result of fit_groups or fit_rolling")
    if not 0 < scalars.number(level, "level") < 1:
        raise ValueError(f"level is {level!r}; it must lie between 0 and 1")
    estimates = fits._terms()
    names = list(estimates)
    chosen = names[fits._has_intercept :][:_MOST_PANELS] if terms is None else terms
    chosen = [chosen] if isinstance(chosen, str) else list(chosen)
    if not chosen or not set(chosen) <= set(names):
        raise ValueError(f"terms is {terms!r:.200}; choose from {listed(list(map(repr, names)))}")
    series = _series(fits, units)
    columns = 1 + (len(chosen) > 3) + (len(chosen) > 6 and len(chosen) % 3 == 0)
    columns = 1 if len(chosen) % columns and ax is not None else columns
    axes = panels(ax, -(-len(chosen) // columns), columns)
    for spare in axes[len(chosen) :]:
        spare.remove()
    reach = _critical_values(fits, level)
    for name, panel in zip(chosen, axes[: len(chosen)], strict=True):
        margin = None if fits.stderr is None else reach * fits.stderr[:, names.index(name)]
        if isinstance(fits, RollingFits):
            _over_time(panel, fits, series, name, estimates[name], margin, panel is axes[0])
        else:
            _by_group(panel, fits, name, estimates[name], margin)
    return axes[0] if len(chosen) == 1 else axes[: len(chosen)]


def _critical_values(fits: Fits, level: float) -> Any:
    from scipy.special import stdtrit

    counts, places = np.unique(fits.n_rows, return_inverse=True)
    freedom = counts - fits.coef.shape[1] - fits._has_intercept
    return stdtrit(np.maximum(freedom, 1), (1 + level) / 2)[places]


def _series(fits: Fits, units: Sequence[Any] | None) -> dict[int, Array]:
    """Return the rows of each unit to draw, by its position among the keys."""
    if not isinstance(fits, RollingFits) or fits._keys is None:
        if units is not None:
            raise ValueError("units is for fit_rolling with groups; leave it out")
        return {0: np.arange(len(fits))}
    positions: Sequence[int] = range(min(fits._keys.count, _MOST_UNITS))
    if units is not None:
        keys = list(fits._keys.values())
        if absent := [repr(unit) for unit in units if unit not in keys]:
            raise ValueError(f"units has keys that were not fitted: {listed(absent):.200}")
        positions = [keys.index(unit) for unit in units]
    return {position: np.flatnonzero(fits._units == position) for position in positions}


def _clock(fits: RollingFits) -> tuple[Array | None, str]:
    """Return each row's place on the axis, if it is not just its number, and the axis's name."""
    times, title = fits._times, "time"
    if times is None and (index := fits._index) is not None:
        if hasattr(index, "to_timestamp"):  # periods
            index = index.to_timestamp()
        rises = index.name is not None and index.is_monotonic_increasing
        if index.dtype.kind == "M" or (index.dtype.kind in "iufm" and rises):
            times, title = np.asarray(index.values), str(index.name or title)
    if times is None:
        return None, "row"
    if times.dtype.kind == "m":
        return times / np.timedelta64(1, "s"), f"{title} in seconds"
    return times, title


def _over_time(
    ax: Axes,
    fits: RollingFits,
    series: dict[int, Array],
    name: str,
    values: Floats,
    margin: Floats | None,
    with_legend: bool,
) -> None:
    times, title = _clock(fits)
    lines: list[Any] = []
    for rows in series.values():
        x = np.arange(len(rows)) if times is None else times[rows]
        color = DATA if len(series) == 1 else f"C{len(lines)}"
        lines += ax.plot(x, values[rows], color=color, linewidth=1.2)
        if margin is not None:
            _band(ax, x, values[rows], margin[rows], color)
    drawn = np.concatenate([*series.values(), np.empty(0, int)])
    _frame_the_bulk(ax, values[drawn], 0 if margin is None else np.nan_to_num(margin[drawn]))
    if times is not None and times.dtype.kind == "M":
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))  # type: ignore[no-untyped-call]
    label(ax, title, name)
    if with_legend and (keys := fits._keys):
        share = f"{len(series)} of {keys.count:,}" if len(series) < keys.count else None
        legend(ax, lines, [_words(key) for key in keys.values()[list(series)]], title=share)


def _frame_the_bulk(ax: Axes, values: Floats, margin: Floats | float) -> None:
    """The first fits of a series rest on few rows, and would flatten all the others."""
    if (known := ~np.isnan(values)).any():
        low, high = (
            np.quantile((values - margin)[known], 0.01),
            np.quantile((values + margin)[known], 0.99),
        )
        if np.ptp(ax.get_ylim()) > 4 * (high - low) > 1e-9 * abs(high):
            ax.set_ylim(low - (high - low) / 2, high + (high - low) / 2)


def _by_group(ax: Axes, fits: GroupFits, name: str, values: Floats, margin: Floats | None) -> None:
    title = ", ".join(filter(None, fits._keys.names)) or "group"
    if len(values) > _MOST_NAMED_GROUPS:
        order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
        ranks = np.arange(1, len(order) + 1)
        ax.plot(ranks, values[order], color=DATA)
        if margin is not None:
            _band(ax, ranks, values[order], margin[order], DATA)
        return label(ax, f"{title}, in order of the coefficient", name)
    places = np.arange(len(values))
    ax.errorbar(values, places, xerr=margin, fmt="o", color=DATA, markersize=4, linewidth=1.2)
    size = "small" if len(values) <= 20 else "xx-small"
    ax.set_yticks(places, [shown(_words(key), 30) for key in fits.keys], fontsize=size, **PLAIN)
    ax.set_ylim(len(values) - 0.5, -0.5)
    return label(ax, name, title)


def _words(key: Any) -> str:
    return ", ".join(map(str, key)) if isinstance(key, tuple) else str(key)


def _band(ax: Axes, x: Array, values: Floats, margin: Floats, color: str) -> None:
    """Of very many points, each stretch gives its extremes."""
    if len(x):
        starts = np.arange(0, len(x), -(-len(x) // _MOST_BAND_POINTS))
        lower = np.fmin.reduceat(values - margin, starts)
        upper = np.fmax.reduceat(values + margin, starts)
        ax.fill_between(x[starts], lower, upper, color=color, alpha=0.2, linewidth=0)
