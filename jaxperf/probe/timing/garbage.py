"""Keeps the garbage that a set-up has made from being collected within a timed call."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_has_collected = False


@contextmanager
def collector_off() -> Iterator[None]:
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def collect(is_timed_once: bool) -> None:
    """Call this between a row's set-up and its timing.

    A full collection takes 0.1 s once JAX is loaded. Repeated calls need no second one, unless Python is already
    halfway to its own next. A call that is timed only once always gets one, so that both sides start alike.
    """
    global _has_collected
    is_far_off = _has_collected and 2 * gc.get_count()[2] < gc.get_threshold()[2]
    gc.collect(1 if is_far_off and not is_timed_once else 2)
    _has_collected = True
