"""`RobustRegression`."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any, NoReturn

import numpy as np

from .. import _core
from .._core import robust_subsets
from .._data import scalars
from .._data.dataset import Dataset
from .._results.result import FitResult
from .._results.statistics import Errors
from ..exceptions import InputError
from .base import LinearModel
from .state import Fitted


@dataclass(repr=False, eq=False)
class RobustRegression(LinearModel):
    """An M-estimator, which resists wrong values of y, though not wrong values far out in X.

    It minimises ``sum(w * loss(r / scale))``, where the scale is the median absolute residual over
    0.6745, renewed at each step. It needs all the rows in memory.

    Parameters
    ----------
    loss : {"huber", "bisquare"}, default "huber"
        Huber's loss limits each row's pull. The bisquare, which starts from that fit, ignores rows
        beyond the threshold.
    threshold : float, optional
        In units of the scale. By default 1.345 for "huber", and 4.685 for "bisquare".
    tol : float, default 1e-8
        Stop once no residual moves by more than this fraction of the scale plus its own size.
    max_iter : int, default 1000
    fit_intercept, n_jobs, missing
        As for `LinearRegression`.

    Attributes
    ----------
    scale_ : float
        Zero if most rows are fitted exactly.
    weights_ : array of shape (rows,)
        The factor from 0 to 1 that the loss gave each row, or NaN for a row that was left out.
        A file does not keep it.
    n_downweighted_ : int
        The rows whose factor is below one half.

    Examples
    --------
    >>> model = RobustRegression().fit([[x] for x in range(7)], [1, 3, 5, 70, 9, 11, 13])
    >>> print(model.coef_.round(9), model.weights_)
    [2.] [1. 1. 1. 0. 1. 1. 1.]
    """

    _PENALISED = False

    loss: str = "huber"
    threshold: float | None = None
    _: KW_ONLY
    tol: float = 1e-8
    max_iter: int = 1000

    scale_ = Fitted()
    weights_ = Fitted(optional=True)
    n_downweighted_ = Fitted()

    def _robust_options(self) -> robust_subsets.RobustOptions:
        return robust_subsets.RobustOptions(
            scalars.choice(self.loss, "loss", ("huber", "bisquare")) == "bisquare",
            None if self.threshold is None else scalars.number(self.threshold, "threshold"),
            scalars.flag(self.fit_intercept, "fit_intercept"),
            scalars.number(self.tol, "tol"),
            scalars.integer(self.max_iter, "max_iter"),
        )

    def _check_parameters(self) -> None:
        super()._check_parameters()
        self._robust_options()

    def _stream_folds(self) -> NoReturn:
        raise InputError(
            "RobustRegression reads the rows at every step, so it takes no chunks or Dask",
            "Give it all the rows in memory, or a sample of them",
        )

    def _solve(self, data: Dataset, X: Any, threads: int) -> tuple[_core.Fit, dict[str, Any]]:
        found = robust_subsets.fit_robust(data.core, self._robust_options(), threads)
        weights = found.weights.reshape(data.n_targets, -1)
        fields: dict[str, Any] = {
            "scale": found.scales,
            "weights": weights,
            "n_downweighted": np.count_nonzero(weights < 0.5, axis=1),
        }
        if data.y.ndim == 1:
            fields = {k: v[0] if v.ndim > 1 else v.item() for k, v in fields.items()}
        return found.fit, fields | {"errors": Errors.of(found.summaries, "H1")}

    def _result_of(self, fit: _core.Fit, *arguments: Any) -> FitResult:
        steps = max(target.iterations for target in fit.targets)
        return super()._result_of(fit, *arguments)._replace(n_iter=steps)


RobustRegression.__module__ = "gramfit"  # which is how a pickle names it
