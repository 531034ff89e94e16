"""Finds the jitted function at the heart of a benchmark, for `explain`."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from jaxperf.probe import jitted
from jaxperf.probe.case import Subject
from jaxperf.probe.jax_internals import is_jitted
from jaxperf.probe.timing import waiting
from jaxperf.probe.timing.repeating import seconds_of


@dataclass
class JitCall:
    jitted: Any
    args: tuple[Any, ...]
    options: dict[str, Any]
    count: int = 0
    seconds: float = 0.0
    """Of all the calls of this function."""


class JitWatch:
    """Remembers a call of each jitted function that is made once it has started."""

    def __init__(self) -> None:
        self._calls: dict[int, JitCall] | None = None

    def start(self) -> None:
        """Call this as soon as JAX is imported, which a script may do only within its timed run."""
        jitted.listen(self._on_call)

    def calls_of(self, subject: Subject) -> list[JitCall]:
        """The jitted functions that a warm call runs, the one that takes longest first. This ends the watch."""
        calls: dict[int, JitCall] = {}
        for _ in range(0 if is_jitted(subject.run) else 2):
            arguments = subject.arguments()
            calls = self._calls = {}
            seconds_of(subject.run, *arguments)
            self._calls = None
        jitted.stop_listening(self._on_call)
        if is_jitted(subject.run):
            return [JitCall(subject.run, subject.arguments(), {}, 1)]
        return sorted(calls.values(), key=lambda seen: -seen.seconds)

    def _on_call(self, function: jitted.Jitted, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        if self._calls is None:
            return function.function(*args, **options)
        if not (seen := self._calls.get(id(function.function))):
            kept = jitted.copied((args, options)) if function.may_donate else (args, options)
            seen = self._calls[id(function.function)] = JitCall(function.function, *kept)
        started = time.perf_counter()
        waiting.block(result := function.function(*args, **options))
        seen.count, seen.seconds = seen.count + 1, seen.seconds + time.perf_counter() - started
        return result


def under_jit(subject: Subject) -> tuple[Callable[[], Any], tuple[Any, ...]]:
    """A maker of new, untraced functions that do what the subject does, and their array arguments."""
    import jax
    import numpy as np

    leaves, structure = jax.tree_util.tree_flatten(subject.arguments())
    traced = [index for index, leaf in enumerate(leaves) if isinstance(leaf, (jax.Array, np.ndarray))]

    def make() -> Any:
        def whole(*arrays: Any) -> Any:
            filled = (dict(enumerate(leaves)) | dict(zip(traced, arrays, strict=True))).values()
            result = subject.run(*jax.tree_util.tree_unflatten(structure, filled))
            if not jax.tree_util.tree_leaves(result):
                raise TypeError("it returns no array, so jit would drop all of its work")
            return result

        return whole

    return make, tuple(leaves[index] for index in traced)
