"""`gramfit.table`: models side by side, as in a paper."""

from __future__ import annotations

import difflib
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .._data import scalars
from .._data.schema import Interaction, Schema
from .._output.layout import Document, Estimate, Paragraph, Part, Table
from .._output.markup import latex_table, markdown_table
from ..exceptions import InputError
from .hypotheses import coefficients_by_name
from .summary import Summaries, Summary


class Comparison(Document):
    """What `gramfit.table` returns. It prints as text, and renders in a notebook."""

    __module__ = "gramfit"

    def __init__(self, table: Table, legend: str) -> None:
        self._table, self._legend = table, legend

    def _parts(self) -> Iterator[Part]:
        yield self._table
        if self._legend:
            yield Paragraph(self._legend)

    def to_html(self) -> str:
        """Return a fragment of HTML."""
        return self._repr_html_()

    def to_latex(self) -> str:
        """Return a ``tabular`` environment, which needs no package."""
        return latex_table(self._table, self._legend)

    def to_markdown(self) -> str:
        """Return a table in GitHub's Markdown."""
        return markdown_table(self._table, self._legend)


def table(
    models: Any,
    keep: str | Sequence[str] | None = None,
    *,
    digits: int = 3,
    stars: Sequence[float] = (0.1, 0.05, 0.01),
) -> Comparison:
    """Set models side by side: their coefficients with errors and stars, and then their fit.

    Parameters
    ----------
    models : list of fitted models or of summaries, or a dict whose keys head the columns
        A model is shown with the covariance that it keeps. For another, pass its summary.
    keep : list of str, optional
        The coefficients or whole terms to show, in this order. By default, all.
    digits : int, default 3
        Significant digits.
    stars : list of float, default (0.1, 0.05, 0.01)
        A coefficient gets a star for each of these that its p-value is below.

    Examples
    --------
    >>> from gramfit import ols
    >>> data = {"x": [1, 2, 3, 4, 5, 6], "y": [1, 3, 2, 5, 4, 9]}
    >>> print(table([ols("y ~ x", data)], keep=["x"]).to_latex().splitlines()[5])
    x & 1.31\\rlap{$^{**}$} \\\\
    """
    if not 1 <= (digits := scalars.integer(digits, "digits")) <= 17:
        raise InputError(f"is {digits}", "it must be from 1 to 17", subject="digits")
    if not isinstance(stars, list | tuple) or not all(
        0 < scalars.number(limit, "a limit in stars") < 1 for limit in stars
    ):
        raise InputError(f"is {stars!r:.40}", "give a list of p-values", subject="stars")
    headings, summaries = zip(*_columns(models), strict=True)

    rows: list[Sequence[str]] = []
    shown = _spellings(summaries)
    places = [{shown[name]: j for j, name in enumerate(each.names)} for each in summaries]
    for name in dict.fromkeys(map(shown.__getitem__, _names(summaries, keep))):
        cells = (
            _cells(each, own[name], digits, stars) if name in own else ("", "")
            for each, own in zip(summaries, places, strict=True)
        )
        estimates, errors = zip(*cells, strict=True)
        rows += [(name, *estimates), *[("", *errors)] * any(errors)]
    facts = [each._table_rows() for each in summaries]
    labels = _merged([list(each) for each in facts])
    footer = [(label, *(each.get(label, "") for each in facts)) for label in labels]
    targets = [each.target if isinstance(each.target, str) else "" for each in summaries]
    head: list[Sequence[str]] = [("", *targets)] * any(targets)

    limits = sorted(stars, reverse=True)
    key = ", ".join(f"{'*' * count} p < {limit:g}" for count, limit in enumerate(limits, 1))
    legend = "Standard errors in parentheses." + (key and f" {key}")
    rules = (len(head), len(head) + len(rows))
    return Comparison(
        Table(("", *headings), [*head, *rows, *footer], rules=rules, centred=True),
        legend if any(each.cov for each in summaries) else "",
    )


def _columns(models: Any) -> list[tuple[str, Summary]]:
    """Return each column's heading and summary. A model has a column for each target."""
    if isinstance(models, Summary) or hasattr(models, "summary"):
        models = [models]
    named = models.items() if isinstance(models, Mapping) else ((None, each) for each in models)
    columns: list[tuple[str, Summary]] = []
    for name, model in named:
        found = model.summary() if callable(getattr(model, "summary", None)) else model
        if not isinstance(found, Summary | Summaries):
            raise TypeError(
                f"models holds a {type(model).__name__}; give gramfit's models, or their summaries"
            )
        for each in [found] if isinstance(found, Summary) else found:
            columns.append((f"({len(columns) + 1})" if name is None else str(name), each))
    if not columns:
        raise InputError("is empty", "give at least one fitted model", subject="models")
    return columns


def _spellings(summaries: Sequence[Summary]) -> dict[str, str]:
    """Map each name to the first that means the same, as ``a:b`` and ``b:a`` do."""
    first: dict[Any, str] = {}
    shown: dict[str, str] = {}
    for each in summaries:
        meanings = dict(_meanings(each._schema)) if each._schema else {}
        for name in each.names:
            same = first.setdefault(meanings.get(name, name), name)
            shown.setdefault(name, shown.get(same, same))
    # One model may spell a term in two ways that it counts as different, such as x and I(x).
    if any(len({shown[name] for name in each.names}) < len(each.names) for each in summaries):
        return {name: name for name in shown}
    return shown


def _meanings(schema: Schema) -> Iterator[tuple[str, frozenset[Any]]]:
    """Yield each of a formula's coefficients, with the set of things that it multiplies."""
    for j, (term, choice) in enumerate(schema.formula.design if schema.formula else ()):
        keys = [(variable.node.key, k) for variable, k in zip(term, choice, strict=True)]
        if isinstance(each := schema.categories.get(j), Interaction):
            crossed = list(itertools.compress(keys, each.factors))
            for name, cell in zip(each.levels, each.cells, strict=True):
                yield name, frozenset([*keys, *zip(crossed, cell, strict=True)])
        elif each is None and schema.names:
            yield schema.names[j], frozenset(keys)


def _names(summaries: Sequence[Summary], keep: str | Sequence[str] | None) -> list[str]:
    """Return the coefficients to show."""
    names = dict.fromkeys(name for each in summaries for name in each.names)
    if keep is None:
        return list(names)
    choices = {name: [name] for name in names}
    for each in summaries:
        for term, places in coefficients_by_name(each._terms).items():
            choices.setdefault(term, []).extend(each.names[j] for j in places)
    wanted = [keep] if isinstance(keep, str) else list(map(str, keep))
    for name in wanted:
        if name not in choices:
            nearest = difflib.get_close_matches(name[:200], choices, 1)
            raise InputError(
                f"names {name!r:.60}, which is no model's coefficient or term",
                f"Did you mean {nearest[0]!r}?" if nearest else "A summary's names lists them",
                subject="keep",
            )
    return list(dict.fromkeys(itertools.chain.from_iterable(map(choices.__getitem__, wanted))))


def _merged(orders: list[list[str]]) -> list[str]:
    """Return the labels of all the lists, each before the label that follows it in its own."""
    merged: list[str] = []
    for order in orders:
        place = len(merged)
        for label in reversed(order):
            if label in merged:
                place = merged.index(label)
            else:
                merged.insert(place, label)
    return merged


def _cells(summary: Summary, term: int, digits: int, stars: Sequence[float]) -> tuple[str, str]:
    count = sum(bool(summary.pvalue[term] < limit) for limit in stars)
    coef = Estimate(_rounded(summary.coef[term], digits) + "*" * count)
    return coef, Estimate(f"({_rounded(summary.stderr[term], digits)})") if summary.cov else ""


def _rounded(value: float, digits: int) -> str:
    """Keep trailing zeros, and use an exponent only for very large and very small numbers."""
    if value == 0 or not math.isfinite(value):
        return "NaN" if math.isnan(value) else f"{value + 0.0:g}"
    scientific = f"{value:.{digits - 1}e}"
    exponent = int(scientific.partition("e")[2])
    return f"{value:.{max(digits - 1 - exponent, 0)}f}" if -5 <= exponent < 9 else scientific
