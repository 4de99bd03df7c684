"""Command options as plain data, so that registries can declare them without importing Typer."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any


@dataclass(frozen=True)
class OptionSpec:
    """The option `--name`, with underscores written as hyphens. Its default is None.

    Attributes
    ----------
    value_type : type
        int, float, str, Path, or bool for a flag.
    is_path : bool
        Whether the value may name an input file, which the command must never overwrite.
    read : callable or None
        Converts the parsed value to an operator's setting, for example by reading a file.
    is_negatable : bool
        Whether a flag also has the form `--no-name`.
    minimum : int or None
        Smallest accepted value.
    """

    name: str
    value_type: type
    help: str
    _: KW_ONLY
    metavar: str | None = None
    is_path: bool = False
    read: Callable[[Any], Any] | None = None
    is_negatable: bool = False
    minimum: int | None = None


def format_flag(name: str) -> str:
    return "--" + name.replace("_", "-")
