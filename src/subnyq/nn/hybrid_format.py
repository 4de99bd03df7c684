"""The layout of `hybrid`'s weights files."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from subnyq._validation import Array

AUXILIARY_COUNT = 6  # channels that the refiner takes besides the image


def count_stages(tensors: Mapping[str, Any]) -> int:
    """Return the number of refiner stages; 0 for a file with only a denoiser."""
    return sum("refiner.head.changes." in key for key in tensors)


def migrate_tensors(tensors: dict[str, Array]) -> dict[str, Array]:
    """Convert a refiner of three stages that share all layers and take four auxiliary inputs."""
    if "refiner.hint_head.weight" not in tensors:
        return tensors
    tensors, count = dict(tensors), AUXILIARY_COUNT
    image_head, auxiliary_head, recurrent, tail = (
        tensors.pop(f"refiner.{name}.weight") for name in ("head", "hint_head", "recall", "tail")
    )
    head = np.zeros((len(image_head), 8 + 4 * count, 3, 3), image_head.dtype)
    head[:, :5] = image_head
    head[:, [8 + count * pixel + k for pixel in range(4) for k in (2, 3, 0, 1)]] = auxiliary_head
    head[:, 9::count] -= head[:, 10::count] / 4  # one stored input is a sum of two current ones
    coarser = [np.zeros(tensors[f"refiner.ascent.{k}.first.weight"].shape[:2]) for k in (1, 2)]
    layers = {"head": head, "tail": tail}
    layers |= {f"recalls.{level}": weight for level, weight in enumerate([recurrent, *coarser])}
    for name, weight in layers.items():
        tensors[f"refiner.{name}.weight"] = weight
        for stage in range(2 if "recalls" in name else 3):
            tensors[f"refiner.{name}.changes.{stage}"] = np.zeros_like(weight)
    return tensors
