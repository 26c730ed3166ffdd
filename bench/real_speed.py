"""Default fits to real tables, beside scikit-learn's. Run as: python bench/real_speed.py [WORD...]

Each table is taken in three forms, none of them scaled. "raw" has its numeric columns. "one-hot"
adds an indicator for every level of its text columns, so that least squares meets a dummy trap.
"quadratic" has every product of two of those columns, less each category's first level.
"""

import json
import re
import statistics
import sys
import warnings
from functools import partial
from importlib import import_module

import numpy as np
import pandas as pd
from sklearn.preprocessing import PolynomialFeatures
from threadpoolctl import threadpool_limits

from harness import in_own_process, seconds, show
from real_tables import load

TABLES = [
    "MASS/Boston",
    "ISLR/Hitters",
    "ISLR/College",
    "ISLR/Wage",
    "ggplot2/diamonds",
    "ggplot2/mpg",
    "AER/CPS1988",
    "AER/CASchools",
    "AER/Fatalities",
    "openintro/ames",
    "gapminder/gapminder",
    "gpa2",
]
MODELS = ["LinearRegression", "Ridge", "RidgeCV", "Lasso"]
MODULES = {"gramfit": "gramfit", "sklearn": "sklearn.linear_model"}


def forms(table):
    raw = table.select_dtypes("number")
    yield "raw", raw
    if raw.shape != table.shape:
        yield "one-hot", pd.get_dummies(table)
    yield (
        "quadratic",
        PolynomialFeatures(include_bias=False).fit_transform(
            pd.get_dummies(table, drop_first=True).astype(float)
        ),
    )


def cases(words):
    for name in TABLES:
        table, y = load(name)
        for form, columns in forms(table):
            X = np.ascontiguousarray(columns, float)
            for model in MODELS:
                title = f"{name}, {form}, {X.shape[0]:,} × {X.shape[1]:,} | {model}"
                if not words or any(re.search(word, title) for word in words):
                    yield title, model, X, y


def estimator(library, model, X, y):
    """The lasso's alpha is a twentieth of that which empties it."""
    make = getattr(import_module(MODULES[library]), model)
    if model == "Lasso":
        return make(np.abs(X.T @ (y - y.mean())).max() / len(y) / 20)
    return make(alphas=(0.1, 1.0, 10.0)) if model == "RidgeCV" else make()


def times(library, words):
    warnings.simplefilter("ignore")
    found = {}
    for title, model, X, y in cases(words):
        fit = partial(estimator(library, model, X, y).fit, X, y)
        found[title] = seconds(fit, budget=0.1)
        if library == "sklearn":  # whose small fits are often quicker on one thread
            with threadpool_limits(1):
                found[title] = min(found[title], seconds(fit, budget=0.1))
    return found


def report(words):
    ours, theirs = (in_own_process("--time", each, *words, timeout=1200) for each in MODULES)
    ratios = {title: theirs[title] / ours[title] for title in ours}
    print("| Table | Model | gramfit | scikit-learn | Ratio |\n|---|---|---|---|---|")
    for title, ratio in ratios.items():
        print(f"| {title} | {show(ours[title])} | {show(theirs[title])} | {ratio:.1f}× |")
    print("\n| Cases | Number | Least | Median |\n|---|---|---|---|")
    for word in [*(f"| {model}$" for model in MODELS), "raw", "one-hot", "quadratic", ""]:
        if some := [ratio for title, ratio in ratios.items() if word in f"{title}$"]:
            cells = word.strip("| $") or "All", len(some), min(some), statistics.median(some)
            print("| {} | {} | {:.1f}× | {:.1f}× |".format(*cells))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--time"]:
        print(json.dumps(times(sys.argv[2], sys.argv[3:])))
    else:
        report(sys.argv[1:])
