"""Entries of the MRI operators."""

from typing import Any

from subnyq._options import OptionSpec
from subnyq._validation import Array
from subnyq.operators.base import Operator
from subnyq.operators.registry.entry import OperatorEntry, broadcast_mask, read_mask_option


def _build_fourier(
    shape: tuple[int, ...], rate: float, *, seed: int, mask: Any = "radial", real: bool = False
) -> Operator:
    from subnyq.operators.mri.fourier import Fourier
    from subnyq.operators.mri.sampling_masks import make_mask

    if isinstance(mask, str):
        mask = make_mask(mask, shape, 1 / rate, seed=seed)
    return Fourier(broadcast_mask(mask, shape), real=real)


def _build_noncartesian(
    shape: tuple[int, ...],
    rate: float,
    *,
    seed: int,
    trajectory: Any = "radial",
    trajectory_unit: str | None = None,
    real: bool = False,
) -> Operator:
    from subnyq.operators.mri.noncartesian import NonCartesian
    from subnyq.operators.mri.trajectories import convert_trajectory, make_trajectory

    if isinstance(trajectory, str):
        trajectory = make_trajectory(trajectory, shape, 1 / rate)
    else:
        trajectory = convert_trajectory(trajectory, shape, trajectory_unit)[0]
    return NonCartesian(trajectory, shape, real=real)


def _read_trajectory_option(text: str) -> str | Array:
    from subnyq.io.arrays import ArraySource
    from subnyq.io.mri.auxiliary import read_trajectory
    from subnyq.operators.mri.trajectories import TRAJECTORY_KINDS

    return text if text in TRAJECTORY_KINDS else read_trajectory(ArraySource.parse(text))


TRAJECTORY_UNIT = OptionSpec(
    "trajectory_unit",
    str,
    "cycles or radians per pixel, or bart. Default: from the trajectory's range.",
    metavar="UNIT",
)
_TRAJECTORY = OptionSpec(
    "trajectory",
    str,
    "radial (default), spiral or a file.",
    metavar="TRAJECTORY",
    is_path=True,
    read=_read_trajectory_option,
)
_MASK = OptionSpec(
    "mask",
    str,
    "radial (default), cartesian, variable-density or a file.",
    metavar="MASK",
    is_path=True,
    read=read_mask_option,
)
_REAL = OptionSpec("real", bool, "the image has no phase.")

ENTRIES = (
    OperatorEntry(
        "subnyq.operators.mri.fourier:Fourier",
        "samples of k-space; a complex result is scored by its magnitude",
        name="fourier",
        options=(_MASK, _REAL),
        build=_build_fourier,
        rate_setting="mask",
        is_grayscale=True,
    ),
    OperatorEntry(
        "subnyq.operators.mri.noncartesian:NonCartesian",
        "samples of k-space off the grid; a complex result is scored by its magnitude",
        name="noncartesian",
        options=(_TRAJECTORY, TRAJECTORY_UNIT, _REAL),
        build=_build_noncartesian,
        rate_setting="trajectory",
        is_grayscale=True,
    ),
)
