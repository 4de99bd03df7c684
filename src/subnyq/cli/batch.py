"""A run over many inputs, in which one that fails stops no other."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from subnyq._errors import format_error
from subnyq._runtime.tasks import Task, run_tasks
from subnyq.cli.destination import Destination
from subnyq.cli.interrupts import was_interrupted
from subnyq.cli.terminal import print_error, print_result, show_progress
from subnyq.io.arrays import ArraySource
from subnyq.io.filesystem import FileError

_log = logging.getLogger(__name__)


@dataclass
class Job:
    """The work for one input: ``function(common, item, report)`` for each of `items`.

    `finish` writes the items' results, and returns a line that describes the output.
    """

    function: Callable[..., Any]
    common: Any
    items: Sequence[Any]
    finish: Callable[[list[Any]], str]
    results: dict[int, Any] = field(default_factory=dict)
    has_failed: bool = False


def run_batch(
    label: str,
    destination: Destination,
    plan_job: Callable[[ArraySource], Job],
    scheduler: str | None,
) -> int:
    """Plan, run and finish a job for each input that is not complete; return the exit status."""
    input_count, done = len(destination.inputs), 0.0
    counts: Counter[str] = Counter()

    def report_failure(source: ArraySource, error: Exception, prefix: str = "") -> None:
        if was_interrupted():
            raise KeyboardInterrupt
        counts["failed"] += 1
        message = format_error(error)
        names_file = isinstance(error, FileError) or message.startswith(f"{source}: ")
        print_error(message if names_file else f"{source}: {prefix}{message}")

    def iterate_tasks() -> Iterator[Task]:
        nonlocal done
        for source in destination.inputs:
            try:
                job = None if destination.is_complete(source) else plan_job(source)
                counts["skipped"] += job is None
            except Exception as error:
                job = None
                report_failure(source, error)
            if job is None:
                update(done := done + 1, input_count)
                continue
            for index, item in enumerate(job.items):
                if not job.has_failed:
                    yield Task(job.function, job.common, item, (source, job, index))

    def report_progress(task: Task, fraction: float) -> None:
        update(done + fraction / len(task.tag[1].items), input_count)

    with show_progress(label) as update:
        for task, result in run_tasks(iterate_tasks(), scheduler, report_progress):
            source, job, index = task.tag
            update(done := done + 1 / len(job.items), input_count)
            if job.has_failed:
                continue
            if isinstance(result, Exception):
                job.has_failed = True
                report_failure(source, result, f"frame {index}: " if len(job.items) > 1 else "")
                continue
            job.results[index] = result
            del result
            if len(job.results) == len(job.items):
                try:
                    line = job.finish(list(map(job.results.pop, range(len(job.items)))))
                except Exception as error:
                    report_failure(source, error)
                else:
                    print_result(line)
    destination.compact_journal()
    if counts["skipped"]:
        _log.info("skipped %d of %d, already done", counts["skipped"], input_count)
    if counts["failed"] and input_count > 1:
        print_error(f"{counts['failed']} of {input_count} inputs failed")
    return 1 if counts["failed"] else 0
