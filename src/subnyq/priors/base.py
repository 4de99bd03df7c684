"""The interface between a prior and the ADMM solver.

A prior sees an *image* as float32 (height, width, channels) with a range of about 1. A complex
channel is two real ones, and the frames of a video are stacked along the rows.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np

from subnyq._validation import Array, check_choice, check_integer, check_number

EFFORTS = ("fast", "balanced", "best")

type Denoiser = Callable[[Array], Array]
"""Maps a noisy image to a new, denoised array. It neither modifies nor retains its input."""


def to_real_channels(image: Array) -> Array:
    """Return `image` as float32 (height, width, channels), two for each complex channel."""
    single = np.complex64 if np.iscomplexobj(image) else np.float32
    return np.ascontiguousarray(np.atleast_3d(image), single).view(np.float32)


@dataclass(frozen=True)
class Conditions:
    """The properties of a reconstruction from which a prior chooses its defaults.

    Attributes
    ----------
    effort : {"fast", "balanced", "best"}
    shape : (frame_count * height, width, channels)
        Shape of the image as the prior sees it.
    rate : float
        The operator's effective sampling rate.
    is_complex : bool
        Whether pairs of channels are real and imaginary parts.
    frame_count : int
        1 for a still image.
    noise : float
        For video and spectral cubes, the noise level in the units of the image: that of `y` over
        the norm of a typical row of the operator. Otherwise 0.

    Examples
    --------
    >>> Conditions("fast", (64, 64, 3), rate=0.1).channels
    3
    """

    effort: str
    shape: tuple[int, ...]
    rate: float
    is_complex: bool = False
    frame_count: int = 1
    noise: float = 0.0

    @property
    def channels(self) -> int:
        """Number of real channels."""
        return self.shape[2]


@dataclass(frozen=True)
class IterationContext:
    """The state of one outer iteration.

    Attributes
    ----------
    estimate : ndarray of shape (frame_count * height, width, channels)
        The current image, in which patches are matched.
    sigma : float
        Denoising strength, in the units of `estimate`.
    index : int
        Number of completed iterations.
    steps : int
        Number of times that the iteration's denoiser will be called.
    is_complex, frame_count
        As in `Conditions`.

    Examples
    --------
    >>> IterationContext(np.zeros((8, 8, 1), np.float32), sigma=0.1).index
    0
    """

    estimate: Array
    sigma: float
    index: int = 0
    steps: int = 1
    is_complex: bool = False
    frame_count: int = 1


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """The settings of the ADMM solver, in which sigma decreases geometrically.

    Parameters
    ----------
    rounds : int
        Number of outer iterations, each of which fits the prior once. In a mostly flat image, such
        as a phantom or text, sigma continues down to the image's roughness, for at most as many
        iterations again.
    steps : int
        ADMM steps in an iteration.
    first : float
        Initial sigma, as a fraction of the linear estimate's range.
    last : float
        Final sigma, as a fraction of the current estimate's 5th to 95th percentile range.
    relax : float
        Over-relaxation factor, at most 2.
    memory : float
        Fraction of the dual variable that is retained between iterations.
    momentum : float
        Fraction of the last iteration's change that is added to the estimate.
    average : float
        The result is the mean over this final fraction of the iterations, weighted by 1 / sigma^2.

    Examples
    --------
    >>> Schedule(rounds=10, momentum=0.5).steps
    2
    """

    rounds: int = 30
    steps: int = 2
    first: float = 0.3
    last: float = 0.03
    relax: float = 1.8
    memory: float = 0.9
    momentum: float = 0.0
    average: float = 0.0

    def __post_init__(self) -> None:
        check_integer("rounds", self.rounds, minimum=1)
        check_integer("steps", self.steps, minimum=1)
        check_number("first", self.first, positive=True)
        check_number("last", self.last, positive=True)
        check_number("relax", self.relax, positive=True, maximum=2)
        for name in ("memory", "momentum", "average"):
            check_number(name, getattr(self, name), maximum=1)


@dataclass(frozen=True, kw_only=True)
class Prior(ABC):
    """An image model, in the form of a denoiser. A subclass implements `denoiser`.

    Its dataclass fields are settings that users can override by name.

    Attributes
    ----------
    strength_per_noise : float
        The sigma that best removes white noise of standard deviation 1.
    supports_frames : bool
        Whether `denoiser` takes all frames of a video. If not, it is called for each frame.
    follows_roughness : bool
        Whether sigma may fall below the schedule's `last` in a mostly flat image.
    blends_with_linear : bool
        Whether the result is blended with the linear estimate where the data shows no edges.

    Examples
    --------
    >>> from scipy.ndimage import gaussian_filter
    >>> @dataclass(frozen=True, kw_only=True)
    ... class Blur(Prior):
    ...     width: float = 4.0
    ...
    ...     def denoiser(self, context):
    ...         size = self.width * context.sigma
    ...         return lambda image: gaussian_filter(image, size, axes=(0, 1))
    >>> sq.denoise(np.eye(8), 0.2, method=Blur, width=5).shape
    (8, 8)
    """

    strength_per_noise: ClassVar[float] = 1.0
    supports_frames: ClassVar[bool] = False
    follows_roughness: ClassVar[bool] = True
    blends_with_linear: ClassVar[bool] = False

    @classmethod
    def tuned(cls, conditions: Conditions) -> Self:
        """Return the prior with its default settings for `conditions`."""
        return cls()

    def with_settings(self, settings: dict[str, Any]) -> Self:
        """Return a copy with these fields replaced; an unknown name raises ValueError."""
        for name in settings:
            check_choice("setting", name, [field.name for field in fields(self)])
        return replace(self, **settings)

    def schedule(self, conditions: Conditions) -> Schedule:
        """Return the solver's default settings for `conditions`."""
        return Schedule()

    def denoise(self, image: Array, noise: float, is_complex: bool = False) -> Array:
        """Remove white noise of standard deviation `noise` from a still image, in one pass."""
        context = IterationContext(image, self.strength_per_noise * noise, is_complex=is_complex)
        return self.denoiser(context)(image)

    @abstractmethod
    def denoiser(self, context: IterationContext) -> Denoiser:
        """Return one iteration's denoiser. It may be fitted to its first input, and reuse the fit.

        Parameters
        ----------
        context : IterationContext

        Returns
        -------
        callable
            Maps a noisy array of the shape of `context.estimate` to a new, denoised one.
        """


def make_denoiser(prior: Prior, context: IterationContext) -> Denoiser:
    """Return `prior.denoiser(context)`, applied to each frame unless it supports frames."""
    count = context.frame_count
    if prior.supports_frames or count == 1:
        return prior.denoiser(context)
    denoisers = [
        prior.denoiser(replace(context, estimate=frame, frame_count=1))
        for frame in np.split(context.estimate, count)
    ]
    return lambda video: np.concatenate(
        [denoise(frame) for denoise, frame in zip(denoisers, np.split(video, count), strict=True)]
    )


@dataclass(frozen=True, kw_only=True)
class FunctionPrior(Prior):
    """A user's `function(image, sigma)`, which sees the operator's shape and the user's units."""

    supports_frames: ClassVar[bool] = True

    function: Callable[[Array, float], Array]
    shape: tuple[int, ...]
    offset: float = 0.0
    scale: float = 1.0

    def schedule(self, conditions: Conditions) -> Schedule:
        # Little relaxation, because an unknown denoiser need not be non-expansive.
        rounds = {"fast": 15, "balanced": 30, "best": 60}[conditions.effort]
        return Schedule(
            rounds=rounds, steps=1, first=0.25, last=0.04, relax=1.3, memory=0.8, average=0.5
        )

    def denoiser(self, context: IterationContext) -> Denoiser:
        def denoise(image: Array) -> Array:
            values = image.view(np.complex64) if context.is_complex else image
            noisy = values.reshape(self.shape) * np.float64(self.scale) + self.offset
            denoised = np.asarray(self.function(noisy, context.sigma * self.scale))
            if denoised.shape != self.shape or not np.isfinite(denoised).all():
                raise ValueError(
                    f"the denoiser must return finite values of shape {self.shape}, "
                    f"got shape {denoised.shape}"
                )
            normalized = ((denoised - self.offset) / self.scale).astype(values.dtype)
            return to_real_channels(normalized.reshape(values.shape))

        return denoise
