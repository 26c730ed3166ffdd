"""Cutting Dask arguments into blocks whose rows correspond, or bringing them here together."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from dask.base import compute
from dask.delayed import Delayed, delayed

from ..exceptions import locate
from .arrays import is_dask, is_formula
from .frames import find_table
from .row_order import Doubt, History, doubts_about, is_frame, require_paired, share_an_index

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


class Paired(NamedTuple):
    """One block of each argument."""

    block: Block
    parts: dict[str, Any]
    doubts: dict[str, Doubt]

    def task(self, read: Callable[..., Any]) -> Any:
        """Return the lazy call of `read` on the parts, once they are seen to correspond."""
        call = functools.partial(_read_paired, read, self.block, tuple(self.parts), self.doubts)
        return delayed(call, name="moments", pure=False)(*self.parts.values())


class _CutUnalikeError(Exception):
    """Blocks that were paired without counting their rows do not correspond."""


def _read_paired(
    read: Callable[..., T],
    block: Block,
    names: tuple[str, ...],
    doubts: dict[str, Doubt],
    *parts: Any,
) -> T:
    rows = {name: part for name, part in zip(names, parts, strict=True) if not _is_scalar(part)}
    counted = block.first_row is not None
    if not counted and len(set(map(_length, rows.values()))) > 1:
        raise _CutUnalikeError
    try:
        block.run(require_paired, rows, doubts)
    except ValueError:
        if counted:
            raise
        raise _CutUnalikeError from None
    return block.run(read, *parts)


class _Argument:
    """An argument with a value for each row, as lazy blocks, or as one block in memory."""

    def __init__(self, name: str, values: Any) -> None:
        self.name = name
        self.is_lazy = is_dask(values)
        if is_array(values):
            values = whole_rows(values, name)
        if is_array(values) or is_frame(values):
            # Optimised one by one, X and y would each read their source, and shuffle it, anew.
            blocks = values.to_delayed(optimize_graph=False)
            blocks = list(blocks.ravel() if is_array(values) else blocks)
        else:
            blocks = [values]
        self.values = values
        self.has_index = is_frame(values) or hasattr(type(values), "iloc")
        self.history = History(values, blocks)
        self.blocks = self.history.blocks

    @property
    def known_lengths(self) -> tuple[int, ...] | None:
        """The rows in each block, if that takes no computing."""
        if not self.is_lazy:
            return (len(self.values),)
        known = is_array(self.values) and not math.isnan(self.values.shape[0])
        return self.values.chunks[0] if known else None

    def lengths(self) -> tuple[int, ...]:
        """Return the rows in each block."""
        return self.known_lengths or _computed([delayed(_length)(each) for each in self.blocks])

    def seems_cut_like(self, other: _Argument) -> bool:
        """Tell whether blocks of unknown length are likely to pair off."""
        if self.known_lengths or len(self.blocks) != len(other.blocks):
            return False
        frames = is_frame(self.values) and is_frame(other.values)
        return not frames or self.values.divisions == other.values.divisions

    def cut(self, lengths: tuple[int, ...]) -> list[Any]:
        """Return the rows in blocks as long as those of X."""
        own = self.lengths()
        if self.is_lazy and own == lengths:
            return self.blocks
        if sum(own) != sum(lengths):
            raise ValueError(
                f"X has {sum(lengths)} rows, but {self.name} has {sum(own)}; give one for each row"
            )
        bounds = np.cumsum((0, *own))
        blocks = []
        for start, stop in itertools.pairwise(itertools.accumulate(lengths, initial=0)):
            first = min(int(np.searchsorted(bounds, start, "right")) - 1, len(own) - 1)
            last = max(int(np.searchsorted(bounds, stop)), first + 1)
            spans = [
                (max(start - int(bounds[i]), 0), stop - int(bounds[i])) for i in range(first, last)
            ]
            if self.is_lazy:
                pieces = [delayed(_rows)(self.blocks[i], *s) for i, s in enumerate(spans, first)]
                blocks.append(delayed(_stack)(pieces))
            else:
                blocks.append(delayed(_rows(self.values, *spans[0]), traverse=False))
        return blocks


def in_blocks(work: Callable[[list[Paired]], T], X: Any, y: Any, weights: Any, **more: Any) -> T:
    """Return what `work` makes of the blocks of a lazy X, each with its y, weights and `more`."""
    if y is None:
        raise ValueError("a fit requires y to be passed, but the target y is None")
    beside = {"y": y, "sample_weight": weights} | more
    given = {"X": X} | {name: _sliceable(each, name) for name, each in beside.items()}
    arguments = [_Argument(name, each) for name, each in given.items() if not _is_scalar(each)]
    doubts = _doubts(arguments)
    x, *others = arguments

    def paired(starts: list[Any], cuts: dict[str, list[Any]]) -> list[Paired]:
        columns = {"X": x.blocks} | cuts
        return [
            Paired(Block(number, start), given | dict(zip(columns, parts, strict=True)), doubts)
            for number, (start, *parts) in enumerate(zip(starts, *columns.values(), strict=True))
        ]

    # Counting the rows takes a pass, which blocks that are cut alike do not need.
    if all(each.seems_cut_like(x) for each in arguments):
        with contextlib.suppress(_CutUnalikeError):
            return work(paired([None] * len(x.blocks), {each.name: each.blocks for each in others}))
    lengths = x.lengths()
    starts = list(itertools.accumulate(lengths[:-1], initial=0))
    return work(paired(starts, {each.name: each.cut(lengths) for each in others}))


def gather(given: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments in memory. Those that are lazy are computed together."""
    given = {name: _computed_if_scalar(each) for name, each in given.items()}
    arguments = [_Argument(name, each) for name, each in given.items() if not _is_scalar(each)]
    if lazy := {each.name: each.blocks for each in arguments if each.is_lazy}:
        doubts = _doubts(arguments)
        blocks = dict(zip(lazy, _computed(list(lazy.values())), strict=True))
        leading = blocks.get(arguments[0].name, ())
        for name, own in blocks.items():  # stacking makes new indexes
            if len(own) == len(leading) and all(map(share_an_index, leading, own)):
                doubts.pop(name, None)
        given |= {name: _stack(own) for name, own in blocks.items()}
        require_paired({each.name: given[each.name] for each in arguments}, doubts)
    return given


def _doubts(arguments: list[_Argument]) -> dict[str, Doubt]:
    """Return what the indexes must settle. Refuse at once what has none."""
    doubts = doubts_about({each.name: each.history for each in arguments})
    first, *others = arguments
    for each in others:
        if each.name in doubts and not (first.has_index and each.has_index):
            raise doubts[each.name].refusal()
    return doubts


def is_array(values: Any) -> bool:
    """Tell whether this is a Dask array."""
    return is_dask(values) and hasattr(type(values), "numblocks")


def whole_rows(array: Any, argument: str) -> Any:
    """Return a Dask array that is cut by rows alone."""
    if array.ndim not in (1, 2):
        raise ValueError(f"{argument} has shape {array.shape}, but must be (rows, columns)")
    return array.rechunk({1: -1}) if array.ndim == 2 and array.numblocks[1] > 1 else array


def _computed(tasks: list[Any]) -> tuple[Any, ...]:
    return tuple(compute(*tasks))  # type: ignore[no-untyped-call]


def _is_scalar(values: Any) -> bool:
    return values is None or np.isscalar(values) or is_formula(values)


def _computed_if_scalar(values: Any) -> Any:
    has_shape = is_dask(values) and not isinstance(values, Delayed)
    return values.compute() if has_shape and values.ndim == 0 else values


def _sliceable(values: Any, argument: str) -> Any:
    values = _computed_if_scalar(values)
    ready = _is_scalar(values) or is_dask(values) or find_table(values, argument)
    return values if ready else np.asanyarray(values)


def _length(block: Any) -> int:
    return int(block.shape[0]) if hasattr(block, "shape") else len(block)


def _rows(values: Any, start: int, stop: int) -> Any:
    return getattr(values, "iloc", values)[start:stop]


def _stack(pieces: list[Any]) -> Any:
    if len(pieces) == 1:
        return pieces[0]
    if hasattr(pieces[0], "iloc"):
        from dask.dataframe.dispatch import concat  # which joins unlike categories

        return concat(pieces)  # type: ignore[no-untyped-call]
    return (np.ma if any(map(np.ma.isMaskedArray, pieces)) else np).concatenate(pieces)
