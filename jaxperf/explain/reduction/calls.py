"""A list of calls into JAX, for a slowdown in dispatch or tracing."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from jaxperf.explain.reduction.reproducer import Type, file_text, made_up, made_up_number, without_parts
from jaxperf.privacy import is_round_number

_MOST_REPEATS = 200


@dataclass(frozen=True)
class Call:
    source: str
    """With {0}, {1} and so on for its arrays."""
    arrays: tuple[tuple[Type, bool], ...]
    """The type of each, and whether it is NumPy's."""
    count: int


@dataclass(frozen=True)
class Calls:
    calls: tuple[Call, ...]
    traced: bool

    @staticmethod
    def read(captured: Iterable[dict[str, Any]], traced: bool) -> "Calls":
        def call(one: dict[str, Any]) -> Call:
            arrays = tuple((Type(dtype, tuple(shape)), on_host) for dtype, shape, on_host in one["arrays"])
            return Call(one["source"], arrays, one["count"])

        return Calls(tuple(sorted(map(call, captured), key=lambda one: -one.count)), traced)

    @property
    def size(self) -> int:
        return len(self.calls)

    def with_made_up_constants(self) -> "Calls":
        """The capture has replaced every float. A round integer stays, as it is often an axis or a new shape."""
        sizes = {size for call in self.calls for kind, _ in call.arrays for size in kind.shape}

        def number(found: re.Match[str]) -> str:
            return found[0] if is_round_number(found[0]) else str(made_up_number(int(found[0]), sizes))

        calls = (replace(call, source=re.sub(r"\b\d+\b", number, call.source)) for call in self.calls)
        return replace(self, calls=tuple(calls))

    def starts(self) -> Iterable["Calls"]:
        most = max((call.count for call in self.calls), default=0)
        # A few calls are too quick to time well, and thousands add nothing.
        scaled = (replace(call, count=max(1, call.count * _MOST_REPEATS // most)) for call in self.calls)
        return [replace(self, calls=tuple(scaled))] if most else []

    def source(self, title: str, first_call: bool) -> str:
        arrays = list(dict.fromkeys(array for call in self.calls for array in call.arrays))
        names = {array: f"x{number}" for number, array in enumerate(arrays)}
        lines = []
        for call in self.calls:
            statement = f"results.append({call.source.format(*map(names.get, call.arrays))})"
            lines += [f"for _ in range({call.count}):", f"    {statement}"] if call.count > 1 else [statement]
        body = "".join(f"\n    {line}" for line in ("results = []", *lines, "return results"))
        parameters = ", ".join(names.values())
        run = f"def {'program' if self.traced else 'run'}({parameters}):{body}"
        if self.traced:
            run += "\n\n\ndef run(*arrays):\n    # A new function each time, or JAX would trace only once.\n"
            run += "    jax.make_jaxpr(lambda *traced: program(*traced))(*arrays)"
        return file_text(
            title, [made_up(*array) for array in arrays], [kind for kind, _ in arrays], run, False
        )

    def shrunk(self, holds: Callable[["Calls"], bool]) -> "Calls":
        best = self

        def remove(start: int, end: int) -> None:
            nonlocal best
            rest = next(iter(replace(best, calls=best.calls[:start] + best.calls[end:]).starts()), None)
            best = rest if rest and holds(rest) else best

        without_parts(lambda: best.size, remove)
        return best
