"""Reconstruction by the networks that learned their own matrix."""

from functools import partial
from typing import cast

from subnyq._validation import check_integer
from subnyq.nn.block_inference import (
    BlockDecoder,
    BlockFunctions,
    get_graph_name,
    load_onnx_functions,
)
from subnyq.nn.devices import find_device, require_torch
from subnyq.nn.onnx_sessions import has_graph
from subnyq.operators.learned_block import LearnedBlock
from subnyq.priors.base import to_real_channels
from subnyq.solvers.problem import Problem, Solution
from subnyq.weights import Weights, WeightsLike

_NETWORK_RESIDUAL = 0.002  # the RMS residual of a network's output, for an image range of 1
# The rows of a partial block at the image's edge can be nearly dependent, and amplify noise.
_MIN_DAMPING = 0.05


def _solve_feed_forward(
    model: str,
    problem: Problem,
    *,
    refit: bool = False,
    weights: WeightsLike | None = None,
    device: str = "cpu",
) -> Solution:
    """With `refit`, a data step follows the decoder."""
    functions = _load_functions(_resolve_weights(problem, model, model, weights), device)
    decoder = BlockDecoder(functions, problem.y, problem.op.shape, problem.noise)
    step_count = functions.sizes.step_count
    for step, latent in enumerate(decoder.iterate_latents(), 1):
        if step < step_count:
            problem.report_progress(step, step_count, partial(decoder.decode, latent))
    image = decoder.decode(latent)
    if refit:
        damping = _MIN_DAMPING + (problem.noise / _NETWORK_RESIDUAL) ** 2
        data_step = problem.op.data_step(problem.y)
        image = to_real_channels(data_step(problem.to_operator_layout(image), damping))
    problem.report_progress(step_count, step_count, image)
    return Solution(image, {"refit": refit, "weights": weights, "device": device})


r2cs = partial(_solve_feed_forward, "r2cs", refit=True)
r2cs_lstm = partial(_solve_feed_forward, "r2cs-lstm")
rcs = partial(_solve_feed_forward, "rcs")
random_rcs = partial(_solve_feed_forward, "random-rcs")
csnet = partial(_solve_feed_forward, "csnet")


def rcs_gd(
    problem: Problem, *, steps: int = 20, weights: WeightsLike | None = None, device: str = "cpu"
) -> Solution:
    """Equation 5: minimise ||F G(z) - y||² over the latent z, through the decoder of `rcs`."""
    steps = check_integer("steps", steps, minimum=1)
    resolved = _resolve_weights(problem, "rcs-gd", "rcs", weights)
    require_torch("rcs-gd")
    from subnyq.nn.block_torch import load_block_network, make_torch_functions, take_gradient_step

    network = load_block_network(resolved, find_device(device))
    functions = make_torch_functions(network)
    decoder = BlockDecoder(functions, problem.y, problem.op.shape, problem.noise)
    latent, residuals = decoder.y, []
    for step in range(1, steps + 1):
        latent, residual = take_gradient_step(network, decoder, latent)
        residuals.append(residual)
        problem.report_progress(step, steps, partial(decoder.decode, latent))
    settings = {"steps": steps, "weights": weights, "device": device}
    return Solution(decoder.decode(latent), settings, residuals)


def _resolve_weights(
    problem: Problem, method: str, model: str, weights: WeightsLike | None
) -> Weights:
    op = problem.op
    if op.trained_model != model:
        actual = f"the matrix of {op.trained_model}" if op.trained_model else type(op).__name__
        raise ValueError(
            f"{method} decodes only what its own matrix measured (--operator {model}, or "
            f"LearnedBlock with model={model!r}), not {actual}"
        )
    return cast(LearnedBlock, op).resolve_weights(weights)


def _load_functions(weights: Weights, device: str) -> BlockFunctions:
    """Use ONNX Runtime on the CPU if a graph of the network's sizes is shipped, else torch."""
    if device == "cpu" and has_graph(get_graph_name(weights, "decode")):
        return load_onnx_functions(weights)
    require_torch(f"{weights.model} with these weights on device {device!r}")
    from subnyq.nn.block_torch import load_block_network, make_torch_functions

    return make_torch_functions(load_block_network(weights, find_device(device)))
