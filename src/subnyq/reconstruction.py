"""The entry point for every reconstruction."""

import time
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from subnyq._runtime.allocator import reserve_heap
from subnyq._runtime.threads import limit_blas_threads
from subnyq._validation import Array, check_choice
from subnyq.calibration import capture
from subnyq.calibration.capture import Calibration
from subnyq.operators.base import Operator
from subnyq.priors.base import EFFORTS
from subnyq.registry import choose_default_method
from subnyq.solvers.problem import Problem, Step
from subnyq.solvers.protocol import MethodLike, UserSolver, resolve_method

type Bounds = tuple[float | None, float | None]


class MeasurementWarning(UserWarning):
    """The measurements have a suspected fault that calibration could not correct.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(action="error", category=sq.MeasurementWarning):
    ...     result = sq.reconstruct(np.ones(64), sq.PixelMask(np.ones((8, 8))))
    """


@dataclass(frozen=True)
class Result:
    """A reconstructed image, and how it was obtained.

    Attributes
    ----------
    image : ndarray of shape op.shape
        In the units and precision of the measurements.
    method : str
        The method's name.
    settings : dict
        Every setting that was used; ``reconstruct(y, op, **settings)`` repeats the run.
    noise : float
        Standard deviation of the noise, given or estimated, in the units of `y`.
    residuals : ndarray of shape (rounds,)
        For each round, the root-mean-square difference between the prior's image and the data
        step's, in the image's units.
    seconds : float
        Wall time, calibration included.
    outlier_indices : ndarray of int
        Flat indices into `y` of the measurements that were excluded: outliers and masked entries.
    corrections : tuple of str
        A short phrase for each correction that calibration made, such as ``"offset 0.031"``.
    warnings : tuple of str
        The text of each `MeasurementWarning`.

    Examples
    --------
    >>> op = sq.Hadamard((32, 32), 0.5)
    >>> y = op(np.add.outer(np.arange(32.0), np.arange(32.0)))
    >>> y[200] = 9.9e37
    >>> result = sq.reconstruct(y, op)
    >>> result.outlier_indices, result.corrections
    (array([200]), ('1 outlier',))
    """

    image: Array = field(repr=False)
    method: str
    settings: dict[str, Any]
    noise: float
    residuals: Array = field(repr=False)
    seconds: float
    outlier_indices: Array = field(repr=False, default_factory=lambda: np.empty(0, np.intp))
    corrections: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


def reconstruct(
    y: ArrayLike | Calibration,
    op: Operator,
    *,
    method: MethodLike | None = None,
    effort: str = "balanced",
    noise: float | None = None,
    bounds: Bounds | None = None,
    calibrate: bool = True,
    on_step: Callable[[Step], object] | None = None,
    **settings: Any,
) -> Result:
    """Reconstruct the image that `op` measured as `y`.

    Parameters
    ----------
    y : array_like of shape op.out_shape
        Measurements in acquisition order, in any units. The masked entries of a masked array are
        excluded.
    op : Operator
        The measurement operator.
    method : str, Prior or callable, optional
        A name from `methods()`, a `Prior`, a denoiser ``function(image, sigma)``, or a solver
        ``function(y, op)``, which receives `y` without calibration. By default, the operator's.
    effort : {"fast", "balanced", "best"}
        The trade-off between time and quality.
    noise : float, optional
        Standard deviation of the noise in `y` (in each part, if complex). By default, estimated.
    bounds : (float or None, float or None), optional
        The lowest and the highest pixel value, in the image's units.
    calibrate : bool
        Whether to correct a detector's offset, sign, drift and outliers, and to verify the layout.
    on_step : callable, optional
        Receives a `Step` after each round.
    **settings
        Values that replace the method's defaults, which `Result.settings` lists.

    Returns
    -------
    Result
        Its `image` has the shape ``op.shape``, and the units and precision of `y`.

    Warns
    -----
    MeasurementWarning
        If `y` has a fault that cannot be corrected, such as the layout of another operator.

    Examples
    --------
    >>> image = np.add.outer(np.arange(32.0), np.arange(32.0))
    >>> op = sq.Spectral(image.shape, 0.25)
    >>> result = sq.reconstruct(op(image), op)
    >>> bool(np.abs(result.image - image).max() < 1)
    True
    """
    options: dict[str, Any] = {"method": method, "effort": effort, "noise": noise, "bounds": bounds}
    return reconstruct_many([y], op, calibrate=calibrate, on_step=on_step, **options, **settings)[0]


def reconstruct_many(
    frames: Iterable[ArrayLike | Calibration],
    op: Operator,
    *,
    method: MethodLike | None = None,
    effort: str = "balanced",
    noise: float | None = None,
    bounds: Bounds | None = None,
    calibrate: bool = True,
    on_step: Callable[[Step], object] | None = None,
    **settings: Any,
) -> list[Result]:
    """Reconstruct each frame of a capture, with one noise level for all frames.

    Parameters
    ----------
    frames : iterable of array_like of shape op.out_shape
        The measurements of each frame.
    op : Operator
        The operator that measured every frame. It is prepared once.
    method, effort, noise, bounds, calibrate, on_step, **settings
        As for `reconstruct`.

    Returns
    -------
    list of Result
        One for each frame.

    Examples
    --------
    >>> op = sq.Hadamard((16, 16), 0.5)
    >>> frames = [op(np.roll(np.tri(16), shift, axis=1)) for shift in range(3)]
    >>> [result.image.shape for result in sq.reconstruct_many(frames, op)]
    [(16, 16), (16, 16), (16, 16)]
    """
    start_time = time.perf_counter()
    if not isinstance(op, Operator):
        raise ValueError(
            f"op must be an operator of subnyq, got {type(op).__name__}; "
            "wrap a matrix or a linear operator in Matrix"
        )
    check_choice("effort", effort, EFFORTS)
    name, solver = resolve_method(choose_default_method(op, settings) if method is None else method)
    limits = None if bounds is None else _check_bounds(bounds, op)
    frames = list(frames)
    calibrations = [frame for frame in frames if isinstance(frame, Calibration)]
    if len(calibrations) < len(frames):
        is_user_solver = isinstance(solver, UserSolver)
        calibrations = capture.calibrate(
            frames,  # type: ignore[arg-type]
            op,
            noise=0.0 if is_user_solver and noise is None else noise,
            is_intensity=None if limits is None else limits[0] >= 0,
            correct_faults=calibrate and not is_user_solver,
        )
    calibration_seconds = (time.perf_counter() - start_time) / max(len(frames), 1)
    for text in dict.fromkeys(text for item in calibrations for text in item.warnings):
        warnings.warn(text, MeasurementWarning, skip_file_prefixes=(str(Path(__file__).parent),))

    results = []
    for frame, calibration in zip(frames, calibrations, strict=True):
        start_time = time.perf_counter()
        if isinstance(solver, UserSolver):
            known_noise = calibration.noise if frame is calibration else noise
            image = solver(calibration.y, calibration.operator or op, known_noise, **settings)
            image = image if limits is None else image.clip(*limits)
            used_settings, residuals = settings, np.empty(0)
        else:
            with reserve_heap(prod(op.shape)), limit_blas_threads():
                problem = Problem(
                    calibration.y,
                    calibration.operator or op,
                    effort=effort,
                    noise=calibration.noise,
                    bounds=limits,
                    on_step=on_step,
                    projection=calibration.projection,
                )
                solution = solver(problem, **settings)
            image = problem.to_user_units(solution.image)
            used_settings = {"effort": effort, **solution.settings}
            residuals = problem.scale * np.array(solution.residuals)
        if not np.isfinite(image).all():
            raise ValueError(f"the image overflows {image.dtype}; give y in smaller units")
        results.append(
            Result(
                image,
                name,
                {"bounds": bounds, **used_settings},
                calibration.noise,
                residuals,
                calibration_seconds + time.perf_counter() - start_time,
                calibration.outlier_indices,
                calibration.corrections,
                calibration.warnings,
            )
        )
    return results


def _check_bounds(bounds: Any, op: Operator) -> tuple[float, float]:
    if op.complex_image:
        raise ValueError("bounds need a real image, but the operator's is complex")
    try:
        low, high = bounds
        low, high = float(-np.inf if low is None else low), float(np.inf if high is None else high)
    except TypeError, ValueError:
        raise ValueError(f"bounds must be (lowest, highest), got {bounds!r}") from None
    if not low < high:
        raise ValueError(
            f"bounds must be (lowest, highest) with lowest below highest, got {bounds}"
        )
    return low, high
