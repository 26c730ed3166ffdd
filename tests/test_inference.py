import pickle

import mpmath
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gramfit as gf
from truth import NIST, A, B, Y, columns, conditioned, digits, nist_problem, regression

ROBUST = ["HC0", "HC1", "HC2", "HC3", "cluster"]
COVARIANCES = ["classical", *ROBUST]
REAL = {
    "diabetes": ("y", ()),
    "prostate": ("lpsa", ("train",)),
    "mtcars": ("mpg", ("model",)),
    "hitters": ("Salary", ("League", "Division", "NewLeague")),
}


def fit(X, y, weights=None, **parameters):
    return gf.LinearRegression(**parameters).fit(X, y, weights)


def collinear_fit(X, y):
    with pytest.warns(gf.CollinearityWarning):
        return fit(X, y)


def summarise(model, X, y, cov, weights=None):
    groups = np.arange(len(y)) * 7 % 23 if cov == "cluster" else None
    return model.summary(X, y, weights, cov=cov, groups=groups)


def real_data(reference, name):
    X, y = reference.xy(f"real/{name}.csv", *REAL[name])
    return X[~np.isnan(y)], y[~np.isnan(y)]


def exact_errors(X, y, intercept=True):
    """Classical and HC3 standard errors and the leverages, to 100 digits."""
    with mpmath.workdps(100):
        design = mpmath.matrix((columns(np.ones(len(y)), X) if intercept else X).tolist())
        n, p = design.rows, design.cols
        inverse = (design.T * design) ** -1
        influence = inverse * design.T
        r = mpmath.matrix(y.tolist()) - design * (influence * mpmath.matrix(y.tolist()))
        h = [(design[i, :] * influence[:, i])[0] for i in range(n)]
        classical = [mpmath.sqrt(inverse[j, j] / (n - p)) * mpmath.norm(r) for j in range(p)]
        hc3 = [
            mpmath.norm([influence[j, i] * r[i] / (1 - h[i]) for i in range(n)]) for j in range(p)
        ]
        return [np.array(values, dtype=float) for values in (classical, hc3, h)]


def test_small_case():
    model = fit(columns(A), Y)
    summary = model.summary()
    assert_allclose(summary.coef, [-3 / 5, 46 / 35], rtol=1e-15)
    assert_allclose(summary.stderr, [1.4550405, 0.3736199], atol=1e-7)
    assert_allclose([summary.rss, summary.ess, summary.tss], [342 / 35, 1058 / 35, 40], rtol=1e-15)
    assert_allclose(
        model.summary(columns(A), Y, cov="HC3").stderr, [1.5312745, 0.5878959], atol=1e-7
    )
    assert_allclose(model.predict_interval([[7]]), [[2.671136], [14.528864]], atol=1e-6)
    confidence = model.predict_interval([[7]], kind="confidence")
    assert_allclose(confidence, [[4.560160], [12.639840]], atol=1e-6)


def test_rows_of_weight_zero_are_not_observations():
    summary = fit(columns(A), Y, [1, 1, 1, 1, 1, 0]).summary()
    assert summary.df_resid == 3
    assert_allclose(summary.stderr, [1.1489125, 0.3464102], atol=1e-7)


@pytest.mark.parametrize("name", NIST)
def test_certified_values(reference, name):
    X, y, certified = nist_problem(reference, name)
    summary = fit(X, y, fit_intercept=certified["intercept"]).summary()
    wanted = 7 if name == "filip" else 10
    assert digits(summary.r2, certified["r_squared"]) >= wanted
    assert digits(summary.ess, certified["anova"]["regression"]["sum_of_squares"]) >= wanted
    if float(certified["residual_sd"]) == 0:
        rounding = np.finfo(float).eps * np.abs(y).max()
        assert summary.sigma <= rounding
        assert summary.stderr.max() <= rounding
    else:
        assert digits(summary.stderr, certified["coefficient_sd"]) >= wanted
        assert digits(summary.sigma, certified["residual_sd"]) >= wanted
        assert digits(summary.f, certified["anova"]["f_statistic"]) >= wanted
        pairs = {"stderr": "coefficient_sd", "sigma": "residual_sd", "r2": "r_squared"}
        print(
            name, {k: f"{digits(getattr(summary, k), certified[v]):.1f}" for k, v in pairs.items()}
        )


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", REAL)
def test_agrees_with_statsmodels(reference, rng, name, weighted, intercept):
    X, y = real_data(reference, name)
    weights = rng.uniform(0.2, 5, len(y)) if weighted else None
    design = sm.add_constant(X) if intercept else X
    peer = sm.WLS(y, design, weights=weights) if weighted else sm.OLS(y, design)
    model = fit(X, y, weights, fit_intercept=intercept)
    for cov in COVARIANCES:
        options = {"groups": np.arange(len(y)) * 7 % 23} if cov == "cluster" else None
        theirs = peer.fit(
            cov_type=cov.replace("classical", "nonrobust"), cov_kwds=options, use_t=True
        )
        ours = summarise(model, X, y, cov, weights)
        pairs = {
            "coef": theirs.params,
            "stderr": theirs.bse,
            "t": theirs.tvalues,
            "pvalue": theirs.pvalues,
            "conf_int": theirs.conf_int(),
            "df_resid": theirs.df_resid,
            "rss": theirs.ssr,
            "ess": theirs.ess,
            "sigma": np.sqrt(theirs.scale),
            "r2": theirs.rsquared,
            "adjusted_r2": theirs.rsquared_adj,
            "f": theirs.fvalue,
            "log_likelihood": theirs.llf,
            "aic": theirs.aic,
            "bic": theirs.bic,
        }
        for figure, expected in pairs.items():
            assert_allclose(getattr(ours, figure), expected, rtol=1e-9, err_msg=f"{cov} {figure}")
        # So far into the tail, the probability magnifies the peer's own rounding of F.
        assert_allclose(np.log(ours.f_pvalue), np.log(theirs.f_pvalue), rtol=1e-9)
    predicted = peer.fit().get_prediction(design, weights=weights)
    ours = model.predict_interval(X, 0.9, sample_weight=weights)
    assert_allclose(columns(*ours), predicted.conf_int(obs=True, alpha=0.1), rtol=1e-9)
    ours = model.predict_interval(X, 0.9, "confidence")
    assert_allclose(columns(*ours), predicted.conf_int(alpha=0.1), rtol=1e-9)


@pytest.mark.parametrize("cov", COVARIANCES)
def test_long_data_agrees_with_statsmodels_on_any_number_of_threads(rng, cov):
    X, y = regression(rng, 70_001, 13)
    y += X[:, 0] * rng.normal(size=len(y))
    one, two = (summarise(fit(X, y, n_jobs=jobs), X, y, cov) for jobs in (1, 2))
    assert_array_equal(one.stderr, two.stderr)
    options = {"groups": np.arange(len(y)) * 7 % 23} if cov == "cluster" else None
    peer = sm.OLS(y, sm.add_constant(X))
    theirs = peer.fit(cov_type=cov.replace("classical", "nonrobust"), cov_kwds=options)
    assert_allclose(one.stderr, theirs.bse, rtol=1e-10)
    assert_allclose(one.f, theirs.fvalue, rtol=1e-9)


@given(
    seed=st.integers(0, 2**32),
    condition=st.sampled_from([1, 1e3, 1e6, 1e10]),
    offset=st.sampled_from([0, 1e3, 1e9]),
    noise=st.sampled_from([1, 1e-9]),
    intercept=st.booleans(),
)
def test_errors_keep_their_digits(seed, condition, offset, noise, intercept):
    rng = np.random.default_rng(seed)
    X = conditioned(rng, 24, 4, condition)
    y = X @ rng.normal(size=4) + noise * rng.normal(size=24)
    X = (X + offset / condition) * 10.0 ** rng.integers(-9, 10, size=4)
    model = fit(X, y, fit_intercept=intercept)
    classical, hc3, leverage = exact_errors(X, y, intercept)
    assert digits(model.summary().stderr, classical) >= 9
    assert digits(model.summary(X, y, cov="HC3").stderr, hc3) >= 9
    if noise == 1:
        summary = model.summary()
        lower, upper = model.predict_interval(X, kind="confidence")
        quantile = np.ptp(summary.conf_int[0]) / summary.stderr[0]
        assert digits(upper - lower, quantile * summary.sigma * np.sqrt(leverage)) >= 9


def test_long_nearly_exact_fit_with_an_offset(rng):
    X = np.round(rng.normal(size=(40_000, 6)) * 1024) / 1024
    errors = np.round(rng.normal(size=len(X)) * 1024) / 2**40
    y = X @ np.arange(1, 7) + errors  # exact, so that both fits have the same residuals
    model = fit(X + 1e9, y)
    for cov in COVARIANCES:
        expected = summarise(fit(X, errors), X, errors, cov).stderr[1:]
        assert digits(summarise(model, X + 1e9, y, cov).stderr[1:], expected) >= 10


def test_a_quiet_group_beside_a_noisy_one_keeps_its_digits(rng):
    X = columns(np.arange(40) % 2.0)
    y = rng.normal(size=40) * np.where(X[:, 0], 1e6, 1)
    assert digits(fit(X, y).summary(X, y, cov="HC3").stderr, exact_errors(X, y)[1]) >= 9


def test_units_do_not_change_tests():
    plain, tiny = fit(columns(A), Y).summary(), fit(columns(A * 1e-9), Y).summary()
    assert_allclose([tiny.t, tiny.pvalue], [plain.t, plain.pvalue], rtol=1e-14)


@pytest.mark.parametrize("cov", COVARIANCES)
def test_layouts_gaps_and_targets_give_the_plain_answer(rng, cov):
    X, y = regression(rng, 600, 5)
    X[rng.random(X.shape) < 0.5] = 0
    expected = summarise(fit(X, y), X, y, cov).stderr
    for form in (sp.csr_array(X), sp.csc_array(X), np.asfortranarray(X), pd.DataFrame(X)):
        model = fit(form, y)
        assert_allclose(summarise(model, form, y, cov).stderr, expected, rtol=1e-11)
        assert_allclose(model.predict_interval(form), fit(X, y).predict_interval(X), rtol=1e-9)
    gappy, longer = np.vstack([X, np.full((3, 5), np.nan)]), np.append(y, [1, np.nan, 2])
    dropped = summarise(fit(gappy, longer, missing="drop"), gappy, longer, cov)
    assert_allclose(dropped.stderr, expected, rtol=1e-11)
    assert "3 more dropped" in str(dropped)
    both = columns(X[:, 0] ** 2, y)
    assert_allclose(summarise(fit(X, both), X, both, cov).stderr[1], expected, rtol=1e-11)


def test_several_targets():
    model = fit(columns(A), columns(B, Y))
    summaries = model.summary()
    assert summaries.conf_int.shape == (2, 2, 2)
    assert_array_equal(summaries[1].pvalue, fit(columns(A), Y).summary().pvalue)
    assert summaries.to_frame().loc[(1, "x0"), "stderr"] == summaries.stderr[1, 1]
    assert "Target 1" in str(summaries)
    named = fit(columns(A), pd.DataFrame({"b": B, "y": Y})).summary()
    assert named.to_frame().loc[("y", "x0"), "stderr"] == summaries.stderr[1, 1]
    assert "Target 'y'" in str(named)
    lower, upper = model.predict_interval([[7], [8], [9]])
    assert lower.shape == (3, 2)
    assert_allclose([lower[0, 1], upper[0, 1]], [2.671136, 14.528864], atol=1e-6)


def test_collinear_columns_show_nan_and_leave_the_others_alone():
    X = pd.DataFrame({"a": A, "b": B, "twice": 2 * A})
    model, reduced = collinear_fit(X, Y), fit(columns(A, B), Y)
    for cov in ("classical", "HC3"):
        summary, expected = model.summary(X, Y, cov=cov), reduced.summary(columns(A, B), Y, cov=cov)
        assert_allclose(summary.stderr, [expected.stderr[0], np.nan, expected.stderr[2], np.nan])
        assert_array_equal(np.isnan(summary.pvalue), [False, True, False, True])
        assert_allclose([summary.f, summary.aic], [expected.f, expected.aic])
        assert "collinear" in summary.notes[0]
        assert "'a' and 'twice'" in summary.notes[0]
    with pytest.warns(gf.CollinearityWarning, match="NaN at row 1"):
        limits = model.predict_interval(pd.DataFrame({"a": [7, 7], "b": 1, "twice": [14, 14.001]}))
    assert_allclose(limits, np.hstack([reduced.predict_interval([[7, 1]]), [[np.nan]] * 2]))


@pytest.mark.parametrize(
    ("X", "determined"),
    [
        (np.repeat(np.eye(3), 2, axis=0), False),
        (columns(np.repeat(np.eye(3), 2, axis=0), B + 1e9), False),
        (columns(A + 1e9, A + 1e9 + 5), False),
        (columns(A + 1e9, 2 * (A + 1e9)), True),
        (columns(A / 10, B / 3, A / 10 + B / 3), True),
        (columns(A / 10, B / 3, A / 10 + B / 3).astype(np.float32), True),
    ],
)
def test_the_intercept_is_undetermined_only_if_it_takes_part(X, determined):
    model = collinear_fit(X, Y)
    assert np.isfinite(model.summary().stderr[0]) == determined
    assert np.isfinite(model.predict_interval(X)).all()


def test_a_constant_column_is_left_out():
    summary = fit(columns(A, np.full(6, 0.1)), Y).summary()
    assert_allclose(summary.stderr, [1.4550405, 0.3736199, np.nan], atol=1e-7)
    assert "no variation in 'x1'" in str(summary)
    with pytest.warns(gf.CollinearityWarning, match="NaN at row 1"):
        limits = fit(columns(A, np.full(6, 0.1)), Y).predict_interval([[7, 0.1], [7, 0.2]])
    assert_allclose(limits, [[2.671136, np.nan], [14.528864, np.nan]], atol=1e-6)
    X = np.ones((6, 1))
    assert_allclose(fit(X, Y).summary(X, Y, cov="HC1").stderr, [np.sqrt(8 / 6), np.nan])


def test_rounding_is_not_significant_in_an_exact_fit(rng):
    X = rng.normal(size=(60, 3))
    summary = fit(X, X @ [1, 2, 0]).summary()
    assert np.isnan([*summary.t, *summary.pvalue, summary.f]).all()
    assert "exact" in summary.notes[0]


def test_new_rows_weights():
    heavy = fit(columns(A), Y, np.full(6, 1e4), missing="drop")
    with pytest.warns(UserWarning, match="weight 1"):
        heavy.predict_interval([[7]])
    limits = heavy.predict_interval([[7], [np.nan]], sample_weight=[1e4, np.nan])
    assert_allclose(limits, [[2.671136, np.nan], [14.528864, np.nan]], atol=1e-6)
    with pytest.raises(ValueError, match="indexes"):
        heavy.predict_interval(pd.DataFrame([7, 8]), sample_weight=pd.Series([1, 2], index=[1, 0]))


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.from_pandas, pa.table])
def test_frames_with_categories_and_gaps_agree_with_statsmodels(reference, convert):
    table = pd.read_csv(reference.path("real/hitters.csv"))
    table.loc[5, "Division"], table.loc[9, "Hits"] = None, np.nan
    X, y = table[["League", "Division", "Hits", "Years"]], table["Salary"]
    model = fit(convert(X), y.to_numpy(), missing="drop")
    kept = table.dropna()
    peer = sm.OLS.from_formula("Salary ~ League + Division + Hits + Years", kept)
    reordered = convert(table.iloc[:, ::-1])
    for cov, options in (("HC3", None), ("cluster", {"groups": kept["Years"]})):
        groups = options and reordered["Years"]
        ours = model.summary(reordered, reordered["Salary"], cov=cov, groups=groups)
        assert ours.names == ["intercept", "League[N]", "Division[W]", "Hits", "Years"]
        assert_allclose(ours.stderr, peer.fit(cov_type=cov, cov_kwds=options).bse, rtol=1e-9)
    limits = columns(*model.predict_interval(reordered))
    assert_allclose(limits[kept.index], peer.fit().get_prediction().conf_int(obs=True), rtol=1e-9)
    assert_array_equal(np.flatnonzero(np.isnan(limits[:, 0])), [5, 9])


def test_no_degrees_of_freedom(rng):
    model = fit(columns(A[:2]), Y[:2])
    for summary in (model.summary(), model.summary(columns(A[:2]), Y[:2], cov="HC3")):
        assert_array_equal(summary.coef, [-1, 2])
        assert np.isnan([*summary.stderr, *summary.pvalue, summary.sigma, summary.f]).all()
        assert "no residual degrees of freedom" in str(summary)
    with pytest.warns(RuntimeWarning, match="degrees of freedom"):
        assert np.isnan(model.predict_interval([[3]])).all()
    wide = collinear_fit(*regression(rng, 20, 300)).summary()
    assert np.isnan(wide.stderr).all()
    assert "no residual degrees of freedom" in str(wide)


def test_a_row_of_leverage_one_spoils_only_its_own_coefficient():
    X = columns(A, A == 6)
    summary = fit(X, Y).summary(X, Y, cov="HC3")
    assert_allclose(summary.stderr, [*exact_errors(columns(A[:5]), Y[:5])[1], np.nan])
    assert "leverage 1 alone decides 'x1'" in summary.notes[0]


def test_groups_may_be_any_labels(rng):
    X, y = regression(rng, 60, 3)
    model, codes = fit(X, y), np.arange(60) % 6
    expected = model.summary(X, y, cov="cluster", groups=codes).stderr
    text = [f"firm {code}" for code in codes]
    series = [pd.Series(text, dtype="category"), pl.Series(text), pa.array(text), pl.Series(codes)]
    dates = pd.Series(pd.to_datetime(codes, unit="D"))
    for groups in (text, np.array(text), codes / 3, -codes, dates, *series):
        assert_allclose(model.summary(X, y, cov="cluster", groups=groups).stderr, expected)
    few = model.summary(X, y, cov="cluster", groups=codes % 3)
    assert np.isnan(few.f)
    assert "3 groups cannot test 3 coefficients" in str(few)
    assert "so few groups" in str(few)
    with pytest.raises(ValueError, match="indexes of X and groups"):
        model.summary(pd.DataFrame(X), y, cov="cluster", groups=pd.Series(codes)[::-1])
    for groups in (
        [None, *text[1:]],
        [np.nan, *text[1:]],
        pd.Series([pd.NA, *text[1:]], dtype="string"),
        pa.chunked_array([pa.array([None, *text[1:]]).dictionary_encode()]),
        pl.Series([None, *codes[1:].tolist()]),
        np.append(np.nan, codes[1:]),
        np.ma.array(codes, mask=np.arange(60) == 0),
    ):
        with pytest.raises(ValueError, match="groups is missing at row 0"):
            model.summary(X, y, cov="cluster", groups=groups)


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ((), {"cov": "HC3"}, "pass both"),
        ((columns(A, B),), {}, "pass both"),
        ((), {"cov": "HC4"}, "choose from"),
        ((), {"level": 95}, "between 0 and 1"),
        ((columns(A, B), Y), {"cov": "cluster"}, "go together"),
        ((columns(A, B), Y), {"groups": A}, "go together"),
        ((columns(A, B), Y), {"cov": "cluster", "groups": [1, 2]}, "one group for each row"),
        ((columns(A, B), Y), {"cov": "cluster", "groups": [1] * 6}, "at least two"),
        ((columns(A, B)[:5], Y[:5]), {"cov": "HC3"}, "5 observations"),
        ((columns(A, B), Y, A), {"cov": "HC3"}, "weights differ"),
        ((columns(B, A), Y), {"cov": "HC3"}, "column 0 of X differs"),
        ((columns(A, B), Y + 1), {}, "y differs"),
        ((columns(A, B), Y[::-1]), {"cov": "HC3"}, "paired differently"),
        ((columns(A, B), Y * np.nan), {"cov": "HC3"}, "NaN at row 0"),
    ],
)
def test_bad_summary_arguments(arguments, keywords, message):
    with pytest.raises(ValueError, match=message):
        fit(columns(A, B), Y).summary(*arguments, **keywords)


def test_other_refusals():
    model = fit(pd.DataFrame({"a": A}), Y)
    with pytest.raises(gf.BadValueError, match="row 1, column 'a'"):
        model.predict_interval(pd.DataFrame({"a": [1, np.nan]}))
    with pytest.raises(ValueError, match="kind"):
        model.predict_interval([[1]], kind="mean")
    with pytest.raises(ValueError, match="options by name"):
        model.summary(columns(A), Y, "HC3")
    with pytest.raises(ValueError, match="above 0"):
        model.predict_interval([[1]], sample_weight=0)
    with pytest.raises(gf.NotFittedError):
        gf.LinearRegression().summary()


def test_penalised_models_have_no_tests():
    model = gf.Ridge(alpha=2.5).fit(columns(A), Y)
    summary = model.summary()
    assert_allclose(summary.coef, [-1 / 40, 23 / 20])
    assert summary.r2 == model.r2_
    assert np.isnan(summary.pvalue).all()
    assert list(summary.to_frame().columns) == ["coef"]
    assert "Ridge(alpha=2.5)" in str(summary)
    assert "std err" not in str(summary)
    with pytest.raises(ValueError, match="penalised"):
        model.predict_interval([[7]])
    with pytest.raises(ValueError, match="penalised"):
        model.summary(columns(A), Y, cov="HC3")


@pytest.mark.parametrize(
    ("model", "title"),
    [
        (gf.Lasso(1, positive=True), "Lasso(alpha=1, positive=True)"),
        (gf.RidgeCV([1e6, 0.5]), "RidgeCV(alpha=0.5)"),
        (gf.LassoCV(alphas=[50, 0.3], rule="1se"), "LassoCV(alpha=0.3, rule='1se')"),
        (
            gf.ElasticNetCV(l1_ratio=[0.1, 1], alphas=[9, 0.3]),
            "ElasticNetCV(alpha=0.3, l1_ratio=1)",
        ),
    ],
)
def test_a_search_reports_its_choice(rng, model, title):
    X = pd.DataFrame(rng.normal(size=(300, 3)), columns=["a", "b", "c"])
    summary = model.fit(X, 5 * X["a"] + 4 * X["c"] + rng.normal(size=300)).summary()
    assert summary.title == title
    assert summary.selected == (["a", "b", "c"] if "Ridge" in title else ["a", "c"])
    assert ("CV error" in str(summary)) == ("CV" in title)
    if "CV" in title:
        assert summary.cv_mse == model.mse_mean_.min()


def test_display_and_conversion():
    name = "<b>$a$</b>\x1b[31m"
    model = fit(pd.DataFrame({name: A, "intercept": B}), Y)
    summary = model.summary(level=0.9)
    assert "\x1b" not in str(summary)
    assert all(word in str(summary) for word in ("1.2192", "5%", "95%", "RSS", "AIC"))
    assert "<b>" not in summary._repr_html_()
    assert "&lt;b&gt;" in summary._repr_html_()
    frame = summary.to_frame()
    assert list(frame.index) == ["(intercept)", name, "intercept"]
    assert_array_equal(frame[["lower", "upper"]], summary.conf_int)
    assert summary.to_frame("polars")["term"].to_list() == list(frame.index)
    assert str(pickle.loads(pickle.dumps(summary))) == str(summary)
    assert str(pickle.loads(pickle.dumps(model)).summary(level=0.9)) == str(summary)


@pytest.mark.parametrize("unit", [1e-110, 1e110])
def test_robust_errors_whose_squares_are_out_of_range(unit):
    X, y = columns(A) / unit, Y * unit
    errors = fit(X, y).summary(X, y, cov="HC3").stderr
    assert_allclose(errors, [1.5312745 * unit, 0.5878959 * unit**2], rtol=1e-6)


@pytest.mark.parametrize("make", [gf.LinearRegression, gf.Ridge])
def test_the_summary_says_that_whole_numbers_as_text_are_categories(rng, make):
    power = rng.integers(60, 120, 300)
    y = 40 - 0.2 * power + rng.normal(size=300)
    X = pd.DataFrame({"hp": power.astype(str), "g": rng.choice(["u", "v"], 300)})
    levels = len(set(power))
    model = make().fit(X, y)
    assert len(model.categories_["hp"]) == levels
    (note,) = (note for note in model.summary().notes if "as text" in note)
    assert "'hp' holds whole numbers as text, which were taken as categories" in note
    assert f"({levels} levels)" in note
    assert "as text" not in str(make().fit(X.astype("category"), y).summary())
