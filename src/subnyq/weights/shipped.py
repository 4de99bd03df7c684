"""The weights that come with the package. Block networks' files are named MODEL-KIND-RATE."""

from functools import cache
from pathlib import Path

from subnyq.weights import FOLDER, Weights, load_weights, matches_rate

# The block size of each network that learns its own matrix.
BLOCKS = {"r2cs": 8, "r2cs-lstm": 8, "rcs": 8, "random-rcs": 8, "csnet": 32}
_KINDS = {1: "grey", 3: "colour"}


def list_shipped_files(model: str, channel_count: int) -> dict[float, Path]:
    """Return the files by increasing rate."""
    paths = FOLDER.glob(f"{model}-{_KINDS[channel_count]}-*.safetensors")
    return dict(sorted((float(path.stem.rpartition("-")[2]), path) for path in paths))


@cache
def load_shipped(path: Path) -> Weights:
    return load_weights(path)


def find_shipped(model: str, channel_count: int, rate: float) -> Weights:
    """Return the weights for an image of `channel_count`. Grey ones serve each channel alone."""
    depth = 3 if channel_count == 3 and list_shipped_files(model, 3) else 1
    if paths := list_shipped_files(model, depth):
        nearest = load_shipped(paths[min(paths, key=lambda shipped: abs(shipped - rate))])
        row_count, size = nearest.tensors["matrix"].shape
        if matches_rate(row_count, size, rate):
            return nearest
    available = [
        f"{kind} at {', '.join(map(str, rates))}"
        for count, kind in _KINDS.items()
        if (rates := list_shipped_files(model, count))
    ]
    kind = _KINDS[depth]
    raise ValueError(
        f"{model} has no {kind} weights for rate {rate:g}; it has "
        f"{'; '.join(available) or 'none'}. Train some with `subnyq train DIRECTORY --model "
        f"{model} --rate {rate:g} --{kind} -o my.safetensors`, and give them with --weights (in "
        "Python, weights=)"
    )
