"""What fixed effects and instruments add to a summary."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

from scipy import special

from .._output.layout import listed
from .hypotheses import WaldTest
from .result import FitResult

#: Staiger and Stock's rule of thumb for the first stage.
_LEAST_F = 10


def figures(fit: FitResult, names: Sequence[str], cov: str) -> dict[str, Any]:
    """Return the fields of a `Summary` that only such a fit has."""
    panel = fit.panel
    assert panel
    fields: dict[str, Any] = {
        "absorbed": dict(zip(_factors(fit), panel.n_levels, strict=True)),
        "n_singletons": panel.n_singletons,
        "n_redundant": panel.n_redundant,
        "within_r2": panel.within_r2,
    }
    if not panel.first_stage:
        return fields
    stages = zip(names[-len(panel.first_stage) :], panel.first_stage, strict=True)
    return fields | {
        "first_stage": {
            name: WaldTest.of(test, f"the instruments of {name}", cov) for name, test in stages
        },
        "sargan": panel.sargan,
        "sargan_df": panel.sargan_df,
        "sargan_pvalue": float(special.chdtrc(panel.sargan_df, panel.sargan)),
        "wu_hausman": WaldTest.of(panel.wu_hausman, "exogeneity", "classical"),
    }


def _factors(fit: FitResult) -> list[str]:
    assert fit.schema.formula
    return ["^".join(columns) for columns in fit.schema.formula.absorbed]


def obstacle_notes(fit: FitResult, names: Sequence[str], obstacles: Sequence[str]) -> Iterator[str]:
    """Give the reason for each coefficient that is NaN."""
    assert fit.panel
    factors, within = _factors(fit), fit.panel.constant_within
    by_cause: dict[int | None, list[str]] = {}
    for j, obstacle in enumerate(obstacles):
        if obstacle in ("constant", "collinear"):
            cause = (within[j] if factors else -1) if obstacle == "constant" else None
            by_cause.setdefault(cause, []).append(names[j])
    for cause, own in by_cause.items():
        terms, one = listed(own), len(own) == 1
        outcome = f"so {'it has' if one else 'they have'} no coefficient."
        if cause is None:
            net = ", net of the fixed effects," if factors else ","
            yield (
                f"The columns are collinear{net} so the data does not determine {terms}. Drop a "
                "column from each dependent set."
            )
        elif cause >= 0 or not factors:
            where = f" within {factors[cause]}" if factors else ""
            yield f"{terms} {'does' if one else 'do'} not vary{where}, {outcome}"
        else:
            yield f"The effects of {listed(factors)} together absorb {terms}, {outcome}"


def instrument_notes(fields: dict[str, Any], cov: str) -> Iterator[str]:
    """Note what to know before trusting two-stage least squares, given the `figures`."""
    if not (stages := fields.get("first_stage")):
        return
    if weak := [name for name, test in stages.items() if test.f < _LEAST_F]:
        yield (
            f"The instruments are weak: the first-stage F of {listed(weak)} is below {_LEAST_F}. "
            "The estimates may be biased, and their errors too small."
        )
    elif len(stages) > 1:
        yield (
            "Each first-stage F is of one regressor alone. The instruments are still weak if they "
            "move those regressors alike."
        )
    for test in (*stages.values(), fields["wu_hausman"]):
        yield from test.notes
    if cov != "classical":
        tests = "The Wu-Hausman test assumes"
        if not math.isnan(fields["sargan"]):
            tests = "Sargan's and the Wu-Hausman test assume"
        yield f"{tests} independent errors of equal variance, unlike the rest of this summary."
