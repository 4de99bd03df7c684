"""Compressive sensing with a learned dictionary: Ravishankar and Bresler, 2011."""

from dataclasses import dataclass
from typing import Self

from subnyq._validation import Array, check_integer
from subnyq.priors.base import Conditions
from subnyq.priors.dictionary import DictionaryPrior, compute_sparse_codes


@dataclass(frozen=True, kw_only=True)
class DlCs(DictionaryPrior):
    """Minimise ||x - D a|| for each patch x, subject to ||a||_0 <= `sparsity`.

    Matching pursuit stops early once the RMS residual is at most sigma.
    """

    weight: float = 0.6
    patch: int = 5
    sparsity: int = 5

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("sparsity", self.sparsity, minimum=1, maximum=255)

    @classmethod
    def tuned(cls, conditions: Conditions) -> Self:
        # More measurements determine more atoms.
        return cls(sparsity=min(round(2.5 + 20 * conditions.rate), 16))

    def code(self, patches: Array, atoms: Array, sigma: float) -> Array:
        return compute_sparse_codes(
            patches, atoms, error=self.patch * sigma, max_atoms=self.sparsity
        )
