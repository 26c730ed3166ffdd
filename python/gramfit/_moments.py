"""The moments of a data set, which merge exactly."""

from __future__ import annotations

from typing import Any

from . import _core, _parameters
from ._arrays import Floats
from ._validation import Schema, read_dataset
from .exceptions import BadValueError


class Moments:
    """The total weight, row count, means and centred cross-products of ``[X y]``.

    They are all that a linear model needs of its data. They add with ``+``, and pickle.

    Examples
    --------
    >>> both = Moments.from_data([[1], [2]], [3, 5]) + Moments.from_data([[3]], [7])
    >>> both.n_rows, both.means
    (3, array([2., 5.]))
    """

    def __init__(self, core: _core.Moments, schema: Schema, flat: bool, n_dropped: int) -> None:
        self._core = core
        self._schema = schema
        self._flat = flat
        self.n_dropped = n_dropped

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
        threads = _parameters.threads(n_jobs)
        data = read_dataset(X, y, sample_weight, missing, threads)
        try:
            core = _core.Moments.from_data(data.core, threads)
        except BadValueError as error:
            data.x.schema.name_in(error)
            raise
        return cls(core, data.x.schema, data.y.ndim == 1, data.n_dropped)

    @property
    def n_rows(self) -> int:
        """The number of rows of positive weight."""
        return self._core.rows

    @property
    def weight(self) -> float:
        """The total weight."""
        return self._core.weight

    @property
    def means(self) -> Floats:
        """The weighted mean of each feature, then of each target."""
        return self._core.means

    def __add__(self, other: Moments) -> Moments:
        if not isinstance(other, Moments):
            return NotImplemented
        ours, theirs = self._schema.names, other._schema.names
        if ours and theirs and ours != theirs:
            raise ValueError(f"moments of columns {ours} cannot merge with those of {theirs}")
        schema = self._schema if ours else other._schema
        n_dropped = self.n_dropped + other.n_dropped
        return Moments(self._core + other._core, schema, self._flat, n_dropped)

    def __repr__(self) -> str:
        core = self._core
        return f"<Moments of {core.rows} rows, {core.features} features, {core.targets} targets>"
