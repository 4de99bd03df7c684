"""Scores of one image against another. Neither clips, crops a border or changes colour space."""

from math import inf, log10

import numpy as np
from numpy.typing import ArrayLike

from subnyq._validation import Array, as_finite, check_number

_WINDOW_SIZE = 11


def psnr(a: ArrayLike, b: ArrayLike, peak: float = 255) -> float:
    """Compute the peak signal-to-noise ratio over all pixels and channels together.

    Parameters
    ----------
    a, b : array_like of one shape, real or complex
    peak : float
        The value of white, in the units of the images.

    Returns
    -------
    float
        ``10 log10(peak**2 / mean(abs(a - b)**2))`` in dB; infinity for equal images.

    Examples
    --------
    >>> round(sq.psnr(np.full((4, 4), 100), np.full((4, 4), 110)), 2)
    28.13
    """
    first, second = _normalize_pair(a, b, peak)
    error = float(np.mean(np.abs(first - second) ** 2))
    return -10 * log10(error) if error else inf


def ssim(a: ArrayLike, b: ArrayLike, peak: float = 255) -> float:
    """Compute the structural similarity under a Gaussian window of sigma 1.5.

    Parameters
    ----------
    a, b : array_like of one shape, (height, width) or (height, width, channels)
    peak : float
        The value of white, in the units of the images.

    Returns
    -------
    float
        The mean over the channels, and over the 11×11 windows that lie inside the image; a smaller
        image has its edge mirrored. Equal images score 1.

    References
    ----------
    Wang, Bovik, Sheikh and Simoncelli, IEEE Trans. Image Process. 13(4), 2004.

    Examples
    --------
    >>> image = np.add.outer(np.arange(16), np.arange(16))
    >>> round(sq.ssim(image, image, peak=30), 2)
    1.0
    """
    from skimage.metrics import structural_similarity

    first, second = _normalize_pair(a, b, peak)
    if first.ndim not in (2, 3) or np.iscomplexobj(first) or np.iscomplexobj(second):
        raise ValueError(
            "ssim needs real images of shape (height, width) or (height, width, channels), "
            f"got {first.dtype} and {second.dtype} of shape {first.shape}"
        )
    size = min(_WINDOW_SIZE, *first.shape[:2])
    score = structural_similarity(
        first,
        second,
        win_size=size - 1 + size % 2,
        data_range=1.0,
        channel_axis=2 if first.ndim == 3 else None,
        gaussian_weights=True,
        use_sample_covariance=False,
    )
    return float(score)


def _normalize_pair(a: ArrayLike, b: ArrayLike, peak: float) -> tuple[Array, Array]:
    """Return both images in double precision, with white at 1."""
    white = np.float64(check_number("peak", peak, positive=True))
    first, second = as_finite("a", a), as_finite("b", b)
    if first.shape != second.shape or not first.size:
        raise ValueError(
            f"the images must have one shape and not be empty, got {first.shape} and {second.shape}"
        )
    return first / white, second / white
