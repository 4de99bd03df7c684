"""A real Dask scheduler and worker processes on loopback."""

import csv
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from subnyq.cli import batch

distributed = pytest.importorskip("distributed", reason="the dask extra is not installed")

LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
CRASHING_METHOD = """
import os, signal
from pathlib import Path

def crash_once(y, op):
    marker = Path({marker!r})
    if op.rate > 0.4 and marker.exists():
        marker.unlink()
        os.kill(os.getpid(), signal.SIGKILL)
    return op.adjoint(y)
"""


class Cluster:
    def __init__(self, directory):
        self._directory, self.processes = directory, []
        self._file = str(directory / "scheduler.json")
        self.scheduler = self._start_process("scheduler", "--port", "0")

    def _start_process(self, role, *options):
        command = [sys.executable, "-m", "dask", role, "--scheduler-file", self._file, *LOOPBACK]
        process = subprocess.Popen([*command, *options], cwd=self._directory)
        self.processes.append(process)
        return process

    @property
    def workers(self):
        return [item for item in self.processes[1:] if item.poll() is None]

    def ensure_two_workers(self):
        for _ in range(2 - len(self.workers)):
            self._start_process("worker", "--no-nanny", "--nthreads", "1", "--memory-limit", "0")
        deadline = time.monotonic() + 120
        while not Path(self._file).exists() and time.monotonic() < deadline:
            time.sleep(0.1)
        with distributed.Client(scheduler_file=self._file, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            return client.scheduler.address


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    yield cluster
    for process in cluster.processes:
        process.kill()
        process.wait()


def kill_at_first_result(monkeypatch, process):
    monkeypatch.setattr(batch, "print_result", lambda command: (process.kill(), process.wait()))


def read_files(directory):
    return {file.name: file.read_bytes() for file in Path(directory).glob("[!.]*")}


def test_files_equal_the_local_ones_though_a_worker_dies(
    subnyq, image_directory, cluster, monkeypatch
):
    address = cluster.ensure_two_workers()
    subnyq("sense in --rate 0.3 --noise 2 -o here")
    subnyq(f"sense in --rate 0.3 --noise 2 -o there --scheduler {address}")
    for index in range(6):
        np.testing.assert_equal(
            *(dict(np.load(f"{item}/{index}.npz")) for item in ("here", "there"))
        )
    command = "reconstruct here --effort fast --format npy"
    subnyq(f"{command} -o local")
    kill_at_first_result(monkeypatch, cluster.workers[0])
    subnyq(f"{command} -o spread --scheduler {address}")
    assert len(cluster.workers) == 1
    assert read_files("spread") == read_files("local")


def test_a_comparison_outlives_a_worker_that_dies_within_a_trial(subnyq, image_directory, cluster):
    address = cluster.ensure_two_workers()
    Path("own.py").write_text(CRASHING_METHOD.format(marker=str(Path("marker").absolute())))
    command = "compare in --methods own.py:crash_once,linear --rates 0.2,0.5 --noise 3"
    subnyq(f"{command} -o local")
    Path("marker").touch()
    subnyq(f"{command} -o spread --scheduler {address}")
    assert (Path("marker").exists(), len(cluster.workers)) == (False, 1)
    local, remote = (
        [row | {"seconds": 0} for row in csv.DictReader(file.read_text().splitlines())]
        for file in (Path("local/results.csv"), Path("spread/results.csv"))
    )
    assert remote == local


def test_frames_share_a_matrix_too_large_to_send_with_each(subnyq, cluster, grey, rng, monkeypatch):
    monkeypatch.setattr("subnyq._runtime.cluster._MAX_INLINE_BYTES", 1000)
    address = cluster.ensure_two_workers()
    np.save("m.npy", matrix := rng.normal(size=(100, 256)))
    np.save("y.npy", [matrix @ grey[index : index + 16, 20:36].ravel() for index in range(4)])
    command = "reconstruct y.npy --matrix m.npy --shape 16x16 --effort fast"
    subnyq(f"{command} -o local.npy")
    subnyq(f"{command} -o spread.npy --scheduler {address}")
    np.testing.assert_array_equal(np.load("spread.npy"), np.load("local.npy"))
    subnyq.refuses(f"{command} -o bad.npy --set hue=1 --scheduler {address}", "y.npy", "'hue'")


def test_worker_version_mismatch_is_an_error(subnyq, photo, cluster, monkeypatch):
    command = f"sense photo.png --rate 0.3 -o out --scheduler {cluster.ensure_two_workers()}"
    monkeypatch.setattr("subnyq.__version__", "0.0.0")
    subnyq.refuses(command, "a worker has subnyq", "this is 0.0.0")


def test_frozen_scheduler_ends_the_run_after_a_timeout(
    subnyq, image_directory, cluster, monkeypatch
):
    address = cluster.ensure_two_workers()
    monkeypatch.setattr("subnyq._runtime.cluster.HEARTBEAT_TIMEOUT", 1)
    monkeypatch.setattr("subnyq._runtime.cluster.CONNECT_TIMEOUT", 2)
    monkeypatch.setattr("subnyq._runtime.cluster._TASKS_PER_THREAD", 1)
    monkeypatch.setattr(
        batch, "print_result", lambda command: cluster.scheduler.send_signal(signal.SIGSTOP)
    )
    try:
        outcome = subnyq.attempt(f"sense in --rate 0.3 -o out --scheduler {address}")
    finally:
        cluster.scheduler.send_signal(signal.SIGCONT)
    assert (outcome.status, outcome.err) == (1, f"subnyq: lost the Dask scheduler at {address}\n")


def test_a_lost_scheduler_ends_the_run_and_resume_finishes_it(
    subnyq, image_directory, cluster, monkeypatch
):
    address = cluster.ensure_two_workers()
    monkeypatch.setattr("subnyq._runtime.cluster.CONNECT_TIMEOUT", 1)
    monkeypatch.setattr("subnyq._runtime.cluster._TASKS_PER_THREAD", 1)
    kill_at_first_result(monkeypatch, cluster.scheduler)
    outcome = subnyq.attempt(f"sense in --rate 0.3 -o out --scheduler {address}")
    assert (outcome.status, outcome.err) == (1, f"subnyq: lost the Dask scheduler at {address}\n")
    assert "skipped" in subnyq("sense in --rate 0.3 -o out --resume").err
    assert len(read_files("out")) == 6


def test_unresponsive_address_times_out(subnyq, photo, monkeypatch):
    monkeypatch.setattr("subnyq._runtime.cluster.CONNECT_TIMEOUT", 0.2)
    with socket.socket() as unresponsive:
        unresponsive.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unresponsive.getsockname()[1]}"
        command = f"sense photo.png --rate 0.3 -o out --scheduler {address}"
        subnyq.refuses(command, "no Dask scheduler answers", address)
