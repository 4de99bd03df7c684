import numpy as np
import pytest
from skimage import data


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def grey():
    """A 64×64 photograph on 0..255."""
    return data.camera()[80:208, 190:318].reshape(64, 2, 64, 2).mean(axis=(1, 3))


@pytest.fixture
def colour():
    """A 64×64 colour photograph on 0..255."""
    return data.astronaut()[30:222, 130:322].reshape(64, 3, 64, 3, 3).mean(axis=(1, 3))
