"""How a model holds its result: for threads to share, as fitted attributes, and in pickles.

A fit replaces one reference to an immutable object, so a reader needs no lock. Writers take turns.
"""

from __future__ import annotations

import functools
import inspect
import os
import threading
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field, fields
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from .._data import scalars
from .._results.result import FitResult, Unsaved
from .._stream.labelled import LabelledMoments
from .._stream.moments import PICKLE_VERSION, require_known_version
from ..exceptions import not_fitted
from . import hints, legacy
from .by_hand import Given, changed
from .protocol import Estimator

if TYPE_CHECKING:
    from .._stream.backlog import Backlog

#: One lock serves every model, so that none holds a lock and all still pickle. It is held only to
#: merge: never while a caller's rows are read, or a model is solved.
writing = threading.RLock()


def _renew_lock() -> None:
    """The thread that held the lock does not exist in a forked child."""
    global writing
    writing = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


class Unsolved(NamedTuple):
    """What `partial_fit` has read, with the parameters at its last call."""

    rows: Backlog
    parameters: Mapping[str, Any]

    def moments(self) -> LabelledMoments:
        """Return the moments of all the rows."""
        return self.rows.settled(scalars.threads(self.parameters["n_jobs"]))

    def known(self) -> dict[str, Any]:
        """Return the fields of the result that need no solve."""
        rows = self.rows
        return {
            "n_features_in": rows.schema.n_columns,
            "feature_names_in": rows.schema.given_names,
            "n_rows": rows.n_rows,
            "n_dropped": rows.n_dropped,
        }


class Fitted:
    """A field of the result, as an attribute. An `optional` one is absent if it is None."""

    def __init__(self, optional: bool = False) -> None:
        self._optional = optional

    def __set_name__(self, owner: type, name: str) -> None:
        self._field = name.removesuffix("_")

    def __get__(self, model: ResultHolder | None, owner: type | None = None) -> Any:
        if model is None:
            return self
        held, name = model._held, self._field
        if isinstance(held, (Unsolved, Given)) and name in (known := held.known()):
            value = known[name]
        else:
            value = getattr(model._solved(), name)
        if value is None and self._optional:
            raise AttributeError(f"this {type(model).__name__} has no attribute '{name}_'")
        return value

    def __set__(self, model: ResultHolder, value: Any) -> None:
        """Give the model a changed copy of its result, as for coefficients rounded by hand."""
        with writing:
            if isinstance(held := model._held, Given | None):
                model._held = Given({**(held.values if held else {}), self._field: value})
                return
        model._adopt(changed(model._solved(), self._field, value))


class FittedScalar(Fitted):
    """A field that is shown as a numpy scalar, if it is not an array."""

    def __get__(self, model: ResultHolder | None, owner: type | None = None) -> Any:
        value = super().__get__(model, owner)
        return np.float64(value) if type(value) is float else value


class FittedGap(Fitted):
    """The duality gap, which is zero where no penalty was left and the solve was direct."""

    def __get__(self, model: ResultHolder | None, owner: type | None = None) -> Any:
        value = super().__get__(model, owner)
        return 0 * abs(model._solved().rss) if model and value is None else value


@dataclass(init=False, repr=False, eq=False, kw_only=True)
class ResultHolder(Estimator):
    """An estimator whose only state, besides its parameters, is `_held`."""

    fit_intercept: bool = True
    n_jobs: int | None = None
    missing: str = "raise"

    _held: FitResult | Unsolved | Given | None = field(default=None, init=False)

    def _solve_moments(self, rows: LabelledMoments) -> FitResult:
        raise NotImplementedError

    @classmethod
    def _implied(cls) -> dict[str, Any]:
        """Return the values that parameters take in a file or a pickle that predates them."""
        implied = {f.name: f.default for f in fields(cls) if f.init and f.default is not MISSING}
        return implied | ({"alpha_per_target": False} if "alpha_per_target" in implied else {})

    @classmethod
    @functools.cache
    def _hints(cls) -> tuple[tuple[str, Any], ...]:
        return hints.among(cls._implied())

    def _check_hints(self) -> None:
        for name, default in self._hints():
            if (value := getattr(self, name)) is not default:
                hints.check(name, value)

    def _parameters(self) -> dict[str, Any]:
        """Return a copy of the parameters, with any attributes that a subclass has added."""
        parameters = self.__dict__.copy()
        parameters.pop("_held", None)
        return parameters

    def _adopt(self, result: FitResult) -> Self:
        with writing:
            self._held = result
        return self

    def _solved(self) -> FitResult:
        """Return the result, first solving for any rows that `partial_fit` has added."""
        held = self._held
        if type(held) is FitResult:
            return held
        if isinstance(held, Given):
            raise not_fitted(
                f"this {type(self).__name__} was set by hand, so it can only predict and score; "
                "call fit first"
            )
        if not isinstance(held, Unsolved):
            raise not_fitted(f"this {type(self).__name__} is not fitted yet; call fit first")
        as_then = object.__new__(type(self))
        vars(as_then).update(held.parameters)
        result = as_then._solve_moments(held.moments())
        with writing:
            if self._held is held:  # or else more rows came meanwhile, which must not be lost
                self._held = result
        return result

    def _result(self) -> FitResult:
        """Return the result with the present `n_jobs` and `missing`, which apply at once."""
        result = self._solved()
        then = result.parameters
        if self.n_jobs is then["n_jobs"] and self.missing is then["missing"]:
            return result
        scalars.drops(self.missing)
        return result._replace(parameters={**then, "n_jobs": self.n_jobs, "missing": self.missing})

    def _predictor(self) -> FitResult:
        """As `_result`, but coefficients that were set by hand will do."""
        if isinstance(held := self._held, Given):
            return held.result(type(self).__name__, self._parameters())
        return self._result()

    def __sklearn_is_fitted__(self) -> bool:
        return self._held is not None

    def __copy__(self) -> Self:
        """Share the result, where the default would convert it as for a pickle."""
        copied = object.__new__(type(self))
        vars(copied).update(vars(self))
        return copied

    def __getstate__(self) -> tuple[int, dict[str, Any]]:
        held = self._held
        state = {"parameters": _unsaved_to_state(self._parameters())}
        if isinstance(held, FitResult):
            state["result"] = held._replace(
                parameters=_unsaved_to_state(held.parameters)
            ).to_state()
        elif isinstance(held, Given):
            state["given"] = dict(held.values)
        elif held:
            state["unsolved"] = {"rows": held.moments().to_state(), "parameters": held.parameters}
        return PICKLE_VERSION, state

    def __setstate__(self, pickled: Any) -> None:
        version, state = legacy.migrate(self, pickled) if isinstance(pickled, dict) else pickled
        require_known_version(version)
        implied = self._implied()
        vars(self).update(_unsaved_from_state(implied | state["parameters"]))
        if saved := state.get("result"):
            result = FitResult.from_state(saved)
            self._held = result._replace(
                parameters=_unsaved_from_state({**implied, **result.parameters})
            )
        elif saved := state.get("unsolved"):
            from .._stream.backlog import Backlog

            rows = Backlog(LabelledMoments.from_state(saved["rows"]))
            self._held = Unsolved(rows, implied | saved["parameters"])
        elif saved := state.get("given"):
            self._held = Given(saved)


def _unsaved_to_state(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Put a description in place of a used-up generator, or of what a file left out."""
    state = dict(parameters)
    for name in state.keys() & Unsaved.PARAMETERS:
        value = state[name]
        spent = inspect.isgenerator(value) and inspect.getgeneratorstate(value) == "GEN_CLOSED"
        if spent or isinstance(value, Unsaved):
            state[name] = {"unsaved": Unsaved.of(value).description}
    return state


def _unsaved_from_state(state: dict[str, Any]) -> dict[str, Any]:
    return state | {
        name: Unsaved(state[name]["unsaved"])
        for name in Unsaved.PARAMETERS
        if isinstance(state.get(name), dict) and "unsaved" in state[name]
    }
