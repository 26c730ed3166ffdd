"""What the core's inference finds, in a form that a result can keep and store."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from .._core import inference
from .._data import Floats


class Statistics(NamedTuple):
    """What the core finds for one target of least squares. A `Summary` at any level follows."""

    coef: Floats
    stderr: Floats
    t: Floats
    #: For each term, why it has no standard error, "fragile" if it has a doubtful one, or "none".
    obstacles: tuple[str, ...]
    n_rows: int
    df_model: int
    df_resid: int
    df_test: int
    rss: float
    ess: float
    tss: float
    sigma: float
    r2: float
    adjusted_r2: float
    f: float
    log_likelihood: float
    aic: float
    bic: float
    #: Whether the total sum of squares is about the mean, and whether the fit is exact.
    centred: bool
    exact: bool


class Errors(NamedTuple):
    """What one covariance makes of a least-squares fit."""

    cov: str
    targets: Sequence[Statistics]
    #: For each target, what tests need. Empty if a file left that out.
    estimates: Sequence[inference.Estimates] = ()
    #: The name of each column of groups, or "" where it had none.
    groups: Sequence[str] = ()
    #: For "cluster", the number of groups in each of those columns.
    clusters: Sequence[int] = ()
    periods: int = 0
    lags: int = 0
    #: The targets for which negative eigenvalues were made zero.
    clipped: Sequence[int] = ()
    #: Whether `estimates` could give away a row of the data.
    exposes_row: bool = False

    @classmethod
    def of(cls, found: list[inference.Summary], cov: str, groups: Sequence[str] = ()) -> Errors:
        """Convert the core's summaries."""
        first = found[0]
        return cls(
            cov,
            [_statistics(each) for each in found],
            [each.estimates for each in found],
            tuple(groups),
            tuple(first.clusters),
            first.periods,
            first.lags,
            [target for target, each in enumerate(found) if each.clipped],
            any(each.exposes_row for each in found),
        )

    def to_state(self) -> dict[str, Any]:
        """Return the fields in built-in types and arrays."""
        return self._asdict() | {
            "targets": [each._asdict() for each in self.targets],
            "estimates": [each.record() for each in self.estimates],
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Errors:
        """Undo `to_state`."""
        return cls(**state)._replace(
            targets=[Statistics(**each) for each in state["targets"]],
            estimates=[inference.Estimates(each) for each in state["estimates"]],
        )


def _statistics(found: inference.Summary) -> Statistics:
    obstacles = [each.name for each in found.obstacles]
    for term in found.fragile:
        obstacles[term] = "fragile"
    fields = {name: getattr(found, name) for name in Statistics._fields if name != "obstacles"}
    return Statistics(**fields, obstacles=tuple(obstacles))
