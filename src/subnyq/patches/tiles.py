"""Groups of similar patches, one tile of an image or video at a time.

Images here are (frames * height, width, channels), with the frames stacked along the rows. A still
image is a video of one frame.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from math import prod, sqrt

import numpy as np

from subnyq._validation import Array
from subnyq.patches.gather_scatter import Footprint
from subnyq.patches.jit import jit_inline, jit_kernel
from subnyq.patches.matching import ROWS_PER_PASS, match_patches
from subnyq.patches.simd import GATHER_WIDTH, SIMD_WIDTH

_TILE_SIZE = 176  # a tile's pixels and sums then stay in the L2 cache
_TILE_FRAME_COUNT = 16
_PADDING_VALUE = 1e15  # its square, summed over a patch, still fits single precision
_PLASTIC_RATIO = 1.324717957244746
# A search window that follows motion stays within this distance of the exemplar, in pixels.
_MAX_DRIFT = 14


@dataclass(frozen=True)
class Search:
    """Parameters of block matching.

    Attributes
    ----------
    patch_shape : (frames, height, width)
    group_size : int
        Patches in a group, the exemplar included.
    stride : int
        Distance between exemplars, in pixels.
    radius, frame_radius : int
        Half the size of the search window, in pixels and in frames.
    """

    patch_shape: tuple[int, int, int]
    group_size: int
    stride: int
    radius: int
    frame_radius: int = 0

    def fit_to_shape(self, shape: tuple[int, ...]) -> Search:
        """Return the nearest search that fits a video of shape (frames, height, width)."""
        depth = min(self.patch_shape[0], shape[0])
        height, width = (min(self.patch_shape[k], -(-shape[k] // 2)) for k in (1, 2))
        corner_candidate_count = (
            min(2 * self.frame_radius + 1, shape[0] - depth + 1)
            * min(self.radius + 1, shape[1] - height + 1)
            * min(self.radius + 1, shape[2] - width + 1)
        )
        stride = max(
            1, round(self.stride * sqrt(height * width) / sqrt(prod(self.patch_shape[1:])))
        )
        group_size = min(self.group_size, corner_candidate_count)
        return Search((depth, height, width), group_size, stride, self.radius, self.frame_radius)


def split_into_tiles(matching_image: Array, search: Search, iteration: int) -> list[Tile]:
    """Lay a grid of exemplars over `matching_image`, of shape (frames, height, width).

    The grid's offset changes with `iteration` and with the frame, along a low-discrepancy sequence.
    """
    frame_count, height, width = matching_image.shape
    depth, patch_height, patch_width = search.patch_shape
    frames = _make_grid(frame_count - depth, depth, iteration / _PLASTIC_RATIO**3)
    chunk_count = -(-frame_count // _TILE_FRAME_COUNT)
    tile_size = _TILE_SIZE if frame_count == 1 else _TILE_SIZE // 2
    counts = [-(-height // tile_size), -(-width // tile_size)]
    if chunk_count * prod(counts) % 2 and max(height, width) >= 64:  # balances two threads
        counts[int(width > height)] += 1
    grids = []
    for index in range(iteration * len(frames), (iteration + 1) * len(frames)):
        rows = _make_grid(height - patch_height, search.stride, index / _PLASTIC_RATIO)
        columns = _make_grid(width - patch_width, search.stride, index / _PLASTIC_RATIO**2)
        grids.append((np.array_split(rows, counts[0]), np.array_split(columns, counts[1])))
    chunks = np.array_split(np.arange(len(frames)), chunk_count)
    tiles = []
    for chunk, i, j in product(chunks, range(counts[0]), range(counts[1])):
        blocks = [(frames[k], grids[k][0][i], grids[k][1][j]) for k in chunk]
        if blocks := [block for block in blocks if block[1].size and block[2].size]:
            tiles.append(Tile(matching_image, search, blocks))
    return tiles


def _make_grid(last: int, stride: int, phase: float) -> Array:
    """Return 0, `last` and the positions between, offset by the fractional part of `phase`."""
    inner = np.arange(int(phase % 1 * stride) or stride, last, stride)
    return np.concatenate([[0], inner, [last]]) if last else np.zeros(1, int)


class Tile:
    """The groups of a block of exemplars, matched on first use.

    Kernels see the tile's `area` of the video as a flat copy, followed by zero padding. Unused
    lanes of the last batch point to the padding, so their groups are zero and have no effect.

    Parameters
    ----------
    matching_image : ndarray of shape (frames, height, width)
    grids : list of (frame, rows, columns)
        The exemplars' corners in each frame are the product of `rows` and `columns`.
    """

    def __init__(
        self, matching_image: Array, search: Search, grids: list[tuple[int, Array, Array]]
    ) -> None:
        self.search, self._grids, self._video_shape = search, grids, matching_image.shape
        frame_positions = len(matching_image) - search.patch_shape[0] + 1
        self._window_frame_count = min(2 * search.frame_radius + 1, frame_positions)
        self._max_drift = _MAX_DRIFT if self._window_frame_count > 2 else 0
        # A window of frames is shifted at the ends of the video, not shortened.
        first_frame, last_frame = (
            max(0, min(grid[0] - search.frame_radius, frame_positions - self._window_frame_count))
            for grid in (grids[0], grids[-1])
        )
        area = [
            slice(first_frame, last_frame + self._window_frame_count - 1 + search.patch_shape[0])
        ]
        margin = search.radius + self._max_drift
        for axis in (1, 2):
            positions = np.concatenate([grid[axis] for grid in grids])
            first, end = (
                positions.min() - margin,
                positions.max() + search.patch_shape[axis] + margin,
            )
            area.append(slice(max(0, first), min(self._video_shape[axis], end)))
        self.area = tuple(area)
        self._matching_image = matching_image[self.area]
        self._shape = self._matching_image.shape
        self.group_count = sum(rows.size * columns.size for _, rows, columns in grids)
        self.batch_count = -(-self.group_count // SIMD_WIDTH)

    @cached_property
    def corners(self) -> Array:
        """Flat pixel indices in the area, of shape (batches, group_size, SIMD_WIDTH).

        The exemplar is the first patch of its group.
        """
        penalty = _make_penalty(self.search.radius)
        (rows, columns), (frame_count, height, width) = penalty.shape, self._shape
        padded = np.full((frame_count, height + rows, width + columns), _PADDING_VALUE, np.float32)
        padded[:, rows // 2 :, columns // 2 :][:, :height, :width] = self._matching_image
        del self._matching_image  # the full image is freed once every tile is matched
        exemplars = np.concatenate([_list_exemplars(*grid) for grid in self._grids])
        exemplars -= [span.start for span in self.area]
        indices = np.full(self.batch_count * SIMD_WIDTH, prod(self._shape), np.int32)
        indices[: self.group_count] = exemplars @ [height * width, width, 1]
        corners = indices.reshape(-1, 1, SIMD_WIDTH).repeat(self.search.group_size, axis=1)
        match_patches(
            padded,
            exemplars,
            self.search.patch_shape,
            penalty,
            self._window_frame_count,
            self._shape,
            self._max_drift,
            corners,
        )
        return corners.astype(np.min_scalar_type(prod(self._shape)))

    def get_starts(self, channel_count: int) -> Array:
        """Return the index of each patch's first value in a flat copy."""
        return np.multiply(self.corners, channel_count, dtype=np.int32)

    def get_footprint(self, channel_count: int) -> Footprint:
        """Return the layout of a patch in a flat copy."""
        (depth, patch_height, patch_width), (_, height, width) = (
            self.search.patch_shape,
            self._shape,
        )
        rows = np.add.outer(np.arange(depth) * height, np.arange(patch_height)).ravel()
        return Footprint(rows * (width * channel_count), patch_width * channel_count)

    def allocate_flat(self, channel_count: int) -> Array:
        """Return a flat copy of zeros."""
        (depth, patch_height, _), (frame_count, height, width) = (
            self.search.patch_shape,
            self._shape,
        )
        row_count = (frame_count + depth - 1) * height + patch_height
        return np.zeros(row_count * width * channel_count + GATHER_WIDTH, np.float32)

    def view_flat(self, flat: Array, channel_count: int) -> Array:
        """Return the area in a flat copy, as a view of shape (frames, height, width, channels)."""
        return flat[: prod(self._shape) * channel_count].reshape(*self._shape, channel_count)

    def view_area(self, image: Array) -> Array:
        """Return the area in the full image, as a view of the same four axes."""
        return image.reshape(*self._video_shape, -1)[self.area]

    def flatten(self, area: Array) -> Array:
        """Return a flat copy of the area's values, which have the channels last."""
        flat = self.allocate_flat(area.shape[-1])
        self.view_flat(flat, area.shape[-1])[...] = area.reshape(*self._shape, -1)
        return flat

    def count_overlaps(self) -> Array:
        """Return the number of patches that cover each pixel of the area, as one channel."""
        counts, workspace = self.allocate_flat(1), self.allocate_flat(1)
        _count_overlaps(self.get_starts(1).ravel(), self.get_footprint(1), workspace, counts)
        return self.view_flat(counts, 1)


def _list_exemplars(frame: int, rows: Array, columns: Array) -> Array:
    exemplars = np.empty((rows.size, columns.size, 3), np.intp)
    exemplars[..., 0], exemplars[..., 1], exemplars[..., 2] = frame, rows[:, None], columns
    return exemplars.reshape(-1, 3)


@jit_kernel
def _count_overlaps(corners: Array, footprint: Footprint, workspace: Array, counts: Array) -> None:
    """Count the corners, then convolve them with the footprint, which is separable."""
    for corner in corners:
        counts[np.uintp(corner)] += 1
    for offset in range(footprint.row_length):
        _accumulate(workspace[offset:], counts)
    counts[:] = 0
    for offset in footprint.row_offsets:
        _accumulate(counts[offset:], workspace)


@jit_inline
def _accumulate(total: Array, values: Array) -> None:
    for index in range(total.size):
        total[index] += values[index]


@cache
def _make_penalty(radius: int) -> Array:
    """Return a window that is infinite beyond `radius`, and within it breaks ties by distance."""
    sizes = (-(-(2 * radius + 1) // unit) * unit for unit in (ROWS_PER_PASS, SIMD_WIDTH))
    distance = np.maximum.outer(*(abs(np.arange(size) - size // 2) for size in sizes))
    return np.where(distance > radius, np.inf, 1e-20 * distance).astype(np.float32)
