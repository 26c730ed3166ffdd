"""What every linear model does: validate, call the core, store the result and predict."""

from __future__ import annotations

import functools
import operator
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from . import _core, _parameters, _state, metrics
from ._arrays import Floats, is_dask
from ._folds import Folds
from ._inference import Inference
from ._moments import Tally
from ._predicting import Scored, doubts_about, predictions
from ._repeats import Repeats
from ._schema import Schema
from ._sklearn import Estimator
from ._ties import settle_lasso
from ._validation import (
    Dataset,
    Explained,
    drops,
    read_dataset,
    read_new_rows,
    settled,
)
from .exceptions import CollinearityWarning, ConvergenceWarning, not_fitted, warn

if TYPE_CHECKING:
    import os
    from typing import Self

NOTHING_TO_SCORE = "no row has a positive weight and no missing value; give at least one"
#: The parameters that also govern predictions, so that a change takes effect at once.
_USED_AFTER_FIT = {"n_jobs", "missing"}


class LinearModel(Inference, Estimator):
    """A fitted model predicts ``X @ coef_.T + intercept_``.

    Where y has two dimensions, each per-target attribute gains a first axis over the targets.

    Attributes
    ----------
    coef_ : array of shape (features,)
    intercept_ : float
    r2_, adjusted_r2_ : float
        Of the training data. The total sum of squares is about the mean, unless there is no
        intercept and the columns do not span a constant.
    rss_, tss_ : float
        The training data's weighted residual and total sums of squares.
    rank_ : int
        Least squares: the rank of X, centred for an intercept. Otherwise: the columns in use.
    n_rows_, n_dropped_ : int
        The rows of positive weight, and the rows that ``missing="drop"`` left out.
    n_features_in_ : int
    feature_names_in_ : array of str
        The columns of X. This and the next two are present if they had names.
    coef_names_ : array of str
        The name of each coefficient: a numeric column's own, or ``column[level]``.
    categories_ : dict
        The levels of each text or categorical column.
    solver_ : str
        The solver that ran.
    n_iter_ : int
        1 for a direct solve.
    dual_gap_ : float
        Iterative solvers: a bound on the cost's distance from its minimum.
    cost_history_ : array
        Gradient descent: the cost at the start and after each step.
    """

    #: Whether every level of a category has a coefficient, as a penalty allows.
    _ALL_LEVELS: ClassVar[bool] = True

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
    coef_names_: Any
    categories_: dict[str, list[str]]
    solver_: str
    n_iter_: Any
    dual_gap_: Any
    cost_history_: Any

    _schema: Schema
    #: What predictions from large integers add to `intercept_`, for its rounding and `coef_`'s.
    _correction: Any
    _moments: _core.Moments | None
    #: Whether `tss_` is about the mean; and the rows that the fit determines, unless that is all.
    _centred: bool
    _domain: _core._Domain | None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. If this fails, the model is left as it was.

        Parameters
        ----------
        X : array, sparse matrix, data frame or Dask collection of shape (rows, features)
        y : array of shape (rows,) or (rows, targets)
        sample_weight : array of shape (rows,), optional
            Rows of weight zero do not count as observations.
        """
        if is_dask(X):
            from . import _dask

            self._check_parameters()
            rows = _dask.tally(X, y, sample_weight, self.missing, self.n_jobs, self._stream_folds())
            return self._fit_tally(rows)
        threads = _parameters.threads(self.n_jobs)
        with Explained() as errors:
            data = read_dataset(
                X,
                y,
                sample_weight,
                self.missing,
                threads,
                all_levels=self._ALL_LEVELS,
                intercept=_parameters.flag(self.fit_intercept, "fit_intercept"),
            )
            errors.schema = data.x.schema
            fit, extras = self._solve(data, X, threads)
        extras["_moments"] = moments = fit.moments
        extras["_repeats"] = moments and Repeats.of(data)
        self._adopt(fit, data.x.schema, data.y.ndim == 1, data.n_dropped, extras)
        return self

    def fit_chunks(self, source: Any, *, progress: bool | None = None) -> Self:
        """Fit on rows that come a chunk at a time, with the result that `fit` gives on them all.

        Parameters
        ----------
        source : iterable of (X, y) or (X, y, sample_weight), or a function that returns one
            It is read once. But given a function or a list, and over 2,000 columns, the solvers
            "gd" and "cg" read it once for each step, and hold no cross-products.
        progress : bool, optional
            Whether to count the rows on standard error. By default, if that is a terminal.

        Examples
        --------
        >>> from gramfit import LinearRegression
        >>> LinearRegression().fit_chunks([([[1], [2]], [3, 5]), ([[3]], [7])]).coef_
        array([2.])
        """
        from ._streaming import Source

        self._check_parameters()
        threads = _parameters.threads(self.n_jobs)
        chunks = Source(source, self.missing, threads, type(self).__name__, progress)
        folds = self._stream_folds()
        descends = not folds and getattr(self, "solver", None) in ("gd", "cg")
        with chunks.reading():
            found = chunks.read(folds, descends, self._check_columns)
            if isinstance(found, Tally):
                return self._fit_tally(found)
            with Explained() as errors:
                errors.schema = schema = self._settled(found.schema, found.n_rows, found.n_dropped)
                fit = _core.fit_passes(lambda: chunks.datasets(schema), self._options(), threads)
        self._adopt(fit, schema, found.flat, found.n_dropped, {"_moments": None, "_repeats": None})
        return self

    def predict(self, X: Any) -> Floats:
        """Return the predictions for X. A data frame's columns are matched by name.

        With ``missing="drop"``, a row with a gap gets NaN. For Dask input the result is lazy.

        An unseen level has no effect in a penalised model, and least squares treats it as a gap.
        A warning counts such rows, and another those that collinear columns leave undetermined.
        """
        fit = self._fitted_state()
        if type(X) is not np.ndarray and is_dask(X):
            from . import _dask

            return _dask.predict(self._as_fitted(), X)  # type: ignore[no-any-return]
        threads, penalised = _parameters.threads(self.n_jobs), self._ALL_LEVELS
        owner = type(self).__name__
        x, chosen = read_new_rows(X, fit["_schema"], owner, self.missing, threads, penalised)
        values = predictions(fit, x, chosen, threads)
        if x.unseen or fit.get("_domain"):
            doubts_about(fit, x, chosen, threads).warn(penalised)
        return values

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R² about the mean of y, averaged over the targets."""
        model = self._as_fitted()
        if is_dask(X):
            from . import _dask

            return _dask.score(model, X, y, sample_weight)
        rows = model._scored_rows(X, y, sample_weight)
        rows.doubts.warn(self._ALL_LEVELS)
        if not len(rows.y):
            raise ValueError(NOTHING_TO_SCORE)
        return 1 - metrics._unexplained(rows.squares())

    def save(self, path: str | os.PathLike[str], moments: Literal["auto"] | bool = "auto") -> None:
        """Write the fitted model as JSON, for `gramfit.load`. A file is replaced in one step.

        Parameters
        ----------
        moments : "auto", True or False, default "auto"
            Whether to include the data's means and cross-products, which `predict_interval` and
            `partial_fit` need. "auto" leaves them out, with a warning, where they could reveal a
            row or are of more than 1,000 columns.
        """
        from ._storage import save

        save(self._as_fitted(), path, moments)

    if not TYPE_CHECKING:

        def __setattr__(self, name: str, value: Any) -> None:
            # Noting a parameter's old value as it changes costs a fit nothing.
            with _state.writing:
                state = self.__dict__
                fitted = "n_features_in_" in state
                if fitted and name in state and name in self._defaults().keys() - _USED_AFTER_FIT:
                    state["_superseded"] = {name: state[name]} | state.get("_superseded", {})
                super().__setattr__(name, value)

    def _fitted_state(self) -> dict[str, Any]:
        """Return the attributes of one fit, which no later fit changes."""
        state = self.__dict__
        return state if "_schema" in state else self._finish_fit(state)

    def _finish_fit(self, state: dict[str, Any]) -> dict[str, Any]:
        """Return the attributes of a model that has no coefficients yet."""
        raise not_fitted(f"this {type(self).__name__} is not fitted yet; call fit first")

    def _as_fitted(self) -> Self:
        """Return a copy that no later fit changes, with the parameters that it was fitted with."""
        model = object.__new__(type(self))
        state = model.__dict__
        state.update(self._fitted_state())
        state.update(state.pop("_superseded", ()))
        return model

    def _scored_rows(self, X: Any, y: Any, weights: Any) -> Scored:
        threads = _parameters.threads(self.n_jobs)
        owner, allowed = type(self).__name__, self._ALL_LEVELS or drops(self.missing)
        data = read_dataset(
            X, y, weights, self.missing, threads, self._schema, owner, allows_unseen=allowed
        )
        return Scored.of(vars(self), data, self._ALL_LEVELS, threads)

    def _check_parameters(self) -> None:
        """Refuse what can be refused before any data is read."""
        drops(self.missing)
        _parameters.threads(self.n_jobs)
        _parameters.flag(self.fit_intercept, "fit_intercept")

    def _check_columns(self, schema: Schema) -> None:
        """Refuse parameters that do not suit these columns, without waiting for more rows."""
        if not schema.categories:  # which may yet gain levels
            _core.validate(self._options(), schema.n_features)

    def _options(self) -> _core.Options:
        """Return the checked parameters, as the core takes them."""
        raise NotImplementedError

    def _solve(self, data: Dataset, X: Any, threads: int) -> tuple[_core.Fit, dict[str, Any]]:
        """Return the fit, and any attributes that are particular to this estimator."""
        return _core.fit(data.core, self._options(), threads), {}

    def _stream_folds(self) -> Folds | None:
        """Return how to divide the rows, if `_solve_folds` takes several sets of moments."""
        return None

    def _solve_folds(
        self, folds: list[_core.Moments], threads: int
    ) -> tuple[_core.Fit, dict[str, Any]]:
        """As `_solve`, from moments."""
        return _core.fit_moments(folds[0], self._options(), threads), {}

    def _settled(self, schema: Schema, n_rows: int, n_dropped: int) -> Schema:
        return settled(schema, n_rows, n_dropped, self._ALL_LEVELS, self.fit_intercept)

    def _fit_tally(self, rows: Tally) -> Self:
        with Explained() as errors:
            errors.schema = schema = self._settled(rows.schema, rows.n_rows, rows.n_dropped)
            folds = rows.encoded(schema)
            fit, extras = self._solve_folds(folds, _parameters.threads(self.n_jobs))
        moments = functools.reduce(operator.add, folds)
        extras |= {"_moments": moments, "_repeats": rows.repeats}
        self._adopt(fit, schema, rows.flat, rows.n_dropped, extras)
        return self

    def _adopt(
        self, fit: _core.Fit, schema: Schema, flat: bool, n_dropped: int, extras: dict[str, Any]
    ) -> None:
        """Replace the fitted state. Warnings come first, since a filter may raise them."""
        factors = vars(self).get("penalty_factor")
        _parameters.require_factors_in_order(factors, schema)
        targets, solver = fit.targets, fit.solver
        _warn_about(fit, targets, schema, vars(self).get("max_iter", _parameters.DEFAULT_MAX_ITER))
        state = _target_attributes(targets[0], solver) if flat else _stacked(targets, solver)
        state["n_rows_"], state["n_dropped_"], state["solver_"] = fit.rows, n_dropped, solver
        state["_centred"], state["_domain"] = self.fit_intercept or fit.centred, fit.domain
        if schema.categories and self.fit_intercept and np.any(lasso := self._is_lasso(extras)):
            settle_lasso(state, schema, factors, vars(self)["standardize"], lasso)
        state |= extras
        state |= column_attributes(schema)
        self._replace_state(state)

    def _is_lasso(self, chosen: dict[str, Any]) -> Any:
        """Tell whether each target's penalty is L1 alone, on coefficients of either sign."""
        alpha = chosen.get("alpha_", getattr(self, "alpha", 0))
        ratio = chosen.get("l1_ratio_", getattr(self, "l1_ratio", 0))
        return (alpha > 0) & (ratio == 1) & (not getattr(self, "positive", False))

    def _replace_state(self, state: dict[str, Any]) -> None:
        """Set the fitted attributes, and remove those of any earlier fit."""
        with _state.writing:
            before = self.__dict__
            after = before | state
            if "n_features_in_" in before:
                for name in FITTED.intersection(before).difference(state):
                    del after[name]
            object.__setattr__(self, "__dict__", after)


#: The attributes that come from the data. `_omitted` marks a model that was saved without its
#: moments, and holds the figures that stand in for them.
FITTED = frozenset(
    {"_schema", "_correction", "_moments", "_repeats", "_omitted", "_unsolved", "_superseded"}
    | {"_centred", "_domain"}
    | {name for name in LinearModel.__annotations__ if name.endswith("_")}
)


def column_attributes(schema: Schema) -> dict[str, Any]:
    """Return the fitted attributes that describe the columns."""
    state: dict[str, Any] = {"_schema": schema, "n_features_in_": schema.n_columns}
    if names := schema.names:
        state.update(
            feature_names_in_=np.array(names, dtype=object),
            coef_names_=np.array(schema.feature_names, dtype=object),
            categories_={names[j]: list(each.levels) for j, each in schema.categories.items()},
        )
    return state


def _target_attributes(target: _core.Solution, solver: str) -> dict[str, Any]:
    state = {
        "coef_": target.coef,
        "intercept_": target.intercept,
        "_correction": target.correction,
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


def _warn_about(
    fit: _core.Fit, targets: list[_core.Solution], schema: Schema, max_iter: int
) -> None:
    if collinear := fit.collinear:
        warn(
            f"columns {schema.describe(collinear)} are collinear (rank {targets[0].rank} from "
            f"{fit.rows} rows), so their coefficients are the solution of least norm. "
            "Drop some of them, or use Ridge",
            CollinearityWarning,
        )
    for target in targets:
        if not target.converged:
            warn_unconverged(target, max_iter)
            break


def warn_unconverged(result: _core.Solution | _core.Convergence, max_iter: int) -> None:
    """Warn if an iterative solver ended short of its tolerance."""
    if result.converged:
        return
    reached = f"with a relative accuracy of {result.accuracy:.2g}"
    warn(
        f"stopped at max_iter={result.iterations} {reached}. Raise max_iter or tol"
        if result.iterations >= max_iter
        else f"rounding stopped the solver {reached}. Remove any wild rows, or use fewer columns",
        ConvergenceWarning,
    )
