"""Validation of arguments, shared by all public entry points."""

import numbers
from collections.abc import Collection, Sequence
from math import isfinite, prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

type Array = NDArray[Any]

MAX_PIXELS = 2**26
MAX_VALUES = 2**28
MAX_CHANNELS = 256


def check_shape(shape: Sequence[int]) -> tuple[int, ...]:
    """Return an image shape as a tuple of int; raise ValueError if it exceeds the limits."""
    if np.ndim(shape) != 1 or len(shape) not in (2, 3):
        raise ValueError(f"shape must be (height, width) or (height, width, channels), got {shape}")
    sizes = tuple(check_integer("each size in shape", size, minimum=1) for size in shape)
    if prod(sizes[:2]) > MAX_PIXELS or prod(sizes) > MAX_VALUES or prod(sizes[2:]) > MAX_CHANNELS:
        raise ValueError(
            f"shape {sizes} is too large: the limits are {MAX_PIXELS:,} pixels, "
            f"{MAX_CHANNELS} channels (the last axis) and {MAX_VALUES:,} values in all"
        )
    return sizes


def check_integer(name: str, value: Any, *, minimum: int = 0, maximum: int | None = None) -> int:
    is_integer = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not is_integer or value < minimum or (maximum is not None and value > maximum):
        bounds = f"of at least {minimum}" if maximum is None else f"from {minimum} to {maximum}"
        raise ValueError(f"{name} must be an integer {bounds}, got {value!r}")
    return int(value)


def check_number(
    name: str, value: Any, *, positive: bool = False, maximum: float | None = None
) -> float:
    """Return `value` as a float that is finite and non-negative, and nonzero if `positive`."""
    is_real = isinstance(value, numbers.Real) and isfinite(value)
    if not is_real or value < 0 or (positive and value == 0):
        minimum = "above 0" if positive else "of at least 0"
        raise ValueError(f"{name} must be a finite number {minimum}, got {value!r}")
    if maximum is not None and value > maximum:
        raise ValueError(f"{name} must be at most {maximum}, got {value!r}")
    return float(value)


def check_rate(rate: Any) -> float:
    if not isinstance(rate, numbers.Real) or not 0 < float(rate) <= 1:
        raise ValueError(f"rate must be above 0 and at most 1 (0.1 means 10%), got {rate!r}")
    return float(rate)


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"unknown {name} {value!r}; choose from {', '.join(choices)}")


def as_floating(name: str, values: ArrayLike) -> Array:
    """Convert to real or complex floats in native byte order, preserving single precision."""
    array = np.asarray(values)
    if array.dtype.kind not in "biufc":
        raise ValueError(f"{name} must hold numbers, got {array.dtype}")
    if array.dtype.kind == "c":
        return array.astype(np.complex64 if array.itemsize <= 8 else np.complex128, copy=False)
    is_single = array.dtype.kind == "f" and array.itemsize <= 4
    return array.astype(np.float32 if is_single else np.float64, copy=False)


def as_finite(name: str, values: ArrayLike) -> Array:
    """Like `as_floating`, but raise ValueError for NaN or infinity."""
    array = as_floating(name, values)
    finite = np.isfinite(array)
    if not finite.all():
        first_index = tuple(int(i) for i in np.unravel_index(np.argmin(finite), array.shape))
        count = array.size - np.count_nonzero(finite)
        raise ValueError(
            f"{name} holds NaN or infinite values: {count}, the first at {first_index}"
        )
    return array
