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
from typing import Any, NamedTuple

from jaxperf.probe.outline.marks import LoopRun
from jaxperf.probe.outline.overhearing import OverheardNumber
from jaxperf.probe.outline.schedule import Kind, Schedule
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
    extra_in_turns: float = 0.0
    """The part of `extra` that the mean of this process's timed passes holds already."""

    def plus(self, other: "RunCost", times: float = 1) -> "RunCost":
        return RunCost(
            *(a + times * b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )


@dataclass(frozen=True)
class MainLoop:
    labels: Collection[str]
    each: float
    """The seconds of an ordinary pass."""
    watched: range
    """The step's watch times these passes, with whatever rare work they do."""
    timed: range
    """This process has timed these passes, and is at the end of them."""
    is_short: bool
    """Each of its runs is short, and only the loops around it are long."""


class _FirstRun(NamedTuple):
    """The first run of the main loop that the ending meets."""

    schedule: Schedule
    later_runs: int
    earlier_passes: int


class Ending:
    def __init__(
        self,
        timeline: Timeline,
        main: MainLoop,
        around: Collection[LoopRun],
        plan: Mapping[str, int] | None,
        tests: Collection[str] = (),
    ) -> None:
        """`plan` has the loops to cut, each with its passes of a kind, so that all sides run the same code.

        `tests` are those that were overheard. The rehearsal gives neither, and finds them in `cuts` and `tests`.
        """
        self._timeline, self._main, self._around, self._plan = timeline, main, around, plan
        self._open = set(around)
        self._passes: dict[LoopRun, _Passes] = {}
        self.cuts: dict[str, int] = {}
        self.tests = set(tests)
        self._overheard: set[str] = set()
        """The loops of which a pass has been overheard."""
        self._first_run: _FirstRun | None = None
        self._carried: set[str] | None = None
        """The main loop's counters that go on from one of its runs to the next. The second run shows which."""
        self._extra_of_later_runs = RunCost()
        """It is kept apart, so that the loops around the main one do not multiply it."""
        self.is_whole = True
        """False once a loop of unknown length has been cut, as nothing can then be said of the whole run."""
        self.may_end_sooner = False
        """The main loop's passes are counted to a bound, and its data might run out before that."""
        self.is_in_a_visit = False
        """A pass of the main loop is running out of its turn."""
        waiting.wait_for_devices()
        self._added = RunCost(-programs.clock())

    def _so_far(self) -> RunCost:
        waiting.wait_for_devices()
        return self._added.plus(RunCost(programs.clock()))

    def cost(self) -> RunCost:
        """Return what the program would have cost since the ending began."""
        return self._so_far().plus(self._extra_of_later_runs)

    @property
    def is_past_its_loops(self) -> bool:
        """Whether the main loop and those around it have been left, so that all their passes are counted."""
        return not self._open and not self.is_in_a_visit

    def _since(self, before: RunCost) -> RunCost:
        return self._so_far().plus(before, -1)

    def _sample(
        self, schedule: Schedule, numbers: Any, count: int | None, first_moves: dict[str, int]
    ) -> Generator[dict[str, int], None, tuple[RunCost, int]]:
        """Make some of these passes. Returns the usual cost of one, and how many were made."""
        before, began, compiled = self._so_far(), time.perf_counter(), programs.compiling
        yield first_moves
        first, ended = self._since(before), time.perf_counter()
        running = self._timeline.split(began, ended)["rest"]
        if len(numbers) == 1 or (count == 1 if count else running > 10 * _SECONDS_OF_A_KIND):
            # Only the first pass imports and compiles.
            return first.plus(RunCost(ended - began + programs.compiling - compiled - running), -1), 1
        before, made = self._so_far(), 1
        for number in numbers[1:count]:
            yield schedule.moves_to(int(number))
            made += 1
            # The plan is made for the loop's quickest kind of pass.
            if time.perf_counter() - ended > (_LONG_SECONDS if count else _SECONDS_OF_A_KIND):
                break
        return RunCost().plus(self._since(before), 1 / (made - 1)), made

    def _as_main_passes(self, before: RunCost, passes: float) -> float:
        """Count all that has run since then as so many passes of the main loop. Returns the seconds that it took."""
        spent = self._since(before)
        self._added = self._added.plus(spent, -1).plus(RunCost(passes=passes))
        return spent.seconds

    def _is_to_be_overheard(self, run: LoopRun) -> bool:
        return self._plan is None and run.label not in self._overheard and bool(run.counters.strides)

    def _overhearing(self, run: LoopRun, counters: Mapping[str, int]) -> dict[str, int]:
        self._overheard.add(run.label)
        return {
            name: OverheardNumber(value, name, self.tests)
            for name, value in counters.items()
            if name in run.counters.strides
        }

    def _count_to_its_bound(self, run: LoopRun, schedule: Schedule) -> None:
        """A trainer mostly draws on endless data, and stops by `zip(range(n), ...)` or `if step >= n: break`."""
        # Within a loop over epochs, such a test ends the last epoch, and says nothing of this one.
        if run.counters.exits is None or (run.counters.exits and set(self._around) - {run}):
            return
        bounds = (
            bound
            for bound in (run.most, schedule.passes_before(run.counters.exits))
            if bound and bound >= run.begun
        )
        run.length = min(bounds, default=None)
        self.may_end_sooner = run.length is not None

    def _of_the_main_loop(self, run: LoopRun, schedule: Callable[[], Schedule]) -> _Passes:
        before, first = self._so_far(), run.begun
        if run.length is None and not self._main.is_short:
            self._count_to_its_bound(run, schedule())
        is_counted = run.length is not None and math.isfinite(run.length)
        if self._main.is_short and not is_counted:
            try:
                yield from itertools.repeat(None)
            finally:
                self._as_main_passes(before, run.begun - first)
        # It takes two passes to see how a followed number rises.
        least = _LEAST_PASSES + (first if run.counters.followed or run.counters.countdowns else 0)
        while run.begun < min(least, run.length or math.inf):
            yield None
        self.is_whole &= is_counted
        if is_counted and run.begun + 2 < (run.length or 0) and self._is_to_be_overheard(run):
            yield self._overhearing(run, schedule().counters_in(run.begun))
            yield {}  # With this pass, the program gets its plain numbers back.
        if not is_counted:
            self._as_main_passes(before, run.begun - first)
            return
        own, later = self._schedules(schedule(), first) if run.begun >= least else (schedule(), None)
        kinds, later_kinds = (
            one.kinds(self._main.watched, self._main.timed) if one else [] for one in (own, later)
        )
        self._as_main_passes(before, own.length - first)
        # Each visit takes an item of this run, even one that stands for a pass of a later run.
        share = (
            max(1, (own.length - run.begun) // max(1, len(kinds) + len(later_kinds))) if later_kinds else None
        )
        for kind in later_kinds:
            assert later
            extra = yield from self._visit(later, kind, share)
            self._extra_of_later_runs = self._extra_of_later_runs.plus(extra)
        for kind in kinds:
            extra = yield from self._visit(own, kind, share)
            self._added = self._added.plus(extra)

    def _later_runs(self) -> int:
        """Return how many more runs of the main loop the loops around it will make, at one in each of their passes."""
        runs = 0
        for outer in (run for run in self._around if run.label not in self._main.labels):
            if outer.length is None or not math.isfinite(outer.length):
                return 0
            runs = runs * int(outer.length) + int(outer.length) - outer.begun
        return runs

    def _schedules(self, own: Schedule, met_at: int) -> tuple[Schedule, Schedule | None]:
        """Return the passes to sort in this run of the main loop: its own, and once, those of all later runs.

        A counter that goes on through the epochs has its rare passes in only some of them, which may all be skipped.
        """
        if not self._first_run:
            self._first_run = _FirstRun(own, self._later_runs(), self._main.timed.stop - met_at)
            return own, None
        if self._carried is not None:
            return own.without(self._carried), None
        first, runs, earlier = self._first_run
        self._carried = first.carried_into(own) if runs else set()
        return own.without(self._carried), first.through_later_runs(self._carried, runs, earlier)

    def _visit(
        self, schedule: Schedule, kind: Kind, most: int | None
    ) -> Generator[dict[str, int], None, RunCost]:
        """Make some passes of a kind, and return what all of that kind cost beyond ordinary ones."""
        before, numbers, self.is_in_a_visit = self._so_far(), kind.numbers[:most], True
        usual, made = yield from self._sample(schedule, numbers, None, schedule.moves_to(int(numbers[0])))
        seconds, self.is_in_a_visit = self._as_main_passes(before, 0), False
        extra = seconds + (kind.total - made) * usual.seconds - kind.total * self._main.each
        return RunCost(extra=extra, extra_in_turns=extra * kind.weight)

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
        before, passes = self._so_far(), schedule()
        kinds = passes.kinds()
        self._as_main_passes(before, 0)  # Sorting the passes is our own work.
        for numbers, count, _ in kinds:
            first = passes.moves_to(int(numbers[0]))
            if self._is_to_be_overheard(run):
                first = self._overhearing(run, passes.counters_in(run.begun) | first)
            usual, made = yield from self._sample(passes, numbers, (self._plan or {}).get(run.label), first)
            self._added = self._added.plus(usual, count - made)
            self.cuts[run.label] = max(made, self.cuts.get(run.label, 0))

    def steer(self, run: LoopRun, frame: FrameType) -> None:
        if run not in self._passes:

            def schedule() -> Schedule:
                variables = frame.f_globals | dict(frame.f_locals)
                if run.label in self._main.labels:
                    variables |= run.counters.periods(self._main.each)
                counters = run.counters.with_tests(sorted(self.tests))
                return Schedule.of(counters, variables, run.begun, int(run.length or 0)).following(
                    run.followed
                )

            choose = self._of_the_main_loop if run.label in self._main.labels else self._of_another_loop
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
