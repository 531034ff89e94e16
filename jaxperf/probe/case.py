"""What the worker needs from a benchmark, whatever form it was written in."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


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
