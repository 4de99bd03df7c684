"""Independent tasks, run in this process or on a Dask cluster, with the same results."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

type ProgressCallback = Callable[[float], None]
"""Receives the fraction of a task that is complete."""


@dataclass(frozen=True, eq=False)
class Task:
    """The call `function(common, item, report)`, where `report` is a `ProgressCallback`.

    Consecutive tasks with the same `common` object share one copy of it on each worker, with
    whatever it has cached. `tag` is for the caller, and is never sent to a worker.
    """

    function: Callable[[Any, Any, ProgressCallback], Any]
    common: Any
    item: Any
    tag: Any = None


def run_tasks(
    tasks: Iterable[Task],
    scheduler: str | None = None,
    on_progress: Callable[[Task, float], None] = lambda task, fraction: None,
) -> Iterator[tuple[Task, Any]]:
    """Yield each task on completion, with its result or the exception that it raised.

    `tasks` is consumed lazily, so memory does not grow with their number.
    """
    if scheduler is not None:
        from subnyq._runtime.cluster import run_on_cluster

        yield from run_on_cluster(iter(tasks), scheduler)
        return
    for task in tasks:
        report = partial(on_progress, task)
        yield task, capture_exception(task.function, task.common, task.item, report)


def capture_exception(function: Callable[..., Any], *arguments: Any) -> Any:
    """Return the result of the call, or the exception that it raises."""
    try:
        return function(*arguments)
    except Exception as error:
        return error.with_traceback(None)  # the traceback's frames would keep images alive
