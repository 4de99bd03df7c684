"""Coded-exposure video."""

import numpy as np
from numpy.typing import ArrayLike

from subnyq._validation import Array
from subnyq.operators.diagonal_gram import (
    DiagonalGramOperator,
    check_transmittance,
    divide_smoothed,
)


class CACTI(DiagonalGramOperator):
    """A camera that sums several frames in one exposure, each through its own mask.

    ``y = (masks * video).sum(axis=0)``. The data step is exact, and linear in the video's size.

    Parameters
    ----------
    masks : array_like of shape (frames, height, width)
        Transmittance of each pixel in each frame: binary or grey, in any units. A pixel that is
        zero in every frame is dead, and its entry of `y` is ignored.

    Attributes
    ----------
    shape : (frames, height, width)
    out_shape : (height, width)

    References
    ----------
    Llull et al., "Coded aperture compressive temporal imaging", Optics Express 21(9), 2013.

    Examples
    --------
    >>> masks = np.random.default_rng(0).random((8, 32, 32)) < 0.5
    >>> sq.CACTI(masks)(np.ones((8, 32, 32))).shape
    (32, 32)
    """

    has_frame_axis = True

    def __init__(self, masks: ArrayLike) -> None:
        if np.ndim(masks) != 3:
            raise ValueError(f"masks must be (frames, height, width), got shape {np.shape(masks)}")
        self.masks = check_transmittance("masks", masks)
        self.shape, self.out_shape = self.masks.shape, self.masks.shape[1:]
        self.row_power = self._forward(self.masks)

    def _forward(self, image: Array) -> Array:
        return np.einsum("fhw,fhw->hw", self.masks, image)

    def _add_adjoint(self, y: Array, image: Array) -> None:
        for frame, mask in zip(image, self.masks, strict=True):
            frame += mask * y

    def _get_sensor_weights(self) -> Array:
        return self.masks

    def _with_sensor_weights(self, weights: Array) -> CACTI:
        return CACTI(weights)

    def get_initial_guess(self, y: Array) -> Array:
        mean_frame = divide_smoothed(y, self.masks.sum(axis=0)).astype(np.float32)
        return np.tile(mean_frame, (len(self.masks), 1, 1))
