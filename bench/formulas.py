"""A formula's fit and summary. Run as: python bench/formulas.py [WORD...]"""

import shutil
from functools import partial

import numpy as np
import pandas as pd

import feols
from harness import Case, main

WAGES = "log(wage) ~ educ*industry + exper + I(exper**2) + log(hours)"
#: A year and its square are nearly collinear, which takes extended precision.
YEARS = "log(wage) ~ educ*industry + year + I(year**2) + log(hours)"


def survey(n, levels, as_text=False):
    rng = np.random.default_rng(0)
    codes = rng.integers(0, levels, n)
    frame = pd.DataFrame(
        {
            "educ": rng.integers(8, 20, n),
            "exper": rng.uniform(0, 40, n),
            "year": rng.uniform(1990, 2020, n),
            "hours": rng.lognormal(3.5, 0.3, n),
            "industry": pd.Categorical.from_codes(codes, [f"i{k:03}" for k in range(levels)]),
        }
    )
    frame["wage"] = np.exp(0.1 * frame.educ + 0.01 * codes + rng.normal(size=n))
    return [frame.astype({"industry": str}) if as_text else frame]


def gramfit_ols(formula, frame):
    import gramfit

    return lambda: gramfit.ols(formula, frame).summary()


def statsmodels_ols(formula, frame):
    """The fit alone, without its summary."""
    from statsmodels.formula.api import ols

    return lambda: ols(formula.replace("log(", "np.log("), frame).fit()


def fixest(formula, frame):
    coded = frame.assign(industry=pd.factorize(frame.industry)[0])
    return feols.fixest(
        formula.replace("educ*industry", "educ + i(industry) + i(industry, educ, 0)"),
        "'iid'",
        coded,
    )


def case(name, formula, data, target=None):
    peers = {
        n: partial(feols.in_python, n, formula, {"vcov": "iid"}) for n in ("fereg", "pyfixest")
    }
    peers |= {"fixest": partial(fixest, formula)} if shutil.which("Rscript") else {}
    return Case(name, data, {"gramfit": partial(gramfit_ols, formula), **peers}, target)


CASES = [
    case("1,000,000 rows, 14 levels", WAGES, partial(survey, 10**6, 14), 3),
    case("1,000,000 rows, 14 levels as text", WAGES, partial(survey, 10**6, 14, True), 3),
    case("1,000,000 rows, a year squared", YEARS, partial(survey, 10**6, 14), 3),
    case("200,000 rows, 100 levels", WAGES, partial(survey, 200_000, 100)),
    Case(
        "200 rows, 4 levels",
        partial(survey, 200, 4, True),
        {"gramfit": partial(gramfit_ols, WAGES), "statsmodels": partial(statsmodels_ols, WAGES)},
        5,
    ),
]

if __name__ == "__main__":
    main(CASES)
