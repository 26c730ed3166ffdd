"""Bounds and groups, against optimality conditions that are worked out here in long double."""

import itertools
import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from sklearn.utils.estimator_checks import check_estimator

import gramfit as gf

INF = np.inf


def sample(rng, n, p, shared=0.5, density=1.0):
    X = rng.normal(size=(n, p)) + shared * rng.normal(size=(n, 1))
    X *= rng.random((n, p)) < density
    used = min(p, 12)
    return X, X[:, :used] @ rng.normal(size=used) + rng.normal(size=n) + 3


def violation(X, y, coef, intercept, l1=0.0, l2=0.0, bounds=(-INF, INF), groups=None, w=None, d=1):
    """The worst error in the optimality conditions of RSS / 2n + l1 Σ √size |d b| + l2 |d b|² / 2.

    It is relative to l1, or without that to the largest gradient that a column could have.
    """
    X, y, coef = (np.asarray(each, np.longdouble) for each in (X, y, coef))
    w = np.full(len(y), 1 / len(y)) if w is None else w / w.sum()
    lower, upper, d = (np.broadcast_to(each, coef.shape) for each in (*bounds, d))
    assert ((lower <= coef) & (coef <= upper)).all()
    residuals = y - X @ coef - intercept
    assert abs(w @ residuals) <= 1e-9 * (abs(y).max() + (abs(X) @ abs(coef)).max())
    X = X - w @ X
    slope = (X.T @ (w * (residuals - w @ residuals)) - l2 * d**2 * coef) / d
    lengths = np.sqrt(w @ X**2) / d
    spread = np.sqrt(w @ (y - w @ y) ** 2)
    rounding = 1e-14 * lengths * (spread + lengths @ abs(d * coef))
    groups = np.arange(len(coef)) if groups is None else np.asarray(groups)
    worst = 0.0
    for label in np.unique(groups):
        g = groups == label
        limit, b = l1 * np.sqrt(g.sum()), d[g] * coef[g]
        left = slope[g] - (limit * b / np.sqrt(b @ b) if b.any() else 0)
        left = np.where(coef[g] == lower[g], np.maximum(left, 0), left)
        left = np.where(coef[g] == upper[g], np.minimum(left, 0), left)
        left = np.maximum(abs(left) - rounding[g], 0)
        if not l1:
            worst = max(worst, (left / np.maximum(lengths[g] * spread, 1e-300)).max())
        else:
            worst = max(worst, left.max() / limit if b.any() else np.sqrt(left @ left) / limit - 1)
    return worst


def random_bounds(rng, p, around_zero=False):
    kinds = [(-INF, INF), (0, INF), (-INF, 0), (-0.3, 0.2), (0, 0.4), (0, 0)]
    if not around_zero:
        kinds += [(0.05, INF), (-1, -0.02), (0.1, 0.1)]
    return tuple(np.array(kinds)[rng.integers(len(kinds), size=p)].T)


SHAPES = {"tall": (400, 20, 1), "wide": (40, 150, 1), "sparse": (300, 400, 0.05)}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("unit", [1e-7, 1, 1e7])
@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0])
def test_bounded_fits_are_optimal(rng, shape, unit, l1_ratio):
    n, p, density = SHAPES[shape]
    X, y = sample(rng, n, p, density=density)
    X, w = X * unit, rng.random(n)
    bounds = tuple(each / unit for each in random_bounds(rng, p))
    model = gf.ElasticNet(0.05, l1_ratio, bounds=bounds, standardize=True)
    model.fit(sparse.csr_array(X) if density < 1 else X, y, w)
    d = np.sqrt(np.cov(X.T, aweights=w, ddof=0).diagonal())
    l1, l2 = 0.05 * l1_ratio, 0.05 * (1 - l1_ratio)
    assert violation(X, y, model.coef_, model.intercept_, l1, l2, bounds, None, w, d) < 1e-6
    assert 0 <= model.dual_gap_ < 1e-5
    assert model.rss_ == pytest.approx(w @ (y - model.predict(X)) ** 2)


@pytest.mark.parametrize("solver", ["auto", "gd"])
def test_least_squares_matches_scipy_in_mixed_units(rng, solver):
    X, y = sample(rng, 200, 15)
    lower, upper = random_bounds(rng, 15)
    upper = np.where(lower == upper, upper + 0.01, upper)
    truth = optimize.lsq_linear(X - X.mean(0), y - y.mean(), (lower, upper), "bvls", tol=1e-14)
    units = 10.0 ** np.arange(-7, 8)
    lower, upper = lower / units, upper / units
    coef = gf.LinearRegression(bounds=(lower, upper), solver=solver).fit(X * units, y).coef_
    np.testing.assert_allclose(coef * units, truth.x, atol=1e-6)
    for side, bound in ((-1, lower), (1, upper)):
        assert (truth.active_mask == side).any()
        np.testing.assert_array_equal(coef == bound, truth.active_mask == side)


def test_bounds_that_do_not_bind_leave_the_solution_of_least_norm(rng):
    X, y = sample(rng, 10, 30)
    with pytest.warns(gf.CollinearityWarning):
        model = gf.LinearRegression(bounds=(-100, 100)).fit(X, y)
    np.testing.assert_allclose(model.coef_, np.linalg.pinv(X - X.mean(0), 1e-10) @ y, atol=1e-9)


def test_the_textbook_rule_starts_within_the_bounds(rng):
    X, y = sample(rng, 100, 3)
    model = gf.LinearRegression(bounds=(2, 3), solver="gd", learning_rate=0.1).fit(X, y)
    assert violation(X, y, model.coef_, y.mean() - X.mean(0) @ model.coef_, bounds=(2, 3)) < 1e-6
    assert model.cost_history_[0] == pytest.approx(np.mean((y - 2 * X.sum(1)) ** 2) / 2)


def test_nearly_collinear_columns_keep_their_digits(rng):
    t = np.linspace(1, 2, 60)
    X = t[:, None] ** np.arange(1, 8)
    y = X @ np.ones(7) + 1e-6 * rng.normal(size=60)
    upper = np.array([INF, INF, 0.5, INF, INF, INF, INF])
    coef = gf.LinearRegression(bounds=(-100, upper)).fit(X, y).coef_
    others = np.delete(X, 2, axis=1)
    assert coef[2] == 0.5
    np.testing.assert_allclose(
        np.delete(coef, 2), gf.LinearRegression().fit(others, y - 0.5 * X[:, 2]).coef_, rtol=1e-6
    )


@pytest.mark.parametrize("model", [gf.LinearRegression, gf.Ridge, gf.Lasso, gf.LassoCV])
def test_positive_is_a_lower_bound_of_zero(rng, model):
    X, y = sample(rng, 80, 10)
    expected = model(positive=True).fit(X, 5 * y).coef_
    np.testing.assert_array_equal(model(bounds=(0, None)).fit(X, 5 * y).coef_, expected)
    np.testing.assert_array_equal(
        model(bounds=(-1, INF), positive=True).fit(X, 5 * y).coef_, expected
    )


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("p", [4, 300])
def test_a_constant_column_rests_on_the_nearest_bound(rng, form, p):
    X, y = sample(rng, 50, p)
    X[:, 1] = 7
    model = gf.Lasso(0.1, bounds=({1: 2}, None)).fit(form(X), y)
    without = gf.Lasso(0.1).fit(X, y)
    assert model.coef_[1] == 2
    np.testing.assert_allclose(model.predict(X), without.predict(X), atol=1e-5)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("unit", [1e-7, 1, 1e7])
@pytest.mark.parametrize("l1_ratio", [1, 0.5])
def test_group_paths_are_optimal(rng, shape, unit, l1_ratio):
    n, p, density = SHAPES[shape]
    X, y = sample(rng, n, p, density=density)
    X, w, groups = X * unit, rng.random(n), rng.integers(p // 3, size=p)
    given = sparse.csr_array(X) if density < 1 else X
    path = gf.fit_path(given, y, l1_ratio, 12, eps=0.01, sample_weight=w, feature_groups=groups)
    for alpha, coef, intercept in zip(*path[:3], strict=True):
        l1, l2 = alpha * l1_ratio, alpha * (1 - l1_ratio)
        assert violation(X, y, coef, intercept, l1, l2, groups=groups, w=w) < 1e-6
    assert not path.coefs[0].any()
    below = gf.ElasticNet(0.999 * path.alphas[0], l1_ratio, feature_groups=groups)
    assert below.fit(given, y, w).coef_.any()
    last = gf.ElasticNet(alpha, l1_ratio, feature_groups=groups).fit(given, y, w)
    assert violation(X, y, last.coef_, last.intercept_, l1, l2, groups=groups, w=w) < 1e-6
    assert 0 <= last.dual_gap_ < 1e-5


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    n=st.sampled_from([8, 30, 200]),
    p=st.sampled_from([2, 6, 25, 120]),
    shared=st.sampled_from([0, 1, 30]),
    decades=st.sampled_from([0, 2, 7]),
    alpha=st.sampled_from([1e-4, 1e-2, 0.3]),
    l1_ratio=st.sampled_from([1, 0.7]),
    flags=st.tuples(*[st.booleans()] * 3),
)
def test_any_mixture_is_optimal(seed, n, p, shared, decades, alpha, l1_ratio, flags):
    rng = np.random.default_rng(seed)
    grouped, bounded, standardize = flags
    X, y = sample(rng, n, p, shared)
    units = 10.0 ** rng.uniform(-decades, decades, p)
    X *= units
    groups = rng.integers(1 + p // 3, size=p) if grouped else None
    bounds = tuple(b / units for b in random_bounds(rng, p, grouped)) if bounded else (-INF, INF)
    model = gf.ElasticNet(
        alpha, l1_ratio, bounds=bounds, feature_groups=groups, standardize=standardize
    ).fit(X, y)
    l1, l2, d = alpha * l1_ratio, alpha * (1 - l1_ratio), X.std(0) if standardize else 1
    assert violation(X, y, model.coef_, model.intercept_, l1, l2, bounds, groups, d=d) < 1e-6


def test_orthogonal_groups_shrink_by_the_formula():
    X = np.array(list(itertools.product([-1.0, 1.0], repeat=5)))
    model = gf.Lasso(1 / np.sqrt(2), feature_groups=["a", "b", "a", "b", "c"])
    coef = model.fit(X, X @ [3, 0.5, 4, 0.5, 2]).coef_
    np.testing.assert_allclose(coef, [2.4, 0, 3.2, 0, 2 - np.sqrt(0.5)], rtol=1e-7)


def test_an_exact_fit_with_a_tiny_alpha_is_refined(rng):
    X = rng.normal(size=(50, 9))
    X[:, 2] = X[:, 0] + X[:, 1]
    model = gf.Lasso(1e-11, feature_groups=np.arange(9) // 3).fit(X, 3 * X[:, 0] + X[:, 4])
    assert model.plan_.precision == "extended"
    np.testing.assert_allclose(model.coef_, [2, -1, 1, 0, 1, 0, 0, 0, 0], atol=1e-6)


def test_the_gap_bounds_the_distance_from_the_minimum(rng):
    X, y = sample(rng, 60, 90, shared=2)
    groups = np.arange(90) // 3

    def cost(model):
        norms = np.linalg.norm(model.coef_.reshape(-1, 3), axis=1)
        return model.rss_ / 120 + 0.1 * np.sqrt(3) * norms.sum()

    rough, exact = (
        gf.Lasso(0.1, feature_groups=groups, bounds=(-0.5, 0.5), tol=tol).fit(X, y)
        for tol in (0.3, 1e-10)
    )
    assert 0 < cost(rough) - cost(exact) <= rough.dual_gap_


def test_a_path_starts_where_the_bounds_rest(rng):
    X, y = sample(rng, 100, 8)
    bounds = [0.5, -INF, 0, -1, -INF, -INF, -INF, -INF], [2, -0.2, INF, 1, INF, INF, INF, INF]
    path = gf.fit_path(X, y, 0.6, 20, bounds=bounds)
    rest = np.clip(0, *bounds)
    np.testing.assert_allclose(path.coefs[0], rest, atol=1e-12)
    below = gf.ElasticNet(0.999 * path.alphas[0], 0.6, bounds=bounds).fit(X, y)
    assert (below.coef_ != rest).any()
    for alpha, coef, intercept in zip(*path[:3], strict=True):
        assert violation(X, y, coef, intercept, 0.6 * alpha, 0.4 * alpha, bounds) < 1e-6


@pytest.mark.filterwarnings("ignore:the .* of the alphas")
@pytest.mark.parametrize("p", [9, 300])
@pytest.mark.parametrize("kind", ["Ridge", "Lasso", "groups"])
def test_searches_score_the_constrained_fits(rng, p, kind):
    X, y = sample(rng, 45, p)
    given = {"bounds": random_bounds(rng, p, kind == "groups")}
    if kind == "groups":
        kind, given["feature_groups"] = "Lasso", np.arange(p) // 3
    splits = [(np.arange(45) % 3 != k, np.arange(45) % 3 == k) for k in range(3)]
    splits = [tuple(map(np.flatnonzero, each)) for each in splits]
    search = getattr(gf, kind + "CV")(alphas=[3.0, 0.3, 0.1], cv=splits, **given).fit(X, y)
    for k, (train, test) in enumerate(splits):
        for alpha, error in zip(search.alphas_, search.mse_path_[:, k], strict=True):
            fit = getattr(gf, kind)(alpha, **given).fit(X[train], y[train])
            assert error == pytest.approx(np.mean((y[test] - fit.predict(X[test])) ** 2), rel=1e-5)
    final = getattr(gf, kind)(search.alpha_, **given).fit(X, y)
    np.testing.assert_allclose(search.coef_, final.coef_, atol=1e-5)


def test_ridge_takes_ten_folds_and_an_alpha_for_each_target(rng):
    X, y = sample(rng, 60, 5)
    Y = np.column_stack([y, -y])
    search = gf.RidgeCV(bounds=(-0.2, 0.3)).fit(X, Y)
    assert search.mse_path_.shape == (2, 100, 10)
    each = gf.Ridge([1, 50], bounds=(-0.2, 0.3)).fit(X, Y)
    for t, alpha in enumerate([1, 50]):
        fit = each.coef_[t], each.intercept_[t]
        assert violation(X, Y[:, t], *fit, 0, alpha / 60, (-0.2, 0.3)) < 1e-6


@pytest.fixture
def table(rng):
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=600),
            "z": rng.normal(size=600),
            "town": rng.choice(list("abcd"), 600),
            "noise": rng.choice(list("pqr"), 600),
        }
    )
    effects = frame.town.map({"a": 0, "b": 2, "c": 2.05, "d": -1}).astype(float)
    return frame.assign(y=frame.x - frame.z + effects + rng.normal(size=600))


def test_columns_keep_a_category_or_a_term_whole(table):
    X = table.drop(columns="y")
    model = gf.Lasso(0.05, feature_groups="columns").fit(X, table.y)
    assert (model.coef_ != 0).tolist() == [True] * 6 + [False] * 3
    coded, groups = pd.get_dummies(X).to_numpy(float), [0, 1, 2, 2, 2, 2, 3, 3, 3]
    assert violation(coded, table.y, model.coef_, model.intercept_, 0.05, groups=groups) < 1e-6
    assert "feature_groups='columns'" in str(model.summary())
    chunks = [(X[k::3], table.y[k::3]) for k in range(3)]
    streamed = gf.Lasso(0.05, feature_groups="columns").fit_chunks(chunks)
    np.testing.assert_allclose(streamed.coef_, model.coef_, atol=1e-6)
    formula = "y ~ poly(x, 3) + town"
    by_term = gf.Lasso(0.005, feature_groups="columns").fit_formula(formula, table)
    labelled = gf.Lasso(0.005, feature_groups=[0] * 3 + [1] * 4).fit_formula(formula, table)
    assert by_term.coef_.all()
    np.testing.assert_array_equal(by_term.coef_, labelled.coef_)


def test_a_large_category_is_bounded_and_grouped(rng):
    X = pd.DataFrame({"x": rng.normal(size=4000), "id": rng.integers(300, size=4000).astype(str)})
    y = X.x + X.id.astype(int) % 7 + rng.normal(size=4000)
    coded = pd.get_dummies(X).to_numpy(float)
    model = gf.Ridge(1, bounds=({"id": -1}, {"id": 1})).fit(X, y)
    bounds = np.r_[-INF, [-1] * 300], np.r_[INF, [1] * 300]
    assert violation(coded, y, model.coef_, model.intercept_, 0, 1 / 4000, bounds) < 1e-6
    model = gf.Lasso(0.002, feature_groups="columns").fit(X, y)
    assert violation(coded, y, model.coef_, model.intercept_, 0.002, groups=[0] + [1] * 300) < 1e-6


def test_names_reach_columns_and_levels(table):
    X = table.drop(columns="y")
    bounds = pd.Series({"z": -0.5}), {"town[c]": 1.25, "town": 1, "x": None}
    model = gf.LinearRegression(bounds=bounds).fit(X, table.y)
    coef = dict(zip(model.coef_names_, model.coef_, strict=True))
    assert (coef["z"], coef["town[b]"], coef["town[c]"]) == (-0.5, 1, 1.25)
    summary = model.summary()
    held = table.y + 0.5 * X.z - (X.town == "b") - 1.25 * (X.town == "c")
    free = [name for name in summary.names[1:] if name not in ("z", "town[b]", "town[c]")]
    design = pd.get_dummies(X, dtype=float)[[name.replace("[", "_").strip("]") for name in free]]
    expected = sm.OLS(held, sm.add_constant(design)).fit()
    known = np.isfinite(summary.stderr)
    assert [summary.names[j] for j in np.flatnonzero(known)] == ["intercept", *free]
    assert_allclose(summary.stderr[known], expected.bse, rtol=1e-9)
    assert_allclose(summary.coef, [model.intercept_, *model.coef_], rtol=1e-7)
    assert summary.r2 == model.r2_
    assert "A bound holds 'z'" in str(summary)
    with pytest.raises(ValueError, match="without bounds"):
        model.predict_interval(X)


@pytest.mark.parametrize(
    "model",
    [
        gf.LinearRegression(bounds=({"z": -0.5}, pd.Series({"x": Fraction(1, 2), "z": INF}))),
        gf.RidgeCV(bounds=(-INF, np.array([0.5] + [INF] * 8))),
        gf.LassoCV(feature_groups="columns", bounds=(None, 1)),
        gf.Lasso(0.1, feature_groups=np.array(["a", "a", *["nan"] * 7])),
        gf.ElasticNet(0.1, feature_groups={"x": 1, "z": 1}),
    ],
)
def test_saved_models_keep_their_parameters(table, tmp_path, model):
    X = table.drop(columns="y")
    model.fit(X, table.y).save(tmp_path / "model.json")
    for again in (gf.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert str(again.summary()) == str(model.summary())
        np.testing.assert_array_equal(again.fit(X, table.y).coef_, model.coef_)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"bounds": ({"z": 2}, 1)}, "2 and 1 for column 'z'"),
        ({"bounds": (None, {"z": -1}), "positive": True}, "0 and -1 for column 'z'"),
        ({"bounds": (INF, None)}, "inf and inf for column 'x'"),
        ({"bounds": ([0, np.nan], None)}, "nan and inf for column 'z'"),
        ({"bounds": ({"w": 0}, None)}, "bounds names 'w'"),
        ({"bounds": ([0], None)}, "1 values for 2 coefficients"),
        ({"bounds": (np.zeros((2, 2)), None)}, "an end of shape"),
        ({"bounds": ("a", None)}, "must be a number"),
        ({"feature_groups": {0, 1}}, "give 'columns'"),
        ({"bounds": 0}, r"\(lower, upper\)"),
        ({"bounds": (1, 2), "feature_groups": [0, 0]}, "column 'x'.* allow zero"),
        ({"feature_groups": "terms"}, "give 'columns'"),
        ({"feature_groups": [0, None]}, "None for column 'z'"),
        ({"feature_groups": [[0], [1]]}, "a label is text or a number"),
        ({"feature_groups": [0, 0], "solver": "gd"}, "feature_groups does not go with"),
    ],
)
def test_bad_parameters_are_named(table, given, message):
    with pytest.raises(ValueError, match=f"(?i){message}"):
        gf.Lasso(**given).fit(table[["x", "z"]], table.y)


def test_many_fits_honour_or_refuse_them(table):
    X = table[["x", "z"]]
    for model in (gf.LinearRegression(bounds=(-0.5, 0.5)), gf.Lasso(0.2, feature_groups=[0, 0])):
        fits = gf.fit_groups(X, table.y, table.town, model=model)
        for key, coef in zip(fits.keys, fits.coef, strict=True):
            rows = table.town == key
            np.testing.assert_allclose(coef, model.fit(X[rows], table.y[rows]).coef_, atol=1e-6)
    with pytest.raises(ValueError, match="bounds"):
        gf.fit_rolling(X, table.y, 50, model=gf.Ridge(bounds=(0, 1)))
    for solver in ("cholesky", "cg", "summation"):
        with pytest.raises(ValueError, match="bounds"):
            gf.LinearRegression(bounds=(0, 1), solver=solver).fit(X[["x"]], table.y)


def test_threads_change_no_bit(rng):
    X, y = sample(rng, 100, 3000)
    given = {"feature_groups": np.arange(3000) // 4, "bounds": (-0.4, 0.4), "alphas": 20}
    one, two = (gf.fit_path(X, y, n_jobs=jobs, eps=0.05, **given).coefs for jobs in (1, 2))
    np.testing.assert_array_equal(one, two)


@pytest.mark.filterwarnings("ignore::gramfit.CollinearityWarning", "ignore:.*does not inherit")
@pytest.mark.parametrize(
    "model",
    [
        gf.LinearRegression(bounds=(-1e3, 1e3)),
        gf.Lasso(bounds=(-9, None), feature_groups="columns"),
    ],
    ids=repr,
)
def test_check_estimator(model):
    results = check_estimator(model, on_fail=None, on_skip=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


def test_the_command_takes_them(table, tmp_path):
    from commands import fitted, gramfit, succeeds

    table.to_csv(file := tmp_path / "table.csv", index=False)
    found = fitted(file, "--bounds", "x=:0.5", "--bounds", "z=-0.25:")["coefficients"]
    assert (found["x"], found["z"]) == (0.5, -0.25)
    assert "A bound holds" in succeeds("fit", file, "--formula", "y ~ x", "--bounds", ":0.5")
    assert fitted(file, "--bounds", "0:", "--model", "ridge")["coefficients"]["z"] == 0
    found = fitted(file, "--model", "lasso", "--alpha", "0.05", "--group-columns")["coefficients"]
    model = gf.Lasso(0.05, feature_groups="columns").fit(table.drop(columns="y"), table.y)
    np.testing.assert_allclose(list(found.values()), model.coef_, atol=1e-9)
    assert ",0.5," in succeeds("fit", file, "--target", "y", "--by", "town", "--bounds", "x=:0.5")
    for arguments, message in [
        (["--target", "y", "--bounds", "1"], "--bounds is '1'"),
        (["--target", "y", "--bounds", "0:", "--bounds", "x=1:"], "twice"),
        (["--target", "y", "--group-columns"], "needs --model lasso"),
        (["--target", "y", "--bounds", "0:", "--cov", "HC1"], "invalid"),
        (["--formula", "y ~ x | town", "--bounds", "0:"], "cannot go with fixed effects"),
    ]:
        outcome = gramfit("fit", file, *arguments)
        assert outcome.status != 0
        assert message in outcome.err


@pytest.mark.filterwarnings("ignore::gramfit.CollinearityWarning")
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_a_twin_that_touches_its_bound_leaves_both_without_errors(rng, intercept, dtype):
    X = rng.normal(size=(200, 4)).astype(dtype)
    y = X @ [1, 2, -1, -1] + rng.normal(size=200)
    alone = gf.LinearRegression(positive=True, fit_intercept=intercept).fit(X, y).summary()
    twins = np.column_stack([X, 1.1 * X[:, [0, 2]]]).astype(dtype)
    model = gf.LinearRegression(positive=True, fit_intercept=intercept).fit(twins, y)
    summary = model.summary()
    assert np.isfinite(summary.stderr[intercept:]).tolist() == [False, True, *[False] * 4]
    assert_allclose(summary.stderr[intercept + 1], alone.stderr[intercept + 1], rtol=1e-6)
    assert "other values of 'x0' and 'x4' may" in summary.notes[0]
    assert "A bound holds 'x2', 'x3' and 'x5'" in summary.notes[1]
    assert "the bounds" in summary.test("x3 = 1").notes[0]


@pytest.mark.filterwarnings("ignore::gramfit.CollinearityWarning")
def test_a_summary_shows_the_coefficients_that_were_fitted(rng):
    X, y = rng.normal(size=(30, 80)), rng.normal(size=30)
    model = gf.LinearRegression(positive=True).fit(X, y)
    assert model.summary().coef.tolist() == [model.intercept_, *model.coef_]


def test_limits_as_a_summary_names_them_or_with_gaps(rng):
    X, y = sample(rng, 50, 2)
    expected = gf.LinearRegression(bounds=([9, -INF], INF)).fit(X, y).coef_.tolist()
    for lower in ({"x0": 9}, {0: 9}, [9, None]):
        assert gf.LinearRegression(bounds=(lower, None)).fit(X, y).coef_.tolist() == expected


def test_a_list_of_pairs_is_not_read_as_the_two_ends(rng):
    """That form, of scipy's `minimize`, would fix the coefficients at 0 and 1."""
    with pytest.raises(ValueError, match="a pair for each coefficient"):
        gf.LinearRegression(bounds=[(0, 1), (0, 1)]).fit(*sample(rng, 50, 2))


@pytest.mark.parametrize("solver", ["cd", "gd"])
@pytest.mark.parametrize("size", [1e-5, 1e-7, 1e-9])
def test_a_tiny_coefficient_leaves_its_bound(rng, solver, size):
    """The second column pulls towards its bound until the first has been fitted."""
    a, b, noise = rng.normal(size=(3, 400))
    X = np.column_stack([a, b - a])
    noise -= gf.LinearRegression().fit(X, noise).predict(X)
    small_effect = gf.LinearRegression(positive=True, solver=solver).fit(X, X @ [1, size] + noise)
    assert_allclose(small_effect.coef_, [1, size], 0, 3e-11)
    X, y = X * [1, size**2], X @ [1, 0.3] + noise
    small_units = gf.Ridge(positive=True, solver=solver).fit(X, y)
    assert_allclose(small_units.coef_, gf.Ridge().fit(X, y).coef_, 1e-8)
