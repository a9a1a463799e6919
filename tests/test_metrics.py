import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import f1_score

from gefl import metrics


@given(st.integers(0, 1000))
def test_f1_and_the_t_test_match_peers(seed):
    random = np.random.default_rng(seed)
    truth, predicted = random.integers(4, size=(2, 12))
    theirs = f1_score(truth, predicted, labels=np.unique(truth), average="macro")
    assert metrics.macro_f1(truth, predicted) == pytest.approx(theirs)
    _, _, f1 = metrics.binary_scores(truth == 0, predicted == 0)
    assert f1 == pytest.approx(f1_score(truth == 0, predicted == 0, zero_division=0))
    a, b = random.normal([[1], [0]], size=(2, 10))
    assert metrics.significantly_better(a, b) == (
        stats.ttest_rel(a, b).pvalue < 0.05 and a.mean() > b.mean()
    )


def test_break_even_and_calibration_by_hand():
    assert metrics.break_even(np.array([True, False, True, False]), np.array([4, 3, 2, 1])) == 0.5
    assert metrics.calibration_error(
        np.array([1, 1, 0.55, 0.55]), np.array([1, 0, 1, 1])
    ) == pytest.approx(0.475)
