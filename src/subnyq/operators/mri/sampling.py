"""How one coil's image is sampled: on the Cartesian grid, or along a trajectory."""

from functools import cached_property
from math import prod
from typing import Protocol

import numpy as np
from scipy import fft

from subnyq._validation import Array
from subnyq.operators.mri.fft import get_offsets, to_image, to_kspace
from subnyq.operators.mri.nufft import (
    ToeplitzNormal,
    apply_adjoint_nufft,
    apply_nufft,
    estimate_sample_areas,
)


class Sampling(Protocol):
    """A map F from images to k-space, with weights W for which F^H W F is well conditioned."""

    shape: tuple[int, ...]
    out_shape: tuple[int, ...]

    @property
    def indices(self) -> Array:
        """The flat indices of the samples in one coil's k-space."""

    @property
    def radii(self) -> Array:
        """The distance of each sample from zero frequency, in cycles per pixel."""

    @property
    def weights(self) -> Array:
        """W, of shape `out_shape` and at most 1."""

    @property
    def density(self) -> float:
        """The typical eigenvalue of F^H W F where k-space is sampled."""

    @property
    def coverage(self) -> float:
        """The fraction of k-space that is sampled."""

    def forward(self, images: Array) -> Array:
        """Apply F to complex images of shape (count, *shape)."""

    def adjoint(self, kspace: Array) -> Array:
        """Apply F^H to k-space of shape (count, *out_shape)."""

    def apply_normal(self, image: Array) -> Array:
        """Apply F^H W F to one complex64 image, which may be overwritten."""


class GridSampling:
    """The `Sampling` of a boolean mask in centred k-space."""

    density = 1.0

    def __init__(self, mask: Array) -> None:
        self.weights, self.shape, self.out_shape = mask, mask.shape, mask.shape
        self.indices, self.coverage = np.flatnonzero(mask), float(mask.mean())
        # F^H F is a circular convolution, and the identity along the mask's constant axes.
        self._axes = tuple(axis for axis in (0, 1) if np.diff(mask, axis=axis).any())
        self._spectrum = fft.ifftshift(mask).astype(np.complex64)

    @property
    def radii(self) -> Array:
        return np.hypot(*np.ix_(*(get_offsets(size) / size for size in self.shape)))[self.weights]

    def forward(self, images: Array) -> Array:
        return to_kspace(images) * self.weights

    def adjoint(self, kspace: Array) -> Array:
        return to_image(kspace * self.weights)

    def apply_normal(self, image: Array) -> Array:
        spectrum = fft.fftn(image, axes=self._axes, overwrite_x=True)
        spectrum *= self._spectrum
        return fft.ifftn(spectrum, axes=self._axes, overwrite_x=True)


class TrajectorySampling:
    """The `Sampling` of a (..., 2) trajectory in cycles per pixel.

    The weights reduce densely sampled regions, such as the centre, to the median density. The
    signal is far above the noise there, so this costs no precision. It also keeps errors in the
    trajectory, which grow with the signal, from dominating the fit.
    """

    def __init__(self, trajectory: Array, shape: tuple[int, ...]) -> None:
        self.frequencies = trajectory.reshape(-1, 2)
        self.shape, self.out_shape = shape, trajectory.shape[:-1]

    @property
    def indices(self) -> Array:
        return np.arange(len(self.frequencies))

    @property
    def radii(self) -> Array:
        return np.hypot(*self.frequencies.T)

    @cached_property
    def areas(self) -> Array:
        """The area of k-space that each sample covers, in cells of the Cartesian grid."""
        return estimate_sample_areas(self.frequencies, self.shape)

    @cached_property
    def density(self) -> float:
        return 1 / float(np.quantile(self.areas, 0.5, weights=self.areas, method="inverted_cdf"))

    @cached_property
    def weights(self) -> Array:
        return np.minimum(self.areas * self.density, 1).reshape(self.out_shape)

    @property
    def coverage(self) -> float:
        return min(float(self.areas.sum()) / prod(self.shape), 1.0)

    def forward(self, images: Array) -> Array:
        return apply_nufft(images, self.frequencies).reshape(-1, *self.out_shape)

    def adjoint(self, kspace: Array) -> Array:
        return apply_adjoint_nufft(kspace.reshape(len(kspace), -1), self.frequencies, self.shape)

    @cached_property
    def apply_normal(self) -> ToeplitzNormal:
        return ToeplitzNormal(self.frequencies, self.weights.ravel(), self.shape)
