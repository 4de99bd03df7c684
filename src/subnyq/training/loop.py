"""The training loop: budget, schedule, validation and checkpoints, for any `Task`."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from math import isfinite
from os import PathLike
from pathlib import Path

import numpy as np
import torch

from subnyq._runtime.allocator import reserve_heap
from subnyq._validation import Array
from subnyq.io.filesystem import FileError, check_writable, write_atomic
from subnyq.nn.devices import find_device
from subnyq.training.checkpoint import (
    TrainingState,
    get_checkpoint_path,
    load_checkpoint,
    save_checkpoint,
)
from subnyq.training.config import TrainingConfig
from subnyq.training.dataset import ImageDataset, read_image_directory
from subnyq.training.models import find_task
from subnyq.training.muon import Muon
from subnyq.training.task import Task
from subnyq.weights import Weights, load_weights

_CROP_MARGIN = 16  # pixels that a task may add to the size of its crops


@dataclass(frozen=True)
class Progress:
    """The argument of `on_progress`. `score` is set only after a step that was validated."""

    fraction: float
    steps: int
    loss: float
    score: float | None


def train(
    recipe: TrainingConfig,
    pictures: str | PathLike[str] | Sequence[Array],
    output: str | PathLike[str],
    *,
    start: str | PathLike[str] | None = None,
    device: str = "cpu",
    resume: bool = False,
    overwrite: bool = False,
    checkpoint_seconds: float = 60.0,
    on_progress: Callable[[Progress], object] | None = None,
) -> Weights:
    """Train a network and write its weights.

    Parameters
    ----------
    recipe : TrainingConfig
        From `subnyq.training.models.recipe_for`.
    pictures : path or sequence of ndarray
        A directory of images, or arrays of (height, width) or (height, width, 3), in any units.
    output : path
        The safetensors file to write.
    start : path, optional
        Weights of an earlier run to initialise from. They may be for another rate.
    device : str
        A torch device, such as "cuda".
    resume : bool
        Continue from ``OUTPUT.checkpoint``, if an interrupted run left one.
    overwrite : bool
        Replace `output` and, unless resuming, its checkpoint.
    checkpoint_seconds : float
        The interval between checkpoints, at each of which the run is validated.
    on_progress : callable, optional
        Called with a `Progress` after each step.

    Returns
    -------
    Weights
        What was written. Its `training` field has the validation scores, in dB.

    Examples
    --------
    >>> train(recipe_for("r2cs", rate=0.15), "photos", "my.safetensors")  # doctest: +SKIP
    """
    config, task_class, torch_device = recipe, find_task(recipe.model), find_device(device)
    checkpoint = get_checkpoint_path(Path(output))
    check_writable(output, overwrite=overwrite)
    if checkpoint.exists() and not (resume or overwrite):
        raise FileError(
            f"{checkpoint}: an unfinished run's checkpoint exists; give --resume to continue it, "
            "or --force to restart"
        )
    initial = None if start is None else load_weights(start)
    if initial is not None and config.depth is None and "depth" in task_class.sizes:
        config = replace(config, depth=initial.settings.get("depth"))
    images = read_image_directory(pictures) if isinstance(pictures, str | PathLike) else pictures
    min_size = config.crop + _CROP_MARGIN
    dataset = ImageDataset(images, config.channels, min_size, transposes=task_class.transposes)
    with _isolate_torch_state(torch_device), reserve_heap(config.batch * config.crop**2):
        _seed_generators(torch_device, config.seed)
        task, rng = task_class(config, dataset), np.random.default_rng(config.seed)
        if resume and checkpoint.exists():
            state, moments = load_checkpoint(checkpoint, task, rng)
        else:
            task.initialize(initial, rng)
            state = TrainingState(started_from=None if initial is None else initial.training)
            moments = {}
        task.to(torch_device)
        optimizer = Muon(task.get_parameter_groups())
        for index, parameter in enumerate(optimizer.list_parameters()):
            for name, moment in moments.get(index, {}).items():
                optimizer.state[parameter][name] = moment.to(torch_device)
        try:
            _run_steps(task, optimizer, rng, state, checkpoint, checkpoint_seconds, on_progress)
        except KeyboardInterrupt:
            save_checkpoint(checkpoint, task, optimizer, rng, state)
            raise
        finally:
            task.close()
    tensors, settings = task.export()
    arrays = {name: tensor.numpy(force=True) for name, tensor in tensors.items()}
    counts = {"pictures": len(dataset), "too_small": dataset.skipped_count}
    weights = Weights(
        config.model, arrays, settings, {"recipe": asdict(config), **counts, **asdict(state)}
    )
    write_atomic(output, weights.to_bytes(), overwrite=overwrite)
    checkpoint.unlink(missing_ok=True)
    return weights


@contextmanager
def _isolate_torch_state(device: torch.device) -> Iterator[None]:
    """Train in float32 with cuDNN's autotuner, then restore both, and the random state."""
    benchmark, dtype = torch.backends.cudnn.benchmark, torch.get_default_dtype()
    torch.backends.cudnn.benchmark = True  # all batches have one shape
    torch.set_default_dtype(torch.float32)
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            yield
    finally:
        torch.backends.cudnn.benchmark = benchmark
        torch.set_default_dtype(dtype)


def _seed_generators(device: torch.device, seed: int) -> None:
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(seed)


def _run_steps(
    task: Task,
    optimizer: Muon,
    rng: np.random.Generator,
    state: TrainingState,
    checkpoint: Path,
    checkpoint_seconds: float,
    on_progress: Callable[[Progress], object] | None,
) -> None:
    config = task.config
    peak_rates = [group["lr"] * config.learning_rate for group in optimizer.param_groups]
    wall_origin = time.monotonic() - state.seconds
    cpu_origin = time.process_time() - state.cpu_seconds
    checkpoint_time = state.seconds
    while (fraction := _compute_progress(config, state)) < 1:
        warmup = (state.steps + 1) / task.warmup_step_count
        factor = min(1, warmup, (1 - fraction) / task.decay_fraction)
        for group, peak_rate in zip(optimizer.param_groups, peak_rates, strict=True):
            group["lr"] = factor * peak_rate
        _seed_generators(task.device, config.seed + state.steps)  # the same after resuming
        optimizer.zero_grad()
        loss_tensor = task.compute_gradients(rng, fraction)
        optimizer.step()
        loss = loss_tensor.item()  # only now, so that a GPU has the whole step queued
        if not isfinite(loss):
            raise ValueError(
                f"training diverged at step {state.steps + 1}: lower the learning rate"
            )
        state.steps += 1
        state.seconds = time.monotonic() - wall_origin
        state.cpu_seconds = time.process_time() - cpu_origin
        fraction, score = _compute_progress(config, state), None
        if fraction == 1 or state.seconds - checkpoint_time >= checkpoint_seconds:
            score = _record_validation(task, state)
            save_checkpoint(checkpoint, task, optimizer, rng, state)
            checkpoint_time = time.monotonic() - wall_origin
        if on_progress is not None:
            on_progress(Progress(fraction, state.steps, loss, score))


def _compute_progress(config: TrainingConfig, state: TrainingState) -> float:
    used = state.steps / config.steps if config.steps else state.seconds / (60 * config.minutes)
    return min(used, 1.0)


@torch.no_grad()
def _record_validation(task: Task, state: TrainingState) -> float:
    score = float(task.eval().validate())
    task.train()
    state.scores.append((state.steps, round(score, 3)))
    return score
