"""Curvature: the terms that a straight fit lacks.

A quick screen picks a few columns. Each is then tried with a set of transforms, as added terms
of the whole model, and the best joins the model before the search goes on.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from .._data import Floats
from .report import Note, named
from .sample import Sample

_SIGNIFICANCE = 0.002
#: Of the residual sum of squares: a curve that explains less does not matter.
_LEAST_FRACTION = 0.01
_MOST_CURVES = 12
_LEAST_LEVEL = 9
#: A transform that explains this much of a curve is the advice to give.
_MOST_OF_A_CURVE = 0.85


class Curve(NamedTuple):
    """Terms that the model might gain."""

    #: One column, two for a product, or none for a bend in y, whose `transform` is y's.
    features: tuple[int, ...]
    transform: str | None
    #: Orthonormal parts of the terms that the model does not explain, and their coefficients.
    directions: Floats
    effects: Floats
    fraction: float
    #: Twice the gain in log-likelihood, less a penalty for each term.
    score: float
    pvalue: float = math.nan


def search(sample: Sample, notes: list[Note]) -> list[Curve]:
    """Find the curves, and add them to the sample's model."""
    if sample.is_exact:
        start = "Outliers aside, the" if len(sample.suspects) else "The"
        notes.append(
            Note(f"{start} fit is exact to within rounding, which leaves no noise to judge.")
        )
        effects = np.abs(sample.coef) * sample.deviation
        if (
            len(effects) > 1
            and np.count_nonzero(effects > 1e-6 * effects.max()) == 1
            and sample.y.std()
        ):
            only = named(sample.schema, [int(effects.argmax())])
            notes.append(
                Note(f"The target follows from {only} alone. If that is a copy of it, drop it.")
            )
        return []
    trial, screen = copy.copy(sample), _Screen(sample)
    curves: list[Curve] = []
    while len(curves) < _MOST_CURVES and (curve := _next_curve(trial, screen)):
        curves.append(curve)
        trial.extend(curve.directions)
    # Curves in several columns can mimic one curve in y, and the reverse, so compare scores.
    to_beat = sum(curve.score for curve in curves) + _term_penalty(sample) if curves else -math.inf
    if (overall := _curve_in_y(sample)) and overall.score > to_beat:
        curves = [overall._replace(transform=_linearising_transform(sample, overall.fraction))]
    for curve in curves:
        sample.extend(curve.directions)
        sample.curved += curve.features if len(curve.features) == 1 else []
    if len(curves) == _MOST_CURVES:
        notes.append(
            Note(f"The search stopped at {_MOST_CURVES} curves; add them, and check again.")
        )
    return curves


def confirmed(sample: Sample, curves: list[Curve]) -> list[Curve]:
    """Return one curve for each column or pair, if it stands now that the spread is known."""
    if not curves:
        return []
    shifts, covariance = sample.reweighted(sum(len(curve.effects) for curve in curves))
    distinct: dict[tuple[int, ...], Curve] = {}
    first = 0
    for curve in curves:
        own = slice(first, first := first + len(curve.effects))
        pvalue = _wald_pvalue(sample, curve.effects + shifts[own], covariance[own, own])
        if pvalue >= _level(sample, curve):
            continue
        if earlier := distinct.get(curve.features):  # one transform left some of the curve
            fraction = 1 - (1 - earlier.fraction) * (1 - curve.fraction)
            enough = earlier.fraction >= _MOST_OF_A_CURVE * fraction
            curve = earlier if enough else earlier._replace(transform="spline", fraction=fraction)
        distinct[curve.features] = curve
    return list(distinct.values())


class _Screen:
    """Rough fractions of the RSS that bins, squares and products of the columns would explain."""

    def __init__(self, sample: Sample) -> None:
        # Single precision is enough to rank them.
        x, scales = (
            sample.x[: sample.kept],
            np.where(sample.deviation > 0, sample.deviation, np.inf),
        )
        # An indicator has no curve, and one of a few rows cannot prove an interaction.
        usable = ~sample.indicators | (sample.deviation**2 * sample.kept >= _LEAST_LEVEL)
        usable[sample.derived] = False
        self._features = np.flatnonzero(usable)
        if not usable.all():
            x, scales = x[:, usable], scales[usable]
        self._z = z = np.empty_like(x, dtype="f4")
        np.divide(x - x.mean(axis=0), scales, out=z, casting="same_kind")
        squares = z * z
        variances = squares.T @ squares - (z.T @ z) ** 2 / len(z)
        self._variances = np.where(variances > 1e-4 * len(z), variances, np.inf)

    def candidates(self, sample: Sample) -> list[tuple[int, ...]]:
        errors = (sample.residuals * sample.root_weights)[: sample.kept]
        errors /= np.linalg.norm(errors)
        counts = sample.bins.counts
        occupied = np.count_nonzero(counts, axis=1)
        binned = np.sum(sample.bins.sums(errors) ** 2 / np.maximum(counts, 1), axis=1)
        binned = np.where(occupied > 2, binned - (occupied - 2) / sample.kept, 0)
        binned[sample.derived] = 0
        products = ((self._z.T * errors.astype("f4")) @ self._z) ** 2 / self._variances
        squared = self._features[_largest(np.diag(products), 3)].tolist()
        pairs = [
            tuple(self._features[list(divmod(place, len(products)))].tolist())
            for place in _largest(np.triu(products, 1).ravel(), 2)
        ]
        singles = dict.fromkeys(_largest(binned, 3) + squared)
        return [*((j,) for j in singles if not sample.indicators[j]), *pairs]


def _largest(fractions: Floats, count: int) -> list[int]:
    """Return where the few largest fractions are, if they are near the best and could matter."""
    places = np.flatnonzero(fractions > max(_LEAST_FRACTION / 4, fractions.max(initial=0) / 4))
    return [int(place) for place in places[np.argsort(-fractions[places])[:count]]]


def _next_curve(sample: Sample, screen: _Screen) -> Curve | None:
    if sample.is_exact:
        return None
    curves: list[Curve] = []
    for features in screen.candidates(sample):
        x = sample.x[:, features]
        if len(features) == 1:
            curves += _try(sample, features, _transforms(x[:, 0], sample.kept))
        else:
            product = np.prod(x - x[: sample.kept].mean(axis=0), axis=1)
            curves += _try(sample, features, [("product", [product])])
    best = _best_significant(sample, curves)
    if best is None or best.transform != "spline":
        return best
    # The model gains the spline, but a user would sooner add one term that does nearly as well.
    single = (c for c in curves if c.features == best.features and len(c.effects) == 1)
    plain = max(single, key=lambda curve: curve.fraction, default=best)
    enough = plain.fraction >= _MOST_OF_A_CURVE * best.fraction
    return best._replace(transform=plain.transform) if enough else best


def _curve_in_y(sample: Sample) -> Curve | None:
    """Look for a curve in the fitted values, which no one column accounts for."""
    if np.count_nonzero(sample.deviation) < 2:
        return None
    return _best_significant(
        sample, list(_try(sample, (), _transforms(sample.fitted, sample.kept)))
    )


def _transforms(x: Floats, kept: int) -> list[tuple[str, list[Floats]]]:
    """Return each transform that suits these values, with its terms."""
    centre, deviation = x[:kept].mean(), x[:kept].std()
    if deviation == 0:
        return []
    z = (x - centre) / deviation
    least, most = x.min(), x.max()
    square = z * z
    transforms = [("square", [square]), ("cubic", [square, square * z])]
    # Far from zero, these are so nearly straight that a square says the same.
    if 0 <= least < most / 2:
        transforms.append(("sqrt", [np.sqrt(x)]))
        transforms += [("log", [np.log(x)])] if least > 0 else [("log1p", [np.log1p(x)])]
        transforms += [("reciprocal", [least / x])] if least > 0 else []
    if least < 0 < most:
        transforms.append(("abs", [np.abs(x)]))
    if 2 < most - least < 40 and most < 100:
        transforms.append(("exp", [np.exp(x - most)]))
    ordered = np.sort(z[:kept])
    for count in (5, 10):
        knots = np.unique(ordered[(np.linspace(0.02, 0.98, count) * kept).astype(int)])
        if len(knots) > 3 and kept >= 10 * count:
            transforms.append(("spline", _natural_spline(z, knots)))
    return transforms


def _natural_spline(z: Floats, knots: Floats) -> list[Floats]:
    """Return the curved terms of a cubic spline that is straight beyond its end knots."""
    ramps = np.maximum(z - knots[:, None], 0)
    cubes = ramps * ramps * ramps
    slopes = (cubes[:-1] - cubes[-1]) / (knots[-1] - knots[:-1, None])
    return list(slopes[:-1] - slopes[-1])


def _term_penalty(sample: Sample) -> float:
    """Return what a term must gain: BIC's log(n), or half of the least gain that matters."""
    return max(math.log(sample.kept), sample.kept * _LEAST_FRACTION / 2)


def _try(
    sample: Sample, features: tuple[int, ...], transforms: list[tuple[str, list[Floats]]]
) -> Iterator[Curve]:
    """Yield those of the transforms that would explain enough to matter."""
    if not transforms:
        return
    kept, errors = sample.kept, sample.residuals[: sample.kept]
    terms = np.array([term for _, own in transforms for term in own]).T
    terms /= np.maximum(np.abs(terms[:kept]).max(axis=0), 1e-300)
    parts = sample.unexplained(terms)
    floor = 1e-14 * np.sum(sample.root_weights[:kept] ** 2)
    products, overlaps = parts[:kept].T @ parts[:kept], parts[:kept].T @ errors
    first = 0
    for transform, own in transforms:
        span = slice(first, first := first + len(own))
        values, vectors = np.linalg.eigh(products[span, span])
        new = values > max(floor, 1e-11 * values[-1])  # the model may hold some terms already
        rotation, count = vectors[:, new] / np.sqrt(values[new]), int(new.sum())
        effects = overlaps[span] @ rotation
        fraction = min(float(effects @ effects / (errors @ errors)), 1 - 1e-15)
        if fraction >= _LEAST_FRACTION and sample.df_resid - count >= 3:
            # A product is one of very many, so it must gain more.
            penalties = count + (len(features) == 2)
            score = -kept * math.log1p(-fraction) - penalties * _term_penalty(sample)
            yield Curve(features, transform, parts[:, span] @ rotation, effects, fraction, score)


def _level(sample: Sample, curve: Curve) -> float:
    p = sample.x.shape[1]
    # About how many independent tries stand behind a curve of no, one or two columns.
    return _SIGNIFICANCE / (12, 4 * p, p * (p - 1))[len(curve.features)]


def _best_significant(sample: Sample, curves: list[Curve]) -> Curve | None:
    """Return the best curve that passes the F test and also HC3's, which allows any spread."""
    for curve in sorted(curves, key=lambda curve: -curve.score):
        directions, count = curve.directions[: sample.kept], len(curve.effects)
        df_resid = sample.df_resid - count
        f = curve.fraction / (1 - curve.fraction) * df_resid / count
        if (pvalue := float(special.fdtrc(count, df_resid, f))) >= _level(sample, curve):
            continue
        errors = sample.residuals[: sample.kept] - directions @ curve.effects
        leverage = sample.leverage[: sample.kept] + np.sum(directions**2, axis=1)
        scores = directions.T * errors / np.maximum(1 - leverage, 1e-6)
        robust = _wald_pvalue(sample, curve.effects, scores @ scores.T)
        if robust < _level(sample, curve):
            return curve._replace(pvalue=max(pvalue, robust))
    return None


def _wald_pvalue(sample: Sample, effects: Floats, covariance: Floats) -> float:
    count = len(effects)
    floor = 1e-15 * (effects @ effects) * np.eye(count)  # an exact curve has no variance
    f = effects @ np.linalg.solve(covariance + floor, effects) / count
    return float(special.fdtrc(count, sample.df_resid, f))


def _linearising_transform(sample: Sample, fraction: float) -> str | None:
    """Return the transform of y that leaves the least curve, if it removes most of it."""
    best, least = None, fraction / 4
    transforms = dict(_transforms(sample.y, sample.kept))
    if 0.2 < np.ptp(sample.y) <= 2:  # y may be a logarithm
        transforms["exp"] = [np.exp(sample.y - sample.y.max())]
    for transform, (term, *more) in transforms.items():
        if more or transform == "abs" or (transform == "square" and sample.y.min() < 0):
            continue
        trial = copy.copy(sample)
        trial.y = sample.y**2 if transform == "square" else term
        trial.residuals = sample.unexplained(trial.y)
        fitted = trial.fitted  # clipped, or one extreme row would look like a curve
        fitted = np.clip(fitted, *np.quantile(fitted[: sample.kept], (0.001, 0.999)))
        cubic = _try(trial, (), _transforms(fitted, sample.kept)[1:2])
        if (left := max((curve.fraction for curve in cubic), default=0)) < least:
            best, least = transform, left
    return best
