"""subnyq reconstruct"""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from os.path import isfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import numpy as np
from typer import Argument, Option

from subnyq._settings import parse_settings
from subnyq._validation import Array, check_choice, check_number
from subnyq.cli import options as o
from subnyq.cli.declared_options import add_options
from subnyq.cli.inputs import INPUT_OPTIONS, choose_input
from subnyq.operators.registry.general import resolve_weights_path
from subnyq.registry import METHODS

if TYPE_CHECKING:
    from subnyq import Result
    from subnyq.cli.destination import Destination
    from subnyq.io.writers import OutputSpec

_log = logging.getLogger(__name__)


@add_options(INPUT_OPTIONS)
def reconstruct(
    files: Annotated[
        list[str],
        Argument(metavar="FILE...", help="Measurement files, readings, k-space, or directories."),
    ],
    output: Annotated[
        str,
        Option(
            "--output",
            "-o",
            metavar="OUT",
            help="A directory; or .png, .gif, .tif, .npy, .mat, .cfl, .nii, .nii.gz.",
        ),
    ],
    method: Annotated[
        str | None,
        Option(metavar="M", help="See `subnyq methods`. Default: chosen by the operator."),
    ] = None,
    effort: o.Effort = "balanced",
    noise: Annotated[
        float | None,
        Option(metavar="S", help="The readings' noise. Default: the file's, or else estimated."),
    ] = None,
    bounds: Annotated[
        str | None, Option(metavar="LOW,HIGH", help="Limits of the pixels; one may be empty.")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="A setting of the method; may be repeated."),
    ] = None,
    weights: o.Weights = None,
    device: o.Device = None,
    wavelengths: Annotated[
        str | None,
        Option(
            metavar="FIRST,LAST",
            help="The bands in nm, or a file of them. Adds an sRGB preview beside the cube; "
            "a .png or .gif output is the preview alone.",
        ),
    ] = None,
    suffix: Annotated[
        str | None, Option("--format", metavar="SUFFIX", help="The format within a directory.")
    ] = None,
    force: o.Force = False,
    resume: o.Resume = False,
    scheduler: o.Scheduler = None,
    **options: Any,
) -> int:
    """Reconstruct images from measurement files, raw readings, snapshots or k-space."""
    from subnyq.cli.batch import Job, run_batch
    from subnyq.cli.destination import Destination
    from subnyq.io.arrays import ArraySource
    from subnyq.io.writers import IMAGE_FORMATS, check_output, write_image
    from subnyq.priors.base import EFFORTS

    check_choice("effort", effort, EFFORTS)
    if method is not None:
        check_choice("method", method, METHODS)
    settings: dict[str, Any] = {
        "method": method,
        "effort": effort,
        "noise": None if noise is None else check_number("noise", noise),
        "bounds": None if bounds is None else o.parse_bounds(bounds),
        "weights": resolve_weights_path(weights),
        "device": device,
    }
    settings = {name: value for name, value in settings.items() if value is not None}
    assigned = parse_settings(assignments or [])
    settings |= assigned
    reader = choose_input(settings, **options)
    option_paths = o.get_option_paths(options, INPUT_OPTIONS) | {
        name: value
        for name, value in settings.items()
        if name in ("weights", *assigned) and isinstance(value, str) and isfile(value)  # noqa: PTH113
    }
    if wavelengths is not None:
        option_paths["wavelengths"] = wavelengths
    destination = Destination(
        output, files, reader.suffixes, IMAGE_FORMATS, option_paths=option_paths, suffix=suffix,
        options={"subcommand": "reconstruct", **options, **settings, "device": None},
        force=force, resume=resume,
    )  # fmt: skip

    def plan_job(source: ArraySource) -> Job:
        spec, common, items = reader.read(source)
        file = destination.get_file(source, spec.default_suffix)
        preview = (
            None if wavelengths is None else _plan_preview(file, spec, wavelengths, destination)
        )
        if preview is None or preview.file != file:
            check_output(file, spec, overwrite=destination.may_exist)

        def finish(results: list[Result]) -> str:
            is_stack = spec.frame_count is not None
            images = np.stack([result.image for result in results]) if is_stack else None
            image = results[0].image if images is None else images.reshape(-1, *spec.shape)
            write = partial(
                write_image, image=image, depth=spec.depth, stacked=is_stack, layout=spec.layout
            )
            if preview is not None:
                write_preview = partial(
                    write, image=preview.render(image), depth="uint8", layout=None
                )
                if preview.file == file:
                    write = write_preview
                else:
                    destination.write_companion(preview.file, write_preview)
            destination.write(source, file, write)
            for warning in dict.fromkeys(text for result in results for text in result.warnings):
                _log.warning("%s: warning: %s", source, warning)
            return f"{file}: {_summarize_results(results, spec)}"

        return Job(reader.solve, common, items, finish)

    return run_batch("Reconstructing", destination, plan_job, scheduler)


class _Preview(NamedTuple):
    file: Path
    render: Callable[[Array], Array]


def _plan_preview(
    file: Path, spec: OutputSpec, wavelengths: str, destination: Destination
) -> _Preview:
    """Return the sRGB rendering of a cube: `file` itself if it is a PNG or GIF, else beside it."""
    from subnyq.io.srgb import read_wavelengths, render_srgb
    from subnyq.io.writers import check_output, get_suffix

    bands = read_wavelengths(wavelengths, spec.channel_count)
    if get_suffix(file) not in (".png", ".gif"):
        file = file.with_suffix(".png" if spec.frame_count is None else ".gif")
    destination.input_files.check_not_replaced([file])
    check_output(file, replace(spec, shape=(*spec.shape[:2], 3)), overwrite=destination.may_exist)
    return _Preview(file, lambda image: render_srgb(image, bands))


def _summarize_results(results: list[Result], spec: OutputSpec) -> str:
    from subnyq.calibration.capture import summarize_calibration

    frames = "" if spec.frame_count is None else f"{spec.frame_count} frames of "
    noise, _, corrections = summarize_calibration(results).partition(", ")
    seconds = sum(result.seconds for result in results)
    summary = f"{frames}{o.format_shape(spec.shape)}, {results[0].method}, {noise}, {seconds:.2f} s"
    return f"{summary}; {corrections}" if corrections else summary
