import pytest
import torch
from torch.testing import assert_close

from subnyq.nn.recurrent import GatedUnit, LSTMUnit

UNITS = pytest.mark.parametrize("unit_class", [GatedUnit, LSTMUnit])


@pytest.fixture
def y(rng):
    return torch.tensor(rng.standard_normal((1, 3, 4, 5))).float()


def randomize_parameters(unit, rng):
    for parameter in unit.requires_grad_(False).parameters():
        parameter.copy_(torch.tensor(rng.normal(0, 0.2, parameter.shape)))
    return unit


@UNITS
def test_an_untrained_unit_is_gradient_descent_on_equation_9(unit_class, y):
    unit = unit_class(5)
    unit.spread = torch.arange(1.0, 6.0)
    latents = list(unit(y))
    assert len(latents) == 20
    for step, latent in enumerate(latents, 1):
        assert_close(latent[..., :5], y * (1 - 0.5**step))


@UNITS
def test_blocks_do_not_see_each_other(unit_class, y, rng):
    unit = randomize_parameters(unit_class(5), rng)
    *_, together = unit(y)
    *_, alone = unit(y[:, 1:2, 2:3])
    assert_close(together[:, 1:2, 2:3], alone)


@UNITS
def test_every_gate_reaches_the_latent(unit_class, y, rng):
    unit = randomize_parameters(unit_class(5), rng).requires_grad_()
    *_, latent = unit(y)
    latent.square().sum().backward()
    assert [name for name, parameter in unit.named_parameters() if not parameter.grad.any()] == []


def test_noise_enters_every_step():
    """Halving steps leave a third of the variance of what is added to each residual."""
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        *_, latent = GatedUnit(5)(torch.zeros(1, 40, 40, 5), noise=0.3)
    assert latent[..., :5].std().item() == pytest.approx(0.3 / 3**0.5, rel=0.05)
