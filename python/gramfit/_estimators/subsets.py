"""`BestSubset`."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from .. import _core
from .._core import robust_subsets
from .._data import scalars
from .._data.dataset import Dataset
from .._data.schema import Schema
from .._results.result import FitResult
from .._stream.labelled import MOST_FOLDS, FoldAssignment
from ..exceptions import InputError
from .base import LinearModel
from .state import Fitted

_METHODS, _CRITERIA = robust_subsets.Method.__members__, robust_subsets.Criterion.__members__


@dataclass(repr=False, eq=False)
class BestSubset(LinearModel):
    """Least squares on the best subset of the columns. The others get a coefficient of zero.

    A category, or a term of a formula, enters whole. A subset's size is its number of coefficients,
    besides the intercept. Each target has its own search.

    Parameters
    ----------
    max_features : int, optional
        The largest size. By default every column, or half the rows if there are too few for that.
    method : {"auto", "exact", "forward", "backward"}, default "auto"
        "exact" is branch and bound, for up to 256 columns. "auto" is "exact" until a fixed budget
        of work is spent, and "forward" for more columns.
    criterion : {"bic", "aic", "adjusted_r2", "cv"}, default "bic"
        What chooses the size. "cv" repeats the search inside each fold.
    cv : int, default 5
        The number of folds, for that criterion.
    shuffle : bool, default True
        As for `ElasticNetCV`.
    fit_intercept, n_jobs, missing
        As for `LinearRegression`.

    Attributes
    ----------
    subsets_ : list of lists of int
        For each size k from 0, the places in `coef_` of the best subset of at most that size.
    rss_path_, criterion_path_ : arrays of shape (sizes,)
        For "cv", the criterion is the mean squared error.
    size_ : int
        The chosen k.
    proved_best_ : bool
        Whether each of `subsets_` was proved to have the least RSS.

    Examples
    --------
    >>> X = [[1, 4], [2, 1], [3, 5], [4, 9], [5, 2], [6, 6]]
    >>> BestSubset().fit(X, [3, 5, 7, 9, 11, 13]).coef_
    array([2., 0.])
    """

    _PENALISED = False

    max_features: int | None = None
    method: str = "auto"
    criterion: str = "bic"
    _: KW_ONLY
    cv: int = 5
    shuffle: bool = True

    subsets_ = Fitted()
    rss_path_ = Fitted()
    criterion_path_ = Fitted()
    size_ = Fitted()
    proved_best_ = Fitted()

    def _n_folds(self) -> int:
        if self.criterion != "cv":
            return 1
        if not 2 <= (folds := scalars.integer(self.cv, "cv")) <= MOST_FOLDS:
            raise InputError(f"is {folds}", f"give from 2 to {MOST_FOLDS} folds", subject="cv")
        return folds

    def _subset_options(self, schema: Schema | None = None) -> robust_subsets.SubsetOptions:
        most = self.max_features
        if most is not None and (most := scalars.integer(most, "max_features")) < 1:
            raise InputError(f"is {most}", "give at least 1", subject="max_features")
        return robust_subsets.SubsetOptions(
            most,
            _METHODS[scalars.choice(self.method, "method", tuple(_METHODS))],
            _CRITERIA[scalars.choice(self.criterion, "criterion", tuple(_CRITERIA))],
            scalars.flag(self.fit_intercept, "fit_intercept"),
            [len(term.features) for term in schema.terms()] if schema else [],
            self._n_folds(),
            scalars.flag(self.shuffle, "shuffle"),
        )

    def _check_parameters(self) -> None:
        super()._check_parameters()
        self._subset_options()

    def _check_columns(self, schema: Schema) -> None:
        """No parameter depends on the columns."""

    def _stream_folds(self) -> FoldAssignment | None:
        return FoldAssignment(self._n_folds(), self.shuffle) if self.criterion == "cv" else None

    def _solve(self, data: Dataset, X: Any, threads: int) -> tuple[_core.Fit, dict[str, Any]]:
        return self._solve_folds(data.core, data.x.schema, threads)

    def _solve_folds(
        self, folds: list[_core.Moments] | _core.Data, schema: Schema, threads: int
    ) -> tuple[_core.Fit, dict[str, Any]]:
        found = robust_subsets.best_subset(folds, self._subset_options(schema), threads)
        paths = found.paths
        return found.fit, {
            "subsets": [path.subsets for path in paths],
            "rss_path": np.array([path.rss for path in paths]),
            "criterion_path": np.array([path.criterion for path in paths]),
            "size": np.array([path.chosen for path in paths]),
            "proved_best": np.array([path.proved for path in paths]),
        }

    def _result_of(
        self, fit: _core.Fit, schema: Schema, flat: bool, n_dropped: int, *more: Any
    ) -> FitResult:
        """Keep no moments, which only tests and intervals would need."""
        fields = more[-1]
        if flat:
            fields = {
                k: v.item() if k in ("size", "proved_best") else v[0] for k, v in fields.items()
            }
        return super()._result_of(fit, schema, flat, n_dropped, None, None, fields)


BestSubset.__module__ = "gramfit"  # which is how a pickle names it
