"""A spreadsheet's row of totals, which would pass for an observation and steer the fit."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ..._data import Floats
from .batch import Batch
from .columns import Column

#: With fewer rows than this above it, a target can be their sum by chance.
_CONVINCING = 10
#: The least ratio of a total to its largest term. A doubling series also ends in its own sum.
_LEAST_RATIO = 2.5


def refusing_totals(
    batches: Iterator[Batch], columns: Sequence[Column], file: str
) -> Iterator[Batch]:
    """Pass on a file's batches, and raise if its last row is the sum of those above it."""
    target = [column.role for column in columns].index("target")
    n_rows, total, peak, last = 0, 0.0, 0.0, 0.0
    latest: list[Floats] = []
    for batch in batches:
        latest, y = batch.values, batch.values[target]
        more, highest = _sum_and_peak(np.append(y[:-1], last))
        n_rows, total, peak, last = n_rows + len(y), total + more, max(peak, highest), y[-1]
        yield batch
    if not _is_total(last, total, peak) or any(math.isnan(values[-1]) for values in latest):
        return
    numbers = (v for column, v in zip(columns, latest, strict=True) if column.kind == "number")
    if n_rows > _CONVINCING or sum(_is_total(v[-1], *_sum_and_peak(v[:-1])) for v in numbers) > 1:
        raise ValueError(
            f"the last row of {file} looks like a total: its {columns[target].name!r} is the sum "
            "of those above. Remove it, or move it up if it is data"
        )


def _sum_and_peak(values: Floats) -> tuple[float, float]:
    with np.errstate(over="ignore", invalid="ignore"):
        return float(np.nansum(values)), float(np.fmax.reduce(np.abs(values), initial=0))


def _is_total(value: float, total: float, peak: float) -> bool:
    # The cells may have been saved as they were shown, with fewer digits than the sum was given.
    return abs(value) > _LEAST_RATIO * peak and math.isclose(value, total, rel_tol=1e-3)
