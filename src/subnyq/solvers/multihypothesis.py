"""Multihypothesis prediction: Chen, Tramel and Fowler, 2011."""

from collections import defaultdict
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import cho_factor, cho_solve

from subnyq._runtime.threads import parallel_map
from subnyq._validation import Array, check_integer, check_number
from subnyq.operators.blocks import BlockRegion
from subnyq.priors.base import IterationContext
from subnyq.priors.spl import Spl
from subnyq.solvers.admm import run_admm
from subnyq.solvers.problem import Problem, Solution

_ROUNDS = {"fast": 2, "balanced": 4, "best": 8}
_RESIDUAL_STEPS = 3
_SUBBLOCK_SIZE = 16  # in pixels; subblocks are predicted separately


def solve(
    problem: Problem, *, rounds: int | None = None, reach: int = 6, weight: float = 0.3
) -> Solution:
    """Initialise with `spl`. Each round predicts every block from the windows around it.

    The residual is then recovered by a few steps of `spl`. The result is the mean of the initial
    estimate and of every round.
    """
    op = problem.op
    if not op.regions:
        raise ValueError(
            f"mh needs an operator that measures block by block, such as BlockGaussian or "
            f"BlockMatrix, but got {type(op).__name__}"
        )
    rounds = check_integer(
        "rounds", _ROUNDS[problem.effort] if rounds is None else rounds, minimum=1
    )
    check_integer("reach", reach, minimum=1, maximum=16)
    check_number("weight", weight, positive=True)
    prior = Spl()
    schedule = prior.schedule(problem.conditions)
    initial_problem = copy(problem)  # reports progress against the combined total
    initial_problem.report_progress = lambda done, total, x: problem.report_progress(  # type: ignore
        done, total + rounds, x
    )
    initial = run_admm(initial_problem, prior, schedule)
    x, residuals = initial.image, initial.residuals
    total = len(residuals) + rounds
    regions_by_position = defaultdict(list)  # all channels are predicted together
    for region in op.regions:
        regions_by_position[region.top, region.left].append(region)
    # The prediction's error falls faster with the rate than the image's error.
    sigma, mean = schedule.last**2 / prior.default_schedule.last, x
    for index in range(rounds):
        padded = np.pad(x, ((reach, reach), (reach, reach), (0, 0)), "symmetric")
        prediction = np.empty_like(x)
        parallel_map(
            partial(_predict_blocks, padded, reach, weight, prediction),
            [*regions_by_position.values()],
        )
        for step in range(_RESIDUAL_STEPS):
            shrink = prior.denoiser(IterationContext(x, sigma, index * _RESIDUAL_STEPS + step))
            x = problem.clip(prediction + shrink(x - prediction))
            x = problem.data_step(x, schedule.last)
        mean = mean + (x - mean) / (index + 2)
        residuals.append(float(np.sqrt(np.mean(np.square(x - prediction)))))
        problem.report_progress(len(residuals), total, mean)
    return Solution(mean, {"rounds": rounds, "reach": reach, "weight": weight}, residuals)


def _predict_blocks(
    padded: Array, reach: int, weight: float, out: Array, regions: list[BlockRegion]
) -> None:
    """Predict from the current image, not from `y`: the data step has accounted for noise."""
    area = replace(regions[0], channels=slice(None))
    blocks, (height, width), size = area.view(out), area.block, 2 * reach + 1
    subblocks = list(product(_split_into_subblocks(height), _split_into_subblocks(width)))
    rows = [region.rows.factors.right for region in regions]
    submatrices = [
        [
            matrix.reshape(len(matrix), height, width, -1)[:, *subblock].reshape(len(matrix), -1)
            for matrix in rows
        ]
        for subblock in subblocks
    ]
    for i, j in np.ndindex(blocks.shape[:2]):
        neighborhood = padded[area.top + i * height :, area.left + j * width :]
        windows = sliding_window_view(neighborhood, blocks.shape[2:])[:size, :size, 0]
        hypotheses = [windows[:, :, *subblock].copy() for subblock in subblocks]
        measured = [
            np.hstack(
                [
                    values[..., region.channels].reshape(size**2, -1) @ columns.T
                    for region, columns in zip(regions, submatrix, strict=True)
                ]
            )
            for values, submatrix in zip(hypotheses, submatrices, strict=True)
        ]
        weights = compute_hypothesis_weights(np.stack(measured), weight).reshape(-1, size, size)
        for subblock, subblock_weights, values in zip(subblocks, weights, hypotheses, strict=True):
            blocks[i, j, *subblock] = np.tensordot(subblock_weights, values)


def compute_hypothesis_weights(measured: Array, weight: float) -> Array:
    """Return the a that minimises ||y - A H a||^2 + weight sum (a_k d_k)^2.

    `measured` is A H, as (subblocks, windows, rows). The central window is the block itself: it
    gives y, and has zero weight. d_k is the distance between y and the measurements of window k.
    """
    block_measurements, center = measured.sum(axis=0), measured.shape[1] // 2
    distances = np.square(block_measurements - block_measurements[center]).sum(axis=1)
    # The floor keeps the system within single precision where windows are exact copies.
    scales = (weight * distances + 1e-3 * np.square(block_measurements).sum(axis=1) + 1e-20) ** -0.5
    scales[center] = 0
    scaled = (measured * scales[:, None]).reshape(-1, block_measurements.shape[1])
    if len(scaled) < scaled.shape[1]:
        coefficients = _solve_ridge(scaled @ scaled.T, scaled @ block_measurements[center])
    else:
        coefficients = scaled @ _solve_ridge(scaled.T @ scaled, block_measurements[center])
    return coefficients.reshape(len(measured), -1) * scales


def _solve_ridge(gram: Array, rhs: Array) -> Array:
    gram.flat[:: len(gram) + 1] += 1
    return cho_solve(cho_factor(gram, check_finite=False), rhs, check_finite=False)


def _split_into_subblocks(size: int) -> list[slice]:
    count = max(1, round(size / _SUBBLOCK_SIZE))
    return [slice(k * size // count, (k + 1) * size // count) for k in range(count)]
