"""What `summary()` returns, and how it is shown."""

from __future__ import annotations

import importlib
import importlib.util
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data import Floats
from .._data.scalars import choice
from .._output.layout import Document, Heading, Paragraph, Part, Table, counted, figure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Summary(Document):
    """A fitted model's coefficients and statistics. What cannot be estimated is NaN.

    Attributes
    ----------
    target : str or int
        The name of y, or else its index among the targets.
    names : list of str
        The terms: the intercept first, if there is one, and then the columns.
    coef, stderr, t, pvalue : arrays of shape (terms,)
    conf_int : array of shape (terms, 2)
        The lower and upper limits at `level`.
    selected : list of str
        The columns whose coefficients are not zero.
    cov : str or None
        The covariance behind the standard errors, or None if there are none.
    n_rows, n_dropped : int
    df_model, df_resid : int or None
        None where the solver did not find the rank.
    rss, ess, tss : float
        Weighted sums of squares. `ess` is ``tss - rss``.
    sigma, r2, adjusted_r2, f, f_pvalue, log_likelihood, aic, bic : float
    cv_mse : float
        The cross-validated mean squared error at the chosen alpha, if the model chose it.
    notes : list of str
        The reason for each NaN, and anything else to know before trusting the figures.
    """

    __module__ = "gramfit"

    title: str
    target: str | int
    names: list[str]
    selected: list[str]
    has_intercept: bool
    penalised: bool = False
    coef: Floats
    stderr: Floats
    t: Floats
    pvalue: Floats
    conf_int: Floats
    level: float
    cov: str | None = None
    n_rows: int
    n_dropped: int
    df_model: int | None
    df_resid: int | None
    rss: float
    ess: float
    tss: float
    r2: float
    adjusted_r2: float
    sigma: float = math.nan
    f: float = math.nan
    f_pvalue: float = math.nan
    log_likelihood: float = math.nan
    aic: float = math.nan
    bic: float = math.nan
    cv_mse: float = math.nan
    notes: list[str]

    def to_frame(self, library: str | None = None) -> Any:
        """Return the coefficients' table from "pandas" (the default, if installed) or "polars"."""
        return _frame(self._columns(), ["term"], library)

    def _columns(self) -> dict[str, Any]:
        columns = {"term": self.names, "coef": self.coef}
        if self.penalised:
            return columns
        lower, upper = self.conf_int.T
        tests = {"stderr": self.stderr, "t": self.t, "pvalue": self.pvalue}
        return columns | tests | {"lower": lower, "upper": upper}

    def _parts(self) -> Iterator[Part]:
        dropped = f" ({self.n_dropped:,} more dropped for missing values)" if self.n_dropped else ""
        yield Heading(f"{self.title} on {counted(self.n_rows, 'row')}{dropped}")
        yield from self._penalised_tables() if self.penalised else self._least_squares_tables()
        yield from (Paragraph(note, "Note") for note in self.notes)

    def _penalised_tables(self) -> Iterator[Table]:
        terms = [
            (name, figure(value))
            for j, (name, value) in enumerate(zip(self.names, self.coef, strict=True))
            if value != 0 or j < self.has_intercept
        ]
        yield Table(("", "coef"), terms)
        in_use = f"{len(self.selected):,} of {len(self.names) - self.has_intercept:,}"
        validated = ("", "") if math.isnan(self.cv_mse) else ("CV error (MSE)", figure(self.cv_mse))
        statistics = [
            ("R²", figure(self.r2), "RSS", figure(self.rss)),
            ("Adjusted R²", figure(self.adjusted_r2), "TSS", figure(self.tss)),
            ("Columns in use", in_use, *validated),
        ]
        yield Table((), statistics, labels=(0, 2))

    def _least_squares_tables(self) -> Iterator[Table]:
        limits = (f"{50 * (1 + side * self.level):.6g}%" for side in (-1, 1))
        terms = [
            (name, figure(coef), figure(error), figure(t, 4), _probability(p), *map(figure, ends))
            for name, coef, error, t, p, ends in zip(
                self.names, self.coef, self.stderr, self.t, self.pvalue, self.conf_int, strict=True
            )
        ]
        yield Table(("", "coef", "std err", "t", "p", *limits), terms)
        total = None if self.df_model is None else self.df_model + (self.df_resid or 0)
        sources = [
            (name, figure(squares), _count(df), figure(squares / df if df else math.nan))
            for name, squares, df in (
                ("Explained (ESS)", self.ess, self.df_model),
                ("Residual (RSS)", self.rss, self.df_resid),
                ("Total (TSS)", self.tss, total),
            )
        ]
        yield Table(("", "sum of squares", "df", "mean square"), sources)
        statistics = [
            ("R²", figure(self.r2), "Log-likelihood", figure(self.log_likelihood)),
            ("Adjusted R²", figure(self.adjusted_r2), "AIC", figure(self.aic)),
            ("F", figure(self.f), "BIC", figure(self.bic)),
            ("p of F", _probability(self.f_pvalue), "Residual std dev", figure(self.sigma)),
        ]
        yield Table((), statistics, labels=(0, 2))


class Summaries(Document, Sequence[Summary]):
    """A `Summary` for each target. Their attributes come stacked, with the target first."""

    __module__ = "gramfit"
    _SHARED = frozenset(
        ("names", "level", "cov", "n_rows", "n_dropped", "has_intercept", "penalised")
    )

    def __init__(self, each: Sequence[Summary]) -> None:
        self._each = tuple(each)

    def __len__(self) -> int:
        return len(self._each)

    def __getitem__(self, target: Any) -> Any:
        return self._each[target]

    def __getattr__(self, name: str) -> Any:
        if name not in Summary.__dataclass_fields__:
            raise AttributeError(f"a summary has no attribute {name!r}")
        values = [getattr(summary, name) for summary in self._each]
        if name in self._SHARED:
            return values[0]
        return values if isinstance(values[0], list | str) else np.array(values)

    def to_frame(self, library: str | None = None) -> Any:
        """Return one table of every target's coefficients, as `Summary.to_frame` does."""
        tables = [summary._columns() for summary in self._each]
        columns = {name: [cell for table in tables for cell in table[name]] for name in tables[0]}
        targets = [summary.target for summary in self._each for _ in summary.names]
        return _frame({"target": targets} | columns, ["target", "term"], library)

    def _parts(self) -> Iterator[Part]:
        for summary in self._each:
            yield from summary._parts()


def _count(df: int | None) -> str:
    return "unknown" if df is None else f"{df:,}"


def _probability(p: float) -> str:
    return "<1e-300" if p < 1e-300 else figure(p, 3)


def _frame(columns: dict[str, Any], index: list[str], library: str | None) -> Any:
    libraries = ("pandas", "polars")
    library = library or next(filter(importlib.util.find_spec, libraries), None)
    if library is None:
        raise ImportError("to_frame needs pandas or polars; install one of them")
    frame = importlib.import_module(choice(library, "library", libraries)).DataFrame(columns)
    return frame.set_index(index) if library == "pandas" else frame
