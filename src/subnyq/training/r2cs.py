"""Training R2CS-Net and its controls."""

from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from subnyq.nn.decoder import BLOCK, split_cells
from subnyq.nn.layers import gather_neighborhoods, to_blocks
from subnyq.nn.r2cs import R2CSNet
from subnyq.training.blocks import MIN_NOISE, BlockTask
from subnyq.training.config import TrainingConfig
from subnyq.training.dataset import ImageDataset
from subnyq.training.learned_matrix import compute_matrix_power, compute_second_moments
from subnyq.weights import Weights

_STATISTICS_CROP_SIZE = 56
_FLOAT32_KEYS = ("matrix", "decoder.linear", "recurrence.spread")  # the rest is stored in float16


class R2CSTask(BlockTask):
    """The network starts as the best linear decoder of the best matrix for linear decoding."""

    net: R2CSNet
    span, noisy_fraction = 9, 0.1
    sizes: ClassVar[dict[str, int]] = {"width": 48, "depth": 5, "cell": 2}

    def __init__(self, config: TrainingConfig, dataset: ImageDataset) -> None:
        super().__init__(config, dataset)
        if config.crop < 3 * BLOCK:
            raise ValueError(f"crop must be at least {3 * BLOCK}, got {config.crop}")
        self.settings = {"rows": self.rows, "channels": config.channels, **self.sizes}
        self.settings["depth"] = config.depth or self.sizes["depth"]
        self.net = R2CSNet(config.model, **self.settings)
        self.learned.requires_grad_(config.model != "random-rcs")

    def initialize(self, start: Weights | None, rng: np.random.Generator) -> None:
        net, learned = self.net, self.learned
        loaded_keys = set() if start is None else self.load_matching_tensors(start, net)
        size = min(_STATISTICS_CROP_SIZE, self.config.crop)
        spectra = (
            to_blocks(batch, BLOCK) @ net.mask.T for batch in self.iterate_weighted_crops(rng, size)
        )
        learned.set_principal(
            compute_second_moments(gather_neighborhoods(s)[:, 1:-1, 1:-1] for s in spectra)
        )
        is_random = self.config.model == "random-rcs"
        if (
            start is not None
            and "matrix" in loaded_keys
            and is_random == (start.model == "random-rcs")
        ):
            learned.set_rows(net.matrix)
        elif is_random:
            learned.set_rows(torch.randn_like(net.matrix))
        else:
            learned.refine()
        with torch.no_grad():
            self.update_decoder()
            crops = next(self.iterate_weighted_crops(rng, size))
            if "decoder.whiten" not in loaded_keys:
                detail = split_cells(crops, net.decoder.cell)[0]
                whiten = compute_matrix_power(compute_second_moments([detail]), -0.35, 0.01)
                net.decoder.whiten = whiten / (detail @ whiten).std().clamp(min=1e-3)
            error = net.mask.T @ learned.compute_error_covariance().float() @ net.mask
            net.decoder.colour = 0.2 * compute_matrix_power(error, 0.5, 0.1)
            if net.recurrence is not None:
                power = net.measure(crops).square().mean((0, 1, 2))
                net.recurrence.spread = (power + MIN_NOISE**2).sqrt()

    def update_decoder(self) -> None:
        net = self.net
        net.matrix = self.learned()
        net.decoder.linear = self.learned.compute_decoder(net.matrix) @ net.mask

    def get_parameter_groups(self) -> list[dict[str, Any]]:
        decoder = self.net.decoder
        outer_layers = [p for name, p in decoder.named_parameters() if not name.startswith("body")]
        groups: list[dict[str, Any]] = [
            {"params": list(decoder.body.parameters()), "lr": 0.02, "weight_decay": 0.02},
            {"params": outer_layers, "lr": 0.004, "weight_decay": 0.02},
            {"params": [self.learned.mix], "lr": 0.015, "orthogonalize": False},
        ]
        if self.net.recurrence is not None:
            gates = list(self.net.recurrence.parameters())
            groups.append({"params": gates, "lr": 0.003, "orthogonalize": False})
        return groups

    def export(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        tensors = self.net.state_dict()
        return {k: v if k in _FLOAT32_KEYS else v.half() for k, v in tensors.items()}, self.settings
