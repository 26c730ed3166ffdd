"""Dask arrays and frames give the local result, on any scheduler."""

import os
import time

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, get_worker
from numpy.testing import assert_allclose, assert_array_equal

import gramfit as gf
from test_streaming import MODELS, TUNED, assert_same, assert_same_search, table
from truth import columns, regression


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as started:
        yield started


@pytest.fixture
def client(cluster):
    with Client(cluster) as connected:
        yield connected


def never_compute(*args, **kwargs):
    pytest.fail("this should have stayed lazy")


@pytest.mark.parametrize("make", MODELS)
@pytest.mark.parametrize("y_chunks", [50, 77, 1000, None])
def test_arrays_cut_in_any_way(rng, make, y_chunks):
    X, y = regression(rng, 1000, 5)
    X, weights = X + 1e9, rng.integers(0, 3, 1000)
    lazy = [v if y_chunks is None else da.from_array(v, y_chunks) for v in (y, weights)]
    model = make().fit(da.from_array(X, (50, 2)), *lazy)
    assert_same(model, make().fit(X, y, weights))
    assert model.score(da.from_array(X, 300), *lazy) == pytest.approx(model.score(X, y, weights))


def test_blocks_of_unknown_or_no_length(rng):
    X, y = regression(rng, 400, 3)
    kept = (X[:, 0] > 0) & (np.arange(400) >= 100)
    lazy_x, lazy_y = (da.from_array(v, 50)[da.from_array(kept, 50)] for v in (X, y))
    whole = gf.LinearRegression().fit(X[kept], y[kept])
    for target in (lazy_y, y[kept], da.from_array(y[kept], 13)):
        assert_same(gf.LinearRegression().fit(lazy_x, target), whole)
    assert_allclose(whole.predict(lazy_x).compute(), whole.predict(X[kept]))
    with pytest.raises(ValueError, match=f"X has {kept.sum()} rows, but y has 400"):
        whole.fit(lazy_x, y)


def test_partitions_with_their_own_levels_and_gaps(rng):
    X, y = table(rng, 600)
    local = X.assign(y=y).sort_values("g", ascending=False).reset_index(drop=True)
    lazy, names = dd.from_pandas(local, npartitions=20), list(X)
    whole = gf.LinearRegression(missing="drop").fit(local[names], local.y)
    for target in (lazy.y, local.y, lazy.y.repartition(npartitions=3), lazy.y.to_dask_array()):
        model = gf.LinearRegression(missing="drop").fit(lazy[names], target)
        assert_same(model, whole)
    assert_allclose(model.summary().stderr, whole.summary().stderr, rtol=1e-11)
    assert model.score(lazy[names], lazy.y) == pytest.approx(whole.r2_)
    with dask.config.set(scheduler=never_compute):
        fitted = model.predict(lazy)
        with pytest.raises(ValueError, match=r"lacks .*'h'"):
            model.predict(lazy[["g", "x"]])
    pd.testing.assert_series_equal(fitted.compute(), pd.Series(whole.predict(local)))


@pytest.mark.parametrize("make", TUNED)
@pytest.mark.parametrize("missing", ["raise", "drop"])
def test_cross_validation_has_the_local_folds(rng, make, missing):
    X, y = table(rng, 300)
    local = X.assign(y=y, w=rng.integers(0, 4, 300)).sort_values("g", ascending=False)
    local = (local if missing == "drop" else local.dropna()).reset_index(drop=True)
    lazy, model = dd.from_pandas(local, npartitions=9), make(alphas=10, cv=4, missing=missing)
    whole = make(**{key: model.get_params()[key] for key in ("alphas", "cv", "missing")})
    whole.fit(local[list(X)], local.y, local.w)
    assert_same_search(model.fit(lazy[list(X)], lazy.y, lazy.w), whole)
    parts = local[["x"]].to_numpy(), local.y.to_numpy(), local.w.to_numpy()
    assert_same_search(model.fit(*(da.from_array(v, 7) for v in parts)), whole.fit(*parts))


def test_a_path_takes_moments_where_the_blocks_lie(rng, monkeypatch):
    X, y = regression(rng, 100, 3)
    monkeypatch.setattr(da.Array, "__array__", never_compute)
    path = gf.fit_path(da.from_array(X, 30), da.from_array(y, 30), alphas=5)
    assert_allclose(path.coefs, gf.fit_path(X, y, alphas=5).coefs, 1e-9, 1e-12)


@pytest.mark.parametrize("partitions", [1, 3])
def test_indexes_that_disagree_are_refused(rng, partitions):
    X = pd.DataFrame({"x": rng.normal(size=30)})
    lazy_x = dd.from_pandas(X, npartitions=3)
    lazy_y = dd.from_pandas(X.x[::-1], npartitions=partitions, sort=False)
    for pair in ((lazy_x, lazy_y), (lazy_x, X.x[::-1]), (X, lazy_y)):
        with pytest.raises(ValueError, match="indexes of X and y disagree"):
            gf.Ridge().fit(*pair)


@pytest.mark.parametrize("targets", [1, 2])
def test_predictions_are_lazy_and_outlive_a_refit(rng, targets):
    X, y = regression(rng, 100, 3)
    model = gf.Ridge().fit(X, y if targets == 1 else columns(y, -y))
    expected = model.predict(X)
    with dask.config.set(scheduler=never_compute):
        fitted = model.predict(da.from_array(X, (30, 2)))
    model.fit(X, -y)
    assert fitted.shape == expected.shape
    assert_allclose(fitted.compute(), expected)


def test_each_block_is_made_once(rng):
    made = []

    def make(block):
        made.append(len(block))
        return block

    both = da.from_array(rng.normal(size=(100, 4)), (10, 4)).map_blocks(make, meta=np.empty((0, 0)))
    gf.Ridge().fit(both[:, :3], both[:, 3])
    assert made == [10] * 10


def test_partial_fit_and_moments_take_dask(rng):
    X, y = regression(rng, 100, 3)
    lazy = da.from_array(X[40:], 25), da.from_array(y[40:], 25)
    whole = gf.Ridge().fit(X, y)
    assert_same(gf.Ridge().fit(X[:40], y[:40]).partial_fit(*lazy), whole)
    moments = gf.Moments.from_data(*lazy) + gf.Moments.from_data(X[:40], y[:40])
    assert_same(gf.Ridge().fit_moments(moments), whole)


def test_a_cluster_gives_the_same_bits_and_errors(rng, client):
    X, y = regression(rng, 20_000, 4)
    lazy = da.from_array(X, (1000, 4)), da.from_array(y, 1000)
    model = gf.LinearRegression().fit(*lazy)
    with dask.config.set(scheduler="synchronous"):
        assert_array_equal(model.coef_, gf.LinearRegression().fit(*lazy).coef_)
    whole = gf.LinearRegression().fit(X, y)
    assert_same(model, whole)
    assert_allclose(model.predict_interval(X[:3]), whole.predict_interval(X[:3]), rtol=1e-11)
    assert_allclose(model.predict(lazy[0]).compute(), whole.predict(X))
    assert_same_search(gf.LassoCV().fit(*lazy), gf.LassoCV().fit(X, y))
    X[4321, 2] = np.nan
    with pytest.raises(gf.BadValueError, match=r"row 4321, column 2.*block 4") as caught:
        model.fit(da.from_array(X, (1000, 4)), y)
    assert caught.value.row == 4321


def test_only_moments_pass_between_workers(client):
    def received(dask_worker):
        return sum(entry["total"] for entry in dask_worker.transfer_incoming_log)

    X = da.random.default_rng(0).normal(size=(800_000, 10), chunks=(100_000, 10))
    X, y = dask.persist(X, X.sum(axis=1))
    y.sum().compute()
    before = sum(client.run(received).values())
    assert_allclose(gf.LinearRegression().fit(X, y).coef_, 1)
    assert sum(client.run(received).values()) - before < 100_000


def test_a_worker_may_die_part_way(rng, client, tmp_path):
    def die_once(block, block_id=None):
        time.sleep(0.01)
        if block_id[0] == 10 and not (tmp_path / "died").exists():
            (tmp_path / "died").write_text(get_worker().address)
            os._exit(1)
        return block

    X, y = regression(rng, 20_000, 4)
    lazy_x, lazy_y = da.from_array(X, (1000, 4)), da.from_array(y, 1000)
    model = gf.LinearRegression().fit(lazy_x.map_blocks(die_once, meta=X[:0]), lazy_y)
    assert (tmp_path / "died").read_text() not in client.nthreads()
    assert_array_equal(model.coef_, gf.LinearRegression().fit(lazy_x, lazy_y).coef_)
    assert_same(model, gf.LinearRegression().fit(X, y))
