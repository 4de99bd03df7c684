"""A comparison as one HTML page that needs no other file and no network."""

from base64 import b64encode
from itertools import product
from math import isqrt
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import colormaps

from subnyq._validation import Array
from subnyq.evaluate.charts import METRICS, X_AXES, Chart, get_series_style
from subnyq.evaluate.comparison import Score, Trial
from subnyq.evaluate.results import Results, format_psnr, format_seconds, format_ssim
from subnyq.evaluate.tables import build_rate_table
from subnyq.io.writers import encode_png

# The page holds about this many pixels, and shows the center of images that would exceed it.
_PAGE_PIXELS = 2**26
_MIN_PREVIEW_SIZE, _MAX_PREVIEW_SIZE = 64, 1024


def compute_preview_size(trial_count: int) -> int:
    return min(max(isqrt(_PAGE_PIXELS // trial_count), _MIN_PREVIEW_SIZE), _MAX_PREVIEW_SIZE)


def encode_preview(frames: Array, size: int) -> str:
    """Return the center of the middle uint8 frame as a data URL; of a cube, the bands' mean."""
    image = frames[len(frames) // 2]
    top, left = (max(0, (length - size) // 2) for length in image.shape[:2])
    crop = image[top : top + size, left : left + size]
    if crop.shape[2:] not in ((), (3,)):
        crop = np.rint(crop.mean(axis=2)).astype(np.uint8)
    return "data:image/png;base64," + b64encode(encode_png(crop)).decode()


def format_html(
    results: Results, charts: dict[tuple[float, str, str], Chart], preview_size: int
) -> str:
    """`charts` is keyed by noise level, metric and x axis."""
    comparison = results.comparison
    loader = PackageLoader(__package__, "page")
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    levels = [
        {
            "noise": f"{noise:g}",
            "table": build_rate_table(results, noise),
            "charts": [
                {axis: charts[noise, metric, axis].inline_svg for axis in X_AXES}
                for metric in METRICS
            ],
        }
        for noise in comparison.noise_levels
    ]
    return environment.get_template("report.html").render(
        methods=comparison.methods,
        styles=[get_series_style(index) for index in range(len(comparison.methods))],
        operator=comparison.operator.name,
        rates=[results.format_rate(rate) for rate in comparison.rates],
        levels=levels,
        images=results.images,
        previews=results.previews,
        preview_size=preview_size,
        protocol=results.describe_protocol(),
        failure_count=len(results.outcomes) - len(results.scores),
        data={
            "trials": _describe_trials(results),
            "colormap": colormaps["inferno"](range(256), bytes=True)[:, :3].tolist(),
        },
    )


def _describe_trials(results: Results) -> dict[str, dict[str, Any]]:
    """The keys are the indices of image, method, rate and noise level, as in "0,2,1,0"."""
    axes = (
        results.images,
        results.labels,
        results.comparison.rates,
        results.comparison.noise_levels,
    )
    trials = {}
    for combination in product(*map(enumerate, axes)):
        indices, values = zip(*combination, strict=True)
        outcome = results.outcomes[trial := Trial(*values)]
        trials[",".join(map(str, indices))] = (
            {
                "preview": results.previews[trial],
                "note": f"{format_psnr(outcome.psnr)} dB · SSIM {format_ssim(outcome.ssim)}",
                "time": f"{format_seconds(outcome.seconds)} s",
            }
            if isinstance(outcome, Score)
            else {"note": f"Failed: {outcome}"}
        )
    return trials
