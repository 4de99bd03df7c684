"""The protocol that each kind of input to `subnyq reconstruct` implements."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import subnyq
from subnyq._options import OptionSpec, format_flag
from subnyq._runtime.tasks import ProgressCallback
from subnyq._validation import Array
from subnyq.io.arrays import ArraySource
from subnyq.io.writers import OutputSpec
from subnyq.operators import Operator

if TYPE_CHECKING:
    from subnyq.calibration.capture import Calibration
    from subnyq.reconstruction import Result

type Settings = dict[str, Any]
"""Keyword arguments of `subnyq.reconstruct`."""

type Work = tuple[OutputSpec, Any, Sequence[Any]]
"""The output's specification, the data common to all items, and the items to solve."""

OPERATOR = OptionSpec(
    "operator", str, "The files hold raw measurements from this operator.", metavar="NAME"
)

JOINT = OptionSpec("joint", bool, "Solve the frames of a capture together, as a video.")


class Input(Protocol):
    """`read` runs in the command's process; `solve` may run on a Dask worker."""

    suffixes: tuple[str, ...]  # of the files that are collected from a directory

    def read(self, source: ArraySource) -> Work: ...

    @staticmethod
    def solve(common: Any, item: Any, report: ProgressCallback) -> Result: ...


@dataclass(frozen=True)
class Mode:
    """A way to select a kind of input.

    Attributes
    ----------
    create : callable
        ``create(settings, **options)`` returns the `Input`. It receives the options that the user
        gave, the selector included, as parsed: files are not read yet.
    selector : OptionSpec
        The option that selects the mode.
    options : sequence of OptionSpec
        The other options that the mode accepts.
    value : str or None
        If set, the selector must have this value; such a mode takes precedence.
    """

    create: Callable[..., Input]
    selector: OptionSpec
    options: Sequence[OptionSpec] = ()
    value: str | None = None

    def __str__(self) -> str:
        return f"{format_flag(self.selector.name)} {self.value or ''}".rstrip()


def reconstruct_item(
    y: Array | Calibration, op: Operator, settings: Settings, report: ProgressCallback
) -> Result:
    """Call the library. The command prints `Result.warnings`, so they are not issued here."""
    with warnings.catch_warnings(action="ignore", category=subnyq.MeasurementWarning):
        return subnyq.reconstruct(
            y, op, on_step=lambda step: report(step.done / step.total), **settings
        )
