"""Ids of any type become dense codes, in the order of the ids."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal

from gramfit._data.groups import column_groups, crossed, read_groups

TYPES = ("i1", "i4", "i8", ">i8", "u1", "u4", "u8", "f4", "f8", "?", "M8[D]", "m8[s]", "U3", "S9")


def assert_numbered(ids):
    present = ids == ids
    labels, rows, codes = np.unique(ids[present], return_index=True, return_inverse=True)
    found = column_groups(ids)
    assert found.labels.tolist() == labels.tolist()
    assert_array_equal(found.codes[present], codes)
    assert_array_equal(found.codes[~present], -1)
    assert_array_equal(found.rows, np.flatnonzero(present)[rows])
    loose = column_groups(ids, sort=False)
    assert len(loose.labels) == len(labels)
    assert loose.labels[loose.codes[present]].tolist() == ids[present].tolist()


@pytest.mark.parametrize("dtype", TYPES)
@given(data=st.data())
def test_ids_are_numbered_as_numpy_sorts_them(dtype, data):
    assert_numbered(data.draw(arrays.arrays(dtype, st.integers(0, 40)))[::-1])


@pytest.mark.parametrize("step", [1, 3, -(2**40), 1.0, 0.37])
def test_many_ids(rng, step):
    assert_numbered((rng.integers(70_000, size=300_000) - 9) * step)


def test_containers_agree():
    ranks = [2, 0, None, 1, 0]
    text = [None if r is None else "abc"[r] for r in ranks]
    large = [None if r is None else 2**62 + r for r in ranks]
    days = [None if r is None else datetime.datetime(2020, 1, 1 + r) for r in ranks]
    forms = [
        *(make(v) for make in (list, pl.Series, pa.array) for v in (text, large, days)),
        pd.Series(text),
        pd.Series(large, dtype="Int64"),
        pd.Series(days).dt.tz_localize("UTC"),
        pd.Series(days).dt.to_period("D"),
        pd.Categorical([None if r is None else "zyx"[r] for r in ranks], list("zwyx")),
        pa.array([None if r is None else 9 + r for r in ranks]).dictionary_encode(),
        np.ma.array([2, 0, 7, 1, 0], mask=[r is None for r in ranks]),
    ]
    for ids in forms:
        (found,) = read_groups(ids, "groups", 5)
        assert found.codes.tolist() == [2, 0, -1, 1, 0]
        assert found.rows.tolist() == [1, 3, 0]


def test_several_columns():
    a, b = [1, 0, 1, 0, 1], [5.0, 7.0, 5.0, np.nan, 2.0]
    for ids in ([a, b], np.column_stack([a, b]), pl.DataFrame({"a": a, "b": b})):
        codes, rows = crossed(read_groups(ids, "groups", 5))
        assert (codes.tolist(), rows.tolist()) == ([2, 0, 2, -1, 1], [1, 4, 0])
