"""One entry point for k-space in every format."""

from dataclasses import replace

import numpy as np

from subnyq._validation import Array, as_floating
from subnyq.io import bart
from subnyq.io.arrays import HDF5_SUFFIXES, ArraySource, list_variables, to_complex
from subnyq.io.filesystem import wrap_read_errors
from subnyq.io.mri import auxiliary, axes
from subnyq.io.mri.header import parse_encodings
from subnyq.io.mri.ismrmrd_reader import find_ismrmrd_group, read_ismrmrd
from subnyq.io.mri.options import ScanOptions
from subnyq.io.mri.recentering import recenter_scan
from subnyq.io.mri.scan import Scan
from subnyq.io.mri.trajectory_axes import arrange_non_cartesian
from subnyq.operators.mri import centering


def read_scan(source: ArraySource, options: ScanOptions) -> Scan:
    """Read k-space from an ISMRMRD file, a .cfl pair, or an array in any supported format."""
    with wrap_read_errors(source.file, "k-space"):
        if group := find_ismrmrd_group(source):
            scan = _read_ismrmrd_scan(source, group, options)
            axis_order = [bart.SLICE_AXIS, bart.COIL_AXIS]
        else:
            scan, groups = _read_array_scan(source, options)
            axis_order = sorted(groups, key=lambda role: groups[role])
        if not scan.kspace.any():
            raise ValueError("holds no samples: the k-space is all zero")
        if options.shape is not None and scan.trajectory is None:
            raise ValueError("--shape goes with --trajectory; Cartesian k-space has its own shape")
        if options.maps is not None:
            scan = auxiliary.add_maps(scan, ArraySource.parse(options.maps), axis_order)
        if options.recenter and scan.trajectory is None and not group:
            scan = recenter_scan(scan, str(source))
    if options.noise_scan is not None:
        noise_source, coil_count = ArraySource.parse(options.noise_scan), scan.kspace.shape[3]
        covariance = auxiliary.read_noise_covariance(noise_source, coil_count)
        scan = replace(scan, noise_covariance=covariance)
    return replace(scan, voxel_size=options.voxel_size, affine=None) if options.voxel_size else scan


def _read_ismrmrd_scan(source: ArraySource, group: str, options: ScanOptions) -> Scan:
    for name in ("coil_axis", "slice_axis", "time_axis", "trajectory", "shape"):
        if getattr(options, name) is not None:
            option = "--" + name.replace("_", "-")
            raise ValueError(f"an ISMRMRD file describes its own encoding; omit {option}")
    scan = read_ismrmrd(source.file, group, options.trajectory_unit)
    if options.mask is None:
        return scan
    if scan.trajectory is not None:
        raise ValueError("--mask needs Cartesian k-space")
    mask_source = ArraySource.parse(options.mask)
    return replace(
        scan, kspace=auxiliary.apply_mask(scan.kspace, mask_source, [*scan.spatial_axes])
    )


def _read_array_scan(source: ArraySource, options: ScanOptions) -> tuple[Scan, axes.AxisGroups]:
    variables = (list_variables(source) or {}) if source.suffix != ".cfl" else {}
    if options.trajectory is not None and source.variable is None:
        trajectory_source = ArraySource.parse(options.trajectory)
        excluded = trajectory_source.variable if trajectory_source.file == source.file else None
        names = [name for name in variables if variables[name].is_complex and name != excluded]
        source = ArraySource(source.file, names[0]) if len(names) == 1 else source
    array = as_floating("the k-space", auxiliary.read_unsqueezed(source, prefer_complex=True))
    if array.ndim > 2 and array.shape[-1] == 2:  # negative axis options do not count this axis
        array = to_complex(array, -1)
    groups = axes.resolve_axis_options(array.shape, options.axes)
    if not np.iscomplexobj(array):
        array = _join_parts(array, groups)
    if not array.any():
        raise ValueError("holds no samples: the k-space is all zero")
    # Options that leave no image on BART's spatial axes describe some other layout.
    spatial_axes = [axis for axis in axes.list_unassigned_axes(array.shape, groups) if axis < 3]
    has_other_layout = groups and len(spatial_axes) < 2 and options.trajectory is None
    if is_bart := source.suffix == ".cfl" and not has_other_layout:
        groups = axes.assign_bart_axes(array.shape, groups)
    if options.trajectory is not None:
        return arrange_non_cartesian(array, groups, str(source), options)

    is_named_kspace = (source.variable or "kspace").lstrip("/") == "kspace"
    is_fastmri = source.suffix in HDF5_SUFFIXES and is_named_kspace and "kspace" in variables
    groups = axes.assign_cartesian_axes(
        array,
        groups,
        str(source),
        is_bart=is_bart,
        is_fastmri=is_fastmri and array.ndim > 2,
    )
    coil_axes = tuple(groups.get(bart.COIL_AXIS, ()))
    array = array * centering.find_samples(np.abs(array).max(axis=coil_axes, keepdims=True))
    mask_source = None if options.mask is None else ArraySource.parse(options.mask)
    if mask_source is None and is_fastmri and "mask" in variables:
        mask_source = ArraySource(source.file, "mask")
    if mask_source is not None:
        sample_axes = [axis for role in range(3) for axis in groups.get(role, ())]
        array = auxiliary.apply_mask(array, mask_source, sample_axes)
    kspace = axes.to_bart_axes(array, groups)
    grid = kspace.shape[:3]
    scan = Scan(kspace=kspace, grid=grid, image_size=grid, is_stack=bart.SLICE_AXIS in groups)
    return _apply_fastmri_header(scan, source) if is_fastmri else scan, groups


def _join_parts(array: Array, groups: axes.AxisGroups) -> Array:
    """Return complex values with the same axis numbers, by leaving the part axis at length 1."""
    unassigned = axes.list_unassigned_axes(array.shape, groups)
    candidates = [axis for axis in unassigned if array.shape[axis] == 2]
    if len(candidates) != 1 or array.ndim < 3:
        raise ValueError(
            f"holds real values of shape {array.shape}, but k-space is complex; expected the real "
            "and imaginary parts on the last axis, or on the only unnamed axis of length 2"
        )
    return np.expand_dims(to_complex(array, candidates[0]), candidates[0])


def _apply_fastmri_header(scan: Scan, source: ArraySource) -> Scan:
    """Take the reconstruction space and its voxel size from the file's `ismrmrd_header`."""
    import h5py

    with h5py.File(source.file, "r") as file:
        header = file.get("ismrmrd_header")
        encodings = [] if header is None else parse_encodings(np.ravel(header[()])[0])
    if not encodings:
        return scan
    image_size = (*map(min, scan.grid[:2], encodings[0].recon_size[:2], strict=True), 1)
    return replace(scan, image_size=image_size, voxel_size=encodings[0].voxel_size)
