"""Formulas, against formulaic's columns, statsmodels' fits, R's bases and exact arithmetic."""

import itertools
import json
import pickle
import time
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gramfit as gf
from gramfit.exceptions import InputError, MomentsOmittedWarning


def table(n=400, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "a": rng.normal(size=n),
            "b": rng.uniform(0.5, 3, n),
            "c": rng.uniform(-1, 1, n),
            "k": rng.integers(0, 3, n),
            "g": rng.choice(list("xyz"), n),
            "h": rng.choice(list("pq"), n),
            "w": rng.uniform(0.5, 2, n),
        }
    )
    return frame.assign(y=np.exp(0.3 * frame.a + 0.5 * rng.normal(size=n)))


DATA = table()
#: Each as gramfit and formulaic spell it.
VARIABLES = ("a", "np.log(b)", "I(c**2)", "g", "h", "C(k)", "scale(c)", "poly(b, 2)", "bs(w, df=4)")


def random_formula(rng):
    variables = rng.choice(VARIABLES, 5, replace=False)

    def part():
        chosen = rng.choice(variables, rng.integers(1, 4), replace=False).tolist()
        if len(chosen) == 3 and rng.random() < 0.4:
            return rng.choice(["({} + {}):{}", "({} + {})*{}", "({} + {} + {})**2"]).format(*chosen)
        return rng.choice([":", "*"]).join(chosen)

    ending = rng.choice(["", "", " - 1", " + 0", f" - {variables[0]}"])
    return f"np.log(y) ~ {' + '.join(part() for _ in range(rng.integers(2, 4)))}{ending}"


def names(formula, data=DATA):
    return gf.ols(formula, data).coef_names_.tolist()


def refusal(formula, data=DATA, **options):
    with pytest.raises(ValueError, match=r"\w") as caught:
        gf.ols(formula, data, **options)
    return str(caught.value)


@pytest.mark.parametrize("seed", range(60))
def test_random_formulas_span_what_formulaic_does(seed):
    formulaic, sm = pytest.importorskip("formulaic"), pytest.importorskip("statsmodels.api")
    formula, data = random_formula(np.random.default_rng(seed)), table(1200, seed)
    y, X = formulaic.model_matrix(formula, data)
    model, truth = gf.ols(formula, data, "w"), sm.WLS(y, X, data.w).fit()
    assert len(model.coef_) + ("Intercept" in X) == X.shape[1]
    np.testing.assert_allclose(model.predict(data), truth.fittedvalues, rtol=0, atol=1e-9)
    # Any of formulaic's columns is fitted exactly, so the spaces are the same.
    mixed = data.assign(y=np.exp(X.to_numpy() @ np.cos(np.arange(X.shape[1])) / 10))
    np.testing.assert_allclose(gf.ols(formula, mixed).predict(mixed), np.log(mixed.y), atol=1e-9)


def parts_of(name):
    """Return what gramfit's and statsmodels' names for a term or a coefficient have in common."""
    return frozenset(name.replace(" ", "").replace("[T.", "[").lower().split(":"))


@pytest.mark.parametrize("seed", range(40))
def test_random_formulas_have_the_tests_of_statsmodels(seed):
    sm = pytest.importorskip("statsmodels.api")
    rng, data = np.random.default_rng(seed), table(1200, seed)
    variables = rng.choice([*VARIABLES[:6], "center(c)", "bs(w, df=4)"], 5, replace=False)
    # Whole crossings, since what a product means without its parts depends on the contrasts.
    shapes = ["{}", "{}*{}", "{}*{}*{}", "({} + {})*{}", "({} + {} + {})**2"]
    terms = (rng.choice(shapes).format(*rng.permutation(variables)) for _ in range(3))
    formula, cov = f"np.log(y) ~ {' + '.join(terms)}", ("classical", "HC1", "HC3")[seed % 3]
    robust = None if cov == "classical" else cov
    ours = gf.ols(formula, data, cov=cov).summary()
    truth = sm.formula.ols(formula, data).fit(cov_type=robust or "nonrobust")

    expected = sm.stats.anova_lm(truth, typ=2, robust=robust).drop("Residual").rename(parts_of)
    found = ours.anova().to_frame("pandas").rename(parts_of)
    assert set(found.index) == set(expected.index)
    for term, row in expected.iterrows():
        own = found.iloc[list(found.index).index(term)]
        assert [own.df, own.f, own.pvalue] == pytest.approx(list(row[1:]), rel=1e-9)
        assert robust or own.sum_sq == pytest.approx(row.sum_sq, rel=1e-9)

    theirs = [parts_of(name) for name in truth.params.index]
    named = [name for name in ours.names if "bs(" not in name]  # whose columns count from 0 there
    factors, values = rng.normal(size=(min(3, len(named)), len(named))), rng.normal(size=3) / 10
    restrictions = np.zeros((len(factors), len(theirs)))
    restrictions[:, [theirs.index(parts_of(name)) for name in named]] = factors
    sums = (" + ".join(map("{}*{}".format, row, named)) for row in factors.tolist())
    test = ours.test(*map("{} = {}".format, sums, values.tolist()))
    wald = truth.f_test((restrictions, values[: len(factors)]))
    assert (test.f, test.df_num, test.df_den) == pytest.approx(
        (wald.fvalue, wald.df_num, wald.df_denom), rel=1e-9
    )


@pytest.mark.parametrize("cov", ["classical", "HC3"])
def test_the_null_model_is_the_mean(tmp_path, cov):
    smf = pytest.importorskip("statsmodels.formula.api")
    truth = smf.wls("y ~ 1", DATA, weights=DATA.w).fit(
        cov_type=cov.replace("classical", "nonrobust")
    )
    fitted = gf.ols("y ~ 1", DATA, "w", cov)
    fitted.save(tmp_path / "model.json")
    for model in (fitted, gf.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fitted))):
        summary, mean = model.summary(), truth.params.item()
        assert (summary.names, summary.notes, len(summary.anova())) == (["intercept"], [], 0)
        assert [model.intercept_, *summary.coef, *model.predict({"z": [1, 2]})] == pytest.approx(
            [mean] * 4, rel=1e-12
        )
        assert summary.covariance == pytest.approx(truth.cov_params().to_numpy(), rel=1e-9)
        assert (summary.aic, summary.df_resid) == pytest.approx((truth.aic, 399), rel=1e-9)
    rows = [line.split()[0] for line in str(gf.table([fitted])).splitlines() if line[:1].isalnum()]
    assert rows[:2] == ["intercept", "Std."]
    assert gf.Lasso().fit_formula("y ~ 1", [DATA[:9], DATA[9:]], "w").intercept_ == pytest.approx(
        mean
    )


def test_text_that_no_row_has_is_pointed_out():
    with pytest.warns(UserWarning, match=r"no row has 'X' in column 'g'.*\['x', 'y', 'z'\]"):
        gf.ols("y ~ I(a > 0 & g != 'X')", DATA.sort_values("g"))


def test_coefficients_and_errors_are_statsmodels():
    smf = pytest.importorskip("statsmodels.formula.api")
    formula = "np.log(y) ~ a*g + g*h + I(b**2)"
    ours = gf.ols(formula, DATA, "w", cov="HC3").summary()
    truth = smf.wls(formula, DATA, weights=DATA.w).fit(cov_type="HC3")
    theirs = [n.replace("[", "[T.").replace("**", " ** ") for n in ours.names[1:]]
    np.testing.assert_allclose(ours.coef, truth.params[["Intercept", *theirs]], rtol=1e-9)
    np.testing.assert_allclose(ours.stderr, truth.bse[["Intercept", *theirs]], rtol=1e-9)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("y ~ g*a", "g[y] g[z] a g[y]:a g[z]:a"),
        ("y ~ a:g", "a:g[x] a:g[y] a:g[z]"),
        ("y ~ h + h:g", "h[q] h[p]:g[y] h[q]:g[y] h[p]:g[z] h[q]:g[z]"),
        ("y ~ 0 + h + g", "h[p] h[q] g[y] g[z]"),
        ("y ~ C(k,ref=1) + C(h,'q')", "C(k,ref=1)[0] C(k,ref=1)[2] C(h,'q')[p]"),
        ("y ~ a + a^2 + I(a ** 2) + b**3", "a a^2 b**3"),
        ("y ~ (a + b + c)^2 - a:c", "a b c a:b b:c"),
        ("log(y) ~ . - g - h - w", "a b c k"),
        ("y ~ poly(a,2):b", "poly(a,2)[1]:b poly(a,2)[2]:b"),
    ],
)
def test_terms_are_named_as_written(formula, expected):
    assert names(formula) == expected.split()


@pytest.mark.parametrize(
    ("term", "truth"),
    [
        ("a^2", lambda d: d.a**2),
        ("(a)**2", lambda d: d.a**2),
        ("I(-a^2 + 2*b/(1 + w) - 1e-1)", lambda d: -(d.a**2) + 2 * d.b / (1 + d.w) - 0.1),
        ("I(a - b - c)", lambda d: d.a - d.b - d.c),
        ("I(b/w/2)", lambda d: d.b / d.w / 2),
        ("I(2^b^-1)", lambda d: 2 ** (1 / d.b)),
        ("I((k + 1)^-1)", lambda d: 1 / (d.k + 1)),
        ("I(a > 0 & g != 'x' | !(b <= 2))", lambda d: ((d.a > 0) & (d.g != "x")) | (d.b > 2)),
        ("I((a > 0) == True & (b > 1) == FALSE)", lambda d: (d.a > 0) & (d.b <= 1)),
        ("log1p(b) ", lambda d: np.log1p(d.b)),
        ("sqrt(abs(a))", lambda d: np.abs(d.a) ** 0.5),
        ("I(log2(b) + np.log10(w)*exp(c))", lambda d: np.log2(d.b) + np.log10(d.w) * np.exp(d.c)),
        ("center(b)^2", lambda d: (d.b - d.b.mean()) ** 2),
        ("scale(log(b))", lambda d: (np.log(d.b) - np.log(d.b).mean()) / np.log(d.b).std()),
    ],
)
def test_a_term_has_its_value(term, truth):
    model = gf.ols(f"y ~ {term}", DATA.assign(y=3 + 2.0 * truth(DATA)))
    assert [model.intercept_, *model.coef_] == pytest.approx([3, 2], rel=1e-12)


#: From R's lm and predict: a term, its coefficients, and its predictions at -10 and 200.
R_BASES = [
    (
        "poly(x, 3)",
        [0.161780603294, -2.81212621673, -1.70317428718, 1.743611241],
        [-0.898655425548, 1.1761082339],
    ),
    (
        "bs(x, df=5)",
        [
            0.048793426089,
            0.30404511189,
            1.4718317526,
            -0.0483063930982,
            -1.5667145504,
            -0.733119513006,
        ],
        [-0.191610622883, 1.97738638712],
    ),
    (
        "bs(x, knots=c(40, 90), degree=2)",
        [0.0130578432806, 0.784532012413, 1.14212088647, -1.41611069434, -0.783882370185],
        [-0.47944484845, 0.334636893904],
    ),
    (
        "ns(x, df=4)",
        [0.0488884820032, 1.26896157481, -1.34219807657, -0.265556204202, -1.3658184876],
        [-0.288934126462, -0.731793631981],
    ),
]


@pytest.mark.parametrize(("term", "coef", "beyond"), R_BASES)
def test_bases_are_those_of_r(term, coef, beyond):
    x = np.arange(1, 31.0) ** 1.5
    model = gf.ols(f"y ~ {term}", {"x": x, "y": np.sin(x / 30)})
    assert [model.intercept_, *model.coef_] == pytest.approx(coef, rel=1e-9)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert model.predict({"x": [-10, 200]}) == pytest.approx(beyond, rel=1e-9)
    assert len(caught) == term.startswith("bs")


def test_offsets_cost_no_digits():
    t = np.arange(-20, 21)
    y = 5.0 + 3 * t + 2 * t**2
    for offset in (2000, 10**8, 10**9):
        model = gf.ols("y ~ x + x^2", {"x": t + offset, "y": y})
        assert model.coef_ == pytest.approx([3 - 4 * offset, 2], rel=1e-9)
    for x in (t + 1e8, t / 8 + 1e12, t + 17 * 10**17):
        for terms in ("poly(x, 2)", "center(x) + center(x)^2"):
            assert gf.ols(f"y ~ {terms}", {"x": x, "y": y}).predict({"x": x}) == pytest.approx(
                y, 1e-12
            )
    huge = gf.ols("y ~ x^2", {"x": t * 10**10, "y": 1.0 * t**2})  # which overflows 64 bits
    assert huge.coef_ == pytest.approx([1e-20], rel=1e-12, abs=0)


def test_every_kind_of_table_gives_the_same_fit():
    formula = "log(y) ~ a*g + ns(b, 3) + C(k):h + I(h == 'p'):c + `my \\`col`"
    data = DATA.assign(**{"my `col": DATA.w**2})
    model = gf.ols(formula, data, "w")
    assert "my `col" in model.coef_names_
    lists = {name: data[name].tolist() for name in data}
    for other in (pl.DataFrame(lists), pa.table(lists), lists, data.astype({"g": "category"})):
        assert np.array_equal(gf.ols(formula, other, "w").coef_, model.coef_)
        assert np.array_equal(model.predict(other), model.predict(data))
    assert model.score(data) == pytest.approx(model.r2_)
    assert set(model.feature_names_in_) == {"a", "g", "b", "k", "h", "c", "my `col"}
    with pytest.raises(ValueError, match=r"the model predicts log\(y\)"):
        model.score(data, data.y)
    with pytest.raises(TypeError, match="named columns"):
        model.predict(np.ones((1, len(model.coef_))))


def test_dates_can_be_levels():
    data = DATA.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(DATA.k, "D"))
    assert names("y ~ C(day)", data) == ["C(day)[2020-01-02]", "C(day)[2020-01-03]"]
    assert "dates" in refusal("y ~ day", data)


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
def test_a_date_is_one_level_whatever_holds_it(zone):
    data = DATA.assign(day=pd.Timestamp("2020-01-01", tz=zone) + pd.to_timedelta(DATA.k * 12, "h"))
    model, means = gf.ols("y ~ C(day)", data), data.groupby("k").y.transform("mean").to_numpy()
    for days in (data.day.tolist(), [day.to_pydatetime() for day in data.day]):
        assert model.predict({"day": days}) == pytest.approx(means)
    assert model.predict(pl.from_pandas(data[["day"]])) == pytest.approx(means)


def test_dropped_rows_teach_nothing():
    data = DATA.copy()
    data.loc[3, "a"], data.loc[5, "g"], data.loc[7, "w"], data.loc[9, "y"] = [np.nan] * 4
    data.loc[3, "b"], data.loc[11, "w"], data.loc[11, "a"] = -1, 0, 1e6
    formula = "y ~ scale(a)*g + bs(log(b), 4) + I(a > 0)"
    model, truth = gf.ols(formula, data, "w", missing="drop"), data.drop([3, 5, 7, 9, 11])
    assert model.coef_ == pytest.approx(gf.ols(formula, truth, "w").coef_, rel=1e-9)
    assert model.n_dropped_ == 4
    assert np.flatnonzero(np.isnan(model.predict(data[:7]))).tolist() == [3, 5]
    assert "a missing value at row 3, column 'a'" in refusal("y ~ I(a > 0)", data.drop(9))
    assert "a missing value at row 5, column 'g'" in refusal("y ~ b:g", data.drop(9))
    # A value that has no logarithm is not a gap, to be dropped unseen.
    assert "at row 3, column 'log(b)'. There, b is -1" in refusal(
        "y ~ log(b)", data, missing="drop"
    )


def test_a_gap_in_the_groups_drops_its_row():
    data = DATA.assign(unit=np.arange(400) // 5 * 1.0)
    data.loc[4, "unit"] = np.nan
    options = {"cov": "cluster", "groups": "unit"}
    model = gf.ols("y ~ . - h", data, missing="drop", **options)
    assert "unit" not in model.coef_names_
    truth = gf.ols("y ~ . - h", data.dropna(), **options).summary().stderr
    assert model.summary().stderr == pytest.approx(truth, rel=1e-10)
    assert model.summary(data, **options).stderr == pytest.approx(truth, rel=1e-10)


def test_a_cell_that_the_fit_never_saw_is_not_predicted():
    model = gf.ols("y ~ g*h", DATA.query("not (g == 'z' and h == 'q')"))
    with pytest.raises(gf.BadValueError, match=r"unseen level 'g\[z\]:h\[q\]'"):
        model.predict(DATA)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ a + bb", "no column 'bb'; did you mean 'b'?\n    y ~ a + bb\n            ^"),
        ("y ~ a +* b", "has '*' where a column or a term is due\n    y ~ a +* b\n           ^"),
        ("y ~ (a + b", "ends where a ) is due"),
        ("y ~ a b", "backticks"),
        ("a + b", "the ~ of"),
        ("~ a", "no response"),
        ("y/b ~ a", "write I(y/b)"),
        ("y ~ a/b", "write I(a/b)"),
        ("y ~ 2*a", "inside I()"),
        ("y ~ a*a", "a square is x^2"),
        ("y ~ g^2", "Arithmetic needs numbers"),
        ("y ~ (a:b)^2", "only a sum of terms"),
        ("y ~ I(0 < a < 1)", "do not chain"),
        ("y ~ factor(k)", "did you mean C?"),
        ("y ~ __import__('os').getcwd()", "where + or the end is due"),
        ("y ~ exec('1')", "no function 'exec'"),
        ("y ~ log(a, 2)", "does not take this argument"),
        ("y ~ log(poly(a, 2))", "must stand alone"),
        ("y ~ poly(k, 3)", "more than 3 different values"),
        ("y ~ bs(a, df=2)", "from 3 to 200"),
        ("y ~ ns(k, df=8)", "strictly between"),
        ("y ~ C(g, ref='u')", "no row has the level 'u'"),
        ("y ~ log(k)", "column 'log(k)'. There, k is 0"),
        ("y ~ I(g > 'x')", "only be compared by == or !="),
        ("y ~ 2020", "name in backticks"),
        ("y ~ Q('a')", "name in backticks"),
        ("y ~ np.power(a, 2)", "x^2"),
        ("y ~ a + offset(b)", "subtract it from the response"),
        ("y ~ C(g, Treatment('z'))", "ref='level'"),
        ("y ~ 0", "no terms"),
        ("y ~ a + y", "also a term"),
        ("g ~ a", "the text"),
    ],
)
def test_a_bad_formula_is_explained(formula, message):
    assert message in refusal(formula)


def test_limits_are_met_quickly():
    wide = pd.DataFrame(np.ones((2, 300))).add_prefix("x").assign(y=1.0)
    ids = pd.DataFrame({"g": np.arange(10**5) % 997, "h": np.arange(10**5) % 991, "y": 1.0})
    start = time.process_time()
    for formula, data, message in [
        ("y ~ " + "a + " * 30_000 + "a", DATA, "100,000"),
        ("y ~ " + "(" * 5000 + "a" + ")" * 5000, DATA, "nested more than 50"),
        ("y ~ I(" + "-" * 5000 + "a)", DATA, "nested more than 50"),
        ("y ~ I(a" + "*a" * 5000 + ")", DATA, "nested more than 50"),
        ("y ~ " + "*".join(f"x{j}" for j in range(40)), wide, "20,000 columns"),
        ("y ~ (.)^3", wide, "20,000 columns"),
        ("y ~ bs(a, 200):bs(b, 200)", DATA, "20,000 columns"),
        ("y ~ C(g):C(h)", ids, "20,000 columns"),
    ]:
        assert message in refusal(formula, data)
    assert time.process_time() - start < 20


WORDS = """+ - * : / ^ ** ( ) ( ) ~ | & ! , = < == [ ] . 0 1 2 1e999 .5 ` ' a b g k y 'x' True
I( C( log( poly( bs( ns( scale( c( df= ref= knots= raw= degree= lower_bound="""
TOKENS = WORDS.split()


@settings(max_examples=400)
@given(st.one_of(st.text(max_size=20), st.lists(st.sampled_from(TOKENS), max_size=9).map(" ".join)))
def test_any_text_is_fitted_or_refused(text):
    for formula in (f"y ~ {text}", f"y ~ I({text})", f"y ~ bs(a, {text})"):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                model = gf.ols(formula, DATA[:60])
            except InputError:
                continue
        assert np.isfinite(model.coef_).all()


@pytest.mark.parametrize("name", ["Ridge", "Lasso", "ElasticNet", "RidgeCV", "LassoCV"])
def test_a_penalised_model_has_every_level(name):
    parameters = {} if name.endswith("CV") else {"alpha": 0.003}
    model = getattr(gf, name)(**parameters).fit_formula("log(y) ~ a*g + g:h", DATA, "w")
    levels, cells = pd.get_dummies(DATA.g), pd.get_dummies(DATA.h + DATA.g)
    X = np.column_stack([DATA.a, levels, levels.mul(DATA.a, axis=0), cells]).astype(float)
    truth = getattr(gf, name.removesuffix("CV"))(getattr(model, "alpha_", 0.003))
    assert model.predict(DATA) == pytest.approx(
        truth.fit(X, np.log(DATA.y), DATA.w).predict(X), abs=1e-6
    )


def test_fit_formula_changes_no_parameter_and_fails_whole():
    model = gf.Ridge().fit_formula("y ~ a - 1", DATA)
    assert (model.intercept_, model.fit_intercept) == (0, True)
    for formula in ("y ~ a | g", "y ~ a | b ~ c", "y ~ a | g + h^k | b ~ c + w"):
        with pytest.raises(ValueError, match="no fixed effects or instruments"):
            model.fit_formula(formula, DATA)
    with pytest.raises(ValueError, match="from a formula"):
        model.partial_fit(DATA[["a"]], DATA.y)
    assert model.coef_names_.tolist() == ["a"]


@pytest.mark.parametrize("model", [gf.LinearRegression(), gf.LassoCV()], ids=repr)
def test_chunks_and_dask_give_the_whole_fit(model):
    dd = pytest.importorskip("dask.dataframe")
    formula = (
        "log(y) ~ a*C(g, ref='z') + C(k)*h + ns(b, knots=[1, 2], lower_bound=0, upper_bound=3)"
    )
    data = DATA.sort_values(["g", "k"], ignore_index=True)  # so that levels come late
    whole = model.fit_formula(formula, data, "w")
    coef, labels = whole.coef_, whole.coef_names_.tolist()
    parts = [data[start:stop] for start, stop in itertools.pairwise([0, 0, 3, 150, 400])]
    for source in (parts, iter(parts), lambda: parts, dd.from_pandas(data, 3)):
        assert model.fit_formula(formula, source, "w").coef_names_.tolist() == labels
        assert model.coef_ == pytest.approx(coef, abs=1e-6)
    assert model.predict(dd.from_pandas(data, 3)).compute().tolist() == model.predict(data).tolist()
    assert model.score(dd.from_pandas(data, 3)) == pytest.approx(model.r2_)
    for source in (parts, dd.from_pandas(data, 3)):
        with pytest.raises(ValueError, match="must see all the rows at once"):
            model.fit_formula("y ~ scale(a)", source)
    with pytest.raises(ValueError, match="numbers in some rows and categories in others"):
        model.fit_formula("y ~ a:g", [data, data.assign(g=1)])


@pytest.mark.parametrize("formula", ["y ~ x*g + z:h", "y ~ x:g - 1", "y ~ z:g + x:g + h"])
def test_interactions_of_many_levels(rng, formula):
    formulaic = pytest.importorskip("formulaic")
    data = pd.DataFrame(rng.normal((50, 0, 0), size=(5000, 3)), columns=list("xzy"))
    data["g"], data["h"] = (pd.Categorical(rng.integers(0, n, 5000)) for n in (70, 25))
    data["w"] = rng.integers(0, 3, 5000)
    X, roots = formulaic.model_matrix(formula, data).rhs.to_numpy(), np.sqrt(data.w.to_numpy())
    truth = X @ np.linalg.lstsq(X * roots[:, None], data.y * roots, rcond=None)[0]
    one, two = (gf.ols(formula, data, "w", n_jobs=n) for n in (1, 2))
    assert one.predict(data) == pytest.approx(truth, abs=1e-10)
    assert np.array_equal(one.coef_, two.coef_)


def test_indicators_are_never_expanded(rng):
    data = pd.DataFrame(rng.normal(size=(50_000, 2)), columns=["x", "y"])
    data["g"] = pd.Categorical(rng.integers(0, 100, len(data)))
    gf.ols("y ~ x*g", data[:1000])
    tracemalloc.start()
    gf.ols("y ~ x*g", data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * 8 * len(data)


SAVED = "scale(y) ~ . + poly(a, 2):g + ns(b, 3):h + g:h + center(c)^2 - a - b"


def test_what_terms_learn_is_saved(tmp_path):
    model, new = gf.ols(SAVED, DATA, "w", cov="HC1"), table(20, 1).drop(columns=["y", "w"])
    model.save(tmp_path / "model.json")
    gf.load(tmp_path / "model.json").save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_text() == (tmp_path / "model.json").read_text()
    assert b"gramfit._" not in pickle.dumps(model)
    for other in (gf.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(other.predict_interval(new), model.predict_interval(new))
        assert other.predict(new[:1]) == pytest.approx(model.predict(new)[:1], rel=1e-14)
        assert str(other.summary()) == str(model.summary())


@pytest.mark.parametrize(
    "damage",
    [
        lambda d: d["formula"].update(text="y ~ a"),
        lambda d: d["formula"].update(text="y ~ open('x')"),
        lambda d: d["formula"].update(text=1),
        lambda d: d["formula"].update(dot=["a"]),
        lambda d: d["formula"]["learned"].pop("scale(y)"),
        lambda d: d["formula"]["learned"]["ns(b, 3)"].reverse(),
        lambda d: d["formula"]["learned"]["poly(a, 2)"].pop(),
        lambda d: d["columns"]["categories"][-1]["cells"][0].append("x"),
        lambda d: d["columns"]["categories"][-2]["factors"].reverse(),
        lambda d: d.update(formula=None),
    ],
)
def test_a_damaged_formula_is_refused(tmp_path, damage):
    gf.ols(SAVED, DATA, "w").save(path := tmp_path / "model.json")
    damage(document := json.loads(path.read_text()))
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match="inconsistent"):
        gf.load(path)


MANY = [f"x{j}" for j in range(15_000)]


@pytest.mark.parametrize(
    "terms",
    [
        "__import__('pathlib').Path('ran').touch()",
        "open('ran', 'w')",
        f"`{'a' * 90_000}`:.",
        ":".join(f"({':'.join(MANY[j : j + 30])})" for j in range(0, 450, 30)) + ":.",
        ".:.",
        "(.)^99",
    ],
    ids=lambda terms: terms[:12],
)
def test_a_hostile_formula_runs_nothing_and_is_refused_cheaply(tmp_path, monkeypatch, terms):
    monkeypatch.chdir(tmp_path)
    gf.ols("y ~ a", DATA).save(path := tmp_path / "model.json")
    document = json.loads(path.read_text())
    document["formula"].update(text=f"y ~ {terms}", dot=MANY)
    path.write_text(json.dumps(document))
    tracemalloc.start()
    with pytest.raises(ValueError, match="inconsistent"):
        gf.load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("chunked", [False, True])
def test_a_cell_of_one_row_is_not_saved_unasked(tmp_path, chunked):
    corner = DATA.query("g == 'x' and h == 'p'").index  # the baseline, which has no column
    flagged = DATA.assign(flag=(DATA.a > 0) & (DATA.g != "x"))
    flagged.loc[corner[0], "flag"] = True
    for formula, data in (("y ~ g*h", DATA.drop(corner[1:])), ("y ~ g*flag", flagged)):
        model = gf.ols(formula, [data[:100], data[100:]] if chunked else data)
        with pytest.warns(MomentsOmittedWarning, match="a cell of an interaction"):
            model.save(tmp_path / "model.json")


@pytest.mark.parametrize(
    ("start", "truth", "term"),
    [
        ("a + b", lambda d: 3 * d.a**2, "I(a**2)"),
        ("a + log(b)", lambda d: 9 * np.log(d.b) ** 2, "I(log(b)**2)"),
        ("a + g", lambda d: 3 * d.a * (d.g == "z"), "a:g"),
        ("g + h", lambda d: 6 * (d.g == "z") * (d.h == "q"), "g:h"),
        ("a + c", lambda d: 4 * d.a * d.c, "a:c"),
    ],
)
def test_the_advice_of_check_can_be_pasted(rng, start, truth, term):
    data = DATA.assign(y=truth(DATA) + rng.normal(size=400))
    finding = gf.check(f"y ~ {start}", data).findings[0]
    assert finding.remedies[0].term == term
    assert term in finding.advice
    assert gf.check(f"y ~ {start} + {term}", data).findings == []


def test_check_finds_no_fault_in_a_formula_s_own_structure(rng):
    data = DATA.assign(y=rng.normal(size=400), year=2000 + 10 * DATA.c)
    assert gf.check("y ~ year*g + year^2 + bs(b, 6) + g*h", data).findings == []


def test_the_plot_of_a_formula_is_its_curve():
    figure = pytest.importorskip("matplotlib.figure")
    data = DATA.assign(y=DATA.b**2 + np.log(DATA.b) * (DATA.h == "q") + DATA.a)
    model = gf.ols("y ~ b^2 + log(b):h + a", data)
    ax = gf.plot.fit(model, data, ax=figure.Figure().subplots(), column="b")
    x, curve = ax.lines[0].get_data()
    assert curve == pytest.approx(x**2 + np.log(x) * np.mean(data.h == "q") + data.a.mean())
    points = ax.collections[0].get_offsets()
    assert np.abs(points[:, 1] - np.interp(points[:, 0], x, curve)).max() < 1e-9


def test_a_line_predicts_and_is_drawn_with_its_equation():
    figure = pytest.importorskip("matplotlib.figure")
    line = gf.fit_line([1, 2, 3], [1, 3, 5])
    assert (line.predict(10), line.predict([0, 4]).tolist()) == (19, [-1, 7])
    ax = gf.plot.fit(line, [1, 2, 3], [1, 3, 5], figure.Figure().subplots())
    assert ax.get_legend().get_texts()[0].get_text() == "y = 2x - 1, R² = 1.000"


def test_a_standardised_path_is_drawn_on_that_scale():
    figure = pytest.importorskip("matplotlib.figure")
    X = DATA[["a", "b"]]

    def drawn(path):
        return np.array(
            [each.get_ydata() for each in gf.plot.path(path, figure.Figure().subplots()).lines]
        )

    truth = drawn(gf.fit_path(X / X.std(ddof=0), DATA.y))
    assert drawn(gf.fit_path(X * [1e3, 1e-3], DATA.y, standardize=True)) == pytest.approx(
        truth, abs=1e-6
    )
