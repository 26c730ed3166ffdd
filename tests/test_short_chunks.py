"""Chunks of fewer rows than columns wait to be merged, and nothing but the time shows it."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gramfit as gf
from gramfit.exceptions import BadValueError, CollinearityWarning, MomentsOmittedWarning

COLUMNS = 20
FORMS = {
    "array": lambda X: X,
    "fortran": np.asfortranarray,
    "float32": lambda X: X.astype("f4"),
    "integers": lambda X: X.astype(int),
    "csr": sparse.csr_array,
    "csc": sparse.csc_matrix,
    "coo": sparse.coo_array,
    "frame": lambda X: pd.DataFrame(X).astype({0: int}).add_prefix("x"),
}


def problem(rng, n=120):
    X = rng.integers(-9, 9, (n, COLUMNS)).astype(float)
    return X, X @ rng.normal(size=COLUMNS) + rng.normal(size=n)


def fed(X, y, size=5):
    model = gf.LinearRegression()
    for i in range(0, len(y), size):
        model.partial_fit(X[i : i + size], y[i : i + size])
    return model


@settings(max_examples=40)
@given(st.integers(0, 2**32), st.lists(st.sampled_from(list(FORMS)), min_size=1, max_size=3))
def test_any_mix_equals_one_fit(seed, forms):
    rng = np.random.default_rng(seed)
    X, y = problem(rng, 200)
    weights, gaps = rng.integers(0, 4, 200).astype(float), rng.random(200) < 0.05
    y[gaps] = np.nan
    chunks = []
    for rows in np.split(np.arange(200), np.sort(rng.integers(1, 200, 25))):
        if plain := rng.random() < 0.5:
            weights[rows] = 1
        chunks.append(
            (FORMS[rng.choice(forms)](X[rows]), y[rows], None if plain else weights[rows])
        )
    whole, added = gf.Ridge(missing="drop").fit(X, y, weights), gf.Ridge(missing="drop")
    for chunk in chunks:
        added.partial_fit(*chunk)
    for model in (added, gf.Ridge(missing="drop").fit_chunks(chunks)):
        assert (model.n_rows_, model.n_dropped_) == (whole.n_rows_, gaps.sum())
        assert_allclose(model.coef_, whole.coef_, 1e-10, 1e-12)
        assert_allclose(model.rss_, whole.rss_, 1e-10)


@pytest.mark.parametrize("form", ["array", "csr"])
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e200, -1.0])
@pytest.mark.parametrize("where", range(3))
def test_a_bad_chunk_is_refused_at_once(rng, form, value, where):
    X, y = problem(rng, 35)
    model, chunk = fed(X, y), [X[:5].copy(), y[:5].copy(), np.ones(5)]
    chunk[where][2] = value
    if (value == -1) != (where == 2) and np.isfinite(value):
        chunk[2][2] = -1  # since a negative cell, or a huge weight, may be valid
    with pytest.raises(BadValueError):
        model.partial_fit(FORMS[form](chunk[0]), *chunk[1:])
    with pytest.raises(ValueError, match="same targets"):
        model.partial_fit(X[:5], X[:5, :2])
    assert model.n_rows_ == 35
    assert_array_equal(model.coef_, fed(X, y).coef_)


def test_a_difference_that_underflows_is_refused_at_once(rng):
    X, y = problem(rng, 10)
    X[:5, 0], X[5:, 0] = 1e-200, 0
    model = fed(X[:5], y[:5])
    with pytest.raises(BadValueError, match="too close together"):
        model.partial_fit(X[5:], y[5:])


def test_the_caller_may_reuse_its_arrays(rng):
    X, y = problem(rng)
    model, cells, targets, weights = gf.LinearRegression(), X[:5] * 0, np.zeros(5), np.zeros(5)
    for i in range(0, 120, 5):
        cells[:], targets[:], weights[:] = X[i : i + 5], y[i : i + 5], 1
        model.partial_fit(cells, targets, weights)
        cells[:] = targets[:] = weights[:] = np.nan
    assert_allclose(model.coef_, gf.LinearRegression().fit(X, y).coef_, 1e-10)


def test_copies_and_pickles_have_the_waiting_rows(rng):
    X, y = problem(rng, 35)
    model = fed(X, y)
    stored, copied = pickle.dumps(model), copy.copy(model)
    model.partial_fit(X[:5], -y[:5])
    assert X[-1].tobytes() not in stored
    for each in (pickle.loads(stored), copied):
        assert_array_equal(each.coef_, fed(X, y).coef_)


def test_threads_lose_no_rows(rng):
    (X, y), model = problem(rng, 1500), gf.LinearRegression()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda i: model.partial_fit(X[i::500], y[i::500]), range(500)))
    assert model.n_rows_ == 1500
    assert_allclose(model.coef_, gf.LinearRegression().fit(X, y).coef_, 1e-10)


def test_types_keep_their_precision(rng):
    X, y = problem(rng)
    rounded = (X / 7).astype("f4")
    rounded[:, 2] = rounded[:, 0] + rounded[:, 1]
    with pytest.warns(CollinearityWarning):
        assert fed(rounded, y).rank_ == COLUMNS - 1
    for offset in (2**52, 2**62):
        assert_allclose(fed(X.astype(int) + offset, y).coef_, fed(X, y).coef_, 1e-9)


def test_a_column_that_one_waiting_row_varies_is_noticed(rng, tmp_path):
    X, y = problem(rng)
    X[:, 3] = 2.5
    X[-2, 3] = 7
    with pytest.warns(MomentsOmittedWarning):
        fed(X, y).save(tmp_path / "model.json")


@pytest.mark.filterwarnings("ignore::gramfit.CollinearityWarning")
@pytest.mark.parametrize("case", ["loose", "outgrown", "large value", "float32", "empty"])
def test_many_small_groups_in_dask(rng, case):
    n = 150_000 if case == "outgrown" else 9000
    frame = pd.DataFrame(rng.normal(size=(n, 3)), columns=list("aby"))
    frame = frame.assign(w=rng.integers(0, 9, n), g=rng.integers(0, 1200, n).astype(float))
    frame.loc[::50, "a"] = frame.loc[::70, "g"] = np.nan
    frame.loc[5, ["g", "w"]] = -1, 0
    parts = [frame[i * n // 3 : (i + 1) * n // 3].copy() for i in range(3)]
    if case == "large value":
        parts[1].loc[3001, "b"] = 1e17
    if case == "float32":
        parts[1] = parts[1].astype({"a": "f4", "b": "f4"})
    if case == "empty":
        parts[0]["w"] = 0
    model, lazy = gf.LinearRegression(missing="drop"), dd.from_map(lambda i: parts[i], range(3))
    ours, whole = (
        gf.fit_groups(each[["a", "b"]], each.y, each.g, each.w, model, stderr=True)
        for each in (lazy, pd.concat(parts))
    )
    assert_array_equal(ours.keys, whole.keys)
    assert_array_equal(ours.n_rows, whole.n_rows)
    assert_allclose(ours.coef, whole.coef, 1e-8, 1e-10)
    assert_allclose(ours.stderr, whole.stderr, 1e-7, 1e-10)
    parts[2].loc[n - 2, ["b", "a", "w", "g"]] = np.inf, 0, 1, 0
    with pytest.raises(BadValueError, match="block 2"):
        gf.fit_groups(lazy[["a", "b"]], lazy.y, lazy.g, lazy.w, model)
