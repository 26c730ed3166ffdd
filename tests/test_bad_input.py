"""Bad input gets an error that names the place, and leaves the model as it was."""

import pickle

import numpy as np
import pytest

import gramfit as gf
from truth import A, B, Y, columns

X = columns(A, B)


def spoiled(array, place, value, dtype=float):
    array = np.array(array, dtype)
    array[place] = value
    return array


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((spoiled(X, (4, 1), np.nan), Y), "X contains NaN at row 4, column 1"),
        ((spoiled(X, (2, 0), -np.inf), Y), "X contains infinity at row 2, column 0"),
        ((spoiled(X, (2, 0), np.nan), Y, [1, 1, 0, 1, 1, 1]), "NaN at row 2, column 0"),
        ((spoiled(X, (3, 1), None, object), Y), "NaN at row 3, column 1"),
        ((spoiled(X, (3, 1), "7", object), Y), "the text '7' at row 3, column 1"),
        (([[1, 2], [3, "x"]], [1, 2]), "the text 'x' at row 1, column 1"),
        ((np.ma.masked_equal(X, 6), Y), "masked value at row 5, column 0"),
        ((X, np.ma.masked_equal(Y, 9)), "y contains a masked value at row 5"),
        ((X, spoiled(Y, 1, np.nan)), "y contains NaN at row 1"),
        ((X, Y[:5]), "X has 6 rows, but y has 5"),
        ((X[:0], Y[:0]), "no rows"),
        ((A, Y), r"X.reshape\(-1, 1\)"),
        (([[1, 2], [3]], [1, 2]), "ragged"),
        ((X + 1j, Y), "Complex"),
        ((X.astype("datetime64[D]"), Y), "datetime64"),
        ((X, Y, spoiled(np.ones(6), 3, -1)), "negative weight -1 at row 3"),
        ((X, Y, spoiled(np.ones(6), 3, np.inf)), "sample_weight contains infinity at row 3"),
        ((X, Y, np.zeros(6)), "sample_weight is zero in every row"),
        ((X, Y, np.ones(5)), "sample_weight has 5 values"),
        ((X * [1, 1e200], Y), "column 1 are too large"),
        ((X * [1e-200, 1], Y), "column 0 are too small"),
    ],
)
@pytest.mark.parametrize("estimator", [gf.LinearRegression, gf.Ridge])
def test_bad_data(estimator, arguments, message):
    model = estimator().fit(X, Y)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.fit(*arguments)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("shape", [(100_000, 7), (30, 900)])
def test_the_first_bad_cell_of_large_data_is_named(rng, shape):
    X = rng.normal(size=shape)
    model = gf.Ridge().fit(X, X[:, 0])
    X[-3, 5] = X[-1, 2] = np.nan
    for call in (lambda: model.fit(X, X[:, 0]), lambda: model.predict(X)):
        with pytest.raises(gf.BadValueError) as caught:
            call()
        assert (caught.value.row, caught.value.column) == (shape[0] - 3, 5)


@pytest.mark.parametrize(
    "parameters",
    [
        {"alpha": -1},
        {"alpha": np.nan},
        {"alpha": "1"},
        {"solver": "qr"},
        {"fit_intercept": "no"},
        {"penalty_factor": [1]},
        {"penalty_factor": [1, -1]},
        {"n_jobs": 0},
        {"missing": "skip"},
        {"max_iter": 0},
        {"tol": -1},
        {"learning_rate": 0.1},
    ],
)
def test_bad_parameters(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        gf.Ridge(**parameters).fit(X, Y)


def test_summation_takes_one_column():
    with pytest.raises(ValueError, match="takes one column"):
        gf.LinearRegression(solver="summation").fit(X, Y)


def test_predict_needs_a_fit_and_its_columns():
    with pytest.raises(gf.NotFittedError, match="call fit first") as caught:
        gf.Ridge().predict(X)
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), gf.NotFittedError)
    with pytest.raises(ValueError, match="X has 1 features, but Ridge is expecting 2"):
        gf.Ridge().fit(X, Y).predict(X[:, :1])


def test_a_problem_too_large_for_memory_is_refused_at_once():
    huge = np.broadcast_to(1.0, (3_000_000, 2_000_000))
    with pytest.raises(MemoryError, match=r"would need .* GB"):
        gf.LinearRegression().fit(huge, huge[:, 0])
    with pytest.raises(MemoryError, match=r"would need .* GB"):
        gf.LinearRegression().fit(huge.T, huge[0])


@pytest.mark.parametrize("shape", [(40, 3), (30_000, 3), (30, 200)])
def test_dropping_missing_rows_equals_leaving_them_out(rng, shape):
    X, y = rng.normal(size=shape), rng.normal(size=shape[0])
    expected = gf.Ridge().fit(X[2:], y[2:])
    X[0, 1] = y[1] = np.nan
    model = gf.Ridge(missing="drop").fit(X, y)
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-14)
    assert (model.n_dropped_, model.n_rows_) == (2, shape[0] - 2)
    X[7, 2] = np.inf
    with pytest.raises(ValueError, match="infinity at row 7, column 2"):
        model.fit(X, y)


def test_an_error_carries_its_parts_through_a_pickle():
    with pytest.raises(gf.exceptions.InputError) as caught:
        gf.Ridge(-1).fit(X, Y)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.subject, error.problem) == ("alpha", "is -1")
    assert str(error) == f"alpha is -1. {error.remedy}"

    with pytest.raises(gf.BadValueError) as caught:
        gf.Ridge().fit_chunks([(X, np.c_[Y, Y]), (X[:2], [[1, 1], [np.inf, 1]])])
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.argument, error.problem, error.row, error.column) == ("y", "infinity", 7, 0)
    assert str(error) == (
        "y contains infinity at row 7, column 0. Replace it or drop the row "
        "(in row 1 of chunk 1, counting from 0)"
    )
