"""What the data determines: rank to 15 digits, and rows unlike any that were fitted."""

import contextlib
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.datasets import load_diabetes
from sklearn.decomposition import PCA
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import gramfit as gf
from truth import A, Y, columns, exact_fit, lstsq

FITS = {
    "dense": lambda model, X, y: model.fit(X, y),
    "sparse": lambda model, X, y: model.fit(sp.csr_array(X), y),
    "chunks": lambda model, X, y: model.fit_chunks([(X[:1], y[:1]), (X[1:], y[1:])]),
}


def as_in_a_file(values):
    return np.array([float(f"{value:.15g}") for value in values])


def quietly(fit, *arguments):
    with warnings.catch_warnings(action="ignore", category=gf.CollinearityWarning):
        return fit(*arguments)


@pytest.mark.parametrize("n", [40, 40_000])
@pytest.mark.parametrize("how", FITS)
def test_columns_dependent_to_15_digits_are_collinear(rng, how, n):
    year, month = 1950 + np.arange(n) % 40, rng.integers(1, 13, n)
    y = -0.4 * year + rng.normal(size=n)
    with pytest.warns(gf.CollinearityWarning, match="columns 0, 1, 2 are collinear .rank 2"):
        model = FITS[how](
            gf.LinearRegression(), columns(year, month, as_in_a_file(year + month / 12)), y
        )
    coef, null = np.append(lstsq(columns(year, month), y)[1], 0), np.array([1, 1 / 12, -1])
    assert_allclose(model.coef_, coef - null * (null @ coef) / (null @ null), atol=1e-9)


@pytest.mark.parametrize(
    "model",
    [gf.LinearRegression(), gf.Ridge(standardize=True), gf.Lasso(1e-4, standardize=True)],
    ids=repr,
)
@pytest.mark.parametrize("how", FITS)
def test_columns_constant_to_15_digits_get_zero(rng, how, model):
    k, shares = np.arange(100), rng.dirichlet(np.ones(50), 100)
    X = columns(k, (0.1 * k + 0.1) - 0.1 * k, shares.cumsum(axis=1)[:, -1])
    assert list(FITS[how](model, X, k + rng.normal(size=100)).coef_[1:]) == [0, 0]


@pytest.mark.parametrize("how", FITS)
def test_whole_numbers_held_as_doubles_are_exact(rng, how):
    sent, lag, tick = 1.7e15 + rng.integers(0, 10**9, 50), *rng.integers(0, 9, (2, 50))
    X = columns(sent, sent + lag, 1.7e15 + tick)
    model = FITS[how](gf.LinearRegression(), X, lag + 3.0 * tick)
    assert_allclose(model.coef_, [-1, 1, 3], rtol=1e-9)


@pytest.mark.parametrize("model", [gf.LinearRegression(), gf.Ridge(standardize=True)], ids=repr)
@pytest.mark.parametrize("solver", ["full", "covariance_eigh"])
@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_a_null_principal_component_is_left_out(model, solver, dtype):
    X, y = load_diabetes(return_X_y=True)
    wider = columns(X, X[:, 2] + X[:, 3]).astype(dtype)
    expected = make_pipeline(PCA(10, svd_solver=solver), clone(model)).fit(wider, y).predict(wider)
    pipeline = make_pipeline(PCA(svd_solver=solver), model).fit(wider, y)
    assert model.coef_[-1] == 0
    assert_allclose(pipeline.predict(wider), expected, rtol=1e-5)
    assert pipeline.predict(wider[:1].round(6)) == pytest.approx(206.116, abs=0.6)


@pytest.mark.parametrize("model", [gf.LinearRegression(), gf.Ridge(standardize=True)], ids=repr)
def test_any_other_column_of_rounding_noise_is_named(rng, tmp_path, model):
    a, b = rng.normal(size=(2, 200))
    X = pd.DataFrame({"left": (a + b) - a - b, "a": a})
    model.fit(X, a + rng.normal(size=200)).save(tmp_path / "model.json", moments=False)
    for each in (model, gf.load(tmp_path / "model.json")):
        assert_allclose(each.predict(X), a, atol=1)
        with pytest.raises(gf.BadValueError, match=r"row 1, column 'left'\..*rounding noise"):
            each.predict([[0, 1], [1e-9, 1]])


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("largest", [1, 1e4, 1e8])
@pytest.mark.filterwarnings("ignore::gramfit.CollinearityWarning")
def test_a_new_level_after_pca_is_sane_or_refused(rng, tmp_path, largest, weighted, dtype):
    for _ in range(10):
        level = rng.integers(20, size=600)
        numbers = rng.normal(size=(600, 3)) + rng.normal(size=(20, 3))[level]
        X = columns(np.eye(20)[level], np.add(numbers, [400, 2, 1]) * [5, 30, largest]).astype(
            dtype
        )
        y = numbers.sum(axis=1) + rng.normal(size=20)[level] + rng.normal(size=600)
        pca = PCA(svd_solver="covariance_eigh").fit(X)
        weights = rng.uniform(0.5, 2, 600) if weighted else None
        model = gf.LinearRegression().fit(pca.transform(X), y, weights)
        model.save(tmp_path / "model.json")
        for each in (model, gf.load(tmp_path / "model.json")):
            assert each.score(pca.transform(X), y) > 0.7
            each.predict(pca.transform(X[:1]))
            X_new = X[:1] * (np.arange(23) >= 20)
            with contextlib.suppress(gf.BadValueError):
                assert each.predict(pca.transform(X_new)) == pytest.approx(y[0], abs=10 * y.std())


def test_noise_that_is_spread_over_columns_is_named(rng):
    a, b, noise, y = rng.normal(size=(4, 300))
    X = columns(1e6 * a, b, 2 * b + 1e-11 * noise)
    model = gf.LinearRegression().fit(X, y + b)
    assert_allclose(model.predict([[0, 3, 6]]), 3, atol=0.7)
    with pytest.raises(gf.BadValueError, match=r"row 1, column 1\..*followed from the others"):
        model.predict([[0, 3, 6], [0, 3, 6.000001]])


def test_a_significant_tiny_column_has_a_far_limit(rng):
    X = rng.normal(size=(200, 2))
    model = gf.LinearRegression().fit(X * [1, 1e-15], X.sum(axis=1) + rng.normal(size=200))
    with pytest.raises(gf.BadValueError, match="column 1"):
        model.predict([[0, 1e-6]])


def test_an_orthogonal_design_keeps_a_real_column_in_tiny_units(rng):
    X = np.tile(2 * np.indices((2, 2, 2)).reshape(3, -1).T - 1, (5, 1))
    y, units = X @ [1, 2, 3] + rng.normal(size=40), [1, 1, 1e-17]
    assert_allclose(gf.LinearRegression().fit(X * units, y).coef_ * units, exact_fit(X, y)[1])


def test_a_real_column_in_tiny_units_predicts(rng):
    X = rng.normal(size=(200, 3))
    y, units = X @ [1, 2, 0] + rng.normal(size=200), np.array([1, 1e-17, 1e-17])
    intercept, coef, _ = exact_fit(X, y)
    rows = np.vstack([X, [0, 1e6, 20]])
    model = gf.LinearRegression().fit(X * units, y)
    assert_allclose(model.predict(rows * units), intercept + rows @ coef)


@pytest.mark.parametrize("unit", [2, 2000, 1e-12])
@pytest.mark.parametrize("solver", ["auto", "cg", "gd"])
@pytest.mark.parametrize("intercept", [True, False])
def test_predict_warns_of_rows_that_break_a_dependence(rng, tmp_path, unit, solver, intercept):
    a = rng.normal(size=30)
    model = gf.LinearRegression(solver=solver, fit_intercept=intercept)
    quietly(model.fit, columns(a, unit * a, np.zeros(30)), 5 * a + rng.normal(size=30))
    model.save(tmp_path / "model.json", moments=False)
    rows = np.array([[100, 100 * unit, 0], [1, 0, 0], [0.1, 0.1 * unit, 0], [1, unit, 1]])
    for each in (model, gf.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        each.predict(rows[::2])
        each.predict(rows[2:3].astype(np.float32))
        with pytest.warns(gf.CollinearityWarning, match="2 rows, the first at row 1") as caught:
            each.predict(rows)
        assert [warning.filename for warning in caught] == [__file__]


def test_predict_warns_of_rows_that_vary_a_constant():
    model = gf.LinearRegression(missing="drop").fit(columns(A, np.full(6, 0.3)), Y)
    assert_allclose(model.predict([[7, 0.1 + 0.2]]), [8.6])
    with pytest.warns(gf.CollinearityWarning, match="1 row, the first at row 2"):
        model.predict([[np.nan, 1], [7, 0.3], [7, 0.31]])
    assert gf.Ridge(2.5).fit(columns(A, np.ones(6)), Y).predict([[1, 2]]) == pytest.approx(1.125)


@pytest.mark.parametrize("kind", ["wide", "wide, iterated", "sparse"])
def test_fits_without_moments_know_their_rows(rng, kind):
    X = 3 + rng.normal(size=(20, 3000))
    if kind == "sparse":
        X = sp.random_array((6000, 1500), density=0.004, random_state=rng, format="csr")
        X = sp.hstack([X, X[:, :1]], format="csr")
    model = gf.LinearRegression(solver="auto" if kind == "wide" else "cg")
    quietly(model.fit, X, rng.normal(size=X.shape[0]))
    assert model._result().moments is None
    model.predict(X)
    model.predict((X[:5] + X[5:10]) / 2)
    with pytest.warns(gf.CollinearityWarning, match="for 3 rows"):
        model.predict(rng.normal(size=(3, X.shape[1])))


TABLE = pd.DataFrame({"a": A, "g": list("uvwuvw")})
NEW = pd.DataFrame({"a": [1.0, 2, 3, 4, 5], "g": list("uzvyz")})
UNSEEN = "found 2 unseen levels in 3 rows: 'y' in column 'g' and 'z' in column 'g'"


def once(call, *arguments):
    with pytest.warns(gf.UnseenLevelWarning, match=UNSEEN) as caught:
        result = call(*arguments)
    assert len(caught) == 1
    return result


def ridge_predictions():
    intercept, coef, _ = exact_fit(columns(A, *(TABLE.g == level for level in "uvw")), Y, None, 1)
    return intercept + columns(NEW.a, *(NEW.g == level for level in "uvw")) @ coef


@pytest.mark.parametrize("missing", ["raise", "drop"])
def test_an_unseen_level_has_no_effect_in_a_penalised_model(missing):
    model, expected = gf.Ridge(missing=missing).fit(TABLE, Y), ridge_predictions()
    assert_allclose(once(model.predict, NEW), expected)
    score = 1 - np.mean((Y[:5] - expected) ** 2) / Y[:5].var()
    assert once(model.score, NEW, Y[:5]) == pytest.approx(score)


def test_least_squares_passes_over_unseen_levels_if_told_to():
    model = gf.LinearRegression(missing="drop").fit(TABLE, Y)
    intercept, coef, _ = exact_fit(columns(A, TABLE.g == "v", TABLE.g == "w"), Y)
    known = intercept + np.array([[1, 0, 0], [3, 1, 0]]) @ coef
    expected = [known[0], np.nan, known[1], np.nan, np.nan]
    assert_allclose(once(model.predict, NEW), expected)
    assert_allclose(np.mean(once(model.predict_interval, NEW), axis=0), expected)
    score = 1 - np.mean((Y[[0, 2]] - known) ** 2) / Y[[0, 2]].var()
    assert once(model.score, NEW, Y[:5]) == pytest.approx(score)


def test_cross_validation_survives_a_rare_level(rng):
    X = pd.DataFrame({"a": rng.normal(size=100), "g": ["rare", *"uvw" * 33]})
    with pytest.warns(gf.UnseenLevelWarning, match="1 unseen level in 1 row"):
        assert cross_val_score(gf.Ridge(), X, 3 * X.a + (X.g == "u")).min() > 0.99


def test_dask_counts_unseen_levels():
    frames = pytest.importorskip("dask.dataframe")
    model, rows = gf.Ridge().fit(TABLE, Y), frames.from_pandas(NEW.assign(y=Y[:5]), 3)
    expected = ridge_predictions()
    score = 1 - np.mean((Y[:5] - expected) ** 2) / Y[:5].var()
    assert once(model.score, rows, rows.y) == pytest.approx(score)
    with pytest.warns(gf.UnseenLevelWarning):
        assert_allclose(model.predict(rows).compute(), expected)
