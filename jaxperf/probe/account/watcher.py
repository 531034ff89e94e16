"""Samples the stack while a program runs, and listens to what it asks of JAX. The listening is off the clock."""

import functools
import linecache
import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from types import FrameType
from typing import Any

from jaxperf.probe import forked, jax_internals, jax_options, jitted, own_code, runtime, stacks
from jaxperf.probe.account import costs
from jaxperf.probe.account.calls import LEAST_LISTED, LONG_COMPILATION_SECONDS, CallLedger, numbers_in
from jaxperf.probe.account.facts import Account
from jaxperf.probe.account.ledger import Ledger, SpotLedger
from jaxperf.probe.case import Subject
from jaxperf.probe.inspection.facts import CALLBACKS
from jaxperf.probe.inspection.jaxprs import add_program
from jaxperf.probe.inspection.loops import most_repeated
from jaxperf.probe.inspection.traits import Traits
from jaxperf.probe.timing import waiting
from jaxperf.probe.timing.repeating import repeats
from jaxperf.probe.timing.timeline import Timeline

_STEADY_SECONDS = 0.7
_FETCHES = (
    "__float__",
    "__int__",
    "__bool__",
    "__index__",
    "__array__",
    "__str__",
    "__format__",
    "item",
    "tolist",
)


def _off_the_clock(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def unclocked(watcher: "Accountant", *arguments: Any) -> Any:
        if not watcher.ledger or watcher.sampler.is_paused or threading.get_ident() != watcher.thread:
            return None
        paused_at = watcher.sampler.pause()
        try:
            return method(watcher, watcher.ledger, *arguments)
        finally:
            watcher.sampler.resume(paused_at)

    return unclocked


def _run_natively(function: Any, args: tuple[Any, ...], options: dict[str, Any], must_wait: bool) -> Any:
    """A sample that finds this frame on top has waited for compiled code."""
    result = function(*args, **options)
    if must_wait:
        sys.modules["jax"].block_until_ready(result)
    return result


class Accountant:
    def __init__(self, timeline: Timeline) -> None:
        self.ledger: Ledger | None = None
        self.sampler, self.thread = stacks.StackSampler(self._on_sample), threading.get_ident()
        self._timeline, self._variables = timeline, forked.early_variables()
        self._imports_jax_plainly = self._runs_ahead = self._is_over = False
        self._within: str | None = None
        """What the program is in the midst of: a jitted call, or a conversion."""
        self._jaxprs: dict[tuple[str, stacks.Path | None], Any] = {}
        """The latest program of each name: that of one spot, and that of any."""
        self._lowered, self._program_names = "", dict[str, str]()
        """The name of the latest program, and for each jitted function that of its own. JAX has its own names."""
        self._with_callbacks: set[str] = set()
        self._compiling: tuple[SpotLedger, str, float] | None = None
        timeline.on_jax_import.append(self._listen)

    # What JAX tells.

    @_off_the_clock
    def _on_compilation(self, ledger: Ledger, name: str, types: str) -> None:
        if (stack := stacks.read(sys._getframe())).stage != "import":
            spot = ledger.spots[stack.path]
            spot.compiled[name].append(types)
            self._compiling = spot, name, time.perf_counter()
            spot.compiled_within[name] = own_code.innermost_library(sys._getframe())

    def _after_compilation(self, executable: Any) -> None:
        if self._compiling:
            (spot, name, started), self._compiling = self._compiling, None
            spot.compiling[name] += time.perf_counter() - started

    def _on_lowering(self, name: str, jaxpr: Any) -> None:
        if not (self.sampler.is_paused or self._is_over):  # Otherwise the program is one of our own probes.
            path = stacks.read(sys._getframe()).path
            self._jaxprs[name, path] = self._jaxprs[name, None] = jaxpr
            self._lowered = name

    def _after_operation(self, function: Any, args: tuple[Any, ...], options: Any, result: Any) -> None:
        if not self._within:
            self._on_operation(getattr(function, "__name__", ""), args, result)

    @_off_the_clock
    def _on_operation(self, ledger: Ledger, name: str, args: tuple[Any, ...], result: Any) -> None:
        results = result if isinstance(result, list | tuple) else [result]
        ledger.take_operation(stacks.read(sys._getframe()), name, args, results)

    @_off_the_clock
    def _on_method(self, ledger: Ledger, name: str, array: Any, args: tuple[Any, ...]) -> None:
        stack = stacks.read(sys._getframe())
        if stack.in_jax and not stack.is_transformed and name != "device_get":
            return
        spot = ledger.spots[stack.path]
        if name == "__getitem__":
            spot.take_index(args[0])
        elif name == "__iter__":
            spot.iterated = max([spot.iterated, *array.shape[:1]])
        else:
            spot.fetches += 1

    @_off_the_clock
    def _on_conversion(self, ledger: Ledger, value: Any) -> bool:
        if (stack := stacks.read(sys._getframe())).stage:
            return False
        spot = ledger.spots[stack.path]
        spot.listed = max(spot.listed, numbers := numbers_in(value))
        spot.stacked = max(spot.stacked, len(value) if isinstance(value, list | tuple) and not numbers else 0)
        spot.take_arguments([value] * (numbers < LEAST_LISTED), stack.frames)
        return numbers >= LEAST_LISTED

    @_off_the_clock
    def _before_call(self, ledger: Ledger, function: jitted.Jitted, args: Any, options: Any) -> CallLedger:
        stack = stacks.read(sys._getframe())
        spot = ledger.spots[stack.path]
        if (key := (function.name, function.place)) not in spot.called:
            spot.called[key] = CallLedger(function)
        spot.ran[function.name] += 1
        spot.take_arguments(spot.called[key].before(args, options), stack.frames)
        return spot.called[key]

    @_off_the_clock
    def _after_call(self, ledger: Ledger, calls: CallLedger, *outcome: Any) -> None:
        calls.after(*outcome)

    def _call(self, function: jitted.Jitted, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        if self._within or not (calls := self._before_call(function, args, options)):
            return function.function(*args, **options)
        self._within, compiled, started = "call", self._timeline.compilations(), time.perf_counter()
        try:
            result = _run_natively(function.function, args, options, self._runs_ahead)
        finally:
            self._within = None
        has_compiled = self._timeline.compilations() > compiled
        if has_compiled and (function.name, None) not in self._jaxprs:
            self._program_names[function.name] = self._lowered
        self._after_call(calls, function, result, time.perf_counter() - started, has_compiled)
        return result

    def _noting(self, name: str, real: Any) -> Callable[..., Any]:
        def noted(array: Any, *args: Any, **options: Any) -> Any:
            self._on_method(name, array, args)
            return real(array, *args, **options)

        return functools.wraps(real)(noted)

    def _converting(self, real: Any) -> Callable[..., Any]:
        def converted(*args: Any, **options: Any) -> Any:
            if self._within or not args or not self._on_conversion(args[0]):
                return real(*args, **options)
            self._within = "converting"
            try:
                return real(*args, **options)
            finally:
                self._within = None

        return functools.wraps(real)(converted)

    def _listen(self) -> None:
        import jax

        self._imports_jax_plainly = forked.early_variables() == self._variables
        # Work that is dispatched and left running would be charged to whichever line came next.
        jax_options.wait_for_each_operation()
        is_on_cpu = os.environ.get("JAX_PLATFORMS") == "cpu"
        self._runs_ahead = not (is_on_cpu and "jax_cpu_enable_async_dispatch" in jax.config.values)
        jitted.listen(self._call)
        jax_internals.hear_operations(self._after_operation)
        fetches = dict.fromkeys(jax_internals.key_array_classes(), ()) | {
            jax_internals.array_class(): _FETCHES
        }
        for kind, its_fetches in fetches.items():
            for name in ("__getitem__", "__iter__", *its_fetches):
                if real := getattr(kind, name, None):
                    setattr(kind, name, self._noting(name, real))
        jax.device_get = self._noting("device_get", jax.device_get)
        joiners = ((jax.numpy, name) for name in ("array", "asarray", "stack", "concatenate", "vstack"))
        for owner, name in (*joiners, (jax, "device_put")):
            setattr(owner, name, self._converting(getattr(owner, name)))
        jax_internals.hear_compilations(self._on_compilation)
        jax_internals.hear_programs(self._on_lowering, self._after_compilation, self._with_callbacks.add)

    # What the clock tells.

    def _part(self, frame: FrameType, stack: stacks.Stack, seconds: float) -> str:
        if stack.stage:
            return stack.stage
        if self._within == "converting":
            return "converting"
        # A signal waits for native code to return, so it lands in the next Python that runs.
        is_in_jax = stack.in_jax or self._within
        if _follows_native_code(frame) or (is_in_jax and seconds > 3 * stacks.SAMPLE_SECONDS):
            return "native"
        return "dispatch" if is_in_jax else "host"

    def _on_sample(self, frame: FrameType, stack: stacks.Stack, seconds: float) -> None:
        part = self._part(frame, stack, seconds)
        if not (ledger := self.ledger) or part == "import":
            return
        if stack.frames or part != "host" or seconds > 3 * stacks.SAMPLE_SECONDS:
            is_ours = frame.f_code.co_filename in (__file__, jitted.__file__)
            ledger.spots[stack.path].seconds["dispatch" if is_ours and part == "host" else part] += seconds
            if stack.innermost:
                ledger.lines[stack.innermost] += seconds

    def _watch(self, subject: Subject, ledger: Ledger) -> None:
        arguments, run = subject.arguments(), own_code.as_if_from(subject.place, subject.run)
        with self.sampler.sampling():
            self.ledger = ledger
            try:
                waiting.block(run(*arguments))
            finally:
                self.ledger = None

    def _traits_at(self, path: stacks.Path, spot: SpotLedger) -> Traits:
        traits, compiled = Traits(), Counter({name: len(types) for name, types in spot.compiled.items()})
        # The first run of a program, and one under `grad`, may not be heard.
        ran = Counter({self._program_names.get(name, name): runs for name, runs in spot.ran.items()})
        for name, runs in (compiled | ran).items():
            callbacks = traits.callbacks
            if jaxpr := self._jaxprs.get((name, path)) or self._jaxprs.get((name, None)):
                add_program(traits, name, jaxpr, runs, path[-1] if path else None, name in compiled)
                if spot.compiling.get(name, 0.0) >= LONG_COMPILATION_SECONDS:
                    spot.unrolled[name] = most_repeated(jaxpr)
            # A library's own primitive may add a callback only as it is lowered.
            if callbacks == traits.callbacks and name in self._with_callbacks:
                traits.add(
                    "callback",
                    CALLBACKS,
                    runs,
                    traits.only_line_of("library") or (path[-1] if path else None),
                )
        return traits

    def _summed_up(
        self, ledger: Ledger, calls: int, is_cold: bool, importing: float, memory: float
    ) -> Account:
        self._is_over = True
        whole = sum(sum(spot.seconds.values()) for spot in ledger.spots.values())
        dispatch = costs.of_a_dispatch() if "jax" in sys.modules else 0.0
        cells = [file for file in linecache.cache if own_code.is_own(file) and not os.path.isfile(file)]
        return Account(
            calls=calls,
            is_cold=is_cold,
            importing=importing,
            memory=memory,
            spots=[
                spot.summed_up(path, whole, dispatch, self._traits_at(path, spot))
                for path, spot in ledger.spots.items()
            ],
            lines=[
                (*place, linecache.getline(*place).strip(), seconds)
                for place, seconds in ledger.lines.items()
            ],
            functions=ledger.functions(),
            cells={file: "".join(linecache.getlines(file)) for file in cells},
            has_a_cache=bool(jax_internals.cache_folder()),
            imports_jax_plainly=self._imports_jax_plainly,
        )

    def accounts(self, subject: Subject, is_once: bool) -> list[Account]:
        """Watch the first call, and unless there is only one, later ones."""
        self._watch(subject, first := Ledger())
        facts = self._timeline.split(0, time.perf_counter())["import"], runtime.peak_memory()
        if is_once:
            return [self._summed_up(first, 1, True, *facts)]
        started = time.perf_counter()
        self._watch(subject, later := Ledger())
        calls = 1
        # The second call may still compile, for its own results. A long one is worth its time only if it did not.
        if time.perf_counter() - started < _STEADY_SECONDS or any(
            spot.compiled for spot in later.spots.values()
        ):
            later, calls = Ledger(), 0
            for _ in repeats(_STEADY_SECONDS):
                self._watch(subject, later)
                calls += 1
        return [self._summed_up(first, 1, True, *facts), self._summed_up(later, calls, False, *facts)]


def _follows_native_code(frame: FrameType) -> bool:
    """The first Python after compiled code may be that of a library's class, which rebuilds the result."""
    code, caller = frame.f_code, frame.f_back
    if code in (_run_natively.__code__, Accountant._after_operation.__code__, waiting.block.__code__):
        return True
    return bool(caller and caller.f_code is _run_natively.__code__ and frame.f_lineno == code.co_firstlineno)
