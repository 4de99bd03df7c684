"""Learning the Gaussian mixture of `hsse` from images."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import softmax

from subnyq._validation import Array, check_integer
from subnyq.patches.stacks import gather_stack, gram
from subnyq.patches.tiles import Search, split_into_tiles
from subnyq.priors.group_models import compute_mean_patch
from subnyq.priors.hsse import Hsse
from subnyq.priors.mixture import MODEL, Mixture
from subnyq.weights import Weights

# About the quantization error of 8 bits. It prevents components from collapsing onto flat groups.
_MIN_NOISE = 0.002
_MIN_GROUPS_PER_COMPONENT = 10
_MAX_GROUP_COUNT = 200_000  # their covariances take 1 GB


def learn_mixture(
    images: Sequence[Array],
    *,
    components: int = 32,
    groups: int = 40_000,
    iterations: int = 30,
    seed: int = 0,
    on_step: Callable[[float, float], None] = lambda done, total: None,
) -> Weights:
    """Fit the mixture to about `groups` groups of grey patches, by expectation-maximisation.

    Each image is scaled to a range of 1, as the solver scales its own.
    """
    check_integer("components", components, minimum=1, maximum=256)
    check_integer(
        "groups", groups, minimum=components * _MIN_GROUPS_PER_COMPONENT, maximum=_MAX_GROUP_COUNT
    )
    check_integer("iterations", iterations, minimum=1)
    rng = np.random.default_rng(check_integer("seed", seed))
    prior = Hsse()
    grayscale_images = (np.atleast_3d(image).mean(axis=2, dtype=np.float32) for image in images)
    groups_per_image = -(-groups // max(1, len(images)))
    samples = [
        _sample_covariances(image / np.ptp(image), prior, groups_per_image, rng)
        for image in grayscale_images
        if min(image.shape) >= 2 * prior.patch + 1 and np.ptp(image) > 0
    ]
    if (count := sum(map(len, samples))) < components * _MIN_GROUPS_PER_COMPONENT:
        raise ValueError(
            f"the images give {count} groups of patches, but {components} components need "
            f"{components * _MIN_GROUPS_PER_COMPONENT}; add images or reduce components"
        )
    covariances, likelihoods = fit_mixture(
        np.concatenate(samples), components, iterations, prior.members, rng, on_step
    )
    training = {"pictures": len(samples), "groups": count, "iterations": iterations, "seed": seed}
    return Weights(
        MODEL,
        {"covariances": covariances},
        {"patch": prior.patch, "members": prior.members, "components": components},
        {**training, "log_likelihood": likelihoods[-1]},
    )


def fit_mixture(
    samples: Array,
    components: int,
    iterations: int,
    members: int,
    rng: np.random.Generator,
    on_step: Callable[[float, float], None],
) -> tuple[Array, list[float]]:
    """Return the components' covariances, given each group's, with equal mixing weights.

    Also returns each iteration's mean log-likelihood of a value, up to a constant.
    """
    size, flat = samples.shape[1], samples.reshape(len(samples), -1)
    covariances, likelihoods = samples[rng.choice(len(samples), components, replace=False)], []
    for iteration in range(1, iterations + 1):
        precisions, constants = Mixture.from_covariances(covariances).compute_likelihood_terms(
            _MIN_NOISE
        )
        costs = flat @ precisions.T + constants
        likelihoods.append(float(-costs.min(axis=1).mean() / (2 * size)))
        # The floor avoids empty components, and denormals in the product.
        responsibilities = softmax(-members / 2 * costs, axis=1).clip(1e-12)
        covariances = ((responsibilities / responsibilities.sum(axis=0)).T @ flat).reshape(
            -1, size, size
        )
        on_step(iteration, iterations)
    return covariances, likelihoods


def _sample_covariances(
    image: Array, prior: Hsse, group_count: int, rng: np.random.Generator
) -> Array:
    """Return the covariances of about `group_count` centred groups on a grid over the image."""
    stride = max(2, int((image.size / group_count) ** 0.5))
    search = Search((1, prior.patch, prior.patch), prior.members, stride, prior.reach)
    samples = []
    for tile in split_into_tiles(image[None], search, int(rng.integers(1000))):
        flat = tile.flatten(tile.view_area(image))
        groups = gather_stack(flat, tile.get_starts(1), tile.get_footprint(1))
        scatter = gram(groups - compute_mean_patch(groups))
        samples.append(scatter.reshape(-1, *scatter.shape[2:])[: tile.group_count] / prior.members)
    return rng.permutation(np.concatenate(samples))[:group_count]
