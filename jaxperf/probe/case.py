"""What the worker needs from a benchmark, whatever form it was written in."""

import gc
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

# Long enough to drown the cost of waking a process, short enough for both sides to meet the same noise.
SAMPLE_SECONDS = 0.004


class Skipped(Exception):
    pass


@dataclass(frozen=True)
class Subject:
    """The code under a benchmark, for `explain` to take apart."""

    run: Callable[..., Any]
    arguments: Callable[[], tuple[Any, ...]]
    """Called before every call, outside the timing."""


class Case:
    always_warm = False
    """It fills every cache that it reads before it is measured, so earlier benchmarks cannot sway it."""

    def load(self) -> None:
        """Do what is not timed. Both sides load at once."""

    def sample(self) -> float:
        raise NotImplementedError

    def finish(self) -> dict[str, Any]:
        """Tidy up, and return `notes` for the user and the `values` that were computed."""
        return {}

    def subject(self) -> Subject:
        """Used in place of `load`."""
        raise NotImplementedError


@contextmanager
def garbage_collector_off() -> Iterator[None]:
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def calls_per_sample(run_calls: Callable[[int], object]) -> int:
    number = 1
    while True:
        started = time.perf_counter()
        run_calls(number)
        elapsed = time.perf_counter() - started
        if elapsed > SAMPLE_SECONDS / 4:
            return max(1, round(number * SAMPLE_SECONDS / elapsed))
        number *= 4
