"""`hybrid`: ADMM with the group filter and a denoiser, then a network that corrects its errors."""

from typing import Any

from subnyq._validation import check_integer
from subnyq.hybrid.prior import HybridPrior
from subnyq.hybrid.refiner import make_refiner_inputs, make_refiner_step, refine_image
from subnyq.solvers.admm import resolve_settings, run_admm
from subnyq.solvers.problem import Problem, Solution

FAST_STAGE_COUNT = 4
_VIEW_COUNTS = {"fast": 1, "balanced": 1, "best": 8}


def solve(
    problem: Problem, *, stages: int | None = None, views: int | None = None, **settings: Any
) -> Solution:
    """The refiner takes `stages` stages, and its result is the mean over `views` views."""
    views = check_integer("views", _VIEW_COUNTS[problem.effort] if views is None else views)
    prior, schedule, resolved = resolve_settings(
        problem, HybridPrior.tuned(problem.conditions), settings, ["stages", "views"]
    )
    networks = prior.networks
    if stages is None:
        stages = networks.stage_count
        stages = min(stages, FAST_STAGE_COUNT) if problem.effort == "fast" else stages
    check_integer("stages", stages, minimum=1, maximum=networks.stage_count)
    result = run_admm(problem, prior, schedule)
    image, sigma, residuals = result.image, result.sigma, result.residuals
    if views:
        inputs = make_refiner_inputs(problem, result)
        del result  # bounds the peak memory
        image = refine_image(problem, inputs, [*map(networks.get_stage, range(stages))], views)
        # The group filter joins the two by local evidence: where the image repeats, a group has few
        # strong components and the refiner's other changes are removed; elsewhere they are kept.
        image = prior.filter_estimate(image, sigma, problem.op.complex_image)
        image = make_refiner_step(problem, inputs.error)(image)
    if not problem.noise:  # an iterative data step needs a few calls to become exact
        for _ in range(2):
            image = problem.data_step(image, sigma)
    return Solution(image, resolved | {"stages": stages, "views": views}, residuals)
