"""Digits, against certified values, exact arithmetic and published fits."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import gramfit as gf
from truth import (
    NIST,
    columns,
    conditioned,
    digits,
    exact_fit,
    exact_shortest,
    nist_problem,
    regression,
)


@pytest.mark.parametrize("copies", [1, 2000, 20_000])
@pytest.mark.parametrize("name", NIST)
def test_nist(reference, name, copies):
    X, y, certified = nist_problem(reference, name)
    model = gf.LinearRegression(fit_intercept=certified["intercept"])
    model.fit(np.tile(X, (copies, 1)), np.tile(y, copies))
    found = [model.intercept_, *model.coef_] if certified["intercept"] else model.coef_
    # Large, well-conditioned data takes one pass in double. In these two sets the intercept is a
    # thousandth of the terms that it is the difference of.
    wanted, for_slopes = {"norris": (11.3, 14), "pontius": (11, 11.9)}.get(name, (13, 13))
    if copies == 1 or name == "filip":
        wanted = for_slopes = 7.5 if name == "filip" else 13
    assert digits(found, certified["coefficients"]) >= wanted
    assert digits(model.coef_, certified["coefficients"][-len(model.coef_) :]) >= for_slopes
    assert digits(model.r2_, certified["r_squared"]) >= 10


@pytest.mark.parametrize("condition", [1e1, 1e2, 1e3, 1e6, 1e8, 1e10])
@pytest.mark.parametrize(
    ("n", "p", "weighted"), [(40, 6, False), (4000, 12, False), (3000, 9, True)]
)
def test_ill_conditioned_problems_keep_ten_digits(rng, condition, n, p, weighted):
    X = conditioned(rng, n, p, condition)
    y = X @ rng.uniform(1, 2, p) + 1 + rng.normal(size=n) / condition / n
    X *= 10.0 ** rng.integers(-6, 7, p)
    w = rng.uniform(0.1, 3, n) if weighted else None
    model = gf.LinearRegression().fit(X, y, w)
    intercept, coef, _ = exact_fit(X, y, w)
    assert digits([model.intercept_, *model.coef_], [intercept, *coef]) >= 10


@pytest.mark.filterwarnings("ignore::gramfit.CollinearityWarning")
@pytest.mark.parametrize("kind", ["plain", "conditioned", "offset", "scaled"])
def test_wide_problems_keep_their_digits(rng, kind):
    X, y = regression(rng, 15, 130)
    if kind == "conditioned":
        X = conditioned(rng, 15, 130, 1e9)
    X += 1e9 * (kind == "offset")
    X[:, :2] *= [1e16, 1e7] if kind == "scaled" else 1
    model = gf.LinearRegression().fit(X, y)
    assert digits(model.coef_, exact_shortest(X, y)) >= 10
    assert model.rank_ == 14


@pytest.mark.parametrize("noise", [1e-2, 1e-5, 1e-9])
def test_a_nearly_exact_fit_keeps_its_residual_sum_of_squares(rng, noise):
    X, y = regression(rng, 20_000, 4, noise)
    assert digits(gf.LinearRegression().fit(X, y).rss_, exact_fit(X, y)[2]) >= 8


@pytest.mark.parametrize("n", [100, 20_000])
@pytest.mark.parametrize("weight", [0, 1e-30])
def test_wild_rows_of_no_weight_do_not_matter(rng, n, weight):
    X, y = regression(rng, n, 3)
    X += 1e9
    w = np.ones(n)
    X[: n * 4 // 5], w[: n * 4 // 5] = 1e14, weight
    assert digits(gf.LinearRegression().fit(X, y, w).coef_, exact_fit(X, y, w)[1]) >= 12


@given(
    seed=st.integers(0, 2**32),
    n=st.integers(8, 70),
    p=st.integers(1, 6),
    offset=st.sampled_from([0, 1, 1e3, 1e9]),
    alpha=st.sampled_from([0, 1e-8, 1, 1e6]),
    intercept=st.booleans(),
)
def test_small_problems_are_correctly_rounded(seed, n, p, offset, alpha, intercept):
    rng = np.random.default_rng(seed)
    X, y = regression(rng, n, p)
    X, w = (X + offset) * 10.0 ** rng.integers(-4, 5, p), rng.uniform(0.01, 5, n)
    model = gf.Ridge(alpha, fit_intercept=intercept).fit(X, y, w)
    wanted = 14 if intercept or offset < 1e9 else 10  # without one, the offset is ill conditioning
    assert digits(model.coef_, exact_fit(X, y, w, alpha, intercept)[1]) >= wanted


@pytest.mark.parametrize(
    "name",
    ["mtcars_wt", "mtcars_wt_hp", "prostate_esl_table_3_2", *(f"anscombe_{i}" for i in "1234")],
)
def test_published_fits(reference, name):
    published = reference.json("real/published.json")[name]
    table = reference.table("real/" + published["dataset"])
    X, y = columns(*(table[term] for term in published["terms"][1:])), table[published["target"]]
    if "train" in table.dtype.names:
        X = (X - X.mean(axis=0)) / X.std(axis=0)
        X, y = X[table["train"] == 1], y[table["train"] == 1]
    model = gf.LinearRegression().fit(X, y)
    pairs = list(zip([model.intercept_, *model.coef_], published["coefficients"], strict=True))
    if "r_squared" in published:
        pairs += [
            (model.r2_, published["r_squared"]),
            (model.adjusted_r2_, published["adj_r_squared"]),
        ]
    for found, printed in pairs:
        assert_allclose(found, float(printed), atol=0.5 * 10.0 ** -len(printed.split(".")[1]))
