"""Saved and pickled models."""

import copy
import io
import json
import os
import pickle
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import sparse
from sklearn.model_selection import KFold

import gramfit as gf
from truth import A, B, Y, columns, exact_fit, regression

FIXTURES = Path(__file__).parent / "fixtures"
TABLE = pd.DataFrame({"a": A, 'g "é"': list("vuwuvw")})


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def through_json(model, path):
    model.save(path, moments=True)
    return gf.load(path)


def through_pickle(model, path):
    return pickle.loads(pickle.dumps(model))


def assert_identical(copied, model, apart_from=()):
    assert type(copied) is type(model)
    assert_array_equal(copied.coef_, model.coef_)
    ours, theirs = (
        each._result().to_state() | each.get_params() | dict.fromkeys(["plan", *apart_from])
        for each in (copied, model)
    )
    assert_equal(ours, theirs)
    assert {k: type(v) for k, v in ours.items()} == {k: type(v) for k, v in theirs.items()}


@pytest.mark.parametrize("copied", [through_json, through_pickle])
@pytest.mark.parametrize("targets", [1, 2])
@pytest.mark.parametrize(
    "model",
    [
        gf.LinearRegression(),
        gf.LinearRegression(fit_intercept=False, solver="gd", missing="drop"),
        gf.Ridge(0.1, standardize=True, penalty_factor=np.array([1, 0, 0.3])),
        gf.Lasso(0.1, penalty_factor=(1, 2, 3), n_jobs=1),
        gf.ElasticNet(0.1, positive=True),
        gf.RidgeCV(),
        gf.RidgeCV(np.array([1, 10]), cv=3),
        gf.LassoCV(alphas=5, rule="1se"),
        gf.ElasticNetCV(alphas=5, l1_ratio=[0.5, 1]),
        gf.ElasticNetCV(alphas=[0.1, 1], l1_ratio=(0.5, 1)),
    ],
    ids=lambda model: type(model).__name__,
)
def test_every_bit_comes_back(rng, path, copied, targets, model):
    X, y = regression(rng, 50, 3)
    model = copy.copy(model).fit(X, y if targets == 1 else columns(y, X[:, 0] * y))
    loaded = copied(model, path)
    assert_identical(loaded, model)
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert str(loaded.summary()) == str(model.summary())


@pytest.mark.parametrize("copied", [through_json, through_pickle])
def test_a_loaded_model_infers_and_takes_more_rows(path, copied):
    model = gf.LinearRegression().partial_fit(TABLE, pd.Series(Y, name="y"))
    loaded = copied(model, path)
    assert_identical(loaded, model)
    assert_array_equal(loaded.summary().stderr, model.summary().stderr)
    assert_array_equal(loaded.predict_interval(TABLE), model.predict_interval(TABLE))
    more = TABLE.replace("w", "first")
    assert_identical(loaded.partial_fit(more, B), model.partial_fit(more, B))
    assert_allclose(loaded.coef_, model.fit(pd.concat([TABLE, more]), [*Y, *B]).coef_, 1e-13)


@pytest.mark.parametrize(
    "splits", [KFold, lambda k: list(KFold(k).split(Y)), lambda k: KFold(k).split(Y)]
)
def test_splits_are_not_saved_but_their_results_are(path, splits):
    model = gf.LassoCV(alphas=4, cv=splits(3), shuffle=False).fit(TABLE, Y)
    loaded = through_json(through_json(through_pickle(model, path), path), path)
    with pytest.raises(ValueError, match=r"cv was a (KFold|list|generator), which is not saved"):
        loaded.fit(TABLE, Y)
    through_pickle(model.set_params(cv=3), path)
    loaded.set_params(cv=3)
    assert_identical(loaded, model, ["parameters"])  # the fit's splits, and what stands for them
    assert_allclose(loaded.fit(TABLE, Y).mse_path_, model.mse_path_)


@pytest.mark.parametrize(
    ("name", "value"),
    [("alpha_", 123.0), ("alphas_", 1), ("mse_path_", [1]), ("l1_ratio_", 2), ("other_", 1)],
)
def test_an_inconsistent_search_is_refused(path, name, value):
    gf.LassoCV(alphas=4, cv=3).fit(TABLE, Y).save(path, moments=True)
    document = json.loads(path.read_text())
    document["attributes"][name] = value
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match=f"inconsistent.*{name}"):
        gf.load(path)


@pytest.mark.parametrize(
    ("estimator", "how", "changes"),
    [
        (gf.LinearRegression, "fit", {"fit_intercept": False, "solver": "no such"}),
        (gf.LinearRegression, "partial_fit", {"fit_intercept": False}),
        (gf.Ridge, "partial_fit", {"alpha": 7, "fit_intercept": False}),
        (gf.ElasticNet, "fit", {"alpha": 7, "l1_ratio": 1, "standardize": True}),
        (gf.ElasticNetCV, "fit", {"l1_ratio": [0.1, 0.2, 1], "rule": "1se", "cv": 2}),
    ],
)
def test_changed_parameters_wait_for_the_next_fit(path, estimator, how, changes):
    X = columns(A, B)
    original, model = (getattr(estimator(), how)(X, Y) for _ in range(2))
    for _ in range(2):
        model.set_params(**changes)
    assert str(model.summary()) == str(original.summary())
    assert_identical(through_json(model, path), original)
    assert model.get_params() == original.get_params() | changes
    if estimator is gf.LinearRegression:
        assert_array_equal(model.predict_interval(X), original.predict_interval(X))
        assert str(model.summary(X, Y, cov="HC3")) == str(original.summary(X, Y, cov="HC3"))
    else:
        assert_identical(through_json(model.fit(X, Y), path), estimator(**changes).fit(X, Y))


def test_a_pickle_keeps_the_plan_and_a_file_does_not(path):
    model = gf.LinearRegression().fit(columns(A, B), Y)
    assert (model.plan_.route, model.plan_.solver) == ("moments", "cholesky")
    assert through_pickle(model, path).plan_ == model.plan_
    assert through_json(model, path).plan_ is None


@pytest.mark.filterwarnings("ignore::gramfit.CollinearityWarning")
@pytest.mark.parametrize("shape", [(300,), (300, 2)])
def test_an_unknown_rank_is_never_a_number(rng, path, shape):
    X = sparse.random(300, 6000, 1 / 300, "csr", random_state=0)
    model = gf.LinearRegression(solver="cg").fit(X, rng.normal(size=shape))
    for each in (model, through_json(model, path), through_pickle(model, path)):
        assert each.rank_ is None
        assert np.isnan(each.adjusted_r2_).all()
        summary = each.summary() if len(shape) == 1 else each.summary()[1]
        assert (summary.df_model, summary.df_resid) == (None, None)
        assert "did not find the rank" in str(summary)
    assert json.loads(path.read_text())["attributes"]["rank_"] is None


def test_parameters_of_any_numeric_type_are_saved(path):
    model = gf.Ridge(Fraction(1, 2), penalty_factor=np.array([1, 2.5], dtype=object))
    loaded = through_json(model.fit(columns(A, B), Y), path)
    assert (loaded.alpha, list(loaded.penalty_factor)) == (0.5, [1, 2.5])


def test_figures_that_are_not_finite_stay_valid_json(path):
    model = gf.LinearRegression().fit(columns(A[:2]), Y[:2])
    assert np.isnan(through_json(model, path).adjusted_r2_)
    json.loads(path.read_text(), parse_constant=pytest.fail)


def test_a_model_without_moments_predicts_but_takes_no_more_rows(rng, path):
    X, y = regression(rng, 10, 300)
    model = gf.Ridge().fit(X, y)
    loaded = through_json(model, path)
    assert_identical(loaded, model)
    with pytest.raises(ValueError, match="without forming the cross-products"):
        loaded.partial_fit(X, y)


@pytest.mark.parametrize("name", ["version-1", "version-2", "version-2-omitted"])
def test_a_file_of_each_version_opens(name):
    """They hold least squares of Y on TABLE. Once released, they must never be written again."""
    model = gf.load(FIXTURES / f"model-{name}.json")
    design = columns(A, [1, 0, 0, 0, 1, 0], [0, 0, 1, 0, 0, 1])
    intercept, coef, rss = exact_fit(design, Y)
    assert list(model.coef_names_) == ["a", 'g "é"[v]', 'g "é"[w]']
    assert_allclose(model.predict(TABLE), intercept + design @ coef, rtol=1e-14)
    assert model.summary().sigma == pytest.approx(np.sqrt(rss / 2), rel=1e-14)
    full = np.c_[np.ones(6), design]
    variances = rss / 2 * np.diag(np.linalg.inv(full.T @ full))
    assert_allclose(model.summary().stderr, np.sqrt(variances), rtol=1e-13)
    if "omitted" not in name:
        both = exact_fit(np.vstack([design, design]), np.append(Y, B))
        assert_allclose(model.partial_fit(TABLE, B).coef_, both[1], rtol=1e-14)


STORED_MODELS = [
    *(f"{model}-frame" for model in ("least-squares", "lasso", "ridge-cv", "elastic-net-cv")),
    *(
        f"{model}-array"
        for model in ("elastic-net-gd", "lasso-cv-two-targets", "ridge-two-targets")
    ),
    "unsolved-partial-fit-frame",
]


@pytest.fixture
def stored(reference):
    return reference.path("stored-0.1.0")


def pickled(path):
    if np.__version__.startswith("1."):
        pytest.skip("numpy 1 cannot read the arrays that numpy 2 pickled")
    return path.read_bytes()


def unpickled(path):
    return pickle.loads(pickled(path))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("suffix", "read"), [("json", gf.load), ("pickle", unpickled)])
@pytest.mark.parametrize("name", STORED_MODELS)
def test_what_the_first_release_stored_opens_whole(stored, path, name, suffix, read):
    expected = json.loads((stored / "predictions.json").read_text())
    assert set(expected) == set(STORED_MODELS)
    rows = pd.read_csv(stored / "rows.csv")
    X = rows[["a", "b", "g"]] if name.endswith("frame") else rows[["a", "b"]].to_numpy()
    model = read(stored / f"{name}.{suffix}")
    model.save(path)
    for each in (model, gf.load(path)):
        assert_allclose(each.predict(X[:3]), expected[name], rtol=1e-14)
        assert each.summary().n_rows == 90
        if isinstance(each, gf.LinearRegression):
            assert_allclose(np.mean(each.predict_interval(X[:3]), axis=0), expected[name])
        if hasattr(each, "partial_fit"):
            assert each.partial_fit(X, each.predict(X)).n_rows_ == 180
            each.save(path)


def test_the_moments_and_the_path_of_the_first_release_open(stored):
    rows = pd.read_csv(stored / "rows.csv")
    X, y = rows[["a", "b", "g"]], rows.y
    moments = unpickled(stored / "moments.pickle") + gf.Moments.from_data(X, y)
    _, coef, _ = exact_fit(columns(X.a, X.b, X.g == "q", X.g == "r"), y.to_numpy())
    assert_allclose(gf.LinearRegression().fit_moments(moments).coef_, coef, rtol=1e-12)
    expected = gf.fit_path(X[["a", "b"]].to_numpy(), y, alphas=5, eps=1e-3).coefs
    assert_allclose(unpickled(stored / "path.pickle").coefs, expected, atol=1e-6)


def test_a_search_of_the_first_release_keeps_its_folds_and_its_few_alphas(stored, path):
    document = json.loads((stored / "ridge-cv-frame.json").read_text())
    document["parameters"]["alphas"] = len(document["attributes"]["alphas_"][:9])
    path.write_text(json.dumps(document))
    for model in (gf.load(path), unpickled(stored / "ridge-cv-frame.pickle")):
        assert model.shuffle is False
        assert_allclose(model.alphas, model.alphas_)
        assert model.summary().cv_mse == model.mse_path_.mean(axis=1).min()


def classes_named(content):
    """Return gramfit's classes that a pickle names."""
    names = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            names.add((module, name))
            return super().find_class(module, name)

    Recorder(io.BytesIO(content)).load()
    return {(module, name) for module, name in names if module.startswith("gramfit")}


def everything_that_pickles():
    omitted = gf.load(FIXTURES / "model-version-2-omitted.json")
    return {
        "least squares": gf.LinearRegression().fit(TABLE, Y),
        "unsolved": gf.LinearRegression().partial_fit(TABLE, Y),
        "omitted": omitted,
        "search": gf.LassoCV(alphas=4, cv=KFold(3).split(Y)).fit(TABLE, Y),
        "unfitted": gf.Ridge(3),
        "moments": gf.Moments.from_data(TABLE, Y),
        "path": gf.fit_path(TABLE, Y, alphas=3),
        "line": gf.fit_line(A, Y),
        "summary": omitted.summary(),
        "summaries": gf.Ridge().fit(TABLE, columns(Y, B)).summary(),
    }


def test_a_pickle_names_only_public_classes(stored):
    old = [unpickled(each) for each in stored.glob("*.pickle")]
    named = classes_named(pickle.dumps([everything_that_pickles(), old]))
    assert {module for module, _ in named} == {"gramfit"}
    assert {"Moments", "LassoCV", "Summary"} <= {name for _, name in named} <= set(gf.__all__)


def test_a_pickle_of_version_1_opens():
    """It holds `everything_that_pickles()`. Once released, it must never be written again."""
    stored = unpickled(FIXTURES / "version-1.pickle")
    design = columns(A, [1, 0, 0, 0, 1, 0], [0, 0, 1, 0, 0, 1])
    intercept, coef, rss = exact_fit(design, Y)
    from_moments = gf.LinearRegression().fit_moments(stored["moments"])
    for model in (stored["least squares"], stored["unsolved"], stored["omitted"], from_moments):
        assert_allclose(model.predict(TABLE), intercept + design @ coef, rtol=1e-14)
        assert model.summary().rss == pytest.approx(rss, rel=1e-14)
    assert stored["summary"].rss == pytest.approx(rss, rel=1e-14)
    assert stored["least squares"].plan_.route == "moments"
    search = stored["search"]
    assert repr(search.cv) == "<unsaved a generator>"
    assert_allclose(search.predict(TABLE), gf.Lasso(search.alpha_).fit(TABLE, Y).predict(TABLE))
    assert repr(stored["unfitted"]) == "Ridge(alpha=3)"


def models_of_version_3(data):
    return {
        "formula": gf.ols("log(y) ~ ns(a, df=3) + b:g", data, cov="cluster", groups="unit"),
        "panel": gf.ols("y ~ a | unit + g | b ~ z", data, cov="HC1"),
        "robust": gf.RobustRegression().fit_formula("y ~ a + b", data),
        "subset": gf.BestSubset().fit_formula("y ~ a + b + z + g", data),
        "bounded": gf.Lasso(0.01, bounds=({"a": 0}, 5), feature_groups="columns").fit_formula(
            "y ~ a + b + g", data
        ),
    }


def pickles_of_version_3(data):
    return models_of_version_3(data) | {
        "levels": gf.LinearRegression().fit(data[["a", "id"]], data.y),
        "groups": gf.fit_groups(data[["a"]], data.y, data.g),
        "windows": gf.fit_rolling(data[["a"]][:20], data.y[:20], 10),
    }


@pytest.fixture
def survey():
    """Made without a generator, whose streams may change."""
    i = np.arange(420)
    data = pd.DataFrame({"a": np.sin(i * i), "z": np.cos(3.0 * i), "unit": i // 14})
    data["b"], data["g"] = data.z + np.sin(7.0 * i), np.array(list("uvw"))[i % 3]
    data["id"] = [f"p{k}" for k in i // 2]
    return data.assign(y=9 + 2 * data.a - data.b + np.sin(i**3.0) + i % 3)


def test_files_and_pickles_of_version_3_open(survey):
    """Once released, the fixtures must never be written again."""
    fresh, stored = pickles_of_version_3(survey), unpickled(FIXTURES / "version-3.pickle")
    files = {name: gf.load(FIXTURES / f"version-3-{name}.json") for name in list(fresh)[:5]}
    for name, model in [*stored.items(), *files.items()]:
        if name in ("groups", "windows"):
            pd.testing.assert_frame_equal(model.to_frame("pandas"), fresh[name].to_frame("pandas"))
            continue
        assert_allclose(model.predict(survey), fresh[name].predict(survey), rtol=1e-7)
        assert_allclose(model.summary().stderr, fresh[name].summary().stderr, rtol=1e-7)
    assert {module for module, _ in classes_named(pickle.dumps(fresh))} == {"gramfit"}


def test_a_report_pickles_under_public_names_and_one_of_the_first_release_opens():
    x = np.arange(30.0)
    new = gf.check(x[:, None], x + np.sin(x * x) + 50 * (x == 7))
    old = unpickled(FIXTURES / "report-0.1.0.pickle")
    assert old.findings[0].rows == [7]
    assert old.findings[0].message in " ".join(str(old).split())
    assert_allclose(old.residuals, new.residuals, atol=1e-12)
    for report in (old, new):
        content = pickle.dumps(report)
        assert classes_named(content) == {("gramfit", "Report"), ("gramfit", "Finding")}
        again = pickle.loads(content)
        assert (again.to_dict(), str(again)) == (report.to_dict(), str(report))


def test_a_pickle_of_a_newer_version_is_refused():
    for each in (gf.Ridge(), gf.Moments.from_data(TABLE, Y)):
        with pytest.raises(ValueError, match="version 2, which is newer"):
            each.__setstate__((2, {}))


def test_an_old_pickle_opens_before_gramfit_is_imported(stored):
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).n_rows_)"
    content = pickled(stored / "lasso-frame.pickle")
    assert subprocess.check_output([sys.executable, "-c", code], input=content).strip() == b"90"


def test_coefficients_set_by_hand_predict_and_leave_a_copy_alone():
    model = gf.LinearRegression().fit([[1], [2], [3]], [3, 5, 7])
    before = copy.copy(model)
    model.coef_, model.intercept_ = np.array([10.0]), 0.0
    assert (model.predict([[2]]), before.predict([[2]])) == (20, 5)


def test_a_failed_save_leaves_the_file(path, monkeypatch):
    path.write_text("before")
    with pytest.raises(gf.NotFittedError):
        gf.Ridge().save(path)

    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"No space.*model\.json"):
        gf.Ridge().fit(TABLE, Y).save(path, moments=True)
    assert [(p.name, p.read_text()) for p in path.parent.iterdir()] == [("model.json", "before")]


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_saving_keeps_links_and_permissions(path):
    path.touch(0o600)
    link = path.with_name("latest.json")
    link.symlink_to(path)
    gf.Ridge(3).fit(TABLE, Y).save(link, moments=True)
    assert (link.is_symlink(), path.stat().st_mode & 0o777, gf.load(path).alpha) == (True, 0o600, 3)


def test_a_subclass_is_not_saved_as_its_parent(path):
    class Ridge(gf.Ridge):
        pass

    with pytest.raises(TypeError, match="pickle it instead"):
        Ridge().fit(TABLE, Y).save(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"a,b\n1,2\n", "not a gramfit model"),
        (b'{"coef": [1]}', "not a gramfit model"),
        (b'{"a":' * 100_000, "not a gramfit model"),
        (pickle.dumps({"a": "{"}), "not a gramfit model"),
        (b'{"format": "gramfit-model", "version": 4}', "version 4, which is newer"),
    ],
    ids=range(6),
)
def test_foreign_and_newer_files(path, content, message):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=message):
        gf.load(path)


def test_every_truncation_is_refused(path):
    content = (FIXTURES / "model-version-1.json").read_bytes().rstrip()
    for length in range(30, len(content), 7):
        path.write_bytes(content[:length])
        with pytest.raises(ValueError, match="truncated"):
            gf.load(path)


def places(node, trail=()):
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(min(len(node), 2)):
            yield (*trail, key)
            yield from places(node[key], (*trail, key))


def edited(place, *value, name="model-version-1.json"):
    """A fixture with one entry replaced, or without it."""
    node = document = json.loads((FIXTURES / name).read_text())
    for key in place[:-1]:
        node = node[key]
    if value:
        node[place[-1]] = value[0]
    else:
        del node[place[-1]]
    return json.dumps(document)


@pytest.mark.parametrize(
    "name", ["model-version-1.json", "model-version-2.json", "model-version-2-omitted.json"]
)
def test_any_absent_or_mistyped_entry_is_refused(path, name):
    for place in places(json.loads((FIXTURES / name).read_text())):
        # Without one epsilon, the list is as long as version 1's.
        absent = [] if place[:-1] == ("moments", "epsilon") and "2" in name else [()]
        for value in [*absent, ({"x": 1},), ([[], 1],)]:
            path.write_text(edited(place, *value, name=name))
            with pytest.raises(ValueError, match=r"inconsistent|not a gramfit model"):
                gf.load(path)


@pytest.mark.parametrize(
    ("place", "value"),
    [
        (["estimator"], "load"),
        (["parameters", "tol"], -1),
        (["columns", "count"], 10**30),
        (["columns", "names", 1], "a"),
        (["columns", "categories", 0, "baseline"], False),
        (["attributes", "coef_", 0], "nan"),
        (["attributes", "n_rows_"], 7),
        (["attributes", "predict"], 1),
        (["moments", "features"], 2**62),
        (["moments", "high", 5], -1.0),
    ],
)
def test_inconsistent_values_are_refused(path, place, value):
    path.write_text(edited(place, value))
    with pytest.raises(ValueError, match="inconsistent"):
        gf.load(path)


@pytest.mark.parametrize("reopen", [pickle.loads, gf.load])
def test_an_exact_fit_of_a_rounded_target_is_still_known_to_be_exact(rng, path, reopen):
    X = rng.normal(size=(200, 3))
    model = gf.LinearRegression().fit(X, (X @ [1, 2, 0]).astype("f4"))
    model.save(path)
    again = reopen(path if reopen is gf.load else pickle.dumps(model))
    assert np.isnan(again.summary().pvalue).all()
