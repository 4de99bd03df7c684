"""Typer parameters from the options that registries declare."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Annotated, Any

from typer import Option

from subnyq._options import OptionSpec, format_flag


def add_options[Command: Callable[..., Any]](
    options: Iterable[OptionSpec],
) -> Callable[[Command], Command]:
    """Return a decorator that declares `options` for a subcommand that takes `**options`.

    Options of the same name become one, with their help joined. A name that the subcommand
    declares itself is skipped. Options that the user did not give are passed as None.
    """
    by_name = defaultdict(list)
    for option in options:
        by_name[option.name].append(option)

    def decorate(command: Any) -> Any:
        signature = inspect.signature(command)
        *declared, _ = signature.parameters.values()
        added = [
            _make_parameter(variants)
            for name, variants in by_name.items()
            if name not in signature.parameters
        ]
        command.__signature__ = signature.replace(parameters=[*declared, *added])
        return command

    return decorate


def _make_parameter(variants: list[OptionSpec]) -> inspect.Parameter:
    first = variants[0]
    flag = format_flag(first.name)
    option = Option(
        f"{flag}/--no-{flag[2:]}" if first.is_negatable else flag,
        metavar=first.metavar,
        min=first.minimum,
        help=" ".join(dict.fromkeys(variant.help for variant in variants)),
        show_default=False,
    )
    annotation: Any = Annotated[first.value_type | None, option]
    return inspect.Parameter(
        first.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )
