"""The results of a fit for each group, or for each window."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from .._core.many_fits import predict_groups
from .._data import Array, Floats, scalars
from .._data.arguments import paired
from .._data.dataset import ErrorContext, read_new_rows
from .._data.keys import Keys, from_parts, parts_of, read_keys
from .._data.schema import Schema
from .._output.layout import counted
from .._stream.moments import PICKLE_VERSION, require_known_version
from ..exceptions import InputError, UnseenLevelWarning, warn
from .caveats import Caveats
from .frames import frame_library, make_frame, typed_column


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fits:
    """What groups and windows share. Whatever a fit's rows do not determine is NaN."""

    coef: Floats
    intercept: Floats
    r2: Floats
    n_rows: Array
    stderr: Floats | None
    _schema: Schema
    _has_intercept: bool
    #: That of the input's frames, or None.
    _library: str | None
    _keys: Keys | None

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The name of each column of `coef`, if X had column names."""
        return self._schema.feature_names

    def __len__(self) -> int:
        return len(self.intercept)

    def __repr__(self) -> str:
        fits, columns = counted(len(self), "fit"), counted(self.coef.shape[1], "column")
        return f"<{type(self).__name__}: {fits} of {columns}>"

    def __getstate__(self) -> tuple[int, dict[str, Any]]:
        state = {each.name: getattr(self, each.name) for each in fields(self)}
        keys = self._keys and self._keys._asdict()
        return PICKLE_VERSION, state | {"_schema": self._schema.to_state(), "_keys": keys}

    def __setstate__(self, pickled: tuple[int, dict[str, Any]]) -> None:
        version, state = pickled
        require_known_version(version)
        keys = state["_keys"] and Keys(**state["_keys"])
        vars(self).update(state, _schema=Schema.from_state(state["_schema"]), _keys=keys)

    def _terms(self) -> dict[str, Floats]:
        """Return the estimates by name, in the order of `stderr`."""
        names = self.feature_names or [f"x{j}" for j in range(self.coef.shape[1])]
        terms = {_unlike("intercept", names): self.intercept} if self._has_intercept else {}
        return terms | dict(zip(names, self.coef.T, strict=True))

    def _columns(self, **more: Array) -> dict[str, Array]:
        columns = self._terms()
        errors = () if self.stderr is None else zip(list(columns), self.stderr.T, strict=True)
        others = {f"{name}_stderr": values for name, values in errors}
        for name, values in (others | {"r2": self.r2, "n_rows": self.n_rows} | more).items():
            columns[_unlike(name, columns)] = values
        return columns


def _unlike(name: str, taken: Any) -> str:
    while name in taken:
        name += "_"
    return name


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GroupFits(Fits):
    """What `fit_groups` returns: a row for each key. What a group does not determine is NaN.

    Attributes
    ----------
    keys : array of shape (groups,)
        Sorted. With several columns of keys, each is a tuple.
    coef : array of shape (groups, features)
    intercept, r2 : array of shape (groups,)
    n_rows : array of shape (groups,)
        The rows of positive weight.
    stderr : array of shape (groups, features + 1), or None
        Classical standard errors, if asked for, with the intercept's first if there is one.
    """

    __module__ = "gramfit"

    keys: Array
    _keys: Keys
    #: As the core's `GroupFits` has them.
    _special: Array
    _equations: Floats
    _penalised: bool
    _missing: str
    _n_jobs: int | None

    def predict(self, X: Any, groups: Any) -> Floats:
        """Predict each row by the fit of its group, or give NaN if that fit cannot.

        A gap, or a key that has no fit, is an error; under ``missing="drop"`` it gives NaN.
        """
        threads, drop = scalars.threads(self._n_jobs), scalars.drops(self._missing)
        X, *parts = paired(X=X, **parts_of(groups))
        with ErrorContext() as errors:
            errors.schema = self._schema
            x, chosen = read_new_rows(
                X, self._schema, "the model", self._missing, threads, self._penalised
            )
            codes = self._numbers(*read_keys(from_parts(parts), x.n_rows, drop, threads), drop)
            codes = codes if chosen is None else np.where(chosen, codes, -1)
            model = self.coef.T, self.intercept, self._special, self._equations
            values = predict_groups(x.matrix, codes, *model, threads)
        Caveats.of(x.unseen).warn(self._penalised)
        return values

    def _numbers(self, codes: Array, given: Keys, drop: bool) -> Array:
        """Return each row's position among the fitted keys, or -1."""
        names = self._keys.names
        if len(given.names) != len(names):
            problem = f"has {counted(len(given.names), 'column')}, but the fit's had {len(names)}"
            raise InputError(problem, "give the same keys", subject="groups")
        if sorted(given.names) == sorted(set(names)):
            given = given._replace(
                columns=tuple(given.columns[given.names.index(n)] for n in names)
            )
        places = {key: place for place, key in enumerate(self._keys.hashable())}
        wanted = given.hashable()
        numbers: Array = np.array([*(places.get(key, -1) for key in wanted), -1], np.int32)[codes]
        if len(unseen := np.flatnonzero((numbers < 0) & (codes >= 0))):
            key = f"{wanted[codes[unseen[0]]]!r:.80} at row {unseen[0]}"
            if not drop:
                remedy = "fit on rows that have it, or set missing='drop' to predict the others"
                raise InputError(f"has the unseen key {key}", remedy, subject="groups")
            count = counted(len(unseen), "row")
            warn(f"{count} got NaN for an unseen key, such as {key}", UnseenLevelWarning)
        return numbers

    def to_frame(self, library: str | None = None) -> Any:
        """Return a row for each key, from "pandas" or "polars". By default it is as the input was.

        In pandas the keys are the index.
        """
        columns = self._table()
        index = list(columns)[: len(self._keys.names)]
        library = frame_library(library or self._library)
        for name, kind in itertools.zip_longest(index, self._keys.types):
            columns[name] = typed_column(columns[name], kind, library)
        return make_frame(columns, index, library)

    def _table(self) -> dict[str, Array]:
        columns: dict[str, Array] = self._columns()
        keys: dict[str, Array] = {}
        for j, (name, values) in enumerate(zip(self._keys.names, self._keys.columns, strict=True)):
            default = "group" if len(self._keys.names) == 1 else f"group{j}"
            keys[_unlike(name or default, keys | columns)] = values
        return keys | columns


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RollingFits(Fits):
    """What `fit_rolling` returns: a row for each row of X, whose fit ends with that row.

    What a window does not determine is NaN.

    Attributes
    ----------
    coef : array of shape (rows, features)
    intercept, r2 : array of shape (rows,)
    n_rows : array of shape (rows,)
        The window's rows of positive weight.
    stderr : array of shape (rows, features + 1), or None
        Classical standard errors, if asked for, with the intercept's first if there is one.
    forecast : array of shape (rows,)
        Each row's prediction by its unit's previous fit, which has not seen its y.
    """

    __module__ = "gramfit"

    forecast: Floats
    #: For plots: each row's time, and its position in `_keys`.
    _times: Array | None
    _units: Array | None
    _index: Any

    def to_frame(self, library: str | None = None) -> Any:
        """Return a row for each row of X, from "pandas" or "polars". By default it is as X was.

        In pandas it has the input's index.
        """
        frame = make_frame(self._columns(forecast=self.forecast), [], library or self._library)
        if self._index is not None and hasattr(frame, "index"):
            frame.index = self._index
        return frame
