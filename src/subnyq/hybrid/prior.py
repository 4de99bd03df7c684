"""The prior of `hybrid`: a weighted mean of the group filter and a learned denoiser."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from subnyq._validation import Array, check_integer, check_number
from subnyq.hybrid.networks import Networks, load_networks, read_weights
from subnyq.hybrid.views import View
from subnyq.patches.tiles import Search
from subnyq.priors.adaptive import Adaptive
from subnyq.priors.base import Conditions, Denoiser, IterationContext, Schedule
from subnyq.priors.nonlocal_base import NonlocalPrior
from subnyq.priors.phase import estimate_smooth_phase
from subnyq.weights import WeightsLike

_WHITE_NOISE_SHARE = 0.8  # the network's weight in `denoise`
# The fraction of `adaptive`'s iterations, the momentum, and the fraction that is averaged.
_GRAYSCALE_SCHEDULES = {"fast": (0.64, 0.55, 0.25), "balanced": (0.95, 0.45, 0.35)}


@dataclass(frozen=True, kw_only=True)
class HybridPrior(Adaptive):
    """The errors of the two differ, so their weighted mean is better than either.

    The network sees one channel, the luminance; the rest of a colour or complex image is left to
    the group filter.

    Parameters
    ----------
    share : float
        The network's weight in the mean.
    strength : float
        The noise level that the network is given, over the iteration's sigma.
    wait : int
        Iterations before the network joins. Earlier, it would erase repeating structure before
        the groups have resolved it.
    weights : path, optional
        A file from `subnyq train`.
    device : str
        "cpu" uses ONNX Runtime, and any other name that torch device.

    The other settings are those of `Adaptive`.
    """

    share: float = 0.5
    strength: float = 0.36
    wait: int = 0
    weights: WeightsLike | None = None
    device: str = "cpu"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("share", self.share, maximum=1)
        check_integer("wait", self.wait)
        check_number("strength", self.strength, positive=True)

    @classmethod
    def tuned(cls, conditions: Conditions) -> Self:
        # At a higher rate, more of the error is white, and the groups resolve more texture.
        strength = 0.32 if conditions.is_complex else 0.215 + 0.65 * min(conditions.rate, 0.45)
        share = 0.5 if conditions.is_complex else np.interp(conditions.rate, (0.1, 0.3), (0.5, 0.3))
        if conditions.effort == "fast":  # its time is better spent on the groups and the refiner
            tuned, share = super().tuned(_get_group_conditions(conditions)), 0.0
        else:
            tuned = super().tuned(conditions)
            if conditions.channels == 1:
                tuned = replace(tuned, stride=min(tuned.stride, 7), reach=31)
        is_shortened = conditions.channels == 1 and conditions.effort == "balanced"
        fraction = 0.5 if conditions.is_complex else 0.85 if is_shortened else 0.72
        wait = round(fraction * tuned.schedule(conditions).rounds)
        return replace(tuned, strength=round(strength, 3), share=round(float(share), 3), wait=wait)

    def schedule(self, conditions: Conditions) -> Schedule:
        """Sigma ends lower than for `adaptive`: the refiner cannot restore what it erases.

        Repeating structure needs nearly all of the iterations, and their high initial sigma.
        """
        schedule = super().schedule(_get_group_conditions(conditions))
        schedule = replace(schedule, last=round(0.75 * schedule.last, 4))
        if conditions.channels > 1 or conditions.effort == "best":
            return schedule
        if conditions.effort == "fast" and schedule.first > 0.16:
            schedule = replace(schedule, first=round(0.75 * schedule.first, 4))
        fraction, momentum, average = _GRAYSCALE_SCHEDULES[conditions.effort]
        rounds = max(8, round(fraction * schedule.rounds))
        return replace(schedule, rounds=rounds, momentum=momentum, average=average)

    def get_search(self, context: IterationContext) -> Search:
        """The `fine` patches find their matches nearby, so their search is narrower."""
        if self.fine is None or context.index % 2 == 0 or self.reach <= 15:
            return super().get_search(context)
        return Adaptive.get_search(replace(self, reach=max(15, self.reach - 8)), context)

    def filter_estimate(self, image: Array, sigma: float, is_complex: bool) -> Array:
        """Apply the group filter alone, with groups that are matched and fitted in `image`."""
        return super().denoiser(IterationContext(image, sigma, is_complex=is_complex))(image)

    @cached_property  # a user's weights file is read once, not in every iteration
    def networks(self) -> Networks:
        return load_networks(read_weights(self.weights), self.device)

    def denoise(self, image: Array, noise: float, is_complex: bool = False) -> Array:
        # Here the noise is white and of a known level, as in the network's training.
        prior = replace(
            self, strength=1 / self.strength_per_noise, share=_WHITE_NOISE_SHARE, wait=0
        )
        return NonlocalPrior.denoise(prior, image, noise, is_complex)

    def denoiser(self, context: IterationContext) -> Denoiser:
        filter_groups = super().denoiser(context)
        if context.index < self.wait or not self.share:
            return filter_groups
        direction = get_luminance_direction(context.estimate, context.is_complex)
        error, view = np.full(1, self.strength * context.sigma, np.float32), View(context.index)
        correction: Array | None = None

        def denoise(image: Array) -> Array:
            nonlocal correction
            filtered = filter_groups(image)
            # An iteration's steps differ little, so the network's first output serves them all.
            if correction is None:
                noisy = project_channels(image, direction)
                change = view.compute_correction(self.networks.denoiser, noisy[None], error)[0]
                correction = self.share * (noisy + change - project_channels(filtered, direction))
            filtered += correction * direction
            return filtered

        return denoise


def _get_group_conditions(conditions: Conditions) -> Conditions:
    """A grayscale image keeps the groups of `balanced` at `fast`, with fewer iterations."""
    is_promoted = conditions.effort == "fast" and conditions.channels == 1
    return replace(conditions, effort="balanced") if is_promoted else conditions


def get_luminance_direction(image: Array, is_complex: bool) -> Array:
    """Return a unit vector across the channels: grey or, for each complex pixel, its phase."""
    channel_count = image.shape[2]
    if is_complex:
        return estimate_smooth_phase(image).view(np.float32) * (2 / channel_count) ** 0.5
    return np.full((1, 1, channel_count), channel_count**-0.5, np.float32)


def project_channels(image: Array, direction: Array) -> Array:
    """Return the component of `image` along `direction`, as one channel."""
    return np.einsum("...c,...c->...", image, direction)[..., None]
