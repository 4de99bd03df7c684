import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import subnyq as sq
from subnyq.nn import block_inference
from subnyq.nn.block_inference import BlockDecoder, load_onnx_functions
from subnyq.nn.block_torch import load_block_network, make_torch_functions, take_gradient_step
from subnyq.weights import FOLDER, Weights, load_weights

CPU = torch.device("cpu")


def make_decoder(image, model):
    op = sq.LearnedBlock(image.shape, 0.1, model=model)
    return BlockDecoder(load_onnx_functions(op.weights), op(image / 255 - 0.45), image.shape, 0.0)


def decode_last_latent(decoder):
    *_, latent = decoder.iterate_latents()
    return decoder.decode(latent)


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*-0.*.safetensors")), ids=lambda p: p.stem)
def test_shipped_graph_matches_torch_definition(path, colour):
    weights = load_weights(path)
    image = colour[:37, :50] / 255 - 0.45
    rate = weights.training["recipe"]["rate"]
    y = sq.LearnedBlock(image.shape, rate, model=weights.model, weights=weights)(image)
    runtimes = load_onnx_functions(weights), make_torch_functions(load_block_network(weights, CPU))
    actual, expected = (decode_last_latent(BlockDecoder(f, y, image.shape, 0.02)) for f in runtimes)
    assert runtimes[0].sizes == runtimes[1].sizes
    assert_allclose(actual, expected, atol=2e-5)


@pytest.mark.parametrize("model", ["r2cs", "csnet"])
def test_tiles_leave_no_seams(model, grey, monkeypatch):
    image = np.tile(grey, (1, 3))[:37, :187]
    expected = decode_last_latent(make_decoder(image, model))
    monkeypatch.setattr(block_inference, "_TILE_SIZE", 32)
    assert_allclose(decode_last_latent(make_decoder(image, model)), expected, atol=1e-5)


def test_tiled_gradient_step_equals_untiled(colour, monkeypatch):
    image = np.tile(colour, (1, 3, 1))[:16]
    network = load_block_network(sq.LearnedBlock(image.shape, 0.1, model="rcs").weights, CPU)
    decoder = make_decoder(image, "rcs")
    expected, expected_residual = take_gradient_step(network, decoder, decoder.y)
    monkeypatch.setattr(block_inference, "_TILE_SIZE", 64)
    actual, residual = take_gradient_step(network, make_decoder(image, "rcs"), decoder.y)
    assert_allclose(actual, expected, atol=0.01 * np.abs(expected - decoder.y).max())
    assert residual == pytest.approx(expected_residual, rel=1e-3)


@pytest.mark.parametrize("model", ["r2cs", "csnet"])
def test_network_measures_as_the_operator_does(model, grey):
    op = sq.LearnedBlock(grey.shape, 0.1, model=model)
    y = load_block_network(op.weights, CPU).measure(torch.tensor(grey[None, ..., None]).float())
    assert_allclose(y.reshape(op.out_shape), op(grey), atol=0.01)


@pytest.mark.parametrize("load", [load_onnx_functions, lambda w: load_block_network(w, CPU)])
@pytest.mark.parametrize("replacement", [{}, {"decoder.tail.weight": np.ones((99, 48, 3, 3))}])
def test_weights_with_a_missing_or_misshapen_layer_are_rejected(load, replacement):
    valid = sq.LearnedBlock((8, 8), 0.1).weights
    tensors = {key: value for key, value in valid.tensors.items() if key != "decoder.tail.weight"}
    with pytest.raises(ValueError, match="do not fit the layers of r2cs"):
        load(Weights("r2cs", tensors | replacement, valid.settings, {}))
