"""Rows that the others do not explain, and rows that lie so far out that they steer the fit."""

from __future__ import annotations

import numpy as np
from scipy import special

from .._arrays import Array, Floats
from .._layout import figure, listed, numbered
from .fit import Fit
from .report import Finding, labels, named, sentence
from .sample import Sample
from .shape import isolated

_LONE_LEVERAGE = 0.99
_MOST_REMOTE = 10


def find(whole: Fit, clean: Fit, sample: Sample, long_tailed: bool) -> list[Finding]:
    """Report the outliers, once the sample's model allows for curves and uneven spread."""
    rows, scores = _unexplained(whole, clean, sample, long_tailed)
    findings = [_describe_unexplained(whole, sample, rows, scores)] if len(rows) else []
    remote = {row: j for row, j in _remote(whole, sample).items() if row not in rows}
    return findings + ([_describe_remote(whole, sample, remote)] if remote else [])


def _unexplained(whole: Fit, clean: Fit, sample: Sample, long_tailed: bool) -> tuple[Array, Floats]:
    rows = sample.suspects
    scores = clean.studentised[rows]
    if sample.refined:
        places = np.flatnonzero(np.isin(sample.rows, rows) & ~_beyond_a_curve(clean, sample))
        rows, scores = sample.rows[places], sample.standardised()[places]
    real = np.abs(scores) > sample.limit
    if long_tailed:  # large residuals are then to be expected
        apart = isolated(np.append(scores, sample.limit), sample.limit)[:-1]
        real &= apart | (whole.cooks_distance[rows] > 1)
    order = np.argsort(-np.abs(scores[real]), kind="stable")
    return rows[real][order], scores[real][order]


def _beyond_a_curve(clean: Fit, sample: Sample) -> Array:
    """Mark the rows at the far ends of a curve that bends their way, where its form is a guess."""
    x = sample.x[:, sample.curved]
    low, high = np.quantile(x[: sample.kept], (0.01, 0.99), axis=0) if sample.curved else (0, 0)
    straight = clean.residuals[sample.rows] * sample.root_weights
    bend = (straight - sample.residuals) * np.sign(straight)
    towards = (bend > 0.1 * np.abs(straight)) & (bend < 3 * np.abs(straight))
    return np.asarray(towards & np.any((x < low) | (x > high), axis=1))


def _remote(whole: Fit, sample: Sample) -> dict[int, int]:
    """Return the rows whose leverage sets them apart, each with its most unusual column.

    A skewed column always has some far rows, and so has a rare category. Those do not count.
    """
    candidates = whole.remote(0.01)
    if not len(candidates):
        return {}
    places = np.argsort(-whole.leverage[sample.rows], kind="stable")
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
    found = {}
    for k, j in enumerate(_culprits(whole, sample.x[places[:count]])):
        z = (others[:, j] - centres[j]) / max(deviations[j], 1e-300)
        compact = len(z) >= 50 and np.mean(z**4) < 4.5
        dominant = leverage[k] > 0.5 and distances[k] >= 10 * distances[count]
        is_category = len(np.unique(sample.x[:, j])) <= 2
        if k < lone or (not is_category and (compact or dominant)):
            found[int(sample.rows[places[k]])] = j
    return found


def _culprits(whole: Fit, x: Floats) -> list[int]:
    """Return, for each of some rows, the column that adds most to its leverage."""
    z = (x - (whole.moments.means - whole.origins)[:-1]) / np.where(
        whole.deviation > 0, whole.deviation, np.inf
    )
    pulls = np.linalg.solve(whole.correlation + 1e-9 * np.eye(z.shape[1]), z.T).T
    return [int(j) for j in np.argmax(z * pulls, axis=1)]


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


def _subject(rows: list[int], one: str, several: str) -> str:
    return f"{sentence(numbered(rows))} (counting from 0) {several if rows[1:] else one}"


def _describe_unexplained(whole: Fit, sample: Sample, rows: Array, scores: Floats) -> Finding:
    worst, several = int(rows[0]), len(rows) > 1
    size = "over 1,000" if abs(scores[0]) > 1000 else f"{abs(scores[0]):.3g}"
    allowing = " (allowing for the patterns below)" if sample.refined else ""
    cook = whole.cooks_distance[worst]
    pull = "" if np.isnan(cook) else f" and Cook's distance {figure(cook, 2)}"
    return Finding(
        kind="outlier",
        rows=rows.tolist(),
        problem=f"{_subject(rows.tolist(), 'does', 'do')} not follow the others. "
        f"{f'Row {worst}' if several else 'It'} lies {size} standard deviations "
        f"{'above' if scores[0] > 0 else 'below'} their fit{allowing}, and has leverage "
        f"{figure(whole.leverage[worst], 2)}{pull}.",
        advice="Look for a wrong value. Correct it, or compare the fit with and without "
        f"{'these rows' if several else 'this row'}.",
        evidence={"studentised_residual": scores.tolist(), **_evidence(whole, rows)},
    )


def _describe_remote(whole: Fit, sample: Sample, remote: dict[int, int]) -> Finding:
    rows, features = list(remote), list(dict.fromkeys(remote.values()))
    several, leverage = len(rows) > 1, whole.leverage[rows[0]]
    categories = dict.fromkeys(sample.schema.indicator_of(j) for j in features)
    if None in categories:
        place = f"far from the others in {named(sample.schema, features)}"
        advice = (
            f"Make sure of the values, and gather more rows like {'them' if several else 'it'}."
        )
    else:
        place = f"alone in a level of {listed([repr(name) for name in categories])}"
        advice = "Merge each such level into another."
    effect = (
        "the fit must pass through it, whether it is right or wrong"
        if leverage > _LONE_LEVERAGE
        else "it has an outsize say in the fit"
    )
    return Finding(
        kind="outlier",
        rows=rows,
        columns=labels(sample.schema, features),
        problem=f"{_subject(rows, 'is', 'are')} {place}. {f'Row {rows[0]}' if several else 'It'} "
        f"has leverage {figure(leverage, 2)}, so {effect}.",
        advice=advice,
        evidence=_evidence(whole, np.array(rows)),
    )
