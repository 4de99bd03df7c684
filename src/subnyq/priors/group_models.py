"""Base classes for priors that denoise one group of patches, written in NumPy.

A group X has a patch in each column, the exemplar first. Estimators receive many groups at once,
as a stack (see `patches.stacks`), and must accept groups that are all zero.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import ClassVar, Self

import numpy as np

from subnyq._validation import Array, check_number
from subnyq.patches.stacks import decompose, gather_stack, product, scatter_stack
from subnyq.patches.tiles import Tile
from subnyq.priors.base import Conditions, IterationContext
from subnyq.priors.nonlocal_base import VIDEO_SEARCH, NonlocalPrior, TileFilter
from subnyq.priors.scheduled import ScheduledPrior, compute_principal_axes, mix_channels

type GroupRule = Callable[[Array], Array]
"""Maps a stack of noisy groups to a new stack of denoised ones, without modifying its input."""

# Large enough to amortize NumPy's call overhead, and small enough for the cache.
_VALUES_PER_CHUNK = 2**17


@dataclass(frozen=True, kw_only=True)
class FittedGroupPrior(NonlocalPrior, ScheduledPrior):
    """A group estimator that is fitted to each tile of the image. A subclass implements `fit`.

    Parameters
    ----------
    patch, members, stride, reach
        As in `NonlocalPrior`, with other defaults.

    Examples
    --------
    >>> @dataclass(frozen=True, kw_only=True)
    ... class ShrinkToMean(FittedGroupPrior):
    ...     def fit(self, area, patch, sigma):
    ...         gain = float(area.var() / (area.var() + sigma**2))
    ...         return lambda groups: gain * groups + (1 - gain) * compute_mean_patch(groups)
    """

    # Whether a patch holds all channels. If not, each principal channel is estimated separately.
    joint: ClassVar[bool] = True

    patch: int = 6
    members: int = 32
    stride: int = 7
    reach: int = 23

    def __post_init__(self) -> None:
        NonlocalPrior.__post_init__(self)
        ScheduledPrior.__post_init__(self)

    @classmethod
    def tuned(cls, conditions: Conditions) -> Self:
        prior = cls()
        if cls.joint and conditions.channels > 2:
            prior = replace(prior, patch=4, members=48, stride=5)
        return prior if conditions.frame_count == 1 else replace(prior, **VIDEO_SEARCH)

    @abstractmethod
    def fit(self, area: Array, patch: tuple[int, int], sigma: float) -> GroupRule:
        """Return the estimator for the groups of one tile.

        Parameters
        ----------
        area : ndarray of shape (height, width, channels)
            The noisy tile. The frames of a video are stacked along its rows.
        patch : (height, width)
        sigma : float
            Denoising strength, in the units of `area`.
        """

    def make_tile_filter(self, tile: Tile, context: IterationContext) -> TileFilter:
        sigma = self.weight * context.sigma

        def sum_residuals(image: Array) -> Array:
            frames = tile.view_area(image)
            area = frames.reshape(-1, *frames.shape[2:])
            if self.joint or area.shape[2] == 1:
                return self._sum_residuals(tile, area, sigma)
            axes = compute_principal_axes(area)
            channels = np.split(mix_channels(area, axes), len(axes), axis=2)
            residuals = [self._sum_residuals(tile, channel, sigma) for channel in channels]
            stacked = np.concatenate(residuals, axis=3).reshape(area.shape)
            return mix_channels(stacked, axes.T).reshape(frames.shape)

        return sum_residuals

    def _sum_residuals(self, tile: Tile, area: Array, sigma: float) -> Array:
        channel_count = area.shape[2]
        starts, footprint = tile.get_starts(channel_count), tile.get_footprint(channel_count)
        flat, total = tile.flatten(area), tile.allocate_flat(channel_count)
        estimate = self.fit(area, tile.search.patch_shape[1:], sigma)
        batch_size = starts[0].size * prod(tile.search.patch_shape) * channel_count
        batch_count = -(-_VALUES_PER_CHUNK // batch_size)
        for first in range(0, len(starts), batch_count):
            chunk = starts[first : first + batch_count]
            groups = gather_stack(flat, chunk, footprint)
            groups -= estimate(groups)
            scatter_stack(groups, chunk, footprint, total)
        return tile.view_flat(total, channel_count)


@dataclass(frozen=True, kw_only=True)
class GroupPrior(FittedGroupPrior):
    """A group estimator that depends only on the group. A subclass implements `estimate`.

    Examples
    --------
    >>> @dataclass(frozen=True, kw_only=True)
    ... class ClipToMean(GroupPrior):
    ...     def estimate(self, groups, sigma):
    ...         return groups - np.clip(groups - compute_mean_patch(groups), -sigma, sigma)
    """

    @abstractmethod
    def estimate(self, groups: Array, sigma: float) -> Array:
        """Return the denoised groups.

        Parameters
        ----------
        groups : ndarray of shape (batches, lanes, values, group_size)
        sigma : float
            Denoising strength, in the units of `groups`.
        """

    def fit(self, area: Array, patch: tuple[int, int], sigma: float) -> GroupRule:
        return partial(self.estimate, sigma=sigma)


@dataclass(frozen=True, kw_only=True)
class LowRankPrior(GroupPrior):
    """A shrinkage function for a group's singular values. A subclass implements `shrink`.

    Examples
    --------
    >>> @dataclass(frozen=True, kw_only=True)
    ... class Truncate(LowRankPrior):
    ...     def shrink(self, singular, level):
    ...         return np.where(singular > level, singular, 0)
    """

    centred: ClassVar[bool] = True  # whether the mean patch is subtracted first

    @abstractmethod
    def shrink(self, singular: Array, level: float) -> Array:
        """Return the shrunk singular values.

        Parameters
        ----------
        singular : ndarray of shape (batches, lanes, rank, 1)
            Positive and unordered.
        level : float
            A typical singular value of a group that holds only noise.
        """

    def estimate(self, groups: Array, sigma: float) -> Array:
        mean = compute_mean_patch(groups) if self.centred else 0
        atoms, codes, singular = decompose(groups - mean)
        atoms *= (self.shrink(singular, compute_noise_singular_value(groups, sigma)) / singular).mT
        return product(atoms, codes) + mean


@dataclass(frozen=True, kw_only=True)
class NonlocalMeansPrior(FittedGroupPrior):
    """An estimator that weights a group's patches by their similarity to the exemplar."""

    width: float = 4.0  # of the weights, in units of sigma

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("width", self.width, positive=True)


def compute_mean_patch(groups: Array) -> Array:
    """Return the mean of each group's columns, as a column."""
    return groups.mean(axis=-1, keepdims=True)


def compute_row_power(codes: Array) -> Array:
    """Return the mean square of each row, as a column."""
    return np.einsum("...j,...j->...", codes, codes)[..., None] / codes.shape[-1]


def compute_noise_singular_value(groups: Array, sigma: float) -> float:
    """Return a typical singular value of a group of white noise: half the largest."""
    return sigma * (groups.shape[-2] ** 0.5 + groups.shape[-1] ** 0.5) / 2


def compute_code_noise(groups: Array, sigma: float) -> float:
    """Return the RMS of a row of codes whose norm is `compute_noise_singular_value`."""
    return compute_noise_singular_value(groups, sigma) / groups.shape[-1] ** 0.5


def compute_similarity_weights(groups: Array, width: float) -> Array:
    """Return a row of nonlocal-means weights, exp(-d / width^2), in which the largest is 1.

    d is the mean squared difference from the exemplar, whose own d is that of its nearest match.
    """
    distances = compute_row_power((groups - groups[..., :1]).mT).mT
    distances -= distances[..., min(1, groups.shape[-1] - 1) :].min(axis=-1, keepdims=True)
    return np.exp(np.clip(distances / -(width**2), -30, 0))


def compute_weighted_patch(groups: Array, weights: Array) -> Array:
    """Return the mean of each group's columns under a row of `weights`, as a column."""
    normalized = weights / weights.sum(axis=-1, keepdims=True)
    return np.einsum("...j,...j->...", groups, normalized)[..., None]
