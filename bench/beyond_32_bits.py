"""Checks fits on an array of more than 2³¹ elements. Run as: python bench/beyond_32_bits.py

It needs 10 GB of memory. Rows come in equal pairs with opposite residuals, all in small whole
numbers, so the right coefficients are known exactly. A pair's rows lie half the array apart, so
to skip or misplace the last rows would change the answer.
"""

import time

import numpy as np

import gramfit as gf

ROWS, COLUMNS, BLOCK = 44_000_000, 50, 100_000
COEF = np.arange(COLUMNS, dtype="f4") % 9 - 4
INTERCEPT = 7


def problem(order):
    rng = np.random.default_rng(0)
    X, y = np.empty((ROWS, COLUMNS), "f4", order), np.empty(ROWS, "f4")
    for start in range(0, ROWS // 2, BLOCK):
        block = np.asarray(rng.integers(0, 128, (BLOCK, COLUMNS), "u1"), order=order).astype("f4")
        residuals = rng.integers(0, 256, BLOCK)
        for first, sign in ((start, 1), (start + ROWS // 2, -1)):
            X[first : first + BLOCK] = block
            y[first : first + BLOCK] = block @ COEF + INTERCEPT + sign * residuals
    return X, y


def check(order):
    X, y = problem(order)
    assert X.size > 2**31
    start = time.perf_counter()
    model = gf.LinearRegression().fit(X, y)
    took = time.perf_counter() - start
    np.testing.assert_allclose(model.coef_, COEF, rtol=0, atol=1e-12)
    np.testing.assert_allclose(model.intercept_, INTERCEPT, rtol=0, atol=1e-9)
    last = X[-BLOCK:] @ COEF + INTERCEPT
    np.testing.assert_allclose(model.predict(X)[-BLOCK:], last, rtol=0, atol=1e-9)
    error = np.abs(model.coef_ - COEF).max()
    print(f"{X.size:,} elements in {order} order: {took:.2f} s, coefficients within {error:.0e}")


if __name__ == "__main__":
    check("C")
    check("F")
