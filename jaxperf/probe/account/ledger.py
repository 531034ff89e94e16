"""Adds up what happens at each spot while a program is watched."""

import sys
import weakref
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any

from jaxperf.probe.account import costs
from jaxperf.probe.account.calls import CallLedger
from jaxperf.probe.account.facts import PARTS, Argument, Compilations, Entered, Spot
from jaxperf.probe.inspection.facts import Unrolled
from jaxperf.probe.inspection.traits import Traits
from jaxperf.probe.own_code import Place, innermost_library
from jaxperf.probe.stacks import Path, Stack

_LEAST_SENDS = 8
_MOST_KEPT = 2000
# The cost of sending is a difference of two timings. Beyond this, it is only the noise of a long call.
_MOST_SECONDS_OF_A_SEND, _LEAST_BYTES_SENT_IN_A_SECOND = 200e-6, 2e8
# An array among the arguments or the results costs about this share of a whole dispatch.
_SHARE_OF_A_LEAF = 0.25
# An operation on arrays this small computes next to nothing. Up to this time, it only waits for XLA's runtime.
_ELEMENTS_OF_A_SMALL_ARRAY, _SECONDS_OF_A_SMALL_OPERATION = 16_384, 100e-6


@dataclass
class _Sent:
    name: str
    array: Any
    """Only a weak reference at first, so that a loader's batches do not pile up."""
    glimpse: bytes
    times: int = 0


def _glimpse(array: Any) -> bytes:
    """Return a few of its values, which show whether it is a buffer that is filled anew."""
    return bytes(array.flat[:: array.size // 8 + 1].tobytes())


def _name_of(value: Any, frames: Iterable[FrameType]) -> str:
    scopes = (scope for frame in frames for scope in (frame.f_locals, frame.f_globals))
    return next((name for scope in scopes for name, one in scope.items() if one is value), "")


@dataclass
class SpotLedger:
    seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    """By part, or "native" for JAX's compiled code, which both dispatches and executes."""
    operations: int = 0
    operations_within: str = ""
    is_transformed: bool = False
    iterated: int = 0
    indices: set[object] = field(default_factory=set)
    fetches: int = 0
    listed: int = 0
    stacked: int = 0
    leaves: int = 0
    host_arrays: int = 0
    sent: dict[int, _Sent] = field(default_factory=dict)
    compiled: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    called: dict[object, CallLedger] = field(default_factory=dict)
    compiled_within: dict[str, str] = field(default_factory=dict)
    compiling: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    unrolled: dict[str, Unrolled | None] = field(default_factory=dict)
    small_operations: int = 0
    ran: Counter[str] = field(default_factory=Counter)
    """How often it ran each compiled program, by name."""

    def take_index(self, index: object) -> None:
        parts = index if isinstance(index, tuple) else (index,)
        whole = tuple(int(part) for part in parts if isinstance(part, int | sys.modules["numpy"].integer))
        if whole and len(self.indices) < _MOST_KEPT:
            self.indices.add(whole)

    def take_arguments(self, leaves: Iterable[Any], frames: list[FrameType]) -> None:
        for array in (leaf for leaf in leaves if type(leaf) is sys.modules["numpy"].ndarray and leaf.ndim):
            known = self.sent.get(id(array))
            if known and known.array() is array and known.glimpse == _glimpse(array):
                known.times += 1
                if known.times == _LEAST_SENDS:
                    known.name, known.array = _name_of(array, frames[::-1]), lambda kept=array: kept
                continue
            self.host_arrays += 1
            if known or len(self.sent) < _MOST_KEPT:
                self.sent[id(array)] = _Sent("", weakref.ref(array), _glimpse(array), 1)

    def _resent(self, whole: float) -> list[Argument]:
        most_sent = [
            one
            for one in sorted(self.sent.values(), key=lambda one: -one.times)[:4]
            if one.times >= _LEAST_SENDS and sum(self.seconds.values()) > whole / 50
        ]
        resent = [
            Argument(
                name=one.name,
                position=None,
                size=one.array().nbytes,
                seconds=one.times * costs.of_sending(one.array()),
            )
            for one in most_sent
        ]
        # The function itself shows best what its arguments cost, as it may have to convert them too.
        sending = (
            [one.seconds_sending() for one in self.called.values()]
            if resent and self.host_arrays <= 2 * len(resent)
            else []
        )
        if sending and None not in sending:
            for one in resent:
                one["seconds"] = (
                    sum(filter(None, sending)) * one["size"] / sum(other["size"] for other in resent)
                )
        for one, sent in zip(resent, most_sent, strict=True):
            most = sent.times * (_MOST_SECONDS_OF_A_SEND + one["size"] / _LEAST_BYTES_SENT_IN_A_SECOND)
            one["seconds"] = min(one["seconds"], most)
        return resent

    def summed_up(self, path: Path, whole: float, dispatch: float, traits: Traits) -> Spot:
        """`dispatch` is the time of an operation that computes nothing. Native time beyond that is execution."""
        called = [one.summed_up(whole) for one in self.called.values()]
        resent = self._resent(whole)
        calls = (
            self.operations
            + _SHARE_OF_A_LEAF * self.leaves
            + sum(one.count * (1 + _SHARE_OF_A_LEAF * one.leaves) for one in self.called.values())
        )
        handing_over = sum(
            one["seconds"] for one in (*resent, *(one for call in called for one in call["lists"]))
        )
        # An operation's own dispatch takes up to twice as long as the simplest.
        overhead = (
            2 * (calls * dispatch + handing_over) + self.small_operations * _SECONDS_OF_A_SMALL_OPERATION
        )
        overhead = min(self.seconds["native"], overhead)
        seconds = {part: self.seconds[part] for part in PARTS}
        seconds["dispatch"] += overhead + self.seconds["converting"]
        seconds["execute"] += self.seconds["native"] - overhead
        return Spot(
            path=list(path),
            seconds=seconds,
            operations=self.operations,
            operations_within=self.operations_within,
            is_transformed=self.is_transformed,
            rows=max(self.iterated, len(self.indices)),
            fetches=self.fetches,
            listed=self.listed,
            stacked=self.stacked,
            converting=self.seconds["converting"],
            host_arrays=self.host_arrays,
            resent=resent,
            compiled=[
                Compilations(
                    name=name,
                    count=len(types),
                    repeats=len(types) - len(set(types)),
                    seconds=self.compiling[name],
                    types=list(dict.fromkeys(types))[-2:],
                    within=self.compiled_within[name],
                    unrolled=self.unrolled.get(name),
                )
                for name, types in self.compiled.items()
            ],
            called=called,
            traits=traits.listed(),
            loops=traits.loops,
        )


class Ledger:
    def __init__(self) -> None:
        self.spots: defaultdict[Path, SpotLedger] = defaultdict(SpotLedger)
        self.lines: defaultdict[Place, float] = defaultdict(float)
        self._frames: dict[tuple[CodeType, str], FrameType] = {}
        self._entries = Counter[Place]()
        self._plain: dict[Place, dict[str, object]] = {}

    def _enter(self, frame: FrameType) -> None:
        code = frame.f_code
        self._entries[place := (code.co_filename, code.co_firstlineno)] += 1
        given = {name: frame.f_locals.get(name) for name in code.co_varnames[: code.co_argcount]}
        plain = {name: one for name, one in given.items() if isinstance(one, int | str) or callable(one)}
        known = self._plain.setdefault(place, plain)
        self._plain[place] = {name: one for name, one in plain.items() if known.get(name) is one}

    def take_operation(
        self, stack: Stack, name: str, arguments: Sequence[Any], results: Sequence[Any]
    ) -> None:
        spot = self.spots[stack.path]
        spot.ran[name] += 1
        if not spot.operations:
            spot.operations_within = innermost_library(sys._getframe())
        spot.leaves += max(0, len(arguments) + len(results) - 2)
        spot.small_operations += name not in ("scan", "while") and all(
            getattr(array, "size", 1) <= _ELEMENTS_OF_A_SMALL_ARRAY for array in (*arguments, *results)
        )
        spot.operations += 1
        spot.is_transformed |= stack.is_transformed
        spot.take_arguments(arguments if not stack.in_jax or not stack.is_transformed else (), stack.frames)
        for frame in stack.frames:
            if self._frames.get(key := (frame.f_code, frame.f_code.co_filename)) is not frame:
                self._frames[key] = frame
                self._enter(frame)

    def functions(self) -> list[Entered]:
        return [
            Entered(at=place, calls=calls, static=list(self._plain[place]))
            for place, calls in self._entries.items()
        ]
