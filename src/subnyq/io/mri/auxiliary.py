"""The files that accompany k-space: masks, coil maps, trajectories and noise scans."""

from dataclasses import replace

import numpy as np

from subnyq._validation import Array, as_finite
from subnyq.io import bart
from subnyq.io.arrays import ArraySource, read_dense, to_complex
from subnyq.io.filesystem import wrap_read_errors
from subnyq.io.mri.axes import align_axes, match_axes
from subnyq.io.mri.ismrmrd_reader import find_ismrmrd_group, read_ismrmrd_noise
from subnyq.io.mri.scan import Scan
from subnyq.operators.mri.coil_noise import (
    MIN_SAMPLES_PER_COIL,
    estimate_scan_covariance,
    is_covariance,
)
from subnyq.operators.mri.sampling_masks import to_boolean_mask
from subnyq.operators.mri.trajectories import to_frequency_pairs


def read_unsqueezed(source: ArraySource, *, prefer_complex: bool = False) -> Array:
    """Like `read_dense`, but a .cfl file keeps BART's 16 axes and its complex type."""
    if source.suffix != ".cfl":
        return read_dense(source, prefer_complex=prefer_complex)
    with wrap_read_errors(source.file, "a .cfl file") as file:
        return as_finite("the array", bart.read_cfl(file))


def apply_mask(kspace: Array, source: ArraySource, sample_axes: list[int]) -> Array:
    """Return `kspace`, in its file's axis order, with zeros where the mask in `source` is zero.

    The mask's axes are matched to the k-space's by their lengths. Among several matches, those
    that select only sampled entries come first, and then the one that NumPy would broadcast.
    """
    values = read_unsqueezed(source)
    with wrap_read_errors(source.file, "a mask"):
        mask = to_boolean_mask(values)
        positions = np.flatnonzero(np.array(mask.shape) > 1)
        preferred = [
            tuple(positions + kspace.ndim - mask.ndim) if mask.ndim == kspace.ndim else (),
            tuple(sample_axes[i] for i in positions - mask.ndim if -len(sample_axes) <= i),
        ]

        def rank_match(axes: tuple[int, ...]) -> tuple[bool, ...]:
            others = tuple(set(range(kspace.ndim)) - {*axes, *sample_axes})
            selects_zeros = align_axes(mask, axes, kspace.ndim) > kspace.any(others, keepdims=True)
            covers_image = len(set(axes) & set(sample_axes)) == min(len(axes), len(sample_axes))
            return not selects_zeros.any(), *(axes == match for match in preferred), covers_image

        matches = match_axes(mask.shape, kspace.shape, sample_axes)
        if not (candidates := [axes for axes in matches if set(axes) & set(sample_axes)]):
            grid = tuple(kspace.shape[axis] for axis in sample_axes)
            raise ValueError(
                f"the mask has shape {mask.squeeze().shape}, but the k-space has (height, width) "
                f"= {grid}; expected that shape, or one value for each row or column"
            )
        aligned = align_axes(mask, max(candidates, key=rank_match), kspace.ndim)
        if _is_mask_shifted(aligned, kspace, sample_axes):
            raise ValueError(
                "of the mask and the k-space, one has zero frequency in its corner and the other "
                "in its centre; save the fftshift of the first"
            )
        return kspace * aligned


def add_maps(scan: Scan, source: ArraySource, axis_order: list[int]) -> Scan:
    """Return `scan` with the coil maps in `source`.

    A .cfl file may hold two sets, as BART's `ecalib` writes by default. The axes of other arrays
    are matched by their lengths, and where those are equal by the k-space file's `axis_order`.
    """
    maps = read_unsqueezed(source, prefer_complex=True)
    expected = [*scan.grid, *scan.kspace.shape[bart.COIL_AXIS :]]
    expected[bart.TIME_AXIS] = 1
    required = {axis for axis in range(bart.MAP_AXIS) if expected[axis] > 1}
    with wrap_read_errors(source.file, "coil maps"):
        if source.suffix == ".cfl":
            expected[bart.MAP_AXIS] = maps.shape[bart.MAP_AXIS]
            if expected[bart.MAP_AXIS] > 2:
                raise ValueError(f"holds {expected[bart.MAP_AXIS]} sets of maps, expected 1 or 2")
        order = list(dict.fromkeys([*axis_order, *range(bart.AXIS_COUNT)]))
        order = sorted(order) if source.suffix == ".cfl" else order
        ordered = [order.index(axis) for axis in scan.spatial_axes]
        for has_part_axis in (False, True):
            if has_part_axis and not np.iscomplexobj(maps) and maps.shape.count(2) == 1:
                maps = to_complex(maps)
            for match in match_axes(maps.shape, [expected[axis] for axis in order], ordered):
                if required <= set(axes := [order[index] for index in match]):
                    return replace(scan, maps=align_axes(maps, axes, bart.AXIS_COUNT))
        raise ValueError(
            f"the maps have shape {maps.squeeze().shape}, but the k-space has "
            f"{expected[bart.COIL_AXIS]} coil(s) and an image of shape "
            f"{tuple(scan.grid[axis] for axis in scan.spatial_axes)}"
        )


def read_trajectory(source: ArraySource) -> Array:
    """Return frequencies of shape (..., 2), in the file's unit.

    The file holds complex values, or real ones with 2 or 3 components on the first or last axis.
    """
    values = read_unsqueezed(source)
    with wrap_read_errors(source.file, "a trajectory"):
        if np.iscomplexobj(values) and values.imag.any():
            return to_frequency_pairs(values)
        values = values.real.squeeze()
        axis = -1 if values.shape[-1:] in ((2,), (3,)) and source.suffix != ".cfl" else 0
        if values.ndim < 2 or values.shape[axis] not in (2, 3):
            raise ValueError(
                f"the trajectory has shape {values.squeeze().shape}; expected complex values, or 2 "
                "or 3 components on the first or last axis"
            )
        components = np.moveaxis(values, axis, -1)
        if np.abs(components[..., 2:]).max(initial=0) > 1e-5 * np.abs(components).max():
            raise ValueError("the trajectory is 3-D, but only 2-D trajectories are supported")
        return to_frequency_pairs(components[..., :2])


def read_noise_covariance(source: ArraySource, coil_count: int) -> Array:
    """Return the covariance in `source`, or that of the noise samples in it."""
    with wrap_read_errors(source.file, "a noise scan") as file:
        if group := find_ismrmrd_group(source):
            values = as_finite("the noise scan", read_ismrmrd_noise(file, group))
        else:
            values = read_unsqueezed(source, prefer_complex=True).squeeze()
        if values.shape == (coil_count, coil_count) and is_covariance(values):
            return values
        if not np.iscomplexobj(values):
            values = to_complex(values)
        if coil_count not in values.shape and (coil_count > 1 or values.ndim > 2):
            raise ValueError(
                f"the noise scan has shape {values.shape}, but the k-space has {coil_count} coils"
            )
        axis = values.shape.index(coil_count) if coil_count > 1 else 0
        samples = np.moveaxis(values, axis, 0).reshape(coil_count, -1)
        samples = samples[:, samples.any(axis=0)]
        if samples.shape[1] < (minimum := MIN_SAMPLES_PER_COIL * coil_count):
            raise ValueError(
                f"the noise scan has {samples.shape[1]} samples for each coil and is not a "
                f"covariance matrix; expected at least {minimum}"
            )
        return estimate_scan_covariance(samples)


def _is_mask_shifted(mask: Array, kspace: Array, sample_axes: list[int]) -> bool:
    """Return whether the mask covers the peak of k-space and its surroundings only when shifted."""
    peak = np.unravel_index(np.abs(kspace).argmax(), kspace.shape)
    indices = [
        (index + np.arange(-2, 3) * (axis in sample_axes)) % size if size > 1 else [0]
        for axis, (index, size) in enumerate(zip(peak, mask.shape, strict=True))
    ]
    region = np.ix_(*map(np.unique, indices))
    return bool(np.fft.fftshift(mask, sample_axes)[region].all() and not mask[region].all())
