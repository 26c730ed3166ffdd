"""Text from a file or a pipe, in pieces of whole rows."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

LONGEST_ROW = 2_000_000

_FIRST_PIECE = 1 << 20
_PIECE = 16 << 20


class Piece(NamedTuple):
    """Some lines, each ending in a line feed."""

    text: str
    first_line: int

    def records(self, separator: str) -> Iterator[tuple[int, list[str]]]:
        """Yield each row's first line and its cells. DuckDB reads the data, but tells no lines."""
        csv.field_size_limit(2 * _PIECE)
        padded = separator != " "
        reader = csv.reader(io.StringIO(self.text), delimiter=separator, skipinitialspace=padded)
        line = self.first_line
        for cells in reader:
            yield line, cells
            line = self.first_line + reader.line_num

    def from_line(self, line: int) -> "Piece":
        """Return the piece without its earlier lines."""
        *earlier, rest = self.text.split("\n", line - self.first_line)
        return Piece(rest, self.first_line + len(earlier))

    def without_padding(self, separator: str) -> str:
        """Return the text with its lines of spaces made empty, which DuckDB then passes over."""
        spaces = " \t".replace(separator, "")
        return re.sub(rf"\n[{spaces}]+(?=\n)", "\n", "\n" + self.text)[1:]


def pieces(stream: BinaryIO, compressed: bool, encoding: str | None, name: str) -> Iterator[Piece]:
    """Decode a stream. The first piece is short, since it is read for the header alone."""
    plain = gzip.GzipFile(fileobj=stream) if compressed else stream
    line, size = 1, _FIRST_PIECE
    try:
        with io.TextIOWrapper(plain, encoding or "utf-8") as lines:
            while text := lines.read(size):
                if len(text) < size:
                    text = text.rstrip("\n") + "\n"
                else:
                    text += _rest_of_row(lines, text.count('"') if '"' in text else 0, name)
                yield Piece(text.removeprefix("\ufeff") if line == 1 else text, line)
                line, size = line + text.count("\n"), _PIECE
    except UnicodeError:
        raise ValueError(
            f"{name} is neither Parquet nor {encoding or 'UTF-8'} text. Save it as UTF-8 CSV, or "
            "pass --encoding, such as cp1252 or utf-16"
        ) from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{name} is cut short or damaged: {error}") from None


def _rest_of_row(lines: io.TextIOBase, quotes: int, name: str) -> str:
    """Read to a line end outside quotes. After a lone quote, as in 6" nail, any line end serves."""
    rest, length = [], 0
    while length < LONGEST_ROW and (line := lines.readline(LONGEST_ROW)):
        if len(line) == LONGEST_ROW:
            raise ValueError(
                f"{name} has a line of over {LONGEST_ROW:,} characters; is it a table?"
            )
        rest.append(line)
        length, quotes = length + len(line), quotes + line.count('"')
        if quotes % 2 == 0:
            break
    return "".join(rest)
