"""What only scikit-learn asks of an estimator. Importing this module imports scikit-learn."""

from __future__ import annotations

import inspect
from typing import Any

import sklearn
from sklearn.utils import InputTags, RegressorTags, Tags, TargetTags
from sklearn.utils.metadata_routing import UNCHANGED, MetadataRequest, get_routing_for_object

_METHODS = ("fit", "partial_fit", "predict", "score")


def tags(model: Any) -> Any:
    """Return what the model accepts."""
    return Tags(
        estimator_type="regressor",
        target_tags=TargetTags(required=True, multi_output=True),
        regressor_tags=RegressorTags(),
        input_tags=InputTags(sparse=True, allow_nan=model.missing == "drop"),
    )


def requests(model: Any) -> Any:
    """Return the metadata that the model asks for: as the user set it, and its splitter's."""
    made = _own_requests(model)
    splitter = get_routing_for_object(getattr(model, "cv", None))
    if made.fit.requests.get("groups", False) is None and hasattr(splitter, "split"):
        made.fit.add_request(param="groups", alias=splitter.split.requests.get("groups"))
    return made


def set_requests(model: Any, method: str, aliases: dict[str, Any]) -> None:
    """Record what one method asks for, under the name that scikit-learn's `clone` copies."""
    if not sklearn.get_config()["enable_metadata_routing"]:
        raise RuntimeError(
            f"set_{method}_request does nothing while metadata routing is off; "
            "call sklearn.set_config(enable_metadata_routing=True) first"
        )
    known = _metadata(model, method)
    if unknown := sorted(aliases.keys() - known):
        raise TypeError(f"{type(model).__name__}.{method} takes no {unknown[0]!r}, only {known}")
    made = _own_requests(model)
    for name, alias in aliases.items():
        if alias != UNCHANGED:
            getattr(made, method).add_request(param=name, alias=alias)
    model._metadata_request = made


def _own_requests(model: Any) -> Any:
    if hasattr(model, "_metadata_request"):
        return get_routing_for_object(model._metadata_request)  # a copy
    made = MetadataRequest(owner=type(model).__name__)
    for method in _METHODS:
        for name in _metadata(model, method):
            # None makes it an error to pass the metadata without saying who is to get it.
            getattr(made, method).add_request(param=name, alias=None)
    return made


def _metadata(model: Any, method: str) -> list[str]:
    if not hasattr(model, method):
        return []
    return [
        name
        for name, each in inspect.signature(getattr(model, method)).parameters.items()
        if name not in ("X", "y", "check_input")
        and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]
