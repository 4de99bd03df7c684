"""Tests that need a subprocess: imports, signals, a terminal, the first compilation."""

import os
import pty
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from subnyq.cli import run

COMMAND = [sys.executable, "-m", "subnyq"]
BLOCKING_SCRIPT = """
import hashlib, sys
from subnyq import cli
from subnyq.io.filesystem import open_atomic

def run():
    with open_atomic("half.npy") as stream:
        print("writing", flush=True)
        hashlib.pbkdf2_hmac("sha512", b"", b"", 2**30)  # minutes in C, without handling signals

cli.run = run
cli.main()
"""


def start_process(*arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}

    # A shell starts background jobs with Ctrl-C ignored, and children would inherit that.
    def restore_default_signals():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.signal(signal.SIGHUP, signal.SIG_DFL)

    return subprocess.Popen(
        arguments, text=True, preexec_fn=restore_default_signals, **{**pipes, **options}
    )


@pytest.mark.parametrize("line", ["--help", "methods", "sense photo.png --rate 0.1 -o a.npz"])
def test_light_subcommands_load_no_heavy_library(photo, line):
    process = start_process(sys.executable, "-X", "importtime", *COMMAND[1:], *line.split())
    loaded = {row.split()[-1] for row in process.communicate()[1].splitlines()}
    assert (process.returncode, "numpy" in loaded) == (0, True)
    assert loaded & {"numba", "torch", "matplotlib", "distributed", "h5py"} == set()


def test_compilation_is_announced_and_interruptible(subnyq, photo, tmp_path):
    subnyq("sense photo.png --rate 0.3 -o a.npz")
    environment = {
        **os.environ,
        "NUMBA_CACHE_DIR": str(tmp_path / "cache"),
        "NUMBA_DISABLE_JIT": "0",
    }
    with start_process(
        *COMMAND, "reconstruct", "a.npz", "-o", "out/a.png", env=environment
    ) as process:
        assert "Compiling" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert process.stderr.read() == "subnyq: interrupted\n"
    assert process.returncode == 130
    assert list(Path().glob("out/*")) == []


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_a_long_call_and_leaves_no_partial_file(tmp_path, signal_number):
    process = start_process(sys.executable, "-c", BLOCKING_SCRIPT, cwd=tmp_path)
    try:
        assert process.stdout.readline() == "writing\n"
        process.send_signal(signal_number)
        process.communicate(timeout=30)
    finally:
        process.kill()
    assert process.returncode in (130, -signal.SIGINT)
    assert list(tmp_path.iterdir()) == []


def test_resume_completes_a_killed_run(subnyq, image_directory):
    subnyq("sense in --rate 0.3 -o measured")
    line = "reconstruct measured --effort fast --format npy"
    with start_process(*COMMAND, *line.split(), "-o", "killed") as process:
        process.stdout.readline()
        process.kill()
    assert "skipped" in subnyq(f"{line} -o killed --resume").err
    subnyq(f"{line} -o whole")
    for index in range(6):
        assert Path(f"killed/{index}.npy").read_bytes() == Path(f"whole/{index}.npy").read_bytes()


def test_a_terminal_gets_a_progress_bar_and_a_pipe_does_not(subnyq, image_directory):
    assert subnyq("sense in --rate 0.3 -o piped").err == ""
    reader, terminal = pty.openpty()
    line, env = "sense in --rate 0.3 -o shown", {**os.environ, "TERM": "xterm"}
    with start_process(*COMMAND, *line.split(), stderr=terminal, env=env) as process:
        output = b""
        os.close(terminal)
        while b"Measuring" not in output:
            output += os.read(reader, 4096)  # raises if the command ends without a bar
        assert len(process.stdout.readlines()) == 6
    os.close(reader)


def test_wildcards_are_expanded_on_windows(subnyq, image_directory, monkeypatch):
    monkeypatch.setattr("typer.core.os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr(sys, "argv", ["subnyq", "sense", "in/*.png", "--rate", "0.3", "-o", "out"])
    assert run() == 0
    assert len(list(Path("out").glob("*.npz"))) == 6
