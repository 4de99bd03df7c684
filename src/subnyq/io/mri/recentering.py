"""Correction of Cartesian k-space that breaks the conventions of `Fourier`."""

import logging
from dataclasses import replace

import numpy as np

from subnyq._validation import Array
from subnyq.io import bart
from subnyq.io.mri.scan import Scan
from subnyq.operators.mri import centering
from subnyq.operators.mri.fft import average_frames, to_image

_logger = logging.getLogger(__name__)


def recenter_scan(scan: Scan, name: str) -> Scan:
    """Move zero frequency to the centre of the grid, and the object to the centre of the image."""
    spatial_axes, kspace, maps = scan.spatial_axes, scan.kspace, scan.maps
    grid = [scan.grid[axis] for axis in spatial_axes]

    def to_batch(array: Array) -> Array:
        return np.moveaxis(array, spatial_axes, range(-len(grid), 0)).reshape(-1, *grid)

    batch = to_batch(average_frames(kspace, bart.TIME_AXIS))
    if len(grid) == 2 and centering.is_non_cartesian(batch):
        raise ValueError(
            "every line passes through zero frequency, as in radial or spiral k-space; give its "
            "--trajectory, or --no-recenter if it is Cartesian"
        )
    offsets = centering.find_dc_offsets(batch)
    if any(offsets):
        kspace = np.roll(kspace, np.negative(offsets), spatial_axes)
        batch = np.roll(batch, np.negative(offsets), range(1, batch.ndim))
        index = tuple(offset + size // 2 for offset, size in zip(offsets, grid, strict=True))
        _logger.info("%s: zero frequency is at index %s; moving it to the centre", name, index)
    # A plain FFT has neither shift.
    is_plain_fft = all(offset == -(size // 2) for offset, size in zip(offsets, grid, strict=True))
    shifted = centering.find_shifted_axes(batch, default=is_plain_fft)
    if shifted_axes := tuple(spatial_axes[index] for index in shifted):
        kspace = centering.shift_image(kspace, shifted_axes)
        _logger.info(
            "%s: the image is shifted by half its field of view, as without ifftshift; centring "
            "it (--no-recenter leaves it)",
            name,
        )
        if maps is not None:  # maps that were estimated from this k-space have the same shift
            images = to_image(average_frames(kspace, bart.TIME_AXIS), spatial_axes)
            maps = max(
                (maps, np.fft.ifftshift(maps, shifted_axes)),
                key=lambda candidate: np.abs(
                    np.sum(candidate.conj() * images, bart.COIL_AXIS)
                ).sum(),
            )
    return replace(scan, kspace=kspace, maps=maps)
