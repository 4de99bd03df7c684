"""Each group denoiser against its equation, implemented for one matrix with a plain SVD."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.fft import dctn, idctn
from scipy.stats import multivariate_normal

from subnyq.patches.simd import SIMD_WIDTH
from subnyq.priors.cs_gsr import CsGsr
from subnyq.priors.cs_nlr import CsNlr
from subnyq.priors.csr import Csr, compute_cluster_bases
from subnyq.priors.gsc_ncr import GscNcr
from subnyq.priors.gsrc import Gsrc
from subnyq.priors.hsse import Hsse
from subnyq.priors.jasr import Jasr
from subnyq.priors.lr_gsc import LrGsc
from subnyq.priors.mixture import load_covariances
from subnyq.priors.nnm import Nnm
from subnyq.priors.rrc import Rrc
from subnyq.priors.tensor import Tensor
from subnyq.priors.tnnm import Tnnm

SIGMA, PATCH = 0.05, (4, 4)


@pytest.fixture(params=[12, 20], ids=["tall", "wide"])
def groups(request, rng):
    """Singular values on both sides of every threshold, and a mean patch."""
    left = rng.standard_normal((1, SIMD_WIDTH, 16, 6)) * 0.1 * 0.55 ** np.arange(6)
    signal = left @ rng.standard_normal((1, SIMD_WIDTH, 6, request.param))
    noise = 0.02 * rng.standard_normal(signal.shape)
    return (signal + noise + 0.1 * rng.standard_normal((1, SIMD_WIDTH, 16, 1))).astype(np.float32)


def assert_matches_equation(prior, groups, apply_equation, area=None):
    area = np.zeros((8, 8, 1), np.float32) if area is None else area
    shrink, before = prior.fit(area, PATCH, SIGMA), groups.copy()
    expected = np.array([apply_equation(x.astype(float)) for x in groups[0]])
    assert np.abs(expected - groups).max() > 0.02
    assert_allclose(shrink(groups)[0], expected, atol=5e-4)
    assert (groups == before).all()
    assert not shrink(np.zeros_like(groups)).any()


def compute_level(x, sigma=SIGMA):
    return sigma * np.sqrt(x.shape).mean()


def soft_threshold(a, threshold):
    return np.sign(a) * np.maximum(abs(a) - threshold, 0)


def compute_laplace_threshold(power, noise):
    return 2**0.5 * noise**2 / np.sqrt(np.maximum(power - noise**2, 1e-30))


def compute_row_power(a):
    return np.mean(a**2, axis=1, keepdims=True)


def subtract_mean(x):
    mean = x.mean(axis=1, keepdims=True)
    return x - mean, mean


def compute_pca_basis(x):
    return np.linalg.svd(x, full_matrices=False)[0]


def map_singular_values(x, shrink):
    u, s, vt = np.linalg.svd(x, full_matrices=False)
    return u * shrink(s) @ vt


def make_grid_search(penalty):
    """Return a function that minimises (z - s)^2 / 2 + penalty(z, s) by grid search."""
    z = np.arange(40000)[:, None] * 1e-4
    return lambda s: z[np.argmin((z - s) ** 2 / 2 + penalty(z, np.maximum(s, 1e-9)), axis=0), 0]


def compute_nonlocal_weights(x, width):
    distances = np.mean((x - x[:, :1]) ** 2, axis=0)
    distances[0] = distances[1:].min()
    return np.exp(-distances / width**2)


def test_cs_gsr(groups):
    t = compute_level(groups[0, 0])
    shrink = make_grid_search(lambda z, s: t**2 / 2 * (z > 0))
    assert_matches_equation(CsGsr(), groups, lambda x: map_singular_values(x, shrink))


@pytest.mark.parametrize(
    ("prior", "penalty"),
    [
        (Nnm(), lambda z, s, t: t * SIGMA / (SIGMA + 0.05) * z),
        (Tnnm(rank=2), lambda z, s, t: t * SIGMA / (SIGMA + 0.05) * z * (s < s[1])),
        (CsNlr(), lambda z, s, t: t**2 / s * z),
        (GscNcr(p=0.6), lambda z, s, t: t**2.4 / s * z**0.6),
    ],
    ids=["nnm", "tnnm", "cs-nlr", "gsc-ncr"],
)
def test_penalties_on_centred_singular_values(prior, penalty, groups):
    shrink = make_grid_search(lambda z, s: penalty(z, s, compute_level(groups[0, 0])))
    assert_matches_equation(
        prior,
        groups,
        lambda x: map_singular_values(subtract_mean(x)[0], shrink) + subtract_mean(x)[1],
    )


def test_sparse_coding_in_the_adaptive_dictionary_is_the_low_rank_problem(groups):
    """Equations 8 to 10: a lasso over the atoms u v', solved by coordinate descent."""

    def solve_lasso(x):
        x, mean = subtract_mean(x)
        u, _, vt = np.linalg.svd(x, full_matrices=False)
        dictionary = np.array([np.outer(*pair).ravel() for pair in zip(u.T, vt, strict=True)])
        code, weight = np.zeros(len(dictionary)), compute_level(x, SIGMA**2 / (SIGMA + 0.05))
        for j in np.tile(np.arange(len(code)), 3):
            code[j] = soft_threshold(
                code[j] + dictionary[j] @ (x.ravel() - code @ dictionary), weight
            )
        return (code @ dictionary).reshape(x.shape) + mean

    assert_matches_equation(Nnm(), groups, solve_lasso)


def test_nnm_minimizes_equation_4(groups, rng):
    x = subtract_mean(groups[0, 0])[0]
    z = subtract_mean(Nnm().estimate(groups, SIGMA)[0, 0])[0]
    candidates = z + 3e-3 * rng.standard_normal((200, *z.shape))
    candidates = np.concatenate([[z, 0.98 * z, 1.02 * z], candidates])
    nuclear = np.linalg.svd(candidates, compute_uv=False).sum(axis=1)
    costs = ((candidates - x) ** 2).sum(axis=(1, 2)) / 2 + compute_level(x, SIGMA / 2) * nuclear
    assert costs.argmin() == 0


def test_rrc(groups):
    def apply_equation(x):
        ranked = x[:, np.argsort(((x - x[:, :1]) ** 2).sum(axis=0))]
        weights = compute_nonlocal_weights(ranked, 2 * SIGMA)
        reference = np.cumsum(ranked * weights, axis=1) / np.cumsum(weights)
        psi = np.linalg.svd(reference, compute_uv=False)
        shrink = make_grid_search(
            lambda z, s: (
                compute_laplace_threshold((s - psi) ** 2, compute_level(x)).clip(max=9)
                * abs(z - psi)
            )
        )
        return map_singular_values(x, shrink)

    assert_matches_equation(Rrc(width=2), groups, apply_equation)


def shrink_towards_nonlocal_mean(x, codes, noise):
    b = np.average(codes, axis=1, weights=compute_nonlocal_weights(x, 4 * SIGMA), keepdims=True)
    return b + soft_threshold(
        codes - b, compute_laplace_threshold(compute_row_power(codes - b), noise)
    )


def test_gsrc(groups):
    def apply_equation(x):
        d = compute_pca_basis(subtract_mean(x)[0])
        codes = shrink_towards_nonlocal_mean(
            x, d.T @ subtract_mean(x)[0], compute_level(x) / x.shape[1] ** 0.5
        )
        return d @ codes + subtract_mean(x)[1]

    assert_matches_equation(Gsrc(width=4), groups, apply_equation)


def test_csr(groups, grey):
    area = np.float32(grey[..., None] / 255)
    centers, bases = compute_cluster_bases(area[..., 0], PATCH, 4)

    def apply_equation(x):
        centered = x.mean(axis=1) - x.mean()
        d = bases[np.argmin(((centers - centered) ** 2).sum(axis=1))]
        return d @ shrink_towards_nonlocal_mean(x, d.T @ x, SIGMA)

    assert_matches_equation(Csr(clusters=4, width=4), groups, apply_equation, area)


def test_csr_learns_one_basis_per_stripe_orientation():
    stripes = np.tile(np.float32([1, -1]), (40, 20))
    centers, bases = compute_cluster_bases(np.hstack([stripes, stripes.T]), PATCH, 12)
    for patch in (stripes[:4, :4].ravel(), stripes[:4, :4].T.ravel()):
        basis = bases[np.argmin(((centers - patch) ** 2).sum(axis=1))]
        assert abs(basis[:, -1] @ patch) > 0.95 * np.linalg.norm(patch)


def test_lr_gsc(groups):
    def apply_equation(x):
        x, mean = subtract_mean(x)
        d = compute_pca_basis(x)
        b = map_singular_values(
            d.T @ x, lambda s: soft_threshold(s, compute_level(x) ** 2 / (s + 1e-30))
        )
        q = (d.T @ x + 2 * b) / 3
        return (
            d
            @ soft_threshold(
                q,
                compute_laplace_threshold(
                    compute_row_power(q), 0.5 * compute_level(x) / x.shape[1] ** 0.5
                ),
            )
            + mean
        )

    assert_matches_equation(LrGsc(coupling=2, sparsity=0.5), groups, apply_equation)


@pytest.mark.parametrize("coupling", [0, 0.7])
def test_hsse(groups, coupling):
    shipped = load_covariances(None).astype(float).reshape(-1, 6, 6, 6, 6)
    covariances = shipped[:, :4, :4, :4, :4].reshape(-1, 16, 16)
    noisy = [
        multivariate_normal(cov=covariance + SIGMA**2 * np.eye(16)) for covariance in covariances
    ]

    def apply_equation(x):
        x, mean = subtract_mean(x)
        variances, u = np.linalg.eigh(covariances[np.argmax([n.logpdf(x.T).sum() for n in noisy])])
        b = soft_threshold(u.T @ x, compute_laplace_threshold(variances[:, None] + SIGMA**2, SIGMA))
        combined = (x + coupling * u @ b) / (1 + coupling)
        d = compute_pca_basis(combined)
        q = d.T @ combined
        return (
            d
            @ soft_threshold(
                q,
                compute_laplace_threshold(
                    compute_row_power(q), compute_level(x) / x.shape[1] ** 0.5
                ),
            )
            + mean
        )

    assert_matches_equation(Hsse(patch=4, coupling=coupling, external=1), groups, apply_equation)


def test_jasr(groups):
    def apply_equation(x):
        spectrum = dctn(x.reshape(*PATCH, -1), norm="ortho")
        return idctn(soft_threshold(spectrum, SIGMA**2 / abs(spectrum)), norm="ortho").reshape(
            x.shape
        )

    assert_matches_equation(Jasr(), groups, apply_equation)


@pytest.mark.parametrize("channels", [1, 3])
def test_tensor(groups, channels, rng):
    multichannel = groups[:, :, :, None] * np.arange(1, channels + 1)[:, None]
    multichannel += 0.02 * rng.standard_normal(multichannel.shape)

    def apply_equation(x):
        t = x.reshape(*PATCH, channels, -1)
        bases = [compute_pca_basis(np.moveaxis(t, k, 0).reshape(t.shape[k], -1)) for k in range(4)]
        core = np.einsum("ijkl,ia,jb,kc,ld->abcd", t, *bases, optimize=True)
        core = soft_threshold(core, SIGMA**2 / abs(core))
        return np.einsum("abcd,ia,jb,kc,ld->ijkl", core, *bases, optimize=True).reshape(x.shape)

    stack = np.float32(multichannel.reshape(1, SIMD_WIDTH, 16 * channels, -1))
    assert_matches_equation(Tensor(), stack, apply_equation, np.zeros((8, 8, channels)))
