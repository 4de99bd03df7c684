"""The non-uniform Fourier transform, through FINUFFT, and its normal operator.

A trajectory here has shape (samples, 2), in cycles per pixel. The scale and the centre of the
image are those of the centred orthonormal FFT.
"""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
from scipy import fft

from subnyq._errors import format_error
from subnyq._runtime.threads import parallel_map
from subnyq._validation import Array

_BATCH_SIZE = 4
_DENSITY_ITERATIONS = 2


def apply_nufft(images: Array, trajectory: Array) -> Array:
    """Transform complex (count, height, width) images to (count, samples), in their precision."""
    shape = images.shape[1:]
    return _transform_batches(lambda plan, batch: plan.execute(batch), images, trajectory, shape)


def apply_adjoint_nufft(samples: Array, trajectory: Array, shape: tuple[int, ...]) -> Array:
    """Apply the adjoint of `apply_nufft` to complex samples of shape (count, samples)."""
    return _transform_batches(
        lambda plan, batch: plan.execute_adjoint(batch), samples, trajectory, shape
    )


def estimate_sample_areas(trajectory: Array, shape: tuple[int, ...]) -> Array:
    """Estimate the area of k-space that each sample covers, in cells of the Cartesian grid.

    This is the iteration of Pipe and Menon (Magn. Reson. Med. 41(1), 1999) with a sinc^2 kernel,
    for which a sample that has no neighbour within one cell has an area of about 1.
    """
    plan = _make_plan(trajectory, tuple(2 * size for size in shape), tolerance=1e-4)
    triangles = (1 - np.abs(np.arange(-size, size, dtype=np.float32)) / size for size in shape)
    window = np.outer(*triangles) / prod(shape)
    areas = np.ones(len(trajectory), np.complex64)
    for _ in range(_DENSITY_ITERATIONS):
        areas /= np.abs(plan.execute(plan.execute_adjoint(areas) * window))
    return areas.real.copy()


class ToeplitzNormal:
    """`adjoint(weights * forward(image))`, as a convolution on a grid of twice the size.

    Its cost does not depend on the number of samples. See Fessler et al., IEEE Trans. Signal
    Process. 53(9), 2005.
    """

    def __init__(self, trajectory: Array, weights: Array, shape: tuple[int, ...]) -> None:
        grid = tuple(fft.next_fast_len(2 * size) for size in shape)
        psf = _make_plan(trajectory, grid, tolerance=2e-5).execute_adjoint(np.complex64(weights))
        self._spectrum = fft.fft2(fft.ifftshift(psf)).real / prod(shape)

    def __call__(self, images: Array) -> Array:
        """Apply the operator over the last two axes of complex64 `images`."""
        (height, width), (grid_height, grid_width) = images.shape[-2:], self._spectrum.shape
        # One axis at a time, so that rows of padding are never transformed.
        spectrum = fft.fft(fft.fft(images, grid_height, axis=-2), grid_width)
        spectrum *= self._spectrum
        columns = fft.ifft(spectrum, overwrite_x=True)[..., :width]
        return fft.ifft(columns, axis=-2, overwrite_x=True)[..., :height, :]


def _transform_batches(
    execute: Callable[[Any, Array], Array], values: Array, trajectory: Array, shape: tuple[int, ...]
) -> Array:
    tolerance = 4e-6 if values.dtype == np.complex64 else 1e-10

    def transform_batch(start: int) -> Array:
        batch = np.ascontiguousarray(values[start : start + _BATCH_SIZE])
        return execute(_make_plan(trajectory, shape, tolerance, batch.dtype, len(batch)), batch)

    result = np.concatenate(parallel_map(transform_batch, range(0, len(values), _BATCH_SIZE)))
    result *= prod(shape) ** -0.5
    return result


def _make_plan(
    trajectory: Array,
    shape: tuple[int, ...],
    tolerance: float,
    dtype: Any = np.complex64,
    count: int = 1,
) -> Any:
    """Return a plan with one thread, whose sums therefore have a fixed order."""
    try:
        import finufft
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(format_error(error), name=error.name) from None

    plan = finufft.Plan(
        2, shape, count, tolerance, dtype=dtype, nthreads=1, allow_tol_too_small=1, showwarn=0
    )
    plan.setpts(*np.ascontiguousarray(2 * np.pi * trajectory.T, np.finfo(dtype).dtype))
    return plan
