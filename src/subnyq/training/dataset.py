"""Training and validation images, and random crops."""

from collections.abc import Sequence
from pathlib import Path
from zlib import crc32

import numpy as np

from subnyq._validation import Array
from subnyq.io.filesystem import FileError, PathLike
from subnyq.io.images import IMAGE_SUFFIXES, read_image, to_grayscale

_VALIDATION_PERIOD = 16
_MAX_VALIDATION_COUNT = 24
_VALIDATION_SIZE = 192


def read_image_directory(directory: PathLike) -> list[Array]:
    """Read the images in a directory tree, sorted by path. Hidden files are skipped."""
    root = Path(directory)
    if not root.is_dir():
        raise FileError(f"{root}: no such directory")
    images = []
    for path in sorted(root.rglob("*")):
        hidden = any(part.startswith(".") for part in path.relative_to(root).parts)
        if path.suffix.lower() in IMAGE_SUFFIXES and path.is_file() and not hidden:
            image = read_image(path)
            if image.shape[2:] not in ((), (3,)) or np.iscomplexobj(image):
                raise FileError(f"{path}: training needs real grey or RGB images")
            images.append(image)
    if not images:
        raise FileError(f"{root}: holds no images ({', '.join(IMAGE_SUFFIXES)})")
    return images


class ImageDataset:
    """Images, returned as (height, width, channels) in float32 with 0 black and 1 white.

    White is the brightest value among the images of one type, so that floating-point and 12-bit
    images may be in any units.

    Every sixteenth, up to 24, is held out; their centres are `validation_images`.
    Integer images stay integers until they are cropped, so memory is that of the pixels.
    """

    def __init__(
        self, images: Sequence[Array], channels: int, min_size: int, *, transposes: bool = True
    ) -> None:
        self._transposes = transposes
        usable = [np.atleast_3d(image) for image in images if min(image.shape[:2]) >= min_size]
        if len(usable) < 2:
            raise ValueError(
                f"training needs at least 2 images of {min_size}x{min_size} pixels or more, "
                f"one of them for validation; found {len(usable)}"
            )
        self.channels, self.skipped_count = channels, len(images) - len(usable)
        peaks = sorted((float(image.max()) or 1.0, image.dtype.str) for image in usable)
        self._white_levels = {np.dtype(dtype): peak for peak, dtype in peaks}
        period = max(_VALIDATION_PERIOD, -(-len(usable) // _MAX_VALIDATION_COUNT))
        validation_indices = range(min(5, len(usable) - 1), len(usable), period)
        self._images = [
            image for index, image in enumerate(usable) if index not in validation_indices
        ]
        self.validation_images = [
            self._convert_image(_crop_center(usable[index])) for index in validation_indices
        ]
        areas = np.minimum([image.shape[0] * image.shape[1] for image in self._images], 512**2)
        self.area = int(areas.sum())
        self._probabilities = areas / areas.sum()
        self.fingerprint = crc32(b"".join(image[::16, ::16].tobytes() for image in usable))

    def __len__(self) -> int:
        return len(self._images)

    def sample_crops(self, rng: np.random.Generator, count: int, size: int) -> Array:
        """Return randomly flipped squares, as (count, size, size, channels).

        An image's probability is proportional to its area, up to 512×512.
        """
        indices = rng.choice(len(self), count, p=self._probabilities)
        return np.stack([self._sample_crop(rng, self._images[index], size) for index in indices])

    def sample_largest_crop(self, rng: np.random.Generator, size: int) -> Array:
        """Return one such square, which is smaller if the image is."""
        image = self._images[rng.choice(len(self), p=self._probabilities)]
        return self._sample_crop(rng, image, min(size, *image.shape[:2]))

    def _sample_crop(self, rng: np.random.Generator, image: Array, size: int) -> Array:
        top, left = rng.integers(np.subtract(image.shape[:2], size - 1))
        crop = image[top : top + size, left : left + size]
        row_step, column_step, transpose_sign = rng.choice([1, -1], 3)
        crop = self._convert_image(crop)[::row_step, ::column_step]
        return crop.swapaxes(0, 1) if transpose_sign < 0 and self._transposes else crop

    def _convert_image(self, image: Array) -> Array:
        values = image.astype(np.float32) / self._white_levels[image.dtype]
        if values.shape[2] == self.channels:
            return values
        return values.repeat(3, axis=2) if self.channels == 3 else to_grayscale(values)[..., None]


def _crop_center(image: Array) -> Array:
    top, left = (max(0, (size - _VALIDATION_SIZE) // 2) for size in image.shape[:2])
    return image[top : top + _VALIDATION_SIZE, left : left + _VALIDATION_SIZE]
