import numpy as np
import pytest
from scipy import stats

from subnyq.operators.random_stream import RandomStream


def test_samples_follow_their_distributions():
    stream = RandomStream(3)
    assert stats.kstest(stream.uniform(20000), "uniform").pvalue > 0.01
    assert stats.kstest(stream.normal(20000), "norm").pvalue > 0.01
    signs = stream.signs(20000)
    assert set(signs) == {-1, 1}
    assert signs.mean() == pytest.approx(0, abs=0.03)


def test_permutation_is_complete_and_uncorrelated():
    order = RandomStream(0).permutation(5000)
    assert sorted(order) == list(range(5000))
    assert abs(np.corrcoef(order, np.arange(5000))[0, 1]) < 0.05
