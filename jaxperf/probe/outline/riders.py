"""Times parts of a program in the process of its whole run, so that no other has to compile them again.

A first call, a long call and a loop of long passes are timed where the program makes them. A short later call is kept,
and repeated once the run is over.
"""

import sys
import threading
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from jaxperf.probe import jax_internals, jitted
from jaxperf.probe.case import CannotRide, Runner, Skipped, Subject
from jaxperf.probe.outline import marks
from jaxperf.probe.outline.facts import ProgramPart
from jaxperf.probe.outline.functions import keys_of
from jaxperf.probe.outline.in_place import CallInPlace, TimedCall, clock_without_full_collections
from jaxperf.probe.outline.passes_in_place import PassesInPlace, TimedPasses
from jaxperf.probe.timing import waiting
from jaxperf.probe.timing.sampler import BlockingRunner
from jaxperf.probe.timing.timeline import Timeline

MOST_WAITING = 0.02
"""Timing a call in place waits for its arguments, where the program might have gone on.
This share of a run sways no verdict."""
# Arguments are kept until the run ends, and so many bytes hardly show in its peak memory.
_MOST_KEPT_BYTES = 500_000


class _KeptCall(BlockingRunner):
    def load(self) -> None:
        """The call fails if its arguments were donated since. It compiles if it was made under a mesh or a setting."""
        try:
            arguments = self._subject.arguments()
            stages = [len(self._timeline.spans[stage]) for stage in ("trace", "compile")]
            waiting.block(self._subject.run(*arguments))
        except Exception as error:
            raise CannotRide from error
        if stages != [len(self._timeline.spans[stage]) for stage in ("trace", "compile")]:
            raise CannotRide
        super().load()


class _NotKept(Runner):
    def load(self) -> None:
        raise CannotRide


def _safe_from_donation(leaf: Any) -> Any:
    """Copy an array by way of NumPy, as JAX's own copy would compile. NumPy has no type for a key or a weak scalar."""
    jax, np = sys.modules["jax"], sys.modules["numpy"]
    if not isinstance(leaf, jax.Array) or not isinstance(leaf.dtype, np.dtype) or leaf.weak_type:
        return leaf
    if not leaf.is_ready():
        raise CannotRide
    return jax.device_put(np.array(leaf))


def _kept(function: jitted.Jitted, args: tuple[Any, ...], options: dict[str, Any]) -> Subject | None:
    """The program may go on to change its containers and NumPy's arrays, so those are copied."""
    tree_util, ndarray = sys.modules["jax"].tree_util, sys.modules["numpy"].ndarray
    try:
        leaves, shape = tree_util.tree_flatten((args, options))
        size = sum(leaf.size * leaf.dtype.itemsize for leaf in leaves if hasattr(leaf, "dtype"))
        if size > _MOST_KEPT_BYTES:
            return None
        copies = [leaf.copy(order="K") if isinstance(leaf, ndarray) else leaf for leaf in leaves]
        if function.may_donate:
            copies = list(map(_safe_from_donation, copies))
        return jitted.subject_of(function, *tree_util.tree_unflatten(shape, copies))
    except Exception:  # A static argument need not be a pytree that can be put together again.
        return None


class Riders:
    def __init__(self, root: str, timeline: Timeline, parts: Collection[ProgramPart]) -> None:
        self._labels, self._timeline = marks.Listener(root), timeline
        self._wanted = [part for part in parts if part["kind"] != "step"]
        self._calls: Counter[str] = Counter()
        self._runners: dict[tuple[str, str], Runner] = {}
        for step in (part for part in parts if part["kind"] == "step"):
            passes = PassesInPlace(root, step)
            marks.listen(passes)
            self._runners["step", ""] = TimedPasses(passes)
        self.waited = 0.0
        """The seconds for which the program was made to wait, where it might have gone on."""

    def start(self) -> None:
        """Call this as soon as JAX is imported."""
        if self._wanted:
            jitted.listen(self._on_call)

    def runner(self, part: ProgramPart) -> Runner:
        jitted.stop_listening(self._on_call)
        if (key := (part["kind"], part.get("function", ""))) not in self._runners:
            raise Skipped("it is not called on this side")
        return self._runners[key]

    @contextmanager
    def _holding_it_up(self) -> Iterator[None]:
        with clock_without_full_collections() as clock:
            started = clock()
            yield
            self.waited += clock() - started

    def _due(self, function: jitted.Jitted) -> list[ProgramPart]:
        if threading.current_thread() is not threading.main_thread():
            return []
        self._calls.update(keys := keys_of(function, self._labels))
        due = [
            part
            for part in self._wanted
            if part["function"] in keys and self._calls[part["function"]] >= part["call"]
        ]
        self._wanted = [part for part in self._wanted if part not in due]
        if not self._wanted:
            jitted.stop_listening(self._on_call)
        return due

    def _on_call(self, function: jitted.Jitted, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        with self._holding_it_up():
            due = self._due(function)
            in_place = [part for part in due if part["kind"] == "first_call" or part.get("is_long")]
            for part in (part for part in due if part not in in_place):
                if subject := _kept(function, args, options):
                    jax_internals.keep_programs_at_exit()
                self._runners["function", part["function"]] = (
                    _KeptCall(subject, self._timeline, calls_per_setup=function.may_donate or None)
                    if subject
                    else _NotKept()
                )
            if in_place:
                waiting.block_arguments((args, options))
        if not in_place:
            return function.function(*args, **options)
        call = CallInPlace(self._timeline, function)
        for part in in_place:
            self._runners[part["kind"], part["function"]] = TimedCall(call, part["kind"] == "first_call")
        return call.make(args, options)
