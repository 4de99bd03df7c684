"""The score tables of a comparison, and their CSV and Markdown. Users' names stay text."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from io import StringIO
from statistics import fmean
from typing import Any

from subnyq.evaluate.comparison import Score
from subnyq.evaluate.results import Results, format_count, format_psnr, format_seconds, format_ssim

MISSING = "\N{EN DASH}"
_FORMATTERS = {"psnr": format_psnr, "ssim": format_ssim}


@dataclass(frozen=True)
class Cell:
    text: str
    is_best: bool = False


@dataclass(frozen=True)
class Column:
    """A cell for each method. Adjacent columns of one `group` share that heading."""

    group: str
    heading: str
    cells: list[Cell]


@dataclass(frozen=True)
class ScoreTable:
    caption: str
    labels: list[str]
    columns: list[Column]


def build_rate_table(results: Results, noise: float, image: str | None = None) -> ScoreTable:
    """Tabulate PSNR and SSIM at each rate, and the time, for one image or the mean of all."""
    images = [] if image is None else [image]
    scores = {
        rate: [results.compute_mean(label, rate, noise, images) for label in results.labels]
        for rate in results.comparison.rates
    }
    columns = [
        Column(results.format_rate(rate), metric.upper(), _make_cells(scores[rate], metric))
        for rate in scores
        for metric in _FORMATTERS
    ]
    times = (
        [score.seconds for score in row if score] for row in zip(*scores.values(), strict=True)
    )
    columns.append(
        Column("", "Time (s)", [Cell(format_seconds(fmean(t)) if t else MISSING) for t in times])
    )
    count = format_count(len(results.images), "image")
    subject = (
        f"PSNR (dB), SSIM and time on {image}"
        if images
        else f"Mean PSNR (dB), SSIM and time over {count}"
    )
    return ScoreTable(_format_caption(results, subject, noise), results.labels, columns)


def build_image_table(results: Results, rate: float | None, noise: float) -> ScoreTable:
    """Tabulate the PSNR of every image, and their mean, at one rate."""
    columns = [
        Column(
            "",
            heading,
            _make_cells(
                [results.compute_mean(label, rate, noise, images) for label in results.labels],
                "psnr",
            ),
        )
        for heading, images in [*((name, [name]) for name in results.images), ("Mean", [])]
    ]
    subject = f"PSNR (dB) on each image at {results.format_rate(rate)}"
    return ScoreTable(_format_caption(results, subject, noise), results.labels, columns)


def _make_cells(scores: list[Score | None], metric: str) -> list[Cell]:
    """The best is marked only among several, and scores that print alike are equal."""
    format_value = _FORMATTERS[metric]
    values = [getattr(score, metric) for score in scores if score]
    best = format_value(max(values)) if len(values) > 1 else None
    texts = [format_value(getattr(score, metric)) if score else MISSING for score in scores]
    return [Cell(text, text == best) for text in texts]


def _format_caption(results: Results, subject: str, noise: float) -> str:
    name, operators = results.comparison.operator.name, results.comparison.operators
    others = [
        f"{other.name} for {label}" for label, other in operators.items() if other.name != name
    ]
    exceptions = f" ({', '.join(others)})" if others else ""
    noise_text = f"noise of standard deviation {noise:g}" if noise else "no noise"
    return f"{subject}, with the {name} operator{exceptions} and {noise_text}."


def format_csv(rows: list[dict[str, Any]]) -> str:
    def format_cell(value: Any) -> str:
        if isinstance(value, str):  # a spreadsheet would evaluate a cell that starts like a formula
            return "'" + value if value.lstrip().startswith(("=", "+", "-", "@")) else value
        return "" if value is None else f"{value:.6g}"

    stream = StringIO()
    csv.writer(stream).writerows([list(rows[0]), *(map(format_cell, row.values()) for row in rows)])
    return stream.getvalue()


def format_markdown(tables: Sequence[ScoreTable]) -> str:
    lines = []
    for table in tables:
        headings = [
            _escape_markdown(f"{column.group} {column.heading}") for column in table.columns
        ]
        rows = [["Method", *headings], [":---", *["---:"] * len(headings)]]
        for index, label in enumerate(table.labels):
            cells = [column.cells[index] for column in table.columns]
            texts = [f"**{cell.text}**" if cell.is_best else cell.text for cell in cells]
            rows.append([_escape_markdown(label), *texts])
        lines += [
            _escape_markdown(table.caption),
            "",
            *(f"| {' | '.join(row)} |" for row in rows),
            "",
        ]
    return "\n".join(lines)


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$!])", r"\\\1", " ".join(text.split()))
