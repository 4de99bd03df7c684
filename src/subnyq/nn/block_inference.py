"""Decoding of one image's block measurements, tile by tile, with either runtime."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import repeat
from math import prod
from typing import NamedTuple

import numpy as np

from subnyq._validation import Array
from subnyq.nn.onnx_sessions import Session
from subnyq.nn.tiling import Tile, split_into_tiles
from subnyq.weights import Weights

_TILE_SIZE = 640  # pixels, without the margin


class BlockSizes(NamedTuple):
    block: int  # pixels a side
    radius: int  # the receptive field, in blocks
    step_count: int  # recurrent steps, or 1
    state_size: int  # values a block in the recurrent state, or 0


class BlockFunctions(NamedTuple):
    """A block network as functions of NumPy arrays."""

    sizes: BlockSizes
    decode: Callable[[Array, Array], Sequence[Array]]  # (latent, noise) -> [image]
    advance: Callable[[Array, Array], Sequence[Array]] | None  # (y, state) -> [latent, state]


def get_graph_name(weights: Weights, function: str) -> str:
    """Return the name of the graph for a network of these sizes, whoever trained it."""
    sizes = (f"{key}{value}" for key, value in sorted(weights.settings.items()))
    return "_".join([weights.model, *sizes, function])


@lru_cache(maxsize=4)
def load_onnx_functions(weights: Weights) -> BlockFunctions:
    decode = Session(get_graph_name(weights, "decode"), weights.tensors)
    sizes, advance = BlockSizes(*decode.metadata["sizes"]), None
    if sizes.state_size:
        advance = Session(get_graph_name(weights, "advance"), weights.tensors)
    return BlockFunctions(sizes, decode, advance)


class BlockDecoder:
    """`y` has the layout of `LearnedBlock`. Channels that were measured alone become a batch."""

    def __init__(
        self, functions: BlockFunctions, y: Array, shape: tuple[int, ...], noise: float
    ) -> None:
        self._functions, self.noise = functions, np.array(noise, np.float32)
        self._shape = (shape[0], shape[1], prod(shape[2:]))
        self.sizes = sizes = functions.sizes
        grid = tuple(-(-size // sizes.block) for size in shape[:2])
        self.y = np.ascontiguousarray(np.moveaxis(y.reshape(*grid, y.shape[1], -1), -1, 0), "f4")
        self.tiles: list[Tile] = split_into_tiles(grid, _TILE_SIZE // sizes.block, sizes.radius)

    def iterate_latents(self) -> Iterator[Array]:
        """Yield the latent after each step.

        A constant image, whose `y` is zero, skips the gates: their biases would add a pattern.
        """
        if self._functions.advance is None:
            yield self.y
            return
        state = np.zeros((*self.y.shape[:3], self.sizes.state_size), np.float32)
        if not self.y.any():
            zeros = np.zeros_like(self._functions.advance(self.y, state)[0])
            yield from repeat(zeros, self.sizes.step_count)
            return
        for _ in range(self.sizes.step_count):
            latent, state = self._functions.advance(self.y, state)
            yield latent

    def decode(self, latent: Array) -> Array:
        """Return the image, as (height, width, channels)."""
        block, (height, width, channel_count) = self.sizes.block, self._shape
        batch_size, row_count, column_count, _ = latent.shape
        shape = (block * row_count, block * column_count, batch_size, channel_count // batch_size)
        image = np.empty(shape, np.float32)
        for tile in self.tiles:
            core, _, crop = tile.scale(block)
            for index, item in enumerate(latent):
                (pixels,) = self._functions.decode(item[tile.padded][None], self.noise)
                image[*core, index] = pixels[0][crop]
        return image.reshape(*shape[:2], channel_count)[:height, :width]
