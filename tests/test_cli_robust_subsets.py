"""The command's robust models and subsets."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gramfit as gf
from commands import HOUSES, fitted, in_empty_folder, refusal, succeeds, terms  # noqa: F401


@pytest.mark.parametrize(
    ("options", "model"),
    [
        ("--model huber", gf.RobustRegression()),
        ("--model bisquare --threshold 3", gf.RobustRegression("bisquare", 3)),
        ("--model subset --max-features 1 --method forward", gf.BestSubset(1, "forward")),
        ("--model subset --criterion cv --folds 3", gf.BestSubset(criterion="cv", cv=3)),
    ],
)
def test_the_command_fits_what_python_does(options, model):
    frame = pd.read_csv(HOUSES)
    model.fit(frame.drop(columns="price"), frame.price)
    document = fitted(HOUSES, *options.split(), "--save", "model.json", target="price")
    assert_allclose(terms(document), [model.intercept_, *model.coef_])
    assert str(model.summary()) in succeeds("fit", HOUSES, "--target", "price", *options.split())
    assert_allclose(gf.load("model.json").coef_, model.coef_)
    assert "least squares" in refusal("predict", "model.json", HOUSES, "--interval", "prediction")


@pytest.mark.parametrize(
    "options",
    [
        "--threshold 2",
        "--model huber --alpha 1",
        "--model huber --cov HC3",
        "--model huber --by district",
        "--model huber --criterion aic",
        "--model subset --folds 3",
        "--model subset --method all",
    ],
)
def test_options_that_do_not_apply_are_refused(options):
    assert options.split()[-2] in refusal("fit", HOUSES, "--target", "price", *options.split())
