"""The estimators that choose their penalty by cross-validation."""

from __future__ import annotations

import inspect
import numbers
from collections.abc import Iterable
from typing import Any, ClassVar, NoReturn

import numpy as np

from . import _core, _parameters
from ._arrays import Array, Floats, find_table, is_sparse
from ._base import LinearModel, warn_unconverged
from ._folds import MOST_FOLDS
from ._parameters import DEFAULT_EPS, DEFAULT_MAX_ITER, DEFAULT_TOL
from ._validation import Dataset

_Result = tuple[_core.Fit, dict[str, Any]]


class UnsavedSplits:
    """Stands for a `cv` that a model's file could not hold, such as a splitter."""

    def __init__(self, description: str) -> None:
        self.description = description

    def __repr__(self) -> str:
        return f"<unsaved {self.description}>"

    def split(self, X: Any, y: Any) -> NoReturn:
        """Refuse: other splits would quietly choose another alpha."""
        raise ValueError(
            f"cv was {self.description}, which is not saved with a model; "
            "give it again with set_params(cv=...) to fit anew"
        )


class CrossValidatedModel(LinearModel):
    """A model fitted to all the rows, at the alpha that did best on rows left out.

    Attributes
    ----------
    alpha_ : float
    alphas_ : array of shape (alphas,)
    mse_path_ : array of shape (alphas, folds)
        Each fold's weighted mean squared error. Leave-one-out counts as one fold.
    mse_stderr_ : array of shape (alphas,)
        The standard error of the mean over the folds.
    """

    #: The folds that ``cv=None`` stands for; 0 is leave-one-out.
    _DEFAULT_FOLDS: ClassVar[int]

    cv: Any
    rule: str

    alpha_: float
    alphas_: Floats
    mse_path_: Floats
    mse_stderr_: Floats

    def __getstate__(self) -> dict[str, Any]:
        """Let a model pickle after a fit has used up a generator of splits."""
        state = _without_spent_splits(self.__dict__)
        if "_superseded" in state:
            state = state | {"_superseded": _without_spent_splits(state["_superseded"])}
        return state

    def _grid(self) -> _core.Grid:
        raise NotImplementedError

    def _l1_ratios(self) -> list[float]:
        return []

    def _search(self, folds: int) -> _core.Search:
        rule = _parameters.choice(self.rule, "rule", ("min", "1se"))
        return _core.Search(self._grid(), self._l1_ratios(), folds, rule == "1se")

    def _n_folds(self) -> int | None:
        """Return None where `cv` gives the splits itself."""
        if self.cv is None:
            return self._DEFAULT_FOLDS
        if isinstance(self.cv, numbers.Real):
            if (count := _parameters.integer(self.cv, "cv")) < 2:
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
        splits = _splits(self.cv, data, X) if folds is None else []
        search = self._search(folds or 0)
        return self._result(
            _core.cross_validate(data.core, self._options(), search, splits, threads)
        )

    def _n_stream_folds(self) -> int:
        folds = self._n_folds()
        if folds is None:
            raise ValueError(
                "cv gives splits, which need all the rows at once; for chunks or Dask, "
                "give a number of folds"
            )
        if folds > MOST_FOLDS:
            raise ValueError(f"cv is {folds}; for chunks or Dask, give at most {MOST_FOLDS} folds")
        return folds or 10

    def _solve_folds(self, folds: list[_core.Moments], threads: int) -> _Result:
        rows = sum(fold.rows for fold in folds)
        if rows < (least := 2 if self.cv is None else len(folds)):
            raise ValueError(f"cv={self.cv} needs at least {least} rows, but there are {rows}")
        search = self._search(len(folds))
        return self._result(_core.cross_validate_moments(folds, self._options(), search, threads))

    def _result(self, found: _core.Selection) -> _Result:
        warn_unconverged(found.convergence, vars(self).get("max_iter", DEFAULT_MAX_ITER))
        ratios = len(self._l1_ratios())
        alphas = found.alphas.reshape((ratios, -1) if ratios > 1 else -1)
        return found.fit, {
            "alpha_": found.alpha,
            "alphas_": alphas,
            "mse_path_": found.errors.reshape(*alphas.shape, -1),
            "mse_stderr_": found.standard_errors.reshape(alphas.shape),
        }


def _without_spent_splits(parameters: dict[str, Any]) -> dict[str, Any]:
    cv = parameters.get("cv")
    spent = inspect.isgenerator(cv) and inspect.getgeneratorstate(cv) == "GEN_CLOSED"
    return parameters | {"cv": UnsavedSplits("a generator")} if spent else parameters


def _splits(cv: Any, data: Dataset, X: Any) -> list[tuple[Array, Array | None]]:
    """Return each split's test rows, and its training rows unless they are all the others."""
    n = data.x.n_rows
    kept = None
    if hasattr(cv, "split"):
        # A splitter sees the rows that are left, as if the others had been dropped beforehand.
        kept = np.flatnonzero(data.weights) if data.n_dropped and data.weights is not None else None
        y = data.y
        if kept is not None:
            X, y, n = _take(X, kept), y[kept], len(kept)
        if "Group" in type(cv).__name__ and type(cv).__module__.startswith("sklearn."):
            raise ValueError(
                f"{type(cv).__name__} needs groups; give cv=list(splitter.split(X, y, groups))"
            )
        cv = cv.split(X, y)
    splits: list[tuple[Array, Array | None]] = []
    for pair in cv:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise ValueError(f"split {len(splits)} of cv is not a pair of (train, test) rows")
        train, test = (_rows(rows, n, len(splits)) for rows in pair)
        covered = np.zeros(n, bool)
        covered[train] = covered[test] = True
        complement = len(train) + len(test) == n and covered.all()
        if kept is not None:
            train, test = kept[train], kept[test]
        splits.append((test, None if complement else train))
    if not splits:
        raise ValueError("cv gave no splits; if it is an iterator, it may be used up")
    return splits


def _take(X: Any, rows: Array) -> Any:
    """Return some rows of X, in the type that the caller gave."""
    if table := find_table(X, "X"):
        return getattr(table.native, "take", table.native.__getitem__)(rows)
    return (X.tocsr() if is_sparse(X) else np.asanyarray(X))[rows]


def _rows(given: Any, n: int, split: int) -> Array:
    rows = np.asarray(given)
    if rows.dtype.kind == "b" and rows.shape == (n,):
        return np.flatnonzero(rows)
    if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "iu"):
        raise ValueError(f"split {split} of cv must give rows as whole numbers, or as a mask")
    if rows.size and not 0 <= rows.min() <= rows.max() < n:
        raise ValueError(
            f"split {split} of cv names rows {rows.min()} to {rows.max()}, but X has {n}; "
            "make the splits for this data"
        )
    return rows.astype(np.int64, copy=False)


class RidgeCV(CrossValidatedModel):
    """`Ridge`, with the alpha of least mean squared error on rows left out.

    Parameters
    ----------
    alphas : list of float or int, default (0.1, 1.0, 10.0)
        A whole number asks for that many, from next to no fit to next to no penalty.
    cv : int, splitter or list of (train, test), optional
        By default, exact leave-one-out, which standardises by the scales of all the rows.
        Chunks and Dask then use 10 folds.
    rule : {"min", "1se"}, default "min"
        "1se" takes the largest alpha whose error is within one standard error of the least.
    fit_intercept, standardize, penalty_factor, n_jobs, missing
        As for `Ridge`.

    Examples
    --------
    >>> RidgeCV().fit([[1], [2], [3], [4]], [3, 5, 7, 9]).alpha_
    0.1
    """

    _DEFAULT_FOLDS = 0

    alphas: Any
    standardize: bool
    penalty_factor: Any

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        cv: Any = None,
        rule: str = "min",
        fit_intercept: bool = True,
        standardize: bool = False,
        penalty_factor: Any = None,
        n_jobs: int | None = None,
        missing: str = "raise",
    ) -> None:
        self._keep(locals())

    def _grid(self) -> _core.Grid:
        return _parameters.grid(self.alphas)

    def _options(self) -> _core.Options:
        penalty = _parameters.penalty(
            "ridge", 0.0, 0.0, self.penalty_factor, self.standardize, False
        )
        return _parameters.options(penalty, self.fit_intercept)


class ElasticNetCV(CrossValidatedModel):
    """`ElasticNet`, with the alpha and l1_ratio of least mean squared error on rows left out.

    With several l1_ratios, `mse_path_` and `mse_stderr_` gain a first axis over them. So does
    `alphas_`, unless the alphas were given.

    Parameters
    ----------
    l1_ratio : float or list of float, default 0.5
    alphas, eps
        As for `fit_path`.
    cv : int, splitter or list of (train, test), default 5
        A number means that many runs of consecutive rows, as in scikit-learn's KFold.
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

    l1_ratio: Any
    alphas: Any
    eps: float
    standardize: bool
    penalty_factor: Any
    positive: bool
    tol: float
    max_iter: int

    l1_ratio_: float

    def __init__(
        self,
        *,
        l1_ratio: Any = 0.5,
        alphas: Any = 100,
        eps: float = DEFAULT_EPS,
        cv: Any = 5,
        rule: str = "min",
        fit_intercept: bool = True,
        standardize: bool = False,
        penalty_factor: Any = None,
        positive: bool = False,
        tol: float = DEFAULT_TOL,
        max_iter: int = DEFAULT_MAX_ITER,
        n_jobs: int | None = None,
        missing: str = "raise",
    ) -> None:
        self._keep(locals())

    def _grid(self) -> _core.Grid:
        return _parameters.grid(self.alphas, self.eps)

    def _l1_ratios(self) -> list[float]:
        return _parameters.numbers_of(self.l1_ratio, "l1_ratio")

    def _options(self) -> _core.Options:
        penalty = _parameters.penalty(
            "elastic_net", 0.0, 1.0, self.penalty_factor, self.standardize, self.positive
        )
        return _parameters.options(penalty, self.fit_intercept, "auto", self.tol, self.max_iter)

    def _result(self, found: _core.Selection) -> _Result:
        fit, extras = super()._result(found)
        if np.ndim(self.alphas) > 0 and extras["alphas_"].ndim > 1:
            extras["alphas_"] = extras["alphas_"][0]
        return fit, extras | {"l1_ratio_": found.l1_ratio}


class LassoCV(ElasticNetCV):
    """`Lasso`, with the alpha of least mean squared error on rows left out.

    The parameters are `ElasticNetCV`'s, without `l1_ratio`.

    Examples
    --------
    >>> LassoCV(alphas=[1, 0.1], cv=2).fit([[1], [2], [3], [4]], [3, 5, 7, 9]).alpha_
    0.1
    """

    l1_ratio = 1.0

    def __init__(
        self,
        *,
        alphas: Any = 100,
        eps: float = DEFAULT_EPS,
        cv: Any = 5,
        rule: str = "min",
        fit_intercept: bool = True,
        standardize: bool = False,
        penalty_factor: Any = None,
        positive: bool = False,
        tol: float = DEFAULT_TOL,
        max_iter: int = DEFAULT_MAX_ITER,
        n_jobs: int | None = None,
        missing: str = "raise",
    ) -> None:
        self._keep(locals())
