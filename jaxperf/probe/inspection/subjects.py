"""Finds the jitted function at the heart of a benchmark, for `explain`."""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from jaxperf.probe.case import Subject
from jaxperf.probe.timing import waiting


def is_jitted(function: Any) -> bool:
    return "Pjit" in type(function).__name__


def call(subject: Subject, arguments: tuple[Any, ...]) -> float:
    """Make one call, and wait for its result. Returns the seconds that it took."""
    started = time.perf_counter()
    waiting.block(result := subject.run(*arguments))
    if result is None:
        waiting.block_live_arrays()
    return time.perf_counter() - started


@dataclass
class JitCall:
    jitted: Any
    args: tuple[Any, ...]
    options: dict[str, Any]
    count: int = 0
    seconds: float = 0.0
    """Of all the calls of this function."""


class JitWatch:
    """Stands in for `jax.jit`, and remembers a call of each jitted function."""

    def __init__(self) -> None:
        import jax

        self._calls: dict[int, JitCall] = {}
        self._jit = jax.jit
        jax.jit = self._watching_jit

    def calls_of(self, subject: Subject) -> list[JitCall]:
        """The jitted functions that a warm call runs, the one that takes longest first. This ends the watch."""
        for _ in range(0 if is_jitted(subject.run) else 2):
            arguments = subject.arguments()
            self._calls.clear()
            call(subject, arguments)
        sys.modules["jax"].__dict__["jit"] = self._jit
        if is_jitted(subject.run):
            return [JitCall(subject.run, subject.arguments(), {}, 1)]
        return sorted(self._calls.values(), key=lambda seen: -seen.seconds)

    def _watching_jit(self, *args: Any, **options: Any) -> Any:
        caller = sys._getframe(1).f_globals.get("__name__", "")
        if caller.partition(".")[0] == "jax":
            return self._jit(*args, **options)
        if not args:
            return lambda function: self._watching_jit(function, **options)
        return self._watched(self._jit(*args, **options))

    def _watched(self, jitted: Any) -> Callable[..., Any]:
        jax = sys.modules["jax"]

        def watched(*args: Any, **options: Any) -> Any:
            started = time.perf_counter()
            result = jitted(*args, **options)
            if not any(
                isinstance(leaf, jax.core.Tracer) for leaf in jax.tree_util.tree_leaves((args, result))
            ):
                waiting.block(result)
                seen = self._calls.setdefault(id(jitted), JitCall(jitted, args, options))
                seen.count, seen.seconds = seen.count + 1, seen.seconds + time.perf_counter() - started
            return result

        for name in ("lower", "trace", "eval_shape", "__name__", "__wrapped__"):
            if hasattr(jitted, name):
                setattr(watched, name, getattr(jitted, name))
        return watched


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
