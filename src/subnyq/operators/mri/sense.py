"""The multi-coil model behind `Fourier` and `NonCartesian`, as the solvers use it."""

from functools import cached_property

import numpy as np

from subnyq._runtime.threads import parallel_map
from subnyq._validation import Array
from subnyq.operators.base import DataStep, Operator
from subnyq.operators.mri.sampling import Sampling
from subnyq.operators.mri.subspace_step import SubspaceStep
from subnyq.operators.mri.virtual_coils import VirtualCoils

# Each call continues from the previous one, so more iterations gain nothing.
_STEP_ITERATIONS = 2
_INITIAL_ITERATIONS = 3
# Maps are never exact, and an undamped fit would amplify their error. Relative to the operator's
# typical eigenvalue.
_MIN_DAMPING = 0.1
# Several coils determine more than the samples of one, but noise hides much of the surplus.
_MULTI_COIL_RATE_GAIN = 1.5
# Higher than for estimating the maps: here a discarded coil costs only its fraction of the SNR.
_COMPRESSION_TOLERANCE = 0.03
# Below this many pixels, waking a thread takes longer than one coil's transforms.
_MIN_PARALLEL_PIXELS = 2**14


class Sense(Operator):
    """Each coil measures the sum of the image's components, each times its own map.

    With one set of maps the image is (height, width), and with more (height, width, sets). The
    data step weighs the residual by the sampling's weights and the inverse noise covariance, and
    runs on compressed coils. See Pruessmann et al., Magn. Reson. Med. 46(4), 2001.

    Parameters
    ----------
    sampling : Sampling
    maps : ndarray of shape (coils, sets, height, width)
    out_shape : tuple of int
        The sampling's, with or without a leading coil axis.
    noise_covariance : ndarray of shape (coils, coils), or None
    real : bool
    """

    complex_data = True

    def __init__(
        self,
        sampling: Sampling,
        maps: Array,
        out_shape: tuple[int, ...],
        noise_covariance: Array | None,
        *,
        real: bool,
    ) -> None:
        self._sampling, self._maps, self._noise_covariance = sampling, maps, noise_covariance
        self.shape = sampling.shape if maps.shape[1] == 1 else (*sampling.shape, maps.shape[1])
        self.out_shape, self.complex_image = out_shape, not real

    @property
    def count(self) -> int:
        return len(self._maps) * len(self._sampling.indices)

    @property
    def effective_rate(self) -> float:
        gain = _MULTI_COIL_RATE_GAIN if len(self._maps) > 1 else 1
        return gain * self._sampling.coverage * (1 if self.complex_image else 2)

    @property
    def min_damping(self) -> float:  # type: ignore[override]
        return _MIN_DAMPING * self._virtual_model[2] ** 2

    def get_measurement_indices(self) -> Array:
        offsets = self._sampling.weights.size * np.arange(len(self._maps))
        return np.add.outer(offsets, self._sampling.indices).ravel()

    def get_initial_guess(self, y: Array) -> Array:
        step = self._make_step(y, _INITIAL_ITERATIONS)
        return step(super().get_initial_guess(y), 0.0)

    def data_step(self, y: Array) -> DataStep:
        return self._make_step(y, _STEP_ITERATIONS)

    def _forward(self, image: Array) -> Array:
        components = _to_components(image).astype(np.result_type(image, np.complex64), copy=False)
        coil_images = np.multiply(self._maps, components, dtype=components.dtype).sum(axis=1)
        return self._sampling.forward(coil_images).reshape(self.out_shape)

    def _adjoint(self, y: Array) -> Array:
        coil_images = self._sampling.adjoint(y.reshape(-1, *self._sampling.out_shape))
        return self._combine_coils(self._maps, coil_images)

    @cached_property
    def _virtual_model(self) -> tuple[VirtualCoils, Array, float]:
        """The virtual coils, their maps divided by the operator's typical gain, and that gain."""
        stride = 1 + min(self._sampling.shape) // 48
        coarse = self._maps[..., ::stride, ::stride]
        signal = coarse if coarse.any() else self._maps
        coils = VirtualCoils.fit(signal, self._noise_covariance, _COMPRESSION_TOLERANCE)
        maps = coils.compress(self._maps).astype(np.complex64, copy=False)
        peak = float(np.abs(maps).max())
        maps /= peak
        gain = float(np.linalg.norm(maps[:, 0], axis=0).mean()) * self._sampling.density**0.5
        maps /= gain
        return coils, maps, peak * gain

    def _make_step(self, y: Array, iteration_count: int) -> DataStep:
        coils, maps, gain = self._virtual_model
        kspace = coils.compress(y.reshape(-1, *self._sampling.out_shape))
        weighted = (kspace * self._sampling.weights / gain).astype(np.complex64, copy=False)
        target = self._combine_coils(maps, self._sampling.adjoint(weighted))
        step = SubspaceStep(self._apply_normal, target, iteration_count)
        return lambda image, damping: step(image, max(damping / gain**2, _MIN_DAMPING))

    def _apply_normal(self, image: Array) -> Array:
        components, apply_normal = _to_components(image), self._sampling.apply_normal

        def apply_coil(maps: Array) -> Array:
            coil_image = maps[0] * components[0]
            for component_map, component in zip(maps[1:], components[1:], strict=True):
                coil_image += component_map * component
            product = maps.conj()
            product *= apply_normal(coil_image)
            return product

        maps = list(self._virtual_model[1])
        is_parallel = components[0].size >= _MIN_PARALLEL_PIXELS
        total, *others = parallel_map(apply_coil, maps) if is_parallel else map(apply_coil, maps)
        for product in others:
            total += product
        return self._to_image(total)

    def _combine_coils(self, maps: Array, coil_images: Array) -> Array:
        products = np.multiply(maps.conj(), coil_images[:, None], dtype=coil_images.dtype)
        return self._to_image(products.sum(axis=0))

    def _to_image(self, components: Array) -> Array:
        values = components if self.complex_image else components.real
        return np.ascontiguousarray(values.transpose(1, 2, 0)).reshape(self.shape)


def _to_components(image: Array) -> Array:
    return np.ascontiguousarray(np.atleast_3d(image).transpose(2, 0, 1))
