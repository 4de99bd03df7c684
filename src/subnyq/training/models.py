"""Lookup of trainable models in the method registry."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from subnyq._validation import check_choice
from subnyq.nn.devices import require_torch
from subnyq.registry import TRAINERS
from subnyq.training.config import TrainingConfig

if TYPE_CHECKING:
    from subnyq.training.task import Task


def find_task(model: str) -> type[Task]:
    check_choice("model", model, TRAINERS)
    require_torch("training")
    return resolve_name(TRAINERS[model])


def recipe_for(model: str, **choices: Any) -> TrainingConfig:
    """Return the training configuration for a model.

    Parameters
    ----------
    model : str
        A value of ``subnyq train --model``.
    **choices
        Fields of `TrainingConfig`, named as the command's options. None keeps the model's default.

    Examples
    --------
    >>> recipe_for("r2cs", rate=0.15, minutes=5).crop
    96
    """
    provided = {name: value for name, value in choices.items() if value is not None}
    return TrainingConfig(model=model, **{**find_task(model).get_defaults(provided), **provided})
