"""Which core a sample runs on, and when, so that all sides meet the same noise."""

import os
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from jaxperf.probe import runtime
from jaxperf.probe.alarm import alarm

# A core stays fast or slow for much longer than this, and a move costs far less.
_SECONDS_ON_A_CORE = 0.02
# Two threads that share a core each wait for half of the time, and a thread with its own core hardly waits.
_SHARE_OF_WAITING = 0.25


def _own_signal() -> int:
    """The program may use SIGALRM itself."""
    return signal.SIGRTMIN + 5


def has_children() -> bool:
    """Whether it has child processes, or has had any that worked for long enough to be noticed."""
    with suppress(OSError):  # A thread may have ended.
        if any(path.read_bytes() for path in Path("/proc/self/task").glob("*/children")):
            return True
    times = os.times()
    return times.children_user + times.children_system > 0.05


@contextmanager
def leaving_a_shared_core() -> Iterator[None]:
    """Move to another core afterwards, if this thread had to share its own.

    JAX hands a call to another thread, which spins for a while when it is done. If Linux wakes that thread on the
    caller's core, a short call takes up to six times as long. In a running program Linux parts the two within some
    tens of milliseconds, but a turn is too short for that.
    """
    started, queued = time.perf_counter(), runtime.queued_seconds_of()
    yield
    if runtime.queued_seconds_of() - queued > _SHARE_OF_WAITING * (time.perf_counter() - started):
        runtime.leave_core()


@contextmanager
def trading_cores(cores: Sequence[int]) -> Iterator[None]:
    """Move the main thread from one of these cores to the next, by a clock that all processes share.

    One core of a shared machine can be 1.5x slower than another for minutes. Each side gets the same cores in another
    order, so the sides never meet, and all run at the cores' mean speed.
    """

    def move(*_: object) -> None:
        runtime.move_to_core(cores[round(clock() / _SECONDS_ON_A_CORE) % len(cores)])

    clock, number = time.monotonic, _own_signal()
    with alarm(move, number) as start:
        signal.siginterrupt(number, False)
        start(_SECONDS_ON_A_CORE - clock() % _SECONDS_ON_A_CORE, _SECONDS_ON_A_CORE)
        yield


@contextmanager
def in_slices(pause: Callable[[], bool]) -> Iterator[None]:
    """Call `pause` whenever the main thread has computed for a while, until that returns False.

    The timer goes by this thread's CPU time, so it never interrupts a sleep, which would go on during the pause.
    """

    def on_alarm(*_: object) -> None:
        if pause():
            start(_SECONDS_ON_A_CORE, 0)

    with alarm(on_alarm, _own_signal(), time.CLOCK_THREAD_CPUTIME_ID) as start:
        signal.siginterrupt(_own_signal(), False)
        start(_SECONDS_ON_A_CORE, 0)
        yield
