"""A registered operator with its settings, from which one is built for any shape and rate."""

import inspect
from annotationlib import Format
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np

from subnyq._validation import Array, check_choice, check_integer, check_number, check_rate
from subnyq.operators.base import Operator
from subnyq.operators.registry import OPERATORS
from subnyq.operators.registry.entry import OperatorEntry

_NOISE_STREAM = 1
_MAX_SMALL_SIZE = 2**20  # values in the image


class OperatorConfig:
    """The name of a registered operator, a seed, and values for its entry's options.

    A setting that is None takes the operator's default.
    """

    def __init__(self, name: str = "spectral", seed: int = 0, **settings: Any) -> None:
        check_choice("operator", name, OPERATORS)
        self.name, self.seed = name, check_integer("seed", seed)
        self.settings = {key: value for key, value in settings.items() if value is not None}
        for key in self.settings.keys() - self.entry.option_names:
            owners = [other for other, entry in OPERATORS.items() if key in entry.option_names]
            raise ValueError(
                f"{key} is a setting of {', '.join(owners) or 'no operator'}, not of {name}"
            )

    @property
    def entry(self) -> OperatorEntry:
        return OPERATORS[self.name]

    @property
    def frame_count(self) -> int | None:
        """Frames in one measurement, or None if the operator has no frame axis."""
        get_frame_count = self.entry.get_frame_count
        return None if get_frame_count is None else get_frame_count(**self.settings)

    def check_rate(self, rate: float | None) -> None:
        """Raise ValueError if `rate` is invalid, required but missing, or given but fixed."""
        setting = self.entry.rate_setting
        has_array = setting is not None and isinstance(self.settings.get(setting), np.ndarray)
        if has_array or self.entry.rate == "fixed":
            if rate is not None:
                cause = f"the {setting}'s file" if has_array else self.name
                raise ValueError(f"{cause} fixes the rate; leave the rate out")
        elif rate is not None:
            check_rate(rate)
        elif self.entry.rate == "required":
            raise ValueError(f"{self.name} needs a rate, such as 0.1 for 10% of the pixels")

    def build_operator(self, shape: tuple[int, ...], rate: float | None) -> Operator:
        """Return the operator. Recent ones are cached, so images of one size share their setup."""
        self.check_rate(rate)
        return (_build_small if prod(shape) <= _MAX_SMALL_SIZE else _build_large)(self, shape, rate)

    def prepare_image(self, image: Array) -> Array:
        """Convert `image` to grayscale if the operator requires it."""
        from subnyq.io.images import to_grayscale

        return to_grayscale(image) if self.entry.is_grayscale else image

    def measure(self, image: Array, op: Operator, noise: float = 0.0, *, draw: int = 0) -> Array:
        """Return `op(image)` plus Gaussian noise of standard deviation `noise`.

        The result is in single precision unless `image` needs more. `draw` selects one of the
        seed's independent noise realisations.
        """
        y = op(image.astype(np.result_type(image.dtype, np.float32), copy=False))
        if not check_number("noise", noise):
            return y
        rng = np.random.default_rng([self.seed, _NOISE_STREAM, draw])
        components = np.ascontiguousarray(y).view(y.real.dtype)
        components += noise * rng.standard_normal(components.shape, components.dtype)
        return op.check_measurements(components.view(y.dtype))


def _build_operator(config: OperatorConfig, shape: tuple[int, ...], rate: Any) -> Operator:
    build = config.entry.build or config.entry.load_class()
    has_seed = "seed" in inspect.signature(build, annotation_format=Format.FORWARDREF).parameters
    return build(shape, rate, **({"seed": config.seed} if has_seed else {}), **config.settings)


_build_small = lru_cache(maxsize=8)(_build_operator)
_build_large = lru_cache(maxsize=1)(_build_operator)
