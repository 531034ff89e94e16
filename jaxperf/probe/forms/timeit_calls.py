"""A script that uses `timeit`. Each call of timeit, repeat or autorange is a row of time per call."""

import ast
import sys
import textwrap
import time
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

from jaxperf.probe import edits, programs
from jaxperf.probe.forms import syntax
from jaxperf.probe.forms.form import Claim, Source
from jaxperf.probe.forms.program import Program, ProgramForm
from jaxperf.probe.protocol import Address
from jaxperf.probe.timing.statements import Sites, statement_runner

_RealTimer = timeit.Timer
_DEFAULT_NUMBER = 1_000_000


class _SteadyTimer(_RealTimer):
    """For the rows of the whole script, whose time says nothing while a loop adapts to fill 0.2 s."""

    def __init__(
        self, stmt: Any = "pass", setup: Any = "pass", timer: Any = None, globals: Any = None
    ) -> None:
        is_usual = timer is None or getattr(timer, "__name__", "") == "perf_counter"
        super().__init__(stmt, setup, time.perf_counter if is_usual else timer, globals)  # It may be sped up.

    def autorange(self, callback: Any = None, **_: Any) -> tuple[int, float]:
        return 1, self.timeit(1)


def _place(script: str) -> str | None:
    """The script's lines that led to this call, or None if a library made the call for its own ends."""
    frame: Any = sys._getframe()
    while frame.f_code.co_filename in (__file__, timeit.__file__):
        frame = frame.f_back
    if "site-packages" in frame.f_code.co_filename and frame.f_code.co_filename != script:
        return None
    lines = []
    while frame:
        if frame.f_code.co_filename == script:
            lines.append(edits.line_number(script, frame.f_lineno))
        frame = frame.f_back
    return " from ".join(f"line {line}" for line in dict.fromkeys(lines)) or "another thread"


def _timer_class(sites: Sites, script: str) -> type:
    class Timer(_RealTimer):
        def __init__(
            self,
            stmt: Any = "pass",
            setup: Any = "pass",
            timer: Any = timeit.default_timer,
            globals: Any = None,
        ) -> None:
            super().__init__(stmt, setup, timer, globals)
            self._given = (stmt, setup)
            self._variables = vars(timeit) if globals is None else globals

        def _per_call(self, place: str, number: int | None, repeat: int) -> float:
            variables = self._variables

            def code(given: str | Callable[[], Any]) -> ast.Module:
                if isinstance(given, str):
                    return syntax.parse(textwrap.dedent(given))
                variables[name := f"_jaxperf_{id(given)}"] = given
                return syntax.parse(f"{name}()")

            statement, setup = map(code, self._given)
            number = None if number == _DEFAULT_NUMBER else number
            runner = statement_runner(
                statement, setup, variables, sites.timeline, number=number, repeat=repeat
            )
            sites.reach("timeit", place, runner, "One call of a statement that the script gives to timeit.")
            return runner.seconds

        def timeit(self, number: int = _DEFAULT_NUMBER) -> float:
            place = _place(script)
            return self._per_call(place, number, 1) * number if place else super().timeit(number)

        def repeat(self, repeat: int = 5, number: int = _DEFAULT_NUMBER) -> list[float]:
            place = _place(script)
            return (
                [self._per_call(place, number, repeat) * number] * repeat
                if place
                else super().repeat(repeat, number)
            )

        def autorange(self, callback: Any = None, **options: Any) -> tuple[int, float]:
            if not (place := _place(script)):
                return super().autorange(callback, **options)
            # The same count on every side, as the script may pass it on. Not 1, which would mean a first call.
            return 10, self._per_call(place, None, 1) * 10

    return Timer


def _run(address: Address, timer: type) -> dict[str, Any]:
    # timeit's functions make their timer from this name, so they follow.
    setattr(timeit, "Timer", timer)  # noqa: B010
    try:
        return programs.run_as_main(address)
    finally:
        setattr(timeit, "Timer", _RealTimer)  # noqa: B010


class TimeitCalls(ProgramForm):
    title = "a script that uses timeit"
    looks_for = "calls of timeit"
    takes_arguments = True

    def claim(self, source: Source) -> Claim:
        if "timeit" not in syntax.imported_packages(source.tree):
            return Claim.NO
        aliases = (node for node in ast.walk(source.tree) if isinstance(node, ast.alias))
        timing = {"timeit", "repeat", "autorange"}
        timing |= {alias.asname or alias.name for alias in aliases if alias.name in timing}
        return Claim.LIKELY if syntax.called_names(ast.walk(source.tree)) & timing else Claim.NO

    def program(self, address: Address, sites: Sites) -> Program:
        return partial(_run, address, _timer_class(sites, str(programs.path_of(address))))

    def whole_program(self, address: Address, sites: Sites) -> Program:
        return partial(_run, address, _SteadyTimer)

    def times_itself(self, address: Address) -> bool:
        return True


FORM = TimeitCalls()
