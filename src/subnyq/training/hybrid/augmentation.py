"""Augmented crops, with more variety than a few hundred photographs hold."""

import numpy as np
from PIL import Image
from scipy import ndimage

from subnyq._validation import Array
from subnyq.training.dataset import ImageDataset

_P_ZOOM, _P_ROTATION, _P_TEXTURE, _P_GAMMA, _P_MASK = 0.7, 0.25, 0.14, 0.3, 0.12  # probabilities
_ZOOM_RANGE = (0.6, 2.8)  # source pixels for each output pixel
_FILTERS = (Image.Resampling.BOX, Image.Resampling.BICUBIC, Image.Resampling.LANCZOS)


def sample_image(dataset: ImageDataset, rng: np.random.Generator, size: int) -> Array:
    """Return a square of (size, size, channels) on 0..1."""

    def sample_textured_crop() -> Array:
        # The solver scales an image by its range, which would amplify a flat crop.
        return max((_sample_crop(dataset, rng, size) for _ in range(2)), key=np.std)

    crop = sample_textured_crop()
    if rng.random() < _P_TEXTURE:
        crop = crop + _sample_periodic_texture(sample_textured_crop(), rng) * _sample_region(
            rng, size, rng.uniform(-0.8, 0.5)
        )
    crop = crop.clip(0, 1)
    if rng.random() < _P_GAMMA:
        crop = crop ** np.exp(rng.uniform(-0.4, 0.5))
    if rng.random() < _P_MASK:
        crop = crop * _sample_region(rng, size, rng.uniform(-0.8, 0.2))
    return (np.round(255 * crop) / 255).astype(np.float32)


def sample_smooth_field(rng: np.random.Generator, size: int) -> Array:
    """Return a smooth field with mean 0 and standard deviation 1."""
    field = ndimage.gaussian_filter(rng.standard_normal((size, size)), size / rng.uniform(4, 12))
    return (field - field.mean()) / field.std()


def _sample_crop(dataset: ImageDataset, rng: np.random.Generator, size: int) -> Array:
    """Return a crop, randomly zoomed, stretched and rotated."""
    if rng.random() >= _P_ZOOM:
        return dataset.sample_crops(rng, 1, size)[0]
    padded_size = int(1.5 * size) if rng.random() < _P_ROTATION else size
    zoom = np.exp(rng.uniform(*np.log(_ZOOM_RANGE)))
    crop = dataset.sample_largest_crop(rng, round(zoom * padded_size))
    box = (0, 0, len(crop), len(crop) * rng.uniform(0.8, 1))
    angle, resampling, margin = (
        rng.uniform(0, 90),
        _FILTERS[rng.integers(3)],
        (padded_size - size) // 2,
    )
    channels = []
    for channel in np.moveaxis(crop, 2, 0):
        image = Image.fromarray(np.ascontiguousarray(channel))
        if padded_size > size:
            image = image.rotate(angle, Image.Resampling.BICUBIC)
        image = image.resize(
            (padded_size, padded_size), resampling if len(crop) > padded_size else _FILTERS[2], box
        )
        channels.append(np.asarray(image)[margin : margin + size, margin : margin + size])
    return np.dstack(channels)


def _sample_periodic_texture(image: Array, rng: np.random.Generator) -> Array:
    """Repeat a small tile of `image`, or one row of it, along slightly curved lines.

    Photographs have few stripes and weaves, and a network that has not seen them erases them.
    """
    size = len(image)
    width = min(size, int(np.exp(rng.uniform(np.log(3), np.log(20)))))
    height = 1 if rng.random() < 0.6 else min(size, width + int(rng.integers(4)))
    top, left = rng.integers(size - np.array([height, width]) + 1)
    tile = image[top : top + height, left : left + width].mean(2)
    tile = (tile - tile.mean()) / (tile.std() + 1e-3) * rng.uniform(0.03, 0.18)
    rows, columns = np.indices((size, size))
    indices = (columns + 1j * rows) * np.exp(2j * np.pi * rng.random()) * rng.uniform(0.7, 1.05)
    indices += rng.uniform(0, 2) ** 2 * (
        sample_smooth_field(rng, size) + 1j * sample_smooth_field(rng, size)
    )
    texture = ndimage.map_coordinates(tile, [indices.imag, indices.real], mode="grid-wrap")
    return (texture * (1 + 0.25 * sample_smooth_field(rng, size)))[..., None]


def _sample_region(rng: np.random.Generator, size: int, threshold: float) -> Array:
    """Return 1 inside a few rounded shapes, and 0 outside."""
    return np.clip((sample_smooth_field(rng, size) - threshold) * rng.uniform(3, 20), 0, 1)[
        ..., None
    ]
