"""Image compressive sensing: measure an image with few linear samples, and get it back."""

from pkgutil import resolve_name as _resolve_name
from typing import Any

from subnyq.operators import OPERATORS as _OPERATORS
from subnyq.registry import methods

__version__ = "0.1.0"

# Public name -> module. Each is imported on first use, so that `import subnyq` stays quick.
_HOMES = {
    **{name: f"operators.{module}" for name, module in _OPERATORS.items()},
    "Operator": "operators.base",
    "check_adjoint": "operators.base",
    "Patterns": "operators.patterns",
    "make_mask": "operators.mri.sampling_masks",
    "Prior": "priors.base",
    "denoise": "denoising",
    "Result": "reconstruction",
    "reconstruct": "reconstruction",
    "reconstruct_many": "reconstruction",
    "load": "io.measurements",
    "save": "io.measurements",
    "psnr": "evaluate.metrics",
    "ssim": "evaluate.metrics",
}

__all__ = ["methods", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _resolve_name(f"{__name__}.{_HOMES[name]}:{name}")


def __dir__() -> list[str]:
    return sorted(__all__)
