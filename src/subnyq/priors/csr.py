"""Centralised sparse representation, or ASNR: Zha et al., 2018."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.cluster.vq import kmeans, vq

from subnyq._validation import Array, check_integer
from subnyq.patches.stacks import product, select_matrices
from subnyq.priors.group_models import (
    GroupRule,
    NonlocalMeansPrior,
    compute_mean_patch,
    compute_similarity_weights,
)
from subnyq.priors.gsrc import shrink_towards_mean

_PATCHES_PER_CLUSTER = 100
_KMEANS_TOLERANCE = 0.02  # relative to the mean norm of the centred patches


@dataclass(frozen=True, kw_only=True)
class Csr(NonlocalMeansPrior):
    """Minimise ||x - D a||^2 / 2 + sum t_j |a - b|_j for each patch x.

    D is the PCA basis of a k-means cluster of patches, and b is the nonlocal mean of the codes of
    similar patches. Patches of one group share their D and b.
    """

    default_schedule = replace(NonlocalMeansPrior.default_schedule, rounds=30)
    joint = False

    weight: float = 0.45
    members: int = 20
    stride: int = 5
    clusters: int = 8  # in each tile of the image

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("clusters", self.clusters, minimum=1, maximum=1024)

    def fit(self, area: Array, patch: tuple[int, int], sigma: float) -> GroupRule:
        centers, bases = compute_cluster_bases(area[..., 0], patch, self.clusters)

        def denoise_groups(groups: Array) -> Array:
            means = compute_mean_patch(groups).reshape(-1, groups.shape[2])
            labels = vq(_subtract_mean(means), centers, check_finite=False)[0]
            atoms = select_matrices(bases, labels.reshape(groups.shape[:2]))
            weights = compute_similarity_weights(groups, self.width * sigma)
            return product(atoms, shrink_towards_mean(product(atoms.mT, groups), weights, sigma))

        return denoise_groups


def compute_cluster_bases(
    channel: Array, patch: tuple[int, int], clusters: int
) -> tuple[Array, Array]:
    """Return the k-means centres of mean-free patches, and each cluster's PCA basis."""
    windows = sliding_window_view(channel, patch)
    rng = np.random.default_rng(0)
    tops, lefts = rng.integers(windows.shape[:2], size=(clusters * _PATCHES_PER_CLUSTER, 2)).T
    patches = windows[tops, lefts].reshape(len(tops), -1)
    centered = _subtract_mean(patches)
    tolerance = _KMEANS_TOLERANCE * float(np.linalg.norm(centered, axis=1).mean())
    centers = kmeans(centered, centered[:clusters], thresh=tolerance, check_finite=False)[0]
    membership = vq(centered, centers, check_finite=False)[0] == np.arange(len(centers))[:, None]
    # A small cluster is rank-deficient, so the covariance of all patches completes its basis.
    regularizer = patches.T @ patches * (0.1 * patches.shape[1] / len(patches))
    scatter_matrices = (
        np.stack([patches[is_member].T @ patches[is_member] for is_member in membership])
        + regularizer
    )
    return centers, np.linalg.eigh(scatter_matrices)[1]


def _subtract_mean(patches: Array) -> Array:
    return patches - patches.mean(axis=1, keepdims=True)
