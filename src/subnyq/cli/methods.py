"""subnyq methods"""

import shutil
import textwrap

from subnyq.registry import METHODS


def methods() -> None:
    """List the methods of reconstruction, each with its source."""
    indent = max(map(len, METHODS)) + 2
    width = max(indent + 30, shutil.get_terminal_size((100, 24)).columns)
    for name, method in METHODS.items():
        for label, text in ((name, method.description), ("", f"[{method.citation}]")):
            first, others = label.ljust(indent), " " * indent
            print(textwrap.fill(text, width, initial_indent=first, subsequent_indent=others))
