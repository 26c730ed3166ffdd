"""What `check` returns, and how it is shown."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from .._arrays import Array, Floats
from .._layout import Document, Heading, Paragraph, Part, counted, for_json, listed
from .._schema import Schema

Kind = Literal["outlier", "nonlinear", "collinear", "heteroscedastic", "nonnormal", "scale"]


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One thing that is wrong with a linear model of the data.

    Attributes
    ----------
    kind : str
    columns : list of str or int
        Names, or indices if X has no names.
    rows : list of int
        Positions in X, counted from 0, with the worst first.
    problem, advice : str
        What was seen, and what to do about it. `message` is both.
    evidence : dict
        The figures behind it.
    """

    kind: Kind
    columns: list[str | int] = field(default_factory=list)
    rows: list[int] = field(default_factory=list)
    problem: str
    advice: str
    evidence: dict[str, Any]

    @property
    def message(self) -> str:
        """The problem and the advice, in plain words."""
        return f"{self.problem} {self.advice}"

    def __str__(self) -> str:
        return Paragraph(self.message, self.kind).text()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Report(Document):
    """The findings, and the figures of the least-squares fit to all the rows.

    Attributes
    ----------
    findings : list of Finding
        Empty if nothing is wrong.
    notes : list of str
        What could not be tested, and what looks like a fault but is none.
    columns : list of str or int
    target : str
    n_rows, n_dropped : int
    vif : array of shape (features,)
        Variance inflation factors: infinite within an exact dependence, and NaN for a constant.
    fitted, residuals, studentised_residuals, leverage, cooks_distance : arrays of shape (rows,)
        NaN for a row that was dropped or has weight zero. A studentised residual takes sigma from
        the other rows.
    """

    findings: list[Finding]
    notes: list[str]
    columns: list[str | int]
    target: str
    n_rows: int
    n_dropped: int
    vif: Floats
    fitted: Floats
    residuals: Floats
    studentised_residuals: Floats
    leverage: Floats
    cooks_distance: Floats
    #: For the picture: a column that bends or spreads the residuals, some rows, and its values.
    _exhibit: tuple[str | int, Array, Floats] | None

    def to_dict(self) -> dict[str, Any]:
        """Return all but the rows' arrays, for JSON. A figure that is not finite becomes None."""
        findings = [vars(finding) | {"message": finding.message} for finding in self.findings]
        return {
            "n_rows": self.n_rows,
            "n_dropped": self.n_dropped,
            "findings": for_json(findings),
            "notes": list(self.notes),
            "vif": for_json(dict(zip(map(str, self.columns), self.vif.tolist(), strict=True))),
        }

    def _parts(self) -> Iterator[Part]:
        count = counted(len(self.findings), "finding") if self.findings else "No findings"
        dropped = f" ({self.n_dropped:,} more dropped for missing values)" if self.n_dropped else ""
        columns = counted(len(self.columns), "column")
        yield Heading(f"{count} in {columns} and {counted(self.n_rows, 'row')}{dropped}")
        yield from (Paragraph(finding.message, finding.kind) for finding in self.findings)
        yield from (Paragraph(note, "Note") for note in self.notes)


def labels(schema: Schema, features: Sequence[int]) -> list[str | int]:
    """Return what a finding calls these columns."""
    return [schema.label(int(j)) for j in features]


def named(schema: Schema, features: Sequence[int]) -> str:
    """Return "column 'a'" or "columns 0 and 3"."""
    return quoted(labels(schema, features))


def quoted(columns: Sequence[str | int]) -> str:
    """As `named`, given the labels."""
    return f"column{'s' * (len(columns) > 1)} {listed([repr(label) for label in columns])}"


def sentence(words: str) -> str:
    """Start with a capital, and leave the other letters alone."""
    return words[0].upper() + words[1:]


def rounded(value: float) -> str:
    """Return three digits of a number, written out in full unless it is huge or tiny."""
    return f"{float(f'{value:.3g}'):,.9g}"


def chance(p: float) -> str:
    """Return a p-value in words."""
    return "p < 1e-12" if p < 1e-12 else f"p = {p:.1g}"


def target_name(schema: Schema) -> str:
    """Return y's name."""
    return schema.targets[0] if schema.targets else "y"
