"""ISMRMRD (MRD) raw data in HDF5: one record for each readout, sorted here by its counters."""

import logging
import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from subnyq._validation import Array, as_finite
from subnyq.io import bart
from subnyq.io.arrays import ArraySource
from subnyq.io.mri.header import Encoding, parse_encodings
from subnyq.io.mri.scan import Scan
from subnyq.io.numpy_files import check_size
from subnyq.operators.mri.coil_noise import MIN_SAMPLES_PER_COIL, estimate_scan_covariance
from subnyq.operators.mri.trajectories import convert_trajectory

_logger = logging.getLogger(__name__)

type Readout = Any  # an ismrmrd.Acquisition
type Index = tuple[int, ...]

_IGNORED_FLAGS = (
    "NAVIGATION_DATA",
    "PHASECORR_DATA",
    "HPFEEDBACK_DATA",
    "DUMMYSCAN_DATA",
    "RTFEEDBACK_DATA",
    "SURFACECOILCORRECTIONSCAN_DATA",
    "PHASE_STABILIZATION_REFERENCE",
    "PHASE_STABILIZATION",
)
# Off the grid, anatomy outside the reconstruction space causes streaks unless it is solved for.
_MAX_FOV_EXTENSION = 1.5
_POSITION_TOLERANCE_MM = 0.01


def find_ismrmrd_group(source: ArraySource) -> str | None:
    """Return the name of the HDF5 group with ISMRMRD's header and readouts, if there is one."""
    import h5py

    if not h5py.is_hdf5(source.file):
        if source.suffix == ".mrd":
            raise ValueError("is not an HDF5 file; convert an ISMRMRD stream to HDF5")
        return None
    with h5py.File(source.file, "r") as file:
        names = [source.variable.strip("/").removesuffix("/data")] if source.variable else file
        groups = [
            name
            for name in names
            if isinstance(group := file.get(name), h5py.Group) and {"xml", "data"} <= group.keys()
        ]
    if len(groups) > 1:
        raise ValueError(
            f"holds several ISMRMRD datasets: {', '.join(groups)}; "
            f"name one, as in {source.file}:{groups[0]}"
        )
    return groups[0] if groups else None


def read_ismrmrd(file: Path, group: str, trajectory_unit: str | None) -> Scan:
    """Read a scan, with the readout on axis 0, phase encoding on 1 and partitions on 2."""
    encodings, readouts = _read_records(file, group)
    noise, calibration, imaging = (readouts[kind] for kind in ("noise", "calibration", "imaging"))
    if not imaging:
        raise ValueError("the ISMRMRD dataset has no imaging readouts")
    [(reference, _)] = Counter(readout.encoding_space_ref for readout in imaging).most_common(1)
    imaging = [readout for readout in imaging if readout.encoding_space_ref == reference]
    if (last := max(readout.encoding_space_ref for readout in imaging + calibration)) >= len(
        encodings
    ):
        raise ValueError(f"ISMRMRD readouts refer to encoding {last}, which the header lacks")
    encoding, coil_count = encodings[reference], imaging[0].active_channels
    if any(readout.active_channels != coil_count for readout in imaging + calibration):
        raise ValueError("the ISMRMRD readouts differ in their number of channels")
    if encoding.trajectory == "epi":
        raise ValueError("holds an EPI scan, which needs ghost correction and is not supported")

    is_cartesian = encoding.trajectory == "cartesian"
    if not is_cartesian:
        imaging += [readout for readout in calibration if readout.encoding_space_ref == reference]
    elif not _is_separate(calibration, imaging, encoding):
        imaging, calibration = imaging + calibration, []
    counters = _Counters(imaging)
    arrays: dict[str, Any]
    if is_cartesian:
        grid = encoding.grid
        arrays = {"kspace": _fill_grid(imaging, counters, encodings, grid, file)}
        if calibration:
            arrays["calibration"] = _fill_calibration(calibration, counters, encodings, grid, file)
    else:
        grid, arrays = _gather_samples(imaging, counters, encoding, trajectory_unit, file)
    image_size = tuple(map(min, grid, encoding.recon_size, strict=True))
    voxel_size, affine = _compute_geometry(counters.slice_readouts, encoding, image_size, file)
    return Scan(
        grid=grid,
        image_size=image_size,
        noise_covariance=_compute_noise_covariance(noise, coil_count),
        voxel_size=voxel_size,
        affine=affine,
        **arrays,
    )


def read_ismrmrd_noise(file: Path, group: str) -> Array:
    """Return the noise readouts of a dataset, as (coils, samples)."""
    if not (noise := _read_records(file, group)[1]["noise"]):
        raise ValueError("the ISMRMRD dataset has no noise readouts")
    return np.concatenate([_get_samples(readout) for readout in noise], axis=1)


class _Counters:
    """Maps the encoding counters of a readout to an index on BART's axes 4 to 15."""

    def __init__(self, readouts: Sequence[Readout]) -> None:
        has_phases = len({readout.idx.phase for readout in readouts}) > 1
        self._axes = {
            "contrast": bart.ECHO_AXIS,
            "set": bart.COEFFICIENT_AXIS,
            "phase" if has_phases else "repetition": bart.TIME_AXIS,
            "repetition" if has_phases else "phase": bart.SECOND_TIME_AXIS,
            "slice": bart.SLICE_AXIS,
        }
        values = {
            name: sorted({getattr(readout.idx, name) for readout in readouts})
            for name in self._axes
        }
        # Interleaved slices are counted in the order of their acquisition, not of their position.
        by_slice = {readout.idx.slice: readout for readout in readouts}
        values["slice"].sort(key=lambda n: np.dot(by_slice[n].position, readouts[0].slice_dir))
        self.slice_readouts = [by_slice[number] for number in values["slice"]]
        self._indices = {name: {v: i for i, v in enumerate(values[name])} for name in values}
        sizes = {axis: len(values[name]) for name, axis in self._axes.items()}
        self.shape = tuple(sizes.get(axis, 1) for axis in range(bart.MAP_AXIS, bart.AXIS_COUNT))

    def get_index(self, readout: Readout) -> Index:
        """Return the index. A counter value that no imaging readout has counts as the first."""
        index, counters = [0] * len(self.shape), readout.idx
        for name, axis in self._axes.items():
            index[axis - bart.MAP_AXIS] = self._indices[name].get(getattr(counters, name), 0)
        return tuple(index)


def _read_records(file: Path, group: str) -> tuple[list[Encoding], dict[str, list[Readout]]]:
    """Return the encodings, and the readouts of the kinds "noise", "calibration" and "imaging"."""
    import h5py

    with warnings.catch_warnings(record=True):  # the import replaces the process's warning filters
        import ismrmrd

    with h5py.File(file, "r") as root:
        if not (encodings := parse_encodings(np.ravel(root[group]["xml"][()])[0])):
            raise ValueError("the ISMRMRD header has no <encoding> element")
        records = root[group]["data"]
        if records.dtype.names is None or "head" not in records.dtype.names:
            raise ValueError("the ISMRMRD dataset holds no raw readouts")
        check_size(records.size * records.dtype.itemsize, file)
        acquisitions = ismrmrd.file.Acquisitions(records)[:]

    def get_bit(flag: str) -> int:
        return 1 << (getattr(ismrmrd, f"ACQ_IS_{flag}") - 1)

    ignored, noise = sum(map(get_bit, _IGNORED_FLAGS)), get_bit("NOISE_MEASUREMENT")
    calibration, both = get_bit("PARALLEL_CALIBRATION"), get_bit("PARALLEL_CALIBRATION_AND_IMAGING")
    reverse, readouts = get_bit("REVERSE"), defaultdict(list)
    for readout in acquisitions:
        if readout.flags & reverse and not readout.trajectory_dimensions:
            readout.data[:] = readout.data[:, ::-1]
            readout.discard_pre, readout.discard_post = readout.discard_post, readout.discard_pre
        if readout.flags & noise:
            readouts["noise"].append(readout)
        elif not readout.flags & ignored:
            is_calibration = readout.flags & (calibration | both) == calibration
            readouts["calibration" if is_calibration else "imaging"].append(readout)
    return encodings, readouts


def _get_samples(readout: Readout) -> Array:
    return readout.data[:, readout.discard_pre : readout.number_of_samples - readout.discard_post]


def _is_separate(calibration: list[Readout], imaging: list[Readout], encoding: Encoding) -> bool:
    """Return whether the calibration lines are another scan, whose contrast may differ."""
    if any(readout.encoding_space_ref != imaging[0].encoding_space_ref for readout in calibration):
        return True
    if encoding.calibration_mode in ("embedded", "interleaved"):
        return False

    def list_lines(readouts: list[Readout]) -> set[Index]:
        counters = (readout.idx for readout in readouts)
        return {(c.kspace_encode_step_1, c.kspace_encode_step_2, c.repetition) for c in counters}

    return not list_lines(calibration).isdisjoint(list_lines(imaging))


def _compute_line_offsets(
    readouts: Sequence[Readout], encoding: Encoding, axis: int, *, is_calibration: bool = False
) -> Array:
    """Return each readout's offset from zero frequency along axis 1 or 2."""
    lines = np.array([getattr(readout.idx, f"kspace_encode_step_{axis}") for readout in readouts])
    size, center = encoding.encoded_size[axis], encoding.centers[axis]
    if is_calibration and center not in lines:  # reference lines may be counted from 0
        center = (lines.min() + lines.max() + 1) // 2
    # Some writers omit the centre, or leave it at 0.
    offsets = lines - (center or size // 2)
    limit = max(size, encoding.grid[axis]) // 2 + 1
    if np.abs(offsets).max() > limit or (size == 1 and offsets.any()):
        raise ValueError(
            f"ISMRMRD's kspace_encode_step_{axis} runs from {lines.min()} to {lines.max()}, "
            f"which does not fit the header's matrix size of {size} with centre {center}"
        )
    return offsets


def _fill_grid(
    readouts: list[Readout],
    counters: _Counters,
    encodings: list[Encoding],
    grid: tuple[int, ...],
    file: Path,
    *,
    is_calibration: bool = False,
) -> Array:
    """Return centred k-space. Repeated samples are averaged, and those past `grid` are dropped."""
    encoding = encodings[readouts[0].encoding_space_ref]
    coil_count, sample_count = _get_samples(readouts[0]).shape
    if sample_count > 1.5 * encoding.encoded_size[0]:
        raise ValueError(
            f"the ISMRMRD readouts have {sample_count} samples, but the header's encodedSpace has "
            f"{encoding.encoded_size[0]}; it must include the readout oversampling"
        )
    check_size(8 * prod((*counters.shape, *grid, coil_count)), file)
    total = np.zeros((*counters.shape, grid[2], grid[1], coil_count, grid[0]), np.complex64)
    counts = np.zeros((*total.shape[:-2], 1, grid[0]), np.float32)
    lines, partitions = (
        _compute_line_offsets(readouts, encoding, axis, is_calibration=is_calibration)
        + grid[axis] // 2
        for axis in (1, 2)
    )
    for readout, line, partition in zip(readouts, lines, partitions, strict=True):
        samples = _get_samples(readout)
        center = readout.center_sample or readout.number_of_samples // 2
        start = grid[0] // 2 - center + readout.discard_pre
        first, stop = max(start, 0), min(start + samples.shape[1], grid[0])
        if 0 <= line < grid[1] and 0 <= partition < grid[2] and first < stop:
            index = (*counters.get_index(readout), partition, line, slice(None), slice(first, stop))
            total[index] += samples[:, first - start : stop - start]
            counts[index] += 1
    total *= 1 / np.maximum(counts, 1)
    return np.moveaxis(as_finite("the k-space", total), (-1, -3, -4, -2), range(4))


def _fill_calibration(
    readouts: list[Readout],
    counters: _Counters,
    encodings: list[Encoding],
    grid: tuple[int, ...],
    file: Path,
) -> Array:
    """Return the first reference scan of each slice."""
    by_slice: dict[int, list[Readout]] = defaultdict(list)
    for readout in readouts:
        by_slice[readout.idx.slice].append(readout)
    slices = []
    for number in (readout.idx.slice for readout in counters.slice_readouts):
        if number not in by_slice:
            raise ValueError(f"the ISMRMRD dataset has no calibration lines for slice {number}")
        first = counters.get_index(by_slice[number][0])
        scan = [readout for readout in by_slice[number] if counters.get_index(readout) == first]
        slices.append(_fill_grid(scan, _Counters(scan), encodings, grid, file, is_calibration=True))
    return np.concatenate(slices, axis=bart.SLICE_AXIS)


def _gather_samples(
    readouts: list[Readout], counters: _Counters, encoding: Encoding, unit: str | None, file: Path
) -> tuple[tuple[int, ...], dict[str, Array]]:
    """Return the grid, and the k-space and trajectory of a 2-D scan or a stack of such planes."""
    if any(readout.trajectory_dimensions < 2 for readout in readouts):
        raise ValueError(
            f"the ISMRMRD header declares a {encoding.trajectory} trajectory, but the readouts do "
            "not hold it; add it to the file, or export the samples and give --trajectory"
        )
    partition_count = encoding.grid[2]
    partitions = _compute_line_offsets(readouts, encoding, 2) + partition_count // 2
    groups: dict[Index, list[Readout]] = defaultdict(list)
    for readout, partition in zip(readouts, partitions, strict=True):
        groups[*counters.get_index(readout), partition].append(readout)
    lengths = (
        sum(_get_samples(readout).shape[1] for readout in group) for group in groups.values()
    )
    sample_count, coil_count = max(lengths), readouts[0].active_channels
    check_size(8 * prod((*counters.shape, partition_count, coil_count, sample_count)), file)
    kspace = np.zeros((*counters.shape, partition_count, coil_count, sample_count), np.complex64)
    trajectory = np.full((*counters.shape, 1, sample_count, 2), np.nan)
    for index, group in groups.items():
        group.sort(key=lambda readout: readout.idx.kspace_encode_step_1)
        # In a 2-D scan, a third component is a density weight.
        pairs = np.concatenate(
            [
                readout.traj[readout.discard_pre : len(readout.traj) - readout.discard_post, :2]
                for readout in group
            ]
        )
        # A frame with fewer readouts repeats some, and the density weights compensate.
        repeated = np.arange(sample_count) % len(pairs)
        previous = trajectory[index[:-1]]
        if not (np.isnan(previous).all() or np.allclose(previous, pairs[repeated], 1e-4, 1e-6)):
            raise ValueError("the partitions have different trajectories, which is not supported")
        previous[0] = as_finite("the trajectory", pairs[repeated])
        kspace[index] = np.concatenate([_get_samples(readout) for readout in group], axis=1)[
            :, repeated
        ]
    if len(set(partitions)) <= np.ptp(partitions) or len(set(partitions)) < partition_count / 2:
        raise ValueError(
            "holds a 3-D trajectory or undersampled partitions, which is not supported"
        )
    if np.isnan(trajectory).any():
        raise ValueError("some combinations of slice, contrast, set and frame have no readouts")
    trajectory = _to_cycles_per_pixel(trajectory, encoding, unit)
    extension = 1.0
    if encoding.voxel_size:
        extension = np.clip(encoding.encoded_fov[0] / encoding.recon_fov[0], 1, _MAX_FOV_EXTENSION)
    grid = (*(size + 2 * round(size * (extension - 1) / 2) for size in encoding.recon_size[:2]),)
    kspace = as_finite("the k-space", kspace)[..., None]
    return (*grid, partition_count), {
        "kspace": np.moveaxis(kspace, (-1, -2, -4, -3), range(4)),
        "trajectory": np.moveaxis(trajectory[..., None], (-2, -3, -4, -1), range(4)),
    }


def _to_cycles_per_pixel(trajectory: Array, encoding: Encoding, unit: str | None) -> Array:
    """ISMRMRD defines no unit. Cycles per field of view may refer to either encoding space."""
    recon, oversampled = encoding.recon_size[:2], (encoding.encoded_size[0],) * 2
    is_oversampled = np.abs(trajectory).max() > (max(recon) + oversampled[0]) / 4 > max(recon) / 2
    return convert_trajectory(trajectory, oversampled if is_oversampled else recon, unit)[0]


def _compute_noise_covariance(noise: list[Readout], coil_count: int) -> Array | None:
    """Return the covariance of the noise readouts, if they have enough samples."""
    blocks = [_get_samples(readout) for readout in noise if readout.active_channels == coil_count]
    if sum(block.shape[1] for block in blocks) < MIN_SAMPLES_PER_COIL * coil_count:
        return None
    samples = as_finite("the noise scan", np.concatenate(blocks, axis=1))
    return estimate_scan_covariance(samples) if samples.any() else None


def _compute_geometry(
    readouts: list[Readout], encoding: Encoding, image_size: tuple[int, ...], file: Path
) -> tuple[tuple[float, ...] | None, Array | None]:
    """Return the voxel size and the affine, from a readout of each slice in spatial order."""
    if (voxel_size := encoding.voxel_size) is None:
        return None, None
    directions = np.array(
        [[readout.read_dir, readout.phase_dir, readout.slice_dir] for readout in readouts]
    )
    if not np.allclose(directions[0] @ directions[0].T, np.eye(3), atol=1e-3):
        return voxel_size, None
    steps = directions[0].T * voxel_size
    positions = np.array([readout.position for readout in readouts])
    gaps = np.diff(positions, axis=0)
    if image_size[2] == 1 and (gaps.any() or np.diff(directions, axis=0).any()):
        is_parallel = np.allclose(directions, directions[0], atol=1e-3)
        if not is_parallel or np.abs(gaps - gaps[0]).max() > _POSITION_TOLERANCE_MM:
            _logger.info("%s: the slices are not a regular stack, so it has no orientation", file)
            return voxel_size, None
        if gaps.any():
            steps[:, 2] = gaps[0]
    affine = np.eye(4)
    affine[:3] = np.column_stack([steps, positions[0] - steps @ (np.array(image_size) // 2)])
    affine[:2] *= -1  # ISMRMRD's axes point left and posterior, and NIfTI's right and anterior
    return tuple(np.linalg.norm(steps, axis=0).tolist()), affine
