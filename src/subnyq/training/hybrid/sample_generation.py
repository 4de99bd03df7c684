"""Training samples for the refiner: simulated measurements, solved by ADMM."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from subnyq._runtime.threads import limit_blas_threads
from subnyq._validation import Array
from subnyq.hybrid.prior import HybridPrior
from subnyq.hybrid.refiner import make_refiner_inputs
from subnyq.operators.base import Operator
from subnyq.priors.base import to_real_channels
from subnyq.solvers.admm import run_admm
from subnyq.solvers.problem import Problem
from subnyq.training.dataset import ImageDataset
from subnyq.training.hybrid.augmentation import sample_image, sample_smooth_field
from subnyq.training.hybrid.operator_sampling import fit_image
from subnyq.weights import Weights

_NOISY_FRACTION = 0.12
_NOISE_RANGE = (1.0, 20.0)  # for images on 0..255
_FAST_FRACTION = 0.1


class Sample(NamedTuple):
    """The fields of `RefinerInputs`, then those that only training needs."""

    image: Array
    linear: Array
    direction: Array
    auxiliary: Array
    error: float
    stepped: Array  # `image` after the refiner's data step
    damping: float  # of that step
    truth: Array
    scale: float  # of the solver's units, for images on 0..1


def generate_sample(
    dataset: ImageDataset,
    weights: Weights,
    op: Operator,
    noise: float | None,
    rng: np.random.Generator,
) -> tuple[Sample, Problem]:
    """Solve a random image. `noise` is for images on 0..255; None samples a level, often 0."""
    size = max(op.shape[:2])
    truth = fit_image(op, sample_image(dataset, rng, size))
    if op.complex_image:
        phase = rng.uniform(0, 7) + rng.uniform(0, 1) * sample_smooth_field(rng, size)
        truth.T[...] *= np.exp(1j * phase[: op.shape[1], : op.shape[0]])
    if noise is None:
        noise = np.exp(rng.uniform(*np.log(_NOISE_RANGE))) * (rng.random() < _NOISY_FRACTION)
    effort = "fast" if rng.random() < _FAST_FRACTION else "balanced"
    # Sigma follows the contrast of a whole image, which is often above that of a crop.
    strength = float(np.exp(rng.normal(0.05, 0.15)))
    return solve_sample(truth, weights, op, float(noise), rng, effort, strength)


@limit_blas_threads()
def solve_sample(
    truth: Array,
    weights: Weights,
    op: Operator,
    noise: float,
    rng: np.random.Generator,
    effort: str = "balanced",
    strength: float = 1.0,
) -> tuple[Sample, Problem]:
    y = op(truth)
    y += noise / 255 * rng.standard_normal(y.view(np.float32).shape, np.float32).view(y.dtype)
    problem = Problem(y, op, effort=effort, noise=noise / 255)
    prior = replace(HybridPrior.tuned(problem.conditions), weights=weights)
    schedule = prior.schedule(problem.conditions)
    result = run_admm(problem, prior, replace(schedule, last=strength * schedule.last))
    estimate = make_refiner_inputs(problem, result)
    stepped = problem.data_step(estimate.image.copy(), estimate.error)
    truth = to_real_channels((truth - problem.offset) / problem.scale)
    return Sample(
        *estimate, stepped, problem.damping(estimate.error), truth, problem.scale
    ), problem
