"""Block matching and the group filter against plain NumPy."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numba import njit
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

from subnyq.patches import tiles
from subnyq.patches.quantization import count_words, dequantize_filters, quantize_filters
from subnyq.patches.simd import SIMD_WIDTH, allocate_batches
from subnyq.patches.tiles import Search, split_into_tiles
from subnyq.priors.adaptive import Adaptive
from subnyq.priors.base import IterationContext


def list_groups(video, search, iteration=0):
    """Return (groups, group_size, 3): the frame, row and column of each patch's corner."""
    groups = []
    for tile in split_into_tiles(video, search, iteration):
        indices = tile.corners.transpose(0, 2, 1).reshape(-1, search.group_size)
        corners = np.unravel_index(indices[: tile.group_count], video[tile.area].shape)
        groups.append(np.dstack(corners) + np.array([span.start for span in tile.area]))
    return np.concatenate(groups)


@pytest.mark.parametrize(
    ("shape", "search"),
    [
        ((1, 23, 30), Search((1, 4, 3), 7, 5, 5)),
        ((5, 8, 9), Search((2, 3, 2), 7, 6, 2, frame_radius=1)),
        ((18, 4, 4), Search((1, 2, 2), 5, 4, 1, frame_radius=1)),  # several tiles in time
        ((3, 4, 5), Search((1, 2, 3), 5, 9, 19, frame_radius=2)),  # over 4096 candidates
    ],
)
def test_groups_hold_the_nearest_patches(rng, monkeypatch, shape, search):
    monkeypatch.setattr(tiles, "_MAX_DRIFT", 0)
    video = rng.standard_normal(shape).astype(np.float32)
    patches = sliding_window_view(video, search.patch_shape)
    frames, rows, columns = np.indices(patches.shape[:3])
    window = min(2 * search.frame_radius + 1, len(patches))
    for group in list_groups(video, search, 3):
        frame, row, column = group[0]
        distances = np.square(patches - patches[frame, row, column]).sum((3, 4, 5))
        first = np.clip(frame - search.frame_radius, 0, len(patches) - window)
        is_candidate = np.maximum(abs(rows - row), abs(columns - column)) <= search.radius
        is_candidate &= (first <= frames) & (frames < first + window)
        assert is_candidate[tuple(group.T)].all()
        assert len(set(map(tuple, group))) == search.group_size
        nearest = np.sort(distances[is_candidate])[: search.group_size]
        assert_allclose(np.sort(distances[tuple(group.T)]), nearest, rtol=2e-3)


def test_search_follows_motion_beyond_its_radius(rng):
    texture = rng.standard_normal((3, 36)).astype(np.float32)
    video = np.stack([texture[:, 2 * frame :][:, :26] for frame in range(5)])
    groups = list_groups(video, Search((1, 3, 3), 5, 12, 2, frame_radius=4))
    interior = groups[(groups[:, 0, 2] >= 8) & (groups[:, 0, 2] <= 15)]
    assert len(interior) >= 3
    assert not np.ptp(interior[..., 2] + 2 * interior[..., 0], axis=1).any()


@pytest.mark.parametrize("frame_count", [1, 4])
def test_matching_terminates_on_nan(frame_count):
    video = np.full((frame_count, 6, 6), np.nan, np.float32)
    for tile in split_into_tiles(video, Search((1, 3, 3), 4, 4, 2, frame_radius=2), 0):
        assert tile.corners.shape == (tile.batch_count, 4, SIMD_WIDTH)


def filter_with_svd(video, prior, search, sigma):
    """`Adaptive` without its texture, as its docstring states it, on the groups of iteration 1."""
    residual, overlap_count = np.zeros(video.shape), np.full((*video.shape[:3], 1), 0.01)
    for group in list_groups(video.sum(axis=3), search.fit_to_shape(video.shape), 1):
        areas = [
            tuple(map(slice, corner, corner + search.patch_shape, strict=True)) for corner in group
        ]
        stack = np.array([video[area].ravel() for area in areas], float)
        stack -= stack.mean(axis=0)
        variance = sigma**2 * (1 + np.mean(stack**2) / sigma**2 / 2) ** prior.pooling
        left, singular, right = np.linalg.svd(stack, full_matrices=False)
        sample_count = stack.shape[1] if stack.shape[1] > 80 else len(stack)
        power = singular**2 / sample_count / variance
        patches = left * singular * (1 + prior.tail * power) / (1 + power**2) @ right
        for area, patch in zip(areas, patches, strict=True):
            residual[area] += patch.reshape(video[area].shape)
            overlap_count[area] += 1
    return video - residual / overlap_count


@pytest.mark.parametrize(
    ("shape", "sigma"),
    [
        ((1, 13, 15, 1), 0.7),
        ((1, 13, 15, 1), 0.02),
        ((1, 13, 15, 3), 0.5),
        ((1, 13, 15, 10), 0.5),
        ((4, 6, 7, 1), 0.5),
    ],
)
def test_filter_follows_its_formula(rng, shape, sigma):
    video = rng.standard_normal(shape).astype(np.float32)
    image = video.reshape(-1, *shape[2:])
    prior = Adaptive(fine=(3, 6, 4), reach=4, texture=0)
    denoise = prior.denoiser(IterationContext(image, sigma, 1, steps=2, frame_count=shape[0]))
    search = Search((min(2, shape[0]), 3, 3), 6, 4, 4, prior.frame_radius)
    expected = filter_with_svd(video, prior, search, sigma).reshape(image.shape)
    assert_allclose(denoise(image), expected, atol=1e-3)
    assert_allclose(denoise(2 * image), 2 * expected, atol=2e-3)  # the fit is reused


def quantize_lanes(values):
    """Round to 31 steps on either side of zero, scaled to each lane's peak."""
    step = np.maximum(np.abs(values).max(axis=0), 1e-10) / 31
    return np.rint(values / step) * step


@njit
def quantize_and_restore(matrix, size, words):
    quantize_filters(matrix, size, words)
    matrix[...] = np.nan
    dequantize_filters(words, size, matrix)


@pytest.mark.parametrize("size", [4, 8])
def test_diagonal_is_quantized_separately(rng, size):
    diagonal = np.equal(*np.tril_indices(size))
    matrix, words = allocate_batches(diagonal.size), allocate_batches(count_words(diagonal.size))
    retained = rng.standard_normal(matrix.shape) * np.linspace(0, 0.2, SIMD_WIDTH)
    retained[diagonal] *= 4
    matrix[...] = retained + diagonal[:, None]
    quantize_and_restore(matrix, size, words)
    assert_allclose(matrix[diagonal], 1 + quantize_lanes(retained[diagonal]), atol=1e-6)
    assert_allclose(matrix[~diagonal], quantize_lanes(retained[~diagonal]), atol=1e-6)


@pytest.mark.parametrize(
    "environment",
    [{"NUMBA_DISABLE_JIT": "1"}, {"NUMBA_CPU_NAME": "generic"}],
    ids=["interpreted, with indices checked", "generic processor"],
)
def test_other_targets(environment):
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "not other_targets"]
    process = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout
