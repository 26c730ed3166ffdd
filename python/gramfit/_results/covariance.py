"""The covariance of a fit's coefficients: choosing it, finding it, and keeping it with the fit."""

from __future__ import annotations

import math
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._core import inference
from .._data import scalars
from .._data.dataset import Dataset
from .._data.groups import id_columns, id_key, period_key
from ..exceptions import BadValueError, InputError
from .result import FitResult
from .statistics import Errors, Statistics

_IN_CORE = inference.Covariance.__members__
COVARIANCES = tuple(_IN_CORE)
_SPELLINGS = {name.lower(): name for name in COVARIANCES} | {"nonrobust": "classical"}
SERIAL = ("HAC", "DK")

# Factorisations are cached here, since a result is immutable.
_factored: weakref.WeakKeyDictionary[_core.Moments, tuple[bool, inference.Inference]]
_factored = weakref.WeakKeyDictionary()


class Request(NamedTuple):
    """The arguments that choose a covariance."""

    cov: str = "classical"
    groups: Any = None
    time: Any = None
    lags: int | None = None

    @classmethod
    def of(cls, cov: Any, groups: Any = None, time: Any = None, lags: Any = None) -> Request:
        """Refuse what can be refused before any data is read."""
        cov = scalars.choice(_SPELLINGS.get(str(cov).lower(), cov), "cov", COVARIANCES)
        if cov not in SERIAL and (cov == "cluster") != (groups is not None):
            raise InputError(
                "cov='cluster' and groups go together", "pass both or neither", kind="groups"
            )
        if cov not in SERIAL and (time is not None or lags is not None):
            raise InputError(
                "is for the covariances 'HAC' and 'DK'",
                "choose one of those, or leave it out",
                subject="lags" if time is None else "time",
            )
        return cls(cov, groups, time, None if lags is None else scalars.integer(lags, "lags"))

    def read(self, table: Any, n_rows: int, threads: int) -> tuple[inference.ErrorModel, list[str]]:
        """Return the core's form, and the groups' names. Ids may be named columns of `table`."""
        groups = [] if self.groups is None else id_columns(self.groups, "groups", n_rows, table)
        time = None
        if self.time is not None:
            (_, column), *others = id_columns(self.time, "time", n_rows, table)
            if others:
                raise InputError(f"has {len(others) + 1} columns", "give one", subject="time")
            time = period_key(column, threads)
        keys = tuple(id_key(column, threads) for _, column in groups)
        model = inference.ErrorModel(_IN_CORE[self.cov], keys, time, self.lags)
        return model, [name for name, _ in groups]


def with_covariance(fit: FitResult, data: Dataset, request: Request, table: Any) -> FitResult:
    """Return a least-squares fit that keeps a covariance, given the very data that made it."""
    if request.cov == "classical":
        return fit
    return fit._replace(errors=from_data(fit, data, request, table, verify=False))


def from_data(
    fit: FitResult, data: Dataset, request: Request, table: Any, verify: bool = True
) -> Errors:
    """Return a fit's errors under any covariance. Unless told not to, refuse other data."""
    threads = fit.threads
    model, names = request.read(table, data.x.n_rows, threads)
    try:
        if fit.moments is not None:
            fitted = factorisation(fit)
        else:
            moments = _core.Moments.from_data(data.core, threads)
            fitted = inference.Inference(moments, fit.fit_intercept, threads)
            if verify and not _match_fit(fit, Errors.of(fitted.summaries(), "").targets):
                raise ValueError(
                    "this is not the data that the model was fitted on. "
                    "Pass the same X, y and sample_weight as the fit had"
                )
            verify = False
        found = fitted.summaries_from(data.core, model, verify, threads)
    except BadValueError as error:
        data.x.schema.name_in(error)
        raise
    return Errors.of(found, request.cov, names)


def classical(fit: FitResult) -> Errors:
    """Return a least-squares model's classical errors, from its moments or as they were saved."""
    if fit.omitted:
        return Errors("classical", fit.omitted)
    return Errors.of(factorisation(fit).summaries(), "classical")


def factorisation(fit: FitResult) -> inference.Inference:
    moments = fit.moments
    if moments is None:
        raise ValueError(
            f"the solver {fit.solver!r} did not form the cross-products that intervals need. "
            "Refit with solver='cholesky'"
        )
    intercept = fit.fit_intercept
    known = _factored.get(moments)
    if known is None or known[0] != intercept:
        threads = fit.threads
        known = _factored[moments] = intercept, inference.Inference(moments, intercept, threads)
    return known[1]


def _match_fit(fit: FitResult, targets: Sequence[Statistics]) -> bool:
    """Tell whether statistics from some data are this fit's, which has no moments to compare."""
    if len(targets) != fit.n_targets:
        return False
    saved = fit.omitted
    return all(
        stats.n_rows == fit.n_rows
        and (
            math.isclose(stats.tss, fit.of_target("tss", t), rel_tol=1e-5)
            # An iterative fit may have missed a constant among its columns.
            or (stats.centred != fit.centred and _agree_in_rss(fit, stats, t))
        )
        and (not saved or _agree(stats, saved[t]))
        for t, stats in enumerate(targets)
    )


def _agree_in_rss(fit: FitResult, found: Statistics, target: int) -> bool:
    rss, tss = (fit.of_target(name, target) for name in ("rss", "tss"))
    return bool(abs(found.rss - rss) <= 1e-5 * rss + 1e-10 * tss)


def _agree(found: Statistics, saved: Statistics) -> bool:
    """Compare loosely enough for data that has been rounded to single precision."""
    apart = np.abs(found.coef - saved.coef) > 0.01 * saved.stderr + 1e-5 * np.abs(saved.coef).max()
    return abs(found.rss - saved.rss) <= 1e-5 * saved.tss and not apart.any()
