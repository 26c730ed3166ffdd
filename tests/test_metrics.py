import numpy as np
import pytest
from sklearn import metrics as theirs

from gramfit import metrics
from truth import A, Y

FITTED = 46 / 35 * A - 3 / 5


def test_exact_values():
    assert metrics.sums_of_squares(Y, FITTED) == pytest.approx((342 / 35, 1058 / 35, 40), rel=1e-14)
    assert metrics.r2_score(Y, FITTED) == pytest.approx(529 / 700, rel=1e-14)
    assert metrics.adjusted_r2_score(Y, FITTED, 1) == pytest.approx(389 / 560, rel=1e-14)
    assert metrics.mean_squared_error(Y, FITTED) == pytest.approx(57 / 35, rel=1e-14)
    assert np.isnan(metrics.adjusted_r2_score(Y, FITTED, 5))


def test_an_offset_costs_no_digits():
    assert metrics.sums_of_squares(Y + 1e12, A + 1e12) == pytest.approx((13, 19, 40), rel=1e-14)


@pytest.mark.parametrize("name", ["r2_score", "mean_squared_error"])
def test_weights_and_targets_agree_with_scikit_learn(rng, name):
    y, fitted, w = rng.normal(size=(5000, 3)), rng.normal(size=(5000, 3)), rng.uniform(size=5000)
    expected = getattr(theirs, name)(y, fitted, sample_weight=w)
    assert getattr(metrics, name)(y, fitted, sample_weight=w) == pytest.approx(expected, rel=1e-12)


def test_a_column_is_not_broadcast_against_a_flat_array():
    assert metrics.r2_score(Y[:, None], FITTED) == metrics.r2_score(Y, FITTED)


def test_rounding_does_not_decide_the_score_of_a_flat_target():
    k = np.arange(40.0)
    for y in (np.full(40, 0.3), (0.1 * k + 0.3) - 0.1 * k):
        assert [metrics.r2_score(y, np.full(40, 0.3 + e)) for e in (0, 1e-16, 1e-9)] == [1, 1, 0]
    clock = 1.7e15 + A  # whole numbers are exact, however little they vary
    assert metrics.r2_score(clock + Y - A, clock) == pytest.approx(1 - 13 / 40)


def test_bad_input():
    with pytest.raises(ValueError, match="fitted contains NaN at row 2"):
        metrics.r2_score(Y, np.where(A == 3, np.nan, A))
    with pytest.raises(ValueError, match="Give one for each value"):
        metrics.r2_score(Y, A[:5])
    with pytest.raises(ValueError, match="no rows"):
        metrics.r2_score([], [])
