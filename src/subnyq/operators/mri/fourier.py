"""Cartesian MRI: samples of the k-space grid, through one coil or many."""

from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from subnyq._runtime.threads import choose_thread_count, limit_blas_threads
from subnyq._validation import MAX_VALUES, Array, as_finite, check_shape
from subnyq.operators.base import DataStep
from subnyq.operators.latent import LatentModel
from subnyq.operators.mri import centering
from subnyq.operators.mri.base import KspaceOperator
from subnyq.operators.mri.coil_noise import estimate_noise_level, resolve_noise_covariance
from subnyq.operators.mri.espirit import estimate_maps
from subnyq.operators.mri.sampling import GridSampling
from subnyq.operators.mri.sampling_masks import to_boolean_mask


class Fourier(KspaceOperator):
    """Centred orthonormal k-space: `mask * fftshift(fft2(ifftshift(image), norm="ortho"))`.

    `y` is the whole grid, and its entries outside the mask are ignored. With `coils`, each coil
    measures the image times its map, and `y` has shape (coils, height, width).

    Parameters
    ----------
    mask : array_like of shape (height, width)
        Zero where k-space is not sampled, and one other value elsewhere.
    coils : array_like of shape (coils, height, width), optional
        Sensitivity maps.
    real : bool
        Whether the image is real. By default it is complex.
    folded : array_like of shape (coils, height, width), optional
        A second set of maps, for anatomy that wraps around the field of view. One component is
        then solved for each set, and the image's magnitude is their root sum of squares.
    noise_covariance : array_like of shape (coils, coils), optional
        The mean of `n n^H` over the coils' noise vectors `n`, at any scale. The data step then
        fits the whitened residual. By default the coils have equal, independent noise.

    Examples
    --------
    >>> op = sq.Fourier(sq.make_mask("cartesian", (64, 64), acceleration=4))
    >>> op(np.ones((64, 64))).shape
    (64, 64)
    """

    def __init__(
        self,
        mask: ArrayLike,
        *,
        coils: ArrayLike | None = None,
        real: bool = False,
        folded: ArrayLike | None = None,
        noise_covariance: ArrayLike | None = None,
    ) -> None:
        if np.ndim(mask) != 2:
            raise ValueError(f"mask must have shape (height, width), got {np.shape(mask)}")
        check_shape(np.shape(mask))
        self.mask = to_boolean_mask(mask)
        super().__init__(GridSampling(self.mask), coils, real, folded, noise_covariance)

    @classmethod
    def from_kspace(
        cls,
        y: ArrayLike,
        *,
        mask: ArrayLike | None = None,
        real: bool = False,
        coils: ArrayLike | None = None,
        folded: ArrayLike | None = None,
        noise_covariance: ArrayLike | None = None,
        calibration: ArrayLike | None = None,
        check_centering: bool = True,
    ) -> Self:
        """Return the operator that measured `y`, with its mask, coil maps and noise covariance.

        Parameters
        ----------
        y : array_like of shape (height, width) or (coils, height, width)
            Centred k-space. Zeros and rounding error are taken as not sampled.
        mask : array_like, optional
            Keeps only some of the samples. Its shape broadcasts to (height, width).
        real, coils, folded
            As for the constructor. By default the maps are estimated by ESPIRiT.
        noise_covariance : array_like of shape (coils, coils), optional
            For example `np.cov(noise_scan)`. By default it is estimated from `y`.
        calibration : array_like of the shape of `y`, optional
            A reference scan for the maps. By default they come from the centre of `y`.
        check_centering : bool
            Whether to raise ValueError if `y` appears to break the conventions of `Fourier`.

        Examples
        --------
        >>> image = np.pad(np.ones((8, 8)), 12)
        >>> y = sq.Fourier(sq.make_mask("radial", (32, 32), 2))(image)
        >>> sq.Fourier.from_kspace(y).shape
        (32, 32)
        """
        kspace = _check_kspace(y)
        by_coil = kspace.reshape(-1, *kspace.shape[-2:])
        sampled = centering.find_samples(np.abs(by_coil).max(axis=0))
        if mask is not None:
            sampled &= _broadcast_mask(mask, kspace.shape)
        if not sampled.any():
            raise ValueError("k-space holds no samples: it is all zero")
        by_coil = by_coil * sampled
        if check_centering:
            _check_centering(by_coil)
        if len(by_coil) == 1:
            if coils is None and kspace.ndim == 3:
                coils = np.ones(kspace.shape, np.complex64)
            return cls(sampled, coils=coils, real=real, folded=folded)
        reference = by_coil if calibration is None else as_finite("calibration", calibration)
        if reference.shape != kspace.shape:
            raise ValueError(f"calibration has shape {reference.shape}, expected {kspace.shape}")
        with limit_blas_threads():
            samples, radii = by_coil[:, sampled], GridSampling(sampled).radii
            covariance = resolve_noise_covariance(noise_covariance, samples, radii)
            if coils is None:
                noise_level = estimate_noise_level(samples, radii, covariance) or 0.0
                coils, folded = estimate_maps(reference, covariance, noise_level)
                folded = None if real else folded
        return cls(sampled, coils=coils, real=real, folded=folded, noise_covariance=covariance)

    @property
    def effective_rate(self) -> float:
        return self.rate if self.coils is None else super().effective_rate

    @property
    def min_damping(self) -> float:  # type: ignore[override]
        return 0.0 if self.coils is None else self._model.min_damping

    @property
    def latent_model(self) -> LatentModel | None:
        return None if self.coils is None else super().latent_model

    def check_measurements(self, y: ArrayLike) -> Array:
        if np.shape(y) != self.out_shape:
            layout = "(height, width)" if self.coils is None else "(coils, height, width)"
            raise ValueError(
                f"k-space has shape {np.shape(y)}, but with a mask of shape {self.shape} "
                f"it needs {layout} = {self.out_shape}"
            )
        return super().check_measurements(y) * self.mask

    def data_step(self, y: Array) -> DataStep:
        if self.coils is not None:
            return self._model.data_step(y)
        # A^H A is a circular convolution, which does not depend on the centring.
        forward, inverse = (fft.fft2, fft.ifft2) if self.complex_image else (fft.rfft2, fft.irfft2)
        target = forward(self._adjoint(y))
        eigenvalues = self._eigenvalues[:, : target.shape[1]]
        is_unsampled = eigenvalues == 0
        target[is_unsampled] = 0
        workers = choose_thread_count(self.mask.size)

        def step(image: Array, damping: float) -> Array:
            spectrum = forward(image, workers=workers)
            gains = 1 / (eigenvalues + is_unsampled + damping)
            spectrum += (target - eigenvalues * spectrum) * gains
            return inverse(spectrum, self.shape, overwrite_x=True, workers=workers)

        return step

    @cached_property
    def _eigenvalues(self) -> Array:
        """Those of A^H A. For a real image, a sample also determines the opposite frequency."""
        eigenvalues = fft.ifftshift(self.mask).astype(np.float32)
        if self.complex_image:
            return eigenvalues
        return (eigenvalues + np.roll(eigenvalues[::-1, ::-1], 1, axis=(0, 1))) / 2


def _check_kspace(y: ArrayLike) -> Array:
    kspace = as_finite("k-space", y)
    if kspace.ndim not in (2, 3) or not 0 < kspace.size <= MAX_VALUES:
        raise ValueError(
            f"k-space has shape {kspace.shape}, but needs (height, width) or "
            f"(coils, height, width), with at most {MAX_VALUES:,} values"
        )
    if kspace.ndim == 3 and len(kspace) > min(kspace.shape[1:]):
        raise ValueError(f"k-space has shape {kspace.shape}, but needs its coil axis first")
    return kspace


def _broadcast_mask(mask: ArrayLike, kspace_shape: tuple[int, ...]) -> Array:
    height, width = grid = kspace_shape[-2:]
    if np.shape(mask) not in (grid, (width,), (1, width), (height, 1)):
        raise ValueError(
            f"the mask has shape {np.shape(mask)}, but k-space of shape {kspace_shape} needs "
            f"{grid}, or {(width,)} for whole columns, or {(height, 1)} for whole rows"
        )
    return np.broadcast_to(to_boolean_mask(mask), grid)


def _check_centering(kspace: Array) -> None:
    offsets, grid = centering.find_dc_offsets(kspace), kspace.shape[1:]
    if centering.is_non_cartesian(kspace):
        cause = "has every line passing through zero frequency: use NonCartesian.from_kspace"
    elif offsets == tuple(-(size // 2) for size in grid):
        cause = "has zero frequency in its corner: apply fftshift, and ifftshift the image first"
    elif any(offsets):
        cause = (
            f"has zero frequency at an offset of {offsets} from its centre: apply fftshift, "
            "np.roll or zero padding"
        )
    elif axes := centering.find_shifted_axes(kspace):
        cause = (
            f"gives an image that is shifted by half its field of view on axes {axes}: "
            "apply ifftshift to the image before fft2"
        )
    else:
        return
    raise ValueError(f"k-space {cause} (check_centering=False accepts it as it is)")
