"""The prior `adaptive`: a filter for each group of similar patches, from its covariance."""

from dataclasses import dataclass, replace
from functools import lru_cache
from math import prod
from typing import ClassVar, Self

import numpy as np

from subnyq._validation import Array, check_integer, check_number
from subnyq.patches.algebra import pad_size
from subnyq.patches.filtering import (
    FilterParameters,
    FilterStorage,
    allocate_filters,
    count_triangle_entries,
    filter_groups,
    get_workspace,
)
from subnyq.patches.tiles import Search, Tile
from subnyq.priors.adaptive_defaults import choose_schedule, choose_settings
from subnyq.priors.base import Conditions, IterationContext, Schedule
from subnyq.priors.nonlocal_base import NonlocalPrior, TileFilter

# For patches of more values, the filter mixes the group's patches, which are fewer.
_MAX_VALUE_COUNT = 80
# Filters are stored for an iteration's later steps, and quantized if they would exceed this size.
_MAX_FILTER_BYTES = 2**28
_PIXEL_CORRELATION = 0.7
_FRAME_CORRELATION = 0.9
_CHROMA_POWER = 0.1
_WIENER_STRENGTH = 0.7


@dataclass(frozen=True, kw_only=True)
class Adaptive(NonlocalPrior):
    """Retain the components in which a group of similar patches varies more than its error.

    Each centred group is multiplied by I - (I + tail C)(I + C^2)^-1, where C is its covariance
    divided by its error variance. That costs one small inverse, and no eigendecomposition.

    Parameters
    ----------
    fine : (patch, members, stride) or None
        Groups for the odd iterations. Large patches follow long structures, and small ones find
        closer matches.
    fine_frames : int
        Number of frames that a `fine` patch spans in a video. Such patches suit still and slow
        regions, and patches of one frame suit fast motion.
    pooling : float
        On a log scale, a group's error variance lies this fraction of the way from sigma^2 to the
        group's variance, since a textured group also has more error.
    tail : float
        Shrinkage of the strong components, as in the formula.
    texture : float
        Weight of a stationary covariance that is added to the group's noisy sample covariance.

    The other settings are those of `NonlocalPrior`.
    """

    patch: int = 8
    fine: tuple[int, int, int] | None = (4, 20, 5)
    fine_frames: int = 2
    pooling: float = 0.38
    tail: float = 0.13
    texture: float = 0.12

    strength_per_noise: ClassVar[float] = 2.3
    blends_with_linear: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("pooling", "tail", "texture"):
            check_number(name, getattr(self, name), maximum=1)
        check_integer("fine_frames", self.fine_frames, minimum=1, maximum=8)
        if self.fine is not None:
            if np.shape(self.fine) != (3,):
                raise ValueError(f"fine must be (patch, members, stride), got {self.fine!r}")
            patch, members, stride = self.fine
            replace(self, patch=patch, members=members, stride=stride, fine=None)  # validates them

    @classmethod
    def tuned(cls, conditions: Conditions) -> Self:
        return cls(**choose_settings(conditions))

    def schedule(self, conditions: Conditions) -> Schedule:
        return choose_schedule(conditions)

    def denoise(self, image: Array, noise: float, is_complex: bool = False) -> Array:
        pilot = super().denoise(image, noise, is_complex)
        if is_complex:
            return pilot
        # The pilot's covariances are nearly free of noise, and define a Wiener filter.
        wiener = _PilotWiener(patch=self.patch, members=self.members, reach=self.reach)
        context = IterationContext(pilot, _WIENER_STRENGTH * noise, index=2, steps=2)
        return wiener.denoiser(context)(image)

    def get_search(self, context: IterationContext) -> Search:
        if self.fine is None or context.index % 2 == 0:
            return super().get_search(context)
        patch, members, stride = self.fine
        patch_shape = self.fine_frames, patch, patch
        return Search(patch_shape, members, stride, self.reach, self.frame_radius)

    def make_tile_filter(self, tile: Tile, context: IterationContext) -> TileFilter:
        channel_count, search = context.estimate.shape[2], tile.search
        value_count = prod(search.patch_shape) * channel_count
        mixes_patches = value_count > _MAX_VALUE_COUNT
        if mixes_patches:
            sample_count, size = value_count, pad_size(search.group_size)
            texture = np.zeros((size, size), np.float32)
        else:
            sample_count, size = search.group_size, pad_size(value_count)
            texture = _make_texture_covariance(
                search.patch_shape, channel_count, context.is_complex, self.texture
            )
        parameters = FilterParameters(
            float(context.sigma) ** 2, float(self.pooling), float(self.tail), texture
        )
        # The closure must not refer to `context`, whose estimate would then stay in memory.
        storage = self._choose_storage(search, context, size)
        # Allocated here, because each worker thread's heap would stay at its own peak size.
        filters, needs_fit = allocate_filters(tile.batch_count, size, storage), True

        def sum_residuals(image: Array) -> Array:
            nonlocal needs_fit
            total = tile.allocate_flat(channel_count)
            filter_groups(
                tile.flatten(tile.view_area(image)),
                tile.get_starts(channel_count),
                tile.get_footprint(channel_count),
                parameters,
                sample_count,
                filters,
                needs_fit,
                get_workspace(search.group_size, value_count, mixes_patches),
                total,
            )
            needs_fit = storage == "none"
            return tile.view_flat(total, channel_count)

        return sum_residuals

    def _choose_storage(
        self, search: Search, context: IterationContext, size: int
    ) -> FilterStorage:
        if context.steps == 1:
            return "none"
        pixel_count = prod(context.estimate.shape[:2])
        group_count = pixel_count / (search.stride**2 * search.patch_shape[0])
        byte_count = 4 * group_count * count_triangle_entries(size)
        return "exact" if byte_count <= _MAX_FILTER_BYTES else "quantized"


@dataclass(frozen=True, kw_only=True)
class _PilotWiener(Adaptive):
    """Fits each tile's filters to the context's estimate, and frees them once they are applied."""

    stride: int = 3
    pooling: float = 0.0
    tail: float = 0.5
    texture: float = 0.0

    def make_tile_filter(self, tile: Tile, context: IterationContext) -> TileFilter:
        def sum_residuals(image: Array) -> Array:
            tile_filter = Adaptive.make_tile_filter(self, tile, context)
            tile_filter(context.estimate)
            return tile_filter(image)

        return sum_residuals

    def _choose_storage(
        self, search: Search, context: IterationContext, size: int
    ) -> FilterStorage:
        return "exact"


@lru_cache(16)
def _make_texture_covariance(
    patch_shape: tuple[int, int, int], channel_count: int, is_complex: bool, variance: float
) -> Array:
    """Return the covariance of a zero-mean patch of stationary texture, padded with zeros."""
    rows, columns = np.indices(patch_shape[1:]).reshape(2, -1)
    spatial = _PIXEL_CORRELATION ** np.hypot(rows[:, None] - rows, columns[:, None] - columns)
    centring = np.eye(len(spatial)) - 1 / len(spatial)
    frames = np.arange(patch_shape[0])
    temporal = _FRAME_CORRELATION ** np.abs(frames[:, None] - frames)
    # Colour channels are correlated; real and imaginary parts are not.
    spectral = np.eye(channel_count) if is_complex else 1 + _CHROMA_POWER * np.eye(channel_count)
    covariance = np.kron(temporal, np.kron(centring @ spatial @ centring, spectral))
    covariance *= variance / (covariance.diagonal().mean() or 1.0)
    return np.pad(covariance, (0, pad_size(len(covariance)) - len(covariance))).astype(np.float32)
