"""What training shares between the networks with a learned block matrix."""

from abc import abstractmethod
from collections import deque
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from subnyq.nn.block_network import BlockNetwork
from subnyq.nn.devices import autocast_bfloat16
from subnyq.training.config import TrainingConfig
from subnyq.training.dataset import ImageDataset
from subnyq.training.learned_matrix import LearnedMatrix
from subnyq.training.task import Task, compute_mean_psnr
from subnyq.weights import compute_row_count
from subnyq.weights.shipped import BLOCKS

MEAN_LEVEL = 0.45  # solvers subtract an image's mean, so training subtracts a typical one
MIN_NOISE = 0.5 / 255  # keeps the linear decoder from relying on small differences
_MATRIX_UPDATE_PERIOD = 3  # steps; those that train the matrix cost more
_MAX_NOISE = 25 / 255
_STATISTICS_PIXELS, _STATISTICS_BATCH = 16_000_000, 250


class BlockTask(Task):
    """Trains `net` on the squared error. Its matrix and linear decoder follow `learned`."""

    net: BlockNetwork
    steps: Tensor
    span: int  # the blocks that the linear decoder sees
    transposes = False  # a matrix gains from the anisotropy of photographs
    noisy_fraction = 0.0  # of the crops, which get noise far above the configured level

    def __init__(self, config: TrainingConfig, dataset: ImageDataset) -> None:
        super().__init__(config, dataset)
        block = BLOCKS[config.model]
        if config.crop % block:
            raise ValueError(f"crop must be a multiple of {block}, got {config.crop}")
        if config.instrument is not None:
            raise ValueError(f"{config.model} learns its own matrix, and takes no instrument")
        size = block**2 * config.channels
        self.rows = compute_row_count(config.rate, size)
        noise = max(config.noise / 255, MIN_NOISE)
        self.learned = LearnedMatrix(self.rows, size, self.span, noise)
        self.register_buffer("steps", torch.tensor(0))

    @abstractmethod
    def update_decoder(self) -> None:
        """Give `net` the current matrix and its linear decoder."""

    def iterate_weighted_crops(self, rng: np.random.Generator, size: int) -> Iterator[Tensor]:
        """Yield batches for statistics, with each crop weighted about as in the loss."""
        pixels = min(self.dataset.area, _STATISTICS_PIXELS)
        for _ in range(-(-pixels // (_STATISTICS_BATCH * size**2))):
            crops = (
                self.to_tensor(self.dataset.sample_crops(rng, _STATISTICS_BATCH, size)) - MEAN_LEVEL
            )
            weights = (crops.diff(dim=1).square().mean((1, 2, 3), keepdim=True) + 1e-4).rsqrt()
            yield crops * (weights / weights.mean()).sqrt()

    def compute_loss(self, rng: np.random.Generator, progress: float) -> Tensor:
        config, net = self.config, self.net
        self.steps += 1
        for buffer in net.buffers():
            buffer.detach_()
        if self.learned.mix.requires_grad and int(self.steps) % _MATRIX_UPDATE_PERIOD == 0:
            self.update_decoder()
        level_shape = (config.batch, 1, 1, 1)
        # Solvers scale an image to a range of 1, which raises a low contrast.
        contrast = self.to_tensor(1 / rng.uniform(0.5, 1, level_shape))
        truth = contrast * (
            self.to_tensor(self.dataset.sample_crops(rng, config.batch, config.crop)) - MEAN_LEVEL
        )
        extra_noise = (
            (rng.random(level_shape) < self.noisy_fraction)
            * _MAX_NOISE
            * rng.random(level_shape) ** 2
        )
        level = contrast * self.to_tensor(np.hypot(extra_noise, config.noise / 255))
        clean = net.measure(truth)
        latent = clean + level * self.to_tensor(rng.standard_normal(clean.shape))
        if progress >= 1 - config.recurrent_share:
            latent = deque(net.iterate_latents(latent, config.noise / 255), 1)[0]
        with autocast_bfloat16(truth.device):
            error = (net.decode(latent, level) - truth) / contrast
        return self._compute_penalty(error)

    def validate(self) -> float:
        def reconstruct_image(image: Tensor) -> Tensor:
            latent = deque(self.net.iterate_latents(self.net.measure(image - MEAN_LEVEL)), 1)[0]
            return self.net.decode(latent, 0.0) + MEAN_LEVEL

        return compute_mean_psnr(self, reconstruct_image, self.net.block)

    def _compute_penalty(self, error: Tensor) -> Tensor:
        config = self.config
        squared = error.square().mean((1, 2, 3))
        # Equation 18, with a root for each crop, so that the most textured crops do not dominate.
        loss = (squared + 1e-6).sqrt().mean()
        if config.measurement_loss or config.latent_loss:
            measured = self.net.measure(error).square().sum((1, 2, 3)) / error[0].numel()
            unit = loss.detach()  # brings equations 16 and 17 to the units of the loss
            loss = loss + config.measurement_loss * (measured - squared).square().mean() / unit**3
            loss = loss + config.latent_loss * measured.mean() / unit
        return loss
