"""A plain script or module. It runs once in each process, unchanged, and its time is split into parts."""

import atexit
import re
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any

from jaxperf.probe import programs, runtime
from jaxperf.probe.case import Runner, Stage, Subject
from jaxperf.probe.forms.form import Claim, Form, Source, stem_of
from jaxperf.probe.protocol import Address, Facts, Row, Summary, Turn
from jaxperf.probe.timing import results, waiting

_LEAST_SECONDS = 0.01
_PARTS = {
    "remaining": ("The script's time less import and compilation.", ["dispatch", "execute"]),
    "import": ("The time that the script spends importing.", ["import"]),
    "compilation": (
        "The time that JAX spends tracing, lowering and compiling for the script.",
        ["trace", "lower", "compile"],
    ),
}
_NOT_A_NUMBER = re.compile(r"(?<![\w./-])-?(nan|inf)(?![\w/])")


def whole_rows(address: Address) -> list[Row]:
    """The rows of a program that runs from start to end. Other forms use them too."""
    stem = stem_of(address)
    rows: list[Row] = [
        {
            "function": f"{stem}.{part}",
            "row": part,
            "description": text,
            "phases": phases,
            "floor": _LEAST_SECONDS,
        }
        for part, (text, phases) in _PARTS.items()
    ]
    memory: Row = {
        "function": f"{stem}.peak_memory",
        "row": "peak_memory",
        "unit": "bytes",
        "type": "peakmemory",
    }
    total: Row = {
        "function": f"{stem}.total",
        "row": "total",
        "description": "The script's whole run, from its first line to its exit.",
        "phases": [phase for _, phases in _PARTS.values() for phase in phases],
        "floor": _LEAST_SECONDS,
    }
    return [*rows, total, memory | {"description": "The peak resident memory of the script's process."}]


class _WatchedOutput:
    """Standard output, which notices when the script prints inf or nan."""

    def __init__(self) -> None:
        self._stream = sys.stdout
        self.finite = True

    def write(self, text: str) -> int:
        self.finite = self.finite and not _NOT_A_NUMBER.search(text)
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _wait_for_the_rest() -> None:
    """Wait for the script's threads and child processes, as Python would before it exits."""
    waiting.wait_for_threads()
    if multiprocessing := sys.modules.get("multiprocessing"):
        for child in multiprocessing.active_children():
            # A pool's processes idle until it is shut down, and its jobs were waited for above.
            if not child.daemon and "_process_worker" not in repr(getattr(child, "_target", None)):
                child.join()
    waiting.block_live_arrays()


@dataclass(frozen=True)
class _Outcome:
    values: dict[str, float]
    finite: bool
    results: Summary


class WholeRunner(Runner):
    once = True
    _outcome: _Outcome | None = None
    """The rows of one program share its single run."""

    def __init__(self, stage: Stage, program: Callable[[], dict[str, Any]]) -> None:
        """`program` runs the script, and returns its global variables."""
        self._part, self._timeline, self._program = stage.address["row"], stage.timeline, program

    def _run(self) -> dict[str, Any]:
        variables = self._program()
        _wait_for_the_rest()
        return variables

    def _measure(self) -> _Outcome:
        output: Any = _WatchedOutput()
        started = time.perf_counter()
        with redirect_stdout(output):
            variables = self._run()
        ended = time.perf_counter()
        seconds, peak = self._timeline.split(started, ended), runtime.peak_memory()
        # The first wait compiles a program, which is ours. If work outlasts that, all the time was the work's.
        if waiting.wait_for_devices() > 0.002:
            seconds["rest"] += time.perf_counter() - ended
            peak = runtime.peak_memory()
        own = {
            name: value
            for name, value in variables.items()
            if not name.startswith("_") and not callable(value)
        }
        finite = output.finite and all(map(results.is_finite, own.values()))
        left = results.summarise_variables(own)
        exiting = time.perf_counter()
        atexit._run_exitfuncs()
        values = {
            "remaining": seconds["rest"] + time.perf_counter() - exiting,
            "import": seconds["import"],
            "compilation": seconds["trace"] + seconds["lower"] + seconds["compile"],
        }
        return _Outcome(values | {"total": sum(values.values()), "peak_memory": peak}, finite, left)

    def sample(self, calls: int | None) -> Turn:
        outcome = WholeRunner._outcome = WholeRunner._outcome or self._measure()
        turn: Turn = {"value": outcome.values[self._part]}
        return turn | {"whole": outcome.values["total"]} if self._part in _PARTS else turn

    def finish(self) -> Facts:
        outcome = self._outcome
        return {"finite": outcome.finite, "values": outcome.results, "shows_output": True} if outcome else {}

    def subject(self) -> Subject:
        return Subject(lambda: self._run() and None)


class Script(Form):
    title = "a plain script"
    takes_arguments = True

    def claim(self, source: Source) -> Claim:
        return Claim.LIKELY

    def claim_in_folder(self, source: Source) -> Claim:
        return Claim.NO

    def rows(self, address: Address, source: Source | None) -> list[Row]:
        return whole_rows(address)

    def play(self, stage: Stage) -> None:
        address = stage.address
        stage.offer(WholeRunner(stage, lambda: programs.run_as_main(address)))


FORM = Script()
