"""Paths and cross-validation, against LARS, scikit-learn and refitting by hand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model, model_selection

import gramfit as gf
from truth import columns, dense, kkt_error, largest_alpha, lasso_problem, regression

pytestmark = pytest.mark.filterwarnings("ignore:the (least|largest) of the alphas")

TIGHT = {"tol": 1e-11, "max_iter": 10**6}


def errors_by_refitting(model, X, y, w, splits):
    return [
        np.average(
            (y[test] - model.fit(X[train], y[train], w[train]).predict(X[test])) ** 2,
            weights=w[test],
            axis=0,
        ).mean()
        for train, test in splits
    ]


def test_the_diabetes_path_is_that_of_lars(reference):
    X, y = reference.xy("real/diabetes.csv", "y")
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    knots, _, coefs = linear_model.lars_path(X, y - y.mean(), method="lasso")
    path = gf.fit_path(X, y, eps=1e-3)
    assert_allclose(path.alphas, np.geomspace(knots[0], knots[0] / 1000, 100), rtol=1e-12)
    between = columns(*(np.interp(-path.alphas, -knots, line) for line in coefs))
    assert_allclose(path.coefs, between, atol=1e-8)
    assert_allclose(path.intercepts, y.mean())
    assert_allclose(gf.fit_path(X, y, alphas=knots).coefs, coefs.T, atol=1e-7)


@pytest.mark.parametrize("l1_ratio", [1, 0.3])
@pytest.mark.parametrize(
    "kind", ["tall", "tall correlated", "wide", "wide correlated", "wide duplicated", "sparse"]
)
def test_every_step_of_a_path_is_optimal(rng, kind, l1_ratio):
    X, y = lasso_problem(rng, kind)
    path = gf.fit_path(X, y, l1_ratio, 30)
    assert path.alphas[0] == pytest.approx(largest_alpha(X, y) / l1_ratio)
    assert not path.coefs[0].any()
    for alpha, coef in zip(path.alphas, path.coefs, strict=True):
        assert kkt_error(X, y, coef, alpha, l1_ratio=l1_ratio) < 1e-6
    assert_allclose(path.intercepts, y.mean() - path.coefs @ dense(X).mean(axis=0))


@pytest.mark.parametrize("kind", ["tall", "wide"])
def test_a_path_starts_where_the_first_penalised_column_enters(rng, kind):
    X, y = lasso_problem(rng, kind)
    factor = np.r_[0, 0, rng.uniform(0.5, 2, X.shape[1] - 2)]
    settings = {"penalty_factor": factor, "standardize": True, "positive": True}
    path = gf.fit_path(X, y, alphas=2, eps=0.999, **settings)
    assert [np.count_nonzero(coef[2:]) for coef in path.coefs] == [0, 1]


def test_a_path_sorts_its_alphas_and_takes_several_targets(rng):
    X, y = regression(rng, 50, 4)
    path = gf.fit_path(X, columns(y, -y), alphas=[0.1, 1, 0, 0.1])
    assert_array_equal(path.alphas, [1, 0.1, 0.1, 0])
    assert path.coefs.shape == (2, 4, 4)
    assert_allclose(path.coefs[1, 3], -gf.LinearRegression().fit(X, y).coef_)
    with pytest.warns(gf.ConvergenceWarning):
        gf.fit_path(X, y, max_iter=1)


@pytest.mark.parametrize(
    ("name", "target", "without"), [("prostate", "lpsa", ["train"]), ("gasoline", "octane", [])]
)
def test_the_choices_are_scikit_learns(reference, name, target, without):
    pytest.importorskip("sklearn", "1.7", reason="its searches take a count of alphas from 1.7")
    X, y = reference.xy(f"real/{name}.csv", target, without)
    for estimator, settings, tight in [
        ("LassoCV", {"alphas": 20, "eps": 0.003}, TIGHT),
        ("ElasticNetCV", {"l1_ratio": [0.5, 0.9], "alphas": 10, "eps": 1e-3}, TIGHT),
        ("RidgeCV", {"alphas": np.geomspace(1e-5, 100, 30)}, {}),
    ]:
        ours = getattr(gf, estimator)(**settings, shuffle=False).fit(X, y)
        theirs = getattr(linear_model, estimator)(**settings, **tight).fit(X, y)
        assert ours.alpha_ == pytest.approx(theirs.alpha_, rel=1e-10)
        assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-6)
        if tight:
            assert_allclose(ours.alphas_, theirs.alphas_, rtol=1e-10)
            assert_allclose(ours.mse_path_, theirs.mse_path_, rtol=1e-5)


@pytest.mark.parametrize("kind", ["tall", "tall offset", "wide", "sparse"])
@pytest.mark.parametrize("family", ["Ridge", "ElasticNet"])
@pytest.mark.parametrize(
    "cv",
    [
        model_selection.KFold(4),
        model_selection.KFold(3, shuffle=True, random_state=0),
        model_selection.ShuffleSplit(3, train_size=0.6, test_size=0.3, random_state=0),
        model_selection.TimeSeriesSplit(3),
        [(np.r_[0:40, 5:15], np.r_[59:44:-1, 50])],
    ],
    ids=lambda cv: type(cv).__name__,
)
def test_the_errors_are_those_of_refitting(rng, kind, family, cv):
    X, y = lasso_problem(rng, kind)
    w = rng.uniform(0.1, 2, len(y))
    model = getattr(gf, family + "CV")(alphas=[0.5, 0.1], cv=cv, standardize=True).fit(X, y, w)
    splits = cv if isinstance(cv, list) else list(cv.split(X))
    for alpha, errors in zip(model.alphas_, model.mse_path_, strict=True):
        single = getattr(gf, family)(alpha, standardize=True)
        assert_allclose(errors, errors_by_refitting(single, X, y, w, splits), rtol=1e-5)
    final = getattr(gf, family)(model.alpha_, standardize=True).fit(X, y, w)
    assert_allclose(model.coef_, final.coef_, atol=1e-6)


@pytest.mark.parametrize("shape", [(70, 5), (30, 28), (25, 25), (20, 150)])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("fault", ["none", "scales", "duplicate", "unpenalised"])
def test_leave_one_out_is_exact(rng, shape, fit_intercept, fault):
    X, y = regression(rng, *shape)
    y = columns(y, X[:, 0] + rng.normal(size=len(y)))
    w = rng.uniform(0.1, 2, len(y))
    factor = np.r_[0, rng.uniform(1, 3, shape[1] - 1)] if fault == "unpenalised" else None
    if fault == "scales":
        X[:, :3] = X[:, :3] * [1e7, 1e-7, 1] + [0, 0, 1e6]
    if fault == "duplicate":
        X[:, 1], X[:, 2] = X[:, 0], 0
    settings = {"fit_intercept": fit_intercept, "penalty_factor": factor}
    model = gf.RidgeCV([3, 1e-3, 1e12, 0.2], **settings).fit(X, y, w)
    splits = list(model_selection.LeaveOneOut().split(X))
    for alpha, error in zip(model.alphas_, model.mse_path_[:, 0], strict=True):
        each = errors_by_refitting(gf.Ridge(alpha, **settings), X, y, w, splits)
        assert error == pytest.approx(np.average(each, weights=w), rel=1e-7)


@pytest.mark.parametrize("model", [gf.LassoCV(), gf.RidgeCV(40, cv=5), gf.RidgeCV(40)], ids=repr)
def test_one_standard_error(rng, model):
    X, y = regression(rng, 90, 10, noise=3)
    best = model.set_params(rule="min").fit(X, y).alpha_
    errors = model.mse_path_
    if model.cv is None:
        splits = list(model_selection.LeaveOneOut().split(X))
        each = [errors_by_refitting(gf.Ridge(a), X, y, np.ones(90), splits) for a in model.alphas_]
        errors = np.array(each)
    mean, stderr = errors.mean(axis=1), errors.std(axis=1, ddof=1) / np.sqrt(errors.shape[1])
    assert_allclose(model.mse_stderr_, stderr)
    expected = model.alphas_[mean <= (mean + stderr)[mean.argmin()]].max()
    assert model.set_params(rule="1se").fit(X, y).alpha_ == expected > best


@pytest.mark.parametrize("kind", ["tall", "wide"])
@pytest.mark.parametrize("cv", [None, 4, model_selection.KFold(3, shuffle=True, random_state=1)])
@pytest.mark.parametrize("estimator", [gf.LassoCV, gf.RidgeCV])
def test_dropping_rows_equals_leaving_them_out(rng, kind, cv, estimator):
    X, y = lasso_problem(rng, kind)
    X[:9, 2] = np.nan
    expected = estimator(alphas=10, cv=cv).fit(X[9:], y[9:])
    model = estimator(alphas=10, cv=cv, missing="drop").fit(X, y)
    assert_allclose(model.mse_path_, expected.mse_path_, rtol=1e-6)
    with pytest.raises(gf.BadValueError, match="row 0, column 2"):
        estimator(cv=cv).fit(X, y)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (gf.LassoCV(cv=1), "at least 2 folds"),
        (gf.LassoCV(cv=21), "only 20 rows"),
        (gf.LassoCV(cv="five"), "cv is 'five'"),
        (gf.LassoCV(cv=[]), "no splits"),
        (gf.LassoCV(cv=[([0, 1], [20])]), "split 0 of cv names rows"),
        (gf.LassoCV(cv=[([], [1])]), "trains on no row"),
        (gf.LassoCV(cv=[([0, 1], [])]), "no split of cv tests"),
        (gf.LassoCV(alphas=[1, -1]), "alphas holds -1"),
        (gf.LassoCV(alphas=0), "alphas asks for 0"),
        (gf.LassoCV(eps=0), "eps is 0"),
        (gf.LassoCV(eps="small"), "must be 'auto' or a number"),
        (gf.LassoCV(shuffle=1), "shuffle is 1"),
        (gf.RidgeCV(1), "For that alpha, write 1.0"),
        (gf.LassoCV(rule="best"), "rule is 'best'"),
        (gf.ElasticNetCV(l1_ratio=[0.5, 2]), "l1_ratio is 2"),
        (gf.RidgeCV([0, 1]), "must be above zero"),
    ],
)
def test_bad_parameters_are_named(rng, model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*regression(rng, 20, 3))
