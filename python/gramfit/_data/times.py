"""The times of rows, and spans of time on their scale."""

from __future__ import annotations

import datetime
import numbers
import re
from fractions import Fraction
from typing import Any

import numpy as np

from ..exceptions import InputError
from . import Array, scalars
from .frames import find_table

_SECOND = 10**9
#: In nanoseconds, by numpy's names.
_UNITS = {"ns": 1, "us": 1000, "ms": 10**6, "s": _SECOND, "m": 60 * _SECOND, "h": 3600 * _SECOND}
_UNITS |= {"D": 24 * _UNITS["h"], "W": 168 * _UNITS["h"]}
_ALIASES = {"µs": "us", "sec": "s", "second": "s", "min": "m", "minute": "m", "hour": "h"}
_ALIASES |= {"H": "h", "d": "D", "day": "D", "w": "W", "week": "W"}
_PART = r"\s*(\d{1,30}(?:\.\d{1,30})?)\s*([^\W\d]+)\s*"


def read_times(time: Any, n_rows: int) -> Array:
    """Return int64, float64, or numpy's times in a unit of fixed length. Zones become UTC."""
    if isinstance(time, str):
        raise TypeError(f"time is a name; give the values, such as frame[{time!r:.40}]")
    if (table := find_table(time, "time")) and len(table.names) == 1:
        time = table.native if table.flat else table._series([0])[0]
    if getattr(getattr(time, "dtype", None), "tz", None) is not None:
        time = getattr(time, "dt", time).tz_convert(None)
    elif str(getattr(time, "dtype", "")).startswith("period"):
        time = getattr(time, "dt", time).to_timestamp()
    cells = np.asarray(time.astype(object).filled(np.nan) if np.ma.is_masked(time) else time)
    if cells.shape not in ((n_rows,), (n_rows, 1)):
        problem = f"has shape {cells.shape}, but X has {n_rows} rows"
        raise InputError(problem, "give one time for each row", subject="time")
    cells = cells.reshape(n_rows)
    if cells.dtype.kind == "O":
        cells = _from_objects(cells.tolist())
    kind = cells.dtype.kind
    if kind in "mM":
        if (gaps := np.isnat(cells)).any():
            raise _missing(int(gaps.argmax()))
        unit, count = np.datetime_data(cells.dtype)
        if unit in "YM" and kind == "M":
            return cells.astype("M8[D]")
        if unit in _UNITS:
            return cells if count == 1 else cells.astype(f"{kind}8[{unit}]")
    if kind in "iu" and (kind == "i" or cells.max(initial=0) < 2**63):
        return cells.astype(np.int64, copy=False)
    if kind == "f":
        return cells.astype(np.float64, copy=False)
    remedy = "give numbers, dates or times, converting any text to those"
    raise InputError(f"holds values of type {cells.dtype}", remedy, subject="time")


def _missing(row: int) -> InputError:
    return InputError(f"is missing at row {row}", "give it one, or drop the row", subject="time")


def _from_objects(cells: list[Any]) -> Array:
    for row, cell in enumerate(cells):
        if cell is None or (cell == cell) not in {True}:
            raise _missing(row)
    if all(isinstance(cell, datetime.date) for cell in cells):
        return np.array([_in_utc(cell) for cell in cells], "M8")
    if all(isinstance(cell, datetime.timedelta) for cell in cells):
        return np.array(cells, "m8")
    return np.array(cells)


def _in_utc(moment: Any) -> Any:
    if hasattr(moment, "to_datetime64"):  # pandas keeps nanoseconds
        return moment.to_datetime64()
    zoned = getattr(moment, "tzinfo", None) is not None
    return moment.astimezone(datetime.UTC).replace(tzinfo=None) if zoned else moment


def read_span(span: Any, name: str, times: Array | None) -> float | None:
    """Return a window or a half-life in the units of the times, or else in rows."""
    if span is None:
        return None
    dated = times is not None and times.dtype.kind in "mM"
    if isinstance(span, numbers.Number) and not isinstance(span, np.timedelta64):
        if dated:
            remedy = "time holds dates or times, so give a unit, as in '30d', or a timedelta"
            raise InputError(f"is {span!r}", remedy, subject=name)
        return scalars.number(span, name)
    nanoseconds = _nanoseconds(span, name)
    if times is None or not dated:
        remedy = "give each row's date or time as time, or give a plain number"
        raise InputError(f"is the span {span!r:.60}", remedy, subject=name)
    if nanoseconds <= 0:
        raise InputError(f"is {span!r:.60}", "It must be above zero", subject=name)
    return float(nanoseconds / _UNITS[np.datetime_data(times.dtype)[0]])


def _nanoseconds(span: Any, name: str) -> Fraction:
    if isinstance(span, datetime.timedelta):
        if not hasattr(span, "to_timedelta64"):
            return Fraction(1000 * (span // datetime.timedelta(microseconds=1)))
        span = span.to_timedelta64()
    parts: list[tuple[Any, str]] = []
    if isinstance(span, np.timedelta64) and not np.isnat(span):
        unit, count = np.datetime_data(span.dtype)
        parts = [(count * int(span.astype(np.int64)), unit)]
    elif isinstance(span, str) and len(span) < 100 and re.fullmatch(f"(?:{_PART})+", span):
        for count, word in re.findall(_PART, span):
            single = word.removesuffix("s") if len(word) > 3 else word
            parts.append((count, _ALIASES.get(single, single)))
    if not parts or any(unit not in _UNITS for _, unit in parts):
        remedy = (
            "give a number, a timedelta, or text such as '30d' or '1h30m', in ns, us, ms, s, m, "
            "h, d or w. Months and years have no fixed length"
        )
        raise InputError(f"is {span!r:.60}", remedy, subject=name)
    return sum((Fraction(count) * _UNITS[unit] for count, unit in parts), Fraction())
