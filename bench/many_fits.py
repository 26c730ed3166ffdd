"""Groups and windows, from a polars frame. Run as: python bench/many_fits.py [WORD...]"""

from functools import partial

import numpy as np

from harness import Case, main


def table(n, p, groups=1, scattered=False, correlation=0):
    """`correlation` is that of each column with the one before."""
    import polars as pl

    rng = np.random.default_rng(0)
    X = rng.normal(size=(p, n))
    for j in range(1, p if correlation else 0):
        X[j] = correlation * X[j - 1] + np.sqrt(1 - correlation**2) * X[j]
    y = rng.normal(size=p) @ X + 1 + rng.normal(size=n)
    keys = rng.integers(0, groups, n) if scattered else np.arange(n) * groups // n
    names = [f"x{j}" for j in range(p)]
    return pl.DataFrame(dict(zip(names, X, strict=True)) | {"y": y, "g": keys}), names


def gramfit_groups(frame, names):
    import gramfit

    return lambda: gramfit.fit_groups(frame[names], frame["y"], frame["g"])


def polars_ds_groups(frame, names):
    import polars_ds as pds

    fit = pds.lin_reg(*names, target="y", add_bias=True, solver="cholesky", null_policy="ignore")
    return lambda: frame.group_by("g").agg(fit)


def least_squares():
    import polars as pl
    import polars_ols  # noqa: F401

    return pl.col("y").least_squares


COEFFICIENTS = {"add_intercept": True, "mode": "coefficients"}


def polars_ols_groups(frame, names):
    fit = least_squares().ols(*names, solve_method="chol", null_policy="ignore", **COEFFICIENTS)
    return lambda: frame.group_by("g").agg(fit)


def grouped(n, p, groups, scattered, target):
    name = f"{n:,} × {p} in {groups:,} {'scattered' if scattered else 'sorted'} groups"
    contenders = {
        "gramfit": gramfit_groups,
        "polars-ds": polars_ds_groups,
        "polars-ols": polars_ols_groups,
    }
    return Case(name, partial(table, n, p, groups, scattered), contenders, target)


def gramfit_windows(window, half_life, units, frame, names):
    import gramfit

    return lambda: gramfit.fit_rolling(
        frame[names],
        frame["y"],
        window,
        half_life=half_life,
        groups=frame["g"] if units > 1 else None,
    )


def within_units(units, frame, *fits):
    return lambda: frame.select(fit.over("g") if units > 1 else fit for fit in fits)


def polars_ds_windows(window, half_life, units, frame, names):
    import polars_ds as pds

    model = {"target": "y", "add_bias": True}
    if window:
        fit = pds.rolling_lin_reg(*names, window_size=window, **model)
    else:
        fit = pds.recursive_lin_reg(*names, start_with=len(names) + 2, **model)
    return within_units(units, frame, fit)


def polars_ols_windows(window, half_life, units, frame, names):
    if window:
        rows = {"window_size": window, "min_periods": window}
        fit = least_squares().rolling_ols(*names, null_policy="drop", **rows, **COEFFICIENTS)
    else:
        fit = least_squares().rls(*names, half_life=half_life, **COEFFICIENTS)
    return within_units(units, frame, fit)


def polars_windows(window, half_life, units, frame, names):
    import polars as pl

    x, y = pl.col(names[0]), pl.col("y")
    if window:
        slope = pl.rolling_cov(x, y, window_size=window) / x.rolling_var(window)
    else:
        count = pl.int_range(1, pl.len() + 1)

        def mean(values):
            return values.ewm_mean(half_life=half_life) if half_life else values.cum_sum() / count

        slope = (mean(x * y) - mean(x) * mean(y)) / (mean(x * x) - mean(x) ** 2)
    return within_units(units, frame, slope)  # with no intercept, R² or forecast


def rolling(n, p, target, window=None, half_life=None, units=1):
    kind = f"rolling {window:,} rows" if window else "half-life" if half_life else "expanding"
    name = f"{kind}, {n:,} × {p}" + f" in {units} units" * (units > 1)
    calls = {"gramfit": gramfit_windows, "polars-ols": polars_ols_windows}
    calls |= {} if half_life else {"polars-ds": polars_ds_windows}  # which needs a window too
    calls |= {"polars": polars_windows} if p == 1 else {}
    contenders = {who: partial(call, window, half_life, units) for who, call in calls.items()}
    return Case(name, partial(table, n, p, units), contenders, target)


def collinear(case, correlation):
    name = f"{case.name}, correlation {correlation}"
    return Case(name, partial(case.data, correlation=correlation), case.contenders, case.target)


def long_window(n, p, window):
    contenders = {
        "gramfit": partial(gramfit_windows, window, None, 1),
        "gramfit with 250 rows": partial(gramfit_windows, 250, None, 1),
    }
    return Case(f"long window of {window:,} rows, {n:,} × {p}", partial(table, n, p), contenders)


CASES = [
    grouped(2_000_000, 5, 50_000, True, 10),
    grouped(2_000_000, 5, 5000, False, 5),
    grouped(1_000_000, 20, 100, True, 3),
    grouped(500, 5, 10, True, 1),
    rolling(2_000_000, 1, 2, window=250, units=500),
    rolling(1_000_000, 5, 10, window=250),
    rolling(100_000, 25, 2, window=500),
    *(rolling(500, p, 1, window=60) for p in (1, 5)),
    *(
        rolling(n, p, 1, half_life=half_life)
        for half_life in (None, 100)
        for n, p in ((1_000_000, 1), (1_000_000, 5), (500, 1), (500, 5))
    ),
    collinear(rolling(100_000, 25, 2, window=250), 0.9999),
    collinear(rolling(1_000_000, 5, 5, window=250), 0.999999),
    collinear(grouped(1_000_000, 5, 10_000, True, 2), 0.999999),
    long_window(1_000_000, 5, 100_000),
]

if __name__ == "__main__":
    main(CASES)
