"""Runs the trials of a comparison, for the library and the command alike."""

import platform
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path

from subnyq._errors import format_error
from subnyq._runtime.tasks import Task, run_tasks
from subnyq._runtime.threads import get_thread_count
from subnyq._validation import Array, check_number
from subnyq.evaluate.comparison import Comparison, Score, Trial, run_trial
from subnyq.evaluate.ground_truth import GroundTruth, make_ground_truth
from subnyq.evaluate.results import ImageInfo, Results, format_count
from subnyq.io.arrays import ArraySource, read_ground_truth
from subnyq.io.pixels import ImageFile


def run_comparison(
    comparison: Comparison,
    images: Mapping[str, ArraySource | Array],
    *,
    output_path: Path | None,
    input_paths: Collection[Path],
    overwrite: bool,
    resume: bool,
    is_gray: bool,
    is_video: bool,
    peak: float | None,
    scheduler: str | None,
    on_invalid_image: Callable[[ValueError], object],
    on_failure: Callable[[str], object],
    on_progress: Callable[[int, int], object],
) -> Results:
    """Run every trial, and write the output directory if `output_path` is given.

    `on_failure` gets each distinct error of a method once. `on_progress` gets the numbers of
    finished trials and of all trials.
    """
    peak = None if peak is None else check_number("peak", peak, positive=True)
    output = None
    if output_path is not None:
        from subnyq.evaluate.output import OutputDirectory  # imports matplotlib

        files = {
            image.file.resolve() for image in images.values() if isinstance(image, ArraySource)
        }
        output = OutputDirectory(
            output_path,
            comparison,
            images,
            input_paths={*files, *input_paths},
            overwrite=overwrite,
            resume=resume,
        )
    threads = f"{format_count(get_thread_count(), 'thread')} of an {platform.machine()} processor"
    results = Results(comparison, threads if scheduler is None else "the workers of a Dask cluster")

    def record_score(trial: Trial, score: Score, frames: Array) -> None:
        results.outcomes[trial] = score
        if output:
            output.save_trial(results, trial, score, frames)

    def iterate_tasks() -> Iterator[Task]:
        for name, source in images.items():
            try:
                truth = _load_image(
                    comparison, name, source, peak, is_gray=is_gray, is_video=is_video
                )
            except ValueError as error:
                on_invalid_image(error)
                continue
            results.images[name] = ImageInfo(truth.shape, truth.is_clip, truth.is_cube, truth.peak)
            if output:
                output.add_image(results, name, truth)
            common = (comparison, truth)
            for trial in comparison.iterate_trials(name):
                if output and (cached := output.load_trial(trial, truth)):
                    record_score(trial, *cached)
                else:
                    yield Task(run_trial, common, trial, trial)

    reported = set()
    for task, outcome in run_tasks(iterate_tasks(), scheduler):
        on_progress(len(results.outcomes) + 1, len(images) * comparison.trials_per_image)
        if not isinstance(outcome, Exception):
            record_score(task.tag, *outcome)
            continue
        results.outcomes[task.tag] = message = format_error(outcome)
        if (task.tag.method, message) not in reported:
            reported.add((task.tag.method, message))
            on_failure(f"{task.tag.method} failed on {task.tag.image}: {message}")
    if output and results.scores:
        output.write_report(results)
    return results


def _load_image(
    comparison: Comparison,
    name: str,
    source: ArraySource | Array,
    peak: float | None,
    *,
    is_gray: bool,
    is_video: bool,
) -> GroundTruth:
    configs = comparison.operators.values()
    has_frames = is_video or comparison.frame_count > 0
    if isinstance(source, ArraySource):
        image, origin = read_ground_truth(source, has_frames=has_frames), str(source)
    else:
        image, origin = ImageFile(source, has_frames and source.ndim > 2), f"image {name!r}"
    try:
        return make_ground_truth(
            origin,
            image,
            peak=peak,
            is_gray=is_gray or any(config.entry.is_grayscale for config in configs),
            is_spectral=comparison.is_spectral,
            frame_count=comparison.frame_count,
        )
    except ValueError as error:
        raise ValueError(f"{origin}: {error}") from None
