"""The priors that work on single patches and on wavelets."""

import numpy as np
import pytest
import pywt
from numpy.testing import assert_allclose
from scipy import ndimage, signal

from subnyq.priors.alsb import Alsb
from subnyq.priors.dl_cs import DlCs
from subnyq.priors.spl import Spl, apply_wiener_filter


def run_reference_omp(x, atoms, max_atoms, error=0.0, threshold=0.0):
    support, code = [], np.zeros(len(atoms))
    while (
        len(support) < max_atoms and (residual_energy := np.sum((x - code @ atoms) ** 2)) > error**2
    ):
        support.append(np.argmax(abs(atoms @ (x - code @ atoms))))
        candidate = np.zeros(len(atoms))
        candidate[support] = np.linalg.lstsq(atoms[support].T, x)[0]
        if residual_energy - np.sum((x - candidate @ atoms) ** 2) <= threshold**2:
            break
        code = candidate
    return code


@pytest.fixture
def atoms(rng):
    atoms = rng.standard_normal((30, 16), np.float32)
    return atoms / np.linalg.norm(atoms, axis=1, keepdims=True)


@pytest.mark.parametrize(
    ("prior", "limits"),
    [
        (Alsb(patch=4), {"max_atoms": 15, "threshold": 0.4}),
        (DlCs(patch=4, sparsity=5), {"max_atoms": 5, "error": 4 * 0.4}),
    ],
    ids=["alsb", "dl-cs"],
)
def test_codes_match_reference_omp(prior, limits, atoms, rng):
    patches = np.float32(rng.standard_normal((24, 16)) * np.linspace(0, 1.5, 24)[:, None])
    expected = [run_reference_omp(x, atoms.astype(float), **limits) for x in patches]
    assert len(set(np.count_nonzero(expected, axis=1))) > 3
    assert_allclose(prior.code(patches, atoms, 0.4), expected, atol=1e-3)


def test_omp_selects_no_atom_twice(atoms):
    codes = DlCs(patch=4, sparsity=16).code(3 * atoms[:1], atoms[[0, 0, 0]], 0.0)
    assert_allclose(np.sort(codes[0]), [0, 0, 3], atol=1e-5)


def test_learning_lowers_the_coding_error(grey, atoms):
    prior, channel = DlCs(patch=4, sparsity=2), np.float32(grey / 255)
    patches = channel.reshape(16, 4, 16, 4).swapaxes(1, 2).reshape(-1, 16)
    patches -= patches.mean(axis=1, keepdims=True)
    errors = []
    for seed in range(8):
        errors.append(np.sum((prior.code(patches, atoms, 0.001) @ atoms - patches) ** 2))
        atoms = prior.update_dictionary(atoms, channel, 0.001, seed)
    assert errors[-1] < 0.4 * errors[0]
    assert_allclose(np.linalg.norm(atoms, axis=1), 1, atol=1e-5)


@pytest.mark.parametrize("prior", [Spl, Alsb])
def test_batching_channels_preserves_the_result(prior, colour, monkeypatch):
    image = np.float32(colour[:29, :22] / 255)
    batched = prior().denoise(image, 0.05)
    monkeypatch.setattr(prior, "batched", False)
    assert_allclose(batched, prior().denoise(image, 0.05), atol=1e-5)


def test_wiener_filter_matches_scipy_in_the_interior(grey):
    assert_allclose(
        apply_wiener_filter(grey, 9)[1:-1, 1:-1], signal.wiener(grey, 3, 81)[1:-1, 1:-1], atol=1e-6
    )


def test_spl_shrinks_a_coefficient_together_with_its_parent(grey):
    sigma = 12.0
    denoised = Spl(wavelet="haar", smoothing=0).fit(grey, sigma)(grey)
    before, after = (np.array(pywt.wavedec2(x, "haar", level=2)[2]) for x in (grey, denoised))
    parents = np.kron(pywt.wavedec2(grey, "haar", level=2)[1], np.ones((2, 2)))
    variance = ndimage.uniform_filter(before**2, (1, 3, 3)) - sigma**2
    threshold = 3**0.5 * sigma**2 / np.sqrt(np.maximum(variance, 1e-30))
    magnitude = np.hypot(before, parents)
    assert_allclose(
        after, before * np.maximum(magnitude - threshold, 0) / (magnitude + 1e-30), atol=1e-6
    )
    assert 0.1 < np.mean(abs(after) < 1e-9) < 0.9
