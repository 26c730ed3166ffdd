"""Pickles from gramfit 0.1.0, which name private modules and hold a model's `__dict__`."""

from __future__ import annotations

import sys
import types
from typing import Any

from .._data.schema import Categories, Schema
from .._results.result import FitResult, Unsaved, added_to_search_after_0_1
from .._stream.labelled import LabelledMoments

_MODULES = ("_cv", "_line", "_linear", "_moments", "_path", "_schema", "_summary")
#: Any other class that such a pickle names is public.
_PRIVATE = {
    "Categories": Categories,
    "Schema": Schema,
    "Tally": LabelledMoments,
    "UnsavedSplits": Unsaved,
}


def install_modules() -> None:
    """Let pickle find the classes under the names of the modules that they were in."""
    for name in _MODULES:
        module = sys.modules[f"gramfit.{name}"] = types.ModuleType(f"gramfit.{name}")
        vars(module)["__getattr__"] = _find_class


def _find_class(name: str) -> Any:
    package = sys.modules["gramfit"]
    if name not in _PRIVATE and name not in package.__all__:
        raise AttributeError(name)
    return _PRIVATE.get(name) or getattr(package, name)


def migrate(model: Any, old: dict[str, Any]) -> tuple[int, dict[str, Any]]:
    """Return a model's `__dict__` as version 1 of the pickled state."""
    fitted = {name for name in old if name.endswith("_") and hasattr(type(model), name)}
    private = {"_schema", "_moments", "_unsolved", "_superseded"}
    parameters = {name: value for name, value in old.items() if name not in fitted | private}
    if "cv" in parameters:
        parameters["shuffle"] = False  # folds were consecutive
    state = {"parameters": parameters}
    if "_unsolved" in old:
        rows, as_then = old["_unsolved"]
        state["unsolved"] = {"rows": rows.to_state(), "parameters": parameters | as_then}
    elif "_schema" in old:
        as_then = parameters | old.get("_superseded", {})
        fields: dict[str, Any] = {"dual_gap": None, "cost_history": None}
        fields |= {name[:-1]: old[name] for name in fitted - {"n_features_in_"}}
        if "mse_path" in fields:
            fields |= added_to_search_after_0_1(fields, as_then.get("l1_ratio"))
        state["result"] = FitResult(
            **fields,
            correction=0 * old["intercept_"],
            estimator=type(model).__name__,
            parameters=as_then,
            penalised=model._PENALISED,
            schema=old["_schema"],
            centred=as_then["fit_intercept"],
            moments=old["_moments"],
        ).to_state()
    return 1, state
