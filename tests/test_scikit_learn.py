"""The estimators work wherever scikit-learn's do."""

import pickle
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import nnls
from sklearn import linear_model as theirs
from sklearn.base import clone
from sklearn.feature_selection import SelectFromModel
from sklearn.metrics import make_scorer, median_absolute_error, r2_score
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import gramfit as gf
from truth import regression

ESTIMATORS = [
    gf.LinearRegression(),
    gf.Ridge(),
    gf.Lasso(),
    gf.ElasticNet(),
    gf.RidgeCV(),
    gf.LassoCV(),
    gf.ElasticNetCV(),
]


@pytest.mark.filterwarnings("ignore::gramfit.CollinearityWarning", "ignore:.*does not inherit")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_check_estimator(estimator):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []
    assert sum(r["status"] == "passed" for r in results) > 40


def test_pipeline_search_and_clone(rng):
    search = GridSearchCV(make_pipeline(StandardScaler(), gf.Ridge()), {"ridge__alpha": [1e4, 0.1]})
    search.fit(*regression(rng, 100, 3))
    assert repr(clone(search.best_estimator_[-1])) == "Ridge(alpha=0.1)"


ALPHAS = [1e-2, 1.0, 10.0, 100.0, 1e4]
at_an_end = pytest.mark.filterwarnings("ignore:the (least|largest) of the alphas")


def three_targets(rng, n=60, p=5):
    """Targets with a strong signal, a weak one and none, in very different units."""
    X = rng.normal(size=(n, p))
    return X, (X[:, :1] * [5, 0.5, 0] + rng.normal(size=(n, 3))) * [1e-3, 1, 1e3]


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_scikit_learns_own_defaults_are_accepted(rng, estimator):
    X, y = regression(rng, 60, 3)
    parameters = getattr(theirs, type(estimator).__name__)().get_params()
    for removed in ("n_alphas", "store_cv_values"):  # by scikit-learn 1.9
        parameters.pop(removed, None)
    for changing in ("alphas", "store_cv_results"):  # earlier releases hold a placeholder there
        if parameters.get(changing) in (None, "warn"):
            parameters.pop(changing, None)
    with warnings.catch_warnings(action="ignore"):
        assert clone(estimator).set_params(**parameters).fit(X, y).score(X, y) > 0


@pytest.mark.parametrize(
    ("estimator", "name", "good", "bad"),
    [
        (gf.LinearRegression, "copy_X", False, "no"),
        (gf.Ridge, "solver", "sag", "qr"),
        (gf.Ridge, "random_state", np.random.RandomState(0), -1),
        (gf.Ridge, "max_iter", None, "none"),
        (gf.Lasso, "precompute", np.eye(3), "yes"),
        (gf.Lasso, "selection", "random", "greedy"),
        (gf.LassoCV, "verbose", 2, 0.5),
        (gf.RidgeCV, "gcv_mode", "svd", "qr"),
    ],
)
def test_hints_are_checked_and_change_nothing(rng, tmp_path, estimator, name, good, bad):
    X, y = regression(rng, 60, 3)
    estimator(**{name: good}).fit(X, y).save(tmp_path / "model")
    assert_array_equal(gf.load(tmp_path / "model").coef_, estimator().fit(X, y).coef_)
    with pytest.raises(ValueError, match=name):
        estimator(**{name: bad}).fit(X, y)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 2**32),
    shape=st.sampled_from([(40, 6), (200, 50), (25, 90)]),
    shared=st.sampled_from([0, 0.9, 0.999]),
    ridge=st.booleans(),
    layout=st.sampled_from([np.asarray, sparse.csc_matrix]),
)
def test_positive_matches_nnls_in_any_units(seed, shape, shared, ridge, layout):
    rng, (n, p) = np.random.default_rng(seed), shape
    Z = np.sqrt(1 - shared) * rng.normal(size=shape) + np.sqrt(shared) * rng.normal(size=(n, 1))
    y = Z @ rng.normal(0.2, 1, p) + 5 * rng.normal(size=n)
    units = 10 ** rng.uniform(-7, 7, p)
    centred = Z - Z.mean(axis=0)
    stacked = np.vstack([centred, np.sqrt(3 * ridge) * np.eye(p)])
    truth = nnls(stacked, np.r_[y - y.mean(), np.zeros(p)], maxiter=10**5)[0]
    model = gf.Ridge(3, penalty_factor=units**2) if ridge else gf.LinearRegression()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        coef = model.set_params(positive=True).fit(layout(Z * units), y).coef_ * units
    assert coef.min() >= 0
    assert_allclose(centred @ coef, centred @ truth, atol=1e-9 * y.std())
    interpolates = np.allclose(centred @ truth, y - y.mean())
    assert [w.category for w in caught] == [gf.CollinearityWarning] * interpolates
    if not interpolates:
        assert_allclose(coef, truth, atol=1e-9 * truth.max())
        assert_array_equal(coef == 0, truth == 0)


def test_positive_warns_only_of_collinear_columns_that_are_free(rng):
    a, b, noise = rng.normal(size=(3, 500))
    y = 2 * a - b + noise
    assert_array_equal(gf.LinearRegression(positive=True).fit(np.c_[a, b, 3 * b], y).coef_[1:], 0)
    with pytest.warns(gf.CollinearityWarning, match="may fit as well"):
        model = gf.LinearRegression(positive=True).fit(np.c_[a, b, 3 * a], y)
    assert model.coef_ @ [1, 0, 3] == pytest.approx(np.polyfit(a, y, 1)[0], rel=1e-12)
    with pytest.warns(gf.CollinearityWarning):
        model.predict([[1, 0, 0]])


@pytest.mark.parametrize("moments", [True, False])
def test_a_coefficient_held_at_zero_has_no_test(rng, tmp_path, moments):
    X, y = regression(rng, 60, 3)
    gf.LinearRegression(positive=True).fit(X, y).save(tmp_path / "model", moments)
    model = gf.load(tmp_path / "model")
    assert 0 < np.count_nonzero(model.coef_) < 3
    assert np.array_equal(np.isnan(model.summary().pvalue[1:]), (model.coef_ == 0) | (not moments))
    for call in (lambda: model.predict_interval(X), lambda: model.summary(X, y, cov="HC3")):
        with pytest.raises(ValueError, match="is constrained"):
            call()


@pytest.mark.parametrize("shape", [(60, 5), (20, 200)])
def test_an_alpha_for_each_target(rng, tmp_path, shape):
    X, Y = three_targets(rng, *shape)
    alphas = np.array([30, 0.5, 30])
    truth = theirs.Ridge(alphas, solver="svd").fit(X, Y)
    model = gf.Ridge(alphas).fit(X, Y)
    model.save(tmp_path / "model", moments=False)
    chunked = gf.Ridge(alphas, solver="cg", tol=1e-13).fit_chunks([(X, Y)])
    for each in (gf.load(tmp_path / "model"), gf.Ridge(alphas).partial_fit(X, Y), chunked):
        assert_allclose(each.coef_, truth.coef_, rtol=1e-7)
        assert_allclose(each.intercept_, truth.intercept_, rtol=1e-7)
    assert "Ridge(alpha=0.5)" in str(model.summary()[1])
    for wrong, words in [([1, 2], "2 values for 3 targets"), ([1, -2, 1], "alpha is -2")]:
        with pytest.raises(ValueError, match=words):
            gf.Ridge(wrong).fit(X, Y)


@at_an_end
@pytest.mark.parametrize("cv", [None, 4])
@pytest.mark.parametrize("shape", [(60, 5), (20, 200)])
def test_alpha_per_target_is_a_search_of_each(rng, cv, shape):
    X, Y = three_targets(rng, *shape)
    model = gf.RidgeCV(ALPHAS, cv=cv, alpha_per_target=True).fit(X, Y)
    for t, y in enumerate(Y.T):
        alone = gf.RidgeCV(ALPHAS, cv=cv).fit(X, y)
        for name in ("alpha_", "coef_", "mse_path_", "mse_stderr_", "cv_mse_", "best_score_"):
            assert_allclose(getattr(model, name)[t], getattr(alone, name), rtol=1e-8)


@at_an_end
def test_by_default_a_target_in_small_units_is_not_emptied(rng, tmp_path):
    X, Y = three_targets(rng)
    gf.RidgeCV().fit(X, Y).save(tmp_path / "model")
    assert gf.load(tmp_path / "model").r2_[0] > 0.9
    shared = gf.RidgeCV(alpha_per_target=False).fit(X, Y)
    assert (np.ndim(shared.alpha_), shared.r2_[0] < 0.9) == (0, True)
    assert gf.RidgeCV(ALPHAS).fit(X, Y).alpha_ == theirs.RidgeCV(ALPHAS).fit(X, Y).alpha_


@at_an_end
@pytest.mark.parametrize("shape", [(30, 5), (12, 40)])
def test_cv_results_match_refitting_without_each_row(rng, shape):
    X, Y = three_targets(rng, *shape)
    X[:, 1] = 1e7 * (np.arange(len(X)) == 3)  # a row whose leverage is all but one
    weights = rng.uniform(0.5, 2, len(X))
    truth = np.empty((*Y.shape, len(ALPHAS)))
    for i, k in np.ndindex(len(X), len(ALPHAS)):
        others = weights * (np.arange(len(X)) != i)
        truth[i, :, k] = gf.Ridge(ALPHAS[k]).fit(X, Y, others).predict(X[[i]])
    model = gf.RidgeCV(ALPHAS, store_cv_results=True)
    squares = weights[:, None, None] * (Y[..., None] - truth) ** 2
    assert_allclose(model.fit(X, Y, weights).cv_results_, squares, rtol=1e-5)
    assert_allclose(model.set_params(scoring="r2").fit(X, Y, weights).cv_results_, truth, rtol=1e-5)


@at_an_end
@pytest.mark.parametrize("cv", [None, 4, KFold(3)])
@pytest.mark.parametrize("scoring", ["r2", make_scorer(median_absolute_error)])
def test_scoring_chooses_as_scikit_learn_does(rng, tmp_path, cv, scoring):
    X, Y = three_targets(rng)
    truth = theirs.RidgeCV(ALPHAS, cv=cv, scoring=scoring).fit(X, Y)
    model = gf.RidgeCV(ALPHAS, cv=cv, scoring=scoring, shuffle=False).fit(X, Y)
    model.save(tmp_path / "model")
    loaded = pickle.loads(pickle.dumps(gf.load(tmp_path / "model")))
    assert loaded.alpha_ == truth.alpha_
    assert loaded.best_score_ == pytest.approx(truth.best_score_, rel=1e-9)
    assert_allclose(loaded.coef_, truth.coef_, rtol=1e-9)
    assert_allclose(loaded.cv_mse_.mean(), loaded.mse_mean_[ALPHAS.index(truth.alpha_)])
    each = model.set_params(alpha_per_target=True).fit(X, Y).best_score_
    assert_allclose(each, [model.fit(X, y).best_score_ for y in Y.T], rtol=1e-9)
    if callable(scoring):
        with pytest.raises(ValueError, match="scoring was a _Scorer, which is not saved"):
            loaded.fit(X, Y)


@at_an_end
@pytest.mark.parametrize("cv", [None, 4])
def test_a_scorer_sees_neither_dropped_rows_nor_their_weights(rng, cv):
    frame = pd.DataFrame({"x": rng.normal(size=60), "g": ["a", "b", "c"] * 20})
    y = frame.x + (frame.g == "a") + rng.normal(size=60)
    frame.loc[[3, 40], "x"] = np.nan

    def scorer(model, X, y):
        return -np.abs(y - model.predict(X)).mean()

    model, kept = gf.RidgeCV(ALPHAS, cv=cv, scoring=scorer, missing="drop"), frame.x.notna()
    expected = model.fit(frame[kept], y[kept]).best_score_
    assert model.fit(frame, y).best_score_ == pytest.approx(expected, rel=1e-10)
    model.fit_formula("y ~ x + g", frame.assign(y=y).to_dict("list"))
    assert model.best_score_ == pytest.approx(expected, rel=1e-10)


@pytest.mark.filterwarnings("ignore:R.2 score is not well-defined")
@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ({"scoring": "r3"}, "scoring is 'r3'"),
        ({"scoring": 2}, "scoring is 2"),
        ({"scoring": "r2", "cv": 12}, "NaN for every alpha"),
        ({"scoring": "r2", "rule": "1se"}, "no standard error"),
        ({"store_cv_results": True, "cv": 3}, "is for leave-one-out"),
        ({"alpha_per_target": "yes"}, "alpha_per_target is 'yes'"),
    ],
)
def test_searches_that_cannot_be_made(rng, parameters, words):
    with pytest.raises(ValueError, match=words):
        gf.RidgeCV(ALPHAS, **parameters).fit(*regression(rng, 12, 2))


def test_a_warm_start_saves_steps_and_changes_no_answer(rng):
    X, y = regression(rng, 50, 120)
    model = gf.Lasso(0.01, warm_start=True)
    assert model.fit(X, y).n_iter_ > 0 == model.fit(X, y).n_iter_
    for columns in (120, 30):
        cold = gf.Lasso(0.02).fit(X[:, :columns], y)
        model.set_params(alpha=0.02).fit(X[:, :columns], y)
        assert_allclose(model.sparse_coef_.toarray()[0], cold.coef_, atol=1e-6)


@pytest.mark.parametrize("estimator", [gf.RidgeCV, gf.LassoCV])
def test_groups_reach_the_splitter(rng, estimator):
    (X, y), groups = regression(rng, 60, 3), np.arange(60) // 7
    expected = estimator(cv=list(GroupKFold(3).split(X[1:], y[1:], groups[1:]))).fit(X[1:], y[1:])
    X[0, 0] = np.nan
    model = estimator(cv=GroupKFold(3), missing="drop")
    with sklearn.config_context(enable_metadata_routing=True):
        routed = make_pipeline(clone(model)).fit(X, y, groups=groups)[-1]
    for each in (model.fit(X, y, groups=list(groups)), routed):
        assert_allclose(each.mse_path_, expected.mse_path_, rtol=1e-6)
    assert b"Grouped" not in pickle.dumps(model)
    with pytest.raises(ValueError, match="groups would be ignored"):
        estimator(cv=3).fit(X, y, groups=groups)
    with pytest.raises(ValueError, match="one group for each row"):
        model.fit(X, y, groups=groups[1:])


@sklearn.config_context(enable_metadata_routing=True)
def test_metadata_routing(rng):
    (X, y), weights = regression(rng, 60, 3), rng.uniform(0.1, 3, 60)
    search = GridSearchCV(make_pipeline(StandardScaler(), gf.Ridge()), {"ridge__alpha": [1e5, 1]})
    assert search.fit(X, y).best_params_ == {"ridge__alpha": 1}
    with pytest.raises(ValueError, match="sample_weight"):
        cross_validate(gf.Ridge(), X, y, params={"sample_weight": weights})
    scores = []
    for model in (gf.Ridge(), theirs.Ridge()):
        model.set_fit_request(sample_weight="w").set_score_request(sample_weight="w")
        copied = pickle.loads(pickle.dumps(model))
        scores.append(cross_validate(copied, X, y, params={"w": weights})["test_score"])
    assert_allclose(*scores, rtol=1e-10)
    with pytest.raises(TypeError, match="takes no 'weight'"):
        gf.Ridge().set_fit_request(weight=True)


def test_score_uses_a_subclasss_predictions(rng):
    class Doubled(gf.Ridge):
        def predict(self, X):
            return 2 * super().predict(X)

    X, y = regression(rng, 60, 3)
    model = Doubled(missing="drop").fit(X, y)
    expected = r2_score(y[2:], model.predict(X[2:]))
    X[0, 0] = y[1] = np.nan
    assert model.score(X, y) == pytest.approx(expected)


def test_r2_of_one_row_is_nan(rng):
    X, y = regression(rng, 20, 2)
    model = gf.Ridge().fit(X, y)
    for arguments in [(X[:1], y[:1]), (X, y, np.arange(20) == 3)]:
        with pytest.warns(RuntimeWarning, match="one row"):
            assert np.isnan(model.score(*arguments))


def test_the_convergence_warning_is_also_scikit_learns(rng):
    with pytest.warns(sklearn.exceptions.ConvergenceWarning) as caught:
        gf.Lasso(1e-3, max_iter=1).fit(*regression(rng, 50, 100))
    again = pickle.loads(pickle.dumps(caught[0].message))
    assert isinstance(again, gf.ConvergenceWarning)
    assert (str(again), again.kind) == (str(caught[0].message), "max_iter")


def test_a_selector_returns_columns_of_a_frame_with_text_and_gaps(rng):
    frame = pd.DataFrame({"noise": list("abcd") * 50, "g": list("uvwxy") * 40})
    frame["idle"], frame["x"] = rng.normal(size=(2, 200))
    y = 3 * frame.x - 4 * (frame.g == "w")
    frame.loc[0, "x"] = np.nan
    selector = SelectFromModel(gf.Lasso(0.1, missing="drop")).fit(frame, y)
    assert list(selector.get_feature_names_out()) == ["g", "x"]
    assert selector.transform(frame).shape == (200, 2)
    assert len(selector.estimator_.coef_) == 11


@pytest.mark.parametrize("series", [pd.Series, lambda v: pl.Series("x", v)])
def test_a_series_is_one_column(series):
    model = gf.LinearRegression().fit(series([1.0, 2, 3]), [3, 5, 7])
    assert_allclose(model.predict(series([4.0, 5])), [9, 11])
    assert type(model.intercept_) is np.float64
    with pytest.raises(ValueError, match="Reshape"):  # which may have been meant as one row
        model.fit([[1, 0], [2, 1], [3, 5]], [3, 5, 7]).predict(series([1.0, 2]))


@pytest.mark.parametrize("name", ["lasso_path", "enet_path"])
def test_paths_match_scikit_learns(rng, name):
    X, y = regression(rng, 40, 8)
    truth = getattr(theirs, name)(X, y, alphas=[2, 0.3, 0.01], tol=1e-14, max_iter=10**5)
    alphas, coefs, gaps = getattr(gf, name)(X, y, alphas=[0.3, 2, 0.01], copy_X=False)
    assert_array_equal(alphas, truth[0])
    assert_allclose(coefs, truth[1], atol=1e-8)
    assert gaps.shape == (3,)
    assert 0 <= gaps.min() <= gaps.max() < 1e-7
    with pytest.raises(ValueError, match="use fit_path"):
        getattr(gf, name)(X, np.c_[y, y])


def test_a_paths_gap_bounds_its_distance_from_the_minimum(rng):
    X, y = regression(rng, 40, 80)
    with pytest.warns(gf.ConvergenceWarning):
        _, rough, gap, steps = gf.lasso_path(X, y, alphas=[0.1], max_iter=1, return_n_iter=True)
    exact = gf.lasso_path(X, y, alphas=[0.1])[1]
    costs = [np.mean((y - X @ b[:, 0]) ** 2) / 2 + 0.1 * abs(b).sum() for b in (rough, exact)]
    assert 0 < costs[0] - costs[1] <= gap[0]
    assert len(steps) == 1


def test_scikit_learn_is_not_imported():
    code = """import sys, gramfit as gf
model = gf.RidgeCV(store_cv_results=True, scoring=lambda m, X, y: -abs(y - m.predict(X)).sum())
model.fit([[1], [2], [3], [4]], [3, 5, 8, 9]).score([[1], [2]], [3, 5])
assert "sklearn" not in sys.modules"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "Lasso", "RidgeCV"])
@pytest.mark.parametrize("targets", [(), (2,)])
def test_coefficients_set_by_hand_predict_and_score(rng, tmp_path, name, targets):
    X, y, coef = (
        rng.normal(size=(30, 3)),
        rng.normal(size=(30, *targets)),
        rng.random((*targets, 3)),
    )
    model = getattr(gf, name)()
    model.coef_ = coef.tolist()
    with pytest.raises(gf.NotFittedError, match="no intercept_"):
        model.predict(X)
    model.intercept_ = 4
    expected = X @ coef.T + 4
    for each in (model, pickle.loads(pickle.dumps(model)), make_pipeline(model)):
        assert_allclose(each.predict(X), expected)
        assert_allclose(each.score(X, y, sample_weight=np.ones(30)), r2_score(y, expected))
    assert model.n_features_in_ == 3
    assert not hasattr(model, "r2_")
    assert not hasattr(clone(model), "coef_")
    for call in (model.summary, lambda: model.save(tmp_path / "model.json")):
        with pytest.raises(gf.NotFittedError, match="set by hand"):
            call()
    with pytest.raises(ValueError, match="3"):
        model.predict(X[:, :2])
    model.feature_names_in_ = ["a", "b", "c"]
    assert_allclose(model.predict(pd.DataFrame(X[:, ::-1], columns=["c", "b", "a"])), expected)
    assert_array_equal(model.fit(X, y).coef_, clone(model).fit(X, y).coef_)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("coef_", 1.0),
        ("coef_", ["a", "b"]),
        ("coef_", [1, np.nan]),
        ("intercept_", [1, 2]),
        ("feature_names_in_", ["a"]),
    ],
)
def test_what_is_set_by_hand_must_make_sense(name, value):
    model = gf.Ridge()
    model.coef_, model.intercept_ = [1, 2], 0
    setattr(model, name, value)
    with pytest.raises(ValueError, match=name):
        model.predict([[1, 2]])


def test_a_fitted_model_takes_coefficients_of_its_own_columns(rng):
    X = rng.integers(0, 1000, (30, 2)) + 2**60
    model = gf.LinearRegression().fit(X, (X - 2**60) @ [1.1, 2.3])
    model.coef_, model.intercept_, model.n_features_in_ = [0, 0], 5, 2
    assert_array_equal(model.predict(X), np.full(30, 5))
    assert model.score(X, np.arange(30.0)) < 0
    for name, value in (("coef_", [1, 2, 3]), ("n_features_in_", 3)):
        with pytest.raises(ValueError, match=f"{name} .* a new model"):
            setattr(model, name, value)


def test_a_warm_start_from_coefficients_set_by_hand(rng):
    X = rng.normal(size=(80, 8)) + 3 * rng.normal(size=(80, 1))
    y = X @ np.arange(8.0) + rng.normal(size=80)
    cold, warm = gf.Lasso(0.01).fit(X, y), gf.Lasso(0.01, warm_start=True)
    warm.coef_ = cold.coef_.tolist()
    assert warm.fit(X, y).n_iter_ < cold.n_iter_
    assert_allclose(warm.coef_, cold.coef_, atol=1e-6)
