"""Work that a loop's passes hand on to other threads or processes, through a queue or a pool.

A helper that keeps up costs the loop nothing. If it falls behind, the program waits for it at the end, so the
helper sets the pace of the whole run. A stopped loop never gets to that wait, and its passes must count it instead.
"""

import gc
import queue
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from jaxperf.probe import scheduling
from jaxperf.probe.outline import backlog
from jaxperf.probe.timing import waiting
from jaxperf.probe.timing.reuse import programs

# A watch is too short to see a helper fall behind with longer jobs.
_LONGEST_JOB_SECONDS = 1.0


class _Queue(Protocol):
    def qsize(self) -> int: ...


def _queues() -> list[_Queue]:
    """Return every queue of the process. The standard library's pools keep their jobs in these kinds too."""
    between_processes = sys.modules.get("multiprocessing.queues")
    kinds = (queue.Queue, queue.SimpleQueue, *([between_processes.Queue] if between_processes else []))
    return [one for one in gc.get_objects() if issubclass(type(one), kinds)]


def _length(jobs: _Queue) -> int:
    # macOS cannot count a queue between processes.
    with suppress(NotImplementedError):
        return jobs.qsize()
    return 0


def _seems_to_have_slept(waits: list[float]) -> bool:
    """A long wait and then quick jobs show a helper that has time to spare, and flushes its queue now and then."""
    return bool(waits) and waits[0] > 2 * sum(waits[1:])


@dataclass
class _Watched:
    jobs: _Queue
    length: int
    """When it was last looked at."""
    allowed: int
    """The length of a burst of jobs that the helpers may well work off in time."""

    def _until_a_job_is_taken(self) -> float | None:
        """Return the seconds that this took, or None if no helper takes from the queue.

        The program stands still meanwhile. So a queue that grows is a loader's, which the program takes from.
        """
        started, before = programs.clock(), self.length
        while self.length == before and programs.clock() - started < _LONGEST_JOB_SECONDS:
            time.sleep(waiting.SECONDS_BETWEEN_LOOKS)
            is_at_work = backlog.is_growing() or scheduling.has_children()
            self.length = _length(self.jobs)
            if not is_at_work:
                break
        return programs.clock() - started if self.length < before else None

    def catch_up(self) -> float | None:
        """Wait until it is back at its allowed length, and return the seconds that count, or None as above."""
        was_empty, self.length = not self.length, _length(self.jobs)
        if was_empty:
            self.allowed = max(self.allowed, self.length)
        waits: list[float] = []
        while self.length > self.allowed or (self.length and _seems_to_have_slept(waits)):
            if (wait := self._until_a_job_is_taken()) is None:
                return None
            waits.append(wait)
        if _seems_to_have_slept(waits):
            self.allowed *= 2
            return 0.0
        return sum(waits)


class HandedOn:
    def __init__(self) -> None:
        queues = _queues() if backlog.has_helpers() else []
        self._watched = [_Watched(jobs, _length(jobs), _length(jobs)) for jobs in queues]

    def seconds(self) -> float:
        """Wait for the helpers that have fallen behind, and return the time to add to the latest passes."""
        waits = [(watched, watched.catch_up()) for watched in self._watched]
        self._watched = [watched for watched, wait in waits if wait is not None]
        return sum(wait or 0.0 for _, wait in waits)
