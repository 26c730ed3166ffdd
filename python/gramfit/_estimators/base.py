"""What every linear model does: validate, call the core, and hand its result on."""

from __future__ import annotations

import functools
import operator
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np

from .. import _core
from .._data import Floats, scalars
from .._data.arrays import is_dask
from .._data.dataset import Dataset, ErrorContext, final_schema, read_dataset
from .._data.schema import Schema
from .._results import predicting
from .._results.result import FitResult, Plan, estimates, is_constrained
from .._stream.labelled import FoldAssignment, LabelledMoments
from .._stream.moments import read_moments
from .._stream.repeats import Repeats
from ..exceptions import CollinearityWarning, unconverged, warn
from . import hints, importances
from .options import DEFAULT_MAX_ITER, require_factors_in_order
from .state import Fitted, FittedScalar, ResultHolder

if TYPE_CHECKING:
    import os

    from .._results.summary import Summaries, Summary
    from .._stream.source import Outline

#: There are few plans, and finding one is quicker than making it.
_plan = functools.cache(Plan._make)


class LinearModel(ResultHolder):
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
    rank_ : int or None
        Least squares: the rank of X, centred for an intercept. Otherwise: the columns in use.
        None where an iterative solver did not find it; `adjusted_r2_` is then NaN.
    n_rows_, n_dropped_ : int
        The rows of positive weight, and the rows that ``missing="drop"`` left out.
    n_features_in_ : int
    feature_names_in_ : array of str
        The columns of X. This and the next two are present if they had names.
    coef_names_ : array of str
        The name of each coefficient: a numeric column's own, or ``column[level]``.
    categories_ : dict
        The levels of each text or categorical column.
    feature_importances_ : array of shape (columns,)
        Only with categories, for selectors: the largest magnitude of each column's coefficients.
    fixed_effects_ : dict
        For each factor that `gramfit.ols` absorbed, the effect of each level.
    solver_ : str
        The solver that ran.
    plan_ : Plan or None
        How the core reached the fit. A file does not keep it.
    n_iter_ : int
        1 for a direct solve.
    dual_gap_ : float
        Iterative solvers: a bound on the cost's distance from its minimum.
    cost_history_ : array
        Gradient descent: the cost at the start and after each step.
    """

    #: A penalty also lets every level of a category have a coefficient.
    _PENALISED: ClassVar[bool] = True

    coef_ = importances.Coefficients()
    intercept_ = FittedScalar()
    r2_ = Fitted()
    adjusted_r2_ = Fitted()
    rss_ = Fitted()
    tss_ = Fitted()
    rank_ = Fitted()
    n_rows_ = Fitted()
    n_dropped_ = Fitted()
    n_features_in_ = Fitted()
    feature_names_in_ = Fitted(optional=True)
    coef_names_ = Fitted(optional=True)
    categories_ = Fitted(optional=True)
    fixed_effects_ = Fitted(optional=True)
    solver_ = Fitted()
    plan_ = Fitted()
    n_iter_ = Fitted()
    dual_gap_ = Fitted(optional=True)
    cost_history_ = Fitted(optional=True)

    @property
    def feature_importances_(self) -> Floats:
        """The largest magnitude of each column's coefficients, if there are categories."""
        return importances.by_column(self._solved())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. If this fails, the model is left as it was.

        Parameters
        ----------
        X : array, sparse matrix, data frame or Dask collection of shape (rows, features)
        y : array of shape (rows,) or (rows, targets)
        sample_weight : array of shape (rows,), optional
            Rows of weight zero do not count as observations.
        """
        if type(X) is not np.ndarray and is_dask(X):
            self._check_parameters()
            folds = self._stream_folds()
            rows = read_moments(X, y, sample_weight, self.missing, self.n_jobs, folds)
            return self._adopt(self._solve_moments(rows))
        return self._adopt(self._solve_rows(X, y, sample_weight)[0])

    def _solve_rows(self, X: Any, y: Any, sample_weight: Any) -> tuple[FitResult, Dataset]:
        """Return the result for rows in memory, and those rows as they were read."""
        threads = scalars.threads(self.n_jobs)
        intercept = scalars.flag(self.fit_intercept, "fit_intercept")
        with ErrorContext() as errors:
            data = read_dataset(
                X, y, sample_weight, self.missing, threads, self._PENALISED, intercept
            )
            errors.schema = schema = data.x.schema
            errors.y = data.y
            fit, search = self._solve(data, X, threads)
        moments, flat = fit.moments, data.y.ndim == 1
        repeats = Repeats.of(data) if moments else None
        return self._result_of(fit, schema, flat, data.n_dropped, moments, repeats, search), data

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
        from .._stream.source import Source

        self._check_parameters()
        threads = scalars.threads(self.n_jobs)
        chunks = Source(source, self.missing, threads, type(self).__name__, progress)
        folds = self._stream_folds()
        descends = not folds and self._descends()
        with chunks.reading():
            found = chunks.read(folds, descends, self._check_columns)
            if isinstance(found, LabelledMoments):
                return self._adopt(self._solve_moments(found))
            with ErrorContext() as errors:
                errors.schema = schema = self._final_schema(found)
                fit = _core.fit_passes(
                    lambda: chunks.datasets(schema), self._options(schema), threads
                )
        return self._adopt(
            self._result_of(fit, schema, found.flat, found.n_dropped, None, None, {})
        )

    def fit_formula(self, formula: str, data: Any, weights: Any = None) -> Self:
        """Fit a formula. The model then takes tables of the raw columns, in place of X.

        Parameters
        ----------
        formula : str
            In the notation of docs/formulas.md, without fixed effects or instruments.
        data : data frame, dict of columns, Dask frame, or frames as `fit_chunks` takes chunks
        weights : str, optional
            The column of weights.

        Examples
        --------
        >>> from gramfit import Ridge
        >>> Ridge(alpha=2).fit_formula("y ~ x", {"x": [1, 2, 3], "y": [3, 5, 7]}).coef_
        array([1.])
        """
        from .formulas import fit_formula

        return self._adopt(fit_formula(self, formula, data, weights))

    def predict(self, X: Any) -> Floats:
        """Return the predictions for X. A data frame's columns are matched by name.

        With ``missing="drop"``, a row with a gap gets NaN. For Dask input the result is lazy.

        An unseen level has no effect in a penalised model, and least squares treats it as a gap.
        A warning counts such rows, and another those that collinear columns leave undetermined.
        """
        if type(X) is not np.ndarray and is_dask(X):
            from .._results import dask

            return dask.predict(self._predictor(), X)  # type: ignore[no-any-return]
        result = held if type(held := self._held) is FitResult else self._predictor()
        return predicting.predict(result, X, self.missing, scalars.threads(self.n_jobs))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return R² about the mean of y, averaged over the targets. A formula supplies y."""
        if type(self).predict is not LinearModel.predict:
            y = self._result().read(X, y, None, allows_unseen=True).y if y is None else y
            return predicting.score_predictions(self.predict(X), y, sample_weight, self.missing)
        if is_dask(X):
            from .._results import dask

            return dask.score(self._predictor(), X, y, sample_weight)
        return predicting.score(self._predictor(), X, y, sample_weight)

    def save(
        self,
        path: str | os.PathLike[str],
        moments: Literal["auto"] | bool = "auto",
        *,
        effects: Literal["auto"] | bool = "auto",
    ) -> None:
        """Write the fitted model as JSON, for `gramfit.load`. A file is replaced in one step.

        Parameters
        ----------
        moments : "auto", True or False, default "auto"
            Whether to include the data's means and cross-products, which `predict_interval` and
            `partial_fit` need. "auto" leaves them out, with a warning, where they could reveal a
            row or are of more than 1,000 columns.
        effects : "auto", True or False, default "auto"
            Whether to include the fixed effects, which `predict` needs, and with them every id.
            "auto" does, with a warning where they could reveal a row.
        """
        from .._results import storage

        result, own = self._result(), type(self)
        if own.__module__ != "gramfit":
            raise TypeError(
                f"{own.__name__} is not one of gramfit's own estimators; pickle it instead"
            )
        parameters = {name: result.parameters[name] for name in self._defaults()}
        parameters = hints.for_file(parameters, self._defaults())
        storage.save(
            result._replace(parameters=parameters), path, moments, own._from_result, effects
        )

    @classmethod
    def _from_result(cls, result: FitResult) -> Self:
        """Return the model of a file's result, or refuse its parameters."""
        if odd := sorted(result.parameters.keys() ^ cls._defaults().keys()):
            raise ValueError(f"the parameters {odd!s:.200} are absent or unknown")
        model = cls(**result.parameters)
        model._check_parameters()
        return model._adopt(result)

    def summary(
        self,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        *,
        cov: str | None = None,
        groups: Any = None,
        time: Any = None,
        lags: int | None = None,
        level: float = 0.95,
    ) -> Summary | Summaries:
        """Return the coefficients with their standard errors, tests and intervals, and the fit.

        A penalised model gets its fit and its chosen columns only, since tests would be invalid.
        With several targets, the result holds a summary for each.

        Parameters
        ----------
        X, y, sample_weight : optional
            The data that the model was fitted on, which a new `cov` but "classical" needs. After
            a formula, X is its table, and y is left out.
        cov : {"classical", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC", "DK"}, optional
            The HC kinds allow for unequal variances, "cluster" for dependence within groups, and
            "HAC" (Newey-West) and "DK" (Driscoll-Kraay) for dependence over time. By default, the
            one that `gramfit.ols` was given, or else "classical".
        groups : array of shape (rows,), a column's name, or a list or table of up to three
            For "cluster": each row's group, in each way. For "HAC" and "DK": a panel's units.
        time : array of shape (rows,) or a column's name, optional
            For "HAC" and "DK": each row's period. By default, the order of each unit's rows.
        lags : int, optional
            For "HAC" and "DK": how many periods apart errors may be related.
        level : float, default 0.95
            Of the confidence intervals.

        Examples
        --------
        >>> from gramfit import LinearRegression
        >>> model = LinearRegression().fit([[1], [2], [3], [4], [5], [6]], [1, 3, 2, 5, 4, 9])
        >>> model.summary().stderr.round(4)
        array([1.455 , 0.3736])
        """
        from .._results.summarising import summarise

        return summarise(self._result(), X, y, sample_weight, cov, groups, level, time, lags)

    def predict_interval(
        self, X: Any, level: float = 0.95, kind: str = "prediction", *, sample_weight: Any = None
    ) -> tuple[Floats, Floats]:
        """Return the lower and upper limits for each row of X. For least squares only.

        Parameters
        ----------
        level : float, default 0.95
        kind : {"prediction", "confidence"}, default "prediction"
            An interval for a new observation, or for the mean of many.
        sample_weight : array of shape (rows,) or float, default 1
            For "prediction": the new observations' weights, on the scale of the fit's.

        Examples
        --------
        >>> from gramfit import LinearRegression
        >>> model = LinearRegression().fit([[1], [2], [3], [4], [5], [6]], [1, 3, 2, 5, 4, 9])
        >>> [limit.round(3) for limit in model.predict_interval([[7]])]
        [array([2.671]), array([14.529])]
        """
        from .._results.intervals import interval

        return interval(self._result(), X, level, kind, sample_weight)

    def _check_parameters(self) -> None:
        """Refuse what can be refused before any data is read."""
        scalars.drops(self.missing)
        scalars.threads(self.n_jobs)
        scalars.flag(self.fit_intercept, "fit_intercept")

    def _check_columns(self, schema: Schema) -> None:
        """Refuse parameters that do not suit these columns, without waiting for more rows."""
        if not schema.categories:  # which may yet gain levels
            _core.validate(self._options(schema), schema.n_features)

    def _options(self, schema: Schema | None = None) -> _core.Options:
        """Return the checked parameters, as the core takes them, for these columns."""
        raise NotImplementedError

    def _solve(self, data: Dataset, X: Any, threads: int) -> tuple[_core.Fit, dict[str, Any]]:
        """Return the fit, and the fields of the result that a search adds."""
        return _core.fit(data.core, self._options(data.x.schema), threads), {}

    def _descends(self) -> bool:
        """Tell whether the solver can do without moments, by reading chunks again and again."""
        return getattr(self, "solver", None) in ("gd", "cg")

    def _stream_folds(self) -> FoldAssignment | None:
        """Return how to divide the rows, if `_solve_folds` takes several sets of moments."""
        return None

    def _solve_folds(
        self, folds: list[_core.Moments], schema: Schema, threads: int
    ) -> tuple[_core.Fit, dict[str, Any]]:
        """As `_solve`, from moments."""
        return _core.fit_moments(folds[0], self._options(schema), threads), {}

    def _final_schema(self, rows: LabelledMoments | Outline) -> Schema:
        counts = rows.n_rows, rows.n_dropped
        return final_schema(rows.schema, *counts, self._PENALISED, self.fit_intercept)

    def _solve_moments(self, rows: LabelledMoments) -> FitResult:
        with ErrorContext() as errors:
            errors.schema = schema = self._final_schema(rows)
            folds = rows.encoded(schema)
            fit, search = self._solve_folds(folds, schema, scalars.threads(self.n_jobs))
        moments = functools.reduce(operator.add, folds)
        return self._result_of(
            fit, schema, rows.flat, rows.n_dropped, moments, rows.repeats, search
        )

    def _result_of(
        self,
        fit: _core.Fit,
        schema: Schema,
        flat: bool,
        n_dropped: int,
        moments: _core.Moments | None,
        repeats: Repeats | None,
        search: dict[str, Any],
    ) -> FitResult:
        """Return the result, and give its warnings. A filter that raises them fails the fit."""
        parameters, plan = self._parameters(), _plan(fit.plan_names)
        solver = plan.solver
        if schema.names:
            require_factors_in_order(parameters.get("penalty_factor"), schema)
        _warn_about(fit, schema, parameters)
        centred = bool(self.fit_intercept or fit.centred)
        own = estimates(fit, solver, flat, parameters.get("warm_start", False))
        about = fit.rows, n_dropped, solver, type(self).__name__, parameters, self._PENALISED
        kept = schema, centred, fit.domain, moments, repeats, None, plan
        result = FitResult.starting_with(own + about + kept)
        return (result._replace(**search) if search else result).named()


def _warn_about(fit: _core.Fit, schema: Schema, parameters: dict[str, Any]) -> None:
    if collinear := fit.collinear:
        first = fit.targets[0]
        rank = f" (rank {first.rank} from {fit.rows} rows)" if first.rank >= 0 else ""
        outcome = f"{rank}, so their coefficients are the solution of least norm"
        if is_constrained(parameters):
            outcome = ", so other coefficients for them may fit as well"
        problem = f"columns {schema.describe(collinear)} are collinear{outcome}"
        warn(CollinearityWarning(problem, "Drop some of them, or use Ridge", kind="collinear"))
    if target := fit.unconverged:
        warn_unconverged(target, parameters.get("max_iter"))


def warn_unconverged(result: _core.Solution | _core.Convergence, max_iter: int | None) -> None:
    """Warn if an iterative solver ended short of its tolerance."""
    if result.converged:
        return
    reached = f"with a relative accuracy of {result.accuracy:.2g}"
    if result.iterations >= (max_iter or DEFAULT_MAX_ITER):
        problem = f"stopped at max_iter={result.iterations} {reached}"
        warn(unconverged(problem, "Raise max_iter or tol", kind="max_iter"))
    else:
        remedy = "Remove any rows with extreme values, or use fewer columns"
        warn(unconverged(f"rounding stopped the solver {reached}", remedy))
