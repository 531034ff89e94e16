"""Splits a benchmark into phases, in a fresh process. docs/slowdown.md says how."""

import sys
import time
from collections.abc import Callable
from functools import cached_property
from typing import Any

from jaxperf.probe import identity, runtime, subjects
from jaxperf.probe.case import Case, Skipped, Subject
from jaxperf.probe.timeline import Timeline, covered
from jaxperf.probe.timing import garbage_collector_off

_STAGES = ("trace", "lower", "compile")
# Dispatching one operation takes microseconds. A longer stretch with no Python call is a kernel at work.
_NATIVE_SECONDS = 100e-6


def _repeated(measure: Callable[[], dict[str, float]], seconds: float = 0.15) -> dict[str, float]:
    """The least of each value: without the other side taking turns, noise does not cancel, and only adds."""
    deadline = time.perf_counter() + seconds
    with garbage_collector_off():
        runs = [measure()]
        while time.perf_counter() < deadline and len(runs) < 2000:
            runs.append(measure())
    return {name: min(run[name] for run in runs) for name in runs[0]}


def _seconds(function: Callable[..., Any], *args: Any) -> float:
    started = time.perf_counter()
    runtime.block(function(*args))
    return time.perf_counter() - started


class _Phases:
    def __init__(self, open_case: Callable[[], Case], timeline: Timeline) -> None:
        self._open_case = open_case
        self._timeline = timeline

    def _split(self, action: Callable[[], object]) -> dict[str, float]:
        compiled = self._timeline.compilations()
        started = time.perf_counter()
        action()
        seconds = self._timeline.split(started, time.perf_counter())
        return seconds | {"recompilations": self._timeline.compilations() - compiled}

    @cached_property
    def cold(self) -> dict[str, float]:
        def first_use() -> None:
            self.subject: Subject = self._open_case().subject()
            subjects.call(self.subject)

        seconds = self._split(first_use)
        identity.verify()
        return seconds | {"memory": runtime.peak_memory()}

    def _steady_call(self) -> dict[str, float]:
        args = self.subject.arguments()
        busy_before = time.thread_time()
        seconds = self._split(lambda: subjects.call(Subject(self.subject.run, lambda: args)))
        staging = sum(seconds[stage] for stage in ("import", *_STAGES))
        return seconds | {"busy": time.thread_time() - busy_before - staging}

    def _native_time(self) -> dict[str, float]:
        """This thread's time in kernels. By its CPU clock, so that being descheduled does not count."""
        args = self.subject.arguments()
        stretches: list[tuple[float, float]] = []
        started, last = time.perf_counter(), time.thread_time()

        def on_event(*_: object) -> None:
            nonlocal last
            now = time.thread_time()
            if now - last > _NATIVE_SECONDS:
                stretches.append((time.perf_counter(), now - last))
            last = now

        sys.setprofile(on_event)
        try:
            subjects.call(Subject(self.subject.run, lambda: args))
        finally:
            sys.setprofile(None)
        staging = [span for spans in self._timeline.spans.values() for span in spans if span[1] > started]
        return {"seconds": sum(length - covered(staging, end - length, end) for end, length in stretches)}

    def _jit_overhead(self) -> float:
        """The time of a jitted function with the same inputs and as many outputs, which computes nothing."""
        import jax

        make, arrays = subjects.under_jit(self.subject)
        outputs = jax.eval_shape(make(), *arrays)
        empty = jax.jit(lambda *_: jax.tree_util.tree_map(lambda _: 0, outputs), keep_unused=True)
        _seconds(empty, *arrays)
        return _repeated(lambda: {"seconds": _seconds(empty, *arrays)}, 0.03)["seconds"]

    @cached_property
    def steady(self) -> dict[str, float]:
        _ = self.cold
        runtime.settle_allocator()
        seconds = _repeated(self._steady_call)
        if subjects.is_jitted(self.subject.run) and not seconds["recompilations"]:
            dispatch = self._jit_overhead()
        else:
            dispatch = seconds["busy"] - _repeated(self._native_time, 0.1)["seconds"]
        dispatch = min(max(dispatch, 0.0), seconds["rest"])
        return seconds | {"dispatch": dispatch, "execute": seconds["rest"] - dispatch}

    @cached_property
    def jitted(self) -> dict[str, float]:
        import jax

        _ = self.cold
        if subjects.is_jitted(self.subject.run):
            raise Skipped("it is jitted already")
        make, arrays = subjects.under_jit(self.subject)
        try:
            if not arrays:
                raise TypeError("it takes no arrays")
            tracing = _repeated(lambda: {"seconds": _seconds(jax.make_jaxpr(make()), *arrays)})
            _seconds(compiled := jax.jit(make()), *arrays)
        except Exception as error:
            raise Skipped(f"it cannot be jitted: {str(error).splitlines()[0][:150]}") from None
        running = _repeated(lambda: {"seconds": _seconds(compiled, *arrays)})
        return {"jit trace": tracing["seconds"], "jit run": running["seconds"]}

    def value(self, phase: str) -> float:
        if phase in ("import", "memory"):
            return self.cold[phase]
        if phase.startswith("jit "):
            return self.jitted[phase]
        if phase.endswith(" again"):
            return self.steady[phase.removesuffix(" again")]
        return self.cold[phase] if phase in _STAGES else self.steady[phase]


class PhaseCase(Case):
    _measured: _Phases | None = None
    """A process is cold only once, so all phases share one measurement."""

    def __init__(self, phase: str, open_case: Callable[[], Case], timeline: Timeline) -> None:
        self._phase = phase
        self._phases = PhaseCase._measured = PhaseCase._measured or _Phases(open_case, timeline)

    def sample(self) -> float:
        return self._phases.value(self._phase)
