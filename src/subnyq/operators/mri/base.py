"""What `Fourier` and `NonCartesian` share: the coils."""

import numpy as np
from numpy.typing import ArrayLike

from subnyq._validation import Array, as_finite
from subnyq.operators.base import Operator
from subnyq.operators.latent import LatentModel
from subnyq.operators.mri.coil_noise import check_noise_covariance, estimate_noise_level
from subnyq.operators.mri.sampling import Sampling
from subnyq.operators.mri.sense import Sense


class KspaceOperator(Operator):
    """A `Sampling` of the image, through one uniform coil or through coil maps."""

    complex_data = True

    def __init__(
        self,
        sampling: Sampling,
        coils: ArrayLike | None,
        real: bool,
        folded: ArrayLike | None,
        noise_covariance: ArrayLike | None,
    ) -> None:
        self._sampling, self.shape = sampling, sampling.shape
        self.real, self.complex_image = bool(real), not real
        self.coils = None if coils is None else self._check_maps("coils", coils)
        self.folded = None if folded is None else self._check_maps("folded", folded)
        coil_shape = () if self.coils is None else self.coils.shape[:1]
        self.out_shape = (*coil_shape, *sampling.out_shape)
        if self.folded is not None and (real or self.folded.shape[:1] != coil_shape):
            raise ValueError("folded needs a complex image, and coils of the same shape")
        main = np.ones((1, *self.shape), np.complex64) if self.coils is None else self.coils
        self.noise_covariance = None
        if noise_covariance is not None:
            self.noise_covariance = check_noise_covariance(noise_covariance, len(main))

        def make_model(maps: Array) -> Sense:
            return Sense(sampling, maps, self.out_shape, self.noise_covariance, real=real)

        self._model = self._latent_model = make_model(main[:, None])
        if self.folded is not None:
            self._latent_model = make_model(np.stack([main, self.folded], axis=1))

    @property
    def count(self) -> int:
        return self._model.count

    @property
    def effective_rate(self) -> float:
        return self._model.effective_rate

    @property
    def latent_model(self) -> LatentModel | None:
        """The weighted and whitened model, with one image component for each set of maps."""
        return LatentModel(self._latent_model, self._merge_components)

    def get_measurement_indices(self) -> Array:
        return self._model.get_measurement_indices()

    def estimate_noise(self, y: Array) -> float | None:
        if self.coils is None or len(self.coils) == 1:
            return None
        samples = y.reshape(len(y), -1)[:, self._sampling.indices]
        return estimate_noise_level(samples, self._sampling.radii, self.noise_covariance)

    def _forward(self, image: Array) -> Array:
        return self._model._forward(image)

    def _adjoint(self, y: Array) -> Array:
        return self._model._adjoint(y)

    def _merge_components(self, components: Array) -> Array:
        if self.folded is None:
            return components
        main = components[..., 0]
        folded = components[..., 1] * np.linalg.norm(self.folded, axis=0)
        merged = np.hypot(np.abs(main), np.abs(folded)) * np.exp(1j * np.angle(main))
        return merged.astype(components.dtype)

    def _check_maps(self, name: str, maps: ArrayLike) -> Array:
        values = as_finite(name, maps)
        if values.shape[1:] != self.shape or not values.any():
            raise ValueError(
                f"{name} has shape {values.shape}, but needs (coils, {self.shape[0]}, "
                f"{self.shape[1]}) to match the image, and must not be all zero"
            )
        return np.ascontiguousarray(values, np.result_type(values, np.complex64))
