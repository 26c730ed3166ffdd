"""partial_fit, fit_moments and fit_chunks give what a fit on all the rows gives."""

import os
import pickle
import subprocess
import sys
import time
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gramfit as gf
from truth import NIST, A, B, Y, columns, digits, exact_fit, nist_problem, regression

MODELS = [gf.LinearRegression, gf.Ridge, lambda: gf.Lasso(0.1), lambda: gf.ElasticNet(0.1)]


def cut(size, *parts):
    return [tuple(p[i : i + size] for p in parts) for i in range(0, len(parts[1]), size)]


def by_partial_fit(model, chunks):
    for chunk in chunks:
        model.partial_fit(*chunk)
    return model


def by_moments(model, chunks):
    each = (gf.Moments.from_data(*chunk, missing=model.missing) for chunk in chunks)
    return model.fit_moments(sum(each))


def by_chunks(model, chunks):
    return model.fit_chunks(iter(chunks))


@pytest.fixture(params=[by_partial_fit, by_moments, by_chunks])
def stream(request):
    return request.param


def assert_same(ours, whole, rtol=1e-11):
    for name in ("coef_", "intercept_", "r2_", "adjusted_r2_", "rss_", "n_rows_", "n_dropped_"):
        assert_allclose(getattr(ours, name), getattr(whole, name), rtol=rtol, err_msg=name)
    assert list(getattr(ours, "coef_names_", [])) == list(getattr(whole, "coef_names_", []))


def awkward(rng, kind, n):
    X, y = regression(rng, n, 4)
    if kind == "sorted":
        order = np.argsort(y)
        return X[order], y[order]
    if kind == "drifting":
        drift = np.linspace(0, 1e4, n)[:, None] * [1, 2, -1, 0]
        return X + drift, y + drift.sum(axis=1)
    return X + 1e9, y + 1e9


@pytest.mark.parametrize("kind", ["sorted", "drifting", "offset"])
@pytest.mark.parametrize(("n", "size"), [(200, 1), (200, 2), (200, 7), (200, 199), (24_000, 7000)])
def test_chunks_equal_the_exact_fit(stream, rng, kind, n, size):
    X, y = awkward(rng, kind, n)
    model = stream(gf.LinearRegression(), cut(size, X, y))
    intercept, coef, rss = exact_fit(X, y)
    assert_allclose([model.intercept_, *model.coef_, model.rss_], [intercept, *coef, rss], 1e-11)
    whole = gf.LinearRegression().fit(X, y)
    assert_same(model, whole)
    assert_allclose(model.summary().stderr, whole.summary().stderr, rtol=1e-11)
    assert_allclose(model.predict_interval(X[:3]), whole.predict_interval(X[:3]), rtol=1e-11)


@pytest.mark.parametrize("make", MODELS)
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_every_model_with_weights_and_two_targets(stream, rng, make, layout):
    X, y = regression(rng, 300, 5)
    y, weights = columns(y, X[:, 0] - y), rng.integers(0, 3, 300) * (np.arange(300) >= 40)
    assert_same(stream(make(), cut(40, layout(X), y, weights)), make().fit(X, y, weights))


@pytest.mark.parametrize("size", [1, 3, 7])
@pytest.mark.parametrize("name", NIST)
def test_nist_keeps_its_digits(reference, name, size):
    X, y, certified = nist_problem(reference, name)
    intercept = not name.startswith("noint")
    model = gf.LinearRegression(fit_intercept=intercept).fit_chunks(cut(size, X, y))
    exact = exact_fit(X, y, intercept=intercept)
    coef = model.summary().coef
    assert digits(coef, [exact[0], *exact[1]][not intercept :]) > (11 if name == "filip" else 14)
    assert digits(coef, certified["coefficients"]) > (7 if name == "filip" else 13)


def table(rng, n):
    X = pd.DataFrame(
        {
            "g": rng.choice(list("abcd"), n),
            "x": rng.normal(size=n),
            "h": pd.Categorical(rng.choice(["low", "high"], n), ["low", "never", "high"]),
        }
    )
    y = X.x + 2 * (X.g == "b") - (X.h == "high") + rng.normal(size=n)
    X.loc[rng.random(n) < 0.1, "g"] = None
    X.loc[rng.random(n) < 0.1, "x"] = np.nan
    return X, y


@given(
    seed=st.integers(0, 2**32),
    size=st.integers(3, 100),
    order=st.sampled_from(["g", "h", "x"]),
    make=st.sampled_from([*MODELS, lambda: gf.LinearRegression(fit_intercept=False)]),
    how=st.sampled_from([by_partial_fit, by_moments, by_chunks]),
)
def test_levels_may_first_appear_in_any_chunk(seed, size, order, make, how):
    X, y = table(np.random.default_rng(seed), 100)
    X = X.sort_values(order, ascending=False, na_position="first")
    y = y.loc[X.index]
    whole = make().set_params(missing="drop").fit(X, y)
    assert_same(how(make().set_params(missing="drop"), cut(size, X, y)), whole)


def test_rows_can_be_added_after_a_fit_or_a_look_at_the_result(rng):
    X, y = table(rng, 20_000)
    late = X.g == "a"  # the eventual baseline
    model = gf.LinearRegression(missing="drop").fit(X[~late], y[~late])
    assert model.categories_["g"] == ["b", "c", "d"]
    for chunk in cut(2000, X[late].iloc[:, ::-1], y[late]):
        assert model.partial_fit(*chunk).categories_["g"] == ["a", "b", "c", "d"]
    assert_same(model, gf.LinearRegression(missing="drop").fit(X, y))


def test_arrow_batches_with_their_own_dictionaries(rng):
    X, y = table(rng, 500)
    X, batches = X[["g", "x"]], []
    for part, target in [(X[:0], y[:0]), *cut(64, X, y)]:
        arrays = [pa.array(part.g).dictionary_encode(), pa.array(part.x)]
        batches.append((pa.table(arrays, ["g", "x"]), pa.array(target)))
    whole = gf.LinearRegression(missing="drop").fit(X, y)
    assert_same(gf.LinearRegression(missing="drop").fit_chunks(batches), whole)


TUNED = [gf.RidgeCV, gf.LassoCV, lambda **how: gf.ElasticNetCV(l1_ratio=[0.3, 0.9], **how)]


def assert_same_search(ours, whole):
    for name in (
        "alpha_",
        "alphas_",
        "mse_path_",
        "mse_mean_",
        "mse_stderr_",
        "coef_",
        "r2_",
        "n_rows_",
    ):
        assert_allclose(getattr(ours, name), getattr(whole, name), 1e-9, 1e-12, err_msg=name)
    assert np.array_equal(getattr(ours, "l1_ratio_", 0), getattr(whole, "l1_ratio_", 0))


@given(
    seed=st.integers(0, 2**32),
    size=st.integers(5, 150),
    n_folds=st.integers(2, 6),
    make=st.sampled_from(TUNED),
    shuffle=st.booleans(),
)
def test_cross_validation_over_chunks_with_late_levels_and_gaps(seed, size, n_folds, make, shuffle):
    X, y = table(np.random.default_rng(seed), 150)
    X = X.sort_values("g", ascending=False, na_position="first")
    search, chunks = {"alphas": 10, "cv": n_folds, "shuffle": shuffle}, cut(size, X, y.loc[X.index])
    model = make(**search, missing="drop").fit_chunks(iter(chunks) if shuffle else chunks)
    X = X.dropna()
    whole = make(**search).fit(X, y.loc[X.index])
    assert_same_search(model, whole)
    assert (list(model.coef_names_), model.n_dropped_) == (list(whole.coef_names_), 150 - len(X))


@pytest.mark.parametrize("layout", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("size", [30_000, 200_000])
def test_cross_validation_over_long_chunks_with_weights(rng, layout, size):
    X, y = regression(rng, 200_000, 2)
    y, weights = columns(y, X[:, 0] - y), rng.integers(0, 5, len(y))
    model = gf.LassoCV(alphas=4, cv=2).fit_chunks(cut(size, layout(X), y, weights))
    kept = weights > 0
    whole = gf.LassoCV(alphas=4, cv=2).fit(X[kept], y[kept], weights[kept])
    assert_same_search(model, whole)


def test_cross_validation_over_chunks_says_what_is_wrong(rng):
    X, y = regression(rng, 100, 3)
    with pytest.raises(ValueError, match="cv=5 needs at least 5 rows, but there are 4"):
        gf.LassoCV().fit_chunks([(X[:4], y[:4])])
    with pytest.raises(ValueError, match="at most 1000 folds"):
        gf.LassoCV(cv=10**7).fit_chunks(pytest.fail)
    with pytest.raises(ValueError, match="penalty_factor has 1 values"):
        gf.LassoCV(penalty_factor=[1]).fit_chunks([(X, y), None])
    with pytest.raises(ValueError, match="give a number of folds"):
        gf.LassoCV(cv=[([0], [1])]).fit_chunks(pytest.fail)
    with pytest.raises(ValueError, match="shuffle=False must know the number of rows"):
        gf.LassoCV(shuffle=False).fit_chunks(iter([(X, y)]))
    X[57, 2] = np.nan
    with pytest.raises(gf.BadValueError, match=r"row 57, column 2.*row 17 of chunk 1"):
        gf.LassoCV().fit_chunks(cut(40, X, y))


def wide(rng, n=60, p=2100):
    X = sparse.random_array((n, p), density=0.05, format="csr", random_state=rng)
    return X, X @ rng.normal(size=p) + 5


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize(
    ("make", "solver"),
    [
        (gf.Ridge, "gd"),
        (gf.Ridge, "cg"),
        (lambda **how: gf.ElasticNet(0.05, standardize=True, **how), "gd"),
    ],
)
def test_descent_makes_repeated_passes(rng, dense, make, solver):
    X, y = wide(rng)
    X, weights, passes = X.toarray() if dense else X, rng.integers(0, 3, 60), []
    y[:25] = np.nan

    def source():
        passes.append(None)
        return cut(20, X, y, weights)[:: (-1) ** len(passes)]  # the order is free

    model = make(solver=solver, missing="drop", tol=1e-10).fit_chunks(source)
    whole = make(tol=1e-12).fit(sparse.csr_array(X).toarray()[25:], y[25:], weights[25:])
    assert len(passes) > model.n_iter_ > 1
    assert (model._result().moments, model.n_rows_, model.n_dropped_) == (None, whole.n_rows_, 25)
    assert_allclose([model.intercept_, *model.coef_], [whole.intercept_, *whole.coef_], atol=1e-8)


def test_repeated_passes_over_frames_with_late_levels(rng):
    codes = np.append(rng.integers(0, 2100, 12_000), [2100, 2100])
    X, y = pd.DataFrame({"g": pd.Categorical(codes)}), codes % 7
    model = gf.Ridge(fit_intercept=False, solver="cg").fit_chunks(cut(11_000, X, y))
    levels, counts = np.unique(codes, return_counts=True)
    assert (model._result().moments, model.coef_names_[-1]) == (None, "g[2100]")
    assert_allclose(model.coef_, levels % 7 * counts / (counts + 1), atol=1e-6)


def test_repeated_passes_need_the_same_rows(rng):
    chunks = iter([wide(rng)])
    with pytest.raises(ValueError, match="60 rows on its first pass and 0 on pass 2"):
        gf.Ridge(solver="gd").fit_chunks(lambda: chunks)
    with pytest.raises(ValueError, match="other values of y on pass 3"):
        gf.Ridge(solver="gd").fit_chunks(lambda: [wide(rng)])
    (X, y), names = wide(rng), list(map(str, range(2001)))
    for noisy in (lambda: X * rng.random(), lambda: pa.table([*rng.random((2001, 60))], names)):
        with pytest.raises(ValueError, match="other values of X on pass 3"):
            gf.Ridge(solver="gd").fit_chunks(lambda noisy=noisy: [(noisy(), y)])
    with pytest.raises(ValueError, match="other values of sample_weight on pass 3"):
        gf.Ridge(solver="gd").fit_chunks(lambda: [(X, y, rng.random(60))])


def test_a_million_columns_need_repeated_passes():
    chunks = [(sparse.eye_array(3, 10**6, format="csr"), [1, 2, 6])]
    model = gf.Ridge(solver="gd")
    with pytest.raises(MemoryError, match="give fit_chunks a function"):
        model.fit_chunks(iter(chunks))
    assert_allclose(model.fit_chunks(chunks).coef_[:4], [-1, -0.5, 1.5, 0], atol=1e-6)


def test_frames_after_an_array_are_matched_to_each_other():
    X = pd.DataFrame({"a": A, "b": B})
    chunks = [(X[:2].to_numpy(), Y[:2]), (X[2:4], Y[2:4]), (X[["b", "a"]][4:], Y[4:])]
    assert_allclose(gf.LinearRegression().fit_chunks(chunks).coef_, [673 / 552, -167 / 552])


def test_solving_waits_until_a_result_is_asked_for(monkeypatch):
    solves, solve = [], gf._core.fit_moments
    monkeypatch.setattr(gf._core, "fit_moments", lambda *a: solves.append(a) or solve(*a))
    model = by_partial_fit(gf.Ridge(alpha=2.5), cut(1, columns(A), Y))
    model = pickle.loads(pickle.dumps(model)).set_params(alpha=100)  # for the next fit
    assert (model.n_rows_, model.n_features_in_, len(solves)) == (6, 1, 0)
    assert_allclose([*model.coef_, model.intercept_], [23 / 20, -1 / 40])
    assert len(solves) == 1
    assert not hasattr(model, "feature_names_in_")


@pytest.mark.parametrize("solved", [False, True])
@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ({"a": [1, np.nan], "b": [1, 2]}, [1, 2], "NaN at row 1, column 'a'"),
        ({"a": [1], "b": [1]}, [np.inf], "y contains infinity"),
        ({"a": [1], "c": [1]}, [1], "lacks .*'b'"),
        ({"a": [1], "b": [1], "c": [1]}, [1], "earlier rows lacked.*'c'"),
        ({"a": ["1", "?"], "b": [1, 2]}, [1, 2], r"the text '\?' at row 1, column 'a'"),
        ({"a": [1], "b": [1]}, [[1, 2]], "y has 2 columns"),
    ],
)
def test_a_refused_chunk_changes_nothing(solved, X, y, message):
    good = pd.DataFrame({"a": A, "b": B})
    model = gf.LinearRegression()
    (model.fit if solved else model.partial_fit)(good[:4], Y[:4])
    with pytest.raises(ValueError, match=message):
        model.partial_fit(pd.DataFrame(X), y)
    assert_allclose(model.partial_fit(good[4:], Y[4:]).coef_, [673 / 552, -167 / 552])


def test_a_failed_stream_gives_the_row_in_all_and_keeps_the_model(rng):
    X, y = regression(rng, 100, 3)
    model = gf.Ridge().fit(X, y)
    before = model.coef_.copy()
    X[57, 2] = np.nan
    with pytest.raises(gf.BadValueError, match=r"row 57, column 2.*row 7 of chunk 5") as caught:
        model.fit_chunks(cut(10, X, y))
    assert (caught.value.row, caught.value.column, caught.value.problem) == (57, 2, "NaN")
    assert_array_equal(model.coef_, before)


def test_a_stray_word_in_the_first_chunk_makes_no_categories():
    first, later = pd.DataFrame({"a": ["1", "?", "2"]}), pd.DataFrame({"a": [1, 2, 1]})
    with pytest.raises(ValueError, match=r"'a' holds numbers as text, and also '\?'"):
        gf.Ridge().fit_chunks([(first, Y[:3]), (later, Y[3:])])


@pytest.mark.parametrize(("n", "size"), [(50, 5), (100_000, 50_000)])
def test_an_identifier_is_refused(n, size):
    X = pd.DataFrame({"id": [f"row{i}" for i in range(n)]})
    with pytest.raises(ValueError, match=r"'id' .* looks like an identifier"):
        gf.Ridge().fit_chunks(cut(size, X, np.ones(n)))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("data.csv", "source is a str"),
        (lambda: None, "source returned a NoneType"),
        ((columns(A), Y), "chunk 0 is a ndarray"),
        ([], "no chunks"),
        ([(columns(A), Y, 0 * A)], "no rows with a weight above zero"),
    ],
)
def test_a_source_without_rows_is_refused(source, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gf.Ridge().fit_chunks(source)


def test_bad_parameters_are_refused_before_the_source_is_read():
    with pytest.raises(ValueError, match="alpha is -1"):
        gf.Ridge(alpha=-1).fit_chunks(pytest.fail)
    with pytest.raises(ValueError, match="alpha is -1"):
        gf.Ridge(alpha=-1).partial_fit(columns(A), Y)


def test_factors_of_the_wrong_length_are_refused_at_the_first_chunk():
    model, chunks = gf.Ridge(penalty_factor=[1]), iter(cut(3, columns(A, B), Y))
    with pytest.raises(ValueError, match="penalty_factor has 1 values"):
        model.fit_chunks(chunks)
    with pytest.raises(ValueError, match="penalty_factor has 1 values"):
        model.partial_fit(*next(chunks))


@pytest.mark.parametrize(
    ("first", "later"),
    [
        (["007", "x", "007"], [7, 7, 7]),
        (pd.Categorical([7, 7, 7]), pd.Categorical(["007", "x", "007"])),
        ([7, 8, 9], pd.Categorical([7, 8, 9])),
    ],
)
def test_a_column_that_changes_type_is_refused(stream, first, later):
    chunks = [(pd.DataFrame({"g": first}), Y[:3]), (pd.DataFrame({"g": later}), Y[3:])]
    with pytest.raises(ValueError, match="'g' holds numbers in some rows and categories in others"):
        stream(gf.Ridge(), chunks)


def test_differences_too_small_to_square_do_not_pass_for_a_constant(stream):
    with pytest.raises(gf.BadValueError, match="X, column 1 are too close together"):
        stream(gf.LinearRegression(), cut(1, columns(B, A * 1e-170), Y))


def test_a_source_may_reuse_its_buffer(rng):
    X, y = regression(rng, 60, 2)

    def source():
        buffers = np.empty((10, 2)), np.empty(10)
        for buffers[0][:], buffers[1][:] in cut(10, X, y):
            yield buffers

    assert_same(gf.Ridge().fit_chunks(source), gf.Ridge().fit(X, y))


def peak_memory(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_one_chunk_is_held_at_a_time(rng):
    chunks = ((rng.random((20_000, 10)), rng.random(20_000)) for _ in range(5))
    assert peak_memory(lambda: gf.Ridge().fit_chunks(chunks)) < 1.5 * 20_000 * 11 * 8


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="needs Linux's list of threads")
@pytest.mark.parametrize("last", [None, (np.full((1, 5), np.nan), [1])])
def test_no_thread_outlives_a_stream_that_fails(rng, last):
    def source():
        yield regression(rng, 100_000, 5)
        during.update(os.listdir("/proc/self/task"))
        yield last

    regression(rng, 100_000, 5)  # starts any threads of numpy's
    before, during = set(os.listdir("/proc/self/task")), set()
    with pytest.raises((TypeError, ValueError), match="chunk 1") as held:
        gf.Ridge(n_jobs=2).fit_chunks(source)
    assert held.traceback  # which keeps the stream's objects alive
    assert during - before
    deadline = time.monotonic() + 10  # the system lists a thread for a moment after its end
    while (during - before) & set(os.listdir("/proc/self/task")):
        assert time.monotonic() < deadline


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_that_a_source_forks_can_exit():
    script = """if True:
        import os, signal, sys, time, numpy as np, gramfit as gf
        def source():
            yield np.random.rand(100_000, 5), np.random.rand(100_000)
            time.sleep(0.01)  # lets the other thread fall asleep
            if os.fork() == 0:
                signal.alarm(60)
                sys.exit(0)
            assert os.wait()[1] == 0
        gf.Ridge(n_jobs=2).fit_chunks(source)"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_memory_map_is_read_in_place(rng, tmp_path):
    X, y = regression(rng, 50_000, 10)
    np.save(tmp_path / "X.npy", X)
    mapped, model = np.load(tmp_path / "X.npy", mmap_mode="r"), gf.Ridge()
    assert peak_memory(lambda: model.fit(mapped, y)) < X.nbytes / 20
    assert_array_equal(model.coef_, gf.Ridge().fit(X, y).coef_)


@pytest.mark.parametrize(
    ("terminal", "progress", "shown"),
    [(True, None, True), (False, None, False), (True, False, False), (False, True, True)],
)
def test_progress_shows_on_a_terminal(capsys, monkeypatch, terminal, progress, shown):
    monkeypatch.setattr("sys.stderr.isatty", lambda: terminal)
    gf.Ridge().fit_chunks(cut(3, columns(A), Y), progress=progress)
    out, err = capsys.readouterr()
    assert not out
    assert ("3 rows in 1 chunk" in err and err.endswith(" \r")) if shown else not err
