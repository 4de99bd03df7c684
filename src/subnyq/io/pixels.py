"""Decoded pixels, and the conversions that all image formats share."""

from dataclasses import dataclass

import numpy as np

from subnyq._validation import Array

# A background is rejected if this fraction of the visible pixels would vanish on it.
_MAX_HIDDEN_FRACTION = 0.25


@dataclass(frozen=True)
class ImageFile:
    """The content of an image file.

    `pixels` is (height, width[, channels]), after a frame axis if `has_frames`. `peak` is the
    white level that the file declares, if that is less than the range of the dtype.
    """

    pixels: Array
    has_frames: bool = False
    peak: float | None = None


def get_white_level(dtype: np.dtype) -> float:
    """Return the largest value of an integer dtype, or else 1."""
    return float(np.iinfo(dtype).max) if dtype.kind in "iu" else 1.0


def composite_alpha(pixels: Array, white: float, *, premultiplied: bool = False) -> Array:
    """Blend (..., channels + alpha) over white, or over black or gray if that hides the content."""
    color, alpha = pixels[..., :-1], pixels[..., -1:]
    if alpha.min() >= white:
        return color
    opacity = alpha / np.float32(white)
    visible = color if premultiplied else color * opacity
    tolerance, limit = 0.1 * white * opacity, _MAX_HIDDEN_FRACTION * opacity.sum()
    for background in (white, 0, white / 2):
        is_hidden = (abs(visible - background * opacity) <= tolerance).all(axis=-1)
        if opacity[is_hidden].sum() <= limit:
            break
    blended = visible + background * (1 - opacity)
    if color.dtype.kind in "iu":
        blended = np.rint(blended).clip(0, white)
    return blended.astype(color.dtype)


def apply_orientation(pixels: Array, orientation: int) -> Array:
    """Rotate and flip (frames, height, width, channels) as an EXIF orientation specifies."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(1, 2)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, :, ::-1]
    return pixels[:, ::-1] if orientation in (3, 4, 7, 8) else pixels


def collapse_gray(pixels: Array) -> Array:
    """Return one channel if all channels are equal."""
    return pixels[..., :1] if (pixels == pixels[..., :1]).all() else pixels
