"""The command. Each subcommand is a function in the module of its name, with lazy imports."""

import gc
import sys
from collections.abc import Sequence
from pkgutil import resolve_name
from typing import Annotated, NoReturn

import typer

from subnyq import __version__
from subnyq._errors import USER_ERRORS, format_error
from subnyq.cli.interrupts import (
    INTERRUPTED,
    install_signal_handlers,
    print_interrupted,
    was_interrupted,
)
from subnyq.cli.terminal import print_error, show_log

SUBCOMMANDS = (
    "demo",
    "sense",
    "reconstruct",
    "compare",
    "patterns",
    "train",
    "mixture",
    "info",
    "methods",
)


def main() -> NoReturn:
    install_signal_handlers(
        force_exit=sys.argv[1:2] != ["train"]
    )  # training may first save its checkpoint
    status = run()
    gc.freeze()  # collecting numba's objects at exit would add a third to a short run
    sys.exit(status)


def run(arguments: Sequence[str] | None = None) -> int:
    """Run the command in this process, and return its exit status.

    Without `arguments`, Typer reads `sys.argv`, and on Windows expands its wildcards.
    """
    words = sys.argv[1:] if arguments is None else arguments
    try:
        with show_log():
            app = _build_app(words[0] if words else None)
            status = app(arguments if words else ["--help"], "subnyq", standalone_mode=False) or 0
    except typer.TyperException as error:
        print_error(error.format_message())
        return error.exit_code
    except KeyboardInterrupt:
        status = INTERRUPTED
    except Exception as error:
        if was_interrupted():
            status = INTERRUPTED
        elif isinstance(error, USER_ERRORS):
            print_error(format_error(error))
            return 1
        else:
            raise
    if status == INTERRUPTED:
        print_interrupted()
    return status


def _build_app(subcommand: str | None) -> typer.Typer:
    """Register only `subcommand` if it is valid, because loading the others costs time."""
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback(context_settings={"help_option_names": ["-h", "--help"]})(_parse_global_options)
    for name in [subcommand] if subcommand in SUBCOMMANDS else SUBCOMMANDS:
        app.command()(resolve_name(f"{__name__}.{name}:{name}"))
    return app


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print(f"subnyq {__version__}")
        raise typer.Exit


def _parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Image compressive sensing: measure an image with few linear samples, and reconstruct it."""
