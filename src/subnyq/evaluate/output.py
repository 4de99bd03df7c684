"""The output directory of a comparison: its files, and the cache that lets a run resume."""

import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict
from hashlib import sha256
from itertools import count, product
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from subnyq import __version__
from subnyq._validation import Array
from subnyq.evaluate import charts, report, tables
from subnyq.evaluate.bibliography import format_bibliography
from subnyq.evaluate.comparison import Comparison, Score, Trial
from subnyq.evaluate.ground_truth import GroundTruth
from subnyq.evaluate.latex import format_latex
from subnyq.evaluate.results import Results
from subnyq.io.filesystem import ExistingFileError, FileError, check_output_directory, write_atomic
from subnyq.io.images import read_image_file
from subnyq.io.writers import write_image

_CACHE = ".scores"
_ENTRIES = (
    *("results.csv", "table.md", "table.tex", "per-image.md", "per-image.tex", "report.html"),
    *("references.bib", "charts", "tables", "reconstructions"),
)
_MAX_NAME_LENGTH = 60


class OutputDirectory:
    """Stores each trial as it finishes, under a digest of everything that it depends on."""

    def __init__(
        self,
        path: Path,
        comparison: Comparison,
        image_names: Collection[str],
        *,
        input_paths: Collection[Path],
        overwrite: bool,
        resume: bool,
    ) -> None:
        if overwrite and resume:
            raise ValueError("give --force to replace results or --resume to reuse them, not both")
        check_output_directory(path)
        for entry in (path / name for name in _ENTRIES if os.path.lexists(path / name)):
            if any(path.is_relative_to(entry.resolve()) for path in input_paths):
                raise FileError(f"{entry}: holds an input of this run; choose another output")
            if not (overwrite or (resume and (path / _CACHE).is_dir())):
                raise ExistingFileError(
                    f"{entry}: already exists; to replace it give --force (in Python, "
                    "overwrite=True)"
                    + ", or --resume to reuse its trials"
                    * (path / _CACHE).is_dir()
                )
        self._path, self._comparison, self._resume = path, comparison, resume
        self._preview_size = report.compute_preview_size(
            len(image_names) * comparison.trials_per_image
        )
        self._image_stems = _make_file_stems(image_names)
        self._method_stems = _make_file_stems(method.label for method in comparison.methods)
        self._method_digests = {
            method.label: _compute_digest(
                (
                    __version__,
                    comparison.known_noise,
                    method.fingerprint,
                    method.settings,
                    method.is_joint,
                    vars(config),
                )
            )
            for method, config in zip(
                comparison.methods, comparison.operators.values(), strict=True
            )
        }
        self._image_digests: dict[str, str] = {}

    def add_image(self, results: Results, name: str, truth: GroundTruth) -> None:
        self._image_digests[name] = _compute_digest((truth.frames, truth.is_clip, truth.is_cube))
        frames = np.rint(truth.frames).astype(np.uint8)
        self._write_frames(name, "original", frames)
        results.previews[name] = report.encode_preview(frames, self._preview_size)

    def load_trial(self, trial: Trial, truth: GroundTruth) -> tuple[Score, Array] | None:
        """Return an earlier run's result, if its reconstruction is still unchanged on disk."""
        if self._resume:
            with suppress(OSError, ValueError, KeyError, TypeError):
                record = json.loads(self._get_record_path(trial).read_bytes())
                frames = read_image_file(self._path / record["file"]).pixels.reshape(
                    truth.frames.shape
                )
                if _compute_digest(frames) == record["digest"]:
                    return Score(**record["score"]), frames
        return None

    def save_trial(self, results: Results, trial: Trial, score: Score, frames: Array) -> None:
        stem = self._method_stems[trial.method] + (
            f"_rate{_format_number(trial.rate)}" if trial.rate else ""
        )
        (self._path / _CACHE).mkdir(exist_ok=True)
        file = self._write_frames(trial.image, f"{stem}_noise{_format_number(trial.noise)}", frames)
        record = {
            "file": file.as_posix(),
            "digest": _compute_digest(frames),
            "score": asdict(score),
        }
        write_atomic(self._get_record_path(trial), json.dumps(record).encode(), overwrite=True)
        results.previews[trial] = report.encode_preview(frames, self._preview_size)

    def write_report(self, results: Results) -> None:
        for name, content in self._render_files(results):
            encoded = content.encode(errors="replace") if isinstance(content, str) else content
            write_atomic(self._path / name, encoded, overwrite=True)

    def _render_files(self, results: Results) -> Iterator[tuple[str, str | bytes]]:
        levels, rates = self._comparison.noise_levels, self._comparison.rates
        yield "results.csv", tables.format_csv(results.list_rows())
        yield "references.bib", format_bibliography(self._comparison.methods)
        score_tables = {
            "table": [tables.build_rate_table(results, noise) for noise in levels],
            "per-image": [
                tables.build_image_table(results, rate, noise)
                for noise, rate in product(levels, rates)
            ],
        }
        for name in results.images:
            score_tables[f"tables/{self._image_stems[name]}"] = [
                tables.build_rate_table(results, noise, name) for noise in levels
            ]
        for stem, group in score_tables.items():
            yield f"{stem}.md", tables.format_markdown(group)
            yield f"{stem}.tex", format_latex(group)
        drawn = {
            key: charts.draw_chart(results, *key)
            for key in product(levels, charts.METRICS, charts.X_AXES)
        }
        for (noise, metric, x_axis), chart in drawn.items():
            for suffix, content in chart.files.items():
                yield f"charts/{metric}-{x_axis}_noise{_format_number(noise)}{suffix}", content
        yield "report.html", report.format_html(results, drawn, self._preview_size)

    def _write_frames(self, image_name: str, stem: str, frames: Array) -> Path:
        is_stack = len(frames) > 1
        suffix = ".tif" if is_stack or prod(frames.shape[3:]) not in (1, 3) else ".png"
        file = Path("reconstructions", self._image_stems[image_name], stem + suffix)
        pixels = frames if is_stack else frames[0]
        write_image(self._path / file, pixels, depth="uint8", stacked=is_stack, overwrite=True)
        return file

    def _get_record_path(self, trial: Trial) -> Path:
        key = (
            self._image_digests[trial.image],
            self._method_digests[trial.method],
            trial.rate,
            trial.noise,
        )
        return self._path / _CACHE / f"{_compute_digest(key)}.json"


def _format_number(value: float) -> str:
    return repr(value).removesuffix(".0")


def _make_file_stems(names: Iterable[str]) -> dict[str, str]:
    """Map each name to a portable stem that is unique even where case is ignored."""
    stems, used = {}, set()
    for name in names:
        base = re.sub(r"[^\w.=@+-]+", "_", name)[:_MAX_NAME_LENGTH].strip("._") or "_"
        candidates = (base if number == 1 else f"{base}-{number}" for number in count(1))
        stems[name] = next(stem for stem in candidates if stem.casefold() not in used)
        used.add(stems[name].casefold())
    return stems


def _compute_digest(value: Any) -> str:
    """Hash arrays, and files that a setting names, by their content."""
    if hasattr(value, "tocoo"):
        value = (value.shape, *value.tocoo().coords, value.tocoo().data)
    if isinstance(value, Mapping):
        value = sorted(value.items())
    if isinstance(value, tuple | list):
        value = [_compute_digest(item) for item in value]
    elif isinstance(value, np.ndarray):
        value = (value.shape, value.dtype, sha256(np.ascontiguousarray(value).data).digest())
    elif isinstance(value, str | Path) and Path(value).suffix and Path(value).is_file():
        value = sha256(Path(value).read_bytes()).digest()
    return sha256(ascii(value).encode()).hexdigest()[:32]
