"""Coil sensitivities from non-Cartesian samples, which need no fully sampled centre.

A low-resolution image and smooth maps are fitted together to the central samples, by regularised
Gauss-Newton steps (NLINV: Uecker et al., Magn. Reson. Med. 60(3), 2008). Unlike in the paper, the
maps are a Fourier series whose period exceeds the field of view, so opposite edges are independent.
"""

from collections.abc import Callable

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from subnyq._validation import Array
from subnyq.operators.mri.fft import get_offsets
from subnyq.operators.mri.nufft import ToeplitzNormal, apply_adjoint_nufft, estimate_sample_areas
from subnyq.operators.mri.virtual_coils import VirtualCoils

# Samples within this many cycles per field of view are used, on a grid of this size.
_CALIBRATION_RADIUS = 18
_GRID_SIZE = 40
# The maps' frequencies in cycles per field of view, and the Sobolev weights on them.
_FREQUENCIES = np.arange(-8, 9) / 1.5
_SMOOTHNESS = np.float32((1 + np.add.outer(_FREQUENCIES**2, _FREQUENCIES**2) / 36) ** -8 / 1.5)
_DATA_NORM = 150.0
_NEWTON_STEPS = 10
_PENALTY_DECAY = 2.5
_MAX_CG_ITERATIONS = 15
_CG_TOLERANCE = 0.05
# The standard deviation, in grid cells, of the blur that defines the image's smooth phase.
_PHASE_BLUR = 1.5


def estimate_maps(
    samples: Array, trajectory: Array, shape: tuple[int, ...], noise_covariance: Array | None
) -> Array:
    """Estimate coil maps that carry the image's smooth phase, with a root sum of squares of 1.

    Parameters
    ----------
    samples : ndarray of shape (coils, samples)
    trajectory : ndarray of shape (samples, 2), in cycles per pixel
    shape : (height, width)
    noise_covariance : ndarray of shape (coils, coils), or None

    Returns
    -------
    ndarray of shape (coils, height, width)
    """
    is_central = np.hypot(*(trajectory * shape).T) <= _CALIBRATION_RADIUS
    samples, trajectory = samples[:, is_central], trajectory[is_central] * shape / _GRID_SIZE
    if not samples.any():
        raise ValueError(
            f"coil maps need nonzero samples within {_CALIBRATION_RADIUS} cycles per field of view "
            "of zero frequency; without them, give the maps with --maps or coils="
        )
    grid = (_GRID_SIZE, _GRID_SIZE)
    areas, samples = estimate_sample_areas(trajectory, grid), samples / np.abs(samples).max()
    virtual_coils = VirtualCoils.fit(samples * np.sqrt(areas), noise_covariance)
    samples = virtual_coils.compress(samples).astype(np.complex64)
    samples *= areas * (_DATA_NORM / np.linalg.norm(samples * np.sqrt(areas)))
    gridded = apply_adjoint_nufft(samples, trajectory, grid)
    normal = ToeplitzNormal(trajectory, areas, grid)
    parameters = np.zeros(_GRID_SIZE**2 + len(samples) * _SMOOTHNESS.size, np.complex64)
    parameters[: _GRID_SIZE**2] = 1
    for step in range(_NEWTON_STEPS):
        parameters += _compute_newton_update(parameters, gridded, normal, step)

    image, coefficients = _split_parameters(parameters)
    image = image * np.linalg.norm(_evaluate_maps(coefficients, _BASIS, _BASIS), axis=0)
    row_blur, column_blur = (_make_blur_matrix(size) for size in shape)
    phase = np.exp(1j * np.angle(row_blur @ image @ column_blur.T))
    maps = _evaluate_maps(virtual_coils.expand(coefficients), *map(_make_basis, shape))
    maps *= phase / np.maximum(np.linalg.norm(maps, axis=0), 1e-20)
    return maps


def _compute_newton_update(
    parameters: Array, gridded: Array, normal: ToeplitzNormal, step: int
) -> Array:
    image, coefficients = _split_parameters(parameters)
    maps, penalty = _evaluate_maps(coefficients, _BASIS, _BASIS), _PENALTY_DECAY**-step

    def apply_jacobian_adjoint(coil_images: Array) -> Array:
        image_part = np.sum(maps.conj() * coil_images, axis=0)
        map_part = _BASIS.conj().T @ (image.conj() * coil_images) @ _BASIS.conj() * _SMOOTHNESS
        return np.concatenate([image_part.ravel(), map_part.ravel()])

    def apply_hessian(direction: Array) -> Array:
        image_change, coefficient_change = _split_parameters(direction)
        change = image_change * maps + image * _evaluate_maps(coefficient_change, _BASIS, _BASIS)
        return apply_jacobian_adjoint(normal(change)) + penalty * direction

    gradient = apply_jacobian_adjoint(gridded - normal(image * maps))
    # In the first step the maps are zero, and the penalty alone would set the image to zero too.
    return _solve_cg(apply_hessian, gradient - penalty * parameters if step else gradient)


def _solve_cg(apply_matrix: Callable[[Array], Array], target: Array) -> Array:
    matrix = LinearOperator((target.size, target.size), apply_matrix, dtype=target.dtype)
    return cg(matrix, target, rtol=_CG_TOLERANCE, maxiter=_MAX_CG_ITERATIONS)[0]


def _split_parameters(parameters: Array) -> tuple[Array, Array]:
    image, coefficients = parameters[: _GRID_SIZE**2], parameters[_GRID_SIZE**2 :]
    return image.reshape(_GRID_SIZE, -1), coefficients.reshape(-1, *_SMOOTHNESS.shape)


def _evaluate_maps(coefficients: Array, row_basis: Array, column_basis: Array) -> Array:
    return row_basis @ (coefficients * _SMOOTHNESS) @ column_basis.T


def _make_basis(size: int) -> Array:
    phases = 2 * np.pi * np.outer(get_offsets(size) / size, _FREQUENCIES)
    return (np.exp(1j * phases) / _GRID_SIZE**0.5).astype(np.complex64)


def _make_blur_matrix(size: int) -> Array:
    """Return the Gaussian interpolation from the grid to `size` pixels."""
    distances = np.subtract.outer(get_offsets(size) * _GRID_SIZE / size, get_offsets(_GRID_SIZE))
    return np.exp(-0.5 * np.minimum((distances / _PHASE_BLUR) ** 2, 60)).astype(np.complex64)


_BASIS = _make_basis(_GRID_SIZE)
