"""What the user sees: results on standard output, and all else on standard error."""

import contextlib
import json
import sys
from collections.abc import Callable, Iterator
from typing import Any

from .._layout import for_json, printable
from .wording import in_command_terms


def say(label: str, message: object) -> None:
    """Write one line on standard error."""
    print(f"{label}: {printable(in_command_terms(str(message)))}", file=sys.stderr)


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
    """Give a function of the rows read and their share of all, which draws only on a terminal."""
    if not (wanted and sys.stderr.isatty()):
        yield lambda rows, share: None
        return
    from rich import progress
    from rich.console import Console

    parts = ("{task.description}", progress.BarColumn(), progress.TaskProgressColumn())
    console = Console(stderr=True, soft_wrap=True)
    with progress.Progress(*parts, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("0 rows", total=None)
        yield lambda rows, share: bar.update(
            task, description=f"{rows:,} rows", completed=share, total=share and 1
        )
