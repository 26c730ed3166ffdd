import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection, PolyCollection, QuadMesh
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.model_selection import KFold

import gramfit as gf
from gramfit.plot._observed import observe
from truth import A, B, Y, columns, regression

HOSTILE = "_$\\nonsense{$ \x1b"
SHOWN = "_$\\nonsense{$ \\x1b"


@pytest.fixture(autouse=True)
def figures():
    """Renders what a test drew, since matplotlib leaves most of its errors until then."""
    pyplot.switch_backend("agg")
    yield
    for number in pyplot.get_fignums():
        pyplot.figure(number).savefig(io.BytesIO(), dpi=30)
    pyplot.close("all")


def drawn(ax, kind):
    return [each for each in ax.collections if isinstance(each, kind)]


def points(ax):
    return np.asarray(drawn(ax, PathCollection)[0].get_offsets())


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def limits_at(band, x):
    corners = band.get_paths()[0].vertices
    heights = corners[corners[:, 0] == x, 1]
    return [heights.min(), heights.max()]


def test_fit_draws_the_data_the_line_and_the_intervals():
    X, y = pd.DataFrame({HOSTILE: A}), pd.Series(Y, name="price")
    model = gf.LinearRegression().fit(X, y)
    ax = gf.plot.fit(model, X, y, level=0.9)
    assert (ax.get_xlabel(), ax.get_ylabel()) == (SHOWN, "price")
    assert_array_equal(points(ax), columns(A, Y))
    x, line = ax.lines[0].get_data()
    assert_allclose(line, 46 / 35 * x - 3 / 5)
    for band, kind in zip(drawn(ax, PolyCollection), ("confidence", "prediction"), strict=True):
        assert_allclose(limits_at(band, 6), np.ravel(model.predict_interval([[6]], 0.9, kind)))


def test_fit_of_several_columns():
    X = pl.DataFrame({"a": A, "b": B})
    model = gf.LinearRegression().fit(X, Y)
    assert_allclose(points(gf.plot.fit(model, X, Y)), columns(model.predict(X), Y))
    ax = gf.plot.fit(model, X.select("b", "a"), Y, column="b")
    assert ax.get_xlabel() == "b"
    assert_allclose(points(ax), columns(B, Y - 673 / 552 * (A - 3.5)))
    expected = np.ravel(model.predict_interval([[3.5, 3]]))
    assert_allclose(limits_at(drawn(ax, PolyCollection)[1], 3), expected)


def test_only_valid_bands_are_drawn():
    X = columns(A)
    assert legend(gf.plot.fit(gf.Ridge().fit(X, Y), A, Y)) == ["fit"]
    assert legend(gf.plot.fit(gf.LinearRegression().fit(X[:2], Y[:2]), X, Y)) == ["fit"]
    weighted = gf.LinearRegression().fit(X, Y, A)
    assert legend(gf.plot.fit(weighted, X, Y)) == ["fit", "95% confidence interval"]


def test_gaps_categories_sparse_input_and_targets():
    X = pd.DataFrame({"a": [*A, np.nan, 3], "kind": [*"xyxyxy", "x", None]})
    y = np.append(Y, [1, 1])
    model = gf.LinearRegression(missing="drop").fit(X, y)
    assert_array_equal(points(gf.plot.fit(model, X, y, column="kind[y]"))[:, 0], [0, 1] * 3)
    assert_allclose(points(gf.plot.residuals(model, X, y))[:, 1], Y - model.predict(X[:6]))
    sparse, both = sp.csr_array(columns(A)), columns(B, Y)
    model = gf.LinearRegression().fit(sparse, both)
    assert_array_equal(points(gf.plot.fit(model, sparse, both, target=1)), columns(A, Y))
    with pytest.raises(ValueError, match="from 0 to 1"):
        gf.plot.residuals(model, sparse, both)


def test_series_and_named_targets():
    table = pa.table({"a": A, "b": B, "y": Y})
    model = gf.LinearRegression().fit(table.select(["a"]), table.select(["b", "y"]))
    for x in (table, table["a"], pd.Series(A), pl.Series("a", A), list(A)):
        ax = gf.plot.fit(model, x, table.select(["b", "y"]), target="y")
        assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "y")
        assert_array_equal(points(ax), columns(A, Y))


def test_residuals_and_their_quantiles(rng):
    X, y = regression(rng, 100, 3)
    weights = rng.uniform(1, 2, 100)
    model = gf.LinearRegression().fit(X, y, weights)
    errors = (y - model.predict(X)) * np.sqrt(weights)
    left, right = gf.plot.residuals(model, X, y, sample_weight=weights).figure.axes
    assert_allclose(points(left), columns(model.predict(X), errors))
    assert_allclose(
        points(right), columns(stats.norm.ppf(np.arange(0.005, 1, 0.01)), sorted(errors))
    )


def test_the_callers_axes_are_used():
    model = gf.LinearRegression().fit(columns(A), Y)
    for ax in (Figure().subplots(), Figure().add_axes((0.1, 0.1, 0.8, 0.8))):
        assert gf.plot.residuals(model, columns(A), Y, ax=ax) is ax
        left, right = (each.get_position() for each in ax.figure.axes)
        assert left.x1 < right.x0
    pair = Figure().subplots(2)
    assert gf.plot.residuals(model, columns(A), Y, ax=pair) is pair[0]
    assert pair[1].get_xlabel() == "normal quantile"
    assert pyplot.get_fignums() == []


def test_a_million_rows_become_shades_and_lose_no_row(rng):
    X, y = regression(rng, 1_000_000, 1)
    y[123] = 40
    model = gf.LinearRegression().fit(X, y)
    ax = gf.plot.fit(model, X, y)
    assert len(points(ax)) < 5000
    assert len(points(ax)) + drawn(ax, QuadMesh)[0].get_array().sum() == len(y)
    assert [X[123, 0], 40] in points(ax).tolist()
    quantiles = points(gf.plot.residuals(model, X, y).figure.axes[1])
    errors = y - model.predict(X)
    assert len(quantiles) <= 2000
    assert_allclose(quantiles[[0, -1], 1], [errors.min(), errors.max()])


@pytest.mark.parametrize("n", [1, 5, 100, 6000])
def test_data_without_variation(n):
    X, y = np.full((n, 1), 1e20), np.zeros(n)
    model = gf.Ridge().fit(X, y)
    for ax in (
        gf.plot.fit(model, X, y),
        gf.plot.residuals(model, X, y),
        gf.plot.check(gf.check(X, y)),
    ):
        assert isinstance(ax, Axes)
        assert np.isfinite(ax.axis()).all()


def test_check_rings_outliers_and_shows_the_curved_column(rng):
    X, y = regression(rng, 200, 2)
    frame = pd.DataFrame(X, columns=["a", HOSTILE])
    y[17], y[3] = 60, np.nan
    first, *_, last = gf.plot.check(gf.check(frame, y, missing="drop")).figure.axes
    assert [text.get_text() for text in first.texts] == ["row 17"]
    assert {label.get_text() for label in last.get_yticklabels()} == {"a", SHOWN}
    report = gf.check(frame, y + X[:, 1] ** 2, missing="drop")
    assert gf.plot.check(report).figure.axes[3].get_xlabel() == SHOWN


def test_check_rings_the_rows_that_move_the_fit_and_not_a_lone_level(rng):
    X, y = regression(rng, 300, 1)
    X[[5, 9], 0], y[[5, 9]] = (0, 4), (60, -40)
    frame = pd.DataFrame({"a": X[:, 0], "town": ["z", *rng.choice(["b", "c"], 299)]})
    report = gf.check(frame, y)
    assert [finding.rows for finding in report.findings] == [[5, 9], [0]]
    first = gf.plot.check(report).figure.axes[0]
    assert [text.get_text() for text in first.texts] == ["row 9", "row 5"]
    rings = drawn(first, PathCollection)[1].get_offsets()
    assert_array_equal(rings, columns(report.fitted, report.studentised_residuals)[[9, 5]])


def test_check_shows_autocorrelated_residuals_in_their_order(rng):
    X, y = regression(rng, 200, 2)
    report = gf.check(X, y + np.sin(np.arange(200) / 10))
    last = gf.plot.check(report).figure.axes[3]
    assert_array_equal(points(last), columns(np.arange(200), report.studentised_residuals))


def test_refusals():
    X = pd.DataFrame({"a": A, "b": B})
    model = gf.LinearRegression().fit(X, Y)
    for call, error, words in [
        (lambda: gf.plot.fit(gf.Ridge(), X, Y), gf.NotFittedError, "not fitted"),
        (lambda: gf.plot.fit(X, Y, model), TypeError, "fitted estimator"),
        (lambda: gf.plot.fit(model, X, Y, column="c"), ValueError, "'a', 'b'"),
        (lambda: gf.plot.fit(model, X, Y, ax=Figure()), TypeError, "Axes"),
        (lambda: gf.plot.fit(model, X, Y[:5]), ValueError, "y has 5"),
        (lambda: gf.plot.residuals(model, X, Y * np.nan), gf.BadValueError, "row 0"),
        (lambda: gf.plot.cost(model), ValueError, "solver='gd'"),
        (lambda: gf.plot.cost([]), ValueError, "empty"),
        (lambda: gf.plot.path(model), ValueError, "fit_path"),
        (lambda: gf.plot.cv(model), ValueError, "LassoCV"),
        (lambda: gf.plot.check(model), TypeError, "check"),
    ]:
        with pytest.raises(error, match=words):
            call()
    assert pyplot.get_fignums() == []


def test_cost_draws_each_models_history():
    rates = [0.001, 0.05, "auto"]
    models = [
        gf.LinearRegression(solver="gd", learning_rate=rate, max_iter=10**6).fit(columns(A), Y)
        for rate in rates
    ]
    ax = gf.plot.cost(models)
    assert legend(ax) == [f"learning rate {rate}" for rate in rates]
    for line, model in zip(ax.lines, models, strict=True):
        assert_array_equal(line.get_ydata(), model.cost_history_)
    both = gf.Lasso(0.1, solver="gd").fit(columns(A), columns(B, Y))
    assert legend(gf.plot.cost({HOSTILE: both})) == [f"{SHOWN}, target {t}" for t in (0, 1)]


def test_path_names_the_first_columns_to_enter(rng):
    X = rng.normal(size=(500, 14))
    y = X @ 1.5 ** np.arange(14)
    frame = pd.DataFrame(X, columns=[*"abcdefghijklm", HOSTILE])
    path = gf.fit_path(frame, y)
    ax = gf.plot.path(path)
    assert legend(ax)[:3] == [SHOWN, "m", "l"]
    assert len(ax.lines) == 10
    assert_array_equal(ax.lines[1].get_data(), [path.alphas, path.coefs[:, 12]])
    both = gf.fit_path(X, columns(X[:, 0], y), alphas=[0, 1, 10])
    assert_array_equal(gf.plot.path(both, target=1).lines[0].get_ydata(), both.coefs[1, :, 13])
    with pytest.raises(ValueError, match="from 0 to 1"):
        gf.plot.path(both)


@pytest.mark.parametrize(
    "model",
    [
        gf.LassoCV(rule="1se"),
        gf.LassoCV(alphas=[0.1]),
        gf.RidgeCV(),
        gf.RidgeCV([10, 0, 1], cv=3),
        gf.ElasticNetCV(l1_ratio=[0.2, 1]),
        gf.ElasticNetCV(l1_ratio=[0.2, 1], alphas=[0.1, 1, 0.01]),
    ],
    ids=repr,
)
def test_cv_draws_the_errors_and_the_choice(rng, model):
    ax = gf.plot.cv(model.fit(*regression(rng, 60, 4)))
    *curves, choice = ax.lines
    assert choice.get_xdata()[0] == model.alpha_
    means = np.atleast_2d(model.mse_mean_)
    alphas = np.broadcast_to(model.alphas_, means.shape)
    for curve, grid, mean in zip(curves, alphas, means, strict=True):
        assert sorted(zip(grid, mean, strict=True)) == list(zip(*curve.get_data(), strict=True))
    half = np.atleast_2d(model.mse_stderr_)[0, 0]
    band = limits_at(drawn(ax, PolyCollection)[0], alphas[0, 0])
    assert_allclose(band, [means[0, 0] - half, means[0, 0] + half])


@pytest.mark.parametrize("l1_ratio", [1, [0.5, 1]])
def test_cv_draws_one_targets_errors_with_folds_by_their_weight(rng, l1_ratio):
    X, y = regression(rng, 60, 4)
    model = gf.ElasticNetCV(l1_ratio=l1_ratio).fit(
        X, columns(X[:, 0], 9 * y), rng.lognormal(size=60)
    )
    *_, curve, choice = gf.plot.cv(model, target=1).lines
    assert choice.get_xdata()[0] == model.alpha_[1]
    assert_array_equal(curve.get_ydata()[::-1], np.atleast_2d(model.mse_mean_[1])[-1])
    with pytest.raises(ValueError, match="from 0 to 1"):
        gf.plot.cv(model)


def test_cv_skips_a_weightless_fold_and_keeps_the_ratios_of_the_fit(rng):
    model = gf.ElasticNetCV(l1_ratio=[0.5, 1], alphas=[0.1], cv=KFold(3))
    model.fit(*regression(rng, 60, 4), np.arange(60) >= 20).set_params(l1_ratio=0.3)
    means = model.mse_path_[:, 0, 1:].mean(axis=1)
    curves = gf.plot.cv(model).lines[:2]
    assert [curve.get_label() for curve in curves] == ["l1_ratio 0.5", "l1_ratio 1"]
    assert_allclose([curve.get_ydata()[0] for curve in curves], means)
    assert_allclose(model.summary().cv_mse, means.min())


@pytest.mark.parametrize(
    ("model", "count"), [(gf.Ridge(), 60), (gf.LinearRegression(missing="drop"), 59)]
)
def test_unseen_levels_are_drawn_as_they_are_predicted(rng, model, count):
    X = pd.DataFrame({"x": rng.normal(size=60), "g": [*"ab"] * 30})
    y = X.x + rng.normal(size=60)
    model.fit(X, y)
    X.loc[0, "g"] = "new"
    with pytest.warns(UserWarning, match="level"):
        seen = observe(model, X, y, None, None)
    with pytest.warns(UserWarning, match="level"):
        assert_allclose(seen.residuals(), (y - model.predict(X))[-count:])
    with pytest.raises(ValueError, match="new"):
        observe(gf.LinearRegression().fit(X[1:], y[1:]), X, y, None, None)


def test_a_legend_that_the_user_makes_shows_names_as_written(rng):
    X, y = regression(rng, 50, 2)
    ax = gf.plot.path(gf.fit_path(pd.DataFrame(X, columns=["$a_$", "b"]), y))
    assert {text.get_text() for text in ax.legend().get_texts()} == {r"\$a_\$", "b"}
    ax.figure.canvas.draw()


def test_an_inset_is_divided_within_its_own_bounds():
    outer = pyplot.subplots()[1]
    inset = outer.inset_axes((0.5, 0.5, 0.4, 0.4))
    bounds = inset.get_position()
    gf.plot.residuals(gf.LinearRegression().fit(columns(A), Y), columns(A), Y, inset)
    outer.figure.canvas.draw()
    left, right = inset.get_position(), outer.figure.axes[-1].get_position()
    assert left.x1 < right.x0
    assert_allclose([left.x0, left.y0, right.x1, right.y1], bounds.extents)
