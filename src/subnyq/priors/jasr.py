"""Joint adaptive sparsity regularisation: Eslahi and Aghagolzadeh, 2016."""

from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from scipy.fft import dct

from subnyq._validation import Array, check_number
from subnyq.patches.stacks import broadcast_matrix, product
from subnyq.priors.base import Denoiser, IterationContext, make_denoiser
from subnyq.priors.group_models import FittedGroupPrior, GroupRule
from subnyq.priors.shifted import ChannelDenoiser
from subnyq.priors.shrinkage import compute_laplace_threshold, reweighted_threshold, soft_threshold
from subnyq.priors.spl import Spl, compute_local_mean, decompose_wavelet, reconstruct_wavelet


@dataclass(frozen=True, kw_only=True)
class Jasr(FittedGroupPrior):
    """Two penalties in fixed transforms, whose estimates are averaged.

    The nonlocal one is a weighted l1 norm of each group's three-dimensional DCT. The local one is
    that of the image's wavelet coefficients.
    """

    joint = False

    weight: float = 0.8
    members: int = 12
    stride: int = 4
    local: float = 0.15  # the weight of the local estimate; the nonlocal one has 1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("local", self.local)

    def fit(self, area: Array, patch: tuple[int, int], sigma: float) -> GroupRule:
        def denoise_groups(groups: Array) -> Array:
            patch_dct, group_dct = _make_dct_stack(*patch), _make_dct_stack(groups.shape[3], 1)
            spectrum = product(product(patch_dct, groups), group_dct.mT)
            return product(product(patch_dct.mT, reweighted_threshold(spectrum, sigma)), group_dct)

        return denoise_groups

    def denoiser(self, context: IterationContext) -> Denoiser:
        denoise_nonlocal = super().denoiser(context)
        denoise_local = make_denoiser(_WaveletPrior(weight=self.weight / 2, shifts=1), context)
        return lambda x: (denoise_nonlocal(x) + self.local * denoise_local(x)) / (1 + self.local)


@dataclass(frozen=True, kw_only=True)
class _WaveletPrior(Spl):
    """Soft thresholds adapted to the power in each coefficient's 7×7 neighbourhood."""

    def fit(self, image: Array, sigma: float) -> ChannelDenoiser:
        return partial(self._denoise_channel, sigma=sigma)

    def _denoise_channel(self, channel: Array, sigma: float) -> Array:
        coarse, levels = decompose_wavelet(channel, self.wavelet)
        levels = [
            soft_threshold(
                subbands,
                compute_laplace_threshold(compute_local_mean(subbands * subbands, 7), sigma),
            )
            for subbands in levels
        ]
        return reconstruct_wavelet(coarse, levels, self.wavelet)


@cache
def _make_dct_stack(height: int, width: int) -> Array:
    vertical, horizontal = (dct(np.eye(size), axis=0, norm="ortho") for size in (height, width))
    return broadcast_matrix(np.kron(vertical, horizontal))
