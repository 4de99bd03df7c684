"""A run's whole state in one safetensors file, so that an interrupted run can resume."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from safetensors import safe_open

from subnyq.io.filesystem import wrap_read_errors, write_atomic
from subnyq.training.task import Task

# A resumed run may be given a new budget; any other change would make it another run.
_BUDGET_FIELDS = ("minutes", "steps")


@dataclass
class TrainingState:
    """A run's progress. `scores` holds (step, validation PSNR) pairs."""

    steps: int = 0
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    scores: list[tuple[int, float]] = field(default_factory=list)
    started_from: dict[str, Any] | None = None


def get_checkpoint_path(output: Path) -> Path:
    return output.with_name(output.name + ".checkpoint")


def save_checkpoint(
    path: Path,
    task: Task,
    optimizer: torch.optim.Optimizer,
    rng: np.random.Generator,
    state: TrainingState,
) -> None:
    tensors = {f"task/{name}": value for name, value in task.state_dict().items()}
    for index, moments in optimizer.state_dict()["state"].items():
        tensors |= {f"{index}/{name}": torch.as_tensor(value) for name, value in moments.items()}
    header = {
        "recipe": asdict(task.config),
        "pictures": task.dataset.fingerprint,
        "tally": asdict(state),
        "rng": rng.bit_generator.state,
    }
    packed = {name: value.cpu().contiguous().clone() for name, value in tensors.items()}
    content = safetensors.torch.save(packed, {"checkpoint": json.dumps(header)})
    write_atomic(path, content, overwrite=True)


def load_checkpoint(
    path: Path, task: Task, rng: np.random.Generator
) -> tuple[TrainingState, dict[int, dict[str, torch.Tensor]]]:
    """Restore the task and the generator; return the progress and the optimizer's state."""
    with wrap_read_errors(path, "a checkpoint"):
        with safe_open(path, "pt") as file:
            header = json.loads(file.metadata()["checkpoint"])
        for name, value in asdict(task.config).items():
            if name not in _BUDGET_FIELDS and (stored := header["recipe"].get(name)) != value:
                raise ValueError(f"this run was started with {name} {stored}, not {value}")
        if header["pictures"] != task.dataset.fingerprint:
            raise ValueError("this run was started on other images")
        owners: dict[str, dict[str, torch.Tensor]] = {}
        for key, value in safetensors.torch.load(path.read_bytes()).items():
            owner, name = key.split("/", 1)
            owners.setdefault(owner, {})[name] = value
        task.load_state_dict(owners.pop("task"))
        rng.bit_generator.state = header["rng"]
        return TrainingState(**header["tally"]), {
            int(index): state for index, state in owners.items()
        }
