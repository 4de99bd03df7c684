"""Entries of the operators for still images that belong to no particular instrument."""

from functools import partial
from math import prod
from pathlib import Path
from typing import Any

from subnyq._options import OptionSpec
from subnyq.operators.base import Operator
from subnyq.operators.registry.entry import OperatorEntry, broadcast_mask, read_mask_option
from subnyq.weights.shipped import BLOCKS


def resolve_weights_path(path: Path | None) -> str | None:
    """Return an absolute path, which is also valid on Dask workers."""
    if path is not None and not path.is_file():
        raise ValueError(f"{path}: no such file")
    return None if path is None else str(path.absolute())


def _build_pixel_mask(
    shape: tuple[int, ...], rate: float, *, seed: int, mask: Any = None
) -> Operator:
    from subnyq.operators.pixel_mask import PixelMask
    from subnyq.operators.random_stream import RandomStream

    if isinstance(mask, str):
        raise ValueError(f"the mask {mask!r} is for k-space, not for pixels")
    if mask is not None:
        return PixelMask(broadcast_mask(mask, shape))
    ranks = RandomStream(seed).permutation(prod(shape)).reshape(shape)
    return PixelMask(ranks < max(1, round(rate * ranks.size)))


def _build_learned_block(
    model: str, shape: tuple[int, ...], rate: float, *, seed: int, weights: Any = None
) -> Operator:
    from subnyq.operators.learned_block import LearnedBlock

    return LearnedBlock(shape, rate, model=model, weights=weights)


_BLOCK = OptionSpec("block", int, "block size in pixels. Default: 32.", metavar="N")
_MASK = OptionSpec("mask", str, "a file.", metavar="MASK", is_path=True, read=read_mask_option)
_WEIGHTS = OptionSpec(
    "weights", Path, "from `subnyq train`.", metavar="FILE", is_path=True, read=resolve_weights_path
)

ENTRIES = (
    OperatorEntry(
        "subnyq.operators.spectral:Spectral",
        "low DCT frequencies directly, and the next band scrambled",
        name="spectral",
    ),
    OperatorEntry(
        "subnyq.operators.block_gaussian:BlockGaussian",
        "orthonormal Gaussian rows on each block",
        name="gaussian",
        options=(_BLOCK,),
    ),
    OperatorEntry(
        "subnyq.operators.pixel_mask:PixelMask",
        "a subset of the pixels",
        name="pixels",
        options=(_MASK,),
        build=_build_pixel_mask,
        rate_setting="mask",
    ),
    *(
        OperatorEntry(
            "subnyq.operators.learned_block:LearnedBlock",
            "a network's learned matrix on each block",
            name=model,
            options=(_WEIGHTS,),
            build=partial(_build_learned_block, model),
        )
        for model in BLOCKS
    ),
)
