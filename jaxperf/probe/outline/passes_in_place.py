"""Times the long passes of a main loop where the program makes them, and never makes the program wait."""

import sys

from jaxperf.probe.case import CannotRide, Runner
from jaxperf.probe.outline import marks
from jaxperf.probe.outline.facts import ProgramPart
from jaxperf.probe.protocol import Turn
from jaxperf.probe.timing.reuse import programs


def _has_no_work_under_way() -> bool:
    """An old JAX cannot say whether an array is ready."""
    arrays = sys.modules["jax"].live_arrays() if "jax" in sys.modules else ()
    return all(one.is_deleted() or (hasattr(one, "is_ready") and one.is_ready()) for one in arrays)


class PassesInPlace(marks.Listener):
    def __init__(self, root: str, part: ProgramPart) -> None:
        super().__init__(root, part["loop"].split(marks.OR))
        self._first, self._last, self._begun = part["after"], part["passes"], 0
        self._moments: dict[int, float | None] = {}
        """When so many passes had ended. None if the device was still working on them."""

    def _end_pass(self) -> None:
        if self._begun in (self._first, self._last) and self._begun not in self._moments:
            is_done = _has_no_work_under_way()
            programs.keep_the_machine(self._begun == self._first)
            self._moments[self._begun] = programs.clock() if is_done else None

    def on_pass(self, run: marks.LoopRun) -> None:
        self._end_pass()
        self._begun += 1

    def on_exit(self, run: marks.LoopRun, is_error: bool) -> None:
        self._end_pass()

    def seconds(self) -> float:
        """Return the mean time of a pass. Raises CannotRide unless it is known."""
        began, ended = self._moments.get(self._first), self._moments.get(self._last)
        if began is None or ended is None:
            raise CannotRide
        return (ended - began) / (self._last - self._first)


class TimedPasses(Runner):
    once = True

    def __init__(self, passes: PassesInPlace) -> None:
        self._passes, self._seconds = passes, 0.0

    def load(self) -> None:
        self._seconds = self._passes.seconds()

    def sample(self, calls: int | None) -> Turn:
        return {"value": self._seconds, "stands_for_later_calls": True}
