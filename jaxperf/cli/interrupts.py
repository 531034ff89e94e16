"""Turns Ctrl-C into a KeyboardInterrupt at a moment when that does no harm."""

import signal
import sys
from types import FrameType
from typing import Any

_RETRY_SECONDS = 0.02


def _is_importing(frame: FrameType | None) -> bool:
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    return frame is not None


def _interrupt(number: int, frame: FrameType | None) -> None:
    # An import that is cut short leaves NumPy broken, and we still need it to save the finished work.
    if _is_importing(frame):
        signal.setitimer(signal.ITIMER_REAL, _RETRY_SECONDS)
    else:
        raise KeyboardInterrupt


def _on_unraisable(unraisable: Any) -> None:
    """Python prints an interrupt that lands in a finaliser, and then goes on as if there had been none."""
    if unraisable.exc_type is KeyboardInterrupt:
        signal.setitimer(signal.ITIMER_REAL, _RETRY_SECONDS)
    else:
        sys.__unraisablehook__(unraisable)


def install() -> None:
    """A CI runner cancels with SIGTERM, so that counts as Ctrl-C too. A background job goes on ignoring Ctrl-C."""
    for number in (signal.SIGTERM, signal.SIGALRM):
        signal.signal(number, _interrupt)
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, _interrupt)
    sys.unraisablehook = _on_unraisable
