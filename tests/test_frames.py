"""Data frames: names, categories, column types and missing values."""

import datetime
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pyarrow import csv
from sklearn.model_selection import GroupKFold, KFold

import gramfit as gf
from truth import A, B, Y, columns, exact_fit, lstsq, regression

G = ["v", "u", "w", "u", "v", "w"]
INDICATORS = np.array([[level == g for level in "uvw"] for g in G], float)
LIBRARIES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}


@pytest.fixture(params=LIBRARIES)
def frame(request):
    return lambda **named: LIBRARIES[request.param](named)


def assert_fits(model, X, y, **how):
    intercept, coef, _ = exact_fit(X, y, **how)
    assert_allclose([model.intercept_, *model.coef_], [intercept, *coef], rtol=1e-12, atol=1e-13)


def test_columns_are_matched_by_name(frame):
    model = gf.LinearRegression().fit(frame(a=A, b=B), Y)
    assert list(model.feature_names_in_) == list(model.coef_names_) == ["a", "b"]
    expected = -8 / 69 + 673 / 552 * A - 167 / 552 * B
    today = [datetime.date(2020, 1, 1)] * 6
    for X in (frame(b=B, a=A), frame(day=today, b=B, g=G, a=A), columns(A, B)):
        assert_allclose(model.predict(X), expected, rtol=1e-14)
    with pytest.raises(ValueError, match=r"lacks .*'b'"):
        model.predict(frame(a=A, c=B))


def test_names_reach_warnings_and_summaries(frame):
    with pytest.warns(gf.CollinearityWarning, match="'a', 'twice'"):
        gf.LinearRegression().fit(frame(a=A, twice=2 * A), Y)
    summary = gf.LinearRegression().fit(frame(g=G, a=A), Y).summary()
    assert list(summary.names) == ["intercept", "g[v]", "g[w]", "a"]


def test_a_refit_on_an_array_forgets_the_names(frame):
    model = gf.Ridge().fit(frame(g=G, a=A), Y).fit(columns(A), Y)
    assert not any(hasattr(model, a) for a in ("feature_names_in_", "coef_names_", "categories_"))


def test_least_squares_drops_the_first_level(frame):
    X = frame(a=A, g=G, b=B)
    model = gf.LinearRegression().fit(X, Y)
    assert list(model.coef_names_) == ["a", "g[v]", "g[w]", "b"]
    assert (model.n_features_in_, model.categories_) == (3, {"g": ["u", "v", "w"]})
    design = columns(A, INDICATORS[:, 1:], B)
    assert_fits(model, design, Y)
    expected = model.intercept_ + design @ model.coef_
    assert_allclose(model.predict(X), expected)
    assert_allclose(model.predict(frame(a=[3], g=["w"], b=[0])), expected[2])
    assert_allclose(model.predict([[3, "w", 0]]), expected[2])
    plain = gf.LinearRegression().fit(design, Y)
    assert_allclose(model.predict_interval(X), plain.predict_interval(design))
    assert_allclose(
        model.summary(X, Y, cov="HC1").stderr, plain.summary(design, Y, cov="HC1").stderr
    )


def test_a_penalty_keeps_every_level(frame):
    model = gf.Ridge(alpha=0.5).fit(frame(g=G, a=A), Y)
    assert list(model.coef_names_) == ["g[u]", "g[v]", "g[w]", "a"]
    assert_fits(model, columns(INDICATORS, A), Y, ridge=0.5)


@pytest.mark.parametrize("intercept", [True, False])
def test_a_weak_penalty_on_the_levels_of_many_rows(rng, intercept):
    X = pd.DataFrame({"g": np.tile(G, 2000), "one": "k", "x": rng.normal(50, 1, 12_000)})
    X.loc[77, "g"] = "rare"  # the level that is derived from the others
    plain = columns(pd.get_dummies(X[["g", "one"]]), X.x).astype(float)
    y = plain @ [9, 1, 2, 3, 0, 1] + rng.normal(size=len(X))
    model = gf.Ridge(1e-6, fit_intercept=intercept).fit(X, y)
    assert_fits(model, plain, y, ridge=1e-6, intercept=intercept)
    X.loc[5, "x"] = np.inf
    with pytest.raises(gf.BadValueError, match="row 5, column 'x'"):
        model.fit(X, y)


def test_without_an_intercept_the_first_category_keeps_every_level(frame):
    model = gf.LinearRegression(fit_intercept=False).fit(frame(g=G, h=list("xxxyyy")), Y)
    assert list(model.coef_names_) == ["g[u]", "g[v]", "g[w]", "h[y]"]
    assert_fits(model, columns(INDICATORS, A > 3), Y, intercept=False)


ORDER = ["w", "unused", "v", "u"]
CODES = [ORDER.index(g) for g in G]


@pytest.mark.parametrize(
    ("X", "names"),
    [
        (pd.DataFrame({"g": pd.Categorical(G, ORDER)}), ["g[v]", "g[u]"]),
        (pl.DataFrame({"g": G}, {"g": pl.Enum(ORDER)}), ["g[v]", "g[u]"]),
        (
            pa.table({"g": pa.DictionaryArray.from_arrays(CODES, ORDER, ordered=True)}),
            ["g[v]", "g[u]"],
        ),
        (pa.table({"g": pa.DictionaryArray.from_arrays(CODES, ORDER)}), ["g[v]", "g[w]"]),
        (pa.table({"g": pa.chunked_array([G[:1], G[1:]])}), ["g[v]", "g[w]"]),
        (pa.table({"g": pa.array(G, pa.string_view())}), ["g[v]", "g[w]"]),
        (
            pa.table(
                {"g": pa.chunked_array([pa.array(g).dictionary_encode() for g in (G[:2], G[2:])])}
            ),
            ["g[v]", "g[w]"],
        ),
        (pl.DataFrame({"g": G}, {"g": pl.Categorical}), ["g[v]", "g[w]"]),
        (pd.DataFrame({"g": G}, dtype=object), ["g[v]", "g[w]"]),
        (pd.DataFrame({"g": G}, dtype=pd.ArrowDtype(pa.string())), ["g[v]", "g[w]"]),
    ],
)
def test_levels_come_in_the_declared_order_or_sorted(X, names):
    model = gf.LinearRegression().fit(X, Y)
    assert list(model.coef_names_) == names
    assert_allclose(model.predict(X), [2.5, 4, 5.5, 4, 2.5, 5.5])


def test_categories_of_numbers_sort_as_numbers_and_predict_from_numbers():
    sizes = pa.array([10, 9, 100, 9, 10, 100]).dictionary_encode()
    model = gf.LinearRegression().fit(pa.table({"size": sizes}), Y)
    assert list(model.coef_names_) == ["size[10]", "size[100]"]
    assert_allclose(model.predict(pd.DataFrame({"size": [9.0, 100.0]})), [4, 5.5])


def test_long_numbers_are_never_taken_for_a_neighbouring_level():
    cells = pd.DataFrame({"g": [2**60 + "uvw".index(g) for g in G]})
    model = gf.LinearRegression().fit(cells.astype("category"), Y)
    assert_allclose(model.predict(cells), [2.5, 4, 5.5, 4, 2.5, 5.5])
    with pytest.raises(ValueError, match="'g' of X holds numbers too large"):
        model.predict(cells.astype(float))


def test_pandas_own_arrays_and_gaps_outside_a_frame():
    model = gf.LinearRegression(missing="drop")
    assert_allclose(model.fit(columns(A), pd.array([*Y[:5], None], "Int64")).coef_, 4 / 5)
    model.fit(pd.DataFrame({"g": G}), Y)
    assert_allclose(model.predict([["u"], [pd.NA]]), [4, np.nan])


def test_habits_from_other_libraries_get_the_way_out():
    X = pd.DataFrame({"a": A, "blank": None})
    with pytest.raises(TypeError, match=r"y is a name.*frame\['a'\]"):
        gf.Ridge().fit(X, "a")
    with pytest.raises(ValueError, match="emptiest is column 'blank', with 0 of 6"):
        gf.Ridge(missing="drop").fit(X, Y)
    with pytest.raises(ValueError, match=r"GroupKFold needs groups; call fit"):
        gf.RidgeCV(cv=GroupKFold(2)).fit(X[["a"]], Y)


def test_categories_of_booleans_predict_from_booleans_with_gaps():
    model = gf.Ridge(1e-12, missing="drop").fit(pd.DataFrame({"g": pd.Categorical(A > 3)}), Y)
    assert_allclose(model.predict(pl.DataFrame({"g": [True, None, False]})), [6, np.nan, 2])


TENTHS = [Decimal(int(a)) / 10 for a in A]


@pytest.mark.parametrize(
    ("X", "values"),
    [
        *((pd.DataFrame({"a": A}).astype(t), A) for t in ("Int8", "UInt64", "Float32", "float16")),
        *((pd.DataFrame({"a": A}).astype(t), A) for t in (object, "int64[pyarrow]", "Sparse[int]")),
        *((pd.DataFrame({"a": A > 2}).astype(t), A > 2) for t in (bool, "boolean", object)),
        *((pl.DataFrame({"a": A}).cast(t), A) for t in (pl.Int8, pl.UInt64, pl.Int128, pl.Float32)),
        *((pa.table({"a": pa.array(A).cast(t)}), A) for t in (pa.uint16(), pa.float16())),
        *((make({"a": A > 2}), A > 2) for make in LIBRARIES.values()),
        *((make({"a": TENTHS}), A / 10) for make in LIBRARIES.values()),
    ],
)
def test_numeric_types(X, values):
    model = gf.LinearRegression().fit(X, Y)
    assert list(model.coef_names_) == ["a"]
    assert_fits(model, columns(values.astype(float)), Y)


GAPS = [
    pd.DataFrame({"c": pd.array([1, 0, None, 1, 0, 0], t)})
    for t in ("Int64", "Float32", "boolean", "int64[pyarrow]", "category", object)
] + [
    make({"c": [one, zero, None, one, zero, zero]})
    for make in LIBRARIES.values()
    for zero, one in [(0, 1), (0.0, 1.0), (False, True), ("m", "n"), (Decimal(0), Decimal(1))]
]


@pytest.mark.parametrize("X", GAPS)
def test_a_gap_of_any_type_is_missing(X):
    with pytest.raises(gf.BadValueError, match=r"row 2, column 'c'.*missing='drop'") as caught:
        gf.LinearRegression().fit(X, Y)
    assert (caught.value.argument, caught.value.row, caught.value.name) == ("X", 2, "c")
    model = gf.LinearRegression(missing="drop").fit(X, Y)
    assert (model.n_rows_, model.n_dropped_) == (5, 1)
    assert_allclose(model.predict(X), [3, 16 / 3, np.nan, 3, 16 / 3, 16 / 3])


def test_an_error_counts_columns_and_not_indicators(frame):
    with pytest.raises(gf.BadValueError, match="infinity at row 3, column 'b'") as caught:
        gf.Ridge(missing="drop").fit(frame(g=G, b=np.where(A == 4, np.inf, B)), Y)
    assert (caught.value.column, caught.value.problem) == (1, "infinity")


def test_dropped_rows_leave_no_trace(frame):
    X = frame(a=[*A, None, 1, 2], g=[*G, "early", None, "rare"])
    y = [*Y, 1, 2, np.nan]
    model = gf.LinearRegression(missing="drop").fit(X, y)
    assert (model.n_dropped_, model.categories_) == (3, {"g": ["u", "v", "w"]})
    assert_fits(model, columns(A, INDICATORS[:, 1:]), Y)
    assert model.score(X, y) == pytest.approx(model.r2_)
    lower, upper = model.predict_interval(X[:8])
    assert_allclose((lower + upper) / 2, model.predict(X[:8]))
    assert_array_equal(np.isnan(lower), [False] * 6 + [True] * 2)
    with pytest.raises(ValueError, match="every row has a missing value"):
        model.fit(X[6:], y[6:])


def test_predicting_around_gaps_keeps_the_row_numbers(rng):
    X, y = regression(rng, 70_000, 2)
    model = gf.LinearRegression(missing="drop").fit(X, columns(y, -y))
    X[::3, 0] = np.nan
    assert_allclose(model.predict(X), X @ model.coef_.T + model.intercept_, atol=1e-12)
    X[69_998, 1] = np.inf
    with pytest.raises(gf.BadValueError, match="row 69998, column 1"):
        model.predict(X)


@pytest.mark.parametrize("index", [None, "id", "__null_dask_index__"])
def test_the_index_that_an_arrow_table_stores_is_not_fitted(index):
    rows = pd.DataFrame({"a": A, "y": Y}, index=pd.Index(B, name=index))
    X, y = (pa.Table.from_pandas(rows[[name]]) for name in "ay")
    for table in (X, X.to_batches()[0]):
        model = gf.LinearRegression().fit(table, y)
        assert list(model.coef_names_) == ["a"]
        assert_allclose(model.coef_, [[46 / 35]])
        assert_allclose(gf.LinearRegression().fit_chunks([(table, Y)] * 2).coef_, [46 / 35])
    assert_allclose(gf.LinearRegression().fit(columns(A), Y).predict(X), 46 / 35 * A - 3 / 5)


def test_a_stored_index_is_found_by_a_model_that_names_it():
    rows = pd.DataFrame({"a": A, "b": B})
    found = gf.LinearRegression().fit(rows, Y).predict(pa.Table.from_pandas(rows.set_index("b")))
    assert_allclose(found, -8 / 69 + 673 / 552 * A - 167 / 552 * B)


def test_an_unseen_level_is_named(frame):
    model = gf.LinearRegression().fit(frame(a=A, g=G), Y)
    with pytest.raises(gf.BadValueError, match=r"unseen level 'z' at row 1, column 'g'.*'u', 'v'"):
        model.predict(frame(a=[1, 2], g=["u", "z"]))
    with pytest.raises(gf.BadValueError, match="the text 'n/a' at row 1, column 'a'"):
        model.predict(frame(a=["1", "n/a"], g=["u", "u"]))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([datetime.date(2020, 1, day) for day in range(1, 7)], "dates or times"),
        ([datetime.datetime(2020, 1, day) for day in range(1, 7)], "dates or times"),
        ([datetime.timedelta(day) for day in range(6)], "dates or times"),
        (list("abcdef"), "identifier"),
        (["1", "2", "?", "1", "2", "1"], r"numbers as text, and also '\?'"),
        ([[1]] * 6, "values of type"),
        (["2020-01-31", "2020-02-01 09:30"] * 3, "dates as text, such as '2020-01-31'"),
        (["31/01/2020", "1/2/20", "n/a"] * 2, "dates as text"),
        (["Jan 5, 2020", "7-Feb-20", "05.01.20"] * 2, "dates as text"),
    ],
)
def test_a_column_that_cannot_be_fitted_is_named(frame, values, message):
    with pytest.raises(ValueError, match=f"column 'odd'.*{message}"):
        gf.Ridge().fit(frame(a=A, odd=values), Y)


@pytest.mark.parametrize("form", ["{}.5", "{},5", "${},000", "{} %", "{} kg", "1 {:03}"])
def test_amounts_in_text_make_no_categories(frame, form):
    X = frame(odd=[form.format(i % 20) for i in range(200)])
    for call in (lambda y: gf.Ridge().fit(X, y), lambda y: gf.Ridge().fit_chunks([(X, y)])):
        with pytest.raises(ValueError, match=r"'odd' holds numbers as text.*categorical type"):
            call(np.arange(200))


@pytest.mark.parametrize(
    ("form", "count"), [("{:05}", 20), ("{}.0", 20), ("{}.5", 3), ("v1.{}", 20), ("1.2.1{}", 5)]
)
def test_codes_in_text_are_categories(form, count):
    X = pd.DataFrame({"code": [form.format(i % count) for i in range(200)]})
    assert len(gf.Ridge().fit(X, np.arange(200)).coef_) == count


def test_labelled_factors_must_be_in_the_order_of_the_coefficients():
    X, factors = pd.DataFrame({"a": A, "b": B}), pd.Series({"b": 0.0, "a": 1.0})
    for call in (gf.Ridge(penalty_factor=factors).fit, gf.LassoCV(penalty_factor=factors).fit):
        with pytest.raises(ValueError, match=r"labelled \['b', 'a'\]"):
            call(X, Y)
    with pytest.raises(ValueError, match="labelled"):
        gf.fit_path(X, Y, penalty_factor=factors)
    assert gf.Lasso(100, penalty_factor=factors).fit(X[["b", "a"]], Y).coef_[0] < 0


def with_gaps(frame, rng, n=120):
    """A table, then its complete rows as a plain matrix."""
    a, g = rng.normal(size=n), rng.choice(list("uvw"), n)
    y = a + 2 * (g == "v") + rng.normal(size=n)
    a[3], g[3], y[50:60] = np.nan, "z", np.nan
    kept = ~np.isnan(a + y) & (np.arange(n) != 7)
    X = frame(g=[None if i == 7 else str(level) for i, level in enumerate(g)], a=a)
    return X, y, columns(g[:, None] == list("uvw"), a)[kept], y[kept]


@pytest.mark.parametrize("cv", [None, 4, KFold(3, shuffle=True, random_state=0)], ids=str)
@pytest.mark.parametrize("make", [gf.RidgeCV, gf.LassoCV, gf.ElasticNetCV])
def test_cross_validation_sees_indicators_and_complete_rows(frame, rng, make, cv):
    X, y, plain_x, plain_y = with_gaps(frame, rng)
    model = make(alphas=10, cv=cv, missing="drop").fit(X, y)
    plain = make(alphas=10, cv=cv).fit(plain_x, plain_y)
    assert (list(model.coef_names_), model.n_dropped_) == (["g[u]", "g[v]", "g[w]", "a"], 12)
    for name in ("alpha_", "alphas_", "mse_path_", "mse_stderr_", "coef_", "intercept_"):
        assert_allclose(getattr(model, name), getattr(plain, name), 1e-9, 1e-12, err_msg=name)


def test_a_path_sees_indicators_and_complete_rows(frame, rng):
    X, y, plain_x, plain_y = with_gaps(frame, rng)
    plain = gf.fit_path(plain_x, plain_y, 0.5, 8)
    for given_ in ((X, y), (gf.Moments.from_data(X, y, missing="drop"), None)):
        path = gf.fit_path(*given_, 0.5, 8, missing="drop")
        assert (path.feature_names, path.n_dropped) == (("g[u]", "g[v]", "g[w]", "a"), 12)
        for ours, theirs in zip(path[:3], plain[:3], strict=True):
            assert_allclose(ours, theirs, 1e-9, 1e-12)


@pytest.mark.parametrize(
    "how", [{}, {"standardize": True}, {"penalty_factor": [2, 1, 1, 0, 1, 1, 1]}]
)
def test_the_lasso_breaks_ties_between_levels_in_one_way(rng, how):
    X = pd.DataFrame({"g": rng.choice(list("abcd"), 200), "h": rng.choice(list("uv"), 200)})
    X["x"] = rng.normal(size=200)
    plain = columns(pd.get_dummies(X[["g", "h"]]), X.x).astype(float)
    y = plain @ [3, -1, 1, -2, 0, 2, 1] + rng.normal(size=200)
    y = columns(y, -y)
    model, free = gf.Lasso(0.01, **how).fit(X, y), gf.Lasso(0.01, **how).fit(plain, y)
    assert_allclose(model.predict(X), free.predict(plain), atol=1e-9)
    costs = np.multiply(how.get("penalty_factor", 1), plain.std(0) if "standardize" in how else 1)
    assert_allclose(*((abs(each.coef_) * costs).sum(1) for each in (model, free)), 1e-9)
    assert_array_equal(model.coef_[:, 4:6] == 0, [[True, False], [False, True]])
    assert_array_equal(model.rank_, [5, 5])
    assert_allclose(model.adjusted_r2_, 1 - (1 - model.r2_) * 199 / 194)
    streamed = gf.Lasso(0.01, **how).fit_chunks([(X[:70], y[:70]), (X[70:], y[70:])])
    assert_allclose(streamed.coef_, model.coef_, 1e-11)
    path = gf.fit_path(X, y, alphas=[0.3, 0.01], **how)
    assert_allclose(path.coefs[:, 1], model.coef_, 1e-9)
    assert_allclose(path.intercepts[:, 1], model.intercept_, 1e-9)


@pytest.mark.parametrize("last", [9, np.nan])
def test_a_splitter_sees_the_frame(frame, last):
    class ByColumn:
        def split(self, X, y):
            early = np.asarray(X["b"]) > 0
            yield early, ~early

    model = gf.RidgeCV(cv=ByColumn(), missing="drop").fit(frame(a=A, b=B), [*Y[:5], last])
    listed = gf.RidgeCV(cv=[(B > 0, B <= 0)], missing="drop").fit(columns(A, B), [*Y[:5], last])
    assert_allclose(model.mse_path_, listed.mse_path_)


def test_mixed_cells_and_clashing_names_are_refused():
    with pytest.raises(gf.BadValueError, match=r"'\?' at row 2, column 'a'"):
        gf.Ridge().fit(pd.DataFrame({"a": [1, 2, "?", 4, 5, 6]}), Y)
    with pytest.raises(ValueError, match="two columns named 'a'"):
        gf.Ridge().fit(pd.DataFrame(columns(A, B), columns=["a", "a"]), Y)
    with pytest.raises(ValueError, match=r"two coefficients would be named 'g\[u\]'"):
        gf.Ridge().fit(pd.DataFrame({"g": G, "g[u]": A}), Y)
    with pytest.raises(TypeError, match="lazy frame"):
        gf.Ridge().fit(pl.LazyFrame({"a": A}), Y)


def test_indexes_that_disagree_are_refused():
    X, y = pd.DataFrame({"a": A}), pd.Series(Y)
    model = gf.Ridge().fit(X, y)
    for call in (model.fit, model.partial_fit, model.score, gf.Moments.from_data, gf.fit_line):
        with pytest.raises(ValueError, match=r"indexes of . and y disagree"):
            call(X, y[::-1])
    with pytest.raises(ValueError, match="indexes of X and sample_weight disagree"):
        model.fit(X, y, y[::-1])
    assert_allclose(gf.Ridge().fit(X[::-1], y[::-1]).coef_, model.coef_)


def test_targets_in_another_order_are_refused(frame):
    model = gf.Ridge().fit(frame(a=A), frame(y=Y, b=B))
    for call in (model.score, model.partial_fit):
        with pytest.raises(ValueError, match="same targets in the same order"):
            call(frame(a=A), frame(b=B, y=Y))


def test_a_wide_frame_of_blocks_and_single_columns(rng):
    X, y = regression(rng, 30, 200)
    counts, g = rng.integers(0, 9, (30, 70), "i2"), np.tile(G, 5)
    parts = [pd.DataFrame(part) for part in (X[:, :100], g, counts, X[:, 100:])]
    table = pd.concat(parts, axis=1, ignore_index=True)
    table[7] = X[:, 7] = -X[:, 7]  # splits a block
    plain = columns(X[:, :100], g[:, None] == list("uvw"), counts, X[:, 100:])
    model, theirs = gf.Ridge().fit(table, y), gf.Ridge().fit(plain, y)
    assert_allclose(model.coef_, theirs.coef_, atol=1e-13)
    assert_allclose(model.predict(table.iloc[:, ::-1]), theirs.predict(plain), 1e-11)


def test_numeric_columns_are_not_copied(frame, rng):
    X, y = regression(rng, 100_000, 10)
    named = {f"x{j}": X[:, j].astype("f4" if j % 2 else "f8") for j in range(10)}
    table = frame(**named)
    gf.Ridge().fit(table[:5], y[:5])  # imports
    tracemalloc.start()
    model = gf.LinearRegression().fit(table, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < y.nbytes / 4
    assert_allclose(model.coef_, lstsq(columns(*named.values()), y)[1], rtol=1e-11)


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv, csv.read_csv])
def test_hitters_matches_the_formula_fit_of_statsmodels(reference, read):
    path = reference.path("real/hitters.csv")
    data = pd.read_csv(path)
    names = [name for name in data if name != "Salary"]
    theirs = smf.ols("Salary ~ " + " + ".join(names), data).fit()
    table = read(path)
    X, y = table.select(names) if isinstance(table, pa.Table) else table[names], table["Salary"]
    with pytest.raises(gf.BadValueError, match="y contains NaN at row 0") as caught:
        gf.LinearRegression().fit(X, y)
    # A column taken from an Arrow table has no name.
    assert caught.value.name == (None if isinstance(table, pa.Table) else "Salary")
    named = table.select(["Salary"]) if isinstance(table, pa.Table) else table[["Salary"]]
    with pytest.raises(gf.BadValueError, match="y contains NaN at row 0, column 'Salary'"):
        gf.LinearRegression().fit(X, named)

    model = gf.LinearRegression(missing="drop").fit(X, y)
    assert (model.n_rows_, model.n_dropped_) == (263, 59)
    terms = ["Intercept", *(name.replace("[", "[T.") for name in model.coef_names_)]
    assert sorted(terms) == sorted(theirs.params.index)
    ours = model.summary()
    assert_allclose(ours.coef, theirs.params[terms], rtol=1e-9)
    assert_allclose(ours.stderr, theirs.bse[terms], rtol=1e-9)
    assert_allclose([ours.r2, ours.f, ours.aic], [theirs.rsquared, theirs.fvalue, theirs.aic])
    assert_allclose(model.predict(X), theirs.predict(data), rtol=1e-8)


@given(
    st.integers(0, 2**32),
    st.sampled_from([80, 30_000]),
    st.lists(st.sampled_from([0, 1, 2, 5, 12]), min_size=1, max_size=4),
    st.booleans(),
)
def test_categories_equal_their_indicators(seed, n, level_counts, weighted):
    rng = np.random.default_rng(seed)
    named, parts = {}, []
    for j, count in enumerate(level_counts):
        if count:
            codes = rng.integers(0, count, n)
            named[f"c{j}"] = np.array([f"L{k:02}" for k in range(count)])[codes]
            parts.append(codes[:, None] == np.unique(codes))
        else:
            named[f"c{j}"] = rng.normal(1e6, 1, n)
            parts.append(named[f"c{j}"])
    X = columns(*parts).astype(float)
    y = X @ rng.normal(size=X.shape[1]) + rng.normal(size=n)
    weights = rng.uniform(0.1, 3, n) if weighted else None
    ours = gf.Ridge(alpha=3).fit(pl.DataFrame(named), y, weights)
    plain = gf.Ridge(alpha=3).fit(X, y, weights)
    assert_allclose(ours.coef_, plain.coef_, rtol=1e-10, atol=1e-11)
    assert ours.rss_ == pytest.approx(plain.rss_, rel=1e-10)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("numeric", [False, True])
def test_many_levels_equal_their_indicators(rng, weighted, numeric):
    n = 20_000
    codes = {name: rng.integers(0, count, n) for name, count in [("g", 70), ("s", 3), ("h", 90)]}
    X = pd.DataFrame(codes, dtype="category")
    X = X.assign(x=rng.normal(1e9, 1, n))[["g", "x", "s", "h"]] if numeric else X[["g", "h"]]
    plain = pd.get_dummies(X, drop_first=True, prefix_sep="[", dtype=float)
    y = columns(plain @ rng.normal(size=plain.shape[1]) + rng.normal(size=n), np.full(n, 0.1))
    weights = rng.uniform(0.1, 3, n) * (rng.random(n) < 0.9) if weighted else None
    ours = gf.LinearRegression().fit(X, y, weights)
    plain = plain[[name.rstrip("]") for name in ours.coef_names_]]
    theirs = gf.LinearRegression().fit(plain, y, weights)
    assert_allclose(ours.coef_[0], theirs.coef_[0], rtol=1e-11, atol=1e-12)
    assert_allclose(ours.intercept_, theirs.intercept_, rtol=1e-11)
    assert_allclose(ours.summary()[0].stderr, theirs.summary()[0].stderr, rtol=1e-11)
    assert not ours.coef_[1].any()
    assert_array_equal(gf.LinearRegression(n_jobs=1).fit(X, y, weights).coef_, ours.coef_)


@pytest.mark.parametrize("offset", [0, 3, 10, 30, 1e6])
@pytest.mark.parametrize("weight", [None, 0.1])
def test_a_property_of_many_levels_is_collinear_with_them(rng, offset, weight):
    town = np.minimum(rng.integers(0, 200, 300_000), 99)
    X = pd.DataFrame({"town": town, "region": town % 70}, dtype="category")
    X["height"] = rng.normal(offset, 1, 100)[town]
    with pytest.warns(gf.CollinearityWarning):
        assert gf.LinearRegression().fit(X, rng.normal(size=len(X)), weight).rank_ == 99


def test_a_gap_beside_many_levels(rng):
    X = pd.DataFrame({"g": pd.Categorical(np.arange(900) % 90), "x": rng.normal(size=900)})
    y = rng.normal(size=900)
    X.loc[5, "x"] = np.nan
    with pytest.raises(gf.BadValueError, match="row 5, column 'x'"):
        gf.Ridge().fit(X, y)
    dropped = gf.Ridge(missing="drop").fit(X, y)
    assert_allclose(dropped.coef_, gf.Ridge().fit(X.drop(5), np.delete(y, 5)).coef_, rtol=1e-11)


@pytest.mark.parametrize("convert", [pl.from_arrow, None])
@pytest.mark.parametrize("lengths", [[1, 0, 7, 3000, 256, 2, 9000], [3] * 40])
def test_columns_in_many_pieces_give_the_same_bits(rng, convert, lengths):
    n, ends = sum(lengths), np.cumsum(lengths)[:-1]
    whole = {t: (100 * rng.normal(size=n)).astype(t) for t in ("f8", "f4", "i8", "i4", "i2")}
    y = pa.chunked_array(np.split(rng.normal(size=n), ends))[2:]
    X = pa.table({t: pa.chunked_array(np.split(v, ends)) for t, v in whole.items()})[2:]
    X, whole = convert(X, rechunk=False) if convert else X, pl.DataFrame(whole)[2:]
    for chosen in (["f8"], whole.columns):
        model = gf.LinearRegression().fit(X.select(chosen), y)
        assert_array_equal(model.coef_, gf.LinearRegression().fit(whole[chosen], y).coef_)
        assert_array_equal(model.predict(X), model.predict(whole))
        assert model.n_rows_ == n - 2


def test_a_gap_in_a_later_piece():
    X = pa.table({"a": pa.chunked_array([A[:2], A[2:], [np.nan]])})
    with pytest.raises(gf.BadValueError, match="row 6, column 'a'"):
        gf.LinearRegression().fit(X, [*Y, 0])
    model = gf.LinearRegression(missing="drop").fit(X, [*Y, 0])
    assert_allclose(model.predict(X), [*(46 / 35 * A - 3 / 5), np.nan])


def test_too_many_levels_are_refused():
    X = pd.DataFrame({"zip": pd.Categorical(np.arange(50_000) % 10_001)})
    with pytest.raises(ValueError, match="'zip' has 10001 levels, and the limit is 10000 for data"):
        gf.Ridge().partial_fit(X, np.ones(len(X)))
    assert gf.Ridge().fit(X, np.arange(len(X))).coef_.shape == (10_001,)
    X = pd.DataFrame({"zip": pd.Categorical(np.arange(2_000_002) // 2)})
    with pytest.raises(ValueError, match="'zip' has 1000001 levels, and the limit is 1000000"):
        gf.Ridge().fit(X, np.ones(len(X)))


def test_too_few_penalty_factors_point_to_the_levels():
    frame = pd.DataFrame({"a": [1, 2, 3, 4], "g": list("uvuv")})
    with pytest.raises(ValueError, match=r"2 values for 3 coefficients.*each level"):
        gf.Ridge(penalty_factor=[1, 1]).fit(frame, [1, 3, 2, 5])
