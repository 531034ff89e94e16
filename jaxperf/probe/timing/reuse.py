"""Lets the user's code load the programs that an earlier process of the same side compiled.

Set-up may load any such program. A call that is timed once may load only those that both sides compile alike, and
`clock` then counts their earlier compile time in place of the loading. Repeated calls never load one.

Loading can go wrong: jaxlib 0.5.1 loads programs whose loops do nothing. So a loaded program must repeat the first run
of the compiled one exactly. If it does not, `is_spoiled` is set and the pair is measured again without it.
"""

import sys
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from jaxperf.probe import jax_internals
from jaxperf.probe.protocol import Reusable
from jaxperf.probe.timing import stored_programs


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
        self.compiling = 0.0
        """The seconds to add to the time that JAX has reported for compilation."""
        self.checking = 0.0
        """The seconds that our checks have taken."""
        self.paused = 0.0
        """The seconds for which a sample stood still, while the other side ran."""
        self._reusable = Reusable(in_set_up={}, in_timing={})
        self._allowed: Mapping[str, float] | None = None
        """The programs that may be loaded now, with their compile times. With None, none is stored either."""
        self._stored: dict[str, stored_programs.StoredProgram] = {}
        self._missed: dict[str, float] = {}
        self._before_first_run: dict[int, tuple[Any, Callable[[str], None]]] = {}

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

    def _note(self, name: str, event: stored_programs.Event, seconds: float = 0.0, run: str = "") -> None:
        assert self.folder
        stored_programs.add(self.folder, name, event, seconds, run)

    def _check(self, name: str, run: str) -> None:
        is_right = run in self._stored[name].first_runs
        self._stored[name].is_confirmed = is_right
        self.is_spoiled |= not is_right
        self._note(name, "confirmed" if is_right else "refuted")

    def load(self, key: str, read: Callable[[], Any]) -> Any:
        """Return JAX's entry for this key, or None if the program is to be compiled."""
        name = f"{key} {_build_of_jaxlib()}"
        if self._allowed and name in self._allowed and name in self._stored:
            entry = self.uncounted(read)
            if (executable := entry[0]) is not None:
                self.loads, self.compiling = self.loads + 1, self.compiling + self._allowed[name]
                if not self._stored[name].is_confirmed:
                    self._before_first_run[id(executable)] = executable, lambda run: self._check(name, run)
                return entry
        self._missed[key] = self._now()
        return None

    def store(self, key: str, executable: Any, write: Callable[[], object]) -> None:
        """A program is listed only once it has run, because a loaded copy could not be checked otherwise."""
        name, began = f"{key} {_build_of_jaxlib()}", self._missed.pop(key, None)
        if began is None or self._allowed is None or name in self._stored:
            return
        seconds = self._now() - began
        self.uncounted(write)
        self._before_first_run[id(executable)] = (
            executable,
            lambda run: self._note(name, "compiled", seconds, run),
        )

    def _hash_of(self, values: Any) -> int:
        import numpy as np

        arrays = list(map(jax_internals.numbers_of, values))
        with suppress(RuntimeError):  # It is for the program to meet this error, if it ever does.
            sys.modules["jax"].block_until_ready(arrays)
        started, value = self._now(), 0
        for array in arrays:
            for part in [shard.data for shard in getattr(array, "addressable_shards", ())] or [array]:
                with suppress(TypeError, ValueError, RuntimeError):  # A token holds no numbers.
                    value = zlib.crc32(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data, value)
        self.checking += self._now() - started
        return value

    def run(self, executable: Any, arguments: Any, call: Callable[[], Any]) -> Any:
        """Make a call of a compiled program. JAX makes at least the first one through Python."""
        if not (waiting := self._before_first_run.pop(id(executable), None)):
            return call()
        given = self._hash_of(arguments)  # The call may donate them.
        results = call()
        waiting[1](f"{given} {self._hash_of(results)}")
        return results


programs = Reuse()
