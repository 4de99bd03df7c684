"""Choose the patterns and the arrangement under which raw measurements show an image."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from math import prod

import numpy as np

from subnyq._validation import Array
from subnyq.calibration.arrangements import Arrangement, FrameFormat, list_arrangements
from subnyq.calibration.layout_score import (
    MIN_SAMPLE_COUNT,
    SAMPLE_COUNT,
    LayoutModel,
    get_model,
    is_clearly_higher,
    is_much_rougher,
    replace_overloads,
)
from subnyq.operators.base import Operator
from subnyq.operators.pattern_sample import PatternSample, sample_first_rows
from subnyq.operators.patterns import PatternLevels, Patterns, find_levels

_MAX_SAMPLED_FRAMES = 8
# An operator without a sample of its own is sampled through its adjoint, up to this size.
_ADJOINT_SAMPLE_COUNT, _MAX_ADJOINT_SAMPLE_PIXELS = 128, 2**17
# The sums of complementary frames vary by less than this fraction of their differences;
# up to the second fraction, it takes an image in the differences to show that they are pairs.
_MAX_PAIR_SPREAD, _MAX_NOISY_PAIR_SPREAD = 0.3, 0.7
_PAIR_SAMPLE_COUNT = 64


@dataclass(eq=False)
class PatternCandidate:
    """Patterns that may have produced the measurements.

    Attributes
    ----------
    build : callable
        ``build(count)`` returns the operator for the first `count` patterns of each block.
    pattern_count : int
        The number of patterns for each block; their maximum unless `is_count_fixed`.
    can_truncate : bool
        Whether `build` accepts less than `pattern_count`.
    description : str
        How they differ from the stated or default patterns, as options where there are any.
    is_contradiction : bool
        Whether the user stated other options.
    block_count, phase_count : int
    can_repeat : bool
        Whether the readings of one frame may be periodic.
    """

    build: Callable[[int], Operator]
    pattern_count: int
    is_count_fixed: bool = True
    can_truncate: bool = True
    description: str = ""
    is_contradiction: bool = False
    block_count: int = 1
    phase_count: int = 1
    can_repeat: bool = False
    _models: dict[int, tuple[LayoutModel, Array] | None] = field(init=False, default_factory=dict)

    @cached_property
    def sample_operator(self) -> Operator:
        """An operator with the shape and the kind of patterns of all that `build` returns."""
        return self.build(self.limit_to_sample(self.pattern_count))

    @cached_property
    def has_operator_sample(self) -> bool:
        return self.sample_operator.sample_patterns(MIN_SAMPLE_COUNT) is not None

    @cached_property
    def levels(self) -> PatternLevels:
        if self.sample_operator.complex_image:
            return PatternLevels(1.0, is_signed=False, is_binary=False)
        patterns = Patterns(self.sample_operator)
        if self.can_truncate:
            return PatternLevels(patterns.peak, patterns.paired, patterns.binary)
        return find_levels(iter([patterns.get_stack(slice(0, None, -(-len(patterns) // 16)))]))

    @property
    def channel_count(self) -> int:
        return self.sample_operator.shape[2] if self.sample_operator.channelwise else 1

    def get_model(self, count: int) -> tuple[LayoutModel, Array] | None:
        """Return the model of a sample of the first `count` patterns, and the sample's indices."""
        if (count := self.limit_to_sample(count)) not in self._models:
            op = self.build(count)
            sample = op.sample_patterns(SAMPLE_COUNT) or _sample_through_adjoint(op)
            self._models[count] = (get_model(sample), sample.indices) if sample else None
        return self._models[count]

    def limit_to_sample(self, count: int) -> int:
        """Return how many of the first `count` patterns `get_model` needs."""
        limit = SAMPLE_COUNT - SAMPLE_COUNT % self.phase_count
        return min(count, limit) if self.can_truncate else count


@dataclass(eq=False)
class Layout:
    """A candidate's patterns, and an arrangement of the readings that matches their number.

    `count` is the number of patterns that are used for each block.
    """

    candidate: PatternCandidate
    arrangement: Arrangement
    count: int

    @property
    def frame_count(self) -> int:
        return len(self.arrangement.values)

    @property
    def has_pairs(self) -> bool:
        return self.arrangement.values.shape[3] == 2

    def get_raw_values(self, frames: slice = slice(None), count: int | None = None) -> Array:
        """Return the first `count` readings as (frames, blocks, patterns, signs, channels)."""
        group_count = (count or self.count) // self.candidate.phase_count
        values = self.arrangement.values[frames, :, :group_count]
        return values.reshape(*values.shape[:2], -1, 1 + self.has_pairs, values.shape[-1])

    @cached_property
    def evidence_per_value(self) -> float:
        return self._measure_evidence(-1) / max(1, self.value_count)

    @property
    def value_count(self) -> int:
        """The number of values behind `evidence_per_value`."""
        return self._get_sample(-1).size if self._model else 0

    @cached_property
    def has_clear_image(self) -> bool:
        """Whether the image shows more clearly than chance allows for one of many layouts."""
        return self._model is not None and self._has_image(self._get_sample(-1), is_clear=True)

    @property
    def lacks_image(self) -> bool:
        """Whether there are enough readings to show an image, and they show none."""
        if self._model is None or self._has_image(self._get_sample(-1)):
            return False
        return self._model[0].lacks_image(self._get_sample(-1))

    @property
    def has_image_in_first_frame_only(self) -> bool:
        if self._model is None or self.frame_count == 1:
            return False
        first, others = np.split(self._get_sample(-1), [1])
        return self._model[0].lacks_image(others) and is_clearly_higher(
            self._model[0].measure_evidence(first) / 4, 0
        )

    def is_much_rougher_than(self, other: Layout) -> bool:
        """Return whether its fine energy rules it out against a layout of as many readings."""
        if self._model is None or other._model is None or self.has_pairs != other.has_pairs:
            return False
        values, other_values = self._get_sample(-1), other._get_sample(-1)
        return values.shape == other_values.shape and is_much_rougher(
            self._model[0].measure_fine_energy(values),
            other._model[0].measure_fine_energy(other_values),
        )

    @cached_property
    def pair_verdict(self) -> bool | None:
        """Whether two readings of a pattern are its positive and negative frame; None if unclear.

        The sums of a pair show no image, and are constant if the patterns are binary.
        """
        raw_values = self.get_raw_values(self._sampled_frames, min(self.count, _PAIR_SAMPLE_COUNT))
        if np.iscomplexobj(raw_values):
            return False
        positive, negative = np.moveaxis(replace_overloads(raw_values), 3, 0)
        sum_spread, difference_spread = map(
            _measure_spread, (positive + negative, positive - negative)
        )
        if sum_spread < _MAX_PAIR_SPREAD * difference_spread:
            return True
        levels = self.candidate.levels
        has_both_signs = 0.1 < np.mean(raw_values < 0) < 0.9
        # Only the documented arrangement is taken for pairs that show no signal above the noise.
        max_spread = _MAX_NOISY_PAIR_SPREAD if self.arrangement.description else 2
        is_sum_too_large = levels.is_binary and sum_spread > max_spread * difference_spread
        if not levels.is_signed or has_both_signs or is_sum_too_large:
            return False
        sum_evidence, evidence = self._measure_evidence(1), self._measure_evidence(-1)
        max_sum_evidence = evidence / 2 if levels.is_binary else evidence
        if self._model and self._has_image(self._get_sample(1)) and sum_evidence > max_sum_evidence:
            return False
        is_sum_smaller = (
            not levels.is_binary or sum_spread < _MAX_NOISY_PAIR_SPREAD * difference_spread
        )
        return (
            is_sum_smaller and is_clearly_higher(max_sum_evidence, max(0, sum_evidence))
        ) or None

    @property
    def _sampled_frames(self) -> slice:
        return slice(0, None, -(-self.frame_count // _MAX_SAMPLED_FRAMES))

    @cached_property
    def _model(self) -> tuple[LayoutModel, Array] | None:
        is_usable = not np.iscomplexobj(self.arrangement.values)
        model = self.candidate.get_model(self.count) if is_usable else None
        return model if model and model[0].count >= MIN_SAMPLE_COUNT else None

    def _get_sample(self, sign: int) -> Array:
        """Return the model's values; for pairs, their sums (`sign` 1) or differences (-1)."""
        assert self._model is not None
        raw_values = self.get_raw_values(
            self._sampled_frames, self.candidate.limit_to_sample(self.count)
        )
        values = raw_values[:, :, :, 0].astype(np.float64)
        if self.has_pairs:
            values += sign * raw_values[:, :, :, 1]
        return values.reshape(len(values), -1)[:, self._model[1]]

    def _measure_evidence(self, sign: int) -> float:
        return self._model[0].measure_evidence(self._get_sample(sign)) if self._model else 0.0

    def _has_image(self, values: Array, *, is_clear: bool = False) -> bool:
        assert self._model is not None
        model = self._model[0]
        if model.has_image(values, is_clear=is_clear):
            return True
        # A sample through the adjoint may lie on one uniform block, where only the mean shows.
        has_operator_sample = self.candidate.has_operator_sample
        return not has_operator_sample and is_clearly_higher(model.measure_evidence(values), 0)


def list_layouts(
    values: Array, candidates: Sequence[PatternCandidate], *, row_count: int | None
) -> list[Layout]:
    """Return the layouts that the shape of `values` allows, with and without pairs.

    `row_count` keeps only the first patterns, of a recording of any greater length.
    """
    get_arrangements = cache(partial(list_arrangements, values))
    return [
        Layout(
            candidate, arrangement, row_count or arrangement.values.shape[2] * candidate.phase_count
        )
        for candidate in candidates
        for frame in _list_frame_formats(candidate, row_count)
        for arrangement in get_arrangements(frame)
    ]


def _list_frame_formats(candidate: PatternCandidate, row_count: int | None) -> list[FrameFormat]:
    phase_count = candidate.phase_count
    if row_count and (row_count > candidate.pattern_count or row_count % phase_count):
        return []
    min_count = row_count or (None if candidate.is_count_fixed else phase_count)
    return [
        FrameFormat(
            candidate.block_count,
            group_size,
            candidate.channel_count,
            length=candidate.pattern_count // phase_count,
            min_length=min_count and min_count // phase_count,
            is_truncated=row_count is not None,
            can_repeat=candidate.can_repeat,
            spectrum_shape=None
            if candidate.is_count_fixed
            else candidate.sample_operator.shape[:2],
        )
        for group_size in ((1, 2) if phase_count == 1 else (phase_count,))
    ]


def sort_layouts(layouts: Sequence[Layout]) -> list[Layout]:
    """Sort layouts by how common they are, which decides where the measurements do not."""

    def get_rank(layout: Layout) -> tuple[int, ...]:
        recorded_count = layout.arrangement.values.shape[2] * layout.candidate.phase_count
        return (
            layout.arrangement.is_shifted,
            not (layout.has_pairs and layout.pair_verdict),
            bool(layout.candidate.description),
            bool(layout.arrangement.description),
            layout.has_pairs and not (layout.candidate.is_count_fixed and layout.frame_count == 1),
            recorded_count != layout.candidate.pattern_count,
            layout.frame_count,
        )

    return sorted(layouts, key=get_rank)


def find_best_layout(layouts: Sequence[Layout]) -> Layout:
    """Return the first of `layouts` whose evidence is not clearly below the highest."""
    if len(layouts) == 1:
        return layouts[0]
    layouts = [layout for layout in layouts if not layout.is_much_rougher_than(layouts[0])]
    best = max(layouts, key=lambda layout: layout.evidence_per_value)

    def is_beaten(layout: Layout) -> bool:
        count = min(best.value_count, layout.value_count or best.value_count)
        return is_clearly_higher(count * best.evidence_per_value, count * layout.evidence_per_value)

    return next(layout for layout in layouts if not is_beaten(layout))


def _measure_spread(values: Array) -> float:
    """Return the mean step between successive patterns, which drift hardly changes."""
    steps = np.sort(np.abs(np.diff(values, axis=2)), axis=None)
    inliers = steps[: steps.size - steps.size // 10]
    return float(inliers.mean()) if inliers.size else 0.0


def _sample_through_adjoint(op: Operator) -> PatternSample | None:
    if op.complex_image or prod(op.shape) > _MAX_ADJOINT_SAMPLE_PIXELS:
        return None
    stack = Patterns(op).get_stack(slice(_ADJOINT_SAMPLE_COUNT))
    grayscale = stack.reshape(*stack.shape[:3], -1).sum(axis=3)
    return sample_first_rows((grayscale,), (len(stack), op.shape[2] if op.channelwise else 1))
