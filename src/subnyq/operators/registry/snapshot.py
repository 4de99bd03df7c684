"""Entries of the operators for video and spectral snapshots."""

from math import prod
from typing import Any

from subnyq._options import OptionSpec
from subnyq._validation import Array, check_integer
from subnyq.operators.base import Operator
from subnyq.operators.registry.entry import OperatorEntry

_DEFAULT_FRAME_COUNT = 8


def _read_cacti_masks(source: str) -> Array:
    from subnyq.io.snapshots import read_cacti_masks

    return read_cacti_masks(source)


def _read_cassi_mask(source: str) -> Array:
    from subnyq.io.snapshots import read_cassi_mask

    return read_cassi_mask(source)


def _sample_mask(shape: tuple[int, ...], seed: int) -> Array:
    """Return a mask with half of its pixels open."""
    from subnyq.operators.random_stream import RandomStream

    return RandomStream(seed).permutation(prod(shape)).reshape(shape) % 2 == 0


def _get_frame_count(mask: Any = None, frames_per_snapshot: int | None = None) -> int:
    if frames_per_snapshot is None:
        return _DEFAULT_FRAME_COUNT if mask is None else len(mask)
    if mask is not None and len(mask) != frames_per_snapshot:
        raise ValueError(
            f"frames_per_snapshot is {frames_per_snapshot}, but the masks have shape {mask.shape}"
        )
    return check_integer("frames_per_snapshot", frames_per_snapshot, minimum=1)


def _build_cacti(shape: tuple[int, ...], rate: None, *, seed: int, **settings: Any) -> Operator:
    """Return the operator for a video of one exposure, or of several with the same masks."""
    from subnyq.operators.cacti import CACTI
    from subnyq.operators.frame_sequence import FrameSequence

    if len(shape) != 3:
        raise ValueError(f"cacti measures a video of (frames, height, width), got shape {shape}")
    frame_count, masks = _get_frame_count(**settings), settings.get("mask")
    if masks is None:
        masks = _sample_mask((frame_count, *shape[1:]), seed)
    if masks.shape[1:] != shape[1:] or shape[0] % frame_count:
        raise ValueError(
            f"as (frames, height, width) the masks have shape {masks.shape}, but the video has "
            f"{shape}; it must have their size, and a multiple of their frames"
        )
    op = CACTI(masks)
    return op if shape == op.shape else FrameSequence([op] * (shape[0] // frame_count))


def _build_cassi(
    shape: tuple[int, ...], rate: None, *, seed: int, mask: Any = None, dispersion: int = 2
) -> Operator:
    from subnyq.io.snapshots import unshift_mask
    from subnyq.operators.cassi import CASSI

    if len(shape) != 3:
        raise ValueError(f"cassi measures a cube of (height, width, bands), got shape {shape}")
    aperture = _sample_mask(shape[:2], seed) if mask is None else unshift_mask(mask, dispersion)
    if aperture.shape not in (shape, shape[:2]):
        raise ValueError(f"the mask has shape {aperture.shape}, but the cube has {shape}")
    return CASSI(aperture, shape[2], dispersion=dispersion)


def _make_mask_option(read: Any) -> OptionSpec:
    return OptionSpec(
        "mask", str, "a file. Default: random.", metavar="MASK", is_path=True, read=read
    )


DISPERSION = OptionSpec(
    "dispersion", int, "shift between bands, in pixels. Default: 2.", metavar="N", minimum=1
)
_FRAMES_PER_SNAPSHOT = OptionSpec(
    "frames_per_snapshot", int, "frames in one exposure. Default: 8.", metavar="N", minimum=1
)

ENTRIES = (
    OperatorEntry(
        "subnyq.operators.cacti:CACTI",
        "masked frames of a video, summed in one exposure",
        name="cacti",
        options=(_make_mask_option(_read_cacti_masks), _FRAMES_PER_SNAPSHOT),
        build=_build_cacti,
        rate="fixed",
        is_grayscale=True,
        get_frame_count=_get_frame_count,
    ),
    OperatorEntry(
        "subnyq.operators.cassi:CASSI",
        "masked and shifted bands of a cube, summed in one exposure",
        name="cassi",
        options=(_make_mask_option(_read_cassi_mask), DISPERSION),
        build=_build_cassi,
        rate="fixed",
    ),
    OperatorEntry("subnyq.operators.frame_sequence:FrameSequence", "one operator for each frame"),
)
