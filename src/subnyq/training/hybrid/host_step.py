"""The solver's own data steps, made differentiable for torch."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from subnyq._validation import Array


def make_host_step(steps: Sequence[Callable[[Array], Array]]) -> Callable[[Tensor], Tensor]:
    """Return a batch's data step, from one step for each of its images."""

    def apply_steps(images: Tensor) -> Tensor:
        pairs = zip(images.cpu(), steps, strict=True)
        return torch.stack([_DataStep.apply(*pair) for pair in pairs]).to(images.device)

    return apply_steps


class _DataStep(torch.autograd.Function):
    """The step is affine with a symmetric linear part, which is therefore its own backward pass."""

    @staticmethod
    def forward(context: Any, image: Tensor, step: Callable[[Array], Array]) -> Tensor:
        context.step = step
        return torch.from_numpy(step(image.numpy().copy()))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        gradient = gradients[0].contiguous().numpy()
        peak = np.abs(gradient).max() + 1e-30
        linear_part = context.step(gradient / peak) - context.step(np.zeros_like(gradient))
        return torch.from_numpy(peak * linear_part), None
