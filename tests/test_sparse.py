"""Sparse input gives the dense answer, in any format and however untidy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import gramfit as gf
from truth import exact_fit, lstsq

MODELS = [
    gf.LinearRegression(),
    gf.Ridge(0.5, standardize=True),
    gf.Ridge(0.5, solver="cg"),
    gf.Lasso(0.01),
    gf.LassoCV(alphas=8),
    gf.RidgeCV(),
    gf.RidgeCV(cv=3),
]


def problem(rng, n, p, density):
    X = rng.normal(size=(n, p)) * (rng.random((n, p)) < density)
    return X, X @ rng.normal(size=p) + 2 + rng.normal(size=n)


def untidy(X, form, index_type, rng):
    """Each entry split in two halves, in a shuffled order."""
    rows, cols = (np.tile(indices, 2) for indices in X.nonzero())
    major, minor = (cols, rows) if form == "csc" else (rows, cols)
    order = rng.permutation(len(rows))
    order = order if form == "coo" else order[np.argsort(major[order], kind="stable")]
    values = X[rows, cols][order] / 2
    if form == "coo":
        places = (rows[order].astype(index_type), cols[order].astype(index_type))
        return sparse.coo_array((values, places), X.shape)
    counts = np.bincount(major, minlength=X.shape[form == "csc"])
    arrays = (values, minor[order].astype(index_type), np.r_[0, counts.cumsum()].astype(index_type))
    return {"csr": sparse.csr_array, "csc": sparse.csc_array}[form](arrays, X.shape)


@pytest.mark.filterwarnings("ignore::gramfit.CollinearityWarning")
@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("shape", [(200, 8, 0.5), (900, 120, 0.03), (50, 250, 0.1)])
def test_every_format_gives_the_dense_answer(rng, model, shape):
    X, y = problem(rng, *shape)
    w = rng.integers(0, 3, len(y))
    expected = model.fit(X, y, w).coef_, model.predict(X)
    forms = [untidy(X, f, t, rng) for f in ("csr", "csc", "coo") for t in (np.int32, np.int64)]
    for matrix in [sparse.csr_matrix(X), sparse.csc_array(X), sparse.lil_array(X), *forms]:
        before = matrix.data.copy()
        model.fit(matrix, y, w)
        assert_allclose(model.coef_, expected[0], atol=1e-5)
        assert_allclose(model.predict(matrix), expected[1], atol=1e-5)
        assert (matrix.data == before).all()


def test_a_full_column_far_from_zero_keeps_its_digits(rng):
    X, y = problem(rng, 400, 30, 0.03)
    X[:, 7] = 1e9 + rng.normal(size=400)
    w = rng.random(400)
    exact = exact_fit(X, y, w)[1]
    assert_allclose(gf.LinearRegression().fit(sparse.csr_array(X), y, w).coef_, exact, rtol=1e-12)


@pytest.mark.parametrize("form", ["csr", "csc"])
def test_large_least_squares_iterates_and_still_finds_collinear_columns(rng, form):
    X, y = problem(rng, 4000, 1200, 0.01)
    X[:, 0] = 1e9 + rng.normal(size=4000)
    model = gf.LinearRegression().fit(sparse.coo_array(X).asformat(form), y)
    assert (model.solver_, model.rank_) == ("cg", 1200)
    assert_allclose(model.coef_, gf.LinearRegression().fit(X, y).coef_, atol=1e-5)

    X[:, :3] = np.eye(3)[rng.choice(3, 4000, p=[0.7, 0.2, 0.1])]
    with pytest.warns(gf.CollinearityWarning, match="columns 0, 1, 2 are"):
        model.fit(sparse.coo_array(X).asformat(form), y + X[:, 1])
    assert (model.solver_, model.rank_) == ("cg", 1199)
    assert_allclose(model.coef_, lstsq(X, y + X[:, 1])[1], atol=1e-5)


@pytest.mark.parametrize("model", [gf.LinearRegression(), gf.Lasso(), gf.LassoCV()], ids=repr)
@pytest.mark.parametrize("form", ["csr", "csc"])
@pytest.mark.parametrize(
    ("name", "place", "value"),
    [("indices", 3, 10**6), ("indices", 0, -1), ("indptr", 2, 10**6), ("indptr", -1, 10**6)],
)
def test_malformed_indices_are_refused(rng, model, form, name, place, value):
    X, y = problem(rng, 30, 6, 0.5)
    matrix = sparse.coo_array(X).asformat(form)
    getattr(matrix, name)[place] = value
    with pytest.raises(ValueError, match="malformed sparse matrix"):
        model.fit(matrix, y)
    with pytest.raises(ValueError, match="malformed sparse matrix"):
        model.fit(X, y).predict(matrix)


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("shape", [(900, 120, 0.03), (50, 250, 0.1)])
def test_bad_cells_are_named(rng, model, shape):
    X, y = problem(rng, *shape)
    with pytest.raises(gf.BadValueError, match="negative weight -1 at row 4"):
        model.fit(sparse.csr_array(X), y, np.where(np.arange(len(y)) == 4, -1, 1))
    X[17, 5] = np.nan
    with pytest.raises(gf.BadValueError, match="row 17, column 5"):
        model.fit(sparse.csc_array(X), y)


@pytest.mark.parametrize("model", [gf.Ridge(), gf.Lasso(1e-5)], ids=repr)
def test_a_matrix_far_too_large_to_densify(rng, model):
    X = sparse.random_array((200_000, 300_000), density=2e-6, random_state=rng, format="csr")
    y = rng.normal(size=200_000)
    slope = X.T @ (y - model.fit(X, y).predict(X))
    used = model.coef_ != 0
    pull = model.coef_ if isinstance(model, gf.Ridge) else 2 * np.sign(model.coef_)
    assert used.any()
    assert_allclose(slope[used], pull[used], atol=2e-6)


def test_a_matrix_with_no_entries():
    for model in (gf.LinearRegression(), gf.Lasso(), gf.LassoCV(cv=2), gf.RidgeCV()):
        for p in (2, 5000):
            model.fit(sparse.csr_array((4, p)), [1, 2, 3, 6])
            assert (model.intercept_, np.count_nonzero(model.coef_)) == (3, 0)


@pytest.mark.parametrize("gap", [1e-3, 1e-4, 1e-5])
def test_nearly_equal_columns_of_large_data_are_told_apart(rng, gap):
    n, p = 20_000, 2000
    cells = rng.normal(size=4 * n), (rng.integers(n, size=4 * n), rng.integers(p, size=4 * n))
    pair = rng.normal(size=(n, 1)) + [0, gap] * rng.normal(size=(n, 1))
    X = sparse.hstack([sparse.coo_array(cells), pair]).tocsr()
    coef = rng.normal(size=p + 2)
    model = gf.LinearRegression().fit(X, X @ coef)
    assert (model.solver_, model.rank_) == ("cg", p + 2)
    assert_allclose(model.coef_, coef, atol=1e-5)


@pytest.mark.parametrize("gap", [1e-6, 1e-7])
def test_large_least_squares_parts_columns_that_nearly_agree(rng, gap):
    X, y = problem(rng, 4000, 1200, 0.01)
    X[:, 1] = X[:, 0] * (1 + gap * rng.normal(size=4000))
    model = gf.LinearRegression().fit(sparse.csr_array(X), y)
    assert model.rank_ == 1200
    assert_allclose(model.coef_, lstsq(X, y)[1], rtol=1e-5, atol=1e-7)


def test_a_dominant_column_does_not_swamp_the_rest(rng):
    X, y = problem(rng, 4000, 1200, 0.01)
    X[:, 0] *= 1e6
    model = gf.LinearRegression().fit(sparse.csr_array(X), y + X[:, 0])
    assert model.solver_ == "cg"
    errors = (model.coef_ - lstsq(X, y)[1] - np.eye(1200)[0]) * np.linalg.norm(X, axis=0)
    assert np.abs(errors).max() < 1e-6 * np.sqrt(model.rss_)
