"""Categories, and the columns that their levels determine.

A category is one column to its user, however many indicators it has. A column that varies mostly
between its levels is no fault: that is what holding the levels fixed is for.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._data import Array, Floats
from .._data.schema import Schema
from .absorbed import LevelMeans
from .fit import Fit
from .report import Finding, Note, labels, named, rounded, sentence
from .sample import draw
from .wording import Remedy, quoted

MOST_INFLATION = 10
#: The largest fraction of a column's variance that rounding can leave unexplained.
_ROUNDING = 1e-9


class Category(NamedTuple):
    """Indicators of which no row has two."""

    features: range
    #: The categorical column, or else the user's own indicators.
    columns: list[str | int]


def find(fit: Fit, schema: Schema) -> list[Category]:
    """Return the categorical columns, and the runs of indicators that the user made."""
    found, own = [], fit.indicators.copy()
    for span in schema.spans().values():
        own[span] = False
    for column, span in schema.plain_spans().items():
        if span.stop > span.start:
            name = schema.names[column] if schema.names else column
            found.append(Category(range(span.start, span.stop), [name]))
    means, runs = fit.means, [range(0)]
    for j in np.flatnonzero(own).tolist():
        run = runs[-1]
        covariances = fit.correlation[j, run] * fit.deviation[run] * fit.deviation[j]
        if run.stop == j and np.allclose(covariances, -means[run] * means[j], 1e-6, 0):
            runs[-1] = range(run.start, j + 1)
        else:
            runs.append(range(j, j + 1))
    return found + [Category(run, labels(schema, run)) for run in runs if len(run) > 1]


def overlaps(
    fit: Fit, schema: Schema, categories: list[Category], numeric: Array, notes: list[Note]
) -> list[Finding]:
    """Report what the categories determine of each other, and of some numeric columns."""
    if not categories:
        return []
    categories = sorted(
        categories, key=lambda each: (not _is_absorbed(fit, each), -len(each.features))
    )
    fractions = np.array([_between_levels(fit, each) for each in categories])
    findings, tied = [], np.isinf(fit.vif)

    for place, coarse in enumerate(categories[1:], 1):
        explained = fractions[:place, coarse.features].mean(axis=1)
        if explained.max() > 1 - 1 / MOST_INFLATION:
            fine = categories[explained.argmax()]
            findings.append(_describe_nested(fit, fine, coarse, float(explained.max())))
            tied[fine.features] = tied[coarse.features] = False

    fixed = numeric[tied[numeric] & (fractions[:, numeric].max(axis=0) > 1 - _ROUNDING)]
    owners = fractions[:, fixed].argmax(axis=0)
    for place in np.unique(owners):
        findings.append(_describe_fixed(fit, schema, fixed[owners == place], [categories[place]]))

    involved = [each for each in categories if np.isinf(fit.vif[each.features]).any()]
    if involved and len(rest := np.setdiff1d(numeric[tied[numeric]], fixed)):
        findings.append(_describe_fixed(fit, schema, rest, involved))
    elif not len(fixed) and (left := [each for each in involved if tied[each.features].any()]):
        findings.append(_describe_dependent(fit, left))

    vif = fit.vif[numeric]
    between = fractions[:, numeric].sum(axis=0) > 0.5
    if len(weak := numeric[between & np.isfinite(vif) & (vif > MOST_INFLATION)]):
        owner = categories[fractions[:, weak].sum(axis=1).argmax()]
        notes.append(
            Note(
                f"Much of the variation in {named(schema, weak.tolist())} lies between the levels "
                f"of {quoted(owner.columns)}. That raises the variance inflation to "
                f"{rounded(fit.vif[weak].max())}, but is no fault: the fit rests on the variation "
                "within levels."
            )
        )
    return findings


def _is_absorbed(fit: Fit, category: Category) -> bool:
    return fit.absorbed is not None and fit.absorbed.span.start == category.features.start


def _between_levels(fit: Fit, category: Category) -> Floats:
    """Return the fraction of each column's variance that lies between a category's levels."""
    if fit.absorbed and _is_absorbed(fit, category):
        rows = draw(fit, 20_000)
        x, roots = fit.cells(rows), fit.root_weights(rows)
        x = (x - np.average(x, 0, roots**2)) * roots[:, None]
        between = LevelMeans(fit.absorbed.codes[rows], roots, len(rows)).project(x)
        return np.asarray(np.sum(between**2, 0) / np.maximum(np.sum(x**2, 0), 1e-300))
    own = category.features
    sizes = fit.means[own]
    covariances = fit.correlation[own] * fit.deviation[own, None]
    # The baseline's indicator is one less the others.
    sizes = np.append(sizes, 1 - sizes.sum())
    covariances = np.vstack([covariances, covariances.sum(axis=0)])
    fractions: Floats = 1 / np.where(sizes > 1e-12, sizes, np.inf) @ covariances**2
    return fractions


def _columns(categories: list[Category]) -> list[str | int]:
    return [column for each in categories for column in each.columns]


def _inflation(fit: Fit, categories: list[Category]) -> list[float]:
    """Return a figure for each of their columns, which for a categorical one is its worst."""
    vif = np.fmax(fit.vif, 1)
    parts = (vif[each.features].reshape(len(each.columns), -1) for each in categories)
    return [float(worst) for part in parts for worst in part.max(axis=1)]


def _describe_nested(fit: Fit, fine: Category, coarse: Category, fraction: float) -> Finding:
    return Finding(
        kind="collinear",
        columns=fine.columns + coarse.columns,
        statement=f"The levels of {quoted(fine.columns)} {'nearly ' * (fraction < 1 - _ROUNDING)}"
        f"determine those of {quoted(coarse.columns)}, so their effects cannot be told apart.",
        remedies=[Remedy("drop", coarse.columns)],
        evidence={"vif": _inflation(fit, [fine, coarse]), "drop": list(coarse.columns)},
    )


def _describe_fixed(fit: Fit, schema: Schema, features: Array, owners: list[Category]) -> Finding:
    columns = _columns(owners)
    return Finding(
        kind="collinear",
        columns=labels(schema, features.tolist()) + columns,
        statement=f"Once the levels of {quoted(columns)} are held fixed, no variation is left to "
        f"show the effect of {named(schema, features.tolist())}. Predictions are not harmed.",
        remedies=[Remedy("drop_category", owners[-1].columns)],
        evidence={"vif": fit.vif[features].tolist() + _inflation(fit, owners), "drop": []},
    )


def _describe_dependent(fit: Fit, categories: list[Category]) -> Finding:
    """Describe indicators that lack a baseline, or categories that share some of their levels."""
    columns = _columns(categories)
    surplus = [
        each.columns[-1] for each in categories if fit.means[each.features].sum() > 1 - _ROUNDING
    ]
    return Finding(
        kind="collinear",
        columns=columns,
        statement=f"{sentence(quoted(columns))} are exactly dependent, so the data cannot tell "
        "the effects of some levels apart.",
        remedies=[Remedy("drop", surplus) if surplus else Remedy("combine_categories", columns)],
        evidence={"vif": _inflation(fit, categories), "drop": surplus},
    )
