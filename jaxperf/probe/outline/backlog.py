"""A loader on other threads or processes works ahead while the program starts. Until the loop has used up that
backlog, its passes are faster than the loader, and say nothing of the run."""

import sys
import threading
import time
from collections.abc import Callable
from statistics import median

from jaxperf.probe import scheduling
from jaxperf.probe.timing import waiting

# Passes that slow down by less than this may only have met a busy machine.
_LEAST_SLOWDOWN = 1.5
FIRST_PASSES = 8
# A shorter spell of slow passes may come from a wait for a core, or for the interpreter.
_SECONDS_OF_A_LASTING_CHANGE = 0.1


def _threads_of_the_program() -> list[threading.Thread]:
    others = (thread for thread in threading.enumerate() if thread is not threading.current_thread())
    modules = {thread: getattr(getattr(thread, "_target", None), "__module__", "") or "" for thread in others}
    return [thread for thread, module in modules.items() if not module.startswith("jaxperf.")]


def has_helpers() -> bool:
    return bool(_threads_of_the_program()) or scheduling.has_children()


def _waits_for_a_timer(thread: threading.Thread) -> bool:
    frame = sys._current_frames().get(thread.ident or 0)
    return bool(frame and (frame.f_globals.get("__name__"), frame.f_code.co_name) == ("threading", "wait"))


def is_growing() -> bool:
    """Whether a thread is still at work, and so is not held back by a full queue."""
    return not all(
        waiting.is_parked(thread) or _waits_for_a_timer(thread) for thread in _threads_of_the_program()
    )


def patience(start_seconds: float) -> float:
    """Return how long to wait for a backlog to run out. One that outlasts this hides less than a third of a pass."""
    return 2 * start_seconds + 1


def slowdown(early: float, late: float) -> float:
    """Return how many times slower passes become once the backlog is gone, or zero if they show none."""
    return late / early if early and late > _LEAST_SLOWDOWN * early else 0.0


def use_up(make_passes: Callable[[int], int], factor: float, patience: float) -> None:
    """Make passes until they take `factor` times as long as the first ones, or for `patience` seconds."""

    def typical() -> float:
        times = []
        for _ in range(FIRST_PASSES // 2):
            started = time.perf_counter()
            made = make_passes(FIRST_PASSES)  # Several loaders deliver in bursts.
            times.append((time.perf_counter() - started) / made if made else float("inf"))
        return median(times)

    give_up, early = time.perf_counter() + patience, typical()
    last_quick = time.perf_counter()
    while time.perf_counter() < min(give_up, last_quick + _SECONDS_OF_A_LASTING_CHANGE):
        if typical() < factor * early:
            last_quick = time.perf_counter()
