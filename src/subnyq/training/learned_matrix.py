"""Second-order statistics of blocks, and the matrix and linear decoder that suit them best."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

_LBFGS_ITERATION_COUNT = 60


def compute_second_moments(batches: Iterable[Tensor]) -> Tensor:
    """Return the mean of x xᵀ over all vectors x along the batches' last axis."""
    total, count = torch.zeros((), dtype=torch.float64), 0
    for batch in batches:
        samples = batch.flatten(0, -2)
        total, count = total + (samples.T @ samples).double(), count + len(samples)
    return total / count


def compute_matrix_power(covariance: Tensor, power: float, floor: float) -> Tensor:
    """Return (C + floor I)^power, with `floor` as a fraction of the mean variance."""
    values, vectors = torch.linalg.eigh(covariance.double())
    values = values.clamp(min=0) + floor * values.mean() + 1e-12
    return ((vectors * values**power) @ vectors.T).float()


def _to_cpu_float64(tensor: Tensor) -> Tensor:
    """Not every device has double precision."""
    return tensor.cpu().double()


class LearnedMatrix(nn.Module):
    """Orthonormal rows on a block's coefficients, which fixes the scale that noise is relative to.

    The parameter `mix` combines principal components, the strong ones scaled down to the weakest
    that is measured. A step of one size then disturbs every measurement about equally.

    `covariance` is that of `span` blocks, with the one to decode in the middle. The best linear
    decoder follows from it for any matrix, so it never lags behind one that is being trained.
    """

    covariance: Tensor
    components: Tensor

    def __init__(self, rows: int, size: int, span: int, noise: float) -> None:
        super().__init__()
        self.span, self.noise = span, noise
        self.mix = nn.Parameter(torch.eye(rows, size))
        self.register_buffer("covariance", torch.eye(span * size))
        self.register_buffer("components", torch.eye(size))

    def forward(self) -> Tensor:
        rows = _to_cpu_float64(self.mix @ self.components)
        triangle = torch.linalg.cholesky(rows @ rows.T)
        return torch.linalg.solve_triangular(triangle, rows, upper=False).to(self.mix)

    @torch.no_grad()
    def set_principal(self, covariance: Tensor) -> None:
        self.covariance.copy_(covariance)
        values, vectors = torch.linalg.eigh(self._get_block_covariance().double())
        values, vectors = values.flip(0).clamp(min=0) + self.noise**2, vectors.flip(1)
        weakest = values[len(self.mix) - 1]
        self.components.copy_((vectors * (weakest / (values + weakest)).sqrt()).T)

    @torch.no_grad()
    def set_rows(self, matrix: Tensor) -> None:
        """Take the rows of `matrix`, orthonormalised in their order."""
        mix = torch.linalg.solve(self.components.double(), matrix.double(), left=False)
        basis, triangle = torch.linalg.qr(mix.T)
        self.mix.copy_((basis * triangle.diag().sign()).T)

    def refine(self) -> None:
        """Lower the linear decoder's error: principal components are best only for a lone block."""
        with torch.no_grad():
            self.mix.add_(0.02 * torch.randn_like(self.mix))  # they are a saddle point
        optimizer = torch.optim.LBFGS(
            [self.mix], max_iter=_LBFGS_ITERATION_COUNT, line_search_fn="strong_wolfe"
        )

        def compute_log_error() -> Tensor:
            optimizer.zero_grad()
            error = self.compute_error_covariance().trace().log()
            error.backward()
            return error.detach()

        optimizer.step(compute_log_error)
        optimizer.zero_grad()
        self.set_rows(self())

    def compute_decoder(self, matrix: Tensor) -> Tensor:
        """From a neighbourhood's measurements to the middle block: (span × rows, size)."""
        return self._solve(matrix)[0].to(matrix)

    def compute_error_covariance(self) -> Tensor:
        decoder, cross = self._solve(self())
        return self._get_block_covariance() - cross.T @ decoder

    def _solve(self, matrix: Tensor) -> tuple[Tensor, Tensor]:
        rows, size = matrix.shape
        cross = torch.cat([matrix @ band for band in self.covariance.split(size)])
        measured = _to_cpu_float64((cross.view(-1, size) @ matrix.T).view(self.span * rows, -1))
        ridge = self.noise**2 * torch.eye(self.span * rows)
        middle = _to_cpu_float64(cross.view(-1, self.span, size)[:, self.span // 2])
        return torch.linalg.solve(measured + ridge, middle), middle

    def _get_block_covariance(self) -> Tensor:
        size, middle = len(self.components), self.span // 2
        return self.covariance.view(self.span, size, self.span, size)[middle, :, middle]
