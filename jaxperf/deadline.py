"""The time limit of a whole command. Whatever can wait for long asks here, and only here is its end caught."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

from jaxperf.errors import JaxperfError

T = TypeVar("T")

# The system refuses a much longer time-out.
_LONGEST_WAIT = 1e6


class OutOfTime(Exception):
    """It is no JaxperfError, so that code which steps round those does not step round this."""


@dataclass
class Limit:
    end: float
    clock: Callable[[], float]
    was_reached: bool = False


_limit: ContextVar[Limit | None] = ContextVar("limit", default=None)


@contextmanager
def or_leave_open(left_open: list[T], *what: T) -> Iterator[None]:
    """Run the block. If the time runs out in it, add `what` to the list and go on after it."""
    try:
        yield
    except OutOfTime:
        left_open += what
        if limit := _limit.get():
            limit.was_reached = True


@contextmanager
def limited_to(seconds: float | None, clock: Callable[[], float] = time.monotonic) -> Iterator[Limit]:
    token = _limit.set(limit := Limit(clock() + (seconds or math.inf), clock))
    unanswered: list[bool] = []
    try:
        with or_leave_open(unanswered, True):
            yield limit
    finally:
        _limit.reset(token)
    if unanswered:
        raise JaxperfError(
            "The time limit ran out before anything was measured. Finished builds are kept, so run the command "
            "again, or raise --time-limit."
        )


@contextmanager
def at_most(seconds: float) -> Iterator[None]:
    """Give up the block after so long. Raises OutOfTime only if the command's own time has run out too."""
    outer = _limit.get() or Limit(math.inf, time.monotonic)
    token = _limit.set(Limit(min(outer.end, outer.clock() + seconds), outer.clock))
    try:
        with suppress(OutOfTime):
            yield
    finally:
        _limit.reset(token)
    remaining()


def remaining() -> float | None:
    """Return the seconds that are left, or None without a limit. Raises OutOfTime once there are none."""
    if not (limit := _limit.get()) or math.isinf(limit.end):
        return None
    if (seconds := limit.end - limit.clock()) <= 0:
        raise OutOfTime
    return min(seconds, _LONGEST_WAIT)
