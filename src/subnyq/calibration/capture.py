"""The calibration step between reading measurements and solving for the image."""

import weakref
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import Any, Protocol, cast

import numpy as np
from numpy.typing import ArrayLike

from subnyq._runtime.threads import limit_blas_threads
from subnyq._validation import Array, check_number
from subnyq.calibration.faults import FaultDetector
from subnyq.calibration.layout_check import check_layout
from subnyq.calibration.noise import NoiseEstimator
from subnyq.calibration.outliers import find_overloads
from subnyq.calibration.pair_sums import MIN_PAIR_COUNT, analyze_pair_sums
from subnyq.calibration.projection import Projection
from subnyq.calibration.smooth_fit import SmoothFit, SmoothModel
from subnyq.operators.base import Operator
from subnyq.operators.cgls import norm

# With a larger fraction excluded, the response to noise differs from the whole operator's.
_MAX_NEGLIGIBLE_FRACTION = 0.03
_MAX_CACHED_SIZE = 2**16
# A capture's level is this quantile of its frames', since too low a level costs more than too high.
_FRAME_QUANTILE = 0.8
_NOISY_FRAME_RATIOS = (1.1, 1.3)


@dataclass(frozen=True)
class Calibration:
    """One frame's corrected measurements, which `reconstruct` takes in place of `y`.

    Attributes
    ----------
    y : ndarray of shape op.out_shape
        The measurements without offset and drift. Excluded entries hold a smooth image's values.
    noise : float
        Standard deviation of the noise, in the units of `y`.
    projection : Projection or None
        The directions of `y` that the data step must leave free.
    corrections : tuple of str
        A short phrase for each correction, such as ``"3 outliers"``.
    warnings : tuple of str
        The text of each warning.
    operator : Operator or None
        The corrected operator for `y`, if it differs from the given one.
    """

    y: Array = field(repr=False)
    noise: float = 0.0
    projection: Projection | None = field(default=None, repr=False)
    corrections: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    operator: Operator | None = field(default=None, repr=False)

    @property
    def outlier_indices(self) -> Array:
        """Flat indices into `y` of the excluded measurements, masked ones included."""
        return np.empty(0, np.intp) if self.projection is None else self.projection.excluded_indices


class _Calibrated(Protocol):
    @property
    def noise(self) -> float: ...
    @property
    def corrections(self) -> tuple[str, ...]: ...


def calibrate(
    frames: Iterable[ArrayLike],
    op: Operator,
    *,
    noise: float | None = None,
    pair_sums: Iterable[ArrayLike] | None = None,
    is_intensity: bool | None = None,
    correct_faults: bool = True,
    verify_layout: bool = True,
) -> list[Calibration]:
    """Correct the frames of one capture, and estimate their common noise level.

    Parameters
    ----------
    frames : iterable of array_like of shape op.out_shape
        Measurements in acquisition order. The masked entries of a masked array are excluded.
    op : Operator
        The operator that measured every frame.
    noise : float, optional
        The known standard deviation of the noise, in the units of the measurements.
    pair_sums : iterable of array_like of shape op.out_shape, optional
        For complementary frames, their sums, in the units of their differences in `frames`.
    is_intensity : bool, optional
        Whether the image is known to be non-negative, so that a negative one shows an inverted
        detector. By default it is if the patterns are non-negative or the detector has an offset.
    correct_faults : bool
        Whether to search for an offset, an inverted sign, drift and outliers.
    verify_layout : bool
        Whether to warn if the measurements fit another layout than that of `op`.

    Returns
    -------
    list of Calibration
        One for each frame.
    """
    noise = None if noise is None else check_number("noise", noise)
    frames = list(frames)
    if noise is None and correct_faults and hasattr(op, "register_mask"):
        return _register_masks(frames, op)
    calibrator = _Calibrator(op, is_intensity, correct_faults)
    if not frames:
        return []
    sums = [None] * len(frames) if pair_sums is None else list(pair_sums)
    with limit_blas_threads():
        corrected = []
        for index, (frame, frame_sums) in enumerate(zip(frames, sums, strict=True)):
            try:
                corrected.append(calibrator.correct_frame(frame, frame_sums))
            except ValueError as error:
                if len(frames) == 1:
                    raise
                raise ValueError(f"frame {index} (frames come first): {error}") from None
        levels = (
            [noise] * len(frames) if noise is not None else calibrator.estimate_noise(corrected)
        )
        warnings: tuple[str, ...] = ()
        if correct_faults and verify_layout:
            warnings = calibrator.verify_layout(corrected)
    return [
        replace(frame.calibration, noise=level, warnings=frame.calibration.warnings + warnings)
        for frame, level in zip(corrected, levels, strict=True)
    ]


def _register_masks(frames: Sequence[ArrayLike], op: Any) -> list[Calibration]:
    """Correct the mask of a snapshot camera for each frame that shows a misregistration."""
    fits = [
        None if np.ma.is_masked(frame) else op.register_mask(op.check_measurements(frame))
        for frame in frames
    ]
    unregistered = [frame for frame, fit in zip(frames, fits, strict=True) if fit is None]
    others = iter(calibrate(unregistered, op, correct_faults=False))
    return [
        next(others)
        if fit is None
        else Calibration(fit[0], fit[2], corrections=("mask registration",), operator=fit[1])
        for fit in fits
    ]


def summarize_calibration(frames: Sequence[_Calibrated]) -> str:
    """Return one line on the `Calibration` or `Result` of each frame of a capture."""
    summary = f"noise {np.median([frame.noise for frame in frames]):.3g}"
    corrected = [frame.corrections for frame in frames if frame.corrections]
    if not corrected:
        return summary
    scope = f" in {len(corrected)} of {len(frames)} frames, such as" if len(frames) > 1 else ""
    longest = max(corrected, key=len)
    return f"{summary}, corrected{scope}: {', '.join(longest)}"


@dataclass(frozen=True)
class _Frame:
    calibration: Calibration
    fit: SmoothFit | None
    pair_noise: float | None


class _OperatorModels:
    """What calibration derives from an operator alone. Each part is computed on first use."""

    def __init__(self, op: Operator) -> None:
        self._op = op

    @cached_property
    def model(self) -> SmoothModel:
        return SmoothModel(self._op)

    @cached_property
    def detector(self) -> FaultDetector:
        return FaultDetector(self.model)

    @cached_property
    def estimator(self) -> NoiseEstimator:
        return NoiseEstimator(self.model)


_cached_models: dict[int, _OperatorModels] = {}


def _get_models(op: Operator) -> _OperatorModels:
    """Return the models of `op`. Those of a small operator are cached for as long as it exists."""
    if max(prod(op.shape), prod(op.out_shape)) > _MAX_CACHED_SIZE:
        return _OperatorModels(op)
    if id(op) not in _cached_models:  # by identity, since a user's operator may be unhashable
        _cached_models[id(op)] = _OperatorModels(cast(Operator, weakref.proxy(op)))
        weakref.finalize(op, _cached_models.pop, id(op), None)
    return _cached_models[id(op)]


class _Calibrator:
    """The steps of `calibrate`, for one operator and one set of options."""

    def __init__(self, op: Operator, is_intensity: bool | None, correct_faults: bool) -> None:
        self._op, self._models, self._is_intensity = op, _get_models(op), is_intensity
        self._correct_faults = correct_faults and not (op.complex_data or op.has_frame_axis)

    def correct_frame(self, frame: ArrayLike, pair_sums: ArrayLike | None) -> _Frame:
        """Return one frame without its faults, and with no noise level yet."""
        op, pair_noise = self._op, None
        corrections: list[str] = []
        y = op.check_measurements(np.ma.filled(frame, 0) if np.ma.is_masked(frame) else frame)
        is_masked = np.broadcast_to(np.ma.getmask(frame), y.shape)
        is_excluded = is_masked | find_overloads(y) if self._correct_faults else is_masked
        if is_excluded.all():
            raise ValueError("every entry of y is masked")
        if pair_sums is not None:
            y, is_excluded, pair_noise, corrections = self._apply_pair_sums(
                y, is_excluded, pair_sums
            )
        if len(excluded_indices := np.flatnonzero(is_excluded)):
            y = np.where(is_excluded, 0, y)
        elif not (
            self._correct_faults and (self._is_intensity or self._models.detector.is_applicable)
        ):
            return _Frame(Calibration(y, corrections=tuple(corrections)), None, pair_noise)

        detector = self._models.detector
        if self._correct_faults:
            faults = detector.find_faults(y, excluded_indices)
        else:
            faults = detector.fit_faults(y, excluded_indices, 0)
        y, trend_corrections, warnings = detector.remove_faults(faults)
        corrections += trend_corrections
        if masked_count := int(np.count_nonzero(is_masked)):
            corrections.append(f"{masked_count} masked")
        if outlier_count := len(faults.projection.excluded_indices) - masked_count:
            corrections.append(f"{outlier_count} outlier{'s' * (outlier_count > 1)}")
        is_intensity = self._is_intensity
        if is_intensity is None:
            is_intensity = detector.has_nonnegative_patterns or faults.trend_order > 0
        fit = faults.fit
        if self._correct_faults and is_intensity and _is_negative(fit):
            y, fit = -y, replace(fit, image=-fit.image, mean=-fit.mean, residual=-fit.residual)
            corrections.append("inverted sign")
        projection = None if faults.is_empty else faults.projection
        return _Frame(
            Calibration(y, 0.0, projection, tuple(corrections), warnings), fit, pair_noise
        )

    def _apply_pair_sums(
        self, y: Array, is_excluded: Array, pair_sums: ArrayLike
    ) -> tuple[Array, Array, float | None, list[str]]:
        """Return `y` at constant illumination, the exclusions, the noise and the corrections."""
        sums = self._op.check_measurements(np.ma.filled(pair_sums, 0))
        sums = sums.reshape(-1, y.shape[-1] if self._op.channelwise else 1)
        if len(sums) < MIN_PAIR_COUNT:
            return y, is_excluded, None, []
        pairs = analyze_pair_sums(sums, is_excluded.reshape(sums.shape))
        if not self._correct_faults:
            return y, is_excluded, pairs.noise, []
        is_excluded, gain = is_excluded | pairs.is_outlier.reshape(y.shape), None
        if pairs.trend is not None:
            gain = pairs.compute_gain(self._models.detector.estimate_pair_sum(y, is_excluded))
        if gain is None:
            return y, is_excluded, pairs.noise, []
        y = (y / gain.reshape(y.shape)).astype(y.dtype)
        return y, is_excluded, pairs.noise, [f"illumination drift {np.ptp(gain):.1%}"]

    def estimate_noise(self, frames: Sequence[_Frame]) -> list[float]:
        """Return each frame's noise level: the capture's, unless the frame rules that out."""
        direct = [
            self._op.estimate_noise(frame.calibration.y)
            if frame.pair_noise is None
            else frame.pair_noise
            for frame in frames
        ]
        if None not in direct:
            return [float(np.median(np.array(direct)))] * len(frames)
        fits, estimates = [], []
        for frame in frames:
            y, estimator = frame.calibration.y, self._models.estimator
            if len(frame.calibration.outlier_indices) > _MAX_NEGLIGIBLE_FRACTION * y.size:
                estimator = NoiseEstimator(self._models.model, frame.calibration.projection)
            fits.append(frame.fit or self._models.model.fit(y))
            estimates.append(
                estimator.estimate_level(y, fits[-1], self._models.detector.has_random_patterns)
            )
        levels, bounds = np.transpose(estimates)
        pooled = float(np.quantile(levels, _FRAME_QUANTILE))
        level = pooled
        detector = self._models.detector
        if detector.has_random_patterns or (
            detector.is_applicable and not detector.has_binary_patterns
        ):
            index = int(np.abs(levels - pooled).argmin())
            y, projection = frames[index].calibration.y, frames[index].calibration.projection
            level = self._models.estimator.validate_level(
                pooled, y, fits[index], projection, detector
            )
            levels = np.zeros_like(levels)  # a single frame's estimate is not reliable
        level = self._models.estimator.refine_with_frames(level, fits)
        # A frame that is clearly noisier than the others gets a level that follows its residual.
        weights = np.interp(levels / (max(level, pooled) or np.inf), _NOISY_FRAME_RATIOS, (0, 1))
        residuals = np.array([fit.scale * norm(fit.residual) for fit in fits])
        levels = np.maximum(levels, level * residuals / (np.median(residuals) or np.inf))
        return np.minimum(level + weights * (levels - level), bounds).tolist()

    def verify_layout(self, frames: Sequence[_Frame]) -> tuple[str, ...]:
        """Return the warnings on the layout of the frame of median norm."""
        frame = sorted(frames, key=lambda candidate: norm(candidate.calibration.y))[
            len(frames) // 2
        ]
        warning = None if self._op.complex_data else check_layout(frame.calibration.y, self._op)
        return () if warning is None else (warning,)


def _is_negative(fit: SmoothFit) -> bool:
    """Return whether nearly all of the fitted image's energy is in negative pixels."""
    if fit.mean >= -0.2 * fit.image.std():
        return False
    pixels = fit.image.astype(np.float64) + fit.mean
    return bool(np.sum(pixels[pixels > 0] ** 2) < 0.05 * np.sum(pixels**2))
