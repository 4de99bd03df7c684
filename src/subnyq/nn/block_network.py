"""The interface of the networks with a learned block matrix."""

from collections.abc import Iterator

from torch import Tensor, nn


class BlockNetwork(nn.Module):
    """Images are (batch, height, width, channels); `y` and latents have one vector a block.

    `radius` is the distance in blocks over which a latent affects pixels.
    """

    matrix: Tensor
    block: int
    radius: int

    def measure(self, images: Tensor) -> Tensor:
        raise NotImplementedError

    def iterate_latents(self, y: Tensor, noise: float = 0.0) -> Iterator[Tensor]:
        """Yield the latent after each recurrent step; without a recurrence, `y` itself."""
        yield y

    def decode(self, latent: Tensor, noise: Tensor | float) -> Tensor:
        raise NotImplementedError
