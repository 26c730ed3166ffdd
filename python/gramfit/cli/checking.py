"""`gramfit check`."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gramfit as gf

from .._arrays import Array
from .._check import Finding
from .._files import replacing
from .._layout import listed
from .files import reading, require_writable
from .reading.columns import Rules
from .reading.request import Regression
from .terminal import show, show_json
from .wording import in_command_terms, renumbered

#: `check` holds the rows in memory, at eight bytes a cell.
MOST_CELLS = 500_000_000

_PICTURES = (".png", ".svg", ".pdf")


def run(
    file: str,
    request: Regression,
    rules: Rules,
    threads: int | None,
    plot: Path | None,
    as_json: bool,
) -> None:
    """Check, draw and print."""
    draw = plot and _drawing(plot, file)
    held = []
    with reading([file], request, rules, threads) as (table, batches):
        for batch in batches:
            held.append(batch)
            if table.n_rows * len(batch.values) > MOST_CELLS:
                raise ValueError(
                    f"check holds its data in memory, and takes at most {MOST_CELLS:,} cells. "
                    "Give it a sample of the rows, or fewer --features"
                )
    X, y, weights = table.to_arguments(held, named_target=True)
    held.clear()
    report = gf.check(
        X, y, weights, missing="drop" if rules.drop_missing else "raise", n_jobs=threads
    )
    if draw:
        draw(report)
    lines = table.lines
    findings = [_reworded(finding, lines) for finding in report.findings]
    notes = [in_command_terms(note) for note in report.notes]
    report = dataclasses.replace(report, findings=findings, notes=notes)
    if not as_json:
        show(report)
        return
    document = report.to_dict()
    if lines is not None:
        for finding in document["findings"]:
            finding["lines"] = lines[finding["rows"]].tolist()
    show_json(document)


def _reworded(finding: Finding, lines: Array | None) -> Finding:
    """Name options, and rows as errors do: by their line, or in Parquet counting from 1."""
    problem = in_command_terms(finding.problem)
    if lines is None:
        problem = renumbered(problem, "row", lambda row: row + 1)
    else:
        problem = renumbered(problem, "line", lines.item)
    return dataclasses.replace(finding, problem=problem, advice=in_command_terms(finding.advice))


def _drawing(path: Path, file: str) -> Callable[[Any], None]:
    """Return what draws a report, having refused before the work what would fail after it."""
    if path.suffix.lower() not in _PICTURES:
        raise ValueError(f"the name for --plot must end in one of {listed(_PICTURES)}")
    require_writable(path, [file])
    plot = gf.plot  # says how to install matplotlib, if it is absent
    from matplotlib.figure import Figure

    def draw(report: Any) -> None:
        figure = Figure((9.6, 7.4), layout="constrained")
        plot.check(report, figure.subplots(2, 2))
        with replacing(path) as sink:
            figure.savefig(sink, format=path.suffix[1:].lower())

    return draw
