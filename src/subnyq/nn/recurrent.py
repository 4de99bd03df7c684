"""Recurrent latent optimisation: R2CS-Net's unit (equation 11), and an LSTM as a control.

Both act on each block alone. The latent is held in coordinates whose first `rows` are the
matrix's own orthonormal rows, so that measuring it, F(Z), is taking those channels.
"""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

from subnyq.nn.layers import zero_parameters

STEP_COUNT = 20
EXTRA_CHANNEL_COUNT = 16  # channels of the latent beyond the measured ones
_HIDDEN_SIZE = 32
# Scales what the gates add to a plain gradient step: a latent error of 1% limits PSNR to 40 dB.
_GATE_GAIN = 0.05


def _make_gate(in_features: int, out_features: int) -> nn.Sequential:
    output = zero_parameters(nn.Linear(_HIDDEN_SIZE, out_features))
    return nn.Sequential(nn.Linear(in_features, _HIDDEN_SIZE), nn.ReLU(), output)


class Recurrence(nn.Module):
    """Untrained, a unit takes gradient steps that halve the residual (equation 9).

    `spread` is each measurement's standard deviation, and replaces batch normalisation. The state
    is the normalised latent, followed by `memory_size` values of the unit's own.
    """

    spread: Tensor

    def __init__(self, rows: int, memory_size: int = 0) -> None:
        super().__init__()
        self.rows, self.latent_size = rows, rows + EXTRA_CHANNEL_COUNT
        self.state_size = self.latent_size + memory_size
        self.register_buffer("spread", torch.ones(rows))

    def forward(self, y: Tensor, noise: float = 0.0) -> Iterator[Tensor]:
        """Yield the latent after each step. `noise` is added to each step's `y`, for training."""
        state = y.new_zeros(*y.shape[:-1], self.state_size)
        for _ in range(STEP_COUNT):
            latent, state = self.advance(y + noise * torch.randn_like(y) if noise else y, state)
            yield latent

    def advance(self, y: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Take one step; return the latent and the new state."""
        state = self.update_state(state[..., : self.rows] - y / self.spread, state)
        scale = functional.pad(self.spread, (0, EXTRA_CHANNEL_COUNT), value=1.0)
        return state[..., : self.latent_size] * scale, state

    def update_state(self, residual: Tensor, state: Tensor) -> Tensor:
        raise NotImplementedError

    def _compute_direction(self, residual: Tensor, learned: Tensor) -> Tensor:
        measured, extra = learned.split([self.rows, EXTRA_CHANNEL_COUNT], -1)
        return torch.cat([_GATE_GAIN * measured - residual, extra], -1)


class GatedUnit(Recurrence):
    """Z ← R(Z, H) Z + U(Z, H) H, with H = C(S(F(Z) − M))."""

    def __init__(self, rows: int) -> None:
        super().__init__(rows)
        self.scaling = _make_gate(rows, rows)
        self.candidate = _make_gate(rows, self.latent_size)
        self.reset = _make_gate(2 * self.latent_size, self.latent_size)
        self.update = _make_gate(2 * self.latent_size, self.latent_size)

    def update_state(self, residual: Tensor, state: Tensor) -> Tensor:
        scaled = residual * (2 * self.scaling(residual).sigmoid())
        candidate = self._compute_direction(scaled, self.candidate(scaled))
        inputs = torch.cat([state, candidate], -1)
        reset = 1 + _GATE_GAIN * self.reset(inputs).tanh()
        return reset * state + self.update(inputs).sigmoid() * candidate


class LSTMUnit(Recurrence):
    """A standard LSTM cell on the same residual; its output is added to the same plain step."""

    def __init__(self, rows: int) -> None:
        super().__init__(rows, 2 * _HIDDEN_SIZE)
        self.cell = nn.LSTMCell(rows, _HIDDEN_SIZE)
        self.output = zero_parameters(nn.Linear(_HIDDEN_SIZE, self.latent_size))

    def update_state(self, residual: Tensor, state: Tensor) -> Tensor:
        sizes = [self.latent_size, _HIDDEN_SIZE, _HIDDEN_SIZE]
        latent, *memory = state.flatten(0, -2).split(sizes, -1)
        residual = residual.flatten(0, -2)
        hidden, cell = self.cell(residual, memory)
        latent = latent + self._compute_direction(residual, self.output(hidden)) / 2
        return torch.cat([latent, hidden, cell], -1).view_as(state)
