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
_LEAST_UNITS = 5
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
    shared = np.einsum("ij,ij->i", basis[:-1], basis[1:])
    induced = -(shared + (sample.levels.between_neighbours() if sample.levels else 0)) * follows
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
    return [_describe(correlation, expected, pvalue, _units(sample))]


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
        x = sample.x[: sample.kept, j]
        if sample.indicators[j] or (steps := _sorted_steps(x, follows)) is None:
            continue
        if not _is_persistent(errors, follows) and _is_misfit(errors, x, follows):
            restarts = np.any(follows & ~steps & (np.diff(x) != 0))
            return f"the curved {named(sample.schema, [j])}{' within groups' * bool(restarts)}"
    return None


def _is_misfit(errors: Floats, x: Floats, follows: Array) -> bool:
    """Tell whether rows that are near in x are alike, even where they are not neighbours."""
    shuffled = np.random.default_rng(0).permutation(len(x))
    by_x = errors[shuffled[np.argsort(x[shuffled], kind="stable")]]
    return bool(np.mean(by_x[:-1] * by_x[1:]) > np.mean((errors[:-1] * errors[1:])[follows]) / 2)


def _units(sample: Sample) -> list[str | int]:
    """Return the category that looks like a panel's units: many levels, each in one run of rows."""
    for span in sorted(
        sample.schema.plain_spans().values(), key=lambda span: span.start - span.stop
    ):
        levels = sample.x[: sample.kept, span] @ np.arange(1, span.stop - span.start + 1)
        if sample.absorbed and span.start == sample.absorbed.span.start:
            levels = sample.absorbed.codes[sample.rows[: sample.kept]].astype(float)
        if _LEAST_UNITS <= len(np.unique(levels)) == np.count_nonzero(np.diff(levels)) + 1:
            return [sample.schema.indicator_of(span.start) or span.start]
    return []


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


def _describe(
    correlation: float, expected: float, pvalue: float, units: list[str | int]
) -> Finding:
    usual = f", where independent errors would give {expected:.2f}" * (abs(expected) >= 0.1)
    return Finding(
        kind="autocorrelated",
        statement="The residuals depend on their neighbours in the rows' order: the correlation of "
        f"each with the next is {correlation:.2f}{usual} ({chance(pvalue)}). Standard errors and "
        "p-values that take the rows as independent, this report's included, cannot be trusted.",
        remedies=[
            Remedy("cluster_by" if units else "clustered_errors", units),
            Remedy("difference"),
        ],
        evidence={"correlation": correlation, "expected": expected, "pvalue": pvalue},
    )
