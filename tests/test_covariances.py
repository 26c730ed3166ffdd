"""Clusters in several ways, HAC and DK, against their definitions and against peers."""

import itertools
import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import scipy.stats
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gramfit as gf
from truth import columns


def summarise(X, y, weights=None, n_jobs=None, **options):
    return gf.LinearRegression(n_jobs=n_jobs).fit(X, y, weights).summary(X, y, weights, **options)


def by_definition(X, y, weights, related, units):
    """The sandwich in which `related` weights each pair of rows, and whether it is indefinite."""
    q, r = np.linalg.qr(columns(np.ones(len(y)), X) * np.sqrt(weights)[:, None])
    y = y * np.sqrt(weights)
    scores = q * (y - q @ (q.T @ y))[:, None]
    values, vectors = np.linalg.eigh(scores.T @ related @ scores)
    root = np.linalg.solve(r, vectors * np.sqrt(np.maximum(values, 0)))
    factor = (len(y) - 1) / (len(y) - q.shape[1]) * units / (units - 1)
    return factor * root @ root.T, values[0] < -1e-9 * values[-1]


def assert_covariance(summary, expected, rtol=1e-9):
    errors = np.sqrt(np.diag(expected))
    assert_allclose(summary.stderr, errors, rtol=rtol)
    scales = np.outer(errors, errors)
    assert_allclose(summary.covariance / scales, expected / scales, atol=rtol)


def problem(rng, n, p=3, zeros=False):
    X = rng.normal(size=(n, p))
    weights = rng.uniform(0.5, 2, n) * (rng.random(n) > 0.2 * zeros)
    return X, X[:, 0] + rng.normal(size=n) * np.exp(X[:, -1] / 2), weights


@given(
    seed=st.integers(0, 2**32),
    counts=st.lists(st.sampled_from([3, 8, 40, 1000]), min_size=1, max_size=3),
    p=st.sampled_from([1, 3, 9]),
    zeros=st.booleans(),
)
def test_clusters_relate_rows_that_share_any_group(seed, counts, p, zeros):
    rng = np.random.default_rng(seed)
    X, y, weights = problem(rng, 300, p, zeros)
    ids = np.column_stack([rng.integers(count, size=300) for count in counts]) * 10**15 - 7
    summary = summarise(X, y, weights, cov="cluster", groups=ids)
    X, y, ids, weights = (each[weights > 0] for each in (X, y, ids, weights))
    found = [len(set(column)) for column in ids.T]
    related = (ids[:, None] == ids).any(axis=2)
    expected, indefinite = by_definition(X, y, weights, related, min(found))
    assert (summary.n_groups, summary.df_test) == (found, min(found) - 1)
    assert ("negative eigenvalues" in str(summary)) == indefinite
    if expected.any():
        assert_covariance(summary, expected)
    else:
        assert np.isnan(summary.stderr).all()


@given(
    seed=st.integers(0, 2**32),
    cov=st.sampled_from(["HAC", "DK"]),
    units=st.sampled_from([1, 12]),
    order=st.sampled_from(["by unit", "by time", "random", "repeated", "no time"]),
    lags=st.sampled_from([None, 0, 1, 11]),
    p=st.sampled_from([1, 9]),
    zeros=st.booleans(),
)
def test_lags_count_ranked_periods(seed, cov, units, order, lags, p, zeros):
    rng = np.random.default_rng(seed)
    X, y, weights = problem(rng, 300, p, zeros)
    cells = np.sort(rng.choice(480, 300, replace=order == "repeated"))
    cells = cells if order.startswith("by") else rng.permutation(cells)
    unit, time = (
        (cells % units, cells // units) if order == "by time" else divmod(cells, 480 // units)
    )
    options = {
        "groups": -unit if units > 1 else None,
        "time": None if order == "no time" else time**3,
    }
    summary = summarise(X, y, weights, cov=cov, lags=lags, **options)
    X, y, unit, time, weights = (each[weights > 0] for each in (X, y, unit, time, weights))
    if order == "no time":
        time = pd.Series(unit).groupby(unit).cumcount().to_numpy()
    periods, rank = np.unique(time, return_inverse=True)
    count = len(periods)
    if lags is None:
        lags = int(count**0.25 if cov == "DK" or units > 1 else 4 * (count / 100) ** (2 / 9))
    related = np.maximum(1 - abs(rank[:, None] - rank) / (lags + 1), 0)
    related *= (unit[:, None] == unit) | (cov == "DK")
    assert (summary.lags, summary.df_test) == (lags, count - 1)
    assert_covariance(summary, by_definition(X, y, weights, related, count)[0])


def test_fixest(reference):
    panel = pd.read_csv(reference.path("panel/panel.csv"))
    fits = [each for each in reference.json("panel/fixest.json") if "|" not in each["formula"]]
    assert len(fits) == 2
    for fit in fits:
        summary = gf.ols(fit["formula"], panel, **fit["options"]).summary()
        assert (summary.n_rows, summary.df_test) == (fit["n_rows"], fit["df"])
        assert_allclose(summary.stderr, list(fit["stderr"].values()), rtol=1e-8)


@pytest.mark.parametrize("case", ["series", "long lags", "panel", "shuffled", "DK", "two ways"])
def test_long_data_agrees_with_statsmodels_on_any_number_of_threads(rng, case):
    n, k = 60_000, 10
    X, y, _ = problem(rng, n, k - 1)
    unit, time = divmod(np.arange(n), 40)
    y += np.convolve(rng.normal(size=n + 9), np.ones(10), "valid") * (1 + X[:, 1])
    plain = {"use_correction": False}
    lags = 2500 if case == "long lags" else 6
    peer = sm.OLS(y, sm.add_constant(X)).fit()
    sandwiches = sm.stats.sandwich_covariance
    if case == "two ways":
        other = rng.integers(2000, size=n)
        options, units = {"cov": "cluster", "groups": [unit, other]}, 1500
        expected = sandwiches.cov_cluster_2groups(peer, unit, other, **plain)[0]
    elif case == "DK":
        options, units = {"cov": "DK", "time": time, "lags": lags}, 40
        expected = sandwiches.cov_nw_groupsum(peer, lags, time, **plain)
    elif case in ("panel", "shuffled"):
        rows = rng.permutation(n) if case == "shuffled" else np.arange(n)
        X, y = X[rows], y[rows]
        options, units = {"cov": "HAC", "groups": unit[rows], "time": time[rows], "lags": lags}, 40
        spans = list(itertools.pairwise(range(0, n + 1, 40)))
        expected = sandwiches.cov_nw_panel(peer, lags, spans, **plain)
    else:
        options, units = {"cov": "HAC", "lags": lags}, n
        expected = sandwiches.cov_hac(peer, lags, **plain)
    one, two = (summarise(X, y, n_jobs=jobs, **options) for jobs in (1, 2))
    assert_array_equal(one.covariance, two.covariance)
    assert_covariance(one, expected * (n - 1) / (n - k) * units / (units - 1))
    assert_allclose(one.f, one.test(*one.names[1:]).f, rtol=1e-11)


@pytest.mark.parametrize("count", [5, 14, 40])
def test_a_sample_of_long_data_misses_no_term_that_rests_on_few_groups(rng, count):
    n = 50_000
    groups, X = rng.integers(count, size=n), rng.normal(size=(n, 4))
    for treated, spoilt, fragile in [
        (count // 2, False, count < 12),
        (2, False, True),
        (1, True, 0),
    ]:
        X[:, 3] = groups < treated
        summary = summarise(X, rng.normal(size=n), cov="cluster", groups=groups)
        assert np.isnan(summary.stderr).tolist() == [False] * 4 + [spoilt]
        assert any("fewer than 12" in note and "'x3'" in note for note in summary.notes) == fragile


def test_units_and_offsets_change_nothing_even_where_eigenvalues_are_negative(rng):
    X, y, _ = problem(rng, 400, 8)
    X = np.round(X * 1024) / 1024
    groups = [np.arange(400) % 4, rng.integers(50, size=400)]
    plain = summarise(X, y, cov="cluster", groups=groups)
    assert "negative eigenvalues" in str(plain)
    moved = summarise(
        (X + 1e9) * 2.0 ** np.arange(-40, 40, 10), y * 1e-30, cov="cluster", groups=groups
    )
    assert_allclose(moved.t[1:], plain.t[1:], rtol=1e-9)
    assert_allclose(moved.test("x0", "x7").f, plain.test("x0", "x7").f, rtol=1e-9)


def test_a_negative_variance_gives_no_test():
    row, column = divmod(np.arange(36), 6)
    X, y = np.ones((36, 1)), 5.0 + (-1) ** (row + column)
    summary = summarise(X, y, cov="cluster", groups=[row, column])
    assert np.isnan([summary.stderr[0], summary.pvalue[0], summary.test("intercept").f]).all()
    assert "leaves no variance for 'intercept'" in str(summary)


def test_effects_of_both_ways_leave_the_slope_as_if_absorbed(reference):
    panel = pd.read_csv(reference.path("panel/panel.csv"))
    panel = panel[panel.groupby("worker").y.transform("size") > 1]
    model = gf.ols("y ~ x1 + x2 + C(worker) + C(year)", panel)
    fits = reference.json("panel/fixest.json")
    fits = [
        f
        for f in fits
        if f["formula"].endswith("| worker + year") and "weights" not in f["options"]
    ]
    assert len(fits) == 8
    for fit in fits:
        summary = model.summary(panel, **fit["options"])
        assert_allclose(summary.stderr[1:3], list(fit["stderr"].values()), rtol=1e-8)
        if fit["options"].get("cov") == "DK":
            assert "One period alone decides" in str(summary)


def test_times_may_be_dates_or_text_that_sorts(rng):
    X, y, _ = problem(rng, 90)
    time = rng.permutation(90) // 3
    expected = summarise(X, y, cov="DK", time=time).stderr
    dates = pd.Series(pd.to_datetime(20 * time, unit="D"))
    names = [f"week {t}" for t in time]
    for form in (
        *(dates, dates.dt.date, dates.dt.strftime("%Y-%m-%d"), pl.from_pandas(dates)),
        *(
            time.tolist(),
            pd.Categorical(time),
            pd.Categorical(names, [f"week {t}" for t in range(30)]),
        ),
    ):
        assert_allclose(summarise(sp.csr_array(X), y, cov="DK", time=form).stderr, expected)
    for form in (names, pd.Categorical(names), dates.dt.strftime("%d/%m/%Y"), time.astype(str)):
        with pytest.raises(ValueError, match="order in time is not plain"):
            summarise(X, y, cov="DK", time=form)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cov": "HC1", "lags": 2}, "lags is for the covariances"),
        ({"time": "t"}, "time is for the covariances"),
        ({"cov": "HAC", "lags": -1}, "from 0 to 5"),
        ({"cov": "HAC", "lags": 6}, "from 0 to 5"),
        ({"cov": "HAC", "lags": 1.5}, "whole number"),
        ({"cov": "HAC", "groups": ["g", "t"]}, "panel's units"),
        ({"cov": "HAC", "time": ["g", "t"]}, "time has 2 columns"),
        ({"cov": "HAC", "time": "gap"}, "time is missing at row 2"),
        ({"cov": "DK", "time": [1] * 6}, "one period"),
        ({"cov": "DK", "time": [1, 2]}, "one value for each row"),
        ({"cov": "cluster", "groups": ["g", "t", "g", "t"]}, "from 1 to 3"),
        ({"cov": "cluster", "groups": ["g", "gaps"]}, "Did you mean 'gap'"),
    ],
)
def test_refusals(options, message):
    data = {"x": [1, 2, 3, 4, 5, 7], "y": [1, 3, 2, 5, 4, 9], "g": [*"aabbcc"], "t": [1, 2] * 3}
    data["gap"] = [1, 2, None, 3, 4, 5]
    with pytest.raises(ValueError, match=message):
        gf.ols("y ~ x", data).summary(data, **options)


def firms(rng, n=240):
    data = pd.DataFrame({"x": rng.normal(size=n), "g": rng.choice([*"abc"], n)})
    data["firm"], data["year"] = divmod(np.arange(n), 12)
    return data.assign(y=data.x + rng.normal(size=n), w=rng.uniform(1, 2, n))


def through_json(model, path, **options):
    model.save(path, **options)
    return gf.load(path)


KEPT = [
    {"cov": "HC2"},
    {"cov": "cluster", "groups": ["firm", "year"]},
    {"cov": "HAC", "groups": "firm", "time": "year", "lags": 2},
    {"cov": "DK", "time": "year"},
]


@pytest.mark.parametrize("options", KEPT, ids=lambda options: options["cov"])
def test_a_chosen_covariance_stays_with_the_model(rng, tmp_path, options):
    data, path = firms(rng), tmp_path / "model.json"
    plain = gf.ols("y ~ x*g", data, "w")
    expected, model = (
        plain.summary(data, level=0.9, **options),
        gf.ols("y ~ x*g", data, "w", **options),
    )
    twice_saved = through_json(through_json(model, path), path)
    for each in (model, pickle.loads(pickle.dumps(model)), twice_saved):
        summary = each.summary(level=0.9)
        assert str(summary) == str(expected) == str(each.summary(data, level=0.9))
        assert_array_equal(summary.covariance, expected.covariance)
        assert_array_equal(summary.anova().f, expected.anova().f)
        assert str(each.summary(cov="classical")) == str(plain.summary())
        found = expected.test("intercept + 2*x + g[b] + 2*x:g[b]")
        half = found.stderr * np.ptp(expected.conf_int[0]) / expected.stderr[0] / 2
        limits = each.predict_interval({"x": [2], "g": ["b"]}, 0.9, "confidence")
        assert_allclose(np.ravel(limits), [found.estimate - half, found.estimate + half])

    bare = through_json(model, path, moments=False)
    assert json.loads(path.read_text())["errors"]["estimates"] == []
    assert str(bare.summary(level=0.9)) == str(expected)
    with pytest.raises(ValueError, match="saved without"):
        bare.summary().test("x")
    assert bare.summary(data, **options).test("g").f == pytest.approx(expected.test("g").f)


def test_robust_intervals_agree_with_statsmodels(rng):
    data = firms(rng)
    model = gf.ols("y ~ x + g", data, cov="HC3")
    peer = sm.OLS.from_formula("y ~ x + g", data).fit(cov_type="HC3", use_t=True).get_prediction()
    for kind in ("confidence", "prediction"):
        expected = peer.conf_int(obs=kind == "prediction")
        assert_allclose(columns(*model.predict_interval(data, kind=kind)), expected, rtol=1e-9)


def test_intervals_keep_their_digits_or_are_nan(rng, tmp_path):
    data = firms(rng).assign(quiet=lambda d: d.year % 2, alone=lambda d: d.firm == 3)
    data["y"] = rng.normal(size=240) * np.where(data.quiet, 1, 1e5)
    limits = gf.ols("y ~ quiet", data, cov="HC3").predict_interval(
        {"quiet": [1]}, kind="confidence"
    )
    own = gf.ols("y ~ quiet - 1", data[data.quiet == 1], cov="HC3").summary().stderr
    assert_allclose(np.ptp(limits) / 2, own * scipy.stats.t.ppf(0.975, 238), rtol=1e-9)
    model = gf.ols("y ~ x + alone", data, cov="cluster", groups="firm")
    for each in (model, through_json(model, tmp_path / "model.json")):
        with pytest.warns(gf.CollinearityWarning, match="one row or group.*NaN at row 1$"):
            lower, _ = each.predict_interval({"x": [1, 1], "alone": [False, True]})
        assert np.isnan(lower).tolist() == [False, True]


def test_an_outlier_would_show_in_the_matrix_so_that_is_not_saved(rng, tmp_path):
    data, path = firms(rng, 5000).assign(age=rng.uniform(20, 70, 5000)), tmp_path / "model.json"
    data.loc[77, "y"] = 1e4
    model = gf.ols("y ~ x + age", data, cov="HC1")
    design = columns(np.ones(5000), data.x, data.age)
    middle = design.T @ design @ model.summary().covariance @ design.T @ design
    assert_allclose(middle[0] / middle[0, 0], design[77], atol=0.1)
    for options in ({"cov": "HC1"}, *KEPT[1:]):
        with pytest.warns(gf.exceptions.MomentsOmittedWarning, match="could reveal a row"):
            gf.ols("y ~ x + age", data, **options).save(path)
        assert json.loads(path.read_text())["errors"]["estimates"] == []
    assert through_json(model, path, moments=True).summary().test("x").f > 0


def test_a_tiny_cluster_among_few_is_not_saved(rng, tmp_path):
    data = firms(rng).assign(site=np.minimum(np.arange(240), 1))
    with pytest.warns(gf.exceptions.MomentsOmittedWarning, match="could reveal a row"):
        gf.ols("y ~ x", data, cov="cluster", groups="site").save(tmp_path / "model.json")


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("cov", "HC9"),
        ("targets", []),
        ("clusters", [20]),
        ("lags", -1),
        ("dimension", 1),
        ("loadings", [1.0]),
        ("middle", ["nan"] * 6),
        ("noise", []),
        ("unsupported", [1.0]),
        ("undetermined", [[1.0]]),
        ("stderr", [1.0]),
        ("scale", -1),
        ("df", 1.5),
    ],
)
def test_a_damaged_covariance_is_refused(rng, tmp_path, key, value):
    path = tmp_path / "model.json"
    gf.ols("y ~ x", firms(rng), **KEPT[1]).save(path)
    document = json.loads(path.read_text())
    errors = document["errors"]
    (errors if key in errors else errors["estimates"][0])[key] = value
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match="inconsistent"):
        gf.load(path)
