"""An operator restricted to a subset of its measurements."""

import numpy as np
from numpy.typing import ArrayLike

from subnyq._validation import Array
from subnyq.operators.base import DataStep, Operator, OrthonormalOperator
from subnyq.operators.cgls import CGLSStep

_INHERITED_ATTRIBUTES = (
    "shape",
    "out_shape",
    "complex_image",
    "complex_data",
    "channelwise",
    "has_frame_axis",
    "is_spectral",
    "min_damping",
)


class Subset(Operator):
    """`parent` with zero rows at the flat indices `excluded` of `y`."""

    def __init__(self, parent: Operator, excluded: ArrayLike) -> None:
        self.parent, self.excluded = parent, np.asarray(excluded, np.intp)
        for name in _INHERITED_ATTRIBUTES:
            setattr(self, name, getattr(parent, name))
        self._is_included = np.zeros(self.out_shape, bool)
        self._is_included.flat[parent.get_measurement_indices()] = True
        self._is_included.flat[self.excluded] = False

    @property
    def count(self) -> int:
        return int(np.count_nonzero(self._is_included))

    @property
    def effective_rate(self) -> float:
        return self.parent.effective_rate * self.count / self.parent.count

    def get_measurement_indices(self) -> Array:
        return np.flatnonzero(self._is_included)

    def check_measurements(self, y: ArrayLike) -> Array:
        return self.parent.check_measurements(y) * self._is_included

    def _forward(self, image: Array) -> Array:
        return self.parent._forward(image) * self._is_included

    def _adjoint(self, y: Array) -> Array:
        return self.parent._adjoint(y * self._is_included)

    def data_step(self, y: Array) -> DataStep:
        step = CGLSStep(self._forward, self._adjoint, y * self._is_included)
        return lambda image, damping: step(image, max(damping, self.min_damping))


class OrthonormalSubset(Subset, OrthonormalOperator):
    """A subset of orthonormal rows is orthonormal, so the data step stays exact."""

    data_step = OrthonormalOperator.data_step
