"""One method protocol, one default rule, and what a user's operator gets from the interface."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import subnyq as sq
from subnyq.registry import METHODS, choose_default_method
from subnyq.registry.entry import Method


class Weighted(sq.Operator):
    def __init__(self, weights, gain=2.0):
        self.weights, self.gain = weights, gain
        self.shape = self.out_shape = weights.shape

    def _forward(self, image):
        return self.gain * self.weights * image

    _adjoint = _forward


class Stacked(sq.Operator):
    has_frame_axis = True

    def __init__(self, operators):
        self.operators = operators
        self.shape = (len(operators), *operators[0].shape)
        self.out_shape = (len(operators), *operators[0].out_shape)

    def _forward(self, image):
        return np.stack([op(frame) for op, frame in zip(self.operators, image, strict=True)])

    def _adjoint(self, y):
        return np.stack([op.adjoint(frame) for op, frame in zip(self.operators, y, strict=True)])


@pytest.fixture
def op(grey):
    return sq.Spectral(grey.shape, 0.2)


def test_user_solver_receives_measurements_noise_and_settings(grey, op):
    def scale_adjoint(y, op, noise, gain=1):
        return gain * op.adjoint(y) + noise

    result = sq.reconstruct(op(grey), op, method=scale_adjoint, noise=3, gain=2)
    assert_array_equal(result.image, 2 * op.adjoint(op(grey)) + 3)
    assert (result.method, result.settings["gain"]) == ("scale_adjoint", 2)
    with pytest.raises(ValueError, match=r"result has shape \(819,\)"):
        sq.reconstruct(op(grey), op, method=lambda y, op: y)


def test_user_denoiser_receives_its_own_settings(grey, op):
    gains = []

    def denoise(image, level, gain=1.0):
        gains.append(gain)
        return gain * image

    result = sq.reconstruct(op(grey), op, method=denoise, gain=0.9, rounds=3)
    assert set(gains) == {0.9}
    assert (result.settings["gain"], result.settings["rounds"]) == (0.9, 3)


def test_linear_method_fits_the_measurements(grey, op):
    image = sq.reconstruct(op(grey), op, method="linear", noise=0).image
    assert_allclose(op(image), op(grey), atol=0.01)


@pytest.mark.parametrize(
    ("attribute", "kind"),
    [("has_frame_axis", "video"), ("is_spectral", "spectral"), ("complex_image", "complex")],
)
def test_default_method_follows_declared_properties(monkeypatch, op, attribute, kind):
    monkeypatch.setattr(
        "subnyq.registry.METHODS", {"special": Method("", "", "", default_for=(kind,))}
    )
    assert choose_default_method(op) == "adaptive"
    setattr(op, attribute, True)
    assert choose_default_method(op) == "special"


def test_learned_matrix_defaults_to_its_network_in_the_library(grey):
    op = sq.LearnedBlock(grey.shape, 0.1)
    assert sq.reconstruct(op(grey), op).method == "r2cs"


def test_user_operators_are_saved_with_nesting_and_without_duplicates(tmp_path, rng):
    weights = rng.random((6, 5))
    first = Weighted(weights)
    op = Stacked([first, Weighted(weights.copy(), gain=3.0), first, Weighted(1 - weights)])
    image = rng.random(op.shape)
    sq.save(tmp_path / "y.npz", op(image), op)
    y, loaded = sq.load(tmp_path / "y.npz")
    assert_array_equal(loaded(image), y)
    assert loaded.operators[2] is loaded.operators[0]
    with np.load(tmp_path / "y.npz") as archive:
        assert len(archive.files) == 4  # the header, y and two arrays of weights


def test_operator_without_stored_arguments_is_not_saved(tmp_path):
    op = Stacked([Weighted(np.ones((2, 2)))])
    del op.operators[0].gain
    with pytest.raises(ValueError, match="argument 'gain'"):
        sq.save(tmp_path / "y.npz", np.ones(op.out_shape), op)
    assert not list(tmp_path.iterdir())


def test_every_method_has_a_description_and_a_citation():
    assert all(method.description and method.citation for method in METHODS.values())
