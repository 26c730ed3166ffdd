"""The command's formulas, covariances and kept columns."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pytest

import gramfit as gf
from commands import (
    gramfit,
    in_empty_folder,  # noqa: F401
    refusal,
    saved,
    succeeds,
    terms,
)
from gramfit.cli import fitting


@pytest.fixture
def data(rng):
    n = 300
    frame = pd.DataFrame(rng.uniform(1, 3, (n, 4)), columns=["a", "my b", "w", "y"])
    frame["g"], frame["k"] = rng.choice(list("xyz"), n), rng.integers(8, 12, n)
    frame["unit"], frame["t"] = [f"u{i // 12}" for i in range(n)], np.arange(n) % 12
    frame["day"] = (pd.Timestamp("2020-01-25") + pd.to_timedelta(frame.t, "D")).dt.date
    frame = frame.sample(frac=1, random_state=0, ignore_index=True)
    frame.to_csv("data.csv", index=False)
    frame.to_parquet("data.parquet")
    return frame


def fit(*arguments):
    return json.loads(succeeds("fit", *arguments, "--json"))


@pytest.mark.parametrize("file", ["data.csv", "data.parquet"])
@pytest.mark.parametrize(
    "formula",
    [
        "log(y) ~ a*g + ns(`my b`, 3) + C(k, ref=9)",
        "y ~ k + I(g == 'x'):a + a:C(t) + w",
        "I(g == 'x') ~ a - 1",
    ],
)
def test_a_formula_is_fitted_saved_and_applied(data, file, formula):
    document = fit(file, "--formula", formula, "--weights", "w", "--save", "m.json")
    truth = gf.ols(formula, data, "w")
    assert list(document["coefficients"]) == truth.coef_names_.tolist()
    assert terms(document) == pytest.approx([truth.intercept_, *truth.coef_], rel=1e-9)
    assert document["target"] == formula.split(" ~")[0]
    truth.save("python.json")
    for model in ("m.json", "python.json"):
        written = pd.read_csv(io.StringIO(succeeds("predict", model, file)))
        assert written.prediction.tolist() == pytest.approx(truth.predict(data), rel=1e-9)


def test_a_large_file_is_streamed_unless_a_term_learns(data, monkeypatch):
    monkeypatch.setattr(fitting, "MOST_CELLS_IN_MEMORY", 1)
    data.to_csv("more.csv", index=False)
    for formula in ("y ~ a*g + g:C(k)", "y ~ scale(a)*g"):
        truth = gf.ols(formula, pd.concat([data, data]))
        document = fit("data.csv", "more.csv", "--formula", formula)
        assert terms(document) == pytest.approx([truth.intercept_, *truth.coef_], rel=1e-9)


@pytest.mark.parametrize("file", ["data.csv", "data.parquet"])
@pytest.mark.parametrize(
    ("options", "python"),
    [
        ("--cov HC3", {"cov": "HC3"}),
        ("--cluster unit", {"cov": "cluster", "groups": "unit"}),
        ("--cluster unit,t", {"cov": "cluster", "groups": ["unit", "t"]}),
        ("--cov HAC --lags 3", {"cov": "HAC", "lags": 3}),
        ("--cov HAC --cluster unit --time day", {"cov": "HAC", "groups": "unit", "time": "t"}),
        ("--cov DK --time t --lags 2", {"cov": "DK", "time": "t", "lags": 2}),
    ],
)
def test_covariances_are_those_of_python(data, file, options, python):
    truth = gf.ols("y ~ a + `my b`", data, **python).summary().stderr
    for model in (["--formula", "y ~ a + `my b`"], ["--target", "y", "--features", "a,my b"]):
        document = fit(file, *model, *options.split(), "--save", "m.json")
        assert [term["stderr"] for term in document["terms"]] == pytest.approx(truth, rel=1e-9)
        assert gf.load("m.json").summary().stderr == pytest.approx(truth, rel=1e-9)


def test_columns_of_groups_are_features_only_if_named(data):
    for model in (["--formula", "y ~ ."], ["--target", "y"]):
        document = fit("data.csv", *model, "--exclude", "day,g,k", "--cluster", "unit,t")
        assert list(document["coefficients"]) == ["a", "my b", "w"]
    assert len(terms(fit("data.csv", "--formula", "y ~ a + unit", "--cluster", "unit"))) == 26


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--formula", "y ~ a +* g"], "(character 8 of the formula, at '* g')"),
        (["--formula", "y ~ units"], "Did you mean 'unit'?"),
        (["--formula", "y ~ log(a - 1.5)"], "column 'log(a - 1.5)'"),
        (["--formula", "y ~ a", "--target", "y"], "takes the place of"),
        ([], "--formula"),
        (["--target", "y", "--cov", "cluster"], "--cov cluster and --cluster go together"),
        (["--target", "y", "--lags", "2"], "--lags is for"),
        (["--target", "y", "--cov", "HC1", "--model", "ridge"], "need --model ols"),
    ],
)
def test_bad_options_are_explained(data, options, message):
    assert message in refusal("fit", "data.csv", *options)


def test_a_value_without_a_logarithm_is_found_by_its_row():
    name = saved("x,y\n1,1\n2,3\n0,2\n")
    assert "at row 3, column 'log(x)'" in refusal("fit", name, "--formula", "y ~ log(x)")


def test_kept_columns_come_as_they_were_written():
    succeeds("fit", saved("x,y\n1,2\n2,4\n3,6\n"), "--target", "y", "--save", "m.json")
    name = saved('id,note,x\n007,"a, ""b""",1.50\nNA,,-2\n9,=1+1,3\n')
    status, out, err = gramfit("predict", "m.json", name, "--keep", "id,note", "--keep", "x")
    assert status == 0
    assert list(csv.reader(io.StringIO(out))) == [
        ["id", "note", "x", "prediction"],
        ["007", 'a, "b"', "1.50", "3"],
        ["NA", "", "-2", "-4"],
        ["9", "'=1+1", "3", "6"],
    ]
    assert "1 kept cell" in err


def test_check_takes_a_formula(data):
    data.assign(y=np.exp(data.a**2 + data.w / 5)).to_csv("data.csv", index=False)
    report = json.loads(succeeds("check", "data.csv", "--formula", "log(y) ~ a + g", "--json"))
    assert report["findings"][0]["advice"] == "Add I(a**2) to --formula."


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    "formula", ["y ~ . - id - day - gaps", "y ~ a + gaps - gaps", "y ~ w", "y ~ 1"]
)
def test_columns_that_a_formula_does_not_use_are_not_read(data, monkeypatch, formula, streamed):
    data = data[["a", "w", "y", "day"]].assign(id=[f"r{i}" for i in range(300)], gaps=np.nan)
    data.to_csv("data.csv", index=False)
    if streamed:
        monkeypatch.setattr(fitting, "MOST_CELLS_IN_MEMORY", 0)
    document, truth = (
        fit("data.csv", "--formula", formula, "--weights", "w"),
        gf.ols(formula, data, "w"),
    )
    assert [each["coef"] for each in document["terms"]] == pytest.approx(
        truth.summary().coef, 1e-10
    )


@pytest.mark.parametrize("formula", ["y ~ .^2", "y ~ .*g", "y ~ .^2 - a - w:g", "y ~ a:. - a"])
def test_a_dot_can_be_crossed(data, formula):
    data = data[["a", "w", "g", "y"]]
    data.to_csv("data.csv", index=False)
    found = fit("data.csv", "--formula", formula)["coefficients"]
    truth = gf.ols(formula, data)
    assert found == pytest.approx(dict(zip(truth.coef_names_, truth.coef_, strict=True)), 1e-9)


def test_a_column_to_take_out_must_exist(data):
    assert "no column 'nothing'" in refusal("fit", "data.csv", "--formula", "y ~ a - nothing")


def test_the_null_model_has_nothing_to_check_or_to_read(data):
    fit("data.csv", "--formula", "y ~ 1", "--save", "m.json")
    assert f"predicts {data.y.mean():.12f}"[:16] in refusal("predict", "m.json", "data.csv")
    assert "besides the intercept" in refusal("check", "data.csv", "--formula", "y ~ 1")
