"""Times a call that can be repeated, whether it lasts microseconds or minutes."""

import time
from collections.abc import Callable, Iterator
from statistics import median_low
from typing import Any

from jaxperf.probe import runtime, scheduling
from jaxperf.probe.case import Runner, Subject
from jaxperf.probe.protocol import TURN_SECONDS, Facts, Summary, Turn
from jaxperf.probe.timing import garbage, results
from jaxperf.probe.timing.reuse import programs
from jaxperf.probe.timing.timeline import Timeline
from jaxperf.probe.timing.waiting import Leftovers, block, block_live_arrays

_BATCH_SECONDS = TURN_SECONDS / 6


def _typical(batches: list[tuple[int, float]]) -> float:
    return median_low(seconds / max(1, size) for size, seconds in batches)


def watched_turn(make_batches: Callable[[], list[tuple[int, float]]]) -> Turn:
    """Take a turn, with all that a watch needs to know of it."""
    queued, cpu = runtime.queued_seconds(), time.process_time()
    batches = make_batches()
    return {
        "cpu": time.process_time() - cpu,
        "queued": runtime.queued_seconds() - queued,
        "resident": runtime.resident_memory(),
        "batches": batches,
        "value": _typical(batches),
    }


class Sampler:
    """Takes turns of several batches, of which the median counts: the first can be ten times too slow.

    The batch size follows every batch. One that was fixed at set-up would depend on how busy the machine
    was just then, and bias that whole process.
    """

    def __init__(self, time_calls: Callable[[int], float], batch: int | None = None) -> None:
        """`time_calls(n)` makes n calls and returns their total. `batch` fixes n."""
        self._time_calls = time_calls
        self._fixed = batch
        self._calls = 1
        self._watched = False

    def _batches(self, calls: int | None) -> Iterator[tuple[int, float]]:
        now, made = time.perf_counter(), 0
        deadline = now + TURN_SECONDS
        while made < calls if calls else now < deadline:
            size = self._fixed or min(self._calls, calls - made if calls else self._calls)
            with scheduling.leaving_a_shared_core():
                seconds = self._time_calls(size)
            yield size, seconds
            before, now, made = now, time.perf_counter(), made + size
            fitting = round(size * _BATCH_SECONDS / max(now - before, 1e-7))
            self._calls = max(1, min(fitting, 8 * self._calls))

    def turn(self, calls: int | None = None) -> Turn:
        if calls and not self._watched:
            self._watched = True
            runtime.release_free_memory()
        if calls:
            return watched_turn(lambda: list(self._batches(calls)))
        return {"value": _typical(list(self._batches(None)))}


class CallRunner(Runner):
    """Times a subject's calls, with the work that they leave running. Most forms end in one of these."""

    def __init__(
        self,
        subject: Subject,
        timeline: Timeline,
        *,
        once: bool = False,
        calls_per_setup: int | None = None,
        batch: int | None = None,
        is_warm: bool = False,
    ) -> None:
        """The subject's arguments are made once, or anew after every `calls_per_setup` calls.

        With `is_warm` it has been called already, and needs no further call before it is timed.
        """
        self.once, self._is_warm = once, is_warm
        self.seconds = 0.0
        """The latest time of one call."""
        self.called = False
        self.result: Any = None
        """What its first call returned."""
        self._subject, self._timeline, self._calls_per_setup = subject, timeline, calls_per_setup
        self._sampler = Sampler(self._time_calls, batch)
        self._arguments: tuple[Any, ...] = ()
        self._calls_left = 0.0
        self._finite = True
        self._values: Summary = {}
        self._recompiles = 0

    def _loop(self, calls: int, arguments: tuple[Any, ...]) -> tuple[float, Any]:
        """The seconds that these calls took, and the last one's result."""
        run, result = self._subject.run, None
        started = time.perf_counter()
        for _ in range(calls):
            result = run(*arguments)
        return time.perf_counter() - started, result

    def _set_up_if_due(self) -> bool:
        if self._calls_left:
            return False
        self._arguments = self._subject.arguments()
        self._calls_left = self._calls_per_setup or float("inf")
        return True

    def _time_calls(self, calls: int) -> float:
        total = 0.0
        while calls:
            if self._set_up_if_due():
                self._leftovers.skip()
            now = int(min(calls, self._calls_left))
            compilations = self._timeline.compilations()
            correction = programs.correction
            seconds, result = self._loop(now, self._arguments)
            seconds += programs.correction - correction
            total += seconds + self._leftovers.seconds(seconds)
            if self.called:
                self._recompiles += self._timeline.compilations() - compilations
            else:
                self.called, self.result, self._finite = True, result, results.is_finite(result)
                self._values = results.summarise(result)
            calls, self._calls_left = calls - now, self._calls_left - now
        return total

    def load(self) -> None:
        self._leftovers = Leftovers()
        garbage.collect(self.once)
        if not self.once:
            self.seconds = 0.0 if self._is_warm else self._time_calls(1)
            runtime.settle_allocator()

    def sample(self, calls: int | None) -> Turn:
        if self.once:
            with programs.timed_by_our_clock():
                turn = Turn(value=self._time_calls(1))
        else:
            turn = self._sampler.turn(calls)
        self.seconds = turn["value"]
        return turn

    def finish(self) -> Facts:
        if not self.called:
            return {}
        notes = self._leftovers.notes()
        if self._recompiles:
            notes.append("steady calls recompile; look for a new jit, function or shape in each call")
        return {"notes": notes, "finite": self._finite, "values": self._values}

    def subject(self) -> Subject:
        """Its set-up runs as often as it does in the benchmark, and no more."""

        def arguments() -> tuple[Any, ...]:
            self._set_up_if_due()
            self._calls_left -= 1
            return self._arguments

        return Subject(self._subject.run, arguments)

    def outcome(self) -> Any:
        """What the user's program gets in place of its own timing loop: the call's result."""
        if not self.called:
            arguments = self._subject.arguments()
            self.seconds, self.result = self._loop(1, arguments)
            self.called = True
        return self.result


class BlockingRunner(CallRunner):
    """Waits for each call's result before the next call."""

    def _loop(self, calls: int, arguments: tuple[Any, ...]) -> tuple[float, Any]:
        run, result = self._subject.run, None
        started = time.perf_counter()
        for _ in range(calls):
            block(result := run(*arguments))
        if result is None:
            block_live_arrays()
        return time.perf_counter() - started, result
