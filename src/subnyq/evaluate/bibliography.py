"""BibTeX entries for the methods of a comparison."""

import re
from collections.abc import Iterable
from importlib.resources import files

from subnyq import __version__
from subnyq.evaluate.method_specs import MethodSpec


def format_bibliography(methods: Iterable[MethodSpec]) -> str:
    """Return the entries of subnyq itself and of `methods`.

    In references.bib, the comment above each entry lists the methods that it is the source of.
    """
    names = {"subnyq", *(spec.method for spec in methods if isinstance(spec.method, str))}
    text = files(__package__).joinpath("references.bib").read_text("utf-8")
    entries = re.findall(r"(?ms)^(% (.*?)\n@.*?^}\n)", text.replace("VERSION", __version__))
    return "\n".join(entry for entry, sources in entries if names & set(sources.split(", ")))
