"""The type of the operator registry's entries, and helpers for their builders."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from pkgutil import resolve_name
from typing import Any, Literal

import numpy as np

from subnyq._options import OptionSpec
from subnyq._validation import Array
from subnyq.operators.base import Operator


@dataclass(frozen=True)
class OperatorEntry:
    """An operator class and how the command builds it.

    Attributes
    ----------
    target : str
        "module:Class", imported on first use. Measurement files store the class name.
    description : str
        What it measures, as a phrase for reports.
    name : str or None
        The value of `--operator`; None if the class is only stored in files.
    options : tuple of OptionSpec
        Its settings. Those that the user gave are passed to the builder as keywords.
    build : callable or None
        ``build(shape, rate, seed=seed, **settings)`` returns the operator. The default calls
        ``Class(shape, rate, **settings)``, adding `seed` if the constructor has that parameter.
    rate : {"required", "optional", "fixed"}
        Whether a rate must be given, may be given, or follows from the image's shape.
    rate_setting : str or None
        A setting that fixes the rate if its value is an array.
    is_grayscale : bool
        Whether colour images are converted to grayscale before they are measured.
    get_frame_count : callable or None
        For an operator with a frame axis, ``get_frame_count(**settings)`` returns the number of
        frames in one measurement.
    """

    target: str
    description: str
    _: KW_ONLY
    name: str | None = None
    options: tuple[OptionSpec, ...] = ()
    build: Callable[..., Operator] | None = None
    rate: Literal["required", "optional", "fixed"] = "required"
    rate_setting: str | None = None
    is_grayscale: bool = False
    get_frame_count: Callable[..., int] | None = None

    @property
    def class_name(self) -> str:
        return self.target.partition(":")[2]

    @property
    def option_names(self) -> list[str]:
        return [option.name for option in self.options]

    def load_class(self) -> Any:
        return resolve_name(self.target)


def read_mask_option(text: str) -> str | Array:
    """Return the name of a kind of k-space mask unchanged, or read the mask from a file."""
    from subnyq.io.arrays import ArraySource, read_dense
    from subnyq.operators.mri.sampling_masks import MASKS

    if text in MASKS:
        return text
    if not ArraySource.parse(text).file.exists():
        raise ValueError(f"the mask {text!r} is no file, nor one of {', '.join(MASKS)}")
    return read_dense(text)


def broadcast_mask(mask: Array, shape: tuple[int, ...]) -> Array:
    """Repeat a (height, width) mask over the channels of `shape`."""
    if mask.shape not in (shape, shape[:2]):
        raise ValueError(f"the mask has shape {mask.shape}, but the image has {shape}")
    return np.broadcast_to(np.atleast_3d(mask) if len(shape) == 3 else mask, shape)
