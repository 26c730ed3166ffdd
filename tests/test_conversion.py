"""Masks and booleans mean to a fit what they mean to numpy and scipy."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gramfit as gf
from truth import lstsq, regression

FORMS = {
    "items": list,
    "tuple": tuple,
    "scalars": lambda masked: [list(row) for row in masked] if masked.ndim > 1 else [*masked],
    "objects": lambda masked: list(masked.astype(object)),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("argument", ["X", "y", "sample_weight"])
def test_a_list_keeps_its_masks(rng, form, argument):
    X, y = regression(rng, 20, 2)
    data = {"X": X, "y": y, "sample_weight": rng.random(20)}
    _, coef = lstsq(*(np.delete(each, 3, axis=0) for each in data.values()))
    data[argument][(3, 1) if argument == "X" else 3] = 9999
    data[argument] = FORMS[form](np.ma.masked_equal(data[argument], 9999))
    with pytest.raises(gf.BadValueError, match=f"{argument} contains a masked value at row 3"):
        gf.LinearRegression().fit(**data)
    model = gf.LinearRegression(missing="drop").fit(**data)
    assert_allclose(model.coef_, coef, rtol=1e-12)
    assert model.n_dropped_ == 1


def test_a_flat_list_keeps_its_masks_in_a_check(rng):
    x = [np.ma.masked, *rng.normal(size=30)]
    assert gf.check(x, rng.normal(size=31), missing="drop").n_dropped == 1


def loud(flags, rng):
    """The same booleans in bytes other than 1, as an image library may store them."""
    return (flags * rng.integers(2, 256, flags.shape)).astype(np.uint8).view(bool)


@pytest.mark.parametrize(
    "layout", [np.asarray, np.asfortranarray, pd.DataFrame, sparse.csr_array, sparse.coo_array]
)
@pytest.mark.parametrize("n_columns", [2, 11])
def test_any_byte_but_zero_is_true(rng, layout, n_columns):
    X, y, weights = rng.random((203, n_columns)) < 0.5, rng.random(203) < 0.5, rng.random(203) < 0.9
    given = layout(loud(X, rng))
    if sparse.issparse(given):
        given.data = loud(given.data, rng)
    model = gf.LinearRegression().fit(given, loud(y, rng), loud(weights, rng))
    intercept, coef = lstsq(X[weights], y[weights])
    assert_allclose(model.coef_, coef, rtol=1e-10)
    assert_allclose(model.predict(given), X @ coef + intercept, rtol=1e-10)


@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "bsr"])
def test_true_twice_is_true(rng, layout):
    rows, columns = np.sort(rng.integers(0, 800, 1500)), rng.integers(0, 2, 1500)
    flags, starts = rng.random(1500) < 0.9, np.searchsorted(rows, np.arange(801))
    by_rows = sparse.csr_array((flags, columns, starts), (800, 2))
    order = np.argsort(columns, kind="stable")
    X = {
        "coo": sparse.coo_array((flags, (rows, columns)), (800, 2)),
        "csr": by_rows,
        "csc": sparse.csc_array(
            (flags[order], rows[order], [0, (columns == 0).sum(), 1500]), (800, 2)
        ),
        "bsr": sparse.bsr_array((flags.reshape(-1, 1, 1), columns, starts), (800, 2)),
    }[layout]
    y, before = X.copy().toarray() @ [1.0, 2.0], X.data.copy()
    model = gf.LinearRegression().fit(X, y)
    assert_allclose(model.coef_, [1, 2], rtol=1e-12)
    assert_allclose(model.predict(X), y, atol=1e-12)
    assert_array_equal(X.data, before)


def test_rows_with_categories_keep_their_masks():
    frame = pd.DataFrame({"x": [1.0, 2, 3, 4, 5, 7], "g": list("ababab")})
    model = gf.LinearRegression(missing="drop").fit(frame, 2 * frame.x)
    rows = np.ma.masked_array(frame.to_numpy(), np.arange(12).reshape(6, 2) == 2)
    assert_allclose(model.predict(list(rows)), [2, np.nan, 6, 8, 10, 14], rtol=1e-13)
