"""The group sparsity residual constraint: Zha et al., 2020."""

from dataclasses import dataclass

from subnyq._validation import Array
from subnyq.patches.stacks import decompose, product
from subnyq.priors.group_models import (
    GroupPrior,
    NonlocalMeansPrior,
    compute_code_noise,
    compute_mean_patch,
    compute_row_power,
    compute_similarity_weights,
    compute_weighted_patch,
)
from subnyq.priors.shrinkage import compute_laplace_threshold, soft_threshold


@dataclass(frozen=True, kw_only=True)
class Gsrc(GroupPrior, NonlocalMeansPrior):
    """Minimise ||X - D A||^2 / 2 + sum t_j |A - B|_jk, in the group's PCA dictionary D.

    Every column of B is the nonlocal mean of the codes, and t_j follows row j of D'X - B.
    """

    weight: float = 0.6

    def estimate(self, groups: Array, sigma: float) -> Array:
        mean = compute_mean_patch(groups)
        atoms, codes, _ = decompose(groups - mean)
        weights = compute_similarity_weights(groups, self.width * sigma)
        return (
            product(atoms, shrink_towards_mean(codes, weights, compute_code_noise(groups, sigma)))
            + mean
        )


def shrink_towards_mean(codes: Array, weights: Array, noise: float) -> Array:
    """Shrink each column of codes towards their weighted mean."""
    reference = compute_weighted_patch(codes, weights)
    residual = codes - reference
    return reference + soft_threshold(
        residual, compute_laplace_threshold(compute_row_power(residual), noise)
    )
