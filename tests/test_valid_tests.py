"""Tests that the data cannot support are NaN, and the others have their stated size."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

import gramfit as gf
from truth import columns

FIRMS = np.repeat(np.arange(30), 10)


def summarise(X, y, cov, groups=None, weights=None, **parameters):
    model = gf.LinearRegression(**parameters).fit(X, y, weights)
    return model.summary(X, y, weights, cov=cov, groups=groups if cov == "cluster" else None)


def indicators(codes):
    return np.eye(codes.max() + 1)[codes]


def clustered_errors(design, y, groups, k):
    """By the textbook's formula, for a model counted as k parameters."""
    influence = np.linalg.pinv(design)
    scores = (influence * (y - design @ (influence @ y))) @ indicators(groups)
    n, g = len(y), scores.shape[1]
    return np.sqrt((scores**2).sum(axis=1) * g / (g - 1) * (n - 1) / (n - k))


def needs_one_group(design, groups):
    """For each coefficient, whether leaving some group out leaves it undetermined."""
    rests = (design[groups != g] for g in np.unique(groups))
    return np.any([np.diag(np.linalg.pinv(rest, 1e-10) @ rest) < 1 - 1e-9 for rest in rests], 0)


@pytest.mark.parametrize("cov", ["HC0", "HC1", "HC2", "HC3"])
@pytest.mark.parametrize("lone", ["a", "c"])
def test_a_level_seen_once_has_no_robust_error(rng, cov, lone):
    X = pd.DataFrame({"g": [lone, *"bd" * 30], "x": rng.normal(size=61)})
    y = rng.normal(size=61)
    summary = summarise(X, y, cov)
    spoilt = [True, True, True, False] if lone == "a" else [False, True, False, False]
    assert_array_equal(np.isnan(summary.pvalue), spoilt)
    assert np.isnan(summary.f)
    assert "leverage 1 alone decides" in summary.notes[0]
    others = sm.OLS(y[1:], columns(np.ones(60), X.g[1:] == "d", X.x[1:])).fit(cov_type=cov)
    assert_allclose(summary.stderr[3], others.bse[2] * np.sqrt(61 / 60) ** (cov == "HC1"))


@pytest.mark.parametrize("size", [3, 300])
@pytest.mark.parametrize("design", ["effects", "treated", "baseline", "trend", "rotated", "two"])
def test_only_terms_that_need_one_cluster_are_nan(rng, design, size):
    groups = rng.permutation(np.arange(12 * size) % 12)
    x, y, w = rng.normal(size=(3, len(groups)))
    extra = {
        "effects": indicators(groups)[:, 1:],
        "treated": groups == 4,
        "baseline": columns(groups % 2 == 1, (groups % 2 == 0) & (groups > 0)),
        "trend": (groups == 4) * rng.normal(size=len(y)),
        "rotated": columns(groups == 4, w) @ [[1, 2], [3, -1]],
        "two": groups < 2,
    }[design]
    X = columns(x, extra)
    spoilt = needs_one_group(columns(np.ones(len(y)), X), groups)
    for form, weights in ((X, None), (sp.csc_array(X), np.exp(w) * (y < 2))):
        summary = summarise(form, y, "cluster", groups, weights)
        assert_array_equal(np.isnan(summary.stderr), spoilt)
        assert np.isnan(summary.f) == spoilt.any() == ("One group alone" in str(summary))


@pytest.mark.parametrize("form", ["category", "plain", "shuffled", "no intercept", "finer", "both"])
@pytest.mark.filterwarnings("ignore::gramfit.CollinearityWarning")
def test_a_category_nested_in_the_clusters_does_not_count(rng, form):
    x, y = rng.normal(size=(2, 300))
    year, plant = np.arange(300) % 10, 2 * FIRMS + (rng.random(300) < 0.5)
    late = (FIRMS == 7) & (year > 6)  # in one cluster, but a slope all the same
    slopes = columns(x, late, indicators(year)[:, 1:])
    plant = np.unique(plant, return_inverse=True)[1]
    unit = plant if form in ("finer", "both") else FIRMS
    effects = indicators(unit)[:, form != "no intercept" :]
    X = columns(slopes, rng.permutation(effects, axis=1) if form == "shuffled" else effects)
    if form in ("category", "finer", "both"):
        X = pd.DataFrame(slopes).assign(unit=pd.Categorical(unit))
        X = X.assign(firm=pd.Categorical(FIRMS)) if form == "both" else X
    summary = summarise(X, y, "cluster", FIRMS, fit_intercept=form != "no intercept")
    expected = clustered_errors(columns(slopes, indicators(unit)), y, FIRMS, k=12)
    assert_allclose(summary.stderr[int(summary.has_intercept)], expected[0], rtol=1e-10)


def test_a_category_with_a_level_in_two_clusters_counts(rng):
    x, y = rng.normal(size=(2, 300))
    for merged in (np.maximum(FIRMS - 1, 0), np.minimum(FIRMS, 28)):
        X = columns(x, indicators(merged)[:, 1:])
        expected = clustered_errors(columns(np.ones(300), X), y, FIRMS, k=30)[1]
        for form in (X, pd.DataFrame({"x": x, "g": pd.Categorical(merged)})):
            assert_allclose(summarise(form, y, "cluster", FIRMS).stderr[1], expected, rtol=1e-10)


@pytest.mark.parametrize(
    ("design", "cov", "n_tested"),
    [
        ("effects", "cluster", 0),
        ("effects and a slope", "cluster", 1),
        ("one treated cluster", "cluster", 1),
        ("effects and a slope", "classical", 30),
        *(("one row", cov, 1) for cov in ("HC0", "HC1", "HC2", "HC3")),
        ("one row", "classical", 2),
    ],
)
def test_a_true_null_is_rejected_one_time_in_twenty(rng, design, cov, n_tested):
    x, effects = rng.normal(size=300), indicators(FIRMS)[:, 1:]
    X = {
        "effects": effects,
        "effects and a slope": columns(x, effects),
        "one treated cluster": columns(x, FIRMS == 3),
        "one row": columns(x, np.arange(300) == 0),
    }[design]
    noise = rng.normal(size=(300, 1000))
    if cov == "cluster":
        noise += rng.normal(size=(30, 1000))[FIRMS]
    pvalues = summarise(X, noise, cov, FIRMS).pvalue[:, 1:]
    tested = pvalues[:, ~np.isnan(pvalues).all(axis=0)]
    assert tested.shape[1] == n_tested
    assert_allclose((tested < 0.05).mean(axis=0), 0.05, atol=0.025)  # 3.6 standard errors


def noted_as_fragile(summary):
    note = " ".join(note for note in summary.notes if note.startswith("In effect, fewer than 12"))
    return [repr(name) in note for name in summary.names]


@pytest.mark.parametrize("cov", ["cluster", "HC1", "HC3"])
@pytest.mark.parametrize("count", [2, 3, 5, 9, 15])
def test_a_term_on_few_units_is_noted_and_any_other_keeps_its_size(rng, cov, count):
    units = FIRMS if cov == "cluster" else np.arange(300)
    X = columns(rng.normal(size=300), units < count + (cov != "cluster") * 3 * (count > 5))
    noise = rng.normal(size=(300, 1000)) + rng.normal(size=(300, 1000))[units]
    summaries = summarise(X, noise, cov, FIRMS)
    assert noted_as_fragile(summaries[0]) == [False, False, count <= 5]
    assert count <= 5 or np.mean(summaries.pvalue[:, 2] < 0.05) < 0.11


@pytest.mark.parametrize("cov", ["cluster", "HC1"])
@pytest.mark.parametrize("intercept", [True, False])
def test_the_effective_number_is_that_of_the_partial_leverages(rng, cov, intercept):
    X = rng.normal(size=(700, 9)) * np.exp(rng.normal(size=(700, 9)) * np.linspace(0, 2, 9))
    X[:, 1] = (np.arange(700) == 0) + 1e-3 * rng.normal(size=700)
    groups = rng.integers(60, size=700) if cov == "cluster" else np.arange(700)
    weights = rng.uniform(0.2, 2, 700) * (np.arange(700) % 9 < 8)
    design = columns(np.ones(700), X) if intercept else X
    shares = np.linalg.pinv(design * np.sqrt(weights)[:, None]) ** 2 @ indicators(groups)
    effective = shares.sum(axis=1) ** 2 / np.sum(shares**2, axis=1)
    units = 10.0 ** rng.integers(-9, 9, 9)
    summary = summarise(
        X * units, rng.normal(size=700), cov, groups, weights, fit_intercept=intercept
    )
    assert_array_equal(noted_as_fragile(summary), effective < 12)
    assert 1 < np.count_nonzero(effective < 12) < 9


def spanning(rng, kind, n):
    """Columns that span a constant, and as many less one that span the rest."""
    x, levels = rng.normal(size=(n, 2)), indicators(np.arange(n) % 3)
    return {
        "ones": (columns(x, np.full(n, 7)), x),
        "levels": (columns(x, levels), columns(x, levels[:, 1:])),
        "shifted": (columns(x, x[:, 0] + 5), x),
    }[kind]


@pytest.mark.parametrize("n", [60, 30_000])
@pytest.mark.parametrize("kind", ["ones", "levels", "shifted"])
def test_columns_that_span_a_constant_are_scored_about_the_mean(rng, kind, n):
    X, rest = spanning(rng, kind, n)
    y, w, groups = 50 + rng.normal(size=n), rng.uniform(1, 2, n), np.arange(n) % 23
    peer = sm.WLS(y, sm.add_constant(rest), w)
    whole = gf.LinearRegression(fit_intercept=False).fit(X, y, w)
    chunks = [(X[rows], y[rows], w[rows]) for rows in (slice(20), slice(20, None))]
    theirs = peer.fit()
    expected = [theirs.centered_tss, theirs.rsquared, theirs.rsquared_adj]
    for model in (whole, gf.LinearRegression(fit_intercept=False).fit_chunks(chunks)):
        summary = model.summary()
        assert_allclose([model.tss_, model.r2_, model.adjusted_r2_], expected, atol=1e-11)
        assert_allclose([summary.tss, summary.r2, summary.adjusted_r2], expected, atol=1e-11)
        assert_allclose([summary.f, summary.f_pvalue], [theirs.fvalue, theirs.f_pvalue])
        assert summary.notes == []
    for cov, options in (("HC3", None), ("cluster", {"groups": groups})):
        ours = whole.summary(X, y, w, cov=cov, groups=options and groups)
        assert_allclose(ours.f, peer.fit(cov_type=cov, cov_kwds=options).fvalue)


@pytest.mark.parametrize(
    "model", [gf.Ridge(), gf.Lasso(0.01), gf.LassoCV(alphas=5), gf.Ridge(solver="cg")], ids=repr
)
@pytest.mark.parametrize("width", [1, 400])
def test_a_penalised_summary_says_when_it_is_uncentred(rng, tmp_path, model, width):
    model.set_params(fit_intercept=False)
    y, noise = 5 + rng.normal(size=60), rng.normal(size=(60, width))
    balanced = columns(np.arange(60) % 2, np.arange(60) < 30)  # their means add up to one
    for X, centred in [
        *((spanning(rng, kind, 60)[0], True) for kind in ("ones", "levels")),
        (balanced, False),
        (noise[:, :1] ** 2 + 1e9, False),
    ]:
        model.fit(columns(noise, X), y).save(tmp_path / "model.json", moments=False)
        assert model.tss_ == pytest.approx(60 * y.var() if centred else y @ y)
        assert ("about zero" in str(gf.load(tmp_path / "model.json").summary())) != centred


@pytest.mark.parametrize("cov", ["classical", "HC1"])
@pytest.mark.parametrize("case", ["flat", "offset", "file", "single", "clocks"])
def test_rounding_is_never_significant(rng, case, cov):
    k, x = np.arange(40.0), rng.normal(size=40)
    sent, lag = 17 * 10**17 + rng.integers(0, 10**13, 40), rng.integers(0, 2000, 40)
    X, y = {
        "flat": (columns(k), (0.1 * k + 0.3) - 0.1 * k),
        "offset": (columns(x, k), 1000 + 0.3 * x),
        "file": (columns(x, k), np.array([float(f"{v:.15g}") for v in 1000 + 0.3 * x])),
        "single": (columns(x, k), (1000 + 0.3 * x).astype(np.float32)),
        "clocks": (np.c_[sent, sent + lag], lag),
    }[case]
    summary = summarise(X, y, cov)
    assert np.isnan([*summary.t, *summary.pvalue, summary.f, summary.f_pvalue]).all()
    assert "exact to within rounding" in summary.notes[0]
    assert summary.r2 == pytest.approx(1) == gf.LinearRegression().fit(X, y).r2_


@pytest.mark.parametrize("origin", [17 * 10**17, 1.7e15, 1e12 + 0.5])
def test_a_large_target_keeps_its_tests(rng, origin):
    x, steps = rng.normal(size=(40, 1)), rng.integers(0, 9, 40)
    expected = sm.OLS(steps, sm.add_constant(x)).fit()
    model = gf.LinearRegression().fit(x, origin + steps)
    assert_allclose([model.summary().t[1], model.r2_], [expected.tvalues[1], expected.rsquared])
