"""Finds the jitted function at the heart of a benchmark, for `explain`."""

import sys
import time
from collections.abc import Callable
from typing import Any

from jaxperf.probe import waiting
from jaxperf.probe.case import Subject


def is_jitted(function: Any) -> bool:
    return "Pjit" in type(function).__name__


def call(subject: Subject, arguments: tuple[Any, ...]) -> float:
    """Make one call, and wait for its result. Returns the seconds that it took."""
    started = time.perf_counter()
    waiting.block(result := subject.run(*arguments))
    if result is None:
        waiting.block_live_arrays()
    return time.perf_counter() - started


class JitWatch:
    """Stands in for `jax.jit`, and remembers the call of a jitted function that took longest."""

    def __init__(self) -> None:
        import jax

        self.longest: tuple[Any, tuple[Any, ...], dict[str, Any]] | None = None
        self._seconds = 0.0
        self._jit = jax.jit
        jax.jit = self._watching_jit

    def forget(self) -> None:
        self.longest, self._seconds = None, 0.0

    def stop(self) -> None:
        import jax

        jax.jit = self._jit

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
                if (seconds := time.perf_counter() - started) > self._seconds:
                    self.longest, self._seconds = (jitted, args, options), seconds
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
