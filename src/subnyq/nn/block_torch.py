"""The block networks in torch: for users' weights, other devices and gradients."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import torch

from subnyq._validation import Array
from subnyq.nn.block_inference import BlockDecoder, BlockFunctions, BlockSizes
from subnyq.nn.block_network import BlockNetwork
from subnyq.nn.csnet import CSNet
from subnyq.nn.loading import load_module
from subnyq.nn.r2cs import R2CSNet
from subnyq.nn.recurrent import STEP_COUNT
from subnyq.weights import Weights

_STEP_SIZE = 0.1  # times the gradient of half the squared residual


@lru_cache(maxsize=4)
def load_block_network(weights: Weights, device: torch.device) -> BlockNetwork:
    build = CSNet if weights.model == "csnet" else partial(R2CSNet, weights.model)
    return load_module(partial(build, **weights.settings), weights.tensors, weights.model, device)


def make_torch_functions(network: BlockNetwork) -> BlockFunctions:
    def run_on_arrays(function: Callable[..., Any], *inputs: Array) -> list[Array]:
        outputs = function(*(torch.tensor(array, device=network.matrix.device) for array in inputs))
        return [tensor.numpy(force=True) for tensor in outputs]

    decode = partial(run_on_arrays, lambda *inputs: [network.decode(*inputs)])
    if (unit := getattr(network, "recurrence", None)) is None:
        return BlockFunctions(BlockSizes(network.block, network.radius, 1, 0), decode, None)
    sizes = BlockSizes(network.block, network.radius, STEP_COUNT, unit.state_size)
    return BlockFunctions(sizes, decode, partial(run_on_arrays, unit.advance))


@torch.inference_mode(False)
@torch.enable_grad()
def take_gradient_step(
    network: BlockNetwork, decoder: BlockDecoder, latent: Array
) -> tuple[Array, float]:
    """Descend ||F G(latent) - y||²; return the new latent and the previous residual's RMS."""
    device = network.matrix.device
    updated, squared_norm = latent.copy(), 0.0
    for core, padded, crop in decoder.tiles:
        inputs = torch.tensor(latent[:, *padded], device=device, requires_grad=True)
        measured = network.measure(network.decode(inputs, float(decoder.noise)))[:, *crop]
        loss = (measured - torch.tensor(decoder.y[:, *core], device=device)).square().sum()
        (gradient,) = torch.autograd.grad(loss / 2, inputs)
        updated[:, *padded] -= _STEP_SIZE * gradient.numpy(force=True)
        squared_norm += loss.item()
    return updated, (squared_norm / decoder.y.size) ** 0.5
