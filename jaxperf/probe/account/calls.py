"""Follows the calls of one jitted function at one spot: what it is given, and why it compiles."""

import inspect
import resource
import sys
from collections import Counter
from contextlib import suppress
from functools import cached_property
from typing import Any

from jaxperf.probe.account import costs
from jaxperf.probe.account.facts import Argument, Called
from jaxperf.probe.jitted import Jitted
from jaxperf.probe.timing.repeating import warm_seconds

LEAST_LISTED = 100
_LARGE_STATE_BYTES = 1_000_000
# A shorter compilation, or a shorter call, has nothing to win by another look.
LONG_COMPILATION_SECONDS, _LONG_CALL_SECONDS = 0.2, 1e-3
_NONE: Any = ""
_PLAIN = (int, float, complex, str)


def numbers_in(value: Any) -> int:
    """Return how many Python numbers a list holds, going by its first items."""
    count = 1
    while isinstance(value, list | tuple) and value:
        count, value = count * len(value), value[0]
    return count if isinstance(value, int | float | complex | sys.modules["numpy"].generic) else 0


def _leaves(value: Any) -> list[Any]:
    return [] if numbers_in(value) >= LEAST_LISTED else list(sys.modules["jax"].tree_util.tree_leaves(value))


def _signature(value: Any) -> dict[str, object]:
    """Return what a compiled program depends on, by the word for a change in it."""
    leaves = _leaves(value)
    return {
        "shape": [numbers_in(value), *(getattr(leaf, "shape", ()) for leaf in leaves)],
        "type": [
            (str(getattr(leaf, "dtype", type(leaf))), getattr(leaf, "weak_type", False)) for leaf in leaves
        ],
        "sharding": [getattr(leaf, "sharding", None) for leaf in leaves],
        "static": [
            leaf if isinstance(leaf, _PLAIN) else id(leaf) for leaf in leaves if not hasattr(leaf, "shape")
        ],
    }


class CallLedger:
    def __init__(self, function: Jitted) -> None:
        self.function = function
        self.count = self.fed_back = self.varied = self.compilations = 0
        self._warm: list[float] = []
        self._longest_compilation = 0.0
        self._usage = resource.getrusage(resource.RUSAGE_SELF)
        self._fresh_bytes, self._kernel_seconds = 0, 0.0
        self._given: dict[str, Any] = {}
        self._last: tuple[tuple[Any, ...], dict[str, Any]] = ((), {})
        self._results: list[Any] = []
        self._signatures: dict[str, dict[str, object]] = {}
        self._captured: dict[str, int] = {}
        self._triggers = Counter[tuple[Any, str]]()
        self._listed, self._replaced = Counter[str](), Counter[str]()

    @cached_property
    def _names(self) -> list[str]:
        with suppress(TypeError, ValueError):
            parameters = inspect.signature(self.function.plain).parameters.values()
            return [
                one.name for one in parameters if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)
            ]
        return []

    def _name(self, position: int) -> str:
        return self._names[position] if position < len(self._names) else f"argument {position + 1}"

    def before(self, args: tuple[Any, ...], options: dict[str, Any]) -> list[Any]:
        """Note a call, and return the leaves of its arguments."""
        given = {self._name(position): value for position, value in enumerate(args)} | options
        results, leaves, is_fed = set(map(id, self._results)), [], False
        for name, value in given.items():
            own = _leaves(value)
            if fed := [leaf for leaf in own if id(leaf) in results]:
                self._replaced[name] += len(fed) == len(own)
                is_fed = True
            self._listed[name] += (size := numbers_in(value)) * (size >= LEAST_LISTED)
            leaves += own
        self.varied += any(value is not self._given.get(name, value) for name, value in given.items())
        self.count, self.fed_back = self.count + 1, self.fed_back + is_fed
        self._given, self._last = given, (args, options)
        self._usage = resource.getrusage(resource.RUSAGE_SELF)
        return leaves

    def _trigger(self, function: Jitted) -> tuple[str, str] | None:
        before, held = self._signatures, self._captured
        self._signatures = {name: _signature(value) for name, value in self._given.items()}
        self._captured = {name: id(value) for name, value in costs.captured(function.plain).items()}
        if not self.compilations:
            return None
        if function.function is not self.function.function:
            return "closure", ", ".join(
                sorted(name for name in held if held[name] != self._captured.get(name))
            )
        statics = function.static_names | set(map(self._name, function.static_positions))
        changes = (
            ("static" if name in statics else kind, name)
            for kind in ("shape", "type", "static", "sharding")
            for name, signature in self._signatures.items()
            if before.get(name, signature)[kind] != signature[kind] and (kind != "static" or name in statics)
        )
        return next(changes, ("type", ""))

    def after(self, function: Jitted, result: Any, seconds: float, has_compiled: bool) -> None:
        if has_compiled:
            self._triggers.update(filter(None, [self._trigger(function)]))
            self.compilations += 1
            self._longest_compilation = max(self._longest_compilation, seconds)
        else:
            self._warm.append(seconds)
            usage = resource.getrusage(resource.RUSAGE_SELF)
            if pages := usage.ru_minflt - self._usage.ru_minflt:
                self._fresh_bytes += pages * resource.getpagesize()
                self._kernel_seconds += usage.ru_stime - self._usage.ru_stime
        self.function, self._results = function, _leaves(result)

    @property
    def leaves(self) -> int:
        """How many arrays a call takes and returns."""
        return len(self._results) + sum(len(_leaves(value)) for value in self._given.values())

    def _argument(self, name: str, size: int, seconds: float) -> Argument:
        positions = map(self._name, range(len(self._last[0])))
        position = next((index for index, one in enumerate(positions) if one == name), None)
        return Argument(name=name, position=position, size=size, seconds=seconds)

    def _seconds_mapping(self, size: int) -> float:
        """A copy costs many times more into fresh pages than into used ones. Only real calls show which they get."""
        return self._kernel_seconds * min(1.0, size * len(self._warm) / max(self._fresh_bytes, 1))

    def _copied(self) -> list[Argument]:
        found = []
        for name, times in self._replaced.items() if not self.function.may_donate else ():
            size = sum(getattr(leaf, "nbytes", 0) for leaf in _leaves(self._given.get(name)))
            if size >= _LARGE_STATE_BYTES and 2 * times >= self.count:
                with suppress(Exception):  # Another function may have donated it since.
                    copying = self.count * costs.of_copying(self._given[name])
                    found.append(self._argument(name, size, copying + self._seconds_mapping(size)))
        return found

    @cached_property
    def _each(self) -> float:
        return sorted(self._warm)[len(self._warm) // 2] if self._warm else 0.0

    @cached_property
    def _on_device(self) -> Any:
        """The last call's arguments, with no NumPy array among them."""
        jax, numpy = sys.modules["jax"], sys.modules["numpy"]
        return jax.tree_util.tree_map(
            lambda x: jax.device_put(x) if type(x) is numpy.ndarray else x, self._last
        )

    def seconds_sending(self) -> float | None:
        """Return what its NumPy arguments cost in all its calls, if it can be called again to tell."""
        with suppress(Exception):
            if not self.function.may_donate:
                function, (args, options) = self.function.function, self._on_device
                is_quick = self._each < _LONG_CALL_SECONDS
                usual = (
                    warm_seconds(lambda: function(*self._last[0], **self._last[1]))
                    if is_quick
                    else self._each
                )
                return self.count * max(0.0, usual - warm_seconds(lambda: function(*args, **options)))
        return None

    def _without_jit(self) -> float | None:
        with suppress(Exception):
            args, options = self._on_device
            jitted = warm_seconds(lambda: self.function.function(*args, **options))
            plain = costs.without_jit(lambda: self.function.plain(*args, **options), jitted)
            return plain if plain and plain < jitted / 2 else None
        return None

    def summed_up(self, whole: float) -> Called:
        """`whole` is the time of all that was watched. Only a function that holds much of it gets a closer look."""
        function, each = self.function, self._each
        is_heavy = each >= _LONG_CALL_SECONDS and sum(self._warm) > whole / 2 and not function.may_donate
        is_long = self._longest_compilation >= LONG_COMPILATION_SECONDS
        trigger, changed = self._triggers.most_common(1)[0][0] if self._triggers else (_NONE, "")
        listed = {name: numbers for name, numbers in self._listed.items() if numbers}
        return Called(
            name=function.name,
            made_at=function.place,
            through=function.through,
            calls=self.count,
            leaves=self.leaves,
            fed_back=self.fed_back,
            varied=self.varied,
            compilations=self.compilations,
            trigger=trigger,
            changed=changed,
            lists=[
                self._argument(name, n // self.count, n * costs.of_a_listed_number())
                for name, n in listed.items()
            ],
            copied=self._copied(),
            constants=costs.large_constants(function.plain) if is_long else [],
            seconds_each=each,
            seconds_without_jit=self._without_jit() if is_heavy else None,
        )
