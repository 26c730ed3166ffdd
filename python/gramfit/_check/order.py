"""Residuals that depend on their neighbours in the rows' order."""

from __future__ import annotations

import math

import numpy as np
from scipy import special

from .._data import Array, Floats
from .curves import Curve
from .report import Finding, Note, chance, named
from .sample import Sample
from .wording import Remedy

_SIGNIFICANCE = 0.003
#: A smaller correlation changes a standard error by under a sixth, whatever the columns.
_LEAST_CORRELATION = 0.15
_LEAST_DF = 10
#: Of the steps from row to row. The others may be where a group, sorted on its own, begins.
_SORTED_FRACTION = 0.85


def find(sample: Sample, curves: list[Curve], notes: list[Note]) -> list[Finding]:
    """Test the correlation of each residual with the next, once curves and spread are allowed for.

    This is Durbin and Watson's test, with the mean and variance that it has for these columns.
    """
    follows = np.diff(sample.rows[: sample.kept]) == 1
    if sample.is_exact or min(sample.df_resid, int(follows.sum())) < _LEAST_DF:
        return []
    errors = (sample.residuals / sample.spread)[: sample.kept] / sample.sigma
    basis = sample.basis[: sample.kept]
    products = errors[:-1] * errors[1:] * follows
    # A fit makes residuals correlated by itself: within a level of two rows, they are opposites.
    induced = -np.einsum("ij,ij->i", basis[:-1], basis[1:]) * follows
    size = max(float((errors[:-1] ** 2 + errors[1:] ** 2) @ follows) / 2, 1e-9)
    correlation, expected = float(products.sum()) / size, float(induced.sum()) / size
    if abs(correlation - expected) < _LEAST_CORRELATION:
        return []

    # Volatility clustering raises the statistic's variance, even without correlation.
    plain = _variance(basis, follows, sample.df_resid)
    shared_width = float(products @ products) / size**2 * np.count_nonzero(follows)
    widening = max(shared_width / (1 + 2 * correlation**2), 1)
    score = (correlation - expected) * size / math.sqrt(plain * widening)
    if (pvalue := 2 * float(special.ndtr(-abs(score)))) >= _SIGNIFICANCE:
        return []
    if score > 0 and (key := _sort_key(sample, curves, errors, follows)):
        notes.append(
            Note(
                f"The rows are sorted by {key}, which is enough to make neighbouring residuals "
                "alike. Whether they also depend on each other could not be tested."
            )
        )
        return []
    return [_describe(correlation, expected, pvalue)]


def _variance(basis: Floats, follows: Array, df_resid: int) -> float:
    """Return the variance of the sum of neighbours' products, for independent normal errors."""
    shifted = np.zeros_like(basis)
    shifted[:-1] = basis[1:] * follows[:, None] / 2
    shifted[1:] += basis[:-1] * follows[:, None] / 2
    within = basis.T @ shifted
    squares = np.count_nonzero(follows) / 2 - 2 * np.sum(shifted**2) + np.sum(within**2)
    return max(
        2 * float(squares - np.trace(within) ** 2 / df_resid) * df_resid / (df_resid + 2), 1e-3
    )


def _sort_key(sample: Sample, curves: list[Curve], errors: Floats, follows: Array) -> str | None:
    """Return what the rows are sorted by, if that alone could have made neighbours alike.

    A series with a trend is in order too. But sorting leaves all else to jump about from row to
    row, where a series wanders.
    """
    y = sample.y[: sample.kept]
    if (steps := _sorted_steps(y, follows)) is not None:
        if not _is_persistent(sample.fitted[: sample.kept], steps):
            return "the target"
    elif _ties_are_together(y):
        return "the target"
    curved = {j for curve in curves for j in curve.features or range(sample.x.shape[1])}
    for j in sorted(curved):
        steps = _sorted_steps(sample.x[: sample.kept, j], follows)
        if steps is not None and not sample.indicators[j] and not _is_persistent(errors, follows):
            return f"the curved {named(sample.schema, [j])}"
    return None


def _sorted_steps(values: Floats, follows: Array) -> Array | None:
    """Mark the steps that go the way in which values are sorted, if they are."""
    steps = np.diff(values) * follows
    up, down = steps > 0, steps < 0
    most = max(up, down, key=np.count_nonzero)
    return most if np.count_nonzero(most) >= _SORTED_FRACTION * np.count_nonzero(steps) else None


def _ties_are_together(y: Floats) -> bool:
    """Tell whether many rows share one value, such as zero, and were all put at one end."""
    for ordered in (y, y[::-1]):
        count = np.count_nonzero(ordered == ordered[0])
        if count >= len(y) / 5 and np.all(ordered[:count] == ordered[0]):
            return True
    return False


def _is_persistent(values: Floats, steps: Array) -> bool:
    """A variance-ratio test: whether changes over two rows exceed those over one, unlike noise."""
    changes = np.diff(values) / max(float(np.ptp(values)), 1e-300)
    both = steps[:-1] & steps[1:]
    first, second = changes[:-1][both], changes[1:][both]
    one = (first**2 + second**2) / 2
    gains = (first + second) ** 2 - one
    return bool(gains.sum() > max(2.5 * np.linalg.norm(gains), _LEAST_CORRELATION * one.sum()))


def _describe(correlation: float, expected: float, pvalue: float) -> Finding:
    usual = f", where independent errors would give {expected:.2f}" * (abs(expected) >= 0.1)
    return Finding(
        kind="autocorrelated",
        statement="The residuals depend on their neighbours in the rows' order: the correlation of "
        f"each with the next is {correlation:.2f}{usual} ({chance(pvalue)}). Standard errors and "
        "p-values that take the rows as independent, this report's included, cannot be trusted.",
        remedies=[Remedy("clustered_errors"), Remedy("difference")],
        evidence={"correlation": correlation, "expected": expected, "pvalue": pvalue},
    )
