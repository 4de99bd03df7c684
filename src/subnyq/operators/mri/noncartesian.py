"""Non-Cartesian MRI: samples of k-space along radial, spiral or any other trajectories."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from subnyq._runtime.threads import limit_blas_threads
from subnyq._validation import Array, as_finite
from subnyq.operators.mri.base import KspaceOperator
from subnyq.operators.mri.coil_noise import resolve_noise_covariance
from subnyq.operators.mri.nlinv import estimate_maps
from subnyq.operators.mri.sampling import TrajectorySampling
from subnyq.operators.mri.trajectories import MAX_FREQUENCY, check_image_shape, to_frequency_pairs


class NonCartesian(KspaceOperator):
    """k-space off the grid. It needs the `mri` extra.

    A sample at frequency `k` is `sum(map * image * exp(-2j * pi * k . r)) / sqrt(height * width)`,
    where `r` is a pixel's index minus `(height // 2, width // 2)`. On the grid, this equals
    `Fourier`. `y` has shape `trajectory.shape[:-1]`, after a coil axis if there are `coils`.

    Parameters
    ----------
    trajectory : array_like of shape (..., 2)
        In cycles per pixel, from -0.5 to 0.5, with the row frequency first. Complex values of
        shape (...) have the row frequency in their real part.
    shape : (height, width)
    coils, real, folded, noise_covariance
        As for `Fourier`.

    Examples
    --------
    >>> op = sq.NonCartesian(sq.make_trajectory("radial", (64, 64), acceleration=4), (64, 64))
    >>> op(np.ones((64, 64))).shape
    (25, 128)
    """

    def __init__(
        self,
        trajectory: ArrayLike,
        shape: Sequence[int],
        *,
        coils: ArrayLike | None = None,
        real: bool = False,
        folded: ArrayLike | None = None,
        noise_covariance: ArrayLike | None = None,
    ) -> None:
        self.trajectory = _check_trajectory(trajectory)
        sampling = TrajectorySampling(self.trajectory, check_image_shape(shape))
        super().__init__(sampling, coils, real, folded, noise_covariance)

    @classmethod
    def from_kspace(
        cls,
        y: ArrayLike,
        trajectory: ArrayLike,
        shape: Sequence[int],
        *,
        real: bool = False,
        coils: ArrayLike | None = None,
        folded: ArrayLike | None = None,
        noise_covariance: ArrayLike | None = None,
    ) -> Self:
        """Return the operator that measured `y`, with its coil maps and noise covariance.

        Estimated maps have a root sum of squares of 1, and need no fully sampled centre.

        Parameters
        ----------
        y : array_like of shape (coils, ...), or (...) for one coil
        trajectory, shape, real, coils, folded
            As for the constructor. By default the maps are estimated by NLINV.
        noise_covariance : array_like of shape (coils, coils), optional
            For example `np.cov(noise_scan)`. By default it is estimated from `y`.

        Examples
        --------
        >>> trajectory = sq.make_trajectory("spiral", (32, 32), acceleration=2)
        >>> coils = np.stack(np.mgrid[1:2:32j, 1:2:32j])
        >>> y = sq.NonCartesian(trajectory, (32, 32), coils=coils)(np.ones((32, 32)))
        >>> sq.NonCartesian.from_kspace(y, trajectory, (32, 32)).coils.shape
        (2, 32, 32)
        """
        kspace, pairs = as_finite("k-space", y), _check_trajectory(trajectory)
        sizes, sample_shape = check_image_shape(shape), pairs.shape[:-1]
        if sample_shape not in (kspace.shape, kspace.shape[1:]):
            raise ValueError(
                f"k-space has shape {kspace.shape}, but the trajectory needs {sample_shape}, "
                "with the coil axis first if there is one"
            )
        frequencies = pairs.reshape(-1, 2)
        samples, covariance = kspace.reshape(-1, len(frequencies)), None
        if len(samples) > 1:
            with limit_blas_threads():
                radii = np.hypot(*frequencies.T)
                covariance = resolve_noise_covariance(noise_covariance, samples, radii)
                if coils is None:
                    coils = estimate_maps(samples, frequencies, sizes, covariance)
        elif coils is None and kspace.shape != sample_shape:
            coils = np.ones((1, *sizes), np.complex64)
        return cls(pairs, sizes, coils=coils, real=real, folded=folded, noise_covariance=covariance)


def _check_trajectory(trajectory: ArrayLike) -> Array:
    pairs = to_frequency_pairs(trajectory)
    if (extent := np.abs(pairs).max()) > MAX_FREQUENCY:
        raise ValueError(
            f"trajectory reaches {extent:.4g}, expected cycles per pixel from -0.5 to 0.5; divide "
            "radians per pixel by 2 pi, and BART's cycles per field of view by the image's shape"
        )
    return pairs
