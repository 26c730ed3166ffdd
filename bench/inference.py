"""Summaries, intervals, checks and plots. Run as: python bench/inference.py [WORD...]"""

import io
from functools import partial

import numpy as np

from harness import Case, main


def regression(n, p, fault=None):
    rng = np.random.default_rng(0)
    X, noise = rng.standard_normal((n, p)), rng.standard_normal(n)
    if fault == "skewed columns":
        X = np.exp(X)
    if fault == "heavy tails":
        noise = rng.standard_t(3, n)
    if fault == "every fault":
        X[:, 1] = X[:, 0] + 0.1 * X[:, 1]
        noise = (rng.exponential(size=n) - 1) * np.exp(X[:, 2] / 2) + X[:, 3] ** 2
        X[:, 4] *= 1000
    if fault in ("outliers", "every fault"):
        noise[rng.choice(n, 10)] += 100
    return X, X @ rng.standard_normal(p) + 1 + noise


def gramfit_fit(X, y):
    import gramfit

    return lambda: gramfit.LinearRegression().fit(X, y)


def gramfit_summary(cov, X, y):
    fit, groups = gramfit_fit(X, y), np.arange(len(y)) % 1000 if cov == "cluster" else None
    data = () if cov == "nonrobust" else (X, y)
    return lambda: fit().summary(*data, cov=cov, groups=groups)


def statsmodels_summary(cov, method, X, y):
    """Only the figures that gramfit's summary has. Neither side sets them as text."""
    from statsmodels.api import OLS

    with_ones = np.column_stack([np.ones(len(y)), X])
    options = {"groups": np.arange(len(y)) % 1000} if cov == "cluster" else None

    def summarise():
        fit = OLS(y, with_ones, hasconst=True).fit(method, cov, options, use_t=True)
        return fit.pvalues, fit.conf_int(), fit.rsquared_adj, fit.fvalue, fit.aic

    return summarise


def gramfit_interval(X, y):
    model = gramfit_fit(X, y)()
    return lambda: model.predict_interval(X)


def statsmodels_interval(X, y):
    from statsmodels.api import OLS

    with_ones = np.column_stack([np.ones(len(y)), X])
    fit = OLS(y, with_ones, hasconst=True).fit()
    return lambda: fit.get_prediction(with_ones).conf_int(obs=True)


def gramfit_check(X, y):
    import gramfit

    return lambda: gramfit.check(X, y)


def twenty_fits(X, y):
    fit = gramfit_fit(X, y)
    return lambda: [fit() for _ in range(20)]


def gramfit_plot(X, y):
    from matplotlib.figure import Figure

    import gramfit

    model = gramfit_fit(X, y)()
    return lambda: gramfit.plot.fit(model, X, y, Figure().subplots()).figure.savefig(io.BytesIO())


def matplotlib_points(X, y):
    from matplotlib.figure import Figure

    return lambda: Figure().subplots().plot(X[:, 0], y, ".")[0].figure.savefig(io.BytesIO())


def summary_case(n, p, cov, target=None):
    peers = {
        f"statsmodels {method}": partial(statsmodels_summary, cov, method)
        for method in ("pinv", "qr")
    }
    return Case(
        f"fit and summary {n:,} × {p:,}" + f", {cov}" * (cov != "nonrobust"),
        partial(regression, n, p),
        {"gramfit": partial(gramfit_summary, cov), **peers},
        target,
    )


def check_case(n, p, fault=None, target=None):
    return Case(
        f"check {n:,} × {p:,}, {fault or 'clean'}",
        partial(regression, n, p, fault),
        {"gramfit": gramfit_check, "20 fits": twenty_fits},
        target,
    )


FAULTS = (None, "outliers", "skewed columns", "heavy tails", "every fault")
CASES = [
    summary_case(1_000_000, 50, "nonrobust", 50),
    summary_case(1_000_000, 50, "HC3", 15),
    summary_case(1_000_000, 50, "cluster"),
    summary_case(20_000, 500, "HC3"),
    summary_case(200, 5, "nonrobust"),
    Case(
        "intervals 1,000,000 × 50",
        partial(regression, 1_000_000, 50),
        {"gramfit": gramfit_interval, "statsmodels": statsmodels_interval},
    ),
    *(check_case(1_000_000, 50, fault, 1) for fault in FAULTS),
    check_case(10_000_000, 5),
    check_case(20_000, 500),
    check_case(200, 5),
    Case(
        "plot 1,000,000 rows",
        partial(regression, 1_000_000, 1),
        {"gramfit": gramfit_plot, "matplotlib points": matplotlib_points},
    ),
]

if __name__ == "__main__":
    main(CASES)
