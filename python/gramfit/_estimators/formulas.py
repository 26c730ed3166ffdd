"""Fitting any estimator from a formula."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from .._data.arrays import is_dask
from .._data.design import bind
from .._data.formula.terms import Formula
from .._data.frames import find_table
from .._results.result import FitResult
from ..exceptions import InputError


class Model(Protocol):
    fit_intercept: bool

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Any: ...
    def fit_chunks(self, source: Any) -> Any: ...
    def _solved(self) -> FitResult: ...


def in_chunks(data: Any) -> bool:
    """Tell whether this is a source of tables, and not one table."""
    if is_dask(data) or isinstance(data, Mapping | str) or hasattr(data, "__array_interface__"):
        return False
    return not find_table(data, "data") and (callable(data) or isinstance(data, Iterable))


def fit_formula(
    model: Model, text: str, data: Any, weights: Any, labels: Sequence[str] = ()
) -> FitResult:
    """Return the result of a model's fit to a formula, and leave the model as it is."""
    if not in_chunks(data):
        formula = bind(text, data, weights, labels)
        return _suited(model, formula).fit(data, formula, weights)._solved()  # type: ignore[no-any-return]
    if not isinstance(weights, str | None):
        raise TypeError("with chunks, weights must be the name of a column")
    tables = iter(data() if callable(data) else data)
    first = list(itertools.islice(tables, 1))
    if not first:
        raise ValueError("data gave no chunks; if it is an iterator, it may be used up")
    formula = bind(text, first[0], weights, labels)

    def chunks() -> Iterator[tuple[Any, Formula, Any]]:
        """Finish the pass that gave the names, or else start another."""
        if first:
            yield first.pop(), formula, weights
            source: Iterable[Any] = tables
        else:
            source = data() if callable(data) else data
        yield from map(lambda table: (table, formula, weights), source)  # noqa: C417

    repeatable = callable(data) or isinstance(data, Sequence)
    return _suited(model, formula).fit_chunks(chunks if repeatable else chunks())._solved()  # type: ignore[no-any-return]


def _suited(model: Model, formula: Formula) -> Model:
    """Return a copy of a model, with the formula's intercept."""
    require_plain(formula, "fit_formula")
    if formula.intercept and not model.fit_intercept:
        raise ValueError("the formula has + 1, but fit_intercept is False; change one of them")
    model = copy.copy(model)
    if formula.intercept is False:
        model.fit_intercept = False
    return model


def require_plain(formula: Formula, caller: str) -> None:
    """Refuse a formula that is not just a response and some terms."""
    if formula.absorbed or formula.instruments:
        raise InputError(
            f"{caller} takes no fixed effects or instruments",
            "leave out what follows the |, or write an effect as a term such as C(firm)",
            kind="formula",
        )
    if not formula.terms:
        raise InputError("the formula has no terms", "add a column after the ~", kind="formula")
