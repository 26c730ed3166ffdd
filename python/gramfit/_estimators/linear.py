"""The estimators with a fixed penalty, or none."""

from __future__ import annotations

import copy
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from .. import _core
from .._data import scalars
from .._data.arrays import is_dask
from .._data.dataset import Dataset
from .._data.schema import Schema
from .._results.result import FitResult
from .._stream.labelled import LabelledMoments
from .._stream.moments import Moments, read_moments
from . import hints, state
from .base import LinearModel
from .by_hand import Given
from .options import DEFAULT_MAX_ITER, DEFAULT_TOL, core_options, core_penalty, numbers_of

if TYPE_CHECKING:
    from .._stream.backlog import Backlog


@dataclass(init=False, repr=False, eq=False, kw_only=True)
class FixedPenaltyModel(LinearModel):
    """A model that is one solve."""

    _SOLVERS: ClassVar[tuple[str, ...]]

    solver: str = "auto"
    tol: float = DEFAULT_TOL
    max_iter: int | None = DEFAULT_MAX_ITER
    learning_rate: float | str = "auto"
    positive: bool = False
    bounds: Any = None
    copy_X: bool = True

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows. The model then equals a `fit` on all the rows that it has seen.

        It is solved when a result is next asked for. A refused chunk leaves it as it was.
        Several threads may call this at once.

        Examples
        --------
        >>> model = LinearRegression().partial_fit([[1], [2]], [3, 5])
        >>> model.partial_fit([[3]], [7]).coef_
        array([2.])
        """
        from .._stream.backlog import joined, read_next

        self._check_parameters()
        before = self._held
        seen, owner = self._seen(before), type(self).__name__
        threads = scalars.threads(self.n_jobs)
        part = (
            read_moments(X, y, sample_weight, self.missing, self.n_jobs)
            if is_dask(X)
            else read_next(seen, (X, y, sample_weight), self.missing, threads, owner)
        )
        with state.writing:
            if self._held is not before:  # another thread has been here meanwhile
                seen = self._seen(self._held)
            rows = joined(seen, part, threads)
            if rows.n_rows:
                self._check_columns(rows.schema)
            self._held = state.Unsolved(rows, self._parameters())
        return self

    def fit_moments(self, moments: Moments) -> Self:
        """Fit the model to the rows that these moments were taken from.

        Examples
        --------
        >>> LinearRegression().fit_moments(Moments.from_data([[1], [2], [3]], [3, 5, 7])).coef_
        array([2.])
        """
        if not isinstance(moments, Moments):
            raise TypeError(
                f"moments is a {type(moments).__name__}; give the result of Moments.from_data(X, y)"
            )
        self._check_parameters()
        return self._adopt(self._solve_moments(moments._labelled))

    @staticmethod
    def _seen(held: FitResult | state.Unsolved | Given | None) -> Backlog | None:
        """Return the moments of the rows that a model has been given."""
        from .._stream.backlog import Backlog

        if not isinstance(held, FitResult):
            return held.rows if isinstance(held, state.Unsolved) else None
        if held.schema.formula:
            raise ValueError(
                f"this {held.estimator} was fitted from a formula, so rows cannot be added to it. "
                "Give all the chunks to fit_formula"
            )
        if held.omitted is not None:
            raise held.without_moments_error("partial_fit")
        if held.moments is None:
            raise ValueError(
                f"this {held.estimator} was fitted without forming the cross-products, so rows "
                "cannot be added to it. Start a new model, and give the first rows to "
                "partial_fit too"
            )
        flat, length = held.coef.ndim == 1, held.n_rows + held.n_dropped
        counts = held.n_dropped, length
        return Backlog(LabelledMoments.of([held.moments], held.schema, flat, *counts, held.repeats))

    def _check_parameters(self) -> None:
        super()._check_parameters()
        _core.validate(self._options(), np.size(getattr(self, "penalty_factor", 0)))

    def _penalty(self) -> _core.Penalty | None:
        if self.positive is False:
            return None
        return core_penalty("none", 0.0, 0.0, None, False, self.positive)

    def _options(self, schema: Schema | None = None) -> _core.Options:
        self._check_hints()
        solver = self.solver
        if type(solver) is not str or solver not in self._SOLVERS:
            theirs = isinstance(solver, str) and solver in hints.SOLVERS
            solver = "auto" if theirs else scalars.choice(solver, "solver", self._SOLVERS)
        return core_options(
            schema,
            self._penalty(),
            self.fit_intercept,
            solver,
            self.tol,
            self.max_iter,
            self.learning_rate,
            bounds=self.bounds,
            groups=getattr(self, "feature_groups", None),
            positive=self.positive,
        )


@dataclass(repr=False, eq=False)
class LinearRegression(FixedPenaltyModel):
    """Least squares: minimises ``sum(w * r**2)`` for residuals r and weights w.

    Collinear columns get the solution of least norm, and one warning that names them.

    Parameters
    ----------
    fit_intercept : bool, default True
    positive : bool, default False
        Keep every coefficient at or above zero. There are then no standard errors.
    bounds : (lower, upper), optional
        Likewise, keep each coefficient between these. Each is None, a number, an array with a value
        for each coefficient, or a mapping from the names of columns, terms or coefficients.
    solver : {"auto", "summation", "cholesky", "cd", "gd", "cg"}, default "auto"
        "summation" takes one column. "auto" is "cholesky", or "cg" for large sparse X, or "cd"
        with `positive` or `bounds`.
    tol : float, default 1e-7
        Iterative solvers stop once the optimality conditions hold to this relative accuracy.
    max_iter : int, default 100000
    learning_rate : float or "auto", default "auto"
        For "gd". A number is the textbook step in the data's units; "auto" needs no tuning.
    n_jobs : int, optional
        The most threads to use; by default every core. Results do not depend on it.
    missing : {"raise", "drop"}, default "raise"
        What to do with rows that have a missing value.
    copy_X
        No effect. docs/switching.md lists such arguments.

    Examples
    --------
    >>> model = LinearRegression().fit([[1], [2], [3]], [3, 5, 7])
    >>> print(model.coef_, model.intercept_)
    [2.] 1.0
    """

    _SOLVERS = ("auto", "summation", "cholesky", "cd", "gd", "cg")
    _PENALISED = False


@dataclass(repr=False, eq=False)
class Ridge(FixedPenaltyModel):
    """Ridge regression: minimises ``sum(w * r**2) + alpha * sum(b**2)``.

    Parameters
    ----------
    alpha : float, or array of shape (targets,), default 1.0
    solver : {"auto", "cholesky", "cd", "gd", "cg"}, default "auto"
    standardize : bool, default False
        Penalise columns of unit variance. Coefficients still come in the original units.
    penalty_factor : array of shape (features,), optional
        Multiplies each column's penalty; 0 leaves a column unpenalised.
    fit_intercept, positive, bounds, tol, max_iter, learning_rate, n_jobs, missing
        As for `LinearRegression`.
    copy_X, random_state
        No effect.

    Examples
    --------
    >>> Ridge(alpha=2).fit([[1], [2], [3]], [3, 5, 7]).coef_
    array([1.])
    """

    _SOLVERS = ("auto", "cholesky", "cd", "gd", "cg")

    alpha: Any = 1.0
    _: KW_ONLY
    standardize: bool = False
    penalty_factor: Any = None
    random_state: Any = None

    def _penalty(self) -> _core.Penalty:
        return core_penalty(
            "ridge", self.alpha, 0.0, self.penalty_factor, self.standardize, self.positive
        )

    def _has_alphas(self) -> bool:
        """Tell whether each target has its own alpha."""
        return type(self.alpha) is not float and np.ndim(self.alpha) > 0

    def _singly(self) -> list[Ridge]:
        """Return a model for each alpha, since the core's options hold only one."""
        alphas = numbers_of(self.alpha, "alpha")
        return [copy.copy(self).set_params(alpha=alpha) for alpha in alphas]

    def _check_parameters(self) -> None:
        for each in self._singly():
            FixedPenaltyModel._check_parameters(each)

    def _check_columns(self, schema: Schema) -> None:
        FixedPenaltyModel._check_columns(self._singly()[0], schema)

    def _descends(self) -> bool:
        return super()._descends() and not self._has_alphas()

    def _solve_each(
        self, rows: _core.Data | _core.Moments, targets: int, schema: Schema, threads: int
    ) -> tuple[_core.Fit, dict[str, Any]]:
        alphas = numbers_of(self.alpha, "alpha")
        alphas *= targets if len(alphas) == 1 else 1
        return _core.fit_each(rows, self._singly()[0]._options(schema), alphas, threads), {}

    def _solve_folds(
        self, folds: list[_core.Moments], schema: Schema, threads: int
    ) -> tuple[_core.Fit, dict[str, Any]]:
        if self._has_alphas():
            return self._solve_each(folds[0], folds[0].targets, schema, threads)
        return super()._solve_folds(folds, schema, threads)

    def _solve(self, data: Dataset, X: Any, threads: int) -> tuple[_core.Fit, dict[str, Any]]:
        if self._has_alphas():
            return self._solve_each(data.core, data.n_targets, data.x.schema, threads)
        return super()._solve(data, X, threads)


@dataclass(repr=False, eq=False)
class ElasticNet(FixedPenaltyModel):
    """The elastic net. It minimises::

        sum(w * r**2) / (2 * sum(w))
        + alpha * l1_ratio * sum(abs(b)) + alpha * (1 - l1_ratio) * sum(b**2) / 2

    Parameters
    ----------
    alpha : float, default 1.0
    l1_ratio : float, default 0.5
    solver : {"auto", "cd", "gd"}, default "auto"
    feature_groups : "columns", array of shape (features,) or mapping by name, optional
        A label for each coefficient. ``sum(abs(b))`` becomes the sum over the groups of
        ``sqrt(size) * norm(b)``, so each is kept or dropped whole. "columns" makes a group of each
        category, or of each term of a formula. The solver "gd" takes no groups.
    warm_start : bool, default False
        Start coordinate descent from the last fit's coefficients, if it had the same columns.
    tol : float, default 1e-7
        Stop once no column's optimality condition is out by more than this fraction of its penalty.
    standardize, penalty_factor
        As for `Ridge`.
    fit_intercept, positive, bounds, max_iter, learning_rate, n_jobs, missing
        As for `LinearRegression`.
    copy_X, precompute, random_state, selection
        No effect.

    Examples
    --------
    >>> ElasticNet(alpha=1).fit([[1], [2], [3]], [3, 5, 7]).coef_.round(4)
    array([0.7143])
    """

    _SOLVERS = ("auto", "cd", "gd")

    alpha: float = 1.0
    l1_ratio: float = 0.5
    _: KW_ONLY
    standardize: bool = False
    penalty_factor: Any = None
    feature_groups: Any = None
    warm_start: bool = False
    precompute: Any = False
    random_state: Any = None
    selection: str = "cyclic"

    dual_gap_ = state.FittedGap()

    @property
    def sparse_coef_(self) -> Any:
        """`coef_` as a sparse matrix, with a row for each target."""
        from scipy import sparse

        return sparse.csr_matrix(np.atleast_2d(self.coef_))

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Fit the model, as `LinearRegression.fit` does. `check_input` has no effect."""
        if check_input is not True:
            hints.check("check_input", check_input)
        return super().fit(X, y, sample_weight)

    def _solve(self, data: Dataset, X: Any, threads: int) -> tuple[_core.Fit, dict[str, Any]]:
        return _core.fit(data.core, self._warmed(data.x.schema, data.n_targets), threads), {}

    def _solve_folds(
        self, folds: list[_core.Moments], schema: Schema, threads: int
    ) -> tuple[_core.Fit, dict[str, Any]]:
        return _core.fit_moments(folds[0], self._warmed(schema, folds[0].targets), threads), {}

    def _warmed(self, schema: Schema, targets: int) -> _core.Options:
        options, last = self._options(schema), self._held
        if self.warm_start is False or not scalars.flag(self.warm_start, "warm_start"):
            return options
        if isinstance(last, Given):
            start = np.asarray(last.values.get("coef", []), float)
        elif isinstance(last, FitResult) and last.schema.feature_names == schema.feature_names:
            start = last.coef
        else:
            return options
        alike = np.atleast_2d(start).shape == (targets, schema.n_features)
        return _core.with_start(options, start) if alike else options

    def _penalty(self) -> _core.Penalty:
        return core_penalty(
            "elastic_net",
            self.alpha,
            self.l1_ratio,
            self.penalty_factor,
            self.standardize,
            self.positive,
        )


@dataclass(repr=False, eq=False)
class Lasso(ElasticNet):
    """The lasso: minimises ``sum(w * r**2) / (2 * sum(w)) + alpha * sum(abs(b))``.

    The parameters are `ElasticNet`'s, without `l1_ratio`.

    Examples
    --------
    >>> Lasso(alpha=1).fit([[1], [2], [3]], [3, 5, 7]).coef_.round(4)
    array([0.5])
    """

    l1_ratio: ClassVar[float] = 1.0  # type: ignore[misc]
