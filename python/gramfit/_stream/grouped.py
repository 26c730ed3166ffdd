"""The moments of each group, from chunks that may each hold any of the groups."""

from __future__ import annotations

from typing import Any, NamedTuple, cast

import numpy as np

from .. import _core
from .._core.many_fits import GroupMoments
from .._data import scalars
from .._data.dataset import ErrorContext, read_chunk
from .._data.keys import Keys, from_parts, read_keys
from .._data.schema import Schema
from .labelled import LabelledMoments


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
        places, count = self.places.copy(), len(self.places)
        found = np.array([places.setdefault(key, len(places)) for key in later.places], np.int64)
        moments = self.moments.take(np.arange(count))
        moments.add(later.moments, found)
        keys = self.keys.then(later.keys.take(found >= count))
        return KeyedMoments(keys, places, moments, self.rows + later.rows, self.targets)


class GroupedRows(NamedTuple):
    """Some chunks, whose only fold is a `KeyedMoments`."""

    labelled: LabelledMoments
    #: The keys of chunks that had no observation, and so no levels to label moments by.
    idle: tuple[Keys, ...] = ()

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
            moments = GroupMoments([])
            if data.n_weighted:
                moments = GroupMoments.read(data.core, np.maximum(codes, 0), keys.count, threads)
        places = {key: place for place, key in enumerate(keys.hashable())}
        keyed = KeyedMoments(keys, places, moments, data.n_weighted, data.n_targets)
        folds = [cast(_core.Moments, keyed)]
        labelled = LabelledMoments.of(folds, data.x.schema, True, data.n_dropped, n_rows, None)
        return cls(labelled, () if keyed.rows else (keys,))

    def then(self, later: GroupedRows) -> GroupedRows:
        """Return these rows followed by those."""
        return GroupedRows(self.labelled.then(later.labelled), self.idle + later.idle)

    def sorted(self, schema: Schema) -> tuple[Keys, GroupMoments]:
        """Return every key in order, and its moments with a schema's features."""
        keyed = cast(KeyedMoments, self.labelled.encoded(schema)[0])
        weightless = _core.Data(np.zeros(1), np.zeros((1, keyed.targets)), np.zeros(1), False)
        empty = _core.Moments.from_data(weightless, 1).select([-1] * schema.n_features)
        for keys in self.idle:
            places = dict.fromkeys(keys.hashable(), 0)
            keyed += KeyedMoments(keys, places, GroupMoments([empty] * keys.count), 0, 1)
        order = keyed.keys.order()
        return keyed.keys.take(order), keyed.moments.take(order)
