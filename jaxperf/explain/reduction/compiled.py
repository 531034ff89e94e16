"""A compiled program as a reproducer, and the changes that make it smaller."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from pydantic import TypeAdapter

from jaxperf.explain.reduction.graph import Operation, Region, rewritten, tidied, uses, walk
from jaxperf.explain.reduction.lax_forms import Written, constant_of, expression
from jaxperf.explain.reduction.reproducer import (
    Inexpressible,
    Type,
    file_text,
    made_up,
    made_up_number,
    without_parts,
)
from jaxperf.explain.reduction.writing import function_text

# Passes for a loop whose end depends on data: for a usual body, a slow one, and one of nanoseconds.
_TRIPS = (1000, 20, 20_000)
_LEAST_SHRINKABLE_SIZE = 64


@dataclass(frozen=True)
class Compiled:
    body: Region
    types: tuple[Type, ...]
    left_out: tuple[str, ...] = ()
    """What plain JAX cannot say. Inputs stand in for its results."""

    @staticmethod
    def read(captured: dict[str, Any]) -> "Compiled":
        types = tuple(Type(dtype, tuple(shape)) for dtype, shape in captured["types"])
        whole = Compiled(TypeAdapter(Region).validate_python(captured["body"]), types)
        problems = {
            op.results[0]: problem
            for op in walk(whole.body)
            if op.results and (problem := whole._problem(op))
        }
        written = whole._without(problems)
        results = tuple(value for value in written.body.results if types[value].dtype != "token")
        # A tuple only ever carries the results of a call that is named already.
        left_out = dict.fromkeys(problem for problem in problems.values() if "tuple" not in problem)
        return Compiled(tidied(replace(written.body, results=results)), types, tuple(left_out))

    @staticmethod
    def empty() -> "Compiled":
        """Return a program that does next to nothing."""
        return Compiled(Region((0,), (Operation("negate", (0,), (1,)),), (1,)), (Type("float32", ()),) * 2)

    def _problem(self, operation: Operation) -> str:
        given, made = (
            [self.types[value] for value in values] for values in (operation.operands, operation.results)
        )
        try:
            if not operation.holds_code:
                expression(Written(operation, ["x"] * len(given), given, made, str))
        except Inexpressible as problem:
            return str(problem)
        return ""

    @property
    def _operations(self) -> list[Operation]:
        return [op for op in walk(self.body) if op.name != "constant"]

    @property
    def size(self) -> int:
        return len(self._operations)

    def source(self, title: str, first_call: bool) -> str:
        inputs = [self.types[value] for value in self.body.arguments]
        used = [self.types[value] for value in uses(self.body)]
        if any(kind.dtype == "token" for kind in used):
            raise Inexpressible("an ordered effect")
        run = f"@jax.jit\n{function_text(self.body, self.types)}"
        return file_text(title, list(map(made_up, inputs)), used, run, first_call)

    def with_made_up_constants(self) -> "Compiled":
        sizes = {size for kind in self.types for size in kind.shape}

        def in_operation(operation: Operation) -> Operation:
            if operation.name != "constant":
                return replace(operation, regions=tuple(map(in_region, operation.regions)))
            value = constant_of(operation, self.types[operation.results[0]].dtype)
            if isinstance(value, complex):
                text = f"({made_up_number(value.real, ())},{made_up_number(value.imag, ())})"
            else:
                text = str(made_up_number(value, sizes)).lower()
            return replace(operation, attributes={"value": f"dense<{text}>"})

        def in_region(region: Region) -> Region:
            return replace(region, operations=tuple(map(in_operation, region.operations)))

        return replace(self, body=in_region(self.body))

    def _without(self, removed: Collection[int]) -> "Compiled":
        """Takes out the operations with these first results. An operand of the same type, or an input, stands in."""
        renamed: dict[int, int] = {}
        inputs = {self.types[value]: value for value in reversed(self.body.arguments)}

        def change(operation: Operation) -> list[Operation]:
            if not operation.results or operation.results[0] not in removed:
                return [operation]
            # A loop that did nothing would return its operands, in their order.
            for place, result in enumerate(operation.results):
                candidates = (*operation.operands[place:], *operation.operands)
                alike = (value for value in candidates if self.types[value] == self.types[result])
                renamed[result] = next(alike, inputs.setdefault(self.types[result], result))
            return []

        body = rewritten(self.body, change, renamed)
        arguments = tuple(dict.fromkeys((*body.arguments, *inputs.values())))
        return replace(self, body=tidied(replace(body, arguments=arguments)))

    def _changed(self, change: Callable[[Operation], list[Operation]], renamed: dict[int, int]) -> "Compiled":
        return replace(self, body=tidied(rewritten(self.body, change, renamed)))

    def _counted(self, trips: int) -> "Compiled":
        """Loops that stop by themselves may never stop once they are cut, so each gets a number of passes."""
        constants = {op.results[0]: op.attributes["value"] for op in walk(self.body) if op.name == "constant"}
        nested = {
            inner.results[0]
            for op in walk(self.body)
            if op.name == "while"
            for inner in walk(op.regions[-1])
            if inner.results
        }

        def change(loop: Operation) -> list[Operation]:
            if loop.name != "while":
                return [loop]
            passes = 3 if loop.results[0] in nested else trips
            tests = [op for op in loop.regions[0].operations if op.name != "constant"]
            with suppress(KeyError, IndexError, ValueError):
                (test,) = tests  # As a scan's: its counter against its length.
                passes = max(1, int(re.findall(r"dense<(\d+)>", constants[test.operands[1]])[0]))
            return [replace(loop, name="repeat", regions=loop.regions[1:], trips=passes)]

        return self._changed(change, {})

    def starts(self) -> Iterable["Compiled"]:
        return [*map(self._counted, _TRIPS), self]

    def _unwrapped(self, target: Operation, region: Region) -> "Compiled":
        """The program with the target replaced by one pass of its loop, or by one of its branches."""
        given = target.operands if target.name != "case" else ()

        def change(operation: Operation) -> list[Operation]:
            if operation.results != target.results:
                return [operation]
            inner = rewritten(
                region, lambda same: [same], renamed | dict(zip(region.arguments, given, strict=True))
            )
            renamed.update(zip(target.results, inner.results, strict=True))
            return list(inner.operations)

        renamed: dict[int, int] = {}
        return self._changed(change, renamed)

    def _resized(self, old: int, new: int) -> "Compiled":
        """A size that other sizes follow from gives a program that fails, and is turned down like any other."""

        def change(operation: Operation) -> list[Operation]:
            is_sized = operation.name in ("slice", "gather")
            texts = {
                key: re.sub(rf"\b{old}\b", str(new), text) if is_sized else text
                for key, text in operation.attributes.items()
            }
            return [replace(operation, attributes=texts)]

        types = tuple(
            Type(t.dtype, tuple(new if size == old else size for size in t.shape)) for t in self.types
        )
        return replace(self._changed(change, {}), types=types)

    def _simpler(self) -> Iterator["Compiled"]:
        """Variants of the program with fewer results, or with a loop or a branch taken apart."""
        results = tuple(dict.fromkeys(self.body.results))
        halves = (results[: len(results) // 2], results[len(results) // 2 :]) if len(results) > 1 else ()
        yield from (replace(self, body=tidied(replace(self.body, results=half))) for half in halves)
        for operation in (op for op in self._operations if op.holds_code):
            for region in operation.regions[operation.name == "while" :]:
                yield self._unwrapped(operation, region)

    def _lighter(self) -> Iterator["Compiled"]:
        """Variants of the program with fewer passes, or with smaller arrays."""
        for loop in (op for op in self._operations if op.trips >= 100):
            fewer = replace(loop, trips=loop.trips // 10)
            yield self._changed(lambda op: [fewer if op.results == fewer.results else op], {})  # noqa: B023
        sizes = {size for value in uses(self.body) for size in self.types[value].shape}
        yield from (
            self._resized(size, size // 4)
            for size in sorted(sizes, reverse=True)
            if size >= _LEAST_SHRINKABLE_SIZE
        )

    def shrunk(self, holds: Callable[["Compiled"], bool]) -> "Compiled":
        best = self

        def take(candidate: Compiled) -> bool:
            nonlocal best
            best = candidate if candidate.size and candidate != best and holds(candidate) else best
            return best is candidate

        def remove(start: int, end: int) -> None:
            # A run of operations can end within a loop. Only a run of one takes the loop itself.
            chosen = [op for op in best._operations[start:end] if not op.holds_code or end - start == 1]
            take(best._without({op.results[0] for op in chosen}))

        def exhaust(changes: Callable[[Compiled], Iterator[Compiled]]) -> None:
            while any(map(take, changes(best))):
                pass

        exhaust(Compiled._simpler)
        without_parts(lambda: best.size, remove)
        exhaust(Compiled._simpler)
        exhaust(Compiled._lighter)
        return best
