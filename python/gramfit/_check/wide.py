"""Far more columns than rows, which are fitted through a few that span the others.

Take a basis of the columns, and a basis of those that it leaves. The two give the same residuals
and leverages as all the columns, on any of the rows. They give each of their own columns the same
variance inflation too, and every other column's is infinite.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .. import _core
from .._data import Array, Floats
from .._data.dataset import Dataset


class Spanning(NamedTuple):
    """Those columns' places, and the data with them alone."""

    features: Array
    data: Dataset

    @staticmethod
    def saves_work(data: Dataset) -> bool:
        """Tell whether there are more columns than two bases could need."""
        return data.x.schema.n_features > 2 * data.x.n_rows

    @staticmethod
    def of(data: Dataset, cells: Floats, standardised: Floats, epsilon: Floats) -> Spanning:
        """Choose by the `standardised` observations, and copy from the `cells` of all the rows."""
        varies = standardised.any(axis=0)
        left = np.flatnonzero(varies) if varies.any() else np.arange(1)
        first = left[_basis(standardised[:, left])]
        left = np.setdiff1d(left, first)
        features = np.union1d(first, left[_basis(standardised[:, left])])
        # A column's type says how finely it can be told from the others.
        columns = [cells[:, j].astype("f4" if epsilon[j] > 1e-10 else "f8") for j in features]
        core = _core.Data([*columns], data.y, data.weights, data.n_dropped > 0)
        return Spanning(features, data._replace(core=core, x=data.x._replace(matrix=[*columns])))

    def widened(self, values: Floats, others: Floats) -> Floats:
        """Return `others`, with these values in the places of the chosen columns."""
        others[self.features] = values
        return others


def _basis(columns: Floats) -> Array:
    """Return the pivots of Gaussian elimination: no more than the rows, and spanning the rest."""
    from scipy.linalg.lapack import dgetrf

    order = np.arange(columns.shape[1])
    if len(order) > len(columns):
        for step, pivot in enumerate(dgetrf(columns.T)[1].tolist()):
            order[step], order[pivot] = order[pivot], order[step]
    return order[: len(columns)]
