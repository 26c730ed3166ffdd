"""Unequal variances: the columns along which the residuals fan out."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import special

from .._data import Floats
from .report import Finding, chance, labels, named
from .sample import Bins, Sample
from .terms import of_target
from .wording import Remedy

_SIGNIFICANCE = 0.003
#: Of the widest bin's typical residual to the narrowest's. Less hardly moves a standard error.
_LEAST_RATIO = 1.5
_LEAST_BIN = 8
_MOST_DRIVERS = 4


class _Trends(NamedTuple):
    """How the residuals' size varies over the bins of each column, and of the fitted values."""

    pvalue: Floats
    #: The chi-squared that the bins explain, less what chance would.
    strength: Floats
    ratio: Floats
    #: The fraction of that which a steady rise explains; negative for a fall.
    steadiness: Floats


def find(sample: Sample) -> list[Finding]:
    """Find what the residuals' spread depends on, and model it in the sample."""
    if sample.is_exact or sample.df_resid < 2 * _LEAST_BIN:
        return []
    p, fitted = sample.x.shape[1], sample.fitted
    fitted_bins = Bins(fitted[: sample.kept, None])
    first = trends = _trends(sample, fitted_bins)
    drivers: list[int] = []
    terms = [np.ones(len(fitted))]
    while len(drivers) < _MOST_DRIVERS and (driver := _strongest(trends, drivers)) is not None:
        drivers.append(driver)
        terms += _hinge_terms(fitted if driver == p else sample.x[:, driver], sample.drawn)
        _fit_spread(sample, np.array(terms).T)
        trends = _trends(sample, fitted_bins)
    return [_describe(sample, drivers, first)] if drivers else []


def _trends(sample: Sample, fitted_bins: Bins) -> _Trends:
    z = np.clip(sample.standardised()[: sample.kept], -3, 3)
    sizes = np.abs(z)
    # Im's correction of Glejser's test, which skewed errors would otherwise upset.
    corrected = sizes - np.mean(np.sign(z)) * z
    useful = sample.informative().astype(float)
    counts, totals, sums = (
        np.vstack([sample.bins.sums(values), fitted_bins.sums(values)])
        for values in (useful, sizes * useful, corrected * useful)
    )
    full = counts >= _LEAST_BIN
    counts = counts * full
    total = np.maximum(counts.sum(axis=1, keepdims=True), 1)
    sums = sums * full
    sums = (sums - counts * sums.sum(axis=1, keepdims=True) / total) / max(corrected.std(), 1e-9)

    # A steady trend, a trend with one turn, and any pattern at all.
    scores = special.ndtri(np.clip((counts.cumsum(axis=1) - counts / 2) / total, 1e-6, 1 - 1e-6))
    line = _unit(scores, counts, [np.ones_like(counts) / np.sqrt(total)])
    turn = _unit(np.abs(scores), counts, [np.ones_like(counts) / np.sqrt(total), line])
    slope, bend = np.sum(line * sums, axis=1), np.sum(turn * sums, axis=1)
    overall = np.sum(sums**2 / np.maximum(counts, 1), axis=1)
    df = np.maximum(full.sum(axis=1) - 1, 1)
    tests = ((1, slope**2, 0.5), (2, slope**2 + bend**2, 0.4), (df, overall, 0.1))
    pvalue = np.min([special.chdtrc(df, value) / part for df, value, part in tests], axis=0)

    means = totals / np.maximum(counts, 1)
    ratio = np.max(means * full, axis=1) / np.maximum(
        np.where(full, means, np.inf).min(axis=1), 1e-9
    )
    strength = (slope**2 + bend**2 + overall - df) / 2
    return _Trends(pvalue, strength, ratio, slope * np.abs(slope) / np.maximum(overall, 1e-9))


def _unit(values: Floats, counts: Floats, earlier: list[Floats]) -> Floats:
    """Return a contrast of each row's bins that is orthonormal to earlier ones, or zero."""
    for other in earlier:
        values = values - other * np.sum(counts * values * other, axis=1, keepdims=True)
    length = np.sqrt(np.sum(counts * values**2, axis=1, keepdims=True))
    return values / np.where(length > 1e-6, length, np.inf)


def _significant(trends: _Trends) -> list[int]:
    """Return the trends that are too strong for chance and matter, with the strongest first."""
    real = (trends.pvalue < _SIGNIFICANCE / len(trends.pvalue)) & (trends.ratio >= _LEAST_RATIO)
    return [j for j in np.argsort(-trends.strength, kind="stable").tolist() if real[j]]


def _strongest(trends: _Trends, taken: list[int]) -> int | None:
    significant = [j for j in _significant(trends) if j not in taken]
    fitted = len(trends.pvalue) - 1
    # The fitted values follow a dominant column, which is the plainer account.
    if significant[1:] and significant[0] == fitted:
        return (
            fitted
            if trends.strength[fitted] > 1.25 * trends.strength[significant[1]]
            else significant[1]
        )
    return significant[0] if significant else None


def _hinge_terms(x: Floats, drawn: int) -> list[Floats]:
    """Return terms for a broken line in the normal scores of x, which no skew can stretch."""
    values, counts = np.unique(x[:drawn], return_counts=True)
    scores = np.interp(x, values, special.ndtri((counts.cumsum() - counts / 2) / drawn))
    knots = (-1, 0, 1) if drawn < 2000 else (-2, -1, -0.3, 0, 0.3, 1, 2)
    return [scores, *(np.maximum(scores - knot, 0) for knot in knots)]


def _fit_spread(sample: Sample, terms: Floats) -> None:
    """Fit the logarithm of the residuals' size, by scoring steps that no outlier can dominate."""
    sample.spread = np.ones(len(terms))
    sizes, drawn = np.abs(sample.standardised()[: sample.drawn]), terms[: sample.drawn]
    inverse = np.linalg.pinv(drawn.T @ drawn, 1e-10, hermitian=True)
    coef = np.zeros(terms.shape[1])
    for _ in range(12):
        coef += inverse @ (drawn.T @ (np.minimum(sizes / np.exp(drawn @ coef), 4) - 1))
    spread = np.exp(terms @ coef)
    # Where the noise all but vanishes, the fit's own error takes over.
    floor = np.sqrt(np.minimum(sample.leverage, 1) * np.mean(spread[: sample.kept] ** 2))
    spread = np.maximum(spread, floor)
    sample.spread = spread / np.sqrt(np.mean(spread[: sample.kept] ** 2))
    sample.refined = True


def _describe(sample: Sample, drivers: list[int], trends: _Trends) -> Finding:
    p, lead = sample.x.shape[1], drivers[0]
    features = [j for j in drivers if j != p]
    if lead == p:
        features = [j for j in dict.fromkeys(_significant(trends) + features) if j != p]
    steadiness = trends.steadiness[lead]
    verb = "grows" if steadiness > 0.6 else "shrinks" if steadiness < -0.6 else "changes"
    subject = "the fitted values" if lead == p else named(sample.schema, [lead])
    others = [j for j in features if j != lead]
    also = f" It also changes with {named(sample.schema, others)}." if others else ""
    remedies = [Remedy("robust_errors"), Remedy("weights")]
    if (lead == p or p == 1) and trends.steadiness[p] > 0.6 and sample.y.min() > 0:
        remedies.append(Remedy("try_target", term=of_target(sample.schema, "log")))
    pvalue, ratio = float(trends.pvalue[lead]), float(trends.ratio[lead])
    return Finding(
        kind="heteroscedastic",
        columns=labels(sample.schema, features),
        statement=f"The residuals' spread {verb} with {subject}: it is {ratio:.3g} times as wide "
        f"in one part of the range as in another ({chance(pvalue)}).{also} That does not bias "
        "the coefficients, but their usual standard errors and intervals are wrong.",
        remedies=remedies,
        evidence={"ratio": ratio, "pvalue": pvalue, "with_fitted_values": p in drivers},
    )
