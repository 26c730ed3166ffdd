"""Proving that arguments, some of them Dask collections, hold the same rows in the same order.

Dask does not promise the order of rows after a shuffle: two computations of one shuffle may
differ. `from_pandas` sorts by the index, and a persisted frame no longer tells what it has been
through. So any step that is not known to keep a frame's rows in order is taken to move them.
Arguments pair by position only if the same steps have moved their rows, and those steps are then
computed once for all of them. Otherwise their indexes must be the proof.
"""

from __future__ import annotations

import functools
import graphlib
import math
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from dask.core import get_dependencies
from dask.delayed import Delayed, delayed
from dask.highlevelgraph import HighLevelGraph
from dask.tokenize import tokenize
from dask.utils import apply

from .arrays import is_dask, require_same_index

_ADVICE = (
    "Take both from one Dask frame, as frame[names] and frame[name], and call .values, .compute() "
    "or .persist() on neither. To bring in a column from elsewhere, add it to the pandas frame "
    "before from_pandas, or merge it on a key"
)

#: The functions of the tasks that keep rows in order, though they may drop some or cut them anew.
_KEEPS_ORDER = re.compile(
    r"""alias | values | identity | check_meta | _return_input | _check_divisions | copy
    | getitem | getattr | loc | query | dropna | safe_head | head | tail
    | add | sub | mul | truediv | floordiv | mod | pow | neg | pos | abs | sqrt | round | clip
    | eq | ne | lt | le | gt | ge | and_ | or_ | xor | inv | between | isin | isna | notnull
    | assign | eval | apply | map | where | mask | replace | fillna | fillna_check | combine
    | astype | to_numeric | to_timedelta | to_timestamp | _to_string_dtype | _categorize_block
    | to_frame | to_series | add_prefix | add_suffix | reset_index | rename_axis | assign_index
    | drop_by_shallow_copy
    | concat | _concat | boundary_slice | split_evenly | drop_overlap | get_overlap
    | _combined_parts | _overlap_chunk | cum(sum|prod|min|max)(_aggregate)?
    | cumulative_wrapper(_intermediate)?
    | sum | prod | mean | median | min | max | std | var | count | any | all | _predict_partition
    | ( AsUnknown | CaseWhen | ColumnsSetter | Concat(Indexed|Unindexed) | _DeepCopy | Drop
      | (Function|Property)Map | GetDummies | MethodOperator | Rename(Frame|Series)
      | SetIndexBlockwise | _SetIndexPost | TakeLast | ToDatetime
      )\.operation""",
    re.VERBOSE,
)
#: Those whose order depends on nothing but their options, and their inputs' indexes and keys.
_REPEATABLE = {
    "merge_chunk": "was merged",
    "sample": "was sampled",
    "SortValuesBlockwise.operation": "was sorted",
    "sort_index": "was sorted",
}
#: Those that give the rows new labels.
_RELABELS = {"SetIndexBlockwise.operation", "_SetIndexPost.operation", "assign_index"}

_SHUFFLE = re.compile(r"((disk|task|simple|p2p)shuffle|hashjoinp2p|broadcastjoin)-")
_REDUCTION = re.compile(r"-tree-|^seriesquantile")
_ARRAY_OF_FRAME = re.compile(r"\bvalues-[0-9a-f]+$")
#: Arrays that were read or wrapped, and so never were a frame.
_ORIGINAL_ARRAY = re.compile(r"(array|from-zarr|from-npy-stack)-")
_PERSISTED = "was persisted, which hides any reordering"
_PERSISTED_UNCOUNTED = (
    "was persisted with blocks of unknown length, like an array from a frame (if it never was a "
    "frame, call compute_chunk_sizes() before persist())"
)


class Step(NamedTuple):
    """Something that moved rows, or may have. Equal steps move them alike."""

    description: str
    identity: str


class Doubt(NamedTuple):
    """Why position may not pair an argument with the first."""

    reason: str
    #: Whether both have labels that stayed with their rows.
    labelled: bool
    #: Whether labels that only count the rows would show if a step had counted them afresh.
    counts_tell: bool

    def refusal(self, addition: str = "") -> ValueError:
        """Return the error for a doubt that stands."""
        return ValueError(f"{self.reason}{addition}. {_ADVICE}")


class _Rows(NamedTuple):
    """What is known of a task's result."""

    steps: frozenset[Step]
    in_frame: bool
    #: Whether it comes from a reduction, such as a mean.
    reduced: bool
    #: The key of a block that it started from.
    origin: Any


class History:
    """What a collection's graph tells about the order of its rows. Data in memory has no graph."""

    def __init__(self, values: Any, blocks: list[Any]) -> None:
        #: The blocks to compute in place of those given.
        self.blocks = blocks
        self._steps: set[Step] = set()
        #: The tasks of each repeatable step, by their keys.
        self._repeatable: dict[Step, dict[Any, Any]] = defaultdict(dict)
        #: The partitions that `from_pandas` made, by the name of their tasks.
        self._sources: dict[str, list[Any]] = defaultdict(list)
        #: The persisted arrays, which may have come from a frame's rows in any order.
        self._opaque: set[Step] = set()
        self._has_frame = _is_pandas(values)
        self._relabelled = False
        self.origins: list[Any] = []
        if isinstance(blocks[0], Delayed):
            self._read_graph(is_frame(values))
        self._calls = _from_pandas_calls(values, self._sources)
        self.is_labelled = self.counts_tell = _is_pandas(values)
        if is_frame(values) and values.known_divisions:  # which a merge, say, would have lost
            # Nothing but its name tells a new index from the one that it replaced.
            self.is_labelled = not self._relabelled or values._meta.index.name is not None
            self.counts_tell = values.npartitions > 1

    def _read_graph(self, of_frame: bool) -> None:
        graph, top = _layered(self.blocks[0]), self.blocks[0].__dask_layers__()[0]
        unfused = {}
        for name, layer in graph.layers.items():
            if not layer.is_materialized():  # as a frame's tasks always are
                continue
            tasks = dict(_unfused(layer))
            shape = (layer.collection_annotations or {}).get("shape", ())
            # Only a frame or a mask leaves the lengths unknown.
            uncounted = any(map(math.isnan, shape)) and not name.startswith("getitem")
            results = self._read_layer(tasks, uncounted)
            self._steps.update(*(rows.steps for rows in results.values()))
            if of_frame:
                self.origins += (results[b.key].origin for b in self.blocks if b.key in results)
            if len(tasks) > len(layer) and any(rows.steps for rows in results.values()):
                unfused[name] = tasks
        if unfused:  # or a step would run once in each argument's tasks, and might differ
            graph = HighLevelGraph({**graph.layers, **unfused}, graph.dependencies)
            self.blocks = _lazy([each.key for each in self.blocks], graph, top)

    def _read_layer(self, tasks: dict[Any, Any], uncounted: bool) -> dict[Any, _Rows]:
        """Follow the rows through a layer's tasks, and return its results."""
        needs = {key: (get_dependencies(tasks, key) & tasks.keys()) - {key} for key in tasks}
        known: dict[Any, _Rows] = {}
        for key in graphlib.TopologicalSorter(needs).static_order():
            if inputs := {each: known[each] for each in needs[key]}:
                known[key] = self._after(key, tasks, inputs)
            else:
                known[key] = self._source(key, tasks[key], uncounted)
        self._has_frame |= any(rows.in_frame for rows in known.values())
        used = {_name(each) for key in needs for each in needs[key] if _name(each) != _name(key)}
        wanted = {block.key for block in self.blocks}
        return {key: rows for key, rows in known.items() if key in wanted or _name(key) not in used}

    def _source(self, key: Any, task: Any, uncounted: bool) -> _Rows:
        name, kind = _name(key), type(task).__name__
        held = task.value if kind == "DataNode" else task
        steps = set()
        if name.startswith("frompandas-") and _is_pandas(held):
            self._sources[name].append(held)
        elif isinstance(key, tuple):
            is_block = kind == "Future" or isinstance(held, np.ndarray)
            if _is_pandas(held) or (is_block and _ARRAY_OF_FRAME.search(name)):
                steps.add(Step(_PERSISTED, name))
            elif is_block and uncounted:
                steps.add(Step(_PERSISTED_UNCOUNTED, name))
            elif is_block and not _ORIGINAL_ARRAY.match(name):
                self._opaque.add(Step(_PERSISTED, name))
        return _Rows(frozenset(steps), _is_pandas(held) or _is_frames_own(task), False, key)

    def _after(self, key: Any, tasks: dict[Any, Any], inputs: dict[Any, _Rows]) -> _Rows:
        name, task = _name(key), tasks[key]
        function = _function_name(task)
        self._relabelled |= function in _RELABELS or name.startswith("from-dask-array")
        if function == "alias" and type(tasks[held := next(iter(inputs))]).__name__ == "Future":
            # This is how a frame refers to its partitions on a cluster.
            return _Rows(frozenset({Step(_PERSISTED, _name(held))}), True, False, held)

        reduced = bool(_REDUCTION.search(name)) or all(each.reduced for each in inputs.values())
        framed = [k for k, each in inputs.items() if each.in_frame]
        keeps = _keeps_order(task)
        if keeps and (first := _first_input(task)) in inputs:
            # What is applied to a frame, such as a mean or a list of values, has no say.
            framed = [k for k in framed if k == first or not inputs[k].reduced]
        carriers = [inputs[k] for k in framed or inputs]
        steps = frozenset[Step]().union(*(each.steps for each in carriers))
        # pandas aligns inputs whose orders differ, which moves the rows of one at least.
        if framed and not (keeps and all(each.steps == steps for each in carriers)):
            if function in _REPEATABLE and _is_dasks_call(task):
                steps |= {step := Step(_REPEATABLE[function], name)}
                self._repeatable[step][key] = task
            else:  # whose name stands for all that came before
                unknown = f"went through {name.rpartition('-')[0]!r}, which may move rows"
                what = "was shuffled, sorted or merged" if _SHUFFLE.match(name) else unknown
                steps = frozenset({Step(what, name)})
        in_frame = function != "values" and bool(framed or _is_frames_own(task))
        return _Rows(steps, in_frame, reduced, min((each.origin for each in carriers), key=str))

    @property
    def hides_sorting(self) -> bool:
        """Whether there is no telling if `from_pandas` sorted the rows."""
        return len(self._calls) < len(self._sources)

    def steps(self, assume_sorting: bool) -> set[Step]:
        """Return the steps that moved the rows, with those of `from_pandas`."""
        if assume_sorting:
            what = "comes from from_pandas, which may have sorted it by its index"
            indexes = [
                sorted(tokenize(part.index) for part in each) for each in self._sources.values()
            ]
        else:
            what = "was sorted by its index in from_pandas"
            given = (call.operand("frame").index for call in self._calls.values() if call.sort)
            indexes = [index for index in given if not index.is_monotonic_increasing]
        return self._steps | {Step(what, tokenize(each)) for each in indexes}

    def hidden_from(self, other: History) -> set[Step]:
        """Return what could have parted these rows from a frame's. Arrays have only positions."""
        return self._opaque if other._has_frame and not other._opaque else set()

    def repeats(self, other: History, unshared: set[Step]) -> bool:
        """Tell whether the steps that only one has are the same moves, made on other columns.

        Dask renames a step when it drops unused columns. Comparing the inputs takes a pass.
        """
        sides = [[step for step in unshared if step in each._repeatable] for each in (self, other)]
        ours, theirs = (Counter(step.description for step in side) for side in sides)
        if ours != theirs or sum(map(len, sides)) != len(unshared):
            return False
        digests = [
            [each._digests(step) for step in side]
            for each, side in zip((self, other), sides, strict=True)
        ]
        first, second = delayed(digests).compute()
        return bool(sorted(first) == sorted(second))

    def _digests(self, step: Step) -> list[Any]:
        """Return lazy digests of what decides the order of each of a step's blocks."""
        name, graph = f"order-{step.identity}", _layered(self.blocks[0])
        tasks: dict[Any, Any] = {
            (name, *key[1:]): type(task)((name, *key[1:]), _digest, *task.args, **task.kwargs)
            for key, task in self._repeatable[step].items()
        }
        graph = HighLevelGraph(
            {**graph.layers, name: tasks}, {**graph.dependencies, name: set(graph.layers)}
        )
        return _lazy(sorted(tasks), graph, name)


def _layered(block: Any) -> HighLevelGraph:
    """Return a block's graph. Older Dask gives a frame's as a plain dictionary."""
    if isinstance(block.dask, HighLevelGraph):
        return block.dask
    return HighLevelGraph.from_collections(block.__dask_layers__()[0], block.dask)


def _lazy(keys: list[Any], graph: HighLevelGraph, layer: str) -> list[Any]:
    return [Delayed(key, graph, layer=layer) for key in keys]  # type: ignore[no-untyped-call]


def _digest(*args: Any, result_meta: Any = None, **options: Any) -> str:
    """Stand in for a repeatable function. Its `result_meta` only lists the columns."""
    from pandas.api.types import is_list_like
    from pandas.util import hash_pandas_object

    by = options.get("sort_kwargs", {}).get("by")
    given: list[Any] = [options.get("left_on"), options.get("right_on"), by]
    keys = {key for each in given for key in (each if is_list_like(each) else [each])}
    keys.update(each for each in given if isinstance(each, tuple))  # which may be one name

    def deciding(part: Any) -> Any:
        frame = part.to_frame() if part.ndim == 1 else part
        columns = [frame[key] for key in sorted(keys.intersection(frame.columns), key=str)]
        return [hash_pandas_object(each).to_numpy() for each in (frame.index, *columns)]

    return tokenize([deciding(each) if _is_pandas(each) else each for each in args], options)


def _from_pandas_calls(values: Any, sources: Mapping[str, list[Any]]) -> dict[str, Any]:
    """Find the calls that made these partitions. An array does not keep them; their frames do."""
    if not sources:
        return {}
    from dask.dataframe.dask_expr.io.io import FromPandas

    calls = {}
    alive = dict(getattr(FromPandas, "_instances", {}))
    alive |= {node._name: node for node in (values.expr.walk() if is_frame(values) else ())}
    for name, (part, *_) in sources.items():
        is_series = part.ndim == 1
        picked = {"columns": [part.name] if is_series else list(part), "_series": is_series}
        narrowed = (
            c.substitute_parameters(picked) for c in alive.values() if type(c) is FromPandas
        )
        for call in [alive[name]] if name in alive else narrowed:
            if call._name == name:
                calls[name] = call
    return calls


def _unfused(tasks: Mapping[Any, Any]) -> Iterator[tuple[Any, Any]]:
    """Yield the items of a dict of the tasks, in which each fused task is taken apart."""
    yield from tasks.items()
    # These come last, to replace the aliases that fusing leaves under their keys.
    for key, task in tasks.items():
        if _function_name(task) == "_execute_subgraph":
            inner, result = task.args[:2]
            yield key, result
            yield from _unfused(inner)


def _name(key: Any) -> str:
    return str(key[0] if isinstance(key, tuple) else key)


def _function(task: Any) -> Any:
    """Return what a task calls, or None if it only holds a value or refers to another task."""
    if type(task) is tuple:
        call = task
    else:
        call = (task.func, *task.args) if type(task).__name__ == "Task" else ()
    function = call[0] if call and callable(call[0]) else None
    if function is apply:
        function = call[1]
    while isinstance(function, functools.partial):
        function = function.func
    return function


def _function_name(task: Any) -> str:
    if (function := _function(task)) is None:
        return "alias"
    if getattr(function, "__name__", None) == "apply_and_enforce":
        function = getattr(task, "kwargs", {}).get("_func", function)
    name = str(getattr(function, "__qualname__", None) or getattr(function, "method", function))
    # A user's function may have any name.
    package = (getattr(function, "__module__", None) or "").partition(".")[0]
    return (
        name if package in ("dask", "_operator", "builtins", "pandas", "gramfit") else f"<{name}>"
    )


def _keeps_order(task: Any) -> bool:
    name = _function_name(task)
    if name == "loc":  # a list of labels sets an order of its own
        return not isinstance(task.args[1], list | np.ndarray)
    return isinstance(_function(task), np.ufunc) or bool(_KEEPS_ORDER.fullmatch(name))


def _first_input(task: Any) -> Any:
    return getattr(next(iter(getattr(task, "args", ())), None), "key", None)


def _is_frames_own(task: Any) -> bool:
    """Tell whether a task calls one of the functions of Dask's frames."""
    return str(getattr(_function(task), "__module__", "")).startswith("dask.dataframe")


def _is_dasks_call(task: Any) -> bool:
    """Tell Dask's call of a function from a user's, in `map_partitions`, which may be random."""
    if type(task) is tuple or "_func" in task.kwargs:
        return False
    return _is_frames_own(task) or _function_name(task) == "sort_index"


def _is_pandas(values: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(values, pandas.DataFrame | pandas.Series)


def is_frame(values: Any) -> bool:
    """Tell whether this is a Dask frame or series."""
    return is_dask(values) and hasattr(type(values), "divisions")


def doubts_about(histories: Mapping[str, History]) -> dict[str, Doubt]:
    """Return the arguments that position alone may not pair with the first, and why."""
    (first, ours), *others = histories.items()
    doubts = {}
    for name, theirs in others:
        assume_sorting = ours.hides_sorting or theirs.hides_sorting
        expected = ours.steps(assume_sorting) | ours.hidden_from(theirs)
        unshared = expected ^ (theirs.steps(assume_sorting) | theirs.hidden_from(ours))
        if unshared and not ours.repeats(theirs, unshared):
            step = min(unshared)
            cause = f"{first if step in expected else name} {step.description}"
        elif _among(ours.origins, theirs.origins) != _among(theirs.origins, ours.origins):
            cause = "their partitions were put in different orders"
        else:
            continue
        doubts[name] = Doubt(
            f"{first} and {name} may not hold their rows in the same order, since {cause}",
            ours.is_labelled and theirs.is_labelled,
            ours.counts_tell and theirs.counts_tell,
        )
    return doubts


def _among(keys: Iterable[Any], others: Iterable[Any]) -> list[Any]:
    return list(filter(set(others).__contains__, dict.fromkeys(keys)))


def share_an_index(first: Any, second: Any) -> bool:
    """Tell whether two blocks have one index object, which pandas replaces whenever rows move."""
    if not (_is_pandas(first) and _is_pandas(second)):
        return False
    return bool(first.index.is_(second.index)) or len(first) == len(second) == 0


def require_paired(parts: Mapping[str, Any], doubts: Mapping[str, Doubt]) -> None:
    """Refuse computed rows whose labels disagree, or are too weak to dispel the `doubts`."""
    leading = next(iter(parts.values()))
    open_doubts = {k: v for k, v in doubts.items() if not share_an_index(leading, parts[k])}
    for doubt in open_doubts.values():
        if not doubt.labelled:
            raise doubt.refusal()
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
    for name, doubt in open_doubts.items():
        if not _identify_rows(leading.index, parts[name].index, doubt.counts_tell):
            raise doubt.refusal(", and their indexes do not identify the rows")


def _identify_rows(first: Any, second: Any, counts_tell: bool) -> bool:
    """Tell whether equal labels mean the same rows, and are not the same by coincidence."""
    if first.names != second.names or not first.is_unique:
        return False
    # A default index only counts the rows, so it says nothing of which rows they are.
    counts = [isinstance(each, sys.modules["pandas"].RangeIndex) for each in (first, second)]
    return first.name is not None or not any(counts) or (all(counts) and counts_tell)
