"""google_benchmark files. The framework expands options and arguments, and we drive `while state:`."""

import json
import os
import re
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jaxperf.forms import syntax
from jaxperf.forms.form import Claim, Form, Source, stem_of
from jaxperf.probe import programs, runtime
from jaxperf.probe.case import Failed, Skipped, Stage, Subject
from jaxperf.probe.protocol import Address, Row
from jaxperf.probe.timeline import Timeline
from jaxperf.probe.timing import CallRunner

Benchmark = Callable[[Any], None]
_OPTIONS = ("iterations", "repeats", "min_time", "min_warmup_time", "threads")


class _Loop:
    """Stands in for the framework's `state`. The benchmark runs in a greenlet, which waits between batches."""

    threads, thread_index, iterations = 1, 0, 1

    def __init__(self, function: Benchmark, name: str, arguments: list[int], iterations: int | None) -> None:
        import greenlet

        self.name, self._arguments = name, arguments
        self.counters: dict[str, Any] = defaultdict(float)
        self.bytes_processed = self.items_processed = self.complexity_n = 0
        self.reported = self.paused = 0.0
        self.error_occurred = False
        self._left, self._allowed = 0, iterations or float("inf")
        self._caller = greenlet.getcurrent()
        self._benchmark = greenlet.greenlet(lambda: function(self))
        self._skipped: str | None = None
        self.advance(0)

    def advance(self, iterations: int = 1) -> None:
        """Let the loop run that many times, and stop as it asks whether to go on."""
        self._left = iterations
        self._benchmark.switch()
        if self._skipped is not None:
            raise Skipped(self._skipped)
        if self._benchmark.dead:
            raise Failed("it returned before its `while state:` loop was done")

    def close(self) -> None:
        """End the loop, so that the code after it runs."""
        self._allowed = 0
        if not self._benchmark.dead:
            self._benchmark.switch()

    def __bool__(self) -> bool:
        if not self._left and self._allowed:
            self._caller.switch()
        self._left -= 1
        return bool(self._allowed) and not self.error_occurred

    @property
    def keep_running(self) -> bool:
        return bool(self)

    def pause_timing(self) -> None:
        self._paused_at = time.perf_counter()

    def resume_timing(self) -> None:
        self.paused += time.perf_counter() - self._paused_at

    def set_iteration_time(self, seconds: float) -> None:
        self.reported += seconds

    def skip_with_error(self, message: str) -> None:
        """The Python bindings have no other way to skip, so this is how benchmarks say "not here"."""
        self._skipped, self.error_occurred = message, True

    def range(self, pos: int = 0) -> int:
        if pos >= len(self._arguments):  # The framework would read whatever lies in memory there.
            raise IndexError(f"it asks for state.range({pos}), and is registered without that argument")
        return self._arguments[pos]

    def set_label(self, label: str) -> None:
        """A row is known by its name alone."""


class _LoopRunner(CallRunner):
    def __init__(self, function: Benchmark, name: str, settings: list[str], timeline: Timeline) -> None:
        """`settings` are the parts that the framework adds to the name, such as `8`, `size:8` and `iterations:1`."""
        numbers = [
            setting.rpartition(":")[::2] for setting in settings if re.fullmatch(r"(.*:)?-?\d+", setting)
        ]
        arguments = [int(number) for label, number in numbers if label not in _OPTIONS]
        options = {label: int(number) for label, number in numbers if label in _OPTIONS}
        iterations = options.get("iterations")
        self._manual = "manual_time" in settings
        self._current: _Loop | None = None

        def enter() -> tuple[_Loop]:
            self.close()
            self._current = _Loop(function, name, arguments, iterations)
            return (self._current,)

        # One iteration is how these files ask for a first call, which must not find what others compiled.
        if once := iterations == 1 and "repeats" not in options:
            runtime.clear_caches()
        super().__init__(Subject(_Loop.advance, enter), timeline, once=once, calls_per_setup=iterations)

    def _loop(self, calls: int, arguments: tuple[Any, ...]) -> tuple[float, Any]:
        (loop,) = arguments
        loop.reported = loop.paused = 0.0
        started = time.perf_counter()
        loop.advance(calls)
        return loop.reported if self._manual else time.perf_counter() - started - loop.paused, None

    def close(self) -> None:
        if self._current:
            self._current.close()


def _register(address: Address) -> list[tuple[str, Benchmark]]:
    """Run the file. The real framework gets each benchmark's name and options, and a function that does nothing."""
    import google_benchmark

    registered, register = [], google_benchmark._benchmark.RegisterBenchmark

    def note(name: str, function: Benchmark) -> Any:
        registered.append((name, function))
        return register(name, lambda state: state.skip_with_error("only listed"))

    google_benchmark._benchmark.RegisterBenchmark = note
    # Some files register in their main block, so it runs, but may start no benchmark.
    google_benchmark.main = google_benchmark.run_benchmarks = lambda *_, **__: None
    programs.run_as_main(address)
    return registered


def _expand() -> list[tuple[int, str]]:
    """Each full name, with the number of its registration. The framework can do this only once in a process."""
    from google_benchmark import _benchmark

    report = Path(tempfile.mkdtemp(dir=os.environ["JAXPERF_SCRATCH"]), "report.json")
    _benchmark.Initialize(["jaxperf", "--benchmark_filter=.", f"--benchmark_out={report}"])
    _benchmark.RunSpecifiedBenchmarks()
    runs = json.loads(report.read_text() or "{}").get("benchmarks", []) if report.exists() else []
    return list(dict.fromkeys((run["family_index"], run["run_name"]) for run in runs))


class GoogleBenchmarks(Form):
    title = "google_benchmark benchmarks"
    looks_for = "benchmarks registered with google_benchmark"
    _registered: list[tuple[str, Benchmark]] | None = None

    def claim(self, source: Source) -> Claim:
        uses_it = "google_benchmark" in syntax.imported_packages(source.tree) and "register" in source.text
        return Claim.LIKELY if uses_it else Claim.NO

    def tools(self, source: Source) -> list[str]:
        return ["google-benchmark", "greenlet", "absl-py"]

    def discover(self, address: Address, timeline: Timeline) -> list[Row]:
        names = [name for name, _ in _register(address)]
        rows: list[Row] = []
        for index, full in _expand():
            # Several functions may be registered under one name.
            name, namesakes = names[index], names[:index].count(names[index])
            function = f"{stem_of(address)}.{full}" + (f" #{namesakes + 1}" if namesakes else "")
            rows.append({"function": function, "row": [name, namesakes, full[len(name) :].split("/")[1:]]})
        return rows

    def play(self, stage: Stage) -> None:
        if self._registered is None:
            self._registered = _register(stage.address)
        name, namesakes, settings = stage.address["row"]
        for function in [function for known, function in self._registered if known == name][namesakes:][:1]:
            stage.offer(runner := _LoopRunner(function, name, settings, stage.timeline))
            runner.close()


FORM = GoogleBenchmarks()
