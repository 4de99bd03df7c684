"""The trials of a comparison: one for each image, method, rate and noise level."""

import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from math import inf
from statistics import fmean
from typing import Any

import numpy as np

import subnyq
from subnyq._runtime.tasks import ProgressCallback
from subnyq._validation import Array, check_choice, check_number
from subnyq.evaluate.ground_truth import PEAK, GroundTruth
from subnyq.evaluate.method_specs import MethodSpec
from subnyq.evaluate.metrics import psnr, ssim
from subnyq.io.arrays import INPUT_IMAGE_SUFFIXES
from subnyq.operators.config import OperatorConfig
from subnyq.operators.registry import OPERATORS

_WARM_UP_SIZE = 48
_warmed_up: set[tuple[Any, ...]] = set()


@dataclass(frozen=True)
class Trial:
    image: str
    method: str
    rate: float | None
    noise: float


@dataclass(frozen=True)
class Score:
    """`seconds` is per reconstruction; a clip may need several. `stored_rate` counts padding."""

    psnr: float
    ssim: float
    seconds: float
    stored_rate: float


@dataclass(frozen=True, eq=False)
class Comparison:
    """The protocol. Without `known_noise`, the methods have to estimate the noise level."""

    operator: OperatorConfig
    methods: list[MethodSpec]
    rates: list[float | None]
    noise_levels: list[float]
    known_noise: bool = True

    def __post_init__(self) -> None:
        if not self.rates or not self.noise_levels:
            raise ValueError("rates and noise must not be empty")
        for level in self.noise_levels:
            check_number("noise", level)
        for config, rate in product(self.operators.values(), self.rates):
            config.check_rate(rate)

    @cached_property
    def operators(self) -> dict[str, OperatorConfig]:
        """Map each method's label to the operator that measures for it."""
        configs, by_label = {(self.operator.name, None): self.operator}, {}
        for method in self.methods:
            name = method.operator or self.operator.name
            check_choice("operator", name, OPERATORS)
            has_weights = "weights" in OPERATORS[name].option_names
            weights = method.settings.get("weights") if has_weights else None
            if (name, weights) not in configs:
                configs[name, weights] = OperatorConfig(name, self.operator.seed, weights=weights)
            by_label[method.label] = configs[name, weights]
        return by_label

    @property
    def frame_count(self) -> int:
        """The frames in one snapshot, or 0 if no operator has a frame axis."""
        return max(config.frame_count or 0 for config in self.operators.values())

    @property
    def is_spectral(self) -> bool:
        return any(
            config.entry.load_class().is_spectral is True for config in self.operators.values()
        )

    @property
    def input_suffixes(self) -> tuple[str, ...]:
        """The files that a directory contributes. Clips and cubes are usually MATLAB files."""
        return (*INPUT_IMAGE_SUFFIXES, *[".mat"] * bool(self.frame_count or self.is_spectral))

    @property
    def trials_per_image(self) -> int:
        return len(self.methods) * len(self.rates) * len(self.noise_levels)

    def get_method(self, label: str) -> MethodSpec:
        return next(method for method in self.methods if method.label == label)

    def iterate_trials(self, image: str) -> Iterator[Trial]:
        for rate, noise, method in product(self.rates, self.noise_levels, self.methods):
            yield Trial(image, method.label, rate, noise)


def run_trial(
    common: tuple[Comparison, GroundTruth], trial: Trial, report_progress: ProgressCallback
) -> tuple[Score, Array]:
    """Return the score, and the reconstructed frames as uint8."""
    comparison, truth = common
    method, config = comparison.get_method(trial.method), comparison.operators[trial.method]
    noise = trial.noise if comparison.known_noise else None

    def reconstruct(
        method: MethodSpec, frames: Array, start: int = 0
    ) -> tuple[Array, float, float]:
        """Measure and solve one snapshot, or single frames, and time the solver."""
        snapshots = [frames] if config.frame_count else list(frames)
        op = config.build_operator(snapshots[0].shape, trial.rate)
        ys = [  # the noise depends on the content and the frame's index, never on a name
            config.measure(image, op, trial.noise, draw=zlib.crc32(image.tobytes()) + index)
            for index, image in enumerate(snapshots, start)
        ]
        op.data_step(y := ys[0])  # prepares the operator, so that the first method does not pay
        if len(ys) > 1:
            y, op = np.stack(ys), subnyq.FrameSequence([op] * len(ys))
        start_time = time.perf_counter()
        image = method.solve(y, op, noise)
        return image.reshape(frames.shape), time.perf_counter() - start_time, op.rate

    group_size = config.frame_count or (len(truth.frames) if method.is_joint else 1)
    groups = truth.frames.reshape(-1, group_size, *truth.frames.shape[1:])
    key = (method.label, method.fingerprint, config.name, trial.rate, truth.frames.shape[3:])
    if key not in _warmed_up:
        _warmed_up.add(key)
        # A matrix, a mask or a user's method may fit only the whole image.
        faster = {"effort": "fast"} if "effort" in method.settings else {}
        for attempt in (
            (method, groups[0, :, :_WARM_UP_SIZE, :_WARM_UP_SIZE]),
            (replace(method, settings=method.settings | faster), groups[0]),
        ):
            with suppress(Exception):  # the trial itself reports any error
                reconstruct(*attempt)
                break
    outcomes = [reconstruct(method, group, index) for index, group in enumerate(groups)]
    images, seconds, rates = zip(*outcomes, strict=True)
    frames = np.concatenate(images)
    frames = (np.abs(frames) if np.iscomplexobj(frames) else frames).clip(0, PEAK)
    score = Score(*_compute_quality(frames, truth), fmean(seconds), float(rates[0]))
    return score, np.rint(frames).astype(np.uint8)


def _compute_quality(frames: Array, truth: GroundTruth) -> tuple[float, float]:
    """Return the mean PSNR and SSIM over the frames, and over the bands of a cube."""
    pairs = list(zip(frames, truth.frames, strict=True))
    if truth.is_cube:
        pairs = [(a[..., band], b[..., band]) for a, b in pairs for band in range(a.shape[2])]
    # One black frame that is recovered exactly would make the mean infinite.
    finite_psnrs = [value for pair in pairs if (value := psnr(*pair, PEAK)) < inf]
    return fmean(finite_psnrs or [inf]), fmean(ssim(*pair, PEAK) for pair in pairs)
