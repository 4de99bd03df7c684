"""What the training loop needs from a model."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import torch

from subnyq.training.config import TrainingConfig
from subnyq.training.dataset import ImageDataset
from subnyq.weights import Weights


class Task(torch.nn.Module, ABC):
    """A network with its batches, loss and score.

    `__init__` only builds modules, under a seeded torch generator. The loop then calls either
    `initialize` or, to resume, `load_state_dict`, and moves the task to its device. So all that
    must survive an interruption is a parameter or a buffer.
    """

    defaults: ClassVar[dict[str, Any]] = {}  # where the model's own differ from `TrainingConfig`'s
    sizes: ClassVar[dict[str, int]] = {}  # of the network; a config may change the depth
    warmup_step_count: ClassVar[int] = 20
    decay_fraction: ClassVar[float] = 0.7  # of the budget, over which the learning rate falls to 0
    transposes: ClassVar[bool] = True  # whether crops may have their axes swapped

    @classmethod
    def get_defaults(cls, provided: dict[str, Any]) -> dict[str, Any]:
        """Return the model's defaults, which may depend on the settings in `provided`."""
        return cls.defaults

    def __init__(self, config: TrainingConfig, dataset: ImageDataset) -> None:
        super().__init__()
        if config.depth is not None and "depth" not in self.sizes:
            raise ValueError(f"the depth of {config.model} is fixed")
        self.config = config
        self.dataset = dataset

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def to_tensor(self, array: np.ndarray) -> torch.Tensor:
        """Move an array to the task's device, in single precision."""
        return torch.as_tensor(array, dtype=torch.float32, device=self.device)

    def load_matching_tensors(self, start: Weights, network: torch.nn.Module) -> set[str]:
        """Copy the tensors of `start` whose name and shape fit the network; return their names."""
        expected = network.state_dict()
        matching = {
            name: torch.from_numpy(array.astype(np.float32))
            for name, array in start.tensors.items()
            if name in expected and expected[name].shape == array.shape
        }
        if not matching.keys() & dict(network.named_parameters()):
            raise ValueError(f"weights for {start.model} cannot start {self.config.model}")
        network.load_state_dict(matching, strict=False)
        return set(matching)

    def compute_gradients(self, rng: np.random.Generator, progress: float) -> torch.Tensor:
        """Compute the gradients for one batch, and return its loss."""
        loss = self.compute_loss(rng, progress)
        loss.backward()
        return loss

    def close(self) -> None:
        """End any processes that the task has started."""

    @abstractmethod
    def initialize(self, start: Weights | None, rng: np.random.Generator) -> None:
        """Set the initial state, on the CPU, with the matching tensors of `start`."""

    @abstractmethod
    def get_parameter_groups(self) -> list[dict[str, Any]]:
        """Return groups for `Muon`: {"params": ..., "lr": ..., "orthogonalize": False for Adam}."""

    @abstractmethod
    def compute_loss(self, rng: np.random.Generator, progress: float) -> torch.Tensor:
        """Sample a batch and return its loss. `progress` runs from 0 to 1 over the budget."""

    @abstractmethod
    def validate(self) -> float:
        """Return the mean PSNR on `dataset.validation_images`. Called without gradients."""

    @abstractmethod
    def export(self) -> tuple[dict[str, torch.Tensor], dict[str, Any]]:
        """Return the tensors to store, in their stored precision, and the network's settings."""


def compute_mean_psnr(
    task: Task, decode: Callable[[torch.Tensor], torch.Tensor], block: int
) -> float:
    """Score `decode(truth)`, which measures and reconstructs, on whole blocks."""
    scores = []
    for image in task.dataset.validation_images:
        height, width = (size - size % block for size in image.shape[:2])
        truth = task.to_tensor(image[None, :height, :width])
        error = (decode(truth).clamp(0, 1) - truth).square().mean()
        scores.append(-10 * (error + 1e-10).log10().item())
    return float(np.mean(scores))
