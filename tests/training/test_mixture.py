import numpy as np
import pytest
from numpy.testing import assert_allclose

from subnyq.priors.mixture import SHIPPED, load_covariances
from subnyq.training.mixture import fit_mixture, learn_mixture
from subnyq.weights import Weights, load_weights


def test_em_recovers_known_components_with_monotonic_likelihood(rng):
    roots = rng.standard_normal((2, 4, 4))
    groups = roots[np.arange(600) % 2] @ rng.standard_normal((600, 4, 20))
    fitted, likelihoods = fit_mixture(groups @ groups.mT / 20, 2, 12, 20, rng, lambda *_: None)
    for truth in roots @ roots.mT:
        assert min(
            np.linalg.norm(covariance - truth) for covariance in fitted
        ) < 0.06 * np.linalg.norm(truth)
    assert np.diff(likelihoods).min() > -1e-6


def test_the_seed_fixes_the_mixture_and_units_do_not_matter(grey):
    reference, scaled, other = (
        learn_mixture([image], components=3, groups=200, iterations=3, seed=seed).tensors
        for image, seed in [(grey, 0), (grey * 256, 0), (grey, 1)]
    )
    assert_allclose(scaled["covariances"], reference["covariances"], atol=1e-7)
    assert np.abs(other["covariances"] - reference["covariances"]).max() > 1e-4


def test_flat_and_tiny_images_give_too_few_groups(grey):
    with pytest.raises(ValueError, match="give 0 groups"):
        learn_mixture([np.ones((64, 64)), grey[:8]])


def test_the_shipped_mixture_has_the_default_configuration():
    weights = load_weights(SHIPPED)
    assert weights.settings == {"patch": 6, "members": 32, "components": 32}
    assert (weights.training["iterations"], weights.training["seed"]) == (30, 0)
    assert np.linalg.eigvalsh(load_covariances(None)).min() > -1e-6


@pytest.mark.parametrize(
    ("model", "shape", "message"),
    [("csnet", (2, 4, 4), "not for mixture"), ("mixture", (2, 5, 5), "square patches")],
)
def test_other_files_are_rejected(model, shape, message, tmp_path):
    file = tmp_path / "other.safetensors"
    file.write_bytes(Weights(model, {"covariances": np.ones(shape)}, {}, {}).to_bytes())
    with pytest.raises(ValueError, match=message):
        load_covariances(file)
