"""Boils down results of any size, so that two runs can be compared in every element, with room for rounding."""

import hashlib
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from jaxperf.probe import own_code
from jaxperf.probe.timing.printing import words_and_numbers
from jaxperf.probe.witness.facts import Effect, EffectKind

_SUMS, _PIECE = 1024, 1 << 18
# Rounding errors add up in a sum, so a sum of many terms counts as no smaller than this share of their norm.
_SHARE_OF_THE_NORM = 0.02
# Further items of a container share one part, and further numbers of a text must agree exactly.
_MOST_PARTS, _MOST_NUMBERS = 100, 200_000
_NUMBERS = (bool, int, float, complex)


def is_array(value: Any) -> bool:
    return hasattr(type(value), "__array__") and hasattr(type(value), "dtype")


def is_the_users(kind: type) -> bool:
    return own_code.is_own(getattr(sys.modules.get(kind.__module__), "__file__", None) or "")


def _on_the_host(array: Any) -> Any:
    if str(array.dtype).startswith("key<"):
        array = sys.modules["jax"].random.key_data(array)
    return np.asarray(array)


class _Digest:
    """All that has come to one part of one effect, in order."""

    def __init__(self) -> None:
        self.exact = hashlib.sha256()
        self._numbers: list[str] = []
        self._count = 0
        self._sums = self._peaks = self._squares = np.zeros(0)
        self._signs: Any = None

    def take_line(self, line: str) -> None:
        words, numbers = words_and_numbers(line)
        self.exact.update(f"{words} {len(numbers)}".encode())
        if len(self._numbers) < _MOST_NUMBERS:
            self._numbers += numbers
        else:
            self.exact.update(repr(numbers).encode())

    def _take_floats(self, values: Any) -> None:
        """Random signs keep two changes from cancelling. They are the same in every run."""
        if not self._count:
            self._sums, self._peaks, self._squares = np.zeros((3, _SUMS))
            self._signs = np.random.default_rng(0)
        if not (is_finite := np.isfinite(values)).all():
            flaws = np.nan_to_num(np.where(is_finite, 0, values), nan=1, posinf=2, neginf=3)
            self.exact.update(flaws.tobytes())
            values = np.where(is_finite, values, 0)
        values = values * self._signs.choice((-1.0, 1.0), values.size)
        start, self._count = self._count % _SUMS, self._count + values.size
        rows = np.pad(values, (start, -self._count % _SUMS)).reshape(-1, _SUMS)
        self._sums += rows.sum(0)
        self._peaks = np.maximum(self._peaks, np.abs(rows).max(0))
        self._squares += np.square(rows).sum(0)

    def take_array(self, array: Any) -> None:
        self.exact.update(repr(array.shape).encode())
        flat = array.reshape(-1)
        for piece in (flat[start : start + _PIECE] for start in range(0, flat.size, _PIECE)):
            if array.dtype.kind == "c":
                self._take_floats(piece.astype(np.complex128).view(np.float64))
            elif "float" in array.dtype.name:
                self._take_floats(piece.astype(np.float64))
            else:
                self.exact.update((piece.astype(np.int64) if array.dtype.kind in "iu" else piece).tobytes())

    def effect(self, kind: EffectKind, name: str, part: str) -> Effect:
        sizes = np.maximum(self._peaks, _SHARE_OF_THE_NORM * np.nan_to_num(np.sqrt(self._squares), posinf=0))
        return Effect(
            kind=kind,
            name=name,
            part=part,
            exact=self.exact.hexdigest()[:16],
            numbers=self._numbers,
            sums=list(zip(self._sums.tolist(), sizes.tolist(), strict=True))[: self._count],
        )


def _stacked(items: Any) -> Any:
    """Return a list of like numbers or arrays as one array, which is what a rewrite with vmap leaves in its place."""
    if all(type(item) is type(items[0]) and type(item) in _NUMBERS for item in items):
        return np.array(items)
    if all(is_array(item) and (item.shape, item.dtype) == (items[0].shape, items[0].dtype) for item in items):
        return np.stack(list(map(_on_the_host, items)))
    return None


def _members(value: Any, opens_libraries: bool) -> Iterable[tuple[object, Any]] | None:
    """Return what a container or an object holds, or None if it is neither."""
    if isinstance(value, Mapping):
        return sorted(value.items(), key=lambda item: repr(item[0]))  # jit sorts a dictionary's keys.
    if isinstance(value, list | tuple | deque):
        return enumerate(value)
    if isinstance(value, set | frozenset):
        return enumerate(sorted(value, key=repr))
    if isinstance(value, type | FunctionType | ModuleType):
        return None
    leaves = jax.tree_util.tree_leaves(value) if (jax := sys.modules.get("jax")) else [value]
    if len(leaves) != 1 or leaves[0] is not value:
        return enumerate(leaves)
    if opens_libraries and hasattr(type(value), "__array__"):
        return [("values", np.asarray(value))]
    if opens_libraries or isinstance(value, SimpleNamespace) or is_the_users(type(value)):
        slots = (name for kind in type(value).__mro__ for name in getattr(kind, "__slots__", ()))
        members = {name: getattr(value, name, None) for name in slots} | getattr(value, "__dict__", {})
        return members.items() or None
    return None


class EffectLog:
    def __init__(self) -> None:
        self._digests: dict[tuple[EffectKind, str, str], _Digest] = {}
        self.unreadable = ""
        """The type of a result that could not be looked into."""

    def _digest(self, *key: Any) -> _Digest:
        if key not in self._digests:
            self._digests[key] = _Digest()
        return self._digests[key]

    def take_text(self, kind: EffectKind, name: str, lines: Iterable[str]) -> None:
        for line in lines:
            self._digest(kind, name, "").take_line(line)

    def take_bytes(self, kind: EffectKind, name: str, pieces: Iterable[bytes]) -> None:
        digest = self._digest(kind, name, "")
        for piece in pieces:
            digest.exact.update(piece)

    def take_value(
        self, kind: EffectKind, name: str, value: Any, part: str = "", above: tuple[int, ...] = ()
    ) -> None:
        """Of a variable only the numbers count, as a rewrite may well turn its list or its float into an array."""
        is_strict = kind != "keeps"
        if id(value) in above or (hasattr(type(value), "is_deleted") and value.is_deleted()):
            return
        if is_strict:
            form = value.dtype if is_array(value) else type(value).__name__
            self._digest(kind, name, part).exact.update(str(form).encode())
        if isinstance(value, list) and value and (stack := _stacked(value)) is not None:
            value = stack
        if is_array(value) or isinstance(value, _NUMBERS):
            array = _on_the_host(value) if is_array(value) else np.array(value)
            if array.dtype.kind != "O":
                self._digest(kind, name, part).take_array(array)
                return
            value = repr(value) if isinstance(value, int) else tuple(array.flat)
        is_plain = value is None or isinstance(value, str | bytes)
        if not is_plain and (members := _members(value, is_strict)) is not None:
            for count, (key, member) in enumerate(members):
                if count >= _MOST_PARTS:
                    self._digest(kind, name, f"{part}[...]").exact.update(repr(key).encode())
                inner = f"{part}[{key!r}]" if count < _MOST_PARTS else f"{part}[...]"
                self.take_value(kind, name, member, inner, (*above, id(value)))
        elif is_strict and not is_plain and " at 0x" in repr(value):
            self.unreadable = type(value).__name__
        elif is_strict:
            self._digest(kind, name, part).exact.update(repr(value).encode())

    def effects(self) -> Iterator[Effect]:
        return (digest.effect(*key) for key, digest in self._digests.items())
