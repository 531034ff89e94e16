"""Times the parts of a program that its rehearsal found: its passes, its start, and its jitted functions."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from statistics import median
from typing import NamedTuple

from jaxperf.probe import jax_internals, jitted, runtime
from jaxperf.probe.case import Runner, Skipped, Stage, Subject
from jaxperf.probe.outline import backlog, marks
from jaxperf.probe.outline.ending import Ending, MainLoop, RunCost
from jaxperf.probe.outline.facts import ProgramPart
from jaxperf.probe.outline.handed_on import HandedOn
from jaxperf.probe.outline.loops import milestone_within
from jaxperf.probe.outline.stepping import Stepper
from jaxperf.probe.protocol import Address, Facts, Projection, Turn
from jaxperf.probe.timing import garbage, results, waiting
from jaxperf.probe.timing.printing import WatchedOutput
from jaxperf.probe.timing.reuse import programs
from jaxperf.probe.timing.sampler import BlockingRunner, watched_turn
from jaxperf.probe.timing.timeline import Timeline


class _Passes(NamedTuple):
    """The seconds of a pass in one turn, and the part of them that lay between two runs of the main loop."""

    each: float
    between: float


class Parts:
    """One run of a program, which the rows of one process share. It stands still between their turns."""

    def __init__(self, stage: Stage, program: Callable[[], object]) -> None:
        part: ProgramPart = stage.address["row"]
        self.timeline = stage.timeline
        main = part["loop"].split(marks.OR) if "loop" in part else []
        self.stepper = stepper = Stepper(stage.address["root"], main, part.get("other_loops", ()), program)
        self.output = sys.stdout = WatchedOutput(stage.address["root"], lambda: stepper.done + 1)
        self.turns: list[_Passes] = []
        self.most_passes = 0
        if main:
            marks.listen(stepper)
        if part.get("calls_functions"):
            stage.timeline.on_jax_import.append(lambda: jitted.listen(stepper.on_call))

    def runner(self, address: Address) -> Runner:
        part: ProgramPart = address["row"]
        self.most_passes = address.get("most_passes", 0)
        return (
            _Replay(self, part | {"after": address["replays"]})
            if address.get("replays")
            else _RUNNERS[part["kind"]](self, part)
        )


class _PartRunner(Runner):
    is_frozen_between_turns = True

    def __init__(self, parts: Parts, part: ProgramPart) -> None:
        self._part, self._stepper, self._output = part, parts.stepper, parts.output
        self._timeline: Timeline = parts.timeline
        self._turns = parts.turns

    def _passes(self, count: int) -> int:
        """Make so many passes, but none beyond the loop's last, which would run what follows it."""
        count = min(count, self._part.get("passes", sys.maxsize) - self._stepper.done)
        return self._stepper.passes(count) if count > 0 else 0

    def _one_pass(self) -> None:
        if not self._stepper.passes(1):
            raise Skipped("its loop ends too soon")

    def _have_a_pass_left(self) -> tuple[()]:
        """`explain` may need more passes than the loop has. Then the program starts again, untimed."""
        if self._stepper.done >= self._part.get("passes", float("inf")):
            self._stepper.start_again()
            self._stepper.reach(self._part["after"])
        return ()

    def subject(self) -> Subject:
        self._stepper.reach(0)
        return Subject(self._one_pass, self._have_a_pass_left)


class _FirstStep(_PartRunner):
    once = True

    def sample(self, calls: int | None) -> Turn:
        with programs.timed_by_our_clock():
            started = programs.clock()
            self._stepper.reach(1)
            waiting.block_live_arrays()
            return {"value": programs.clock() - started}

    def finish(self) -> Facts:
        return {"values": results.summarise_variables(self._stepper.variables())}

    def subject(self) -> Subject:
        def from_the_start() -> None:
            self._stepper.start_again()
            self._stepper.reach(1)

        return Subject(from_the_start)


class _PeakMemory(_PartRunner):
    once = True

    def load(self) -> None:
        self._stepper.reach(self._part["after"])
        waiting.block_live_arrays()

    def sample(self, calls: int | None) -> Turn:
        return {"value": runtime.peak_memory()}

    def finish(self) -> Facts:
        return self._output.facts(self._stepper.variables()) | {"values": {}}


class _Step(_PartRunner):
    """A turn is one batch of passes, so that the host can run ahead of the device as it does in the program."""

    def load(self) -> None:
        self._stepper.reach(self._part["after"])
        self._leftovers = waiting.Leftovers(counts_threads=False)
        self._handed_on = HandedOn()
        garbage.collect(self.once)
        runtime.release_free_memory()
        if factor := self._part.get("backlog"):  # Last, as the loader works on during all that comes before.
            backlog.use_up(self._spare_passes, factor, patience=backlog.patience(self._stepper.seconds))
            self._leftovers.skip()

    def _spare_passes(self, count: int) -> int:
        """A quarter of the loop is kept for timing."""
        return (
            self._passes(count) if 4 * self._stepper.done < 3 * self._part.get("passes", sys.maxsize) else 0
        )

    def _batch(self, calls: int) -> list[tuple[int, float]]:
        made, seconds, between = 0, 0.0, self._stepper.seconds_between_runs
        while made < calls:
            started = programs.clock()
            if not (count := self._passes(calls - made)):
                break
            elapsed = programs.clock() - started
            made, seconds = made + count, seconds + elapsed + self._leftovers.seconds(elapsed)
        if made:
            seconds += self._handed_on.seconds()
            self._turns.append(_Passes(seconds / made, (self._stepper.seconds_between_runs - between) / made))
        return [(made, seconds)]

    def sample(self, calls: int | None) -> Turn:
        return watched_turn(lambda: self._batch(calls or 1))

    def finish(self) -> Facts:
        is_stopped = self._part.get("is_stopped")
        facts = self._output.facts(self._stepper.variables() if is_stopped else {})
        del facts["printed"]  # Each process makes its own number of passes, so their texts do not line up.
        return facts | {"passes": self._stepper.done} if is_stopped else facts


class _Replay(_Step):
    """Makes the very passes of an earlier process, and times none."""

    once = True

    def load(self) -> None:
        self._stepper.reach(self._part["after"])

    def sample(self, calls: int | None) -> Turn:
        return {"value": 0.0}


class _Ending(_PartRunner):
    """All that a stopped program does besides its start and its main loop's passes."""

    once = True

    def __init__(self, parts: Parts, part: ProgramPart) -> None:
        super().__init__(parts, part)
        # A watch may have had less time than the rehearsal expected.
        self._watched = min(part["watched"], milestone_within(parts.most_passes))

    def load(self) -> None:
        self._stepper.reach(self._part["after"])

    def _end(self, watched: int) -> tuple[Ending, RunCost]:
        stepper, part = self._stepper, self._part
        if stepper.has_ended:
            raise Skipped("its loop ends too soon")
        each = median([turn.each - turn.between for turn in self._turns] or [0.0])
        first = part["after"]
        main = MainLoop(
            stepper.main, each, range(first, first + watched), range(first, stepper.done), part["is_short"]
        )
        ending = stepper.pilot = Ending(self._timeline, main, stepper.open_loops, part["cuts"], part["tests"])
        stepper.resume()
        return ending, ending.cost()

    def sample(self, calls: int | None) -> Turn:
        done, so_far = self._stepper.done, self._stepper.seconds
        with programs.timed_by_our_clock():
            ending, cost = self._end(self._watched)
        each, between = map(median, zip(*self._turns or [_Passes(0.0, 0.0)], strict=True))
        # Where the main loop's runs are short, the step's turns hold what lies between them, and so does the ending.
        seconds = cost.seconds + cost.extra - between * cost.passes
        # Passes that may never be made must not make the ending look too small to count.
        to_come = cost.seconds if ending.may_end_sooner else seconds + each * cost.passes
        turn = Turn(value=max(0.0, cost.seconds), whole=so_far + to_come)
        if ending.is_whole:
            seconds += self._stepper.seconds_of_the_start
            turn["projection"] = Projection(
                seconds=seconds, passes=done - 1 + cost.passes, in_turns=cost.extra_in_turns
            )
        return turn

    def finish(self) -> Facts:
        facts = self._output.facts({})
        del facts["printed"]  # It comes after fewer passes than the program expects.
        return facts

    def subject(self) -> Subject:
        def stop_in_the_loop() -> tuple[()]:
            if self._stepper.pilot:
                self._stepper.start_again()
            self.load()
            return ()

        return Subject(lambda: self._end(self._part["watched"]) and None, stop_in_the_loop)


class _JittedFunction(_PartRunner):
    """The program stands within its own call of the function, so its meshes and other contexts apply."""

    def __init__(self, parts: Parts, part: ProgramPart) -> None:
        super().__init__(parts, part)
        self.once = part["kind"] == "first_call"

    @cached_property
    def _calls(self) -> BlockingRunner:
        if self._part.get("is_stopped"):
            self._stepper.reach(self._part["after"])
        _, function, args, options = self._stepper.call(self._part["function"], self._part["call"])
        waiting.block_arguments((args, options))
        return BlockingRunner(
            jitted.subject_of(function, args, options),
            self._timeline,
            once=self.once,
            calls_per_setup=function.may_donate or None,
        )

    def load(self) -> None:
        self._calls.load()

    def sample(self, calls: int | None) -> Turn:
        return self._calls.sample(calls)

    def finish(self) -> Facts:
        if "_calls" not in vars(self):
            return {}
        facts = self._calls.finish()
        return facts | {"values": {}} if self._part.get("is_stopped") else facts

    def subject(self) -> Subject:
        subject = self._calls.subject()
        jax_internals.clear_caches()  # The program has called it already, and `explain` wants a first call too.
        return replace(subject, place=self._stepper.place)


_RUNNERS: dict[str, Callable[[Parts, ProgramPart], Runner]] = {
    "first_step": _FirstStep,
    "peak_memory": _PeakMemory,
    "step": _Step,
    "function": _JittedFunction,
    "first_call": _JittedFunction,
    "ending": _Ending,
}
