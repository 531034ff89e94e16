"""Writes a compiled program as a Python function."""

import itertools
from collections import Counter
from collections.abc import Sequence

from jaxperf.explain.reduction.graph import Operation, Region, Types, uses
from jaxperf.explain.reduction.lax_forms import Written, expression

_LONGEST_INLINED = 60


class _Writer:
    def __init__(self, body: Region, types: Types) -> None:
        self._types, self._uses = types, Counter(uses(body))
        self._texts: dict[int, str] = {}
        self._numbers = itertools.count()
        self._depth = 0
        self.lines: list[str] = []

    def _line(self, text: str) -> None:
        self.lines.append("    " * self._depth + text)

    def _name(self, values: Sequence[int], letter: str = "v") -> str:
        self._texts |= {value: f"{letter}{next(self._numbers)}" for value in values}
        return self._listed(values)

    def _listed(self, values: Sequence[int]) -> str:
        return ", ".join(self._texts[value] for value in values)

    def function(self, region: Region, name: str, packed: bool = False, counted: bool = False) -> str:
        """With `packed`, it takes its arguments as one value, as a loop's state. With `counted`, an index too."""
        name += str(next(self._numbers)) * bool(self._depth)
        arguments = self._name(region.arguments, "v" if self._depth else "x")
        is_state = packed and len(region.arguments) != 1
        self._line(f"def {name}({'_, ' * counted}{'state' if is_state else arguments}):")
        self._depth += 1
        if is_state and arguments:
            self._line(f"{arguments} = state")
        own = Counter(
            [*region.results, *(value for operation in region.operations for value in operation.operands)]
        )
        for operation in region.operations:
            self._statement(operation, own)
        self._line(f"return {self._listed(region.results) or '()'}")
        self._depth -= 1
        return name

    def _value(self, operation: Operation) -> str:
        regions, start = operation.regions, self._listed(operation.operands)
        start = start if len(operation.operands) == 1 else f"({start})"
        if operation.name == "while":
            test, step = (
                self.function(r, name, packed=True) for r, name in zip(regions, ("test", "step"), strict=True)
            )
            return f"lax.while_loop({test}, {step}, {start})"
        if operation.name == "repeat":
            return f"lax.fori_loop(0, {operation.trips}, {self.function(regions[0], 'step', True, True)}, {start})"
        if operation.name == "case":
            return (
                f"lax.switch({start}, [{', '.join([self.function(region, 'branch') for region in regions])}])"
            )
        given, made = (
            [self._types[value] for value in values] for values in (operation.operands, operation.results)
        )
        operands = [self._texts[value] for value in operation.operands]
        return expression(
            Written(operation, operands, given, made, lambda: self.function(regions[0], "combine"))
        )

    def _statement(self, operation: Operation, own: Counter[int]) -> None:
        text, results = self._value(operation), operation.results
        # A value that is written where it is used must not move into a loop.
        is_used_once = self._uses[results[0]] == own[results[0]] == 1 and len(text) <= _LONGEST_INLINED
        is_trivial = text.isidentifier() or (
            operation.name == "constant" and not self._types[results[0]].shape
        )
        if len(results) == 1 and not operation.holds_code and (is_used_once or is_trivial):
            self._texts[results[0]] = text
        else:
            self._line(f"{self._name(results)} = {text}")


def function_text(body: Region, types: Types) -> str:
    writer = _Writer(body, types)
    writer.function(body, "run")
    return "\n".join(writer.lines)
