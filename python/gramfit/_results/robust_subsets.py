"""What the summaries of robust fits and of subsets say, and what those fits refuse."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._output.layout import figure, listed
from ..exceptions import InputError
from .result import FitResult

CRITERIA = {
    "bic": "BIC",
    "aic": "AIC",
    "adjusted_r2": "adjusted R²",
    "cv": "cross-validated error",
}
_MOST_NAMED = 5


def refusal(fit: FitResult, wanted: str) -> InputError | None:
    """Return why a robust fit or a subset has no intervals, and no errors from data."""
    if fit.scale is not None:
        reason = f"RobustRegression offers no {wanted}: it has only Huber's H1 standard errors"
        return InputError(reason, "Take those from its plain summary, or fit by least squares")
    if fit.subsets is not None:
        reason = f"BestSubset chose its columns on this data, so its {wanted} would be invalid"
        return InputError(reason, "Fit those columns to new rows by least squares")
    return None


def robust_title(fit: FitResult) -> str:
    threshold = fit.parameters["threshold"]
    at = "" if threshold is None else f" at {float(threshold):g}"
    return f"Robust regression ({fit.parameters['loss']}{at})"


def robust_figures(fit: FitResult, target: int) -> dict[str, Any]:
    """Return the fields that a robust fit adds to a summary."""
    rows = []
    if fit.weights is not None:
        weights = np.atleast_2d(fit.weights)[target]
        low = np.flatnonzero(weights < 0.5)
        rows = low[np.argsort(weights[low], kind="stable")].tolist()
    return {"downweighted": rows, "n_downweighted": int(fit.of_target("n_downweighted", target))}


def robust_notes(fit: FitResult, target: int, rows: list[int]) -> Iterator[str]:
    if fit.of_target("scale", target) == 0:
        yield (
            "At least half of the rows are fitted exactly, so the scale is zero, the other rows "
            "have no weight, and there are no standard errors."
        )
    if rows:
        weights = np.atleast_2d(fit.weights)[target]
        least = [f"{row} ({figure(weights[row], 2)})" for row in rows[:_MOST_NAMED]]
        yield f"The rows of least weight, counting from 0: {listed(least)}."
    yield "R² and RSS count every row in full, including those that were weighted down."


def subset_title(fit: FitResult) -> str:
    method = fit.parameters["method"]
    kind = f"{method.capitalize()} selection" if method.endswith("ward") else "Best subset"
    return f"{kind} by {CRITERIA[fit.parameters['criterion']]}"


def subset_notes(fit: FitResult, target: int) -> Iterator[str]:
    yield (
        "The columns were chosen on this data, so standard errors and tests are not valid, and R² "
        "is too high."
    )
    largest = fit.rss_path.shape[-1] - 1
    sizes = f"each size up to {largest:,}"
    if fit.of_target("proved_best", target):
        yield f"The subset of {sizes} was proved to have the least RSS."
    else:
        yield f"The subsets of {sizes} are the best that were found, but were not proved best."
    rss = np.atleast_2d(fit.rss_path)[target]
    if fit.parameters["criterion"] != "cv" and fit.n_rows < 2 * fit.schema.n_features:
        yield "With so few rows for each column, this criterion keeps too many. Cross-validate."
    # By RSS and not by size, since a category may have had no room to enter.
    elif largest < fit.schema.n_features and rss[fit.of_target("size", target)] == rss[-1] > 0:
        yield "The largest subset that was allowed did best, so a larger one may do better."
