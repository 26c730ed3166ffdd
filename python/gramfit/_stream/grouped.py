"""The moments of each group, from chunks that may each hold any of the groups."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from .. import _core
from .._core.many_fits import GroupMoments
from .._data import Array, scalars
from .._data.dataset import Dataset, ErrorContext, read_chunk
from .._data.keys import Keys, from_parts, read_keys
from .._data.schema import Schema
from .held import HeldRows, stacked
from .labelled import LabelledMoments

#: With fewer groups, their moments cost little however few their rows are.
_MANY_GROUPS = 1000
#: In doubles: what a group's moments take besides their cross-products, with a merge's copies.
_OVERHEAD = 400

Part = TypeVar("Part", LabelledMoments, "LooseRows")


class KeyedMoments(NamedTuple):
    """Each key's moments. They change and add as one set does, so they can be labelled as one."""

    keys: Keys
    #: Each key's position, by `Keys.hashable`.
    places: dict[Any, int]
    moments: GroupMoments
    rows: int
    targets: int

    def select(self, features: list[int]) -> KeyedMoments:
        return self._replace(moments=self.moments.select(features))

    def with_baselines(self, runs: list[tuple[int, int]]) -> KeyedMoments:
        return self._replace(moments=self.moments.with_baselines(runs))

    def __add__(self, later: KeyedMoments) -> KeyedMoments:  # type: ignore[override]
        keys, places, found = _united(self, later)
        moments = self.moments.take(np.arange(len(self.places)))
        moments.add(later.moments, found)
        return KeyedMoments(keys, places, moments, self.rows + later.rows, self.targets)


class LooseRows(NamedTuple):
    """Rows of so many groups that they take less room than those groups' moments would."""

    keys: Keys
    places: dict[Any, int]
    chunks: tuple[HeldRows, ...]
    #: Each chunk's rows' positions among the keys.
    codes: tuple[Array, ...]

    @staticmethod
    def are_lighter(n_rows: int, n_features: int, n_groups: int) -> bool:
        """Tell whether such rows should stay as they are."""
        moments = n_groups * (_OVERHEAD + n_features**2)
        return n_groups >= _MANY_GROUPS and n_rows * (n_features + 2) <= moments

    def then(self, later: LooseRows) -> LooseRows:
        """Return these rows followed by those, which must stack on them."""
        keys, places, found = _united(self, later)
        codes = (found.astype(np.int32)[each] for each in later.codes)
        return LooseRows(keys, places, self.chunks + later.chunks, (*self.codes, *codes))

    def sorted(self) -> tuple[Keys, Dataset, Array]:
        """Return every key in order, the rows, and their positions among those keys."""
        order = self.keys.order()
        ranks = np.argsort(order).astype(np.int32)
        return self.keys.take(order), stacked(self.chunks), ranks[np.concatenate(self.codes)]

    def summed(self, threads: int) -> LabelledMoments:
        """Return the groups' moments."""
        codes = np.concatenate(self.codes)
        return _summed(stacked(self.chunks), codes, self.keys, self.places, threads)


class GroupedRows(NamedTuple):
    """Some chunks: as moments, whose only fold is a `KeyedMoments`, and as loose rows."""

    labelled: LabelledMoments | None
    loose: LooseRows | None
    #: The keys of chunks that had no observation, and so no levels to label moments by.
    idle: tuple[Keys, ...]
    #: All the rows read, whatever their weight.
    length: int
    threads: int

    @classmethod
    def read(
        cls, X: Any, y: Any, weights: Any, *groups: Any, missing: str, threads: int
    ) -> GroupedRows:
        """Read a chunk. `groups` are as `parts_of` gives them."""
        with ErrorContext() as errors:
            data = read_chunk(X, y, weights, missing, threads)
            errors.schema, errors.y = data.x.schema, data.y
            n_rows, drop = data.x.n_rows, scalars.drops(missing)
            codes, keys = read_keys(from_parts(groups), n_rows, drop, threads, data.weights)
            if drop and (keyless := codes < 0).any():
                weights = np.where(keyless, 0, 1 if data.weights is None else data.weights)
                core = _core.Data(data.x.matrix, data.y, weights, True)
                data = data._replace(core=core, weights=weights)
            places = dict(zip(keys.hashable(), itertools.count()))
            lighter = LooseRows.are_lighter(n_rows, data.x.schema.n_features, keys.count)
            if lighter and (held := HeldRows.of(data)):
                own = codes if data.weights is None else codes[data.weights != 0]
                return cls(None, LooseRows(keys, places, (held,), (own,)), (), n_rows, threads)
            labelled = _summed(data, np.maximum(codes, 0), keys, places, threads)
        return cls(labelled, None, () if labelled.n_rows else (keys,), n_rows, threads)

    def then(self, later: GroupedRows) -> GroupedRows:
        """Return these rows followed by those."""
        if self.loose and later.loose and not later.loose.chunks[0].stacks_on(self.loose.chunks[0]):
            return self.settled().then(later)
        labelled, loose = _both(self.labelled, later.labelled), _both(self.loose, later.loose)
        length = self.length + later.length
        rows = GroupedRows(labelled, loose, self.idle + later.idle, length, self.threads)
        if not loose:
            return rows
        shape = sum(map(len, loose.codes)), loose.chunks[0].schema.n_features
        return rows if LooseRows.are_lighter(*shape, loose.keys.count) else rows.settled()

    def settled(self) -> GroupedRows:
        """Return the same with no loose rows."""
        summed = self.loose.summed(self.threads) if self.loose else None
        return self._replace(labelled=_both(self.labelled, summed), loose=None)

    def sorted(self, schema: Schema) -> tuple[Keys, GroupMoments]:
        """Once `settled`, return every key in order, and its moments with a schema's features."""
        assert self.labelled is not None
        keyed = cast(KeyedMoments, self.labelled.encoded(schema)[0])
        weightless = _core.Data(np.zeros(1), np.zeros((1, keyed.targets)), np.zeros(1), False)
        empty = _core.Moments.from_data(weightless, 1).select([-1] * schema.n_features)
        for keys in self.idle:
            places = dict.fromkeys(keys.hashable(), 0)
            keyed += KeyedMoments(keys, places, GroupMoments([empty] * keys.count), 0, 1)
        order = keyed.keys.order()
        return keyed.keys.take(order), keyed.moments.take(order)


def _summed(
    data: Dataset, codes: Array, keys: Keys, places: dict[Any, int], threads: int
) -> LabelledMoments:
    moments = GroupMoments([])
    if data.n_weighted:
        moments = GroupMoments.read(data.core, codes, keys.count, threads)
    keyed = KeyedMoments(keys, places, moments, data.n_weighted, data.n_targets)
    folds = [cast(_core.Moments, keyed)]
    return LabelledMoments.of(folds, data.x.schema, True, data.n_dropped, data.x.n_rows, None)


def _united(
    first: KeyedMoments | LooseRows, later: KeyedMoments | LooseRows
) -> tuple[Keys, dict[Any, int], Array]:
    """Return the keys of both, their positions, and where each of the later ones lies."""
    places = first.places.copy()
    found = np.array([places.setdefault(key, len(places)) for key in later.places], np.int64)
    return first.keys.then(later.keys.take(found >= len(first.places))), places, found


def _both(first: Part | None, later: Part | None) -> Part | None:
    return first.then(later) if first and later else first or later
