from itertools import product

import numpy as np
from numpy.testing import assert_allclose

from subnyq.operators.block_dct import make_block_dct


def test_matrix_matches_equation_7():
    size, channels = 4, 3
    expected = np.zeros((size, size, channels) * 2)
    for k1, k2, n1, n2, channel in product(*4 * [range(size)], range(channels)):
        alphas = np.prod([0.5**0.5 if k == 0 else 1 for k in (k1, k2)])
        cosines = [np.cos((2 * n + 1) * np.pi * k / (2 * size)) for n, k in ((n1, k1), (n2, k2))]
        expected[k1, k2, channel, n1, n2, channel] = 2 / size * alphas * np.prod(cosines)
    assert_allclose(make_block_dct(size, channels), expected.reshape(48, 48), atol=1e-12)
