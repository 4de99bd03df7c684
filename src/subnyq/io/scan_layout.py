"""The meaning of a result's axes, for the formats that record it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from subnyq._validation import Array
from subnyq.io import bart


@dataclass(frozen=True, eq=False)
class ScanLayout:
    """The axes and geometry of a reconstructed scan.

    Attributes
    ----------
    shape : tuple of int
        The shape of the whole result.
    bart_axes : tuple of int
        For each axis of the result, its axis number in BART's convention.
    voxel_size : tuple of 3 floats, optional
        In mm, along the first three axes of `to_nifti_axes`.
    affine : ndarray of shape (4, 4), optional
        Maps indices on those axes to the scanner's RAS coordinates in mm.
    """

    shape: tuple[int, ...]
    bart_axes: tuple[int, ...]
    voxel_size: tuple[float, ...] | None = None
    affine: Array | None = None

    @classmethod
    def from_shape(cls, shape: tuple[int, ...], *, stacked: bool = False) -> Self:
        """Return the layout of one image, or with `stacked` of slices on the first axis."""
        return cls(shape, (bart.SLICE_AXIS,) * stacked + tuple(range(len(shape) - stacked)))

    def to_bart_axes(self, image: Array) -> Array:
        """Return a view of `image` with BART's 16 axes."""
        expanded = image.reshape(*self.shape, *[1] * (bart.AXIS_COUNT - len(self.shape)))
        return np.moveaxis(expanded, range(len(self.shape)), self.bart_axes)

    def to_nifti_axes(self, image: Array) -> Array:
        """Return `image` as (x, y, z), or (x, y, z, volumes) with time varying fastest."""
        spatial = sorted(axis for axis in self.bart_axes if axis < bart.COIL_AXIS)
        spatial = [*spatial, bart.SLICE_AXIS][:3]
        array = np.moveaxis(self.to_bart_axes(image), [*spatial, bart.TIME_AXIS], range(4))
        volumes = array.reshape(*array.shape[:3], -1, order="F")
        return volumes[..., 0] if volumes.shape[3] == 1 else volumes
