"""The estimators with a fixed penalty, or none."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from . import _core, _parameters, _state
from ._base import FITTED, LinearModel
from ._moments import Moments, Tally, tally
from ._parameters import DEFAULT_MAX_ITER, DEFAULT_TOL
from ._validation import Dataset
from .exceptions import BadValueError, saved_without_moments

if TYPE_CHECKING:
    from typing import Self


class FixedPenaltyModel(LinearModel):
    """A model that is one solve."""

    _SOLVERS: ClassVar[tuple[str, ...]]

    solver: str
    tol: float
    max_iter: int
    learning_rate: float | str

    #: What `partial_fit` has read and not yet solved, with the parameters at its last call.
    _unsolved: tuple[Tally, dict[str, Any]]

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
        before = self.__dict__
        seen = self._seen(before)
        part = tally(X, y, sample_weight, self.missing, self.n_jobs, seen, type(self).__name__)
        with _state.writing:
            if self.__dict__ is not before:  # another thread has been here meanwhile
                seen = self._seen(self.__dict__)
            rows = part if seen is None else seen.then(part)
            if rows.n_rows:
                self._check_columns(rows.schema)
            state = {
                "_unsolved": (rows, self.get_params()),
                "n_features_in_": rows.schema.n_columns,
                "n_rows_": rows.n_rows,
                "n_dropped_": rows.n_dropped,
            }
            if rows.schema.names:
                state["feature_names_in_"] = np.array(rows.schema.names, dtype=object)
            self._replace_state(state)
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
        return self._fit_tally(moments._tally)

    def _seen(self, state: dict[str, Any]) -> Tally | None:
        """Return the rows that the model had been given when it had these attributes."""
        if unsolved := state.get("_unsolved"):
            return unsolved[0]  # type: ignore[no-any-return]
        if "_schema" not in state:
            return None
        if "_omitted" in state:
            raise saved_without_moments(type(self).__name__, "partial_fit")
        if state["_moments"] is None:
            raise ValueError(
                f"this {type(self).__name__} was fitted without forming the cross-products, so "
                "rows cannot be added to it. Start a new model, and give the first rows to "
                "partial_fit too"
            )
        flat, dropped = state["coef_"].ndim == 1, state["n_dropped_"]
        length, repeats = state["n_rows_"] + dropped, state.get("_repeats")
        return Tally.of([state["_moments"]], state["_schema"], flat, dropped, length, repeats)

    def _finish_fit(self, state: dict[str, Any]) -> dict[str, Any]:
        if not (unsolved := state.get("_unsolved")):
            return super()._finish_fit(state)
        rows, parameters = unsolved
        solved = vars(type(self)(**parameters)._fit_tally(rows))
        results = {name: value for name, value in solved.items() if name in FITTED}
        with _state.writing:
            if "_superseded" in state:
                results["_superseded"] = state["_superseded"]
            if self.__dict__ is state:  # or else rows came meanwhile, which must not be lost
                self._replace_state(results)
            return {name: value for name, value in state.items() if name not in FITTED} | results

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            state = self.__dict__
            if name in FITTED and name not in state and "_unsolved" in state:
                state = self._finish_fit(state)
            if name in state:
                return state[name]
            return object.__getattribute__(self, name)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        _core.validate(self._options(), np.size(getattr(self, "penalty_factor", 0)))

    def _penalty(self) -> _core.Penalty | None:
        return None

    def _options(self) -> _core.Options:
        return _parameters.options(
            self._penalty(),
            self.fit_intercept,
            _parameters.choice(self.solver, "solver", self._SOLVERS),
            self.tol,
            self.max_iter,
            self.learning_rate,
        )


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
    _ALL_LEVELS = False

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        solver: str = "auto",
        tol: float = DEFAULT_TOL,
        max_iter: int = DEFAULT_MAX_ITER,
        learning_rate: float | str = "auto",
        n_jobs: int | None = None,
        missing: str = "raise",
    ) -> None:
        self._keep(locals())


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

    alpha: float
    standardize: bool
    penalty_factor: Any

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        solver: str = "auto",
        standardize: bool = False,
        penalty_factor: Any = None,
        tol: float = DEFAULT_TOL,
        max_iter: int = DEFAULT_MAX_ITER,
        learning_rate: float | str = "auto",
        n_jobs: int | None = None,
        missing: str = "raise",
    ) -> None:
        self._keep(locals())

    def _penalty(self) -> _core.Penalty:
        return _parameters.penalty(
            "ridge", self.alpha, 0.0, self.penalty_factor, self.standardize, False
        )

    def _solve(self, data: Dataset, X: Any, threads: int) -> tuple[_core.Fit, dict[str, Any]]:
        # A category's levels are collinear with the intercept, so on many rows the core would read
        # them in extended precision. Deriving one level from the others is as exact, and quicker.
        schema, options = data.x.schema, self._options()
        if schema.categories and self.solver in ("auto", "cholesky"):
            reduced = schema.encoded(all_levels=False)
            if 0 < 1000 * reduced.n_features < data.x.n_rows:
                with contextlib.suppress(BadValueError):  # the plain way numbers its column rightly
                    moments = _core.Moments.from_data(data.without_first_levels(), threads)
                    return self._solve_folds(
                        [moments.with_baselines(reduced.baseline_runs())], threads
                    )
        return _core.fit(data.core, options, threads), {}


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
        Stop once no column's optimality condition is out by more than this share of its penalty.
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

    alpha: float
    l1_ratio: float
    standardize: bool
    penalty_factor: Any
    positive: bool

    def __init__(
        self,
        alpha: float = 1.0,
        l1_ratio: float = 0.5,
        *,
        fit_intercept: bool = True,
        solver: str = "auto",
        standardize: bool = False,
        penalty_factor: Any = None,
        positive: bool = False,
        tol: float = DEFAULT_TOL,
        max_iter: int = DEFAULT_MAX_ITER,
        learning_rate: float | str = "auto",
        n_jobs: int | None = None,
        missing: str = "raise",
    ) -> None:
        self._keep(locals())

    def _penalty(self) -> _core.Penalty:
        return _parameters.penalty(
            "elastic_net",
            self.alpha,
            self.l1_ratio,
            self.penalty_factor,
            self.standardize,
            self.positive,
        )


class Lasso(ElasticNet):
    """The lasso: minimises ``sum(w * r**2) / (2 * sum(w)) + alpha * sum(abs(b))``.

    The parameters are `ElasticNet`'s, without `l1_ratio`.

    Examples
    --------
    >>> Lasso(alpha=1).fit([[1], [2], [3]], [3, 5, 7]).coef_.round(4)
    array([0.5])
    """

    l1_ratio = 1.0

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        solver: str = "auto",
        standardize: bool = False,
        penalty_factor: Any = None,
        positive: bool = False,
        tol: float = DEFAULT_TOL,
        max_iter: int = DEFAULT_MAX_ITER,
        learning_rate: float | str = "auto",
        n_jobs: int | None = None,
        missing: str = "raise",
    ) -> None:
        self._keep(locals())
