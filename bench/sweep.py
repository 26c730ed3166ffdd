"""Every feature on shapes drawn at random. Run as: python bench/sweep.py [PATTERN...]

Each is timed through Python beside its fastest peers; through the command, beside a script that
reads the file with polars and calls a peer; and through C++, beside the same call from Python. The
worst gaps come last. The variable SEED draws other shapes. The cases in C++ need this program:

    c++ -std=c++20 -O3 -Icpp/include bench/sweep.cpp build/cpp/src/libgramfit.a -o build/sweep
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import command_line
import constraints
import effects
import feols
import formulas
import hard
import inference
import many_fits
import robust_subsets
from harness import Case, in_own_process, seconds, show

PROGRAM = Path(__file__).parents[1] / "build" / "sweep"
#: Of each column with the one before. Every feature gets a case at each.
CORRELATIONS = (0, 0.9, 0.9999)
#: Seconds to spend on repeating a call.
BUDGET = 0.1


def shapes(feature, cells, columns, correlations=CORRELATIONS):
    """Yield titles, rows, columns and correlations. Sizes are drawn evenly in the logarithm."""
    rng = np.random.default_rng([int(os.environ.get("SEED", "0")), *feature.encode()])
    edges = np.geomspace(*columns, len(correlations) + 1)
    for k, correlation in zip(rng.permutation(len(correlations)), correlations, strict=True):
        p = round(edges[k] * (edges[k + 1] / edges[k]) ** rng.random())
        n = max(round(cells * 0.2 ** rng.random() / (p + 2), -1), 10 * p)
        yield f"{feature}, {n:,.0f} × {p}, correlation {correlation}", int(n), p, correlation


def arrays(n, p, correlation):
    return hard.regression(n, p, correlation)[:2]


def centred(n, p, correlation):
    X, y = arrays(n, p, correlation)
    return np.asfortranarray(X - X.mean(axis=0)), y - y.mean()


def panel(n, p, correlation, **design):
    (frame,) = effects.panel(n, 1, **design)
    X, y = arrays(n, p, correlation)
    columns = pd.DataFrame(X + frame[["x1"]].to_numpy() / 100, columns=names(p))
    rest = frame.drop(columns="x1").assign(y=frame.y + y, t=np.arange(n))
    return (pd.concat([rest, columns], axis=1),)


def table(n, p, correlation, *grouping):
    frame, columns = many_fits.table(n, p, *grouping)
    X, y = arrays(n, p, correlation)
    return frame.with_columns(**dict(zip(columns, X.T, strict=True)), y=y), columns


def names(p):
    return [f"x{j + 1}" for j in range(p)]


def formula_of(p, rest=""):
    return f"y ~ {' + '.join(names(p))}{rest}"


def like(case, title, data, *peers):
    """Another script's contenders, on other data. Peers known to be slower are left out."""
    kept = {k: v for k, v in case.contenders.items() if k in ("gramfit", *peers)}
    return Case(title, data, kept)


def beside_fereg(title, data, formula, ours, theirs):
    contenders = {
        "gramfit": partial(inference.gramfit_ols, formula, ours),
        "fereg": partial(feols.in_python, "fereg", formula, theirs),
    }
    return Case(title, data, contenders)


CLUSTERED = {"cov": "cluster", "groups": ["worker"]}, {"vcov": {"CRV1": "worker"}}
CLASSICAL = {}, {"vcov": "iid"}
#: The end of the formula, the options of gramfit and of fereg, and the kind of panel.
REGRESSIONS = {
    "summary": ("", CLASSICAL, {}),
    "HC1": ("", ({"cov": "HC1"}, {"vcov": "HC1"}), {}),
    "clusters": ("", CLUSTERED, {"shuffled": True}),
    "HAC": (
        "",
        (
            {"cov": "HAC", "time": "t", "lags": 4},
            {"vcov": "NW", "vcov_kwargs": {"time_id": "t", "lag": 4}},
        ),
        {},
    ),
    "one factor": (" | firm", CLASSICAL, {}),
    "two factors": (" | worker + year", CLUSTERED, {}),
    "three factors": (" | worker + year + firm", CLASSICAL, {"firms": "movers"}),
    "instruments": (" | d ~ z1 + z2", CLASSICAL, {}),
    "instruments and factors": (" | worker + year | d ~ z1 + z2", CLUSTERED, {}),
}


def summaries(X, Y, _):
    return inference.gramfit_summary("HC3", X, Y)


def each_summary(X, Y, _):
    calls = [inference.statsmodels_summary("HC3", "pinv", X, y) for y in Y.T]
    return lambda: [call() for call in calls]


def dask_groups(frame, columns):
    import dask.dataframe as dd

    import gramfit

    lazy = dd.from_pandas(frame.to_pandas(), 8)
    return lambda: gramfit.fit_groups(lazy[columns], lazy.y, lazy.g)


def python_cases():
    for k, (title, n, p, rho) in enumerate(shapes("plain", 4e6, (2, 500))):
        kind = {"correlation": rho, "targets": 6**k}
        case = hard.fit_case("Ridge", n, p, None, hard.DENSE, **kind)
        yield like(case, f"{title}, targets={6**k}", case.data, *hard.DENSE)
    for title, n, p, rho in shapes("formula", 4e6, (3, 60), CORRELATIONS[::2]):
        formula = formulas.YEARS if rho else formulas.WAGES
        case = formulas.case(title, formula, partial(formulas.survey, n // 4, p))
        yield like(
            case,
            f"formula, {n // 4:,} rows, {p} levels" + ", years" * bool(rho),
            case.data,
            "fereg",
        )
    for feature, (rest, options, design) in REGRESSIONS.items():
        for title, n, p, rho in shapes(feature, 4e6, (1, 200)):
            data = partial(panel, n, p, rho, **design)
            yield beside_fereg(title, data, formula_of(p, rest), *options)
    for k, (title, n, p, rho) in enumerate(shapes("HC3", 1e5, (2, 50))):
        data = partial(hard.regression, n, p, rho, 2 * 4**k)
        contenders = {"gramfit": summaries, "statsmodels": each_summary}
        yield Case(f"{title}, targets={2 * 4**k}", data, contenders)
    for title, n, p, rho in shapes("groups", 2e6, (1, 40)):
        count = n // (20 * p)
        data = partial(table, n, p, rho, count, True)
        yield like(many_fits.grouped(n, p, count, True, None), title, data, "polars-ds")
    for title, n, p, rho in shapes("groups in Dask", 1e7, (2, 6), (0,)):
        contenders = {"gramfit": dask_groups, "polars-ds in memory": many_fits.polars_ds_groups}
        yield Case(title, partial(table, n, p, rho, n // 30, True), contenders)
    for title, n, p, rho in shapes("windows", 4e5, (1, 30)):
        case = many_fits.rolling(n, p, None, window=250)
        yield like(case, title, partial(table, n, p, rho), "polars-ds", "polars")
    for title, n, p, rho in shapes("bounds", 4e6, (5, 600)):
        case = Case(title, None, constraints.NON_NEGATIVE)
        yield like(case, title, partial(centred, n, p, rho), "scipy on the Gram factor")
    for title, n, p, rho in shapes("group lasso, in fives", 1e5, (3, 40), CORRELATIONS[:2]):
        data = partial(centred, n, constraints.GROUP * p, rho)
        yield like(constraints.CASES[2], title, data, "adelie on the Gram matrix")
    for title, n, p, rho in shapes("robust", 2e5, (1, 60)):
        yield like(robust_subsets.huber(n, p), title, partial(arrays, n, p, rho), "RLM")
    for title, n, p, rho in shapes("subsets", 1e5, (14, 30)):
        yield like(robust_subsets.subsets(p, rho), title, partial(arrays, n, p, rho), "leaps")
    for title, n, p, rho in shapes("check", 2e6, (2, 200)):
        contenders = {"gramfit": hard.gramfit_check, "statsmodels": hard.statsmodels_influence}
        yield Case(title, partial(hard.regression, n, p, rho), contenders)
    for title, n, p, rho in shapes("streams", 4e6, (2, 500)):
        contenders = {
            "gramfit": partial(hard.in_small_chunks, "gramfit", "Ridge", size=n // 50),
            "sklearn SGD, inexact": partial(
                hard.in_small_chunks, "sklearn.linear_model", "SGDRegressor", size=n // 50
            ),
        }
        yield Case(title, partial(hard.regression, n, p, rho), contenders)


READ = """
import sys, polars
d = (polars.read_csv if sys.argv[1].endswith("csv") else polars.read_parquet)(sys.argv[1])
x = [name for name in d.columns if name.startswith("x")]
"""
FEREG = "import fereg; print(fereg.feols({!r}, d.to_pandas(), vcov={!r}).summary())"
SKLEARN = "from sklearn.linear_model import {0}; print({0}({1}).fit(d[x], d['y']).coef_)"
STATSMODELS = (
    "import statsmodels.api as sm; a = d['y'].to_numpy(), sm.add_constant(d[x].to_numpy())\n"
)


def commands(p):
    """For each feature, the command's options and the end of the peer's script."""
    columns = ["--target", "y", "--features", ",".join(names(p))]

    def formula(rest, vcov, *options):
        text = formula_of(p, rest)
        return ["fit", "--formula", text, *options], FEREG.format(text, vcov)

    return {
        "summary": formula("", "iid"),
        "formula": formula(" + x1*C(year)", "HC1", "--cov", "HC1"),
        "effects": formula(" | worker + year", {"CRV1": "worker"}, "--cluster", "worker"),
        "instruments": formula(" | d ~ z1 + z2", "iid"),
        "groups": (
            ["fit", *columns, "--by", "g"],
            "import polars_ds as s; fit = s.lin_reg(*x, target='y', add_bias=True)\n"
            "d.group_by('g').agg(fit.alias('b')).explode('b').write_csv(sys.stdout.buffer)",
        ),
        "bounds": (
            ["fit", *columns, "--bounds", "0:"],
            SKLEARN.format("LinearRegression", "positive=True"),
        ),
        "robust": (["fit", *columns, "--model", "huber"], STATSMODELS + "sm.RLM(*a).fit().bse"),
        "check": (
            ["check", *columns],
            STATSMODELS + "sm.OLS(*a).fit().get_influence().cooks_distance",
        ),
    }


def written(folder, suffix, n, p, correlation):
    import polars as pl

    frame = pl.from_pandas(panel(n, p, correlation)[0].assign(g=lambda d: d.t % (n // 20)))
    path = Path(folder, f"table.{suffix}")
    getattr(frame, f"write_{suffix}")(path)
    return (path,)


def process(before, after, path):
    """Return a function that gives its own time."""
    return lambda: min(command_line.run_once([*before, path, *after], None)[0] for _ in range(2))


def command_cases(folder):
    for k, feature in enumerate(commands(1)):
        suffix, cells = ("csv", "parquet")[k % 2], {"groups": 1e7, "robust": 5e5}.get(feature, 4e6)
        correlation = CORRELATIONS[k % 3]
        for title, n, p, rho in shapes(f"command, {feature}", cells, (2, 12), (correlation,)):
            (verb, *options), script = commands(p)[feature]
            contenders = {
                "gramfit": partial(process, ["-m", "gramfit", verb], options),
                "polars and a peer": partial(process, ["-c", READ + script], []),
            }
            yield Case(
                f"{title}, {suffix}", partial(written, folder, suffix, n, p, rho), contenders
            )


def calls_of(X, y):
    """The tasks of sweep.cpp, from Python."""
    import gramfit as gf

    p, row = X.shape[1], np.arange(len(y))
    X, groups, x = np.asfortranarray(X), row % 100, names(p)
    frame = pd.DataFrame(X, columns=x).assign(y=y, worker=row // 10, year=row % 10)
    instrumented = f"{formula_of(p - 3)} | {x[-3]} ~ {x[-2]} + {x[-1]}"
    chunks = list(zip(np.split(X, 10), np.split(y, 10), strict=True))
    return {
        "plain": lambda: gf.LinearRegression().fit(X, y),
        "HC1": inference.gramfit_summary("HC1", X, y),
        "effects": lambda: gf.ols(formula_of(p, " | worker + year"), frame),
        "instruments": lambda: gf.ols(instrumented, frame),
        "groups": lambda: gf.fit_groups(X, y, groups),
        "windows": lambda: gf.fit_rolling(X, y, 250),
        "bounds": lambda: gf.LinearRegression(positive=True).fit(X, y),
        "group lasso": lambda: gf.Lasso(0.1, feature_groups=np.arange(p) // 5).fit(X, y),
        "robust": lambda: gf.RobustRegression().fit(X, y),
        "subsets": lambda: gf.BestSubset(6).fit(X, y),
        "streams": lambda: gf.LinearRegression().fit_chunks(chunks, progress=False),
    }


def in_cpp(folder, task, X, y):
    path = Path(folder, "cells")
    np.vstack([X.T, y]).tofile(path)
    return lambda: float(subprocess.check_output([PROGRAM, task, path, *map(str, X.shape)]))


def cpp_cases(folder):
    for k, task in enumerate(calls_of(*arrays(10, 4, 0)) if PROGRAM.exists() else ()):
        for title, n, p, rho in shapes(f"C++, {task}", 1e6, (6, 30), (CORRELATIONS[k % 3],)):
            contenders = {
                "gramfit": partial(in_cpp, folder, task),
                "from Python": lambda X, y, task=task: calls_of(X, y)[task],
            }
            yield Case(title, partial(arrays, n, p, rho), contenders)


def times(side, patterns):
    """Return the seconds of gramfit, or of every peer, in each case."""
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        for case in (*python_cases(), *command_cases(folder), *cpp_cases(folder)):
            if patterns and not any(re.search(each, case.name) for each in patterns):
                continue
            data, found[case.name] = case.data(), {}
            for name, prepare in case.contenders.items():
                if (name == "gramfit") != (side == "gramfit"):
                    continue
                try:
                    call = prepare(*data)
                    time.sleep(0.15)  # for the threads of BLAS to stop spinning
                    own_clock = (
                        case.name.startswith("command") or getattr(prepare, "func", None) is in_cpp
                    )
                    found[case.name][name] = call() if own_clock else seconds(call, BUDGET)
                except (Exception, SystemExit) as error:
                    if side == "gramfit":
                        raise
                    found[case.name][f"{name} failed ({error!s:.60})"] = None
    return found


def report(patterns):
    ours, peers = (in_own_process("--times", side, *patterns) for side in ("gramfit", "peers"))
    if ours is None or peers is None:
        sys.exit(1)
    print("| Case | gramfit | Peers | Ratio |\n|---|---|---|---|")
    gaps = []
    for title, own in ours.items():
        others = ", ".join(k if v is None else f"{k} {show(v)}" for k, v in peers[title].items())
        ratio = min(filter(None, peers[title].values()), default=np.nan) / own["gramfit"]
        print(f"| {title} | {show(own['gramfit'])} | {others} | {ratio:.2f}× |")
        # C++ should be level with Python, and all else twice as fast as its peer.
        wanted = 1 if title.startswith("C++") else 2
        gaps += [(ratio / wanted, f"{ratio:.2f}× for {wanted}×: {title}")] * (ratio < wanted)
    print("\nThe worst gaps:", *(line for _, line in sorted(gaps)[:10]), sep="\n")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--times"]:
        warnings.simplefilter("ignore")
        print(json.dumps(times(sys.argv[2], sys.argv[3:])))
    else:
        report(sys.argv[1:])
