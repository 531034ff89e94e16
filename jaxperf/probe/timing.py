"""Takes one sample of a call, whether it lasts microseconds or minutes."""

import gc
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import median_low

# Long enough to warm the CPU's caches again, short enough for both sides to meet the same noise.
_SAMPLE_SECONDS = 0.004
_BATCH_SECONDS = _SAMPLE_SECONDS / 6


@contextmanager
def garbage_collector_off() -> Iterator[None]:
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


class Sampler:
    """The median of a few batches, as the first one after a pause can be ten times too slow.

    The batch size follows every batch. One that was fixed at set-up would depend on how busy the machine
    was just then, and bias that whole process.
    """

    def __init__(self) -> None:
        self._calls = 1

    def sample(self, time_calls: Callable[[int], float]) -> float:
        """Seconds for one call. `time_calls(n)` makes n calls and returns their total."""
        means = []
        with garbage_collector_off():
            now = time.perf_counter()
            deadline = now + _SAMPLE_SECONDS
            while now < deadline:
                means.append(time_calls(self._calls) / self._calls)
                before, now = now, time.perf_counter()
                fitting = round(self._calls * _BATCH_SECONDS / max(now - before, 1e-7))
                self._calls = max(1, min(fitting, 8 * self._calls))
        return median_low(means)
