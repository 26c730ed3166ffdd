"""Results as data frames."""

from __future__ import annotations

import importlib
import importlib.util
from typing import Any

from .._data.scalars import choice


def make_frame(columns: dict[str, Any], index: list[str], library: str | None) -> Any:
    """Return a frame of "pandas", which is the default if it is installed, or of "polars"."""
    libraries = ("pandas", "polars")
    library = library or next(filter(importlib.util.find_spec, libraries), None)
    if library is None:
        raise ImportError("to_frame needs pandas or polars; install one of them")
    frame = importlib.import_module(choice(library, "library", libraries)).DataFrame(columns)
    return frame.set_index(index) if index and library == "pandas" else frame
