"""From an input's bytes to its text."""

import gzip
import io
import zlib
from collections.abc import Iterator
from typing import TextIO

from .source import Source

LONGEST_ROW = 2_000_000

#: In characters. The first block is the sample from which the layout and notation are learnt.
_BLOCK = 1 << 20


def is_gzip(source: Source) -> bool:
    """Tell whether an input is compressed."""
    return source.start.startswith(b"\x1f\x8b")


def decoded(source: Source, encoding: str | None) -> io.TextIOWrapper:
    """Return an input as text, in which every line ends with a line feed."""
    stream = gzip.GzipFile(fileobj=source.stream) if is_gzip(source) else source.stream
    return source.enter_context(io.TextIOWrapper(stream, encoding or "utf-8"))


def blocks(text: TextIO, name: str) -> Iterator[str]:
    """Yield text in blocks of whole lines."""
    try:
        while block := text.read(_BLOCK):
            if len(rest := text.readline(LONGEST_ROW)) == LONGEST_ROW:
                raise ValueError(
                    f"{name} has a line of over {LONGEST_ROW:,} characters; is it a table?"
                )
            block += rest
            yield block if block.endswith("\n") else block + "\n"
    except UnicodeError:
        raise ValueError(
            f"{name} is neither Parquet nor {text.encoding.upper()} text. Save it as UTF-8 CSV, or "
            "pass --encoding, such as cp1252 or utf-16"
        ) from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{name} is cut short or damaged: {error}") from None
