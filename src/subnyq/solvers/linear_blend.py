"""A blend of a nonlocal reconstruction with the linear estimate, where the data shows no edges.

For a Gaussian texture, and for measurements that are mostly noise, the linear estimate has the
least expected error, and the edges and stripes that a nonlocal prior adds are invented.
"""

import numpy as np

from subnyq._validation import Array
from subnyq.operators.cgls import norm
from subnyq.solvers.problem import Problem

# The reconstruction's weight is the largest of three linear functions of features, clipped to 0..1.
# The first two maximize the PSNR of 630 reconstructions of training crops (photographs, textures
# and graphics; rates 0.04 to 0.9; clean and noisy), with a penalty for losing to either image.
# The third keeps an image with few edges or points, unless the noise is large.
_COEFFICIENTS = {
    "linear_coherence": (2.64, 2.06, 0),
    "coherence": (-0.32, 1.09, 0),
    "log_gradient_geometric_mean": (-0.64, -0.65, 0),
    "log_gradient_mean": (0.86, 0.14, 0),
    "log_gradient_rms": (1.13, -0.15, 0),
    "log_gradient_sparsity": (0, 0, 2.5),
    "log_change_roughness": (-0.22, 0.74, 0),
    "log_rate": (0.54, -0.10, 0),
    "log_noise": (-0.66, -0.50, -1.5),
    "log_std": (0.92, 0.90, 0),
    "log_size": (0.12, 0.12, 0),  # a larger image mixes textures with edges
    "intercept": (0.23, -1.40, -1.4),
}
_TILE_SIZE = 8
_CHUNK_HEIGHT, _CHUNK_COUNT = 32, 8


class LinearBlend:
    """Samples the linear estimate of `problem` before a solver evicts it, and blends afterwards.

    Complex images, videos, spectral cubes and very small images are returned unchanged.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem, op, estimate = problem, problem.op, problem.initial_estimate
        is_photograph = not (op.complex_data or op.has_frame_axis) and estimate.shape[2] <= 3
        is_applicable = is_photograph and min(estimate.shape[:2]) >= 2 * _TILE_SIZE
        self._linear = _sample_row_chunks(estimate) if is_applicable else None

    def __call__(self, image: Array) -> Array:
        """Return the blend with `image`, which is in the solvers' layout and may be overwritten."""
        if self._linear is None or (weight := self._predict_weight(self._linear, image)) == 1:
            return image
        image *= weight
        image += (1 - weight) * self._problem.initial_estimate
        return image

    def _predict_weight(self, linear: Array, image: Array) -> float:
        # Channels share their detail, so that the measurements of all channels count for each.
        channel_count, pixel_count = image.shape[2], image.shape[0] * image.shape[1]
        image = _sample_row_chunks(image)
        gradient, linear_gradient, change_gradient = (
            _compute_gradient_magnitude(x) for x in (image, linear, image - linear)
        )
        if not (gradient.any() and linear_gradient.any() and change_gradient.any()):
            return 1.0
        floor = 0.1 * norm(linear_gradient) / gradient.size**0.5
        roughness = (
            norm(change_gradient) / norm(image - linear) * (image.size / gradient.size) ** 0.5
        )
        features = {
            "linear_coherence": _compute_coherence(linear),
            "coherence": _compute_coherence(image),
            "log_gradient_geometric_mean": np.log(
                (gradient + floor) / (linear_gradient + floor)
            ).mean(),
            "log_gradient_mean": np.log(gradient.mean() / linear_gradient.mean()),
            "log_gradient_rms": np.log(norm(gradient) / norm(linear_gradient)),
            "log_gradient_sparsity": np.log(norm(gradient) / gradient.sum() * gradient.size**0.5),
            "log_change_roughness": np.log(roughness),
            "log_rate": np.log(min(self._problem.op.effective_rate * channel_count, 1)),
            "log_noise": np.log1p(self._problem.pixel_noise / linear.std()),
            "log_std": np.log(image.std() / linear.std()),
            "log_size": np.log(np.clip(pixel_count / 128**2, 1, 10)),
            "intercept": 1.0,
        }
        scores = sum(np.multiply(_COEFFICIENTS[name], value) for name, value in features.items())
        return float(np.clip(np.max(scores), 0, 1))


def _sample_row_chunks(image: Array) -> Array:
    """Return a copy of shape (chunks, rows, width); one chunk a channel if the image is small."""
    channels = np.moveaxis(image, 2, 0)
    if len(image) <= _CHUNK_HEIGHT * _CHUNK_COUNT:
        return channels.copy()
    starts = np.linspace(0, len(image) - _CHUNK_HEIGHT, _CHUNK_COUNT).astype(int)
    return np.concatenate([channels[:, start : start + _CHUNK_HEIGHT] for start in starts])


def _compute_gradient_magnitude(chunks: Array) -> Array:
    vertical, horizontal = np.diff(chunks, axis=1)[:, :, 1:], np.diff(chunks, axis=2)[:, 1:]
    return np.sqrt(vertical**2 + horizontal**2)


def _compute_coherence(chunks: Array) -> float:
    """Return the anisotropy of the tiles' structure tensors: 0 for texture, 1 for edges."""
    rows, columns = (size // _TILE_SIZE for size in chunks.shape[1:])
    vertical, horizontal = np.gradient(chunks, axis=(1, 2))
    squares = (vertical + 1j * horizontal)[:, : rows * _TILE_SIZE, : columns * _TILE_SIZE] ** 2
    tensors = squares.reshape(-1, rows, _TILE_SIZE, columns, _TILE_SIZE).sum(axis=(2, 4))
    return float(np.abs(tensors).sum() / (np.abs(squares).sum() or 1.0))
