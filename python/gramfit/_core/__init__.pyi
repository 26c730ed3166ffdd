"""The compiled core. `threads` is a limit, with 0 for every core that the process may use."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

import numpy as np
from numpy.typing import NDArray

from . import inference

_Floats: TypeAlias = NDArray[np.float64]
_Array: TypeAlias = NDArray[Any]
# One for each target, or one for all.
_Each: TypeAlias = float | _Floats
# Codes, the number of levels, the code of the first, and perhaps what multiplies each row.
_Indicators: TypeAlias = tuple[NDArray[np.int32], int, int, *tuple[_Floats, ...]]
# Format, rows, columns, and the outer, inner and value arrays.
_Sparse: TypeAlias = tuple[str, int, int, _Array, _Array, _Array]
_Block: TypeAlias = _Array | _Indicators | ArrowColumn
_Matrix: TypeAlias = _Array | list[_Block] | _Sparse

class _Record(TypedDict):
    features: int
    targets: int
    rows: int
    log_weight: float
    epsilon: _Floats
    high: _Floats
    low: _Floats

class ArrowColumn:
    def __init__(self, stream: object, /) -> None: ...

class Data:
    first_rows_differ: bool
    def __init__(
        self, x: _Matrix, y: _Array, weights: _Array | None, skip_zero_weight: bool, /
    ) -> None: ...

class Moments:
    def __init__(self, record: _Record, /) -> None: ...
    @staticmethod
    def from_data(data: Data, threads: int, /) -> Moments: ...
    @property
    def features(self) -> int: ...
    @property
    def targets(self) -> int: ...
    @property
    def rows(self) -> int: ...
    @property
    def weight(self) -> float: ...
    @property
    def means(self) -> _Floats: ...
    def select(self, features: Sequence[int], /) -> Moments: ...
    def with_baselines(self, runs: Sequence[tuple[int, int]], /) -> Moments: ...
    def with_fixed_coefficients(
        self, features: Sequence[int], values: Sequence[float], /
    ) -> Moments: ...
    def slack_features(
        self, target: int, coef: Sequence[float], fit_intercept: bool, /
    ) -> list[int]: ...
    def record(self, compact: bool = False) -> _Record: ...
    def __add__(self, other: Moments, /) -> Moments: ...

class Reader:
    def __init__(self, threads: int, /) -> None: ...
    def __call__(self, data: Data, /) -> Moments: ...
    def read_folds(
        self, data: Data, folds: int, first_row: int, consecutive_rows: int | None, /
    ) -> list[Moments]: ...
    def close(self) -> None: ...

class SumsOfSquares:
    rss: float
    ess: float
    tss: float
    weight: float
    rows: int

class Penalty:
    def __init__(
        self,
        kind: Literal["none", "ridge", "elastic_net"],
        alpha: float,
        l1_ratio: float,
        factors: _Array | None,
        standardize: bool,
        positive: bool,
        /,
    ) -> None: ...
    def with_columns(self, lower: _Array, upper: _Array, groups: _Array, /) -> Penalty: ...

class Options:
    def __init__(
        self,
        penalty: Penalty | None,
        fit_intercept: bool,
        solver: str,
        tol: float,
        max_iter: int,
        learning_rate: float | None,
        categories: Sequence[tuple[int, int]] = (),
        route: str | None = None,
        precision: str | None = None,
    ) -> None: ...

class Plan:
    route: str
    solver: str
    precision: str

def adjusted_r2(r2: float, rows: int, predictors: int, /) -> float: ...

class Solution:
    coef: _Floats
    intercept: float
    correction: float
    rss: float
    tss: float
    r2: float
    adjusted_r2: float
    rank: int
    converged: bool
    iterations: int
    accuracy: float
    dual_gap: float
    cost_history: _Floats

class _Domain(TypedDict):
    factors: _Floats
    offset: float
    correction: float
    tolerance: float
    size: float
    faint: list[tuple[int, float, list[float]]]

class Fit:
    targets: list[Solution]
    rows: int
    solver: str
    plan: Plan
    plan_names: tuple[str, str, str]
    collinear: list[int]
    moments: Moments | None
    centred: bool
    domain: _Domain | None
    unconverged: Solution | None
    def estimates(self, flat: bool, /) -> tuple[Any, ...]: ...

class AbsorbedFactor:
    effects: _Floats
    n_levels: int

class PanelFit:
    summary: inference.Summary
    first_stage: list[inference.WaldTest]
    coef: _Floats
    intercept: float
    factors: list[AbsorbedFactor]
    domain: _Domain | None
    n_singletons: int
    n_redundant: int
    within_r2: float
    constant_within: list[int]
    sargan: float
    sargan_df: int
    wu_hausman: inference.WaldTest
    plan: Plan

def fit_panel(
    data: Data,
    factors: Sequence[tuple[NDArray[np.int32], int]],
    endogenous: int,
    instruments: int,
    fit_intercept: bool,
    errors: inference.ErrorModel,
    threads: int,
    /,
) -> PanelFit: ...

class Grid:
    def __init__(
        self, alphas: Sequence[float], count: int, eps: float | None, /, finds_gaps: bool = False
    ) -> None: ...

class Search:
    def __init__(
        self,
        grid: Grid,
        l1_ratios: Sequence[float],
        folds: int,
        one_standard_error: bool,
        shuffle: bool,
        /,
        alpha_per_target: bool = False,
        keeps_residuals: bool = False,
    ) -> None: ...

class Convergence:
    converged: bool
    iterations: int
    accuracy: float

class Path:
    iterations: list[int]
    dual_gaps: _Floats
    scales: _Floats
    alphas: _Floats
    coefs: _Floats
    intercepts: _Floats
    convergence: Convergence
    plan: Plan

class Choice:
    alpha: float
    l1_ratio: float
    alphas: _Floats
    errors: _Floats
    mean_errors: _Floats
    standard_errors: _Floats

class Selection:
    fit: Fit
    choices: list[Choice]
    target_errors: _Floats
    target_curves: _Floats
    residuals: _Floats
    plan: Plan
    convergence: Convergence

def fit_path(data: Data, options: Options, grid: Grid, threads: int, /) -> Path: ...
def fit_path_moments(moments: Moments, options: Options, grid: Grid, threads: int, /) -> Path: ...
def fit_each(
    rows: Data | Moments, options: Options, alphas: Sequence[float], threads: int, /
) -> Fit: ...
def with_start(options: Options, coef: _Floats, /) -> Options: ...
def assign_folds(data: Data, folds: int, consecutive_rows: int | None, /) -> _Array: ...
def cross_validate(
    data: Data,
    options: Options,
    search: Search,
    splits: Sequence[tuple[_Array, _Array | None]],
    threads: int,
    /,
) -> Selection: ...
def cross_validate_moments(
    folds: Sequence[Moments], options: Options, search: Search, threads: int, /
) -> Selection: ...
def fit(data: Data, options: Options, threads: int, /) -> Fit: ...
def fit_moments(moments: Moments, options: Options, threads: int, /) -> Fit: ...
def fit_passes(
    open_chunks: Callable[[], Iterable[Data]], options: Options, threads: int, /
) -> Fit: ...
def fit_line(x: _Array, y: _Array, /) -> tuple[float, float, float]: ...
def predict(
    x: _Matrix, coef: _Floats, intercept: _Each, correction: _Each, threads: int, /
) -> _Floats: ...
def undetermined_rows(x: _Matrix, domain: _Domain, threads: int, /) -> NDArray[np.intp]: ...
def residuals(
    x: _Matrix, y: _Array, coef: _Floats, intercept: _Each, correction: _Each, threads: int, /
) -> _Floats: ...
def is_plain(values: object, largest: int, /) -> bool: ...
def validate(options: Options, features: int, /) -> None: ...
def complete_rows(x: _Matrix, threads: int, /) -> NDArray[np.uint8]: ...
def sums_of_squares(
    y: _Array, fitted: _Array, weights: _Array | None, threads: int, /
) -> list[SumsOfSquares]: ...
def available_threads() -> int: ...
def instruction_set() -> str: ...
def instruction_sets() -> list[str]: ...
