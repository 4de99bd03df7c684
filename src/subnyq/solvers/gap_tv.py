"""Generalized alternating projection with total variation (Yuan, ICIP 2016)."""

from functools import partial

import numpy as np
from skimage.restoration import denoise_tv_chambolle

from subnyq._runtime.threads import parallel_map
from subnyq._validation import Array, check_integer, check_number
from subnyq.solvers.problem import Problem, Solution

_ROUNDS = {"fast": 20, "balanced": 60, "best": 150}


def solve(
    problem: Problem, *, weight: float = 0.2, rounds: int | None = None, iterations: int = 5
) -> Solution:
    """Alternate the data step with TV denoising of each frame and channel.

    Without noise it is the paper's accelerated form, which accumulates the data step's corrections
    and so converges to an image that fits `y`.

    Parameters
    ----------
    weight : float
        Weight of the total variation, as a fraction of the linear estimate's range.
    rounds : int, optional
        Number of outer iterations. The default depends on the effort.
    iterations : int
        Iterations of Chambolle's algorithm in each.
    """
    rounds = (
        _ROUNDS[problem.effort] if rounds is None else check_integer("rounds", rounds, minimum=1)
    )
    weight = check_number("weight", weight, positive=True)
    iterations = check_integer("iterations", iterations, minimum=1)
    image = problem.take_initial_estimate()
    correction, residuals = np.zeros_like(image), []
    for index in range(rounds):
        change = problem.data_step(image.copy(), weight) - image
        if not problem.noise:
            correction += change
        image = image + change + correction
        frames = np.split(image, problem.conditions.frame_count)
        channels = [frame[..., k] for frame in frames for k in range(image.shape[2])]
        parallel_map(partial(_denoise_in_place, weight, iterations), channels)
        problem.clip(image)
        residuals.append(float(np.linalg.norm(change.ravel())) / change.size**0.5)
        problem.report_progress(index + 1, rounds, image)
    settings = {"weight": weight, "rounds": rounds, "iterations": iterations}
    return Solution(problem.data_step(image.copy(), weight), settings, residuals)


def _denoise_in_place(weight: float, iterations: int, channel: Array) -> None:
    channel[...] = denoise_tv_chambolle(channel.copy(), weight, max_num_iter=iterations)
