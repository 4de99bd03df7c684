import numpy as np
import pytest
import torch
from torch.testing import assert_close

from subnyq.training.muon import Muon, orthogonalize


@pytest.mark.parametrize("shape", [(5, 12), (12, 5)])
def test_orthogonalising_keeps_the_singular_vectors(shape, rng):
    matrix = rng.standard_normal(shape)
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    inner = left.T @ orthogonalize(torch.tensor(matrix[None]).float())[0].numpy() @ right.T
    assert np.abs(inner - np.eye(5)).max() < 0.35


def test_other_groups_take_the_steps_of_adamw(rng):
    ours, theirs = (torch.ones(4, requires_grad=True) for _ in range(2))
    muon = Muon([{"params": [ours], "lr": 0.1, "weight_decay": 0.2, "orthogonalize": False}])
    adam = torch.optim.AdamW([theirs], 0.1, (0.9, 0.99), weight_decay=0.2)
    for gradient in torch.tensor(rng.standard_normal((5, 4))).float():
        ours.grad = theirs.grad = gradient
        muon.step()
        adam.step()
    assert_close(ours, theirs)


def test_it_fits_a_convolution_kernel(rng):
    target = torch.tensor(rng.normal(0, 0.1, (4, 2, 3, 3))).float()
    kernel = torch.zeros_like(target, requires_grad=True)
    muon = Muon([{"params": [kernel], "lr": 0.01}])
    for _ in range(100):
        kernel.grad = kernel.detach() - target
        muon.step()
    assert_close(kernel.detach(), target, atol=0.02, rtol=0)
