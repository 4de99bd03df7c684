import numpy as np
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from subnyq.nn.layers import Convolution, from_blocks, gather_neighborhoods, to_blocks


def test_blocks_run_as_row_column_channel(rng):
    image = torch.tensor(rng.random((2, 8, 12, 3)))
    blocks = to_blocks(image, 4)
    assert_array_equal(blocks[1, 1, 2], image[1, 4:8, 8:12].ravel())
    assert_array_equal(from_blocks(blocks, 4), image)


def test_neighbourhoods_repeat_the_border(rng):
    grid = rng.random((3, 4, 2))
    padded = np.pad(grid, ((1, 1), (1, 1), (0, 0)), "edge")
    actual = gather_neighborhoods(torch.tensor(grid[None]))[0]
    for i, j in np.ndindex(3, 4):
        assert_array_equal(actual[i, j], padded[i : i + 3, j : j + 3].ravel())


@torch.no_grad()
def test_convolution_takes_channels_last(rng):
    layer, image = Convolution(2, 1), rng.random((5, 7, 2), np.float32)
    kernels = layer.weight[0].numpy()
    expected = sum(ndimage.correlate(image[..., c], kernels[c], mode="constant") for c in range(2))
    assert_allclose(layer(torch.tensor(image[None]))[0, ..., 0], expected, atol=1e-6)
