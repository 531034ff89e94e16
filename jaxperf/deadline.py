"""The time limit of a whole command. Whatever can wait for long asks here how long it may."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from jaxperf.errors import JaxperfError

# The system refuses a much longer time-out.
_LONGEST_WAIT = 1e6
_seconds_left: ContextVar[Callable[[], float] | None] = ContextVar("seconds_left", default=None)


class OutOfTime(JaxperfError):
    def __str__(self) -> str:
        return (
            "The time limit ran out before anything was measured. Finished builds are kept, so run the command "
            "again, or raise --time-limit."
        )


@contextmanager
def limited_to(seconds: float | None, clock: Callable[[], float] = time.monotonic) -> Iterator[None]:
    end = clock() + (seconds or math.inf)
    token = _seconds_left.set((lambda: end - clock()) if math.isfinite(end) else None)
    try:
        yield
    finally:
        _seconds_left.reset(token)


def remaining() -> float | None:
    """The seconds that are left, or None without a limit. Raises OutOfTime once there are none."""
    if (seconds_left := _seconds_left.get()) is None:
        return None
    if (seconds := seconds_left()) <= 0:
        raise OutOfTime
    return min(seconds, _LONGEST_WAIT)
