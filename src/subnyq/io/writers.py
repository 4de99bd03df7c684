"""Writers of images, videos and arrays. The suffix of the file name selects the format."""

from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import BinaryIO

import numpy as np

from subnyq._validation import Array
from subnyq.io import bart, nifti
from subnyq.io.filesystem import FileError, PathLike, check_writable, open_atomic, write_atomic
from subnyq.io.pixel_scaling import quantize, to_display_pixels, to_source_dtype
from subnyq.io.scan_layout import ScanLayout

__all__ = [
    "ARRAY_FORMATS",
    "IMAGE_FORMATS",
    "OutputSpec",
    "check_array_output",
    "check_format",
    "check_output",
    "encode_png",
    "get_suffix",
    "list_output_files",
    "quantize",
    "write_array",
    "write_image",
]

ARRAY_FORMATS = (".npy", ".mat", ".cfl")
IMAGE_FORMATS = (".png", ".gif", ".tif", ".tiff", *ARRAY_FORMATS, *nifti.NIFTI_SUFFIXES)

_MAX_MAT_BYTES = 2**31
_MAT_DESCRIPTION = b"MATLAB 5.0 MAT-file, written by subnyq".ljust(116)
_GIF_FRAME_MILLISECONDS = 100
_IMAGEJ_DTYPES = ("uint8", "uint16", "int16", "float32")


@dataclass(frozen=True)
class OutputSpec:
    """What an output file has to hold.

    Attributes
    ----------
    shape : tuple of int
        One frame's (height, width) or (height, width, channels).
    depth : str, optional
        The dtype of the image that was measured. None means measurements in other units.
    frame_count : int, optional
        The length of a stack. None means one image.
    is_complex : bool
    layout : ScanLayout, optional
        The axes of a scan, which may have several axes of frames.
    """

    shape: tuple[int, ...]
    depth: str | None = None
    frame_count: int | None = None
    is_complex: bool = False
    layout: ScanLayout | None = None

    @property
    def channel_count(self) -> int:
        return prod(self.shape[2:])

    @property
    def default_suffix(self) -> str:
        """The suffix of the simplest format that loses nothing."""
        if self.is_complex and (self.depth or "complex").startswith("complex"):
            return ".npy"
        fits_png = (self.frame_count or 1) == 1 and self.channel_count in (1, 3)
        return ".png" if fits_png and self.depth in (None, "bool", "uint8", "uint16") else ".tif"


def get_suffix(path: PathLike) -> str:
    """Return the suffix in lower case; that of a compressed NIfTI file has two parts."""
    is_compressed_nifti = Path(path).name.lower().endswith(".nii.gz")
    return ".nii.gz" if is_compressed_nifti else Path(path).suffix.lower()


def list_output_files(path: PathLike) -> list[Path]:
    """Return the files that writing to `path` creates: BART's format has two."""
    file = Path(path)
    return [file, file.with_suffix(".hdr")] if get_suffix(file) == ".cfl" else [file]


def check_format(path: PathLike, formats: tuple[str, ...]) -> str:
    """Return the suffix of `path`, or raise FileError if it is not in `formats`."""
    suffix = get_suffix(path)
    if suffix not in formats:
        raise FileError(f"{path}: cannot write {suffix or 'that'}; use {', '.join(formats)}")
    return suffix


def check_output(path: PathLike, spec: OutputSpec, *, overwrite: bool = False) -> None:
    """Raise now, before any solving, the errors that `write_image` would raise."""
    suffix = check_format(path, IMAGE_FORMATS)
    if suffix in (".png", ".gif") and spec.channel_count not in (1, 3):
        raise FileError(
            f"{path}: a {suffix[1:].upper()} cannot hold {spec.channel_count} channels; "
            "use .tif or .npy"
        )
    if suffix == ".png" and (spec.frame_count or 1) > 1:
        raise FileError(
            f"{path}: a PNG cannot hold {spec.frame_count} frames; use .gif, .tif or .npy"
        )
    if suffix in nifti.NIFTI_SUFFIXES:
        nifti.check_nifti_support()
    check_array_output(path, overwrite=overwrite)


def check_array_output(path: PathLike, *, overwrite: bool) -> None:
    """Raise FileError unless every file that belongs to `path` can be written."""
    for file in list_output_files(path):
        check_writable(file, overwrite=overwrite)


def write_image(
    path: PathLike,
    image: Array,
    *,
    depth: str | None = None,
    stacked: bool = False,
    layout: ScanLayout | None = None,
    overwrite: bool = False,
) -> None:
    """Write an image or a stack of frames atomically.

    .npy, .mat and .cfl keep the values. PNG, GIF and TIFF hold the magnitude of a complex image,
    and use one brightness scale for all frames.

    Parameters
    ----------
    path : path-like
        Its suffix is one of `IMAGE_FORMATS`.
    image : ndarray of shape ([frames,] height, width[, channels])
    depth : str, optional
        The dtype of the measured image, whose brightness is then kept. Without it, the values are
        stretched over the format's range.
    stacked : bool
        Whether the first axis of `image` holds frames.
    layout : ScanLayout, optional
        The axes that array formats give to the values of `image`.
    overwrite : bool
        Whether to replace an existing file.
    """
    frames = image if stacked else image[None]
    spec = OutputSpec(frames.shape[1:], depth, len(image) if stacked else None)
    check_output(path, spec, overwrite=overwrite)
    layout = layout or ScanLayout.from_shape(image.shape, stacked=stacked)
    suffix = get_suffix(path)
    if spec.channel_count == 1:
        frames = frames.reshape(frames.shape[:3])
    if suffix in nifti.NIFTI_SUFFIXES:
        nifti.write_nifti(path, image, layout, overwrite=overwrite)
    elif suffix in ARRAY_FORMATS:
        array = layout.to_bart_axes(image) if suffix == ".cfl" else image.reshape(layout.shape)
        write_array(path, array, name="image", overwrite=overwrite)
    elif suffix == ".png":
        pixels = to_display_pixels(frames, depth, np.uint16)[0]
        write_atomic(path, encode_png(pixels), overwrite=overwrite)
    else:
        with open_atomic(path, overwrite=overwrite) as stream:
            if suffix == ".gif":
                _write_gif(stream, to_display_pixels(frames, depth, np.uint8))
            elif stacked:
                _write_imagej_stack(stream, to_source_dtype(frames, depth))
            else:
                _write_tiff(stream, to_source_dtype(frames, depth)[0])


def write_array(path: PathLike, array: Array, *, name: str, overwrite: bool = False) -> None:
    """Write `array` atomically as .npy, .cfl, or the variable `name` of a .mat file."""
    suffix = check_format(path, ARRAY_FORMATS)
    if suffix == ".cfl":
        bart.write_cfl(Path(path), array, overwrite=overwrite)
        return
    if suffix == ".mat" and array.nbytes >= _MAX_MAT_BYTES:
        raise FileError(f"{path}: a .mat holds less than {_MAX_MAT_BYTES:,} bytes; use .npy")
    with open_atomic(path, overwrite=overwrite) as stream:
        if suffix == ".npy":
            np.save(stream, array, allow_pickle=False)
        else:
            from scipy.io import savemat

            savemat(stream, {name: array}, oned_as="column")
            stream.seek(0)
            stream.write(_MAT_DESCRIPTION)  # no time stamp, so that equal arrays give equal files


def encode_png(pixels: Array) -> bytes:
    """Encode uint8 or uint16 pixels, grayscale or RGB."""
    from imagecodecs import png_encode

    return bytes(png_encode(np.ascontiguousarray(pixels), level=3))


def _write_gif(stream: BinaryIO, frames: Array) -> None:
    from PIL import Image

    first, *others = map(Image.fromarray, frames)
    first.save(
        stream, "GIF", save_all=True, append_images=others, duration=_GIF_FRAME_MILLISECONDS, loop=0
    )


def _write_tiff(stream: BinaryIO, pixels: Array) -> None:
    from tifffile import imwrite

    photometric = "rgb" if pixels.shape[2:] == (3,) else "minisblack"
    planar_config = "contig" if pixels.ndim == 3 else None
    imwrite(stream, pixels, photometric=photometric, planarconfig=planar_config)


def _write_imagej_stack(stream: BinaryIO, frames: Array) -> None:
    """Write frames on ImageJ's time axis. Only 8-bit RGB has its channels within a page."""
    from tifffile import imwrite

    if frames.dtype.name not in _IMAGEJ_DTYPES:
        frames = frames.astype(np.float32)
    if frames.ndim == 3:
        axes = "TYX"
    elif frames.shape[3] == 3 and frames.dtype == np.uint8:
        axes = "TYXS"
    else:
        axes, frames = "TCYX", np.moveaxis(frames, 3, 1)
    imwrite(stream, frames, kind="imagej", metadata={"axes": axes})
