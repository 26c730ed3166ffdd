"""Rows whose predictions need a warning. Counts add over batches, so that a file warns once."""

from __future__ import annotations

from typing import NamedTuple

from .._data.schema import Unseen
from .._output.layout import counted, listed
from ..exceptions import CollinearityWarning, UnseenLevelWarning, warn


class Caveats(NamedTuple):
    """Counts of the rows with unseen levels, and of those that the fit does not determine."""

    n_unseen: int = 0
    #: Each unseen level, with the name of its column first.
    levels: frozenset[tuple[str, str]] = frozenset()
    n_undetermined: int = 0
    #: The position of the first undetermined row, if it is known.
    first: int | None = None

    @classmethod
    def of(cls, unseen: Unseen | None) -> Caveats:
        """Count the rows with unseen levels."""
        return cls(int(unseen.rows.sum()), frozenset(unseen.levels)) if unseen else cls()

    def then(self, other: Caveats) -> Caveats:
        """Return the caveats about both sets of rows."""
        return Caveats(
            self.n_unseen + other.n_unseen,
            self.levels | other.levels,
            self.n_undetermined + other.n_undetermined,
        )

    def warn(self, penalised: bool) -> None:
        """Give at most one warning of each kind."""
        if self.n_unseen:
            levels = [f"{level!r:.40} in column {name!r}" for name, level in sorted(self.levels)]
            outcome = (
                "Such a level has no effect on the prediction"
                if penalised
                else "Least squares cannot predict such rows, so they were passed over"
            )
            warn(
                f"found {counted(len(levels), 'unseen level')} in {counted(self.n_unseen, 'row')}: "
                f"{listed(levels, 5)}. {outcome}",
                UnseenLevelWarning,
            )
        if self.n_undetermined:
            where = "" if self.first is None else f", the first at row {self.first}"
            problem = (
                f"the data does not determine the prediction for "
                f"{counted(self.n_undetermined, 'row')}{where}: the fit had collinear or constant "
                "columns, and such a row departs from that pattern"
            )
            remedy = "Fit on rows like it, drop the columns that the summary names, or use Ridge"
            warn(CollinearityWarning(problem, remedy, kind="undetermined"))
