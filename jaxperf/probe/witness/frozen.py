"""Watches the values that a rewrite would read only once, each time the program reads them."""

import argparse
import sys
import threading
import zlib
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from types import CodeType, FrameType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from jaxperf.probe import own_code, view
from jaxperf.probe.inspection.variables import names_used, read_by
from jaxperf.probe.witness.effects import is_array, is_the_users
from jaxperf.probe.witness.facts import Frozen

_PLAIN = (bool, int, float, complex, str, bytes, type(None), np.generic)
_DEEPEST = 12


@cache
def _lines_of(code: CodeType, file: str) -> frozenset[int]:
    """Equal code may lie in two files."""
    return frozenset(line for *_, line in code.co_lines() if line)


class _Snapshot:
    """The state of all that some variables lead to, by the name under which the code would read it."""

    def __init__(self, variables: Mapping[str, Any], attributes: set[str]) -> None:
        """`attributes` are those that the code is known to read. More are added as its functions are met."""
        self.states: dict[tuple[str, int], object] = {}
        self._attributes = attributes
        self._met: dict[int, Any] = {}
        """This keeps the objects alive too, so that no other gets the same id."""
        for name, value in variables.items():
            self._take(name, value, 0)

    def _attributes_of(self, value: Any) -> dict[str, Any]:
        """Of the user's objects only what the code names counts, so that a counter beside a constant does not."""
        kind = value if isinstance(value, type) else type(value)
        if isinstance(value, ModuleType):
            is_own = own_code.is_own(vars(value).get("__file__") or "")
            return {name: one for name, one in vars(value).items() if is_own and name in self._attributes}
        slots = (name for above in type(value).__mro__ for name in getattr(above, "__slots__", ()))
        state = {name: getattr(value, name, None) for name in slots} | dict(getattr(value, "__dict__", {}))
        if not is_the_users(kind) and not isinstance(value, SimpleNamespace | argparse.Namespace):
            return {} if value is kind else state
        shared = {
            name: one
            for above in kind.__mro__[::-1]
            if is_the_users(above)
            for name, one in vars(above).items()
        }
        named = {name: one for name, one in (shared | state).items() if name in self._attributes}
        operators = {name: one for name, one in shared.items() if name[:2] == "__" and name != "__init__"}
        return (named or state) | {name: one for name, one in operators.items() if callable(one)}

    def _within(self, name: str, value: Any) -> Iterator[tuple[str, Any]]:
        if isinstance(value, FunctionType) and own_code.is_own(value.__code__.co_filename):
            self._attributes |= names_used(value.__code__)[1]
            yield from read_by(value).items()
            yield f"a default of {value.__name__}", (value.__defaults__, value.__kwdefaults__)
        if isinstance(value, MethodType | staticmethod | classmethod):
            yield from ((name, value.__func__), (name, getattr(value, "__self__", None)))
        elif isinstance(value, property):
            yield name, value.fget
        elif isinstance(value, partial):
            yield name, (value.func, value.args, value.keywords)
        elif isinstance(value, dict):
            yield from ((f"{name}[{key!r}]", item) for key, item in list(value.items()))
        elif isinstance(value, list | tuple | deque | set):
            yield from ((name, item) for item in list(value))
        else:
            yield from ((f"{name}.{key}", item) for key, item in self._attributes_of(value).items())

    def _take(self, name: str, value: Any, depth: int) -> None:
        key = name, len(self.states)
        if isinstance(value, _PLAIN):
            self.states[key] = repr(value)
        elif isinstance(value, np.ndarray):
            self.states[key] = value.shape, zlib.crc32(value.tobytes())
        elif is_array(value) and type(value).__module__.startswith("jax"):
            self.states[key], self._met[id(value)] = id(value), value  # It cannot change in place.
        elif id(value) not in self._met and depth < _DEEPEST:
            self.states[key], self._met[id(value)] = getattr(value, "__code__", type(value)), value
            for inner, item in self._within(name, value):
                self._take(inner, item, depth + 1)

    def first_change(self, later: "_Snapshot") -> str:
        if self.states == later.states:
            return ""
        both = (*later.states, *self.states)
        return next(key[0] for key in both if self.states.get(key) != later.states.get(key))


class _FrozenValues:
    def __init__(self, frozen: Frozen) -> None:
        self.file, self.lines = view.inside(frozen["file"]), range(frozen["lines"][0], frozen["lines"][1] + 1)
        self.loop = range(frozen["loop"][0], frozen["loop"][1] + 1) if frozen["loop"] else range(0)
        self.was_read = False
        self._names, self._attributes = frozen["names"], set[str]()
        self._first: _Snapshot | None = None

    def change_at(self, frame: FrameType) -> str:
        lines = _lines_of(frame.f_code, self.file)
        if self.loop and self.loop.start in lines and frame.f_lineno not in self.loop:
            self._first = None
        if frame.f_lineno not in self.lines:
            return ""
        scopes = (frame.f_globals, frame.f_locals)
        variables = {name: scope[name] for scope in scopes for name in self._names if name in scope}
        if len(variables) < len(self._names) and self._first:
            return ""  # This is a lambda on the same line.
        self.was_read, known = True, -1
        while known < len(self._attributes):
            known, now = len(self._attributes), _Snapshot(variables, self._attributes)
        self._first = self._first or now
        return self._first.first_change(now)


class FrozenWatch:
    def __init__(self, frozen: Sequence[Frozen], on_change: Callable[[str], None]) -> None:
        self._values, self._on_change = list(map(_FrozenValues, frozen)), on_change
        self._files = {one.file for one in self._values}

    @property
    def saw_all(self) -> bool:
        return all(one.was_read for one in self._values)

    def _trace(self, frame: FrameType, event: str, argument: Any) -> Any:
        if (file := frame.f_code.co_filename) not in self._files:
            return None
        lines = _lines_of(frame.f_code, file)
        near = [
            one for one in self._values if one.file == file and not lines.isdisjoint(one.loop or one.lines)
        ]
        for one in near if event in ("call", "line") else ():
            if name := one.change_at(frame):
                self._on_change(name)
        return self._trace if near else None

    def start(self) -> None:
        if self._values:
            threading.settrace(self._trace)
            sys.settrace(self._trace)

    def stop(self) -> None:
        sys.settrace(None)
