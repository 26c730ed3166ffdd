"""The functions that learn from the rows: centring, scaling, polynomials and splines."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import Array, Floats

MOST_DEGREE = 20
MOST_SPLINE_COLUMNS = 200

Learned = tuple[float, ...]


class Basis:
    """Turns one column into `width` others. A ValueError says why it cannot."""

    #: Whether the columns are named by number, even if there is only one.
    numbered = True

    @property
    def width(self) -> int:
        return 1

    @property
    def needs_rows(self) -> bool:
        return True

    def learn(self, rows: Callable[[], Array]) -> Learned:
        """Return what `apply` needs to know. `rows` is called only if the data is needed."""
        raise NotImplementedError

    def accepts(self, learned: Learned) -> bool:
        """Tell whether `learn` could have returned these finite numbers."""
        raise NotImplementedError

    def apply(self, x: Array, learned: Learned) -> Sequence[Array]:
        raise NotImplementedError

    def bounds(self, learned: Learned) -> tuple[float, float] | None:
        """Return the range outside which the columns are a poor guide, if there is one."""
        return None


def _mean(x: Array) -> Learned:
    """Return the mean as a sum of two numbers, so that an offset costs no digits."""
    rough = float(np.mean(x, dtype=float))
    return rough, float(np.mean(_less(x, (rough, 0))))


def _less(x: Array, mean: Sequence[float]) -> Floats:
    centred: Floats
    if x.dtype == np.int64 and 2**52 <= abs(mean[0]) < 2**63:  # a float would round the cells
        whole = int(mean[0])
        centred = ((x >> 32) - (whole >> 32)) * 2.0**32 + ((x & 0xFFFFFFFF) - (whole & 0xFFFFFFFF))
    else:
        centred = x - mean[0]
    centred -= mean[1]
    return centred


def _length(x: Floats) -> float:
    """Return the Euclidean length, without overflow, and without BLAS, whose threads vary."""
    largest = float(np.abs(x).max())
    return largest and largest * math.sqrt(np.square(x / largest).sum())


def _whole(value: Any, name: str, least: int, most: int) -> None:
    if type(value) is not int or not least <= value <= most:
        raise ValueError(f"needs a {name} that is a whole number from {least} to {most}")


@dataclass
class Center(Basis):
    numbered = False

    def learn(self, rows: Callable[[], Array]) -> Learned:
        return _mean(rows())

    def accepts(self, learned: Learned) -> bool:
        return len(learned) == 2

    def apply(self, x: Array, learned: Learned) -> Sequence[Array]:
        return [_less(x, learned)]


@dataclass
class Scale(Basis):
    numbered = False

    def learn(self, rows: Callable[[], Array]) -> Learned:
        mean = _mean(x := rows())
        if x.min() == x.max():
            raise ValueError("is of a column that does not vary")
        return *mean, _length(_less(x, mean)) / math.sqrt(len(x) - 1)

    def accepts(self, learned: Learned) -> bool:
        return len(learned) == 3 and learned[2] > 0

    def apply(self, x: Array, learned: Learned) -> Sequence[Array]:
        return [_less(x, learned) / learned[2]]


@dataclass
class Poly(Basis):
    """Orthonormal polynomials. It learns the mean, and the terms of their recurrence."""

    degree: int = 1
    raw: bool = False

    def __post_init__(self) -> None:
        _whole(self.degree, "degree", 1, MOST_DEGREE)
        if not isinstance(self.raw, bool):
            raise ValueError("needs raw to be True or False")

    @property
    def width(self) -> int:
        return self.degree

    @property
    def needs_rows(self) -> bool:
        return not self.raw

    def learn(self, rows: Callable[[], Array]) -> Learned:
        if self.raw:
            return ()
        mean = _mean(x := rows())
        if all(len(np.unique(some)) <= self.degree for some in (x[:1000], x)):
            raise ValueError(f"needs more than {self.degree} different values")
        x = _less(x, mean)
        learned = [*mean, math.sqrt(len(x))]
        before, last = np.zeros(len(x)), np.full(len(x), 1 / learned[-1])
        for _ in range(self.degree):
            shift = float((x * last * last).sum())
            following = (x - shift) * last - learned[-1] * before
            learned += [shift, _length(following)]
            before, last = last, following / learned[-1]
        return tuple(learned)

    def accepts(self, learned: Learned) -> bool:
        if self.raw:
            return not learned
        return len(learned) == 3 + 2 * self.degree and min(learned[2::2]) > 0

    def apply(self, x: Array, learned: Learned) -> Sequence[Array]:
        if self.raw:
            return [power(x, k + 1) for k in range(self.degree)]
        x = _less(x, learned)
        columns: list[Any] = [0.0, 1 / learned[2]]
        for k in range(2, len(learned) - 1, 2):
            length, shift, following = learned[k : k + 3]
            columns.append(((x - shift) * columns[-1] - length * columns[-2]) / following)
        return columns[2:]


@dataclass
class BSpline(Basis):
    """R's `bs`. It learns the lower bound, the inner knots and the upper bound."""

    df: int | None = None
    knots: Sequence[float] | None = None
    degree: int = 3
    lower_bound: float | None = None
    upper_bound: float | None = None

    def __post_init__(self) -> None:
        _whole(self.degree, "degree", 1, MOST_DEGREE)
        if isinstance(self.knots, int | float):
            self.knots = [self.knots]
        bounds = [b for b in (self.lower_bound, self.upper_bound) if b is not None]
        if not all(type(each) in (int, float) for each in (*(self.knots or ()), *bounds)):
            raise ValueError("needs numbers for its knots and bounds")
        if self.df is not None and self.knots is not None:
            raise ValueError("takes df or knots, but not both")
        _whole(self.width, "df", self._without_knots, MOST_SPLINE_COLUMNS)

    @property
    def _without_knots(self) -> int:
        return self.degree

    @property
    def width(self) -> int:
        return self._without_knots + len(self.knots or ()) if self.df is None else self.df

    @property
    def needs_rows(self) -> bool:
        placed = self.width == self._without_knots + len(self.knots or ())
        return not placed or None in (self.lower_bound, self.upper_bound)

    def learn(self, rows: Callable[[], Array]) -> Learned:
        lower = float(rows().min() if self.lower_bound is None else self.lower_bound)
        upper = float(rows().max() if self.upper_bound is None else self.upper_bound)
        knots = sorted(map(float, self.knots or ()))
        if count := self.width - self._without_knots - len(knots):
            x = rows()
            if not len(x := x[(x >= lower) & (x <= upper)]):
                raise ValueError("has no rows between its bounds")
            knots = np.quantile(x, np.arange(1, count + 1) / (count + 1)).tolist()
        if not self.accepts(learned := (lower, *knots, upper)):
            raise ValueError(
                f"has the knots {knots!s:.200}, which must lie strictly between {lower:g} and "
                f"{upper:g}. If many rows have the same value, lower df, or give the knots"
            )
        return learned

    def accepts(self, learned: Learned) -> bool:
        return (
            len(learned) == self.width - self._without_knots + 2
            and list(learned) == sorted(learned)
            and learned[0] < learned[1]
            and learned[-2] < learned[-1]
        )

    def bounds(self, learned: Learned) -> tuple[float, float] | None:
        return learned[0], learned[-1]

    def _splines(self, learned: Learned) -> Any:
        """Return the function that gives every B-spline but the first."""
        from scipy import interpolate

        knots = [*learned[:1] * self.degree, *learned, *learned[-1:] * self.degree]
        every = np.eye(len(knots) - self.degree - 1)
        return interpolate.BSpline(knots, every[:, 1:], self.degree)

    def apply(self, x: Array, learned: Learned) -> Sequence[Array]:
        return list(self._splines(learned)(x).T.copy())


@dataclass
class NaturalSpline(BSpline):
    """R's `ns`: cubic splines that are straight beyond their bounds."""

    @property
    def _without_knots(self) -> int:
        return 1

    def bounds(self, learned: Learned) -> tuple[float, float] | None:
        return None

    def apply(self, x: Array, learned: Learned) -> Sequence[Array]:
        splines, ends = self._splines(learned), (learned[0], learned[-1])
        straight = np.linalg.qr(splines(ends, 2).T, "complete")[0][:, 2:]
        natural = type(splines)(splines.t, np.vstack([np.zeros(self.width), straight]), 3)
        inside = np.clip(x, *ends)
        columns = natural(inside)
        beyond = np.flatnonzero(x != inside)
        columns[beyond] += natural(inside[beyond], 1) * (x - inside)[beyond, None]
        return list(columns.T.copy())


def largest(x: Any) -> int | None:
    """Return the largest magnitude among integers; None for floats."""
    x = np.asarray(x)
    return max(-int(x.min(initial=0)), int(x.max(initial=0))) if x.dtype.kind == "i" else None


def power(x: Any, exponent: Any) -> Any:
    """Raise to a power: exactly, if it is of integers and a 64-bit integer holds it."""
    whole = np.ndim(exponent) == 0 and largest(exponent) is not None and 0 <= exponent < 64
    if whole and (size := largest(x)) is not None and size ** int(exponent) < 2**63:
        return x**exponent
    x = np.asarray(x, float)
    if np.ndim(exponent) == 0 and exponent == 2:
        return x * x
    return np.where(np.isnan(x) | np.isnan(exponent), np.nan, x**exponent)  # NaN**0 would be 1
