import numpy as np
import pytest

import subnyq as sq


def test_a_large_hole_in_a_ramp_is_filled():
    ramp = np.add.outer(np.arange(64.0), 2 * np.arange(64))
    mask = np.ones(ramp.shape, np.uint8) * 255
    mask[16:48, 16:48] = 0
    op = sq.PixelMask(mask)
    assert np.array_equal(op(ramp), ramp[mask > 0])
    assert np.abs(sq.reconstruct(op(ramp), op).image - ramp).max() < 8


@pytest.mark.parametrize(
    ("mask", "cause"), [(np.zeros((4, 4)), "keeps no pixel"), (np.diag([1, 2, 3, 4]), "zero and")]
)
def test_invalid_mask_is_named(mask, cause):
    with pytest.raises(ValueError, match=cause):
        sq.PixelMask(mask)
