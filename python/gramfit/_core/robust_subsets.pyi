"""Robust fits, and subsets of the columns."""

from collections.abc import Sequence
from typing import ClassVar

from . import Data, Fit, Moments, _Floats
from .inference import Summary

class RobustOptions:
    def __init__(
        self,
        bisquare: bool,
        threshold: float | None,
        fit_intercept: bool,
        tol: float,
        max_iter: int,
        /,
    ) -> None: ...

class RobustFit:
    fit: Fit
    scales: _Floats
    weights: _Floats
    summaries: list[Summary]

class Method:
    __members__: ClassVar[dict[str, Method]]

class Criterion:
    __members__: ClassVar[dict[str, Criterion]]

class SubsetOptions:
    def __init__(
        self,
        max_features: int | None,
        method: Method,
        criterion: Criterion,
        fit_intercept: bool,
        widths: Sequence[int],
        folds: int,
        shuffle: bool,
        /,
    ) -> None: ...

class SubsetPath:
    subsets: list[list[int]]
    rss: _Floats
    criterion: _Floats
    chosen: int
    proved: bool

class SubsetFit:
    fit: Fit
    paths: list[SubsetPath]

def fit_robust(data: Data, options: RobustOptions, threads: int, /) -> RobustFit: ...
def best_subset(
    rows: Data | Sequence[Moments], options: SubsetOptions, threads: int, /
) -> SubsetFit: ...
