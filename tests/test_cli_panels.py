"""Fixed effects and instruments through the command."""

import json

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import gramfit as gf
from commands import gramfit, in_empty_folder, refusal, succeeds  # noqa: F401

FORMULA = "y ~ x1 + x2 | worker + state^year | d ~ z1 + z2"


def test_the_command_fits_saves_and_predicts_as_python_does(reference):
    path = reference.path("panel/panel.csv")
    frame = pd.read_csv(path)
    model = gf.ols(FORMULA, frame, cov="cluster", groups="state")
    fit, summary = ("fit", path, "--formula", FORMULA, "--cluster", "state"), model.summary()

    status, out, err = gramfit(*fit, "--json", "--save", "model.json")
    assert (status, "--no-effects" in err) == (0, True)
    document = json.loads(out)
    assert_allclose([term["stderr"] for term in document["terms"]], summary.stderr, 1e-9)
    assert_allclose(document["first_stage_f"]["d"], summary.first_stage["d"].f, 1e-9)
    assert document["absorbed"] == summary.absorbed
    predicted = np.array(succeeds("predict", "model.json", path).split()[1:], float)
    assert_allclose(predicted, model.predict(frame), atol=1e-8)

    succeeds(*fit, "--save", "model.json", "--no-effects")
    assert "--no-effects" in refusal("predict", "model.json", path)


def test_effects_alone_and_crossed_clusters(reference):
    path = reference.path("panel/panel.csv")
    frame = pd.read_csv(path)
    summary = gf.ols("y ~ x1 | worker", frame, cov="cluster", groups="state^year").summary()
    out = succeeds("fit", path, "--formula", "y ~ x1 | worker", "--cluster", "state^year", "--json")
    assert_allclose([term["stderr"] for term in json.loads(out)["terms"]], summary.stderr, 1e-9)

    alone = "y ~ 1 | worker + year"
    out = succeeds("fit", path, "--formula", alone, "--save", "model.json", "--effects", "--json")
    assert json.loads(out)["terms"] == []
    predicted = np.array(succeeds("predict", "model.json", path).split()[1:], float)
    assert_allclose(predicted, gf.ols(alone, frame).predict(frame), atol=1e-8)


def test_ids_in_two_spellings_are_refused_unless_vouched_for(reference):
    frame = pd.read_csv(reference.path("panel/panel.csv")).rename(columns=str.upper)
    frame["STATE"] = [f"s{each}" for each in frame["STATE"]]
    frame.to_csv("clean.csv", index=False)
    frame.loc[:1, "STATE"] = frame.loc[0, "STATE"].upper()
    frame.to_csv("mixed.csv", index=False)
    options = ("--formula", "y ~ x1 | state", "--json")
    clean = json.loads(succeeds("fit", "clean.csv", *options))
    assert list(clean["coefficients"]) == ["x1"]
    frame.assign(STATE=None).to_csv("empty.csv", index=False)
    assert "Pass --missing drop" in refusal("fit", "empty.csv", *options)
    assert "one id in two spellings" in refusal("fit", "mixed.csv", *options)
    apart = json.loads(succeeds("fit", "mixed.csv", *options, "--categorical", "state"))
    assert apart["absorbed"]["state"] == clean["absorbed"]["state"] + 1
