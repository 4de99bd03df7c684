"""subnyq patterns"""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from subnyq._validation import check_choice
from subnyq.cli import options as o
from subnyq.cli.declared_options import add_options
from subnyq.cli.terminal import print_result, show_progress


@add_options(o.OPERATOR_OPTIONS)
def patterns(
    output: Annotated[
        Path,
        Option(
            "--output", "-o", metavar="OUT", help="A directory for images; or .npy, .mat, .cfl."
        ),
    ],
    file: Annotated[
        Path | None, Argument(metavar="[FILE]", help="Take this measurement file's operator.")
    ] = None,
    shape: o.Shape = None,
    rate: o.Rate = None,
    operator: o.OperatorName = None,
    seed: o.Seed = 0,
    pairs: Annotated[
        bool, Option("--pairs", help="An array holds the frames on 0..1, as images always do.")
    ] = False,
    suffix: Annotated[
        str, Option("--format", metavar="png|bmp", help="The images' format.")
    ] = "png",
    bits: Annotated[
        int | None,
        Option(metavar="8|16", help="The images' depth. Default: the lowest that is exact."),
    ] = None,
    scale: Annotated[
        int, Option(min=1, max=256, metavar="N", help="Display a pixel on N by N mirrors.")
    ] = 1,
    force: o.Force = False,
    **options: Any,
) -> None:
    """Export an operator's patterns, as an array or as images."""
    from subnyq.cli.input_files import InputFiles
    from subnyq.io.pattern_files import list_pattern_files, read_operator, write_frames, write_stack
    from subnyq.io.writers import ARRAY_FORMATS, IMAGE_FORMATS, list_output_files
    from subnyq.operators.patterns import Patterns

    check_choice("format", suffix := suffix.lower().lstrip("."), ("png", "bmp"))
    if bits not in (None, 8, 16):
        raise ValueError(f"--bits must be 8 or 16, got {bits}")
    is_array = output.suffix.lower() in ARRAY_FORMATS
    if is_array and (bits or scale > 1 or suffix != "png"):
        raise ValueError("--format, --bits and --scale are for a directory of images")
    if not is_array and output.suffix.lower() in (*IMAGE_FORMATS, ".npz", ".csv", ".txt", ".bmp"):
        raise ValueError(
            f"{output}: give a directory for images, or use {', '.join(ARRAY_FORMATS)}"
        )
    sources = [*filter(None, [file]), *o.get_option_paths(options, o.OPERATOR_OPTIONS).values()]
    outputs = list_output_files(output) if is_array else list_pattern_files(output)
    InputFiles(sources).check_not_replaced(outputs)
    if file is not None:
        if any((shape, rate, operator, seed, *options.values())):
            raise ValueError("give a measurement file or an operator's options, not both")
        op = read_operator(file)
    elif shape is None:
        raise ValueError("give the image's --shape, such as --shape 64x64, or a measurement file")
    else:
        op = o.build_operator_config(operator, seed, **options).build_operator(
            o.parse_shape(shape), rate
        )
    sequence = Patterns(op)
    with show_progress("Writing") as update:
        if is_array:
            count = write_stack(output, sequence, pairs=pairs, overwrite=force, report=update)
        else:
            count = write_frames(
                output, sequence, suffix=f".{suffix}", bits=bits, scale=scale, overwrite=force,
                report=update,
            )  # fmt: skip
    frames = f", as {count:,} frames: positive, then negative" if count > len(sequence) else ""
    print_result(
        f"{output}: {len(sequence):,} patterns of {o.format_shape(sequence.shape)}{frames}"
    )
