"""Proving that arguments, some of them Dask collections, hold the same rows in the same order.

Dask does not promise the order of rows after a shuffle: two computations of one shuffle may
differ. `from_pandas` sorts by the index, and a persisted frame no longer tells what it has been
through. So arguments pair by position only if the same steps have moved their rows, and those
steps are then computed once for all of them. Otherwise their index labels must be the proof.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.tokenize import tokenize

from .arrays import is_dask, require_same_index

_ADVICE = (
    "Take both from one Dask frame, as frame[names] and frame[name], and call .values, .compute() "
    "or .persist() on neither. To bring in a column from elsewhere, add it to the pandas frame "
    "before from_pandas, or merge it on a key"
)

#: The names of the tasks that move a frame's rows between partitions.
_SHUFFLE = re.compile(
    r"((disk|task|simple|p2p)shuffle|hashjoinp2p|broadcastjoin|stackpartitioninterleaved)-"
)
#: The functions that move rows within a partition, always in the same way.
_LOCAL_MOVES = {
    ("dask.dataframe.multi", "merge_chunk"): "was merged",
    ("dask.dataframe.methods", "sample"): "was sampled",
    ("dask.dataframe.dask_expr._shuffle", "SortValuesBlockwise.operation"): "was sorted",
    ("dask.utils", "sort_index"): "was sorted",
}
_ARRAY_OF_FRAME = re.compile(r"\bvalues-[0-9a-f]+$")


class Step(NamedTuple):
    """Something that moved rows, or may have. Equal steps move them alike."""

    description: str
    identity: object


class History:
    """What a collection's graph tells about the order of its rows. Data in memory has no graph."""

    def __init__(self, values: Any, graph: Any = None) -> None:
        self._steps: set[Step] = set()
        #: The indexes of the partitions that `from_pandas` made, by the name of their tasks.
        self._sources: dict[str, list[Any]] = {}
        self._from_array = False
        if isinstance(graph, HighLevelGraph):
            for layer in graph.layers.values():
                if layer.is_materialized():  # as a frame's tasks always are
                    self._read(layer)
        elif graph is not None:
            self._read(graph)
        nodes = values.expr.walk() if is_frame(values) else ()
        #: The calls of `from_pandas`, which are lost when a frame becomes an array.
        self._calls = {node._name: node for node in nodes if node._name in self._sources}
        # With known divisions, labels stay with their rows. A merge, say, makes new ones.
        divided = is_frame(values) and values.known_divisions and not self._from_array
        self.is_labelled = bool(divided or _is_pandas(values))

    def _read(self, layer: Mapping[Any, Any]) -> None:
        blocks: dict[str, list[Any]] = {}
        for key, task in layer.items():
            if isinstance(key, tuple):
                blocks.setdefault(key[0], []).append((key, task))
        for name, tasks in blocks.items():
            for (own, *_), task in _unfused(*tasks[0]):
                self._from_array |= own.startswith("from-dask-array")
                if own.startswith("frompandas") and type(task).__name__ == "DataNode":
                    parts = (part for each in tasks for part in _unfused(*each))
                    self._sources[own] = [t.value.index for key, t in parts if key[0] == own]
                elif stored := _persisted(own, task, layer):
                    self._steps.add(Step("was persisted, which hides any reordering", stored))
                elif _SHUFFLE.match(own):
                    self._steps.add(Step("was shuffled, sorted or merged", name))
                elif move := _LOCAL_MOVES.get(_function(task)):
                    self._steps.add(Step(move, len(tasks)))

    @property
    def hides_sorting(self) -> bool:
        """Whether there is no telling if `from_pandas` sorted the rows."""
        return len(self._calls) < len(self._sources)

    def steps(self, assume_sorting: bool) -> set[Step]:
        """Return the steps that moved the rows, with those of `from_pandas`."""
        if assume_sorting:
            what = "comes from from_pandas, which may have sorted it by its index"
            return self._steps | {Step(what, tokenize(each)) for each in self._sources.values()}
        what = "was sorted by its index in from_pandas"
        given = (call.operand("frame").index for call in self._calls.values() if call.sort)
        unsorted = (index for index in given if not index.is_monotonic_increasing)
        return self._steps | {Step(what, tokenize(index)) for index in unsorted}


def _unfused(key: Any, task: Any) -> Iterator[tuple[Any, Any]]:
    """Yield a block's task, or else those that were fused into it, with their keys."""
    if _function(task)[1] == "_execute_subgraph":
        for inner in task.args[0].items():
            yield from _unfused(*inner)
    elif isinstance(key, tuple):
        yield key, task


def _function(task: Any) -> tuple[str, str]:
    """Return the module and the name of what a task calls."""
    function = task.func if type(task).__name__ == "Task" else None
    name = getattr(function, "__qualname__", None) or getattr(function, "method", "")
    return getattr(function, "__module__", ""), str(name)


def _persisted(name: str, task: Any, layer: Mapping[Any, Any]) -> str | None:
    """Return the name of the finished blocks that a task stands for, if they came from a frame."""
    kind = type(task).__name__
    if kind == "Alias":  # how a frame refers to its partitions on a cluster
        return task.target[0] if type(layer.get(task.target)).__name__ == "Future" else None
    held = task.value if kind == "DataNode" else task
    is_block = kind == "Future" or isinstance(held, np.ndarray)
    return name if _is_pandas(held) or (is_block and _ARRAY_OF_FRAME.search(name)) else None


def _is_pandas(values: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(values, pandas.DataFrame | pandas.Series)


def is_frame(values: Any) -> bool:
    """Tell whether this is a Dask frame or series."""
    return is_dask(values) and hasattr(type(values), "divisions")


def doubt_about(histories: Mapping[str, History]) -> str | None:
    """Return why position alone may not pair some arguments, or None if it does.

    Raise if their labels cannot settle it either.
    """
    assume_sorting = any(history.hides_sorting for history in histories.values())
    (first, expected), *others = ((k, v.steps(assume_sorting)) for k, v in histories.items())
    doubt = None
    for name, steps in others:
        if unshared := steps ^ expected:
            step = min(unshared, key=lambda step: step.description)
            doubt = (
                f"{first} and {name} may not hold their rows in the same order, since "
                f"{first if step in expected else name} {step.description}"
            )
            if not (histories[first].is_labelled and histories[name].is_labelled):
                raise ValueError(f"{doubt}. {_ADVICE}")
    return doubt


def require_paired(parts: Mapping[str, Any], doubt: str | None) -> None:
    """Refuse computed rows whose labels disagree, or are too weak to dispel a `doubt`."""
    labelled = [(name, part) for name, part in parts.items() if _is_pandas(part)]
    for name, part in labelled[1:]:
        first, expected = labelled[0]
        try:
            require_same_index(**{first: expected, name: part})
        except ValueError:  # whose advice holds only for pandas
            raise ValueError(
                f"the indexes of {first} and {name} disagree, so their rows may not correspond. "
                + _ADVICE
            ) from None
    if doubt:
        indexes = [part.index for _, part in labelled if len(part)]
        # A default index only counts the rows, so it says nothing of which rows they are.
        counts = {isinstance(index, sys.modules["pandas"].RangeIndex) for index in indexes}
        if len(counts) > 1 or not all(index.is_unique for index in indexes):
            raise ValueError(f"{doubt}, and their indexes do not identify the rows. {_ADVICE}")
