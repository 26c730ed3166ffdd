"""Faults of X alone: columns that repeat each other, and columns of unlike size."""

from __future__ import annotations

import numpy as np

from .._data import Array, Floats
from .._data.schema import Schema
from . import categories, terms
from .categories import MOST_INFLATION
from .fit import Fit
from .report import Finding, Note, labels, named, rounded, sentence
from .sample import draw
from .wording import Remedy, quoted

#: Makes the correlations of exactly dependent columns invertible.
_RIDGE = 1e-9
_MOST_SCALE_RATIO = 100
#: Of the columns in groups: the search for how they were made grows with the square of this.
_MOST_TRACED = 100


def collinear(fit: Fit, schema: Schema, curved: set[str | int], notes: list[Note]) -> list[Finding]:
    """Report constant columns, and each group of columns that nearly determine each other."""
    varying = np.flatnonzero(fit.deviation > 0)
    findings = []
    if fit.summary.n_rows <= len(varying):
        findings.append(_describe_too_wide(fit, schema, varying))
    elif np.any(fit.vif[varying] > MOST_INFLATION):
        found = categories.find(fit, schema)
        numeric = np.setdiff1d(varying, [j for each in found for j in each.features])
        groups = _groups(fit.correlation, numeric)
        grouped = [j for members, _ in groups for j in members.tolist()]
        if derived := derived_columns(fit, grouped):
            notes.append(
                Note(
                    f"{sentence(named(schema, derived))} {'are each' if derived[1:] else 'is'} a "
                    "power, product or logarithm of other columns. That raises the variance "
                    "inflation, but is no fault: read their effects together."
                )
            )
            groups = _groups(fit.correlation, np.setdiff1d(numeric, derived))
        findings += [_describe_group(fit, schema, curved, *group) for group in groups]
        # A group accounts for its own inflation, but not for a dependence on the categories.
        exact = [j for each, _ in groups if np.isinf(_inflation(fit, each)) for j in each]
        accounted = [j for j in grouped if np.isfinite(fit.vif[j])] + exact
        accounted += [j for j in terms.derived(schema) if np.isfinite(fit.vif[j])]
        others = np.setdiff1d(numeric, accounted)
        findings += categories.overlaps(fit, schema, found, others, notes)
    constant = labels(schema, np.flatnonzero(fit.deviation == 0).tolist())
    if schema.names:  # a lone level has no indicator
        constant += [schema.names[j] for j, each in schema.categories.items() if not each.indicated]
    return findings + ([_describe_constants(constant)] if constant else [])


def derived_columns(fit: Fit, members: list[int]) -> list[int]:
    """Return those of some columns that were made from others, as the cure for a curve is."""
    members = sorted(j for j in members if np.isfinite(fit.vif[j]))
    declared = terms.derived(fit.data.x.schema)
    if not 1 < len(members) <= _MOST_TRACED:
        return [j for j in members if j in declared]
    x = fit.cells(draw(fit, 1000))
    own, found = x[:, members], np.zeros(len(members), bool)
    with np.errstate(all="ignore"):
        straight = _unexplained_fractions(x, own)
        for place, (j, a) in enumerate(zip(members, own.T, strict=True)):
            made = np.column_stack([np.log(a), np.log1p(a), a**3, 1 / a, x * a[:, None]])
            # A term must match far better than either of its factors, or all the columns, do.
            to_beat = np.vstack([np.ones((4, len(members))), straight])
            to_beat = np.minimum(np.minimum(to_beat, straight[j]), 1 / fit.vif[members])
            matches = _unexplained_fractions(made, own) < 1e-4 * to_beat
            matches[3, :place] = False  # each of two reciprocals is made from the other
            found |= matches.any(axis=0)
    return [j for j, derived in zip(members, found, strict=True) if derived or j in declared]


def _unexplained_fractions(terms: Floats, columns: Floats) -> Floats:
    """Return 1 - R² of each column on each term, with a row for each term."""
    a, b = (values - values.mean(axis=0) for values in (terms, columns))
    correlation = (a / np.linalg.norm(a, axis=0)).T @ (b / np.linalg.norm(b, axis=0))
    unexplained: Floats = np.maximum(1 - correlation**2, 1e-15)
    return unexplained


def _groups(correlation: Floats, among: Array) -> list[tuple[Array, Array]]:
    """Return each group's columns, and those of them to drop."""
    if not len(among):
        return []
    correlation = correlation[np.ix_(among, among)]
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
        (among[group == g], among[surplus[group[surplus] == g]]) for g in np.unique(group[surplus])
    ]


def _independent(correlation: Floats) -> Array:
    """Drop the most inflated column until none is inflated, and return the rest."""
    columns = np.arange(len(correlation))
    inverse = np.linalg.inv(correlation + _RIDGE * np.eye(len(columns)))
    inflation = np.diag(inverse).copy()
    # Each drop takes an outer product from the inverse. Only the rows that are needed are formed.
    drops = np.empty_like(inverse)
    for count in columns:
        if inflation.max() <= MOST_INFLATION:
            break
        j = np.flatnonzero(inflation > max(0.9 * inflation.max(), MOST_INFLATION))[-1]
        row = inverse[j] - drops[:count, j] @ drops[:count]
        drops[count] = row / np.sqrt(row[j])
        inflation -= drops[count] ** 2
        inflation[j] = -np.inf
    return columns[inflation > -np.inf]


def _inflation(fit: Fit, members: Array) -> float:
    """Return a group's worst variance inflation, leaving out an exact dependence on others."""
    worst = float(fit.vif[members].max())
    if np.isfinite(worst):
        return worst
    correlation = fit.correlation[np.ix_(members, members)] + _RIDGE * np.eye(len(members))
    own = float(np.diag(np.linalg.inv(correlation)).max())
    return own if own * len(members) * _RIDGE < 0.1 else worst


def _describe_group(
    fit: Fit, schema: Schema, curved: set[str | int], members: Array, surplus: Array
) -> Finding:
    worst = _inflation(fit, members)
    subject = sentence(named(schema, members.tolist()))
    if np.isinf(worst):
        problem = f"{subject} are exactly dependent, so the data cannot tell their effects apart."
    else:
        problem = (
            f"{subject} nearly determine each other. The variance inflation reaches "
            f"{rounded(worst)}, which makes a standard error {rounded(worst**0.5)} times as large."
        )
    drop = labels(schema, surplus.tolist())
    if np.isfinite(worst) and curved.intersection(drop):  # its curve shows that it is needed
        drop = []
    return Finding(
        kind="collinear",
        columns=labels(schema, members.tolist()),
        statement=f"{problem} If you only predict rows like these, the overlap does no harm.",
        remedies=[Remedy("drop" if drop else "mend_curves", drop), Remedy("ridge")],
        evidence={"vif": fit.vif[members].tolist(), "drop": drop},
    )


def _describe_constants(columns: list[str | int]) -> Finding:
    return Finding(
        kind="collinear",
        columns=columns,
        statement=f"There is no variation in {quoted(columns)}, and the intercept already supplies "
        "a constant.",
        remedies=[Remedy("drop", columns)],
        evidence={"vif": [np.nan] * len(columns), "drop": list(columns)},
    )


def _describe_too_wide(fit: Fit, schema: Schema, varying: Array) -> Finding:
    return Finding(
        kind="collinear",
        columns=labels(schema, varying.tolist()),
        statement=f"{len(varying):,} columns and an intercept are more than "
        f"{fit.summary.n_rows:,} rows can determine.",
        remedies=[Remedy("select")],
        evidence={"vif": fit.vif[varying].tolist(), "drop": []},
    )


def unlike_scales(fit: Fit, schema: Schema) -> list[Note]:
    """Remark on columns so unlike in size that one penalty cannot suit them all."""
    varying = np.flatnonzero(fit.deviation > 0)
    # An indicator's step is one, however rarely it is taken.
    sizes = np.log(np.where(fit.indicators, 0.5, fit.deviation)[varying])
    if len(sizes) < 2 or np.ptp(sizes) < np.log(_MOST_SCALE_RATIO):
        return []
    largest, smallest = int(varying[sizes.argmax()]), int(varying[sizes.argmin()])
    statement = (
        f"The columns are very unlike in scale: the standard deviation of "
        f"{named(schema, [largest])} is {rounded(fit.deviation[largest])}, and that of "
        f"{named(schema, [smallest])} is {rounded(fit.deviation[smallest])}. Least squares does "
        "not mind, but a penalty would fall almost wholly on the small ones."
    )
    return [Note(statement, [Remedy("standardize")])]
