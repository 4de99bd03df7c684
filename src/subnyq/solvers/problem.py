"""Measurements in the solvers' normalized units, and the conversion back to the user's."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from subnyq._validation import Array
from subnyq.calibration.projection import Projection
from subnyq.calibration.smooth_fit import estimate_gain
from subnyq.operators.base import DataStep, Operator
from subnyq.operators.latent import get_latent_model
from subnyq.priors.base import Conditions, to_real_channels
from subnyq.solvers.linear_estimate import compute_linear_estimate

# A prior retains more of the noise at higher rates, and with fewer rounds. The noise level is
# multiplied by intercept + slope * rate, which makes the true level the best one to state.
_NOISE_WEIGHTS = {"fast": (0.9, 0.85), "balanced": (0.85, 0.65), "best": (0.85, 0.65)}
# A linear estimate with more values is evicted while the solver iterates.
_MAX_CACHED_VALUES = 2**24


@dataclass(frozen=True)
class Step:
    """The progress of a reconstruction, as `on_step` receives it.

    Attributes
    ----------
    done, total : int
        The numbers of completed and of planned rounds.
    image : ndarray of shape op.shape
        The current estimate, in the user's units. It is computed only on access.
    """

    done: int
    total: int
    _make_image: Callable[[], Array] = field(repr=False)

    @cached_property
    def image(self) -> Array:
        return self._make_image()


@dataclass(frozen=True)
class Solution:
    """What a solver returns, in normalized units."""

    image: Array
    settings: dict[str, Any] = field(default_factory=dict)
    residuals: list[float] = field(default_factory=list)


class Problem:
    """One reconstruction, in normalized units, single precision and one channel layout.

    The user's image is ``offset + scale * x``, such that the linear estimate of x has a mean near 0
    and a range of 1. Solvers hold x as float32 of shape (height, width, channels). A complex
    channel is two real ones, and a video's frames are stacked along the rows.

    Parameters
    ----------
    y : ndarray of shape op.out_shape
        Validated measurements, in the user's units.
    op : Operator
        The measurement operator.
    effort : {"fast", "balanced", "best"}
        The trade-off between time and quality.
    noise : float
        Standard deviation of the noise, in the units of `y`.
    bounds : (float, float), optional
        The lowest and highest pixel value, in the user's units.
    on_step : callable, optional
        Receives a `Step` after each round.
    projection : Projection, optional
        Directions of `y` that the data step leaves free.

    Attributes
    ----------
    y : ndarray of shape op.out_shape
        The measurements of x.
    noise : float
        Standard deviation of their noise.
    """

    def __init__(
        self,
        y: Array,
        op: Operator,
        *,
        effort: str = "balanced",
        noise: float = 0.0,
        bounds: tuple[float, float] | None = None,
        on_step: Callable[[Step], object] | None = None,
        projection: Projection | None = None,
    ) -> None:
        op, self._to_image = get_latent_model(op)
        self.op, self.effort, self._on_step, self._user_bounds = op, effort, on_step, bounds
        self._projection = projection
        precision = y.real.dtype
        self._dtype = np.result_type(precision, np.complex64) if op.complex_image else precision
        self.y, self.offset, unit = _normalize_measurements(y, op)
        self.is_constant, self.noise = not self.y.any(), noise / unit
        estimate = self.initial_estimate
        extent = np.abs(estimate.view(np.complex64)).max() if op.complex_image else np.ptp(estimate)
        extent = float(extent) or 1.0
        estimate /= extent
        self.y, self.noise, self.scale = self.y / extent, self.noise / extent, unit * extent
        self._solver_shape = estimate.shape
        self._step = self.make_data_step()
        intercept, slope = _NOISE_WEIGHTS[effort]
        self._noise_weight = intercept + slope * min(op.effective_rate, 1)

    @cached_property
    def initial_estimate(self) -> Array:
        """The linear estimate, in the solvers' layout."""
        estimate = compute_linear_estimate(self.y, self.op, self.make_data_step(), self.noise)
        return self.to_solver_layout(estimate)

    def take_initial_estimate(self) -> Array:
        """Return `initial_estimate`. A large one is evicted, and recomputed on the next access."""
        estimate = self.initial_estimate
        if estimate.size > _MAX_CACHED_VALUES:
            del self.initial_estimate
        return estimate

    @property
    def conditions(self) -> Conditions:
        """What a prior may know of this problem."""
        op = self.op
        frame_count = op.shape[0] if op.has_frame_axis else 1
        return Conditions(
            self.effort,
            self._solver_shape,
            op.effective_rate,
            op.complex_image,
            frame_count=frame_count,
            noise=self.pixel_noise if op.has_frame_axis or op.is_spectral else 0.0,
        )

    @cached_property
    def pixel_noise(self) -> float:
        """The level of white noise in the image that would give the noise in `y`."""
        return self.noise / estimate_gain(self.op) if self.noise else 0.0

    def to_solver_layout(self, image: Array) -> Array:
        """Convert an image of the operator's shape to float32 (height, width, channels)."""
        if self.op.has_frame_axis:
            image = image.reshape(-1, *image.shape[2:])
        return to_real_channels(image)

    def to_operator_layout(self, image: Array) -> Array:
        """Return a view of an image in the solvers' layout, with the operator's shape and type."""
        image = np.ascontiguousarray(image, np.float32)
        values = image.view(np.complex64) if self.op.complex_image else image
        return values.reshape(self.op.shape)

    def make_data_step(self) -> DataStep:
        """Return a new ``step(image, damping)``, in the operator's layout."""
        if self._projection is None:
            return self.op.data_step(self.y)
        return self._projection.make_data_step(self.op, self.y)

    def data_step(self, image: Array, sigma: float) -> Array:
        """Combine the measurements with `image`, whose error is `sigma`; may overwrite `image`."""
        stepped = self._step(self.to_operator_layout(image), self.damping(sigma))
        return self.to_solver_layout(stepped)

    def damping(self, sigma: float) -> float:
        """Return the data step's damping for an image whose error is `sigma`."""
        return (self._noise_weight * self.noise / sigma) ** 2

    def clip(self, image: Array) -> Array:
        """Clip `image` to the user's bounds, in place."""
        if self._user_bounds is not None:
            low, high = ((bound - self.offset) / self.scale for bound in self._user_bounds)
            np.clip(image, max(low, -1e30), min(high, 1e30), out=image)
        return image

    def to_user_units(self, image: Array) -> Array:
        """Convert an image in the solvers' layout to the user's shape, units and precision."""
        converted = self.to_operator_layout(image).astype(self._dtype)
        converted *= self.scale
        converted += self.offset
        if self._user_bounds is not None:
            np.clip(converted, *self._user_bounds, out=converted)
        return self._to_image(converted)

    def report_progress(self, done: int, total: int, image: Array | Callable[[], Array]) -> None:
        """Call `on_step` with an image that will not change, or a function that computes one."""
        if self._on_step is not None:
            make_image = image if callable(image) else lambda: image
            self._on_step(Step(done, total, lambda: self.to_user_units(make_image())))


def _normalize_measurements(y: Array, op: Operator) -> tuple[Array, float, float]:
    """Return single-precision measurements of x with peak 1, the offset and the unit.

    The image is ``offset + unit * x``. The measurements are all zero if the image is constant.
    """
    peak = float(np.abs(y).max()) or 1.0  # dividing by it first prevents overflow in any units
    offset, y = _subtract_mean_response(y / peak, op)
    unit = float(np.abs(y).max())
    # The remainder may be rounding error alone, which must not be amplified into an image.
    unit, y = (1.0, np.zeros_like(y)) if unit <= 8 * np.finfo(y.dtype).eps else (unit, y / unit)
    return y.astype(np.complex64 if op.complex_data else np.float32), offset * peak, unit * peak


def _subtract_mean_response(y: Array, op: Operator) -> tuple[float, Array]:
    """Return the constant image that best explains `y` (0 if unmeasured), and the remainder.

    A complex image keeps its mean, since its phase and magnitude are relative to zero.
    """
    if op.complex_image or not y.any():
        return 0.0, y
    response = op(np.ones(op.shape, y.real.dtype))
    power = _dot(response, response)
    backprojection = op.adjoint(y.astype(np.complex64 if op.complex_data else np.float32))
    if power / prod(op.shape) <= 1e-5 * _dot(backprojection, backprojection) / _dot(y, y):
        return 0.0, y
    mean = _dot(response, y) / power
    return mean, y - mean * response


def _dot(a: Array, b: Array) -> float:
    return float(np.sum((a.conj() * b).real, dtype=np.float64))
