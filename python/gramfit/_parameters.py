"""Checking the types of an estimator's parameters. The core checks their ranges."""

from __future__ import annotations

import functools
import numbers
import sys
from typing import Any, Literal

import numpy as np

from . import _core
from ._arrays import as_numbers
from ._schema import Schema

DEFAULT_TOL = 1e-7
DEFAULT_MAX_ITER = 100_000


def number(value: Any, name: str) -> float:
    """Return a real number."""
    if type(value) is float:
        return value
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise ValueError(f"{name} is {value!r}; it must be a number")
    return float(value)


def integer(value: Any, name: str) -> int:
    """Return a whole number, which may be written as a float such as 1e6."""
    if (type(value) is not int and not number(value, name).is_integer()) or abs(value) >= 2**63:
        raise ValueError(f"{name} is {value!r}; it must be a whole number below 2**63")
    return int(value)


def flag(value: Any, name: str) -> bool:
    """Return True or False."""
    if not isinstance(value, (bool, np.bool_)):
        raise ValueError(f"{name} is {value!r}; it must be True or False")
    return bool(value)


def choice(value: Any, name: str, choices: tuple[str, ...]) -> str:
    """Return one of some names."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} is {value!r}; choose from {', '.join(map(repr, choices))}")
    return value


def threads(n_jobs: Any) -> int:
    """Return the core's thread limit. As in joblib, -1 is every core and -2 all but one."""
    if n_jobs is None:
        return 0
    count = integer(n_jobs, "n_jobs")
    if count == 0:
        raise ValueError("n_jobs is 0; give a number of threads, or None for every core")
    return min(count, 1024) if count > 0 else max(_core.available_threads() + 1 + count, 1)


def penalty(
    kind: Literal["ridge", "elastic_net"],
    alpha: Any,
    l1_ratio: Any,
    penalty_factor: Any,
    standardize: Any,
    positive: Any,
) -> _core.Penalty:
    """Return a penalty for the core."""
    factors = None if penalty_factor is None else as_numbers(penalty_factor, "penalty_factor")
    if factors is not None and (factors.ndim != 1 or factors.size == 0):
        raise ValueError(
            f"penalty_factor has shape {factors.shape}; give one value for each column"
        )
    return _core.Penalty(
        kind,
        number(alpha, "alpha"),
        number(l1_ratio, "l1_ratio"),
        factors,
        flag(standardize, "standardize"),
        flag(positive, "positive"),
    )


def require_factors_in_order(penalty_factor: Any, schema: Schema) -> None:
    """Refuse factors whose labels show that position would give them to the wrong columns."""
    pandas = sys.modules.get("pandas")
    if not (schema.names and pandas and isinstance(penalty_factor, pandas.Series)):
        return
    labels, names = list(map(str, penalty_factor.index)), list(schema.feature_names or ())
    if labels != names and not set(labels).isdisjoint(names):
        raise ValueError(
            f"penalty_factor is labelled {labels!s:.200}, but the coefficients are "
            f"{names!s:.200}; put it in their order"
        )


def numbers_of(value: Any, name: str) -> list[float]:
    """Return one number, or a list of them, as a list."""
    if np.ndim(value) == 0:
        return [number(value, name)]
    values = as_numbers(value, name)
    if values.ndim != 1 or values.size == 0:
        raise ValueError(f"{name} has shape {values.shape}; give a list of at least one number")
    return [float(each) for each in values]


def grid(alphas: Any, eps: Any = "auto") -> _core.Grid:
    """Return the alphas to try, for the core: a whole number of them, or the values."""
    if isinstance(eps, str) and eps != "auto":
        raise ValueError(f"eps is {eps!r:.40}; it must be 'auto' or a number")
    eps = None if isinstance(eps, str) else number(eps, "eps")
    if alphas is None or isinstance(alphas, numbers.Integral):
        return _core.Grid([], 100 if alphas is None else integer(alphas, "alphas"), eps)
    return _core.Grid(numbers_of(alphas, "alphas"), 0, eps)


#: Building these is a noticeable share of a small fit.
_unpenalised_options = functools.lru_cache(maxsize=16)(_core.Options)


def options(
    penalty: _core.Penalty | None,
    fit_intercept: Any,
    solver: str = "auto",
    tol: Any = DEFAULT_TOL,
    max_iter: Any = DEFAULT_MAX_ITER,
    learning_rate: Any = "auto",
) -> _core.Options:
    """Return a fit's options for the core."""
    automatic = isinstance(learning_rate, str) and learning_rate == "auto"
    make = _unpenalised_options if penalty is None else _core.Options
    return make(
        penalty,
        flag(fit_intercept, "fit_intercept"),
        solver,
        number(tol, "tol"),
        integer(max_iter, "max_iter"),
        None if automatic else number(learning_rate, "learning_rate"),
    )
