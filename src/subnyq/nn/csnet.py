"""CSNet (Shi, Jiang, Zhang and Zhao, ICME 2017)."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from subnyq.nn.block_network import BlockNetwork
from subnyq.nn.layers import Convolution, from_blocks, to_blocks

WIDTH = 64


class CSNet(BlockNetwork):
    """A learned matrix, a linear map back to each block, and five convolutions without a skip."""

    block, radius = 32, 1
    linear: Tensor

    def __init__(self, *, rows: int, channels: int) -> None:
        super().__init__()
        self.register_buffer("matrix", torch.zeros(rows, self.block**2 * channels))
        self.register_buffer("linear", torch.zeros_like(self.matrix))
        self.layers = make_convolutions(channels, WIDTH)

    def measure(self, images: Tensor) -> Tensor:
        return to_blocks(images, self.block) @ self.matrix.T

    def decode(self, latent: Tensor, noise: Tensor | float) -> Tensor:
        return self.layers(from_blocks(latent @ self.linear, self.block))


def make_convolutions(channels: int, width: int) -> nn.Sequential:
    """Return five convolutions with ReLU between them."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise([channels, *4 * [width], channels]):
        layers += [Convolution(inputs, outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers[:-1])
