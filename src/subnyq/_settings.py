"""The text form of a method's settings."""

import ast
from collections.abc import Sequence
from typing import Any


def parse_settings(assignments: Sequence[str]) -> dict[str, Any]:
    """Parse NAME=VALUE items. A value is a Python literal, or else a string."""
    settings = {}
    for assignment in assignments:
        name, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals or not name:
            raise ValueError(f"--set needs NAME=VALUE, got {assignment!r}")
        if name in ("y", "op", "method", "effort", "noise", "bounds", "calibrate", "on_step"):
            raise ValueError(f"{name} is not a setting of a method; see `subnyq reconstruct -h`")
        try:
            value = ast.literal_eval(text.title() if text in ("true", "false", "none") else text)
        except ValueError, SyntaxError:
            value = text
        settings[name.replace("-", "_")] = value
    return settings
