"""Checks for torch and its devices, with errors that a user can act on."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import torch


def require_torch(purpose: str) -> None:
    """Raise ModuleNotFoundError if torch is missing. Call it before importing torch."""
    if find_spec("torch") is None:
        raise ModuleNotFoundError(
            f"{purpose} needs torch; install it with: pip install 'subnyq[torch]'", name="torch"
        )


def find_device(name: str) -> torch.device:
    """Return the device `name`, such as "cpu", "cuda:1" or "mps", after allocating on it."""
    import torch

    try:
        device = torch.device(name)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError, TypeError) as error:
        cause = str(error).splitlines()[0].split(". ")[0]
        raise ValueError(f"cannot use device {name!r}: {cause}") from None
    return device


def autocast_bfloat16(device: torch.device) -> torch.autocast:
    """Use bfloat16 where the hardware has it; emulating it is slower than float32."""
    import torch

    if device.type == "cpu":
        is_native = torch.cpu._is_avx512_bf16_supported()
    else:
        is_native = device.type == "cuda" and torch.cuda.is_bf16_supported(
            including_emulation=False
        )
    return torch.autocast(device.type, torch.bfloat16, enabled=is_native, cache_enabled=False)
