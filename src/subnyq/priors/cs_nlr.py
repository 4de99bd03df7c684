"""Nonlocal low-rank regularisation: Dong, Shi, Li, Ma and Huang, 2014."""

from dataclasses import dataclass

from subnyq._validation import Array
from subnyq.priors.group_models import LowRankPrior
from subnyq.priors.shrinkage import reweighted_threshold


@dataclass(frozen=True, kw_only=True)
class CsNlr(LowRankPrior):
    """Minimise ||X - Z||^2 / 2 + sum w_j s_j(Z), with the weights w_j = level^2 / s_j(X)."""

    weight: float = 0.65

    def shrink(self, singular: Array, level: float) -> Array:
        return reweighted_threshold(singular, level)
