"""What a fit returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import _core
from .._data import Floats, scalars
from .._data.dataset import Dataset, read_as_fitted
from .._data.schema import Schema
from .._stream.repeats import Repeats
from ..exceptions import InputError
from .statistics import Errors, Statistics

if TYPE_CHECKING:
    from .effects import Panel

#: scikit-learn's RidgeCV reads a whole number as an alpha, and ours as a count of alphas. Smaller
#: counts are refused as ambiguous.
FEWEST_RIDGE_ALPHAS = 10


class Unsaved:
    """Stands for a parameter that a model's file could not hold, such as a splitter."""

    PARAMETERS = ("cv", "scoring")

    def __init__(self, description: str) -> None:
        self.description = description

    @classmethod
    def of(cls, value: Any) -> Unsaved:
        """Return what stands for a value."""
        return value if isinstance(value, cls) else cls(f"a {type(value).__name__}")

    def __repr__(self) -> str:
        return f"<unsaved {self.description}>"

    def error(self, name: str) -> ValueError:
        """Return the refusal of a new fit, which would quietly choose another alpha."""
        return ValueError(
            f"{name} was {self.description}, which is not saved with a model; "
            f"give it again with set_params({name}=...) to fit anew"
        )


def is_constrained(parameters: Mapping[str, Any]) -> bool:
    """Tell whether an estimator's parameters limit its coefficients."""
    return bool(parameters.get("positive")) or parameters.get("bounds") is not None


class Plan(NamedTuple):
    """How the core reached a fit. docs/architecture.md describes the choices."""

    route: str
    solver: str
    precision: str

    @classmethod
    def of(cls, plan: _core.Plan) -> Plan:
        return cls(plan.route, plan.solver, plan.precision)


class FitResult(NamedTuple):
    """One fit, which never changes, so threads share it without a lock.

    An estimator's attribute `coef_` is the field `coef`, and so on; `LinearModel` describes them.
    Where y has two dimensions, the per-target fields have a first axis over the targets.
    """

    coef: Floats
    intercept: Any
    #: What predictions from large integers add to `intercept`, for its rounding and `coef`'s.
    correction: Any
    r2: Any
    adjusted_r2: Any
    rss: Any
    tss: Any
    rank: Any
    n_iter: Any
    dual_gap: Any
    cost_history: Any

    n_rows: int
    n_dropped: int
    solver: str
    #: The name of the estimator's class, and its parameters at the time of the fit.
    estimator: str
    parameters: Mapping[str, Any]
    #: A penalty also means that every level of a category has a coefficient.
    penalised: bool
    schema: Schema
    #: Whether `tss` is about the mean.
    centred: bool
    #: Which rows the fit determines a prediction for; None if it does so for all.
    domain: _core._Domain | None = None
    moments: _core.Moments | None = None
    repeats: Repeats | None = None
    #: Not None if a file omitted the moments. For least squares, each target's saved statistics.
    omitted: Sequence[Statistics] | None = None

    plan: Plan | None = None
    #: A covariance other than the classical one, if the fit keeps one.
    errors: Errors | None = None
    #: With fixed effects or instruments. Such a fit has no moments, and always has `errors`.
    panel: Panel | None = None

    # Present if the columns had names.
    feature_names_in: Any = None
    coef_names: Any = None
    categories: Any = None

    # Present after cross-validation.
    alpha: Any = None
    l1_ratio: Any = None
    alphas: Any = None
    mse_path: Any = None
    mse_mean: Any = None
    mse_stderr: Any = None
    cv_mse: Any = None
    #: If a scorer made the choice.
    best_score: Any = None
    #: It has a value for each row, so a file does not keep it.
    cv_results: Any = None

    # Present after a robust fit. A file does not keep the rows' weights.
    scale: Any = None
    weights: Any = None
    n_downweighted: Any = None

    # Present after a search for subsets.
    subsets: Any = None
    rss_path: Any = None
    criterion_path: Any = None
    size: Any = None
    proved_best: Any = None

    @classmethod
    def starting_with(cls, values: tuple[Any, ...]) -> FitResult:
        """Return the result with these first fields, faster than the constructor does."""
        return tuple.__new__(cls, values + (None,) * (len(cls._fields) - len(values)))

    @property
    def n_features_in(self) -> int:
        return len(self.schema.inputs or ()) or self.schema.n_columns

    @property
    def n_targets(self) -> int:
        return len(np.atleast_2d(self.coef))

    @property
    def fit_intercept(self) -> bool:
        return bool(self.parameters["fit_intercept"]) and not (self.panel and self.panel.n_levels)

    @property
    def fixed_effects(self) -> dict[str, dict[Any, float]] | None:
        effects = self.panel.effects if self.panel else ()
        return {each.levels.name: each.by_level for each in effects} or None

    def require_ordinary(self, wanted: str) -> None:
        """Refuse what a fit with fixed effects or instruments cannot do."""
        if self.panel:
            raise InputError(
                f"a model with fixed effects or instruments does not offer {wanted}",
                "Use predict and summary, or write the effects as terms such as C(firm)",
            )

    @property
    def biased(self) -> bool:
        """Whether the tests and intervals of least squares would be invalid."""
        if self.scale is not None or self.subsets is not None:
            return True
        return self.penalised or is_constrained(self.parameters)

    @property
    def missing(self) -> str:
        return str(self.parameters["missing"])

    @property
    def threads(self) -> int:
        return scalars.threads(self.parameters["n_jobs"])

    def of_target(self, field: str, target: int) -> Any:
        """Return one target's value of a field, which may be shared by all."""
        value = getattr(self, field)
        return value[target] if self.coef.ndim == 2 and np.ndim(value) else value

    def named(self) -> FitResult:
        """Return the result with the names of its columns, if they have any."""
        if not self.schema.names:
            return self
        return self._replace(
            feature_names_in=self.schema.given_names,
            coef_names=np.array(self.schema.feature_names, dtype=object),
            categories={
                name: list(c.levels) for name, c in self.schema.levels_by_variable().items()
            },
        )

    def read(self, X: Any, y: Any, weights: Any, allows_unseen: bool = False) -> Dataset:
        """Read data with the columns and levels of this fit."""
        return read_as_fitted(
            X, y, weights, self.missing, self.threads, self.schema, self.estimator, allows_unseen
        )

    def without_moments_error(self, wanted: str) -> InputError:
        """Return the error for what a loaded model cannot do without its moments."""
        return InputError(
            f"this {self.estimator} was saved without the cross-products that {wanted} needs",
            "Save the original model with moments=True, or fit it again",
            kind="saved_without_moments",
        )

    def to_state(self) -> dict[str, Any]:
        """Return the fields in built-in types and arrays, for a pickle."""
        return self._asdict() | {
            "schema": self.schema.to_state(),
            "moments": self.moments and self.moments.record(compact=True),
            "repeats": self.repeats and self.repeats._asdict(),
            "omitted": None if self.omitted is None else [s._asdict() for s in self.omitted],
            "errors": self.errors and self.errors.to_state(),
            "panel": self.panel and self.panel.to_state(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> FitResult:
        """Undo `to_state`."""
        if panel := state.get("panel"):
            from .effects import Panel

            panel = Panel.from_state(panel)
        return cls(**state)._replace(
            errors=(errors := state.get("errors")) and Errors.from_state(errors),
            panel=panel,
            schema=Schema.from_state(state["schema"]),
            moments=state["moments"] and _core.Moments(state["moments"]),
            repeats=state["repeats"] and Repeats(**state["repeats"]),
            omitted=state["omitted"] and [Statistics(**each) for each in state["omitted"]],
        )


#: The solvers that do not iterate, and solve for every target with one factorisation.
DIRECT = ("summation", "cholesky")


def estimates(fit: _core.Fit, solver: str, flat: bool, warm: bool = False) -> tuple[Any, ...]:
    """Return the per-target fields of a `FitResult`, from `coef` to `cost_history`.

    scikit-learn expects at least one iteration, except from a `warm` start.
    """
    found = fit.estimates(flat)
    regular, rank = found[:-1], found[-1]
    if (rank if flat else rank.min()) < 0:
        rank = None
    elif not flat and solver in DIRECT and np.ptp(rank) == 0:
        rank = int(rank[0])
    if solver in DIRECT:
        return *regular, rank, 1, None, None
    targets = fit.targets
    n_iter = [max(each.iterations, 0 if warm else 1) for each in targets]
    gaps = [each.dual_gap for each in targets]
    histories = [each.cost_history for each in targets] if solver == "gd" else None
    if flat:
        return *regular, rank, n_iter[0], gaps[0], histories and histories[0]
    return *regular, rank, np.array(n_iter), np.array(gaps), histories


def added_to_search_after_0_1(result: Mapping[str, Any], ratios: Any) -> dict[str, Any]:
    """Return the fields that a search from gramfit 0.1.0 lacks. Its folds had equal weights."""
    means = np.nanmean(result["mse_path"], axis=-1)
    chosen = np.broadcast_to(result["alphas"] == result["alpha"], means.shape)
    if means.ndim == 2:
        chosen = chosen & (np.reshape(ratios, (-1, 1)) == result["l1_ratio"])
    return {"mse_mean": means, "cv_mse": float([*means[chosen], np.nan][0])}
