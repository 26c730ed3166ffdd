"""Wald tests and the analysis of variance, against statsmodels and against exact arithmetic."""

import copy
import pickle

import mpmath
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gramfit as gf
from truth import A, B, Y, columns, conditioned, digits, nist_problem


def survey(rng, n=200):
    data = pd.DataFrame(rng.normal(size=(n, 3)), columns=[*"abc"])
    data = data.assign(g=rng.choice([*"pqrs"], n), h=rng.choice([*"uv"], n), id=np.arange(n) % 37)
    noise = rng.normal(size=n) * np.exp(data.b / 2)
    return data.assign(y=data.a * (data.g == "q") + data.c / 4 + noise, w=rng.uniform(1, 3, n))


def both(formula, data, cov):
    groups = data.id if cov == "cluster" else None
    ours = gf.ols(formula, data, "w").summary(data, cov=cov, groups=groups)
    options = {"groups": groups} if cov == "cluster" else None
    peer = smf.wls(formula, data, weights=data.w)
    return ours, peer.fit(
        cov_type=cov.replace("classical", "nonrobust"), cov_kwds=options, use_t=True
    )


@pytest.mark.parametrize("cov", ["classical", "HC1", "HC3", "cluster"])
def test_restrictions_agree_with_statsmodels(rng, cov):
    ours, theirs = both("y ~ g + a + b + c", survey(rng), cov)
    order = [
        theirs.model.exog_names.index(n.replace("[", "[T.").replace("int", "Int"))
        for n in ours.names
    ]
    assert_allclose(ours.covariance, theirs.cov_params().iloc[order, order], rtol=1e-9)
    for given_, meant in [
        (["a = 2*b", "c = 0"], "a = 2*b, c = 0"),
        (["a = b = c"], "a = b = c"),
        (["g"], "g[T.q], g[T.r], g[T.s]"),
        (["g", "a + intercept = 1"], "g[T.q], g[T.r], g[T.s], a + Intercept = 1"),
        (["g[q] - g[r] = 0.5, -(a + b)/2 == 1e-1"], "g[T.q] - g[T.r] = 0.5, -(a + b)/2 = 0.1"),
        (["a = 0.1*b", "30*a = 3*b", "c"], "a = 0.1*b, c"),
    ]:
        found, expected = ours.test(*given_), theirs.f_test(meant)
        assert (found.df_num, found.df_den) == (expected.df_num, expected.df_denom)
        assert_allclose([found.f, found.pvalue], [expected.fvalue, expected.pvalue], rtol=1e-9)
        assert np.isnan(found.estimate)
    for text in ("a + 3*b = 1", "1 = a + b*3", "`a` - 1 = -3*(b)"):
        found, expected = ours.test(text), theirs.t_test("a + 3*b = 1")
        assert_allclose(
            [found.estimate, found.stderr, found.pvalue],
            [expected.effect.item(), expected.sd.item(), expected.pvalue.item()],
            rtol=1e-9,
        )


@pytest.mark.parametrize("cov", ["classical", "HC3", "cluster"])
@pytest.mark.parametrize("terms", ["a + b + g", "g*h + c", "a*g + b*c", "a*g*h", "g + g:a"])
def test_anova_agrees_with_statsmodels(rng, cov, terms):
    ours, theirs = both(f"y ~ {terms}", survey(rng), cov)
    found, expected = ours.anova(), sm.stats.anova_lm(theirs, typ=2).drop("Residual")
    assert sorted(found) == sorted(expected.index)
    expected = expected.loc[found.terms]
    assert_array_equal(found.df, expected["df"])
    assert_allclose([found.f, found.pvalue], [expected["F"], expected["PR(>F)"]], rtol=1e-9)
    assert_allclose(found.sum_sq, expected["sum_sq"] if cov == "classical" else np.nan, rtol=1e-9)
    assert ("Residual" in str(found)) == (cov == "classical")
    assert found.to_frame().loc["g", "f"] == found["g"].f


def exact_f(X, y, cov, restrictions, values):
    with mpmath.workdps(120):
        design, y = mpmath.matrix(columns(np.ones(len(y)), X).tolist()), mpmath.matrix(y.tolist())
        influence = (design.T * design) ** -1 * design.T
        e = y - design * (influence * y)
        variances = [r**2 for r in e]
        if cov == "classical":
            variances = [sum(variances) / (design.rows - design.cols)] * design.rows
        rows = mpmath.matrix(np.asarray(restrictions, float).tolist()) * influence
        gap = rows * y - mpmath.matrix(list(values))
        return float((gap.T * (rows * mpmath.diag(variances) * rows.T) ** -1 * gap)[0] / rows.rows)


def as_text(summary, restrictions, values):
    return [
        " + ".join(f"{float(r)!r}*{name}" for r, name in zip(row, summary.names, strict=True))
        + f" = {float(value)!r}"
        for row, value in zip(restrictions, values, strict=True)
    ]


@pytest.mark.parametrize("cov", ["classical", "HC0"])
@pytest.mark.parametrize("name", ["longley", "years", "quiet"])
def test_joint_tests_keep_their_digits(reference, rng, name, cov):
    if name == "longley":
        X, y, _ = nist_problem(reference, name)
    elif name == "years":
        X, y = np.arange(1990.0, 2020)[:, None] ** [1, 2, 3], rng.normal(size=30)
    else:
        X = columns(np.arange(30) % 2.0)
        y = rng.normal(size=30) * np.where(X[:, 0], 1, 1e5)
    summary = gf.LinearRegression().fit(X, y).summary(X, y, cov=cov)
    every = np.eye(len(summary.names))
    for rows in (every, every[1:], every[:2], every[-2:], [every.sum(axis=0)]):
        zeros = np.zeros(len(rows))
        found = summary.test(*as_text(summary, rows, zeros))
        assert digits(found.f, exact_f(X, y, cov, rows, zeros)) >= 9


@given(
    seed=st.integers(0, 2**32),
    condition=st.sampled_from([1, 1e5, 1e10]),
    offset=st.sampled_from([0, 1e9]),
    count=st.integers(1, 5),
    cov=st.sampled_from(["classical", "HC0"]),
)
def test_any_restrictions_in_any_units(seed, condition, offset, count, cov):
    rng = np.random.default_rng(seed)
    units = 10.0 ** rng.integers(-60, 60, size=5)
    X = (conditioned(rng, 16, 4, condition) + offset / condition) * units[1:]
    y = rng.normal(size=16) * units[0]
    summary = gf.LinearRegression().fit(X, y).summary(X, y, cov=cov)
    rows = rng.normal(size=(count, 5)) * [1, *units[1:]]
    values = rng.normal(size=count) * units[0]
    scaled = 2.0 ** np.round(np.log2(units[1:]))  # exact, and kinder to mpmath's inverse
    expected = exact_f(X / scaled, y, cov, rows / [1, *scaled], values)
    assert digits(summary.test(*as_text(summary, rows, values)).f, expected) >= 9


@pytest.mark.filterwarnings("ignore::gramfit.CollinearityWarning")
@pytest.mark.parametrize("unit", [1, 1e-12, 1e12])
@pytest.mark.parametrize("cov", ["classical", "HC1"])
def test_only_what_the_data_determines_is_tested(unit, cov):
    X = pd.DataFrame({"a": A / 10, "b": B, "thrice": 0.3 * A * unit, "flat": 0.1})
    summary = gf.LinearRegression().fit(X, Y).summary(X, Y, cov=cov)
    reduced = gf.LinearRegression().fit(X[["a", "b"]], Y).summary(X, Y, cov=cov)
    for text in ("a", "a = 1", "flat", "flat + b = 0", "a + thrice/7 = 0", "a = thrice = 0"):
        found = summary.test(text)
        assert np.isnan([found.f, found.pvalue, found.estimate, found.stderr]).all()
        assert "undetermined" in str(found)
    found, expected = summary.test(f"a + {3 * unit}*thrice = b"), reduced.test("a = b")
    assert_allclose([found.f, found.estimate], [expected.f, expected.estimate], rtol=1e-12)
    assert_allclose(summary.test("a", "thrice", "b").f, reduced.f)
    assert "2 of its 3 restrictions" in str(summary.test("a", "thrice", "b"))
    assert_array_equal(np.isnan(summary.covariance).all(axis=0), np.isnan(summary.stderr))


@pytest.mark.filterwarnings("ignore::gramfit.CollinearityWarning")
@pytest.mark.parametrize("empty", [("p", "u"), ("r", "v")])
def test_anova_with_an_empty_cell_compares_nested_fits(rng, empty):
    data = survey(rng).query(f"not (g == '{empty[0]}' and h == '{empty[1]}')")
    found = gf.ols("y ~ g*h", data).summary().anova()
    rss = {terms: smf.ols(f"y ~ {terms}", data).fit().ssr for terms in ("g", "h", "g + h")}
    assert found.df.tolist() == [3, 1, 2]
    expected = [rss["h"] - rss["g + h"], rss["g"] - rss["g + h"], rss["g + h"] - found.rss]
    assert_allclose(found.sum_sq, expected, rtol=1e-9)


def test_each_obstacle_is_named(rng):
    data = survey(rng).assign(lone=np.arange(200) == 0, three=np.arange(200) % 3)
    model = gf.ols("y ~ a + b + c + g", data)
    for summary, text, reason in [
        (model.summary(data, cov="cluster", groups="g"), "g[q] = g[r]", "one group"),
        (model.summary(data, cov="cluster", groups="three"), "a = b = c = 0", "no more groups"),
        (gf.ols("y ~ a + lone", data).summary(data, cov="HC1"), "lone + a", "leverage 1"),
        (gf.ols("I(a + b) ~ a + b + c", data).summary(), "c", "exact"),
        (gf.ols("y ~ a + b", data[:3]).summary(), "a", "exact"),
    ]:
        found = summary.test(text)
        assert np.isnan([found.f, found.pvalue]).all()
        assert reason in found.notes[0]


def test_names_may_hold_anything(rng):
    names = ["a", "b", "a-b", "a b", "f(x, y=2)", "p:q[<= 3]", "2", "1e3x", "(a)", "`", "-a"]
    X = pd.DataFrame(rng.normal(size=(40, len(names))), columns=names)
    summary = gf.LinearRegression().fit(X, rng.normal(size=40)).summary()
    coef = dict(zip(summary.names, summary.coef, strict=True))
    for name in names:
        assert summary.test(name).estimate == pytest.approx(coef[name])
        written = f"`{name}`" if name == "2" else name
        expected = 2 * coef[name] - coef["intercept"]
        assert summary.test(f"2*{written} = intercept").estimate == pytest.approx(expected)
    assert summary.test("a - b").estimate == pytest.approx(coef["a"] - coef["b"])


@pytest.mark.parametrize(
    ("hypotheses", "message"),
    [
        ((), "takes text"),
        ((np.eye(2),), "takes text"),
        (("",), "at its start"),
        (("a*b = 0",), "linear"),
        (("a^2 = 1",), "linear"),
        (("a > 0",), "operator is due"),
        (("a = 2 b",), "linear"),
        (("a/0 = 1",), "divides by zero"),
        (("(a = 1",), "closing bracket"),
        (("a = a",), "restricts no coefficient"),
        (("a = 1e999",), "too large"),
        (("a = 0", "2*a = 1"), "contradict"),
        (("g[qq] = 0",), r"Did you mean 'g\[q\]'"),
        (("g = 0",), r"test\('g'\)"),
        (("__import__('os').getcwd() = 0",), "no coefficient"),
        (("(" * 5000 + "a",), "nested at most"),
        (("a+" * 60_000,), "limit is 100,000"),
    ],
)
def test_refusals(rng, hypotheses, message):
    with pytest.raises(ValueError, match=message):
        gf.ols("y ~ a + b + g", survey(rng)).summary().test(*hypotheses)


@given(
    st.lists(
        st.sampled_from([*"+-*/()=,` .e", "x0", "x1", "2", "0", "1e308", "1e-320"]), max_size=9
    )
)
def test_any_text_is_tested_or_refused(pieces):
    summary = gf.LinearRegression().fit(columns(A, B), Y).summary()
    try:
        found = summary.test("".join(pieces))
    except gf.exceptions.InputError:
        return
    assert 0 <= found.pvalue <= 1


def test_summaries_without_errors_refuse_tests():
    summary = gf.Ridge().fit(columns(A), Y).summary()
    assert np.isnan(summary.covariance).all()
    with pytest.raises(ValueError, match="penalty biases"):
        summary.anova()


def test_a_summary_keeps_its_tests_when_copied(rng):
    data = survey(rng)
    summary = gf.ols("y ~ a*g", data).summary(data, cov="HC2")
    for copied in (pickle.loads(pickle.dumps(summary)), copy.deepcopy(summary)):
        assert_array_equal(copied.anova().f, summary.anova().f)
        assert_array_equal(copied.covariance, summary.covariance)
    assert str(pickle.loads(pickle.dumps(summary.anova()))) == str(summary.anova())


def test_several_targets():
    summaries = gf.LinearRegression().fit(columns(A), columns(B, Y)).summary()
    assert_allclose(np.einsum("tjj->tj", summaries.covariance), summaries.stderr**2)
    assert_allclose(summaries[1].anova()["x0"].sum_sq, 1058 / 35)
