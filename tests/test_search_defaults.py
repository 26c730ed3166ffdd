"""The default grid and folds give a useful model, in any units and for any order of the rows."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

import gramfit as gf
from truth import columns, lasso_problem, regression

SEARCHES = [gf.RidgeCV, gf.LassoCV, gf.ElasticNetCV]


@pytest.fixture(scope="module")
def houses():
    X = pd.read_csv(Path(__file__).resolve().parents[1] / "docs" / "houses.csv")
    return X, X.pop("price")


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("factor", [1e-12, 1e-6, 1, 1e3, 1e6, 1e12])
def test_any_units_give_the_fit_of_least_squares(houses, search, standardize, factor):
    X, y = houses
    best = gf.LinearRegression().fit(X, y).r2_
    for data in ((X, y * factor), (X.assign(area=X.area * factor), y)):
        assert search(standardize=standardize).fit(*data).r2_ == pytest.approx(best, abs=0.002)


@pytest.mark.parametrize("search", [gf.RidgeCV, gf.LassoCV])
def test_units_do_not_change_a_standardised_choice(houses, search):
    X, y = houses
    plain = search(standardize=True).fit(X, y)
    scaled = search(standardize=True).fit(X.assign(age=X.age * 1e-7 + 5), y * 1e5)
    assert_allclose(scaled.mse_path_, plain.mse_path_ * 1e10, rtol=1e-6)


@given(
    seed=st.integers(0, 2**32),
    l1_ratio=st.sampled_from([0, 0.01, 0.5, 1]),
    powers=st.lists(st.integers(-8, 8), min_size=5, max_size=5),
    standardize=st.booleans(),
)
def test_a_path_runs_from_the_empty_model_to_least_squares(seed, l1_ratio, powers, standardize):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(60, 4)) + 30 * rng.normal(size=(60, 1))  # a plateau, then the differences
    y = X @ [3, -2, 1, -1] + rng.normal(size=60)
    X, y = X * 10.0 ** np.array(powers[:4]), y * 10.0 ** powers[4]
    path = gf.fit_path(X, y, l1_ratio, standardize=standardize)
    first, last = (np.sum((y - X @ path.coefs[k] - path.intercepts[k]) ** 2) for k in (0, -1))
    best = gf.LinearRegression().fit(X, y)
    assert first >= 0.98 * best.tss_
    assert last <= 1.001 * best.rss_


def test_the_ridge_path_of_hitters_reaches_least_squares(reference):
    X = pd.read_csv(reference.path("real/hitters.csv")).dropna()
    y = X.pop("Salary")
    path = gf.fit_path(X, y, l1_ratio=0, standardize=True)
    assert path.coefs[-1, path.feature_names.index("Hits")] == pytest.approx(7.5008, rel=0.01)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("kind", ["wide", "wide correlated"])
@pytest.mark.parametrize(("column", "target"), [(1, 1), (1e6, 1), (1e-6, 1e6), (1, 1e-6)])
def test_a_wide_path_saturates(rng, kind, l1_ratio, column, target):
    X, y = lasso_problem(rng, kind)
    X[:, 0], y = X[:, 0] * column, y * target
    path = gf.fit_path(X, y, l1_ratio, 20)
    assert gf.metrics.r2_score(y, X @ path.coefs[0] + path.intercepts[0]) < 0.02
    assert gf.metrics.r2_score(y, X @ path.coefs[-1] + path.intercepts[-1]) >= 0.999


def test_a_flag_beside_an_income(rng):
    X = columns(rng.normal(6e4, 2e4, 500), rng.integers(0, 2, 500))
    assert gf.LassoCV().fit(X, X @ [1e-4, 10] + rng.normal(size=500)).coef_[1] > 9.7


def test_an_elastic_net_that_is_all_ridge(rng):
    X = rng.normal(size=(500, 3))
    model = gf.ElasticNetCV(l1_ratio=0).fit(X, X @ [3, 2, 1] + rng.normal(size=500))
    assert_allclose(model.coef_, [3, 2, 1], atol=0.15)


@pytest.mark.parametrize("search", SEARCHES)
def test_rows_sorted_by_a_category(rng, search):
    X = pd.DataFrame({"shop": np.repeat(list("abcde"), 40)})
    y = np.repeat([0, 10, -5, 8, -9], 40) + rng.normal(size=200)
    assert search(cv=5).fit(X, y).r2_ > 0.97


def test_many_small_levels_in_order(rng):
    level = np.repeat(np.arange(300), 100)
    y = rng.normal(size=300)[level] + 0.1 * rng.normal(size=len(level))
    model = gf.LassoCV(alphas=20).fit(pd.DataFrame({"level": pd.Categorical(level)}), y)
    assert model.cv_mse_ == pytest.approx(0.01, rel=0.05)


@pytest.mark.parametrize("period", [2, 5, 7, 10, 25])
def test_rows_that_repeat_with_a_period(rng, period):
    day = np.arange(1000) % period
    X, y = pd.DataFrame({"day": pd.Categorical(day)}), 3 * day + rng.normal(size=1000)
    assert gf.LassoCV().fit(X, y).cv_mse_ < 1.2


def test_a_fold_counts_by_its_weight(rng):
    deviation = np.r_[np.full(100, 100.0), np.ones(400)]
    weights = deviation**-2
    for _ in range(20):
        X = rng.normal(size=(500, 10))
        model = gf.LassoCV(shuffle=False).fit(
            X, X[:, 0] + deviation * rng.normal(size=500), weights
        )
        assert model.coef_[0] > 0.7
    expected = np.average(model.mse_path_, axis=1, weights=weights.reshape(5, 100).sum(axis=1))
    assert_allclose(model.mse_mean_, expected)


LAYOUTS = {
    "by columns": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "float32": np.float32,
    "long integers": lambda X: X.astype(np.int64) + 2**60,
    "sparse rows": sparse.csr_array,
    "sparse columns": sparse.csc_array,
    "pieces": lambda X: pa.concat_tables(
        pa.table(list(part.T), list("abc")) for part in np.array_split(X, 7)
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_has_the_same_folds(rng, layout):
    X = rng.integers(0, 9, (700_000, 3)).astype(float)
    y = X @ [1, 0, 2] + rng.normal(size=len(X))
    expected = gf.LassoCV(alphas=5).fit(X, y).mse_path_
    assert_allclose(gf.LassoCV(alphas=5).fit(LAYOUTS[layout](X), y).mse_path_, expected, rtol=1e-7)


@pytest.mark.parametrize("kind", ["tall", "wide"])
@pytest.mark.parametrize("search", [gf.LassoCV(), gf.ElasticNetCV(l1_ratio=[0.5, 1])], ids=repr)
def test_each_target_gets_what_it_would_alone(rng, tmp_path, kind, search):
    X, y = lasso_problem(rng, kind)
    Y = columns(1e4 * y, X[:, 1] + 0.1 * rng.normal(size=len(y)))
    search.fit(X, Y).save(tmp_path / "model.json", moments=False)
    both = gf.load(tmp_path / "model.json")
    for t, summary in enumerate(both.summary()):
        alone = search.fit(X, Y[:, t])
        for name in ("alpha_", "l1_ratio_", "alphas_", "mse_path_", "cv_mse_", "coef_"):
            assert_allclose(getattr(both, name)[t], getattr(alone, name), 1e-6, 1e-9, err_msg=name)
        assert summary.cv_mse == pytest.approx(alone.mse_mean_.min())
        assert alone.summary().title in summary.title


@pytest.mark.parametrize("cv", [None, 5])
def test_ridge_shares_its_alpha_but_not_its_error(rng, cv):
    X, y = regression(rng, 80, 4)
    Y = columns(1e4 * y, rng.normal(size=80))
    both = pickle.loads(pickle.dumps(gf.RidgeCV(cv=cv).fit(X, Y)))
    alone = [gf.RidgeCV(both.alpha_, cv=cv).fit(X, each).cv_mse_ for each in Y.T]
    assert_allclose(both.summary().cv_mse, alone)


@pytest.mark.filterwarnings("error")
def test_a_best_alpha_at_an_end_of_the_users_own(rng):
    X = rng.normal(size=(200, 3)) * 1e-3
    y = X @ [1e3, 2e3, 3e3] + rng.normal(size=200)
    assert gf.RidgeCV().fit(X, y).r2_ > 0.9
    assert gf.RidgeCV(2.0).fit(X, y).alpha_ == 2
    with pytest.warns(UserWarning, match=r"least of the alphas, 0\.1, did best"):
        gf.RidgeCV((0.1, 1, 10)).fit(X, y)
    with pytest.warns(UserWarning, match="largest of the alphas"):
        gf.RidgeCV((1e-12, 1e-11)).fit(X, y)
    assert not gf.LassoCV(alphas=[1e3, 1e4]).fit(X, y).coef_.any()  # no larger one would differ
