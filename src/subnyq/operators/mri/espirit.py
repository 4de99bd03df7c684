"""Coil sensitivities from the fully sampled centre of Cartesian k-space.

This is ESPIRiT (Uecker et al., Magn. Reson. Med. 71(3), 2014): at each pixel the maps are the
eigenvectors, of eigenvalue near 1, of a matrix made from the centre's dominant patches. It departs
from the paper in three ways. The maps are computed on a coarse grid, because they are smooth. They
carry the image's smooth phase. And the first set is never cropped, so no anatomy is lost.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, linalg

from subnyq._runtime.threads import parallel_map
from subnyq._validation import Array
from subnyq.operators.mri.fft import get_central_slice, get_offsets
from subnyq.operators.mri.virtual_coils import VirtualCoils

_MIN_REGION_SIZE, _MAX_REGION_SIZE = 6, 32
_KERNEL_SIZE = 6
_GRID_SIZE = 64
# Singular values of the patches below this fraction of the largest are treated as noise.
_THRESHOLD = 0.02
# A second set of maps fades in between these eigenvalues, if this fraction of the pixels needs it.
_FADE_RANGE = (0.8, 0.95)
_MIN_FOLDED_FRACTION = 0.005


def estimate_maps(
    kspace: Array, noise_covariance: Array | None, noise_level: float
) -> tuple[Array, Array | None]:
    """Estimate maps from k-space of shape (coils, height, width), zero where not sampled.

    Returns maps whose root sum of squares is 1, and a second set if anatomy wraps around.
    """
    shape = kspace.shape[1:]
    if (region := find_calibration_region(kspace.any(axis=0))) is None:
        raise ValueError(
            f"coil maps need a fully sampled centre of at least {_MIN_REGION_SIZE}×"
            f"{_MIN_REGION_SIZE} in k-space; without one, give the maps with --maps or "
            "Fourier(mask, coils=maps)"
        )
    scale = np.abs(kspace[:, *region]).max()
    center = kspace[:, *region] / scale
    virtual_coils = VirtualCoils.fit(center, noise_covariance)
    center = virtual_coils.compress(center).astype(np.complex64)
    grid = [min(size, _GRID_SIZE) for size in shape]
    kernels = _find_kernels(center, noise_level / scale)
    eigenvalue, first, second = _decompose(_compute_pixel_matrices(kernels, grid))
    fade = np.clip((eigenvalue - _FADE_RANGE[0]) / (_FADE_RANGE[1] - _FADE_RANGE[0]), 0, 1)
    is_folded = np.mean(fade == 1) > _MIN_FOLDED_FRACTION

    # Eigenvectors have arbitrary phases, and mix where both eigenvalues are near 1. Projecting the
    # blurred coil images on them selects a smooth combination.
    blurred = _compute_blurred_images(center, grid)
    first_weight, second_weight = _dot(first, blurred), _dot(second, blurred) * fade * is_folded
    main = _normalize(first_weight * first + second_weight * second)
    maps = _normalize(virtual_coils.expand(_resize(main, shape)), axis=0)
    if not is_folded:
        return maps, None
    other = _normalize(first_weight.conj() * second - second_weight.conj() * first)
    reference = linalg.svd((other * fade).reshape(-1, len(center)), full_matrices=False)[2][0]
    other *= np.exp(1j * np.angle(_dot(other, reference)))
    # Orthogonal to the first set in the physical coils, so that magnitudes add in quadrature.
    main, other = (_normalize(vectors @ virtual_coils.inverse.T) for vectors in (main, other))
    folded = _resize(_normalize(other - _dot(main, other) * main) * fade, shape)
    return maps, folded - _dot(maps, folded, axis=0) * maps


def find_calibration_region(mask: Array) -> tuple[slice, slice] | None:
    """Return the fully sampled rectangle about the centre with the most patches, if any."""
    height, width = mask.shape
    regions = (
        (get_central_slice(height, row_count), get_central_slice(width, column_count))
        for row_count in range(_MIN_REGION_SIZE, min(height, _MAX_REGION_SIZE) + 1)
        for column_count in range(_MIN_REGION_SIZE, min(width, _MAX_REGION_SIZE) + 1)
    )

    def count_patches(region: tuple[slice, slice]) -> int:
        row_count, column_count = mask[region].shape
        return (row_count - _KERNEL_SIZE + 1) * (column_count - _KERNEL_SIZE + 1)

    return max(
        (region for region in regions if mask[region].all()), key=count_patches, default=None
    )


def _find_kernels(center: Array, noise_level: float) -> Array:
    """Return an orthonormal basis of the centre's patches, as (count, coils, rows, columns)."""
    shape = (len(center), *(min(_KERNEL_SIZE, size // 2) for size in center.shape[1:]))
    patches = sliding_window_view(center, shape).reshape(-1, np.prod(shape))
    gram = patches.T @ patches.conj()
    energies, basis = linalg.eigh(gram, check_finite=False)
    # The largest eigenvalue of white noise alone, by the Marchenko-Pastur law with a margin.
    noise_energy = 2.5 * (noise_level * np.sqrt(patches.shape).sum()) ** 2
    # One image alone fills as many dimensions as a patch has pixels.
    noise_energy = min(noise_energy, energies[-1 - shape[1] * shape[2]])
    return basis[:, energies > max(_THRESHOLD**2 * energies[-1], noise_energy)].T.reshape(
        -1, *shape
    )


def _compute_pixel_matrices(kernels: Array, grid: list[int]) -> Array:
    """Return the mean of the patch projections, as a coils × coils matrix at each grid point."""
    shape = kernels.shape[2:]
    spectra = fft.fft2(kernels, [2 * size - 1 for size in shape]).transpose(2, 3, 1, 0)
    lags = fft.ifft2(spectra @ spectra.conj().swapaxes(2, 3), axes=(0, 1))
    return _evaluate_series(fft.fftshift(lags, (0, 1)), grid) / (shape[0] * shape[1])


def _decompose(matrices: Array) -> tuple[Array, Array, Array]:
    """Return each matrix's second largest eigenvalue, and its two leading eigenvectors."""
    rows = parallel_map(np.linalg.eigh, list(matrices))
    values, vectors = (np.stack(parts) for parts in zip(*rows, strict=True))
    return values[..., -2:-1], vectors[..., -1], vectors[..., -2]


def _compute_blurred_images(center: Array, grid: list[int]) -> Array:
    """Return the coil images of the centre under a triangular window, which does not ring."""
    triangles = (1 - np.abs(get_offsets(size)) / ((size + 1) // 2) for size in center.shape[1:])
    return _evaluate_series((center * np.outer(*triangles)).transpose(1, 2, 0), grid)


def _evaluate_series(coefficients: Array, grid: list[int]) -> Array:
    """Evaluate a centred Fourier series over the first two axes, across the field of view."""
    values = coefficients.astype(np.complex64)
    for axis, size in enumerate(grid):
        phases = 2 * np.pi * np.outer(get_offsets(size) / size, get_offsets(values.shape[axis]))
        basis = np.exp(1j * phases).astype(np.complex64)
        values = np.moveaxis(np.tensordot(basis, values, (1, axis)), 0, axis)
    return values


def _resize(maps: Array, shape: tuple[int, ...]) -> Array:
    """Interpolate (rows, columns, coils) linearly and periodically, to (coils, *shape)."""
    maps = np.ascontiguousarray(maps.transpose(2, 0, 1), np.complex64)
    for axis in (2, 1):
        old_size, size = maps.shape[axis], shape[axis - 1]
        lower, fractions = np.divmod(get_offsets(size) * old_size / size + old_size // 2, 1)
        below, above = (maps.take(lower.astype(int) + k, axis, mode="wrap") for k in (0, 1))
        maps = below + (above - below) * fractions.astype(np.float32).reshape(-1, *[1] * (2 - axis))
    return maps


def _dot(first: Array, second: Array, axis: int = -1) -> Array:
    return np.sum(first.conj() * second, axis=axis, keepdims=True)


def _normalize(vectors: Array, axis: int = -1) -> Array:
    return vectors * (1 / np.maximum(np.linalg.norm(vectors, axis=axis, keepdims=True), 1e-20))
