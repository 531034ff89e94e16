"""The one loop behind the quick timings that `explain` takes within a process. Verdicts on rows use `sampler`."""

import time
from collections.abc import Callable, Iterator
from statistics import median_low
from typing import Any

from jaxperf.probe.timing import waiting

_QUICK_SECONDS = 0.01


def repeats(seconds: float, least: int = 1, most: float = float("inf")) -> Iterator[int]:
    """Count from zero until the time is used up, but at least `least` times and at most `most`."""
    end, count = time.perf_counter() + seconds, 0
    while count < least or (count < most and time.perf_counter() < end):
        yield count
        count += 1


def seconds_of(function: Callable[..., Any], *args: Any) -> float:
    """Make one call, wait for its result, and return the time that both took."""
    started = time.perf_counter()
    waiting.block(result := function(*args))
    if result is None:
        waiting.block_live_arrays()
    return time.perf_counter() - started


def least_seconds(function: Callable[..., Any], *args: Any) -> float:
    """The shortest of a few calls. No other side takes turns here, so noise does not cancel, and only adds."""
    return min(seconds_of(function, *args) for _ in repeats(_QUICK_SECONDS, most=5))


def warm_seconds(function: Callable[..., Any], *args: Any) -> float:
    """The time of a typical call, after one in which the function may compile."""
    seconds_of(function, *args)
    return median_low(seconds_of(function, *args) for _ in repeats(_QUICK_SECONDS, most=30))
