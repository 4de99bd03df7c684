"""The residual decoder of R2CS-Net, equations 12 to 15."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from subnyq.nn.layers import (
    Convolution,
    from_blocks,
    gather_neighborhoods,
    to_blocks,
    zero_parameters,
)

BLOCK = 8
_NOISE_GAIN = 20.0


class ResidualBlock(nn.Module):
    """Equation 14."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = Convolution(width, width)
        self.second = zero_parameters(Convolution(width, width))

    def forward(self, features: Tensor) -> Tensor:
        return features + self.second(self.first(features).relu_())


class Decoder(nn.Module):
    """From a latent to an image: the best linear estimate, plus what a network adds to it.

    The latent's first `rows` channels stand for the measurements, and extra ones may follow.
    The network works on cells of `cell` pixels a side. It has no biases, so its output scales
    with the image's contrast.

    Training sets three matrices from the images' statistics: `linear` maps a block's and its
    eight neighbours' measurements to its pixels, `whiten` decorrelates the detail in a cell, and
    `colour` gives the network's output the covariance of the linear estimate's error.
    """

    linear: Tensor
    whiten: Tensor
    colour: Tensor

    def __init__(
        self, rows: int, extra_channel_count: int, channels: int, width: int, depth: int, cell: int
    ) -> None:
        super().__init__()
        self.rows, self.channels, self.cell = rows, channels, cell
        block_size, cell_size, cells = BLOCK**2 * channels, cell**2 * channels, (BLOCK // cell) ** 2
        self.register_buffer("linear", torch.zeros(9 * rows, block_size))
        self.register_buffer("whiten", torch.eye(cell_size))
        self.register_buffer("colour", torch.eye(block_size))
        inputs = cell_size + channels + 1
        self.head = Convolution(inputs, width)
        # A cell's position in its block matters, which a convolution cannot see.
        self.block_head = zero_parameters(nn.Linear(cells * inputs, cells * width, bias=False))
        self.spare_head = (
            zero_parameters(nn.Linear(extra_channel_count, cells * width, bias=False))
            if extra_channel_count
            else None
        )
        self.body = nn.Sequential(*(ResidualBlock(width) for _ in range(depth)))
        self.tail = zero_parameters(Convolution(width, cell_size))
        self.block_tail = zero_parameters(nn.Linear(cells * width, block_size, bias=False))

    @property
    def radius(self) -> int:
        """The distance in blocks over which a latent affects pixels."""
        return 1 + -(-(2 * len(self.body) + 3) * self.cell // BLOCK)

    def forward(self, latent: Tensor, noise: Tensor) -> Tensor:
        """`noise` is the level of measurement noise: one for all, or (batch, 1, 1, 1)."""
        full_precision = torch.autocast(latent.device.type, enabled=False)
        cells_per_side = BLOCK // self.cell
        with full_precision:
            estimate = gather_neighborhoods(latent[..., : self.rows]) @ self.linear
            detail, mean = split_cells(from_blocks(estimate, BLOCK), self.cell)
            chroma = mean - mean.mean(-1, keepdim=True)
            level = (_NOISE_GAIN * noise).expand(*mean.shape[:3], 1)
            inputs = torch.cat([detail @ self.whiten, chroma, level], -1)
        block_features = self.block_head(to_blocks(inputs, cells_per_side))
        if self.spare_head is not None and latent.shape[-1] > self.rows:
            block_features = block_features + self.spare_head(latent[..., self.rows :])
        features = self.body(self.head(inputs) + from_blocks(block_features, cells_per_side))
        correction = to_blocks(from_blocks(self.tail(features), self.cell), BLOCK)
        correction = (
            correction + self.block_tail(to_blocks(features, cells_per_side))
        ) @ self.colour
        return from_blocks(estimate + correction, BLOCK)


def split_cells(image: Tensor, cell: int) -> tuple[Tensor, Tensor]:
    """Return each cell minus the mean colour of the 3×3 cells around it, and that colour."""
    pooled = functional.avg_pool2d(image.permute(0, 3, 1, 2), cell)
    mean = functional.avg_pool2d(pooled, 3, 1, 1, count_include_pad=False).permute(0, 2, 3, 1)
    return to_blocks(image, cell) - mean.repeat(1, 1, 1, cell**2), mean
