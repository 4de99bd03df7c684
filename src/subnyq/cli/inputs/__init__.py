"""The kinds of input to `subnyq reconstruct`. Each module lists its options in `MODES`."""

from typing import Any

from subnyq._options import format_flag
from subnyq.cli.inputs import kspace, raw, snapshot
from subnyq.cli.inputs.base import Input, Settings
from subnyq.cli.inputs.measurement_files import MeasurementFileInput

_MODES = (*raw.MODES, *snapshot.MODES, *kspace.MODES)

INPUT_OPTIONS = [option for mode in _MODES for option in (mode.selector, *mode.options)]


def choose_input(settings: Settings, **options: Any) -> Input:
    """Create the input that `options` select; without a selector, measurement files."""
    provided = {name: value for name, value in options.items() if value is not None}
    selected = {
        mode.selector.name: mode
        for mode in sorted(_MODES, key=lambda mode: mode.value is not None)
        if mode.selector.name in provided and mode.value in (None, provided[mode.selector.name])
    }
    if len(selected) > 1:
        first, second, *_ = selected.values()
        raise ValueError(f"give {first} or {second}, not both")
    mode = next(iter(selected.values()), None)
    for name in provided.keys() - selected.keys():
        accepting = [
            other for other in _MODES if any(name == option.name for option in other.options)
        ]
        if mode not in accepting:
            raise ValueError(f"{format_flag(name)} goes with {' or '.join(map(str, accepting))}")
    return MeasurementFileInput(settings) if mode is None else mode.create(settings, **provided)
