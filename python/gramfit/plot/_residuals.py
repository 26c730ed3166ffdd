"""Residuals, of a model or of a check."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke
from scipy import special

from .._data import Array, Floats
from .._output.layout import column_name
from ._canvas import DATA, FAULT, GUIDE, MODEL, PLAIN, cloud, label, panels, shown
from ._observed import observe

if TYPE_CHECKING:
    from .._check import Report

_MOST_MARKS = 50
_MOST_NUMBERS = 5
_MOST_BARS = 12


def residuals(
    model: Any,
    X: Any,
    y: Any = None,
    ax: Axes | Sequence[Axes] | None = None,
    *,
    sample_weight: Any = None,
    target: str | int | None = None,
) -> Axes:
    """Draw the residuals against the fitted values, and beside that their normal Q-Q plot.

    Returns the first of the two Axes.

    Parameters
    ----------
    ax : Axes or a pair of them, optional
        One Axes gives up half of its place to the Q-Q plot.
    sample_weight : array of shape (rows,), optional
        Each residual is multiplied by the root of its weight.
    target : str or int, optional
        Which of several targets to draw.
    """
    seen = observe(model, X, y, sample_weight, target)
    errors, name = seen.residuals(), "residual"
    weighted = sample_weight is not None or ((f := seen.result.schema.formula) and f.weights)
    if weighted and seen.data.weights is not None:
        errors, name = (
            errors * np.sqrt(seen.data.weights[seen.rows], dtype=float),
            "weighted residual",
        )
    left, right = panels(ax, 1, 2)
    _against(left, seen.fitted, errors)
    label(left, f"fitted {seen.name}", name)
    _quantiles(right, errors, name)
    return left


def check(report: Report, ax: Axes | Sequence[Axes] | None = None) -> Axes:
    """Draw a check in four panels, with its outliers ringed, and return the first.

    They show the residuals against the fitted values, their Q-Q plot, each row's leverage, and then
    the residuals against the first column that is curved or spreads them, or against the rows'
    order if they are autocorrelated, or else the columns' variance inflation.
    """
    from .._check import Report

    if not isinstance(report, Report):
        raise TypeError(f"report is a {type(report).__name__}; pass what check(X, y) returns")
    first, second, third, fourth = panels(ax, 2, 2)
    faulty = _outliers(report)
    # The fit passes through a row of leverage one, which so has no studentised residual.
    errors = np.where(report.leverage > 1 - 1e-9, 0, report.studentised_residuals)
    name = "studentised residual"
    if not np.isfinite(errors[~np.isnan(report.residuals)]).all():
        errors, name = report.residuals, "residual"

    for panel, x, words in (
        (first, report.fitted, f"fitted {report.target}"),
        (third, report.leverage, "leverage"),
    ):
        _against(panel, x, errors, trend=panel is first)
        _mark(panel, report, x[faulty], errors[faulty], faulty)
        label(panel, words, name)
    _quantiles(second, errors[~np.isnan(errors)], name)
    if report._exhibit is not None:
        column, rows, values = report._exhibit
        words = column_name(column)
    elif any(finding.kind == "autocorrelated" for finding in report.findings):
        rows = np.arange(len(errors))
        words, values = "position among the rows", rows.astype(float)
    else:
        _inflation(fourth, report)
        return first
    _against(fourth, values, errors[rows])
    places = np.full(len(errors), np.nan)
    places[rows] = values
    faulty = faulty[~np.isnan(places[faulty])]
    _mark(fourth, report, places[faulty], errors[faulty], faulty)
    label(fourth, words, name)
    return first


def _outliers(report: Report) -> Array:
    """Return the rows to ring, with those that move the fit most in front."""
    rows = [
        row
        for finding in report.findings
        # A row that is alone in its level moves nothing else.
        if all(remedy.action != "merge_levels" for remedy in finding.remedies)
        for row in finding.rows
    ]
    distances = np.nan_to_num(report.cooks_distance[rows], nan=np.inf)
    return np.array(rows, np.intp)[np.argsort(-distances, kind="stable")]


def _against(ax: Axes, x: Floats, errors: Floats, trend: bool = True) -> None:
    """Draw residuals, and a line through their local means, which no one row can bend."""
    cloud(ax, x, errors)
    ax.axhline(0, color=GUIDE, linewidth=0.8)
    known = ~np.isnan(errors)
    x, errors = x[known], errors[known]
    if not trend or len(x) < 60:
        return
    some = slice(None, None, 1 + len(x) // 20_000)
    reach = -special.ndtri(20 / len(x[some]))  # leaves 20 of those rows in each end bin
    count = min(int(np.sqrt(len(x)) / 3), 20)
    edges = np.quantile(x[some], special.ndtr(np.linspace(-reach, reach, count)))
    errors = np.clip(errors, *np.quantile(errors[some], (2 / len(x[some]), 1 - 2 / len(x[some]))))
    bins = np.searchsorted(edges, x)
    sizes = np.bincount(bins)
    means = [np.bincount(bins, values)[sizes > 0] / sizes[sizes > 0] for values in (x, errors)]
    ax.plot(*means, color=MODEL, linewidth=1.8)


def _quantiles(ax: Axes, errors: Floats, name: str) -> None:
    """Draw a normal Q-Q plot, with a line through the quartiles."""
    ordered, n = np.sort(errors), len(errors)
    ranks = np.arange(n)
    if n > 2000:  # evenly spaced on the page, which keeps every point of the tails
        reach = special.ndtri(0.5 / n)
        ranks = np.unique((special.ndtr(np.linspace(reach, -reach, 2000)) * n).astype(int))
    normal = special.ndtri((ranks + 0.5) / n)
    cloud(ax, normal, ordered[ranks])
    low, high = ordered[n // 4], ordered[-1 - n // 4]
    ends = normal[[0, -1]]
    slope = (high - low) / (2 * special.ndtri(0.75))
    ax.plot(ends, (low + high) / 2 + slope * ends, color=MODEL, linewidth=1.2)
    label(ax, "normal quantile", name)


def _mark(ax: Axes, report: Report, x: Floats, y: Floats, rows: Array) -> None:
    ax.scatter(x[:_MOST_MARKS], y[:_MOST_MARKS], 70, "none", edgecolors=FAULT, linewidths=1.2)
    middle = np.mean(ax.get_xlim())
    for row, across, up in itertools.islice(zip(rows, x, y, strict=True), _MOST_NUMBERS):
        side = 1 if across < middle else -1
        ax.annotate(
            report._wording.row(int(row)),
            (across, up),
            (8 * side, 0),
            textcoords="offset points",
            ha="left" if side > 0 else "right",
            va="center",
            color=FAULT,
            fontsize="small",
            path_effects=[withStroke(linewidth=2.5, foreground="white")],
        )


def _inflation(ax: Axes, report: Report) -> None:
    vif = np.nan_to_num(report.vif, nan=1, posinf=np.inf)
    order = np.argsort(-vif, kind="stable")[:_MOST_BARS]
    reach = 3 * max(vif[np.isfinite(vif)].max(initial=1), 10)
    shades = [FAULT if value > 10 else DATA for value in vif[order]]
    places = np.arange(len(order))
    bars = ax.barh(places, np.minimum(vif[order], reach), 0.6, color=shades)
    words = ["constant" if np.isnan(value) else f"{value:.3g}" for value in report.vif[order]]
    ax.bar_label(bars, words, padding=3, fontsize="small")
    ax.set_yticks(places, [shown(column_name(report.columns[j]), 24) for j in order], **PLAIN)
    ax.axvline(10, color=GUIDE, linewidth=0.8, linestyle="--")
    ax.set(xscale="log", xlim=(0.8, reach * 1.5), ylim=(max(len(order), 4) - 0.5, -0.5))
    ax.set_xlabel("variance inflation")
