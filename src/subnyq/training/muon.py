"""The Muon optimiser, with Adam for the parameters that it does not suit."""

from collections.abc import Iterable
from typing import Any

import torch

from subnyq.nn.devices import autocast_bfloat16

_ADAM_BETA1, _ADAM_BETA2 = 0.9, 0.99


def orthogonalize(matrices: torch.Tensor) -> torch.Tensor:
    """Push the singular values of a stack to about 1, by five quintic Newton-Schulz steps."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT).mT
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-20)
    with autocast_bfloat16(matrices.device):
        for _ in range(5):
            gram = matrices @ matrices.mT
            polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
            matrices = torch.baddbmm(matrices, polynomial, matrices, beta=3.4445)
    return matrices.float()


class Muon(torch.optim.Optimizer):
    """Nesterov momentum whose step is orthogonalised (Jordan et al., 2024).

    Groups with `orthogonalize=False` take Adam steps. `torch.optim.Muon` does not serve here: it
    refuses convolution kernels, and always iterates in bfloat16, which many processors emulate.
    """

    def __init__(self, groups: Iterable[dict[str, Any]]) -> None:
        defaults = {"lr": 0.01, "momentum": 0.9, "orthogonalize": True, "weight_decay": 0.0}
        super().__init__(groups, defaults)

    def list_parameters(self) -> list[torch.Tensor]:
        return [parameter for group in self.param_groups for parameter in group["params"]]

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            by_shape: dict[torch.Size, list[torch.Tensor]] = {}
            for parameter in group["params"]:
                if parameter.grad is not None:
                    by_shape.setdefault(parameter.shape, []).append(parameter)
            for parameters in by_shape.values():
                if group["orthogonalize"]:
                    updates = self._compute_muon_updates(parameters, group["momentum"])
                else:
                    updates = [
                        self._compute_adam_update(tensor.grad, self.state[tensor])
                        for tensor in parameters
                    ]
                if group["weight_decay"]:
                    torch._foreach_mul_(parameters, 1 - group["lr"] * group["weight_decay"])
                torch._foreach_add_(parameters, updates, alpha=-group["lr"])

    def _compute_muon_updates(self, parameters: list[Any], momentum: float) -> list[torch.Tensor]:
        """Return the updates for parameters of one shape, which are orthogonalised together."""
        for parameter in parameters:
            if not self.state[parameter]:
                self.state[parameter]["mean"] = torch.zeros_like(parameter)
        means = [self.state[tensor]["mean"] for tensor in parameters]
        gradients = [tensor.grad for tensor in parameters]
        torch._foreach_lerp_(means, gradients, 1 - momentum)
        # Input channels go last, so that flattening a channels-last kernel copies nothing.
        lookahead = [
            tensor.movedim(1, -1) for tensor in torch._foreach_lerp(gradients, means, momentum)
        ]
        matrices = orthogonalize(torch.stack(lookahead).flatten(2))
        matrices *= max(1, matrices.shape[1] / matrices.shape[2]) ** 0.5
        return list(matrices.reshape(-1, *lookahead[0].shape).movedim(-1, 2))

    def _compute_adam_update(self, gradient: Any, state: dict[str, Any]) -> torch.Tensor:
        if not state:
            state.update(
                count=0, mean=torch.zeros_like(gradient), square=torch.zeros_like(gradient)
            )
        count = state["count"] = int(state["count"]) + 1
        state["mean"].lerp_(gradient, 1 - _ADAM_BETA1)
        state["square"].lerp_(gradient.square(), 1 - _ADAM_BETA2)
        rms = (state["square"] / (1 - _ADAM_BETA2**count)).sqrt_()
        return state["mean"] / (1 - _ADAM_BETA1**count) / rms.add_(1e-12)
