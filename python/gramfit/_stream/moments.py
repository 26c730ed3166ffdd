"""The public `Moments`, which merge exactly."""

from __future__ import annotations

from typing import Any

from .. import _core
from .._data import Floats, scalars
from .._data.arrays import is_dask
from .labelled import FoldAssignment, LabelledMoments

#: Of the state in a pickle. docs/saving.md describes it.
PICKLE_VERSION = 1


def read_moments(
    X: Any,
    y: Any,
    weights: Any,
    missing: str,
    n_jobs: int | None,
    split: FoldAssignment | None = None,
) -> LabelledMoments:
    """Read data, here or on Dask's workers."""
    if is_dask(X):
        from . import dask

        return dask.read_moments(X, y, weights, missing, n_jobs, split)
    return LabelledMoments.read(X, y, weights, missing, scalars.threads(n_jobs), split)


def require_known_version(version: int) -> None:
    """Refuse a pickle whose state this release might misread."""
    if version > PICKLE_VERSION:
        raise ValueError(
            f"this pickle has version {version}, which is newer than this gramfit reads "
            f"({PICKLE_VERSION}); upgrade gramfit"
        )


class Moments:
    """The total weight, row count, means and centred cross-products of ``[X y]``.

    They are all that a linear model needs of its data. They add with ``+``, and pickle.

    Examples
    --------
    >>> both = Moments.from_data([[1], [2]], [3, 5]) + Moments.from_data([[3]], [7])
    >>> both.n_rows, both.means
    (3, array([2., 5.]))
    """

    def __init__(self, labelled: LabelledMoments) -> None:
        self._labelled = labelled

    @classmethod
    def from_data(
        cls,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        missing: str = "raise",
        n_jobs: int | None = None,
    ) -> Moments:
        """Read the data. The arguments are as for an estimator."""
        return cls(read_moments(X, y, sample_weight, missing, n_jobs))

    @property
    def _core(self) -> _core.Moments:
        return self._labelled.folds[0]

    @property
    def n_rows(self) -> int:
        """The number of rows of positive weight."""
        return self._core.rows

    @property
    def n_dropped(self) -> int:
        """The number of rows that ``missing="drop"`` left out."""
        return self._labelled.n_dropped

    @property
    def weight(self) -> float:
        """The total weight."""
        return self._core.weight

    @property
    def means(self) -> Floats:
        """The weighted mean of each numeric column and each level, then of each target."""
        return self._core.means

    def __add__(self, other: Moments) -> Moments:
        if not isinstance(other, Moments):
            return NotImplemented
        return Moments(self._labelled.then(other._labelled))

    def __radd__(self, other: object) -> Moments:
        """Let the built-in `sum`, which starts from 0, add moments."""
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __getstate__(self) -> tuple[int, dict[str, Any]]:
        return PICKLE_VERSION, self._labelled.to_state()

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, dict):  # from gramfit 0.1.0
            self._labelled = state["_tally"]
        else:
            require_known_version(state[0])
            self._labelled = LabelledMoments.from_state(state[1])

    def __repr__(self) -> str:
        core = self._core
        return f"<Moments of {core.rows} rows, {core.features} features, {core.targets} targets>"
