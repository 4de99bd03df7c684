"""Non-Cartesian trajectories: simulated ones, and the units and forms that users have."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from subnyq._validation import Array, as_finite, check_choice, check_number, check_shape

TRAJECTORY_KINDS = ("radial", "spiral")
TRAJECTORY_UNITS = ("cycles", "radians", "bart")

# In cycles per pixel. Gradient errors take a trajectory slightly past the Nyquist frequency, 0.5.
MAX_FREQUENCY = 0.6
# A trajectory is expected to reach this far, if its unit is to be inferred.
_MIN_EXTENT = 0.35
_READOUT_OVERSAMPLING = 2
_SPIRAL_TURNS = 3
_FIT_SAMPLE_COUNT = 400
_FIELD_OF_VIEW_MARGIN = 1.15


def make_trajectory(kind: str, shape: Sequence[int], acceleration: float) -> Array:
    """Return a radial or spiral trajectory for `NonCartesian`.

    Parameters
    ----------
    kind : {"radial", "spiral"}
        Evenly rotated spokes through the centre, or interleaved Archimedean spirals of 3 turns.
    shape : (height, width)
        The image's shape. With `n = max(shape)`, a readout has two samples per `1 / n` cycles.
    acceleration : float
        At least 1. The Nyquist number of readouts, `pi * n / 2` spokes or `n / 6` interleaves, is
        divided by it.

    Returns
    -------
    ndarray of shape (readouts, samples, 2)
        In cycles per pixel, row frequency first.

    Examples
    --------
    >>> sq.make_trajectory("radial", (64, 64), 4).shape
    (25, 128, 2)
    """
    check_choice("trajectory", kind, TRAJECTORY_KINDS)
    size = max(check_image_shape(shape))
    check_acceleration(acceleration)
    spacing = 1 / (_READOUT_OVERSAMPLING * size)
    if kind == "radial":
        count = max(1, round(np.pi * size / 2 / acceleration))
        readout, rotation = np.arange(-0.5, 0.5 - spacing / 2, spacing), np.pi / count
    else:
        count = max(1, round(size / (2 * _SPIRAL_TURNS) / acceleration))
        radii = np.linspace(0, 0.5, 4096)
        curve = radii * np.exp(4j * np.pi * _SPIRAL_TURNS * radii)
        arc_lengths = np.cumulative_sum(np.abs(np.diff(curve)), include_initial=True)
        readout = np.interp(np.arange(0, arc_lengths[-1], spacing), arc_lengths, curve)
        rotation = 2 * np.pi / count
    return to_frequency_pairs(np.outer(np.exp(1j * rotation * np.arange(count)), readout))


def check_acceleration(acceleration: float) -> None:
    """Raise ValueError unless `acceleration` is a number of at least 1."""
    if check_number("acceleration", acceleration) < 1:
        raise ValueError(f"acceleration must be at least 1 (4 keeps a quarter), got {acceleration}")


def check_image_shape(shape: Sequence[int]) -> tuple[int, ...]:
    """Return `shape` as integers, after checking that it is (height, width)."""
    sizes = check_shape(shape)
    if len(sizes) != 2:
        raise ValueError(f"shape must be (height, width), got {sizes}")
    return sizes


def to_frequency_pairs(trajectory: ArrayLike) -> Array:
    """Return float64 of shape (..., 2). A complex value's real part is the row frequency."""
    values = as_finite("trajectory", trajectory)
    if np.iscomplexobj(values):
        values = np.stack([values.real, values.imag], axis=-1)
    if values.ndim < 2 or values.shape[-1] != 2 or not values.size:
        raise ValueError(
            f"trajectory has shape {values.shape}, expected (..., 2) or complex values"
        )
    return values.astype(np.float64)


def convert_trajectory(
    pairs: Array, shape: tuple[int, ...] | None, unit: str | None
) -> tuple[Array, tuple[int, ...] | None, str]:
    """Convert (..., 2) frequencies to cycles per pixel.

    Without `unit`, the one unit is taken in which the trajectory about reaches the Nyquist
    frequency. Returns the trajectory, the image's shape if it is given or BART's unit determines
    it, and the unit.
    """
    extents = np.abs(pairs).reshape(-1, 2).max(axis=0)
    bart_shape = shape or _compute_bart_shape(extents)
    divisors = {"cycles": 1.0, "radians": 2 * np.pi, "bart": np.array(bart_shape)}
    if unit is None:
        candidates = [
            name
            for name, divisor in divisors.items()
            if _MIN_EXTENT <= np.max(extents / divisor) <= MAX_FREQUENCY
            and (name != "bart" or extents.max() > 2 * np.pi * MAX_FREQUENCY)
        ]
        if len(candidates) != 1:
            raise ValueError(
                f"the trajectory's unit is ambiguous: it reaches {extents.max():.4g}, expected "
                "about 0.5 in cycles per pixel, 3.14 in radians per pixel, or "
                f"{f'{max(shape) / 2:g}' if shape else 'half the image size'} in BART's cycles per "
                "field of view; rescale it, or give --trajectory-unit cycles, radians or bart"
            )
        [unit] = candidates
    check_choice("trajectory unit", unit, TRAJECTORY_UNITS)
    return pairs / divisors[unit], bart_shape if unit == "bart" else shape, unit


def estimate_image_size(samples: Array, trajectory: Array) -> int:
    """Estimate the size, in pixels, of the centred square that contains the object.

    The samples of an object within a square have a sinc covariance. The result is the size that
    makes the densely sampled centre of k-space most likely, with a margin.

    Parameters
    ----------
    samples : ndarray of shape (coils, samples)
    trajectory : ndarray of shape (samples, 2), in cycles per pixel
    """
    nominal_size = len(trajectory) ** 0.5
    # One sample from each third of a nominal grid cell, nearest to the centre first.
    _, indices = np.unique(np.rint(3 * nominal_size * trajectory), axis=0, return_index=True)
    indices = indices[np.argsort(np.hypot(*trajectory[indices].T))[:_FIT_SAMPLE_COUNT]]
    differences = trajectory[indices, None] - trajectory[indices]
    values = samples[:, indices] / np.abs(samples[:, indices]).max()
    noise_ratios = np.geomspace(1e-6, 1e-1, 11)[:, None]

    def compute_cost(size: float) -> float:
        eigenvalues, basis = np.linalg.eigh(np.sinc(size * differences).prod(axis=-1))
        variances = np.maximum(eigenvalues, 0) + noise_ratios
        energies = np.sum(np.abs(values @ basis) ** 2, axis=0)
        return np.min(np.log(np.mean(energies / variances, 1)) + np.mean(np.log(variances), 1))

    size = min(nominal_size * np.geomspace(0.25, 4, 13), key=compute_cost)
    size = min(size * np.geomspace(0.85, 1.18, 6), key=compute_cost)
    return 8 * int(np.ceil(_FIELD_OF_VIEW_MARGIN * size / 8))


def _compute_bart_shape(extents: Array) -> tuple[int, int]:
    """Return the even sizes whose Nyquist frequencies are `extents`; square if those are close."""
    if extents.min() > 0.8 * extents.max():
        extents = np.full(2, extents.max())
    height, width = (max(2, 2 * int(np.ceil(extent - 0.01))) for extent in extents)
    return height, width
