"""Low-rank regularised group sparse coding: Zha et al., 2021."""

from dataclasses import dataclass

from subnyq._validation import Array, check_number
from subnyq.patches.stacks import decompose, product
from subnyq.priors.group_models import (
    GroupPrior,
    compute_code_noise,
    compute_mean_patch,
    compute_noise_singular_value,
)
from subnyq.priors.shrinkage import compute_laplace_threshold, reweighted_threshold, soft_threshold


@dataclass(frozen=True, kw_only=True)
class LrGsc(GroupPrior):
    """Codes A in the group's PCA dictionary D that are sparse, and near a low-rank B.

    One pass of alternating minimisation, from A = D'X, with weighted norms:
    B = argmin ||A - B||^2 / 2 + ||B||_w*, then
    A = argmin ||X - D A||^2 / 2 + coupling ||A - B||^2 / 2 + (1 + coupling) sum t_j |A_jk|.
    """

    weight: float = 0.6
    coupling: float = 2.0
    sparsity: float = 0.5  # the noise that the sparse penalty assumes, in units of sigma

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("coupling", self.coupling)
        check_number("sparsity", self.sparsity, positive=True)

    def estimate(self, groups: Array, sigma: float) -> Array:
        mean = compute_mean_patch(groups)
        atoms, codes, singular = decompose(groups - mean)
        # The rows of A are orthogonal, so shrinking its singular values only rescales them.
        low_rank = reweighted_threshold(singular, compute_noise_singular_value(groups, sigma))
        combined = (singular + self.coupling * low_rank) / (1 + self.coupling)
        codes *= combined / singular
        noise = self.sparsity * compute_code_noise(groups, sigma)
        threshold = compute_laplace_threshold(combined**2 / codes.shape[-1], noise)
        return product(atoms, soft_threshold(codes, threshold)) + mean
