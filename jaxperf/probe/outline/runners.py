"""Times the parts of a program that its rehearsal found: its passes, its start, and its jitted functions."""

import gc
import sys
import time
from collections.abc import Callable
from functools import cached_property
from typing import Any

from jaxperf.probe import jitted, runtime
from jaxperf.probe.case import Runner, Skipped, Stage, Subject
from jaxperf.probe.outline import marks
from jaxperf.probe.outline.stepping import Stepper
from jaxperf.probe.protocol import Facts, ProgramPart, Turn
from jaxperf.probe.timing import results, waiting
from jaxperf.probe.timing.printing import WatchedOutput
from jaxperf.probe.timing.sampler import BlockingRunner, watched_turn
from jaxperf.probe.timing.timeline import Timeline


class Parts:
    """One run of a program, which the rows of one process share. It stands still between their turns."""

    def __init__(self, stage: Stage, program: Callable[[], object]) -> None:
        part: ProgramPart = stage.address["row"]
        self.timeline = stage.timeline
        self.stepper = stepper = Stepper(stage.address["root"], part.get("loop"), program)
        self.output = sys.stdout = WatchedOutput(stage.address["root"], lambda: stepper.done + 1)
        if "loop" in part:
            marks.listen(stepper)
        if part.get("calls_functions"):
            stage.timeline.on_jax_import.append(lambda: jitted.listen(stepper.on_call))

    def runner(self, part: ProgramPart) -> Runner:
        return _RUNNERS[part["kind"]](self, part)


class _PartRunner(Runner):
    is_frozen_between_turns = True

    def __init__(self, parts: Parts, part: ProgramPart) -> None:
        self._part, self._stepper, self._output = part, parts.stepper, parts.output
        self._timeline: Timeline = parts.timeline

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
        started = time.perf_counter()
        self._stepper.reach(1)
        waiting.block_live_arrays()
        return {"value": time.perf_counter() - started}

    def finish(self) -> Facts:
        # Only here are its arrays compared. Over many passes, rounding alone would drive the sides apart.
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
        gc.collect()
        runtime.release_free_memory()

    def _batch(self, calls: int) -> list[tuple[int, float]]:
        made, seconds = 0, 0.0
        while made < calls:
            started = time.perf_counter()
            if not (count := self._stepper.passes(calls - made)):
                break
            elapsed = time.perf_counter() - started
            made, seconds = made + count, seconds + elapsed + self._leftovers.seconds(elapsed)
        return [(made, seconds)]

    def sample(self, calls: int | None) -> Turn:
        return watched_turn(lambda: self._batch(calls or 1))

    def finish(self) -> Facts:
        return {"finite": self._output.finite}


class _JittedFunction(_PartRunner):
    """The program stands within its own call of the function, so its meshes and other contexts apply."""

    def __init__(self, parts: Parts, part: ProgramPart) -> None:
        super().__init__(parts, part)
        self.once = part["kind"] == "first_call"

    @cached_property
    def _calls(self) -> BlockingRunner:
        if "after" in self._part:
            self._stepper.reach(self._part["after"])
        _, function, args, options = self._stepper.call(self._part["function"], self._part["call"])
        waiting.block((args, options))
        run = (lambda args, options: function.function(*args, **options)) if options else function.function
        given: Any = (args, options) if options else args
        subject = Subject(run, lambda: jitted.copied(given) if function.may_donate else given)
        return BlockingRunner(
            subject, self._timeline, once=self.once, calls_per_setup=function.may_donate or None
        )

    def load(self) -> None:
        self._calls.load()

    def sample(self, calls: int | None) -> Turn:
        return self._calls.sample(calls)

    def finish(self) -> Facts:
        if "_calls" not in vars(self):
            return {}
        facts = self._calls.finish()
        return facts | {"values": {}} if "after" in self._part else facts

    def subject(self) -> Subject:
        subject = self._calls.subject()
        runtime.clear_caches()  # The program has called it already, and `explain` wants a first call too.
        return subject


_RUNNERS: dict[str, Callable[[Parts, ProgramPart], Runner]] = {
    "first_step": _FirstStep,
    "peak_memory": _PeakMemory,
    "step": _Step,
    "function": _JittedFunction,
    "first_call": _JittedFunction,
}
