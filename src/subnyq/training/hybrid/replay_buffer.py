"""Buffers of samples for the refiner. Solving is slow, so each sample is used many times."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from subnyq.hybrid.refiner import make_refiner_step
from subnyq.operators.base import Operator
from subnyq.solvers.problem import Problem
from subnyq.training.config import TrainingConfig
from subnyq.training.dataset import ImageDataset
from subnyq.training.hybrid.dense_step import compute_singular_basis, make_dense_step
from subnyq.training.hybrid.host_step import make_host_step
from subnyq.training.hybrid.operator_sampling import OPERATOR_COUNT, make_training_operator
from subnyq.training.hybrid.sample_generation import Sample, generate_sample
from subnyq.training.hybrid.workers import SampleWorkers
from subnyq.weights import Weights

_INITIAL_BATCH_COUNT = 12
_MAX_BATCH_COUNT = 640
_MAX_PIXEL_COUNT = 24_000_000  # an instrument's own crops may be large
_REUSE_COUNT = 10  # of a crop that is solved between the steps
_CHUNK_COUNT = 4  # of a batch, each of which one worker solves


def _stack_fields(samples: Sequence[Sample], device: torch.device) -> list[Tensor]:
    fields = zip(*samples, strict=True)
    return [
        torch.as_tensor(np.stack(field), dtype=torch.float32, device=device) for field in fields
    ]


class SampleBatch(NamedTuple):
    """Crops of one shape, with a tensor for each field of `Sample`, and their data step."""

    columns: list[Tensor]
    data_step: Callable[[Tensor], Tensor]

    @classmethod
    def from_samples(
        cls, samples: Sequence[tuple[Sample, Problem]], device: torch.device
    ) -> SampleBatch:
        steps = [make_refiner_step(problem, item.error) for item, problem in samples]
        return cls(_stack_fields([item for item, _ in samples], device), make_host_step(steps))

    @classmethod
    def from_dense_matrix(cls, columns: list[Tensor], right: Tensor, powers: Tensor) -> SampleBatch:
        """Use the data step of the result of `compute_singular_basis`."""
        crops = dict(zip(Sample._fields, columns, strict=True))
        step = make_dense_step(right, powers, crops["damping"], crops["image"], crops["stepped"])
        return cls(columns, step)


class ReplayBuffer:
    """Solves crops between the steps, and keeps their own data steps."""

    def __init__(
        self,
        config: TrainingConfig,
        dataset: ImageDataset,
        weights: Weights,
        op: Operator | None,
        device: torch.device,
    ) -> None:
        self._config, self._op, self._device = config, op, device
        self._solve = partial(generate_sample, dataset, weights)
        capacity = _MAX_PIXEL_COUNT // (config.batch * config.crop**2)
        self._batches: deque[SampleBatch] = deque(maxlen=min(_MAX_BATCH_COUNT, max(1, capacity)))
        self._pending_count = float(_INITIAL_BATCH_COUNT)

    def sample_batch(self, rng: np.random.Generator) -> SampleBatch:
        config = self._config
        self._pending_count += 1 / _REUSE_COUNT
        while self._pending_count >= 1:
            op = self._op or make_training_operator(
                rng.integers(OPERATOR_COUNT), config.crop, config.seed
            )
            noise = config.noise if self._op or config.noise else None
            samples = [self._solve(op, noise, rng) for _ in range(config.batch)]
            self._batches.append(SampleBatch.from_samples(samples, self._device))
            self._pending_count -= 1
        return self._batches[rng.integers(len(self._batches))]


class WorkerReplayBuffer:
    """Takes whatever other processes have solved, and keeps their operators as matrices."""

    def __init__(
        self, config: TrainingConfig, dataset: ImageDataset, weights: Weights, device: torch.device
    ) -> None:
        self._device = device
        self._workers = SampleWorkers(config, dataset, weights, -(-config.batch // _CHUNK_COUNT))
        self._factors: dict[int, tuple[Tensor, Tensor]] = {}
        self._chunks: dict[int, deque[list[Tensor]]] = {}

    def sample_batch(self, rng: np.random.Generator) -> SampleBatch:
        for index, samples, rows in self._workers.iterate_finished(
            _INITIAL_BATCH_COUNT - len(self._chunks)
        ):
            if rows is not None:
                self._factors[index] = compute_singular_basis(
                    torch.from_numpy(rows).to(self._device)
                )
                self._chunks[index] = deque(
                    maxlen=_CHUNK_COUNT * _MAX_BATCH_COUNT // OPERATOR_COUNT
                )
            self._chunks[index].append(_stack_fields(samples, self._device))
        index = int(rng.choice(list(self._chunks)))
        chunks = self._chunks[index]
        selected = [chunks[item] for item in np.resize(rng.permutation(len(chunks)), _CHUNK_COUNT)]
        columns = [torch.cat(item) for item in zip(*selected, strict=True)]
        return SampleBatch.from_dense_matrix(columns, *self._factors[index])

    def close(self) -> None:
        self._workers.close()
