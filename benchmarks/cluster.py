"""Scaling of a batch reconstruction from one Dask worker to two, each on one thread.

Starts its own cluster on loopback, and needs no data.
"""

import argparse
import io
import logging
import os
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
from common import print_header, print_row
from distributed import LocalCluster
from skimage import data

from subnyq.cli import run


def time_command(*arguments):
    """Return wall seconds, and CPU seconds of this process, which also holds the scheduler."""
    start = time.perf_counter(), time.process_time()
    with redirect_stdout(io.StringIO()):
        if run([*map(str, arguments), "--force"]):
            raise SystemExit(1)
    return time.perf_counter() - start[0], time.process_time() - start[1]


def read_files(directory):
    return {file.name: file.read_bytes() for file in directory.iterdir()}


def main(directory, count):
    (directory / "images").mkdir()
    for index, corner in enumerate(np.linspace(0, 256, count, dtype=int)):
        np.save(directory / f"images/{index}.npy", data.camera()[corner:, corner:][:256, :256])
    time_command("sense", directory / "images", "--rate", 0.1, "-o", directory / "measured")
    warm_up = ["reconstruct", *[directory / f"measured/{index}.npz" for index in range(4)]]
    command = ["reconstruct", directory / "measured"]

    time_command(*warm_up[:2], "-o", directory / "warm")
    local_seconds, _ = time_command(*command, "-o", directory / "local")
    print_header("Workers", "Seconds a file", "Speed-up", "Same files")
    print_row("none", f"{local_seconds / count:.2f}", "1.00", "")
    for workers in (1, 2):
        with LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            silence_logs=logging.CRITICAL,
        ) as cluster:
            scheduler_option = ["--scheduler", cluster.scheduler_address]
            time_command(*warm_up, "-o", directory / "warm", *scheduler_option)
            wall, _ = time_command(*command, "-o", directory / str(workers), *scheduler_option)
            if workers == 2:  # minimal work per file, so that idle time is negligible
                fast_options = "--method", "tv", "--set", "rounds=1", "--noise", 0
                _, cpu_seconds = time_command(
                    *command, *fast_options, "-o", directory / "quick", *scheduler_option
                )
        is_identical = read_files(directory / str(workers)) == read_files(directory / "local")
        print_row(
            workers,
            f"{wall / count:.2f}",
            f"{local_seconds / wall:.2f}",
            "yes" if is_identical else "NO",
        )
    print(f"\nCommand and scheduler: {1000 * cpu_seconds / count:.0f} ms of CPU a file")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=24, help="at least 4")
    os.environ["NUMBA_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), max(4, parser.parse_args().files))
