"""The rank residual constraint: Zha et al., 2020."""

from dataclasses import dataclass, replace

import numpy as np

from subnyq._validation import Array
from subnyq.patches.stacks import decompose, product, singular_values
from subnyq.priors.group_models import (
    GroupPrior,
    NonlocalMeansPrior,
    compute_noise_singular_value,
    compute_similarity_weights,
)
from subnyq.priors.shrinkage import compute_laplace_threshold, soft_threshold


@dataclass(frozen=True, kw_only=True)
class Rrc(GroupPrior, NonlocalMeansPrior):
    """Minimise ||X - Z||^2 / 2 + sum t_j |s_j(Z) - psi_j|.

    psi are the singular values of the reference matrix, and t_j follows the size of s_j(X) - psi_j.
    """

    default_schedule = replace(GroupPrior.default_schedule, memory=0.95)

    weight: float = 0.5
    members: int = 48
    width: float = 2.0

    def estimate(self, groups: Array, sigma: float) -> Array:
        atoms, codes, singular = decompose(groups)
        psi = singular_values(compute_reference_matrix(groups, self.width * sigma))
        np.put_along_axis(psi, singular.argsort(axis=-2), np.sort(psi, axis=-2), axis=-2)
        residual = singular - psi
        shrunk = psi + soft_threshold(
            residual,
            compute_laplace_threshold(residual**2, compute_noise_singular_value(groups, sigma)),
        )
        atoms *= (shrunk / singular).mT
        return product(atoms, codes)


def compute_reference_matrix(groups: Array, width: float) -> Array:
    """Each column is the weighted mean of one patch and all that are nearer to the exemplar."""
    weights = compute_similarity_weights(groups, width).mT
    mixing = weights * (weights >= weights.mT)
    mixing[..., 1:, 0] = 0  # the exemplar only ties with its nearest patch in weight
    mixing /= mixing.sum(axis=-2, keepdims=True)
    return product(groups, mixing)
