"""The command line. `app` declares it, and imports a command's module only to run that command."""

import os
import signal
import sys
import warnings
from collections.abc import Sequence

import typer

from .app import app
from .terminal import say, showing_warning

__all__ = ["run"]


def run(arguments: Sequence[str]) -> int:
    """Run a command, and return its exit status: 1 for bad data, and 2 for bad usage."""
    # Being told to stop then clears away drafts and temporary files, as Ctrl-C does.
    previous = {number: signal.signal(number, _stop) for number in _stopping_signals()}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)  # they are part of the result
            warnings.showwarning = showing_warning
            status: int | None = app(arguments or ["--help"], "gramfit", standalone_mode=False)
        sys.stdout.flush()
    except typer.TyperException as error:
        say("error", error.format_message())
        return 2
    except BrokenPipeError:  # the reader has had enough, as `head` soon does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        say("error", f"{place}{error.strerror or error}")
        return 1
    except (ValueError, ImportError) as error:
        say("error", error)
        return 1
    except MemoryError as error:
        say("error", f"out of memory. {error}".strip())
        return 1
    except RuntimeError as error:
        if "thread" not in str(error):  # Python has no class for this
            raise
        say("error", "out of memory or threads. Allow the command more, or pass --threads 1")
        return 1
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    return status or 0


def _stopping_signals() -> list[int]:
    """Return those that the system has, unless the caller ignores them, as nohup does."""
    known = (getattr(signal, name, None) for name in ("SIGTERM", "SIGHUP", "SIGQUIT"))
    return [number for number in known if number and signal.getsignal(number) != signal.SIG_IGN]


def _stop(number: int, frame: object) -> None:
    sys.exit(128 + number)
