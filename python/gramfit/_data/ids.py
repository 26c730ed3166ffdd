"""The levels of absorbed factors: reading them from a table, and matching them with a fit's."""

from __future__ import annotations

import datetime
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..exceptions import MISSING, bad_cell
from . import Array
from .frames import Factor
from .groups import Groups, column_groups, crossed, id_columns


class Levels:
    """The distinct ids of one column, or the distinct combinations of several."""

    def __init__(self, columns: Sequence[str], labels: Sequence[Array]) -> None:
        self.columns = tuple(columns)
        self.name = "^".join(columns)
        #: For each column, its id in every level.
        self.labels = tuple(labels)

    def __len__(self) -> int:
        return len(self.labels[0])

    def take(self, chosen: Array) -> Levels:
        return Levels(self.columns, [each[chosen] for each in self.labels])

    @functools.cached_property
    def keys(self) -> list[Any]:
        """Each level as a Python value, or as a tuple of them."""
        each = [_values(labels) for labels in self.labels]
        return each[0] if len(each) == 1 else list(zip(*each, strict=True))

    @functools.cached_property
    def _by_key(self) -> dict[Any, int]:
        return dict(zip(self.keys, range(len(self)), strict=True))

    @functools.cached_property
    def _by_text(self) -> dict[Any, int]:
        return {self._text(key): place for place, key in enumerate(self.keys)}

    def _text(self, key: Any) -> Any:
        return tuple(map(as_text, key)) if len(self.columns) > 1 else as_text(key)

    def find(self, other: Levels) -> Array:
        """Return the place here of each of the other's, or -1. Ids also match as text."""
        places = np.array([self._by_key.get(key, -1) for key in other.keys], np.intp)
        for k in np.flatnonzero(places < 0).tolist():
            places[k] = self._by_text.get(self._text(other.keys[k]), -1)
        return places


def as_text(value: Any) -> str:
    """Return an id as text that is the same whichever type holds it."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return str(value)


def _values(labels: Array) -> list[Any]:
    if labels.dtype.kind in "mM":  # finer units than Python's would become plain integers
        coarse = labels.astype(f"{labels.dtype.kind}8[us]")
        labels = coarse if (coarse == labels).all() else labels.astype(str)
    values: list[Any] = labels.tolist()
    return values


class Coded(NamedTuple):
    """A factor in some rows."""

    levels: Levels
    #: For each row, an int32 index into the levels, or -1 where an id is missing.
    codes: Array


def read_factors(
    factors: Sequence[Sequence[str]], data: Any, n_rows: int, needed: Array | None, threads: int
) -> list[Coded]:
    """Number each factor's levels. Every id must be there in the `needed` rows; None is all."""
    columns: dict[str, Groups] = {}
    for name in dict.fromkeys(name for factor in factors for name in factor):
        ((_, column),) = id_columns(name, "a fixed effect", n_rows, data)
        columns[name] = groups = column_groups(column, sort=False, threads=threads)
        if isinstance(column, Factor) and column.kind == "number":
            numbers = np.fromiter(map(_number, groups.labels), object, len(groups.labels))
            columns[name] = groups._replace(labels=numbers)
        if groups.codes.min(initial=0) < 0:
            gaps = groups.codes < 0 if needed is None else (groups.codes < 0) & (needed != 0)
            if gaps.any():
                raise bad_cell(
                    "X", MISSING, (int(gaps.argmax()), 0), name, "Replace it or drop the row"
                )
    found = []
    for factor in factors:
        keys = [columns[name] for name in factor]
        codes, rows = crossed(keys, sort=False, threads=threads)
        labels = [key.labels[key.codes[rows]] if keys[1:] else key.labels for key in keys]
        found.append(Coded(Levels(factor, labels), codes))
    return found


def _number(label: str) -> int | float:
    return int(label) if label.lstrip("-").isdecimal() else float(label)
