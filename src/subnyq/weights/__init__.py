"""Trained weights: the shipped files, and reading and writing them without torch."""

import json
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

FOLDER = Path(__file__).parent
FORMAT = 1

type WeightsLike = str | PathLike[str] | Weights


@dataclass(frozen=True, eq=False)
class Weights:
    """A network's arrays, the settings that rebuild it, and how it was trained."""

    model: str
    tensors: dict[str, np.ndarray]
    settings: dict[str, Any]
    training: dict[str, Any]

    def to_bytes(self) -> bytes:
        """Return the safetensors file, with all but the arrays as JSON in its metadata."""
        header = {"model": self.model, "settings": self.settings, "training": self.training}
        tensors = {name: np.asarray(array, order="C") for name, array in self.tensors.items()}
        return safetensors.numpy.save(tensors, {"subnyq": json.dumps({"format": FORMAT, **header})})


def load_weights(path: str | PathLike[str], model: str | None = None) -> Weights:
    """Read a file that `subnyq train` wrote, and check that it holds `model`, if given."""
    if not Path(path).is_file():
        raise ValueError(f"there is no weights file at {path}")
    try:
        with safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {})["subnyq"])
            if header["format"] > FORMAT:
                raise ValueError(f"{path} was written by a newer subnyq: upgrade to read it")
        tensors = safetensors.numpy.load_file(path)
        weights = Weights(header["model"], tensors, header["settings"], header["training"])
    except (SafetensorError, OSError) as error:
        raise ValueError(f"cannot read {path} as safetensors: {error}") from error
    except (KeyError, TypeError, json.JSONDecodeError) as error:
        raise ValueError(f"{path} does not hold weights written by `subnyq train`") from error
    if model is not None and weights.model != model:
        raise ValueError(f"{path} holds weights for {weights.model}, not for {model}")
    if not all(np.isfinite(array).all() for array in weights.tensors.values()):
        raise ValueError(f"{path} holds weights that are NaN or infinite")
    return weights


def resolve_weights(weights: WeightsLike, model: str) -> Weights:
    """Load `weights` if it is a path, and check that it holds `model`."""
    if not isinstance(weights, Weights):
        return load_weights(weights, model)
    if weights.model != model:
        raise ValueError(f"the weights are for {weights.model}, not for {model}")
    return weights


def compute_row_count(rate: float, size: int) -> int:
    """Return the number of measurements for a block of `size` values."""
    return max(1, round(rate * size))


def matches_rate(rows: int, size: int, rate: float) -> bool:
    """Return whether `rows` is `rate * size`, rounded up or down."""
    return abs(rows - rate * size) < 1
