"""Finds and samples ASV benchmarks. All our reliance on asv_runner's internals is here."""

import hashlib
import importlib
import importlib.machinery
import importlib.util
import inspect
import itertools
import math
import os
import pickle
import statistics
import sys
import textwrap
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from asv_runner.benchmarks._base import Benchmark, _get_first_attr
from asv_runner.benchmarks.mark import SkipNotImplemented
from asv_runner.benchmarks.peakmem import PeakMemBenchmark
from asv_runner.benchmarks.time import TimeBenchmark
from asv_runner.benchmarks.timeraw import TimerawBenchmark
from asv_runner.discovery import _get_benchmark

from jaxperf.probe import fingerprint, identity, runtime
from jaxperf.probe.case import Case, Skipped, Subject
from jaxperf.probe.timing import Sampler, garbage_collector_off

MAX_COMBINATIONS = 1000
SKIPS = (Skipped, SkipNotImplemented)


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


def _describe(benchmark: Any) -> dict[str, Any]:
    ours = type(instance) if (instance := _harnessed(benchmark)) else None
    owner = getattr(benchmark.func, "__self__", None)
    documented = benchmark.func.__doc__ or (owner and type(owner).__doc__) or ""
    return {
        "function": benchmark.name,
        "unit": str(benchmark.unit),
        "type": str(benchmark.type),
        "version": benchmark.version,
        "param_names": benchmark.param_names,
        "description": fingerprint.description_of(ours) if ours else inspect.cleandoc(documented),
        "source": fingerprint.source_of(ours) if ours else benchmark.code,
        "study": study if isinstance(study := _setting(benchmark, "study"), str) else None,
    }


def _is_cold(benchmark: Any) -> bool:
    """asv's idiom for a first call: one call a process, with no warm-up."""
    return [getattr(benchmark, name, None) for name in ("warmup_time", "number", "repeat")] == [0, 1, 1]


def discover(root: str, file: str) -> list[dict[str, Any]]:
    module = import_module(root, file)
    found = []
    for owner, attribute in _members(module):
        if not (benchmark := _benchmark(module, owner, attribute)):
            continue
        if math.prod(map(len, benchmark.params)) > MAX_COMBINATIONS:
            raise ValueError(
                f"{benchmark.name} has over {MAX_COMBINATIONS} parameter combinations; use fewer"
            )
        raw = isinstance(benchmark, TimerawBenchmark)
        fresh = isinstance(benchmark, PeakMemBenchmark) or (_is_cold(benchmark) and not raw)
        fresh = fresh or _setting(benchmark, "needs_fresh_process", False)
        described = _describe(benchmark)
        for params in itertools.product(*benchmark.params):
            found.append(
                {
                    "info": described | {"params": params},
                    "address": {"owner": owner, "attribute": attribute, "params": params},
                    "fresh": bool(fresh),
                    "once": bool(fresh) or raw or not isinstance(benchmark, TimeBenchmark),
                    "timeout": benchmark.timeout,
                    "cache_key": benchmark.setup_cache_key,
                    "cache_timeout": benchmark.setup_cache_timeout,
                }
            )
    return found


class AsvCase(Case):
    def __init__(self, address: dict[str, Any], scratch: Path) -> None:
        module = import_module(address["root"], address["file"])
        self._benchmark = _benchmark(module, address["owner"], address["attribute"])
        combinations = list(itertools.product(*self._benchmark.params)) if self._benchmark else []
        if tuple(address["params"]) not in combinations:
            raise Skipped("it does not exist on this side")
        self._benchmark.set_param_idx(combinations.index(tuple(address["params"])))
        self._folder = (
            scratch / hashlib.sha256(str(self._benchmark.setup_cache_key).encode()).hexdigest()[:16]
        )
        if instance := _harnessed(self._benchmark):
            self.always_warm = True
            instance._checked = address.get("checked", False)
        self._sampler = Sampler()
        self._set_up = False
        self._left_work: list[bool] = []

    def _enter_folder(self) -> None:
        self._folder.mkdir(exist_ok=True)
        os.chdir(self._folder)

    def write_cache(self) -> None:
        self._enter_folder()
        Path("cache.pickle").write_bytes(pickle.dumps(self._benchmark.do_setup_cache()))

    def _setup(self) -> None:
        benchmark = self._benchmark
        self._enter_folder()
        if benchmark.setup_cache_key:
            benchmark.set_cache(pickle.loads(Path("cache.pickle").read_bytes()))
        if tuple(benchmark._current_params) in benchmark._skip_tuples:
            raise Skipped("these parameters are marked as skipped")
        try:
            # asv's do_setup would swallow the reason for a skip.
            for setup in benchmark._setups:
                setup(*benchmark._build_params())
        except NotImplementedError as reason:
            raise Skipped(str(reason) or "its setup raised NotImplementedError") from None
        self._set_up = True
        if isinstance(benchmark, TimeBenchmark):
            benchmark._load_vars()

    def load(self) -> None:
        self._setup()
        identity.verify()
        benchmark = self._benchmark
        if type(benchmark) is TimeBenchmark and not _is_cold(benchmark) and not _harnessed(benchmark):
            self._time_calls(1)
            runtime.drain()

    def _time_calls(self, number: int) -> float:
        """As under asv, `setup` runs again before each call."""
        benchmark = self._benchmark
        call, params, timer = benchmark.func, benchmark._build_params(), benchmark.timer
        total = 0.0
        for calls in [1] * number if benchmark._setups else [number]:
            benchmark.redo_setup()
            started = timer()
            for _ in range(calls):
                call(*params)
            total += timer() - started
        return total

    def _time(self) -> float:
        benchmark = self._benchmark
        started = time.perf_counter()
        with garbage_collector_off():
            number: int = benchmark.number
            seconds = self._time_calls(number) / number if number else self._sampler.sample(self._time_calls)
        returned = time.perf_counter()
        if not _harnessed(benchmark):
            runtime.drain()
            self._left_work.append(time.perf_counter() - returned > max(0.002, returned - started))
        return seconds

    def sample(self) -> float:
        benchmark = self._benchmark
        if isinstance(benchmark, TimerawBenchmark):
            number = max(1, benchmark.number)
            return float(benchmark._get_timer(*benchmark._build_params()).timeit(number) / number)
        if isinstance(benchmark, TimeBenchmark):
            return self._time()
        value = benchmark.do_run()
        if not _harnessed(benchmark):
            runtime.block(sys.modules["jax"].live_arrays())
        if isinstance(benchmark, PeakMemBenchmark):
            return runtime.peak_memory()
        return float(statistics.median(value["samples"]) if isinstance(value, dict) else value)

    def finish(self) -> dict[str, Any]:
        if self._set_up:
            self._benchmark.do_teardown()
        if len(self._left_work) > 1 and all(self._left_work):
            return {
                "notes": ["it returns before JAX is done, so it times dispatch only; use block_until_ready"]
            }
        return {}

    def subject(self) -> Subject:
        benchmark = self._benchmark
        if isinstance(benchmark, TimerawBenchmark):
            returned = benchmark.func(*benchmark._build_params())
            statement, setup = returned if isinstance(returned, tuple) else (returned, "")
            names: dict[str, Any] = {}
            exec(textwrap.dedent(setup), names)
            return Subject(lambda: exec(textwrap.dedent(statement), names), tuple)
        if instance := _harnessed(benchmark):
            workload = instance.build(*benchmark._current_params)
            return Subject(workload.run, workload.fresh_args or (lambda: workload.args))
        self._setup()

        def set_up_again() -> tuple[()]:
            benchmark.redo_setup()
            return ()

        return Subject(lambda: benchmark.func(*benchmark._build_params()), set_up_again)


def verify_before_every_run() -> None:
    """For stock asv. After `setup`, because that may set flags that JAX reads as it starts."""
    measure = Benchmark.do_run

    def do_run(benchmark: Any) -> Any:
        identity.verify()
        return measure(benchmark)

    Benchmark.do_run = do_run
