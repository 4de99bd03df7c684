import numpy as np
import pytest


@pytest.fixture
def body(grey):
    """A 64×64 photograph within an ellipse, with a smooth phase."""
    rows, columns = np.mgrid[-1:1:64j, -1:1:64j]
    support = np.hypot(rows, columns) < 0.9
    return (grey + 20) * support * np.exp(1j * (1 + 2 * rows + columns**2))


@pytest.fixture
def make_maps():
    """Coils on a ring, with a root sum of squares of 1."""

    def make_ring(shape, count=6):
        rows, columns = np.mgrid[-1 : 1 : shape[0] * 1j, -1 : 1 : shape[1] * 1j]
        positions = 1.5 * np.exp(2j * np.pi * np.arange(count) / count)
        maps = 1 / (columns + 1j * rows - positions[:, None, None])
        return maps / np.linalg.norm(maps, axis=0)

    return make_ring
