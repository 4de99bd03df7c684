import numpy as np
import pytest
from numpy.fft import fftn, fftshift, ifftshift


@pytest.fixture
def to_kspace():
    def transform(image, axes=(-2, -1)):
        return np.complex64(fftshift(fftn(ifftshift(image, axes), axes=axes, norm="ortho"), axes))

    return transform


@pytest.fixture
def sample_directly():
    """The non-uniform DFT of (..., height, width) images, by its definition."""

    def sample(images, trajectory):
        positions = (
            np.indices(images.shape[-2:]).reshape(2, -1).T - np.array(images.shape[-2:]) // 2
        )
        matrix = np.exp(-2j * np.pi * trajectory @ positions.T) / len(positions) ** 0.5
        return np.complex64(np.inner(images.reshape(*images.shape[:-2], -1), matrix))

    return sample


@pytest.fixture
def slices(grey):
    """Two complex images of 40×33, in an ellipse."""
    support = np.hypot(*np.mgrid[-1:1:40j, -1:1:33j]) < 0.85
    images = np.stack([grey[:40, :33], grey[20:60, 25:58]]) + 20
    return images * support * np.exp(0.03j * np.arange(33))


@pytest.fixture
def maps():
    rows, columns = np.ogrid[-1:1:40j, -1:1:33j]
    maps = np.array([np.exp(slope * rows + (0.4 + 0.5j * slope) * columns) for slope in (-1, 0, 1)])
    return np.complex64(maps / np.linalg.norm(maps, axis=0))
