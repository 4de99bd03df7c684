import multiprocessing

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from skimage import data

import subnyq as sq
from subnyq.hybrid.networks import read_weights
from subnyq.training.config import TrainingConfig
from subnyq.training.dataset import ImageDataset
from subnyq.training.hybrid.augmentation import sample_image
from subnyq.training.hybrid.dense_step import compute_singular_basis
from subnyq.training.hybrid.host_step import make_host_step
from subnyq.training.hybrid.operator_sampling import OPERATOR_COUNT, make_training_operator
from subnyq.training.hybrid.replay_buffer import SampleBatch, WorkerReplayBuffer
from subnyq.training.hybrid.sample_generation import Sample, generate_sample
from subnyq.training.hybrid.workers import to_real_matrix

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def dataset():
    return ImageDataset(
        [data.astronaut()[top : top + 72, 180:252] for top in (40, 120, 300)], 3, 40
    )


def test_augmented_images_are_in_range_and_distinct(dataset, rng):
    images = np.stack([sample_image(dataset, rng, 40) for _ in range(60)])
    assert images.shape == (60, 40, 40, 3)
    assert 0 <= images.min() < images.max() <= 1
    assert len(np.unique(images.reshape(60, -1), axis=0)) == 60


@pytest.mark.parametrize("index", range(1, OPERATOR_COUNT, 6))
def test_the_dense_data_step_is_the_solvers_own(dataset, rng, index):
    op = make_training_operator(index, 24, 0)
    samples = [generate_sample(dataset, read_weights(None), op, noise, rng) for noise in (0.0, 3.0)]
    batch = SampleBatch.from_samples(samples, CPU)
    crops = Sample(*batch.columns)
    step = SampleBatch.from_dense_matrix(
        batch.columns, *compute_singular_basis(torch.from_numpy(to_real_matrix(op)))
    ).data_step
    inputs = crops.image + torch.tensor(rng.standard_normal(crops.truth.shape, np.float32))
    expected = batch.data_step(inputs)
    assert (expected - inputs).std() > 0.1
    assert_allclose(step(inputs), expected, atol=0.03)


def test_workers_supply_crops_that_fit_their_matrices_and_then_end(dataset, rng, monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    before = set(multiprocessing.active_children())
    buffer = WorkerReplayBuffer(
        TrainingConfig(model="hybrid", crop=16, batch=2, noise=1e-6),
        dataset,
        read_weights(None),
        CPU,
    )
    try:
        batches = [buffer.sample_batch(rng) for _ in range(12)]
    finally:
        buffer.close()
    assert set(multiprocessing.active_children()) == before
    for columns, step in batches:  # the truth fits the measurements, so it is a fixed point
        crops = Sample(*columns)
        error_norm = (step(crops.truth) - crops.truth).norm()
        assert error_norm < 0.02 * (crops.image - crops.truth).norm() + 1e-3


def test_host_step_gradient_equals_the_dense_one(rng):
    matrix = rng.standard_normal((7, 20))
    step = sq.Matrix((4, 5), matrix).data_step(rng.standard_normal(7).astype(np.float32))
    image, weights = torch.rand(1, 4, 5, requires_grad=True), rng.standard_normal((4, 5))
    (make_host_step([lambda x: step(x, 2.0)])(image) * torch.tensor(weights)).sum().backward()
    expected = np.linalg.solve(np.eye(20) + matrix.T @ matrix / 2, weights.ravel())
    assert_allclose(image.grad.ravel(), expected, atol=1e-4)
