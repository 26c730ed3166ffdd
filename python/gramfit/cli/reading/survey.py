"""One quick pass over a file's bytes, for what DuckDB would refuse or misread."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..._data import Array
from .dialect import Dialect
from .text import LONGEST_ROW

#: In bytes. Small enough to stay in cache over several searches.
_BLOCK = 1 << 18
_LINE_FEED, _RETURN, _SPACE = b"\n\r "


@dataclass
class Survey:
    """What a file's rows hold. Guards in SQL are slow, and most files need none."""

    #: Those that are not blank.
    n_lines: int = 0
    #: Whether there is a quote or a byte beyond ASCII, so a cell may hide rows or not be UTF-8.
    has_opaque_cells: bool = False
    #: Whether there is a 1_2 or a +-5, which DuckDB takes for numbers.
    has_false_numerals: bool = False
    #: Whether line ends are mixed, a quote is padded or escaped, or an empty row is ragged.
    is_untidy: bool = False


def survey(path: Path, has_header: bool, dialect: Dialect, width: int) -> Survey:
    """Search a file whose rows have `width` cells."""
    found, separator = Survey(), dialect.separator
    paddings = [b'  "'] * (separator != " ") + [b'\t"', b'"\t'] * (separator not in " \t")
    paddings += [b'\\"'] * dialect.has_escapes
    bare_lines = re.compile(rb"\n([ \t%b]*+)(?=[\r\n]|\Z)" % re.escape(separator.encode()))
    empty_row = (separator * (width - 1)).encode()
    with path.open("rb") as file:
        has_returns = has_header and file.readline().endswith(b"\r\n")
        while block := file.read(_BLOCK) + file.readline(LONGEST_ROW):
            cells = np.frombuffer(block, np.uint8)
            ends = cells == _LINE_FEED
            found.n_lines += int(np.count_nonzero(ends[:-1])) + 1
            if _may_have_bare_lines(cells, ends, separator):
                bare = bare_lines.findall(b"\n" + block.removesuffix(b"\n"))
                found.n_lines -= bare.count(b"")
                found.is_untidy |= not {b"", empty_row}.issuperset(bare)
            found.is_untidy |= _has_other_ends(cells, ends) if has_returns else _RETURN in block
            has_quotes = b'"' in block
            found.is_untidy |= has_quotes and any(_holds(block, padding) for padding in paddings)
            found.has_opaque_cells |= has_quotes or not block.isascii()
            found.has_false_numerals |= _holds(block, b"+-") or _holds_digits_around(block, b"_")
    return found


def _may_have_bare_lines(cells: Array, ends: Array, separator: str) -> bool:
    """Tell whether some line starts with white space or a separator."""
    is_bare = cells <= _SPACE
    is_bare |= cells == separator.encode()[0]
    return bool(is_bare[0] or (ends[:-1] & is_bare[1:]).any())


def _has_other_ends(cells: Array, ends: Array) -> bool:
    """Tell whether a carriage return and a line feed ever occur apart."""
    returns = cells == _RETURN
    return bool(ends[0] or returns[-1] or (returns[:-1] != ends[1:]).any())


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
