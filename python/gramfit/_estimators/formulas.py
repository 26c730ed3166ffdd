"""Fitting any estimator from a formula."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol, Self, TypeVar

from .._data.arrays import is_dask
from .._data.design import bind
from .._data.formula.terms import Formula
from .._data.frames import find_table
from .._results.result import FitResult
from ..exceptions import InputError


class Model(Protocol):
    fit_intercept: bool

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self: ...
    def fit_chunks(self, source: Any, *, progress: bool | None = None) -> Self: ...
    def _solved(self) -> FitResult: ...


M = TypeVar("M", bound=Model)


def in_chunks(data: Any) -> bool:
    """Tell whether this is a source of tables, and not one table."""
    if is_dask(data) or isinstance(data, Mapping | str) or hasattr(data, "__array_interface__"):
        return False
    return not find_table(data, "data") and (callable(data) or isinstance(data, Iterable))


def fit_formula(
    model: Model, text: str, data: Any, weights: Any, progress: bool | None = None
) -> FitResult:
    """Return the result of a model's fit to a formula, and leave the model as it is."""
    if in_chunks(data):
        formula, source = _bound_chunks(text, data, weights)
        require_plain(formula, "a fit to chunks")
        return suited(model, formula).fit_chunks(source, progress=progress)._solved()
    formula = bind(text, data, weights)
    require_plain(formula, "fit_formula")
    return suited(model, formula).fit(data, formula, weights)._solved()


def _bound_chunks(text: str, data: Any, weights: Any) -> tuple[Formula, Any]:
    """Return the formula for the first table's columns, and a source for `fit_chunks`."""
    if not isinstance(weights, str | None):
        raise TypeError("with chunks, weights must be the name of a column")
    tables = iter(data() if callable(data) else data)
    first = list(itertools.islice(tables, 1))
    if not first:
        raise ValueError("data gave no chunks; if it is an iterator, it may be used up")
    formula = bind(text, first[0], weights)

    def chunks() -> Iterator[tuple[Any, Formula, Any]]:
        """Finish the pass that gave the names, or else start another."""
        source: Iterable[Any] = tables if first else data() if callable(data) else data
        if first:
            yield first.pop(), formula, weights
        for table in source:
            yield table, formula, weights
            del table  # so that it can be freed while the next is made

    return formula, chunks if callable(data) or isinstance(data, Sequence) else chunks()


def suited(model: M, formula: Formula) -> M:
    """Return a copy of a model, with the formula's intercept."""
    if formula.intercept and not model.fit_intercept:
        raise InputError(
            "the formula has + 1, but the model has no intercept", "change one of them"
        )
    model = copy.copy(model)
    if formula.intercept is False:
        model.fit_intercept = False
    return model


def require_plain(formula: Formula, caller: str) -> None:
    """Refuse a formula that is not just a response and some terms."""
    if formula.absorbed or formula.instruments:
        raise InputError(
            f"{caller} takes no fixed effects or instruments",
            "use gramfit.ols on a table in memory, or write an effect as a term such as C(firm)",
            kind="formula",
        )
    if not formula.terms:
        raise InputError("the formula has no terms", "add a column after the ~", kind="formula")
