"""Execution of tasks on a Dask cluster."""

import logging
import pickle
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from uuid import uuid4

from distributed import Client, as_completed

import subnyq
from subnyq._runtime.tasks import Task, capture_exception

_logger = logging.getLogger(__name__)

CONNECT_TIMEOUT = 10.0  # seconds
HEARTBEAT_TIMEOUT = 20.0  # seconds; a scheduler that receives large data is slow to respond
# Smaller common data is sent with each task, so the scheduler may place the task anywhere.
_MAX_INLINE_BYTES = 2**20
_TASKS_PER_THREAD = 2


def run_on_cluster(tasks: Iterator[Task], address: str) -> Iterator[tuple[Task, Any]]:
    """Implement `run_tasks` on the scheduler at `address`; raise ConnectionError if it is lost."""
    connection_lost = ConnectionError(f"lost the Dask scheduler at {address}")

    def call_scheduler(function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except Exception as error:
            if isinstance(error, OSError) or client.status != "running":
                raise connection_lost from error
            raise

    with _connect(address) as client:
        if not call_scheduler(client.nthreads):
            _logger.info("the scheduler at %s has no workers yet; waiting for one", address)
        submitter, completed = _Submitter(client), as_completed(loop=client.loop)
        running: dict[Any, Task] = {}
        while True:
            capacity = _TASKS_PER_THREAD * max(1, sum(call_scheduler(client.nthreads).values()))
            while len(running) < capacity and (task := next(tasks, None)) is not None:
                future = call_scheduler(submitter.submit, task)
                running[future] = task
                completed.add(future)
            if not running:
                return
            while not completed.has_ready():
                if client.status != "running":
                    raise connection_lost
                with completed.thread_condition:
                    completed.thread_condition.wait(0.1)
            for future in completed.next_batch():
                if future.cancelled():
                    raise connection_lost
                result = capture_exception(future.result)
                if isinstance(result, Exception):
                    call_scheduler(client.nthreads)  # the cause may be a lost scheduler
                yield running.pop(future), result


@contextmanager
def _connect(address: str) -> Iterator[Client]:
    with ExitStack() as stack:
        dask_logger = logging.getLogger("distributed")  # it would repeat errors with tracebacks
        stack.callback(dask_logger.setLevel, dask_logger.level)
        dask_logger.setLevel(logging.CRITICAL)
        try:
            client = Client(address, timeout=CONNECT_TIMEOUT, set_as_default=False)
        except (OSError, ValueError) as error:
            raise ConnectionError(f"no Dask scheduler answers at {address!r}: {error}") from None
        stack.callback(capture_exception, client.close)
        is_finished = threading.Event()
        stack.callback(is_finished.set)
        threading.Thread(target=_monitor_scheduler, args=(client, is_finished), daemon=True).start()
        yield client


def _monitor_scheduler(client: Client, is_finished: threading.Event) -> None:
    """Close `client` if the scheduler stops responding, which makes blocked calls raise."""
    while not is_finished.wait(HEARTBEAT_TIMEOUT / 10):
        try:
            client.nthreads(callback_timeout=HEARTBEAT_TIMEOUT)
        except Exception:
            capture_exception(client.close)
            return


class _Submitter:
    """Sends large common data as a task's result: unlike scattered data, it survives a worker."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._common: Any = self
        self._key_and_payload: tuple[str, Any] = ("", b"")

    def submit(self, task: Task) -> Any:
        import cloudpickle

        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            if task.common is not self._common:
                payload = cloudpickle.dumps(task.common)
                if len(payload) > _MAX_INLINE_BYTES:
                    payload = self._client.submit(bytes, payload, pure=False)
                self._common, self._key_and_payload = task.common, (uuid4().hex, payload)
            call = cloudpickle.dumps((task.function, task.item))
            return self._client.submit(
                _run_on_worker, subnyq.__version__, call, *self._key_and_payload, pure=False
            )


_cached_common: tuple[str, Any] = ("", None)


def _run_on_worker(version: str, call: bytes, key: str, payload: bytes) -> Any:
    """Unpickle and run one task. A worker trusts its clients, as Dask itself does."""
    global _cached_common
    if version != subnyq.__version__:
        raise ValueError(f"a worker has subnyq {subnyq.__version__}, but this is {version}")
    cached_key, common = _cached_common
    if cached_key != key:
        common = pickle.loads(payload)
        _cached_common = key, common
    function, item = pickle.loads(call)
    return function(common, item, lambda fraction: None)
