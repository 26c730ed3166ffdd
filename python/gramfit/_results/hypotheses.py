"""Tests of restrictions and of whole terms: the core's statistics, named and shown."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from .._core import inference
from .._data import Floats
from .._data.schema import Term
from .._output.layout import Document, Heading, Paragraph, Part, Table, figure, listed, probability
from ..exceptions import InputError
from .effects import Test
from .frames import make_frame

_REASONS = {
    "collinear": "{causes} leave it undetermined",
    "single_row": "it rests on a row of leverage 1, whose error cannot be estimated",
    "single_cluster": "it rests on one group or period, whose error cannot be estimated",
    "singular": "the covariance of its restrictions is singular",
    "few_clusters": "there are no more groups or periods than restrictions",
    "exact": "the fit is exact, which leaves nothing to estimate the noise from",
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class WaldTest(Document):
    """An F test of linear restrictions. What cannot be tested is NaN.

    Attributes
    ----------
    hypothesis : str
    cov : str
    f, pvalue : float
    df_num, df_den : int
        The number of independent restrictions, and the degrees of freedom of the errors.
    estimate, stderr : float
        For one restriction, with its coefficients on the left and its number on the right: the
        left side, and its standard error. Otherwise NaN.
    sum_sq : float
        Under the classical covariance, how much the restrictions add to the RSS. Otherwise NaN.
    notes : list of str
        The reason for a NaN, and anything else to know.
    """

    __module__ = "gramfit"

    hypothesis: str
    cov: str
    f: float
    pvalue: float
    df_num: int
    df_den: int
    estimate: float
    stderr: float
    sum_sq: float
    notes: list[str]

    @classmethod
    def of(
        cls,
        found: inference.WaldTest | Test,
        hypothesis: str,
        cov: str,
        n_zero: int = 0,
        bounded: bool = False,
    ) -> WaldTest:
        """Convert the core's test, which was asked to set `n_zero` coefficients to zero."""
        notes = []
        if reason := _REASONS.get(getattr(found.obstacle, "name", str(found.obstacle))):
            causes = (
                "the bounds, or collinear columns," if bounded else "collinear or constant columns"
            )
            notes.append(
                f"There is no test of {hypothesis!r}, because {reason.format(causes=causes)}."
            )
        elif found.df_num < n_zero:
            state = "on a bound, or collinear" if bounded else "collinear or constant"
            notes.append(
                f"Some columns are {state}, so the test of {hypothesis!r} is of the "
                f"{found.df_num:,} of its {n_zero:,} restrictions that the data determines."
            )
        figures = ("f", "df_num", "df_den", "estimate", "stderr", "sum_sq")
        return cls(
            **{name: getattr(found, name) for name in figures},
            pvalue=float(special.fdtrc(found.df_num, found.df_den, found.f)),
            hypothesis=hypothesis,
            cov=cov,
            notes=notes,
        )

    def _parts(self) -> Iterator[Part]:
        yield Heading(f"Test of {self.hypothesis}{_under(self.cov)}")
        cells = {"estimate": figure(self.estimate), "std err": figure(self.stderr)}
        cells = {} if math.isnan(self.estimate) else cells
        cells |= {"F": figure(self.f), "df": f"{self.df_num:,} and {self.df_den:,}"}
        yield Table((*cells, "p"), [(*cells.values(), probability(self.pvalue))], labels=())
        yield from (Paragraph(note, "Note") for note in self.notes)


@dataclass(frozen=True, eq=False, repr=False)
class Anova(Document, Mapping[str, WaldTest]):
    """A type II analysis of variance, which maps each term to its `WaldTest`.

    Attributes
    ----------
    terms : list of str
    sum_sq, df, f, pvalue : arrays of shape (terms,)
        `sum_sq` is NaN unless the covariance is the classical one.
    cov : str
    rss : float
    df_resid : int
    """

    __module__ = "gramfit"

    _tests: Mapping[str, WaldTest]
    cov: str
    rss: float
    df_resid: int

    def __getitem__(self, term: str) -> WaldTest:
        return self._tests[term]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tests)

    def __len__(self) -> int:
        return len(self._tests)

    def _stacked(self, name: str) -> Floats:
        return np.array([getattr(test, name) for test in self.values()])

    terms = property(lambda self: list(self))
    sum_sq = property(lambda self: self._stacked("sum_sq"))
    df = property(lambda self: self._stacked("df_num"))
    f = property(lambda self: self._stacked("f"))
    pvalue = property(lambda self: self._stacked("pvalue"))

    def to_frame(self, library: str | None = None) -> Any:
        """Return a row for each term, from "pandas" (the default, if installed) or "polars"."""
        columns = {name: getattr(self, name) for name in ("sum_sq", "df", "f", "pvalue")}
        return make_frame({"term": self.terms} | columns, ["term"], library)

    def _parts(self) -> Iterator[Part]:
        yield Heading(f"Analysis of variance, type II{_under(self.cov)}")
        rows = [("", "sum of squares", "df", "F", "p")]
        rows += [
            (
                term,
                figure(test.sum_sq),
                f"{test.df_num:,}",
                figure(test.f),
                probability(test.pvalue),
            )
            for term, test in self.items()
        ]
        if self.cov == "classical":
            residual = ("Residual", figure(self.rss), f"{self.df_resid:,}", "", "")
            yield Table(rows[0], [*rows[1:], residual])
        else:
            header, *shown = ((term, *rest) for term, _, *rest in rows)
            yield Table(header, shown)
        yield from (Paragraph(note, "Note") for test in self.values() for note in test.notes)


def _under(cov: str) -> str:
    return {"classical": "", "cluster": ", with clustered errors"}.get(cov, f", with {cov} errors")


def coefficients_by_name(terms: Sequence[Term]) -> dict[str, range]:
    """Return the places of each term's coefficients, under its name and under its alias."""
    return {term.alias: term.features for term in terms} | {t.name: t.features for t in terms}


class NamedEstimates(NamedTuple):
    """The core's estimates, with the names by which hypotheses refer to them."""

    estimates: inference.Estimates
    names: Sequence[str]
    terms: Sequence[Term]
    cov: str
    threads: int
    bounded: bool = False

    def test(self, hypotheses: Sequence[Any]) -> WaldTest:
        """See `Summary.test`."""
        from .restrictions import Parser

        if len(hypotheses) == 1 and isinstance(hypotheses[0], list | tuple):
            hypotheses = hypotheses[0]
        if not hypotheses or not all(isinstance(each, str) for each in hypotheses):
            raise InputError("test takes text", "give restrictions such as 'a = 2*b', or terms")
        terms = coefficients_by_name(self.terms)
        parser = Parser(self.names, terms.keys())
        whole = {name: range(j, j + 1) for j, name in enumerate(self.names)} | terms
        crossed = {
            frozenset(name.split(":")): term.features
            for term in self.terms
            for name in (term.alias, term.name)
            if len(term.variables) > 1
        }
        zero: set[int] = set()
        restrictions = []
        for text in hypotheses:
            spellings = (text, text.strip(), text.strip().removeprefix("`").removesuffix("`"))
            reordered = crossed.get(frozenset(map(str.strip, text.split(":"))))
            if places := next(filter(None, map(whole.get, spellings)), reordered):
                zero.update(places)
            else:
                restrictions += parser.restrictions(text)
        found = self.estimates.test(restrictions, sorted(zero), [], self.threads)
        return WaldTest.of(found, listed(hypotheses), self.cov, len(zero), self.bounded)

    def anova(self, rss: float, df_resid: int) -> Anova:
        """See `Summary.anova`."""
        crossed = [term for term in self.terms if len(term.variables) > 1]
        tests = {}
        for term in self.terms:
            given = [
                j for other in crossed if term.variables < other.variables for j in other.features
            ]
            found = self.estimates.test([], term.features, given, self.threads)
            tests[term.name] = WaldTest.of(
                found, term.name, self.cov, len(term.features), self.bounded
            )
        return Anova(tests, self.cov, rss, df_resid)
