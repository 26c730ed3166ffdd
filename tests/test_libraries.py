"""What other libraries allow, though seldom make, is fitted as its plain equal is."""

import itertools

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import KFold, PredefinedSplit

import gramfit as gf

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

N = 800


@pytest.fixture
def X(rng):
    return rng.normal(size=(N, 2))


@pytest.fixture
def y(X, rng):
    return X @ [2, -1] + rng.normal(size=N)


def ols(X, y, **options):
    return gf.LinearRegression(**options).fit(X, y)


def assert_same_fit(first, second):
    assert first.n_rows_ == second.n_rows_
    assert_array_equal(first.coef_names_, second.coef_names_)
    assert_allclose(first.coef_, second.coef_, rtol=1e-12, atol=1e-14)


def test_dictionaries_whose_levels_together_outgrow_their_codes(y):
    parts = [pd.DataFrame({"g": [f"{p}{i % 100}" for i in range(N // 2)]}) for p in "ab"]
    table = pa.concat_tables(pa.table(part.astype("category")) for part in parts)
    assert table["g"].type.index_type == pa.int8()
    assert_same_fit(ols(table, y), ols(pd.concat(parts, ignore_index=True), y))


@given(st.lists(st.lists(st.sampled_from(["a", "b", "c", None]), max_size=6), max_size=4))
def test_dictionaries_that_hold_nulls(chunks):
    chunks = [*chunks, ["c", None, "b"] * 3]
    cells = list(itertools.chain(*chunks))
    encoded = pa.chunked_array(pa.array(c, pa.string()).dictionary_encode("encode") for c in chunks)
    y = np.sin(np.arange(len(cells)))
    assert_same_fit(*(ols(pa.table({"g": g}), y, missing="drop") for g in (encoded, cells)))


@pytest.mark.parametrize("cells", [[1.5, 1.5, None, 4.0], [7, 7, 8, 9], ["p", "p", "q", None]])
def test_run_end_encoding(cells, y):
    plain = pa.chunked_array([cells * (N // 8)] * 2)
    tables = (pa.table({"a": a}).slice(1) for a in (pc.run_end_encode(plain), plain))
    assert_same_fit(*(ols(table, y[1:], missing="drop") for table in tables))


def test_booleans_stored_as_bytes(y):
    stored = pa.array([0, 1, -1, 2, None] * (N // 5), pa.int8())
    columns = pa.bool8().wrap_array(stored), [False, True, True, True, None] * (N // 5)
    assert_same_fit(*(ols(pa.table({"a": a}), y, missing="drop") for a in columns))


@pytest.mark.parametrize("rows", [0, 1, 2])
def test_the_stride_of_a_short_axis_is_ignored(X, y, rows):
    records = np.zeros(N, [("x", "f8", 2), ("id", "i4")])
    records["x"] = X
    model = ols(X, y)
    assert_array_equal(model.predict(records["x"][:rows]), model.predict(X[:rows]))


def test_the_stride_of_a_single_column_is_ignored(X, y):
    column = np.lib.stride_tricks.as_strided(X, (N, 1), (16, 3))
    assert_array_equal(ols(column, y).coef_, ols(X[:, :1], y).coef_)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_narwhals_objects(X, y, make):
    frame = make({"a": X[:, 0], "y": y})
    wrapped = nw.from_native(frame)
    assert_same_fit(ols(wrapped.select("a"), wrapped["y"]), ols(make({"a": X[:, 0]}), y))


def test_narwhals_objects_keep_their_indexes(X, y):
    backwards = nw.from_native(pd.Series(y)[::-1], series_only=True)
    with pytest.raises(ValueError, match="indexes of X and y disagree"):
        ols(nw.from_native(pd.DataFrame(X)), backwards)


@pytest.mark.parametrize("dtype", ["Int64", "UInt16", "int64[pyarrow]", "Float64", "category"])
def test_indexes_are_compared_by_their_labels_alone(X, y, dtype):
    index = pd.Index(range(N)).astype(dtype)
    assert_array_equal(ols(pd.DataFrame(X, index), pd.Series(y)).coef_, ols(X, y).coef_)
    with pytest.raises(ValueError, match="indexes of X and y disagree"):
        ols(pd.DataFrame(X, index[::-1]), pd.Series(y))


@pytest.mark.parametrize("gap", [0, 5, N - 1])
def test_predefined_folds_with_a_dropped_row(X, y, rng, gap):
    folds, kept = rng.integers(-1, 4, N), np.arange(N) != gap
    y[gap] = np.nan
    dropping = gf.LassoCV(alphas=5, cv=PredefinedSplit(folds), missing="drop").fit(X, y)
    without = gf.LassoCV(alphas=5, cv=PredefinedSplit(folds[kept])).fit(X[kept], y[kept])
    assert_allclose(dropping.mse_path_, without.mse_path_)


@pytest.mark.parametrize("make", [pa.table, pa.record_batch])
def test_a_splitter_on_arrow_types_that_cannot_be_taken(X, y, make):
    y[[0, 5, 6]] = np.nan
    first, second = (
        gf.LassoCV(alphas=5, cv=KFold(), missing="drop").fit(
            make({"a": X[:, 0], "g": pa.array(["p", "q"] * (N // 2), text)}), y
        )
        for text in (pa.string_view(), pa.string())
    )
    assert_array_equal(first.mse_path_, second.mse_path_)


def test_default_column_labels_are_no_names(X, y):
    numbered, named = pd.DataFrame(X), pd.DataFrame(X, columns=["a", "b"])
    for model in (ols(numbered, y), gf.LinearRegression().partial_fit(numbered, y)):
        assert not hasattr(model, "feature_names_in_")
        assert_allclose(model.predict(named), model.predict(X))
        assert_allclose(model.predict(numbered[[1, 0]]), model.predict(X))
        with pytest.raises(ValueError, match="lacks columns"):
            model.predict(pd.DataFrame(X, columns=[2, 3]))
    assert SelectFromModel(gf.Ridge()).fit(numbered, y).transform(numbered).shape == (N, 1)
