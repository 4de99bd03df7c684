"""Group sparse coding with a non-convex penalty: Zha et al., 2020. Also called NCW-NNM."""

from dataclasses import dataclass

from subnyq._validation import Array, check_number
from subnyq.priors.group_models import LowRankPrior
from subnyq.priors.shrinkage import lp_threshold


@dataclass(frozen=True, kw_only=True)
class GscNcr(LowRankPrior):
    """Minimise ||X - D a||^2 / 2 + sum w_j |a_j|^p, in the dictionary of X's singular pairs u v'.

    The weights are w_j = level^(3 - p) / s_j(X).
    """

    weight: float = 0.7
    p: float = 0.9

    def __post_init__(self) -> None:
        super().__post_init__()
        if check_number("p", self.p, positive=True) >= 1:
            raise ValueError(f"p must be below 1, got {self.p}")

    def shrink(self, singular: Array, level: float) -> Array:
        relative = singular / level
        return level * lp_threshold(relative, 1 / relative, self.p)
