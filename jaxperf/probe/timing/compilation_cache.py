"""Stands between JAX and its compilation cache. A program's own cache is set aside, and ours goes through `reuse`."""

import os
import sys

from jaxperf.probe import jax_internals
from jaxperf.probe.protocol import PROGRAMS, TRIES_THE_CACHE
from jaxperf.probe.timing.reuse import programs

_was_bypassed = False


def _is_ours() -> bool:
    global _was_bypassed
    folder = jax_internals.cache_folder()
    is_ours = bool(folder) and folder == os.environ.get(PROGRAMS)
    _was_bypassed |= bool(folder) and not is_ours
    return is_ours


def take_over() -> None:
    """Call this as soon as JAX is imported. Where programs cannot be loaded all are compiled, which costs only time."""
    if not jax_internals.works("cache"):
        return
    if TRIES_THE_CACHE in os.environ:
        settings = {
            jax_internals.CACHE_FOLDER_OPTION: os.environ[PROGRAMS] + "-own",
            **jax_internals.KEEP_EVERYTHING,
        }
        for name, value in settings.items():
            sys.modules["jax"].config.update(name, value)
        return
    if programs.folder and jax_internals.works("loading"):
        routes = programs.load, programs.build, programs.store, programs.uncounted, programs.run
        jax_internals.route_cache(str(programs.folder), *routes)
    jax_internals.guard_cache(_is_ours)


def notes() -> list[str]:
    """Skips the row if the program has a cache of its own that could not be set aside."""
    if not jax_internals.works("cache") and jax_internals.cache_folder():
        jax_internals.require("cache")
    return ["its compilation cache is set aside, so that every process compiles"] if _was_bypassed else []
