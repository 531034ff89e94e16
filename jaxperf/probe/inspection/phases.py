"""Splits a benchmark into phases, in a fresh process. docs/slowdown.md says how."""

import sys
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from statistics import fmean

from jaxperf.probe import jax_internals, runtime
from jaxperf.probe.case import Skipped, Subject
from jaxperf.probe.inspection import subjects
from jaxperf.probe.timing import garbage, waiting
from jaxperf.probe.timing.repeating import repeats, seconds_of
from jaxperf.probe.timing.timeline import Timeline, covered

_STAGES = ("trace", "lower", "compile")
# Dispatching one operation takes microseconds. A longer stretch with no Python call is a kernel at work.
_NATIVE_SECONDS = 100e-6
_REPEAT_SECONDS = 0.04
Measure = Callable[[], dict[str, float]]


def _least(measure: Measure, seconds: float = _REPEAT_SECONDS) -> dict[str, float]:
    """The least of each value: without the other side taking turns, noise does not cancel, and only adds."""
    with garbage.collector_off():
        runs = [measure() for _ in repeats(seconds, most=2000)]
    return {name: min(run[name] for run in runs) for name in runs[0]}


class Phases:
    """All phases of one subject. A process is cold only once, so they are measured together."""

    def __init__(self, subject: Subject, timeline: Timeline, mean_of: int = 0) -> None:
        self._subject, self._timeline, self._mean_of = subject, timeline, mean_of
        self._leftovers: waiting.Leftovers | None = None

    def _repeated(self, measure: Measure) -> dict[str, float]:
        if not self._mean_of:
            return _least(measure)
        runs = [measure() for _ in range(self._mean_of)]
        return {name: fmean(run[name] for run in runs) for name in runs[0]}

    def _timed_call(self) -> dict[str, float]:
        """One call, split. Its arguments are made first: what the benchmark does not time explains nothing."""
        arguments = self._subject.arguments()
        if self._leftovers:
            self._leftovers.skip()
        compiled, busy, started = self._timeline.compilations(), time.thread_time(), time.perf_counter()
        returned = seconds_of(self._subject.run, *arguments)
        busy = time.thread_time() - busy
        seconds = self._timeline.split(started, started + returned)
        busy -= returned - seconds["rest"]
        seconds["rest"] += self._leftovers.seconds(returned) if self._leftovers else 0.0
        return seconds | {"recompilations": self._timeline.compilations() - compiled, "busy": busy}

    @cached_property
    def _cold(self) -> dict[str, float]:
        seconds = self._timed_call()
        imports = self._timeline.split(0, time.perf_counter())["import"]
        return seconds | {"import": imports, "memory": runtime.peak_memory()}

    def _native_time(self) -> dict[str, float]:
        """This thread's time in kernels. By its CPU clock, so that being descheduled does not count."""
        arguments = self._subject.arguments()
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
            seconds_of(self._subject.run, *arguments)
        finally:
            sys.setprofile(None)
        waiting.wait_for_devices()
        staging = [span for spans in self._timeline.spans.values() for span in spans if span[1] > started]
        return {"seconds": sum(length - covered(staging, end - length, end) for end, length in stretches)}

    def _jit_overhead(self) -> float:
        """The time of a jitted function with the same inputs and as many outputs, which computes nothing."""
        import jax

        make, arrays = subjects.under_jit(self._subject)
        outputs = jax.eval_shape(make(), *arrays)
        empty = jax.jit(lambda *_: jax.tree_util.tree_map(lambda _: 0, outputs), keep_unused=True)
        seconds_of(empty, *arrays)
        return _least(lambda: {"seconds": seconds_of(empty, *arrays)}, _REPEAT_SECONDS / 4)["seconds"]

    @cached_property
    def _steady(self) -> dict[str, float]:
        runtime.settle_allocator()
        self._leftovers = waiting.Leftovers()
        seconds = self._repeated(self._timed_call)
        if jax_internals.is_jitted(self._subject.run) and not seconds["recompilations"]:
            dispatch = self._jit_overhead()
        else:
            dispatch = seconds["busy"] - self._repeated(self._native_time)["seconds"]
        dispatch = min(max(dispatch, 0.0), seconds["rest"])
        return seconds | {"dispatch": dispatch, "execute": seconds["rest"] - dispatch}

    @cached_property
    def _jitted(self) -> dict[str, float] | Skipped:
        import jax

        if jax_internals.is_jitted(self._subject.run):
            return Skipped("it is jitted already")
        make, arrays = subjects.under_jit(self._subject)
        if not arrays:
            return Skipped("it cannot be jitted, as it takes no arrays")
        try:
            tracing = _least(lambda: {"seconds": seconds_of(jax.make_jaxpr(make()), *arrays)})
            seconds_of(compiled := jax.jit(make()), *arrays)
        except Exception as error:
            return Skipped(
                f"it cannot be jitted ({type(error).__name__})", f"it cannot be jitted: {error}"[:400]
            )
        running = _least(lambda: {"seconds": seconds_of(compiled, *arrays)})
        return {"jit trace": tracing["seconds"], "jit run": running["seconds"]}

    def _value(self, phase: str) -> float | Exception:
        if phase in ("import", "memory", *_STAGES):
            return self._cold[phase]
        if phase.startswith("jit "):
            return self._jitted if isinstance(self._jitted, Skipped) else self._jitted[phase]
        return self._steady[phase.removesuffix(" again")]

    def measure(self, phases: Sequence[str]) -> dict[str, float | Exception]:
        _ = self._cold
        values: dict[str, float | Exception] = {}
        problem = None
        for phase in phases:
            try:
                values[phase] = problem if problem and phase not in self._cold else self._value(phase)
            except Exception as error:  # Code that runs only once still has its first call's phases.
                values[phase] = problem = error
        return values
