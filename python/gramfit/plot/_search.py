"""How a fit was arrived at: gradient descent's cost, a path of penalties, and cross-validation."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from .._data import Floats
from .._output.layout import column_name
from .._results.result import FitResult
from ._canvas import GUIDE, label, legend, one_axes
from ._observed import choose_target, result_of

_MOST_NAMED = 10


def cost(models: Any, ax: Axes | None = None) -> Axes:
    """Draw gradient descent's cost after each step, for one or several models.

    Curves are named by their learning rates, or by the keys of a dict of models.
    """
    if isinstance(models, Mapping):
        each = [(str(name), model) for name, model in models.items()]
    else:
        each = [("", m) for m in (models if isinstance(models, Iterable) else [models])]
    if not each:
        raise ValueError("models is empty; pass at least one that was fitted with solver='gd'")
    names: list[str] = []
    curves: list[Floats] = []
    for name, model in each:
        result = result_with(model, "cost_history", "a model fitted with solver='gd'")
        history = result.cost_history
        name = name or f"learning rate {_figure(result.parameters['learning_rate'])}"
        several = isinstance(history, list)
        curves += history if several else [history]
        names += [f"{name}, target {t}" for t in range(len(history))] if several else [name]

    ax = one_axes(ax)
    lines = [ax.plot(curve, marker="o" * (len(curve) <= 20), markersize=3)[0] for curve in curves]
    lengths, least = [len(curve) for curve in curves], min(curve.min() for curve in curves)
    if max(lengths) > 200:  # the fall is in the first few steps, and the slow part is long
        ax.set_xscale("symlog", linthresh=1, linscale=0.4)
        ax.set_xlim(left=0)
    if 0 < 20 * least < max(curve.max() for curve in curves):
        ax.set_yscale("log")
    label(ax, "step", "cost")
    legend(ax, lines, names, loc="best" if sum(lengths) < 50_000 else "upper right")
    return ax


def path(path: Any, ax: Axes | None = None, *, target: int | None = None) -> Axes:
    """Draw each coefficient against alpha, from `fit_path`. The first ten to enter are named.

    A standardised path is drawn on that scale: each coefficient times its column's deviation.

    Parameters
    ----------
    target : int, optional
        Which of several targets to draw.
    """
    if not hasattr(path, "coefs"):
        raise ValueError(f"this {type(path).__name__} has no coefs; pass what fit_path returns")
    coefs = np.asarray(path.coefs)
    coefs = coefs.reshape(-1, *coefs.shape[-2:])
    alphas, coefs = np.asarray(path.alphas), coefs[choose_target(target, len(coefs))]
    scales = getattr(path, "scales", None)
    coefs = coefs if scales is None else coefs * scales
    order = np.argsort(-alphas)
    alphas, coefs = alphas[order], coefs[order]
    used = coefs != 0
    entry = np.where(used.any(axis=0), used.argmax(axis=0), len(alphas))
    ranked = np.lexsort((-np.abs(coefs).max(axis=0), entry))
    named, others = ranked[:_MOST_NAMED].tolist(), ranked[_MOST_NAMED:]
    names = [column_name(j if path.feature_names is None else path.feature_names[j]) for j in named]

    ax = one_axes(ax)
    _alpha_axis(ax, alphas)
    marker = "o" * (len(alphas) < 10)
    lines = [ax.plot(alphas, coefs[:, j], marker=marker)[0] for j in named]
    faint = [np.column_stack([alphas, coefs[:, j]]) for j in others[entry[others] < len(alphas)]]
    if faint:
        ax.add_collection(LineCollection(faint, colors="#bbbbbb", linewidths=0.7, zorder=1))
        ax.autoscale_view()
    scale = ax.xaxis.get_transform()  # the legend gets a strip of its own
    left, right = scale.transform(np.array(ax.get_xlim()))
    ax.set_xlim(scale.inverted().transform(np.array([left, right + (right - left) / 3])).tolist())
    label(ax, "alpha", "coefficient" if scales is None else "standardised coefficient")
    legend(ax, lines, names, loc="upper right")
    return ax


def cv(model: Any, ax: Axes | None = None, *, target: int | None = None) -> Axes:
    """Draw the cross-validated error against alpha, with its standard error and the choice.

    Parameters
    ----------
    target : int, optional
        Which to draw, of several targets that have an alpha each.
    """
    fitted = result_with(model, "mse_path", "a fitted RidgeCV, LassoCV or ElasticNetCV")
    chosen = np.ravel(fitted.alpha)
    own, (count, folds) = choose_target(target, len(chosen)), fitted.mse_path.shape[-2:]
    alphas, means, halves = (
        np.broadcast_to(values, fitted.mse_mean.shape).reshape(len(chosen), -1, count)[own]
        for values in (fitted.alphas, fitted.mse_mean, fitted.mse_stderr)
    )
    names = [f"{'leave-one-out' if folds == 1 else f'{folds}-fold'} error ± its standard error"]
    if len(means) > 1:
        names = [f"l1_ratio {_figure(ratio)}" for ratio in fitted.parameters["l1_ratio"]]

    ax = one_axes(ax)
    _alpha_axis(ax, alphas)
    lines = []
    for curves in zip(alphas, means, halves, strict=True):
        grid, mean, half = np.array(curves)[:, np.argsort(curves[0])]
        lines += ax.plot(grid, mean, marker="o" * (len(grid) <= 30), markersize=3)
        shade = lines[-1].get_color()
        ax.fill_between(grid, mean - half, mean + half, color=shade, alpha=0.15, linewidth=0)
    lines.append(ax.axvline(chosen[own], color=GUIDE, linestyle="--", linewidth=1))
    if 0 < 50 * means.min() < means.max():
        ax.set_yscale("log")
    label(ax, "alpha", "mean squared error")
    legend(ax, lines, [*names, f"chosen alpha {chosen[own]:.3g}"], loc="upper left")
    return ax


def result_with(model: Any, field: str, wanted: str) -> FitResult:
    if not hasattr(model, "_result") or getattr(result := result_of(model), field) is None:
        raise ValueError(f"this {type(model).__name__} has no {field}_; pass {wanted}")
    return result


def _figure(value: Any) -> str:
    return value if isinstance(value, str) else f"{value:g}"


def _alpha_axis(ax: Axes, alphas: Floats) -> None:
    """Make the axis logarithmic, with room for an alpha of zero."""
    if alphas.min() > 0:
        ax.set_xscale("log")
    elif alphas.max() > 0:
        ax.set_xscale("symlog", linthresh=alphas[alphas > 0].min())
