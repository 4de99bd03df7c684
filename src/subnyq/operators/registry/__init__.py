"""The operator registry. An entry gives a class its measurement file and its command options.

Entry modules import operators and readers inside functions only, so that the command starts fast.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from subnyq._options import OptionSpec
from subnyq._validation import check_choice
from subnyq.operators.base import Operator
from subnyq.operators.registry import general, mri, single_pixel, snapshot
from subnyq.operators.registry.entry import OperatorEntry

_ENTRIES = (*general.ENTRIES, *single_pixel.ENTRIES, *mri.ENTRIES, *snapshot.ENTRIES)

OPERATOR_CLASSES: dict[str, OperatorEntry] = {entry.class_name: entry for entry in _ENTRIES}
"""By class name, as stored in measurement files."""

OPERATORS: dict[str, OperatorEntry] = {entry.name: entry for entry in _ENTRIES if entry.name}
"""By the value of `--operator`."""


def get_operator_class(class_name: str) -> type[Operator]:
    check_choice("operator", class_name, OPERATOR_CLASSES)
    return OPERATOR_CLASSES[class_name].load_class()


def list_operator_options(names: Collection[str] = OPERATORS) -> list[OptionSpec]:
    """Return the options of these operators, with help prefixed by the operators' names."""
    operator_names = defaultdict(list)
    for name in names:
        for option in OPERATORS[name].options:
            operator_names[option].append(name)
    return [
        replace(option, help=f"{', '.join(names)}: {option.help}")
        for option, names in operator_names.items()
    ]
