"""What the user sees: results on standard output, and all else on standard error."""

import contextlib
import json
import sys
from collections.abc import Callable, Iterator
from typing import Any

from .._output.layout import for_json, printable
from ..exceptions import Diagnostic

_SAME_NAMES = (
    "alpha",
    "l1_ratio",
    "solver",
    "level",
    "cov",
    "time",
    "lags",
    "threshold",
    "method",
    "criterion",
)
#: The command's names for the arguments that an error may be about.
SUBJECTS = {
    "X": "the table",
    "data": "the table",
    "y": "the target",
    "groups": "--cluster",
    "sample_weight": "--weights",
    **{name: f"--{name.replace('_', '-')}" for name in _SAME_NAMES},
}
#: The command's remedies, for the kinds of error and warning where Python's would not do.
REMEDIES = {
    "collinear": "Drop a column from each dependent set, or use --model ridge",
    "effects_saved": "Pass --no-effects to leave them out, or --effects to keep them quietly",
    "max_iter": "Try another --solver, or --standardize",
    "missing": "Pass --missing drop to pass over such rows",
    "moments_omitted": "After loading, predict works, but intervals need --moments. Pass "
    "--no-moments to leave them out without this warning",
    "no_moments": "In Python, call summary(X, y) to get them",
    "not_a_model": "give a file that fit --save wrote",
    "not_categories": "Convert it to numbers, or name it in --categorical if it holds categories",
    "penalised": "Refit with --model ols",
    "saved_without_effects": "Fit it again without --no-effects",
    "saved_without_moments": "Fit it again with --moments",
    "too_many_columns": "Choose some first, with --model lasso for example",
    "too_many_levels": "Name it in --exclude, convert it to numbers, or group its values",
    "undetermined": "Fit on rows like it, drop the columns that the summary names, or use --model "
    "ridge",
}


def say(label: str, message: object) -> None:
    """Write one line on standard error."""
    if isinstance(message, Diagnostic):
        diagnostic = message
        subject = SUBJECTS.get(message.subject, message.subject)
        message = message.worded(subject, REMEDIES.get(message.kind, message.remedy))
        message = message.removesuffix(getattr(diagnostic, "pointer", "")) + getattr(
            diagnostic, "position", ""
        )
    print(f"{label}: {printable(message)}", file=sys.stderr)


def showing_warning(message: object, *_: object, **__: object) -> None:
    """Show a warning without the source line that caused it."""
    say("warning", message)


def show(text: object) -> None:
    """Print a result, escaping what the output's encoding lacks."""
    encoding = sys.stdout.encoding or "utf-8"
    print(str(text).encode(encoding, "backslashreplace").decode(encoding))


def show_json(document: Any) -> None:
    """Print strict JSON, in which a figure that is not finite is null."""
    show(json.dumps(for_json(document), indent=2, allow_nan=False))


@contextlib.contextmanager
def progress_bar(wanted: bool = True) -> Iterator[Callable[[int, float | None], None]]:
    """Yield a function of the rows read and the fraction done. It draws only on a terminal."""
    if not (wanted and sys.stderr.isatty()):
        yield lambda rows, fraction: None
        return
    from rich import progress
    from rich.console import Console

    parts = ("{task.description}", progress.BarColumn(), progress.TaskProgressColumn())
    console = Console(stderr=True, soft_wrap=True)
    with progress.Progress(*parts, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("0 rows", total=None)
        yield lambda rows, fraction: bar.update(
            task, description=f"{rows:,} rows", completed=fraction, total=fraction and 1
        )
