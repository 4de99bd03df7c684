"""Total variation."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from subnyq._validation import Array, check_integer
from subnyq.patches.tv_kernels import update_dual, update_primal
from subnyq.priors.base import Denoiser, IterationContext
from subnyq.priors.scheduled import ScheduledPrior
from subnyq.priors.shrinkage import compute_convex_threshold

_RELAXATION = np.float32(1.9)
_CHANNEL_MEAN_WEIGHT = 1 / 3


@dataclass(frozen=True, kw_only=True)
class TotalVariation(ScheduledPrior):
    """Minimise ||z - x||^2 / 2 + t TV(z), where TV sums the norm of each pixel's gradient.

    The gradient is forward differences, zero at the last row and column, of all channels together.
    In a real image with channels, their mean has a weight of one third.
    """

    weight: float = 0.5
    iterations: int = 50

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("iterations", self.iterations, minimum=1)

    def denoiser(self, context: IterationContext) -> Denoiser:
        threshold = (
            compute_convex_threshold(self.weight * context.sigma) * context.estimate.shape[2] ** 0.5
        )

        def denoise(image: Array) -> Array:
            steps = minimize_tv(
                image, lambda x: (image + 8 * x) / 9, threshold / 8, context.is_complex
            )
            return deque(islice(steps, self.iterations), maxlen=1)[0][0]

        return denoise


def minimize_tv(
    initial: Array,
    prox: Callable[[Array], Array],
    step_size: float,
    is_complex: bool,
    clip: Callable[[Array], Array] = lambda image: image,
    frame_count: int = 1,
) -> Iterator[tuple[Array, float]]:
    """Minimise f + TV within bounds, by Chambolle and Pock's method with over-relaxation.

    `prox` is the proximal operator of `step_size` f, and `clip` projects onto the bounds; both may
    overwrite their input. Yields each estimate and its RMS change, indefinitely. The TV of a
    video, whose frames are stacked along the rows, is the sum over its frames.
    """
    _, width, channels = initial.shape
    video_shape = frame_count, -1, width, channels
    x = initial.reshape(video_shape).swapaxes(2, 3).copy()
    bounds = clip(np.array([-np.inf, np.inf], np.float32))
    # The dual variables are kept in units of the dual step, 1 / (9 step_size).
    dual_gradient = np.zeros((frame_count, 2, *x.shape[1:]), np.float32)
    dual_bounds = np.zeros_like(x if np.isfinite(bounds).any() else x[:, :0])
    states = list(zip(x, dual_gradient, dual_bounds, strict=True))
    is_coupled = channels > 1 and not is_complex
    mean_fraction = np.float32(is_coupled * (1 - _CHANNEL_MEAN_WEIGHT) / channels)
    constants = mean_fraction, _RELAXATION, np.float32(9 * step_size), bounds
    while True:
        estimate = np.empty(initial.shape, np.float32)
        for frame, state in zip(estimate.reshape(video_shape), states, strict=True):
            update_primal(*state, mean_fraction, frame)
        estimate = prox(estimate)
        change = sum(
            update_dual(frame, *state, *constants)
            for frame, state in zip(estimate.reshape(video_shape), states, strict=True)
        )
        yield estimate, (change / x.size) ** 0.5
