"""subnyq demo"""

from itertools import count
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from subnyq.cli import options as o
from subnyq.cli.terminal import print_result, show_progress
from subnyq.operators.config import OperatorConfig

# The astronaut's face, as (top, left, side).
_DETAIL = (72, 160, 128)
_SIMULATED: dict[str, Any] = {"noise": 0.0, "calibrate": False}


def demo(
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIRECTORY", help="Where the image is written.")
    ] = Path(),
    rate: Annotated[float, Option(metavar="R", help="Measurements per pixel.")] = 0.1,
    operator: o.OperatorName = None,
    force: Annotated[
        bool, Option("--force", help="Replace demo.png, instead of taking the next free name.")
    ] = False,
) -> None:
    """Measure a photograph, reconstruct it, and draw the result."""
    from skimage.data import astronaut

    import subnyq
    from subnyq.evaluate.montage import make_montage
    from subnyq.io.filesystem import check_writable, write_atomic
    from subnyq.io.writers import encode_png

    config = OperatorConfig(operator or "spectral")
    names = (output / (f"demo-{number}.png" if number > 1 else "demo.png") for number in count(1))
    file = next(name for name in names if force or not name.exists())
    check_writable(file, overwrite=force)
    image = config.prepare_image(astronaut())
    op = config.build_operator(image.shape, rate)
    y = config.measure(image, op)
    print_result(
        f"Took {op.count:,} measurements of {o.format_shape(op.shape)} values: rate {op.rate:.3g}"
    )

    corner = image[:48, :48]  # loads the kernels, so that the time below is the method's
    small = config.build_operator(corner.shape, rate)
    subnyq.reconstruct(config.measure(corner, small), small, **_SIMULATED)
    with show_progress("Reconstructing") as update:
        result = subnyq.reconstruct(
            y, op, on_step=lambda step: update(step.done, step.total), **_SIMULATED
        )
    linear, final = (
        (abs(estimate) if op.complex_image else estimate).clip(0, 255)
        for estimate in (
            subnyq.reconstruct(y, op, method="linear", **_SIMULATED).image,
            result.image,
        )
    )
    before, after = subnyq.psnr(linear, image), subnyq.psnr(final, image)
    print_result(f"Linear estimate: PSNR {before:.2f} dB")
    print_result(
        f"Reconstruction:  PSNR {after:.2f} dB in {result.seconds:.2f} s ({result.method})"
    )
    panels = {
        "Original": image,
        f"Linear estimate from {100 * op.rate:.3g}%: {before:.1f} dB": linear,
        f"subnyq from {100 * op.rate:.3g}%: {after:.1f} dB": final,
    }
    write_atomic(file, encode_png(make_montage(panels, _DETAIL)), overwrite=force)
    print_result(f"Wrote {file}")
