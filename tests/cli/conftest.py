import shlex
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from subnyq import Result
from subnyq.calibration.capture import Calibration
from subnyq.cli import run
from subnyq.cli.inputs import base


@dataclass
class Outcome:
    status: int
    out: str
    err: str


class Command:
    """Runs the command in this process, in an empty directory."""

    def __init__(self, capsys):
        self._capsys = capsys

    def attempt(self, line):
        status = run(shlex.split(line))
        out, err = self._capsys.readouterr()
        lines = [text for text in err.splitlines(keepends=True) if "Compiling" not in text]
        return Outcome(status, out, "".join(lines))

    def __call__(self, line):
        outcome = self.attempt(line)
        assert outcome.status == 0, outcome.err
        return outcome

    def refuses(self, line, *causes):
        """One line that names the cause, a non-zero status, and no file made or changed."""
        before = _read_all_files()
        outcome = self.attempt(line)
        assert outcome.status != 0
        [message] = outcome.err.splitlines()
        assert message.startswith("subnyq: ")
        assert [cause for cause in causes if cause not in message] == [], message
        assert _read_all_files() == before


def _read_all_files():
    return {file: file.is_file() and file.read_bytes() for file in Path().rglob("*")}


@pytest.fixture
def subnyq(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command(capsys)


@pytest.fixture
def photo(subnyq, grey):
    """Saved as photo.png."""
    pixels = np.rint(grey[8:40, 16:56]).astype(np.uint8)
    Image.fromarray(pixels).save("photo.png")
    return pixels


@pytest.fixture
def solved(monkeypatch):
    """The (y, op) of each frame that reaches the library, which does not solve it."""
    calls = []

    def record(y, op, settings, report):
        y = y.y if isinstance(y, Calibration) else y
        calls.append((y, op))
        return Result(op.adjoint(y), "adjoint", {}, 0.0, np.zeros(0), 0.0)

    monkeypatch.setattr(base, "reconstruct_item", record)
    return calls


@pytest.fixture
def image_directory(subnyq, grey):
    """The directory `in`, with six small images."""
    Path("in").mkdir()
    for index in range(6):
        Image.fromarray(np.uint8(grey[6 * index :][:24, 20:52])).save(f"in/{index}.png")
