"""The rehearsal of a whole program. It stops one that is too long, and then takes it to its end with its loops cut."""

import ast
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from types import FrameType
from typing import Any

from jaxperf.probe import failures, jax_internals, jitted, own_code, runtime
from jaxperf.probe.alarm import alarm
from jaxperf.probe.outline import backlog, marks
from jaxperf.probe.outline.coverage import Coverage
from jaxperf.probe.outline.ending import Ending, MainLoop
from jaxperf.probe.outline.facts import EndingSeen, LoopSeen, Outline
from jaxperf.probe.outline.functions import CallSeen, Functions
from jaxperf.probe.outline.loops import LEAST_PASSES, MILESTONES, WatchedLoop, main_loop, milestone_within
from jaxperf.probe.outline.pausing import Pausable
from jaxperf.probe.protocol import Address, Reply
from jaxperf.probe.timing import waiting
from jaxperf.probe.timing.printing import WatchedOutput
from jaxperf.probe.timing.reuse import programs
from jaxperf.probe.timing.timeline import Timeline

LONGEST_SECONDS = 20.0
"""A verdict takes a dozen runs of a program, so a longer loop is stopped. What follows it gets as long."""
# A loop that gives JAX no work may be preparing the data for another.
_LONGEST_SECONDS_WITHOUT_JAX = 120.0
# Before it is stopped, a loop is seen for as long as a watch would see it.
PASSES_TO_SEE, _LEAST_SECONDS_TO_SEE, MOST_SECONDS_TO_SEE = MILESTONES[-1], 0.5, 5.0
_SECONDS_BETWEEN_LOOKS = 0.1
# A run of the main loop that is no longer than this can be made whole in every pair.
_SHORT_RUN_SECONDS = 1.0


def watched_passes(each: float) -> int:
    """Return a number of passes that the step's watch makes, unless its time is cut."""
    return milestone_within(MOST_SECONDS_TO_SEE / each if each else math.inf)


@dataclass
class _OpenLoop:
    """A loop that is running."""

    loop: WatchedLoop
    run: marks.LoopRun
    work_before: int
    pass_began: float = 0.0
    compilations: int = 0
    """How many there had been when the pass began."""

    @property
    def seconds_to_come(self) -> float:
        left = (self.run.length or 0) - self.run.begun
        return left * self.loop.each if left > 0 < self.loop.each else 0.0


class _Watcher(marks.Listener):
    def __init__(self, address: Address, timeline: Timeline, program: Callable[[], object]) -> None:
        super().__init__(address["root"])
        self.run = Pausable(program)
        self.stopped_in: WatchedLoop | None = None
        self._timeline, self._named = timeline, address.get("loop")
        self._changed_files = address.get("changed_files", ())
        self._output = sys.stdout = WatchedOutput(self.root)
        self._loops: dict[str, WatchedLoop] = {}
        self._entries: list[_OpenLoop] = []
        self._functions, self._coverage = Functions(), Coverage()
        self._calls = 0
        self._started = self._next_look = time.perf_counter()

    def prepare(self, tree: ast.Module, file: str) -> None:
        if (name := os.path.relpath(file, self.root)) in self._changed_files:
            self._coverage.mark(
                tree, name, lambda block, at: marks.statements(f"LISTENER.beginning({block})", at)
            )

    def beginning(self, block: int) -> None:
        self._coverage.begun.add(block)

    @property
    def _work(self) -> int:
        """A count that rises when JAX is given work. An eager operation shows by its first compilation."""
        return self._calls + self._timeline.compilations()

    def on_entry(self, run: marks.LoopRun) -> None:
        if not self.pilot:
            outer = self._entries[-1].loop if self._entries else None
            loop = self._loops.get(run.label) or self._loops.setdefault(
                run.label, WatchedLoop(run.label, outer)
            )
            loop.entries += 1
            self._entries.append(_OpenLoop(loop, run, self._work))

    def _end_pass(self, entry: _OpenLoop, now: float) -> None:
        loop, seconds, compilations = entry.loop, now - entry.pass_began, self._timeline.compilations()
        if entry.pass_began and loop.times:
            loop.spent += seconds
            loop.spent_running += seconds if compilations == entry.compilations else 0.0
        if entry.pass_began and len(loop.times) < PASSES_TO_SEE:
            loop.times.append(seconds)
            loop.drives_jax |= self._work > entry.work_before
        entry.compilations = compilations

    def on_pass(self, run: marks.LoopRun) -> None:
        if self.pilot:
            return
        entry, now = self._entries[-1], time.perf_counter()
        self._end_pass(entry, now)
        loop = entry.loop
        if loop.passes in MILESTONES and loop.drives_jax:
            loop.milestones[loop.passes] = runtime.peak_memory(), len(self._output.facts({})["printed"])
        if loop.passes < LEAST_PASSES:
            loop.began = now
        if now > self._next_look:
            self._look()
            self._next_look = time.perf_counter() + _SECONDS_BETWEEN_LOOKS
        loop.passes, entry.pass_began = loop.passes + 1, time.perf_counter()

    def on_exit(self, run: marks.LoopRun, is_error: bool) -> None:
        if not self.pilot:
            self._end_pass(self._entries.pop(), time.perf_counter())

    def _chosen(self, loops: Iterable[WatchedLoop]) -> WatchedLoop | None:
        if not self._named:
            return main_loop(loops)
        return next((loop for loop in loops if f"/{loop.label}".endswith(f"/{self._named}")), None)

    def _is_seen(self, loop: WatchedLoop) -> bool:
        if loop.spent < (_LEAST_SECONDS_TO_SEE if loop.passes >= PASSES_TO_SEE else MOST_SECONDS_TO_SEE):
            return False
        may_have_a_backlog = not loop.backlog() and backlog.is_growing()
        return not may_have_a_backlog or loop.spent > backlog.patience(loop.began - self._started)

    def _look(self) -> None:
        """Stop the program if it is known to be too long."""
        if backlog.has_helpers():
            for entry in self._entries:
                entry.loop.looks.append((entry.loop.spent_running, entry.loop.passes))
        outermost = self._entries[0].loop
        loop = self._chosen(one for one in self._loops.values() if outermost in (one, *one.around()))
        if not loop or loop.passes <= LEAST_PASSES:
            return
        longest = LONGEST_SECONDS if loop.drives_jax or self._named else _LONGEST_SECONDS_WITHOUT_JAX
        expected = loop.spent + sum(entry.seconds_to_come for entry in self._entries)
        is_worth_telling = loop.drives_jax and expected > MOST_SECONDS_TO_SEE
        if self._timeline.on_pace and is_worth_telling and loop.spent_running > _SECONDS_BETWEEN_LOOKS:
            self._timeline.on_pace(loop.each)
        if expected > longest and self._is_seen(loop):
            self.stopped_in = loop
            self.run.pause()

    def on_call(self, function: jitted.Jitted, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        if self.pilot or threading.current_thread() is not threading.main_thread():
            return function.function(*args, **options)
        compiled = self._timeline.compilations()
        waiting.block_arguments((args, options))  # Or it would be charged with the work that makes them.
        started, checking = time.perf_counter(), programs.checking
        waiting.block(result := function.function(*args, **options))
        ended, staged = time.perf_counter() - (programs.checking - checking), started
        if self._timeline.compilations() > compiled:
            staged = self._timeline.spans["compile"][-1][1]
        loops = tuple(entry.loop.label for entry in self._entries)
        call = CallSeen(started - self._started, max(0.0, ended - staged), staged - started, loops)
        self._functions.add(function, self, call)
        self._calls += 1
        return result

    def outline(self) -> Outline:
        parts = self._timeline.split(self._started, time.perf_counter())
        main = self.stopped_in or self._chosen(self._loops.values())
        return {
            "seconds": max(1e-9, parts["rest"] - programs.checking),
            "staging": math.fsum(parts[stage] for stage in ("trace", "lower", "compile")),
            "ending": None,
            "main": main.label if main else None,
            "loops": {
                label: LoopSeen(
                    header=self.headers[label],
                    passes=loop.passes,
                    each=loop.each,
                    around=[outer.label for outer in loop.around()],
                    began=loop.began - self._started,
                    settled=loop.settled(),
                    backlog=loop.backlog(),
                )
                for label, loop in self._loops.items()
            },
            "functions": self._functions.seen(main.label if main else None),
        }

    def end(self, loop: WatchedLoop) -> EndingSeen:
        """A failure here may come from the cuts, so it is left to the timed pairs to report."""
        is_short, done = loop.entries > 1 and loop.seconds < _SHORT_RUN_SECONDS * loop.entries, loop.passes
        around = [run for run in self.open_loops if run.label in {outer.label for outer in loop.around()}]
        watched = range(1, 1 + watched_passes(loop.each))
        main = MainLoop([loop.label], loop.each, watched, range(done, done), is_short)
        ending = self.pilot = Ending(self._timeline, main, around, plan=None)
        seen = EndingSeen(
            outcome="ended",
            place="",
            cuts=ending.cuts,
            tests=[],
            may_end_sooner=False,
            is_short=is_short,
            passes=None,
            not_run={},
        )

        def give_up(signal: int, frame: FrameType | None) -> None:
            seen["outcome"] = "overran_in_a_visit" if ending.is_in_a_visit else "overran"
            seen["place"] = self.label(*place) if (place := own_code.innermost(frame)) else loop.label
            self.run.pause()

        with alarm(give_up) as start:
            start(LONGEST_SECONDS, 0)
            try:
                self.run.resume()
            except BaseException:
                seen["outcome"] = "failed"
        if ending.is_whole and ending.is_past_its_loops:
            seen["passes"] = round(done + ending.cost().passes)
        seen["may_end_sooner"] = ending.may_end_sooner
        return seen | {"tests": sorted(ending.tests), "not_run": self._coverage.not_run()}


def outline_of(address: Address, timeline: Timeline, program: Callable[[], object], has_steps: bool) -> Reply:
    """Run the program to its end, or until it is known to be too long. The reply says if it failed, too."""
    watcher, reply = _Watcher(address, timeline, program), Reply()
    if has_steps:
        marks.listen(watcher)
    if jax_internals.works("tracing"):
        timeline.on_jax_import.append(lambda: jitted.listen(watcher.on_call))
    try:
        watcher.run.resume()
    except BaseException as error:
        reply = failures.as_reply(error, address["root"])
    outline = watcher.outline()
    if watcher.stopped_in:
        outline["ending"] = watcher.end(watcher.stopped_in)
    return reply | {"outline": outline}
