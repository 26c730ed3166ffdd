"""Reading the group of each row."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from . import Array
from .dataset import Dataset
from .frames import Factor, find_table


def group_codes(groups: Any, data: Dataset) -> Array:
    """Number the groups from zero. Rows that are not observations need no group."""
    n_rows = data.x.n_rows
    labels = _group_labels(groups)
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"groups has shape {labels.shape}, but X has {n_rows} rows; give one group for each row"
        )
    labels = labels.reshape(n_rows)
    if labels.dtype.kind in "iu" and labels.min() >= 0 and labels.max() < n_rows // 8:
        return labels
    if labels.dtype.kind in "OUS":  # hashing text is far quicker than sorting it
        numbers: dict[Any, int] = {}
        codes = np.array([numbers.setdefault(label, len(numbers)) for label in labels.tolist()])
        absent = np.array([_is_missing(label) for label in numbers])
    else:
        distinct, codes = np.unique(labels, return_inverse=True)
        absent = distinct != distinct
    gaps = absent[codes]
    if data.weights is not None:
        gaps &= data.weights > 0
    if gaps.any():
        raise ValueError(f"groups is missing at row {gaps.argmax()}; give it one, or drop the row")
    return codes


def _group_labels(groups: Any) -> Array:
    table = find_table(groups, "groups")
    if table and len(table.names) == 1:
        with contextlib.suppress(ValueError):  # dates and the like, which are fine as labels
            (column,) = table.columns([0], "groups")
            if isinstance(column, Factor):
                codes = column.codes
                return codes if codes.min(initial=0) >= 0 else np.where(codes < 0, np.nan, codes)
            if np.ma.is_masked(column):  # large integers, which floats would merge
                groups = column
    if np.ma.is_masked(groups):
        groups = groups.tolist()
    # As objects, a list's NaN stays NaN among text.
    return np.asarray(groups, dtype=object if isinstance(groups, list | tuple) else None)


def _is_missing(label: Any) -> bool:
    """Tell None, NaN, NaT and pandas' NA, which cannot even say whether it equals itself."""
    return label is None or (label == label) not in {True}
