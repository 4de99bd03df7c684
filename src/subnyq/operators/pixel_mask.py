"""Direct measurement of a subset of the pixels."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from subnyq._validation import Array, as_finite, check_shape
from subnyq.operators.base import OrthonormalOperator


class PixelMask(OrthonormalOperator):
    """A subset of the pixels: `y` is ``image[mask]``.

    Parameters
    ----------
    mask : array_like of shape (height, width) or (height, width, channels)
        The shape of the image. Nonzero where a value is measured.

    Examples
    --------
    >>> op = sq.PixelMask(np.eye(3))
    >>> op(np.arange(9).reshape(3, 3))
    array([0., 4., 8.])
    """

    def __init__(self, mask: ArrayLike) -> None:
        self.shape = check_shape(np.shape(mask))
        values = np.asarray(mask)
        if values.dtype != bool and np.unique(as_finite("mask", values)[values != 0]).size > 1:
            raise ValueError("mask must hold zero and one other value, such as 1 or 255")
        self.mask = values != 0
        self._indices = np.flatnonzero(self.mask)
        if not self._indices.size:
            raise ValueError("mask keeps no pixel")
        self.out_shape = self._indices.shape

    def get_arguments(self) -> dict[str, Any]:
        return {"mask": self.mask}

    def _forward(self, image: Array) -> Array:
        return image.take(self._indices)

    def _adjoint(self, y: Array) -> Array:
        image = np.zeros(self.mask.size, y.dtype)
        image[self._indices] = y
        return image.reshape(self.shape)

    def get_initial_guess(self, y: Array) -> Array:
        is_known = np.atleast_3d(self.mask).astype(y.dtype)
        return _interpolate_multiscale(np.atleast_3d(self._adjoint(y)), is_known).reshape(
            self.shape
        )


def _interpolate_multiscale(total: Array, weight: Array) -> Array:
    """Return `total / weight`, filled from a coarser scale where `weight` is zero."""
    from scipy import ndimage  # slow to import, and no other operator needs it

    height, width = total.shape[:2]
    is_known = weight > 0
    values = np.divide(total, weight, out=np.zeros_like(total), where=is_known)
    if is_known.all() or height == width == 1:
        return values

    def downsample(array: Array) -> Array:
        pairs = np.add.reduceat(array, np.arange(0, height, 2), axis=0)
        return np.add.reduceat(pairs, np.arange(0, width, 2), axis=1)

    image = (
        _interpolate_multiscale(downsample(total), downsample(weight))
        .repeat(2, 0)
        .repeat(2, 1)[:height, :width]
    )
    for _ in range(3):
        image = np.where(is_known, values, ndimage.uniform_filter(image, (3, 3, 1)))
    return image
