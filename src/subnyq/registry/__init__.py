"""The method registry, shared by the library and every subcommand."""

from collections.abc import Collection
from math import prod
from pkgutil import resolve_name
from typing import Any

from subnyq._validation import check_choice
from subnyq.operators.base import Operator
from subnyq.registry.entry import ImageKind, Method
from subnyq.registry.learned import LEARNED
from subnyq.registry.review import REVIEW
from subnyq.registry.snapshot import SNAPSHOT

METHODS: dict[str, Method] = {
    "adaptive": Method(
        "Filters each group of similar patches by its own covariance",
        "subnyq",
        "subnyq.priors.adaptive:Adaptive",
    ),
    **LEARNED,
    **SNAPSHOT,
    **REVIEW,
    "linear": Method(
        "The linear estimate: the smoothest image that fits the measurements",
        "subnyq",
        "subnyq.solvers.linear:solve",
    ),
}

TRAINERS = {model: task for method in METHODS.values() for model, task in method.trainers.items()}
"""The training task for each value of `subnyq train --model`."""


def methods() -> dict[str, Method]:
    """List the reconstruction methods.

    Returns
    -------
    dict
        Maps each method's name to a record with the fields `description` and `citation`.

    Examples
    --------
    >>> sq.methods()["tv"].description
    'Total variation'
    """
    return dict(METHODS)


def load_method(name: str, *, as_denoiser: bool = False) -> Any:
    """Import the solver or prior class of a method; with `as_denoiser`, prefer its prior."""
    check_choice("method", name, METHODS)
    method = METHODS[name]
    return resolve_name(method.prior if as_denoiser and method.prior else method.target)


def choose_default_method(op: Operator, setting_names: Collection[str] = ()) -> str:
    """Return the name of the method that is used when the user gives none.

    A learned matrix selects its own network, provided that the weights are available or among
    the user's settings. Otherwise the kind of image decides.
    """
    if op.trained_model and ("weights" in setting_names or op.has_trained_weights):
        return op.trained_model
    kind = _get_image_kind(op)
    return next((name for name in METHODS if kind in METHODS[name].default_for), "adaptive")


def _get_image_kind(op: Operator) -> ImageKind:
    if op.is_spectral:
        return "spectral"
    if op.has_frame_axis:
        return "video"
    if op.complex_image:
        return "complex"
    channel_count = prod(op.shape[2:])
    return "grayscale" if channel_count == 1 else "color" if channel_count == 3 else "multichannel"
