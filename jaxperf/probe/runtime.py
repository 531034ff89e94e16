"""Waiting for JAX, and the state of this process. JAX is touched only once the user's code has imported it."""

import dataclasses
import gc
import os
import resource
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

_BACKENDS = "jax._src.xla_bridge"
_PLAIN = (int, float, complex, str, bytes, type(None), type)


def block(result: Any, depth: int = 0) -> None:
    """Wait for every array in a result, also inside objects that are not pytrees."""
    # An array first: flattening would add microseconds that vary by release.
    if (wait := getattr(result, "block_until_ready", None)) and not isinstance(result, type):
        wait()
    elif isinstance(result, (list, tuple)):
        for item in result:
            block(item, depth)
    elif isinstance(result, dict):
        for item in result.values():
            block(item, depth)
    elif not isinstance(result, _PLAIN) and depth < 4 and (jax := sys.modules.get("jax")):
        leaves = jax.tree_util.tree_leaves(result)
        if len(leaves) != 1 or leaves[0] is not result:
            block(leaves, depth + 1)
        elif dataclasses.is_dataclass(result):
            block([getattr(result, field.name, None) for field in dataclasses.fields(result)], depth + 1)
        elif type(result).__name__ == "generator":
            block(list(result), depth + 1)
        elif not callable(result) and not type(result).__module__.startswith(("jax.", "jaxlib.", "builtins")):
            block(getattr(result, "__dict__", None), depth + 1)


def drain() -> None:
    """Wait for work that was dispatched and never blocked on, which would run into the other side's turn."""
    if jax := sys.modules.get("jax"):
        marker, operand = _marker(jax)
        marker(operand).block_until_ready()


@cache
def _marker(jax: Any) -> tuple[Callable[[Any], Any], Any]:
    import numpy as np

    # A device runs programs in order, but the CPU lets a cheap one jump the queue.
    operand = jax.device_put(np.ones(4096, np.float32))
    return jax.jit(lambda x: x * x + x).lower(operand).compile(), operand


def current_core() -> int | None:
    try:
        return int(Path("/proc/thread-self/stat").read_bytes().rpartition(b")")[2].split()[36])
    except OSError:
        return None


def move_to_core(core: int | None) -> None:
    """Go there, and stay free to leave: threads that start later must have every core."""
    if core is not None and core in (allowed := os.sched_getaffinity(0)):
        os.sched_setaffinity(0, {core})
        os.sched_setaffinity(0, allowed)


def settle_allocator() -> None:
    """glibc maps large blocks afresh until one has been freed, so what ran earlier would change timings."""
    bytes(31 << 20)


def peak_memory() -> int:
    """The most bytes this process has had resident."""
    status = Path("/proc/self/status")
    if status.exists():  # ru_maxrss would include the parent's peak.
        for line in status.read_text(errors="replace").splitlines():
            if line.startswith("VmHWM:"):
                return int(line.split()[1]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def clear_caches() -> None:
    jax = sys.modules["jax"]
    if hasattr(jax, "clear_caches"):
        jax.clear_caches()
        return
    # Before 0.4.9: the same caches, one by one.
    jax._src.pjit._cpp_pjit_cache.clear()
    for held in gc.get_objects():
        if type(held).__name__ == "PjitFunction":
            held._clear_cache()
    for module in [module for name, module in sys.modules.items() if name.startswith("jax._src.")]:
        for value in vars(module).values():
            if not isinstance(value, type) and hasattr(value, "cache_clear") and module.__name__ != _BACKENDS:
                value.cache_clear()


class Snapshot:
    """JAX's configuration and the environment variables, to be put back after a benchmark."""

    def __init__(self) -> None:
        self._variables = dict(os.environ)
        self._config = dict(sys.modules["jax"].config.values)

    def restore(self, keep_caches: bool) -> None:
        config = sys.modules["jax"].config
        for name, value in config.values.copy().items():
            if name in self._config and self._config[name] != value:
                config.update(name, self._config[name])
        if dict(os.environ) != self._variables:
            os.environ.clear()
            os.environ.update(self._variables)
        if not keep_caches:
            clear_caches()
        gc.collect()
