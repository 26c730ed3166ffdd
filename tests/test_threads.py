"""One model, shared by threads."""

import copy
import os
import pickle
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gramfit as gf


@pytest.fixture(autouse=True)
def _switch_threads_often():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


def test_partial_fit_from_many_threads_keeps_every_row(rng):
    X, y = rng.normal(size=(100, 2000, 5)), rng.normal(size=(100, 2000))
    model = gf.LinearRegression(fit_intercept=False)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(model.partial_fit, X, y))
    assert model.n_rows_ == 200_000
    assert_allclose(model.coef_, np.linalg.lstsq(X.reshape(-1, 5), y.ravel(), None)[0], 1e-9)


def test_chunks_are_read_at_the_same_time():
    both_reading = threading.Barrier(2, timeout=10)

    class Chunk:
        def __array__(self, dtype=None, copy=None):
            both_reading.wait()
            return np.array([[1.0], [2.0]])

    model = gf.LinearRegression()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(model.partial_fit, [Chunk(), Chunk()], [[1, 3], [3, 5]]))
    assert (model.n_rows_, model.coef_[0]) == (4, pytest.approx(2))


def test_rows_that_come_during_a_solve_are_kept(monkeypatch):
    model, solve = gf.LinearRegression().partial_fit([[0], [1]], [0, 1]), gf._core.fit_moments

    def interrupted(*arguments):
        monkeypatch.undo()
        with ThreadPoolExecutor(1) as pool:
            pool.submit(model.partial_fit, [[0], [1]], [0, 5]).result(10)
        return solve(*arguments)

    monkeypatch.setattr(gf._core, "fit_moments", interrupted)
    assert model.predict([[1]]) == pytest.approx(1)
    assert (model.n_rows_, model.predict([[1]])) == (4, pytest.approx(3))


def level(number):
    """Rows of a level that sorts first, so that every coefficient changes its place and value."""
    return pd.DataFrame({"g": [f"g{999 - number}"] * 4}), number + np.array([-3, -1, 1, 3])


def through_file(model, folder):
    model.save(folder / "model.json")
    return gf.load(folder / "model.json")


READERS = {
    "itself": lambda model, folder: model,
    "copy": lambda model, folder: copy.copy(model),
    "pickle": lambda model, folder: pickle.loads(pickle.dumps(model)),
    "file": through_file,
}


@pytest.mark.parametrize("reader", READERS)
def test_a_reader_sees_one_fit_and_loses_no_row(reader, tmp_path):
    model = gf.LinearRegression().partial_fit(*level(0)).partial_fit(*level(1))
    X, y = level(1)
    turn = threading.Semaphore(0)

    def write():
        for number in range(2, 80):
            turn.acquire(timeout=0.01)
            model.partial_fit(*level(number))

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write)
        while not writer.done():
            turn.release(3)
            seen = READERS[reader](model, tmp_path)
            assert_allclose(seen.predict(X), 1)
            assert seen.score(X, y) == pytest.approx(0, abs=1e-12)
            assert_allclose(np.mean(seen.predict_interval(X), axis=0), 1)
            summary = seen.summary()
            assert summary.n_rows == 4 * len(summary.names) == 4 * len(summary.coef)
            assert seen.coef_[-1] < 0
        writer.result()
    assert model.n_rows_ == 320


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_during_a_write_can_write():
    inside, forked = threading.Event(), threading.Event()

    class Slow(gf.Ridge):
        def _check_columns(self, schema):
            inside.set()
            forked.wait(10)

    model = gf.Ridge().partial_fit([[1], [2]], [1, 2])
    with ThreadPoolExecutor(1) as pool:
        pool.submit(Slow().partial_fit, [[1], [2]], [1, 2])
        inside.wait(10)
        if not (child := os.fork()):
            try:
                signal.alarm(10)
                os._exit(model.partial_fit([[3]], [3]).n_rows_)
            finally:
                os._exit(1)
        forked.set()
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3
