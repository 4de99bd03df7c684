"""Total variation, minimised to convergence with a fixed weight."""

import numpy as np

from subnyq._validation import Array, check_integer, check_number
from subnyq.priors.shrinkage import compute_convex_threshold
from subnyq.priors.tv import minimize_tv
from subnyq.solvers.problem import Problem, Solution

_STEP_SIZE = 0.01
_TOLERANCES = {"fast": 2e-4, "balanced": 4e-5, "best": 4e-6}
_MAX_ROUNDS = {"fast": 10, "balanced": 50, "best": 200}
_STEPS_PER_ROUND = 10


def solve(problem: Problem, *, weight: float | None = None, rounds: int | None = None) -> Solution:
    """Minimise ||A x - y||^2 / 2 + weight TV(x), in the user's units.

    A weight of 0 gives the image of least TV that fits `y`; None adapts it to the noise. A round
    is ten steps. Without `rounds`, iteration stops when the image has converged.
    """
    tolerance, max_rounds = _TOLERANCES[problem.effort], _MAX_ROUNDS[problem.effort]
    if rounds is not None:
        tolerance, max_rounds = -1.0, check_integer("rounds", rounds, minimum=1)
    elif weight is not None:  # an explicit objective is minimised more accurately
        tolerance, max_rounds = tolerance / 10, max_rounds * 4
    if weight is None:
        weight = problem.scale * _choose_weight(problem)
    damping = check_number("weight", weight) / problem.scale / _STEP_SIZE
    data_step = problem.make_data_step()

    def apply_prox(image: Array) -> Array:
        return problem.to_solver_layout(data_step(problem.to_operator_layout(image), damping))

    steps = minimize_tv(
        problem.initial_estimate,
        apply_prox,
        _STEP_SIZE,
        problem.op.complex_image,
        problem.clip,
        problem.conditions.frame_count,
    )
    residuals = []
    for round_count in range(1, max_rounds + 1):
        for _ in range(_STEPS_PER_ROUND):
            image, change = next(steps)
        residuals.append(change)
        problem.report_progress(
            round_count, round_count if change <= tolerance else max_rounds, image
        )
        if change <= tolerance:
            break
    return Solution(image, {"weight": weight, "rounds": round_count}, residuals)


def _choose_weight(problem: Problem) -> float:
    """Return the weight in normalised units. `gain` is the power that unit white noise yields."""
    if not problem.noise:
        return 0.0
    probe = np.random.default_rng(0).standard_normal(problem.initial_estimate.shape, np.float32)
    response = problem.op(problem.to_operator_layout(probe))
    gain = float(np.linalg.norm(response.ravel())) ** 2 / (problem.op.effective_rate * probe.size)
    return 0.5 * gain * compute_convex_threshold(problem.noise / gain**0.5) * probe.shape[2] ** 0.5
