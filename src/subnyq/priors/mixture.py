"""A mixture of zero-mean Gaussians for centred groups, all of whose patches share a component."""

from dataclasses import dataclass
from functools import cache
from math import isqrt
from os import PathLike

import numpy as np

from subnyq._validation import Array
from subnyq.weights import FOLDER, load_weights

MODEL = "mixture"
SHIPPED = FOLDER / "mixture.safetensors"


@dataclass(frozen=True, eq=False)
class Mixture:
    """Each component's `variances` (components, values) along its `bases`' columns."""

    variances: Array
    bases: Array

    @classmethod
    def from_covariances(cls, covariances: Array) -> Mixture:
        variances, bases = np.linalg.eigh(covariances)
        return cls(np.maximum(variances, 0), bases)

    def compute_likelihood_terms(self, noise: float) -> tuple[Array, Array]:
        """Return the flattened precisions P and log-determinants c, with white `noise` added.

        Up to a constant, m patches with covariance S have the log-likelihood -m (S.P + c) / 2.
        """
        noisy_variances = self.variances + noise**2
        precisions = (self.bases / noisy_variances[:, None]) @ self.bases.mT
        return precisions.reshape(len(noisy_variances), -1), np.log(noisy_variances).sum(axis=1)


def load_covariances(path: str | PathLike[str] | None) -> Array:
    """Return (components, size², size²) from `path`, or from the shipped file if it is None."""
    if path is None:
        return _load_shipped_covariances()
    if not isinstance(path, str | PathLike):
        raise ValueError(f"mixture must be a file path, got {path!r}")
    covariances = load_weights(path, MODEL).tensors.get("covariances", np.empty(0))
    patch_size = isqrt(covariances.shape[-1]) if covariances.ndim == 3 else 0
    if not covariances.size or covariances.shape[1:] != (patch_size**2, patch_size**2):
        raise ValueError(f"{path} does not hold covariances of square patches")
    return covariances.astype(np.float32)


def marginalize_to_patch(covariances: Array, patch: tuple[int, int]) -> Mixture:
    """Return the mixture's marginal distribution on the top-left corner of its patches."""
    patch_size = isqrt(covariances.shape[1])
    indices = (
        np.arange(patch_size**2).reshape(patch_size, patch_size)[: patch[0], : patch[1]].ravel()
    )
    return Mixture.from_covariances(covariances[:, indices[:, None], indices])


@cache
def _load_shipped_covariances() -> Array:
    return load_covariances(SHIPPED)
