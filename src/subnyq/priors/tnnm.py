"""Truncated nuclear norm minimisation: Geng, Sun, Xu and He, 2018."""

from dataclasses import dataclass, replace

import numpy as np

from subnyq._validation import Array, check_integer
from subnyq.priors.nnm import Nnm
from subnyq.priors.shrinkage import soft_threshold


@dataclass(frozen=True, kw_only=True)
class Tnnm(Nnm):
    """Minimise ||X - Z||^2 / 2 + level (the sum of Z's singular values but the `rank` largest)."""

    default_schedule = replace(Nnm.default_schedule, memory=0.9)
    strength_per_noise = 3.0

    weight: float = 0.7
    rank: int = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("rank", self.rank, minimum=1)

    def shrink(self, singular: Array, level: float) -> Array:
        # In a tiny group, keeping `rank` values would keep everything.
        rank = min(self.rank, max(1, singular.shape[-2] // 4))
        min_retained = np.sort(singular, axis=-2)[..., -rank, None, :]
        return np.where(singular >= min_retained, singular, soft_threshold(singular, level))
