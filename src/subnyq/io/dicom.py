"""DICOM images, with one frame or many."""

import warnings
from math import prod
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
from pydicom.encaps import generate_frames
from pydicom.pixels import apply_color_lut, pixel_array
from pydicom.uid import JPEGLSTransferSyntaxes, JPEGTransferSyntaxes

from subnyq._validation import Array, check_shape
from subnyq.io.numpy_files import check_size


def read_dicom(path: Path) -> tuple[Array, float | None]:
    """Return (frames, height, width, channels) and the declared white level.

    A rescale slope and intercept are applied, which gives Hounsfield units for CT. A display
    window is not.
    """
    with warnings.catch_warnings(action="ignore"):  # about tags that deviate from the standard
        dataset = pydicom.dcmread(path)
        if not any(f"{kind}PixelData" in dataset for kind in ("", "Float", "DoubleFloat")):
            raise ValueError("is a DICOM file without pixel data")
        shape = check_shape((dataset.Rows, dataset.Columns, dataset.SamplesPerPixel))
        frame_count = int(dataset.get("NumberOfFrames") or 1)
        check_size(frame_count * prod(shape) * dataset.BitsAllocated // 8, path)
        try:
            pixels = pixel_array(dataset).reshape(-1, *shape)
        except RuntimeError, NotImplementedError:
            pixels = _decode_jpeg_frames(dataset, frame_count).reshape(-1, *shape)
        if dataset.PhotometricInterpretation == "PALETTE COLOR":
            return apply_color_lut(pixels[..., 0], dataset), None
    peak = 2**dataset.BitsStored - 1 if pixels.dtype.kind == "u" else None
    if dataset.PhotometricInterpretation == "MONOCHROME1" and peak:  # 0 is white
        pixels = peak - pixels
    # Enhanced multi-frame files keep the rescale in functional groups, shared or for each frame.
    groups = [
        *dataset.get("SharedFunctionalGroupsSequence", []),
        *dataset.get("PerFrameFunctionalGroupsSequence", []),
    ]
    items = [item for group in groups for item in group.get("PixelValueTransformationSequence", [])]
    rescales = [
        (item.get("RescaleSlope") or 1, item.get("RescaleIntercept") or 0)
        for item in items or [dataset]
    ]
    if all(rescale == (1, 0) for rescale in rescales):
        return pixels, peak
    slopes, intercepts = np.array(rescales, np.float32).T.reshape(2, -1, 1, 1, 1)
    return pixels * slopes + intercepts, None


def _decode_jpeg_frames(dataset: pydicom.Dataset, frame_count: int) -> Array:
    """Decode the lossless and 12-bit JPEG of clinical archives, for which pydicom needs plugins."""
    syntax = dataset.file_meta.TransferSyntaxUID
    if (
        syntax not in (*JPEGLSTransferSyntaxes, *JPEGTransferSyntaxes)
        or dataset.SamplesPerPixel > 1
    ):
        raise ValueError(
            f"uses the DICOM compression {syntax.name!r} in a form that cannot be decoded"
        )
    decode = (
        imagecodecs.jpeg_decode if syntax in JPEGTransferSyntaxes else imagecodecs.jpegls_decode
    )
    frames = generate_frames(dataset.PixelData, number_of_frames=frame_count)
    pixels = np.stack([decode(frame) for frame in frames])
    if not dataset.PixelRepresentation:
        return pixels
    unused_bits = 8 * pixels.itemsize - dataset.BitsStored  # the shifts extend the sign
    return (pixels << unused_bits).view(f"i{pixels.itemsize}") >> unused_bits
