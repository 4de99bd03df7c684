import pytest
from numpy.testing import assert_allclose
from scipy import linalg

from subnyq.operators.walsh import walsh_transform


@pytest.mark.parametrize("shape", [(1, 1), (2, 16), (512, 512), (512, 1024), (2048, 1024)])
def test_transform_is_the_product_with_sylvesters_matrix(rng, shape):
    signal = rng.standard_normal(shape)
    expected = linalg.hadamard(shape[0], float) @ signal @ linalg.hadamard(shape[1], float)
    assert_allclose(walsh_transform(signal.flatten()), expected.ravel(), atol=1e-8)
