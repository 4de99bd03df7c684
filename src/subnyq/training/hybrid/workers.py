"""Solving crops on all cores, to keep a GPU supplied."""

import os
import pickle
import signal
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from subnyq._runtime.threads import get_thread_count, limit_blas_threads
from subnyq._validation import Array
from subnyq.operators.base import Operator
from subnyq.priors.base import to_real_channels
from subnyq.training.config import TrainingConfig
from subnyq.training.dataset import ImageDataset
from subnyq.training.hybrid.operator_sampling import OPERATOR_COUNT, make_training_operator
from subnyq.training.hybrid.sample_generation import Sample, generate_sample
from subnyq.weights import Weights


class SampleWorkers:
    """Processes that solve `crops` images at a time, with each operator of the mix in turn.

    Images and matrices pass through a temporary directory, since a pipe is too slow for them.
    """

    def __init__(
        self, config: TrainingConfig, dataset: ImageDataset, weights: Weights, crops: int
    ) -> None:
        self._config, self._crops = config, crops
        self._rng = np.random.default_rng(config.seed)
        self._order, self._submitted_count = self._rng.permutation(OPERATOR_COUNT), 0
        self._directory = TemporaryDirectory(prefix="subnyq-")
        self._path = Path(self._directory.name)
        (self._path / "inputs").write_bytes(pickle.dumps((dataset, weights)))
        # The first solve compiles the kernels, which every worker would otherwise do for itself.
        generate_sample(
            dataset, weights, make_training_operator(0, config.crop, config.seed), 0.0, self._rng
        )
        count = max(1, get_thread_count() - 2)
        self._processes = ProcessPoolExecutor(count, get_context("spawn"), _initialize_worker)
        self._jobs = deque(self._submit_job() for _ in range(4 * count))

    def iterate_finished(self, minimum: int) -> Iterator[tuple[int, list[Sample], Array | None]]:
        """Yield an operator's index, its samples and, the first time, its matrix."""
        while minimum > 0 or self._jobs[0].done():
            index, samples = self._jobs.popleft().result()
            self._jobs.append(self._submit_job())
            file = self._path / f"{index}.npy"
            rows = np.load(file) if file.exists() else None
            file.unlink(missing_ok=True)
            minimum -= 1
            yield index, samples, rows
            if minimum <= -OPERATOR_COUNT:  # never starve the training itself
                return

    def close(self) -> None:
        self._processes.shutdown(cancel_futures=True)
        self._directory.cleanup()

    def _submit_job(self) -> Future[tuple[int, list[Sample]]]:
        epoch, position = divmod(self._submitted_count, OPERATOR_COUNT)
        self._submitted_count += 1
        index, rng = int(self._order[position]), self._rng.spawn(1)[0]
        return self._processes.submit(
            _generate_samples, self._path, self._config, index, self._crops, rng, epoch == 0
        )


def to_real_matrix(op: Operator) -> Array:
    """Return the operator as a real half-precision matrix, with each row shaped as an image."""
    y = np.zeros(op.out_shape, np.complex64 if op.complex_data else np.float32)
    rows = []
    for position in op.get_measurement_indices():
        for unit in (1, 1j) if op.complex_data else (1,):
            y.flat[position] = unit
            rows.append(to_real_channels(op.adjoint(y)).astype(np.float16))
        y.flat[position] = 0
    return np.array(rows)


def _initialize_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers
    os.environ["NUMBA_NUM_THREADS"] = "1"
    torch.set_num_threads(1)


@cache
def _load_shared_inputs(directory: Path) -> tuple[ImageDataset, Weights]:
    return pickle.loads((directory / "inputs").read_bytes())


@limit_blas_threads()
def _generate_samples(
    directory: Path,
    config: TrainingConfig,
    index: int,
    crops: int,
    rng: np.random.Generator,
    first: bool,
) -> tuple[int, list[Sample]]:
    op = make_training_operator(index, config.crop, config.seed)
    if first:
        np.save(directory / f"{index}.npy", to_real_matrix(op))
    noise = config.noise or None
    return index, [
        generate_sample(*_load_shared_inputs(directory), op, noise, rng)[0] for _ in range(crops)
    ]
