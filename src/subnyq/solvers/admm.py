"""Plug-and-play ADMM, the solver for every prior."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import count
from operator import iadd
from typing import Any, Protocol

import numpy as np

from subnyq._runtime.chunks import map_row_chunks
from subnyq._validation import Array, check_choice
from subnyq.priors.base import Conditions, IterationContext, Prior, Schedule, make_denoiser
from subnyq.solvers.linear_blend import LinearBlend
from subnyq.solvers.problem import Problem, Solution

# Below this fraction of the range, single precision has nothing more to resolve.
_MIN_SIGMA = 1e-4
# Ratio of successive sigmas at which the estimate of a mostly flat image still converges.
_MIN_SIGMA_RATIO = 0.8


class ADMMProblem(Protocol):
    """The members of `Problem` that `run_admm` uses."""

    @property
    def conditions(self) -> Conditions: ...

    def take_initial_estimate(self) -> Array: ...

    def data_step(self, image: Array, sigma: float) -> Array: ...

    def clip(self, image: Array) -> Array: ...

    def report_progress(self, done: int, total: int, image: Array) -> None: ...


@dataclass(frozen=True)
class ADMMResult:
    """The final state. `residuals` has each iteration's RMS primal residual."""

    image: Array
    residuals: list[float]
    sigma: float
    dual: Array
    last_iterate: Array  # `image` is a mean of several iterates


def solve_with_prior(problem: Problem, prior: Prior, settings: dict[str, Any]) -> Solution:
    prior, schedule, resolved = resolve_settings(problem, prior, settings)
    blend = LinearBlend(problem) if prior.blends_with_linear else None
    result = run_admm(problem, prior, schedule)
    return Solution(blend(result.image) if blend else result.image, resolved, result.residuals)


def resolve_settings[PriorT: Prior](
    problem: Problem, prior: PriorT, settings: dict[str, Any], extra_names: Sequence[str] = ()
) -> tuple[PriorT, Schedule, dict[str, Any]]:
    """Return the prior and its schedule with `settings` applied, and the values of all settings.

    `extra_names` are settings that the caller handles itself.
    """
    prior_names, schedule_names = (
        [field.name for field in fields(owner)] for owner in (prior, Schedule)
    )
    for name in settings:
        check_choice("setting", name, [*schedule_names, *prior_names, *extra_names, "bounds"])
    prior = replace(prior, **{k: v for k, v in settings.items() if k in prior_names})
    schedule = prior.schedule(problem.conditions)
    schedule = replace(schedule, **{k: v for k, v in settings.items() if k in schedule_names})
    return prior, schedule, {name: getattr(prior, name) for name in prior_names} | vars(schedule)


def run_admm(problem: ADMMProblem, prior: Prior, schedule: Schedule) -> ADMMResult:
    """Alternate the prior's denoiser and the data step, while sigma decreases."""
    x = previous = problem.take_initial_estimate()
    dual, mean = np.zeros_like(x), np.zeros_like(x)
    first_averaged = schedule.rounds - max(1, round(schedule.average * schedule.rounds))
    residuals, sigma, total_weight = [], schedule.first, 0.0
    is_complex, frame_count = problem.conditions.is_complex, problem.conditions.frame_count
    for index in count():
        # To bound peak memory, arrays are deleted as soon as they are unused.
        if schedule.momentum:
            change = np.empty_like(x)
            map_row_chunks(np.subtract, x, previous, change)
            previous, matching_image, x = x, np.empty_like(x), change
            map_row_chunks(
                partial(_extrapolate, schedule.momentum), previous, change, matching_image
            )
            del change
        else:
            matching_image = previous = x
        context = IterationContext(
            matching_image, sigma, index, schedule.steps, is_complex, frame_count
        )
        denoise = make_denoiser(prior, context)
        del matching_image, context
        dual *= schedule.memory
        for _ in range(schedule.steps):
            map_row_chunks(iadd, dual, x)
            relaxed = problem.clip(denoise(dual))
            squared_distances = map_row_chunks(partial(_relax, schedule.relax), x, dual, relaxed)
            x = relaxed
            del relaxed
            x = problem.data_step(x, sigma)
            map_row_chunks(iadd, dual, x)
        residual = (sum(squared_distances) / x.size) ** 0.5
        del denoise
        if not np.isfinite(residual):
            raise ValueError(f"the prior gave NaN or infinite values in round {index + 1}")
        residuals.append(residual)
        if index >= first_averaged:
            total_weight += sigma**-2
            map_row_chunks(partial(_update_mean, sigma**-2 / total_weight), x, mean)
        magnitude = np.abs(x.view(np.complex64)) if is_complex else x
        next_sigma = _choose_next_sigma(
            sigma, magnitude, schedule, index + 1, prior.follows_roughness
        )
        del magnitude
        problem.report_progress(index + 1, max(schedule.rounds, index + 1 + bool(next_sigma)), x)
        if next_sigma is None:
            break
        sigma = next_sigma
    return ADMMResult(mean, residuals, sigma, dual, x)


def _extrapolate(momentum: float, x: Array, change: Array, matching_image: Array) -> None:
    """Set `matching_image` to x + change, and overwrite `change` with the next iterate."""
    np.add(x, change, out=matching_image)
    change *= momentum
    change += x


def _relax(relax: float, x: Array, dual: Array, denoised: Array) -> float:
    """Overwrite `denoised` with the data step's input; return its squared distance from x.

    On entry `dual` includes x. On exit its update lacks only the data step's result.
    """
    dual -= x
    denoised -= x
    distance = float(np.linalg.norm(denoised.ravel()))
    denoised *= relax
    denoised += x
    dual -= denoised
    np.negative(dual, out=denoised)
    return distance**2


def _update_mean(weight: float, x: Array, mean: Array) -> None:
    mean -= x
    mean *= 1 - weight
    mean += x


def _choose_next_sigma(
    sigma: float, x: Array, schedule: Schedule, iteration_count: int, follows_roughness: bool
) -> float | None:
    """Return the sigma of the next iteration, or None to stop."""
    percentile_range, roughness = _measure_range_and_roughness(x)
    planned = min(sigma, max(schedule.last * percentile_range, _MIN_SIGMA))
    target = min(planned, max(roughness, _MIN_SIGMA)) if follows_roughness else planned
    remaining, min_sigma = schedule.rounds - iteration_count, _MIN_SIGMA_RATIO * sigma
    if remaining <= 0:
        return min_sigma if target < min_sigma and iteration_count < 2 * schedule.rounds else None
    towards_planned, towards_target = (
        sigma * (end / sigma) ** (1 / remaining) for end in (planned, target)
    )
    return max(towards_target, min(towards_planned, min_sigma))


def _measure_range_and_roughness(image: Array) -> tuple[float, float]:
    """Return the 5th to 95th percentile range, and the upper quartile of pixel differences.

    Both are computed on a subsample, and are robust to a few bright pixels.
    """
    step = max(1, int((image.size / 2048) ** 0.5)) | 1  # odd, to avoid aliasing with a block grid
    rows, columns = (np.arange(0, size, step) for size in image.shape[:2])
    sample = image[::step, ::step]
    diagonal = image[np.maximum(rows - 1, 0)[:, None], np.maximum(columns - 1, 0)]
    levels, steps = np.sort(sample, axis=None), np.sort(np.abs(sample - diagonal), axis=None)
    tail_count = levels.size // 20
    return float(levels[-1 - tail_count] - levels[tail_count]), float(steps[3 * steps.size // 4])
