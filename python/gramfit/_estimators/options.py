"""An estimator's parameters as the core takes them. The core checks their ranges."""

from __future__ import annotations

import functools
import numbers
import sys
from collections.abc import Callable
from typing import Any, Literal, TypeVar

import numpy as np

from .. import _core
from .._data import scalars
from .._data.arguments import as_numbers
from .._data.schema import Schema

DEFAULT_TOL = 1e-7
DEFAULT_MAX_ITER = 100_000

T = TypeVar("T")


def _remembered(make: Callable[..., T]) -> Callable[..., T]:
    """Checking and converting parameters is a noticeable part of a small fit's time."""
    cached = functools.lru_cache(maxsize=16, typed=True)(make)

    @functools.wraps(make)
    def call(*arguments: Any) -> T:
        try:
            return cached(*arguments)
        except TypeError:  # an array or a list cannot be a key
            return make(*arguments)

    return call


@_remembered
def core_penalty(
    kind: Literal["none", "ridge", "elastic_net"],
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
        scalars.number(alpha, "alpha"),
        scalars.number(l1_ratio, "l1_ratio"),
        factors,
        scalars.flag(standardize, "standardize"),
        scalars.flag(positive, "positive"),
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
        return [scalars.number(value, name)]
    values = as_numbers(value, name)
    if values.ndim != 1 or values.size == 0:
        raise ValueError(f"{name} has shape {values.shape}; give a list of at least one number")
    return [float(each) for each in values]


def core_grid(alphas: Any, eps: Any = "auto", finds_gaps: bool = False) -> _core.Grid:
    """Return the alphas to try, for the core: a whole number of them, or the values."""
    if isinstance(eps, str) and eps != "auto":
        raise ValueError(f"eps is {eps!r:.40}; it must be 'auto' or a number")
    eps = None if isinstance(eps, str) else scalars.number(eps, "eps")
    if alphas is None or isinstance(alphas, numbers.Integral):
        count = 100 if alphas is None else scalars.integer(alphas, "alphas")
        return _core.Grid([], count, eps, finds_gaps)
    return _core.Grid(numbers_of(alphas, "alphas"), 0, eps, finds_gaps)


def core_options(
    schema: Schema | None,
    penalty: _core.Penalty | None,
    fit_intercept: Any,
    solver: str = "auto",
    tol: Any = DEFAULT_TOL,
    max_iter: Any = DEFAULT_MAX_ITER,
    learning_rate: Any = "auto",
    *,
    bounds: Any = None,
    groups: Any = None,
    positive: Any = False,
) -> _core.Options:
    """Return a fit's options for the core. `bounds` and `groups` apply only with a schema."""
    if bounds is not None or groups is not None:
        from .._data.constraints import with_columns

        penalty = penalty or core_penalty("none", 0.0, 0.0, None, False, False)
        penalty = with_columns(penalty, schema, bounds, groups, positive)
    spans = schema.full_spans() if schema and schema.categories else ()
    return _options(penalty, fit_intercept, solver, tol, max_iter, learning_rate, spans)


@_remembered
def _options(
    penalty: _core.Penalty | None,
    fit_intercept: Any,
    solver: str,
    tol: Any,
    max_iter: Any,
    learning_rate: Any,
    spans: tuple[tuple[int, int], ...],
) -> _core.Options:
    automatic = isinstance(learning_rate, str) and learning_rate == "auto"
    return _core.Options(
        penalty,
        scalars.flag(fit_intercept, "fit_intercept"),
        solver,
        scalars.number(tol, "tol"),
        DEFAULT_MAX_ITER if max_iter is None else scalars.integer(max_iter, "max_iter"),
        None if automatic else scalars.number(learning_rate, "learning_rate"),
        spans,
    )
