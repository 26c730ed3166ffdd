"""Lazy predictions and scores for Dask arrays and frames."""

from __future__ import annotations

import copy
import functools
import math
from typing import Any, NamedTuple

import numpy as np

from .. import _core, metrics
from .._data import Floats
from .._data.blocks import Block, in_blocks, is_array, whole_rows
from .._stream.dask import task_threads, tree_reduce
from .._stream.labelled import LabelledMoments
from . import predicting
from .caveats import Caveats
from .predicting import NOTHING_TO_SCORE, Scored
from .result import FitResult


def score(result: FitResult, X: Any, y: Any, weights: Any) -> float:
    """Return R², from sums that are taken where the blocks lie."""
    y = result.schema.formula if y is None else y
    read = functools.partial(_scores, _for_workers(result))
    rss, observed, caveats = in_blocks(
        lambda blocks: tree_reduce([each.task(read) for each in blocks], _Scores.then),
        X,
        y,
        weights,
    )
    caveats.warn(result.penalised)
    if not observed.n_rows:
        raise ValueError(NOTHING_TO_SCORE)
    means = _core.fit_moments(observed.folds[0], _core.Options(None, True, "auto", 0, 1, None), 1)
    totals = [target.tss for target in means.targets]
    return metrics._r2(zip(rss.tolist(), totals, strict=True), observed.n_rows)


class _Scores(NamedTuple):
    rss: Floats
    #: The moments of y.
    observed: LabelledMoments
    caveats: Caveats

    def then(self, other: _Scores) -> _Scores:
        observed, caveats = self.observed.then(other.observed), self.caveats.then(other.caveats)
        return _Scores(self.rss + other.rss, observed, caveats)


def _scores(result: FitResult, X: Any, y: Any, weights: Any) -> _Scores:
    rows = Scored.of(result, X, y, weights)
    observed = LabelledMoments.read(np.zeros((len(rows.y), 1)), rows.y, rows.weights, "raise", 1)
    if not observed.n_rows:
        return _Scores(np.zeros(observed.folds[0].targets), observed, rows.caveats)
    return _Scores(np.array([rss for rss, _ in rows.squares()]), observed, rows.caveats)


def predict(result: FitResult, X: Any) -> Any:
    """Return lazy predictions: an array for an array, and for a frame, one with its index."""
    result = _for_workers(result)
    targets = result.coef.shape[:-1]
    if not is_array(X):
        # The empty frame that describes X shows at once whether it has the columns.
        return X.map_partitions(
            _predict_partition, result, meta=_predict_partition(X._meta, result)
        )
    X = whole_rows(X, "X")
    _predict(result, np.empty((0, *X.shape[1:]), X.dtype))
    return X.map_blocks(
        functools.partial(_predict_block, result),
        chunks=(X.chunks[0], *((count,) for count in targets)),
        drop_axis=() if targets else 1,
        meta=np.empty((0, *targets)),
    )


def _predict_block(result: FitResult, X: Any, block_info: Any = None) -> Any:
    place = block_info[0]
    first_row = place["array-location"][0][0]
    block = Block(place["chunk-location"][0], None if math.isnan(first_row) else first_row)
    return block.run(_predict, result, X)


def _predict_partition(X: Any, result: FitResult, partition_info: Any = None) -> Any:
    import pandas

    if partition_info is None:
        fitted = _predict(result, X)
    else:
        fitted = Block(partition_info["number"], None).run(_predict, result, X)
    return (pandas.Series if fitted.ndim == 1 else pandas.DataFrame)(fitted, index=X.index)


def _predict(result: FitResult, X: Any) -> Floats:
    return predicting.predict(result, X, result.missing, result.threads)


def _for_workers(result: FitResult) -> FitResult:
    """Return only what predicts, which is quick to send."""
    parameters = {"missing": result.missing, "n_jobs": task_threads(result.parameters["n_jobs"])}
    coef, intercept = result.coef.copy(), copy.copy(result.intercept)
    return result._replace(
        coef=coef, intercept=intercept, moments=None, errors=None, parameters=parameters
    )
