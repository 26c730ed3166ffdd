"""Results as data frames."""

from __future__ import annotations

import contextlib
import datetime
import importlib
import importlib.util
import numbers
from typing import Any

from .._data import Array
from .._data.scalars import choice

#: What polars has a type for, but leaves as objects when it is given an array of them.
_TYPED = datetime.date | datetime.time | datetime.timedelta | numbers.Number


def frame_library(library: str | None) -> str:
    """Return "pandas", which is the default if it is installed, or "polars"."""
    libraries = ("pandas", "polars")
    library = library or next(filter(importlib.util.find_spec, libraries), None)
    if library is None:
        raise ImportError("to_frame needs pandas or polars; install one of them")
    return choice(library, "library", libraries)


def make_frame(columns: dict[str, Any], index: list[str], library: str | None) -> Any:
    """Return a frame, whose `index` counts only in pandas."""
    library = frame_library(library)
    frame = importlib.import_module(library).DataFrame(columns)
    return frame.set_index(index) if index and library == "pandas" else frame


def typed_column(values: Array, polars_type: Any, library: str) -> Any:
    """Return keys in the type that they came in, so that a frame of them joins the input's."""
    module = importlib.import_module(library)
    if library == "pandas":
        zone = getattr(polars_type, "time_zone", None)
        return module.DatetimeIndex(values, tz="UTC").tz_convert(zone) if zone else values
    if values.dtype.kind != "O":
        series = module.Series(values)
        return series if polars_type is None else series.cast(polars_type)
    alike = len(set(map(type, values))) == 1 and isinstance(values[0], _TYPED)
    if alike or polars_type is not None:
        with contextlib.suppress(TypeError, OverflowError):
            return module.Series(values.tolist(), dtype=polars_type)
    return values
