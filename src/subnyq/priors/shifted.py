"""Local priors that act on a fixed grid, averaged over shifts of it (cycle spinning)."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from subnyq._runtime.threads import parallel_map
from subnyq._validation import Array, check_integer
from subnyq.priors.base import Denoiser, IterationContext, Prior
from subnyq.priors.scheduled import ScheduledPrior, compute_principal_axes, mix_channels

type ChannelDenoiser = Callable[[Array], Array]
"""Returns a denoised copy of a channel whose height and width are multiples of the period."""

_PLASTIC_RATIO = 1.324717957244746
_SHIFTS_PER_BATCH = 4  # each needs a few channel-sized temporaries
_MAX_BATCHED_SIZE = 2**16  # up to this size, call overhead is comparable to the arithmetic


@dataclass(frozen=True, kw_only=True)
class ShiftedPrior(ScheduledPrior):
    """Base class of priors that denoise each principal channel on a shifted grid.

    A subclass implements `period` and `fit`.

    Attributes
    ----------
    shifts : int
        Number of grid shifts in each round. Each round uses different ones.
    batched : bool
        Class attribute: whether the function from `fit` also accepts several channels, stacked on
        a first axis.

    Examples
    --------
    >>> class BlockMeans(ShiftedPrior):
    ...     period = 2
    ...
    ...     def fit(self, image, sigma):
    ...         def denoise(channel):
    ...             means = channel.reshape(len(channel) // 2, 2, -1, 2).mean(axis=(1, 3))
    ...             return means.repeat(2, axis=0).repeat(2, axis=1)
    ...
    ...         return denoise
    >>> sq.denoise(np.eye(16), 0.1, method=BlockMeans).shape
    (16, 16)
    """

    batched: ClassVar[bool] = False

    shifts: int = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("shifts", self.shifts, minimum=1, maximum=256)

    @property
    @abstractmethod
    def period(self) -> int:
        """The period of the grid, in pixels."""

    @abstractmethod
    def fit(self, image: Array, sigma: float) -> ChannelDenoiser:
        """Return the channel denoiser for one round.

        Parameters
        ----------
        image : ndarray of shape (height, width, channels)
            The round's first noisy image: float32, decorrelated, with a range of about 1.
        sigma : float
            Denoising strength, in the units of `image`.

        Returns
        -------
        callable
            Returns a denoised copy of a channel whose sizes are multiples of `period`.
        """

    def denoise(self, image: Array, noise: float, is_complex: bool = False) -> Array:
        return Prior.denoise(replace(self, shifts=max(self.shifts, 16)), image, noise, is_complex)

    def denoiser(self, context: IterationContext) -> Denoiser:
        axes = compute_principal_axes(context.estimate)
        sequence_indices = context.index * self.shifts + np.arange(self.shifts)
        shifts = (
            (sequence_indices[:, None] / [_PLASTIC_RATIO, _PLASTIC_RATIO**2] % 1 * self.period)
            .astype(int)
            .tolist()
        )
        denoise_channel: ChannelDenoiser | None = None

        def denoise(image: Array) -> Array:
            nonlocal denoise_channel
            decorrelated = mix_channels(image, axes)
            denoise_channel = denoise_channel or self.fit(decorrelated, self.weight * context.sigma)
            channels = np.moveaxis(decorrelated, 2, 0)
            if self.batched and image.size <= _MAX_BATCHED_SIZE:
                denoised = list(self._average_over_shifts(denoise_channel, channels, shifts))
            else:
                denoised = [
                    self._average_over_shifts(denoise_channel, channel, shifts)
                    for channel in channels
                ]
            return mix_channels(np.dstack(denoised), axes.T)

        return denoise

    def _average_over_shifts(
        self, denoise_channel: ChannelDenoiser, channel: Array, shifts: list[list[int]]
    ) -> Array:
        period, (height, width) = self.period, channel.shape[-2:]
        padded = np.pad(
            channel, [(0, 0)] * (channel.ndim - 2) + [(2 * period,) * 2] * 2, "symmetric"
        )

        def denoise_shifted(shift: list[int]) -> Array:
            row_shift, column_shift = shift
            rows, columns = (
                -(size // -period) * period for size in (height + row_shift, width + column_shift)
            )
            window = padded[..., 2 * period - row_shift :, 2 * period - column_shift :][
                ..., :rows, :columns
            ]
            return denoise_channel(window)[
                ..., row_shift : row_shift + height, column_shift : column_shift + width
            ]

        total = np.zeros_like(channel)
        for start in range(0, len(shifts), _SHIFTS_PER_BATCH):
            total += sum(parallel_map(denoise_shifted, shifts[start : start + _SHIFTS_PER_BATCH]))
        return total / len(shifts)
