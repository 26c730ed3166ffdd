"""What a fit with fixed effects or instruments holds besides an ordinary one."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core import inference
from .._data import Floats
from .._data.ids import Levels


class Effects:
    """One absorbed factor. Its levels are those that had a row of positive weight."""

    def __init__(self, levels: Levels, values: Floats, relation: Floats | None) -> None:
        self.levels, self.values = levels, values
        #: Each level's term in the relation of the fit's domain, if it has one.
        self.relation = relation

    @functools.cached_property
    def by_level(self) -> dict[Any, float]:
        pairs = list(zip(self.levels.keys, self.values.tolist(), strict=True))
        with contextlib.suppress(TypeError):  # ids of several types have no order
            pairs = sorted(pairs)
        return dict(pairs)

    def to_state(self) -> dict[str, Any]:
        levels = {"columns": self.levels.columns, "labels": self.levels.labels}
        return levels | {"values": self.values, "relation": self.relation}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Effects:
        return cls(Levels(state["columns"], state["labels"]), state["values"], state["relation"])


class Test(NamedTuple):
    """The figures of one of the core's F tests."""

    f: float
    df_num: int
    df_den: int
    estimate: float
    stderr: float
    sum_sq: float
    #: The name of the core's `Obstacle`.
    obstacle: str

    @classmethod
    def of(cls, found: inference.WaldTest) -> Test:
        return cls._make(
            [*(getattr(found, name) for name in cls._fields[:-1]), found.obstacle.name]
        )


class Panel(NamedTuple):
    """As in the core's `PanelFit`."""

    #: The coefficients and the intercept that predictions use where the data determines none.
    slopes: Floats
    constant: float
    #: For each factor, its levels without the singletons.
    n_levels: Sequence[int]
    n_singletons: int
    n_redundant: int
    within_r2: float
    constant_within: Sequence[int]
    #: Empty if a file left them out.
    effects: Sequence[Effects]

    #: For each endogenous coefficient, which come last, under the covariance that the fit keeps.
    first_stage: Sequence[Test]
    sargan: float
    sargan_df: int
    wu_hausman: Test
    #: Whether some column singles out so few rows that the covariance matrix could show them.
    has_rare_rows: bool

    def to_state(self) -> dict[str, Any]:
        """Return the fields in built-in types and arrays."""
        return self._asdict() | {
            "effects": [each.to_state() for each in self.effects],
            "first_stage": [tuple(each) for each in self.first_stage],
            "wu_hausman": tuple(self.wu_hausman),
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Panel:
        """Undo `to_state`."""
        return cls(**state)._replace(
            effects=[Effects.from_state(each) for each in state["effects"]],
            first_stage=[Test(*each) for each in state["first_stage"]],
            wu_hausman=Test(*state["wu_hausman"]),
        )

    def for_predictions(self, coef: Floats, intercept: float) -> tuple[Floats, float]:
        """Return a fit's coefficients and intercept, with a number in place of each NaN."""
        constant = self.constant if np.isnan(intercept) else intercept
        return np.where(np.isnan(coef), self.slopes, coef), constant
