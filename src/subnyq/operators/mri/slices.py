"""One slice of a scan, and the operator that measured it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

import subnyq
from subnyq._validation import Array
from subnyq.operators.base import Operator
from subnyq.operators.mri.base import KspaceOperator
from subnyq.operators.mri.fft import average_frames
from subnyq.operators.mri.fourier import Fourier
from subnyq.operators.mri.noncartesian import NonCartesian


@dataclass(frozen=True, kw_only=True)
class Slice:
    """One problem: a 2-D image, or a series of them that is solved jointly.

    Attributes
    ----------
    kspace : ndarray of shape (frames, coils, height, width) or (frames, coils, samples)
    grid, image_shape : (height, width)
        The image is solved on `grid` and cropped to `image_shape`.
    trajectory : ndarray of shape (frames or 1, samples, 2), or None
    calibration : ndarray of shape (coils, height, width), or None
    maps : ndarray of shape (sets, coils, height, width), or None
    """

    kspace: Array
    grid: tuple[int, ...]
    image_shape: tuple[int, ...]
    trajectory: Array | None = None
    calibration: Array | None = None
    maps: Array | None = None

    def build_problem(
        self, noise_covariance: Array | None, *, real: bool
    ) -> tuple[Array, Operator]:
        """Return `y` and its operator. All frames share maps, which come from all their samples."""
        kspace, operators = self.kspace, []
        if not kspace.any() or (self.maps is not None and not self.maps.any()):
            kspace = np.zeros((len(kspace), *self.grid), kspace.dtype)  # the end of a volume
            operators = [Fourier(np.ones(self.grid), real=real)] * len(kspace)
        else:
            options: dict[str, Any] = {"real": real, "noise_covariance": noise_covariance}
            if self.maps is not None:
                has_folded = len(self.maps) > 1 and self.maps[1].any() and not real
                options |= {"coils": self.maps[0], "folded": self.maps[1] if has_folded else None}
            elif kspace.shape[1] == 1:
                kspace = kspace[:, 0]
            build = self._build_cartesian if self.trajectory is None else self._build_non_cartesian
            operators = build(kspace, options)
        if len(operators) == 1:
            return kspace[0], operators[0]
        return kspace, subnyq.FrameSequence(operators)

    def _build_cartesian(self, kspace: Array, options: dict[str, Any]) -> list[Any]:
        pooled = Fourier.from_kspace(
            average_frames(kspace, 0)[0],
            calibration=self.calibration,
            check_centering=False,
            **options,
        )
        if len(kspace) == 1:
            return [pooled]
        masks = kspace.reshape(len(kspace), -1, *self.grid).any(axis=1)
        if len(empty := np.flatnonzero(~masks.any(axis=(1, 2)))):
            raise ValueError(f"frame {empty[0]} of the time axis holds no samples")
        return [Fourier(mask, **_get_coil_options(pooled)) for mask in masks]

    def _build_non_cartesian(self, kspace: Array, options: dict[str, Any]) -> list[Any]:
        assert self.trajectory is not None
        if len(self.trajectory) == 1:
            pooled = NonCartesian.from_kspace(
                kspace.mean(axis=0), self.trajectory[0], self.grid, **options
            )
            return [pooled] * len(kspace)
        samples = np.moveaxis(kspace, 0, -2)
        pooled = NonCartesian.from_kspace(samples, self.trajectory, self.grid, **options)
        return [
            NonCartesian(frame, self.grid, **_get_coil_options(pooled)) for frame in self.trajectory
        ]


def _get_coil_options(op: KspaceOperator) -> dict[str, Any]:
    return {name: getattr(op, name) for name in ("coils", "real", "folded", "noise_covariance")}
