"""`RobustRegression`, against statsmodels' RLM and its own estimating equations."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.utils.estimator_checks import check_estimator

import gramfit as gf

losses = pytest.mark.parametrize("loss", ["huber", "bisquare"])


def contaminated(rng, n=300, p=4):
    X = rng.normal(size=(n, p))
    y = 1 + X @ np.arange(1.0, p + 1) + rng.normal(size=n)
    y[: n // 10] += 30
    return X, y


def rlm(X, y, loss, intercept=True):
    X = sm.add_constant(X) if intercept else X
    exactly = {"conv": "coefs", "tol": 1e-13, "maxiter": 1000}
    fit = sm.RLM(y, X).fit(**exactly)
    if loss == "bisquare":
        model = sm.RLM(y, X, sm.robust.norms.TukeyBiweight())
        fit = model.fit(start_params=fit.params, **exactly)
    return fit


@losses
@pytest.mark.parametrize("intercept", [True, False])
def test_stack_loss(loss, intercept):
    data = sm.datasets.stackloss.load_pandas()
    model = gf.RobustRegression(loss, fit_intercept=intercept).fit(data.exog, data.endog)
    expected, summary = rlm(data.exog, data.endog, loss, intercept), model.summary()
    assert_allclose(summary.coef, expected.params, rtol=1e-6)
    assert_allclose(summary.stderr, expected.bse, rtol=1e-6)
    assert_allclose(summary.covariance, expected.cov_params(), rtol=1e-6)
    assert_allclose(model.scale_, expected.scale, rtol=1e-6)
    assert_allclose(model.weights_, expected.weights, atol=1e-6)
    assert summary.downweighted == [
        i for i in np.argsort(model.weights_) if model.weights_[i] < 0.5
    ]
    test = summary.test("AIRFLOW = WATERTEMP")
    assert_allclose(test.f, expected.f_test("AIRFLOW = WATERTEMP").fvalue, rtol=1e-5)
    assert np.isnan(test.sum_sq)
    assert_allclose(summary.anova().f, summary.t[intercept:] ** 2)


@losses
@pytest.mark.parametrize(("n", "offset"), [(300, 1e6), (5000, 1e6), (300, 1e8)])
def test_offsets_and_units_change_nothing(rng, loss, n, offset):
    X, y = contaminated(rng, n)
    X, y = X + offset - offset, y + offset - offset
    units = 2.0 ** np.array([-24, 0, 24, 3])
    model, expected = (
        gf.RobustRegression(loss).fit((X + offset) * units, y + offset),
        rlm(X, y, loss),
    )
    assert_allclose(model.coef_ * units, expected.params[1:], rtol=1e-6)
    assert_allclose(model.summary().stderr[1:] * units, expected.bse[1:], rtol=1e-6)
    assert_allclose(model.scale_, expected.scale, rtol=1e-6)


@given(st.integers(0, 10_000), st.integers(15, 80), st.sampled_from(["huber", "bisquare"]))
def test_weights_are_repeats_and_solve_the_equations(seed, n, loss):
    rng = np.random.default_rng(seed)
    (X, y), w = contaminated(rng, n, 2), rng.integers(1, 4, n)
    w[-1] = 0
    model = gf.RobustRegression(loss).fit(X, y, w / 7)
    X, y, r = (np.repeat(a, w, axis=0) for a in (X, y, y - model.predict(X)))
    assert np.isnan(model.weights_[-1])
    assert_allclose(model.scale_, np.median(abs(r)) / 0.6744897501960817)
    u = r / model.scale_
    psi = (
        np.clip(u, -1.345, 1.345)
        if loss == "huber"
        else u * np.maximum(1 - (u / 4.685) ** 2, 0) ** 2
    )
    assert_allclose(sm.add_constant(X).T @ psi / len(u), 0, atol=1e-6)
    assert_allclose(gf.RobustRegression(loss).fit(X, y).coef_, model.coef_, atol=1e-5)


def test_the_bisquare_reaches_the_minimum_that_plain_steps_do():
    rng = np.random.default_rng(59)  # which has another close by
    n = rng.integers(6, 60)
    X = rng.standard_t(3, size=(n, rng.integers(1, 6)))
    y = X.sum(axis=1) + rng.standard_t(1.5, size=n)
    model = gf.RobustRegression("bisquare").fit(X, y)
    assert_allclose(model.coef_, rlm(X, y, "bisquare").params[1:], rtol=1e-6)


def test_a_great_threshold_is_weighted_least_squares(rng):
    (X, y), w = contaminated(rng), rng.uniform(1, 9, 300)
    ours = gf.RobustRegression(threshold=1e9).fit(X, y, w).summary()
    assert_allclose(ours.stderr, sm.WLS(y, sm.add_constant(X), w).fit().bse)


@losses
def test_the_size_of_a_gross_error_does_not_matter(rng, loss):
    X, y = contaminated(rng)
    expected = gf.RobustRegression(loss).fit(X, y).coef_
    y[:3] = 1e18
    assert_allclose(gf.RobustRegression(loss).fit(X, y).coef_, expected, rtol=1e-7)


@losses
@pytest.mark.parametrize(("slope", "offset"), [(0.3, 0), (0, 0), (0.3, 1e8)])
def test_an_exact_fit_to_most_rows(rng, loss, slope, offset):
    X = rng.normal(size=(100, 2))
    y = slope * X.sum(axis=1) + offset
    y[:15] += rng.uniform(1, 50, 15)
    model = gf.RobustRegression(loss).fit(X, y)
    assert_allclose(model.coef_, slope, atol=1e-15 * (1 + offset))
    assert model.scale_ == 0
    assert_array_equal(model.weights_, np.arange(100) >= 15)
    assert np.isnan(model.summary().stderr).all()
    assert "fitted exactly" in str(model.summary())


@losses
def test_a_level_outside_the_exact_rows_gets_its_median(loss):
    frame = pd.DataFrame({"g": ["a"] * 20 + ["b"] * 5})
    model = gf.RobustRegression(loss).fit(frame, [0] * 20 + [3, 4, 6, 9, 100])
    assert_allclose(model.predict(frame)[[0, -1]], [0, 6], atol=1e-6)


@losses
def test_collinear_constant_sparse_and_several_targets(rng, loss):
    X, y = contaminated(rng)
    plain = gf.RobustRegression(loss).fit(X, y)
    wider = np.column_stack([X, 2 * X[:, 0], np.full(300, 7.0)])
    with pytest.warns(gf.CollinearityWarning):
        model = gf.RobustRegression(loss).fit(wider, y)
    assert_allclose(model.predict(wider), plain.predict(X), atol=1e-6)
    assert_allclose(model.summary().stderr[2:5], plain.summary().stderr[2:], rtol=1e-6)
    assert np.isnan(model.summary().stderr[[1, 5, 6]]).all()
    both = gf.RobustRegression(loss).fit(sparse.csr_matrix(X), np.column_stack([y, -2 * y]))
    assert_allclose(both.coef_, [plain.coef_, -2 * plain.coef_], rtol=1e-6)
    assert_allclose(both.summary().sigma, [plain.scale_, 2 * plain.scale_], rtol=1e-6)


def test_threads_change_no_bit(rng):
    X, y = contaminated(rng, 100_000, 8)
    one, two = (gf.RobustRegression(n_jobs=jobs).fit(X, y) for jobs in (1, 2))
    assert_array_equal(one.coef_, two.coef_)
    assert_allclose(one.r2_, one.score(X, y))


@pytest.mark.parametrize("moments", [True, False])
def test_formulas_gaps_files_and_pickles(rng, tmp_path, moments):
    X, y = contaminated(rng)
    frame = pd.DataFrame({"x": X[:, 0], "g": rng.choice(list("abc"), 300), "y": y})
    frame.loc[50, "x"] = np.nan
    model = gf.RobustRegression(missing="drop").fit_formula("y ~ x + g", frame)
    kept = frame.dropna()
    expected = rlm(pd.get_dummies(kept[["x", "g"]], drop_first=True, dtype=float), kept.y, "huber")
    assert_allclose(model.summary().stderr, expected.bse, rtol=1e-6)
    assert np.flatnonzero(np.isnan(model.weights_)).tolist() == [50]
    assert str(pickle.loads(pickle.dumps(model)).summary()) == str(model.summary())
    assert "H1" in str(gf.table([model]))

    model.save(path := tmp_path / "model.json", moments=moments)
    loaded = gf.load(path)
    assert not hasattr(loaded, "weights_")
    assert (loaded.scale_, loaded.n_downweighted_) == (model.scale_, model.n_downweighted_)
    assert_array_equal(loaded.predict(frame), model.predict(frame))
    assert_array_equal(loaded.summary().conf_int, model.summary().conf_int)
    if moments:
        assert loaded.summary().test("g").f == model.summary().test("g").f
    document = json.loads(path.read_text())
    for damage in (
        {"robust": None},
        {"errors": None},
        {"robust": {"scale": -1, "n_downweighted": 0}},
    ):
        path.write_text(json.dumps(document | damage))
        with pytest.raises(ValueError, match="inconsistent"):
            gf.load(path)


def test_refusals(rng):
    X, y = contaminated(rng)
    model = gf.RobustRegression().fit(X, y)
    for call in (
        lambda: model.predict_interval(X),
        lambda: model.summary(X, y, cov="HC3"),
        lambda: model.summary(cov="classical"),
        lambda: model.fit_chunks([(X, y)]),
        lambda: gf.fit_groups(X, y, y > 0, model=model),
    ):
        with pytest.raises((ValueError, TypeError), match="RobustRegression"):
            call()
    for name, value in {"loss": "l1", "threshold": 0, "tol": -1, "max_iter": 0}.items():
        with pytest.raises(ValueError, match=name):
            gf.RobustRegression(**{name: value}).fit(X, y)
    with pytest.warns(gf.ConvergenceWarning, match="max_iter=2"):
        gf.RobustRegression(max_iter=2).fit(X, y)


def test_check_recommends_it_only_where_it_helps(rng):
    x = rng.normal(size=100)
    y = 2 * x + rng.normal(size=100)
    y[7] += 40
    assert "RobustRegression" in str(gf.check(x, y))
    x[7] = 60
    assert "RobustRegression" not in str(gf.check(x, y))


@pytest.mark.parametrize("zeros", [0, 0.7])
def test_check_does_not_recommend_it_for_counts_that_are_mostly_zero(rng, zeros):
    x = rng.normal(size=500)
    y = rng.poisson(6 * np.exp(x / 10)) * (rng.random(500) >= zeros)
    y[np.abs(x).argmin()] = 200
    report = gf.check(x, y)
    assert "outlier" in [finding.kind for finding in report.findings]
    helps = gf.RobustRegression().fit(x[:, None], y).scale_ > 0
    assert ("RobustRegression" in str(report)) == helps == (zeros == 0)


@pytest.mark.filterwarnings("ignore::gramfit.CollinearityWarning", "ignore:.*does not inherit")
@losses
def test_check_estimator(loss):
    results = check_estimator(gf.RobustRegression(loss), on_fail=None, on_skip=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []
