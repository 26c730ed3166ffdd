"""Dask arrays and frames: moments for each block, merged in a fixed tree, and lazy predictions."""

from __future__ import annotations

import copy
import functools
import itertools
import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from dask.base import compute
from dask.delayed import delayed

from . import _parameters, metrics
from ._arrays import find_table, is_dask, require_same_index
from ._base import NOTHING_TO_SCORE, LinearModel
from ._folds import Deal
from ._moments import Tally
from ._streaming import locate
from ._validation import read_dataset

#: How many results one task merges. The tree depends on nothing but this and the number of blocks.
FAN_IN = 8

T = TypeVar("T")


class Block(NamedTuple):
    """A block's place among the rows, for messages."""

    number: int
    first_row: int | None

    def run(self, work: Callable[..., T], *parts: Any) -> T:
        """Call `work`, and say in any error which block it was about."""
        try:
            return work(*parts)
        except ValueError as error:
            locate(error, f"block {self.number}", self.first_row)
            raise


#: A block's place, and its X, y and weights.
_Paired = tuple[Block, list[Any]]


def tally(
    X: Any, y: Any, weights: Any, missing: str, n_jobs: int | None, n_folds: int = 1
) -> Tally:
    """Return the moments of a Dask array or frame. Only moments leave the workers."""
    threads = _threads(n_jobs)
    blocks = _paired_blocks(X, y, weights)
    deals = _deals(blocks, _known_lengths(X), missing, n_folds) if n_folds > 1 else None
    reads = (
        functools.partial(Tally.read, missing=missing, threads=threads, deal=deal)
        for deal in deals or itertools.repeat(None)
    )
    return _reduce(_tasks(reads, blocks), Tally.then)


def _deals(
    blocks: list[_Paired], lengths: tuple[int, ...] | None, missing: str, n_folds: int
) -> list[Deal]:
    """Give the blocks the folds of a fit in memory. Counting the rows may take a pass."""
    dropped = False
    if lengths is None or missing == "drop":
        count = functools.partial(_count_rows, missing)
        counts = compute(*_tasks(itertools.repeat(count), blocks))  # type: ignore[no-untyped-call]
        every, weighted, drops = zip(*counts, strict=True)
        dropped = any(drops)
        lengths = weighted if dropped else every
    deal = Deal.evenly(n_folds, sum(lengths), dropped)
    return [deal._replace(first=first) for first in itertools.accumulate(lengths[:-1], initial=0)]


def _count_rows(missing: str, X: Any, y: Any, weights: Any) -> tuple[int, int, int]:
    """Return the numbers of all rows, of those with a weight, and of those dropped."""
    if missing != "drop":
        return X.shape[0], 0, 0
    data = read_dataset(X, y, weights, missing, 1, chunk=True)
    return data.x.n_rows, data.n_weighted, data.n_dropped


def score(model: LinearModel, X: Any, y: Any, weights: Any) -> float:
    """Return R², from sums that are taken where the blocks lie."""
    read = functools.partial(_scores, _for_workers(model))
    tasks = _tasks(itertools.repeat(read), _paired_blocks(X, y, weights))
    residual, observed = _reduce(tasks, _add_scores)
    if not observed.n_rows:
        raise ValueError(NOTHING_TO_SCORE)
    total = observed.folds[0].record()["high"][-len(residual) :]
    return 1 - metrics._unexplained(zip(residual.tolist(), total.tolist(), strict=True))


def _scores(model: LinearModel, X: Any, y: Any, weights: Any) -> tuple[Any, Tally]:
    y, fitted, weights = model._scored_rows(X, y, weights)
    observed = Tally.read(np.zeros((len(y), 1)), y, weights, "raise", 1)
    if not observed.n_rows:
        return np.zeros(observed.folds[0].targets), observed
    return np.atleast_1d(metrics.sums_of_squares(y, fitted, sample_weight=weights).rss), observed


def _add_scores(first: tuple[Any, Tally], second: tuple[Any, Tally]) -> tuple[Any, Tally]:
    return first[0] + second[0], first[1].then(second[1])


def predict(model: LinearModel, X: Any) -> Any:
    """Return lazy predictions: an array for an array, and for a frame, one with its index."""
    model = _for_workers(model)
    targets = model.coef_.shape[:-1]
    if not _is_array(X):
        # The empty frame that describes X shows at once whether it has the columns.
        return X.map_partitions(_predict_partition, model, meta=_predict_partition(X._meta, model))
    X = _whole_rows(X, "X")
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


def _paired_blocks(X: Any, y: Any, weights: Any) -> list[_Paired]:
    if y is None:
        raise ValueError("a fit requires y to be passed, but the target y is None")
    require_same_index(y=y, sample_weight=weights)
    X = _whole_rows(X, "X") if _is_array(X) else X
    others = {"y": y, "sample_weight": weights}
    lengths = _known_lengths(X)
    if lengths is None and not all(_cut_like(X, each) for each in others.values()):
        lengths = _counted_lengths(X)
    columns = [_blocks(X), *(_cut(each, name, X, lengths) for name, each in others.items())]
    starts = itertools.accumulate(lengths, initial=0) if lengths else itertools.repeat(None)
    return [
        (Block(number, start), parts)
        for number, (start, *parts) in enumerate(zip(starts, *columns, strict=False))
    ]


def _tasks(reads: Iterable[Callable[..., Any]], blocks: list[_Paired]) -> list[Any]:
    """Return the calls `read(X, y, weights)`, with one of `reads` for each block."""
    return [
        delayed(functools.partial(block.run, read), name="moments", pure=False)(*parts)
        for read, (block, parts) in zip(reads, blocks, strict=False)
    ]


def _is_array(collection: Any) -> bool:
    return hasattr(collection, "numblocks")


def _is_scalar(values: Any) -> bool:
    return values is None or np.isscalar(values)


def _whole_rows(array: Any, argument: str) -> Any:
    if array.ndim not in (1, 2):
        raise ValueError(f"{argument} has shape {array.shape}, but must be (rows, columns)")
    return array.rechunk({1: -1}) if array.ndim == 2 and array.numblocks[1] > 1 else array


def _known_lengths(collection: Any) -> tuple[int, ...] | None:
    known = _is_array(collection) and not math.isnan(collection.shape[0])
    return collection.chunks[0] if known else None


def _counted_lengths(collection: Any) -> tuple[int, ...]:
    return tuple(compute(*map(delayed(len), _blocks(collection))))  # type: ignore[no-untyped-call]


def _count(collection: Any) -> int:
    return int(collection.numblocks[0] if _is_array(collection) else collection.npartitions)


def _cut_like(X: Any, values: Any) -> bool:
    """Tell whether blocks of unknown length pair off. Each pair is checked as it is read."""
    if _is_scalar(values):
        return True
    if not is_dask(values) or _count(values) != _count(X):
        return False
    return _is_array(X) or _is_array(values) or X.divisions == values.divisions


def _blocks(collection: Any) -> list[Any]:
    # Optimised one by one, X and y would each read their common source, and might cut it unalike.
    blocks = collection.to_delayed(optimize_graph=False)
    return list(blocks.ravel() if _is_array(collection) else blocks)


def _cut(values: Any, argument: str, X: Any, lengths: tuple[int, ...] | None) -> list[Any]:
    """Return y or the weights in blocks that match those of X."""
    if _is_scalar(values):
        return [values] * _count(X)
    own: tuple[int, ...]
    if not is_dask(values):
        table = find_table(values, argument)
        values = values if table else np.asanyarray(values)
        sources, own = [values], (len(values),)
    else:
        values = _whole_rows(values, argument) if _is_array(values) else values
        sources = _blocks(values)
        if lengths is None:
            return sources
        own = _known_lengths(values) or _counted_lengths(values)
        if own == lengths:
            return sources
    assert lengths is not None  # only Dask collections are cut like X
    if sum(own) != sum(lengths):
        raise ValueError(
            f"X has {sum(lengths)} rows, but {argument} has {sum(own)}; give one for each row"
        )
    bounds = np.cumsum((0, *own))
    blocks = []
    for start, stop in itertools.pairwise(itertools.accumulate(lengths, initial=0)):
        first = min(int(np.searchsorted(bounds, start, "right")) - 1, len(own) - 1)
        last = max(int(np.searchsorted(bounds, stop)), first + 1)
        spans = [
            (max(start - int(bounds[i]), 0), stop - int(bounds[i])) for i in range(first, last)
        ]
        if is_dask(values):
            pieces = [delayed(_rows)(sources[i], *s) for i, s in enumerate(spans, first)]
            blocks.append(delayed(_stack)(pieces))
        else:
            blocks.append(delayed(_rows(values, *spans[0]), traverse=False))
    return blocks


def _rows(values: Any, start: int, stop: int) -> Any:
    return getattr(values, "iloc", values)[start:stop]


def _stack(pieces: list[Any]) -> Any:
    if hasattr(pieces[0], "iloc"):
        import pandas

        return pandas.concat(pieces)
    return (np.ma if np.ma.isMaskedArray(pieces[0]) else np).concatenate(pieces)
