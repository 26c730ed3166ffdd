"""Faults of X alone: columns that repeat each other, and columns of unlike size."""

from __future__ import annotations

import numpy as np

from .._arrays import Array, Floats
from .._schema import Schema
from .fit import Fit
from .report import Finding, labels, named, rounded, sentence

_MOST_INFLATION = 10
#: Makes the correlations of exactly dependent columns invertible.
_RIDGE = 1e-9
_MOST_SCALE_RATIO = 100


def collinear(fit: Fit, schema: Schema) -> list[Finding]:
    """Report constant columns, and each group of columns that nearly determine each other."""
    varying = np.flatnonzero(fit.deviation > 0)
    findings = []
    if fit.summary.n_rows <= len(varying):
        findings.append(_describe_too_wide(fit, schema, varying))
    elif np.any(fit.vif[varying] > _MOST_INFLATION):
        correlation = _within_categories_removed(fit.correlation, schema)[np.ix_(varying, varying)]
        for members, surplus in _groups(correlation):
            findings.append(_describe_group(fit, schema, varying[members], varying[surplus]))
    if constant := np.flatnonzero(fit.deviation == 0).tolist():
        findings.append(
            Finding(
                kind="collinear",
                columns=labels(schema, constant),
                problem=f"There is no variation in {named(schema, constant)}, and the intercept "
                "already supplies a constant.",
                advice=f"Drop {'them' if constant[1:] else 'it'}.",
                evidence={"vif": fit.vif[constant].tolist(), "drop": labels(schema, constant)},
            )
        )
    return findings


def _within_categories_removed(correlation: Floats, schema: Schema) -> Floats:
    """Make each category's indicators uncorrelated, since a rare baseline is no collinearity."""
    result = correlation.copy()
    for first, count in schema.baseline_runs():
        own = slice(first, first + count)
        values, vectors = np.linalg.eigh(correlation[own, own])
        whitener = (vectors / np.sqrt(np.maximum(values, _RIDGE))) @ vectors.T
        result[own] = whitener @ result[own]
        result[:, own] = result[:, own] @ whitener
    return result


def _groups(correlation: Floats) -> list[tuple[Array, Array]]:
    """Return each group's columns, and those of them to drop."""
    kept = _independent(correlation)
    surplus = np.setdiff1d(np.arange(len(correlation)), kept)
    inverse = np.linalg.inv(correlation[np.ix_(kept, kept)])
    shared = correlation[np.ix_(surplus, kept)]
    coef = shared @ inverse
    # A kept column belongs with a surplus one if it explains a part that no other column does.
    unique = coef**2 / np.diag(inverse)
    unexplained = np.maximum(1 - np.sum(coef * shared, axis=1, keepdims=True), _RIDGE)
    strongest = unique.max(axis=1, keepdims=True, initial=0)
    linked = unique >= np.minimum(unexplained / 5, strongest / 2)

    group = np.arange(len(correlation))
    for column, links in zip(surplus, linked, strict=True):
        group[np.isin(group, group[kept[links]])] = column
    return [
        (np.flatnonzero(group == g), surplus[group[surplus] == g])
        for g in np.unique(group[surplus])
    ]


def _independent(correlation: Floats) -> Array:
    """Drop the most inflated column until none is inflated, and return the rest."""
    columns = np.arange(len(correlation))
    inverse = np.linalg.inv(correlation + _RIDGE * np.eye(len(columns)))
    inflation = np.diag(inverse).copy()
    # Each drop takes an outer product from the inverse. Only the rows that are needed are formed.
    drops = np.empty_like(inverse)
    for count in columns:
        if inflation.max() <= _MOST_INFLATION:
            break
        j = np.flatnonzero(inflation > max(0.9 * inflation.max(), _MOST_INFLATION))[-1]
        row = inverse[j] - drops[:count, j] @ drops[:count]
        drops[count] = row / np.sqrt(row[j])
        inflation -= drops[count] ** 2
        inflation[j] = -np.inf
    return columns[inflation > -np.inf]


def _describe_group(fit: Fit, schema: Schema, members: Array, surplus: Array) -> Finding:
    worst = fit.vif[members].max()
    subject = sentence(named(schema, members.tolist()))
    if np.isinf(worst):
        problem = f"{subject} are exactly dependent, so the data cannot tell their effects apart."
    else:
        problem = (
            f"{subject} nearly determine each other. The variance inflation reaches "
            f"{rounded(worst)}, which makes a standard error {rounded(worst**0.5)} times as large."
        )
    return Finding(
        kind="collinear",
        columns=labels(schema, members.tolist()),
        problem=problem,
        advice=f"Drop {named(schema, surplus.tolist())}, or use Ridge. Predictions for rows like "
        "these are not harmed.",
        evidence={"vif": fit.vif[members].tolist(), "drop": labels(schema, surplus.tolist())},
    )


def _describe_too_wide(fit: Fit, schema: Schema, varying: Array) -> Finding:
    return Finding(
        kind="collinear",
        columns=labels(schema, varying.tolist()),
        problem=f"{len(varying):,} columns and an intercept are more than "
        f"{fit.summary.n_rows:,} rows can determine.",
        advice="Use RidgeCV or LassoCV, or choose fewer columns.",
        evidence={"vif": fit.vif[varying].tolist(), "drop": []},
    )


def unlike_scales(fit: Fit, schema: Schema) -> list[Finding]:
    """Report columns so unlike in size that one penalty cannot suit them all."""
    varying = np.flatnonzero(fit.deviation > 0)
    deviations, means = fit.deviation[varying], fit.moments.means[varying]
    # An indicator's step is one, however rarely it is taken.
    indicators = np.isclose(deviations**2, means * (1 - means), rtol=1e-9, atol=0)
    sizes = np.log(np.where(indicators, 0.5, deviations))
    if len(sizes) < 2 or np.ptp(sizes) < np.log(_MOST_SCALE_RATIO):
        return []
    distances = np.abs(sizes - np.median(sizes))
    order = np.argsort(-distances, kind="stable")
    odd = varying[order[distances[order] >= np.log(_MOST_SCALE_RATIO) / 2 - 1e-9]].tolist()
    largest, smallest = int(varying[sizes.argmax()]), int(varying[sizes.argmin()])
    return [
        Finding(
            kind="scale",
            columns=labels(schema, odd),
            problem=f"The columns are very unlike in size: the standard deviation of "
            f"{named(schema, [largest])} is {rounded(fit.deviation[largest])}, and that of "
            f"{named(schema, [smallest])} is {rounded(fit.deviation[smallest])}.",
            advice="Least squares does not mind, but a penalty would fall almost wholly on the "
            "small ones. Give Ridge, Lasso and ElasticNet standardize=True.",
            evidence={
                "ratio": float(fit.deviation[largest] / fit.deviation[smallest]),
                "deviation": fit.deviation[odd].tolist(),
            },
        )
    ]
