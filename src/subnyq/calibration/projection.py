"""The projection that removes excluded measurements and nuisance components from `y`."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from subnyq._validation import Array
from subnyq.operators.base import DataStep, Operator
from subnyq.operators.cgls import CGLSStep

# Eigenvalues of the Gram matrix of unit vectors below this value indicate linear dependence.
_RANK_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Projection:
    """The orthogonal projection onto the part of `y` that carries information about the image.

    Attributes
    ----------
    excluded_indices : ndarray of int
        Flat indices into `y` of the measurements to ignore.
    components : ndarray of shape (component_count, y.size)
        Vectors that were added to the flattened `y` with unknown coefficients.
    """

    excluded_indices: Array = field(repr=False)
    components: Array = field(repr=False)

    def __call__(self, y: Array) -> Array:
        """Return the projection of `y`, in its shape and precision."""
        projected = y.flatten()
        projected[self.excluded_indices] = 0
        if len(self.components):
            basis = self._basis if y.real.dtype == np.float64 else self._single_basis
            projected -= (basis @ projected.conj()).conj() @ basis
        return projected.reshape(y.shape)

    def fit_coefficients(self, y: Array) -> Array:
        """Return the least-squares coefficient of each component in the retained part of `y`."""
        retained = y.flatten()
        retained[self.excluded_indices] = 0
        return (self._basis.conj() @ retained) @ self._orthogonalizer

    def make_data_step(self, op: Operator, y: Array) -> DataStep:
        """Return the data step for `||self(op(x) - y)||^2`."""
        if not len(self.components):
            subset = op.exclude_measurements(self.excluded_indices)
            return subset.data_step(subset.check_measurements(y))
        return CGLSStep(lambda image: self(op(image)), lambda r: op.adjoint(self(r)), self(y))

    @cached_property
    def _retained_components(self) -> Array:
        retained = self.components.astype(np.result_type(self.components, np.float64))
        retained[:, self.excluded_indices] = 0
        return retained

    @cached_property
    def _orthogonalizer(self) -> Array:
        """The matrix that maps the retained components to an orthonormal basis of their span."""
        gram = self._retained_components @ self._retained_components.conj().T
        norms = np.linalg.norm(self.components, axis=1)
        norms[norms == 0] = 1
        eigenvalues, eigenvectors = np.linalg.eigh(gram / np.outer(norms, norms))
        is_independent = eigenvalues > _RANK_TOLERANCE
        return (
            eigenvectors[:, is_independent] / eigenvalues[is_independent] ** 0.5
        ).conj().T / norms

    @cached_property
    def _basis(self) -> Array:
        return self._orthogonalizer @ self._retained_components

    @cached_property
    def _single_basis(self) -> Array:
        return self._basis.astype(np.complex64 if np.iscomplexobj(self._basis) else np.float32)
