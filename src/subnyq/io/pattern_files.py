"""An operator's patterns as one array, or as numbered images for a mirror device."""

import re
from collections.abc import Callable, Iterator
from math import prod
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from subnyq._validation import Array
from subnyq.io.filesystem import (
    ExistingFileError,
    FileError,
    check_output_directory,
    open_atomic,
    reserve_temporary_path,
)
from subnyq.io.measurements import load, save
from subnyq.io.numpy_files import MAX_BYTES
from subnyq.io.writers import check_array_output, encode_png, quantize, write_array
from subnyq.operators import Operator
from subnyq.operators.patterns import Patterns

OPERATOR_FILE = "operator.npz"
MAX_FRAME_VALUES = 2**37

_FILE_NAME = re.compile(rf"frame-\d+\.(png|bmp)|{re.escape(OPERATOR_FILE)}")


def write_stack(
    path: Path,
    patterns: Patterns,
    *,
    pairs: bool,
    overwrite: bool,
    report: Callable[[int, int], None],
) -> int:
    """Write (count, *pattern's shape), and return the count. A .npy is written in chunks."""
    check_array_output(path, overwrite=overwrite)
    dtype = np.dtype(np.complex128 if patterns.op.complex_image else np.float64)
    if (size := len(patterns) * (1 + pairs) * prod(patterns.shape) * dtype.itemsize) > MAX_BYTES:
        raise FileError(f"{path}: the patterns take {size:,} bytes; the limit is {MAX_BYTES:,}")
    count = patterns.frame_count if pairs else len(patterns)

    def iterate_chunks() -> Iterator[Array]:
        done = 0
        for chunk in (
            (frame[None] for frame in patterns.frames()) if pairs else patterns.iterate_chunks()
        ):
            yield np.ascontiguousarray(chunk, dtype)
            report(done := done + len(chunk), count)

    if path.suffix.lower() != ".npy":
        write_array(
            path, np.concatenate(list(iterate_chunks())), name="patterns", overwrite=overwrite
        )
        return count
    with open_atomic(path, overwrite=overwrite) as stream:
        header = {"descr": dtype.str, "fortran_order": False, "shape": (count, *patterns.shape)}
        npy.write_array_header_1_0(stream, header)
        for chunk in iterate_chunks():
            stream.write(chunk.data)
    return count


def list_pattern_files(directory: Path) -> list[Path]:
    """Return the files in `directory` that `write_frames` replaces."""
    return [file for file in directory.glob("*") if _FILE_NAME.fullmatch(file.name)]


def write_frames(
    directory: Path,
    patterns: Patterns,
    *,
    suffix: str,
    bits: int | None,
    scale: int,
    overwrite: bool,
    report: Callable[[int, int], None],
) -> int:
    """Write each frame as an image, and the operator beside them; return the count of frames.

    Frames of an earlier set are removed with `overwrite`, since a device would display them too.
    """
    check_output_directory(directory)
    old_files = list_pattern_files(directory)
    if old_files and not overwrite:
        raise ExistingFileError(
            f"{directory}: already holds patterns; to replace them give --force"
        )
    if len(patterns) * prod(patterns.shape) * scale**2 > MAX_FRAME_VALUES:
        raise FileError(
            f"{directory}: the patterns have more than {MAX_FRAME_VALUES:,} pixels in all"
        )
    if patterns.shape[2:] not in ((), (3,)):
        raise FileError(f"{directory}: an image cannot hold {patterns.shape[2]} channels; use .npy")
    if suffix == ".bmp" and bits == 16:
        raise ValueError("a BMP holds 8 bits, not 16")
    is_8_bit = bits == 8 or suffix == ".bmp" or (bits is None and patterns.binary)
    dtype, count = np.uint8 if is_8_bit else np.uint16, patterns.frame_count
    with reserve_temporary_path(directory) as temporary:
        temporary.mkdir()
        for number, frame in enumerate(patterns.frames(), start=1):
            pixels = quantize(frame * np.iinfo(dtype).max, dtype).repeat(scale, 0).repeat(scale, 1)
            file = temporary / f"frame-{number:0{max(5, len(str(count)))}}{suffix}"
            _write_frame(file, pixels, binary=patterns.binary and bits is None)
            report(number, count)
        save(temporary / OPERATOR_FILE, np.zeros(patterns.op.out_shape, np.float32), patterns.op)
        for file in old_files:
            file.unlink()
        for file in sorted(
            temporary.iterdir()
        ):  # the operator comes last, and marks the set as complete
            file.rename(directory / file.name)
    return count


def _write_frame(file: Path, pixels: Array, *, binary: bool) -> None:
    if file.suffix == ".png":
        file.write_bytes(encode_png(pixels))
    else:
        from PIL import Image

        Image.fromarray(pixels > 0 if binary and pixels.ndim == 2 else pixels).save(file)


def read_operator(path: Path) -> Operator:
    """Read the operator of a directory of frames, or of any measurement file."""
    if not path.is_dir():
        return load(path)[1]
    if not (path / OPERATOR_FILE).exists():
        raise FileError(
            f"{path}: has no {OPERATOR_FILE}, so `subnyq patterns` did not write it; "
            "give a directory of your own patterns as --matrix"
        )
    return load(path / OPERATOR_FILE)[1]
