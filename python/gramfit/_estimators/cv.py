"""The estimators that choose their penalty by cross-validation."""

from __future__ import annotations

import numbers
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from .. import _core
from .._data import scalars
from .._data.dataset import Dataset
from .._data.schema import Schema
from .._results.result import FEWEST_RIDGE_ALPHAS
from .._stream.labelled import MOST_FOLDS, FoldAssignment
from ..exceptions import warn
from .base import LinearModel, warn_unconverged
from .options import (
    DEFAULT_MAX_ITER,
    DEFAULT_TOL,
    core_grid,
    core_options,
    core_penalty,
    numbers_of,
)
from .splits import read_splits
from .state import Fitted

_Result = tuple[_core.Fit, dict[str, Any]]


@dataclass(init=False, repr=False, eq=False, kw_only=True)
class CrossValidatedModel(LinearModel):
    """A model fitted to all the rows, at the alpha that did best on rows left out.

    With several targets, `LassoCV` and `ElasticNetCV` choose for each, and these attributes gain a
    first axis over the targets. `RidgeCV` chooses one alpha, by the mean of their errors.

    Attributes
    ----------
    alpha_ : float
    alphas_ : array of shape (alphas,)
    mse_path_ : array of shape (alphas, folds)
        Each fold's weighted mean squared error. Leave-one-out counts as one fold.
    mse_mean_, mse_stderr_ : arrays of shape (alphas,)
        The mean over the folds, each by its weight, and its standard error.
    cv_mse_ : float
        That mean at `alpha_`. With several targets it has each one's own, in any search.
    """

    #: The folds that ``cv=None`` stands for; 0 is leave-one-out.
    _DEFAULT_FOLDS: ClassVar[int]

    alphas: Any = 100
    cv: Any = None
    shuffle: bool = True
    rule: str = "min"
    standardize: bool = False
    penalty_factor: Any = None

    alpha_ = Fitted()
    alphas_ = Fitted()
    mse_path_ = Fitted()
    mse_mean_ = Fitted()
    mse_stderr_ = Fitted()
    cv_mse_ = Fitted()

    def _grid(self) -> _core.Grid:
        raise NotImplementedError

    def _l1_ratios(self) -> list[float]:
        return []

    def _search(self, folds: int) -> _core.Search:
        rule = scalars.choice(self.rule, "rule", ("min", "1se"))
        shuffle = scalars.flag(self.shuffle, "shuffle")
        return _core.Search(self._grid(), self._l1_ratios(), folds, rule == "1se", shuffle)

    def _n_folds(self) -> int | None:
        """Return None where `cv` gives the splits itself."""
        if self.cv is None:
            return self._DEFAULT_FOLDS
        if isinstance(self.cv, numbers.Real):
            if (count := scalars.integer(self.cv, "cv")) < 2:
                raise ValueError(f"cv is {count}; cross-validation needs at least 2 folds")
            return count
        if isinstance(self.cv, str) or not (
            hasattr(self.cv, "split") or isinstance(self.cv, Iterable)
        ):
            raise ValueError(
                f"cv is {self.cv!r}; give a number of folds, a scikit-learn splitter, "
                "or a list of (train, test) row indices"
            )
        return None

    def _check_parameters(self) -> None:
        super()._check_parameters()
        self._options()
        self._search(self._n_folds() or 0)

    def _solve(self, data: Dataset, X: Any, threads: int) -> _Result:
        folds = self._n_folds()
        splits = read_splits(self.cv, data, X) if folds is None else []
        search = self._search(folds or 0)
        return self._chosen(
            _core.cross_validate(data.core, self._options(data.x.schema), search, splits, threads)
        )

    def _stream_folds(self) -> FoldAssignment:
        folds = self._n_folds()
        if folds is None:
            raise ValueError(
                "cv gives splits, which need all the rows at once; for chunks or Dask, "
                "give a number of folds"
            )
        if folds > MOST_FOLDS:
            raise ValueError(f"cv is {folds}; for chunks or Dask, give at most {MOST_FOLDS} folds")
        return FoldAssignment(folds or 10, self.shuffle)

    def _solve_folds(self, folds: list[_core.Moments], schema: Schema, threads: int) -> _Result:
        rows = sum(fold.rows for fold in folds)
        if rows < (least := 2 if self.cv is None else len(folds)):
            raise ValueError(f"cv={self.cv} needs at least {least} rows, but there are {rows}")
        search = self._search(len(folds))
        return self._chosen(
            _core.cross_validate_moments(folds, self._options(schema), search, threads)
        )

    def _chosen(self, found: _core.Selection) -> _Result:
        warn_unconverged(found.convergence, vars(self).get("max_iter", DEFAULT_MAX_ITER))
        each = [self._fields(choice) for choice in found.choices]
        state = {name: np.array([one[name] for one in each]) for name in each[0]}
        state = state if len(each) > 1 else each[0]
        errors = found.target_errors
        if np.ndim(self.alphas) > 0:  # every target and ratio has the same
            state["alphas"] = found.choices[0].alphas[: len(self.alphas)]
            self._warn_of_ends(found)
        return found.fit, state | {"cv_mse": errors if len(errors) > 1 else float(errors[0])}

    def _fields(self, choice: _core.Choice) -> dict[str, Any]:
        ratios = len(self._l1_ratios())
        shape = (ratios, len(choice.alphas) // ratios) if ratios > 1 else choice.alphas.shape
        state = {
            "alpha": choice.alpha,
            "alphas": choice.alphas.reshape(shape),
            "mse_path": choice.errors.reshape(*shape, -1),
            "mse_mean": choice.mean_errors.reshape(shape),
            "mse_stderr": choice.standard_errors.reshape(shape),
        }
        return state | {"l1_ratio": choice.l1_ratio} if ratios else state

    def _warn_of_ends(self, found: _core.Selection) -> None:
        """Warn if an alpha beyond those that the user gave might have done better."""
        for choice, model in zip(
            found.choices, found.fit.targets[: len(found.choices)], strict=True
        ):
            alphas = choice.alphas
            best, least, most = alphas[choice.mean_errors.argmin()], alphas.min(), alphas.max()
            at_least = best == least > 0
            at_most = best == most and model.coef.any()  # nothing lies beyond the empty model
            if least < most and (at_least or at_most):
                warn(
                    f"the {'least' if at_least else 'largest'} of the alphas, {best:g}, did best, "
                    "so one beyond it may do better. Give a wider range, or leave alphas out",
                    UserWarning,
                )
                return


@dataclass(repr=False, eq=False)
class RidgeCV(CrossValidatedModel):
    """`Ridge`, with the alpha of least mean squared error on rows left out.

    Parameters
    ----------
    alphas : int, float or list of float, default 100
        An int of at least 10 asks for that many, from next to no fit to next to no penalty.
    cv : int, splitter or list of (train, test), optional
        By default, exact leave-one-out, which standardises by the scales of all the rows.
        Chunks and Dask then use 10 folds.
    shuffle : bool, default True
        As for `ElasticNetCV`.
    rule : {"min", "1se"}, default "min"
        "1se" takes the largest alpha whose error is within one standard error of the least.
    fit_intercept, standardize, penalty_factor, n_jobs, missing
        As for `Ridge`.

    Examples
    --------
    >>> RidgeCV().fit([[1], [2], [3], [4]], [3, 5, 7, 9]).coef_.round(4)
    array([2.])
    """

    _DEFAULT_FOLDS = 0

    alphas: Any = 100  # which may be given by position

    def _grid(self) -> _core.Grid:
        count = self.alphas
        if isinstance(count, numbers.Integral) and int(count) < FEWEST_RIDGE_ALPHAS:
            raise ValueError(
                f"alphas is {count}, which could be an alpha or a count of them. For that alpha, "
                f"write {count}.0; a count must be at least {FEWEST_RIDGE_ALPHAS}"
            )
        return core_grid(self.alphas)

    def _options(self, schema: Schema | None = None) -> _core.Options:
        penalty = core_penalty("ridge", 0.0, 0.0, self.penalty_factor, self.standardize, False)
        return core_options(schema, penalty, self.fit_intercept)


@dataclass(repr=False, eq=False)
class ElasticNetCV(CrossValidatedModel):
    """`ElasticNet`, with the alpha and l1_ratio of least mean squared error on rows left out.

    With several l1_ratios, `mse_path_`, `mse_mean_` and `mse_stderr_` gain an axis over them,
    before that of the alphas. Alphas that were given stay one list in `alphas_`.

    Parameters
    ----------
    l1_ratio : float or list of float, default 0.5
    alphas, eps
        As for `fit_path`.
    cv : int, splitter or list of (train, test), default 5
    shuffle : bool, default True
        Whether a number of folds are each spread over the rows, by a fixed rule. If not, each is a
        run of consecutive rows, as in scikit-learn's KFold.
    rule : {"min", "1se"}, default "min"
        "1se" takes the largest alpha whose error is within one standard error of the least.
    fit_intercept, standardize, penalty_factor, positive, tol, max_iter, n_jobs, missing
        As for `ElasticNet`. Each fold is standardised by its own training rows.

    Attributes
    ----------
    l1_ratio_ : float

    Examples
    --------
    >>> ElasticNetCV(l1_ratio=[0.5, 1], cv=2).fit([[1], [2], [3], [4]], [3, 5, 7, 9]).l1_ratio_
    1.0
    """

    _DEFAULT_FOLDS = 5

    _: KW_ONLY
    l1_ratio: Any = 0.5
    eps: float | str = "auto"
    cv: Any = 5
    positive: bool = False
    tol: float = DEFAULT_TOL
    max_iter: int = DEFAULT_MAX_ITER

    l1_ratio_ = Fitted()

    def _grid(self) -> _core.Grid:
        return core_grid(self.alphas, self.eps)

    def _l1_ratios(self) -> list[float]:
        return numbers_of(self.l1_ratio, "l1_ratio")

    def _options(self, schema: Schema | None = None) -> _core.Options:
        penalty = core_penalty(
            "elastic_net", 0.0, 1.0, self.penalty_factor, self.standardize, self.positive
        )
        return core_options(schema, penalty, self.fit_intercept, "auto", self.tol, self.max_iter)


@dataclass(repr=False, eq=False)
class LassoCV(ElasticNetCV):
    """`Lasso`, with the alpha of least mean squared error on rows left out.

    The parameters are `ElasticNetCV`'s, without `l1_ratio`.

    Examples
    --------
    >>> LassoCV(cv=2).fit([[1], [2], [3], [4]], [3, 5, 7, 9]).coef_.round(4)
    array([2.])
    """

    l1_ratio: ClassVar[float] = 1.0  # type: ignore[misc]
