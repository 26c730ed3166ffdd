"""One quick pass over a file's bytes, for what DuckDB would refuse or misread."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..._arrays import Array
from .text import LONGEST_ROW

#: In bytes. Small enough to stay in cache over several searches.
_BLOCK = 1 << 18
_LINE_FEED, _RETURN = b"\n\r"


@dataclass
class Survey:
    """What a file's rows hold. Guards in SQL are slow, and most files need none."""

    #: Those that are not blank.
    n_lines: int = 0
    #: Whether there is a quote or a byte beyond ASCII, so a cell may hide rows or not be UTF-8.
    has_opaque_cells: bool = False
    #: Whether there is a 1_2 or a +-5, which DuckDB takes for numbers.
    has_false_numerals: bool = False
    #: Whether line ends are mixed, a quote is padded, or an empty row is not as wide as the others.
    is_untidy: bool = False


def survey(path: Path, has_header: bool, separator: str, width: int) -> Survey:
    """Search a file whose rows have `width` cells."""
    found = Survey()
    paddings = [b'  "'] * (separator != " ") + [b'\t"', b'"\t'] * (separator not in " \t")
    blanks, empty_row = f" \t{separator}".encode(), (separator * (width - 1)).encode()
    with path.open("rb") as file:
        has_returns = has_header and file.readline().endswith(b"\r\n")
        while block := file.read(_BLOCK) + file.readline(LONGEST_ROW):
            cells = np.frombuffer(block, np.uint8)
            ends = np.flatnonzero(cells == _LINE_FEED)
            firsts = cells[np.append(0, ends[ends < len(cells) - 1] + 1)]
            found.n_lines += int(np.count_nonzero((firsts != _LINE_FEED) & (firsts != _RETURN)))
            found.has_opaque_cells |= b'"' in block or not block.isascii()
            found.has_false_numerals |= _holds(block, b"+-") or _holds_digits_around(block, b"_")
            found.is_untidy = (
                found.is_untidy
                or (not _ends_with_returns(cells, ends) if has_returns else _RETURN in block)
                or any(_holds(block, padding) for padding in paddings)
                or (
                    any(blank in firsts.tobytes() for blank in blanks)
                    and any(line != empty_row for line in _lines_of_only(blanks, block))
                )
            )
    return found


def _ends_with_returns(cells: Array, ends: Array) -> bool:
    """Tell whether the carriage returns are exactly those before the line feeds."""
    return np.array_equal(np.flatnonzero(cells == _RETURN) + 1, ends)


def _lines_of_only(characters: bytes, block: bytes) -> list[bytes]:
    return re.findall(rb"\n([%b]++)(?![^\r\n])" % re.escape(characters), b"\n" + block)


def _holds(block: bytes, part: bytes) -> bool:
    """Do as `part in block` does, several times as fast."""
    if not all(byte in block for byte in part):
        return False
    cells, starts = np.frombuffer(block, np.uint8), max(len(block) - len(part) + 1, 0)
    matches = [cells[i : i + starts] == byte for i, byte in enumerate(part)]
    return bool(np.logical_and.reduce(matches).any())


def _holds_digits_around(block: bytes, byte: bytes) -> bool:
    if byte not in block:
        return False
    cells = np.frombuffer(block, np.uint8)
    digits: Array = cells - ord("0") < 10
    return bool((digits[:-2] & (cells[1:-1] == ord(byte)) & digits[2:]).any())
