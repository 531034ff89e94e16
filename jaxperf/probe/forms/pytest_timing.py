"""Times a pytest test: the call that it gives to pytest-benchmark's fixture, or else the whole of it."""

import time
import unittest
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from jaxperf.probe import jax_internals
from jaxperf.probe.case import Runner, Stage, Subject
from jaxperf.probe.protocol import Facts, Turn
from jaxperf.probe.timing.sampler import CallRunner


def take_over_fixture(stage: Stage) -> None:
    """Replace the two timing loops of the real fixture. All else about it stays the plugin's own."""
    from pytest_benchmark.fixture import BenchmarkFixture

    def measure(fixture: Any, subject: Subject, once: bool = False, per_setup: int | None = None) -> Any:
        runner = CallRunner(subject, stage.timeline, once=once, calls_per_setup=per_setup)
        stage.offer(runner)
        result = runner.outcome()
        fixture._make_stats(1).update(runner.seconds or time.get_clock_info("perf_counter").resolution)
        return result

    def steady(fixture: Any, target: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        call = (lambda *given: target(*given, **kwargs)) if kwargs else target
        return measure(fixture, Subject(call, lambda: args))

    def pedantic(
        fixture: Any,
        target: Callable[..., Any],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        setup: Callable[[], Any] | None = None,
        teardown: Callable[..., Any] | None = None,
        rounds: int = 1,
        warmup_rounds: int = 0,
        iterations: int = 1,
    ) -> Any:
        used: list[tuple[Sequence[Any], Mapping[str, Any]]] = []

        def end_round() -> None:
            for last_args, last_kwargs in used if teardown else ():
                teardown and teardown(*last_args, **last_kwargs)

        def start_round() -> tuple[Any, ...]:
            end_round()
            used[:] = [(setup and setup()) or (args, kwargs or {})]
            return used[0]

        result = measure(
            fixture,
            Subject(lambda given, named: target(*given, **named), start_round),
            once=rounds * iterations == 1 and not warmup_rounds,
            per_setup=iterations if setup or teardown else None,
        )
        end_round()
        return result

    BenchmarkFixture._raw, BenchmarkFixture._raw_pedantic = steady, pedantic


class _FirstCall(CallRunner):
    def load(self) -> None:
        jax_internals.clear_caches()  # What it compiles must not depend on which tests ran before.
        super().load()


class _LaterCalls(Runner):
    """Times a test's call again and again, or only once if it cannot be repeated with the same fixtures."""

    def __init__(self, subject: Subject, stage: Stage) -> None:
        self._first = CallRunner(subject, stage.timeline, once=True)
        self._steady = CallRunner(subject, stage.timeline)

    def load(self) -> None:
        self._first.load()
        self._first.sample(None)
        try:
            self._steady.load()
        except KeyboardInterrupt:
            raise
        except BaseException:  # pytest's own failures are no Exceptions.
            self.once = True

    def sample(self, calls: int | None) -> Turn:
        return {"value": self._first.seconds} if self.once else self._steady.sample(calls)

    def finish(self) -> Facts:
        if self.once:
            return {"notes": ["it fails when called twice, so only its first call is timed"]}
        return self._steady.finish()

    def subject(self) -> Subject:
        return self._steady.subject()


def time_whole(item: Any, stage: Stage, first_call: bool) -> None:
    """Make the test offer its own body to the stage when pytest runs it."""

    def offer(body: Callable[[], Any]) -> None:
        subject = Subject(body)
        stage.offer(
            _FirstCall(subject, stage.timeline, once=True) if first_call else _LaterCalls(subject, stage)
        )

    real = type(item).runtest.__get__(item)
    if not isinstance(getattr(item, "cls", None), type) or not issubclass(item.cls, unittest.TestCase):
        item.runtest = lambda: offer(real)
        return

    # A TestCase's `runtest` includes setUp, and stores a failure in place of raising it. So only its method is timed.
    def run_case() -> None:
        case = item.instance
        call_method = case._callTestMethod
        case._callTestMethod = lambda method: offer(lambda: call_method(method))
        try:
            real()
        finally:
            with suppress(AttributeError):
                del case._callTestMethod

    item.runtest = run_case
