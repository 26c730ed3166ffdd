"""Every way of storing the data gives the same fit and predictions, and is left unchanged."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gramfit as gf
from gramfit import _core
from truth import lstsq, regression


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def unaligned(X):
    moved = np.zeros(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    moved[:] = X
    return moved


LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "read-only": read_only,
    "strided": lambda X: np.repeat(np.repeat(X, 2, axis=0), 3, axis=1)[::2, ::3],
    "sliced": lambda X: np.hstack([X, np.full_like(X, 99)])[:, : X.shape[1]],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "big-endian": lambda X: X.astype(X.dtype.newbyteorder(">")),
    "unaligned": unaligned,
    "lists": np.ndarray.tolist,
    "objects": lambda X: X.astype(object),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", "i8", "i4", "i2", "u1"])
def test_layouts_and_types(rng, layout, dtype):
    for n, p in [(37, 3), (2051, 19)]:
        plain = rng.integers(0, 100, (n, p)).astype(dtype)
        X, y = LAYOUTS[layout](plain.copy()), rng.normal(size=n)
        model = gf.LinearRegression().fit(X, y)
        intercept, coef = lstsq(plain, y)
        assert_allclose(model.coef_, coef, atol=1e-14)
        assert_allclose(model.predict(X), plain.astype(float) @ coef + intercept, atol=1e-12)
        assert_array_equal(X, plain)


@given(
    seed=st.integers(0, 2**32),
    spare=st.integers(20, 9000),
    p=st.integers(1, 70),
    targets=st.integers(1, 9),
    order=st.sampled_from("CF"),
    dtype=st.sampled_from(["f8", "f4"]),
    weighted=st.booleans(),
)
def test_any_shape(seed, spare, p, targets, order, dtype, weighted):
    rng = np.random.default_rng(seed)
    n = 2 * p + spare
    X = np.asarray(rng.normal(2, 1, (n, p)), dtype, order=order)
    y = np.asarray(rng.normal(size=(n, targets)), order=order)
    w = rng.integers(0, 4, n) if weighted else None
    model = gf.LinearRegression().fit(X, y, w)
    intercept, coef = lstsq(X, y, w)
    assert_allclose(model.coef_, coef, atol=1e-12)
    assert_allclose(model.predict(X), X @ coef.T + intercept, atol=1e-11)
    assert_allclose(model.r2_.mean(), model.score(X, y, w), atol=1e-12)


@pytest.mark.parametrize(("n", "p"), [(5000, 450), (2500, 1600), (300, 5000)])
def test_many_columns(rng, n, p):
    X, y = regression(rng, n, p)
    model = gf.Ridge(alpha=50.0).fit(X, y)
    residual = y - model.predict(X)
    assert_allclose(X.T @ residual, 50 * model.coef_, atol=1e-8)
    assert_allclose([residual.sum(), model.rss_], [0, residual @ residual], atol=1e-8)


def fit_in_double(X, y, weights=None, skip=False):
    """Small data would otherwise be summed in double-double, by other kernels."""
    options = _core.Options(None, True, "cholesky", 1e-7, 1, None, (), "moments", "standard")
    return _core.fit(_core.Data(X, y, weights, skip), options, 0).estimates(False)


@given(
    st.integers(0, 2**32),
    st.integers(100, 1300),
    st.lists(
        st.tuples(st.integers(1, 19), st.sampled_from(["C8", "C4", "F8", "S8"])),
        min_size=1,
        max_size=3,
    ),
    st.sampled_from([1, 2, 11]),
    st.sampled_from([None, "weights", "gaps"]),
)
def test_blocks_that_are_read_in_place(seed, spare, kinds, targets, weighting):
    rng = np.random.default_rng(seed)
    n = spare + 5 * sum(width for width, _ in kinds)
    blocks = []
    for width, (order, size) in kinds:
        # What lies beside a block must not reach the sums.
        cells = np.full((n, width + 3), np.nan, f"f{size}", "F" if order == "F" else "C")
        block = cells[:, 1:-2] if order == "S" else np.array(cells[:, 3:], order=order)
        block[:] = rng.normal(size=(n, width)) + 7
        blocks.append(block)
    X = np.hstack(blocks).astype(float)
    y = X @ rng.normal(size=(X.shape[1], targets)) + rng.normal(size=(n, targets))
    w = weighting and rng.uniform(0.5, 2, n) * (rng.random(n) < 0.9)
    if weighting == "gaps":
        blocks[-1][w == 0] = np.nan
    coef, intercept, *_, rss, _, _ = fit_in_double(blocks, y, w, weighting == "gaps")
    roots = np.ones((n, 1)) if w is None else np.sqrt(w)[:, None]
    expected, squares, *_ = np.linalg.lstsq(np.c_[X, np.ones(n)] * roots, y * roots, rcond=None)
    assert_allclose(np.c_[coef, intercept], expected.T, atol=1e-10)
    assert_allclose(rss, squares, rtol=1e-11)


@pytest.mark.parametrize("p", [1, 2, 6, 21])
def test_sums_in_double_lose_only_a_few_roundings(rng, p):
    X, y = regression(rng, 40_000, p)
    data = _core.Data(X, y, None, False)
    rough, exact = (
        _core.fit(data, _core.Options(None, True, "cholesky", 1e-7, 1, None, (), "moments", way), 0)
        for way in ("standard", "extended")
    )
    errors = rough.moments.record()["high"] - exact.moments.record()["high"]
    assert np.abs(errors).max() <= 4 * np.finfo(float).eps * exact.moments.record()["high"].max()


def test_a_nan_in_a_row_of_no_weight_is_still_refused(rng):
    X, y = regression(rng, 60_000, 6)
    w = np.ones(len(y))
    X[777, 3], w[777] = np.nan, 0
    with pytest.raises(ValueError, match="777"):
        gf.LinearRegression().fit(X, y, w)


@pytest.mark.parametrize("p", [1, 3, 20])
def test_columns_in_pieces_that_end_in_different_rows(rng, p):
    X, y = rng.normal(size=(60_000, p)) + 5, rng.normal(size=60_000)
    pieces = (np.split(x.copy(), np.sort(rng.integers(1, 60_000, 9))) for x in X.T)
    table = pa.table({f"x{j}": pa.chunked_array(each) for j, each in enumerate(pieces)})
    expected = gf.LinearRegression().fit(X, y).coef_
    assert_allclose(gf.LinearRegression().fit(table, y).coef_, expected, rtol=0, atol=1e-14)
