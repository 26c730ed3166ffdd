"""An input, opened: a file, a pipe or standard input."""

import io
import os
import re
import stat
import sys
from pathlib import Path
from typing import Any

_URL = r"[A-Za-z][A-Za-z0-9+.-]+://"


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


class Source(io.RawIOBase):
    """Bytes whose start is known before they are read, even from a pipe.

    Attributes
    ----------
    path : Path or None
        Set if DuckDB can read the file in place.
    start : bytes
        Enough to tell the format.
    """

    def __init__(self, argument: str) -> None:
        piped = argument == "-"
        self.name = "standard input" if piped else argument
        self._file = io.BufferedReader(
            io.FileIO(sys.stdin.fileno() if piped else argument, closefd=not piped)
        )
        status = os.fstat(self._file.fileno())
        self.size = status.st_size if stat.S_ISREG(status.st_mode) else None
        self.path = Path(argument) if self.size and not piped and _is_plain(argument) else None
        self.start = self._unread = self._file.read(8)
        self.bytes_read = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = min(len(self._unread), len(buffer))
        buffer[:count], self._unread = self._unread[:count], self._unread[count:]
        count = count or self._file.readinto(buffer)
        self.bytes_read += count
        return count

    def close(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()
        super().close()


def _is_plain(argument: str) -> bool:
    """Tell whether DuckDB can spell a path: it takes any backslash for a folder's end."""
    path = Path(argument).resolve()
    return path.is_file() and not re.search(r"[\\\udc80-\udcff]", path.as_posix())
