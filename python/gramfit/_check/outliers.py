"""Rows that the others do not explain, and rows that lie so far out that they steer the fit."""

from __future__ import annotations

from collections.abc import Sized
from dataclasses import replace

import numpy as np
from scipy import special

from .._data import Array, Floats
from .._output.layout import figure, listed
from .absorbed import LevelMeans
from .fit import Fit, outlier_limit
from .report import Finding, Note, labels, named
from .sample import Sample
from .shape import has_long_tail, isolated
from .wording import Remedy

_LONE_LEVERAGE = 0.99
_MOST_REMOTE = 10
_GREAT_DISTANCE = 1
#: A row is named if it lies so many deviations out, and moves an estimate by so many of its errors.
_GROSS = ((8, 0.5), (7, 1.5))
#: The lower limit on the residual once another row is named, since that one may mask it.
_NEXT_RESIDUAL = 6
#: A robust fit does not resist a row of more leverage.
_RESISTED_LEVERAGE = 0.3
#: Of the RSS. A weaker curve does not explain an influential row.
_STRONG_CURVE = 0.1


def find(
    whole: Fit, clean: Fit, sample: Sample, bends: list[Finding], notes: list[Note]
) -> list[Finding]:
    """Report the rows that the sample's model cannot explain, and those that move the fit.

    The `bends` are returned too, each with those of the rows that it accounts for.
    """
    rows, scores = _unexplained(clean, sample)
    alone = _alone_in_a_level(whole, sample)
    known = [row for finding in alone for row in finding.rows]
    remote = {row: j for row, j in _remote(whole, sample, known).items() if row not in rows}
    # A curve, a wide spread or a long tail may explain a row, but the user's fit has none of them.
    influential_rows = np.setdiff1d(_influential(whole), np.array([*rows, *remote], np.intp))
    bends = [_with_its_ends(whole, clean, sample, bend, influential_rows) for bend in bends]
    influential_rows = influential_rows[
        ~np.isin(influential_rows, [row for bend in bends for row in bend.rows])
    ]
    findings = _describe_outliers(whole, rows, scores, influential_rows, sample.refined)
    findings += [_describe_remote(whole, sample, remote)] if remote else []
    findings += alone
    notes += _other_influential(whole, findings + bends)
    return findings + bends


def influential(whole: Fit, notes: list[Note]) -> list[Finding]:
    """Report only the rows that move the fit, where its residuals cannot be modelled."""
    rows = _influential(whole)
    findings = _describe_outliers(whole, rows[:0], np.empty(0), rows, refined=False)
    notes += _other_influential(whole, findings)
    return findings


def _influential(whole: Fit) -> Array:
    """Return the rows that move the fit far, and by more than chance would at their leverage."""
    cook, summary = whole.cooks_distance, whole.summary
    # Cook's distance times the count of coefficients is the square of the greatest shift.
    count = summary.df_model + 1
    rows = np.flatnonzero(cook > min(shift for _, shift in _GROSS) ** 2 / count)
    rows = rows[~whole.is_rounding(rows, 1)]
    sizes, df_resid = np.abs(whole.studentised[rows]), summary.df_resid - 1
    by_chance = outlier_limit(summary.n_rows, df_resid)
    gross = [(sizes > size) & (cook[rows] * count > shift**2) for size, shift in _GROSS]
    real = np.any(gross, axis=0) & (sizes > by_chance)
    for k in np.flatnonzero(cook[rows] > _GREAT_DISTANCE):
        rivals = np.count_nonzero(whole.leverage > whole.leverage[rows[k]] / 2)
        real[k] = sizes[k] > outlier_limit(int(rivals), df_resid)
    if real.any():
        real |= sizes > max(_NEXT_RESIDUAL, by_chance)
    return np.compress(real, rows)


def _with_its_ends(
    whole: Fit, clean: Fit, sample: Sample, bend: Finding, influential_rows: Array
) -> Finding:
    """Name, with a strong curve, the rows at its ends that move the straight fit."""
    if not len(influential_rows) or bend.evidence["share"] < _STRONG_CURVE:
        return bend
    own = [j for j in sample.curved if [sample.schema.label(j)] == bend.columns]
    # A bend in y, or a product, runs along the fitted values.
    along = sample.x[:, own] if sample.curved else sample.x @ sample.coef[:, None]
    rows = np.intersect1d(influential_rows, sample.rows[_beyond_a_curve(clean, sample, along)])
    if not len(rows):
        return bend
    rows = rows[np.argsort(-whole.cooks_distance[rows], kind="stable")]
    verb, subject = _agreeing(rows, "pulls", "pull")
    of_rows = (
        f"{verb} the straight fit towards the curve's far end. {subject} has "
        f"{_influence_of(whole, rows[0])}."
    )
    return replace(bend, rows=rows.tolist(), of_rows=of_rows)


def _other_influential(whole: Fit, findings: list[Finding]) -> list[Note]:
    """Name the rows that move the fit by their leverage alone."""
    rows = np.flatnonzero(whole.cooks_distance > _GREAT_DISTANCE)
    rows = np.setdiff1d(rows, [row for finding in findings for row in finding.rows])
    rows = rows[~whole.is_rounding(rows, 1)]
    if not len(rows):
        return []
    rows = rows[np.argsort(-whole.cooks_distance[rows], kind="stable")]
    verb, subject = _agreeing(rows, "has", "have")
    of_rows = (
        f"{verb} an outsize say in the fit. {subject} has {_influence_of(whole, rows[0])}, though "
        "its residual is within chance."
    )
    return [Note(rows=rows.tolist(), of_rows=of_rows, remedies=[Remedy("gather_rows")])]


def _unexplained(clean: Fit, sample: Sample) -> tuple[Array, Floats]:
    rows = sample.suspects
    scores = clean.studentised[rows]
    if sample.refined:
        guessed = _beyond_a_curve(clean, sample, sample.x[:, sample.curved])
        places = np.flatnonzero(np.isin(sample.rows, rows) & ~guessed)
        rows, scores = sample.rows[places], sample.standardised()[places]
    real = np.abs(scores) > sample.limit
    if has_long_tail(sample):  # large residuals are then to be expected
        real &= isolated(np.append(scores, sample.limit), sample.limit)[:-1]
    return rows[real], scores[real]


def _beyond_a_curve(clean: Fit, sample: Sample, x: Floats) -> Array:
    """Mark the rows at the far ends of a curve that bends their way, where its form is a guess."""
    low, high = np.quantile(x[: sample.kept], (0.01, 0.99), axis=0) if x.size else (0, 0)
    straight = clean.residuals[sample.rows] * sample.root_weights
    bend = (straight - sample.residuals) * np.sign(straight)
    towards = (bend > 0.1 * np.abs(straight)) & (bend < 3 * np.abs(straight))
    return np.asarray(towards & np.any((x < low) | (x > high), axis=1))


def _alone_in_a_level(whole: Fit, sample: Sample) -> list[Finding]:
    """Report the rows that have a level of the absorbed category to themselves."""
    if not (absorbed := whole.absorbed):
        return []
    weights, feature = whole.data.weights, absorbed.span.start
    rows = np.arange(len(absorbed.codes)) if weights is None else np.flatnonzero(weights > 0)
    codes = absorbed.codes[rows]
    if not (alone := rows[np.bincount(codes)[codes] == 1].tolist()):
        return []
    finding = _describe_remote(whole, sample, dict.fromkeys(alone, feature))
    return [replace(finding, columns=[str(sample.schema.indicator_of(feature))])]


def _remote(whole: Fit, sample: Sample, known: list[int]) -> dict[int, int]:
    """Return the rows whose leverage sets them apart, each with its most unusual column.

    A skewed column always has some far rows, and so has a rare category; a large weight gives
    leverage too. Those do not count, nor do the `known` rows.
    """
    candidates = np.setdiff1d(whole.remote(0.01), known)
    if not len(candidates):
        return {}
    places = np.argsort(-whole.leverage[sample.rows], kind="stable")
    places = places[~np.isin(sample.rows[places], known)]
    leverage = whole.leverage[sample.rows[places]]
    distances = np.sqrt(leverage / np.maximum(1 - leverage, 1e-16))
    lone = int(np.count_nonzero(whole.leverage[candidates] > _lone_leverage(whole)))
    most = min(len(candidates), lone + _MOST_REMOTE, len(places) // 4)
    gaps = [k for k in range(1, most + 1) if distances[k - 1] >= 2 * distances[k]]
    count = max([lone, *gaps])
    if count == 0 or count == len(places):
        return {}

    others = sample.x[places[count:]]
    centres, deviations = others.mean(axis=0), others.std(axis=0)
    unweighted = leverage / sample.root_weights[places] ** 2
    far = unweighted > unweighted[count:].max()
    found = {}
    for k, j in enumerate(_leverage_columns(whole, sample, places[:count])):
        z = (others[:, j] - centres[j]) / max(deviations[j], 1e-300)
        compact = len(z) >= 50 and np.mean(z**4) < 4.5
        dominant = leverage[k] > 0.5 and distances[k] >= 10 * distances[count]
        is_category = len(np.unique(sample.x[:, j])) <= 2
        if k < lone or (far[k] and not is_category and (compact or dominant)):
            found[int(sample.rows[places[k]])] = j
    return found


def _leverage_columns(whole: Fit, sample: Sample, places: Array) -> list[int]:
    """Return, for each of some rows of the sample, the column that adds most to its leverage."""
    z = (sample.x - (whole.means - whole.origins)[:-1]) / np.where(
        whole.deviation > 0, whole.deviation, np.inf
    )
    products = whole.correlation
    if whole.absorbed:  # only a row's distance from the rest of its level counts
        roots = sample.root_weights
        z = z * roots[:, None]
        z -= LevelMeans(whole.absorbed.codes[sample.rows], roots, len(z)).project(z)
        products = z.T @ z / (roots @ roots)
    z = z[places]
    solved = np.linalg.solve(products + 1e-9 * np.eye(z.shape[1]), z.T).T
    return [int(j) for j in np.argmax(z * solved, axis=1)]


def _lone_leverage(whole: Fit) -> float:
    """Return a leverage that is nearly one, and more than normal columns would reach by chance."""
    summary = whole.summary
    slack = special.betaincinv(summary.df_resid / 2, summary.df_model / 2, 0.001 / summary.n_rows)
    return max(_LONE_LEVERAGE, 1 - max(float(slack), 1e-9))


def _evidence(whole: Fit, rows: Array) -> dict[str, list[float]]:
    return {
        "leverage": whole.leverage[rows].tolist(),
        "cooks_distance": whole.cooks_distance[rows].tolist(),
    }


def _influence_of(whole: Fit, row: int) -> str:
    cook = whole.cooks_distance[row]
    pull = "" if np.isnan(cook) else f" and Cook's distance {figure(cook, 2)}"
    return f"leverage {figure(whole.leverage[row], 2)}{pull}"


def _agreeing(rows: Sized, one: str, several: str) -> tuple[str, str]:
    """Return a verb for some rows, and a subject for the worst of them."""
    return (several, "The first") if len(rows) > 1 else (one, "It")


def _describe_outliers(
    whole: Fit, unexplained: Array, scores: Floats, influential_rows: Array, refined: bool
) -> list[Finding]:
    rows, scores = (
        np.append(unexplained, influential_rows),
        np.append(scores, whole.studentised[influential_rows]),
    )
    if not len(rows):
        return []
    order = np.argsort(-np.abs(scores), kind="stable")
    rows, scores = rows[order], scores[order]
    worst = int(rows[0])
    verb, subject = _agreeing(rows, "does", "do")
    size = "over 1,000" if abs(scores[0]) > 1000 else f"{abs(scores[0]):.3g}"
    allowing = " (allowing for the patterns below)" if refined and worst in unexplained else ""
    plain = whole.studentised[worst]
    scale = (
        f" Its studentised residual, which allows for no pattern or other outlier, is {plain:.3g}."
        if abs(plain - scores[0]) > 0.2 * abs(scores[0]) and abs(plain) < 1000
        else ""
    )
    return [
        Finding(
            kind="outlier",
            rows=rows.tolist(),
            of_rows=f"{verb} not follow the others. {subject} lies {size} standard deviations "
            f"{'above' if scores[0] > 0 else 'below'} their fit{allowing}, and has "
            f"{_influence_of(whole, worst)}.{scale}",
            remedies=[Remedy("verify_rows")]
            + [Remedy("robust_fit")] * bool(whole.leverage[rows].max() < _RESISTED_LEVERAGE)
            + [Remedy("mend_patterns")] * (refined and len(influential_rows) > 0),
            evidence={"studentised_residual": scores.tolist(), **_evidence(whole, rows)},
        )
    ]


def _describe_remote(whole: Fit, sample: Sample, remote: dict[int, int]) -> Finding:
    rows, features = list(remote), list(dict.fromkeys(remote.values()))
    (verb, subject), leverage = _agreeing(rows, "is", "are"), whole.leverage[rows[0]]
    categories = dict.fromkeys(sample.schema.indicator_of(j) for j in features)
    if None in categories:
        place = f"far from the others in {named(sample.schema, features)}"
        remedy = Remedy("gather_rows")
    else:
        place = f"alone in a level of {listed([repr(name) for name in categories])}"
        remedy = Remedy("merge_levels")
    effect = (
        "the fit must pass through it, whether it is right or wrong"
        if leverage > _LONE_LEVERAGE
        else "it has an outsize say in the fit"
    )
    return Finding(
        kind="outlier",
        rows=rows,
        columns=labels(sample.schema, features),
        of_rows=f"{verb} {place}. {subject} has {_influence_of(whole, rows[0])}, so {effect}.",
        remedies=[remedy],
        evidence=_evidence(whole, np.array(rows)),
    )
