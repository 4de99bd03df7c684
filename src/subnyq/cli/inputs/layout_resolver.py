"""Decide the layout of raw measurements, from the user's options and from the data."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter

from subnyq.calibration.layouts import (
    Layout,
    PatternCandidate,
    find_best_layout,
    list_layouts,
    sort_layouts,
)
from subnyq.io.filesystem import FileError
from subnyq.io.raw_measurements import RawMeasurements

_MIN_PAIR_EVIDENCE = 0.7  # as a fraction of the highest


def make_contradiction_error(raw: RawMeasurements, description: str) -> FileError:
    """Return the error for readings that need the options in `description`."""
    return FileError(
        f"{raw.source}: the readings do not fit the stated options, but show an image with "
        f"{description}; to keep the options, give --no-layout-check"
    )


@dataclass(frozen=True)
class LayoutResolver:
    """The options that state a layout.

    Attributes
    ----------
    row_count : int, optional
        Use only the first patterns and their readings.
    pairs : bool, optional
        Whether each pattern has a positive and a negative frame. None leaves it to the data.
    checks_layout : bool
        False takes the stated or default layout as it is.
    """

    row_count: int | None = None
    pairs: bool | None = None
    checks_layout: bool = True

    def resolve(
        self, raw: RawMeasurements, candidates: Sequence[PatternCandidate]
    ) -> tuple[Layout, list[str]]:
        """Return the layout of `raw`, and notices of what the data decided, or raise FileError."""
        self._check_row_count(candidates[0])
        layouts = self._list_plausible_layouts(raw, candidates)
        permitted = [layout for layout in layouts if not self._is_contradiction(layout)]
        default = next((layout for layout in permitted if not layout.arrangement.is_shifted), None)
        layout = default
        if self.checks_layout and layouts:
            ranked = list(dict.fromkeys([*filter(None, [default]), *permitted, *layouts]))
            best = find_best_layout(ranked)
            layout = best if best is default or best.has_clear_image else default
        if layout is None:
            raise FileError(f"{raw.source}: {self._describe_mismatch(raw, candidates[0])}")
        description = self._describe_layout(layout, default)
        if self._is_contradiction(layout):
            raise make_contradiction_error(raw, description)
        notices = [f"taking the readings with {description}"] if description else []
        notices += self._check_count(raw, layout)
        if self.checks_layout and layout.lacks_image:
            notices.append(
                "warning: no common layout of the readings shows an image; check that they belong "
                "to these patterns, in this order"
            )
        return layout, notices

    def _check_row_count(self, candidate: PatternCandidate) -> None:
        if self.row_count is None:
            return
        if not candidate.can_truncate:
            raise ValueError(
                "--rows is for a matrix, Hadamard patterns or sinusoids; "
                f"{candidate.sample_operator!r} needs all readings"
            )
        if self.row_count % candidate.phase_count:
            raise ValueError(
                f"--rows must be a multiple of the {candidate.phase_count} phase steps, "
                f"got {self.row_count}"
            )

    def _list_plausible_layouts(
        self, raw: RawMeasurements, candidates: Sequence[PatternCandidate]
    ) -> list[Layout]:
        if not self.checks_layout:
            description = candidates[0].description
            candidates = [other for other in candidates if other.description == description]
        layouts = [
            layout
            for layout in list_layouts(raw.values, candidates, row_count=self.row_count)
            if not (raw.has_columns and layout.frame_count > 1)
        ]

        def is_plausible(layout: Layout) -> bool:
            if not layout.has_pairs or (self.pairs and not layout.arrangement.description):
                return True
            # A second column is usually another quantity, and a shift needs its own evidence.
            needs_evidence = self.pairs is False or layout.arrangement.is_shifted
            needs_evidence |= raw.has_columns and 2 in raw.values.shape and not self.pairs
            return bool(layout.pair_verdict) if needs_evidence else layout.pair_verdict is not False

        layouts = list(filter(is_plausible, layouts))
        pairs = [layout for layout in layouts if layout.has_pairs and layout.pair_verdict]
        if self.pairs is None and pairs:
            # Half of a pair shows the image about as well, as patterns of 0 and 1.
            best = max(pairs, key=attrgetter("evidence_per_value"))
            highest = max(layout.evidence_per_value for layout in layouts)
            if best.has_clear_image and best.evidence_per_value > _MIN_PAIR_EVIDENCE * highest:
                return sort_layouts(pairs)
        return sort_layouts(layouts)

    def _is_contradiction(self, layout: Layout) -> bool:
        return layout.candidate.is_contradiction or self.pairs not in (None, layout.has_pairs)

    def _describe_layout(self, layout: Layout, default: Layout | None) -> str:
        """Return what the data decided, as options where there are any."""
        parts = [layout.candidate.description, layout.arrangement.description]
        if self.pairs is None and layout.has_pairs:
            is_implied = layout.candidate.is_count_fixed and layout.pair_verdict
            parts.insert(1, "" if is_implied else "--pairs")
        elif self.pairs not in (None, layout.has_pairs):
            parts.insert(1, "--pairs" if layout.has_pairs else "--no-pairs")
        if not any(parts) and default is not None and layout is not default:
            is_transposed = layout.arrangement.values.shape == default.arrangement.values.shape
            parts = ["their axes transposed" if is_transposed else f"{layout.count} for each frame"]
        return ", ".join(filter(None, parts))

    def _check_count(self, raw: RawMeasurements, layout: Layout) -> list[str]:
        """Raise or return notices where the number of readings may hide lost or surplus ones."""
        candidate = layout.candidate
        if self.checks_layout and raw.values.ndim == 1 and layout.has_image_in_first_frame_only:
            raise FileError(
                f"{raw.source}: has {raw.values.size} readings, enough for {layout.frame_count} "
                f"frames, but only the first shows an image; to use it, give --rows {layout.count}"
            )
        if layout.arrangement.values.shape[2] * candidate.phase_count == candidate.pattern_count:
            return []
        if self._find_lost_line(raw, candidate):
            raise FileError(f"{raw.source}: {self._describe_mismatch(raw, candidate)}")
        return [f"{line}; check that no reading is lost there" for line in raw.skipped_lines[:1]]

    def _find_lost_line(self, raw: RawMeasurements, candidate: PatternCandidate) -> str | None:
        """Return a line that the table skipped, if such lines account for the missing readings."""
        lines = raw.skipped_lines
        count = candidate.block_count * candidate.pattern_count * candidate.channel_count
        missing_counts = {count * size - raw.values.size for size in (1, 2)}
        is_explained = missing_counts & {len(lines), len(lines) - 1} - {0}
        return lines[0] if lines and is_explained else None

    def _describe_mismatch(self, raw: RawMeasurements, candidate: PatternCandidate) -> str:
        values, count = raw.values, candidate.pattern_count
        row_count = self.row_count or (count if candidate.is_count_fixed else 1)
        if (
            raw.table
            and raw.has_columns
            and candidate.block_count == 1
            and len(values) >= row_count
        ):
            pairs = ", give --pairs for positive and negative frames" * (values.shape[1] == 2)
            return (
                f"has several columns; name one of {raw.table.format_names()}, as in "
                f"{raw.source.file}:{raw.table.names[0]}{pairs}, or take each as a frame with :all"
            )
        actual = (
            f"{values.size} readings" if values.ndim < 2 else f"readings of shape {values.shape}"
        )
        expected = f"there are {'' if candidate.is_count_fixed else 'at most '}{count} patterns"
        if self.pairs:
            expected += " to be displayed in pairs"
        if candidate.phase_count > 1:
            expected += f" in groups of {candidate.phase_count} phase steps"
        if candidate.block_count > 1:
            expected += (
                f" for each of the {candidate.block_count} blocks of an image of shape "
                f"{candidate.sample_operator.shape}"
            )
        if candidate.channel_count > 1:
            expected += f" and {candidate.channel_count} channels"
        if line := self._find_lost_line(raw, candidate):
            return f"has {actual}, but {expected}; {line}"
        if self.row_count is not None:
            return f"has {actual}, but --rows is {self.row_count} and {expected}"
        is_single = candidate.block_count == candidate.channel_count == 1
        if values.ndim == 1 and is_single and candidate.can_truncate:
            usable = min(values.size // (1 + bool(self.pairs)), count)
            usable -= usable % candidate.phase_count
            expected += f"; to use the first of each, give --rows {usable}"
        return f"has {actual}, but {expected}"
