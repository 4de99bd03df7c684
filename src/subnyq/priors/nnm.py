"""Nuclear norm minimisation: Cai, Candès and Shen, 2010."""

from dataclasses import dataclass, replace

from subnyq._validation import Array
from subnyq.priors.group_models import LowRankPrior
from subnyq.priors.shrinkage import compute_convex_threshold, soft_threshold


@dataclass(frozen=True, kw_only=True)
class Nnm(LowRankPrior):
    """Minimise ||X - Z||^2 / 2 + level ||Z||_*."""

    default_schedule = replace(LowRankPrior.default_schedule, memory=0.95)
    strength_per_noise = 2.7

    weight: float = 0.7

    def estimate(self, groups: Array, sigma: float) -> Array:
        return super().estimate(groups, compute_convex_threshold(sigma))

    def shrink(self, singular: Array, level: float) -> Array:
        return soft_threshold(singular, level)
