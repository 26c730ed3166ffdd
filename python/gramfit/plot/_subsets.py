"""How a subset's size was chosen."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from .._results.robust_subsets import CRITERIA
from ._canvas import GUIDE, label, legend, one_axes
from ._observed import choose_target
from ._search import result_with


def subsets(model: Any, ax: Axes | None = None, *, target: int | None = None) -> Axes:
    """Draw a `BestSubset`'s criterion against the size, with the choice.

    Parameters
    ----------
    target : int, optional
        Which of several targets to draw.
    """
    fitted = result_with(model, "criterion_path", "a fitted BestSubset")
    own = choose_target(target, fitted.n_targets)
    size, values = fitted.of_target("size", own), np.atleast_2d(fitted.criterion_path)[own]
    ax = one_axes(ax)
    ax.plot(values, marker="o" * (len(values) <= 50), markersize=3)
    choice = ax.axvline(size, color=GUIDE, linestyle="--", linewidth=1)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    label(ax, "coefficients", CRITERIA[fitted.parameters["criterion"]])
    legend(ax, [choice], [f"chosen size {size}"], loc="best")
    return ax
