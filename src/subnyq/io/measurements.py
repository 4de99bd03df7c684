"""The measurement file: an .npz with the measurements and the arguments of their operator."""

import json
from dataclasses import dataclass, field
from math import prod
from typing import Any, BinaryIO
from zipfile import is_zipfile

import numpy as np
from numpy.typing import ArrayLike

from subnyq._validation import Array, check_choice, check_number
from subnyq.io.filesystem import PathLike, open_atomic, wrap_read_errors
from subnyq.io.numpy_files import Archive, check_size
from subnyq.io.operator_arguments import OperatorEncoder, decode_operator
from subnyq.operators import Operator

FORMAT = "subnyq-measurements"
VERSION = 1
DEPTHS = (
    *(f"{kind}{bits}" for kind in ("uint", "int") for bits in (8, 16, 32, 64)),
    *("bool", "float16", "float32", "float64", "complex64", "complex128"),
)

_MAX_HEADER_BYTES = 2**26
_PROBE_LENGTH = 32
_PROBE_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Measurements:
    """The contents of a measurement file; `save` describes the fields."""

    y: Array = field(repr=False)
    op: Operator
    depth: str | None
    noise: float | None
    probe: Array = field(repr=False)


def save(
    path: PathLike,
    y: ArrayLike,
    op: Operator,
    *,
    noise: float | None = None,
    depth: str | None = None,
    overwrite: bool = False,
) -> None:
    """Write measurements and their operator to a measurement file, atomically.

    Parameters
    ----------
    path : str or PathLike
        The file to write, by convention with the suffix ".npz".
    y : array_like of shape `op.out_shape`
        The measurements.
    op : Operator
        A user's subclass is stored by its class name and `Operator.get_arguments`.
    noise : float, optional
        Standard deviation of the noise in `y`, in its units, if known.
    depth : str, optional
        The dtype of the measured image, such as "uint8". The command then writes its result with
        the same dtype and brightness.
    overwrite : bool
        Whether to replace an existing file.

    Raises
    ------
    FileExistsError
        If `path` exists and `overwrite` is false.

    Examples
    --------
    >>> op = sq.Spectral((32, 32), rate=0.25)
    >>> sq.save("measurements.npz", op(np.ones((32, 32))), op, depth="uint8")
    """
    with open_atomic(path, overwrite=overwrite) as stream:
        dump(stream, y, op, noise=noise, depth=depth)


def dump(
    stream: BinaryIO, y: ArrayLike, op: Operator, *, noise: float | None, depth: str | None
) -> None:
    encoder = OperatorEncoder()
    measurements = op.check_measurements(y)
    header = {
        "format": FORMAT,
        "version": VERSION,
        **encoder.encode_operator(op),
        **_check_metadata(depth, noise),
        "probe": _compute_probe(op).tolist(),
    }
    try:
        text = json.dumps(header, allow_nan=False, default=np.generic.item)
    except TypeError:
        raise ValueError(
            f"{op!r} cannot be saved: an argument is neither JSON nor an array"
        ) from None
    np.savez(stream, header=np.array(text), y=measurements, allow_pickle=False, **encoder.arrays)


def load(path: PathLike) -> tuple[Array, Operator]:
    """Read a measurement file. Nothing is unpickled or imported on the file's behalf.

    Parameters
    ----------
    path : str or PathLike
        A file from `save` or `subnyq sense`.

    Returns
    -------
    y : ndarray of shape `op.out_shape`
        The measurements.
    op : Operator
        Their operator. If it is a user's subclass, that must already be defined.

    Raises
    ------
    ValueError
        If the file is corrupt, or is not a measurement file.

    Examples
    --------
    >>> op = sq.Spectral((32, 32), rate=0.25)
    >>> sq.save("measurements.npz", op(np.ones((32, 32))), op)
    >>> y, op = sq.load("measurements.npz")
    >>> op
    Spectral(shape=(32, 32), rate=0.25)
    """
    stored = read_measurements(path)
    with wrap_read_errors(path, "a measurement file"):
        check_probe(stored.op, stored.probe)
    return stored.y, stored.op


def read_measurements(path: PathLike) -> Measurements:
    """Read a measurement file. The caller runs `check_probe`, which is expensive."""
    with wrap_read_errors(path, "a measurement file") as file:
        with file.open("rb") as stream:
            if stream.read(2) != b"PK":
                raise ValueError("not a measurement file of subnyq")
        if not is_zipfile(file):
            raise ValueError("truncated or corrupt: the end of the archive is missing")
        with Archive(file) as archive:
            check_size(sum(map(archive.size, archive.names)), file)
            header = _read_header(archive)
            op = decode_operator(header, archive)
            if (shape := archive.describe("y")[0]) != op.out_shape:
                raise ValueError(f"y has shape {shape}, but {op!r} needs {op.out_shape}")
            y = op.check_measurements(archive.read("y"))
        metadata = _check_metadata(header["depth"], header["noise"])
        return Measurements(y, op, probe=np.array(header["probe"], float), **metadata)


def is_measurement_file(path: PathLike) -> bool:
    with wrap_read_errors(path, "an archive") as file:
        if not is_zipfile(file):
            return False
        with Archive(file) as archive:
            return _has_header(archive)


def is_same_operator(first: Operator, second: Operator) -> bool:
    """Return whether both operators serialise identically, so that either can replace the other."""

    def serialize(op: Operator) -> dict[str, Any]:
        encoder = OperatorEncoder()
        return {"header": repr(encoder.encode_operator(op)), **encoder.arrays}

    first_contents, second_contents = serialize(first), serialize(second)
    return all(np.array_equal(first_contents[key], second_contents[key]) for key in first_contents)


def _has_header(archive: Archive) -> bool:
    return {"header", "y"} <= set(archive.names) and archive.describe("header")[1].kind in "US"


def _read_header(archive: Archive) -> dict[str, Any]:
    if not _has_header(archive):
        raise ValueError("not a measurement file of subnyq: it needs the arrays 'header' and 'y'")
    if archive.size("header") > _MAX_HEADER_BYTES:
        raise ValueError(f"the header is too large: the limit is {_MAX_HEADER_BYTES:,} bytes")
    try:
        header = json.loads(archive.read("header").item())
    except json.JSONDecodeError as error:
        raise ValueError(
            f"not a measurement file of subnyq: its header is not JSON ({error})"
        ) from None
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise ValueError("not a measurement file of subnyq: its header names another format")
    if header.get("version") != VERSION:
        raise ValueError(
            f"has format version {header.get('version')}, but this release reads version "
            f"{VERSION}; upgrade subnyq"
        )
    if missing := {"operator", "arguments", "depth", "noise", "probe"} - set(header):
        raise ValueError(f"corrupt: the header lacks {', '.join(sorted(missing))}")
    return header


def _check_metadata(depth: str | None, noise: float | None) -> dict[str, Any]:
    if depth is not None:
        check_choice("depth", depth, DEPTHS)
    return {"depth": depth, "noise": None if noise is None else check_number("noise", noise)}


def _compute_probe(op: Operator) -> Array:
    """Return a checksum: the response to a fixed image, reduced to sums with fixed signs.

    Stored files depend on every detail of this.
    """
    bits = np.random.PCG64(1)

    def sample_bytes(count: int) -> Array:
        return bits.random_raw(-(-count // 8)).astype("<u8", copy=False).view(np.int8)[:count]

    response = op(sample_bytes(prod(op.shape)).astype(np.float32).reshape(op.shape)).ravel()
    if np.iscomplexobj(response):
        response = np.concatenate([response.real, response.imag])
    signed = np.where(sample_bytes(response.size) < 0, -response, response)
    folded = np.pad(signed, (0, -signed.size % _PROBE_LENGTH)).reshape(-1, _PROBE_LENGTH)
    return folded.sum(axis=0, dtype=np.float64)


def check_probe(op: Operator, stored: Array) -> None:
    actual = _compute_probe(op)
    tolerance = _PROBE_TOLERANCE * np.abs(actual).max()
    if stored.shape != actual.shape or not (np.abs(actual - stored) <= tolerance).all():
        raise ValueError(
            f"{op!r} as rebuilt here does not give the stored response to the probe, so the "
            "image would be wrong; the file's header or arrays were changed"
        )
