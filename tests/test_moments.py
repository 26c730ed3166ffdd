import pickle
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gramfit as gf
from truth import A, B, Y, columns


def values(moments):
    record = moments._core.record()
    return [Fraction(a) + Fraction(b) for a, b in zip(record["high"], record["low"], strict=True)]


def test_merging_is_exact_at_any_offset():
    X, y = columns(A + 1e9), Y - 1e9
    merged = gf.Moments.from_data(X[:1], y[:1])
    for rows in (slice(1, 4), slice(4, 6)):
        merged += gf.Moments.from_data(X[rows], y[rows])
    exact = [6, Fraction(7, 2) + 10**9, 4 - 10**9, Fraction(35, 2), 23, 40]
    assert all(abs(a / b - 1) < 1e-22 for a, b in zip(values(merged), exact, strict=True))


def test_rows_of_no_weight_add_nothing(rng):
    X, y, w = rng.normal(size=(9000, 4)), rng.normal(size=9000), rng.integers(0, 3, 9000)
    moments = gf.Moments.from_data(X, y, np.zeros(9000)) + gf.Moments.from_data(X, y, w)
    assert (moments.n_rows, moments.weight) == pytest.approx((np.count_nonzero(w), w.sum()))
    assert_allclose(moments.means, np.average(columns(X, y), axis=0, weights=w), atol=1e-15)
    assert moments._core.record()["log_weight"] == pytest.approx(np.log(w[w > 0]).sum(), rel=1e-13)


def test_pickling_keeps_every_bit(rng):
    moments = gf.Moments.from_data(rng.normal(size=(50, 3)), rng.normal(size=(50, 2)))
    restored = pickle.loads(pickle.dumps(moments))
    assert values(restored) == values(moments)
    assert_array_equal(restored.means, moments.means)


def test_other_columns_do_not_merge():
    with pytest.raises(ValueError, match="cannot merge"):
        gf.Moments.from_data(columns(A), Y) + gf.Moments.from_data(columns(A, B), Y)
