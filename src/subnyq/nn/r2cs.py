"""R2CS-Net and its controls (Niu, "Robust Deep Compressive Sensing with Recurrent-Residual
Structural Constraints")."""

from collections.abc import Iterator

import torch
from torch import Tensor

from subnyq.nn.block_network import BlockNetwork
from subnyq.nn.decoder import BLOCK, Decoder
from subnyq.nn.layers import to_blocks
from subnyq.nn.recurrent import EXTRA_CHANNEL_COUNT, GatedUnit, LSTMUnit, Recurrence
from subnyq.operators.block_dct import make_block_dct

_UNITS = {"r2cs": GatedUnit, "r2cs-lstm": LSTMUnit}


class R2CSNet(BlockNetwork):
    """The three stages. The controls `rcs` and `random-rcs` lack the recurrent one."""

    block = BLOCK
    mask: Tensor
    recurrence: Recurrence | None

    def __init__(
        self, model: str, *, rows: int, channels: int, width: int, depth: int, cell: int
    ) -> None:
        super().__init__()
        mask = torch.from_numpy(make_block_dct(BLOCK, channels)).float()
        self.register_buffer("mask", mask, persistent=False)
        self.register_buffer("matrix", torch.zeros(rows, len(mask)))
        self.recurrence = _UNITS[model](rows) if model in _UNITS else None
        extra_channel_count = 0 if self.recurrence is None else EXTRA_CHANNEL_COUNT
        self.decoder = Decoder(rows, extra_channel_count, channels, width, depth, cell)
        self.radius = self.decoder.radius

    def measure(self, images: Tensor) -> Tensor:
        """Equations 6 and 8."""
        return to_blocks(images, BLOCK) @ (self.matrix @ self.mask).T

    def iterate_latents(self, y: Tensor, noise: float = 0.0) -> Iterator[Tensor]:
        return iter([y]) if self.recurrence is None else self.recurrence(y, noise)

    def decode(self, latent: Tensor, noise: Tensor | float) -> Tensor:
        return self.decoder(
            latent, torch.as_tensor(noise, dtype=latent.dtype, device=latent.device)
        )
