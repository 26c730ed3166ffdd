"""Finding the column that a user means."""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence

from ..._output.layout import listed


def tidy(text: str) -> str:
    """Return text without the differences that a reader cannot see."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


def loosely(name: str) -> str:
    """Return what "Station km" and "station_km" have in common."""
    return re.sub(r"[ _]", "", tidy(name).casefold())


class Header:
    """A file's column names. A column without a name has an empty one."""

    def __init__(
        self,
        names: Sequence[str],
        file: str,
        margins: Collection[int] = (),
        index: Collection[int] = (),
    ) -> None:
        #: The positions that hold no data.
        self.margins = margins
        #: The positions of a frame's stored row labels, which are read only if asked for.
        self.index = index
        self.names = [tidy(name) for name in names]
        self._file = file
        self._alike = defaultdict(list)
        for position, name in enumerate(self.names):
            if name:
                self._alike[loosely(name)].append(position)

    def __contains__(self, name: str) -> bool:
        return loosely(name) in self._alike

    def find(self, name: str) -> int:
        """Return a column's position. Case and spacing count only where they tell columns apart."""
        if name not in self:
            raise ValueError(f"{self._file} has no column {name!r}. {self._suggestion(name)}")
        alike = self._alike[loosely(name)]
        found = [j for j in alike if self.names[j] == tidy(name)] or alike
        if len(found) > 1:
            raise ValueError(
                f"columns {listed([j + 1 for j in found])} of {self._file} share the name "
                f"{name!r}. Rename them, or leave them out"
            )
        return found[0]

    def find_all(self, arguments: Sequence[str], if_present: bool = False) -> list[int]:
        """Return every column that a repeated option names, singly or with commas between."""
        names = [part for text in arguments for part in self._split(text)]
        if if_present:
            names = [name for name in names if name in self]
        positions = []
        for name in names:
            twins = [j for j in self._alike.get(loosely(name), ()) if self.names[j] == tidy(name)]
            positions += twins or [self.find(name)]
        return list(dict.fromkeys(positions))

    def _split(self, text: str) -> list[str]:
        return [text] if text in self else [part for part in text.split(",") if part.strip()]

    def _suggestion(self, name: str) -> str:
        if nearest := difflib.get_close_matches(loosely(name), list(self._alike), 1):
            return f"Did you mean {self.names[self._alike[nearest[0]][0]]!r}?"
        names = [f"{each!r:.60}" for each in self.names if each]
        if len(names) == 1 and re.search(r"\W", self.names[0]):
            return f"Its header is the one cell {names[0]}. If that is several, pass --separator"
        return f"Its columns are {listed(names) or 'unnamed'}"
