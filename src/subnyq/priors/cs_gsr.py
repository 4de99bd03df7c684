"""Group sparse representation: Zhang, Zhao and Gao, 2014."""

from dataclasses import dataclass, replace

from subnyq._validation import Array
from subnyq.priors.group_models import LowRankPrior
from subnyq.priors.shrinkage import hard_threshold


@dataclass(frozen=True, kw_only=True)
class CsGsr(LowRankPrior):
    """Minimise ||X - D a||^2 + level^2 ||a||_0, in the dictionary of X's singular pairs u v'."""

    default_schedule = replace(LowRankPrior.default_schedule, memory=0.5, average=0.5)
    centred = False

    members: int = 48

    def shrink(self, singular: Array, level: float) -> Array:
        return hard_threshold(singular, level)
