"""Residuals that are not normal."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from .._data import Array, Floats
from .._data.dataset import Dataset
from .report import Finding, Note, chance, target_name
from .sample import Sample
from .terms import of_target
from .wording import Remedy

#: Two-sided levels. Heavy tails get the most, since they are common and the hardest to see.
_SKEW_LEVEL, _HEAVY_LEVEL, _LIGHT_LEVEL = 0.003, 0.015, 0.004
_LEAST_DF = 20
_LEAST_SKEW = 0.5
#: Geary's ratio of the mean deviation to the standard one. Student's t with 6 degrees of freedom
#: is 0.05 below the normal's, and the uniform 0.07 above.
_NORMAL_RATIO = math.sqrt(2 / math.pi)
_LEAST_DEPARTURE = 0.035
#: Residuals this many times the next largest are not part of the distribution's tail.
_GAP = 1.8
#: No transform spreads out so large a fraction of equal values.
_PILE = 0.2


class _Shape(NamedTuple):
    skewness: float
    ratio: float
    skew_pvalue: float
    ratio_pvalue: float

    @classmethod
    def of(cls, values: Floats) -> _Shape:
        n, z = len(values), z_scores(values)
        skewness, ratio = float(np.mean(z * z * z)), float(np.mean(np.abs(z)))
        departure = (ratio - _NORMAL_RATIO - 0.2 / n) / math.sqrt((1 - 3 / math.pi) / n)
        scores = (_skew_score(skewness, n), departure)
        return cls(skewness, ratio, *(2 * float(special.ndtr(-abs(score))) for score in scores))

    @property
    def skewed(self) -> bool:
        return self.skew_pvalue < _SKEW_LEVEL and abs(self.skewness) >= _LEAST_SKEW

    @property
    def oddly_tailed(self) -> bool:
        level = _HEAVY_LEVEL if self.ratio < _NORMAL_RATIO else _LIGHT_LEVEL
        return self.ratio_pvalue < level and abs(self.ratio - _NORMAL_RATIO) >= _LEAST_DEPARTURE


def z_scores(values: Floats) -> Floats:
    """Return values with a mean of zero and a deviation of one."""
    return (values - float(values.mean())) / max(float(values.std()), 1e-300)


def _skew_score(skewness: float, n: int) -> float:
    """Return D'Agostino's transform, which is standard normal for normal data."""
    y = skewness * math.sqrt((n + 1) * (n + 3) / (6 * (n - 2)))
    kurtosis = 3 * (n * n + 27 * n - 70) * (n + 1) * (n + 3)
    kurtosis_of_y = kurtosis / ((n - 2) * (n + 5) * (n + 7) * (n + 9))
    w2 = math.sqrt(2 * (kurtosis_of_y - 1)) - 1
    return math.asinh(y * math.sqrt((w2 - 1) / 2)) / math.sqrt(math.log(w2) / 2)


def isolated(z: Floats, limit: float) -> Array:
    """Mark the residuals beyond a limit that a clear gap parts from the rest."""
    sizes = np.abs(z)
    top = np.append(-np.sort(-sizes[sizes > limit]), sizes[sizes <= limit].max(initial=0))
    gaps = np.flatnonzero(top[:-1] >= _GAP * top[1:])
    return sizes >= (top[gaps[-1]] if len(gaps) else np.inf)


def _bulk(sample: Sample, with_tail: int) -> _Shape | None:
    """Measure the residuals that are within the outliers' limit, and a few more, clipped to it."""
    if sample.is_exact or sample.df_resid < _LEAST_DF:
        return None
    z = sample.standardised()[: sample.drawn]
    usable = ~isolated(z, sample.limit)
    usable[: sample.kept] &= sample.informative()
    beyond = np.abs(z) > sample.limit
    tail = z[usable & beyond & (sample.leverage[: sample.drawn] < 0.5)][:with_tail]
    return _Shape.of(np.append(z[usable & ~beyond], np.sign(tail) * sample.limit))


def has_long_tail(sample: Sample) -> bool:
    """Tell whether the ordinary residuals' shape leads one to expect some large ones."""
    shape = _bulk(sample, 0)
    return bool(shape and (shape.skewed or (shape.oddly_tailed and shape.ratio < _NORMAL_RATIO)))


def find(sample: Sample, notes: list[Note]) -> list[Finding]:
    """Judge the shape of the residuals."""
    if sample.df_resid < _LEAST_DF:
        notes.append(Note("There are too few rows to judge the residuals' spread and shape well."))
    # A small sample's tail is in its last few rows.
    shape = _bulk(sample, 3)
    if shape is None or not (shape.skewed or shape.oddly_tailed):
        return []
    heavy, robust = shape.ratio < _NORMAL_RATIO, False
    # The model of an uneven spread is rough, and what it misses makes the tails look heavier.
    if heavy and not shape.skewed and np.ptp(sample.spread) and shape.ratio_pvalue > 1e-4:
        return []
    if shape.skewed and not (shape.oddly_tailed and heavy and abs(shape.skewness) < 1):
        pvalue = shape.skew_pvalue
        side = "right" if shape.skewness > 0 else "left"
        problem = f"are skewed to the {side} (skewness {shape.skewness:.2g}, {chance(pvalue)})"
        remedy = Remedy("find_column")
        least = sample.y[: sample.drawn].min()
        if (piled := np.mean(sample.y[: sample.drawn] == least)) >= _PILE:
            problem += f", and {piled:.0%} of the target sits at its least value"
            remedy = Remedy("robust_errors")
        elif shape.skewness > 0 and sample.y.min() > 0:
            remedy = Remedy("try_target", term=of_target(sample.schema, "log"))
    else:
        pvalue = shape.ratio_pvalue
        problem = (
            f"have {'heavier' if heavy else 'lighter'} tails than a normal distribution (their "
            f"mean size is {shape.ratio:.2f} of their deviation, not 0.80; {chance(pvalue)})"
        )
        remedy = Remedy("review_residuals" if heavy else "find_column")
        robust = heavy
    return [
        Finding(
            kind="nonnormal",
            statement=f"The residuals {problem}. Prediction intervals will be wrong, and so will "
            "tests on few rows.",
            remedies=[remedy] + [Remedy("robust_fit")] * bool(robust),
            evidence={"skewness": shape.skewness, "geary_ratio": shape.ratio, "pvalue": pvalue},
        )
    ]


def is_mostly_one_value(sample: Sample) -> bool:
    """Tell whether half of the target or more is the same."""
    y = sample.y[: sample.drawn]
    return bool(2 * np.unique(y, return_counts=True)[1].max() >= len(y))


def two_valued_target(data: Dataset) -> list[Finding]:
    """Report a target of two values, for which the other tests of residuals would only mislead."""
    y = np.ravel(np.asarray(data.y))
    y = y if data.weights is None else y[data.weights > 0]
    if len(np.unique(y[:100])) > 2:
        return []
    values, counts = np.unique(y, return_counts=True)
    if len(values) != 2 or counts.min() < 3:  # a row or two that differ are outliers
        return []
    return [
        Finding(
            kind="nonnormal",
            statement=f"The target {target_name(data.x.schema)!r} takes only two values, so this "
            "is a linear probability model: its predictions may pass those values, and its usual "
            "standard errors are wrong. The residuals' patterns were not judged further.",
            remedies=[Remedy("robust_errors")],
            evidence={"values": values.astype(float).tolist(), "counts": counts.tolist()},
        )
    ]
