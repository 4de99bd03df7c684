"""The three steps of a nonlocal prior: match patches, denoise each group, aggregate."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import batched
from typing import Any, ClassVar

import numpy as np

from subnyq._runtime.chunks import map_row_chunks
from subnyq._runtime.threads import parallel_map
from subnyq._validation import Array, check_integer, check_number
from subnyq.patches.tiles import Search, Tile, split_into_tiles
from subnyq.priors.base import Denoiser, IterationContext, Prior
from subnyq.priors.phase import wrap_phase_correction

type TileFilter = Callable[[Array], Array]
"""Maps the full noisy image to the sum of the patches' residuals over a tile's area."""

# Defaults for video. The window in each frame is small, since it follows the motion.
VIDEO_SEARCH: dict[str, Any] = {"reach": 7, "smoothing": 3.75}
# The weight of a pixel's noisy value, so that a pixel that no patch covers is unchanged.
_IDENTITY_WEIGHT = 0.01
# Tiles whose results are held in memory at once. They are summed in a fixed order.
_TILES_AT_ONCE = 32


@dataclass(frozen=True, kw_only=True)
class NonlocalPrior(Prior):
    """A model of groups of similar patches. A subclass implements `make_tile_filter`.

    Parameters
    ----------
    patch : int
        Patch size, in pixels.
    members : int
        Group size, in patches.
    stride : int
        Distance between exemplars, in pixels.
    reach : int
        Search radius, in pixels.
    frame_radius : int
        Search radius in a video, in frames. With 0, each frame is denoised separately.
    smoothing : float
        Patches are matched after a Gaussian blur of `smoothing * sqrt(sigma)` pixels, so that a
        group does not select patches for their similar errors.
    """

    supports_frames: ClassVar[bool] = True

    patch: int = 6
    members: int = 40
    stride: int = 8
    reach: int = 15
    frame_radius: int = 4
    smoothing: float = 0.0

    def __post_init__(self) -> None:
        check_integer("patch", self.patch, minimum=1, maximum=16)
        check_integer("members", self.members, minimum=2, maximum=256)
        check_integer("stride", self.stride, minimum=1)
        check_integer("reach", self.reach, minimum=1, maximum=31)
        check_integer("frame_radius", self.frame_radius, maximum=16)
        check_number("smoothing", self.smoothing, maximum=100)

    @abstractmethod
    def make_tile_filter(self, tile: Tile, context: IterationContext) -> TileFilter:
        """Return the filter for one tile's groups."""

    def get_search(self, context: IterationContext) -> Search:
        """Return the block-matching parameters of one iteration."""
        patch_shape = 1, self.patch, self.patch
        return Search(patch_shape, self.members, self.stride, self.reach, self.frame_radius)

    def denoise(self, image: Array, noise: float, is_complex: bool = False) -> Array:
        # The solver moves a sparse grid of exemplars; a single pass needs a dense one.
        dense = replace(self, stride=min(self.stride, 3))
        return Prior.denoise(dense, image, noise, is_complex)

    def denoiser(self, context: IterationContext) -> Denoiser:
        shape = context.estimate.shape
        video_shape = context.frame_count, shape[0] // context.frame_count, shape[1]
        search = self.get_search(context).fit_to_shape(video_shape)
        matching_image = _compute_matching_image(context).reshape(video_shape)
        if self.smoothing:
            from scipy.ndimage import gaussian_filter  # slow to import

            width = self.smoothing * context.sigma**0.5
            matching_image = gaussian_filter(matching_image, width, truncate=3, axes=(1, 2))
        tiles = split_into_tiles(matching_image, search, context.index)
        del matching_image
        if len(tiles) > _TILES_AT_ONCE:  # frees the matching image before filters are allocated
            parallel_map(lambda tile: tile.corners, tiles)
        filters = [self.make_tile_filter(tile, context) for tile in tiles]
        overlap_count = np.full((*shape[:2], 1), _IDENTITY_WEIGHT, np.float32)
        is_first_call = True

        def denoise(image: Array) -> Array:
            nonlocal is_first_call

            def filter_tile(index: int) -> tuple[Array, Array | None]:
                total = filters[index](image)
                return total, tiles[index].count_overlaps() if is_first_call else None

            residual = np.zeros(shape, np.float32)
            for indices in batched(range(len(tiles)), _TILES_AT_ONCE, strict=False):
                results = parallel_map(filter_tile, indices)
                for index, (total, count) in zip(indices, results, strict=True):
                    tiles[index].view_area(residual)[...] += total
                    if count is not None:
                        tiles[index].view_area(overlap_count)[...] += count
                del results
            is_first_call = False
            map_row_chunks(_subtract_mean_residual, residual, overlap_count, image)
            return residual

        return wrap_phase_correction(denoise, context)


def _subtract_mean_residual(residual: Array, overlap_count: Array, image: Array) -> None:
    """Overwrite `residual` with `image - residual / overlap_count`."""
    if residual.shape[2] > 4:
        residual /= overlap_count
    else:  # NumPy is slow to broadcast along a short last axis
        for channel in range(residual.shape[2]):
            residual[..., channel] /= overlap_count[..., 0]
    np.subtract(image, residual, out=residual)


def _compute_matching_image(context: IterationContext) -> Array:
    """Return the one channel in which patches are compared: the luminance, or the magnitude."""
    image = context.estimate
    if context.is_complex:
        image = np.abs(image.view(np.complex64))
    channel_count = image.shape[2]
    if channel_count == 1:
        return image[..., 0]
    return image.reshape(-1, channel_count) @ np.ones(channel_count, np.float32)
