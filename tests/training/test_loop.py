from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from skimage import data
from torch.backends import cudnn

import subnyq as sq
from subnyq.nn.csnet import CSNet
from subnyq.training.config import TrainingConfig
from subnyq.training.csnet import TrainableCSNet
from subnyq.training.dataset import ImageDataset
from subnyq.training.loop import train
from subnyq.training.models import find_task, recipe_for
from subnyq.weights import load_weights

IMAGES = [data.camera()[100 + 30 * n :][:80, 180:260] for n in range(4)]
SHORT_CONFIG = TrainingConfig(
    model="r2cs", channels=1, steps=6, batch=2, crop=32, recurrent_share=0.5
)


class SimulatedCrash(Exception):
    pass


def make_interrupter(step, error=SimulatedCrash):
    def on_progress(progress):
        if progress.steps == step:
            raise error

    return on_progress


@pytest.fixture(scope="module", autouse=True)
def short_refinement():
    with patch("subnyq.training.learned_matrix._LBFGS_ITERATION_COUNT", 5):
        yield


@pytest.fixture
def output(tmp_path):
    return tmp_path / "weights.safetensors"


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    path = tmp_path_factory.mktemp("uninterrupted") / "weights"
    train(SHORT_CONFIG, IMAGES, path)
    return path


@pytest.mark.parametrize("model", ["r2cs", "r2cs-lstm", "rcs", "random-rcs", "csnet"])
def test_the_product_scores_what_training_validated(model, output):
    config = replace(SHORT_CONFIG, model=model)
    weights = train(config, [image[:64, :64] for image in IMAGES], output)
    truth = IMAGES[-1][:64, :64].astype(float)
    op = sq.LearnedBlock(truth.shape, 0.1, model=model, weights=output)
    image = sq.reconstruct(op(truth), op, method=model, noise=0, refit=False).image
    assert sq.psnr(image.clip(0, 255), truth) == pytest.approx(
        weights.training["scores"][-1][1], abs=0.25
    )
    assert_allclose(op.matrix @ op.matrix.T, np.eye(len(op.matrix)), atol=1e-5)
    assert list(output.parent.iterdir()) == [output]


def test_training_improves_on_the_linear_start(output):
    scores = [
        train(
            replace(SHORT_CONFIG, model="rcs", steps=steps), IMAGES, output, overwrite=True
        ).training
        for steps in (1, 50)
    ]
    assert scores[1]["scores"][-1][1] > scores[0]["scores"][-1][1] + 0.1


@pytest.mark.parametrize(("error", "seconds"), [(SimulatedCrash, 0), (KeyboardInterrupt, 60)])
def test_a_stopped_run_resumes_to_the_same_weights(error, seconds, uninterrupted, output):
    with pytest.raises(error):
        train(
            SHORT_CONFIG,
            IMAGES,
            output,
            checkpoint_seconds=seconds,
            on_progress=make_interrupter(4, error),
        )
    assert not output.exists()
    seen = []
    resumed = train(SHORT_CONFIG, IMAGES, output, resume=True, on_progress=seen.append)
    assert [item.steps for item in seen] == [5, 6]
    for name, tensor in load_weights(uninterrupted).tensors.items():
        assert_array_equal(resumed.tensors[name], tensor, name)


def test_checkpoint_of_another_run_is_rejected(output):
    with pytest.raises(SimulatedCrash):
        train(SHORT_CONFIG, IMAGES, output, checkpoint_seconds=0, on_progress=make_interrupter(1))
    with pytest.raises(ValueError, match="--resume"):
        train(SHORT_CONFIG, IMAGES, output)
    with pytest.raises(ValueError, match="seed 0, not 1"):
        train(replace(SHORT_CONFIG, seed=1), IMAGES, output, resume=True)
    with pytest.raises(ValueError, match="other images"):
        train(SHORT_CONFIG, IMAGES[1:], output, resume=True)


def test_a_time_budget_ends_the_run_and_random_state_is_restored(output):
    state = torch.get_rng_state()
    metadata = train(replace(SHORT_CONFIG, steps=None, minutes=0.002), IMAGES, output).training
    assert metadata["seconds"] >= 0.12
    assert_array_equal(torch.get_rng_state(), state)


def test_one_rate_starts_another(uninterrupted, output):
    config = replace(SHORT_CONFIG, rate=0.3, steps=1, seed=5, learning_rate=1e-6)
    weights, first = train(config, IMAGES, output, start=uninterrupted), load_weights(uninterrupted)
    assert weights.tensors["matrix"].shape == (19, 64)
    assert_allclose(*(w.tensors["decoder.body.0.first.weight"] for w in (weights, first)), 0, 1e-4)
    assert weights.training["started_from"] == first.training
    with pytest.raises(ValueError, match="csnet can start only from csnet"):
        train(
            replace(SHORT_CONFIG, model="csnet"),
            IMAGES,
            output,
            start=uninterrupted,
            overwrite=True,
        )


def test_a_network_can_grow_and_keeps_its_depth(uninterrupted, output):
    config = replace(SHORT_CONFIG, steps=1, learning_rate=1e-6)
    deeper = train(replace(config, depth=7), IMAGES, output, start=uninterrupted)
    before = load_weights(uninterrupted).training["scores"][-1][1]
    assert deeper.training["scores"][-1][1] == pytest.approx(before, abs=0.1)
    assert train(config, IMAGES, output, start=output, overwrite=True).settings["depth"] == 7
    with pytest.raises(ValueError, match="depth of csnet is fixed"):
        train(replace(config, model="csnet", depth=7), IMAGES, output, overwrite=True)


def test_the_random_matrix_is_not_trained(output):
    recipes = (replace(SHORT_CONFIG, model="random-rcs", steps=steps) for steps in (1, 6))
    first, last = (train(item, IMAGES, output, overwrite=True) for item in recipes)
    assert_array_equal(first.tensors["matrix"], last.tensors["matrix"])


def test_the_optional_losses_are_equations_16_and_17(rng):
    error = rng.normal(0, 0.1, (2, 8, 8, 1)).astype(np.float32)

    def loss(**weights):
        task = find_task("r2cs")(replace(SHORT_CONFIG, **weights), ImageDataset(IMAGES, 1, 32))
        task.net.matrix = torch.eye(6, 64) @ task.net.mask.T  # the first six pixels
        return task._compute_penalty(torch.tensor(error)).item()

    total, seen = (np.sum(error.reshape(2, 64)[:, :n] ** 2, axis=1) / 64 for n in (64, 6))
    plain = np.sqrt(total).mean()
    assert loss() == pytest.approx(plain, rel=1e-3)
    sixteen, seventeen = np.mean((seen - total) ** 2) / plain**3, seen.mean() / plain
    assert loss(measurement_loss=2) - loss() == pytest.approx(2 * sixteen, rel=1e-3)
    assert loss(latent_loss=3) - loss() == pytest.approx(3 * seventeen, rel=1e-3)


def test_folding_csnet_changes_nothing(rng):
    trained, plain = TrainableCSNet(rows=5, channels=3), CSNet(rows=5, channels=3)
    with torch.no_grad():
        for tensor in (*trained.parameters(), trained.linear):
            tensor.copy_(torch.tensor(rng.normal(0, 0.05, tensor.shape)))
        plain.load_state_dict({**trained.state_dict(), **trained.fold_layers()})
        y = torch.tensor(rng.standard_normal((1, 1, 2, 5))).float()
        assert_allclose(plain.decode(y, 0), trained.decode(y, 0), atol=1e-5)


def test_divergence_is_reported(output):
    with pytest.raises(ValueError, match="diverged"):
        train(replace(SHORT_CONFIG, model="rcs", learning_rate=1e9, steps=30), IMAGES, output)
    assert not output.exists()


@pytest.mark.parametrize(
    "choice", [{"rate": 1.5}, {"channels": 2}, {"minutes": 0}, {"noise": np.nan}, {"seed": -1}]
)
def test_invalid_configs_name_the_setting(choice):
    with pytest.raises(ValueError, match=next(iter(choice))):
        recipe_for("r2cs", **choice)


def test_training_restores_cudnn_flags_and_default_dtype(output):
    observed = []
    torch.set_default_dtype(torch.float64)
    try:
        config = replace(SHORT_CONFIG, steps=1)
        train(config, IMAGES, output, on_progress=lambda _: observed.append(cudnn.benchmark))
        assert (observed, cudnn.benchmark) == ([True], False)
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def test_r2cs_trains_on_some_crops_with_strong_noise(rng):
    task = find_task("rcs")(
        replace(SHORT_CONFIG, model="rcs", batch=64), ImageDataset(IMAGES, 1, 32)
    )
    with patch.object(task.net, "decode", wraps=task.net.decode) as decode:
        task.compute_loss(rng, 0.0)
    assert 0 < (decode.call_args.args[1] > 1 / 255).float().mean() < 0.25
