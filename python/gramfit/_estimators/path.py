"""The lasso or elastic net at a whole range of alphas."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._data import Floats, scalars
from .._data.arrays import is_dask
from .._data.dataset import ErrorContext, final_schema, read_dataset
from .._stream.moments import Moments, read_moments
from . import hints
from .base import warn_unconverged
from .options import (
    DEFAULT_MAX_ITER,
    DEFAULT_TOL,
    core_grid,
    core_options,
    core_penalty,
    require_factors_in_order,
)


class _Fields(NamedTuple):
    #: From the largest down.
    alphas: Floats
    #: One row for each alpha.
    coefs: Floats
    intercepts: Floats
    #: The name of each coefficient, if X had column names.
    feature_names: tuple[str, ...] | None
    #: The rows that ``missing="drop"`` left out.
    n_dropped: int


class Path(_Fields):
    """Where y has two dimensions, `coefs` and `intercepts` gain a first axis over the targets."""

    #: Each column's standard deviation, if the path is standardised. The tuple does not hold it.
    scales: Floats | None = None


def fit_path(
    X: Any,
    y: Any = None,
    l1_ratio: float = 1.0,
    alphas: Any = 100,
    *,
    eps: float | str = "auto",
    sample_weight: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    penalty_factor: Any = None,
    positive: bool = False,
    bounds: Any = None,
    feature_groups: Any = None,
    tol: float = DEFAULT_TOL,
    max_iter: int | None = DEFAULT_MAX_ITER,
    n_jobs: int | None = None,
    missing: str = "raise",
) -> Path:
    """Fit `ElasticNet` at many alphas, for little more than the cost of one.

    Parameters
    ----------
    X : array, sparse matrix, data frame, Dask collection or Moments
        `Moments` hold y and the weights too.
    l1_ratio : float, default 1.0
        1 is the lasso.
    alphas : int or list of float, default 100
        A whole number asks for that many, evenly spaced in their logarithm, from the least alpha
        that leaves out every penalised column.
    eps : float or "auto", default "auto"
        The least alpha, as a fraction of the largest. "auto" goes on until the penalty no longer
        matters or, with more columns than rows, until the fit saturates.

    The rest are as for `ElasticNet` and its `fit`.

    Examples
    --------
    >>> fit_path([[1], [2], [3]], [3, 5, 7], alphas=[1, 0.5]).coefs.round(4)
    array([[0.5 ],
           [1.25]])
    """
    penalty = core_penalty("elastic_net", 0.0, l1_ratio, penalty_factor, standardize, positive)
    settings = penalty, fit_intercept, "auto", tol, max_iter
    columns = {"bounds": bounds, "groups": feature_groups, "positive": positive}
    grid = core_grid(alphas, eps)
    path, _ = _trace(
        X, y, sample_weight, settings, grid, n_jobs, missing, penalty_factor, **columns
    )
    return path


def enet_path(
    X: Any,
    y: Any,
    *,
    l1_ratio: float = 0.5,
    eps: float | str = 1e-3,
    alphas: Any = 100,
    n_alphas: int | None = None,
    positive: bool = False,
    tol: float = DEFAULT_TOL,
    max_iter: int | None = DEFAULT_MAX_ITER,
    return_n_iter: bool = False,
    Xy: Any = None,
    coef_init: Any = None,
    **others: Any,
) -> tuple[Any, ...]:
    """`fit_path` as scikit-learn calls it: for one target, and with no intercept.

    `n_alphas` is an older name for a count of `alphas`. `Xy`, `coef_init` and the other arguments
    that only steer scikit-learn's algorithm have no effect.

    Returns
    -------
    alphas : array of shape (alphas,)
    coefs : array of shape (features, alphas)
    dual_gaps : array of shape (alphas,)
    n_iters : list of int
        Only with `return_n_iter`.

    Examples
    --------
    >>> enet_path([[-1], [0], [1]], [-2, 0, 2], l1_ratio=1, alphas=[1, 0.5])[1].round(4)
    array([[0.5 , 1.25]])
    """
    for name, value in others.items():
        hints.check(name, value)
    if np.ndim(y) == 2 and np.shape(y)[1] > 1:
        raise ValueError(
            "y has several columns, for which scikit-learn's path shares one penalty among them; "
            "for a path of each, use fit_path"
        )
    if n_alphas is not None and isinstance(alphas, int | None):
        alphas = scalars.integer(n_alphas, "n_alphas")
    penalty = core_penalty("elastic_net", 0.0, l1_ratio, None, False, positive)
    settings = penalty, False, "auto", tol, max_iter
    path, found = _trace(X, y, None, settings, core_grid(alphas, eps, finds_gaps=True))
    results = path.alphas, path.coefs.swapaxes(-1, -2), found.dual_gaps
    return (*results, found.iterations) if scalars.flag(return_n_iter, "return_n_iter") else results


def lasso_path(X: Any, y: Any, **arguments: Any) -> tuple[Any, ...]:
    """`enet_path` with an `l1_ratio` of 1."""
    return enet_path(X, y, l1_ratio=1.0, **arguments)


def _trace(
    X: Any,
    y: Any,
    sample_weight: Any,
    settings: tuple[Any, ...],
    grid: _core.Grid,
    n_jobs: int | None = None,
    missing: str = "raise",
    penalty_factor: Any = None,
    **columns: Any,
) -> tuple[Path, _core.Path]:
    """The `settings` and `columns` are the arguments of `core_options` that follow the schema."""
    threads = scalars.threads(n_jobs)
    core_options(None, *settings, **columns)  # refuses bad parameters before any data is read
    with ErrorContext() as errors:
        if isinstance(X, Moments) or is_dask(X):
            if isinstance(X, Moments) and (y is not None or sample_weight is not None):
                raise ValueError("X is a Moments, which holds y and sample_weight; leave those out")
            rows = (
                X._labelled
                if isinstance(X, Moments)
                else read_moments(X, y, sample_weight, missing, n_jobs)
            )
            errors.schema = schema = final_schema(rows.schema, rows.n_rows, rows.n_dropped, True)
            path = _core.fit_path_moments(
                rows.folds[0], core_options(schema, *settings, **columns), grid, threads
            )
            flat, n_dropped = rows.flat, rows.n_dropped
        else:
            data = read_dataset(X, y, sample_weight, missing, threads, all_levels=True)
            errors.schema = schema = data.x.schema
            errors.y = data.y
            path = _core.fit_path(
                data.core, core_options(schema, *settings, **columns), grid, threads
            )
            flat, n_dropped = data.y.ndim == 1, data.n_dropped
    require_factors_in_order(penalty_factor, schema)
    warn_unconverged(path.convergence, settings[-1])
    intercepts = path.intercepts if flat else path.intercepts.reshape(-1, len(path.alphas))
    coefs = path.coefs.reshape(*intercepts.shape, -1)
    found = Path(path.alphas, coefs, intercepts, schema.feature_names, n_dropped)
    found.scales = path.scales if len(path.scales) else None
    return found, path
