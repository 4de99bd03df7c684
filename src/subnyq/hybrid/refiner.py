"""The stages in which `hybrid` refines the ADMM result, on NumPy arrays or torch tensors."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from subnyq._validation import Array
from subnyq.hybrid.networks import NetworkFunction
from subnyq.hybrid.prior import get_luminance_direction, project_channels
from subnyq.hybrid.views import View
from subnyq.solvers.admm import ADMMResult
from subnyq.solvers.problem import Problem

_DIFFERENCE_GAIN = 4.0  # brings the inputs that are small differences to the size of the others
# The RMS error that ADMM leaves, over its last sigma.
_ERROR_TO_SIGMA_RATIO = 0.4


class RefinerInputs(NamedTuple):
    """Arrays are (height, width, channels), with a batch axis before them for `iterate_stages`."""

    image: Any  # the ADMM result
    linear: Any  # the linear estimate
    direction: Any  # across the channels, of the one that the network sees
    auxiliary: Any  # where ADMM had not converged, and the residual of its result
    error: Any  # the expected RMS error of `image`


def make_refiner_inputs(problem: Problem, result: ADMMResult) -> RefinerInputs:
    image, error = result.image, _ERROR_TO_SIGMA_RATIO * result.sigma
    direction = get_luminance_direction(image, problem.op.complex_image)
    residual = problem.data_step(image.copy(), error) - image
    differences = result.dual, result.last_iterate - image, residual
    auxiliary = np.dstack([project_channels(array, direction) for array in differences])
    return RefinerInputs(image, problem.initial_estimate, direction, auxiliary, error)


def make_refiner_step(problem: Problem, error: float) -> Callable[[Array], Array]:
    """Return a function that clips an image and takes a data step; it may overwrite the image."""
    return lambda image: problem.data_step(problem.clip(image), error)


def iterate_stages(
    stages: Iterable[NetworkFunction],
    inputs: RefinerInputs,
    data_step: Callable[[Any], Any],
    view_index: int,
    namespace: Any = np,
    teacher_mask: Any = 1.0,
) -> Iterator[Any]:
    """Yield the image after each stage: a correction by the network, then a data step.

    The network sees how the data step changed its previous output, and nothing else of the
    operator. Where `teacher_mask` is 0, it starts from the linear estimate and not from ADMM's.
    """

    def project(image: Any) -> Any:
        return image if image.shape[3] == 1 else (image * inputs.direction).sum(3)[..., None]

    view, gain = View(view_index, shifts=False, namespace=namespace), _DIFFERENCE_GAIN
    image = inputs.linear + teacher_mask * (inputs.image - inputs.linear)
    linear, admm = project(inputs.linear), project(inputs.image)
    auxiliary = gain * teacher_mask * inputs.auxiliary[..., :2], gain * inputs.auxiliary[..., 2:]
    current = proposed = project(image)
    for stage in stages:
        differences = gain * (current - proposed), gain * teacher_mask * (current - admm)
        stacked = namespace.concat([current, *differences, current - linear, *auxiliary], axis=3)
        correction = view.compute_correction(stage, stacked, inputs.error)
        image = data_step(image + correction * inputs.direction)
        proposed, current = current + correction, project(image)
        yield image


def refine_image(
    problem: Problem, inputs: RefinerInputs, stages: list[NetworkFunction], view_count: int
) -> Array:
    """Return the mean of the last stage's image over `view_count` views."""
    batch = RefinerInputs(*(np.asarray(field, np.float32)[None] for field in inputs))
    data_step, total = make_refiner_step(problem, inputs.error), np.zeros_like(inputs.image)
    for view_index in range(view_count):
        images = iterate_stages(stages, batch, lambda x: data_step(x[0])[None], view_index)
        total += deque(images, maxlen=1)[0][0]
    return total / view_count
