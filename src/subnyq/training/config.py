"""What to train, and for how long."""

import math
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    """Everything that decides a run's result besides the images and the machine's speed.

    The run ends after `minutes` of wall time or, if given, after `steps`, which makes it
    repeatable. The learning rate falls to zero over whichever applies.
    """

    model: str
    rate: float = 0.1
    channels: int = 3
    minutes: float = 10.0
    steps: int | None = None
    seed: int = 0
    batch: int = 4
    crop: int = 96  # size, in pixels
    depth: int | None = None  # residual blocks in R2CS-Net's decoder; None is 5, or the start's
    learning_rate: float = 1.0  # a factor on the model's own rates
    noise: float = 0.1  # standard deviation on every measurement, for images on 0..255
    measurement_loss: float = 0.0  # weight of equation 16 of R2CS-Net
    latent_loss: float = 0.0  # weight of its equation 17
    recurrent_share: float = 0.1  # the last part of the budget, in which the recurrence joins
    instrument: str | None = None  # a measurement file, whose operator `hybrid` is trained for

    def __post_init__(self) -> None:
        if not 0 < self.rate <= 1:
            raise ValueError(f"rate must be above 0 and at most 1, got {self.rate}")
        if not 0 < self.recurrent_share <= 1:
            raise ValueError(
                f"recurrent_share must be above 0 and at most 1, got {self.recurrent_share}"
            )
        if self.channels not in (1, 3):
            raise ValueError(f"channels must be 1 (grey) or 3 (colour), got {self.channels}")
        for name in ("minutes", "steps", "batch", "crop", "depth", "learning_rate"):
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise ValueError(f"{name} must be positive and finite, got {value}")
        for name in ("seed", "noise", "measurement_loss", "latent_loss"):
            value = getattr(self, name)
            if not 0 <= value < math.inf:
                raise ValueError(f"{name} must be zero or more, and finite, got {value}")
