import numpy as np
import torch
from skimage import data

from subnyq.calibration.noise import predict_relative_level
from subnyq.training.noise_network import compute_expected_loss, train_network
from subnyq.training.noise_samples import generate_samples


def test_training_fits_samples_that_the_shipped_network_also_predicts():
    rng = np.random.default_rng(3)
    rows = np.array([row for _ in range(4) for row in generate_samples([data.astronaut()], rng)])
    samples = torch.from_numpy(rows)
    weights, trained = train_network(rows, epoch_count=150), samples[:, :-3]
    for layer in range(3):
        trained = (trained @ weights[f"{layer}.weight"].float().T + weights[f"{layer}.bias"]).relu()
    shipped = torch.tensor([predict_relative_level(row[:-3]) for row in rows])
    trained_loss, shipped_loss, zero_loss = (
        compute_expected_loss(levels, samples).mean()
        for levels in (trained[:, 0], shipped, 0 * shipped)
    )
    assert max(trained_loss, shipped_loss) < 0.4 * zero_loss
