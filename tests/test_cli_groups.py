"""`gramfit fit --by`."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gramfit as gf
from commands import HOUSES, gramfit, in_empty_folder, refusal, saved, succeeds  # noqa: F401
from gramfit.cli import fitting


def by(file, keys, *more, target="y"):
    return succeeds("fit", file, "--target", target, "--by", keys, *more)


def test_a_row_for_each_group():
    houses = pd.read_csv(HOUSES)
    X = houses.drop(columns=["price", "district"])
    for options, model in (((), None), (("--model", "lasso", "--alpha", 2), gf.Lasso(2))):
        expected = gf.fit_groups(X, houses["price"], houses["district"], None, model, not model)
        table = pd.read_csv(io.StringIO(by(HOUSES, "district", *options, target="price")))
        pd.testing.assert_frame_equal(table, expected.to_frame().reset_index(), rtol=1e-9)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_groups_span_the_chunks_of_a_stream(suffix, monkeypatch, rng):
    n = 300_000
    frame = pd.DataFrame({"id": rng.integers(0, 400, n), "x": rng.normal(size=n) + 1e8})
    frame["side"] = rng.choice(["b", "a"], n)
    frame["w"], frame["y"] = rng.random(n), frame["x"] * frame["id"] / 7 + rng.normal(size=n)
    getattr(frame, f"to_{suffix}")(f"data.{suffix}", index=False)
    monkeypatch.setattr(fitting, "MOST_CELLS_IN_MEMORY", 1)
    rows = json.loads(by(f"data.{suffix}", "id,side", "--weights", "w", "--json"))
    fits = gf.fit_groups(frame[["x"]], frame["y"], frame[["id", "side"]], frame["w"], stderr=True)
    assert [(int(row["id"]), row["side"]) for row in rows] == fits.keys.tolist()
    assert_allclose([row["x"] for row in rows], fits.coef[:, 0], rtol=1e-9)
    assert_allclose([row["x_stderr"] for row in rows], fits.stderr[:, 1], rtol=1e-9)


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    "formula", ["log(y) ~ x * side + I(x^2)", "y ~ 0 + x + C(k)", "y ~ .", "y ~ . - id - k"]
)
def test_a_formula_is_fitted_to_each_group(formula, streamed, monkeypatch, rng):
    n = 300_000 if streamed else 300
    frame = pd.DataFrame({"id": rng.integers(0, 3, n), "x": rng.normal(size=n)})
    frame["side"], frame["k"] = rng.choice(["b", "a"], n), rng.integers(0, 3, n)
    frame["w"], frame["y"] = rng.random(n), np.exp(frame["x"] * frame["id"] / 7 + rng.random(n))
    frame.loc[7, "x"] = np.nan
    frame.to_parquet("data.parquet")
    if streamed:
        monkeypatch.setattr(fitting, "MOST_CELLS_IN_MEMORY", 1)
    options = "--by", "id", "--weights", "w", "--missing", "drop", "--json"
    rows = json.loads(succeeds("fit", "data.parquet", "--formula", formula, *options))
    for row, (_, part) in zip(rows, frame.dropna().groupby("id"), strict=True):
        alone = gf.ols(formula.replace(" - id", ""), part.drop(columns="id"), weights="w").summary()
        assert list(row)[1 : 1 + len(alone.names)] == list(alone.names)
        assert_allclose([row[name] for name in alone.names], alone.coef, rtol=1e-9)
        assert_allclose([row[f"{name}_stderr"] for name in alone.names], alone.stderr, rtol=1e-9)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ scale(x)", "learns from the rows"),
        ("y ~ x | k", "no fixed effects"),
        ("y ~ 1", "besides the intercept"),
        ("y ~ x + g", "is in --by"),
        ("y ~ log(x)", "row 3"),
    ],
)
def test_formulas_that_are_refused(formula, message):
    file = saved("g,k,x,y\na,1,1,3\na,2,2,5\na,1,-1,4\n")
    assert message in refusal("fit", file, "--formula", formula, "--by", "g")


def test_keys_stay_text_and_small_groups_are_empty():
    lines = ["g,x,y", "=1+1,1,3", "=1+1,2,5", '"a,\x1b",1,1', "-4,1,1", ",5,5"]
    file = saved("\n".join(lines))
    assert "row 5, column 'g'" in refusal("fit", file, "--target", "y", "--by", "g")
    status, out, err = gramfit("fit", file, "--target", "y", "--by", "g", "--missing", "drop")
    assert status == 0
    assert out.splitlines()[1:] == ["-4,,,,,,1", "'=1+1,1.0,2.0,,,1.0,2", '"a,\\x1b",,,,,,1']
    assert "2 of 3 groups" in err


def test_keys_are_not_limited_as_levels_are():
    ids = np.repeat(np.arange(120_000), 2)
    pd.DataFrame({"g": ids, "x": [1, 2] * 120_000, "y": 1}).to_csv("data.csv", index=False)
    assert by("data.csv", "g").splitlines()[-1].startswith("119999,1.0,0.0,")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--by", "price"), "is in --by"),
        (("--by", "district", "--features", "district,age"), "is in --by"),
        (("--by", "district", "--model", "ridge"), "Pass --alpha"),
        (("--by", "district", "--save", "model.json"), "--save"),
        (("--by", "district", "--cov", "HC1"), "--cov"),
        (("--by", "distrct"), "district"),
    ],
)
def test_refusals(options, message):
    assert message in refusal("fit", HOUSES, "--target", "price", *options)
