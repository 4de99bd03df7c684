"""The adaptively learned sparsifying basis: Zhang, Zhao, Zhao and Gao, 2014."""

from dataclasses import dataclass

from subnyq._validation import Array
from subnyq.priors.dictionary import DictionaryPrior, compute_sparse_codes


@dataclass(frozen=True, kw_only=True)
class Alsb(DictionaryPrior):
    """Minimise ||x - D a||^2 + sigma^2 ||a||_0 for each patch x, by orthogonal matching pursuit."""

    strength_per_noise = 1.6

    weight: float = 2.0

    def code(self, patches: Array, atoms: Array, sigma: float) -> Array:
        return compute_sparse_codes(patches, atoms, threshold=sigma, max_atoms=patches.shape[1] - 1)
