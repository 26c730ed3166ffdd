"""`gramfit predict` on rows unlike any that were fitted."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from commands import A, fitted, gramfit, in_empty_folder, refusal, saved, table  # noqa: F401

#: Enough for several batches.
REPEATS = 400_000


def predicted(content, *options):
    status, out, err = gramfit("predict", "m.json", saved(content, "new.csv"), *options)
    assert status == 0
    assert err.count("\n") == 1
    return pd.read_csv(io.StringIO(out)).prediction.to_numpy(), err


def test_an_unseen_level_has_no_effect_in_a_penalised_model():
    model = fitted(saved(table(b="uvuvuv")), "--model", "ridge", "--alpha", 1, "--save", "m.json")
    values, message = predicted("a,b\n" + "1,u\n1,z\n" * REPEATS + "1,12\n")
    plain = model["intercept"] + model["coefficients"]["a"]
    assert_allclose(values[-3:], [plain + model["coefficients"]["b[u]"], plain, plain])
    assert "2 unseen levels in 400,001 rows: '12' in column 'b' and 'z'" in message


@pytest.mark.parametrize("interval", [(), ("--interval", "confidence")])
def test_least_squares_predicts_the_other_rows_if_told_to(interval):
    fitted(saved(table(b="uvuvuv")), "--save", "m.json", "--moments")
    assert "--missing drop" in refusal("predict", "m.json", saved("a,b\n3,u\n3,z\n", "new.csv"))
    values, message = predicted("a,b\n3,u\n3,z\n4,v\n", "--missing", "drop", *interval)
    assert_allclose(values, [7 / 3, np.nan, 17 / 3])
    assert "1 unseen level in 1 row" in message


def test_undetermined_rows_are_counted_once():
    fitted(saved(table(b=[2 * a for a in A])), "--save", "m.json", "--no-moments")
    values, message = predicted("a,b\n" + "7,14\n1,0\n" * REPEATS)
    assert values[0] == pytest.approx(8.6)
    assert "does not determine the prediction for 400,000 rows" in message


def test_microsecond_clocks_are_exact(rng):
    sent, lag = 17 * 10**14 + rng.integers(0, 10**9, 50), rng.integers(0, 9, 50)
    model = fitted(saved(table(sent, sent + lag, lag)))
    assert_allclose(list(model["coefficients"].values()), [-1, 1], rtol=1e-9)
