"""A scan as it is read, and as the independent 2-D problems that it is solved in."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from subnyq._validation import Array
from subnyq.io import bart
from subnyq.io.scan_layout import ScanLayout
from subnyq.operators.mri.fft import crop_center, to_image, to_kspace
from subnyq.operators.mri.slices import Slice


@dataclass(frozen=True, kw_only=True)
class Scan:
    """k-space and what belongs to it. Each array has BART's 16 axes and broadcasts to `kspace`.

    Attributes
    ----------
    kspace : ndarray
        Cartesian k-space is centred, and zero where not sampled. Other samples are on axis 1.
    grid : tuple of 3 ints
        The size of the encoded image along BART's spatial axes.
    image_size : tuple of 3 ints
        The central part of `grid` that is the result.
    trajectory : ndarray, optional
        Cycles per pixel, with the row and column frequencies on axis 0.
    calibration : ndarray, optional
        Separate reference k-space for the coil maps.
    maps : ndarray, optional
        One or two sets of coil maps on `grid`.
    noise_covariance : ndarray of shape (coils, coils), optional
    voxel_size, affine
        As in `ScanLayout`.
    is_stack : bool
        Whether the result has a slice axis even if there is only one slice.
    """

    kspace: Array
    grid: tuple[int, ...]
    image_size: tuple[int, ...]
    trajectory: Array | None = None
    calibration: Array | None = None
    maps: Array | None = None
    noise_covariance: Array | None = None
    voxel_size: tuple[float, ...] | None = None
    affine: Array | None = None
    is_stack: bool = False

    @property
    def spatial_axes(self) -> tuple[int, ...]:
        """The two axes of an image, or the three of a volume."""
        return tuple(axis for axis, size in enumerate(self.grid) if size > 1)


def split_scan(scan: Scan) -> tuple[ScanLayout, list[Slice]]:
    """Return the layout of the result, and its slices in the layout's order."""
    scan = _decode_axis(scan)
    image_axes = scan.spatial_axes[:2] if scan.trajectory is not None else scan.spatial_axes[-2:]
    shape = scan.kspace.shape
    stack_axes = [
        *(axis for axis in range(bart.ECHO_AXIS, bart.AXIS_COUNT) if shape[axis] > 1),
        *(axis for axis in scan.spatial_axes if axis not in image_axes),
    ]
    if scan.is_stack and not stack_axes:
        stack_axes = [bart.SLICE_AXIS]
    stack_axes = [axis for axis in stack_axes if axis != bart.TIME_AXIS]
    leading_axes = stack_axes + [bart.TIME_AXIS] * (shape[bart.TIME_AXIS] > 1)
    grid, image_shape = (
        tuple(sizes[axis] for axis in image_axes) for sizes in (scan.grid, scan.image_size)
    )
    layout = ScanLayout(
        (*(shape[axis] for axis in leading_axes), *image_shape),
        (*leading_axes, *image_axes),
        scan.voxel_size,
        scan.affine,
    )

    def select(array: Array | None, position: tuple[int, ...], *axes: int) -> Any:
        """Return a view of `array` at `position` on the stack axes, with just `axes`."""
        if array is None:
            return None
        moved = np.moveaxis(array, (*stack_axes, *axes), range(len(stack_axes) + len(axes)))
        view = moved[tuple(i % n for i, n in zip(position, moved.shape, strict=False))]
        return view.reshape(view.shape[: len(axes)])

    sample_axes = image_axes if scan.trajectory is None else (1,)
    slices = [
        Slice(
            kspace=select(scan.kspace, position, bart.TIME_AXIS, bart.COIL_AXIS, *sample_axes),
            grid=grid,
            image_shape=image_shape,
            trajectory=select(scan.trajectory, position, bart.TIME_AXIS, 1, 0),
            calibration=select(scan.calibration, position, bart.COIL_AXIS, *image_axes),
            maps=select(scan.maps, position, bart.MAP_AXIS, bart.COIL_AXIS, *image_axes),
        )
        for position in np.ndindex(*(shape[axis] for axis in stack_axes))
    ]
    return layout, slices


def _decode_axis(scan: Scan) -> Scan:
    """Transform a volume's fully sampled axis to slices, or remove readout oversampling."""
    is_volume = len(scan.spatial_axes) == 3
    axis = 0 if scan.trajectory is None else 2
    size = scan.image_size[axis]
    arrays = [array for array in (scan.kspace, scan.calibration) if array is not None]
    if not is_volume and (size == scan.grid[axis] or not all(map(_has_complete_readouts, arrays))):
        return scan

    def decode(kspace: Array) -> Array:
        hybrid = crop_center(to_image(kspace, (axis,)), (size,), (axis,))
        return hybrid if is_volume else to_kspace(hybrid, (axis,))

    return replace(
        scan,
        kspace=decode(scan.kspace),
        calibration=None if scan.calibration is None else decode(scan.calibration),
        maps=None if scan.maps is None else crop_center(scan.maps, (size,), (axis,)),
        grid=(*scan.grid[:axis], size, *scan.grid[axis + 1 :]),
    )


def _has_complete_readouts(kspace: Array) -> bool:
    """Return whether each line along axis 0 is either sampled throughout or not at all."""
    sampled = kspace.any(axis=bart.COIL_AXIS)
    # An isolated zero is a sample, as in integer data.
    return bool(sampled.sum() >= 0.999 * len(kspace) * sampled.any(axis=0).sum())
