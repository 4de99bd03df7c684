"""The examples run, both as they are and as they were released."""

import ast
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
RELEASE = "b298f3c"
RELEASED_EXAMPLES = (
    "block_camera",
    "mri",
    "new_prior",
    "own_denoiser",
    "pylops_operator",
    "pylops_solver",
    "single_pixel",
)


def run_example(source, name):
    """Each example asserts its own claim."""
    assert "assert " in source
    exec(compile(source, name, "exec"), {"__name__": "__main__"})


def normalize_source(source):
    """Return the syntax tree without the names of variables and the text of strings."""
    return [
        (type(node), *(getattr(node, field, None) for field in ("attr", "module")))
        + ((node.arg,) if isinstance(node, ast.keyword) else ())
        + ((node.value,) if isinstance(node, ast.Constant) and " " not in str(node.value) else ())
        for node in ast.walk(ast.parse(source))
    ]


@pytest.fixture(autouse=True)
def _use_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_example_runs(path):
    run_example(path.read_text(), path.name)


@pytest.mark.parametrize("name", RELEASED_EXAMPLES)
def test_released_example_runs_unchanged(name):
    command = ["git", "-C", ROOT, "show", f"{RELEASE}:examples/{name}.py"]
    released = subprocess.run(command, capture_output=True, text=True)
    if released.returncode:
        pytest.skip("needs the repository's history")
    current = ROOT / f"examples/{name}.py"
    if current.exists() and normalize_source(current.read_text()) == normalize_source(
        released.stdout
    ):
        pytest.skip("test_example_runs runs the same program")
    run_example(released.stdout, name)
