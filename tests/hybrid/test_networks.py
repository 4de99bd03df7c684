import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch.nn import functional

from subnyq.hybrid import views
from subnyq.hybrid.networks import load_networks, read_weights
from subnyq.hybrid.views import View
from subnyq.nn.decoder import split_cells
from subnyq.nn.hybrid_layers import HybridModule, Refiner
from subnyq.nn.layers import from_blocks, to_blocks
from subnyq.nn.loading import load_module
from subnyq.weights import Weights

ERROR = np.full(1, 0.1, np.float32)


@pytest.fixture(scope="module")
def module():
    return load_module(HybridModule, read_weights(None).tensors, "hybrid", torch.device("cpu"))


def convolve_cells(cells, kernel):
    output = functional.conv2d(cells.permute(0, 3, 1, 2), torch.tensor(kernel), padding=1)
    return output.permute(0, 2, 3, 1)


def test_shipped_graphs_match_torch_definition(module, rng):
    networks, state, expected_state = load_networks(read_weights(None), "cpu"), [], []
    for stage in range(networks.stage_count):
        inputs = 0.1 * rng.standard_normal((1, 8, 24, 7), np.float32)
        arguments = torch.tensor(inputs), torch.tensor(ERROR)
        actual, *state = networks.get_stage(stage)(inputs, ERROR, *state)
        expected, *expected_state = module.refiner(stage, *arguments, *expected_state)
        assert_allclose(actual, expected, atol=1e-5)
    actual = networks.denoiser(inputs[..., :1], ERROR)[0]
    assert_allclose(actual, module.denoiser(*arguments)[0], atol=1e-5)


def test_resampling_layers_apply_the_stored_matrices(module, rng):
    unet, inputs = module.denoiser, torch.tensor(rng.standard_normal((1, 4, 8, 64), np.float32))
    features = unet.descent[1](inputs)
    coarse = unet.ascent[2](unet.descent[2](unet.down[1](to_blocks(features, 2))))
    expected = unet.ascent[1](features + from_blocks(unet.up[1](coarse), 2))
    assert_allclose(unet.compute_features(inputs, level=1)[0], expected, atol=1e-3)


def test_three_stage_layout_migrates_to_the_same_function(module, rng):
    shipped = {k: v for k, v in read_weights(None).tensors.items() if k.startswith("denoiser.")}
    shapes = {"head": (48, 5, 3, 3), "hint_head": (48, 16, 3, 3), "recall": (48, 48)}
    layers = {name: rng.normal(0, 0.05, shape).astype("f4") for name, shape in shapes.items()}
    layers["tail"] = shipped["denoiser.tail.weight"].astype(np.float32)
    tensors = shipped | {k.replace("denoiser", "refiner"): v for k, v in shipped.items()}
    tensors |= {f"refiner.{name}.weight": weight for name, weight in layers.items()}
    networks = load_networks(Weights("hybrid", tensors, {}, {}), "cpu")
    assert networks.stage_count == 3

    state, recurrent = [], 0
    for stage in range(3):
        inputs = torch.tensor(rng.standard_normal((1, 16, 24, 7), np.float32))
        actual, *state = networks.get_stage(stage)(inputs.numpy(), ERROR, *state)
        # That layout takes the linear estimate and the dual, then the two differences.
        auxiliary = inputs[..., [3, 4, 1, 2]]
        auxiliary[..., 0] -= inputs[..., 2] / 4
        detail = split_cells(inputs[..., :1], 2)[0]
        cells = torch.cat([detail, torch.tensor(ERROR).expand(1, 8, 12, 1)], -1)
        head = convolve_cells(cells, layers["head"])
        head += convolve_cells(to_blocks(auxiliary, 2), layers["hint_head"])
        features = module.denoiser.compute_features(head + recurrent)[0]
        recurrent = features @ torch.tensor(layers["recall"]).T
        expected = from_blocks(convolve_cells(features, layers["tail"]), 2)
        assert_allclose(actual, expected, atol=1e-3 * float(expected.abs().max()))


def test_new_refiner_can_start_as_the_denoiser(module, rng):
    refiner, error = Refiner().requires_grad_(False), torch.tensor(ERROR)
    refiner.copy_denoiser(module.denoiser)
    inputs, state = torch.tensor(0.2 * rng.random((1, 16, 24, 7), np.float32)), []
    for stage in range(2):
        actual, *state = refiner(stage, inputs, error, *state)
        assert_allclose(actual, module.denoiser(inputs, error)[0], atol=1e-5)


@pytest.mark.parametrize("index", range(8))
def test_view_inverts_its_augmentation(index):
    image = np.arange(11.0 * 21).reshape(1, 11, 21, 1)
    assert_array_equal(View(index).compute_correction(lambda x, _: [x], image, ERROR), image)


def test_tiles_leave_no_seams(rng, monkeypatch):
    stage = load_networks(read_weights(None), "cpu").get_stage(0)
    inputs = rng.random((1, 24, 400, 7), np.float32)
    expected = View(0).compute_correction(stage, inputs, ERROR)
    monkeypatch.setattr(views, "_TILE_SIZE", 104)
    assert_allclose(View(0).compute_correction(stage, inputs, ERROR), expected, atol=1e-4)
