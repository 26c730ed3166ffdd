"""What every linear model does: validate, call the core, store the result and predict."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from . import _core, _parameters, metrics
from ._arrays import Floats
from ._inference import Inference
from ._sklearn import Estimator
from ._validation import Dataset, Schema, read_dataset, read_predictors
from .exceptions import BadValueError, CollinearityWarning, ConvergenceWarning, not_fitted, warn

if TYPE_CHECKING:
    from typing_extensions import Self


class LinearModel(Inference, Estimator):
    """A fitted model predicts ``X @ coef_.T + intercept_``.

    Where y has two dimensions, each per-target attribute gains a first axis over the targets.

    Attributes
    ----------
    coef_ : array of shape (features,)
    intercept_ : float
    r2_, adjusted_r2_ : float
        Of the training data. Without an intercept, the total sum of squares is uncentred.
    rss_, tss_ : float
        The training data's weighted residual and total sums of squares.
    rank_ : int
        Least squares: the rank of the centred X. Penalised models: the columns in use.
    n_rows_, n_dropped_ : int
        The rows of positive weight, and the rows that ``missing="drop"`` left out.
    n_features_in_ : int
    feature_names_in_ : array of str
        Present if X had column names.
    solver_ : str
        The solver that ran.
    n_iter_ : int
        1 for a direct solve.
    dual_gap_ : float
        Iterative solvers: a bound on the cost's distance from its minimum.
    cost_history_ : array
        Gradient descent: the cost at the start and after each step.
    """

    fit_intercept: bool
    n_jobs: int | None
    missing: str

    coef_: Floats
    intercept_: Any
    r2_: Any
    adjusted_r2_: Any
    rss_: Any
    tss_: Any
    rank_: Any
    n_rows_: int
    n_dropped_: int
    n_features_in_: int
    feature_names_in_: Any
    solver_: str
    n_iter_: Any
    dual_gap_: Any
    cost_history_: Any

    _schema: Schema
    _moments: _core.Moments | None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. If this fails, the model is left as it was.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, features)
        y : array of shape (rows,) or (rows, targets)
        sample_weight : array of shape (rows,), optional
            Rows of weight zero do not count as observations.
        """
        threads = _parameters.threads(self.n_jobs)
        data = read_dataset(X, y, sample_weight, self.missing, threads)
        try:
            fit, extras = self._solve(data, threads)
        except BadValueError as error:
            data.x.schema.name_in(error)
            raise
        self._adopt(fit, data.x.schema, data.y.ndim == 1, data.n_dropped, extras)
        return self

    def predict(self, X: Any) -> Floats:
        """Return the predictions for X. A data frame's columns are matched by name."""
        self._require_fit()
        x = read_predictors(X, self._schema, type(self).__name__)
        try:
            threads = _parameters.threads(self.n_jobs)
            return _core.predict(x.matrix, self.coef_, self.intercept_, threads)
        except BadValueError as error:
            x.schema.name_in(error)
            raise

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R² about the mean of y, averaged over the targets."""
        return metrics.r2_score(y, self.predict(X), sample_weight=sample_weight)

    def _options(self) -> _core.Options:
        """Return the checked parameters, as the core takes them."""
        raise NotImplementedError

    def _solve(self, data: Dataset, threads: int) -> tuple[_core.Fit, dict[str, Any]]:
        """Return the fit, and any attributes that are particular to this estimator."""
        return _core.fit(data.core, self._options(), threads), {}

    def _require_fit(self) -> None:
        if not hasattr(self, "_schema"):
            raise not_fitted(f"this {type(self).__name__} is not fitted yet; call fit first")

    def _adopt(
        self, fit: _core.Fit, schema: Schema, flat: bool, n_dropped: int, extras: dict[str, Any]
    ) -> None:
        """Replace the fitted state. Warnings come first, since a filter may raise them."""
        targets, solver = fit.targets, fit.solver
        _warn_about(fit, targets, schema)
        state = _target_attributes(targets[0], solver) if flat else _stacked(targets, solver)
        if schema.names:
            state["feature_names_in_"] = np.array(schema.names, dtype=object)
        for name in ("feature_names_in_", "dual_gap_", "cost_history_"):
            self.__dict__.pop(name, None)
        self.__dict__.update(
            state,
            **extras,
            n_rows_=fit.rows,
            n_dropped_=n_dropped,
            n_features_in_=schema.n_columns,
            solver_=solver,
            _schema=schema,
            _moments=fit.moments,
        )


def _target_attributes(target: _core.Solution, solver: str) -> dict[str, Any]:
    state = {
        "coef_": target.coef,
        "intercept_": target.intercept,
        "r2_": target.r2,
        "adjusted_r2_": target.adjusted_r2,
        "rss_": target.rss,
        "tss_": target.tss,
        "rank_": target.rank,
        "n_iter_": 1,
    }
    if solver in ("cd", "gd", "cg"):
        state.update(n_iter_=max(target.iterations, 1), dual_gap_=target.dual_gap)
    if solver == "gd":
        state["cost_history_"] = target.cost_history
    return state


def _stacked(targets: list[_core.Solution], solver: str) -> dict[str, Any]:
    each = [_target_attributes(target, solver) for target in targets]
    state: dict[str, Any] = {name: [one[name] for one in each] for name in each[0]}
    ragged = {"cost_history_": state.pop("cost_history_")} if solver == "gd" else {}
    state = {name: np.array(values) for name, values in state.items()}
    if solver in ("summation", "cholesky"):  # one solve serves every target
        state.update(rank_=targets[0].rank, n_iter_=1)
    return state | ragged


def _warn_about(fit: _core.Fit, targets: list[_core.Solution], schema: Schema) -> None:
    if collinear := fit.collinear:
        warn(
            f"columns {schema.describe(collinear)} are collinear (rank {targets[0].rank} from "
            f"{fit.rows} rows), so their coefficients are the solution of least norm. "
            "Drop some of them, or use Ridge",
            CollinearityWarning,
        )
    for target in targets:
        if not target.converged:
            warn_unconverged(target.iterations, target.accuracy)
            break


def warn_unconverged(max_iter: int, accuracy: float) -> None:
    """Warn that an iterative solver ran out of iterations."""
    warn(
        f"stopped at max_iter={max_iter} with a relative accuracy of {accuracy:.2g}. "
        "Raise max_iter or tol",
        ConvergenceWarning,
    )
