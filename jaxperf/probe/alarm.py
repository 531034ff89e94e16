"""A timer that interrupts the main thread alone.

The matrix product of some jaxlibs moves the stack pointer into a buffer, so a signal that is handled on that stack
corrupts the heap. Only the main thread has another stack for signals, which faulthandler gives it.
"""

import ctypes
import faulthandler
import os
import signal
import struct
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import FrameType

_CLOCK_MONOTONIC, _SIGEV_THREAD_ID = 1, 4

Start = Callable[[float, float], object]
"""Takes the seconds to the first signal, and those between later ones. With 0 there is none."""


@contextmanager
def _linux_timer(number: int, clock: int) -> Iterator[Start]:
    system, timer = ctypes.CDLL("librt.so.1", use_errno=True), ctypes.c_void_p()
    event = struct.pack("Piii44x", 0, number, _SIGEV_THREAD_ID, threading.get_native_id())
    if system.timer_create(clock, event, ctypes.byref(timer)):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    is_open = True

    def start(first: float, every: float) -> None:
        times = (part for seconds in (every, first) for part in divmod(round(seconds * 1e9), 10**9))
        if is_open:  # A last signal may be handled after the end.
            system.timer_settime(timer, 0, struct.pack("4l", *times), None)

    try:
        yield start
    finally:
        is_open = False
        system.timer_delete(timer)


@contextmanager
def alarm(
    handler: Callable[[int, FrameType | None], object],
    number: int = signal.SIGALRM,
    clock: int = _CLOCK_MONOTONIC,
) -> Iterator[Start]:
    """Only Linux can send another signal than SIGALRM, or go by another clock."""
    signal.signal(number, handler)
    if not faulthandler.is_enabled():
        faulthandler.enable(2)
    if sys.platform == "linux":
        with _linux_timer(number, clock) as start:
            yield start
    else:
        try:
            yield partial(signal.setitimer, signal.ITIMER_REAL)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
