"""Training the refiner of `hybrid` on the errors that the solver makes."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from subnyq._runtime.threads import limit_blas_threads
from subnyq.hybrid.networks import read_weights
from subnyq.hybrid.refiner import RefinerInputs, iterate_stages
from subnyq.nn.devices import autocast_bfloat16
from subnyq.nn.hybrid_format import migrate_tensors
from subnyq.nn.hybrid_layers import HybridModule
from subnyq.training.config import TrainingConfig
from subnyq.training.dataset import ImageDataset
from subnyq.training.hybrid.denoiser_task import make_parameter_groups
from subnyq.training.hybrid.operator_sampling import (
    fit_image,
    load_instrument,
    make_validation_operator,
)
from subnyq.training.hybrid.replay_buffer import ReplayBuffer, SampleBatch, WorkerReplayBuffer
from subnyq.training.hybrid.sample_generation import solve_sample
from subnyq.training.task import Task
from subnyq.weights import Weights

_VALIDATION_IMAGE_COUNT = 12
_POWER = 0.12  # of a crop's squared error in the loss; near a logarithm, as PSNR is
_MIN_ERROR = 1e-5
_LEARNING_RATE = 0.007
_FINE_TUNING_FACTOR = 0.03  # of that rate, for a refiner that is trained already
_FIRST_SCORED_STAGE = 2
_EARLY_WEIGHT = 0.25  # in the loss, of all the scored stages
_CURRICULUM = (0.12, 0.4)  # fractions of the budget over which ADMM's result is phased in


class RefinerTask(Task):
    """The denoiser stays as it is. Both networks start from the shipped ones, or `start`.

    ADMM's errors are so like detail that a new refiner learns little from them. So it first learns
    to reconstruct from the linear estimate alone.
    """

    defaults: ClassVar[dict[str, Any]] = {"noise": 0.0}
    is_new: Tensor

    @classmethod
    def get_defaults(cls, provided: dict[str, Any]) -> dict[str, Any]:
        if "instrument" not in provided:
            return cls.defaults
        size = max(load_instrument(provided["instrument"], TrainingConfig.crop).shape[:2])
        return cls.defaults | {
            "crop": size,
            "batch": max(1, round(4 * (TrainingConfig.crop / size) ** 2)),
        }

    def __init__(self, config: TrainingConfig, dataset: ImageDataset) -> None:
        super().__init__(config, dataset)
        self.nets = HybridModule()
        self.register_buffer("is_new", torch.tensor(True))
        self._instrument = (
            None if config.instrument is None else load_instrument(config.instrument, config.crop)
        )
        if self._instrument is not None and max(self._instrument.shape[:2]) > config.crop:
            raise ValueError(
                f"crop must cover the instrument's {self._instrument.shape}, got {config.crop}"
            )

    def initialize(self, start: Weights | None, rng: np.random.Generator) -> None:
        start = read_weights(start)
        start = replace(start, tensors=migrate_tensors(start.tensors))
        self.nets = HybridModule(start.tensors)
        self.load_matching_tensors(start, self.nets)
        self.is_new.fill_("refiner.head.weight" not in start.tensors)
        if self.is_new:
            self.nets.refiner.copy_denoiser(self.nets.denoiser)

    def load_state_dict(self, state_dict: Mapping[str, Any], *args: Any, **options: Any) -> Any:
        """A run may have started from a refiner with another number of stages."""
        self.nets = HybridModule(state_dict)
        return super().load_state_dict(state_dict, *args, **options)

    def get_parameter_groups(self) -> list[dict[str, Any]]:
        rate = _LEARNING_RATE if self.is_new else _FINE_TUNING_FACTOR * _LEARNING_RATE
        return make_parameter_groups(self.nets.refiner, rate, slow_layers=("tail",))

    def compute_loss(self, rng: np.random.Generator, progress: float) -> Tensor:
        batch, view_index = self._buffer.sample_batch(rng), int(rng.integers(8))
        fraction = np.interp(progress, _CURRICULUM, (0, 1)) if self.is_new else 1
        teacher_mask = self.to_tensor(rng.random((len(batch.columns[0]), 1, 1, 1)) < fraction)
        errors = self._compute_errors(batch, view_index, teacher_mask)[_FIRST_SCORED_STAGE:]
        by_stage = ((errors + _MIN_ERROR) ** _POWER).mean(1)
        return by_stage[-1] + _EARLY_WEIGHT * by_stage.mean()

    @limit_blas_threads()
    def compute_gradients(self, rng: np.random.Generator, progress: float) -> Tensor:
        """Every batch's gradient gets norm 1, so that no operator dominates."""
        loss = super().compute_gradients(rng, progress)
        gradients = [item.grad for item in self.nets.refiner.parameters() if item.grad is not None]
        torch._foreach_div_(gradients, torch.nn.utils.get_total_norm(gradients) + 1e-20)
        return loss

    @limit_blas_threads()
    def validate(self) -> float:
        errors = [self._compute_errors(item)[-1] for item in self._validation_batches]
        return float(-10 * (torch.cat(errors) + 1e-10).log10().mean())

    def export(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        return {name: value.half() for name, value in self.nets.state_dict().items()}, {}

    def close(self) -> None:
        if isinstance(buffer := vars(self).get("_buffer"), WorkerReplayBuffer):
            buffer.close()

    def _run_stage(self, stage: int, *inputs: Tensor) -> list[Tensor]:
        with autocast_bfloat16(self.device):
            return self.nets.refiner(stage, *inputs)

    def _compute_errors(
        self, batch: SampleBatch, view_index: int = 0, teacher_mask: Tensor | float = 1.0
    ) -> Tensor:
        """Return the mean squared error by stage and crop, for images on 0..1."""
        *estimate, _, _, truth, scale = batch.columns
        stages = [partial(self._run_stage, stage) for stage in range(self.nets.refiner.stage_count)]
        inputs = RefinerInputs(*estimate)
        outputs = iterate_stages(stages, inputs, batch.data_step, view_index, torch, teacher_mask)
        return (torch.stack(list(outputs)) - truth).square().flatten(2).mean(2) * scale**2

    @cached_property
    def _weights(self) -> Weights:
        """The weights for ADMM, which takes this run's denoiser from them."""
        tensors = {name: item.numpy(force=True) for name, item in self.export()[0].items()}
        return Weights("hybrid", tensors, {}, {})

    @cached_property
    def _buffer(self) -> ReplayBuffer | WorkerReplayBuffer:
        if self.is_new.is_cuda and self._instrument is None:
            return WorkerReplayBuffer(self.config, self.dataset, self._weights, self.is_new.device)
        return ReplayBuffer(
            self.config, self.dataset, self._weights, self._instrument, self.is_new.device
        )

    @cached_property
    def _validation_batches(self) -> list[SampleBatch]:
        rng, images, batches = np.random.default_rng(0), self.dataset.validation_images, []
        for index, image in enumerate(images[:: -(-len(images) // _VALIDATION_IMAGE_COUNT)]):
            op = self._instrument or make_validation_operator(image, index)
            samples = solve_sample(fit_image(op, image), self._weights, op, self.config.noise, rng)
            batches.append(SampleBatch.from_samples([samples], self.is_new.device))
        return batches
