"""The rehearsal of a whole program: which loop is its main one, and which jitted functions take its time."""

import linecache
import math
import re
import threading
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import accumulate
from statistics import median_high
from typing import Any, NamedTuple

from jaxperf.probe import failures, jitted
from jaxperf.probe.outline import marks
from jaxperf.probe.outline.pausing import Pausable
from jaxperf.probe.protocol import Address, FunctionSeen, LoopSeen, Outline, Reply
from jaxperf.probe.timing import waiting
from jaxperf.probe.timing.timeline import Timeline

# One pass to compile, and two to time.
LEAST_PASSES = 3
# A loop that goes round fewer times in each pass of the loop around it, as over layers, is a part of that pass.
_LEAST_PASSES_WITHIN = 10
# A verdict takes a dozen runs of a program, so a longer loop is stopped. One that gives JAX no work may be
# preparing the data for another, and gets longer.
_LONGEST_SECONDS, _LONGEST_SECONDS_WITHOUT_JAX = 20.0, 120.0
# Before it is stopped, a loop is seen for as long as a watch would see it.
_PASSES_TO_SEE, _LEAST_SECONDS_TO_SEE, _MOST_SECONDS_TO_SEE = 1000, 1.0, 5.0
_SECONDS_BETWEEN_LOOKS = 0.1


@dataclass(eq=False)
class _WatchedLoop:
    label: str
    outer: "_WatchedLoop | None"
    entries: int = 0
    passes: int = 0
    drives_jax: bool = False
    times: list[float] = field(default_factory=list)
    """Of its first passes."""
    spent: float = 0.0
    """In all passes but the first."""
    spent_running: float = 0.0
    """In those of them that compiled nothing."""

    @property
    def each(self) -> float:
        """The seconds of a pass, with its share of rare work, but with no compilation unless that is typical."""
        return max(median_high(self.times[1:] or [0.0]), self.spent_running / max(1, self.passes))

    @property
    def seconds(self) -> float:
        return self.each * self.passes

    def around(self) -> list["_WatchedLoop"]:
        return [self.outer, *self.outer.around()] if self.outer else []


@dataclass
class _LoopRun:
    """One run of a loop."""

    loop: _WatchedLoop
    work_before: int
    left: float = 0.0
    """The passes that are known to be still to come."""
    pass_began: float = 0.0
    compilations: int = 0
    """How many there had been when the pass began."""


def _main_loop(loops: Iterable[_WatchedLoop]) -> _WatchedLoop | None:
    """Return the innermost loop that holds most of the time. Those that give JAX work come first."""

    def stands_alone(loop: _WatchedLoop) -> bool:
        is_part = any(outer.passes >= LEAST_PASSES for outer in loop.around())
        return loop.passes >= (_LEAST_PASSES_WITHIN * loop.entries if is_part else LEAST_PASSES)

    able = list(filter(stands_alone, loops))
    able = [loop for loop in able if loop.drives_jax] or able
    if not (heaviest := max(able, key=lambda loop: loop.seconds, default=None)):
        return None
    inner = (loop for loop in able if heaviest in loop.around() and 2 * loop.seconds > heaviest.seconds)
    return max(inner, key=lambda loop: len(loop.around()), default=heaviest)


class _CallSeen(NamedTuple):
    seconds: float
    """From the end of any compilation."""
    compiles: bool
    began: float


@dataclass
class _Function:
    name: str
    staging: float = 0.0
    calls: list[_CallSeen] = field(default_factory=list)
    in_loops: Counter[_WatchedLoop] = field(default_factory=Counter)

    def _typical_call(self) -> int:
        """Return the number of the first call that is at least half as long as those in which most of its time goes."""
        numbered = list(enumerate(self.calls, 1))
        warm = [(number, call.seconds) for number, call in numbered if not call.compiles]
        longest, call = max(numbered, key=lambda one: one[1].seconds)
        if 3 * sum(seconds for _, seconds in warm) <= call.seconds * call.compiles:
            return longest
        lengths = sorted(seconds for _, seconds in warm)
        usual = lengths[bisect_left(list(accumulate(lengths)), sum(lengths) / 2)]
        return next(number for number, seconds in warm if seconds >= usual / 2)

    def seen(self, key: str, loop: _WatchedLoop | None) -> FunctionSeen:
        number = self._typical_call()
        return {
            "key": key,
            "name": self.name,
            "calls": len(self.calls),
            "calls_in_loop": self.in_loops[loop] if loop else 0,
            "seconds": sum(call.seconds for call in self.calls),
            "staging": self.staging,
            "typical_call": number,
            "moments": (self.calls[0].began, self.calls[number - 1].began),
        }


def key_of(function: jitted.Jitted, listener: marks.Listener) -> str:
    """Return what the function is called in every process, and on every side."""
    return f"{function.name} {listener.label(*function.place) if function.place else ''}"


def _shown_name(function: jitted.Jitted) -> str:
    if function.name.isidentifier():
        return function.name
    assigned = function.place and re.match(r"\s*([\w.]+)\s*=", linecache.getline(*function.place))
    return assigned[1] if assigned else "lambda"


class _Watcher(marks.Listener):
    def __init__(self, address: Address, timeline: Timeline, program: Callable[[], object]) -> None:
        super().__init__(address["root"])
        self.run = Pausable(program)
        self._timeline, self._named = timeline, address.get("loop")
        self._loops: dict[str, _WatchedLoop] = {}
        self._entries: list[_LoopRun] = []
        self._functions: dict[str, _Function] = {}
        self._calls = 0
        self._next_look = 0.0
        self._stopped_in: _WatchedLoop | None = None

    @property
    def _work(self) -> int:
        """A count that rises when JAX is given work. An eager operation shows by its first compilation."""
        return self._calls + self._timeline.compilations()

    def on_entry(self, loop: str) -> None:
        outer = self._entries[-1].loop if self._entries else None
        known = self._loops.get(loop) or self._loops.setdefault(loop, _WatchedLoop(loop, outer))
        known.entries += 1
        self._entries.append(_LoopRun(known, self._work))

    def on_length(self, length: float) -> None:
        self._entries[-1].left = length

    def _end_pass(self, entry: _LoopRun, now: float) -> None:
        loop, seconds, compilations = entry.loop, now - entry.pass_began, self._timeline.compilations()
        if entry.pass_began and loop.times:
            loop.spent += seconds
            loop.spent_running += seconds if compilations == entry.compilations else 0.0
        if entry.pass_began and len(loop.times) < _PASSES_TO_SEE:
            loop.times.append(seconds)
            loop.drives_jax |= self._work > entry.work_before
        entry.compilations = compilations

    def on_pass(self) -> None:
        entry, now = self._entries[-1], time.perf_counter()
        self._end_pass(entry, now)
        if now > self._next_look:
            self._stop_if_too_long()
            self._next_look = time.perf_counter() + _SECONDS_BETWEEN_LOOKS
        entry.loop.passes, entry.left, entry.pass_began = entry.loop.passes + 1, entry.left - 1, now

    def on_exit(self, is_error: bool) -> None:
        self._end_pass(self._entries.pop(), time.perf_counter())

    def _chosen(self, loops: Iterable[_WatchedLoop]) -> _WatchedLoop | None:
        if not self._named:
            return _main_loop(loops)
        return next((loop for loop in loops if f"/{loop.label}".endswith(f"/{self._named}")), None)

    def _stop_if_too_long(self) -> None:
        outermost = self._entries[0].loop
        loop = self._chosen(one for one in self._loops.values() if outermost in (one, *one.around()))
        if not loop or loop.passes <= LEAST_PASSES:
            return
        is_seen = loop.spent >= (
            _LEAST_SECONDS_TO_SEE if loop.passes >= _PASSES_TO_SEE else _MOST_SECONDS_TO_SEE
        )
        to_come = sum(
            entry.left * entry.loop.each for entry in self._entries if entry.left > 0 < entry.loop.each
        )
        longest = _LONGEST_SECONDS if loop.drives_jax or self._named else _LONGEST_SECONDS_WITHOUT_JAX
        if is_seen and loop.spent + to_come > longest:
            self._stopped_in = loop
            self.run.pause()

    def on_call(self, function: jitted.Jitted, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        if threading.current_thread() is not threading.main_thread():
            return function.function(*args, **options)
        compiled = self._timeline.compilations()
        waiting.block((args, options))  # Or it would be charged with the work that makes them.
        started = time.perf_counter()
        waiting.block(result := function.function(*args, **options))
        seconds = running = time.perf_counter() - started
        if compiles := self._timeline.compilations() > compiled:
            running = max(0.0, started + seconds - self._timeline.spans["compile"][-1][1])
        if (key := key_of(function, self)) not in self._functions:
            self._functions[key] = _Function(_shown_name(function))
        known = self._functions[key]
        known.staging += seconds - running
        known.calls.append(_CallSeen(running, compiles, started))
        known.in_loops.update(entry.loop for entry in self._entries)
        self._calls += 1
        return result

    def outline(self, started: float) -> Outline:
        parts = self._timeline.split(started, time.perf_counter())
        loop = self._stopped_in or self._chosen(self._loops.values())
        return {
            "seconds": parts["rest"],
            "staging": math.fsum(parts[stage] for stage in ("trace", "lower", "compile")),
            "is_stopped": bool(self._stopped_in),
            "main": loop.label if loop else None,
            "loops": {
                label: LoopSeen(header=self.headers[label], passes=one.passes, each=one.each)
                for label, one in self._loops.items()
            },
            "functions": [known.seen(key, loop) for key, known in self._functions.items()],
        }


def outline_of(address: Address, timeline: Timeline, program: Callable[[], object], has_steps: bool) -> Reply:
    """Run the program to its end, or until it is known to be too long. The reply says if it failed, too."""
    watcher, reply = _Watcher(address, timeline, program), Reply()
    if has_steps:
        marks.listen(watcher)
    timeline.on_jax_import.append(lambda: jitted.listen(watcher.on_call))
    started = time.perf_counter()
    try:
        watcher.run.resume()
    except BaseException as error:
        reply = failures.as_reply(error, address["root"])
    return reply | {"outline": watcher.outline(started)}
