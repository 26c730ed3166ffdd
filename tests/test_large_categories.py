"""Ordinary estimators on categories of many levels, and on sparse indicators."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.signal
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import gramfit as gf
from gramfit import _core
from gramfit._core import inference
from truth import centred, exact_fit, kkt_error


def forced(route, blocks, y, weights, alpha, intercept, standardize=False):
    penalty = _core.Penalty("ridge" if alpha else "none", alpha, 0, None, standardize, False)
    options = _core.Options(penalty, intercept, "auto", 1e-7, 100, None, (), route, None)
    return _core.fit(_core.Data(blocks, y, weights, False), options, 0)


def panel(rng, rows, levels):
    codes = rng.permutation(np.arange(rows) % levels)
    frame = pd.DataFrame({"x": rng.normal(size=rows), "id": [f"u{code:06}" for code in codes]})
    frame["z"] = rng.normal(size=rows) + codes % 7
    y = 2 * frame["x"] - frame["z"] + rng.normal(size=levels)[codes] + rng.normal(size=rows)
    return frame, y.to_numpy()


def assert_same_inference(ours, whole, blocks, intercept):
    ours, whole = (inference.Inference(each, intercept, 0) for each in (ours, whole))
    for a, b in zip(ours.summaries(), whole.summaries(), strict=True):
        assert list(a.obstacles) == list(b.obstacles)
        for name in ("stderr", "df_model", "df_resid", "f", "r2", "aic"):
            assert_allclose(getattr(a, name), getattr(b, name), rtol=1e-8)
    assert_allclose(ours.collinearity(False)[:2], whole.collinearity(False)[:2], rtol=1e-8)
    shuffled = [(b[0][::-1].copy(), *b[1:]) if isinstance(b, tuple) else b for b in blocks]
    for rows in (blocks, shuffled):
        (mean, variance), expected = (each.forecast(rows, None, 0) for each in (ours, whole))
        assert_allclose(variance, expected[1], rtol=1e-8)
        known = np.repeat(np.isfinite(variance), 2)
        assert_allclose(mean[known], expected[0][known], atol=1e-8)


@given(
    seed=st.integers(0, 10**6),
    alpha=st.sampled_from([0, 0, 1e-9, 2.0]),
    baseline=st.booleans(),
    intercept=st.booleans(),
    weighted=st.booleans(),
    standardize=st.booleans(),
    others=st.lists(st.sampled_from(["plain", "offset", "absorbed", "sum", "constant", "nested"])),
)
def test_elimination_agrees_with_the_whole_matrix(
    seed, alpha, baseline, intercept, weighted, standardize, others
):
    rng, rows, levels = np.random.default_rng(seed), 60, 9
    codes = rng.permutation(np.arange(rows, dtype=np.int32) % levels)
    first, by_level = rng.integers(-999, 999, rows) / 64, rng.integers(-5, 5, levels)[codes]
    make = {
        "plain": lambda: first,
        "offset": lambda: 1e6 + rng.normal(size=rows),
        "absorbed": lambda: by_level * 1e3,
        "sum": lambda: 2 * first + by_level,
        "constant": lambda: np.full(rows, 3.0),
        "nested": lambda: (codes // 3, 2, 1),
    }
    blocks = [make[name]() for name in dict.fromkeys(others)]
    blocks.insert(seed % (len(blocks) + 1), (codes, levels - baseline, int(baseline)))
    y = rng.normal(size=(rows, 2)) + by_level[:, None]
    weights = rng.uniform(0.1, 3, rows) * (codes != 4) if weighted else None
    ours, whole = (
        forced(route, blocks, y, weights, alpha, intercept, standardize)
        for route in ("levels", "moments")
    )
    assert ours.plan.route == "levels"
    assert list(ours.collinear) == list(whole.collinear)
    assert (ours.domain is None) == (whole.domain is None)
    for a, b in zip(ours.targets, whole.targets, strict=True):
        assert a.rank == b.rank
        assert_allclose(a.coef, b.coef, rtol=0, atol=1e-9 * np.abs(b.coef).max())
        assert_allclose([a.rss, a.intercept], [b.rss, b.intercept], rtol=1e-8, atol=1e-9)
        if not alpha or intercept:
            assert_allclose([a.tss, a.adjusted_r2], [b.tss, b.adjusted_r2], rtol=1e-9)
    if not alpha:
        assert_same_inference(ours.moments, whole.moments, blocks, intercept)
    assert_allclose(ours.moments.means, whole.moments.means, rtol=1e-13, atol=1e-15)
    assert_allclose(ours.moments.record()["high"], whole.moments.record()["high"], 1e-9, 1e-7)


@pytest.mark.parametrize("noise", [1, 1e-9])
def test_elimination_keeps_its_digits_on_powers_of_a_year(rng, noise):
    codes = np.arange(120, dtype=np.int32) % 6
    year = 1990.0 + rng.integers(0, 20, 120)
    X = np.column_stack([year, year**2, year**3, codes[:, None] == np.arange(1, 6)])
    y = 1e-3 * (year - 2000) ** 3 + codes + noise * rng.normal(size=120)
    fit = forced("levels", [*X.T[:3].copy(), (codes, 5, 1)], y, None, 0, True).targets[0]
    intercept, coef = exact_fit(X, y)[:2]
    assert_allclose(fit.coef, coef, rtol=1e-11)
    assert_allclose(fit.intercept, intercept, rtol=1e-11)


def test_a_frame_has_its_largest_category_eliminated(rng):
    frame, y = panel(rng, 1500, 300)
    model = gf.LinearRegression().fit(frame, y)
    assert model.plan_.route == "levels"
    X = pd.get_dummies(frame, drop_first=True, dtype=float)
    X = X[["x", *X.columns[2:], "z"]].to_numpy()
    dense = gf.LinearRegression().fit(X, y)
    assert_allclose(model.coef_, dense.coef_, atol=1e-11)
    again = pickle.loads(pickle.dumps(model))
    assert len(pickle.dumps(model)) < 100_000
    for each in (model, again):
        for name in ("stderr", "coef", "f", "aic", "df_resid"):
            assert_allclose(getattr(each.summary(), name), getattr(dense.summary(), name), 1e-9)
        assert_allclose(each.predict_interval(frame[:9]), dense.predict_interval(X[:9]), 1e-9)
    assert_allclose(
        model.summary(frame, y, cov="HC1").stderr, dense.summary(X, y, cov="HC1").stderr, 1e-9
    )
    assert_allclose(again.partial_fit(frame, y).coef_, dense.coef_, atol=1e-11)


def test_a_column_that_its_levels_determine_is_collinear(rng):
    frame, y = panel(rng, 1500, 300)
    frame["size"] = frame["id"].str[-1].astype(float)
    with pytest.warns(gf.CollinearityWarning, match="collinear"):
        model = gf.LinearRegression().fit(frame, y)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        fitted = model.predict(frame)
    without = frame.drop(columns="size")
    assert_allclose(fitted, gf.LinearRegression().fit(without, y).predict(without), atol=1e-10)
    with pytest.warns(gf.CollinearityWarning):
        model.predict(frame[:3].assign(size=40.0))


def test_a_bad_cell_is_named_beside_a_large_category(rng):
    frame, y = panel(rng, 1500, 300)
    frame.loc[7, "z"] = np.inf
    with pytest.raises(gf.BadValueError, match="row 7, column 'z'"):
        gf.Ridge().fit(frame, y)


@pytest.mark.parametrize("model", [gf.Lasso(1e-3), gf.Ridge(), gf.LinearRegression()], ids=repr)
def test_several_large_categories_meet_the_optimality_conditions(rng, model):
    frame, y = panel(rng, 9000, 900)
    frame["other"] = [f"v{code:03}" for code in rng.permutation(np.arange(9000) % 800)]
    model.fit(frame, y)
    assert model.plan_.route == "columns"
    baseline = isinstance(model, gf.LinearRegression)
    X = pd.get_dummies(frame, drop_first=baseline, dtype=float)
    X = X[[name.replace("[", "_").rstrip("]") for name in model.coef_names_]].to_numpy()
    if isinstance(model, gf.Lasso):
        assert kkt_error(X, y, model.coef_, 1e-3) < 1e-6
    else:
        gradient = X.T @ (y - model.predict(frame)) - (not baseline) * model.coef_
        assert np.abs(gradient).max() < 1e-4


def one_hot(codes):
    return scipy.sparse.csr_array((np.ones(len(codes)), (np.arange(len(codes)), codes)))


@pytest.mark.parametrize("intercept", [True, False])
def test_chained_indicators_take_few_steps_to_the_solution_of_least_norm(rng, intercept):
    first = rng.integers(0, 600, 4000)
    X = scipy.sparse.hstack([one_hot(first), one_hot(first * 2 // 3 + rng.integers(0, 3, 4000))])
    X = scipy.sparse.hstack([X, rng.normal(2000 if intercept else 100, size=(4000, 1))]).tocsr()
    y, weights = np.sin(first) + first / 99 + rng.normal(size=4000), rng.uniform(0.5, 2, 4000)
    model = gf.LinearRegression(solver="cg", fit_intercept=intercept)
    with pytest.warns(gf.CollinearityWarning):
        model.fit(X, y, weights)
    A, b = (centred(each, weights, intercept).astype(float) for each in (X.toarray(), y))
    root = np.sqrt(weights)
    expected, _, rank, _ = np.linalg.lstsq(A * root[:, None], b * root, rcond=1e-11)
    assert model.n_iter_ < 20
    assert model.rank_ == rank
    assert_allclose(model.coef_, expected, atol=1e-7)


def planted(rng, fault, rows=2400, levels=240):
    frame, y = panel(rng, rows, levels)
    order = np.argsort(frame["id"].to_numpy(), kind="stable")
    frame, y = frame.iloc[order].reset_index(drop=True), y[order]
    if fault == "outlier":
        y[17] += 15
    elif fault == "nonlinear":
        y += 0.5 * frame["z"].to_numpy() ** 2
    elif fault == "heteroscedastic":
        y += np.exp(frame["x"].to_numpy()) * rng.normal(size=rows)
    elif fault == "autocorrelated":
        y += scipy.signal.lfilter([3], [1, -0.8], rng.normal(size=rows))
    elif fault == "collinear":
        frame["size"] = frame["id"].str[-1].astype(float)
    return frame, y


@pytest.mark.parametrize(
    "fault", [None, "outlier", "nonlinear", "heteroscedastic", "autocorrelated", "collinear"]
)
def test_check_finds_the_same_with_a_category_absorbed(rng, monkeypatch, fault):
    frame, y = planted(rng, fault)
    weights = rng.uniform(0.9, 1.1, len(y))
    ours = gf.check(frame, y, weights)
    monkeypatch.setattr("gramfit._check.absorbed._MANY_LEVELS", 10**6)
    whole = gf.check(frame, y, weights)
    found = [(each.kind, each.columns) for each in ours.findings]
    assert fault in dict(found) if fault else not found
    assert all(each in [(f.kind, f.columns) for f in whole.findings] for each in found)
    assert ours.columns == whole.columns
    for name in ("vif", "residuals", "leverage", "studentised_residuals", "cooks_distance"):
        assert_allclose(getattr(ours, name), getattr(whole, name), rtol=1e-8, atol=1e-11)


@pytest.mark.parametrize("fault", [None, "nonlinear"])
def test_check_samples_whole_levels_of_a_large_table(rng, fault):
    frame, y = planted(rng, fault, 45_000, 15_000)
    assert [each.kind for each in gf.check(frame, y).findings] == [fault] * bool(fault)


@pytest.mark.parametrize("weighted", [False, True])
def test_check_tells_rows_alone_in_a_level_from_a_far_row(rng, weighted):
    frame, y = planted(rng, None)
    frame["z"] += 1e4 * frame["id"].str[-1].astype(float)  # which hides row 50 from a plain look
    frame["year"] = pd.Categorical(np.arange(len(y)) % 4)
    frame.loc[[3, 700, 1900], "id"] = ["a", "v1", "v2"]  # the first is the baseline
    frame.loc[50, "z"] += 5000
    y = 2 * frame["x"].to_numpy() + rng.normal(size=len(y))
    weights = np.where(np.arange(len(y)) < 2391, 1.0, 0) if weighted else None
    far, alone = gf.check(frame, y, weights).findings
    assert (far.rows, far.columns) == ([50], ["z"])
    assert alone.rows == [3, 700, 1900, 2390][: 3 + weighted]
    assert alone.columns == ["id"]
    assert "alone in a level of 'id'" in alone.message


@pytest.mark.parametrize(("others", "route"), [(3, "levels"), (800, "columns")])
def test_an_alpha_for_each_target_takes_the_route_of_one_alpha(rng, others, route):
    frame, y = panel(rng, 9000, 900)
    frame["other"] = pd.Categorical(rng.permutation(np.arange(9000) % others))
    Y, alphas = np.column_stack([y, y**2, -y]), [5.0, 0.5, 5.0]
    model = gf.Ridge(alphas).fit(frame, Y)
    assert model.plan_.route == route
    assert len(pickle.dumps(model)) < 500_000
    for coef, alpha, target in zip(model.coef_, alphas, Y.T, strict=True):
        assert_allclose(coef, gf.Ridge(alpha).fit(frame, target).coef_, atol=1e-5)
