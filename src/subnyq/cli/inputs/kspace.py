"""k-space: Cartesian or not, with coils, slices and frames."""

from dataclasses import replace
from math import prod
from typing import TYPE_CHECKING, Any

from subnyq._options import OptionSpec
from subnyq._runtime.tasks import ProgressCallback
from subnyq._validation import check_number
from subnyq.cli.inputs import base
from subnyq.cli.inputs.base import Mode, Settings, Work
from subnyq.cli.options import parse_shape
from subnyq.io.arrays import BINARY_SUFFIXES, ArraySource
from subnyq.io.writers import OutputSpec
from subnyq.operators.registry.mri import TRAJECTORY_UNIT

if TYPE_CHECKING:
    from subnyq.reconstruction import Result


class KspaceInput:
    """Each slice is one item, and the frames of a slice are solved jointly."""

    suffixes: tuple[str, ...] = (*BINARY_SUFFIXES, ".mrd")

    def __init__(
        self,
        settings: Settings,
        *,
        kspace: bool,
        real: bool = False,
        shape: str | None = None,
        voxel_size: str | None = None,
        no_recenter: bool = False,
        **options: Any,
    ) -> None:
        from subnyq.io.mri.options import ScanOptions

        self._settings, self._real = settings, real
        self._options = ScanOptions(
            shape=None if shape is None else parse_shape(shape),
            voxel_size=None if voxel_size is None else _parse_voxel_size(voxel_size),
            recenter=not no_recenter,
            **options,
        )

    def read(self, source: ArraySource) -> Work:
        from subnyq.io.mri.reader import read_scan
        from subnyq.io.mri.scan import split_scan

        scan = read_scan(source, self._options)
        layout, slices = split_scan(scan)
        covariance, settings = scan.noise_covariance, self._settings
        # Several coils show their own noise level, whatever the noise scan's bandwidth and gain.
        if self._options.noise_scan and covariance is not None and covariance.size == 1:
            settings = {"noise": float(abs(covariance.item()) / 2) ** 0.5, **settings}
        frame_count = prod(layout.shape[:-2]) if len(layout.shape) > 2 else None
        spec = OutputSpec(layout.shape[-2:], None, frame_count, not self._real, layout)
        return spec, (covariance, self._real, settings), slices

    @staticmethod
    def solve(common: Any, item: Any, report: ProgressCallback) -> Result:
        from subnyq.operators.mri.fft import crop_center

        covariance, real, settings = common
        y, op = item.build_problem(covariance, real=real)
        result = base.reconstruct_item(y, op, settings, report)
        return replace(result, image=crop_center(result.image, item.image_shape))


def _parse_voxel_size(text: str) -> tuple[float, ...]:
    try:
        x, y, z = map(float, text.lower().replace("x", ",").split(","))
    except ValueError:
        raise ValueError(f"--voxel-size must be X,Y,Z in mm, such as 1,1,5, got {text!r}") from None
    return tuple(check_number("--voxel-size", size, positive=True) for size in (x, y, z))


def _make_file_option(name: str, description: str) -> OptionSpec:
    return OptionSpec(name, str, f"k-space: {description}", metavar="FILE", is_path=True)


_OPTIONS = (
    OptionSpec("coil_axis", int, "k-space: the axis of coils, from 0.", metavar="N"),
    OptionSpec("slice_axis", int, "k-space: the axis of slices, from 0.", metavar="N"),
    OptionSpec("time_axis", int, "k-space: the axis of frames to solve jointly.", metavar="N"),
    _make_file_option("mask", "the samples to use. Default: all but zeros."),
    _make_file_option("maps", "coil maps. Default: estimated from the data."),
    _make_file_option("noise_scan", "noise samples or their covariance. Default: estimated."),
    _make_file_option("trajectory", "the frequency of each sample, if it is not Cartesian."),
    TRAJECTORY_UNIT,
    OptionSpec("shape", str, "With --trajectory, the default is from the data.", metavar="HxW"),
    OptionSpec("voxel_size", str, "k-space: in mm, for NIfTI output.", metavar="X,Y,Z"),
    OptionSpec("real", bool, "k-space: the image has no phase."),
    OptionSpec("no_recenter", bool, "k-space: take it and its image as centred, without checks."),
)

MODES = (Mode(KspaceInput, OptionSpec("kspace", bool, "The files hold MRI k-space."), _OPTIONS),)
