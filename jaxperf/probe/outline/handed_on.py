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


@dataclass
class _Watched:
    jobs: _Queue
    length: int
    """When it was last looked at."""
    allowed: int
    """The longest that it has been right after it was empty. Helpers may well work off such a burst in time."""

    def catch_up(self) -> bool:
        """Wait until it is back at its allowed length. Returns False if no helper takes from it.

        The program stands still meanwhile. So a queue that grows is a loader's, which the program takes from.
        """
        was_empty, self.length = not self.length, _length(self.jobs)
        if was_empty:
            self.allowed = max(self.allowed, self.length)
        last_change = time.perf_counter()
        while self.length > self.allowed:
            time.sleep(waiting.SECONDS_BETWEEN_LOOKS)
            may_shrink = backlog.is_growing() or scheduling.has_children()
            before, self.length = self.length, _length(self.jobs)
            if self.length < before:
                last_change = time.perf_counter()
            elif (
                self.length > before or not may_shrink or time.perf_counter() - last_change > waiting.PATIENCE
            ):
                return False
        return True


class HandedOn:
    def __init__(self) -> None:
        queues = _queues() if backlog.has_helpers() else []
        self._watched = [_Watched(jobs, _length(jobs), _length(jobs)) for jobs in queues]

    def seconds(self) -> float:
        """Wait for the helpers that have fallen behind, and return the time to add to the latest passes."""
        seconds = 0.0
        for watched in list(self._watched):
            started = programs.clock()
            if watched.catch_up():
                seconds += programs.clock() - started
            else:
                self._watched.remove(watched)
        return seconds
