"""google_benchmark files. The framework expands options and arguments, and we drive `while state:`."""

import json
import os
import re
import tempfile
import time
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
_PROGRAM = "jaxperf"


class _Loop:
    """Stands in for the framework's `state`. The benchmark runs in a greenlet, which waits between batches."""

    def __init__(self, function: Benchmark, state: Any, iterations: int | None) -> None:
        import greenlet

        vars(self)["_real"] = state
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

    def __getattr__(self, name: str) -> Any:
        return 1 if name == "iterations" else getattr(self._real, name)


class _LoopRunner(CallRunner):
    def __init__(self, function: Benchmark, state: Any, name: str, timeline: Timeline) -> None:
        declared = re.search(r"/iterations:(\d+)", name)
        iterations = int(declared[1]) if declared else None
        self._manual = "/manual_time" in name
        self._current: _Loop | None = None

        def enter() -> tuple[_Loop]:
            self.close()
            self._current = _Loop(function, state, iterations)
            return (self._current,)

        # One iteration is how these files ask for a first call, which must not find what others compiled.
        if once := iterations == 1 and "/repeats:" not in name:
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


class _Registry:
    """The file's benchmarks, registered with the real framework behind a function of ours."""

    def __init__(self, address: Address) -> None:
        import google_benchmark

        self._framework = framework = google_benchmark._benchmark
        self._visit: Callable[[Benchmark, Any], None] = lambda function, state: None
        register, run = framework.RegisterBenchmark, framework.RunSpecifiedBenchmarks
        framework.RegisterBenchmark = lambda name, function: register(
            name, lambda state: self._enter(function, state)
        )
        # Some files register in their main block, so it runs, but may start no benchmark.
        google_benchmark.main = google_benchmark.run_benchmarks = lambda *_, **__: None
        programs.run_as_main(address)
        self._run_selected = run

    def _enter(self, function: Benchmark, state: Any) -> None:
        self._visit(function, state)
        state.skip_with_error("timed by jaxperf")

    def run(self, pattern: str, visit: Callable[[Benchmark, Any], None]) -> list[str]:
        """Have the framework enter each benchmark that matches. Returns their full names."""
        report = Path(tempfile.mkdtemp(dir=os.environ["JAXPERF_SCRATCH"]), "report.json")
        self._visit = visit
        self._framework.Initialize([_PROGRAM, f"--benchmark_filter={pattern}", f"--benchmark_out={report}"])
        self._run_selected()
        runs = json.loads(report.read_text() or "{}").get("benchmarks", []) if report.exists() else []
        return list(dict.fromkeys(run["run_name"] for run in runs))


class GoogleBenchmarks(Form):
    title = "google_benchmark benchmarks"
    looks_for = "benchmarks registered with google_benchmark"
    _registry: _Registry | None = None

    def claim(self, source: Source) -> Claim:
        uses_it = "google_benchmark" in syntax.imported_packages(source.tree) and "register" in source.text
        return Claim.LIKELY if uses_it else Claim.NO

    def tools(self, source: Source) -> list[str]:
        return ["google-benchmark", "greenlet", "absl-py"]

    def discover(self, address: Address, timeline: Timeline) -> list[Row]:
        names = _Registry(address).run(".", lambda function, state: None)
        return [{"function": f"{stem_of(address)}.{name}", "row": name} for name in names]

    def play(self, stage: Stage) -> None:
        self._registry = self._registry or _Registry(stage.address)
        name = stage.address["row"]
        runners: list[_LoopRunner] = []

        def visit(function: Benchmark, state: Any) -> None:
            if not runners:  # The framework enters it again for each repetition.
                runners.append(_LoopRunner(function, state, name, stage.timeline))
                stage.offer(runners[0])
                runners[0].close()

        self._registry.run("^" + re.sub(r"[.^$*+?()\[\]{}|\\]", r"\\\g<0>", name) + "$", visit)


FORM = GoogleBenchmarks()
