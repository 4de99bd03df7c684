"""Noise whitening and coil compression, as one linear map from physical to virtual coils.

See Buehrer et al., Magn. Reson. Med. 57(6), 2007.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from subnyq._validation import Array
from subnyq.operators.mri.coil_noise import compute_covariance, compute_whitening_matrix

_MIN_COIL_COUNT = 8


@dataclass(frozen=True)
class VirtualCoils:
    """The principal components of the whitened coils.

    Attributes
    ----------
    matrix : ndarray of shape (virtual coils, physical coils)
    inverse : ndarray of shape (physical coils, virtual coils)
    """

    matrix: Array
    inverse: Array

    @classmethod
    def fit(cls, signal: Array, noise_covariance: Array | None, tolerance: float = 0.0015) -> Self:
        """Fit to `signal`, of shape (coils, ...): central k-space samples, or coil maps.

        The discarded virtual coils hold at most the fraction `tolerance` of its energy.
        """
        whitening = compute_whitening_matrix(noise_covariance, len(signal))
        covariance = compute_covariance(signal.reshape(len(signal), -1) / np.abs(signal).max())
        energies, basis = np.linalg.eigh(whitening @ covariance @ whitening.conj().T)
        # White noise adds the same energy to each component. Only a flat tail shows its level.
        tail = energies[: max(1, len(energies) // 4)].mean()
        excess = np.cumsum(energies - min(tail, tolerance * energies[-1]))
        discarded = np.count_nonzero(excess <= tolerance * excess[-1])
        retained = basis[:, ::-1][:, : max(len(energies) - discarded, _MIN_COIL_COUNT)]
        matrices = retained.conj().T @ whitening, np.linalg.solve(whitening, retained)
        return cls(*(matrix.astype(np.complex64) for matrix in matrices))

    def compress(self, physical: Array) -> Array:
        """Map an array of shape (physical coils, ...) to (virtual coils, ...)."""
        return np.tensordot(self.matrix, physical, 1)

    def expand(self, virtual: Array) -> Array:
        """Map an array of shape (virtual coils, ...) to (physical coils, ...)."""
        return np.tensordot(self.inverse, virtual, 1)
