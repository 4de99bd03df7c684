"""subnyq compare"""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from subnyq._errors import format_error
from subnyq.cli import options as o
from subnyq.cli.declared_options import add_options
from subnyq.cli.interrupts import was_interrupted
from subnyq.cli.terminal import print_error, print_result, show_progress


@add_options(o.OPERATOR_OPTIONS)
def compare(
    images: Annotated[
        list[str], Argument(metavar="IMAGE...", help="Images, clips, cubes or directories.")
    ],
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIRECTORY", help="For the report and its files.")
    ],
    methods: Annotated[
        str,
        Option(
            metavar="A,B",
            help="Names from `subnyq methods`, or your own FILE.py:FUNCTION. Each may be followed "
            "by @EFFORT, @SETTING=VALUE, @label=TEXT, @operator=NAME or @joint.",
        ),
    ] = "linear,adaptive",
    rates: Annotated[
        str | None, Option("--rates", "--rate", metavar="R1,R2", help="Measurements per pixel.")
    ] = None,
    noise_levels: Annotated[
        str, Option("--noise", "--noises", metavar="S1,S2", help="Noise levels; white is 255.")
    ] = "0",
    known_noise: Annotated[
        bool,
        Option(
            "--known-noise/--estimate-noise",
            help="Give every method the noise level (default), or let each estimate it.",
        ),
    ] = True,
    peak: Annotated[
        float | None, Option(metavar="VALUE", help="White in the images' units. Default: inferred.")
    ] = None,
    video: Annotated[bool, Option("--video", help="Arrays are clips.")] = False,
    effort: o.Effort = "balanced",
    operator: o.OperatorName = None,
    seed: o.Seed = 0,
    grey: o.Grey = False,
    force: o.Force = False,
    resume: o.Resume = False,
    scheduler: o.Scheduler = None,
    **options: Any,
) -> int:
    """Score methods over images, rates and noise levels."""
    from subnyq.evaluate.comparison import Comparison
    from subnyq.evaluate.method_specs import parse_methods
    from subnyq.evaluate.runner import run_comparison
    from subnyq.evaluate.tables import build_rate_table, format_markdown
    from subnyq.io.discovery import collect_inputs

    comparison = Comparison(
        o.build_operator_config(operator, seed, **options),
        parse_methods(methods, effort),
        [None] if rates is None else [*o.parse_numbers("--rates", rates)],
        o.parse_numbers("--noise", noise_levels),
        known_noise,
    )
    input_paths = o.get_input_paths(options, o.OPERATOR_OPTIONS)
    inputs = collect_inputs(images, comparison.input_suffixes, excluded=input_paths)
    with show_progress("Comparing") as update_progress:

        def report_progress(finished_count: int, trial_count: int) -> None:
            if was_interrupted():
                raise KeyboardInterrupt
            update_progress(finished_count, trial_count)

        results = run_comparison(
            comparison,
            {name: source for source, name in inputs.items()},
            output_path=output,
            input_paths=input_paths,
            overwrite=force,
            resume=resume,
            is_gray=grey,
            is_video=video,
            peak=peak,
            scheduler=scheduler,
            on_invalid_image=lambda error: print_error(format_error(error)),
            on_failure=print_error,
            on_progress=report_progress,
        )
    if not results.scores:
        return 1
    tables = [build_rate_table(results, noise) for noise in comparison.noise_levels]
    for line in format_markdown(tables).split("\n"):
        print_result(line)
    print_result(
        f"Wrote {output / 'report.html'}, with tables, charts and reconstructions beside it"
    )
    return int(len(results.scores) < len(inputs) * comparison.trials_per_image)
