"""Training CSNet."""

from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from subnyq.nn.csnet import WIDTH, CSNet, make_convolutions
from subnyq.nn.layers import from_blocks, to_blocks, zero_parameters
from subnyq.training.blocks import BlockTask
from subnyq.training.config import TrainingConfig
from subnyq.training.dataset import ImageDataset
from subnyq.training.learned_matrix import compute_second_moments
from subnyq.weights import Weights

_INPUT_GAIN, _OUTPUT_GAIN = 16.0, 0.02


class TrainableCSNet(CSNet):
    """CSNet in a form that trains faster: narrower convolutions that add to the linear image.

    `fold_layers` gives the plain network's layers. Two of their channels for each of the image's
    carry its positive and negative part through the ReLUs, in place of the skip.
    """

    def __init__(self, *, rows: int, channels: int) -> None:
        super().__init__(rows=rows, channels=channels)
        self.channels = channels
        self.layers = make_convolutions(channels, WIDTH - 2 * channels)
        zero_parameters(self.layers[-1])

    def decode(self, latent: Tensor, noise: Tensor | float) -> Tensor:
        with torch.autocast(latent.device.type, enabled=False):
            image = from_blocks(latent @ self.linear, self.block)
            first = torch.conv2d(image.permute(0, 3, 1, 2), self._get_first_kernel(), padding=1)
        return image + _OUTPUT_GAIN * self.layers[1:](first.permute(0, 2, 3, 1))

    def fold_layers(self) -> dict[str, Tensor]:
        kernels: list[Tensor] = list(self.layers.parameters())
        kernels[0], kernels[-1] = self._get_first_kernel(), _OUTPUT_GAIN * kernels[-1]
        parts = torch.cat([torch.eye(self.channels), -torch.eye(self.channels)])
        carriers = [parts, *3 * [torch.eye(len(parts))], parts.T]
        plain = make_convolutions(self.channels, WIDTH).state_dict(prefix="layers.")
        for layer, kernel, carrier in zip(plain.values(), kernels, carriers, strict=True):
            layer.zero_()
            layer[: len(kernel), : kernel.shape[1]] = kernel.detach()
            layer[-len(carrier) :, -carrier.shape[1] :, 1, 1] += carrier
        return plain

    def _get_first_kernel(self) -> Tensor:
        """Return it with a zero mean, since the local mean is far larger than the detail."""
        kernel = next(self.layers.parameters())
        return _INPUT_GAIN * (kernel - kernel.mean((2, 3), keepdim=True))


class CSNetTask(BlockTask):
    """The matrix starts from the blocks' principal components."""

    defaults: ClassVar[dict[str, Any]] = {"channels": 1, "batch": 3, "crop": 64}
    net: TrainableCSNet
    span = 1

    def __init__(self, config: TrainingConfig, dataset: ImageDataset) -> None:
        super().__init__(config, dataset)
        self.settings = {"rows": self.rows, "channels": config.channels}
        self.net = TrainableCSNet(**self.settings)

    def initialize(self, start: Weights | None, rng: np.random.Generator) -> None:
        net = self.net
        crops = self.iterate_weighted_crops(rng, min(self.config.crop, 2 * net.block))
        self.learned.set_principal(
            compute_second_moments(to_blocks(batch, net.block) for batch in crops)
        )
        if start is not None:
            self._unfold(start)
        with torch.no_grad():
            self.update_decoder()

    def update_decoder(self) -> None:
        self.net.matrix = self.learned()
        self.net.linear = self.learned.compute_decoder(self.net.matrix)

    def get_parameter_groups(self) -> list[dict[str, Any]]:
        first, *middle, last = self.net.layers.parameters()
        return [
            {"params": middle, "lr": 0.02, "weight_decay": 0.02},
            {"params": [first, last], "lr": 0.004, "orthogonalize": False},
            {"params": [self.learned.mix], "lr": 0.002, "orthogonalize": False},
        ]

    def export(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        net = self.net
        return {"matrix": net.matrix, "linear": net.linear, **net.fold_layers()}, self.settings

    @torch.no_grad()
    def _unfold(self, start: Weights) -> None:
        channels = self.config.channels
        if start.model != "csnet" or start.settings["channels"] != channels:
            raise ValueError("csnet can start only from csnet weights with as many channels")
        gains = [_INPUT_GAIN, 1, 1, 1, _OUTPUT_GAIN]
        for (name, kernel), gain in zip(self.net.named_parameters(), gains, strict=True):
            kernel.copy_(torch.tensor(start.tensors[name][: len(kernel), : kernel.shape[1]] / gain))
        if start.settings["rows"] == self.rows:
            self.learned.set_rows(torch.tensor(start.tensors["matrix"]))
