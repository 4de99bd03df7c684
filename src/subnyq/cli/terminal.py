"""What the command shows: results on stdout; errors, notices and progress on stderr."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

SHOW_CURSOR = b"\x1b[?25h"


def print_result(message: str) -> None:
    print(_escape_controls(message), flush=True)


def print_error(message: str) -> None:
    print(f"subnyq: {_escape_controls(message)}", file=sys.stderr, flush=True)


def _escape_controls(text: str) -> str:
    """Return `text` as one line, with control characters made visible."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


class _NoticeHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.name.partition(".")[0] == "subnyq":
            print_error(record.getMessage())


@contextmanager
def show_log() -> Iterator[None]:
    """Show subnyq's notices, and keep other libraries' logs from repeating its errors."""
    logger, handler = logging.getLogger("subnyq"), _NoticeHandler()
    level = logger.level
    logger.setLevel(logging.INFO)
    logging.root.addHandler(handler)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)
        logger.setLevel(level)


@contextmanager
def show_progress(label: str) -> Iterator[Callable[[float, float], None]]:
    """Yield `update(done, total)`, which moves a bar if stderr is a terminal."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as bars:
        bar = bars.add_task(label, total=None)
        yield lambda done, total: bars.update(bar, completed=done, total=total)
