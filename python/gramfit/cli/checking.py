"""`gramfit check`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import gramfit as gf

from .._check.wording import Action, Wording
from .._data import Array
from .._output.files import replacing
from .._output.layout import listed, numbered
from .files import every_batch, reading, require_writable
from .formulas import counting_from_one
from .reading.columns import Rules
from .reading.request import Regression
from .terminal import show, show_json

_PICTURES = (".png", ".svg", ".pdf")


class _CommandWording(Wording):
    """Names options, and rows as errors do: by their line, or in Parquet counting from 1."""

    phrases: ClassVar[Mapping[Action, str]] = {
        **{key: text.replace("the formula", "--formula") for key, text in Wording.phrases.items()},
        "replace_column": "In --formula, try {term} in that column's place.",
        "replace_target": "In --formula, fit {term} in place of {name}.",
        "try_target": "Fitting {term}, with --formula, may cure it.",
        "robust_errors": "Fit with --cov HC3.",
        "robust_fit": "--model huber limits the pull of such rows.",
        "clustered_errors": "For a series, fit with --cov HAC. For a panel, give --cluster the "
        "column of its units.",
        "cluster_by": "Give --cluster {columns}.",
        "weights": "If you know each row's variance, give --weights a column of one over it.",
        "drop": "Leave out {columns}, with --exclude, --features or --formula.",
        "ridge": "Or keep them all, and fit with --model ridge.",
        "select": "Fit with --model ridge, lasso or subset, or choose fewer --features.",
        "standardize": "Give a penalised model --standardize.",
    }

    def __init__(self, lines: Array | None) -> None:
        self._lines = lines

    def row(self, row: int) -> str:
        return self.rows([row])

    def rows(self, rows: Sequence[int]) -> str:
        if self._lines is None:
            return numbered([row + 1 for row in rows])
        return f"line{'s' * (len(rows) > 1)} {listed(self._lines[list(rows)].tolist())}"


def run(
    file: str,
    formula: str | None,
    request: Regression,
    rules: Rules,
    threads: int | None,
    plot: Path | None,
    as_json: bool,
) -> None:
    """Check, draw and print."""
    draw = plot and _drawing(plot, file)
    with reading([file], request, rules, threads) as (table, batches):
        held = every_batch(table, batches, "check")
    arguments: tuple[Any, Any, Any] = (
        table.to_arguments(held, named_target=True)
        if formula is None
        else (formula, table.with_ids(held, request.ids), table.name_of("weights"))
    )
    held.clear()
    with counting_from_one():
        missing = "drop" if rules.drop_missing else "raise"
        report = gf.check(*arguments, missing=missing, n_jobs=threads)
    lines = table.lines
    report = report._worded(_CommandWording(lines))
    if draw:
        draw(report)
    if not as_json:
        show(report)
        return
    document = report.to_dict()
    if lines is not None:
        for finding in document["findings"]:
            finding["lines"] = lines[finding["rows"]].tolist()
    show_json(document)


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
