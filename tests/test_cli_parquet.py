"""Parquet gives the command the fit that Python gives for the frame that was written."""

import datetime
import decimal
import sys

import numpy as np
import pytest

import gramfit as gf
from commands import (
    EXACT,
    A,
    B,
    Y,
    fitted,
    gramfit,
    in_empty_folder,  # noqa: F401
    refusal,
    saved,
    succeeds,
    table,
    terms,
)

pd = pytest.importorskip("pandas")

SIZES = ["small", "large", "medium", "large", "small", "medium"]


def parquet(**columns):
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.table(columns), "data.parquet", row_group_size=4)
    return "data.parquet"


def test_parquet_keeps_numbers_that_are_categories():
    import pyarrow

    name = parquet(a=pyarrow.array([2, 2, 9, 9, 10, 10]).dictionary_encode(), y=Y)
    assert fitted(name)["coefficients"] == pytest.approx({"a[9]": 1.5, "a[10]": 4.5})


def test_parquet(monkeypatch):
    name = parquet(a=list(map(decimal.Decimal, A)), b=np.int8(B), y=np.float32(Y))
    assert terms(fitted(name)) == pytest.approx(EXACT, rel=1e-12)
    with open(name) as file:
        monkeypatch.setattr(sys, "stdin", file)
        assert terms(fitted("-")) == pytest.approx(EXACT, rel=1e-12)


@pytest.mark.parametrize(
    ("a", "cause"),
    [
        ([*A[:5], None], "row 6, column 'a': the value is missing"),
        ([*A[:5], np.inf], "row 6, column 'a': 'inf' is infinite"),
        ([*"12121", "?"], "numbers as text, and also '?'"),
        (["2020-01-01", "2020-01-02"] * 3, "holds dates as text"),
        ([datetime.date(2020, 1, day) for day in A], "dates or times"),
        ([datetime.timedelta(day) for day in A], "dates or times"),
        ([[1]] * 6, "column 'a' of data.parquet holds BIGINT[]"),
    ],
)
def test_parquet_names_the_cause(a, cause):
    assert cause in refusal("fit", parquet(a=a, y=Y), "--target", "y")


def test_float32_columns_are_collinear_to_their_own_precision(rng):
    frame = pd.DataFrame(rng.normal(size=(200, 2)), columns=["a", "b"], dtype="f4")
    frame["c"] = frame.a + frame.b
    y = frame.a + 2 * frame.b + rng.normal(size=200)
    frame.assign(y=y).to_parquet("data.parquet")
    with pytest.warns(gf.CollinearityWarning):
        expected = gf.LinearRegression().fit(frame, y).coef_
    assert np.abs(expected).max() < 3
    assert terms(fitted("data.parquet"))[1:] == pytest.approx(expected, rel=1e-9)
    assert "are collinear" in gramfit("fit", "data.parquet", "--target", "y").err


@pytest.mark.parametrize(
    ("dtype", "marker"), [("f4", "-999.9"), ("f8", "-999.9"), ("f4", "inf"), ("i8", "-999")]
)
def test_a_marker_matches_in_the_columns_own_type(dtype, marker):
    name = parquet(a=np.array([*A[:5], float(marker)]).astype(dtype), y=Y)
    document = fitted(name, "--na", marker, "--missing", "drop")
    assert [*terms(document), document["n_dropped"]] == pytest.approx([3 / 5, 4 / 5, 1])


@pytest.mark.parametrize("ordered", [True, False])
def test_a_pandas_category_keeps_its_baseline(ordered):
    sizes = pd.Categorical(SIZES, ["tiny", "small", "medium", "large"], ordered)
    pd.DataFrame({"g": sizes, "y": Y}).to_parquet("data.parquet", row_group_size=2)
    document = fitted("data.parquet")
    assert list(document["coefficients"]) == ["g[medium]", "g[large]"]
    assert terms(document) == pytest.approx([2.5, 3, 1.5])


@pytest.mark.parametrize("kind", ["enum", "categorical", "digits"])
def test_polars_levels_are_in_pythons_order(kind):
    pl = pytest.importorskip("polars")
    column = {
        "enum": pl.Series(SIZES, dtype=pl.Enum(["small", "medium", "large"])),
        "categorical": pl.Series(SIZES, dtype=pl.Categorical),
        "digits": pl.Series(["2", "10", "9"] * 2),
    }[kind]
    pl.DataFrame({"g": column, "y": Y}).write_parquet("data.parquet")
    model = gf.LinearRegression().fit(pl.DataFrame({"g": column}), Y)
    expected = dict(zip(model.coef_names_, model.coef_, strict=True))
    assert fitted("data.parquet")["coefficients"] == pytest.approx(expected)


@pytest.mark.parametrize("names", [[None], ["b"], ["b", None]])
def test_a_stored_index_is_no_predictor(names):
    index = pd.MultiIndex.from_arrays([B] * len(names), names=names)
    pd.DataFrame({"a": A, "y": Y}, index).to_parquet("data.parquet")
    assert fitted("data.parquet")["coefficients"] == pytest.approx({"a": 46 / 35})
    if "b" in names:
        assert "'b' is the stored index" in gramfit("fit", "data.parquet", "--target", "y").err
        assert terms(fitted("data.parquet", "--features", "a,b")) == pytest.approx(EXACT)


def test_dasks_index_is_no_predictor():
    dd = pytest.importorskip("dask.dataframe")
    dd.from_pandas(pd.DataFrame({"a": A, "y": Y}), 1).to_parquet("folder")
    assert fitted("folder/part.0.parquet")["coefficients"] == pytest.approx({"a": 46 / 35})


@pytest.mark.parametrize("dtype", ["str", "category"])
@pytest.mark.parametrize(
    "levels",
    [
        ["", " ", "a"],
        ["1", "1.0", "2"],
        ["hi", "hi ", "Hi"],
        ["a  b", "a b", "NA"],
        ["caf\u00e9", "cafe\u0301", "x"],
        ["1", "2", "many"],
        ["5mg", "10mg", "20mg"],
    ],
)
def test_text_is_taken_verbatim(levels, dtype):
    X = pd.DataFrame({"g": pd.Series(levels * 2, dtype=dtype)})
    X.assign(y=Y).to_parquet("data.parquet")
    model = gf.LinearRegression().fit(X, Y)
    expected = dict(zip(model.coef_names_, model.coef_, strict=True))
    for options in ([], ["--categorical", "g"], ["--na", "gap"]):
        document = fitted("data.parquet", "--save", "model.json", *options)
        assert document["coefficients"] == pytest.approx(expected)
    predictions = succeeds("predict", "model.json", "data.parquet").split()[1:]
    assert list(map(float, predictions)) == pytest.approx([3, 3.5, 5.5] * 2)


def test_verbatim_text_is_no_other_level_and_no_gap_unless_named():
    name = parquet(g=["hi ", "1", ""] * 2, y=Y)
    document = fitted(name, "--na", "", "--missing", "drop", "--save", "model.json")
    assert [*terms(document), document["n_dropped"]] == pytest.approx([3.5, -0.5, 2])
    for text in ("hi", "1.0", " 1"):
        assert f"{text!r} is a level that" in refusal("predict", "model.json", parquet(g=[text]))


def test_long_decimals_are_not_rounded_in_silence():
    name = parquet(a=[decimal.Decimal(10**20 + a) for a in A], y=Y)
    assert "row 1, column 'a': '100000000000000000001'" in refusal("fit", name, "--target", "y")


def test_a_null_as_a_level():
    name = parquet(g=[None, None, "paved", "paved", "gravel", "gravel"], y=Y)
    expected = {"g[gravel]": 4.5, "g[paved]": 1.5}
    assert fitted(name, "--gap-as-level", "g")["coefficients"] == pytest.approx(expected)


@pytest.mark.parametrize("start", [1_700_000_000_000_000_000, 2**63 + 5])
@pytest.mark.parametrize("form", ["parquet", "csv"])
@pytest.mark.parametrize("n_small", [0, 150_000])
def test_nanosecond_clocks_are_exact(rng, form, start, n_small):
    """Also in text, where they may begin far below the rows that are sampled."""
    sent = [*range(n_small), *(start + int(n) for n in rng.integers(0, 10**13, 200))]
    lag = rng.integers(0, 2000, len(sent)).tolist()
    columns = {"sent": [*sent, None], "received": [*map(sum, zip(sent, lag, strict=True)), start]}
    frame = pd.DataFrame(columns, dtype="UInt64").assign(y=[None] * n_small + [*lag[n_small:], 0])
    getattr(frame, f"to_{form}")("data", index=False)
    document = fitted("data", "--missing", "drop")
    assert document["coefficients"] == pytest.approx({"sent": -1, "received": 1}, rel=1e-9)
    assert (document["r2"], document["n_rows"]) == (pytest.approx(1), 200)


def test_a_long_marker_matches_only_itself():
    start = 1_700_000_000_000_000_000
    name = saved(table([start + a for a in A]))
    document = fitted(name, "--features", "a", "--na", start + 6, "--missing", "drop")
    assert [document["coefficients"]["a"], document["n_dropped"]] == pytest.approx([4 / 5, 1])
