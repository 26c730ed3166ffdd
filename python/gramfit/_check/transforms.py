"""The findings that call for a transform: curves, and the skewed columns that have them."""

from __future__ import annotations

import numpy as np

from . import terms
from .curves import Curve
from .report import Finding, Note, chance, labels, named, sentence
from .sample import Sample
from .shape import z_scores
from .terms import Origin
from .wording import Remedy, quoted

#: Enough to report of a column that a transform helps, and to remark on in one that it does not.
_HEAVY_SKEW, _STRIKING_SKEW = 1.5, 2.5
#: A column with no more values than this is better taken for a category than given a spline.
_FEW_VALUES = 12


def nonlinear(sample: Sample, curves: list[Curve]) -> list[Finding]:
    """Put the curves into words, with one finding for all the products with a category's levels."""
    groups: dict[object, list[Curve]] = {}
    for curve in curves:
        groups.setdefault(_categories(sample, curve) or curve.features, []).append(curve)
    return [
        _describe_levels(sample, [first, *more])
        if more
        else (_describe if first.features else _describe_curve_in_y)(sample, first)
        for first, *more in groups.values()
    ]


def _categories(sample: Sample, curve: Curve) -> tuple[str, ...]:
    return tuple(filter(None, map(sample.schema.indicator_of, curve.features)))


def _describe_levels(sample: Sample, curves: list[Curve]) -> Finding:
    owners = _categories(sample, curves[0])
    features = list(dict.fromkeys(j for curve in curves for j in curve.features))
    slopes = labels(sample.schema, [j for j in features if not sample.schema.indicator_of(j)])
    fraction = 1 - float(np.prod([1 - curve.fraction for curve in curves]))
    each = (terms.product([Origin.of(sample.schema, j) for j in c.features]) for c in curves)
    term = " + ".join({frozenset(one.split(":")): one for one in each}.values())
    pvalue = min(curve.pvalue for curve in curves)
    return Finding(
        kind="nonlinear",
        columns=labels(sample.schema, features),
        statement=f"The effect{'s' * (len(slopes) > 1)} of {quoted(slopes or owners[1:])} "
        f"differ{'s' * (len(slopes) < 2)} between the levels of {owners[0]!r}. The "
        f"{len(curves)} clearest differences would explain {_percent(fraction)} of what the fit "
        f"leaves ({chance(pvalue)}).",
        remedies=[Remedy("add_slopes" if slopes else "add_terms", slopes or owners, term)],
        evidence={"transform": "product", "term": term, "share": fraction, "pvalue": pvalue},
    )


def _percent(fraction: float) -> str:
    return "over 99%" if fraction > 0.99 else f"{fraction:.0%}"


def _remedy(sample: Sample, curve: Curve) -> Remedy:
    columns = labels(sample.schema, curve.features)
    origins = [Origin.of(sample.schema, j) for j in curve.features]
    first, transform = origins[0], curve.transform or "spline"
    if origins[1:] and (term := terms.product(origins)) not in map(terms.product, zip(origins)):
        return Remedy("add_terms", columns, term)
    if not (first.basis or origins[1:]) and transform != "spline":
        return Remedy(
            "add_terms", columns, first.within_levels(terms.transformed(transform, first.numbers))
        )
    if not first.numbers:
        return Remedy("find_column")
    replaced = [first.basis.name if first.basis else ":".join(first.numbers)]
    few = len(np.unique(sample.x[:, curve.features[0]])) <= _FEW_VALUES
    if few and not (first.basis or first.categories):
        return Remedy("make_category", replaced, terms.transformed("C", first.numbers))
    return Remedy("add_spline", replaced, terms.spline(first))


def _describe(sample: Sample, curve: Curve) -> Finding:
    columns = labels(sample.schema, curve.features)
    remedy = _remedy(sample, curve)
    subject = named(sample.schema, curve.features)
    if len(columns) == 2:
        problem = f"The effects of {subject} depend on each other. Allowing for that"
    else:
        problem = f"The effect of {subject} is not a straight line. A curve"
    return Finding(
        kind="nonlinear",
        columns=columns,
        statement=f"{problem} would explain {_percent(curve.fraction)} of what the fit "
        f"leaves ({chance(curve.pvalue)}).",
        remedies=[remedy],
        evidence={
            "transform": curve.transform,
            "term": remedy.term,
            "share": curve.fraction,
            "pvalue": curve.pvalue,
        },
    )


def _describe_curve_in_y(sample: Sample, curve: Curve) -> Finding:
    effects = np.abs(sample.coef) * sample.deviation
    flags = sample.indicators
    # Indicators pull together, and have no squares or products to add.
    together = np.std(sample.x[: sample.kept, flags] @ sample.coef[flags])
    strong = (effects >= max(effects.max(), together) / 4) & ~flags
    has_powers = strong[sample.derived].any()
    strong[sample.derived] = False
    features = [j for j in np.argsort(-effects).tolist() if strong[j]]
    columns, origins = (
        labels(sample.schema, features),
        [Origin.of(sample.schema, j) for j in features],
    )
    added = terms.second_order([each for each in origins if each.numbers], not has_powers)
    if not features:
        levels = np.flatnonzero(flags & (effects >= effects.max() / 4)).tolist()
        added = terms.second_order([Origin.of(sample.schema, j) for j in levels], False)
    transform = curve.transform
    term = transform and terms.of_target(sample.schema, transform)
    if term:
        remedy = Remedy("replace_target", [sample.target], term)
    elif added:
        remedy = Remedy(
            "add_squares" if features and not has_powers else "add_products", columns, added
        )
    else:
        remedy = Remedy("find_column")
    stubborn = "" if term else " No simple transform of the target straightens it."
    return Finding(
        kind="nonlinear",
        columns=columns,
        statement="The target bends with the columns' combined effect. A curve in the fitted "
        f"values would explain {_percent(curve.fraction)} of what the fit leaves "
        f"({chance(curve.pvalue)}).{stubborn}",
        remedies=[remedy],
        evidence={
            "transform": transform,
            "term": term,
            "share": curve.fraction,
            "pvalue": curve.pvalue,
        },
    )


def skewed_columns(sample: Sample, curves: list[Finding], notes: list[Note]) -> list[Finding]:
    """Report the heavily skewed columns whose curves show that they would gain from a transform."""
    reducing_skew = {
        curve.columns[0]: curve.evidence
        for curve in curves
        if curve.evidence["transform"] in ("log", "log1p", "sqrt", "reciprocal")
        and len(curve.columns) == 1
    }
    curved = {label for curve in curves for label in curve.columns}
    findings, straight = [], []
    for j in np.flatnonzero(np.count_nonzero(sample.bins.counts, axis=1) > 2).tolist():
        label = sample.schema.label(j)
        z = z_scores(sample.x[: sample.drawn if label in reducing_skew else sample.kept, j])
        skewness = float((z * z) @ z / len(z))
        if label not in curved and j not in sample.derived and abs(skewness) >= _STRIKING_SKEW:
            straight.append(j)
        if label in reducing_skew and skewness >= _HEAVY_SKEW:
            transform, term = reducing_skew[label]["transform"], reducing_skew[label]["term"]
            findings.append(
                Finding(
                    kind="nonnormal",
                    columns=[label],
                    statement=f"{sentence(named(sample.schema, [j]))} is heavily skewed (skewness "
                    f"{skewness:.2g}), so a few large values set its slope.",
                    remedies=[Remedy("replace_column", [label], term)],
                    evidence={"skewness": skewness, "transform": transform, "term": term},
                )
            )
    if straight:
        notes.append(
            Note(
                f"There is heavy skew in {named(sample.schema, straight)}, but no transform fits "
                "better than a straight line, so none is needed."
            )
        )
    return findings
