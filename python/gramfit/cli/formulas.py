"""From the options that describe a model to the columns to read."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from .._data.formula.syntax import parse
from .._data.formula.terms import Formula
from .._data.schema import Schema
from ..exceptions import BadValueError
from .reading.request import Regression

#: What a dot is taken to hold before the files are read. With fewer, ``.^2`` would be refused.
_OTHERS = ("\0one", "\0another")


def outline(text: str, others: Sequence[str] = ()) -> Formula:
    """Return a formula whose table is not known yet."""
    return Formula(text, None, dot=(*others, *_OTHERS))


def request_for(text: str, given: Regression) -> Regression:
    """Return what a formula needs from the files, given what the other options ask for."""
    formula = outline(text)
    has_dot = any(node.kind == "." for node in parse(text).terms.walk())
    if given.exclude and not has_dot:
        raise ValueError("--exclude needs a . in the formula, to leave columns out of")
    target, *features = (name for name in formula.inputs if name not in (given.weights, *_OTHERS))
    terms = formula.terms + formula.instruments
    variables = {variable for term in terms for variable in term}
    numbers = {name for v in variables if not (v.as_category and v.column) for name in v.columns}
    levels = [v.column for v in variables if v.as_category and v.column not in numbers]
    # With the dot standing for the named columns, those that still go unused are taken out whole.
    used = {*formula.response.columns, *formula.ids, *given.ids, given.weights, *_OTHERS}
    used.update(outline(text, [name for name in formula.named if name not in used]).inputs)
    return replace(
        given,
        target=target,
        features=features,
        categorical=[*given.categorical, *(name for name in levels if name in features)],
        ids=list(dict.fromkeys([*formula.ids, *given.ids])),
        has_dot=has_dot,
        removed=[name for name in formula.named if name not in used],
        text_target=target in formula.compared,
    )


def levels_by_column(schema: Schema) -> dict[str, Sequence[str]]:
    """Return the known levels of each column that a model reads as text."""
    levels = schema.levels_by_variable()
    if not (formula := schema.formula):
        return {name: each.levels for name, each in levels.items()}
    plain = {v.column: v for v in formula.variables if v.column and v.name in levels}
    others = (v for v in formula.variables if not (v.column and v.name in levels))
    numbers = {name for v in others for name in v.columns}.difference(formula.compared)
    known = {name: levels[v.name].levels for name, v in plain.items() if name not in numbers}
    return {**dict.fromkeys(formula.compared, ()), **known}


@contextlib.contextmanager
def counting_from_one(rows_before: int = 0) -> Iterator[None]:
    """Number the row of a bad value as the user would: the first below the header is 1."""
    try:
        yield
    except BadValueError as error:
        if error.row is not None:
            error.amend(row=rows_before + error.row + 1, part="")
        raise
