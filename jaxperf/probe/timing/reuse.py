"""Lets the user's code load the programs that an earlier process of the same side compiled.

Set-up may load any such program. A call that is timed once may load only those that both sides compile alike, and
`clock` then counts their earlier compile time in place of the loading. Repeated calls never load one.

Loading can go wrong: jaxlib 0.5.1 loads programs whose loops do nothing. So a loaded program must repeat the first run
of the compiled one exactly. If it does not, `is_spoiled` is set and the pair is measured again without it.
"""

import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from jaxperf.probe.protocol import Reusable
from jaxperf.probe.timing import run_records, stored_programs

Call = Callable[..., Any]
Around = Callable[[], AbstractContextManager[object]]


@cache
def _build_of_jaxlib() -> int:
    """Two builds of jaxlib can have one version, which is all that JAX's own key says of them."""
    return sum(path.stat().st_size for path in Path(sys.modules["jaxlib"].__path__[0]).glob("*.so"))


class Reuse:
    def __init__(self) -> None:
        self.folder: Path | None = None
        """Where this side's programs are stored. None in a process that is to compile everything."""
        self.is_spoiled = False
        self.loads = 0
        """How many of the programs that a timed call may load were loaded."""
        self.compiling = 0.0
        """The seconds to add to the time that JAX has reported for compilation."""
        self.checking = 0.0
        """The seconds that our checks have taken."""
        self.paused = 0.0
        """The seconds for which a sample stood still, while the other side ran."""
        self.keeps_the_machine = False
        """While this is set, the other side must stand still whenever this one runs."""
        self._reusable = Reusable(in_set_up={}, in_timing={})
        self._allowed: Mapping[str, float] | None = None
        """The programs that may be loaded now, with their compile times. With None, none is stored either."""
        self._stored: dict[str, stored_programs.StoredProgram] = {}
        self._missed: dict[str, float] = {}
        self._first_runs: dict[int, tuple[Any, Callable[[Any, Call], Any]]] = {}
        """Each executable that has yet to run, and what is to make its first call."""
        self._announce: Callable[[], None] = lambda: None
        self._announces_runs = False
        self._around_the_compiler: Around = nullcontext

    def begin(self, folder: Path, reusable: Reusable) -> None:
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            self._stored, self.folder = stored_programs.read(folder), folder
        self._reusable, self._allowed = reusable, reusable["in_set_up"]

    @property
    def correction(self) -> float:
        return self.compiling - self.checking - self.paused

    def _now(self) -> float:
        return time.perf_counter() - self.paused

    def clock(self) -> float:
        """The time as it would have passed if every program had been compiled, and none stored or checked."""
        return time.perf_counter() + self.correction

    @contextmanager
    def _allowing(self, allowed: Mapping[str, float] | None) -> Iterator[None]:
        before, self._allowed = self._allowed, allowed
        try:
            yield
        finally:
            self._allowed = before

    @contextmanager
    def in_a_turn(self) -> Iterator[None]:
        with self._allowing(None):
            yield

    @contextmanager
    def timed_by_our_clock(self) -> Iterator[None]:
        """Within a turn, let this block load the programs that both sides compile alike."""
        with self._allowing(self._reusable["in_timing"] if self._allowed is None else self._allowed):
            yield

    def uncounted(self, action: Callable[[], Any]) -> Any:
        """Do something that JAX counts as compilation, and that a process without a cache would not do."""
        started = self._now()
        try:
            return action()
        finally:
            self.compiling -= self._now() - started

    @contextmanager
    def checking_results(self) -> Iterator[None]:
        started, before = self._now(), self.checking
        try:
            yield
        finally:
            self.checking = before + self._now() - started

    @contextmanager
    def announcing_heavy_work(
        self, announce: Callable[[], None], around_the_compiler: Around
    ) -> Iterator[None]:
        self._announce, self._around_the_compiler = announce, around_the_compiler
        try:
            yield
        finally:
            self._announce, self._around_the_compiler = lambda: None, nullcontext

    @contextmanager
    def running_alone(self) -> Iterator[None]:
        """Programs that start to run within this block may use every core, as compiling does."""
        self._announce()
        self._announces_runs = True
        try:
            yield
        finally:
            self._announces_runs = False

    def keep_the_machine(self, keeps: bool) -> None:
        self.keeps_the_machine = keeps
        if keeps:
            self._announce()

    def load(self, key: str, read: Callable[[], Any]) -> Any:
        """Return JAX's entry for this key, or None if the program is to be compiled."""
        name = f"{key} {_build_of_jaxlib()}"
        if self._allowed and name in self._allowed and name in self._stored:
            entry = self.uncounted(read)
            if (executable := entry[0]) is not None:
                self.loads += name in self._reusable["in_timing"]
                self.compiling += self._allowed[name]
                if not self._stored[name].is_confirmed:
                    self._first_runs[id(executable)] = executable, partial(self._run_loaded, name)
                return entry
        self._missed[key] = self._now()
        return None

    def build(self, compiler: Callable[[], Any]) -> Any:
        self._announce()
        with self._around_the_compiler():
            return compiler()

    def store(self, key: str, executable: Any, write: Callable[[], object]) -> None:
        """A program is listed only once it has run, because a loaded copy could not be checked otherwise."""
        name, began = f"{key} {_build_of_jaxlib()}", self._missed.pop(key, None)
        if began is None or self._allowed is None or name in self._stored:
            return
        seconds = self._now() - began
        self.uncounted(write)
        self._first_runs[id(executable)] = executable, partial(self._run_compiled, name, seconds)

    def _hash_of(self, values: Any) -> str:
        run_records.wait_for(values)
        with self.checking_results():
            return run_records.hash_of(values)

    def _run_compiled(self, name: str, seconds: float, arguments: Any, call: Call) -> Any:
        assert self.folder
        given = self._hash_of(arguments)  # The call may donate them.
        with self.checking_results():
            run_records.save(self.folder, f"{name} {given}", arguments)
        results = call(*arguments)
        stored_programs.add(self.folder, name, "compiled", seconds, f"{given} {self._hash_of(results)}")
        return results

    def _repeats_a_saved_run(self, name: str, runs: Mapping[str, str], call: Call) -> bool:
        """A script that draws its data at random never gives a program the same arguments again."""
        assert self.folder
        # Whatever goes wrong with our copy of the arguments is no error of the program's.
        with self.checking_results(), suppress(Exception):
            given = min(runs)
            return self._hash_of(call(*run_records.saved(self.folder, f"{name} {given}"))) == runs[given]
        return False

    def _run_loaded(self, name: str, arguments: Any, call: Call) -> Any:
        assert self.folder
        program = self._stored[name]
        runs = dict(run.split() for run in program.first_runs)
        if (given := self._hash_of(arguments)) in runs:
            results = call(*arguments)
            program.is_confirmed = f"{given} {self._hash_of(results)}" in program.first_runs
        else:
            program.is_confirmed = self._repeats_a_saved_run(name, runs, call)
            results = call(*arguments)
        self.is_spoiled |= not program.is_confirmed
        stored_programs.add(self.folder, name, "confirmed" if program.is_confirmed else "refuted")
        return results

    def run(self, executable: Any, arguments: Any, call: Call) -> Any:
        """Make a call of a compiled program. JAX makes at least the first one through Python."""
        if self._announces_runs:
            self._announce()
        if first := self._first_runs.pop(id(executable), None):
            return first[1](arguments, call)
        return call(*arguments)


programs = Reuse()
