"""Lets the set-up of a steady benchmark load programs that an earlier process compiled. Timed calls never do."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from jaxperf.probe.protocol import PROGRAMS

_FOLDER = "jax_compilation_cache_dir"
_KEEP_EVERYTHING = {
    "jax_persistent_cache_min_compile_time_secs": 0,
    "jax_persistent_cache_min_entry_size_bytes": -1,
}
_replaced: dict[str, object] = {}


def is_free() -> bool:
    """Whether JAX is loaded, has a compilation cache, and has not been given one by the user's code."""
    values = sys.modules["jax"].config.values if "jax" in sys.modules else {}
    return {_FOLDER, *_KEEP_EVERYTHING} <= values.keys() and not values[_FOLDER]


def _configure(settings: dict[str, object]) -> None:
    import jax
    from jax.experimental.compilation_cache import compilation_cache

    for name, value in settings.items():
        jax.config.update(name, value)
    compilation_cache.reset_cache()


def start() -> None:
    if (folder := os.environ.get(PROGRAMS)) and is_free():
        ours: dict[str, object] = {_FOLDER: folder, **_KEEP_EVERYTHING}
        _replaced.update({name: sys.modules["jax"].config.values[name] for name in ours})
        _configure(ours)


def stop() -> None:
    if _replaced:
        _configure(_replaced)
        _replaced.clear()


@contextmanager
def reused() -> Iterator[None]:
    start()
    try:
        yield
    finally:
        stop()
