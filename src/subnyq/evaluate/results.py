"""The outcomes of a comparison: its rows, its means, and its protocol in words."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass, field
from itertools import product
from statistics import fmean
from typing import Any

from subnyq import __version__
from subnyq.evaluate.comparison import Comparison, Score, Trial


@dataclass(frozen=True)
class ImageInfo:
    """What the report keeps of a `GroundTruth`."""

    shape: tuple[int, ...]
    is_clip: bool
    is_cube: bool
    peak: float


@dataclass
class Results:
    """A failed trial has its error message as its outcome.

    `previews` holds the report's data URL for each image's name and each successful trial.
    """

    comparison: Comparison
    hardware: str
    images: dict[str, ImageInfo] = field(default_factory=dict)
    outcomes: dict[Trial, Score | str] = field(default_factory=dict)
    previews: dict[str | Trial, str] = field(default_factory=dict)

    @property
    def labels(self) -> list[str]:
        return [method.label for method in self.comparison.methods]

    @property
    def scores(self) -> dict[Trial, Score]:
        return {
            trial: outcome for trial, outcome in self.outcomes.items() if isinstance(outcome, Score)
        }

    def list_rows(self) -> list[dict[str, Any]]:
        """Return one row for each trial, with the columns of results.csv."""
        comparison, rows = self.comparison, []
        rates = {rate: rate or self.compute_stored_rate(rate) for rate in comparison.rates}
        for image, method, rate, noise in product(
            self.images, self.labels, rates, comparison.noise_levels
        ):
            outcome = self.outcomes[Trial(image, method, rate, noise)]
            row = {"image": image, "method": method, "operator": comparison.operators[method].name}
            scores: dict[str, Any] = {
                name: getattr(outcome, name, None) for name in Score.__match_args__
            }
            error = outcome if isinstance(outcome, str) else None
            rows.append(
                {
                    **row,
                    "rate": rates[rate],
                    "noise": noise,
                    **scores,
                    "error": error,
                    "peak": self.images[image].peak,
                }
            )
        return rows

    def compute_mean(
        self, method: str, rate: float | None, noise: float, images: Iterable[str] = ()
    ) -> Score | None:
        """Average over `images`, by default all. None if any failed, as means would not compare."""
        outcomes = [
            self.outcomes[Trial(image, method, rate, noise)] for image in images or self.images
        ]
        scores = [astuple(outcome) for outcome in outcomes if isinstance(outcome, Score)]
        return (
            Score(*map(fmean, zip(*scores, strict=True))) if len(scores) == len(outcomes) else None
        )

    def compute_stored_rate(self, rate: float | None) -> float:
        rates = [score.stored_rate for trial, score in self.scores.items() if trial.rate == rate]
        return fmean(rates) if rates else rate or 1.0

    def format_rate(self, rate: float | None) -> str:
        return f"{100 * rate:g}%" if rate else f"{100 * self.compute_stored_rate(rate):.3g}%"

    def describe_protocol(self) -> dict[str, str]:
        comparison, config, images = self.comparison, self.comparison.operator, self.images.values()
        settings = [
            f"{name} of {'×'.join(map(str, value.shape))}"
            if hasattr(value, "shape")
            else f"{name} {'of its own' if name == 'weights' else value}"
            for name, value in {**config.settings, "seed": config.seed}.items()
        ]
        exceptions = "".join(
            f" {label} is measured with {other.name} instead."
            for label, other in comparison.operators.items()
            if other is not config
        )
        stored = ", ".join(
            f"{100 * self.compute_stored_rate(rate):.3g}%" for rate in comparison.rates
        )
        levels = ", ".join(f"{noise:g}" for noise in comparison.noise_levels)
        peaks = [f"{peak:g}" for peak in sorted({image.peak for image in images})]
        has_clips, has_cubes = any(x.is_clip for x in images), any(x.is_cube for x in images)
        return {
            "Images": f"{format_count(len(images), 'image')}, scaled to 0 to 255 from a peak of "
            f"{' to '.join(dict.fromkeys([peaks[0], peaks[-1]]))}.",
            "Operator": f"{config.name} ({', '.join(settings)}): {config.entry.description}."
            f"{exceptions} Methods with one operator get the same measurements.",
            "Rates": f"{', '.join(map(self.format_rate, comparison.rates))}. Numbers stored over "
            f"numbers in the image, with any padding counted: {stored}.",
            "Noise": (
                f"Gaussian, of standard deviation {levels} in the measurements' units. "
                if any(comparison.noise_levels)
                else "None is added. "
            )
            + f"The methods are {'' if comparison.known_noise else 'not '}given the level.",
            "Quality": "PSNR with peak 255 over all channels together, after clipping to 0 to 255, "
            "with no border cropped. SSIM with an 11×11 Gaussian window of sigma 1.5, averaged "
            "over channels. "
            + "A clip scores the mean over its frames. " * has_clips
            + "A cube scores the mean over its bands. " * has_cubes
            + "Tables and charts give the mean over the images.",
            "Time": f"Wall-clock seconds for one {'reconstruction' if has_clips else 'image'}, "
            f"after a warm-up and with the operator prepared, on {self.hardware}.",
            "Software": f"subnyq {__version__}.",
        }


def format_count(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def format_psnr(psnr: float) -> str:
    return "∞" if psnr == float("inf") else f"{psnr:.2f}"


def format_ssim(ssim: float) -> str:
    return f"{ssim:.4f}"


def format_seconds(seconds: float) -> str:
    return f"{seconds:.{1 + sum(seconds < limit for limit in (10, 0.1, 0.01))}f}"
