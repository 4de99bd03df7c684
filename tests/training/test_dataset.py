import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from subnyq.training.dataset import ImageDataset, read_image_directory


def test_held_out_images_are_never_drawn(rng):
    dataset = ImageDataset([np.full((8, 8), level, np.uint8) for level in range(1, 41)], 1, 8)
    held = {image.max() for image in dataset.validation_images}
    drawn = set(dataset.sample_crops(rng, 2000, 4).ravel())
    assert (len(held), len(drawn), held & drawn) == (3, 37, set())


@pytest.mark.parametrize(("transposes", "count"), [(True, 8), (False, 4)])
def test_crops_are_flipped_every_way(transposes, count, rng):
    dataset = ImageDataset(2 * [np.arange(4.0).reshape(2, 2)], 1, 2, transposes=transposes)
    assert len({crop.tobytes() for crop in dataset.sample_crops(rng, 200, 2)}) == count


@pytest.mark.parametrize(("dtype", "factor"), [(np.uint16, 16), (np.float32, 1), (float, 1e-6)])
def test_units_do_not_matter(dtype, factor, colour):
    image = colour.astype(np.uint8)
    plain, other = (ImageDataset([x, x], 3, 8) for x in (image, image.astype(dtype) * factor))
    assert_allclose(other.validation_images[0], plain.validation_images[0], atol=1e-6)


def test_grey_and_colour_images_mix():
    images = [np.full((4, 4), 255, np.uint8), np.tile(np.uint8([255, 0, 0]), (4, 4, 1))]
    assert_allclose(ImageDataset(images, 1, 4).validation_images[0], np.full((4, 4, 1), 0.299))
    assert_allclose(ImageDataset(images[::-1], 3, 4).validation_images[0], np.ones((4, 4, 3)))


def test_small_images_are_counted_and_too_few_refused():
    images = [np.ones((size, 20)) for size in (5, 10, 20)]
    assert ImageDataset(images, 1, 10).skipped_count == 1
    with pytest.raises(ValueError, match=r"at least 2 images of 11x11 .* found 1"):
        ImageDataset(images, 1, 11)


def test_subdirectories_are_read_and_other_files_skipped(tmp_path):
    (tmp_path / "more").mkdir()
    Image.new("L", (3, 2)).save(tmp_path / "a.png")
    Image.new("RGBA", (5, 4), "red").save(tmp_path / "more/b.PNG")
    for name in ("notes.txt", "._a.png"):
        (tmp_path / name).write_text("not an image")
    assert [image.shape for image in read_image_directory(tmp_path)] == [(2, 3), (4, 5, 3)]
