"""Video and spectral snapshots."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

import subnyq
from subnyq._options import OptionSpec
from subnyq._runtime.tasks import ProgressCallback
from subnyq.cli.inputs import base
from subnyq.cli.inputs.base import JOINT, OPERATOR, Mode, Settings, Work
from subnyq.io.arrays import BINARY_SUFFIXES, ArraySource
from subnyq.io.filesystem import FileError
from subnyq.io.images import IMAGE_SUFFIXES
from subnyq.io.snapshots import (
    has_mask_variable,
    read_cacti_masks,
    read_cassi_mask,
    read_snapshots,
    unshift_mask,
)
from subnyq.io.writers import OutputSpec
from subnyq.operators import Operator
from subnyq.operators.registry.snapshot import DISPERSION

if TYPE_CHECKING:
    from subnyq.reconstruction import Result


class _SnapshotInput(ABC):
    """Files of one snapshot or several. Without `mask`, each file must also hold its mask."""

    suffixes: tuple[str, ...] = (*BINARY_SUFFIXES, *IMAGE_SUFFIXES)

    def __init__(
        self, settings: Settings, *, operator: str, mask: str | None = None, joint: bool = False
    ) -> None:
        self._settings, self._mask, self._is_joint = settings, mask, joint

    @abstractmethod
    def build_operator(self, mask_source: ArraySource, shape: tuple[int, ...]) -> Operator:
        """Return the operator for snapshots of `shape`, or raise ValueError with both shapes."""

    def read(self, source: ArraySource) -> Work:
        from subnyq.calibration.capture import calibrate

        snapshots = read_snapshots(source)
        mask_source = source.file if self._mask is None else self._mask
        if self._mask is None and not has_mask_variable(source.file):
            raise FileError(f"{source}: holds no variable named mask; give --mask FILE[:VARIABLE]")
        op = self.build_operator(ArraySource.parse(mask_source), snapshots.shape[1:])
        if self._mask is not None and op.has_frame_axis and has_mask_variable(source.file):
            # A snapshot does not show its number of frames, but the masks stored with it do.
            stored = self.build_operator(ArraySource(source.file), op.out_shape)
            if stored.shape != op.shape:
                raise FileError(
                    f"{source}: its own masks have shape {stored.shape}, but those in "
                    f"{self._mask} have {op.shape}, as (frames, height, width)"
                )
        frame_count = len(snapshots) * (op.shape[0] if op.has_frame_axis else 1)
        is_stack = op.has_frame_axis or frame_count > 1
        spec = OutputSpec(op.shape[op.has_frame_axis :], None, frame_count if is_stack else None)
        # One noise level for all snapshots, so that the video does not flicker.
        calibrations = calibrate(snapshots, op, noise=self._settings.get("noise"))
        if self._is_joint and len(snapshots) > 1:
            noise = float(np.median([calibration.noise for calibration in calibrations]))
            settings = self._settings | {"noise": noise, "calibrate": False}
            y = np.stack([calibration.y for calibration in calibrations])
            operators = [calibration.operator or op for calibration in calibrations]
            return spec, (subnyq.FrameSequence(operators), settings), [y]
        return spec, (op, self._settings), calibrations

    @staticmethod
    def solve(common: Any, item: Any, report: ProgressCallback) -> Result:
        op, settings = common
        return base.reconstruct_item(item, op, settings, report)


class CACTIInput(_SnapshotInput):
    def build_operator(self, mask_source: ArraySource, shape: tuple[int, ...]) -> Operator:
        masks = read_cacti_masks(mask_source)
        if masks.shape[1:] != shape and masks.shape[:2] == shape:  # NumPy files of either order
            masks = np.moveaxis(masks, -1, 0)
        if masks.shape[1:] != shape:
            raise ValueError(
                f"a snapshot has shape {shape}, but the masks in {mask_source} have {masks.shape} "
                "as (frames, height, width)"
            )
        return subnyq.CACTI(masks)


class CASSIInput(_SnapshotInput):
    def __init__(
        self, settings: Settings, *, bands: int | None = None, dispersion: int = 2, **options: Any
    ) -> None:
        super().__init__(settings, **options)
        self._band_count, self._dispersion = bands, dispersion

    def build_operator(self, mask_source: ArraySource, shape: tuple[int, ...]) -> Operator:
        mask = unshift_mask(read_cassi_mask(mask_source), self._dispersion)
        height, width = mask.shape[:2]
        band_count = self._band_count or max(2, (shape[1] - width) // self._dispersion + 1)
        if mask.ndim == 3 and self._band_count is None:
            band_count = mask.shape[2]
        expected = height, width + self._dispersion * (band_count - 1)
        if shape != expected:
            raise ValueError(
                f"a snapshot has shape {shape}, but the mask in {mask_source} has {mask.shape}, "
                f"which with --bands {band_count} and --dispersion {self._dispersion} "
                f"gives {expected}"
            )
        return subnyq.CASSI(mask, band_count, dispersion=self._dispersion)


_MASK = OptionSpec("mask", str, "cacti, cassi: the mask. Default: the file's own.", is_path=True)
_BANDS = OptionSpec(
    "bands", int, "cassi: number of bands. Default: from the widths.", metavar="N", minimum=1
)
_DISPERSION = replace(DISPERSION, help=f"cassi: {DISPERSION.help}")

MODES = (
    Mode(CACTIInput, OPERATOR, (_MASK, JOINT), value="cacti"),
    Mode(CASSIInput, OPERATOR, (_MASK, _BANDS, _DISPERSION, JOINT), value="cassi"),
)
