"""Priors as standalone denoisers, for use in other solvers."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from subnyq._runtime.allocator import reserve_heap
from subnyq._runtime.threads import limit_blas_threads
from subnyq._validation import Array, as_finite, check_number, check_shape
from subnyq.priors.base import Conditions, Prior, to_real_channels
from subnyq.registry import load_method

# Relative to the image's range. A larger sigma has no further effect, and can overflow float32.
_MAX_RELATIVE_SIGMA = 10.0


def denoise(
    image: ArrayLike,
    sigma: float,
    *,
    method: str | Prior | type[Prior] = "adaptive",
    **settings: Any,
) -> Array:
    """Remove white Gaussian noise from an image with one of the priors.

    Parameters
    ----------
    image : array_like of shape (height, width) or (height, width, channels)
        Real or complex, in any units.
    sigma : float
        Standard deviation of the noise, in the units of `image`; if that is complex, of each of
        the real and imaginary parts.
    method : str, Prior or subclass of Prior
        A method that has a prior, such as "adaptive", "cs-nlr" or "tv".
    **settings
        Override the prior's settings.

    Returns
    -------
    ndarray
        The denoised image, with the shape, units and precision of `image`.

    Examples
    --------
    >>> image = np.tile(np.linspace(0, 255, 32), (32, 1))
    >>> noisy = image + np.random.default_rng(0).normal(0, 20, image.shape)
    >>> sq.psnr(sq.denoise(noisy, sigma=20), image) > sq.psnr(noisy, image) + 6
    True
    """
    noisy = as_finite("image", image)
    check_shape(noisy.shape)
    sigma, is_complex = check_number("sigma", sigma), np.iscomplexobj(noisy)
    offset = 0.0 if is_complex else noisy.mean()
    scale = float(np.abs(noisy).max() if is_complex else np.ptp(noisy))
    normalized = to_real_channels((noisy - offset) / (scale or 1.0))
    target = load_method(method, as_denoiser=True) if isinstance(method, str) else method
    if isinstance(target, type) and issubclass(target, Prior):
        target = target.tuned(Conditions("balanced", normalized.shape, 1.0, is_complex))
    if not isinstance(target, Prior):
        raise ValueError(f"{method!r} needs measurements, so it cannot serve as a denoiser")
    prior = target.with_settings(settings)
    if sigma <= 1e-7 * scale or scale == 0:
        return noisy.copy()
    with reserve_heap(normalized.size), limit_blas_threads():
        denoised = prior.denoise(normalized, min(sigma / scale, _MAX_RELATIVE_SIGMA), is_complex)
    values = denoised.view(np.complex64) if is_complex else denoised
    return values.reshape(noisy.shape).astype(noisy.dtype) * scale + offset
