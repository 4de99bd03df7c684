"""Smoothed projected Landweber: Mun and Fowler, 2009."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pywt
from scipy.ndimage import uniform_filter

from subnyq._validation import Array, check_choice, check_number
from subnyq.priors.shifted import ChannelDenoiser, ShiftedPrior
from subnyq.priors.shrinkage import compute_laplace_threshold

_LEVEL_COUNT = 3


@dataclass(frozen=True, kw_only=True)
class Spl(ShiftedPrior):
    """A 3×3 adaptive Wiener filter, then bivariate shrinkage of wavelet coefficients.

    A coefficient c and its parent p, one level coarser, have the penalty t sqrt(c^2 + p^2), where t
    adapts to the power of c's neighbours.
    """

    default_schedule = replace(ShiftedPrior.default_schedule, memory=0.5, average=0.5)
    batched = True

    weight: float = 0.4
    shifts: int = 2
    wavelet: str = "sym6"
    smoothing: float = 0.5  # the noise that the Wiener filter assumes, in units of sigma

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("wavelet", self.wavelet, pywt.wavelist(kind="discrete"))
        check_number("smoothing", self.smoothing)

    @property
    def period(self) -> int:
        return 2**_LEVEL_COUNT

    def fit(self, image: Array, sigma: float) -> ChannelDenoiser:
        return partial(self._denoise_channel, sigma=sigma)

    def _denoise_channel(self, channel: Array, sigma: float) -> Array:
        coarse, levels = decompose_wavelet(
            apply_wiener_filter(channel, self.smoothing * sigma), self.wavelet
        )
        for children, parents in zip(levels, [*levels[1:], None], strict=True):
            power = np.square(children)
            threshold = 1.5**0.5 * compute_laplace_threshold(compute_local_mean(power, 3), sigma)
            if parents is not None:
                height, width = power.shape[-2:]
                # Boundary coefficients make a level larger than half the one below it.
                upsampled = np.square(parents).repeat(2, axis=-2).repeat(2, axis=-1)
                top, left = (upsampled.shape[-2] - height) // 2, (upsampled.shape[-1] - width) // 2
                power += upsampled[..., top : top + height, left : left + width]
            children *= 1 - threshold / np.maximum(np.sqrt(power), threshold)
        return reconstruct_wavelet(coarse, levels, self.wavelet)


def compute_local_mean(image: Array, window_size: int) -> Array:
    return uniform_filter(image, window_size, axes=(-2, -1))


def apply_wiener_filter(channel: Array, noise: float) -> Array:
    mean = compute_local_mean(channel, 3)
    variance = compute_local_mean(np.square(channel), 3) - np.square(mean)
    return channel - (channel - mean) * (noise**2 / np.maximum(variance, noise**2 + 1e-20))


def decompose_wavelet(channel: Array, wavelet: str) -> tuple[Array, list[Array]]:
    """Return the approximation, and each level's three subbands, finest first."""
    levels = []
    for _ in range(_LEVEL_COUNT):
        channel, subbands = pywt.dwt2(channel, wavelet, "symmetric")
        levels.append(np.stack(subbands))
    return channel, levels


def reconstruct_wavelet(coarse: Array, levels: list[Array], wavelet: str) -> Array:
    return pywt.waverec2([coarse, *map(tuple, reversed(levels))], wavelet, "symmetric")
