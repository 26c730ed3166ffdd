"""`BestSubset`, against brute force and the Hitters lab."""

import itertools
import json
import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import check_estimator

import gramfit as gf


def correlated(rng, n, p, rho=0.9):
    X = rng.normal(size=(n, p))
    for j in range(1, p):
        X[:, j] = rho * X[:, j - 1] + np.sqrt(1 - rho**2) * X[:, j]
    return X, X @ (rng.normal(size=p) * (rng.random(p) < 0.5)) + 2 * rng.normal(size=n)


def rss_of(X, y, w=None, intercept=True):
    root = np.ones(len(y)) if w is None else np.sqrt(w)
    design = np.column_stack([X, np.full(len(y), float(intercept))]) * root[:, None]
    return np.sum((y * root - design @ np.linalg.lstsq(design, y * root, rcond=1e-11)[0]) ** 2)


def brute_force(terms, rss):
    """The least RSS with at most each number of columns."""
    least = np.full(sum(map(len, terms)) + 1, np.inf)
    for count in range(len(terms) + 1):
        for chosen in itertools.combinations(terms, count):
            columns = list(itertools.chain(*chosen))
            least[len(columns)] = min(least[len(columns)], rss(columns))
    return np.minimum.accumulate(least)


@given(
    st.integers(0, 10_000), st.booleans(), st.sampled_from(["", "copy", "sum", "constant", "few"])
)
def test_brute_force(seed, intercept, fault):
    rng = np.random.default_rng(seed)
    X, y = correlated(rng, 8 if fault == "few" else 40, 9)
    w = rng.uniform(0.1, 3, len(y))
    X[:, 5] = {"copy": X[:, 0], "sum": X[:, 1] - X[:, 7], "constant": 3}.get(fault, X[:, 5])
    model = gf.BestSubset(9, fit_intercept=intercept).fit(X * 10.0 ** rng.integers(-7, 8, 9), y, w)
    expected = brute_force([[j] for j in range(9)], lambda c: rss_of(X[:, c], y, w, intercept))
    assert_allclose(model.rss_path_, expected[: len(model.rss_path_)], rtol=1e-7)
    assert_allclose([rss_of(X[:, s], y, w, intercept) for s in model.subsets_], model.rss_path_)
    assert np.flatnonzero(model.coef_).tolist() == model.subsets_[model.size_]
    assert model.proved_best_ or fault == "few"


@pytest.mark.parametrize("seed", range(8))
def test_a_category_enters_whole(seed):
    rng = np.random.default_rng(seed)
    X, y = correlated(rng, 90, 5)
    frame = pd.DataFrame(X, columns=list("abcde"))
    for name, levels in {"g": "pqr", "h": "pqrst", "k": "pqr"}.items():
        frame[name] = rng.choice(list(levels), 90)
        y += (frame[name] == "q").to_numpy() * rng.normal(0, 2)
    wide = pd.get_dummies(frame, drop_first=True, dtype=float).to_numpy()
    terms = [[0], [1], [2], [3], [4], [5, 6], [7, 8, 9, 10], [11, 12]]
    model = gf.BestSubset().fit(frame, y)
    assert_allclose(model.rss_path_, brute_force(terms, lambda c: rss_of(wide[:, c], y)))
    for method in ("forward", "backward"):
        for subset in gf.BestSubset(method=method).fit(frame, y).subsets_:
            assert all(set(term) <= set(subset) or set(term).isdisjoint(subset) for term in terms)


def exact_rss(X, y):
    cells = np.vectorize(Fraction)(np.column_stack([np.ones(len(y)), X, y]))
    table = cells.T @ cells
    while len(table) > 1:
        table = table[1:, 1:] - np.outer(table[1:, 0], table[0, 1:]) / table[0, 0]
    return float(table[0, 0])


@pytest.mark.parametrize("kind", ["powers", "twins", "offset", "nearly exact"])
def test_ill_conditioned_columns_in_exact_arithmetic(rng, kind):
    X, y = correlated(rng, 25, 7)
    if kind == "powers":
        X = rng.uniform(5, 9, (25, 1)) ** np.arange(1, 8)
    elif kind == "twins":  # only their difference predicts
        X[:, 4] = X[:, 1] + 1e-8 * (y + rng.normal(size=25))
    elif kind == "offset":
        X, y = X + 1e8, y + 1e8
    else:
        y = X[:, 2] - X[:, 5] + 1e-8 * y
    model = gf.BestSubset().fit(X, y)
    expected = brute_force([[j] for j in range(7)], lambda c: exact_rss(X[:, c], y))
    assert_allclose(model.rss_path_, expected, rtol=1e-6)
    assert model.proved_best_


@pytest.mark.parametrize("gap", [2.0**-10, 2.0**-25, 2.0**-36])
def test_twins_that_a_dependence_hides_give_no_false_proof(rng, gap):
    X = rng.integers(-50, 50, (30, 5)).astype(float)
    X[:, 4] = X[:, 0] + gap * X[:, 1:4].sum(axis=1)
    y = X[:, 1:4].sum(axis=1) + rng.normal(size=30)
    model = gf.BestSubset(2).fit(X, y)
    assert model.subsets_[2] == [0, 4] or not model.proved_best_
    assert model.proved_best_ == (gap > 1e-4)


def test_hitters_lab(reference):
    frame = pd.read_csv(reference.path("real/hitters.csv")).dropna()
    X, y = frame.drop(columns="Salary"), frame.Salary

    def names(model, size):
        return set(model.coef_names_[model.subsets_[size]])

    model = gf.BestSubset().fit(X, y)
    six = {"AtBat": -1.8685892, "Hits": 7.6043976, "Walks": 3.6976468, "CRBI": 0.6430169}
    six |= {"Division[W]": -122.9515338, "PutOuts": 0.2643076}
    assert (model.size_, model.proved_best_) == (6, True)
    assert dict(zip(model.coef_names_, model.coef_, strict=True)) == pytest.approx(
        dict.fromkeys(model.coef_names_, 0) | six
    )
    assert_allclose(model.intercept_, 91.5117981)
    shared = {"Hits", "Walks", "Division[W]", "PutOuts"}
    assert names(model, 7) == shared | {"CAtBat", "CHits", "CHmRun"}
    forward, backward = (gf.BestSubset(method=m).fit(X, y) for m in ("forward", "backward"))
    assert names(forward, 7) == shared | {"AtBat", "CRBI", "CWalks"}
    assert names(backward, 7) == shared | {"AtBat", "CRuns", "CWalks"}
    assert not forward.proved_best_
    assert gf.BestSubset(criterion="adjusted_r2").fit(X, y).size_ == 11
    assert gf.BestSubset(criterion="aic").fit(X, y).size_ == 10


@pytest.mark.parametrize("criterion", ["bic", "aic", "adjusted_r2"])
def test_criteria_are_those_of_a_summary(rng, criterion):
    (X, y), w = correlated(rng, 60, 6), rng.uniform(1, 4, 60)
    model = gf.BestSubset(criterion=criterion).fit(X, y, w)
    fits = [gf.LinearRegression().fit(X[:, s], y, w).summary() for s in model.subsets_[1:]]
    assert_allclose(model.criterion_path_[1:], [getattr(fit, criterion) for fit in fits])


def test_each_fold_has_its_own_search(rng):
    X, y = correlated(rng, 60, 6)
    squares = np.zeros(7)
    for test in np.split(np.arange(60), 3):
        x, t = np.delete(X, test, 0), np.delete(y, test)
        for k in range(7):
            subsets = map(list, itertools.combinations(range(6), k))
            best = min(subsets, key=lambda c, x=x, t=t: rss_of(x[:, c], t))
            design = np.column_stack([X[:, best], np.ones(60)])
            coef = np.linalg.lstsq(np.delete(design, test, 0), t, rcond=None)[0]
            squares[k] += np.sum((y - design @ coef)[test] ** 2)
    model = gf.BestSubset(criterion="cv", cv=3, shuffle=False).fit(X, y)
    assert_allclose(model.criterion_path_, squares / 60)
    assert model.size_ == squares.argmin()


@pytest.mark.parametrize("criterion", ["bic", "cv"])
def test_chunks_dask_and_several_targets(rng, criterion):
    import dask.array as da

    X, y = correlated(rng, 200, 8)
    Y = np.column_stack([y, X[:, 3] + rng.normal(size=200)])
    each = [gf.BestSubset(criterion=criterion).fit(X, target) for target in Y.T]
    chunks = [(X[:70], Y[:70]), (X[70:], Y[70:])]
    for model in (
        gf.BestSubset(criterion=criterion).fit_chunks(chunks),
        gf.BestSubset(criterion=criterion).fit(
            da.from_array(X, (70, 8)), da.from_array(Y, (70, 2))
        ),
    ):
        assert_allclose(model.coef_, [one.coef_ for one in each])
        assert_allclose(model.criterion_path_, [one.criterion_path_ for one in each])
        assert model.subsets_ == [one.subsets_ for one in each]


@pytest.mark.parametrize("criterion", ["bic", "adjusted_r2", "cv"])
def test_exact_fits_and_noise(rng, criterion):
    X, _ = correlated(rng, 50, 12)
    model = gf.BestSubset(criterion=criterion)
    assert np.flatnonzero(model.fit(X, 0.1 * X[:, 2] - X[:, 9]).coef_).tolist() == [2, 9]
    assert model.fit(X, np.full(50, 0.1)).size_ == 0
    assert_allclose(model.predict(X + 5), 0.1)


def test_a_search_beyond_the_budget_or_the_limit_is_not_proved(rng):
    X, y = rng.normal(size=(400, 300)), rng.normal(size=400)
    assert not gf.BestSubset(3).fit(X, y).proved_best_
    model = gf.BestSubset(40).fit(X[:, :150], y)
    assert "not proved" in model.summary().notes[1]
    assert np.all(model.rss_path_ <= gf.BestSubset(40, "forward").fit(X[:, :150], y).rss_path_)
    with pytest.raises(ValueError, match="at most 256"):
        gf.BestSubset(method="exact").fit(X, y)


@pytest.mark.parametrize("targets", [(), (2,)])
def test_files_pickles_and_refusals(rng, tmp_path, targets):
    X = rng.normal(size=(50, 4))
    y = (X[:, 0] + rng.normal(size=(*targets, 50))).T
    model = gf.BestSubset().fit(X, y)
    model.save(path := tmp_path / "model.json")
    for copy in (gf.load(path), pickle.loads(pickle.dumps(model))):
        assert str(copy.summary()) == str(model.summary())
        assert copy.subsets_ == model.subsets_
        assert_array_equal(copy.criterion_path_, model.criterion_path_)
    document = json.loads(path.read_text())
    for damage in ({"size": 9}, {"subsets": [[7]]}, {"rss_path": 1}, {"proved_best": "yes"}):
        path.write_text(json.dumps(document | {"subsets": document["subsets"] | damage}))
        with pytest.raises(ValueError, match="inconsistent"):
            gf.load(path)
    summary = model.summary()[0] if targets else model.summary()
    for call in (summary.anova, lambda: model.predict_interval(X), lambda: model.summary(X, y)):
        with pytest.raises(ValueError, match="on this data"):
            call()
    for name, value in {"max_features": 0, "method": "all", "criterion": "cp", "cv": 1}.items():
        with pytest.raises(ValueError, match=name):
            gf.BestSubset(criterion="cv").set_params(**{name: value}).fit(X, y)


def test_the_plot(rng):
    from matplotlib.figure import Figure

    model = gf.BestSubset().fit(*correlated(rng, 50, 5))
    curve, choice = gf.plot.subsets(model, Figure().subplots()).lines
    assert_array_equal(curve.get_ydata(), model.criterion_path_)
    assert choice.get_xdata()[0] == model.size_


@pytest.mark.filterwarnings("ignore:.*does not inherit")
def test_check_estimator():
    def failures(model):
        results = check_estimator(model, on_fail=None, on_skip=None)
        return {r["check_name"] for r in results if r["status"] == "failed"}

    assert failures(gf.BestSubset(2)) == set()
    # Repeating rows raises their number, which the criteria count, and weighting them does not.
    assert all("sample_weight_equivalence" in name for name in failures(gf.BestSubset()))


@pytest.mark.filterwarnings("ignore::gramfit.CollinearityWarning")
@pytest.mark.parametrize("method", ["forward", "backward"])
@pytest.mark.parametrize("shared", [0, 100])
def test_long_stepwise_paths(rng, method, shared):
    """Past 256 columns, the sizes share one factor."""
    X = rng.normal(size=(700, 280)) + shared * rng.normal(size=(700, 1))
    X[:, 5], X[:, 6] = X[:, 7] + X[:, 8], 3
    y = X @ rng.normal(size=280) + rng.normal(size=700)
    units = 10.0 ** rng.integers(-7, 8, 280)
    model = gf.BestSubset(method=method, criterion="cv", cv=2, shuffle=False).fit(X * units, y)
    halves = np.arange(700).reshape(2, -1)
    inner = [gf.BestSubset(method=method).fit(X[rows] * units, y[rows]) for rows in halves]
    for k in (256, 257, 270, 280):
        assert_allclose(model.rss_path_[k], rss_of(X[:, model.subsets_[k]], y), rtol=1e-8)
        errors = []
        for fit, train, test in zip(inner, halves, halves[::-1], strict=True):
            design = np.column_stack([X[:, fit.subsets_[k]], np.ones(700)])
            coef = np.linalg.lstsq(design[train], y[train], rcond=1e-11)[0]
            errors.append(np.mean((y[test] - design[test] @ coef) ** 2))
        assert_allclose(model.criterion_path_[k], np.mean(errors), rtol=1e-7)


def test_the_advice_on_larger_subsets(rng):
    def advises(model, X, y):
        return "a larger one may do better" in " ".join(str(model.fit(X, y).summary()).split())

    X, y = rng.normal(size=(20, 30)), rng.normal(size=20)
    assert not advises(gf.BestSubset(), X, y)  # it keeps too many already
    assert not advises(gf.BestSubset(2), X[:, :5], X[:, 0])
    levels = pd.DataFrame({"g": list("abcd") * 5})
    assert advises(gf.BestSubset(2), levels, y + 9 * (levels["g"] == "a"))


def test_a_refusal_does_not_print_all_the_folds():
    model = gf.BestSubset(criterion="cv", cv=[(list(range(500)), list(range(500, 999)))])
    with pytest.raises(ValueError, match=r"^cv is .{1,60}; it must be a number"):
        model.fit(np.eye(9), np.arange(9))
