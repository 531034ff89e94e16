"""Waits for the work that a call started, wherever its result went."""

import dataclasses
import sys
import threading
import time
from collections.abc import Callable, Collection
from functools import cache
from statistics import median
from typing import Any, NamedTuple

from jaxperf.probe import runtime
from jaxperf.probe.timing.reuse import programs

_PLAIN = (int, float, complex, str, bytes, type(None), type)
OWN_THREAD = "jaxperf"
"""The name for a thread of ours, which is no work of the benchmark's."""
# A thread that outlasts this is taken for a service, which a call starts and does not wait for.
_PATIENCE = 10.0
SECONDS_BETWEEN_LOOKS = 2e-4
# No scheduler keeps a thread from its core for this long, as a rule.
_SURELY_WORK = 0.02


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
            # One that a call returns is its work. One that an object holds is the program's own data.
            block(list(result) if depth == 0 else None, depth + 1)
        elif not callable(result) and not type(result).__module__.startswith(("jax.", "jaxlib.", "builtins")):
            block(getattr(result, "__dict__", None), depth + 1)


def block_arguments(arguments: Any) -> None:
    """Wait for the arrays that a call is given, and use up no generator among them."""
    block(arguments, depth=1)


def block_live_arrays() -> None:
    """This also covers transfers, and programs that another thread started."""
    for array in sys.modules["jax"].live_arrays() if "jax" in sys.modules else ():
        if not array.is_deleted():
            array.block_until_ready()


@cache
def _markers(jax: Any) -> list[tuple[Callable[[Any], Any], Any]]:
    """A program for each device. A device runs its programs in order, so this one ends after all others."""
    import numpy as np

    def compile_all() -> None:
        # The CPU lets a very cheap program jump the queue, so this one has some work to do.
        operands = [jax.device_put(np.ones(4096, np.float32), device) for device in jax.local_devices()]
        markers.extend((jax.jit(lambda x: x * x + x).lower(x).compile(), x) for x in operands)

    # In a thread of its own, where the user's meshes and other contexts do not apply.
    markers: list[tuple[Callable[[Any], Any], Any]] = []
    compiler = threading.Thread(target=compile_all)
    compiler.start()
    compiler.join()
    return markers


def wait_for_devices() -> float:
    """Wait for every program that this thread has dispatched. Returns the seconds spent waiting."""
    jax = sys.modules.get("jax")
    # With jit turned off, JAX refuses to run a compiled program. Arrays are then all that there is to wait for.
    if jax and jax.config.jax_disable_jit:
        started = programs.clock()
        block_live_arrays()
        return programs.clock() - started
    queued = [marker(operand) for marker, operand in _markers(jax)] if jax else []
    started = programs.clock()
    for result in queued:
        result.block_until_ready()
    if runtime.is_on_gpu():  # Transfers have streams of their own there, and no program waits for them.
        block_live_arrays()
    return programs.clock() - started


def is_parked(thread: threading.Thread) -> bool:
    """Whether it waits with no time limit for work to arrive, as an idle pool's threads do."""
    frame = sys._current_frames().get(thread.ident or 0)
    if frame is None:
        return not thread.is_alive()
    place = (frame.f_globals.get("__name__"), frame.f_code.co_name)
    if place == ("concurrent.futures.thread", "_worker"):
        queue = frame.f_locals.get("work_queue")
        return queue is None or queue.empty()
    # A pool of processes has one thread, which waits for their results.
    if (jobs := getattr(thread, "pending_work_items", None)) is not None:
        return not jobs
    return place == ("threading", "wait") and frame.f_locals.get("timeout") is None


def _busy_threads(ignored: Collection[threading.Thread]) -> list[threading.Thread]:
    """The threads that are at work. Daemons do not count, as Python would not wait for them at exit."""
    others = (t for t in threading.enumerate() if not t.daemon and t is not threading.current_thread())
    return [t for t in others if t not in ignored and t.name != OWN_THREAD and not is_parked(t)]


def wait_for_threads(ignored: Collection[threading.Thread] = (), patience: float = float("inf")) -> bool:
    """Wait until the other threads are idle, and return whether any was at work."""
    deadline, waited = time.perf_counter() + patience, False
    while threading.active_count() > 1 and time.perf_counter() < deadline:
        # A thread that was just woken looks parked until it gets the interpreter.
        if not (busy := _busy_threads(ignored)):
            time.sleep(1e-4)
            if not (busy := _busy_threads(ignored)):
                break
        busy[0].join(SECONDS_BETWEEN_LOOKS)
        waited = True
    return waited


class _Wait(NamedTuple):
    seconds: float
    cpu: float
    """What the runtime's threads computed meanwhile."""


def _measured_wait() -> _Wait:
    if "jax" not in sys.modules:
        return _Wait(0.0, 0.0)
    before = runtime.background_cpu_seconds()
    seconds = wait_for_devices()
    return _Wait(seconds, seconds if runtime.is_on_gpu() else runtime.background_cpu_seconds() - before)


class Leftovers:
    """Measures the work that calls leave running, so that it can be added to their time.

    Asking a device takes a moment even when it is idle, and that moment differs between releases. On a busy
    machine it can take milliseconds. So a wait counts only if the runtime clearly computed more in it than when idle.
    """

    def __init__(self, counts_threads: bool = True) -> None:
        self._counts_threads = counts_threads
        self._services = _busy_threads(())
        self._idle_waits: list[_Wait] = []
        self._asked = self._found = 0
        self._gave_up = False
        wait_for_devices()

    def _was_for_work(self, wait: _Wait, elapsed: float) -> bool:
        margin = 5e-5 + min(elapsed / 4, 1e-3)
        if min(wait) < margin:
            return wait.seconds > _SURELY_WORK
        if len(self._idle_waits) < 5:
            time.sleep(3e-4)  # A runtime thread that has gone to sleep is slower to answer.
            self._idle_waits.append(_measured_wait())
        return wait.seconds > _SURELY_WORK or min(wait) > margin + 2 * median(map(min, self._idle_waits))

    def skip(self) -> None:
        """Wait for work that is no part of any call, such as the making of its arguments."""
        wait_for_devices()
        self._services = _busy_threads(())

    def seconds(self, elapsed: float) -> float:
        """Wait for what is left of calls that took `elapsed` seconds, and return the time to add to them."""
        started = programs.clock()
        if threaded := self._counts_threads and wait_for_threads(self._services, _PATIENCE):
            block_live_arrays()
            if programs.clock() - started > _PATIENCE:
                self._services += _busy_threads(self._services)
                self._gave_up = True
        wait = _measured_wait()
        spent = programs.clock() - started
        found = threaded or self._was_for_work(wait, elapsed)
        # A thread that has come to rest was no service, and its next work may be a call's.
        self._services = [thread for thread in self._services if not is_parked(thread)]
        self._asked, self._found = self._asked + 1, self._found + found
        return spent if found else 0.0

    def notes(self) -> list[str]:
        if self._gave_up:
            return [
                f"a thread that it started was still running after {_PATIENCE:g} s; the rest is not counted"
            ]
        unfinished = self._found > self._asked / 2
        return ["it returns before its work is done; the wait for that work is counted"] if unfinished else []
