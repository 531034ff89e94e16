"""Keeps a program's own compilation cache from hiding its compilation, wherever that cache lies."""

import os
import sys
from collections.abc import Callable
from typing import Any

from jaxperf.probe.protocol import PROGRAMS

_MODULES = ("jax._src.compilation_cache", "jax.experimental.compilation_cache.compilation_cache")
# JAX's functions that read and write the cache, under the names of every release, with what each gives for a miss.
_MISSES = {
    "get_executable_and_time": (None, None),
    "get_executable": None,
    "is_executable_in_cache": False,
    "put_executable_and_time": None,
    "put_executable": None,
}

was_bypassed = False


def _bypassing(function: Callable[..., Any], miss: Any) -> Callable[..., Any]:
    def access(*args: Any, **options: Any) -> Any:
        global was_bypassed
        folder = sys.modules["jax"].config.values.get("jax_compilation_cache_dir")
        if folder and folder == os.environ.get(PROGRAMS):
            return function(*args, **options)
        was_bypassed |= bool(folder or function.__globals__.get("_cache"))
        return miss

    return access


def bypass() -> None:
    """Call this as soon as JAX is imported. Only the harness's own cache stays in use."""
    if _MODULES[0] not in sys.modules and sys.modules["jax"].__version_info__ < (0, 4, 12):
        __import__(_MODULES[1])
    for module in filter(None, map(sys.modules.get, _MODULES)):
        for name in _MISSES.keys() & vars(module).keys():
            setattr(module, name, _bypassing(getattr(module, name), _MISSES[name]))
