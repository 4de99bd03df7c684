"""The axes, unit and image size of non-Cartesian k-space in an array."""

import logging
from typing import Any

import numpy as np

from subnyq._validation import Array
from subnyq.io import bart
from subnyq.io.arrays import ArraySource
from subnyq.io.mri import auxiliary, axes
from subnyq.io.mri.options import ScanOptions
from subnyq.io.mri.scan import Scan
from subnyq.operators.mri import trajectories
from subnyq.operators.mri.nufft import apply_adjoint_nufft, estimate_sample_areas

_logger = logging.getLogger(__name__)

_PREVIEW_SIZE = 16
# Higher than for Cartesian coil images, because a preview has aliasing.
_MAX_PREVIEW_RESIDUAL = 0.15


def arrange_non_cartesian(
    array: Array, groups: axes.AxisGroups, name: str, options: ScanOptions
) -> tuple[Scan, axes.AxisGroups]:
    """Match the trajectory's axes to the k-space's. Those that have no other role are samples."""
    assert options.trajectory is not None
    if options.mask is not None:
        raise ValueError("--mask needs Cartesian k-space")
    pairs = auxiliary.read_trajectory(ArraySource.parse(options.trajectory))
    shape = list(array.shape)
    for axis in groups.get(bart.COIL_AXIS, ()):
        shape[axis] = 1
    unassigned = axes.list_unassigned_axes(array.shape, groups)
    matches = [m for m in axes.match_axes(pairs.shape[:-1], shape, ()) if set(m) & set(unassigned)]
    if not matches:
        raise ValueError(
            f"the k-space has shape {array.squeeze().shape}, which does not contain the axes of "
            f"the trajectory's samples, {pairs[..., 0].squeeze().shape}"
        )
    # Where lengths are equal, the samples' axes are taken to be adjacent and in the same order.
    match = min(matches, key=lambda m: (np.abs(np.diff(m) - 1).sum(), -len({*m} & {*unassigned})))
    groups = groups | {1: [axis for axis in match if axis in unassigned]}
    others = [axis for axis in unassigned if axis not in match]
    is_coil_axis_inferred = bart.COIL_AXIS not in groups and len(others) == 1
    if is_coil_axis_inferred:
        groups[bart.COIL_AXIS] = others
    elif others and bart.COIL_AXIS not in groups:
        raise axes.make_axis_error(array.shape, others, groups)
    elif others:
        groups = axes.add_slice_axes(array.shape, others, groups, name)
    kspace = axes.to_bart_axes(array, groups)

    grid = None if options.shape is None else trajectories.check_image_shape(options.shape)
    pairs, grid, unit = trajectories.convert_trajectory(pairs, grid, options.trajectory_unit)
    if options.trajectory_unit is None and unit != "cycles":
        _logger.info("%s: taking the trajectory's unit as --trajectory-unit %s", name, unit)
    merged = [axis for group in groups.values() if {*group} & {*match} for axis in group]
    full_shape = [size if axis in merged else 1 for axis, size in enumerate(array.shape)]
    aligned = (axes.align_axes(pairs[..., i], match, array.ndim) for i in range(2))
    trajectory = np.concatenate(
        [axes.to_bart_axes(np.broadcast_to(component, full_shape), groups) for component in aligned]
    )

    first: Any = (..., *[0] * (bart.AXIS_COUNT - bart.MAP_AXIS))
    samples, frequencies = kspace[first][0, :, 0].T, trajectory[first][:, :, 0, 0].T
    if grid is None:
        grid = (trajectories.estimate_image_size(samples, frequencies),) * 2
        _logger.info("%s: the object fits %d×%d pixels; --shape sets another size", name, *grid)
    if is_coil_axis_inferred:
        preview = _grid_center(samples, frequencies * grid)
        if axes.compute_shading_residual(preview) > _MAX_PREVIEW_RESIDUAL:
            del groups[bart.COIL_AXIS]
            raise axes.make_axis_error(array.shape, others, groups)
        _logger.info("%s: taking axis %d as coils", name, others[0])
    size, is_stack = (*grid, 1), bart.SLICE_AXIS in groups
    scan = Scan(kspace=kspace, grid=size, image_size=size, trajectory=trajectory, is_stack=is_stack)
    return scan, groups


def _grid_center(samples: Array, frequencies: Array) -> Array:
    """Return rough low-resolution images, for frequencies in cycles per field of view."""
    is_central = np.hypot(*frequencies.T) < _PREVIEW_SIZE / 2
    trajectory, shape = frequencies[is_central] / _PREVIEW_SIZE, (_PREVIEW_SIZE, _PREVIEW_SIZE)
    weights = estimate_sample_areas(trajectory, shape) * (0.5 - np.hypot(*trajectory.T))
    return apply_adjoint_nufft(samples[:, is_central] * weights, trajectory, shape)
