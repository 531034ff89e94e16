"""Finds and samples ASV benchmarks. All our reliance on asv_runner's internals is here."""

import gc
import hashlib
import importlib
import importlib.machinery
import importlib.util
import inspect
import itertools
import math
import os
import pickle
import re
import statistics
import sys
import textwrap
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from asv_runner.benchmarks._base import Benchmark, _get_first_attr
from asv_runner.benchmarks.peakmem import PeakMemBenchmark
from asv_runner.benchmarks.time import TimeBenchmark
from asv_runner.benchmarks.timeraw import TimerawBenchmark
from asv_runner.discovery import _get_benchmark

from jaxperf.probe import fingerprint, forked, identity, memory, programs, runtime, view
from jaxperf.probe.case import Runner, Skipped, Subject
from jaxperf.probe.protocol import Address, Facts, Row, Turn
from jaxperf.probe.timing import results, waiting
from jaxperf.probe.timing.sampler import CallRunner
from jaxperf.probe.timing.timeline import Timeline

MAX_COMBINATIONS = 1000
_UNTIMED = (("Counted", "track_count"), ("PeakMemory", "track_peak_memory"))
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


@cache
def _package(root: str) -> str:
    """Import the suite's folder as a package, whatever it is called and with or without __init__.py."""
    name = os.path.basename(root)
    taken = importlib.util.find_spec(name) if name.isidentifier() else None
    if not name.isidentifier() or (taken and root not in (taken.submodule_search_locations or ())):
        name = "jaxperf_suite"
    initialiser = Path(root, "__init__.py")
    spec = importlib.util.spec_from_file_location(name, initialiser) if initialiser.exists() else None
    spec = spec or importlib.machinery.ModuleSpec(name, None)
    spec.submodule_search_locations = [root]
    sys.modules[name] = package = importlib.util.module_from_spec(spec)
    programs.make_importable(name, initialiser, is_package=True)
    sys.path.append(root)  # Last, so that a sibling called random.py hides nothing.
    if initialiser.exists() and spec.loader:
        spec.loader.exec_module(package)
    return name


def import_module(root: str, file: str) -> ModuleType:
    parts = [part for part in Path(file).with_suffix("").parts if part != "__init__"]
    name = ".".join([_package(root), *parts])
    if name in sys.modules or not any("." in part for part in parts):
        return importlib.import_module(name)
    spec: Any = importlib.util.spec_from_file_location(name, Path(root, file))
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return sys.modules.setdefault(name, module)


def _benchmark(module: ModuleType, owner: str | None, attribute: str) -> Any:
    holder = getattr(module, owner, None) if owner else None
    function = getattr(holder if owner else module, attribute, None)
    return function and _get_benchmark(attribute, module, holder, function)


def _members(module: ModuleType) -> Iterator[tuple[str | None, str]]:
    for name, value in list(vars(module).items()):
        if name.startswith("_"):
            continue
        if inspect.isfunction(value):
            yield None, name
        elif inspect.isclass(value) and not inspect.isabstract(value):
            members = inspect.getmembers(value, lambda m: inspect.isfunction(m) or inspect.ismethod(m))
            yield from ((name, member) for member, _ in members)


def _setting(benchmark: Any, name: str, default: Any = None) -> Any:
    return _get_first_attr(benchmark._attr_sources, name, default)


def _harnessed(benchmark: Any) -> Any:
    """The benchmark's instance, if it is built on our harness."""
    harness = sys.modules.get("jaxperf.probe.harness")
    instance = getattr(benchmark.func, "__self__", None)
    return instance if harness and isinstance(instance, harness.Benchmark) else None


def _is_of(instance: Any, benchmark: Any, base: str, method: str) -> bool:
    """Whether the benchmark is this method of this base class of the harness, and not one of the user's own."""
    owner = instance and getattr(sys.modules["jaxperf.probe.harness"], base)
    return bool(owner) and benchmark.func.__func__ is getattr(owner, method)


def _parameters(benchmark: Any) -> list[list[tuple[str, str]]]:
    """Each parameter's values, as (what is printed, what matches it to the other side's).

    A jitted function prints with its address, and under a class name that changes between releases.
    """
    parameters = []
    for values, texts in zip(benchmark._params, benchmark.params, strict=True):
        seen: Counter[str] = Counter()
        described = []
        for position, (value, text) in enumerate(zip(values, texts, strict=True)):
            shown = view.outside(_ADDRESS.sub("", text))
            seen[shown] += 1
            shown += f" ({seen[shown] - 1})" if seen[shown] > 1 else ""
            opaque = callable(value) or _ADDRESS.search(repr(value))
            name = getattr(value, "__name__", "")
            unique = name and sum(getattr(other, "__name__", "") == name for other in values) == 1
            described.append((shown, (name if unique else f"#{position}") if opaque else shown))
        parameters.append(described)
    return parameters


def _is_cold(benchmark: Any) -> bool:
    """asv's idiom for a first call: one call a process, with no warm-up."""
    warmup, number, repeat = (getattr(benchmark, name, None) for name in ("warmup_time", "number", "repeat"))
    return (warmup, number, repeat[1] if isinstance(repeat, tuple) else repeat) == (0, 1, 1)


def _needs_fresh_process(benchmark: Any) -> bool:
    is_cold = _is_cold(benchmark) and not isinstance(benchmark, TimerawBenchmark)
    return (
        is_cold or isinstance(benchmark, PeakMemBenchmark) or bool(_setting(benchmark, "needs_fresh_process"))
    )


def _describe(benchmark: Any) -> Row:
    ours = type(instance) if (instance := _harnessed(benchmark)) else None
    owner = getattr(benchmark.func, "__self__", None)
    documented = benchmark.func.__doc__ or (owner and type(owner).__doc__) or ""
    higher = _setting(benchmark, "higher_is_better")
    row: Row = {
        "function": benchmark.name,
        "row": None,
        "unit": str(benchmark.unit),
        "type": str(benchmark.type),
        "version": benchmark.version,
        "param_names": benchmark.param_names,
        "description": fingerprint.description_of(ours) if ours else inspect.cleandoc(documented),
        "source": fingerprint.source_of(ours) if ours else benchmark.code,
        "study": study if isinstance(study := _setting(benchmark, "study"), str) else None,
        "better": None if higher is None else "higher" if higher else "lower",
        "fresh": _needs_fresh_process(benchmark),
        "harnessed": bool(ours),
        "exact": _is_of(instance, benchmark, "Counted", "track_count"),
        "versioned": bool(ours) or _setting(benchmark, "version") is not None,
        "cache_key": benchmark.setup_cache_key,
    }
    if benchmark.timeout or benchmark.setup_cache_timeout:
        row["timeout"] = max(benchmark.timeout or 60, benchmark.setup_cache_timeout or 0)
    if isinstance(benchmark, TimerawBenchmark):
        row["phases"] = ["import", "trace", "lower", "compile", "dispatch", "execute"]
    return row


def discover(root: str, file: str) -> list[Row]:
    module = import_module(root, file)
    rows = []
    for owner, attribute in _members(module):
        if not (benchmark := _benchmark(module, owner, attribute)):
            continue
        if math.prod(map(len, benchmark.params)) > MAX_COMBINATIONS:
            raise ValueError(
                f"{benchmark.name} has over {MAX_COMBINATIONS} parameter combinations; use fewer"
            )
        described = _describe(benchmark)
        for values in itertools.product(*_parameters(benchmark)):
            shown, match = [text for text, _ in values], [key for _, key in values]
            place = {"owner": owner, "attribute": attribute, "params": match}
            description = fingerprint.for_variant(described["description"], shown)
            rows.append(
                described | {"params": shown, "match": match, "row": place, "description": description}
            )
    return rows


@cache
def _first_state() -> runtime.Snapshot:
    runtime.settle_allocator()
    return runtime.Snapshot()


@cache
def _own_copy(folder: Path) -> Path:
    """Return this process's working folder, which starts as `setup_cache` left it."""
    folder.mkdir(exist_ok=True)
    return view.private_folder(folder)


class _TimedCalls(CallRunner):
    """Times calls with the benchmark's own `timer`."""

    timer: Any

    def _loop(self, calls: int, arguments: tuple[Any, ...]) -> tuple[float, Any]:
        run, timer, result = self._subject.run, self.timer, None
        started = timer()
        for _ in range(calls):
            result = run(*arguments)
        return timer() - started, result


class AsvRunner(Runner):
    _has_run = False
    """Whether this process has run a benchmark, which may have left its traces."""

    def __init__(self, address: Address, timeline: Timeline) -> None:
        place = address["row"]
        module = import_module(address["root"], address["file"])
        self._benchmark = benchmark = _benchmark(module, place["owner"], place["attribute"])
        keys = ([key for _, key in values] for values in _parameters(benchmark)) if benchmark else [[]]
        combinations = list(itertools.product(*keys))
        if tuple(place["params"]) not in combinations:
            raise Skipped("it does not exist on this side")
        benchmark.set_param_idx(combinations.index(tuple(place["params"])))
        shared = hashlib.sha256(str(benchmark.setup_cache_key).encode()).hexdigest()[:16]
        self._folder, self._users_folder = Path(os.environ["JAXPERF_SCRATCH"], shared), os.getcwd()
        self._instance = _harnessed(benchmark)
        if self._instance:
            self._instance._checks = address.get("checks", 0)
        self._timeline = timeline
        self._calls: _TimedCalls | None = None
        self._count: Turn | None = None
        self._set_up = False
        self.once = type(benchmark) is not TimeBenchmark or _needs_fresh_process(benchmark)

    def write_cache(self) -> None:
        self._folder.mkdir(exist_ok=True)
        os.chdir(self._folder)
        Path("cache.pickle").write_bytes(pickle.dumps(self._benchmark.do_setup_cache()))

    def _isolate(self) -> None:
        """Undo what earlier benchmarks did, back to just after the first module was imported."""
        state = _first_state()
        if AsvRunner._has_run:
            # A workload of ours fills every cache that it reads before it is measured.
            state.restore(keep_caches=bool(self._instance), imported_config=self._timeline.jax_config)
        AsvRunner._has_run = True
        if self._instance:
            gc.freeze()  # So that the next collection need not walk all that survived this one.

    def _setup(self) -> None:
        benchmark = self._benchmark
        os.chdir(_own_copy(self._folder))
        if benchmark.setup_cache_key:
            benchmark.set_cache(pickle.loads(Path("cache.pickle").read_bytes()))
        if tuple(benchmark._current_params) in benchmark._skip_tuples:
            raise Skipped("these parameters are marked as skipped")
        try:
            # asv's do_setup would swallow the reason for a skip.
            for setup in benchmark._setups:
                setup(*benchmark._build_params())
        except NotImplementedError as reason:
            raise Skipped("its setup raised NotImplementedError", str(reason)) from None
        self._set_up = True
        if isinstance(benchmark, TimeBenchmark):
            benchmark._load_vars()

    def _call_after_setup(self) -> Subject:
        def set_up_again() -> tuple[Any, ...]:
            self._benchmark.redo_setup()
            return tuple(self._benchmark._build_params())

        return Subject(self._benchmark.func, set_up_again)

    def load(self) -> None:
        benchmark = self._benchmark
        if not _needs_fresh_process(benchmark):
            self._isolate()
        self._setup()
        identity.verify_if_loaded()
        if type(benchmark) is TimeBenchmark and not _is_of(self._instance, benchmark, "Timed", "time_call"):
            # As under asv, `setup` runs again before each call.
            self._calls = _TimedCalls(
                self._call_after_setup(),
                self._timeline,
                once=self.once,
                calls_per_setup=1 if benchmark._setups else None,
                batch=benchmark.number or None,
            )
            self._calls.timer = benchmark.timer
            self._calls.load()
        elif any(_is_of(self._instance, benchmark, *untimed) for untimed in _UNTIMED):
            # The sides load at once, and a count does not mind a busy machine.
            self._count = self.sample(None)

    def sample(self, calls: int | None) -> Turn:
        benchmark = self._benchmark
        if self._count:
            return self._count
        if self._calls:
            return self._calls.sample(calls)
        if isinstance(benchmark, TimerawBenchmark):
            number = max(1, benchmark.number)
            return {"value": float(benchmark._get_timer(*benchmark._build_params()).timeit(number) / number)}
        if isinstance(benchmark, TimeBenchmark):
            turn: Turn = self._instance._sampler.turn(calls)
            return turn
        value = benchmark.do_run()
        if not self._instance:
            waiting.block_live_arrays()
        if isinstance(benchmark, PeakMemBenchmark):
            return {"value": memory.peak_without_libraries()}
        return {"value": float(statistics.median(value["samples"]) if isinstance(value, dict) else value)}

    def finish(self) -> Facts:
        facts = self._calls.finish() if self._calls else {}
        if facts.get("finite"):  # A method often leaves its result on its object.
            facts["finite"] = results.is_finite(getattr(self._benchmark.func, "__self__", None))
        try:
            if self._set_up:
                self._benchmark.do_teardown()
        finally:
            os.chdir(self._users_folder)
        return facts

    def subject(self) -> Subject:
        benchmark = self._benchmark
        if isinstance(benchmark, TimerawBenchmark):
            returned = benchmark.func(*benchmark._build_params())
            statement, setup = returned if isinstance(returned, tuple) else (returned, "")
            names: dict[str, Any] = {}
            exec(textwrap.dedent(setup), names)
            return Subject(lambda: exec(textwrap.dedent(statement), names))
        if self._instance:
            workload = self._instance.build(*benchmark._current_params)
            return Subject(workload.run, workload.fresh_args or (lambda: workload.args))
        self._setup()
        return self._call_after_setup()


def check_before_every_run() -> None:
    """For stock asv. After `setup`, because that may set flags that JAX reads as it starts."""
    measure = Benchmark.do_run

    def do_run(benchmark: Any) -> Any:
        forked.before_timing(once=type(benchmark) is not TimeBenchmark or _is_cold(benchmark))
        identity.verify()
        return measure(benchmark)

    Benchmark.do_run = do_run
