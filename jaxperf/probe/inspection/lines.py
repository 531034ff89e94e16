"""The time that one call spends on each of the user's own lines."""

import linecache
import time
from collections import defaultdict
from collections.abc import Sequence
from types import FrameType

from jaxperf.probe import own_code, runtime
from jaxperf.probe.alarm import alarm
from jaxperf.probe.case import Subject
from jaxperf.probe.inspection import subjects
from jaxperf.probe.own_code import Place
from jaxperf.probe.protocol import LineCost

_SAMPLE_SECONDS = 5e-4
_TURN_SECONDS = 0.08


def _cost(path: Sequence[Place], seconds: float, trips: int = 0) -> LineCost:
    return {
        "path": list(path),
        "source": linecache.getline(*path[-1]).strip(),
        "seconds": seconds,
        "trips": trips,
    }


def python_lines(subject: Subject, first_call: bool) -> list[LineCost]:
    """Samples the stack. A signal waits for native code to return, so a sample weighs the time since the last."""
    seconds: dict[Place | None, float] = defaultdict(float)
    last = 0.0

    def sample(_: int, frame: FrameType | None) -> None:
        nonlocal last
        if last:  # Otherwise the signal has interrupted this very function.
            elapsed, last = time.perf_counter() - last, 0.0
            seconds[own_code.innermost(frame)] += elapsed
            last = time.perf_counter()

    end, calls = time.perf_counter() + _TURN_SECONDS, 0
    while not calls or time.perf_counter() < end:
        if first_call:
            runtime.clear_caches()
        arguments = subject.arguments()
        with alarm(sample) as start:
            last = time.perf_counter()
            # Each call starts at another point of the interval, or the samples would fall on the same lines.
            start(_SAMPLE_SECONDS * (0.01 + calls * 0.618 % 1), _SAMPLE_SECONDS)
            subjects.call(subject, arguments)
        calls += 1
    return [_cost([place], total / calls) for place, total in seconds.items() if place]


class CompiledLines:
    def __init__(self, calls: Sequence[subjects.JitCall]) -> None:
        import jax

        from jaxperf.probe.inspection import parts

        self._parts = [
            part
            for call in calls
            for part in parts.parts_of(call.jitted, call.args, call.options, call.count)
        ]
        self._least, empty, operand = parts.least_seconds, jax.jit(lambda x: x + 1), jax.numpy.zeros(())
        self._empty = lambda: empty(operand)

    def running(self) -> list[LineCost]:
        overhead = min(self._least(self._empty) for _ in range(2))
        return [
            _cost(p.path, p.repeats * max(0.0, self._least(p.call) - overhead), round(p.repeats * p.trips))
            for p in self._parts
        ]

    def compiling(self) -> list[LineCost]:
        return [_cost(part.path, part.compile_seconds) for part in self._parts]
