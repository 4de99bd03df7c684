"""The manual's Python samples and the API reference's examples run."""

import doctest
import inspect
import re
import sys
from annotationlib import Format
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pytest

import subnyq as sq

ROOT = Path(__file__).parents[1]
SAMPLES = {
    page.name: blocks
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text(), re.S | re.M))
}
REFERENCE = (ROOT / "docs/reference.rst").read_text()
PUBLIC_NAMES = [
    *(f"subnyq:{name}" for name in sq.__all__),
    *(
        f"{module}:{name}"
        for module, names in re.findall(r"automodule:: (\S+)\n +:members: (.+)", REFERENCE)
        for name in names.split(", ")
    ),
    *map(":".join, re.findall(r"autofunction:: (\S+)\.(\w+)", REFERENCE)),
]


@pytest.fixture(autouse=True)
def _use_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", SAMPLES)
def test_manual_samples_run(page):
    """The samples of one page share a namespace."""
    namespace = {"__name__": "__main__"}
    for index, sample in enumerate(SAMPLES[page], 1):
        exec(compile(sample, f"{page}, sample {index}", "exec"), namespace)


@pytest.mark.parametrize("name", PUBLIC_NAMES)
def test_docstring_describes_each_parameter(name):
    target = resolve_name(name)
    if inspect.isclass(target) and issubclass(target, Warning):
        return
    headings = re.findall(r"^([\w*]+(?:, [\w*]+)*)(?: :.*)?$", inspect.getdoc(target), re.M)
    described = {word.lstrip("*") for heading in headings for word in heading.split(", ")}
    parameters = set(inspect.signature(target, annotation_format=Format.STRING).parameters)
    if inspect.isclass(target) and issubclass(target, sq.Prior):  # omit inherited settings
        parameters &= set(inspect.get_annotations(target, format=Format.STRING))
    assert parameters - described == set()


@pytest.mark.parametrize("name", PUBLIC_NAMES)
def test_docstring_examples_run(name):
    target = resolve_name(name)
    namespace = vars(sys.modules[target.__module__]) | {"np": np, "sq": sq}
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    for test in doctest.DocTestFinder().find(target, globs=namespace):
        runner.run(test)
    assert (runner.tries > 0, runner.failures) == (True, 0)
