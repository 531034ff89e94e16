"""The state of this process. JAX is touched only once the user's code has imported it."""

import gc
import math
import os
import resource
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from jaxperf.probe import jax_internals, memory
from jaxperf.probe.protocol import BLAS_THREADS, KEPT_FLAGS, ONE_BLAS_THREAD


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


def leave_core() -> None:
    """Go to any other core that the system chooses, and stay free to come back."""
    if others := (allowed := os.sched_getaffinity(0)) - {current_core()}:
        os.sched_setaffinity(0, others)
        os.sched_setaffinity(0, allowed)


@cache
def settle_allocator() -> None:
    """glibc maps large blocks afresh until one has been freed, so what ran earlier would change timings."""
    bytes(31 << 20)


def reconcile_variables() -> None:
    """When the program sets its threads, drop our default. When it sets XLA's flags, keep those under test."""
    real = os.putenv

    def putenv(name: Any, value: Any) -> None:
        name, value = os.fsdecode(name), os.fsdecode(value)
        kept = os.environ.get(KEPT_FLAGS, "") if name == "XLA_FLAGS" else ""
        real(name, value if kept in value else f"{value} {kept}".strip())
        if name in BLAS_THREADS and os.environ.pop(ONE_BLAS_THREAD, "") and name != BLAS_THREADS[0]:
            os.environ.pop(BLAS_THREADS[0], "")

    os.putenv = putenv


def release_free_memory() -> None:
    """glibc keeps freed pages resident. A leak would fill those first, and not show."""
    import ctypes

    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def is_on_gpu() -> bool:
    """JAX runs on the first of its platforms. Asking JAX itself would start it."""
    return os.environ.get("JAX_PLATFORMS", "").partition(",")[0] in ("cuda", "gpu", "rocm")


def peak_memory() -> float:
    """The most bytes that this process has used: on its GPUs if it has any, and otherwise in main memory.

    It is nan under the `platform` allocator, which keeps no count.
    """
    jax = sys.modules.get("jax")
    if jax and is_on_gpu():
        figures = [device.memory_stats() or {} for device in jax.local_devices()]
        return sum(one.get("peak_bytes_in_use", math.nan) for one in figures)
    return memory.peak_without_libraries()


def resident_memory() -> int:
    """The bytes that are resident now. Where the system does not say, the peak stands in."""
    try:
        return int(Path("/proc/self/statm").read_bytes().split()[1]) * resource.getpagesize()
    except OSError:
        return memory.peak_without_libraries()


def background_cpu_seconds() -> float:
    """The CPU time of all threads but this one."""
    if sys.platform != "linux":
        return time.process_time() - time.thread_time()
    # The process's clock lags by a scheduler tick for threads that are running. Each thread's own does not.
    seconds = 0.0
    for thread in set(map(int, os.listdir("/proc/self/task"))) - {threading.get_native_id()}:
        with suppress(OSError):
            seconds += time.clock_gettime(~thread << 3 | 6)
    return seconds


def queued_seconds_of(thread: Path = Path("/proc/thread-self")) -> float:
    """How long a thread has waited for a core. Zero if it has ended, or where the system does not say."""
    try:
        return int((thread / "schedstat").read_bytes().split()[1]) / 1e9
    except (OSError, IndexError):
        return 0.0


def queued_seconds() -> float:
    """How long this process's threads have waited for a core, in all."""
    return sum(map(queued_seconds_of, Path("/proc/self/task").glob("*")))


class Snapshot:
    """JAX's configuration and the environment variables, to be put back after a benchmark."""

    def __init__(self) -> None:
        self._variables = dict(os.environ)
        self._config = dict(sys.modules["jax"].config.values) if "jax" in sys.modules else {}

    def restore(self, keep_caches: bool, imported_config: Mapping[str, object]) -> None:
        """`imported_config` stands in if JAX was imported only after the snapshot."""
        wanted = self._config or imported_config
        for name, value in dict(sys.modules["jax"].config.values).items() if wanted else ():
            if wanted.get(name, value) != value:
                sys.modules["jax"].config.update(name, wanted[name])
        if dict(os.environ) != self._variables:
            for name in os.environ.keys() - self._variables.keys():
                del os.environ[name]
            os.environ.update(self._variables.items() - os.environ.items())
        if not keep_caches:
            jax_internals.clear_caches()
        gc.collect()
