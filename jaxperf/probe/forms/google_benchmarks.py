"""google_benchmark files. The framework expands options and arguments, and we drive `while state:`."""

import json
import os
import re
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jaxperf.probe import failures, jax_internals, programs
from jaxperf.probe.case import Failed, Stage, Subject
from jaxperf.probe.forms import syntax
from jaxperf.probe.forms.form import Claim, Form, Source, stem_of
from jaxperf.probe.protocol import Address, Row
from jaxperf.probe.timing.sampler import CallRunner
from jaxperf.probe.timing.timeline import Timeline

Benchmark = Callable[[Any], None]


@dataclass
class _Registered:
    """Stands in for a benchmark of the framework's, and notes the options that are set on it."""

    name: str
    function: Benchmark
    real: Any
    options: dict[str, Any] = field(default_factory=dict)

    def __getattr__(self, option: str) -> Callable[..., "_Registered"]:
        def choose(*args: Any, **named: Any) -> "_Registered":
            getattr(self.real, option)(*args, **named)
            self.options[option] = next(iter((*args, *named.values())), None)
            return self

        return choose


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
            raise failures.asked_to_skip(self._skipped)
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
    def __init__(self, registered: _Registered, settings: list[str], timeline: Timeline) -> None:
        """`settings` are the parts that the framework adds to the name, such as `8`, `size:8` and `iterations:1`."""
        function, name, options = registered.function, registered.name, registered.options
        # The arguments come first. Their names may be those of options, so the options are counted off the end.
        numbers = [
            int(found[1]) for setting in settings if (found := re.fullmatch(r"(?:.*:)?(-?\d+)", setting))
        ]
        is_threaded = any("thread" in option for option in options)
        arguments = numbers[
            : len(numbers) - len(options.keys() & {"iterations", "repetitions"}) - is_threaded
        ]
        iterations = options.get("iterations")
        self._manual = "use_manual_time" in options
        self._current: _Loop | None = None

        def enter() -> tuple[_Loop]:
            self.close()
            self._current = _Loop(function, name, arguments, iterations)
            return (self._current,)

        # One iteration is how these files ask for a first call, which must not find what others compiled.
        if once := iterations == 1 and "repetitions" not in options:
            jax_internals.clear_caches()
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


def _register(address: Address) -> list[_Registered]:
    """Run the file. The real framework gets each benchmark's name and options, and a function that does nothing."""
    import google_benchmark

    registered, register = [], google_benchmark._benchmark.RegisterBenchmark

    def note(name: str, function: Benchmark) -> Any:
        real = register(name, lambda state: state.skip_with_error("only listed"))
        registered.append(_Registered(name, function, real))
        return registered[-1]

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
    rows_are_independent = True
    _registered: list[_Registered] | None = None

    def claim(self, source: Source) -> Claim:
        uses_it = "google_benchmark" in syntax.imported_packages(source.tree) and "register" in source.text
        return Claim.LIKELY if uses_it else Claim.NO

    def tools(self, source: Source | None) -> list[str]:
        return ["google-benchmark<2", "greenlet", "absl-py"]

    def discover(self, address: Address, timeline: Timeline) -> list[Row]:
        names = [one.name for one in _register(address)]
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
        for registered in [one for one in self._registered if one.name == name][namesakes:][:1]:
            stage.offer(runner := _LoopRunner(registered, settings, stage.timeline))
            runner.close()


FORM = GoogleBenchmarks()
