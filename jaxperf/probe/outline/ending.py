"""Takes a program that was stopped in a long loop to its end quickly, and works out what the whole run would cost.

Each long loop makes a few passes of every kind, and is then cut. The passes that it skips are added to the cost as if
they had run. A loop around it then sees that full cost in each of its own passes, so nested loops multiply.
"""

import itertools
import math
import time
from collections.abc import Callable, Collection, Generator, Iterator, Mapping
from dataclasses import dataclass
from types import FrameType
from typing import Any

from jaxperf.probe.outline.counters import Schedule
from jaxperf.probe.outline.marks import LoopRun
from jaxperf.probe.outline.overhearing import OverheardNumber
from jaxperf.probe.timing import waiting
from jaxperf.probe.timing.reuse import programs
from jaxperf.probe.timing.timeline import Timeline

# The passes of one kind are timed for this long. Their first is left out, unless it takes ten times that.
_SECONDS_OF_A_KIND = 0.1
# Any other loop is cut if its remaining passes would take longer than this.
_LONG_SECONDS = 1.0
# Code after a loop may expect what it has collected not to be empty.
_LEAST_PASSES = 2

_Passes = Iterator[dict[str, int] | None]
"""Yields once for each pass that is to be made: the counters' values, or None to leave them as they are."""


@dataclass(frozen=True)
class RunCost:
    seconds: float = 0.0
    """Outside the main loop's passes."""
    passes: float = 0.0
    """Of the main loop."""
    extra: float = 0.0
    """The seconds by which passes of a kind that was not watched take longer than ordinary ones."""

    def plus(self, other: "RunCost", times: float = 1) -> "RunCost":
        return RunCost(
            *(a + times * b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )


@dataclass(frozen=True)
class MainLoop:
    labels: Collection[str]
    each: float
    """The seconds of an ordinary pass."""
    watched: int
    """So many of its first passes are timed by the step's row, with whatever rare work they do."""
    is_short: bool
    """Each of its runs is short, and only the loops around it are long."""
    tests: Collection[str] | None = None
    """What other functions test of its counters. The rehearsal gives none, and finds them in `Ending.tests`."""


class Ending:
    def __init__(
        self, timeline: Timeline, main: MainLoop, around: Collection[LoopRun], plan: Mapping[str, int] | None
    ) -> None:
        """`plan` has the loops to cut, each with its passes of a kind, so that all sides run the same code.

        The rehearsal gives no plan, and finds one in `cuts`.
        """
        self._timeline, self._main, self._around, self._plan = timeline, main, around, plan
        self._open = set(around)
        self._passes: dict[LoopRun, _Passes] = {}
        self.cuts: dict[str, int] = {}
        self.tests = set(main.tests or ())
        self.is_whole = True
        """False once a loop of unknown length has been cut, as nothing can then be said of the whole run."""
        self.may_end_sooner = False
        """The main loop's passes are counted to a bound, and its data might run out before that."""
        self.is_in_a_visit = False
        """A pass of the main loop is running out of its turn."""
        waiting.wait_for_devices()
        self._added = RunCost(-programs.clock())

    def cost(self) -> RunCost:
        """Return what the program would have cost since the ending began."""
        waiting.wait_for_devices()
        return self._added.plus(RunCost(programs.clock()))

    @property
    def is_past_its_loops(self) -> bool:
        """Whether the main loop and those around it have been left, so that all their passes are counted."""
        return not self._open and not self.is_in_a_visit

    def _since(self, before: RunCost) -> RunCost:
        return self.cost().plus(before, -1)

    def _sample(
        self, schedule: Schedule, numbers: Any, count: int | None
    ) -> Generator[dict[str, int], None, tuple[RunCost, int]]:
        """Make some of these passes. Returns the usual cost of one, and how many were made."""
        before, began, compiled = self.cost(), time.perf_counter(), programs.compiling
        yield schedule.counters_in(int(numbers[0]))
        first, ended = self._since(before), time.perf_counter()
        running = self._timeline.split(began, ended)["rest"]
        if len(numbers) == 1 or (count == 1 if count else running > 10 * _SECONDS_OF_A_KIND):
            # Only the first pass imports and compiles.
            return first.plus(RunCost(ended - began + programs.compiling - compiled - running), -1), 1
        before, made = self.cost(), 1
        for number in numbers[1:count]:
            yield schedule.counters_in(int(number))
            made += 1
            if not count and time.perf_counter() - ended > _SECONDS_OF_A_KIND:
                break
        return RunCost().plus(self._since(before), 1 / (made - 1)), made

    def _as_main_passes(self, before: RunCost, passes: float) -> float:
        """Count all that has run since then as so many passes of the main loop. Returns the seconds that it took."""
        spent = self._since(before)
        self._added = self._added.plus(spent, -1).plus(RunCost(passes=passes))
        return spent.seconds

    def _overhear_a_pass(self, run: LoopRun, schedule: Schedule) -> _Passes:
        """A second pass gives the program its plain numbers back."""
        counters = schedule.counters_in(run.begun)
        if names := counters.keys() & run.counters.passed_on:
            yield {name: OverheardNumber(counters[name], name, self.tests) for name in names}
            yield schedule.counters_in(run.begun)

    def _count_to_its_bound(self, run: LoopRun, schedule: Schedule) -> None:
        """A trainer mostly draws on endless data, and stops by `zip(range(n), ...)` or `if step >= n: break`."""
        # Within a loop over epochs, such a test ends the last epoch, and says nothing of this one.
        if run.counters.exits is None or (run.counters.exits and set(self._around) - {run}):
            return
        bounds = (
            bound for bound in (run.most, schedule.passes_before_an_exit()) if bound and bound >= run.begun
        )
        run.length = min(bounds, default=None)
        self.may_end_sooner = run.length is not None

    def _of_the_main_loop(self, run: LoopRun, schedule: Callable[[], Schedule]) -> _Passes:
        before, first = self.cost(), run.begun
        if run.length is None and not self._main.is_short:
            self._count_to_its_bound(run, schedule())
        is_counted = run.length is not None and math.isfinite(run.length)
        if self._main.is_short and not is_counted:
            try:
                yield from itertools.repeat(None)
            finally:
                self._as_main_passes(before, run.begun - first)
        while run.begun < min(_LEAST_PASSES, run.length or math.inf):
            yield None
        self.is_whole &= is_counted
        if self._main.tests is None and is_counted and run.begun + 2 < (run.length or 0):
            yield from self._overhear_a_pass(run, schedule())
        left = (run.length or 0) - run.begun if is_counted else 0
        passes = schedule() if left else None
        kinds = passes.kinds(self._main.watched) if passes else []
        self._as_main_passes(before, run.begun - first + left)
        for numbers, count in kinds:
            assert passes
            before, self.is_in_a_visit = self.cost(), True
            usual, made = yield from self._sample(passes, numbers, None)
            seconds, self.is_in_a_visit = self._as_main_passes(before, 0), False
            extra = seconds + (count - made) * usual.seconds - count * self._main.each
            self._added = self._added.plus(RunCost(extra=extra))

    def _until_it_is_known_to_be_long(self, run: LoopRun) -> _Passes:
        yield None  # The first pass may compile.
        began, first = time.perf_counter(), run.begun
        while True:
            yield None
            spent, left = time.perf_counter() - began, (run.length or 0) - run.begun
            if spent > _SECONDS_OF_A_KIND and left * spent / (run.begun - first) > _LONG_SECONDS:
                return

    def _of_another_loop(self, run: LoopRun, schedule: Callable[[], Schedule]) -> _Passes:
        is_counted = run.length is not None and math.isfinite(run.length)
        if not is_counted and run in self._around:
            self.is_whole = False
            return
        if not is_counted or (
            self._plan is not None and run.label not in self._plan and run not in self._around
        ):
            yield from itertools.repeat(None)
        if self._plan is None and run not in self._around:
            yield from self._until_it_is_known_to_be_long(run)
        before, passes = self.cost(), schedule()
        kinds = passes.kinds()
        self._as_main_passes(before, 0)  # Sorting the passes is our own work.
        for numbers, count in kinds:
            usual, made = yield from self._sample(passes, numbers, (self._plan or {}).get(run.label))
            self._added = self._added.plus(usual, count - made)
            self.cuts[run.label] = max(made, self.cuts.get(run.label, 0))

    def steer(self, run: LoopRun, frame: FrameType) -> None:
        if run not in self._passes:
            is_main = run.label in self._main.labels

            def schedule() -> Schedule:
                variables = frame.f_globals | dict(frame.f_locals)
                counters = run.counters.with_tests(sorted(self.tests) if is_main else ())
                return Schedule(counters, variables, run.begun, int(run.length or 0))

            choose = self._of_the_main_loop if is_main else self._of_another_loop
            self._passes[run] = choose(run, schedule)
        try:
            run.moved = next(self._passes[run])
        except StopIteration:
            run.is_cut = True

    def leave(self, run: LoopRun) -> None:
        """A loop that ran out of passes has not had its last one counted yet."""
        self._open.discard(run)
        passes: Any = self._passes.pop(run, None)
        if passes and not run.is_cut:
            if run.moved is not None or (run.label in self._main.labels and run.begun == run.length):
                next(passes, None)
            passes.close()
