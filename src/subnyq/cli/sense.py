"""subnyq sense"""

import zlib
from functools import partial
from io import BytesIO
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from typer import Argument, Option

from subnyq._validation import check_number
from subnyq.cli import options as o
from subnyq.cli.declared_options import add_options
from subnyq.operators.config import OperatorConfig

if TYPE_CHECKING:
    from subnyq.io.pixels import ImageFile


@add_options(o.OPERATOR_OPTIONS)
def sense(
    images: Annotated[
        list[str], Argument(metavar="IMAGE...", help="Images, arrays or directories.")
    ],
    output: Annotated[
        str, Option("--output", "-o", metavar="OUT", help="An .npz file, or a directory.")
    ],
    rate: o.Rate = None,
    operator: o.OperatorName = None,
    seed: o.Seed = 0,
    noise: Annotated[
        float,
        Option(metavar="S", help="Add Gaussian noise of this standard deviation."),
    ] = 0.0,
    grey: o.Grey = False,
    force: o.Force = False,
    resume: o.Resume = False,
    scheduler: o.Scheduler = None,
    **options: Any,
) -> int:
    """Measure images with a simulated instrument."""
    from subnyq.cli.batch import Job, run_batch
    from subnyq.cli.destination import Destination
    from subnyq.io.arrays import INPUT_IMAGE_SUFFIXES, ArraySource, read_ground_truth
    from subnyq.io.filesystem import FileError, check_writable, write_atomic

    config = o.build_operator_config(operator, seed, **options)
    config.check_rate(rate)
    common = (config, rate, check_number("noise", noise), grey)
    settings = {"operator": config.name, "rate": rate, "seed": seed, "noise": noise, "grey": grey}
    destination = Destination(
        output, images, INPUT_IMAGE_SUFFIXES, (".npz",), options=settings | options,
        option_paths=o.get_option_paths(options, o.OPERATOR_OPTIONS), force=force, resume=resume,
    )  # fmt: skip

    def plan_job(source: ArraySource) -> Job:
        file = destination.get_file(source, ".npz")
        check_writable(file, overwrite=destination.may_exist)
        image = read_ground_truth(source, has_frames=config.frame_count is not None)
        if image.has_frames and config.frame_count is None:
            raise FileError(
                f"{source}: holds {len(image.pixels)} frames, but {config.name} measures one image"
            )

        def finish(results: list[tuple[bytes, str]]) -> str:
            [(content, summary)] = results
            destination.write(source, file, partial(write_atomic, content=content))
            return f"{file}: {summary}"

        return Job(_measure_image, common, [image], finish)

    return run_batch("Measuring", destination, plan_job, scheduler)


def _measure_image(
    common: tuple[OperatorConfig, float | None, float, bool], file: ImageFile, report: object
) -> tuple[bytes, str]:
    """Return the content of the measurement file, and a summary."""
    from subnyq.io.images import to_grayscale
    from subnyq.io.measurements import dump

    config, rate, noise, is_grayscale = common
    frames = file.pixels if file.has_frames else [file.pixels]
    frames = [
        config.prepare_image(to_grayscale(frame) if is_grayscale else frame) for frame in frames
    ]
    image = np.stack(frames) if file.has_frames else frames[0]
    op = config.build_operator(image.shape, rate)
    # Each image gets its own noise, whatever its name and its index in the run.
    draw = zlib.crc32(file.pixels.tobytes()) if noise else 0
    y = config.measure(image, op, noise, draw=draw)
    is_boolean = file.peak == 1 and file.pixels.dtype == np.uint8
    stream = BytesIO()
    dump(stream, y, op, noise=noise, depth="bool" if is_boolean else file.pixels.dtype.name)
    summary = f"{op.count:,} measurements of {o.format_shape(op.shape)}, rate {op.rate:.4g}"
    return stream.getvalue(), summary
