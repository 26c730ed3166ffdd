import json
import pickle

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
from scipy.signal import lfilter
from statsmodels.stats.outliers_influence import variance_inflation_factor
from statsmodels.stats.stattools import durbin_watson

import faults
import gramfit as gf
from truth import columns, regression


def found(report):
    return [(finding.kind, finding.columns, finding.rows) for finding in report.findings]


def kinds(report):
    return [finding.kind for finding in report.findings]


@pytest.mark.parametrize("n", [200, 20_000])
@pytest.mark.parametrize("name", faults.CLEAN)
def test_clean_data_seldom_has_findings(name, n):
    assert faults.rates(None, faults.CLEAN[name], n, faults.runs_in_tests(n)).others <= 0.05


@pytest.mark.parametrize("n", [200, 20_000])
@pytest.mark.parametrize("name", faults.FAULTS)
def test_planted_faults_are_found_and_named(name, n):
    rates = faults.rates(*faults.FAULTS[name], n, faults.runs_in_tests(n))
    assert rates.found >= 0.95
    if name not in faults.COMPOUND:
        assert rates.others <= 0.1


@pytest.mark.parametrize(
    ("k", "expected"),
    [
        (1, []),
        (2, [("nonlinear", [0], [])]),
        (3, [("outlier", [], [2])]),
        (4, [("outlier", [0], [7])]),
    ],
)
def test_anscombe(reference, k, expected):
    table = reference.table("real/anscombe.csv")
    assert found(gf.check(table[f"x{k}"], table[f"y{k}"])) == expected


def test_a_million_rows_need_an_effect_that_matters(rng):
    X = rng.normal(size=(1_000_000, 4))
    noise = rng.gamma(100, 0.1, len(X)) * np.exp(0.02 * X[:, 1])
    y = X.sum(axis=1) + 0.02 * X[:, 0] ** 2 + noise - 10 * np.exp(0.02 * X[:, 1])
    assert found(gf.check(X, y)) == []
    y[[777_777, 5]] += (40, -20)
    assert found(gf.check(X, y + X[:, 2] ** 2)) == [
        ("outlier", [], [777_777, 5]),
        ("nonlinear", [2], []),
    ]


@pytest.mark.parametrize("weighted", [False, True])
def test_figures_agree_with_statsmodels(reference, rng, weighted):
    X, y = reference.xy("real/diabetes.csv", "y")
    y[17] += 900  # set aside for the findings, but not for these figures
    weights = rng.uniform(0.5, 2, len(y)) if weighted else None
    report = gf.check(X, y, weights)
    root, design = np.sqrt(weights) if weighted else np.ones(len(y)), sm.add_constant(X)
    peer = sm.OLS(y * root, design * root[:, None]).fit()
    influence = peer.get_influence()
    assert_allclose(report.residuals * root, peer.resid, rtol=1e-9)
    assert_allclose(report.fitted * root, peer.fittedvalues, rtol=1e-9)
    assert_allclose(report.leverage, influence.hat_matrix_diag, rtol=1e-9)
    assert_allclose(report.cooks_distance, influence.cooks_distance[0], rtol=1e-9)
    assert_allclose(report.studentised_residuals, influence.resid_studentized_external, rtol=1e-9)
    if not weighted:
        expected = [variance_inflation_factor(design, j) for j in range(1, 11)]
        assert_allclose(report.vif, expected, rtol=1e-9)


@given(
    seed=st.integers(0, 2**32),
    unit=st.sampled_from([1e-90, 1e-9, 1e9, 1e90]),
    offset=st.sampled_from([0, 1e9]),
)
def test_units_offsets_and_row_order_change_nothing(seed, unit, offset):
    rng = np.random.default_rng(seed)
    X, y = regression(rng, 300, 3)
    y += X[:, 1] * X[:, 2]
    y[4] += 30
    order = rng.permutation(300)
    plain, moved = gf.check(X, y), gf.check((X[order] + offset) * unit, (y[order] + offset) / unit)
    assert found(plain) == [(k, c, order[rows].tolist()) for k, c, rows in found(moved)]
    assert_allclose(moved.leverage, plain.leverage[order], rtol=1e-5)


@pytest.mark.parametrize("n", [12, 300, 60_000])
def test_wild_rows_hide_no_others_and_cause_nothing_else(rng, n):
    X, y = regression(rng, n, 2)
    wrong = y.copy()
    wrong[[3, 7]] += (1e15, 200)
    assert found(gf.check(X, wrong)) == [("outlier", [], [3, 7])]
    X[5] = 1e12
    assert [(kind, rows) for kind, _, rows in found(gf.check(X, y))] == [("outlier", [5])]


def test_a_far_row_on_the_line_causes_nothing_else(rng):
    X = rng.normal(size=(300, 3))
    X[8, :2] = 1e5
    report = gf.check(X, X.sum(axis=1) + rng.normal(size=300))
    assert [(kind, rows) for kind, _, rows in found(report)] == [("outlier", [8])]


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("n", [12, 300, 30_000])
def test_rounding_is_not_mistaken_for_a_pattern(rng, n, dtype):
    X, y = (values.astype(dtype) for values in regression(rng, n, 3, noise=0))
    for exact in (y, np.zeros(n), np.full(n, 0.1)):
        report = gf.check(X, exact)
        assert found(report) == []
        assert "exact" in report.notes[0]
    assert found(gf.check(X, y + X[:, 1] ** 2)) == [("nonlinear", [1], [])]
    y[4] += 1
    assert found(gf.check(X, y)) == [("outlier", [], [4])]


@pytest.mark.parametrize("seed", range(20))
def test_a_rare_category_is_no_outlier_in_an_exact_fit(seed):
    rng = np.random.default_rng(seed)
    X = columns(rng.normal(size=200), np.arange(200) < 5)
    report = gf.check(X, X @ rng.normal(size=2))
    assert found(report) == []
    assert not np.isinf(report.cooks_distance).any()


@pytest.mark.parametrize(
    ("shape", "term"),
    [
        (np.square, "I(x1**2)"),
        (np.log, "log(x1)"),
        (np.sqrt, "sqrt(x1)"),
        (np.exp, "exp(x1)"),
        (np.reciprocal, "I(1/x1)"),
        (lambda x: (x - 5) ** 3, "I(x1**2) + I(x1**3)"),
        (lambda x: np.sin(1.5 * x), "ns(x1, df=9)"),
    ],
)
def test_the_transform_is_the_true_one(rng, shape, term):
    X = rng.uniform(0.2, 10, (2000, 3))
    bent = shape(X[:, 1])
    y = X[:, 0] + 30 * bent / bent.std() + rng.normal(size=2000)
    assert gf.check(X, y).findings[0].evidence["term"] == term


def test_a_curve_in_the_target_suggests_its_transform(rng):
    X = rng.normal(size=(2000, 4))
    y = pd.Series(np.exp(0.3 * X.sum(axis=1) + 0.1 * rng.normal(size=2000)), name="pay")
    (finding,) = (each for each in gf.check(X, y).findings if each.kind == "nonlinear")
    assert finding.advice == "Fit log(pay) in place of pay."
    assert found(gf.check(X, np.log(y))) == []
    logged = np.log(20 + X.sum(axis=1) + 0.1 * rng.normal(size=2000))
    assert gf.check(X, logged).findings[0].advice == "Fit exp(y) in place of y."


def test_a_skewed_column_is_a_finding_only_if_a_transform_helps(rng):
    x, noise = rng.lognormal(size=1000), rng.normal(size=1000)
    bent, straight = (gf.check(columns(x), y + noise) for y in (3 * np.log(x), x))
    assert found(bent) == [("nonlinear", [0], []), ("nonnormal", [0], [])]
    assert found(straight) == []
    assert "skew in column 0" in straight.notes[0]


def test_collinear_groups_are_apart_and_the_advice_cures_them(rng):
    X, y = regression(rng, 500, 9)
    X[:, 4] = 2 * X[:, 0]
    X[:, 6] = X[:, 1] - X[:, 3] + 0.05 * X[:, 6]
    X[:, 8] = 0.1
    report = gf.check(X, y)
    assert [finding.columns for finding in report.findings] == [[0, 4], [1, 3, 6], [8]]
    assert_array_equal(report.vif[[0, 4, 8]], [np.inf, np.inf, np.nan])
    surplus = [j for finding in report.findings for j in finding.evidence["drop"]]
    assert surplus == [4, 6, 8]
    assert found(gf.check(np.delete(X, surplus, axis=1), y)) == []


@pytest.mark.parametrize(
    "term",
    [np.log, np.log1p, np.sqrt, np.square, lambda x: 1 / x, lambda x: np.round(x**3, 1)],
)
def test_the_cure_for_a_curve_is_not_called_collinear(rng, term):
    X, y = regression(rng, 300, 2)
    x = rng.uniform(5, 10, 300)
    report = gf.check(columns(x, term(x), X), y)
    assert "collinear" not in kinds(report)
    assert report.vif[0] > 10
    assert "power, product or logarithm" in report.notes[0]
    (finding,) = gf.check(columns(x, x * X[:, 0], x + X[:, 1] / 100, X[:, 0]), y).findings[-1:]
    assert (finding.kind, finding.columns) == ("collinear", [0, 2])


def test_the_end_of_a_steep_curve_is_no_outlier(rng):
    X, y = regression(rng, 2000, 3)
    y += np.exp(2 * X[:, 1])
    report, end = gf.check(X, y), int(X[:, 1].argmax())
    assert "outlier" not in kinds(report)
    assert report.studentised_residuals[end] > 8
    assert (report.findings[0].kind, report.findings[0].rows[0]) == ("nonlinear", end)
    for wrong in (-y[end], 1000 * y[end]):
        y[end] = wrong
        assert found(gf.check(X, y))[0] == ("outlier", [], [end])


def test_a_lone_level_and_a_copy_of_the_target_are_pointed_out(rng):
    X, y = regression(rng, 100, 1)
    report = gf.check(pd.DataFrame({"a": X[:, 0], "town": "b", "pay": 2 * y}), y)
    assert found(report) == [("collinear", ["town"], [])]
    assert "follows from column 'pay' alone" in str(report)


def test_one_column_may_be_flat(rng):
    x = rng.normal(size=100)
    y = x**2 + rng.normal(size=100) / 5
    for flat, name in ((list(x), 0), (pd.Series(x, name="a"), "a"), (pl.Series("a", x), "a")):
        assert found(gf.check(flat, y)) == [("nonlinear", [name], [])]


def test_the_right_weights_cure_uneven_spread(rng):
    X = rng.uniform(1, 10, (1000, 2))
    y = X.sum(axis=1) + X[:, 1] * rng.normal(size=1000)
    (finding,) = gf.check(X, y).findings
    assert "grows with column 1" in finding.message
    assert "HC3" in finding.message
    assert found(gf.check(X, y, 1e6 / X[:, 1] ** 2)) == []


def test_scale_is_a_note_that_points_to_standardize(rng):
    X, y = regression(rng, 300, 3)
    assert gf.check(X, y).notes == []
    report = gf.check(X * [1, 1e-4, 1], y)
    (note,) = report.notes
    assert found(report) == []
    assert "that of column 1 is" in note
    assert "standardize=True" in note


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames_keep_their_names_and_row_numbers(rng, table):
    n = 600
    size, town = rng.normal(size=n), rng.choice(["b", "c", "d"], n)
    town[:4] = "a"  # a rare baseline inflates the other levels' variances, and does no harm
    y = size**2 + (town == "c") + rng.normal(size=n) * np.where(town == "d", 3, 1)
    y[300], size[[10, 20]], y[30], town[400] = 90, np.nan, np.nan, "z"
    frame = table({"town": town, "size": size, "other": rng.normal(size=n)})
    report = gf.check(frame, y, missing="drop")
    assert found(report) == [
        ("outlier", [], [300]),
        ("outlier", ["town[z]"], [400]),
        ("nonlinear", ["size"], []),
        ("heteroscedastic", ["town[d]"], []),
    ]
    assert report.columns == ["town[b]", "town[c]", "town[d]", "town[z]", "size", "other"]
    assert report.vif[0] > 10
    assert_array_equal(np.flatnonzero(np.isnan(report.leverage)), [10, 20, 30])
    assert "3 more dropped" in str(report)
    with pytest.raises(gf.BadValueError, match="row 10, column 'size'"):
        gf.check(frame, y)


def test_layouts_and_threads_give_one_report(rng):
    X, y = regression(rng, 30_000, 4)
    X[rng.random(X.shape) < 0.5] = 0
    y = X.sum(axis=1) + X[:, 3] ** 2 + rng.normal(size=len(X))
    y[9] += 50
    before, expected = X.copy(), gf.check(X, y)
    assert found(expected) == [("outlier", [], [9]), ("nonlinear", [3], [])]
    assert gf.check(X, y, n_jobs=1).to_dict() == expected.to_dict()
    for form in (sp.csr_array(X), sp.csc_array(X), np.asfortranarray(X), X.astype("f4")):
        assert found(gf.check(form, columns(y))) == found(expected)
    assert_array_equal(X, before)


def test_a_target_of_two_values(rng):
    X, y = regression(rng, 300, 3)
    (finding,) = gf.check(X, y > np.median(y)).findings
    assert finding.kind == "nonnormal"
    assert "HC3" in finding.advice
    X[7] = 40
    assert found(gf.check(X, (y > np.median(y)) & (X[:, 0] < 40)))[0] == ("outlier", [], [7])


@pytest.mark.parametrize(("n", "expected"), [(1, ["collinear"]), (3, ["collinear"]), (6, [])])
def test_too_few_rows(rng, n, expected):
    report = gf.check(*regression(rng, n, 3))
    assert kinds(report) == expected
    assert "too few rows" in report.notes[0]


def houses(rng, n=3000):
    """Prices that curve and fan out with size, and three huge houses that sold for little."""
    X = rng.lognormal(0, 0.35, (n, 2)) * rng.lognormal(0, 0.15, (n, 1))
    y = (X.sum(axis=1) + X.prod(axis=1)) * rng.lognormal(0, 0.25, n)
    X[:3], y[:3] = [[5, 6], [4.5, 5], [4.4, 4]], 3
    return X, y


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("target", [np.positive, np.log])
def test_rows_that_move_the_fit_are_named_despite_curves_and_spread(seed, target):
    X, y = houses(np.random.default_rng(seed))
    report = gf.check(X, target(y))
    assert report.cooks_distance[0] > 1
    assert {0, 1, 2} <= {
        row for kind, _, rows in found(report) if kind == "outlier" for row in rows
    }


@pytest.mark.parametrize("n", [10, 30, 300])
def test_a_great_cooks_distance_is_always_named(n):
    count = 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        X = rng.lognormal(0, 1.5, (n, 2))
        report = gf.check(X, np.sqrt(X).sum(axis=1) + rng.standard_t(3, n))
        named = {row for each in (*report.findings, *report._notes) for row in each.rows}
        movers = set(np.flatnonzero(report.cooks_distance > 1))
        assert movers <= named
        count += len(movers)
    assert count > 30


def autoregressive(rng, n, rho):
    return lfilter([1], [1, -rho], rng.normal(size=n))


@pytest.mark.parametrize("n", [56, 1000, 300_000])
def test_a_series_is_autocorrelated_until_it_is_shuffled(rng, n):
    X = columns(autoregressive(rng, n, 0.7), rng.normal(size=n))
    y = X.sum(axis=1) + autoregressive(rng, n, 0.7)
    report = gf.check(X, y)
    (finding,) = report.findings
    assert finding.kind == "autocorrelated"
    expected = 1 - durbin_watson(report.residuals) / 2
    assert finding.evidence["correlation"] == pytest.approx(expected, abs=0.02)
    order = rng.permutation(n)
    assert found(gf.check(X[order], y[order])) == []


def test_a_rising_series_is_not_taken_for_sorted_rows(rng):
    income = np.exp(np.cumsum(rng.normal(0.01, 0.004, 200)))
    y = income * (1 + 0.002 * autoregressive(rng, 200, 0.8))
    assert np.mean(np.diff(y) > 0) > 0.95
    report = gf.check(income, y)
    assert {"heteroscedastic", "autocorrelated"} <= set(kinds(report))
    assert "HC3" not in str(report)
    assert "cov='cluster'" in str(report)


@pytest.mark.parametrize("n", [300, 100_000])
def test_sorted_rows_are_not_autocorrelated(rng, n):
    X = rng.uniform(-3, 3, (n, 2))
    y = X.sum(axis=1) + 2 * rng.normal(size=n)
    hours = np.maximum(rng.normal(X[:, 0] / 10), 0)
    step = X[:, 1] + 20 * (X[:, 0] > 1) + rng.normal(size=n)
    for target, key, words in [
        (y, y, "the target"),
        (y.round(), y.round(), "the target"),
        (hours, hours == 0, "the target"),
        (step, X[:, 0], "the curved column 0"),
    ]:
        order = np.argsort(key, kind="stable")
        report = gf.check(X[order], target[order])
        assert durbin_watson(report.residuals) < 1.6
        assert "autocorrelated" not in kinds(report)
        assert f"sorted by {words}" in " ".join(report.notes)


def test_a_panel_with_a_curve_in_time_is_autocorrelated_and_clustered_by_its_units(rng):
    unit, month = np.divmod(np.arange(20 * 120), 120)
    X = pd.DataFrame({"unit": pd.Categorical(unit), "year": month // 12})
    y = (X.year - 4) ** 2 / 3 + autoregressive(rng, len(X), 0.97) / 3 + rng.normal(size=len(X))
    report = gf.check(X, y)
    (finding,) = [each for each in report.findings if each.kind == "autocorrelated"]
    assert finding.remedies[0][:2] == ("cluster_by", ["unit"])
    assert "sorted" not in " ".join(report.notes)


def test_a_step_in_a_column_sorted_within_groups_is_not_autocorrelation(rng):
    x = np.sort(rng.uniform(-3, 3, (5, 400))).ravel()
    report = gf.check(x, 20 * (x > 1) + rng.normal(size=len(x)))
    assert "autocorrelated" not in kinds(report)
    assert "sorted by the curved column 0 within groups" in " ".join(report.notes)


def test_slopes_that_differ_between_levels_are_one_finding(rng):
    unit, x = rng.integers(12, size=2400), rng.normal(size=2400)
    X = pd.DataFrame({"unit": pd.Categorical(unit), "x": x})
    report = gf.check(X, x * rng.normal(size=12)[unit] + rng.normal(size=2400))
    (finding,) = [each for each in report.findings if each.kind == "nonlinear"]
    assert "column 'x' differs between the levels of 'unit'" in finding.problem
    assert finding.remedies[0][:2] == ("add_slopes", ["x"])


@pytest.mark.parametrize("shape", ["own", "combined"])
def test_no_power_of_a_square_is_advised(rng, shape):
    a, b, c = rng.uniform(1, 4, (3, 2000))
    X = pd.DataFrame({"a": a, "b": b, "c": c, "asq": a**2, "bsq": b**2})
    y = a**5 / 20 if shape == "own" else 9 * np.sin((a**2 + b**2 + 5 * c) / 7)
    report = gf.check(X, y + rng.normal(size=2000))
    advice = " ".join(each.advice for each in report.findings if each.kind == "nonlinear")
    assert advice
    assert "asq" not in advice
    assert "bsq" not in advice


@pytest.mark.parametrize("curved", [0, 1])
def test_a_curved_column_is_not_also_to_be_dropped(rng, curved):
    X = rng.normal(size=(2000, 1)) + rng.normal(size=(2000, 2)) / 7
    report = gf.check(X, 3 * X[:, curved] ** 2 + rng.normal(size=2000))
    assert found(report) == [("nonlinear", [curved], []), ("collinear", [0, 1], [])]
    assert report.findings[1].evidence["drop"] == [[1], []][curved]


def test_an_outlier_is_also_given_on_the_scale_of_the_studentised_residuals(rng):
    x = rng.normal(size=500)
    y = 3 * x**2 + rng.normal(size=500)
    row = int(np.abs(x).argmin())
    y[row] += 40
    report = gf.check(x, y)
    assert (
        f"other outlier, is {report.studentised_residuals[row]:.3g}." in report.findings[0].problem
    )


def test_a_curve_in_time_does_not_hide_autocorrelation(rng):
    time = np.linspace(-1, 1, 300)
    report = gf.check(time, 20 * time**2 + autoregressive(rng, 300, 0.7))
    assert {"nonlinear", "autocorrelated"} <= set(kinds(report))


def panel(rng, units=150, periods=4):
    """A treatment that varies mostly between units, which have effects of their own."""
    unit, year = np.divmod(np.arange(units * periods), periods)
    dose = rng.normal(size=units)[unit] + rng.normal(size=len(unit)) / 5
    X = pd.DataFrame({"dose": dose, "unit": pd.Categorical(unit), "year": pd.Categorical(year)})
    return X, dose + 3 * rng.normal(size=units)[unit] + year + rng.normal(size=len(unit))


@pytest.mark.parametrize("periods", [2, 4])
def test_the_correlation_that_unit_effects_induce_is_no_finding(rng, periods):
    report = gf.check(*panel(rng, periods=periods))
    assert durbin_watson(report.residuals) > 2.3
    assert "autocorrelated" not in kinds(report)


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_category_is_no_reason_to_drop_a_column_or_to_square_indicators(rng, by_hand):
    X, y = panel(rng)
    X = pd.get_dummies(X, drop_first=True, dtype=float) if by_hand else X
    report = gf.check(X, y)
    assert report.vif[0] > 10
    assert found(report) == []
    assert "variation in column 'dose' lies between the levels" in report.notes[0]
    (bend,) = (
        each
        for each in gf.check(X, y + y**3 / 50).findings
        if not each.rows and each.kind == "nonlinear"
    )
    assert "unit" not in bend.message
    assert set(bend.columns) <= {"dose"}


def test_what_categories_determine_exactly(rng):
    X, y = panel(rng)
    unit, year = X["unit"].to_numpy(int), X["year"].to_numpy(int)
    born = rng.normal(size=150)[unit]
    for extra, involved, surplus in [
        ({"born": born}, ["born", "unit"], []),
        ({"age": year - born}, ["age", "unit", "year"], []),
        ({"region": pd.Categorical(unit // 30)}, ["unit", "region"], ["region"]),
        ({"copy": 2 * X["dose"]}, ["dose", "copy"], ["copy"]),
    ]:
        (finding,) = gf.check(X.assign(**extra), y).findings
        assert (finding.kind, finding.columns) == ("collinear", involved)
        assert finding.evidence["drop"] == surplus


def test_indicators_without_a_baseline(rng):
    X, y = regression(rng, 300, 1)
    (finding,) = gf.check(np.hstack([X, np.eye(3)[rng.integers(3, size=300)]]), y).findings
    assert (finding.columns, finding.advice) == ([1, 2, 3], "Drop column 3.")


def test_categories_that_interact_are_to_be_combined(rng):
    X = pd.DataFrame({"sex": rng.choice(["f", "m"], 400), "kind": rng.choice([*"abc"], 400)})
    y = 3 * ((X["sex"] == "m") & (X["kind"] == "b")) + rng.normal(size=400)
    (finding,) = gf.check(X, y).findings
    assert finding.remedies == [("add_terms", ["sex[m]", "kind[b]"], "sex:kind")]
    assert found(gf.check(pd.DataFrame({"both": X["sex"] + X["kind"]}), y)) == []


def test_a_spline_cures_a_curve_that_has_no_transform(rng):
    X = pd.DataFrame({"x": rng.uniform(0, 10, 500)})
    y = np.sin(X["x"]) + rng.normal(size=500)
    assert "ns(x, df=9)" in gf.check(X, y).findings[0].advice
    mended = gf.check("y ~ ns(x, df=9)", X.assign(y=y))
    assert mended.residuals.std() < 1.05 * np.std(y - np.sin(X["x"]))
    assert "collinear" not in kinds(mended)


def test_a_target_piled_at_zero_is_not_sent_to_a_transform(rng):
    X = rng.normal(size=(1000, 2))
    report = gf.check(X, np.maximum(X[:, 0] / 3 + rng.normal(size=1000), 0))
    assert "sits at its least value" in report.findings[-1].problem
    assert "log" not in str(report)


def test_refusals(rng):
    X, y = regression(rng, 30, 2)
    with pytest.raises(ValueError, match="one target at a time"):
        gf.check(X, columns(y, y))
    with pytest.raises(ValueError, match="at most 5,000"):
        gf.check(np.zeros((30, 5001)), y)
    with pytest.raises(ValueError, match="row 0"):
        gf.check(X, y, -np.ones(30))


def test_display_and_conversion(rng):
    name = "<b>$a$</b>\x1b[31m"
    X, y = regression(rng, 100, 2)
    report = gf.check(pd.DataFrame({name: X[:, 0], "copy": X[:, 0], "b": X[:, 1]}), y)
    assert "\x1b" not in str(report)
    assert "&lt;b&gt;" in report._repr_html_()
    assert "<b>" not in report._repr_html_()
    data = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert data["findings"][0]["columns"] == [name, "copy"]
    assert data["findings"][0]["message"] == report.findings[0].message
    assert data["findings"][0]["remedies"][0] == {
        "action": "drop",
        "columns": ["copy"],
        "term": None,
    }
    assert {"kind", "rows", "problem", "advice", "evidence"} < set(data["findings"][0])
    assert data["vif"] == {name: None, "copy": None, "b": report.vif[2]}
    assert str(pickle.loads(pickle.dumps(report))) == str(report)


@pytest.mark.parametrize("form", ["array", "float32", "sparse", "clocks", "gaps"])
@pytest.mark.parametrize("distinct", [24, 14])
def test_wide_data_with_repeated_rows_and_lone_columns(rng, form, distinct):
    X = rng.integers(-50, 50, (distinct, 90)).astype(float)[np.arange(24) % distinct]
    X[:, 7], X[:, 40], X[:, 60] = 3, rng.integers(-9, 9, 24), np.arange(24) == 2
    y, weights = rng.normal(size=24), rng.uniform(0.5, 2, 24)
    given = {"float32": X.astype("f4"), "sparse": sp.csr_array(X), "clocks": X.astype(int) + 2**61}
    given["gaps"] = np.vstack([X, np.full(90, np.nan)])
    size = 24 + (form == "gaps")
    report = gf.check(
        given.get(form, X), np.resize(y, size), np.resize(weights, size), missing="drop"
    )

    def unexplained(design, values):
        weighted = np.sqrt(weights)[:, None] * np.c_[np.ones(24), design]
        return values - weighted @ np.linalg.lstsq(weighted, values, rcond=1e-10)[0]

    residuals = unexplained(X, np.sqrt(weights) * y) / np.sqrt(weights)
    assert_allclose(report.residuals[:24], residuals, atol=1e-9)
    assert_allclose(report.leverage[:24], 1 - np.diag(unexplained(X, np.eye(24))), atol=1e-9)
    vif = np.where(np.arange(90) == 7, np.nan, np.inf)
    for j in (40, 60) if distinct < 24 else ():
        own = np.sqrt(weights) * X[:, j]
        total, left = (unexplained(each, own) for each in (X[:, :0], np.delete(X, j, 1)))
        vif[j] = total @ total / (left @ left)
    assert_allclose(report.vif, vif, 1e-8)
    assert ("collinear", [7], []) in found(report)


def test_wide_data_is_judged_by_its_replicates(rng):
    X = np.repeat(rng.normal(size=(8, 300)), 10, axis=0)
    y = X[:, 0] + rng.normal(size=80)
    y[33] += 30
    assert found(gf.check(X, y)) == [("outlier", [], [33]), ("collinear", [*range(300)], [])]


def test_wide_data_of_few_varying_columns(rng):
    X, y = np.zeros((30, 70)), rng.normal(size=30)
    assert found(gf.check(X, y)) == [("collinear", [*range(70)], [])]
    X[:, 5] = X[:, 9] = rng.normal(size=30)
    assert ("collinear", [5, 9], []) in found(gf.check(X, y))
