"""Moves a program on by passes of its main loop, or to a call of one of its jitted functions."""

import threading
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from jaxperf.probe import jitted, own_code
from jaxperf.probe.case import Skipped
from jaxperf.probe.outline import marks
from jaxperf.probe.outline.pausing import Pausable
from jaxperf.probe.outline.watching import key_of


class PendingCall(NamedTuple):
    """A call that the program is about to make."""

    key: str
    function: jitted.Jitted
    args: tuple[Any, ...]
    options: dict[str, Any]


class Stepper(marks.Listener):
    def __init__(self, root: str, loop: str | None, program: Callable[[], object]) -> None:
        super().__init__(root, loop)
        self._program = program
        self.start_again()

    def start_again(self) -> None:
        self._run = Pausable(self._program)
        self._open.clear()
        self.done = 0
        """The passes that have ended."""
        self._is_in_a_pass = False
        self._goal: int | None = None
        self._calls: Counter[str] = Counter()
        self._wanted: tuple[str, int] | None = None
        self._pending: PendingCall | None = None

    def _end_pass(self, is_in_a_pass: bool) -> None:
        self.done, self._is_in_a_pass = self.done + self._is_in_a_pass, is_in_a_pass

    def on_pass(self) -> None:
        self._end_pass(is_in_a_pass=True)
        if self._goal is not None and self.done >= self._goal:
            self._run.pause()

    def on_exit(self, is_error: bool) -> None:
        had_a_pass = self._is_in_a_pass
        self._end_pass(is_in_a_pass=False)
        # This may have been the last pass, and then what follows is no part of any.
        if self._goal is not None and had_a_pass and not is_error:
            self._run.pause()

    def on_call(self, function: jitted.Jitted, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        if self._wanted and threading.current_thread() is threading.main_thread():
            key = key_of(function, self)
            self._calls[key] += 1
            if key == self._wanted[0] and self._calls[key] >= self._wanted[1]:
                self._pending = PendingCall(key, function, args, options)
                self._run.pause()
                self._pending = None
        return function.function(*args, **options)

    def passes(self, count: int) -> int:
        """Run so many passes, or fewer where the loop ends. Returns how many, which is zero if the program ends."""
        before, self._goal = self.done, self.done + count
        try:
            return self.done - before if self._run.resume() else 0
        finally:
            self._goal = None

    def reach(self, done: int) -> None:
        """Run until so many passes have ended. With zero, until the first begins."""
        while self.done < done or not (self.done or self._is_in_a_pass):
            if not self.passes(done - self.done) and self._run.has_ended:
                raise Skipped(f"its loop ends after {self.done} passes here")

    def call(self, key: str, number: int) -> PendingCall:
        """Run until the function is about to be called for that time, or a later one."""
        if not (self._pending and self._pending.key == key and self._calls[key] >= number):
            self._wanted = key, number
            try:
                self._run.resume()
            finally:
                self._wanted = None
        if not self._pending:
            raise Skipped("it is not called on this side")
        return self._pending

    def variables(self) -> dict[str, Any]:
        """Return the variables of the user's function in which the program stands."""
        frame = self._run.frame
        while frame and not own_code.is_own(frame.f_code.co_filename):
            frame = frame.f_back
        return dict(frame.f_locals) if frame else {}
