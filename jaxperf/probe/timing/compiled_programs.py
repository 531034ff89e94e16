"""Lets a workload's set-up load programs that an earlier process compiled. Timed calls never do.

Only workloads that check their result may: jaxlib 0.5.1 loads programs whose loops do nothing.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import jax
from jax.experimental.compilation_cache import compilation_cache

from jaxperf.probe.jax_internals import CACHE_FOLDER_OPTION, KEEP_EVERYTHING
from jaxperf.probe.protocol import PROGRAMS


def _distrust_mark() -> Path:
    return Path(f"{os.environ[PROGRAMS]}.distrusted")


def is_in_use() -> bool:
    """Not where JAX has no cache, the user's code has its own, or a loaded program has been wrong."""
    values = jax.config.values
    is_free = {CACHE_FOLDER_OPTION, *KEEP_EVERYTHING} <= values.keys() and not values[CACHE_FOLDER_OPTION]
    return is_free and PROGRAMS in os.environ and not _distrust_mark().exists()


def distrust() -> None:
    """Stop using stored programs, in this process and in every later one of this side."""
    _distrust_mark().touch()


def _configure(settings: Mapping[str, object]) -> None:
    for name, value in settings.items():
        jax.config.update(name, value)
    compilation_cache.reset_cache()


@contextmanager
def reused() -> Iterator[None]:
    if not is_in_use():
        yield
        return
    ours = {CACHE_FOLDER_OPTION: os.environ[PROGRAMS], **KEEP_EVERYTHING}
    replaced = {name: jax.config.values[name] for name in ours}
    _configure(ours)
    try:
        yield
    finally:
        _configure(replaced)
