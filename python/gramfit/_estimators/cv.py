"""The estimators that choose their penalty by cross-validation."""

from __future__ import annotations

import copy
import numbers
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np

from .. import _core
from .._data import Floats, scalars
from .._data.dataset import Dataset
from .._data.schema import Schema
from .._results.result import FEWEST_RIDGE_ALPHAS, Unsaved
from .._stream.labelled import MOST_FOLDS, FoldAssignment
from ..exceptions import InputError, warn
from .base import LinearModel, warn_unconverged
from .linear import Ridge
from .options import (
    DEFAULT_MAX_ITER,
    DEFAULT_TOL,
    core_grid,
    core_options,
    core_penalty,
    numbers_of,
)
from .splits import Grouped, Splits, as_splits, read_splits
from .state import Fitted, FittedGap

_Result = tuple[_core.Fit, dict[str, Any]]
#: The folds that stand in for leave-one-out, where that is not possible.
_FOLDS_FOR_EACH_ROW = 10


@dataclass(init=False, repr=False, eq=False, kw_only=True)
class CrossValidatedModel(LinearModel):
    """A model fitted to all the rows, at the alpha that did best on rows left out.

    Where each of several targets has its own choice, these attributes gain a first axis over them.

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
    bounds: Any = None

    alpha_ = Fitted()
    alphas_ = Fitted()
    mse_path_ = Fitted()
    mse_mean_ = Fitted()
    mse_stderr_ = Fitted()
    cv_mse_ = Fitted()

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Choose the penalty, and fit the model, from data as `LinearRegression.fit` takes it.

        Parameters
        ----------
        groups : array of shape (rows,), optional
            For a `cv` that is a splitter, such as scikit-learn's GroupKFold.
        """
        if groups is None:
            return super().fit(X, y, sample_weight)
        if self._n_folds() is not None or not hasattr(self.cv, "split"):
            remedy = "give cv a splitter such as GroupKFold(), or leave groups out"
            raise InputError("would be ignored by this cv", remedy, subject="groups")
        # The groups are data, so they must not stay among this model's parameters.
        twin = copy.copy(self)
        twin.cv = Grouped(self.cv, groups)
        result = LinearModel.fit(twin, X, y, sample_weight)._solved()
        return self._adopt(result._replace(parameters=self._parameters()))

    def _grid(self) -> _core.Grid:
        raise NotImplementedError

    def _l1_ratios(self) -> list[float]:
        return []

    def _search(self, folds: int, **more: bool) -> _core.Search:
        self._check_hints()
        rule = scalars.choice(self.rule, "rule", ("min", "1se"))
        shuffle = scalars.flag(self.shuffle, "shuffle")
        return _core.Search(self._grid(), self._l1_ratios(), folds, rule == "1se", shuffle, **more)

    def _n_folds(self) -> int | None:
        """Return None where `cv` gives the splits itself."""
        if self.cv is None:
            # Leave-one-out has no shortcut under bounds.
            return self._DEFAULT_FOLDS or (0 if self.bounds is None else _FOLDS_FOR_EACH_ROW)
        if isinstance(self.cv, numbers.Real):
            if (count := scalars.integer(self.cv, "cv")) < 2:
                raise ValueError(f"cv is {count}; cross-validation needs at least 2 folds")
            return count
        if isinstance(self.cv, str) or not (
            hasattr(self.cv, "split") or isinstance(self.cv, Iterable | Unsaved)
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
        return self._chosen(self._cross_validate(data, X, threads)[0])

    def _cross_validate(
        self, data: Dataset, X: Any, threads: int
    ) -> tuple[_core.Selection, Splits]:
        folds = self._n_folds()
        splits = read_splits(self.cv, data, X) if folds is None else []
        options, search = self._options(data.x.schema), self._search(folds or 0)
        return _core.cross_validate(data.core, options, search, splits, threads), splits

    def _stream_folds(self) -> FoldAssignment:
        folds = self._n_folds()
        if folds is None:
            raise ValueError(
                "cv gives splits, which need all the rows at once; for chunks or Dask, "
                "give a number of folds"
            )
        if folds > MOST_FOLDS:
            raise ValueError(f"cv is {folds}; for chunks or Dask, give at most {MOST_FOLDS} folds")
        return FoldAssignment(folds or _FOLDS_FOR_EACH_ROW, self.shuffle)

    def _solve_folds(self, folds: list[_core.Moments], schema: Schema, threads: int) -> _Result:
        rows = sum(fold.rows for fold in folds)
        if rows < (least := 2 if self.cv is None else len(folds)):
            raise ValueError(f"cv={self.cv} needs at least {least} rows, but there are {rows}")
        search = self._search(len(folds))
        return self._chosen(
            _core.cross_validate_moments(folds, self._options(schema), search, threads)
        )

    def _chosen(self, found: _core.Selection) -> _Result:
        warn_unconverged(found.convergence, vars(self).get("max_iter"))
        if np.ndim(self.alphas) > 0:
            _warn_of_ends(found.fit, [(c.alphas, c.mean_errors.argmin()) for c in found.choices])
        return found.fit, self._all_fields(found)

    def _all_fields(self, found: _core.Selection) -> dict[str, Any]:
        each = [self._fields(choice) for choice in found.choices]
        state = {name: np.array([one[name] for one in each]) for name in each[0]}
        state = state if len(each) > 1 else each[0]
        if np.ndim(self.alphas) > 0:  # every target and ratio has the same
            state["alphas"] = found.choices[0].alphas[: len(self.alphas)]
        return state | {"cv_mse": _squeezed(found.target_errors)}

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


def _squeezed(values: Floats) -> Any:
    return values if len(values) > 1 else float(values[0])


def _warn_of_ends(fit: _core.Fit, choices: list[tuple[Floats, Any]]) -> None:
    """Warn if an alpha beyond the user's might have done better. A choice is alphas and a place."""
    for (alphas, place), model in zip(choices, fit.targets[: len(choices)], strict=True):
        best, least, most = alphas[place], alphas.min(), alphas.max()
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
        Chunks, Dask and `bounds` then use 10 folds.
    shuffle : bool, default True
        As for `ElasticNetCV`.
    rule : {"min", "1se"}, default "min"
        "1se" takes the largest alpha whose error is within one standard error of the least.
    alpha_per_target : bool or "auto", default "auto"
        Whether each target gets its own alpha. One that they share suits the target in the largest
        units. "auto" is True, unless you give the values of `alphas` or a `scoring`.
    scoring : str or function, optional
        One of scikit-learn's scorers, or ``scorer(estimator, X, y)``, to choose by instead.
        Leave-one-out scores all its predictions at once, and passes them as X.
    store_cv_results : bool, default False
        For leave-one-out: whether to keep `cv_results_`.
    fit_intercept, standardize, penalty_factor, bounds, n_jobs, missing
        As for `Ridge`.
    gcv_mode
        No effect.

    Attributes
    ----------
    best_score_ : float
        The score at `alpha_`. Without a `scoring`, it is minus the mean squared error.
    cv_results_ : array of shape (rows, alphas) or (rows, targets, alphas)
        Each row's squared error when left out, times its weight. With a `scoring`, its prediction.

    Examples
    --------
    >>> RidgeCV().fit([[1], [2], [3], [4]], [3, 5, 7, 9]).coef_.round(4)
    array([2.])
    """

    _DEFAULT_FOLDS = 0

    alphas: Any = 100  # which may be given by position
    _: KW_ONLY
    alpha_per_target: bool | str = "auto"
    scoring: Any = None
    store_cv_results: bool = False
    gcv_mode: str | None = None

    cv_results_ = Fitted(optional=True)

    @property
    def best_score_(self) -> Any:
        """The score at `alpha_`."""
        result = self._solved()
        if result.best_score is not None:
            return result.best_score
        return -result.cv_mse if np.ndim(result.alpha) else -float(np.mean(result.cv_mse))

    def _has_scorer(self) -> bool:
        """Tell whether the choice is by anything but the core's own errors."""
        return self.scoring is not None and self.scoring != "neg_mean_squared_error"

    def _search(self, folds: int, **more: bool) -> _core.Search:
        if isinstance(self.alpha_per_target, str) and self.alpha_per_target == "auto":
            per_target = self.scoring is None and isinstance(self.alphas, numbers.Integral | None)
        else:
            per_target = scalars.flag(self.alpha_per_target, "alpha_per_target")
        if not (isinstance(self.scoring, str | Unsaved | None) or callable(self.scoring)):
            remedy = "give the name of a scorer, or a function scorer(estimator, X, y)"
            raise InputError(f"is {self.scoring!r:.40}", remedy, subject="scoring")
        if self._has_scorer() and self.rule == "1se":
            remedy = "leave out one of them"
            raise InputError(
                "has no standard error, which rule='1se' needs", remedy, subject="scoring"
            )
        stores = scalars.flag(self.store_cv_results, "store_cv_results")
        if stores and self._n_folds() != 0:
            remedy = "leave cv and bounds out, or read each fold's error from mse_path_"
            raise InputError("is for leave-one-out", remedy, subject="store_cv_results")
        keeps = self._n_folds() == 0 and (stores or self._has_scorer())
        return super()._search(folds, alpha_per_target=per_target, keeps_residuals=keeps)

    def _stream_folds(self) -> FoldAssignment:
        if self._has_scorer() or self.store_cv_results:
            name = "scoring" if self._has_scorer() else "store_cv_results"
            remedy = "for chunks or Dask, leave it out"
            raise InputError("needs all the rows at once", remedy, subject=name)
        return super()._stream_folds()

    def _solve(self, data: Dataset, X: Any, threads: int) -> _Result:
        if not (self._has_scorer() or self.store_cv_results):
            return super()._solve(data, X, threads)
        from . import scoring

        self._check_parameters()
        scorer = scoring.read_scorer(self.scoring) if self._has_scorer() else None
        found, splits = self._cross_validate(data, X, threads)
        alphas, per_target = found.choices[0].alphas, len(found.choices) > 1
        each_row = self._n_folds() == 0
        rows = scoring.left_out(found, data, self.scoring is None) if each_row else None
        stored = {"cv_results": rows if self.store_cv_results else None}
        if scorer is None:
            fit, fields = self._chosen(found)
            return fit, fields | stored
        if rows is not None:
            scores = scoring.of_rows(scorer, rows, data, per_target)
        else:
            shared = "fit_intercept", "standardize", "penalty_factor", "bounds", "n_jobs", "missing"
            models = [Ridge(a, **{name: getattr(self, name) for name in shared}) for a in alphas]
            splits = splits or as_splits(self._n_folds() or 0, self.shuffle, data)
            scores = scoring.of_splits(scorer, models, splits, data, X, per_target, threads)
        best = scoring.best(scores)
        each = np.broadcast_to(best, data.n_targets)
        fit = _core.fit_each(data.core, self._options(data.x.schema), list(alphas[each]), threads)
        if np.ndim(self.alphas) > 0:
            _warn_of_ends(fit, [(alphas, k) for k in best])
        chosen = {
            "alpha": alphas[best],
            "best_score": np.nanmax(scores, axis=1),
            "cv_mse": found.target_curves.reshape(len(each), -1)[np.arange(len(each)), each],
        }
        return fit, self._all_fields(found) | stored | {k: _squeezed(v) for k, v in chosen.items()}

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
        return core_options(schema, penalty, self.fit_intercept, bounds=self.bounds)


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
    bounds, feature_groups
        As for `ElasticNet`.
    copy_X, precompute, random_state, selection, verbose
        No effect.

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
    feature_groups: Any = None
    tol: float = DEFAULT_TOL
    max_iter: int | None = DEFAULT_MAX_ITER
    copy_X: bool = True
    precompute: Any = "auto"
    random_state: Any = None
    selection: str = "cyclic"
    verbose: int = 0

    l1_ratio_ = Fitted()
    dual_gap_ = FittedGap()

    def _grid(self) -> _core.Grid:
        return core_grid(self.alphas, self.eps)

    def _l1_ratios(self) -> list[float]:
        return numbers_of(self.l1_ratio, "l1_ratio")

    def _options(self, schema: Schema | None = None) -> _core.Options:
        penalty = core_penalty(
            "elastic_net", 0.0, 1.0, self.penalty_factor, self.standardize, self.positive
        )
        return core_options(
            schema,
            penalty,
            self.fit_intercept,
            "auto",
            self.tol,
            self.max_iter,
            bounds=self.bounds,
            groups=self.feature_groups,
            positive=self.positive,
        )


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
