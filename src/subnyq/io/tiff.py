"""TIFF files, including the stacks and hyperstacks of ImageJ, OME and microscopes."""

import logging
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TIFF, TiffFile, TiffFileError

from subnyq._validation import MAX_CHANNELS, Array, check_shape
from subnyq.io.numpy_files import check_size
from subnyq.io.pixels import apply_orientation, collapse_gray, composite_alpha, get_white_level

_log = logging.getLogger(__name__)

# tifffile's codes for channels, wavelengths and samples. Any other axis but Y and X holds frames.
_CHANNEL_AXES = "CES"
_MAX_UNLABELED_BANDS = 32


def read_tiff(path: Path) -> tuple[Array, float | None] | None:
    """Return (frames, height, width, channels) and the declared white level.

    The result is None for the color spaces that Pillow has to convert.
    """
    try:
        with TiffFile(path) as tiff:
            return _read_pages(tiff, path)
    except TiffFileError as error:
        raise EOFError(error) from None


def _read_pages(tiff: TiffFile, path: Path) -> tuple[Array, float | None] | None:
    if not tiff.pages:
        raise EOFError("the TIFF has no page")
    page = tiff.pages.first
    check_shape((page.imagelength, page.imagewidth, page.samplesperpixel))
    if page.compression not in TIFF.DECOMPRESSORS:
        name = getattr(page.compression, "name", page.compression)
        raise ValueError(f"uses the TIFF compression {name}, which is not supported")
    model, bit_depth = page.photometric, page.bitspersample
    is_jpeg = page.compression == COMPRESSION.JPEG  # whose decoder converts YCbCr
    if bit_depth == 8 and (
        model in (PHOTOMETRIC.SEPARATED, PHOTOMETRIC.CIELAB)
        or (model == PHOTOMETRIC.YCBCR and not is_jpeg)
    ):
        return None
    pixels = _read_series(tiff, path)
    is_unsigned = pixels.dtype.kind == "u"
    white = 2**bit_depth - 1 if is_unsigned else get_white_level(pixels.dtype)
    if pixels.dtype == bool:
        pixels, white, is_unsigned = pixels * np.uint8(255), 255, True
    # In a microscope's file a palette or an inversion is only a lookup table for display.
    # tifffile also marks every boolean array as inverted.
    is_mask = tiff.is_shaped and bit_depth == 1
    if not (tiff.is_imagej or tiff.is_ome or tiff.is_lsm or tiff.is_stk or is_mask):
        if model == PHOTOMETRIC.PALETTE and page.colormap is not None:
            palette = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
            pixels, white = (
                collapse_gray(
                    palette.astype(np.uint8)[pixels[..., 0] // (255 if bit_depth == 1 else 1)]
                ),
                255,
            )
        elif model == PHOTOMETRIC.MINISWHITE and is_unsigned:
            pixels[..., 0] = white - pixels[..., 0]
    color_count = 3 if model == PHOTOMETRIC.RGB else 1
    has_alpha = page.extrasamples in ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,))
    if has_alpha and pixels.shape[3] == color_count + 1:
        if _is_transparency(pixels[..., -1], white):
            is_premultiplied = page.extrasamples[0] == EXTRASAMPLE.ASSOCALPHA
            pixels = composite_alpha(pixels, white, premultiplied=is_premultiplied)
        else:
            _log.info(
                "%s: the channel labelled alpha is mostly translucent; taking it as a band", path
            )
    return apply_orientation(
        pixels, page.tags.valueof("Orientation", 1)
    ), white if is_unsigned else None


def _read_series(tiff: TiffFile, path: Path) -> Array:
    """Pages that were written one at a time are separate series, but still one stack."""
    series = [entry for entry in tiff.series if not entry.keyframe.is_reduced] or list(tiff.series)
    if tiff.is_lsm:
        series = series[:1]  # the second holds thumbnails
    if len({(entry.shape, entry.dtype) for entry in series}) > 1:
        shapes = ", ".join(f"{entry.shape} {entry.dtype}" for entry in series[:4])
        raise ValueError(f"holds images that differ in shape or type: {shapes}")
    check_size(sum(entry.nbytes for entry in series), path)
    _check_complete(tiff, series)
    shape, axes = series[0].shape, series[0].axes
    # tifffile saves a (height, width, bands) array as `height` pages of a few columns.
    if (
        axes == "QYX"
        and tiff.is_shaped
        and shape[2] <= min(_MAX_UNLABELED_BANDS, min(shape[:2]) / 2)
    ):
        axes = "YXS"
    elif axes == "CYXS" or (axes == "CYX" and shape[0] > MAX_CHANNELS):
        axes = axes.replace("C", "T")  # its default label for the frames of an ImageJ stack
    frame_axes = [i for i, code in enumerate(axes) if code not in "YX" + _CHANNEL_AXES]
    channel_axes = [i for i, code in enumerate(axes) if code in _CHANNEL_AXES]
    order = [*frame_axes, axes.index("Y"), axes.index("X"), *channel_axes]
    channel_count = prod(shape[i] for i in channel_axes)
    frame_shape = check_shape((shape[axes.index("Y")], shape[axes.index("X")], channel_count))
    stacks = [entry.asarray().transpose(order).reshape(-1, *frame_shape) for entry in series]
    return stacks[0] if len(stacks) == 1 else np.concatenate(stacks)


def _check_complete(tiff: TiffFile, series: list[Any]) -> None:
    """tifffile returns the pages that it finds, so a truncated stack would lose frames."""
    last, handle = tiff.pages[-1], tiff.filehandle
    handle.seek(tiff.pages.next_page_offset or 0)
    is_chain_broken = any(handle.read(tiff.tiff.offsetsize))
    declared_count = (tiff.imagej_metadata or {}).get("images", 0)
    if (
        is_chain_broken
        or max(np.add(last.dataoffsets, last.databytecounts), default=0) > handle.size
        or declared_count > sum(entry.size // entry.keyframe.size for entry in series)
    ):
        raise EOFError("the TIFF's pages extend past the end of the file")


def _is_transparency(alpha: Array, white: float) -> bool:
    """Writers label any fourth band as alpha. True alpha is constant, or often fully opaque."""
    is_often_opaque = 4 * np.count_nonzero(alpha == white) >= np.count_nonzero(alpha)
    return bool(alpha.max() > 0 and (is_often_opaque or alpha.min() == alpha.max()))
