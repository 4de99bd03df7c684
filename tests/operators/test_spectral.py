from math import prod

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import fft

import subnyq as sq
from subnyq.operators.truncated_dct import TruncatedDCT

SIZES = st.integers(1, 40)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(SIZES, SIZES, st.sampled_from([(), (1,), (3,), (31,)]), st.floats(0.001, 1))
def test_any_size_and_rate_gives_orthonormal_rows(height, width, channels, rate):
    shape = (height, width, *channels)
    op = sq.Spectral(shape, rate)
    y = np.random.default_rng(0).standard_normal(max(1, round(rate * prod(shape))))
    assert_allclose(op(op.adjoint(y)), y, atol=1e-9)


def test_first_measurements_are_the_lowest_frequencies(grey):
    spectrum = fft.dctn(grey, norm="ortho")
    assert_allclose(sq.Spectral(grey.shape, 0.1)(grey)[:4], spectrum[:2, :2].ravel())


@pytest.mark.parametrize(("shape", "corner"), [((12, 9, 3), (5, 4)), ((3, 256, 1), (2, 230))])
def test_truncated_dct_is_a_corner_of_the_dct(rng, shape, corner):
    image = rng.random(shape)
    spectrum = fft.dctn(image, norm="ortho").transpose(2, 0, 1)
    actual = TruncatedDCT(shape, *corner).forward(image)
    assert_allclose(actual, spectrum[:, : corner[0], : corner[1]], atol=1e-10)


def test_seed_changes_only_the_scrambled_measurements(grey):
    first, second = (sq.Spectral(grey.shape, 0.2, seed=seed) for seed in (0, 1))
    is_equal = first(grey) == second(grey)
    assert is_equal[: first.design.direct].all()
    assert not is_equal[first.design.direct :].any()
