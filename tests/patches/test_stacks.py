"""Algebra on stacks against NumPy's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from subnyq.patches import stacks
from subnyq.patches.simd import SIMD_WIDTH
from subnyq.patches.tiles import Search, split_into_tiles

SHAPES = [(1, 1), (1, 6), (6, 1), (5, 7), (8, 8), (36, 32)]


def make_stack(rng, rows, columns, batches=2):
    return rng.standard_normal((batches, SIMD_WIDTH, rows, columns), np.float32)


@pytest.mark.parametrize("shape", SHAPES)
def test_products_in_any_memory_layout(shape, rng):
    a, b = make_stack(rng, *shape), make_stack(rng, shape[1], 3)
    ab = stacks.product(a, b)
    assert_allclose(ab, a @ b, atol=1e-4)
    assert_allclose(stacks.product(ab.mT, ab), ab.mT @ ab, rtol=1e-4, atol=1e-3)
    assert_allclose(stacks.gram(a), a @ a.mT, atol=1e-4)
    assert_allclose(stacks.gram(a.mT), a.mT @ a, atol=1e-4)


@pytest.mark.parametrize("shape", SHAPES)
def test_decompose_is_the_thin_svd(shape, rng):
    x = make_stack(rng, *shape)
    atoms, codes, singular = stacks.decompose(x)
    expected = np.linalg.svd(x, compute_uv=False)[..., ::-1]
    assert_allclose(np.sort(singular[..., 0]), expected, atol=1e-3)
    assert_allclose(np.sort(stacks.singular_values(x)[..., 0]), expected, atol=2e-3)
    assert_allclose(atoms @ codes, x, atol=1e-4)
    assert np.abs(atoms.mT @ atoms - np.eye(min(shape))).max() < 5e-3


@pytest.mark.parametrize("shape", [(6, 9), (9, 6)])
def test_singular_values_scale_the_codes_of_rank_deficient_matrices(shape, rng):
    x = make_stack(rng, shape[0], 1) @ make_stack(rng, 1, shape[1])
    atoms, codes, singular = stacks.decompose(x)
    assert np.linalg.norm(atoms, axis=2).max() < 1.001
    assert np.linalg.norm(codes / singular, axis=3).max() < 1.001


def test_matrices_are_selected_or_broadcast_across_lanes(rng):
    table, x = rng.standard_normal((5, 3, 4), np.float32), make_stack(rng, 4, 2)
    labels = rng.integers(5, size=(2, SIMD_WIDTH))
    assert_array_equal(stacks.select_matrices(table, labels), table[labels])
    assert_allclose(stacks.product(stacks.broadcast_matrix(table[0]), x), table[0] @ x, atol=1e-5)


def test_invalid_shapes_are_rejected(rng):
    with pytest.raises(ValueError, match="cannot multiply"):
        stacks.product(make_stack(rng, 3, 4), make_stack(rng, 3, 4))
    with pytest.raises(ValueError, match="cannot multiply"):
        stacks.product(make_stack(rng, 3, 3, batches=2), make_stack(rng, 3, 3, batches=3))
    with pytest.raises(ValueError, match="a stack has shape"):
        stacks.gram(np.zeros((1, 3, 4, 4)))


def test_gather_takes_patches_and_scatter_is_its_adjoint(rng):
    image = rng.standard_normal((13, 11, 3), np.float32)
    [tile] = split_into_tiles(image[None, ..., 0], Search((1, 3, 4), 5, 4, 3), 0)
    flat, starts, footprint = (
        tile.flatten(tile.view_area(image)),
        tile.get_starts(3),
        tile.get_footprint(3),
    )
    groups = stacks.gather_stack(flat, starts, footprint)
    assert_array_equal(groups[0, 0, :, 0], image[:3, :4].ravel())
    other, scattered = rng.standard_normal(groups.shape, np.float32), tile.allocate_flat(3)
    stacks.scatter_stack(other, starts, footprint, scattered)
    assert flat @ scattered == pytest.approx(np.sum(groups * other), abs=1e-3)
