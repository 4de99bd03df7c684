import numpy as np
import pytest

import subnyq as sq
from subnyq.operators.mri.sampling_masks import MASKS


@pytest.mark.parametrize("shape", [(64, 64), (45, 91), (120, 33)])
@pytest.mark.parametrize("acceleration", [1, 1.3, 4, 9.5])
@pytest.mark.parametrize("kind", MASKS)
def test_sample_count_matches_the_acceleration(kind, acceleration, shape):
    mask = sq.make_mask(kind, shape, acceleration)
    unit = shape[0] if kind == "cartesian" else 1
    assert mask.sum() == unit * round(mask.size / unit / acceleration)
    assert mask[shape[0] // 2, shape[1] // 2]


@pytest.mark.parametrize("kind", MASKS)
def test_sampling_density_decreases_outwards(kind):
    density = sq.make_mask(kind, (128, 128), 4)[32:96].mean(axis=0)
    assert density[48:80].mean() > 2 * np.delete(density, np.s_[32:96]).mean() > 0


def test_cartesian_masks_keep_whole_columns():
    mask = sq.make_mask("cartesian", (20, 64), 4)
    assert (mask == mask[0]).all()


@pytest.mark.parametrize("kind", ["cartesian", "variable-density"])
def test_the_seed_fixes_the_mask(kind):
    first, repeated, other = (sq.make_mask(kind, (64, 64), 4, seed=seed) for seed in (1, 1, 2))
    assert (first == repeated).all()
    assert (first != other).any()


def test_a_rate_given_as_the_acceleration_is_explained():
    with pytest.raises(ValueError, match="4 keeps a quarter"):
        sq.make_mask("radial", (8, 8), 0.25)
