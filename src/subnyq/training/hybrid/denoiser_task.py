"""Training the network that `hybrid` runs beside the group filter."""

from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from subnyq.hybrid.views import GRID_SIZE
from subnyq.nn.devices import autocast_bfloat16
from subnyq.nn.hybrid_layers import Denoiser
from subnyq.training.config import TrainingConfig
from subnyq.training.dataset import ImageDataset
from subnyq.training.task import Task, compute_mean_psnr
from subnyq.weights import Weights

_NOISE_RANGE = (2 / 255, 30 / 255)
_VALIDATION_NOISE = 15 / 255


class DenoiserTask(Task):
    """White Gaussian noise of a known level, on grey images."""

    defaults: ClassVar[dict[str, Any]] = {"channels": 1, "batch": 8, "crop": 64}

    def __init__(self, config: TrainingConfig, dataset: ImageDataset) -> None:
        super().__init__(config, dataset)
        if config.channels != 1 or config.crop % GRID_SIZE or config.instrument is not None:
            raise ValueError(
                f"{config.model} trains on grey crops whose side is a multiple of {GRID_SIZE}, "
                "and takes no instrument"
            )
        self.nets = torch.nn.ModuleDict({"denoiser": Denoiser()})

    def initialize(self, start: Weights | None, rng: np.random.Generator) -> None:
        if start is not None:
            self.load_matching_tensors(start, self.nets)

    def get_parameter_groups(self) -> list[dict[str, Any]]:
        return make_parameter_groups(self.nets["denoiser"], 0.02, slow_layers=("head", "tail"))

    def compute_loss(self, rng: np.random.Generator, progress: float) -> Tensor:
        config = self.config
        truth = self.to_tensor(self.dataset.sample_crops(rng, config.batch, config.crop))
        minimum, maximum = np.log(_NOISE_RANGE)
        sigma = self.to_tensor(np.exp(rng.uniform(minimum, maximum, config.batch)))
        return compute_weighted_error(self._denoise(truth, sigma) - truth, sigma)

    def validate(self) -> float:
        sigma = self.to_tensor(np.array([_VALIDATION_NOISE]))
        return compute_mean_psnr(self, lambda truth: self._denoise(truth, sigma), GRID_SIZE)

    def export(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        return {name: value.half() for name, value in self.nets.state_dict().items()}, {}

    def _denoise(self, truth: Tensor, sigma: Tensor) -> Tensor:
        noisy = truth + sigma.reshape(-1, 1, 1, 1) * torch.randn_like(truth)
        with autocast_bfloat16(self.device):
            return noisy + self.nets["denoiser"](noisy, sigma)[0]


def make_parameter_groups(
    net: torch.nn.Module, rate: float, slow_layers: tuple[str, ...]
) -> list[dict[str, Any]]:
    """The layers named in `slow_layers` learn at a fifth of the rate."""
    named = dict(net.named_parameters())
    slow_parameters = [named.pop(name) for name in list(named) if name.startswith(slow_layers)]
    return [
        {"params": list(named.values()), "lr": rate, "weight_decay": 0.02},
        {"params": slow_parameters, "lr": rate / 5, "weight_decay": 0.02},
    ]


def compute_weighted_error(error: Tensor, sigma: Tensor) -> Tensor:
    """Return the mean of the crops' RMS errors, weighted so that the noisiest do not dominate."""
    return ((error.square().flatten(1).mean(1) + 1e-7).sqrt() / sigma**0.7).mean()
