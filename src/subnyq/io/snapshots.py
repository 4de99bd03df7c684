"""Readers for the snapshots and masks of coded-exposure and coded-aperture cameras."""

from dataclasses import replace

import numpy as np

from subnyq._validation import Array
from subnyq.io.arrays import ArraySource, list_variables, read_dense
from subnyq.io.filesystem import FileError, PathLike

# Variable names in the public data sets, in order of preference; see `_select_variable`.
_MASK_NAMES = ("mask", "masks", "phi")
_SNAPSHOT_NAMES = ("meas", "measurement", "measurements", "snapshot", "y")


def read_cacti_masks(source: PathLike | ArraySource) -> Array:
    """Read the masks of one exposure as (frames, height, width).

    A MATLAB array has its frames last; other formats have them first.
    """
    source = _select_variable(source, _MASK_NAMES)
    return _move_frames_first(_read_real(source, "masks", (3,)), source)


def read_cassi_mask(source: PathLike | ArraySource) -> Array:
    """Read a coded aperture as (height, width) or (height, width, bands)."""
    return _read_real(_select_variable(source, _MASK_NAMES), "a mask", (2, 3))


def read_snapshots(source: PathLike | ArraySource) -> Array:
    """Read one snapshot or several as (snapshots, height, width); in MATLAB they are last."""
    source = _select_variable(source, _SNAPSHOT_NAMES)
    snapshots = _read_real(source, "snapshots", (2, 3))
    return _move_frames_first(snapshots, source) if snapshots.ndim == 3 else snapshots[None]


def has_mask_variable(source: PathLike) -> bool:
    """Return whether the file has a variable whose name marks it as the mask."""
    return _select_variable(source, _MASK_NAMES).variable is not None


def unshift_mask(mask: Array, dispersion: int) -> Array:
    """Undo the dispersion of a mask that is stored on the sensor's grid, one shifted copy a band.

    Such a mask is (height, width + dispersion * (bands - 1), bands), and zero outside each band's
    columns. Any other mask is returned unchanged.
    """
    if mask.ndim != 3 or (width := mask.shape[1] - dispersion * (mask.shape[2] - 1)) < 1:
        return mask
    bands = [mask[:, dispersion * band :, band][:, :width] for band in range(mask.shape[2])]
    unshifted = np.stack(bands, axis=2)
    return unshifted if np.count_nonzero(unshifted) == np.count_nonzero(mask) else mask


def _select_variable(source: PathLike | ArraySource, names: tuple[str, ...]) -> ArraySource:
    """Name the file's only variable that is called `name` or `name_*`, in any case, if any."""
    source = ArraySource.parse(source)
    variables = {} if source.variable else list_variables(source) or {}
    for name in names:
        exact = [variable for variable in variables if variable.lower() == name]
        prefixed = [variable for variable in variables if variable.lower().startswith(f"{name}_")]
        if len(matches := exact or prefixed) == 1:
            return replace(source, variable=matches[0])
    return source


def _move_frames_first(array: Array, source: ArraySource) -> Array:
    return np.moveaxis(array, -1, 0) if source.suffix == ".mat" else array


def _read_real(source: ArraySource, description: str, dimension_counts: tuple[int, ...]) -> Array:
    array = read_dense(source)
    if array.ndim not in dimension_counts or np.iscomplexobj(array):
        raise FileError(
            f"{source}: {description} must be real with {' or '.join(map(str, dimension_counts))} "
            f"axes, got {array.dtype} of shape {array.shape}"
        )
    return array
