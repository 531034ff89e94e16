"""When this process was importing, tracing, lowering and compiling."""

import importlib._bootstrap
import sys
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any

from jaxperf.probe import jax_internals, memory
from jaxperf.probe.forked import Inheritance

Span = tuple[float, float]

# Where two overlap, the earlier name takes the time: an import may compile, and tracing may too.
PHASES = ("paused", "import", "compile", "lower", "trace")


def covered(spans: Iterable[Span], start: float, end: float) -> float:
    """The length of the spans' union between `start` and `end`."""
    total = 0.0
    for first, last in sorted(spans):
        first, last = max(first, start), min(last, end)
        if last > first:
            total += last - first
            start = last
    return total


class Timeline:
    """Listens from its creation on, without importing JAX before the user's code does."""

    def __init__(self) -> None:
        self.spans: dict[str, list[Span]] = {phase: [] for phase in PHASES}
        machinery: Any = importlib._bootstrap
        machinery._find_and_load = self._timed(machinery._find_and_load, "import")
        self.jax_config: dict[str, Any] = {}
        """JAX's configuration as it was imported, before any benchmark could change it."""
        self.on_jax_import: list[Callable[[], None]] = []
        self.on_timed_result: list[Callable[[Any], None]] = []
        """Each gets the value of every statement that the program times itself."""
        self.on_pace: Callable[[float], None] | None = None
        """Gets the seconds of a pass, as soon as a rehearsal has met a long loop."""
        self._listening = False
        if inherited := Inheritance.taken:
            self.spans["import"].append(inherited.import_span)
        self._listen()

    def _timed(self, function: Callable[..., Any], phase: str) -> Callable[..., Any]:
        def timed(*args: Any, **options: Any) -> Any:
            memory.note_peak()
            started = time.perf_counter()
            try:
                result = function(*args, **options)
            finally:
                if threading.current_thread() is threading.main_thread():
                    self.spans[phase].append((started, time.perf_counter()))
            if phase == "import" and args[0] == "jax":
                self._listen()
            return result

        return timed

    def _listen(self) -> None:
        jax = sys.modules.get("jax")
        if self._listening or not jax or not hasattr(jax, "monitoring"):
            return
        self._listening = True
        for callback in self.on_jax_import:
            callback()
        self.jax_config = dict(jax.config.values)
        jax_internals.hear_stages(self._on_stage, self._timed)

    def _on_stage(self, stage: str, seconds: float) -> None:
        now = time.perf_counter()
        self.spans[stage].append((now - seconds, now))
        memory.note_peak()

    def split(self, start: float, end: float) -> dict[str, float]:
        """Seconds in each phase, and the `rest`. They add up to the whole."""
        seconds: dict[str, float] = {}
        spans: list[Span] = []
        for phase in PHASES:
            spans += [span for span in self.spans[phase] if span[1] > start]
            seconds[phase] = max(0.0, covered(spans, start, end) - sum(seconds.values()))
        return seconds | {"rest": max(0.0, end - start - sum(seconds.values()))}

    def compilations(self) -> int:
        return len(self.spans["compile"])
