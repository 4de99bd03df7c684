"""An optional capability: solving for a latent variable from which the image is computed."""

from collections.abc import Callable
from typing import NamedTuple

from subnyq._validation import Array
from subnyq.operators.base import Operator


class LatentModel(NamedTuple):
    """`operator` maps the latent variable to the same `y`; `to_image` maps it to the image."""

    operator: Operator
    to_image: Callable[[Array], Array] = lambda latent: latent


def get_latent_model(op: Operator) -> LatentModel:
    """Return `op.latent_model` if the operator defines one, and otherwise the identity model."""
    return getattr(op, "latent_model", None) or LatentModel(op)
