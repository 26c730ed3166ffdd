"""Correct digits in the worst coefficient of each NIST set. Run as: python bench/accuracy.py DATA

DATA is the folder of reference data, which holds nist/.
"""

import json
import sys
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from sklearn.linear_model import LinearRegression
from statsmodels.api import OLS

import gramfit

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from truth import NIST, digits, nist_problem


def estimated(estimator, X, y, intercept):
    model = estimator(fit_intercept=intercept).fit(X, y)
    return [model.intercept_, *model.coef_] if intercept else model.coef_


def main(folder):
    warnings.simplefilter("ignore")
    reference = SimpleNamespace(
        path=folder.joinpath, json=lambda name: json.loads((folder / name).read_text())
    )
    print("| Set | gramfit | scikit-learn | statsmodels |\n|---|---|---|---|")
    for name in NIST:
        X, y, certified = nist_problem(reference, name)
        intercept = certified["intercept"]
        answers = [
            estimated(gramfit.LinearRegression, X, y, intercept),
            estimated(LinearRegression, X, y, intercept),
            OLS(y, np.column_stack([np.ones(len(y)), X]) if intercept else X).fit().params,
        ]
        # The certified values have 15 digits.
        found = [np.clip(digits(each, certified["coefficients"]), 0, 15) + 0.0 for each in answers]
        print(f"| {name.capitalize()} |", " | ".join(f"{each:.1f}" for each in found), "|")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
