"""A video that is measured one frame at a time and reconstructed jointly."""

from collections.abc import Iterable
from math import prod
from statistics import fmean, median

import numpy as np
from numpy.typing import ArrayLike

from subnyq._validation import Array
from subnyq.operators.base import DataStep, Operator
from subnyq.operators.latent import LatentModel, get_latent_model

_SHARED_ATTRIBUTES = ("complex_image", "complex_data", "channelwise", "is_spectral")


class FrameSequence(Operator):
    """One operator for each frame of a video, so that the frames are solved together.

    ``y[k] = operators[k](video[k])``. The data step is that of each frame's operator. Joint
    reconstruction gains most where the frames are measured with different patterns.

    Parameters
    ----------
    operators : iterable of Operator
        They have equal `shape` and `out_shape`. One object may be repeated. If each measures
        several frames, as `CACTI` does, the video is their frames in order.

    Attributes
    ----------
    shape, out_shape : tuple of int
        Those of a frame's operator, preceded by the number of frames or operators.

    Examples
    --------
    >>> op = sq.FrameSequence(sq.BlockGaussian((32, 32), 0.1, seed=k) for k in range(6))
    >>> op.shape
    (6, 32, 32)
    """

    has_frame_axis = True

    def __init__(self, operators: Iterable[Operator]) -> None:
        if not isinstance(operators, Iterable):
            raise ValueError(f"operators must list one operator for each frame, got {operators!r}")
        self.operators = list(operators)
        if not self.operators:
            raise ValueError("operators is empty; it must list one operator for each frame")
        first = self.operators[0]
        for index, op in enumerate(self.operators):
            if not isinstance(op, Operator):
                raise ValueError(f"operators[{index}] must be an operator of subnyq, got {op!r}")
            for name in ("shape", "out_shape", "has_frame_axis", *_SHARED_ATTRIBUTES):
                if getattr(op, name) != getattr(first, name):
                    raise ValueError(
                        f"operators[{index}] has {name} {getattr(op, name)}, "
                        f"but operators[0] has {getattr(first, name)}"
                    )
        for name in _SHARED_ATTRIBUTES:
            setattr(self, name, getattr(first, name))
        frame_count = len(self.operators) * (first.shape[0] if first.has_frame_axis else 1)
        self.shape = (frame_count, *first.shape[first.has_frame_axis :])
        self._split_shape = (len(self.operators), *first.shape)
        self.out_shape = (len(self.operators), *first.out_shape)
        self.min_damping = min(op.min_damping for op in self.operators)

    def _pair_with_frames(self, frames: Iterable[Array]) -> Iterable[tuple[Operator, Array]]:
        return zip(self.operators, frames, strict=True)

    def _forward(self, image: Array) -> Array:
        frames = self._pair_with_frames(image.reshape(self._split_shape))
        return np.stack([op._forward(frame) for op, frame in frames])

    def _adjoint(self, y: Array) -> Array:
        frames = [op._adjoint(frame) for op, frame in self._pair_with_frames(y)]
        return np.stack(frames).reshape(self.shape)

    def data_step(self, y: Array) -> DataStep:
        frame_steps = [op.data_step(frame) for op, frame in self._pair_with_frames(y)]

        def step(image: Array, damping: float) -> Array:
            frames = image.reshape(self._split_shape)
            for frame, frame_step in zip(frames, frame_steps, strict=True):
                frame[...] = frame_step(frame, damping)
            return frames.reshape(self.shape)

        return step

    @property
    def count(self) -> int:
        return sum(op.count for op in self.operators)

    @property
    def effective_rate(self) -> float:
        return fmean(op.effective_rate for op in self.operators)

    @property
    def latent_model(self) -> LatentModel | None:
        """The frames' latent models, if all of them have one."""
        models = [get_latent_model(op) for op in self.operators]
        if any(model.operator is op for model, op in zip(models, self.operators, strict=True)):
            return None

        def to_image(latent: Array) -> Array:
            return np.stack([model.to_image(x) for model, x in zip(models, latent, strict=True)])

        return LatentModel(FrameSequence(model.operator for model in models), to_image)

    def check_measurements(self, y: ArrayLike) -> Array:
        frames = self._pair_with_frames(super().check_measurements(y))
        return np.stack([op.check_measurements(frame) for op, frame in frames])

    def get_measurement_indices(self) -> Array:
        size = prod(self.out_shape[1:])
        indices = [op.get_measurement_indices() + k * size for k, op in enumerate(self.operators)]
        return np.concatenate(indices)

    def exclude_measurements(self, indices: ArrayLike) -> Operator:
        is_excluded = np.zeros(self.out_shape, bool)
        is_excluded.flat[np.asarray(indices, np.intp)] = True
        frames = self._pair_with_frames(is_excluded)
        return FrameSequence(op.exclude_measurements(np.flatnonzero(mask)) for op, mask in frames)

    def get_initial_guess(self, y: Array) -> Array:
        frames = [op.get_initial_guess(frame) for op, frame in self._pair_with_frames(y)]
        return np.stack(frames).reshape(self.shape)

    def estimate_noise(self, y: Array) -> float | None:
        estimates = [op.estimate_noise(frame) for op, frame in self._pair_with_frames(y)]
        levels = [level for level in estimates if level is not None]
        return median(levels) if levels else None
