"""scikit-learn's arguments that only steer its own algorithms. They are checked, and do nothing."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..exceptions import InputError

#: Each stands for "auto".
SOLVERS = ("svd", "lsqr", "sparse_cg", "sag", "saga", "lbfgs")


def _is_flag(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def _is_count(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and int(value) >= 0


def _is_seed(value: Any) -> bool:
    generators = np.random.RandomState | np.random.Generator
    return value is None or _is_count(value) or isinstance(value, generators)


def _one_of(*choices: str | None) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, str | None) and value in choices


#: For each name, its test and the words for that.
_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "copy_X": (_is_flag, "True or False"),
    "check_input": (_is_flag, "True or False"),
    "gcv_mode": (_one_of(None, "auto", "svd", "eigen"), "None, 'auto', 'svd' or 'eigen'"),
    "precompute": (
        lambda value: _is_flag(value) or _one_of("auto")(value) or np.ndim(value) == 2,
        "True, False, 'auto' or a matrix",
    ),
    "random_state": (_is_seed, "None, a whole number from 0, or a numpy generator"),
    "selection": (_one_of("cyclic", "random"), "'cyclic' or 'random'"),
    "verbose": (lambda v: _is_flag(v) or _is_count(v), "True, False or a whole number from 0"),
}


def among(defaults: Mapping[str, Any]) -> tuple[tuple[str, Any], ...]:
    """Return those of an estimator's parameters that are hints, with their defaults."""
    return tuple(item for item in defaults.items() if item[0] in _RULES)


def check(name: str, value: Any) -> None:
    """Refuse a value that scikit-learn would, so that a slip does not pass unseen."""
    if name not in _RULES:
        raise TypeError(f"there is no argument {name!r}")
    accepts, wanted = _RULES[name]
    if not accepts(value):
        raise InputError(f"is {value!r:.40}", f"it must be {wanted}", subject=name)


def for_file(parameters: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Return the parameters, with the default in place of a generator or a Gram matrix."""
    plain = str | int | np.generic | None
    return dict(parameters) | {
        name: default
        for name, default in among(defaults)
        if not isinstance(parameters[name], plain)
    }
