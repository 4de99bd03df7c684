"""What each departure from R2CS-Net's paper gains: undo it, train for --minutes, and validate."""

from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import torch
from common import make_parser, print_header, print_row
from torch import nn

from subnyq.nn.devices import autocast_bfloat16
from subnyq.nn.layers import from_blocks, to_blocks, zero_parameters
from subnyq.operators.block_dct import make_block_dct
from subnyq.registry import TRAINERS
from subnyq.training.dataset import read_image_directory
from subnyq.training.loop import train
from subnyq.training.models import recipe_for
from subnyq.training.r2cs import R2CSTask
from subnyq.training.task import Task, compute_mean_psnr


class ChannelsLastSequential(nn.Sequential):
    """Torch's own layers on (batch, height, width, channels), with a skip if `residual`."""

    def __init__(self, *layers, residual=False):
        super().__init__(*layers)
        self.residual = residual

    def forward(self, x):
        output = super().forward(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return x + output if self.residual else output


def make_convolution(inputs, outputs, size):
    return nn.Conv2d(inputs, outputs, size, padding=size // 2)


def make_normalized_convolution(inputs, outputs, size):
    return make_convolution(inputs, outputs, size), nn.BatchNorm2d(outputs)


def make_paper_block(width, hidden_layers):
    """Equation 14."""
    hidden = [
        x
        for _ in range(hidden_layers)
        for x in (*make_normalized_convolution(width, width, 3), nn.ReLU())
    ]
    return ChannelsLastSequential(
        *hidden, zero_parameters(make_convolution(width, width, 3)), residual=True
    )


def make_gate(inputs, hidden, outputs):
    layers = nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, hidden), nn.ReLU()
    return nn.Sequential(*layers, nn.Linear(hidden, outputs))


class Baseline(R2CSTask):
    """Nothing: as shipped, without the recurrence"""


class WithAdam(R2CSTask):
    """Adam for every layer"""

    def get_parameter_groups(self):
        body, outer_layers, matrix = super().get_parameter_groups()
        return [*({**g, "lr": 0.001, "orthogonalize": False} for g in (body, outer_layers)), matrix]


class PlainLoss(R2CSTask):
    """Equation 18 without a root for each crop"""

    def _compute_penalty(self, error):
        return error.square().mean()


class FullResolution(R2CSTask):
    """Convolutions at full resolution, 24 wide for the same cost"""

    sizes = R2CSTask.sizes | {"cell": 1, "width": 24}


class WithBatchNorm(R2CSTask):
    """Biases and batch normalisation in the residual blocks"""

    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        blocks = (make_paper_block(self.sizes["width"], 1) for _ in range(self.sizes["depth"]))
        self.net.decoder.body = nn.Sequential(*blocks)

    def get_parameter_groups(self):
        body, *others = super().get_parameter_groups()
        vectors = {"params": [p for p in body["params"] if p.ndim == 1], "orthogonalize": False}
        kernels = [p for p in body["params"] if p.ndim > 1]
        return [{**body, "params": kernels}, {**vectors, "lr": 0.001}, *others]


class Literal(Task):
    """All: the paper's layers at about its parameter count, from random weights, with Adam"""

    def __init__(self, config, dataset, rows=19, size=192, width=48):
        super().__init__(config, dataset)
        self.register_buffer("mask", torch.from_numpy(make_block_dct(8, 3)).float())
        self.matrix = nn.Linear(size, rows, bias=False)
        self.scaling, self.candidate = make_gate(rows, 3 * rows, rows), make_gate(rows, size, size)
        self.reset, self.update = make_gate(2 * size, size, size), make_gate(2 * size, size, size)
        layers = (
            *make_normalized_convolution(size, size, 1),
            *make_normalized_convolution(size, size, 1),
        )
        self.enrich = ChannelsLastSequential(*layers, make_convolution(size, size, 1))
        layers = (
            *make_normalized_convolution(3, 64, 11),
            *make_normalized_convolution(64, width, 7),
            *make_normalized_convolution(width, width, 1),
        )
        blocks = (make_paper_block(width, 2) for _ in range(5))
        self.sharpen = nn.Sequential(
            ChannelsLastSequential(*layers, nn.ReLU()), *blocks, nn.Linear(width, 3)
        )
        nn.init.constant_(self.sharpen[-1].bias, 0.5)

    def forward(self, images):
        y = self.matrix(to_blocks(images, 8) @ self.mask.T)
        latent = self.candidate(y)
        for _ in range(20):
            new = self.candidate(self.scaling(self.matrix(latent) - y))
            both = torch.cat([latent, new], -1)
            latent = self.reset(both).sigmoid() * latent + self.update(both).sigmoid() * new
        return self.sharpen(from_blocks(self.enrich(latent), 8)).relu()

    def initialize(self, start, rng):
        self.to(memory_format=torch.channels_last)

    def get_parameter_groups(self):
        return [{"params": list(self.parameters()), "lr": 0.001, "orthogonalize": False}]

    def compute_loss(self, rng, progress):
        truth = self.to_tensor(self.dataset.sample_crops(rng, self.config.batch, self.config.crop))
        with autocast_bfloat16(truth.device):
            return (self(truth) - truth).square().mean()

    def validate(self):
        return compute_mean_psnr(self, self, 8)

    def export(self):
        return self.state_dict(), {}


if __name__ == "__main__":
    parser = make_parser(__doc__)
    parser.add_argument("--minutes", type=float, default=0.5)
    options = parser.parse_args()
    dataset = read_image_directory(options.data / "train/bsds500")
    config = recipe_for("rcs", minutes=options.minutes)
    print_header("Undone", "Steps", "Validation PSNR")
    for variant in (Baseline, PlainLoss, WithBatchNorm, FullResolution, WithAdam, Literal):
        with (
            patch.dict(TRAINERS, rcs=f"__main__:{variant.__name__}"),
            TemporaryDirectory() as directory,
        ):
            weights = train(config, dataset, Path(directory, "weights"))
        count, psnr = weights.training["scores"][-1]
        print_row(variant.__doc__, count, f"{psnr:.2f}")
