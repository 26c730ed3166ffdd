"""The moments of Dask arrays and frames: taken for each block, and merged in a fixed tree."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from dask.base import compute
from dask.delayed import delayed

from .._data import scalars
from .._data.blocks import Paired, in_blocks, is_array
from .._data.dataset import read_chunk
from .labelled import FoldAssignment, LabelledMoments

#: How many results one task merges. The tree depends on nothing but this and the number of blocks.
FAN_IN = 8

T = TypeVar("T")


def read_moments(
    X: Any,
    y: Any,
    weights: Any,
    missing: str,
    n_jobs: int | None,
    folds: FoldAssignment | None = None,
) -> LabelledMoments:
    """Return the moments of a Dask array or frame. Only moments leave the workers."""
    threads = task_threads(n_jobs)
    read = functools.partial(LabelledMoments.read, missing=missing, threads=threads)
    all_count = weights is None and missing != "drop"
    lengths = X.chunks[0] if all_count and is_array(X) and not math.isnan(X.shape[0]) else None

    def accumulate(blocks: list[Paired]) -> LabelledMoments:
        splits = _placed(folds, blocks, lengths, missing) if folds else [None] * len(blocks)
        tasks = [
            each.task(functools.partial(read, split=split))
            for each, split in zip(blocks, splits, strict=True)
        ]
        return tree_reduce(tasks, LabelledMoments.then)

    return in_blocks(accumulate, X, y, weights)


def _placed(
    folds: FoldAssignment, blocks: list[Paired], lengths: Sequence[int] | None, missing: str
) -> Sequence[FoldAssignment | None]:
    """Tell each block how many rows come before it. Counting them may take a pass."""
    if lengths is None:
        count = functools.partial(_count_rows, missing)
        lengths = compute(*(each.task(count) for each in blocks))  # type: ignore[no-untyped-call]
    starts = itertools.accumulate(lengths[:-1], initial=0)
    folds = folds._replace(n_rows=sum(lengths))
    return [folds._replace(first_row=start) for start in starts]


def _count_rows(missing: str, X: Any, y: Any, weights: Any) -> int:
    """Return the number of rows of positive weight."""
    if weights is None and missing != "drop":
        return int(X.shape[0])
    return read_chunk(X, y, weights, missing, 1).n_weighted


def task_threads(n_jobs: int | None) -> int:
    """The scheduler already runs a task on each core, so by default a task takes one thread."""
    return 1 if n_jobs is None else scalars.threads(n_jobs)


def tree_reduce(level: list[Any], merge: Callable[[T, T], T]) -> T:
    """Compute some tasks, and merge their results in order."""
    join = delayed(functools.partial(functools.reduce, merge), name="merge", pure=False)
    while len(level) > 1:
        level = [join(level[i : i + FAN_IN]) for i in range(0, len(level), FAN_IN)]
    result: T = level[0].compute()
    return result
