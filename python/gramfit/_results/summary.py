"""What `summary()` returns, and how it is shown."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._core import inference
from .._data import Floats
from .._data.schema import Schema, Term
from .._output.layout import (
    Document,
    Estimate,
    Heading,
    Paragraph,
    Part,
    Table,
    counted,
    figure,
    probability,
)
from ..exceptions import InputError
from .frames import make_frame
from .hypotheses import Anova, NamedEstimates, WaldTest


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
    covariance : array of shape (terms, terms)
        Of the coefficients, in the order of `names`.
    groups, n_groups : lists
        The name of each column of groups, or "", and for "cluster" its number of groups.
    lags : int or None
        For "HAC" and "DK".
    n_rows, n_dropped : int
    df_model, df_resid : int or None
        None where the solver did not find the rank.
    df_test : int or None
        Of each t, and of F's denominator.
    rss, ess, tss : float
        Weighted sums of squares. `ess` is ``tss - rss``.
    sigma, r2, adjusted_r2, f, f_pvalue, log_likelihood, aic, bic : float
    cv_mse : float
        The cross-validated mean squared error at the chosen alpha, if the model chose it.
    absorbed : dict
        Each absorbed factor's number of levels. Like `n_rows`, it leaves out the singletons.
    n_singletons, n_redundant : int
        The rows that are alone in a level, and the levels that others make redundant.
    within_r2 : float
        The share of what the fixed effects leave of y that the regressors explain.
    first_stage : dict
        For each endogenous column, the `WaldTest` that the instruments do not explain it.
    sargan, sargan_df, sargan_pvalue, wu_hausman
        Sargan's χ² test of over-identification, and the `WaldTest` of exogeneity or None. Both
        assume the classical covariance.
    downweighted, n_downweighted : list of int, int or None
        Of a robust fit, whose `sigma` is its scale: the rows that got under half weight, the least
        first, and their count. A file keeps only the count.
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
    groups: Sequence[str] = ()
    n_groups: Sequence[int] = ()
    lags: int | None = None
    n_rows: int
    n_dropped: int
    df_model: int | None
    df_resid: int | None
    df_test: int | None = None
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
    absorbed: Mapping[str, int] = field(default_factory=dict)
    n_singletons: int = 0
    n_redundant: int = 0
    within_r2: float = math.nan
    first_stage: Mapping[str, WaldTest] = field(default_factory=dict)
    sargan: float = math.nan
    sargan_df: int = 0
    sargan_pvalue: float = math.nan
    wu_hausman: WaldTest | None = None
    downweighted: Sequence[int] = ()
    n_downweighted: int | None = None
    notes: list[str]
    #: None if there are no standard errors, or if a file kept those alone.
    _estimates: inference.Estimates | None = None
    _schema: Schema | None = None
    _threads: int = 0
    _bounded: bool = False

    @functools.cached_property
    def _terms(self) -> list[Term]:
        """The terms that have any coefficients, whose `features` are places in `names`."""
        if self._schema is None:
            return []
        first, terms = len(self.names) - self._schema.n_features, []
        for term in self._schema.terms():
            if places := range(first + term.features.start, first + term.features.stop):
                own = self.names[places[0]]
                named = term if self._schema.names else term._replace(name=own, alias=own)
                terms.append(named._replace(features=places))
        return terms

    @functools.cached_property
    def covariance(self) -> Floats:
        """The covariance matrix of `coef`. A term with no error has NaN in its row and column."""
        size = len(self.names)
        if self.cov is None:
            return np.full((size, size), np.nan)
        cells = self._testing("the covariance matrix").estimates.covariance(self._threads)
        return cells.reshape(-1, math.isqrt(cells.size))[:size, :size]  # less the column of y ~ 1

    def test(self, *hypotheses: str) -> WaldTest:
        """Return the F test that all the hypotheses hold, under this summary's covariance.

        Parameters
        ----------
        *hypotheses : str
            Each is a linear restriction on the coefficients in `names`, such as "a = 2*b" or
            "a = b = 0"; or a term, such as a categorical column, all of whose coefficients are
            then zero. Backticks may go round a name.

        Examples
        --------
        >>> from gramfit import LinearRegression
        >>> model = LinearRegression().fit([[1], [2], [3], [4], [5], [6]], [1, 3, 2, 5, 4, 9])
        >>> round(model.summary().test("x0 = 1").pvalue, 4)
        0.4476
        """
        return self._testing("test").test(hypotheses)

    def anova(self) -> Anova:
        """Return a type II analysis of variance, under this summary's covariance.

        Each term is tested after all the others, except for the interactions that contain it.
        """
        return self._testing("anova").anova(self.rss, self.df_resid or 0)

    def _testing(self, wanted: str) -> NamedEstimates:
        if self.cov is None:
            raise InputError(f"{wanted} needs standard errors", self.notes[0].rstrip("."))
        if self._estimates is None:
            raise InputError(
                f"this was saved without the cross-products that {wanted} needs",
                "Save the original model with moments=True, or give summary its data and a cov",
                kind="saved_without_moments",
            )
        return NamedEstimates(
            self._estimates, self.names, self._terms, self.cov, self._threads, self._bounded
        )

    def __getstate__(self) -> dict[str, Any]:
        state = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return state | {
            "_estimates": self._estimates and self._estimates.record(),
            "_schema": self._schema and self._schema.to_state(),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        estimates, schema = state.get("_estimates"), state.get("_schema")
        vars(self).update(
            {"absorbed": {}, "first_stage": {}} | state,
            _estimates=estimates and inference.Estimates(estimates),
            _schema=schema and Schema.from_state(schema),
        )

    def _table_rows(self) -> dict[str, str]:
        """Return what `gramfit.table` shows below the coefficients, by label."""
        errors = self.cov or ""
        if errors == "cluster":
            errors = f"by {', '.join(self.groups)}" if all(self.groups) else "clustered"
        rows = {f"{name} effects": "Yes" for name in self.absorbed} | {
            "Std. errors": errors + ("" if self.lags is None else f" ({self.lags})"),
            "Groups": " and ".join(f"{count:,}" for count in self.n_groups),
            "Observations": f"{self.n_rows:,}",
            "R²": Estimate(f"{self.r2:.3f}"),
            "Adjusted R²": Estimate(f"{self.adjusted_r2:.3f}".replace("nan", "NaN")),
        }
        if self.absorbed:
            rows["Within R²"] = Estimate(f"{self.within_r2:.3f}".replace("nan", "NaN"))
        for name, stage in self.first_stage.items():
            rows[f"First-stage F ({name})"] = Estimate(figure(stage.f, 4))
        return {label: cell for label, cell in rows.items() if cell}

    def to_frame(self, library: str | None = None) -> Any:
        """Return the coefficients' table from "pandas" (the default, if installed) or "polars"."""
        return make_frame(self._columns(), ["term"], library)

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
            (name, figure(coef), figure(error), figure(t, 4), probability(p), *map(figure, ends))
            for name, coef, error, t, p, ends in zip(
                self.names, self.coef, self.stderr, self.t, self.pvalue, self.conf_int, strict=True
            )
        ]
        yield Table(("", "coef", "std err", "t", "p", *limits), terms)
        if self.absorbed or self.first_stage:
            yield from self._panel_tables()
            return
        if self.n_downweighted is not None:
            figures = [
                ("Robust scale", figure(self.sigma), "R²", figure(self.r2)),
                ("Rows under half weight", f"{self.n_downweighted:,}", "RSS", figure(self.rss)),
            ]
            yield Table((), figures, labels=(0, 2))
            return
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
            ("p of F", probability(self.f_pvalue), "Residual std dev", figure(self.sigma)),
        ]
        yield Table((), statistics, labels=(0, 2))

    def _panel_tables(self) -> Iterator[Table]:
        statistics = [
            ("R²", figure(self.r2), "F", figure(self.f)),
            ("Adjusted R²", figure(self.adjusted_r2), "p of F", probability(self.f_pvalue)),
            ("Residual std dev", figure(self.sigma), "Residual df", _count(self.df_resid)),
        ]
        if self.absorbed:
            counts = [(name, f"{count:,}") for name, count in self.absorbed.items()]
            yield Table(("fixed effects", "levels"), counts)
            statistics[2:2] = [("Within R²", figure(self.within_r2), "RSS", figure(self.rss))]
            singletons, redundant = f"{self.n_singletons:,}", f"{self.n_redundant:,}"
            statistics.append(("Singletons left out", singletons, "Redundant levels", redundant))
        yield Table((), statistics, labels=(0, 2))
        if not self.wu_hausman:
            return
        tests = {f"First stage of {name} (F)": test for name, test in self.first_stage.items()}
        rows = [
            (name, figure(test.f), f"{test.df_num:,} and {test.df_den:,}", probability(test.pvalue))
            for name, test in (tests | {"Wu-Hausman (F)": self.wu_hausman}).items()
        ]
        if self.sargan_df:
            sargan = figure(self.sargan), f"{self.sargan_df:,}", probability(self.sargan_pvalue)
            rows.append(("Sargan over-identification (χ²)", *sargan))
        yield Table(("", "statistic", "df", "p"), rows)


class Summaries(Document, Sequence[Summary]):
    """A `Summary` for each target. Their attributes come stacked, with the target first."""

    __module__ = "gramfit"
    _SHARED = frozenset(
        (
            *("names", "level", "cov", "groups", "n_groups", "lags"),
            *("n_rows", "n_dropped", "has_intercept", "penalised"),
        )
    )

    def __init__(self, each: Sequence[Summary]) -> None:
        self._each = tuple(each)

    def __len__(self) -> int:
        return len(self._each)

    def __getitem__(self, target: Any) -> Any:
        return self._each[target]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in {*Summary.__dataclass_fields__, "covariance"}:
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
        return make_frame({"target": targets} | columns, ["target", "term"], library)

    def _parts(self) -> Iterator[Part]:
        for summary in self._each:
            yield from summary._parts()


def _count(df: int | None) -> str:
    return "unknown" if df is None else f"{df:,}"
