"""Raw single-pixel and block measurements."""

from pathlib import Path
from typing import Any

from subnyq._options import OptionSpec
from subnyq.cli.inputs.base import JOINT, OPERATOR, Input, Mode, Settings
from subnyq.operators.registry import OPERATORS, list_operator_options


def _create_input(settings: Settings, **options: Any) -> Input:
    from subnyq.cli.inputs.raw_input import RawInput

    return RawInput(settings, **options)


_MATRIX = next(option for option in list_operator_options() if option.name == "matrix")
_PATTERNS = OptionSpec(
    "patterns", Path, "The frames came from `subnyq patterns`.", metavar="DIRECTORY", is_path=True
)
_SHAPE = OptionSpec("shape", str, "The image's size: 64x48, or 64x48x3.", metavar="HxW")
_RATE = OptionSpec(
    "rate", float, "The operator's rate. Default: from the number of readings.", metavar="R"
)
_SEED = OptionSpec("seed", int, "The operator's seed.", metavar="N")
_LAYOUT_OPTIONS = (
    OptionSpec("rows", int, "Use only the first N patterns and readings.", metavar="N", minimum=1),
    OptionSpec(
        "pairs",
        bool,
        "Each pattern has a positive and a negative reading. Default: from the data.",
        is_negatable=True,
    ),
    OptionSpec(
        "layout_check",
        bool,
        "Check the layout of the readings against the data. Default: on.",
        is_negatable=True,
    ),
    OptionSpec(
        "calibrate",
        bool,
        "Remove a detector's offset, drift and outliers. Default: on.",
        is_negatable=True,
    ),
    JOINT,
)
_POSITION_OPTIONS = [
    OptionSpec(name, str, text, metavar="FILE", is_path=True)
    for name, text in {
        "across": "Blocks recorded out of order: each one's column.",
        "down": "Each block's row, counted from the top.",
        "up": "Each block's row, counted from the bottom.",
    }.items()
]
_OPERATOR_OPTIONS = [option for option in list_operator_options() if option.name != "matrix"]
_MATRIX_OPTIONS = [
    option for option in _OPERATOR_OPTIONS if option.name in OPERATORS["matrix"].option_names
]

MODES = (
    Mode(
        _create_input,
        _MATRIX,
        (_SHAPE, _RATE, *_MATRIX_OPTIONS, *_LAYOUT_OPTIONS, *_POSITION_OPTIONS),
    ),
    Mode(_create_input, _PATTERNS, _LAYOUT_OPTIONS),
    Mode(_create_input, OPERATOR, (_SHAPE, _RATE, _SEED, *_OPERATOR_OPTIONS, *_LAYOUT_OPTIONS)),
)
