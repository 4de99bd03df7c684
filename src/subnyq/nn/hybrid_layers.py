"""The U-Nets of `hybrid`.

They have no biases and subtract the input's local mean, so their corrections scale with the
image's contrast and ignore its brightness. Both take inputs of (batch, height, width, channels)
and each image's error level, and return a correction to the first channel.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from subnyq.nn.decoder import ResidualBlock, split_cells
from subnyq.nn.hybrid_format import AUXILIARY_COUNT, count_stages
from subnyq.nn.layers import Convolution, from_blocks, to_blocks, zero_parameters

WIDTHS = (48, 64, 96)  # feature channels at 1/2, 1/4 and 1/8 resolution
_OFFSET_GAIN = 0.3


def _convolve(features: Tensor, kernel: Tensor, stride: int = 1, padding: int = 0) -> Tensor:
    return functional.conv2d(features.movedim(3, 1), kernel, None, stride, padding).movedim(1, 3)


class UNet(nn.Module):
    """The matrices `down` and `up` run as convolutions, which keeps ONNX Runtime in one layout."""

    def __init__(self) -> None:
        super().__init__()
        self.descent = nn.ModuleList(ResidualBlock(width) for width in WIDTHS)
        self.ascent = nn.ModuleList(ResidualBlock(width) for width in WIDTHS)
        self.down = nn.ModuleList(nn.Linear(4 * a, b, bias=False) for a, b in pairwise(WIDTHS))
        self.up = nn.ModuleList(nn.Linear(b, 4 * a, bias=False) for a, b in pairwise(WIDTHS))

    def compute_features(
        self, inputs: Tensor, recurrent: Sequence[Tensor] = (), level: int = 0
    ) -> list[Tensor]:
        """Return the output at each resolution from `level` on; `recurrent` adds to the inputs."""
        features = self.descent[level](inputs + recurrent[level] if recurrent else inputs)
        coarser = []
        if level < len(self.down):
            down, up = (cast(Tensor, layers[level].weight) for layers in (self.down, self.up))
            kernel = down.unflatten(1, (2, 2, -1)).permute(0, 3, 1, 2)
            coarser = self.compute_features(
                _convolve(features, kernel, stride=2), recurrent, level + 1
            )
            features = features + from_blocks(_convolve(coarser[0], up[..., None, None]), 2)
        return [self.ascent[level](features), *coarser]


class Denoiser(UNet):
    def __init__(self) -> None:
        super().__init__()
        self.head = Convolution(5, WIDTHS[0])
        self.tail = zero_parameters(Convolution(WIDTHS[0], 4))

    def forward(self, inputs: Tensor, error: Tensor) -> list[Tensor]:
        features = self.compute_features(self.head(_make_cells(inputs, error, 1)))
        return [from_blocks(self.tail(features[0]), 2).float()]


class StagedLayer(nn.Module):
    """A shared weight plus a small offset for each stage. The shared part trains much faster."""

    def __init__(self, shared: nn.Conv2d | nn.Linear, stage_count: int) -> None:
        super().__init__()
        self.weight = shared.weight
        self.changes = nn.ParameterList(torch.zeros_like(self.weight) for _ in range(stage_count))

    def forward(self, features: Tensor, stage: int) -> Tensor:
        weight = torch.add(self.weight, self.changes[stage], alpha=_OFFSET_GAIN)
        kernel = weight[..., None, None] if weight.ndim == 2 else weight
        return _convolve(features, kernel, padding=kernel.shape[2] // 2)


class Refiner(UNet):
    """All stages share one U-Net. Each has its own head, tail and recurrent connections."""

    def __init__(self, stage_count: int = 8) -> None:
        super().__init__()
        self.stage_count = stage_count
        self.head = StagedLayer(Convolution(8 + 4 * AUXILIARY_COUNT, WIDTHS[0]), stage_count)
        self.tail = StagedLayer(zero_parameters(Convolution(WIDTHS[0], 4)), stage_count)
        self.recalls = nn.ModuleList(
            StagedLayer(zero_parameters(nn.Linear(width, width)), stage_count - 1)
            for width in WIDTHS
        )

    @torch.no_grad()
    def copy_denoiser(self, denoiser: Denoiser) -> None:
        """Make every stage equal to `denoiser`, which ignores the auxiliary inputs."""
        layers = denoiser.state_dict()
        head = layers.pop("head.weight")
        self.load_state_dict(layers, strict=False)
        self.head.weight.zero_()[:, : head.shape[1]] = head

    def forward(self, stage: int, inputs: Tensor, error: Tensor, *state: Tensor) -> list[Tensor]:
        """Return the correction, then the features that are the next stage's `state`.

        The state has channels first, as ONNX Runtime's convolutions take it.
        """
        # Four copies of the error pad the inputs to 32 channels, which convolves faster.
        cells = torch.cat([_make_cells(inputs, error, 4), to_blocks(inputs[..., 1:], 2)], -1)
        recurrent = [
            layer(previous.movedim(1, 3), stage - 1)
            for layer, previous in zip(self.recalls, state, strict=False)
        ]
        features = self.compute_features(self.head(cells, stage), recurrent)
        correction = from_blocks(self.tail(features[0], stage), 2).float()
        return [correction, *(level.movedim(3, 1) for level in features)]


class HybridModule(nn.Module):
    """Both networks, with as many refiner stages as `tensors` holds, or else the default."""

    def __init__(self, tensors: Mapping[str, Any] | None = None) -> None:
        super().__init__()
        stage_count = count_stages(tensors or {})
        self.denoiser = Denoiser()
        self.refiner = Refiner(stage_count) if stage_count else Refiner()


def _make_cells(inputs: Tensor, error: Tensor, error_channel_count: int) -> Tensor:
    detail = split_cells(inputs[..., :1], 2)[0]
    error_map = error.reshape(-1, 1, 1, 1).expand(*detail.shape[:3], error_channel_count)
    return torch.cat([detail, error_map], -1)
