"""The images of a comparison, scaled to the range that it scores."""

import logging
from dataclasses import dataclass
from math import prod

import numpy as np

from subnyq._validation import Array, as_finite, check_shape
from subnyq.io.images import to_grayscale
from subnyq.io.pixels import ImageFile

_log = logging.getLogger(__name__)

PEAK = 255


@dataclass(frozen=True)
class GroundTruth:
    """An image or clip on 0 to 255, as float32 of shape (frames, height, width[, channels]).

    `peak` is the range, in the source's units, that was scaled to 255. A cube is scored by bands.
    """

    frames: Array
    is_clip: bool
    is_cube: bool
    peak: float

    @property
    def shape(self) -> tuple[int, ...]:
        return self.frames.shape[not self.is_clip :]


def make_ground_truth(
    name: str,
    image: ImageFile,
    *,
    peak: float | None,
    is_gray: bool,
    is_spectral: bool,
    frame_count: int | None,
) -> GroundTruth:
    """Scale `image`, and fit it to an operator that measures `frame_count` frames at once."""
    pixels, is_clip = image.pixels, image.has_frames
    if np.iscomplexobj(pixels):
        raise ValueError("is complex, but a comparison needs real images")
    if is_spectral and is_clip and pixels.ndim == 3:  # a stack of bands
        pixels, is_clip = np.moveaxis(pixels, 0, -1), False
    frames = as_finite("the image", pixels if is_clip else pixels[None])
    check_shape(frames.shape[1:])
    if frame_count and len(frames) < frame_count:
        raise ValueError(
            f"has {len(frames)} frames (shape {pixels.shape}), but one snapshot needs {frame_count}"
        )
    low, high = min(0.0, float(frames.min())), float(frames.max())
    if peak is None:
        peak = image.peak if image.peak and high <= image.peak else _infer_peak(pixels, low, high)
        if peak not in (1, PEAK, 2**16 - 1):
            _log.info("%s: scoring with the peak %g; to use another, give --peak", name, peak)
    elif high - low > peak:
        raise ValueError(f"has values from {low:g} to {high:g}, which exceed the peak {peak:g}")
    if frame_count and (surplus := len(frames) % frame_count):
        _log.info("%s: omitting the last %d frames, which fill no snapshot", name, surplus)
        frames = frames[:-surplus]
    if is_gray:
        frames = np.stack([to_grayscale(frame) for frame in frames])
    scaled = np.ascontiguousarray((frames - np.float64(low)) * (PEAK / peak), np.float32)
    return GroundTruth(scaled, is_clip, is_spectral or prod(frames.shape[3:]) > 3, float(peak))


def _infer_peak(pixels: Array, low: float, high: float) -> float:
    """Return the smallest usual white level that holds the values, so no score is inflated.

    The dtype is no evidence: cameras store 10, 12 or 14 bits in 16, and arrays are cast freely.
    """
    value_range = high - low
    if pixels.dtype.kind == "f" and (pixels != np.rint(pixels)).any():
        whites = [white for white in (1, PEAK) if low == 0 and white / 2 <= high <= white]
        return whites[0] if whites else value_range
    if value_range <= 1:
        return 1.0
    bit_count = int(value_range).bit_length()
    return 2.0 ** max(8, bit_count + bit_count % 2) - 1
