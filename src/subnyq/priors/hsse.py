"""The hybrid structural sparsification error: Zha et al., 2021."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from math import isqrt
from os import PathLike

import numpy as np

from subnyq._validation import Array, check_number
from subnyq.patches.stacks import decompose, gram, product, select_matrices
from subnyq.priors.group_models import (
    FittedGroupPrior,
    GroupRule,
    compute_code_noise,
    compute_mean_patch,
)
from subnyq.priors.mixture import Mixture, load_covariances, marginalize_to_patch
from subnyq.priors.shrinkage import compute_laplace_threshold, soft_threshold


@dataclass(frozen=True, kw_only=True)
class Hsse(FittedGroupPrior):
    """A group is sparse both in its own PCA dictionary D and in an external one, U.

    U is the eigenbasis of the most likely mixture component. One pass of alternating minimisation:
    B = argmin ||X - U B||^2 / 2 + sum r_j |B_jk|, then
    A = argmin ||X - D A||^2 / 2 + coupling ||U B - D A||^2 / 2 + (1 + coupling) sum t_j |A_jk|.
    """

    joint = False

    weight: float = 0.45
    coupling: float = 0.4  # 0 disables the external prior
    external: float = 1.0  # the noise that the external prior assumes, in units of sigma
    mixture: str | PathLike[str] | None = None  # a file from `subnyq mixture`

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("coupling", self.coupling)
        check_number("external", self.external, positive=True)

    @cached_property
    def _get_mixture(self) -> Callable[[tuple[int, int]], Mixture]:
        covariances = load_covariances(self.mixture)
        if self.patch > (size := isqrt(covariances.shape[1])):
            raise ValueError(
                f"patch must be at most the mixture's patch size, {size}, got {self.patch}"
            )
        return cache(partial(marginalize_to_patch, covariances))

    def fit(self, area: Array, patch: tuple[int, int], sigma: float) -> GroupRule:
        denoise_external = make_external_denoiser(self._get_mixture(patch), self.external * sigma)

        def denoise_groups(groups: Array) -> Array:
            mean = compute_mean_patch(groups)
            combined = groups - mean
            if self.coupling:
                combined += self.coupling * denoise_external(combined)
                combined *= 1 / (1 + self.coupling)
            atoms, codes, singular = decompose(combined)
            threshold = compute_laplace_threshold(
                singular**2 / codes.shape[-1], compute_code_noise(groups, sigma)
            )
            return product(atoms, soft_threshold(codes, threshold)) + mean

        return denoise_groups


def make_external_denoiser(mixture: Mixture, noise: float) -> GroupRule:
    """Return a function that shrinks centred groups in their most likely component's basis."""
    precisions, constants = mixture.compute_likelihood_terms(noise)
    thresholds = compute_laplace_threshold(mixture.variances + noise**2, noise)[..., None]

    def denoise_groups(groups: Array) -> Array:
        scatter = gram(groups).mT.reshape(*groups.shape[:2], -1)
        labels = np.argmin(scatter @ precisions.T + groups.shape[-1] * constants, axis=-1)
        atoms = select_matrices(mixture.bases, labels)
        return product(
            atoms, soft_threshold(product(atoms.mT, groups), select_matrices(thresholds, labels))
        )

    return denoise_groups
