"""Runs a program so that it can be paused from within, and resumed, on the main thread."""

import os
from collections.abc import Callable
from typing import Any


class Pausable:
    def __init__(self, program: Callable[[], object]) -> None:
        from greenlet import getcurrent, greenlet

        self._current, self._process = getcurrent, os.getpid()
        self._caller: Any = None
        self._whole: Any = greenlet(program)
        self._paused = self._whole
        # A greenlet that is dropped unwinds, which would run the program's clean-up.
        _kept.append(self)

    @property
    def has_ended(self) -> bool:
        return bool(self._whole.dead)

    @property
    def frame(self) -> Any:
        """Where the program stands."""
        return self._paused.gr_frame

    def resume(self) -> bool:
        """Run until the next pause, and return False if the program ends first. Raises what the program raises."""
        if not self.has_ended:
            self._caller = self._current()
            self._paused.switch()
        return not self.has_ended

    def pause(self) -> None:
        if os.getpid() == self._process:
            self._paused = self._current()
            self._caller.switch()


_kept: list[Pausable] = []
