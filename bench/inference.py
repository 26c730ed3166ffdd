"""Summaries, intervals, checks and plots. Run as: python bench/inference.py [WORD...]"""

import io
from functools import partial

import numpy as np

import feols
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


def panel(n, p, shuffled=False):
    """Workers seen for ten years, each time in any of a thousand firms; `t` numbers the rows."""
    import pandas as pd

    rng = np.random.default_rng(1)
    X, y = regression(n, p)
    t, firm = np.arange(n), rng.integers(1000, size=n)
    y += rng.standard_normal(1000)[firm] + rng.standard_normal(n // 10)[t // 10]
    ids = {"t": t, "worker": t // 10, "year": t % 10, "firm": firm}
    frame = pd.DataFrame({f"x{j}": X[:, j] for j in range(p)} | {"y": y} | ids)
    return (frame.sample(frac=1, random_state=0, ignore_index=True) if shuffled else frame,)


def gramfit_ols(formula, options, frame):
    import gramfit

    return lambda: gramfit.ols(formula, frame, **options).summary().stderr


def gramfit_arrays(options, frame):
    X, y = frame.filter(like="x").to_numpy(), frame["y"].to_numpy()
    fit = gramfit_fit(X, y)
    ids = {key: frame[options[key]].to_numpy() for key in options.keys() & {"groups", "time"}}
    return lambda: fit().summary(X, y, **options | ids).stderr


def statsmodels_dependent(options, frame):
    """From arrays, with the rows already in the order that it needs."""
    from statsmodels.api import OLS

    groups, lags = options.get("groups"), {"maxlags": options.get("lags")}
    if options["cov"] == "cluster":
        kind, keywords = "cluster", {"groups": frame[groups].to_numpy().squeeze()}
    else:
        frame = frame.sort_values("t")
        kind, keywords = {
            ("HAC", None): ("HAC", lags),
            ("HAC", "worker"): ("hac-panel", lags | {"groups": frame["worker"].to_numpy()}),
            ("DK", None): ("hac-groupsum", lags | {"time": frame["year"].to_numpy()}),
        }[options["cov"], groups]
    X, y = frame.filter(like="x").assign(one=1.0).to_numpy(), frame["y"].to_numpy()
    return lambda: OLS(y, X, hasconst=True).fit("pinv", kind, keywords).bse


def dependence_case(name, n, p, options, target=None, shuffled=False, arrays=False):
    formula = "y ~ " + " + ".join(f"x{j}" for j in range(p))
    cov, groups, time, lags = map(options.get, ("cov", "groups", "time", "lags"))
    if cov == "cluster":
        theirs, in_r = {"vcov": {"CRV1": "+".join(groups)}}, "~" + "+".join(groups)
    else:
        kind = cov.replace("HAC", "NW")
        unit = "worker" if cov == "DK" else groups  # which pyfixest needs even there
        keywords = {"time_id": time, "lag": lags} | ({"panel_id": unit} if unit else {})
        theirs = {"vcov": kind, "vcov_kwargs": keywords}
        in_r = f"{kind}({lags}) ~ {'+'.join(filter(None, (groups, time)))}"
    ours = partial(gramfit_arrays, options) if arrays else partial(gramfit_ols, formula, options)
    return Case(
        f"{name} {n:,} × {p}" + ", shuffled" * shuffled + ", arrays" * arrays,
        partial(panel, n, p, shuffled),
        {"gramfit": ours, "statsmodels": partial(statsmodels_dependent, options)}
        | feols.peers(formula, theirs, in_r),
        target,
    )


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
DEPENDENCES = {
    "two-way clusters": {"cov": "cluster", "groups": ["worker", "firm"]},
    "HAC, one series": {"cov": "HAC", "time": "t", "lags": 4},
    "HAC, panel": {"cov": "HAC", "groups": "worker", "time": "year", "lags": 2},
    "DK": {"cov": "DK", "time": "year", "lags": 2},
}
CASES = [
    summary_case(1_000_000, 50, "nonrobust", 50),
    summary_case(1_000_000, 50, "HC3", 15),
    summary_case(1_000_000, 50, "cluster"),
    summary_case(20_000, 500, "HC3"),
    summary_case(200, 5, "nonrobust"),
    *(
        dependence_case(name, n, p, options, target, **form)
        for n, p, target, form in (
            (1_000_000, 20, 3, {}),
            (1_000_000, 20, 3, {"shuffled": True}),
            (1_000_000, 20, 3, {"arrays": True}),
            (20_000, 3, None, {}),
        )
        for name, options in DEPENDENCES.items()
    ),
    dependence_case("10 clusters", 1_000_000, 20, {"cov": "cluster", "groups": ["year"]}),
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
