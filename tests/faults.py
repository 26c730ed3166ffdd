"""Seeded data with planted faults. Run this file to print how often `check` finds each.

python tests/faults.py [RUNS [ROWS...]]
"""

import sys
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import gramfit as gf


@dataclass
class Trial:
    """Five normal columns and normal noise, for a recipe to alter."""

    rng: np.random.Generator
    n: int
    X: np.ndarray
    noise: np.ndarray
    #: The column and the row that the fault is in.
    j: int
    i: int
    #: What a finding must name.
    columns: list = field(default_factory=list)
    rows: list = field(default_factory=list)
    weights: np.ndarray | None = None

    @property
    def x(self):
        return self.X[:, self.j]

    @property
    def k(self):
        return (self.j + 2) % 5

    def y(self, X=None):
        X = self.X if X is None else X
        return 3 + X @ np.resize([1, -2, 0.5, 1.5, -1], X.shape[1]) + self.noise


def trial(recipe, n, seed):
    rng = np.random.default_rng([seed, n])
    t = Trial(rng, n, rng.normal(size=(n, 5)), rng.normal(size=n), seed % 5, int(rng.integers(n)))
    y = recipe(t)
    return t, t.y() if y is None else y


def with_columns(draw):
    def recipe(t):
        t.X = draw(t.rng, t.n)

    return recipe


def mixed_columns(rng, n):
    flags = rng.random((n, 2)) < (0.5, 0.06)
    return np.column_stack(
        [flags, rng.poisson(3, n), rng.uniform(20, 60, n), rng.exponential(size=n)]
    )


def with_category(levels, in_order):
    """The levels have effects of their own, and account for much of the first column."""

    def recipe(t):
        count = levels(t.n)
        codes = np.arange(t.n) * count // t.n if in_order else t.rng.integers(count, size=t.n)
        t.X[:, 0] += 4 * t.rng.normal(size=count)[codes]
        y = t.y() + t.rng.normal(size=count)[codes]
        t.X = pd.DataFrame(t.X, columns=list("abcde")).assign(unit=pd.Categorical(codes))
        return y

    return recipe


def weighted(t):
    t.weights = t.rng.lognormal(size=t.n)
    t.noise /= np.sqrt(t.weights)


def sorted_by(key, noise=1):
    def recipe(t):
        t.noise *= noise
        y = t.y()
        order = np.lexsort(np.atleast_2d(key(t, y)))
        t.X = t.X[order]
        return y[order]

    return recipe


CLEAN = {
    "normal columns": lambda t: None,
    "one column": with_columns(lambda rng, n: rng.normal(size=(n, 1))),
    "30 columns": with_columns(lambda rng, n: rng.normal(size=(n, 30))),
    "correlated 0.6": with_columns(
        lambda rng, n: rng.normal(size=(n, 5)) + 1.22 * rng.normal(size=(n, 1))
    ),
    "flags, counts, uniform, exponential": with_columns(mixed_columns),
    "indicators only": with_columns(lambda rng, n: np.eye(5)[rng.integers(0, 5, n)][:, 1:]),
    "mostly zeros": with_columns(
        lambda rng, n: rng.normal(size=(n, 4)) * (rng.random((n, 4)) < 0.2)
    ),
    "lognormal columns": with_columns(lambda rng, n: rng.lognormal(size=(n, 3))),
    "trending columns": with_columns(
        lambda rng, n: np.column_stack([np.arange(n), lfilter([1], [1, -0.9], rng.normal(size=n))])
    ),
    "a category of 5 levels": with_category(lambda n: 5, in_order=False),
    "a panel of up to 50 units, in order": with_category(lambda n: min(n // 4, 50), in_order=True),
    "weights": weighted,
    "sorted by a column": sorted_by(lambda t, y: t.x),
    "sorted by y": sorted_by(lambda t, y: y),
    "sorted by y, descending, weak fit": sorted_by(lambda t, y: -y, noise=10),
    "sorted by a sign, then by y": sorted_by(lambda t, y: (y, t.x > 0), noise=3),
}


def one_bad_target(t):
    t.noise[t.i], t.rows = 8, [t.i]


def many_bad_targets(t):
    t.rows = t.rng.choice(t.n, t.n // 20, replace=False).tolist()
    t.noise[t.rows] += 12


def wrong_cell(t):
    y, t.rows = t.y(), [t.i]
    t.X[t.i, t.j] = 999
    return y


def far_cluster(t):
    y, t.rows = t.y(), t.rng.choice(t.n, 6, replace=False).tolist()
    t.X[t.rows, t.j] += 40
    return y


def far_row_on_the_line(t):
    t.X[t.i, t.j], t.rows = 25, [t.i]


def curve(shape, draw=None):
    def recipe(t):
        if draw:
            t.X[:, t.j] = draw(t.rng, t.n)
        t.columns = [t.j]
        return t.y(t.X * (np.arange(5) != t.j)) + shape(t.x)

    return recipe


def two_curves(t):
    t.columns = [t.j, t.k]
    return t.y() + t.x**2 + t.X[:, t.k] ** 2


def interaction(t):
    t.columns = [t.j, t.k]
    return t.y() + t.x * t.X[:, t.k]


def exponential_target(t):
    t.columns = [1]
    return np.exp(0.3 * t.y())


def near_copy(t):
    t.X[:, t.k] = t.x + 0.15 * t.X[:, t.k]
    t.columns = [t.j, t.k]


def near_sum(t):
    t.columns = [t.j, t.k, (t.j + 1) % 5]
    t.X[:, t.j] = t.X[:, t.columns[1:]].sum(axis=1) + 0.1 * t.x


def errors(draw):
    def recipe(t):
        t.noise = draw(t.rng, t.n)

    return recipe


def fan(shape, draw=None):
    def recipe(t):
        if draw:
            t.X[:, t.j] = draw(t.rng, t.n)
        t.noise *= shape(t.x)
        t.columns = [t.j]

    return recipe


def fan_with_the_mean(t):
    t.noise *= np.exp(0.2 * (t.y() - t.noise - 3))


def series(rho):
    return errors(lambda rng, n: lfilter([1], [1, -rho], rng.normal(size=n)))


def shared_by_ten(rng, n):
    return rng.normal(size=n) + rng.normal(size=n)[np.arange(n) // 10]


def uniform(rng, n):
    return rng.uniform(1, 10, n)


def lognormal(rng, n):
    return rng.lognormal(0, 1.2, n)


FAULTS = {
    "y off by 8σ": ("outlier", one_bad_target),
    "5% of y off by 12σ": ("outlier", many_bad_targets),
    "a cell of 999": ("outlier", wrong_cell),
    "six wrong cells that mask each other": ("outlier", far_cluster),
    "a row 25σ out, on the line": ("outlier", far_row_on_the_line),
    "x + x²/2": ("nonlinear", curve(lambda x: x + x * x / 2)),
    "exp(x)": ("nonlinear", curve(np.exp)),
    "1.5 sin(2x)": ("nonlinear", curve(lambda x: 1.5 * np.sin(2 * x))),
    "6 log(x), x uniform": ("nonlinear", curve(lambda x: 6 * np.log(x), uniform)),
    "two squares": ("nonlinear", two_curves),
    "a product": ("nonlinear", interaction),
    "an exponential y": ("nonlinear", exponential_target),
    "a near copy": ("collinear", near_copy),
    "a near sum": ("collinear", near_sum),
    "exponential errors": ("nonnormal", errors(lambda rng, n: rng.exponential(size=n))),
    "lognormal errors": ("nonnormal", errors(lambda rng, n: rng.lognormal(size=n))),
    "t(2) errors": ("nonnormal", errors(lambda rng, n: rng.standard_t(2, n))),
    "uniform errors": ("nonnormal", errors(lambda rng, n: rng.uniform(-2, 2, n))),
    "2 log(x), x lognormal": ("nonnormal", curve(lambda x: 2 * np.log(x), lognormal)),
    "spread x": ("heteroscedastic", fan(lambda x: x, uniform)),
    "spread exp(x/2)": ("heteroscedastic", fan(lambda x: np.exp(x / 2))),
    "spread 0.3 + abs(x)": ("heteroscedastic", fan(lambda x: 0.3 + np.abs(x))),
    "spread with the mean": ("heteroscedastic", fan_with_the_mean),
    "AR(1) errors, 0.5": ("autocorrelated", series(0.5)),
    "AR(1) errors, −0.5": ("autocorrelated", series(-0.5)),
    "an effect shared by every ten rows": ("autocorrelated", errors(shared_by_ten)),
}


#: These really are more than one fault, or have errors so wild that some rows stand apart.
COMPOUND = {"an exponential y", "2 log(x), x lognormal", "lognormal errors", "t(2) errors"}


class Rates(NamedTuple):
    """The shares of runs that found and named the fault, and that found some other kind."""

    found: float
    others: float


def rates(kind, recipe, n, runs):
    found = others = 0
    for seed in range(runs):
        t, y = trial(recipe, n, seed)
        findings = gf.check(t.X, y, t.weights).findings
        own = [finding for finding in findings if finding.kind == kind]
        columns = {column for finding in own for column in finding.columns}
        rows = {row for finding in own for row in finding.rows}
        found += bool(own) and columns >= set(t.columns) and rows >= set(t.rows)
        others += len(findings) > len(own)
    return Rates(found / runs, others / runs)


def runs_in_tests(n):
    """Long data takes minutes at the full 200, and its results hardly vary."""
    return 200 if n <= 1000 else 4


if __name__ == "__main__":
    runs, *sizes = map(int, sys.argv[1:] or [200])
    for name, (kind, recipe) in ({k: (None, v) for k, v in CLEAN.items()} | FAULTS).items():
        results = [rates(kind, recipe, n, runs) for n in sizes or (200, 20_000)]
        cells = [f"{f'{found:.1%}' if kind else ''} | {others:.1%}" for found, others in results]
        print(f"| {kind or 'clean'} | {name} | {' | '.join(cells)} |", flush=True)
