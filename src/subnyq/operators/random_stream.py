"""Random numbers that are identical in every NumPy release.

NumPy promises stable raw bit streams but not stable distributions, so all that a stored seed must
rebuild is derived here from the raw bits of PCG64. Changing this file breaks users' files.
"""

from math import prod

import numpy as np
from scipy.special import ndtri

from subnyq._validation import Array


class RandomStream:
    """The stream `PCG64(SeedSequence([seed, *labels]))`, with methods named as in NumPy."""

    def __init__(self, seed: int, *labels: int) -> None:
        self._bits = np.random.PCG64(np.random.SeedSequence([seed, *labels]))

    def uniform(self, *shape: int) -> Array:
        """Use the top 52 bits of each word, centred in their interval to exclude 0 and 1."""
        words = self._bits.random_raw(prod(shape)).reshape(shape)
        return ((words >> np.uint64(12)) + 0.5) / 2.0**52

    def normal(self, *shape: int) -> Array:
        return ndtri(self.uniform(*shape))

    def signs(self, count: int) -> Array:
        """Return +1 or -1, by the top bit of each word."""
        return 1 - 2 * (self._bits.random_raw(count) >> np.uint64(63)).astype(np.int8)

    def permutation(self, count: int) -> Array:
        """Sort words whose low bits are replaced by their index, so that none tie."""
        index_mask = np.uint64(2 ** count.bit_length() - 1)
        keys = self._bits.random_raw(count) & ~index_mask | np.arange(count, dtype=np.uint64)
        return (np.sort(keys) & index_mask).astype(np.intp)
