"""Read, arrange and calibrate raw single-pixel and block measurements."""

import logging
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from subnyq._runtime.tasks import ProgressCallback
from subnyq._runtime.threads import limit_blas_threads
from subnyq.calibration.block_order import describe_order, find_block_order, list_orders
from subnyq.calibration.capture import Calibration, calibrate
from subnyq.calibration.demodulation import Demodulated, demodulate
from subnyq.calibration.layout_check import can_exclude_layout
from subnyq.calibration.layouts import PatternCandidate
from subnyq.calibration.sinusoid_spectra import flatten_spectrum, to_kspace
from subnyq.cli.inputs import base
from subnyq.cli.inputs.base import Settings, Work
from subnyq.cli.inputs.layout_resolver import LayoutResolver, make_contradiction_error
from subnyq.cli.inputs.pattern_candidates import (
    describe_operator,
    infer_candidates,
    list_candidates,
)
from subnyq.cli.options import build_operator_config, parse_shape
from subnyq.io.arrays import BINARY_SUFFIXES, TABLE_SUFFIXES, ArraySource, to_complex
from subnyq.io.block_positions import BlockPositions
from subnyq.io.filesystem import FileError
from subnyq.io.pattern_files import read_operator
from subnyq.io.raw_measurements import RawMeasurements
from subnyq.io.writers import OutputSpec
from subnyq.operators import Operator
from subnyq.operators.block_matrix import BlockMatrix
from subnyq.operators.config import OperatorConfig
from subnyq.operators.frame_sequence import FrameSequence
from subnyq.weights.shipped import BLOCKS

if TYPE_CHECKING:
    from subnyq.reconstruction import Result

_log = logging.getLogger(__name__)

_MAX_CHECKED_FRAMES = 8


class RawInput:
    """The parameters are the options of `reconstruct`; see `raw.MODES`."""

    suffixes: tuple[str, ...] = (*BINARY_SUFFIXES, *TABLE_SUFFIXES)

    def __init__(
        self,
        settings: Settings,
        *,
        patterns: Path | None = None,
        operator: str | None = None,
        shape: str | None = None,
        rate: float | None = None,
        rows: int | None = None,
        pairs: bool | None = None,
        layout_check: bool = True,
        calibrate: bool = True,
        joint: bool = False,
        across: str | None = None,
        down: str | None = None,
        up: str | None = None,
        **operator_options: Any,
    ) -> None:
        self._settings, self._corrects_faults, self._is_joint = settings, calibrate, joint
        self._resolver = LayoutResolver(rows, pairs, layout_check)
        self._shape: Any = None if shape is None else parse_shape(shape)
        self._config: OperatorConfig | None = None
        self._common: tuple[Operator, Settings] | None = None
        self._candidates: list[PatternCandidate] = []
        if operator is not None and shape is None:
            raise ValueError("--operator needs the image's --shape, such as --shape 64x64")
        if patterns is not None:
            self._candidates = [describe_operator(read_operator(patterns))]
        else:
            weights = settings.get("weights") if operator in BLOCKS else None
            self._config = build_operator_config(operator, weights=weights, **operator_options)
            if rate is not None or not _is_rate_missing(self._config):
                self._candidates = list_candidates(self._config, self._shape, rate)
        self._positions = (
            _read_block_positions(self._candidates[0], across, down, up)
            if any((across, down, up))
            else None
        )

    def read(self, source: ArraySource) -> Work:
        raw = RawMeasurements.read(source)
        with limit_blas_threads():
            op, measurements = self._arrange(raw)
        lowest = self._settings.get("bounds", (None, None))[0]
        frames = calibrate(
            measurements.frames,
            op,
            noise=self._settings.get("noise"),
            pair_sums=measurements.pair_sums,
            is_intensity=lowest is None or lowest >= 0,
            correct_faults=self._corrects_faults,
            verify_layout=False,
        )
        spec = OutputSpec(op.shape, None, len(frames) if frames[1:] else None, op.complex_image)
        if self._is_joint and frames[1:]:
            op, frames = FrameSequence([op] * len(frames)), [_stack_calibrations(frames)]
        if self._common is None or self._common[0] is not op:
            self._common = (op, self._settings)
        return spec, self._common, frames

    @staticmethod
    def solve(common: Any, item: Any, report: ProgressCallback) -> Result:
        op, settings = common
        return base.reconstruct_item(item, op, settings, report)

    def _arrange(self, raw: RawMeasurements) -> tuple[Operator, Demodulated]:
        """Return the operator that the readings belong to, and its `y` for each frame."""
        candidates = self._candidates or self._infer_candidates(raw)
        if self._positions:
            raw = self._positions.sort_blocks(raw)
        op = candidates[0].sample_operator
        has_parts = 2 in raw.values.shape[: -1 if op.channelwise else None]
        if candidates[0].phase_count > 1:
            if spectrum := flatten_spectrum(raw.values, op.shape):
                phase_count = None if np.iscomplexobj(raw.values) else spectrum[1].shape[1]
                config = OperatorConfig(
                    "sinusoid", phase_count=phase_count, frequencies=spectrum[0]
                )
                candidates = list_candidates(config, op.shape, None)
                raw = replace(raw, values=spectrum[1], table=None)
            elif has_parts and 0.1 < np.mean(raw.values.real < 0) < 0.9:
                raw = replace(raw, values=to_complex(raw.values))
            if np.iscomplexobj(raw.values):
                return _arrange_coefficients(raw, candidates[0])
        elif op.complex_image and has_parts:
            raw = replace(raw, values=to_complex(raw.values).squeeze())
        layout, notices = self._resolver.resolve(raw, candidates)
        op = layout.candidate.build(layout.count)
        measurements = demodulate(layout.get_raw_values(), op)
        if self._config and self._config.name == "hadamard" and "fit" not in self._config.settings:
            op = self._choose_fit(raw.source, op, measurements)
        if self._config and self._config.name == "matrix" and op.regions:
            op, measurements = self._order_blocks(raw, op, measurements, notices)
        if measurements.was_unipolar:
            notices.append(
                "the readings are about half the first, so the patterns are taken as 0 and 1"
            )
        for notice in notices:
            _log.info("%s: %s", raw.source, notice)
        return op, measurements

    def _infer_candidates(self, raw: RawMeasurements) -> list[PatternCandidate]:
        assert self._config is not None
        if candidates := infer_candidates(self._config, self._shape, raw.values.size):
            return candidates
        raise FileError(
            f"{raw.source}: no rate of {self._config.name} gives one frame of {raw.values.size} "
            "readings; give --rate"
        )

    def _order_blocks(
        self, raw: RawMeasurements, op: Any, measurements: Demodulated, notices: list[str]
    ) -> tuple[Operator, Demodulated]:
        """Return the operator with the right pixel order, and the blocks in that order."""
        assert self._config is not None
        orders, frames = list_orders(op), np.stack(measurements.frames)
        if self._positions:  # they have sorted the blocks in row-major order
            orders = [(pixel_order, "C") for pixel_order in dict.fromkeys([op.order, "C", "F"])]
        order = find_block_order(frames, op, orders) if self._resolver.checks_layout else orders[0]
        pixel_order, block_order = order
        if order != orders[0]:
            shown = (pixel_order, pixel_order) if self._positions else order
            description = describe_order(shown, op, "--order {}")
            if pixel_order != op.order and "order" in self._config.settings:
                raise make_contradiction_error(raw, description)
            notices.append(f"taking the readings with {description}")
        if pixel_order != op.order:
            op = BlockMatrix(op.shape, op.matrix, order=pixel_order)
        indices = np.arange(frames.shape[1]).reshape(op.grid_shape, order=block_order)  # type: ignore[call-overload]
        return op, replace(measurements, frames=list(frames[:, indices.ravel(op.order)]))

    def _choose_fit(self, source: ArraySource, op: Any, measurements: Demodulated) -> Operator:
        """Return `op` with stretched patterns, unless the readings may be those of cropped ones.

        Both fits can show an image if the scene has a black border, so the data never selects crop.
        """
        if op.padded_shape == op.shape[:2]:
            return op
        with suppress(ValueError):  # there are more cropped patterns than stretched ones
            stretched = op if op.fit == "stretch" else op.take_first(len(op.rows), fit="stretch")
            frames = np.stack(measurements.frames[:_MAX_CHECKED_FRAMES])
            if not self._resolver.checks_layout or can_exclude_layout(
                frames, stretched, "fit='crop'"
            ):
                return stretched
        raise FileError(
            f"{source}: the readings may be those of the cropped Hadamard patterns that earlier "
            "releases used at this shape; give --fit crop for those, or else --fit stretch"
        )


def _stack_calibrations(frames: list[Calibration]) -> Calibration:
    """Return one calibration for a video. Its excluded readings keep their imputed values."""
    return Calibration(
        np.stack([frame.y for frame in frames]),
        float(np.median([frame.noise for frame in frames])),
        corrections=max((frame.corrections for frame in frames), key=len),
        warnings=tuple(text for frame in frames for text in frame.warnings),
    )


def _is_rate_missing(config: OperatorConfig) -> bool:
    """Return whether `config` needs a rate, and the number of readings determines it."""
    has_array = isinstance(config.settings.get(config.entry.rate_setting or ""), np.ndarray)
    is_kspace = config.name in ("fourier", "noncartesian")  # its count does not fix the sampling
    return config.entry.rate == "required" and not has_array and not is_kspace


def _arrange_coefficients(
    raw: RawMeasurements, candidate: PatternCandidate
) -> tuple[Operator, Demodulated]:
    """Return the operator and `y` for one complex coefficient of each sinusoid's frequency."""
    coefficients = raw.values.squeeze()
    op: Any = candidate.build(candidate.pattern_count)
    count = len(op.frequencies)
    is_valid = (
        coefficients.size == count if candidate.is_count_fixed else coefficients.size <= count
    )
    if coefficients.ndim != 1 or op.channelwise or not is_valid:
        raise FileError(
            f"{raw.source}: has complex readings of shape {coefficients.shape}, but needs a "
            f"grayscale image's spectrum, or one value for each of its {count} frequencies"
        )
    y, fourier = to_kspace(coefficients, op.frequencies[: coefficients.size], op.shape)
    return fourier, Demodulated([y])


def _read_block_positions(
    candidate: PatternCandidate, across: str | None, down: str | None, up: str | None
) -> BlockPositions:
    if not across or not (rows := down or up) or (down and up):
        raise ValueError("the blocks' positions need --across, and either --down or --up")
    op: Any = candidate.sample_operator
    if not op.regions:
        raise ValueError("--across is for blocks, but the matrix measures the whole image")
    return BlockPositions(op.grid_shape, across, rows, upward=bool(up))
