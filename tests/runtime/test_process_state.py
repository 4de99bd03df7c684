"""No call leaves process-wide state changed."""

import os
import platform
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import scipy.linalg  # noqa: F401  (loads its BLAS before the limits are set)
from threadpoolctl import ThreadpoolController

import subnyq as sq
from subnyq._runtime.threads import limit_blas_threads

# An array of 16 MiB is mapped by itself, unless a call has raised glibc's mmap threshold.
ALLOCATOR_SCRIPT = """
import numpy as np, subnyq as sq
from numpy.lib.array_utils import byte_bounds

op = sq.Spectral((16, 16), 0.5)
image = np.random.default_rng(0).random(op.shape)
sq.reconstruct(op(image), op, method="linear")
sq.denoise(image, 0.1, method="spl")
array = np.empty(2**24, np.uint8)
[heap] = [line.split()[0] for line in open("/proc/self/maps") if "[heap]" in line][-1:]
print(byte_bounds(array)[0] < int(heap.split("-")[1], 16))
"""


def call_in_thread(function):
    """A live thread that has set OpenBLAS's limit would block other threads from changing it."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


@pytest.fixture
def get_blas_threads():
    """Start from two BLAS threads, so that a limit of one that is left behind shows."""
    controller = ThreadpoolController().select(user_api="blas")
    limiter = call_in_thread(lambda: controller.limit(limits=2))
    yield lambda: {library["num_threads"] for library in controller.info()}
    call_in_thread(limiter.restore_original_limits)


def test_blas_limit_is_set_and_restored(get_blas_threads, grey):
    op, observed = sq.BlockGaussian(grey.shape, 0.2), set()

    def record_threads(step):
        observed.update(get_blas_threads())

    sq.reconstruct(op(grey), op, method="linear", on_step=record_threads)
    assert (observed, get_blas_threads()) == ({1}, {2})


def test_blas_limit_is_restored_when_threads_exit_out_of_order(get_blas_threads):
    has_entered, may_exit = threading.Event(), threading.Event()

    def hold_limit():
        with limit_blas_threads():
            has_entered.set()
            may_exit.wait(30)

    with ThreadPoolExecutor(1) as pool:
        with limit_blas_threads():
            future = pool.submit(hold_limit)
            has_entered.wait(30)
        may_exit.set()
        future.result()
    assert get_blas_threads() == {2}


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_mmap_threshold_is_unchanged():
    environment = {k: v for k, v in os.environ.items() if not k.startswith("MALLOC_")}
    command = [sys.executable, "-c", ALLOCATOR_SCRIPT]
    assert subprocess.check_output(command, env=environment, text=True) == "False\n"
