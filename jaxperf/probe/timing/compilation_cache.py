"""Stands between JAX and its compilation cache. A program's own cache is set aside, and ours goes through `reuse`."""

import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from jaxperf.probe.protocol import PROGRAMS
from jaxperf.probe.timing.reuse import programs

FOLDER_OPTION = "jax_compilation_cache_dir"
KEEP_EVERYTHING = {
    "jax_persistent_cache_min_compile_time_secs": 0,
    "jax_persistent_cache_min_entry_size_bytes": -1,
}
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
        folder = sys.modules["jax"].config.values.get(FOLDER_OPTION)
        if folder and folder == os.environ.get(PROGRAMS):
            return function(*args, **options)
        was_bypassed |= bool(folder or function.__globals__.get("_cache"))
        return miss

    return access


def _connect_to_reuse() -> None:
    """A JAX that lacks any of these names compiles everything, which costs only time."""
    config, cache = sys.modules["jax"].config, sys.modules.get(_MODULES[0])
    runner = getattr(sys.modules.get("jax._src.interpreters.pxla"), "ExecuteReplicated", None)
    names = ("get_executable_and_time", "put_executable_and_time", "get_cache_key")
    settings = {FOLDER_OPTION: str(programs.folder), **KEEP_EVERYTHING}
    if not (
        runner and all(hasattr(cache, name) for name in names) and settings.keys() <= config.values.keys()
    ):
        return
    read, write, make_key = (getattr(cache, name) for name in names)
    execute = runner.__call__

    def reading(key: str, *args: Any, **options: Any) -> Any:
        return programs.load(key, partial(read, key, *args, **options)) or (None, None)

    def writing(key: str, name: str, executable: Any, *args: Any, **options: Any) -> None:
        programs.store(key, executable, partial(write, key, name, executable, *args, **options))

    def making_key(*args: Any, **options: Any) -> Any:
        return programs.uncounted(partial(make_key, *args, **options))

    def executing(self: Any, *args: Any) -> Any:
        return programs.run(getattr(self, "xla_executable", None), args, partial(execute, self, *args))

    vars(cache).update(zip(names, (reading, writing, making_key), strict=True))
    runner.__call__ = executing
    for name, value in settings.items():
        config.update(name, value)


def take_over() -> None:
    """Call this as soon as JAX is imported."""
    if _MODULES[0] not in sys.modules and sys.modules["jax"].__version_info__ < (0, 4, 12):
        __import__(_MODULES[1])
    if programs.folder:
        _connect_to_reuse()
    for module in filter(None, map(sys.modules.get, _MODULES)):
        for name in _MISSES.keys() & vars(module).keys():
            setattr(module, name, _bypassing(getattr(module, name), _MISSES[name]))
