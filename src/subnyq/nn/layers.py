"""Layers on (batch, height, width, channels), the layout in which a CPU convolves fastest."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class Convolution(nn.Conv2d):
    """A 3×3 convolution that keeps the size and has no bias."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels, 3, padding=1, bias=False)
        self.weight.data = self.weight.data.contiguous(memory_format=torch.channels_last)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


def zero_parameters[Layer: nn.Module](layer: Layer) -> Layer:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def to_blocks(image: Tensor, size: int) -> Tensor:
    """Make each square one position, whose channels run as (row, column, channel)."""
    batch, height, width, _ = image.shape
    squares = image.reshape(batch, height // size, size, width // size, -1)
    return squares.transpose(2, 3).flatten(3)


def from_blocks(blocks: Tensor, size: int) -> Tensor:
    batch, row_count, column_count, _ = blocks.shape
    squares = blocks.reshape(batch, row_count, column_count, size, -1)
    return squares.transpose(2, 3).reshape(batch, row_count * size, column_count * size, -1)


def gather_neighborhoods(grid: Tensor) -> Tensor:
    """Stack each position's 3×3 neighbourhood along the channels; the border is repeated."""
    _, row_count, column_count, _ = grid.shape
    padded = functional.pad(grid.permute(0, 3, 1, 2), (1, 1, 1, 1), "replicate").permute(0, 2, 3, 1)
    shifts = [
        padded[:, i : i + row_count, j : j + column_count] for i in range(3) for j in range(3)
    ]
    return torch.cat(shifts, -1)
