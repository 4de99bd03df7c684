"""The inputs that a list of files and directories names, each with a unique name."""

import os
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from subnyq.io.arrays import ArraySource
from subnyq.io.filesystem import FileError, list_files

type _Key = tuple[Path, str | None]


def collect_inputs(
    arguments: Sequence[str], suffixes: Collection[str], *, excluded: Collection[Path] = ()
) -> dict[ArraySource, str]:
    """Map each input to its name. A directory gives its files, but for the `excluded` paths."""
    inputs: dict[_Key, ArraySource] = {}
    for argument in arguments:
        if Path(argument).is_dir():
            files = list_files(Path(argument), suffixes)
            sources = [ArraySource(file) for file in files if file.resolve() not in excluded]
            if not sources:
                raise FileError(f"{argument}: holds no file ending in {', '.join(suffixes)}")
        else:
            sources = [ArraySource.parse(argument)]
        for source in sources:
            inputs.setdefault((Path(os.path.abspath(source.file)), source.variable), source)  # noqa: PTH100
    return dict(zip(inputs.values(), _make_unique_names(list(inputs)), strict=True))


def _make_unique_names(inputs: list[_Key]) -> list[str]:
    """Return the stems; where they collide, with the directories, suffix and variable.

    A name depends on the set of inputs and not on their order, so a run can be resumed.
    """
    by_stem: dict[str, list[_Key]] = {}
    for key in inputs:
        by_stem.setdefault(key[0].stem.casefold(), []).append(key)
    used = {stem for stem, group in by_stem.items() if len(group) == 1}
    names = {key: key[0].stem for key in inputs}
    for _, group in sorted(by_stem.items()):
        if len(group) == 1:
            continue
        common_depth = len(Path(os.path.commonpath([file.parent for file, _ in group])).parts)
        file_counts = Counter(file.parent for file in {file for file, _ in group})
        for file, variable in sorted(group, key=str):
            suffix = file.suffix[1:] if file_counts[file.parent] > 1 else ""
            parts = [*file.parent.parts[common_depth:], file.stem, suffix, variable or ""]
            name = base_name = "-".join(filter(None, parts)).replace("/", "-").lstrip(".")
            number = 1
            while name.casefold() in used:
                name = f"{base_name}-{(number := number + 1)}"
            used.add(name.casefold())
            names[file, variable] = name
    return list(names.values())
