"""The simulated coils, motion and noise of benchmarks/mri.py."""

import numpy as np
from scipy import ndimage


def make_coordinates(shape):
    return np.mgrid[-1 : 1 : shape[0] * 1j, -1 : 1 : shape[1] * 1j]


def make_phase(shape):
    rows, columns = make_coordinates(shape)
    return np.exp(1j * (1.5 * rows + columns**2))


def make_coil_maps(count, shape, *, radius=1.5):
    """Return surface coils on a ring, with a root sum of squares of 1."""
    rows, columns = make_coordinates(shape)
    positions = radius * np.exp(2j * np.pi * (np.arange(count) + 0.5) / count)
    offsets = columns + 1j * rows - positions[:, None, None]
    maps = np.exp(-1j * np.angle(offsets)) / (np.abs(offsets) ** 2 + 0.15)
    return np.complex64(maps / np.linalg.norm(maps, axis=0))


def add_noise(y, level):
    """Add white noise whose real and imaginary parts have the standard deviation `level`."""
    return np.complex64(y + np.random.default_rng(0).normal(0, level, (*y.shape, 2)) @ [1, 1j])


def make_cine(image, frame_count, *, contraction=0.25, radius=0.35):
    """Return one cycle in which the middle of `image` contracts, like a heart in a still chest."""
    coordinates = make_coordinates(image.shape)
    displacement = contraction * coordinates * np.exp(-np.sum(coordinates**2, 0) / (2 * radius**2))
    scale = (np.array(image.shape)[:, None, None] - 1) / 2
    amplitudes = np.sin(np.pi * np.arange(frame_count) / frame_count) ** 2
    sources = ((coordinates + amplitude * displacement + 1) * scale for amplitude in amplitudes)
    return np.stack([ndimage.map_coordinates(image, source, mode="nearest") for source in sources])


def make_cine_masks(shape, acceleration):
    """Return, for each frame, the 4 central columns and others at random, thinning outwards."""
    frame_count, _, width = shape
    offsets = np.arange(width) - width // 2
    keys = np.random.default_rng(0).exponential(size=(frame_count, width))
    keys *= (np.abs(offsets) / width + 0.06) ** 1.5 * ((offsets < -2) | (offsets > 1))
    columns = keys.argsort().argsort() < round(width / acceleration)
    return np.broadcast_to(columns[:, None], shape)
