"""Training of the small network that predicts the noise level from `NoiseFeatures`.

python -m subnyq.training.noise_network IMAGE_DIRECTORY... -o noise_network.safetensors
"""

import argparse
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save
from torch import Tensor, nn

from subnyq._validation import Array
from subnyq.calibration.noise import MAX_RELATIVE_LEVEL
from subnyq.io.filesystem import write_atomic
from subnyq.training.dataset import read_image_directory
from subnyq.training.noise_samples import generate_samples

_WIDTHS = (128, 64, 1)
_BATCH_SIZE = 256
_LOG_RATE_COLUMN, _LOG_CHANNEL_COUNT_COLUMN = -4, -7
# Clean samples are a quarter of the data, and must lose least. With several channels the solver's
# error is far below the smooth fit's, so that a false level costs more than the loss suggests.
_CLEAN_WEIGHT, _MULTICHANNEL_CLEAN_WEIGHT = 6.0, 15.0


def compute_expected_loss(relative_level: Tensor, samples: Tensor) -> Tensor:
    """Return about how many dB each sample loses by being solved with the predicted level.

    Noise matters once it reaches the error that the image would have without it, and it matters
    more at high rates.
    """
    unit, true_level, error = samples[:, -3:].T
    floor = 3 * error + 0.4
    level = unit * relative_level.clamp(0, MAX_RELATIVE_LEVEL)
    total_error = torch.hypot(true_level, floor)
    mismatch = torch.log(torch.hypot(level, floor) / total_error)
    slope = torch.where(mismatch < 0, 1.2, (0.5 + 0.7 * floor / total_error) * (1 + mismatch))
    weight = 2.5 + 4 * samples[:, _LOG_RATE_COLUMN].exp()
    return weight * slope * (torch.sqrt(mismatch**2 + 0.05**2) - 0.05)


def train_network(samples: Array, epoch_count: int = 60, seed: int = 0) -> dict[str, Tensor]:
    """Return half-precision weights, fitted to rows from `generate_samples`."""
    torch.manual_seed(seed)
    rows = torch.from_numpy(samples)
    mean, std = rows[:, :-3].mean(0), rows[:, :-3].std(0).clamp(min=0.5)
    sizes = (len(mean), *_WIDTHS)
    layers = [nn.Linear(*shape) for shape in pairwise(sizes)]
    network = nn.Sequential(layers[0], nn.ReLU(), layers[1], nn.ReLU(), layers[2])
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=1.0, fused=True)
    step_count = epoch_count * (len(rows) // _BATCH_SIZE)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=step_count)
    for _ in range(step_count):
        batch = rows[torch.randint(len(rows), (_BATCH_SIZE,))]
        features = (batch[:, :-3] - mean) / std
        prediction = network(features + 0.1 * torch.randn_like(features))[:, 0]
        # `error` keeps small levels accurate, and takes clean samples to exactly zero.
        target = (batch[:, -2] / batch[:, -3]).clamp(max=MAX_RELATIVE_LEVEL)
        error = torch.where(target > 0, prediction - target, (prediction + 0.25).relu())
        loss = compute_expected_loss(prediction, batch)
        # Large losses count more, up to those of samples that no features can tell apart.
        loss = 8 * torch.log1p((loss + 0.3 * loss**2) / 8) + 0.5 * error.abs()
        has_channels = batch[:, _LOG_CHANNEL_COUNT_COLUMN] > 0
        clean_weight = torch.where(has_channels, _MULTICHANNEL_CLEAN_WEIGHT, _CLEAN_WEIGHT)
        loss = loss * torch.where(target > 0, 1, clean_weight)
        optimizer.zero_grad()
        loss.mean().backward()
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        layers[0].weight.div_(std)
        layers[0].bias.sub_(layers[0].weight.half().float() @ mean)
    return {name: tensor.half() for name, tensor in nn.Sequential(*layers).state_dict().items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", nargs="+", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--operators", type=int, default=2000, help="operators to sample")
    arguments = parser.parse_args()
    images = [image for path in arguments.directories for image in read_image_directory(path)]
    rng = np.random.default_rng(0)
    rows = [row for _ in range(arguments.operators) for row in generate_samples(images, rng)]
    write_atomic(arguments.output, save(train_network(np.array(rows))))


if __name__ == "__main__":
    main()
