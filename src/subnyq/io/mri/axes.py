"""The meaning of the axes of a k-space array, from options, the format and the data."""

import logging
from collections.abc import Iterator, Sequence
from itertools import permutations
from math import prod

import numpy as np
from numpy.polynomial.legendre import legvander2d

from subnyq._validation import Array
from subnyq.io import bart
from subnyq.operators.mri.centering import find_dc_offsets, find_samples
from subnyq.operators.mri.espirit import find_calibration_region
from subnyq.operators.mri.fft import average_frames, to_image

_logger = logging.getLogger(__name__)

type AxisGroups = dict[int, list[int]]
"""For each of BART's axes that is in use, the axes of the file's array that are merged into it."""

AXIS_OPTIONS = {
    bart.COIL_AXIS: "--coil-axis",
    bart.SLICE_AXIS: "--slice-axis",
    bart.TIME_AXIS: "--time-axis",
}

_SHADING_DEGREE = 4
_MIN_VARIATION = 0.003
# Coils are below 0.07, even in noisy or folded scans. Different slices are usually above 0.3.
_MAX_COIL_RESIDUAL = 0.08
# Unnamed axes differ from the image's by being at most this fraction of their length.
_MAX_STACK_LENGTH_RATIO = 0.5


def resolve_axis_options(shape: tuple[int, ...], options: dict[int, int | None]) -> AxisGroups:
    """Return the groups that the user named. `options` maps a BART axis to a file axis or None."""
    groups: AxisGroups = {}
    for role, axis in options.items():
        if axis is None:
            continue
        if not -len(shape) <= axis < len(shape):
            raise ValueError(f"has shape {shape}, so {AXIS_OPTIONS[role]} {axis} is out of range")
        for other, axes in groups.items():
            if axes == [axis % len(shape)]:
                raise ValueError(
                    f"{AXIS_OPTIONS[other]} and {AXIS_OPTIONS[role]} name the same axis"
                )
        groups[role] = [axis % len(shape)]
    return groups


def list_unassigned_axes(shape: tuple[int, ...], groups: AxisGroups) -> list[int]:
    """Return the axes longer than 1 that are in no group."""
    assigned = {axis for axes in groups.values() for axis in axes}
    return [axis for axis, size in enumerate(shape) if size > 1 and axis not in assigned]


def assign_bart_axes(shape: tuple[int, ...], groups: AxisGroups) -> AxisGroups:
    """Give each unassigned axis of a .cfl file, past the spatial ones, its meaning in BART."""
    defaults = [axis for axis in list_unassigned_axes(shape, groups) if axis >= bart.COIL_AXIS]
    for axis in defaults:
        if axis in groups or axis == bart.MAP_AXIS:
            raise ValueError(
                f"has BART's dimensions {' '.join(map(str, shape))}, and the meaning of axis "
                f"{axis} is unclear; name it with {' or '.join(AXIS_OPTIONS.values())}"
            )
    return groups | {axis: [axis] for axis in defaults}


def assign_cartesian_axes(
    array: Array, groups: AxisGroups, name: str, *, is_bart: bool, is_fastmri: bool
) -> AxisGroups:
    """Complete `groups` for Cartesian k-space.

    The image's axes are the two longest. Another axis is coils if its data shows that. The others
    are slices if the format says so, if the coil axis is known, or if the axis is the first.
    """
    shape, remaining = array.shape, list_unassigned_axes(array.shape, groups)
    if len(remaining) < 2:
        raise ValueError(f"has shape {shape}, which leaves no two axes for the height and width")
    image_axes = sorted(sorted(remaining, key=lambda axis: shape[axis])[-2:])
    others = [axis for axis in remaining if axis not in image_axes]
    if bart.COIL_AXIS not in groups:
        for time_axis in groups.get(bart.TIME_AXIS, ()):  # one frame may have no full centre
            array = average_frames(array, time_axis)
        candidates = [axis for axis in others if axis == 2 or not is_bart]
        coil_axes = [axis for axis in candidates if _is_coil_axis(array, axis, image_axes)]
        if is_fastmri and array.ndim == 4 and 1 in others and len(coil_axes) != 1:
            coil_axes = [1] if image_axes == [2, 3] else []
        if len(coil_axes) == 1:
            groups = groups | {bart.COIL_AXIS: coil_axes}
            others.remove(coil_axes[0])
            if not (is_fastmri and coil_axes == [1]):
                _logger.info("%s: taking axis %d as coils", name, coil_axes[0])
    if is_bart:
        return groups | {axis: [axis] for axis in image_axes + others}

    groups = groups | {0: image_axes[:1], 1: image_axes[1:]}
    if is_fastmri and [0] not in groups.values() and bart.SLICE_AXIS not in groups:
        groups[bart.SLICE_AXIS] = [0]
        others = [axis for axis in others if axis != 0]
    if not others:
        return groups
    shortest_size, longest_other = min(shape[a] for a in image_axes), max(shape[a] for a in others)
    is_leading = others == [remaining[0]] and longest_other < shortest_size
    is_short = longest_other <= _MAX_STACK_LENGTH_RATIO * shortest_size
    if not (is_leading or (is_short and bart.COIL_AXIS in groups)):
        raise make_axis_error(shape, others, groups)
    return add_slice_axes(shape, others, groups, name)


def add_slice_axes(
    shape: tuple[int, ...], axes: list[int], groups: AxisGroups, name: str
) -> AxisGroups:
    """Merge `axes` into the slice axis, with a notice."""
    roles = (role for role in (bart.COIL_AXIS, bart.TIME_AXIS) if role not in groups)
    options = " or ".join(AXIS_OPTIONS[role] for role in roles)
    for axis in axes:
        advice = f"; if they are not, give {options} {axis}" if options else ""
        _logger.info("%s: taking axis %d as %d slices%s", name, axis, shape[axis], advice)
    return groups | {bart.SLICE_AXIS: groups.get(bart.SLICE_AXIS, []) + axes}


def make_axis_error(shape: tuple[int, ...], axes: list[int], groups: AxisGroups) -> ValueError:
    """Return the error for `axes` whose meaning the data does not determine."""
    axis = min(axes, key=lambda axis: shape[axis])
    options = [f"{option} {axis}" for role, option in AXIS_OPTIONS.items() if role not in groups]
    advice = f"give {' or '.join(options)}" if options else "merge it with the slices"
    return ValueError(f"has shape {shape}, and the meaning of axis {axis} is unclear; {advice}")


def to_bart_axes(array: Array, groups: AxisGroups) -> Array:
    """Return `array` with BART's 16 axes. Each axis that is in no group must have length 1."""
    order = [axis for role in sorted(groups) for axis in groups[role]]
    shape = [prod(array.shape[a] for a in groups.get(role, ())) for role in range(bart.AXIS_COUNT)]
    return np.moveaxis(array, order, range(len(order))).reshape(shape)


def match_axes(
    shape: tuple[int, ...], reference: Sequence[int], ordered_axes: Sequence[int]
) -> Iterator[tuple[int, ...]]:
    """Yield each assignment of the axes of `shape` longer than 1 to equally long reference axes.

    Assignments that would transpose `ordered_axes` of the reference are omitted.
    """
    sizes = [size for size in shape if size > 1]
    available = [axis for axis, size in enumerate(reference) if size in sizes]
    for axes in permutations(available, len(sizes)):
        ordered = [axis for axis in axes if axis in ordered_axes]
        if [reference[axis] for axis in axes] == sizes and ordered == sorted(ordered):
            yield axes


def align_axes(array: Array, axes: Sequence[int], ndim: int) -> Array:
    """Return a view with `ndim` axes, in which the axes of `array` longer than 1 are at `axes`."""
    squeezed = array.squeeze()
    expanded = squeezed.reshape(*squeezed.shape, *[1] * (ndim - squeezed.ndim))
    return np.moveaxis(expanded, range(squeezed.ndim), axes)


def compute_shading_residual(images: Array) -> float:
    """Return the fraction of the differences between images that smooth shading does not explain.

    It is near 0 for low-resolution coil images of shape (count, height, width), and 1 for images
    that do not differ.
    """
    magnitudes = np.abs(images).reshape(len(images), -1).T.astype(np.float64)
    magnitudes /= np.maximum(np.linalg.norm(magnitudes, axis=0), 1e-30)
    common = np.linalg.norm(magnitudes, axis=1, keepdims=True)
    rows, columns = np.mgrid[-1 : 1 : images.shape[1] * 1j, -1 : 1 : images.shape[2] * 1j]

    def compute_residual(degree: int) -> float:
        basis = common * legvander2d(rows.ravel(), columns.ravel(), (degree, degree))
        return float(np.sum((magnitudes - basis @ np.linalg.lstsq(basis, magnitudes)[0]) ** 2))

    variation = compute_residual(0)
    is_distinct = variation > _MIN_VARIATION * len(images)
    return compute_residual(_SHADING_DEGREE) / variation if is_distinct else 1.0


def _is_coil_axis(array: Array, axis: int, image_axes: list[int]) -> bool:
    """Return whether the images along `axis` are one image times different smooth maps."""
    kspace = np.moveaxis(array, [axis, *image_axes], [-3, -2, -1])
    kspace = kspace[tuple(size // 2 for size in kspace.shape[:-3])]
    if not kspace.any():
        return False
    kspace = np.roll(kspace, np.negative(find_dc_offsets(kspace)), (1, 2))
    sampled = find_samples(np.abs(kspace)).all(axis=0)
    if (region := find_calibration_region(sampled)) is None:
        return False
    return compute_shading_residual(to_image(kspace[:, *region])) < _MAX_COIL_RESIDUAL
