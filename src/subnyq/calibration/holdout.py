"""Validation of a noise level on measurements that a fast reconstruction was not given.

Random and scrambled patterns spread an image's fine detail as evenly as noise, so no linear
statistic separates the two. A nonlinear prior can predict the detail, but not the noise.
"""

import numpy as np

from subnyq._validation import Array
from subnyq.calibration.projection import Projection
from subnyq.operators.base import Operator
from subnyq.operators.cgls import norm

_HOLDOUT_FRACTION = 0.15
# The error with the level over that without it, at which the level counts fully, and not at all.
_ERROR_RATIOS = (1.005, 1.045)


def validate_noise_level(
    y: Array, op: Operator, projection: Projection | None, level: float, first_index: int = 0
) -> float:
    """Return `level`, reduced to zero as far as it makes the prediction of held-out `y` worse.

    Only measurements from the flat index `first_index` on are held out.
    """
    from subnyq.priors.adaptive import Adaptive  # loads the compiler
    from subnyq.solvers.admm import run_admm
    from subnyq.solvers.problem import Problem

    projection = projection or Projection(np.empty(0, np.intp), np.empty((0, y.size)))
    available = np.setdiff1d(
        np.arange(first_index, y.size), projection.excluded_indices, assume_unique=True
    )
    count = int(_HOLDOUT_FRACTION * len(available)) + 1
    held_out = np.random.default_rng(0).choice(available, count, replace=False)
    training = Projection(np.union1d(projection.excluded_indices, held_out), projection.components)
    errors = []
    for noise in (level, 0.0):
        problem = Problem(y, op, effort="fast", noise=noise, projection=training)
        prior = Adaptive.tuned(problem.conditions)
        image = run_admm(problem, prior, prior.schedule(problem.conditions)).image
        errors.append(norm(projection(op(problem.to_user_units(image)) - y).flat[held_out]))
    return (
        level * float(np.interp(errors[0] / errors[1], _ERROR_RATIOS, (1, 0))) if errors[1] else 0.0
    )
