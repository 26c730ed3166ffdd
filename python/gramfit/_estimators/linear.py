"""The estimators with a fixed penalty, or none."""

from __future__ import annotations

import contextlib
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np

from .. import _core
from .._data import scalars
from .._data.dataset import Dataset
from .._data.schema import Schema
from .._results.result import FitResult
from .._stream.labelled import LabelledMoments
from .._stream.moments import Moments, read_moments
from ..exceptions import BadValueError
from . import state
from .base import LinearModel
from .options import DEFAULT_MAX_ITER, DEFAULT_TOL, core_options, core_penalty


@dataclass(init=False, repr=False, eq=False, kw_only=True)
class FixedPenaltyModel(LinearModel):
    """A model that is one solve."""

    _SOLVERS: ClassVar[tuple[str, ...]]

    solver: str = "auto"
    tol: float = DEFAULT_TOL
    max_iter: int = DEFAULT_MAX_ITER
    learning_rate: float | str = "auto"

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
        self._check_parameters()
        before = self._held
        seen, owner = self._seen(before), type(self).__name__
        part = read_moments(X, y, sample_weight, self.missing, self.n_jobs, None, seen, owner)
        with state.writing:
            if self._held is not before:  # another thread has been here meanwhile
                seen = self._seen(self._held)
            rows = part if seen is None else seen.then(part)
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
    def _seen(held: FitResult | state.Unsolved | None) -> LabelledMoments | None:
        """Return the moments of the rows that a model has been given."""
        if not isinstance(held, FitResult):
            return held.rows if held else None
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
        return LabelledMoments.of(
            [held.moments], held.schema, flat, held.n_dropped, length, held.repeats
        )

    def _check_parameters(self) -> None:
        super()._check_parameters()
        _core.validate(self._options(), np.size(getattr(self, "penalty_factor", 0)))

    def _penalty(self) -> _core.Penalty | None:
        return None

    def _options(self, schema: Schema | None = None) -> _core.Options:
        return core_options(
            schema,
            self._penalty(),
            self.fit_intercept,
            scalars.choice(self.solver, "solver", self._SOLVERS),
            self.tol,
            self.max_iter,
            self.learning_rate,
        )


@dataclass(repr=False, eq=False)
class LinearRegression(FixedPenaltyModel):
    """Least squares: minimises ``sum(w * r**2)`` for residuals r and weights w.

    Collinear columns get the solution of least norm, and one warning that names them.

    Parameters
    ----------
    fit_intercept : bool, default True
    solver : {"auto", "summation", "cholesky", "gd", "cg"}, default "auto"
        "summation" takes one column. "auto" is "cholesky", or "cg" for large sparse X.
    tol : float, default 1e-7
        Iterative solvers stop once the optimality conditions hold to this relative accuracy.
    max_iter : int, default 100000
    learning_rate : float or "auto", default "auto"
        For "gd". A number is the textbook step in the data's units; "auto" needs no tuning.
    n_jobs : int, optional
        The most threads to use; by default every core. Results do not depend on it.
    missing : {"raise", "drop"}, default "raise"
        What to do with rows that have a missing value.

    Examples
    --------
    >>> model = LinearRegression().fit([[1], [2], [3]], [3, 5, 7])
    >>> model.coef_, model.intercept_
    (array([2.]), 1.0)
    """

    _SOLVERS = ("auto", "summation", "cholesky", "gd", "cg")
    _PENALISED = False


@dataclass(repr=False, eq=False)
class Ridge(FixedPenaltyModel):
    """Ridge regression: minimises ``sum(w * r**2) + alpha * sum(b**2)``.

    Parameters
    ----------
    alpha : float, default 1.0
    solver : {"auto", "cholesky", "cd", "gd", "cg"}, default "auto"
    standardize : bool, default False
        Penalise columns of unit variance. Coefficients still come in the original units.
    penalty_factor : array of shape (features,), optional
        Multiplies each column's penalty; 0 leaves a column unpenalised.
    fit_intercept, tol, max_iter, learning_rate, n_jobs, missing
        As for `LinearRegression`.

    Examples
    --------
    >>> Ridge(alpha=2).fit([[1], [2], [3]], [3, 5, 7]).coef_
    array([1.])
    """

    _SOLVERS = ("auto", "cholesky", "cd", "gd", "cg")

    alpha: float = 1.0
    _: KW_ONLY
    standardize: bool = False
    penalty_factor: Any = None

    def _penalty(self) -> _core.Penalty:
        return core_penalty("ridge", self.alpha, 0.0, self.penalty_factor, self.standardize, False)

    def _solve(self, data: Dataset, X: Any, threads: int) -> tuple[_core.Fit, dict[str, Any]]:
        # A category's levels are collinear with the intercept, so on many rows the core would read
        # them in extended precision. Deriving one level from the others is as exact, and quicker.
        schema, options = data.x.schema, self._options(data.x.schema)
        if (
            schema.categories
            and not schema.has_interactions
            and self.solver in ("auto", "cholesky")
        ):
            reduced = schema.encoded(all_levels=False)
            if 0 < 1000 * reduced.n_features < data.x.n_rows:
                with contextlib.suppress(
                    BadValueError
                ):  # the other route gives the column's true position
                    moments = _core.Moments.from_data(data.without_first_levels(), threads)
                    return self._solve_folds(
                        [moments.with_baselines(reduced.baseline_runs())], schema, threads
                    )
        return _core.fit(data.core, options, threads), {}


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
    positive : bool, default False
        Keep every coefficient at or above zero.
    tol : float, default 1e-7
        Stop once no column's optimality condition is out by more than this fraction of its penalty.
    standardize, penalty_factor
        As for `Ridge`.
    fit_intercept, max_iter, learning_rate, n_jobs, missing
        As for `LinearRegression`.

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
    positive: bool = False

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
