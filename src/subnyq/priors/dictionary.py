"""Priors under which each patch is sparse in a dictionary learned from the image."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from subnyq._validation import Array, check_integer
from subnyq.patches.omp import run_omp
from subnyq.priors.shifted import ChannelDenoiser, ShiftedPrior

_PATCHES_PER_BATCH = 2048
_PATCHES_PER_ATOM = 16
_INITIAL_SWEEP_FACTOR = 8  # multiplies `sweeps` in the first round


@dataclass(frozen=True, kw_only=True)
class DictionaryPrior(ShiftedPrior):
    """Base class of priors with a learned patch dictionary. A subclass implements `code`.

    The dictionary has about two atoms for each pixel of a patch. It is initialised with an
    overcomplete DCT, and updated in every round.

    Attributes
    ----------
    shifts : int
        Number of shifted patch grids that are coded in each round.
    patch : int
        Patch size, in pixels.
    sweeps : int
        Dictionary updates in each round.

    Examples
    --------
    >>> class HardCodes(DictionaryPrior):
    ...     def code(self, patches, atoms, sigma):
    ...         return compute_sparse_codes(patches, atoms, max_atoms=3)
    >>> sq.denoise(np.eye(16), 0.1, method=HardCodes).shape
    (16, 16)
    """

    default_schedule = replace(
        ShiftedPrior.default_schedule, rounds=48, last=0.08, memory=0.9, average=0.5
    )
    batched = True

    shifts: int = 8
    patch: int = 6
    sweeps: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("patch", self.patch, minimum=2, maximum=16)
        check_integer("sweeps", self.sweeps)

    @property
    def period(self) -> int:
        return self.patch

    @abstractmethod
    def code(self, patches: Array, atoms: Array, sigma: float) -> Array:
        """Compute sparse codes such that ``codes @ atoms`` approximates `patches`.

        Parameters
        ----------
        patches : ndarray of shape (patch_count, patch**2)
            Each row has zero mean.
        atoms : ndarray of shape (atom_count, patch**2)
            Each row has zero mean and unit norm.
        sigma : float
            Denoising strength, for an image with a range of about 1.

        Returns
        -------
        codes : ndarray of shape (patch_count, atom_count)
        """

    def fit(self, image: Array, sigma: float) -> ChannelDenoiser:
        state, principal_channel = self._state, image[..., -1]
        for _ in range(self.sweeps * (1 if state.sweeps else _INITIAL_SWEEP_FACTOR)):
            state.atoms = self.update_dictionary(
                state.atoms, principal_channel, sigma, state.sweeps
            )
            state.sweeps += 1
        patch_size, atoms = self.patch, state.atoms

        def denoise_channel(channel: Array) -> Array:
            blocks = (
                channel.reshape(-1, patch_size, channel.shape[-1] // patch_size, patch_size)
                .swapaxes(1, 2)
                .copy()
            )
            patches = blocks.reshape(-1, patch_size**2)
            for start in range(0, len(patches), _PATCHES_PER_BATCH):
                batch = patches[start : start + _PATCHES_PER_BATCH]
                mean = batch.mean(axis=1, keepdims=True)
                batch[...] = self.code(batch - mean, atoms, sigma) @ atoms + mean
            return blocks.swapaxes(1, 2).reshape(channel.shape)

        return denoise_channel

    def update_dictionary(self, atoms: Array, channel: Array, sigma: float, seed: int) -> Array:
        """Code a random sample of patches, and return the least-squares atoms for the codes."""
        windows = sliding_window_view(
            np.pad(channel, self.patch // 2, "symmetric"), [self.patch] * 2
        )
        rng = np.random.default_rng(seed)
        tops, lefts = rng.integers(windows.shape[:2], size=(_PATCHES_PER_ATOM * len(atoms), 2)).T
        patches = windows[tops, lefts].reshape(len(tops), -1)
        patches -= patches.mean(axis=1, keepdims=True)
        codes = self.code(patches, atoms, sigma)
        code_gram = (codes.T @ codes).astype(float)
        # The ridge term, centred on the previous atoms, preserves those that are rarely used.
        ridge = (self.patch * sigma) ** 2 + 1e-5 * code_gram.max()
        code_gram.flat[:: len(atoms) + 1] += ridge
        return _normalize_rows(np.linalg.solve(code_gram, codes.T @ patches + ridge * atoms))

    @cached_property
    def _state(self) -> _DictionaryState:
        """ADMM and `denoise` each use a copy of the prior, so runs never share this state."""
        return _DictionaryState(_make_overcomplete_dct(self.patch))


@dataclass
class _DictionaryState:
    atoms: Array
    sweeps: int = 0


def compute_sparse_codes(
    patches: Array, atoms: Array, *, max_atoms: int, error: float = 0.0, threshold: float = 0.0
) -> Array:
    """Return codes of at most `max_atoms` atoms, by orthogonal matching pursuit.

    A code is complete once its residual's norm is `error` or less, or once the next atom would
    lower that norm's square by `threshold`² or less.
    """
    codes = patches @ atoms.T
    excess_energy = np.einsum("ij,ij->i", patches, patches) - np.float32(error**2)
    run_omp(codes, atoms @ atoms.T, excess_energy, float(threshold), max_atoms)
    return codes


@cache
def _make_overcomplete_dct(patch_size: int) -> Array:
    count = round(1.4 * patch_size)
    basis = np.cos(np.pi / count * np.arange(count)[:, None] * (np.arange(patch_size) + 0.5))
    basis[1:] -= basis[1:].mean(axis=1, keepdims=True)
    return _normalize_rows(np.kron(basis, basis)[1:])


def _normalize_rows(atoms: Array) -> Array:
    return (atoms / np.linalg.norm(atoms, axis=1, keepdims=True)).astype(np.float32)
