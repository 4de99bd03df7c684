import numpy as np
import pytest

import subnyq as sq


def test_eight_bit_images_that_differ_by_ten():
    dark, light = np.full((5, 5), 100, np.uint8), np.full((5, 5), 110, np.uint8)
    assert sq.psnr(dark, light) == sq.psnr(light, dark) == pytest.approx(28.13, abs=0.005)
    assert sq.psnr(dark, dark) == np.inf


@pytest.mark.parametrize("score", [sq.psnr, sq.ssim])
def test_score_is_invariant_to_units(score, colour):
    other = np.roll(colour, 1, axis=0)
    assert score(colour / 2550, other / 2550, peak=0.1) == pytest.approx(score(colour, other))


def test_ssim_is_the_papers_formula(grey):
    a, b = grey[:20, :25], grey[1:21, :25]
    gaussian = np.exp(-(np.arange(-5, 6) ** 2) / (2 * 1.5**2))
    window = np.outer(gaussian, gaussian) / gaussian.sum() ** 2

    def local_mean(image):
        return np.tensordot(np.lib.stride_tricks.sliding_window_view(image, (11, 11)), window)

    c1, c2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2
    cross, squares = local_mean(a) * local_mean(b), local_mean(a) ** 2 + local_mean(b) ** 2
    luminance = (2 * cross + c1) / (squares + c1)
    structure = (2 * (local_mean(a * b) - cross) + c2) / (local_mean(a * a + b * b) - squares + c2)
    assert sq.ssim(a, b) == pytest.approx(np.mean(luminance * structure))


@pytest.mark.parametrize("shape", [(1, 1), (2, 30), (9, 9, 3)])
def test_ssim_of_tiny_images(rng, shape):
    image = 255 * rng.random(shape)
    assert sq.ssim(image, image) == pytest.approx(1)
    assert sq.ssim(image, image / 2) < 0.9


@pytest.mark.parametrize("score", [sq.psnr, sq.ssim])
def test_bad_input(score):
    with pytest.raises(ValueError, match=r"\(4, 1\) and \(4, 4\)"):
        score(np.ones((4, 1)), np.ones((4, 4)))
    with pytest.raises(ValueError, match="b holds NaN"):
        score(np.ones((4, 4)), np.full((4, 4), np.nan))
    with pytest.raises(ValueError, match="peak"):
        score(np.ones((4, 4)), np.ones((4, 4)), peak=0)
