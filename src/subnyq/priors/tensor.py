"""Groups as tensors, shrunk in their higher-order singular value decomposition."""

from dataclasses import dataclass, replace
from typing import Self

from subnyq._validation import Array
from subnyq.patches.stacks import eigh, gram, product
from subnyq.priors.base import Conditions
from subnyq.priors.group_models import FittedGroupPrior, GroupRule
from subnyq.priors.shrinkage import reweighted_threshold


@dataclass(frozen=True, kw_only=True)
class Tensor(FittedGroupPrior):
    """A group is (members, height, width, channels), with a sparse core in its own HOSVD.

    Each mode has its own basis, so the channels add only one small eigenproblem.
    """

    default_schedule = replace(FittedGroupPrior.default_schedule, momentum=0.3)
    strength_per_noise = 2.9

    stride: int = 6

    @classmethod
    def tuned(cls, conditions: Conditions) -> Self:
        prior = super().tuned(conditions)
        return replace(prior, weight=0.7, members=32) if conditions.channels > 2 else prior

    def fit(self, area: Array, patch: tuple[int, int], sigma: float) -> GroupRule:
        def denoise_groups(groups: Array) -> Array:
            modes = [size for size in (groups.shape[3], *patch, area.shape[2]) if size > 1]
            core, bases = compute_hosvd(groups.mT, modes)
            return (
                invert_hosvd(reweighted_threshold(core, sigma), bases).reshape(groups.mT.shape).mT
            )

        return denoise_groups


def compute_hosvd(tensors: Array, modes: list[int]) -> tuple[Array, list[Array]]:
    """Return the core and each mode's basis. Each matrix of the stack is a row-major tensor."""
    bases = []
    for size in modes:
        unfolded = tensors.reshape(*tensors.shape[:2], size, -1)
        bases.append(eigh(gram(unfolded))[1])
        # The transpose moves this mode to the back, and so brings the next one to the front.
        tensors = product(bases[-1].mT, unfolded).mT
    return tensors, bases


def invert_hosvd(core: Array, bases: list[Array]) -> Array:
    """Apply the inverse of `compute_hosvd`."""
    for basis in reversed(bases):
        core = product(core.reshape(*core.shape[:2], -1, basis.shape[2]), basis.mT).mT
    return core
