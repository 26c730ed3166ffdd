"""Standard errors and diagnostics, as in gramfit/inference.hpp."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from . import Data, Moments, _Floats, _Matrix

class Covariance:
    __members__: ClassVar[dict[str, Covariance]]

class Obstacle:
    name: str

class Summary:
    coef: _Floats
    stderr: _Floats
    t: _Floats
    obstacles: list[Obstacle]
    fragile: list[int]
    n_rows: int
    df_model: int
    df_resid: int
    df_test: int
    rss: float
    ess: float
    tss: float
    sigma: float
    r2: float
    adjusted_r2: float
    f: float
    log_likelihood: float
    aic: float
    bic: float
    centred: bool
    exact: bool
    estimates: Estimates
    clusters: list[int]
    periods: int
    lags: int
    clipped: bool
    exposes_row: bool

class WaldTest:
    f: float
    df_num: int
    df_den: int
    estimate: float
    stderr: float
    sum_sq: float
    obstacle: Obstacle

class Estimates:
    def __init__(self, record: dict[str, Any], /) -> None: ...
    def record(self) -> dict[str, Any]: ...
    def covariance(self, threads: int, /) -> _Floats: ...
    def test(
        self,
        restrictions: Sequence[tuple[Sequence[tuple[int, float]], float]],
        zero: Sequence[int],
        given: Sequence[int],
        threads: int,
        /,
    ) -> WaldTest: ...

class ErrorModel:
    def __init__(
        self,
        covariance: Covariance,
        groups: tuple[NDArray[Any], ...],
        time: NDArray[Any] | None,
        lags: int | None,
        /,
    ) -> None: ...

class Inference:
    def __init__(self, moments: Moments, fit_intercept: bool, threads: int, /) -> None: ...
    def summaries(self) -> list[Summary]: ...
    def summaries_from(
        self, data: Data, errors: ErrorModel, verify: bool, threads: int, /
    ) -> list[Summary]: ...
    def forecast(
        self, x: _Matrix, estimates: Estimates | None, threads: int, /
    ) -> tuple[_Floats, _Floats]: ...
    def influence(
        self, data: Data, left_out: NDArray[np.bool_], threads: int, /
    ) -> tuple[_Floats, _Floats, _Floats, _Floats]: ...
    def collinearity(self, with_correlations: bool, /) -> tuple[_Floats, _Floats, _Floats]: ...
    def coordinates(self, x: _Matrix, threads: int, /) -> _Floats: ...

def describe_columns(data: Data, threads: int, /) -> tuple[float, _Floats, _Floats, _Floats]: ...
def take(
    x: _Matrix, rows: NDArray[np.intp], first: int, count: int, threads: int, /
) -> _Floats: ...
def take_from(x: _Matrix, rows: NDArray[np.intp], origins: _Floats, threads: int, /) -> _Floats: ...
def number_groups(
    keys: list[NDArray[Any]], sort: bool, threads: int, /
) -> tuple[NDArray[np.int32], NDArray[np.int64]]: ...
