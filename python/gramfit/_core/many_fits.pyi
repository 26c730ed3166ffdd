"""A fit for each group or window, as in gramfit/many_fits.hpp. Results come as flat arrays."""

from typing import Any

from numpy.typing import NDArray

from . import Data, Moments, Options, _Floats, _Matrix

class GroupMoments:
    def __init__(self, groups: list[Moments], /) -> None: ...
    @staticmethod
    def read(data: Data, groups: NDArray[Any], count: int, threads: int, /) -> GroupMoments: ...
    def add(self, other: GroupMoments, places: NDArray[Any], /) -> None: ...
    def take(self, places: NDArray[Any], /) -> GroupMoments: ...
    def select(self, features: list[int], /) -> GroupMoments: ...
    def with_baselines(self, runs: list[tuple[int, int]], /) -> GroupMoments: ...
    def fit(self, options: Options, stderr: bool, threads: int, /) -> dict[str, Any]: ...

def fit_groups(
    data: Data, groups: NDArray[Any], count: int, options: Options, stderr: bool, threads: int, /
) -> dict[str, Any]: ...
def predict_groups(
    x: _Matrix,
    groups: NDArray[Any],
    coef: _Floats,
    intercept: _Floats,
    special: NDArray[Any],
    equations: _Floats,
    threads: int,
    /,
) -> _Floats: ...
def fit_rolling(
    data: Data,
    length: float | None,
    half_life: float | None,
    min_rows: int | None,
    ticks: NDArray[Any] | None,
    times: _Floats | None,
    units: NDArray[Any] | None,
    options: Options,
    stderr: bool,
    threads: int,
    /,
) -> dict[str, Any]: ...
