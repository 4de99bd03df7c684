"""The base class of the priors from the literature, and channel decorrelation."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from subnyq._validation import Array, check_number
from subnyq.priors.base import Conditions, Prior, Schedule

_ROUND_FACTORS = {"fast": 0.4, "balanced": 1.0, "best": 2.5}
_REFERENCE_RATE = 0.1


@dataclass(frozen=True, kw_only=True)
class ScheduledPrior(Prior):
    """A prior whose `default_schedule` applies at balanced effort and a rate of 10%.

    Each subclass's default `weight` makes it remove about as much noise as the others at the same
    sigma, so all can share one range of sigma and one weighting of noisy measurements.
    """

    strength_per_noise = 2.3
    default_schedule: ClassVar[Schedule] = Schedule(
        rounds=36, steps=1, first=0.35, last=0.065, relax=1.8, memory=0.8, average=0.3
    )

    weight: float = 1.0  # multiplies sigma

    def __post_init__(self) -> None:
        check_number("weight", self.weight, positive=True)

    def schedule(self, conditions: Conditions) -> Schedule:
        # More measurements leave a smaller error to remove. Channels are correlated, so each
        # benefits from the others' measurements.
        channel_gain = conditions.channels**0.6 if conditions.channels > 2 else 1
        rate = min(conditions.rate * channel_gain, 1.0)
        sigma_factor = (_REFERENCE_RATE / max(rate, _REFERENCE_RATE)) ** 0.75
        return replace(
            self.default_schedule,
            rounds=round(self.default_schedule.rounds * _ROUND_FACTORS[conditions.effort]),
            first=self.default_schedule.first * sigma_factor**0.5,
            last=self.default_schedule.last * sigma_factor,
        )


def compute_principal_axes(image: Array) -> Array:
    """Return the orthogonal matrix that decorrelates the channels, with one axis per column."""
    sample = image[::2, ::2].reshape(-1, image.shape[2])
    sample = sample - sample.mean(axis=0)
    return np.linalg.eigh(sample.T @ sample)[1]


def mix_channels(image: Array, matrix: Array) -> Array:
    """Return `image @ matrix` by one matrix product; NumPy would use one for each row."""
    return np.dot(image.reshape(-1, len(matrix)), matrix).reshape(*image.shape[:2], -1)
