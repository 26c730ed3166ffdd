"""64-bit integers, such as nanosecond clocks, lose nothing on the way in or out."""

import copy
import pickle
from decimal import Decimal
from fractions import Fraction

import dask.array
import mpmath
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import KFold

import gramfit as gf
from gramfit.plot._observed import observe
from truth import exact_shortest

NOW = 1_700_000_000_000_000_077
ORIGINS = [np.int64(NOW), np.int64(-(2**63) + 5), np.uint64(2**64 - 10**14 - 333)]
YEAR = 3 * 10**16


def exact(X, y, weights=None):
    """(intercept, coefficients, RSS) for integers and floats alike, to 150 digits."""
    with mpmath.workdps(150):
        rows = [[*row, 1, target] for row, target in zip(X.tolist(), y.tolist(), strict=True)]
        table = np.array([[mpmath.mpf(cell) for cell in row] for row in rows])
        w = 1 if weights is None else np.array([mpmath.mpf(each) for each in weights.tolist()])
        products = mpmath.matrix(((table.T * w) @ table).tolist())
        m = products.rows - 1
        b = mpmath.lu_solve(products[:m, :m], products[:m, m])
        rss = products[m, m] - (b.T * products[:m, m])[0]
        return float(b[m - 1]), np.array([float(v) for v in b[: m - 1]]), float(rss)


def clocks(rng, n=200, span=10**13):
    """When messages were sent and received, and the lag between."""
    sent, lag = NOW + rng.integers(0, span, n), rng.integers(0, 2000, n)
    return np.c_[sent, sent + lag], lag


def narrow(rng, n, p, origin=ORIGINS[0], span=40):
    """Large integers X and y, and floats that differ from them by the origin alone."""
    X = rng.integers(0, span, (n, p))
    y = X[:, :3] @ np.array([3, 1, 2])[:p] + rng.integers(0, 9, n)
    moved = (each.astype(origin.dtype) + origin for each in (X, y))
    return *moved, X.astype(float), y.astype(float)


def test_a_lag_is_found_between_two_clocks(rng):
    X, lag = clocks(rng)
    model = gf.LinearRegression().fit(X, lag)
    assert_allclose(model.coef_, [-1, 1], rtol=1e-11)
    assert model.r2_ == pytest.approx(1, abs=1e-11)
    assert model.rank_ == 2


def test_clocks_that_span_more_than_a_double_holds(rng):
    sent, lag = NOW + rng.integers(0, YEAR, 200), rng.integers(0, 10**7, 200)
    model = gf.LinearRegression().fit(np.c_[sent, sent + lag], lag)
    assert_allclose(model.coef_, [-1, 1], rtol=1e-11)


@pytest.mark.parametrize("origin", ORIGINS)
@pytest.mark.parametrize("span", [2, 1000])
def test_a_line_through_less_than_a_microsecond(rng, origin, span):
    steps = rng.integers(0, span, 50).astype(origin.dtype)
    line = gf.fit_line(origin + steps, origin + 3 * steps)
    assert line == pytest.approx((3, -2 * int(origin), 1), rel=1e-14)


@given(
    st.integers(0, 2**32),
    st.sampled_from([np.int64, np.uint64]),
    st.integers(2, 62),
    st.booleans(),
    st.sampled_from("CF"),
)
def test_any_integers_give_the_exact_fit(seed, dtype, bits, weighted, order):
    rng, limits = np.random.default_rng(seed), np.iinfo(dtype)
    origins = rng.integers(limits.min, limits.max - 2**bits, 4, dtype, endpoint=True)
    table = np.asarray(origins + rng.integers(0, 2**bits, (37, 4), dtype), order=order)
    X, y, weights = table[:, :3], table[:, 3], rng.random(37) if weighted else None
    _, coef, rss = exact(X, y, weights)
    model = gf.LinearRegression().fit(X, y, weights)
    assert_allclose(model.coef_, coef, rtol=1e-13)
    assert model.rss_ == pytest.approx(rss, rel=1e-13)


ESTIMATORS = [
    *(gf.LinearRegression(solver=solver) for solver in ("cholesky", "gd", "cg")),
    gf.Ridge(30.0),
    gf.Lasso(0.5),
    gf.ElasticNet(0.1, standardize=True),
    gf.RidgeCV(),
    gf.RidgeCV(cv=3),
    gf.LassoCV(alphas=6, cv=3),
    gf.LassoCV(alphas=6, cv=KFold(3, shuffle=True, random_state=0)),
]


@pytest.mark.filterwarnings("ignore:.*rank 29 from 30 rows")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
@pytest.mark.parametrize("shape", [(90, 4), (20_000, 5), (2500, 550), (30, 700)])
@pytest.mark.parametrize("weighted", [False, True])
def test_an_origin_changes_no_fit(rng, estimator, shape, weighted):
    X, y, near_X, near_y = narrow(rng, *shape, ORIGINS[2 * weighted])
    X[:, -1], near_X[:, -1] = X[0, -1], 0
    weights = rng.random(len(y)) if weighted else None
    far, near = (copy.copy(estimator).fit(*rows, weights) for rows in ((X, y), (near_X, near_y)))
    tolerance = 1e-11 if near.solver_ == "cholesky" else 1e-6
    assert_allclose(far.coef_, near.coef_, atol=tolerance * np.abs(near.coef_).max(), rtol=0)
    assert far.coef_[-1] == 0
    assert far.r2_ == pytest.approx(near.r2_, abs=tolerance)
    if hasattr(near, "mse_path_"):
        assert_allclose(far.mse_path_, near.mse_path_, rtol=1e-6)


def test_wide_integers_give_the_shortest_fit(rng):
    X, y, _, _ = narrow(rng, 12, 150)
    X[1] = X[0]
    X[:, :149] += rng.integers(0, 10**6, (12, 1))  # nearly of rank one, which takes double-double
    with pytest.warns(gf.CollinearityWarning, match="rank 11 "):
        model = gf.LinearRegression().fit(X[1:].tolist() + X[:1].tolist(), np.roll(y, -1) - NOW)
    assert_allclose(model.coef_, exact_shortest(X, (y - NOW).astype(float)), rtol=1e-10)


@pytest.mark.parametrize("n", [50, 60_000])
def test_dependent_integers_are_still_found(rng, n):
    X, lag = clocks(rng, n)
    with pytest.warns(gf.CollinearityWarning, match="columns 0, 1, 2 are collinear .rank 2 "):
        model = gf.LinearRegression().fit(np.c_[X, lag], 3 * lag)
    assert_allclose(model.coef_, [-1, 1, 2], rtol=1e-9)


def test_a_rounded_copy_of_a_clock_adds_nothing(rng):
    X, lag = clocks(rng)
    with pytest.warns(gf.CollinearityWarning, match="rank 1 "):
        gf.LinearRegression().fit(pd.DataFrame({"a": X[:, 0], "b": X[:, 0].astype(float)}), lag)


@pytest.mark.parametrize("shape", [(40, 2), (60_000, 2), (20, 300)])
def test_a_constant_target_has_no_variance(rng, shape):
    X, y, weights = rng.normal(size=shape), np.full(shape[0], NOW), rng.random(shape[0])
    model = gf.Ridge().fit(X, y, weights)
    assert (model.tss_, model.intercept_) == (0, float(NOW))
    assert_allclose(model.coef_, 0, atol=1e-25)
    assert gf.metrics.sums_of_squares(y, y + 2, sample_weight=weights).tss == 0


@pytest.mark.parametrize("levels", [3, 80])
def test_categories_beside_clocks(rng, levels):
    X, lag = clocks(rng, 2000)
    codes = np.arange(2000) % levels
    frame = pd.DataFrame({"sent": X[:, 0], "g": pd.Categorical(codes), "received": X[:, 1]})
    model = gf.LinearRegression().fit(frame, NOW + lag + 5 * codes, rng.random(2000))
    assert_allclose(model.coef_, [-1, *(5 * np.arange(1, levels)), 1], rtol=1e-9)


def test_sparse_columns_explain_a_clock(rng):
    codes = np.arange(600) % 50
    X = sparse.csr_array((np.ones(600), (np.arange(600), codes)))[:, 1:]
    for solver in ("cholesky", "cg"):
        model = gf.LinearRegression(solver=solver, tol=1e-12).fit(X, NOW + 3 * codes)
        assert_allclose(model.coef_, 3 * np.arange(1, 50), rtol=1e-10)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_a_sparse_matrix_refuses_what_it_would_round(layout):
    X = np.array([[1, 0], [0, 2**60], [2, 0], [5, NOW]])
    with pytest.raises(gf.BadValueError, match=r"at row 3, column 1\. Pass X as dense"):
        gf.Ridge().fit(sparse.coo_array(X).asformat(layout), [1, 2, 3, 4])
    twice = sparse.coo_array(([2**60, 1, 1], ([1, 1, 0], [0, 0, 1])), (3, 2))
    with pytest.raises(gf.BadValueError, match="at row 1, column 0"):
        gf.Ridge().fit(twice, [1, 2, 3])


def test_chunks_merge_exactly(rng):
    X, lag = clocks(rng)
    parts = [(X[rows], NOW + lag[rows]) for rows in (slice(1), slice(1, 90), slice(90, None))]
    moments = pickle.loads(pickle.dumps(sum(gf.Moments.from_data(*part) for part in parts)))
    grown = gf.LinearRegression()
    for part in parts:
        grown.partial_fit(*part)
    chunked = gf.LinearRegression().fit_chunks(parts)
    for model in (gf.LinearRegression().fit_moments(moments), grown, chunked):
        assert_allclose(model.coef_, [-1, 1], rtol=1e-10)


def test_repeated_passes_keep_the_digits(rng):
    X, y, near_X, near_y = narrow(rng, 40, 2100)
    far, near = (
        gf.Ridge(1e3, solver="cg").fit_chunks([(a[:25], b[:25]), (a[25:], b[25:])])
        for a, b in ((X, y), (near_X, near_y))
    )
    assert_allclose(far.coef_, near.coef_, atol=1e-6 * np.abs(near.coef_).max(), rtol=0)


def _arrow(cells, kind):
    return pa.table({name: pa.array(column, kind) for name, column in cells.items()})


def _in_pieces(table):
    return pa.concat_tables([table.slice(0, 33), table.slice(33)])


TABLES = {
    "pandas Int64": lambda cells: pd.DataFrame(cells, dtype="Int64"),
    "pandas UInt64": lambda cells: pd.DataFrame(cells, dtype="UInt64"),
    "pandas objects": lambda cells: pd.DataFrame(cells, dtype=object),
    "pandas on Arrow": lambda cells: _arrow(cells, pa.int64()).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
    "polars": pl.DataFrame,
    "polars UInt64": lambda cells: pl.DataFrame(cells).cast(pl.UInt64),
    "polars Int128": lambda cells: pl.DataFrame(cells).cast(pl.Int128),
    "Arrow batch": lambda cells: _arrow(cells, pa.int64()).to_batches()[0],
    "Arrow pieces": lambda cells: _in_pieces(_arrow(cells, pa.uint64())),
    "Arrow decimals": lambda cells: _arrow(cells, pa.decimal128(20, 0)),
}


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize("gaps", [False, True])
def test_tables_keep_their_integers(rng, kind, gaps):
    X, lag = clocks(rng)
    cells = {"sent": X[:, 0].tolist(), "received": X[:, 1].tolist()}
    target = {"y": (NOW + lag).tolist()}
    if gaps:
        cells["received"][5] = target["y"][40] = None
    frame, y = TABLES[kind](cells), TABLES[kind](target)["y"]
    model = gf.LinearRegression(missing="drop").fit(frame, y)
    assert_allclose(model.coef_, [-1, 1], rtol=1e-11)
    assert model.n_dropped_ == 2 * gaps
    assert np.flatnonzero(np.isnan(model.predict(frame))).tolist() == [5] * gaps
    if gaps:
        with pytest.raises(gf.BadValueError, match="NaN at row 5, column 'received'"):
            gf.LinearRegression().fit(frame, lag)
        with pytest.raises(gf.BadValueError, match="y contains NaN at row 40"):
            gf.LinearRegression().fit(X, y)


def test_a_column_may_be_integers_in_one_chunk_and_floats_in_another(rng):
    X, lag = clocks(rng)
    whole = pa.record_batch({"a": X[:, 0], "b": X[:, 1], "c": [None, *range(199)]})
    halves = whole.set_column(2, "c", pa.array(rng.integers(0, 9, 200) / 2))
    chunks = [(batch, lag + 4 * batch["c"].to_numpy(False)) for batch in (whole, halves)]
    model = gf.LinearRegression(missing="drop").fit_chunks(chunks)
    assert_allclose(model.coef_, [-1, 1, 4], rtol=1e-10)
    assert model.n_dropped_ == 1


def test_masked_integers_and_lists_keep_their_digits(rng):
    X, lag = clocks(rng)
    hidden = np.ma.masked_array(X, np.arange(400).reshape(200, 2) == 7)
    for rows in (hidden, list(hidden), hidden.tolist(), [list(row) for row in hidden]):
        model = gf.LinearRegression(missing="drop").fit(rows, [Decimal(NOW + int(v)) for v in lag])
        assert_allclose(model.coef_, [-1, 1], rtol=1e-11)
        assert model.n_dropped_ == 1
    assert gf.LinearRegression().fit(X.astype(">i8"), lag).coef_[1] == pytest.approx(1, rel=1e-11)
    assert gf.fit_line([2**63 - 1, 2**63, 2**63 + 2], [0, 2, 6]).slope == 2


@pytest.mark.parametrize("column", [[1, 2**64 + 1, 3], [-1, 2**63 + 1, 3], [0.5, NOW, 3]])
def test_integers_that_no_type_holds_are_refused(column):
    with pytest.raises(gf.BadValueError, match=f"y contains the integer {column[1]} at row 1"):
        gf.Ridge().fit([[1], [2], [3]], column)
    with pytest.raises(gf.BadValueError, match=r"at row 1, column 'a'.*convert it to floats"):
        gf.Ridge().fit(pd.DataFrame({"a": column}, dtype=object), [1, 2, 3])


def test_integers_that_floats_hold_are_not_refused():
    assert gf.fit_line([0, 2**70, 2**71], [0, 1, 2]).slope == 2.0**-70
    with pytest.raises(gf.BadValueError, match="too large for a float at row 1"):
        gf.fit_line([0, 10**400, 1], [0, 1, 2])


def test_targets_of_unlike_types_are_not_rounded():
    x = np.arange(5)[:, None]
    y = pd.DataFrame({"clock": NOW + 3 * x[:, 0], "count": pd.array([0, 2, None, 6, 8], "Int32")})
    assert_array_equal(gf.LinearRegression(missing="drop").fit(x, y).coef_, [[3], [2]])
    with pytest.raises(gf.BadValueError, match=r"row 0, column 'clock'.*one column at a time"):
        gf.LinearRegression().fit(x, y.assign(count=0.5))


def test_metrics_subtract_before_they_round():
    y, fitted = NOW + np.array([1, 2, 6]), NOW + np.array([0, 3, 6])
    assert gf.metrics.sums_of_squares(y, fitted) == (2, 18, 14)
    errors = [Fraction(int(v)) - Fraction(float(NOW)) for v in y]
    assert gf.metrics.sums_of_squares(y, [float(NOW)] * 3).rss == sum(e * e for e in errors)


@pytest.mark.parametrize("cov", ["classical", "HC3", "cluster"])
def test_standard_errors_are_those_of_the_lag(rng, cov):
    X, lag = clocks(rng)
    y = lag + rng.integers(0, 50, 200)
    options = {"cov": cov, "groups": np.arange(200) % 25 if cov == "cluster" else None}
    plain = np.c_[X[:, 0] - NOW, lag].astype(float)
    far, near = (
        gf.LinearRegression().fit(*rows).summary(*rows, **options)
        for rows in ((X, NOW + y), (plain, y))
    )
    assert (far.stderr[2], far.f) == pytest.approx((near.stderr[2], near.f), rel=1e-8)


def test_a_summary_notices_a_clock_that_has_moved(rng):
    X, y, _, _ = narrow(rng, 50, 2)
    with pytest.raises(ValueError, match="column 1 of X differs"):
        gf.LinearRegression().fit(X, y).summary(X + np.array([0, 1]), y, cov="HC1")


def test_intervals_are_those_of_the_lag(rng):
    X, lag = clocks(rng)
    y, plain = lag + rng.normal(size=200), np.c_[X[:, 0] - NOW, lag].astype(float)
    far, near = (gf.LinearRegression().fit(x, y).predict_interval(x) for x in (X, plain))
    assert_allclose(far, near, atol=1e-6, rtol=0)


def test_a_step_of_one_breaks_a_pattern(rng):
    X, y, _, _ = narrow(rng, 50, 3)
    X[:, 1], X[:, 2] = X[:, 0] + 5, NOW
    with pytest.warns(gf.CollinearityWarning):
        model = gf.LinearRegression().fit(X, y - NOW)
    with pytest.warns(gf.CollinearityWarning, match="rows 1 and 2"):
        lower, _ = model.predict_interval(X[0] + np.array([[9, 9, 0], [0, 1, 0], [0, 0, 1]]))
    assert np.isfinite(lower[0])


def _saved(model, path, moments):
    model.save(path, moments=moments)
    return gf.load(path)


COPIES = {
    "itself": lambda model, _: model,
    "pickled": lambda model, _: pickle.loads(pickle.dumps(model)),
    "saved": lambda model, path: _saved(model, path, "auto"),
    "saved without moments": lambda model, path: _saved(model, path, False),
}


@pytest.mark.parametrize("copied", COPIES)
def test_predictions_and_scores_keep_the_digits(rng, tmp_path, copied):
    X, lag = clocks(rng)
    y = np.c_[lag, NOW + lag] + rng.integers(0, 9, (200, 2))
    model = COPIES[copied](gf.LinearRegression().fit(X, y), tmp_path / "model.json")
    plain = np.c_[X[:, 0] - NOW, lag]
    fits = [exact(plain, each) for each in (y[:, 0], y[:, 1] - NOW)]
    # A coefficient's last digit is worth 0.001 over the span of these clocks.
    assert_allclose(model.predict(X)[:, 0], fits[0][0] + plain @ fits[0][1], atol=2e-3, rtol=0)
    unexplained = [fit[2] for fit in fits] / (200 * (y - y[0]).var(axis=0))
    assert 1 - model.score(X, y) == pytest.approx(unexplained.mean(), rel=1e-5)


@given(st.integers(0, 2**32), st.sampled_from(ORIGINS))
def test_a_prediction_is_rounded_once(seed, origin):
    rng = np.random.default_rng(seed)
    X, _, near_X, near_y = narrow(rng, 300, 3, origin)
    model = gf.LinearRegression().fit(X, near_y)
    intercept, coef, _ = exact(near_X, near_y)
    assert_allclose(model.predict(X), intercept + near_X @ coef, atol=1e-11, rtol=0)


def test_a_lasso_with_categories_scores_a_clock(rng):
    X, y, near_X, near_y = narrow(rng, 200, 1)
    codes = rng.integers(0, 4, 200)
    scores = []
    for x, target in ((X, y + 20 * codes), (near_X, near_y + 20 * codes)):
        frame = pd.DataFrame({"x": x[:, 0], "g": pd.Categorical(codes)})
        scores.append(gf.Lasso(0.1).fit(frame, target).score(frame, target))
    assert scores[0] == pytest.approx(scores[1], abs=1e-8)


def test_scores_leave_out_gaps_and_agree_on_dask(rng):
    X, lag = clocks(rng)
    y = pd.Series(NOW + lag, dtype="Int64").mask(np.arange(200) == 9)
    model = gf.LinearRegression(missing="drop").fit(X, y)
    assert model.score(X, y, rng.random(200)) == pytest.approx(1, abs=1e-10)
    blocks = dask.array.from_array(X, (70, 2)), dask.array.from_array(NOW + lag, 70)
    assert gf.LinearRegression().fit(*blocks).score(*blocks) == pytest.approx(1, abs=1e-10)


def test_rows_may_mix_clocks_with_floats(rng):
    X, lag = clocks(rng)
    z = rng.normal(size=200)
    rows = [[*pair, each] for pair, each in zip(X.tolist(), z.tolist(), strict=True)]
    for given_rows in (rows, np.array(rows, object)):
        model = gf.LinearRegression().fit(given_rows, lag + 4 * z)
        assert_allclose(model.coef_, [-1, 1, 4], rtol=1e-10)
        assert_allclose(model.predict(given_rows), lag + 4 * z, atol=2e-3, rtol=0)


def test_large_group_numbers_stay_apart_beside_a_gap(rng):
    X, y, codes = rng.normal(size=(200, 1)), rng.normal(size=200), np.arange(200) % 25
    y[0] = np.nan
    model = gf.LinearRegression(missing="drop").fit(X, y)
    groups = pl.Series([None, *(NOW + codes[1:]).tolist()])
    far, near = (model.summary(X, y, cov="cluster", groups=g).stderr for g in (groups, codes))
    assert_allclose(far, near, rtol=1e-12)


def kinds(report):
    return [(finding.kind, finding.columns, finding.rows) for finding in report.findings]


def test_a_check_finds_an_outlier_among_lags(rng):
    X, lag = clocks(rng)
    y = lag + rng.normal(size=200)
    y[7] += 30
    assert kinds(gf.check(X, y)) == [("outlier", [], [7]), ("collinear", [0, 1], [])]


@pytest.mark.parametrize("fault", ["nonlinear", "heteroscedastic", None])
def test_a_check_sees_within_a_microsecond(rng, fault):
    x, noise = rng.integers(0, 100, 400), rng.normal(size=400)
    effect = {"nonlinear": (x - 30) ** 2 / 20, "heteroscedastic": x * noise, None: 0}[fault]
    y = pd.Series(NOW + np.round(x + effect + 5 * noise).astype(int), dtype="Int64")
    report = gf.check(NOW + x, y.mask(np.arange(400) == 3), missing="drop")
    assert kinds(report) == ([(fault, [0], [])] if fault else [])
    assert type(report.fitted) is np.ndarray


def test_plotted_residuals_are_not_rounded(rng):
    X, y, near_X, near_y = narrow(rng, 50, 1)
    far, near = (
        observe(gf.LinearRegression().fit(*rows), *rows, None, None).residuals()
        for rows in ((X, y), (near_X, near_y))
    )
    assert_allclose(far, near, atol=1e-11, rtol=0)
