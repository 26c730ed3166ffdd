"""Dask arrays and frames: moments for each block, merged in a fixed tree, and lazy predictions."""

from __future__ import annotations

import copy
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from dask.base import compute
from dask.delayed import delayed

from . import _core, _parameters, metrics
from ._arrays import Floats
from ._base import NOTHING_TO_SCORE, LinearModel
from ._blocks import Block, Paired, in_blocks, is_array, whole_rows
from ._doubts import Doubts
from ._folds import Folds
from ._linear import LinearRegression
from ._moments import Tally
from ._validation import read_dataset

#: How many results one task merges. The tree depends on nothing but this and the number of blocks.
FAN_IN = 8

T = TypeVar("T")


def tally(
    X: Any, y: Any, weights: Any, missing: str, n_jobs: int | None, folds: Folds | None = None
) -> Tally:
    """Return the moments of a Dask array or frame. Only moments leave the workers."""
    threads = _threads(n_jobs)
    read = functools.partial(Tally.read, missing=missing, threads=threads)
    all_count = weights is None and missing != "drop"
    lengths = X.chunks[0] if all_count and is_array(X) and not math.isnan(X.shape[0]) else None

    def measure(blocks: list[Paired]) -> Tally:
        splits = _placed(folds, blocks, lengths, missing) if folds else [None] * len(blocks)
        tasks = [
            each.task(functools.partial(read, split=split))
            for each, split in zip(blocks, splits, strict=True)
        ]
        return _reduce(tasks, Tally.then)

    return in_blocks(measure, X, y, weights)


def _placed(
    folds: Folds, blocks: list[Paired], lengths: Sequence[int] | None, missing: str
) -> Sequence[Folds | None]:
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
    return read_dataset(X, y, weights, missing, 1, chunk=True).n_weighted


def score(model: LinearModel, X: Any, y: Any, weights: Any) -> float:
    """Return R², from sums that are taken where the blocks lie."""
    read = functools.partial(_scores, _for_workers(model))
    residual, observed, doubts = in_blocks(
        lambda blocks: _reduce([each.task(read) for each in blocks], _add_scores), X, y, weights
    )
    doubts.warn(model._ALL_LEVELS)
    if not observed.n_rows:
        raise ValueError(NOTHING_TO_SCORE)
    means = _core.fit_moments(observed.folds[0], LinearRegression()._options(), 1)
    totals = [target.tss for target in means.targets]
    return 1 - metrics._unexplained(zip(residual.tolist(), totals, strict=True))


class _Scores(NamedTuple):
    rss: Floats
    #: The moments of y.
    observed: Tally
    doubts: Doubts


def _scores(model: LinearModel, X: Any, y: Any, weights: Any) -> _Scores:
    rows = model._scored_rows(X, y, weights)
    observed = Tally.read(np.zeros((len(rows.y), 1)), rows.y, rows.weights, "raise", 1)
    if not observed.n_rows:
        return _Scores(np.zeros(observed.folds[0].targets), observed, rows.doubts)
    return _Scores(np.array([rss for rss, _ in rows.squares()]), observed, rows.doubts)


def _add_scores(first: _Scores, second: _Scores) -> _Scores:
    return _Scores(
        first.rss + second.rss,
        first.observed.then(second.observed),
        first.doubts.then(second.doubts),
    )


def predict(model: LinearModel, X: Any) -> Any:
    """Return lazy predictions: an array for an array, and for a frame, one with its index."""
    model = _for_workers(model)
    targets = model.coef_.shape[:-1]
    if not is_array(X):
        # The empty frame that describes X shows at once whether it has the columns.
        return X.map_partitions(_predict_partition, model, meta=_predict_partition(X._meta, model))
    X = whole_rows(X, "X")
    model.predict(np.empty((0, *X.shape[1:]), X.dtype))
    return X.map_blocks(
        functools.partial(_predict_block, model),
        chunks=(X.chunks[0], *((count,) for count in targets)),
        drop_axis=() if targets else 1,
        meta=np.empty((0, *targets)),
    )


def _predict_block(model: LinearModel, X: Any, block_info: Any = None) -> Any:
    place = block_info[0]
    first_row = place["array-location"][0][0]
    block = Block(place["chunk-location"][0], None if math.isnan(first_row) else first_row)
    return block.run(model.predict, X)


def _predict_partition(X: Any, model: LinearModel, partition_info: Any = None) -> Any:
    import pandas

    if partition_info is None:
        fitted = model.predict(X)
    else:
        fitted = Block(partition_info["number"], None).run(model.predict, X)
    return (pandas.Series if fitted.ndim == 1 else pandas.DataFrame)(fitted, index=X.index)


def _threads(n_jobs: int | None) -> int:
    """The scheduler already runs a task on each core, so by default a task takes one thread."""
    return 1 if n_jobs is None else _parameters.threads(n_jobs)


def _for_workers(model: LinearModel) -> LinearModel:
    """Return a copy that predicts, is light to send, and is untouched by a later fit."""
    light = copy.copy(model)
    light.coef_, light.intercept_ = model.coef_.copy(), copy.copy(model.intercept_)
    light.n_jobs, light._moments = _threads(model.n_jobs), None
    return light


def _reduce(level: list[Any], merge: Callable[[T, T], T]) -> T:
    """Compute some tasks, and merge their results in order."""
    join = delayed(functools.partial(functools.reduce, merge), name="merge", pure=False)
    while len(level) > 1:
        level = [join(level[i : i + FAN_IN]) for i in range(0, len(level), FAN_IN)]
    result: T = level[0].compute()
    return result
