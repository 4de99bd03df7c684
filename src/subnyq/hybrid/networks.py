"""The two networks of `hybrid` as functions of NumPy arrays, with either runtime."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

from subnyq._validation import Array
from subnyq.nn.devices import autocast_bfloat16, find_device, require_torch
from subnyq.nn.hybrid_format import count_stages, migrate_tensors
from subnyq.nn.onnx_sessions import Session
from subnyq.weights import FOLDER, Weights, WeightsLike, load_weights
from subnyq.weights.shipped import load_shipped

SHIPPED_PATH = FOLDER / "hybrid.safetensors"

type NetworkFunction = Callable[..., Sequence[Any]]
"""`(inputs, error, *state) -> (correction, *state)`, as in `nn.hybrid_layers`."""


class Networks(NamedTuple):
    denoiser: NetworkFunction
    get_stage: Callable[[int], NetworkFunction]  # of the refiner
    stage_count: int


def read_weights(weights: WeightsLike | None) -> Weights:
    if weights is None:
        return load_shipped(SHIPPED_PATH)
    return weights if isinstance(weights, Weights) else load_weights(weights)


@lru_cache(maxsize=2)
def load_networks(weights: Weights, device: str) -> Networks:
    """Use ONNX Runtime if `device` is "cpu", and torch otherwise."""
    try:
        tensors = migrate_tensors(weights.tensors)
    except (LookupError, ValueError) as error:
        raise ValueError("the weights do not fit the layers of hybrid") from error
    if not (stage_count := count_stages(tensors)):
        raise ValueError("the weights do not fit the layers of hybrid: they hold no refiner")
    if device != "cpu":
        return _load_torch_networks(tensors, device)
    tensors = {key: tensor.astype("f4") for key, tensor in tensors.items()}  # once for all sessions
    get_stage = cache(partial(_create_stage_session, tensors))
    return Networks(Session("hybrid_denoiser", tensors), get_stage, stage_count)


def _create_stage_session(tensors: dict[str, Array], stage: int) -> Session:
    """Every stage after the first runs in the second's graph, with its own offsets."""
    if stage == 0:
        return Session("hybrid_stage0", tensors)
    offsets = {}
    for layer in ("head", "tail", "recalls.0", "recalls.1", "recalls.2"):
        prefix, lag = f"refiner.{layer}.changes", "recalls" in layer
        offsets[f"{prefix}.{1 - lag}"] = tensors[f"{prefix}.{stage - lag}"]
    return Session("hybrid_stage1", tensors | offsets)


def _load_torch_networks(tensors: dict[str, Array], device_name: str) -> Networks:
    require_torch(f"device {device_name!r}")
    import torch

    from subnyq.nn.hybrid_layers import HybridModule
    from subnyq.nn.loading import load_module

    device = find_device(device_name)
    module = load_module(partial(HybridModule, tensors), tensors, "hybrid", device)

    def run_layers(layers: NetworkFunction, inputs: Array, error: Array, *state: Any) -> list[Any]:
        """The state stays on the device."""
        arguments = (torch.tensor(array.copy(), device=device) for array in (inputs, error))
        with autocast_bfloat16(device):
            correction, *new_state = layers(*arguments, *state)
        return [correction.numpy(force=True), *new_state]

    return Networks(
        partial(run_layers, module.denoiser),
        lambda stage: partial(run_layers, partial(module.refiner, stage)),
        module.refiner.stage_count,
    )
