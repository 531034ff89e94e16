"""Times one call of a jitted function where the program makes it, and lets the program go on while the call runs."""

import gc
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from jaxperf.probe import jitted
from jaxperf.probe.case import CannotRide, Runner
from jaxperf.probe.protocol import Facts, Turn
from jaxperf.probe.timing import results, waiting
from jaxperf.probe.timing.reuse import programs
from jaxperf.probe.timing.timeline import Timeline

_OLDEST_GENERATION = 2
# If the program computes for more than this share of a call's time, it takes cores from the call.
_MOST_WORK_BESIDE_A_CALL = 0.1


@contextmanager
def clock_without_full_collections() -> Iterator[Callable[[], float]]:
    """A full garbage collection is due to all that ran before, and may fall into a timed stretch on one side only."""
    collecting = 0.0

    def on_collection(phase: str, details: dict[str, int]) -> None:
        nonlocal collecting
        if details["generation"] == _OLDEST_GENERATION:
            collecting += programs.clock() if phase == "stop" else -programs.clock()

    gc.callbacks.append(on_collection)
    try:
        yield lambda: programs.clock() - collecting
    finally:
        if on_collection in gc.callbacks:  # The program may have cleared the list.
            gc.callbacks.remove(on_collection)


def _main_threads_seconds() -> float:
    """Where the system has no clock for another thread, the main thread counts as busy all the time."""
    if not hasattr(time, "pthread_getcpuclockid"):
        return time.perf_counter()
    return time.clock_gettime(time.pthread_getcpuclockid(threading.main_thread().ident or 0))


def _has_become_ready(array: Any) -> bool:
    """Wait for the array. False if the program has donated it already, or if its call has failed."""
    with suppress(Exception):
        waiting.block(array)
        return True
    return False


class CallInPlace:
    def __init__(self, timeline: Timeline, function: jitted.Jitted) -> None:
        self._timeline, self._function = timeline, function
        self._waiter: threading.Thread | None = None
        self._dispatching = self._dispatching_without_staging = self._dispatched = 0.0
        self._ended: float | None = None
        self._work_beside = 0.0
        self.facts = Facts()

    def _await(self, arrays: list[Any]) -> None:
        """A program's results are all ready at the same moment, so those that are not donated show when that is."""
        worked = _main_threads_seconds()
        if not any(list(map(_has_become_ready, arrays))):
            return
        self._ended, self._work_beside = time.perf_counter(), _main_threads_seconds() - worked
        # Reading an array can keep the next call from donating it, which would raise the run's peak memory.
        if not self._function.may_donate:
            with suppress(Exception):
                self.facts = {"finite": results.is_finite(arrays), "values": results.summarise(arrays)}

    def make(self, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        began, checking = time.perf_counter(), programs.checking
        with programs.running_alone(), clock_without_full_collections() as clock:
            started = clock()
            result = self._function.function(*args, **options)
            self._dispatching, self._dispatched = clock() - started, time.perf_counter()
        running = self._timeline.split(began, self._dispatched)["rest"]
        self._dispatching_without_staging = max(0.0, running - (programs.checking - checking))
        arrays = sys.modules["jax"].tree_util.tree_leaves(result)
        self._waiter = threading.Thread(
            target=self._await, args=[arrays], name=waiting.OWN_THREAD, daemon=True
        )
        self._waiter.start()
        return result

    def seconds(self, with_staging: bool) -> float:
        """Raises CannotRide unless the call's time is known, and is its own."""
        if self._waiter:
            self._waiter.join()
        if self._ended is None:
            raise CannotRide
        dispatching = self._dispatching if with_staging else self._dispatching_without_staging
        paused = self._timeline.split(self._dispatched, self._ended)["paused"]
        seconds = dispatching + self._ended - self._dispatched - paused
        if self._work_beside > _MOST_WORK_BESIDE_A_CALL * seconds:
            raise CannotRide
        return seconds


class TimedCall(Runner):
    once = True

    def __init__(self, call: CallInPlace, is_first: bool) -> None:
        self._call, self._is_first, self._seconds = call, is_first, 0.0

    def load(self) -> None:
        self._seconds = self._call.seconds(with_staging=self._is_first)

    def sample(self, calls: int | None) -> Turn:
        return {"value": self._seconds, "stands_for_later_calls": not self._is_first}

    def finish(self) -> Facts:
        return self._call.facts
