"""Checking the types of arguments that are single values."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np

from .. import _core
from ..exceptions import InputError


def number(value: Any, name: str) -> float:
    """Return a real number."""
    if type(value) is float:
        return value
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise ValueError(f"{name} is {value!r:.60}; it must be a number")
    return float(value)


def integer(value: Any, name: str) -> int:
    """Return a whole number, which may be written as a float such as 1e6."""
    if (type(value) is not int and not number(value, name).is_integer()) or abs(value) >= 2**63:
        raise ValueError(f"{name} is {value!r:.60}; it must be a whole number below 2**63")
    return int(value)


def flag(value: Any, name: str) -> bool:
    """Return True or False."""
    if not isinstance(value, (bool, np.bool_)):
        raise ValueError(f"{name} is {value!r:.60}; it must be True or False")
    return bool(value)


def choice(value: Any, name: str, choices: tuple[str, ...]) -> str:
    """Return one of some names."""
    if not isinstance(value, str) or value not in choices:
        remedy = f"choose from {', '.join(map(repr, choices))}"
        raise InputError(f"is {value!r:.60}", remedy, subject=name)
    return value


def threads(n_jobs: Any) -> int:
    """Return the core's thread limit. As in joblib, -1 is every core and -2 all but one."""
    if n_jobs is None:
        return 0
    count = integer(n_jobs, "n_jobs")
    if count == 0:
        raise ValueError("n_jobs is 0; give a number of threads, or None for every core")
    return min(count, 1024) if count > 0 else max(_core.available_threads() + 1 + count, 1)


def drops(missing: Any) -> bool:
    """Tell whether rows with gaps are to be left out."""
    if not isinstance(missing, str) or missing not in ("raise", "drop"):
        raise ValueError(f"missing is {missing!r}; choose 'raise' or 'drop'")
    return missing == "drop"
