"""Values in JSON's types, and reading one as the type that it must have."""

from __future__ import annotations

import math
from typing import Any, TypeVar

import numpy as np

from ..._data.arguments import by_name
from ..._data.schema import repeated
from ..result import (
    Unsaved,
)
from .layout import (
    BY_NAME,
    NOT_FINITE,
)

T = TypeVar("T")


def require(holds: object, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def as_fields(record: Any, what: str, *names: str) -> dict[str, Any]:
    fields = as_type(record, dict, what)
    absent, unknown = set(names) - fields.keys(), fields.keys() - set(names)
    require(not absent, f"{what} lacks {sorted(absent)}")
    require(not unknown, f"{what} has the unknown entries {sorted(unknown)!s:.200}")
    return fields


def as_type(value: Any, kind: type[T], what: str) -> T:
    if type(value) is not kind:
        raise ValueError(f"{what} is {value!r:.40}, and not of type {kind.__name__}")
    return value


def as_count(value: Any, what: str) -> int:
    require(0 <= as_type(value, int, what) < 2**63, f"{what} is out of range")
    return int(value)


def as_texts(values: Any, what: str) -> tuple[str, ...]:
    return tuple(
        as_type(value, str, f"an entry of {what}") for value in as_type(values, list, what)
    )


def as_distinct(values: Any, what: str) -> tuple[str, ...]:
    texts = as_texts(values, what)
    require(repeated(texts) is None, f"{what} has an entry twice")
    return texts


def as_numbers(values: Any, what: str, dtype: type = float) -> Any:
    """Return an array, or a Python number where there are no dimensions."""
    cells = np.array(values, dtype=object)
    allowed = (int,) if dtype is int else (int, float)
    odd = (cell for cell in cells.ravel().tolist() if type(cell) not in allowed)
    require(
        all(dtype is float and cell in NOT_FINITE for cell in odd),
        f"{what} is not a regular array of numbers",
    )
    array: Any = cells.astype(dtype)
    return array if array.ndim else array.item()


def plain(value: Any) -> Any:
    """Return a value in JSON's types, with the floats that JSON lacks as text."""
    if isinstance(value, np.ndarray | np.generic):
        finite = value.dtype.kind in "fiub" and np.isfinite(value).all()
        return value.tolist() if finite else plain(value.tolist())
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def parameter(name: str, value: Any) -> Any:
    if value is None or isinstance(value, str | int | float | np.generic):
        return plain(value)
    if (
        name in Unsaved.PARAMETERS
    ):  # a splitter or a scorer is code, and splits are as long as the data
        return {"unsaved": Unsaved.of(value).description}
    if isinstance(value, list | tuple):
        items = [parameter(name, item) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if name in BY_NAME and (named := by_name(value)) is not None:
        return {"mapping": {key: parameter(name, item) for key, item in named.items()}}
    # The fit accepted this value, so it is labels or numbers, such as a series or a Fraction.
    array = np.asarray(value)
    if name == "feature_groups" and array.ndim and array.dtype.kind not in "fiub":
        return parameter(name, array.tolist())
    cells = plain(array if array.dtype.kind in "fiub" else array.astype(float))
    return {"array": cells} if array.ndim else cells


def is_id(value: Any) -> bool:
    return type(value) in (str, int, bool) or (type(value) is float and math.isfinite(value))
