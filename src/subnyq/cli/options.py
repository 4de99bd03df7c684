"""Options that several subcommands share, and the parsing of their values."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from subnyq._options import OptionSpec
from subnyq._validation import check_shape
from subnyq.operators.config import OperatorConfig
from subnyq.operators.registry import OPERATORS, list_operator_options

OPERATOR_OPTIONS = list_operator_options()


def _make_option(*names: str, metavar: str | None = None, help: str) -> Any:
    return Option(*names, metavar=metavar, help=help, show_default=False)


Force = Annotated[bool, _make_option("--force", help="Replace existing files.")]
Resume = Annotated[
    bool, _make_option("--resume", help="Skip results of the same input and options.")
]
Scheduler = Annotated[
    str | None, _make_option(metavar="ADDRESS", help="Spread the work over this Dask cluster.")
]

OperatorName = Annotated[
    str | None,
    _make_option(metavar="NAME", help=f"{', '.join(OPERATORS)}. Default: spectral."),
]
Rate = Annotated[
    float | None, _make_option(metavar="R", help="Measurements per pixel, above 0 and at most 1.")
]
Seed = Annotated[int, _make_option(metavar="N", help="Seed of all that is random. Default: 0.")]
Weights = Annotated[
    Path | None, _make_option(metavar="FILE", help="A network's weights, from `subnyq train`.")
]
Shape = Annotated[
    str | None, _make_option(metavar="HxW", help="The image's size: 64x48, or 64x48x3.")
]
Grey = Annotated[
    bool, _make_option("--grey", "--gray", help="Convert colour images to grey first.")
]

Effort = Annotated[str, _make_option(metavar="E", help="fast, balanced (default) or best.")]
Device = Annotated[
    str | None, _make_option(metavar="NAME", help="Where a network runs: cpu, cuda, ...")
]


def parse_shape(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"\d+([x×,]\d+){1,2}", normalized := text.lower().replace(" ", "")):
        raise ValueError(f"--shape must be HEIGHTxWIDTH, such as 64x48 or 64x48x3, got {text!r}")
    return check_shape([int(length) for length in re.findall(r"\d+", normalized)])


def parse_numbers(option: str, text: str) -> list[float]:
    try:
        return list(dict.fromkeys(float(part) for part in text.split(",")))
    except ValueError:
        raise ValueError(f"{option} must be numbers with commas between, got {text!r}") from None


def parse_bounds(text: str) -> tuple[float | None, float | None]:
    try:
        low, high = (float(part) if part.strip() else None for part in re.split("[,:]", text))
    except ValueError:
        raise ValueError(
            f"--bounds must be LOW,HIGH, such as 0,255 or just 0, for no upper one; got {text!r}"
        ) from None
    return low, high


def check_force_or_resume(force: bool, resume: bool) -> None:
    if force and resume:
        raise ValueError("give --force to replace results or --resume to skip them, not both")


def build_operator_config(name: str | None, seed: int = 0, **options: Any) -> OperatorConfig:
    """Return the configuration that parsed operator options describe, with their files read."""
    name = name or ("spectral" if options.get("matrix") is None else "matrix")
    config = OperatorConfig(name, seed, **options)
    for option in config.entry.options:
        if option.read and option.name in config.settings:
            config.settings[option.name] = option.read(config.settings[option.name])
    return config


def get_option_paths(options: dict[str, Any], specs: Sequence[OptionSpec]) -> dict[str, Any]:
    """Return those of the parsed `options` that may name files."""
    names = {spec.name for spec in specs if spec.is_path}
    return {name: value for name, value in options.items() if name in names and value is not None}


def get_input_paths(options: dict[str, Any], specs: Sequence[OptionSpec]) -> set[Path]:
    """Return the resolved files that parsed `options` name."""
    from subnyq.io.arrays import ArraySource

    paths = get_option_paths(options, specs).values()
    return {ArraySource.parse(path).file.resolve() for path in paths}


def format_shape(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape))
