"""One thread pool for all work that releases the GIL, and the limit on BLAS threads.

Work is partitioned by its size, never by the number of threads, so results are independent of
the number of cores.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

# Up to this array size, waking a thread costs more than it saves.
_MAX_SERIAL_SIZE = 2**18

_blas_lock = threading.Lock()


def get_thread_count() -> int:
    """Return NUMBA_NUM_THREADS if it is set, or else the number of cores available."""
    return max(1, int(os.environ.get("NUMBA_NUM_THREADS") or os.process_cpu_count() or 1))


def choose_thread_count(size: int) -> int:
    """Return the number of threads for a single pass, such as an FFT, over `size` values."""
    return get_thread_count() if size > _MAX_SERIAL_SIZE else 1


@cache
def _get_pool(process_id: int) -> ThreadPoolExecutor:
    """The cache is keyed by process, because a forked child inherits the pool without threads."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="subnyq")


def parallel_map[Item, Output](
    function: Callable[[Item], Output], items: Sequence[Item]
) -> list[Output]:
    """Return `[function(item) for item in items]`, computed by the calling thread and the pool."""
    outputs: dict[int, Output] = {}
    pending = iter(range(len(items)))

    def process_pending() -> None:
        try:
            for index in pending:
                outputs[index] = function(items[index])
        finally:
            list(pending)  # after an exception, exhaust the iterator to stop the other threads

    worker_count = min(get_thread_count(), len(items)) - 1
    futures = [_get_pool(os.getpid()).submit(process_pending) for _ in range(worker_count)]
    try:
        process_pending()
    finally:
        for future in futures:
            if not future.cancel():
                future.result()
    return [outputs[index] for index in range(len(items))]


@cache
def _get_controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, which must be limited too)

    return ThreadpoolController()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread, because its idle threads spin and compete with the pool.

    The limit is process-wide, and threadpoolctl lets only the thread that set it restore it. So
    the first caller sets and restores it, and nested or concurrent callers do nothing.
    """
    if not _blas_lock.acquire(blocking=False):
        yield
        return
    try:
        with _get_controller().limit(limits=1, user_api="blas"):
            yield
    finally:
        _blas_lock.release()
