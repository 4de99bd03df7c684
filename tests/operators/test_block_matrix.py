import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse.linalg import aslinearoperator

import subnyq as sq


@pytest.mark.parametrize("kind", [np.asarray, aslinearoperator])
@pytest.mark.parametrize("order", ["C", "F"])
def test_each_block_of_the_padded_image_is_measured(rng, order, kind):
    matrix, image = rng.standard_normal((5, 16)), rng.standard_normal((7, 10))
    padded = np.pad(image, [(0, 1), (0, 2)])
    corners = [(top, left) for top in (0, 4) for left in (0, 4, 8)]
    if order == "F":
        corners.sort(key=lambda corner: corner[::-1])
    expected = [matrix @ padded[i : i + 4, j : j + 4].ravel(order) for i, j in corners]
    assert_allclose(sq.BlockMatrix(image.shape, kind(matrix), order=order)(image), expected)


def test_binary_patterns_leave_no_block_edges_and_no_dark_border(rng, grey):
    image = grey[:60, :58]
    op = sq.BlockMatrix(image.shape, rng.random((77, 256)) < 0.5)
    error = sq.reconstruct(op(image), op, effort="fast").image - image
    assert error.std() < 0.25 * image.std()
    steps = np.abs(np.diff(error, axis=1)).mean(axis=0)
    assert steps[15::16].mean() < 1.3 * steps.mean()
    assert abs(error[-1].mean()) + abs(error[:, -1].mean()) < 3


@pytest.mark.parametrize(
    ("matrix", "message"),
    [(np.ones((4, 15)), "not the pixel count of a square"), (np.full((4, 16), 1j), "must be real")],
)
def test_bad_matrices_are_rejected(matrix, message):
    with pytest.raises(ValueError, match=message):
        sq.BlockMatrix((8, 8), matrix)
