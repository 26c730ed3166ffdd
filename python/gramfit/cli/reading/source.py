"""An input, opened: a file, a pipe or standard input."""

import contextlib
import errno
import os
import re
import stat
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO

_URL = r"[A-Za-z][A-Za-z0-9+.-]+://"
#: Where Linux gives every open file a path, even one that has no name.
_OPEN_FILES = Path("/proc/self/fd")


def require_local(argument: str) -> None:
    """Refuse an input that cannot be read, before any time is spent on the others."""
    if re.match(_URL, argument):
        raise ValueError(f"{argument} is a URL, and gramfit reads local files only. Download it")
    if argument != "-" and not os.path.lexists(argument) and re.fullmatch(r"[\w ]+", argument):
        raise ValueError(f"there is no file {argument}. In a list of columns, put commas between")
    if argument != "-" and stat.S_ISDIR(os.stat(argument).st_mode):
        raise ValueError(
            f"{argument} is a folder. Name the files in it, as in {Path(argument, '*')}"
        )


class Source(contextlib.ExitStack):
    """An open input. Closing it removes its temporary copies.

    Attributes
    ----------
    path : Path or None
        Set if DuckDB can read the file in place.
    start : bytes
        Enough to tell the format.
    """

    def __init__(self, argument: str) -> None:
        super().__init__()
        piped = argument == "-"
        self.name = "standard input" if piped else argument
        file = sys.stdin.fileno() if piped else argument
        self.stream = self.enter_context(open(file, "rb", closefd=not piped))  # noqa: SIM115
        self.path = None if piped else _in_place(Path(argument).resolve())
        self.start = self.stream.peek()[:8]

    def copy(self, content: Iterable[bytes]) -> Path:
        """Write a private temporary file, and return its path."""
        try:
            file, path = self._temporary_file()
            with open(file.fileno(), "wb", closefd=False) as buffered:
                buffered.writelines(content)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise ValueError(
                f"{tempfile.gettempdir()} has no room for a temporary copy of {self.name}. Set "
                "TMPDIR to a larger folder"
            ) from None
        return path

    def _temporary_file(self) -> tuple[IO[bytes], Path]:
        if _OPEN_FILES.is_dir():  # a file without a name leaves nothing, however the process ends
            file = self.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
            return file, _OPEN_FILES / str(file.fileno())
        path = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="gramfit-")), "copy")
        return self.enter_context(path.open("wb", buffering=0)), path


def _in_place(path: Path) -> Path | None:
    """Return a path that DuckDB can spell: it takes any backslash for a folder's end."""
    spelt = path.is_file() and not re.search(r"[\\\udc80-\udcff]", path.as_posix())
    return path if spelt else None
