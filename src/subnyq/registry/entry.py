"""The type of the method registry's entries."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal

type ImageKind = Literal["grayscale", "color", "multichannel", "complex", "video", "spectral"]


@dataclass(frozen=True)
class Method:
    """A reconstruction method.

    Attributes
    ----------
    description : str
        One line on what it does.
    citation : str
        Its source.
    target : str
        "module:name", imported on first use. It names a solver,
        ``solve(problem: Problem, *, setting=default, ...) -> Solution``, or a subclass of `Prior`,
        which is solved by ADMM.
    prior : str
        "module:Class" of the prior that `denoise` uses, if `target` is a solver.
    operator : str or None
        The only value of `--operator` whose measurements the method can decode.
    default_for : tuple of str
        The kinds of image for which it is the default, in place of `adaptive`.
    trainers : mapping
        "module:Class" of the training task for each value of `subnyq train --model`.
    """

    description: str
    citation: str
    target: str
    _: KW_ONLY
    prior: str = ""
    operator: str | None = None
    default_for: tuple[ImageKind, ...] = ()
    trainers: Mapping[str, str] = field(default_factory=dict)
