"""Construction of torch modules from stored weights."""

from collections.abc import Callable, Mapping

import torch
from torch import nn

from subnyq._validation import Array


def load_module[Module: nn.Module](
    build: Callable[[], Module], tensors: Mapping[str, Array], model: str, device: torch.device
) -> Module:
    """Return `build()` with `tensors` as its state, frozen, in float32 on `device`.

    torch's random state is restored, and its default dtype has no effect.
    """
    try:
        with torch.random.fork_rng([]):
            module = build().float()
        module.load_state_dict({name: torch.tensor(array) for name, array in tensors.items()})
    except (TypeError, RuntimeError, LookupError, ValueError, ZeroDivisionError) as error:
        raise ValueError(f"the weights do not fit the layers of {model}") from error
    return module.requires_grad_(False).to(device)
