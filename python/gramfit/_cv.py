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
from ._folds import MOST_FOLDS, Folds
from ._parameters import DEFAULT_MAX_ITER, DEFAULT_TOL
from ._validation import Dataset
from .exceptions import warn

#: scikit-learn's RidgeCV takes a single number for the alpha, where ours counts alphas.
FEWEST_RIDGE_ALPHAS = 10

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

    cv: Any
    rule: str
    shuffle: bool
    alphas: Any

    alpha_: Any
    alphas_: Floats
    mse_path_: Floats
    mse_mean_: Floats
    mse_stderr_: Floats
    cv_mse_: Any

    def __getstate__(self) -> dict[str, Any]:
        """Let a model pickle after a fit has used up a generator of splits."""
        state = _without_spent_splits(self.__dict__)
        if "_superseded" in state:
            state = state | {"_superseded": _without_spent_splits(state["_superseded"])}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state if "shuffle" in state else state | added_after_0_1(state))

    def _grid(self) -> _core.Grid:
        raise NotImplementedError

    def _l1_ratios(self) -> list[float]:
        return []

    def _search(self, folds: int) -> _core.Search:
        rule = _parameters.choice(self.rule, "rule", ("min", "1se"))
        shuffle = _parameters.flag(self.shuffle, "shuffle")
        return _core.Search(self._grid(), self._l1_ratios(), folds, rule == "1se", shuffle)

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

    def _stream_folds(self) -> Folds:
        folds = self._n_folds()
        if folds is None:
            raise ValueError(
                "cv gives splits, which need all the rows at once; for chunks or Dask, "
                "give a number of folds"
            )
        if folds > MOST_FOLDS:
            raise ValueError(f"cv is {folds}; for chunks or Dask, give at most {MOST_FOLDS} folds")
        return Folds(folds or 10, self.shuffle)

    def _solve_folds(self, folds: list[_core.Moments], threads: int) -> _Result:
        rows = sum(fold.rows for fold in folds)
        if rows < (least := 2 if self.cv is None else len(folds)):
            raise ValueError(f"cv={self.cv} needs at least {least} rows, but there are {rows}")
        search = self._search(len(folds))
        return self._result(_core.cross_validate_moments(folds, self._options(), search, threads))

    def _result(self, found: _core.Selection) -> _Result:
        warn_unconverged(found.convergence, vars(self).get("max_iter", DEFAULT_MAX_ITER))
        each = [self._attributes(choice) for choice in found.choices]
        state = {name: np.array([one[name] for one in each]) for name in each[0]}
        state = state if len(each) > 1 else each[0]
        errors = found.target_errors
        if np.ndim(self.alphas) > 0:  # every target and ratio has the same
            state["alphas_"] = found.choices[0].alphas[: len(self.alphas)]
            self._warn_of_ends(found)
        return found.fit, state | {"cv_mse_": errors if len(errors) > 1 else float(errors[0])}

    def _attributes(self, choice: _core.Choice) -> dict[str, Any]:
        ratios = len(self._l1_ratios())
        shape = (ratios, len(choice.alphas) // ratios) if ratios > 1 else choice.alphas.shape
        state = {
            "alpha_": choice.alpha,
            "alphas_": choice.alphas.reshape(shape),
            "mse_path_": choice.errors.reshape(*shape, -1),
            "mse_mean_": choice.mean_errors.reshape(shape),
            "mse_stderr_": choice.standard_errors.reshape(shape),
        }
        return state | {"l1_ratio_": choice.l1_ratio} if ratios else state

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


def added_after_0_1(state: dict[str, Any]) -> dict[str, Any]:
    """Return what a search from gramfit 0.1.0 lacks. Its folds were consecutive, and unweighted."""
    if "mse_path_" not in state:
        return {"shuffle": False}
    means = np.nanmean(state["mse_path_"], axis=-1)
    chosen = np.broadcast_to(state["alphas_"] == state["alpha_"], means.shape)
    if means.ndim == 2:
        ratios = state.get("_superseded", {}).get("l1_ratio", state.get("l1_ratio"))
        chosen = chosen & (np.reshape(ratios, (-1, 1)) == state["l1_ratio_"])
    return {"shuffle": False, "mse_mean_": means, "cv_mse_": float([*means[chosen], np.nan][0])}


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

    standardize: bool
    penalty_factor: Any

    def __init__(
        self,
        alphas: Any = 100,
        *,
        cv: Any = None,
        shuffle: bool = True,
        rule: str = "min",
        fit_intercept: bool = True,
        standardize: bool = False,
        penalty_factor: Any = None,
        n_jobs: int | None = None,
        missing: str = "raise",
    ) -> None:
        self._keep(locals())

    def _grid(self) -> _core.Grid:
        count = self.alphas
        if isinstance(count, numbers.Integral) and int(count) < FEWEST_RIDGE_ALPHAS:
            raise ValueError(
                f"alphas is {count}, which could be an alpha or a count of them. For that alpha, "
                f"write {count}.0; a count must be at least {FEWEST_RIDGE_ALPHAS}"
            )
        return _parameters.grid(self.alphas)

    def _options(self) -> _core.Options:
        penalty = _parameters.penalty(
            "ridge", 0.0, 0.0, self.penalty_factor, self.standardize, False
        )
        return _parameters.options(penalty, self.fit_intercept)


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

    l1_ratio: Any
    eps: float | str
    standardize: bool
    penalty_factor: Any
    positive: bool
    tol: float
    max_iter: int

    l1_ratio_: Any

    def __init__(
        self,
        *,
        l1_ratio: Any = 0.5,
        alphas: Any = 100,
        eps: float | str = "auto",
        cv: Any = 5,
        shuffle: bool = True,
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


class LassoCV(ElasticNetCV):
    """`Lasso`, with the alpha of least mean squared error on rows left out.

    The parameters are `ElasticNetCV`'s, without `l1_ratio`.

    Examples
    --------
    >>> LassoCV(cv=2).fit([[1], [2], [3], [4]], [3, 5, 7, 9]).coef_.round(4)
    array([2.])
    """

    l1_ratio = 1.0

    def __init__(
        self,
        *,
        alphas: Any = 100,
        eps: float | str = "auto",
        cv: Any = 5,
        shuffle: bool = True,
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
