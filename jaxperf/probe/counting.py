"""Counts that follow performance and, unlike timings, have no noise.

These functions are copied into exported benchmarks, which run without jaxperf. So they use only the few names of ours
that `explain/reduction/exported.py` can replace.
"""

import gc
import sys
from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import Any

from jaxperf.probe.jax_internals import COMPILE_EVENT, require


def python_calls(call: Callable[[], Any]) -> int:
    """How many Python functions are entered during `call()`, on this thread."""
    calls = 0

    def count(frame: object, event: str, argument: object) -> None:
        nonlocal calls
        calls += event == "call"

    # A collection would add the calls of whatever finalisers happen to be due.
    collecting, previous = gc.isenabled(), sys.getprofile()
    gc.disable()
    sys.setprofile(count)
    try:
        call()
    finally:
        sys.setprofile(previous)
        if collecting:
            gc.enable()
    return calls


@cache
def _events() -> Counter[str]:
    """One listener for the life of the process, since old releases cannot remove one."""
    import jax.monitoring

    require("events")
    seen: Counter[str] = Counter()
    jax.monitoring.register_event_duration_secs_listener(lambda event, *_, **__: seen.update([event]))
    return seen


def compilations(call: Callable[[], Any]) -> int:
    """How many programs XLA compiles during `call()`."""
    before = _events()[COMPILE_EVENT]
    call()
    return _events()[COMPILE_EVENT] - before
