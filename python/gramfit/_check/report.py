"""What `check` returns, and how it is shown."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from .._data import Array, Floats
from .._data.schema import Schema
from .._output.layout import Document, Heading, Paragraph, Part, counted, for_json
from .._stream.moments import PICKLE_VERSION, require_known_version
from .wording import Remedy, Wording, quoted

Kind = Literal[
    "outlier", "nonlinear", "collinear", "heteroscedastic", "nonnormal", "autocorrelated"
]

_PYTHON = Wording()
_State = tuple[int, dict[str, Any]]


def _unpickled(state: _State | dict[str, Any]) -> dict[str, Any]:
    """Return a pickle's fields, which gramfit 0.1.0 stored with no version."""
    version, fields = (0, state) if isinstance(state, dict) else state
    require_known_version(version)
    return dict(fields)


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
    remedies : list of Remedy
        The advice as data, each with an `action`, `columns` and a `term`.
    evidence : dict
        The figures behind it.
    """

    __module__ = "gramfit"

    kind: Kind
    columns: list[str | int] = field(default_factory=list)
    rows: list[int] = field(default_factory=list)
    #: What was seen, and what is said of the rows, which each interface numbers in its own way.
    statement: str = ""
    of_rows: str = ""
    remedies: list[Remedy]
    evidence: dict[str, Any]
    _wording: Wording = field(default=_PYTHON, repr=False, compare=False)
    #: The problem and the advice as a pickle held them.
    _stored: tuple[str, str] | None = field(default=None, repr=False, compare=False)

    @property
    def problem(self) -> str:
        """What was seen."""
        if self._stored:
            return self._stored[0]
        return self._wording.problem(self.statement, self.rows, self.of_rows)

    @property
    def advice(self) -> str:
        """What to do about it."""
        return self._stored[1] if self._stored else self._wording.advice(self.remedies)

    @property
    def message(self) -> str:
        """The problem and the advice, in plain words."""
        return f"{self.problem} {self.advice}".rstrip()

    def __str__(self) -> str:
        return Paragraph(self.message, self.kind).text()

    def __getstate__(self) -> _State:
        names = ("kind", "columns", "rows", "problem", "advice", "evidence")
        remedies = [tuple(each) for each in self.remedies]
        return PICKLE_VERSION, {name: getattr(self, name) for name in names} | {
            "remedies": remedies
        }

    def __setstate__(self, state: _State | dict[str, Any]) -> None:
        fields = _unpickled(state)
        fields["_stored"] = fields.pop("problem"), fields.pop("advice")
        fields["remedies"] = [Remedy(*each) for each in fields.get("remedies", ())]
        vars(self).update(fields)

    def _to_dict(self) -> dict[str, Any]:
        names = ("kind", "columns", "rows", "problem", "advice", "evidence", "message")
        remedies = [each._asdict() | {"columns": list(each.columns)} for each in self.remedies]
        return {name: getattr(self, name) for name in names} | {"remedies": remedies}


class Note(NamedTuple):
    """Something to know that is no fault."""

    statement: str = ""
    remedies: Sequence[Remedy] = ()
    rows: Sequence[int] = ()
    of_rows: str = ""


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

    __module__ = "gramfit"

    findings: list[Finding]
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
    _notes: list[Note]
    _wording: Wording = _PYTHON

    @property
    def notes(self) -> list[str]:
        """What could not be tested, and what looks like a fault but is none."""
        problem, advice = self._wording.problem, self._wording.advice
        return [
            f"{problem(note.statement, note.rows, note.of_rows)} {advice(note.remedies)}".rstrip()
            for note in self._notes
        ]

    def __getstate__(self) -> _State:
        fields = {k: v for k, v in vars(self).items() if k not in ("_notes", "_wording")}
        return PICKLE_VERSION, fields | {"notes": self.notes}

    def __setstate__(self, state: _State | dict[str, Any]) -> None:
        fields = _unpickled(state)
        fields["_notes"] = [Note(text) for text in fields.pop("notes")]
        vars(self).update(fields)

    def _worded(self, wording: Wording) -> Report:
        """Return the same report, for another interface."""
        findings = [replace(finding, _wording=wording) for finding in self.findings]
        return replace(self, findings=findings, _wording=wording)

    def to_dict(self) -> dict[str, Any]:
        """Return all but the rows' arrays, for JSON. A figure that is not finite becomes None."""
        return {
            "n_rows": self.n_rows,
            "n_dropped": self.n_dropped,
            "findings": for_json([finding._to_dict() for finding in self.findings]),
            "notes": self.notes,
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
