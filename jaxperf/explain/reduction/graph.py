"""A compiled program as plain data: operations on numbered values, with regions for loops and branches."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from jaxperf.explain.reduction.reproducer import Type

Types = Sequence[Type]


@dataclass(frozen=True)
class Operation:
    name: str
    operands: tuple[int, ...]
    results: tuple[int, ...]
    attributes: Mapping[str, str] = field(default_factory=dict)
    regions: tuple["Region", ...] = ()
    trips: int = 0
    """For a `repeat`: a loop that runs so often, and whose one region is its body."""

    @property
    def holds_code(self) -> bool:
        """The regions of other operations, such as a reduction's, are a part of that operation."""
        return self.name in ("while", "repeat", "case")


@dataclass(frozen=True)
class Region:
    arguments: tuple[int, ...]
    operations: tuple[Operation, ...]
    results: tuple[int, ...]


def walk(region: Region) -> Iterator[Operation]:
    """Each operation, and then those within it."""
    for operation in region.operations:
        yield operation
        for inner in operation.regions if operation.holds_code else ():
            yield from walk(inner)


def uses(region: Region) -> Iterator[int]:
    yield from region.results
    for operation in region.operations:
        yield from operation.operands
        for inner in operation.regions:
            yield from uses(inner)


def rewritten(
    region: Region, change: Callable[[Operation], Sequence[Operation]], renamed: dict[int, int]
) -> Region:
    """Puts what `change` returns in each operation's place. It may add to `renamed`, which later uses then follow."""

    def named(values: Sequence[int]) -> tuple[int, ...]:
        return tuple(renamed.get(value, value) for value in values)

    operations = []
    for operation in region.operations:
        for new in change(replace(operation, operands=named(operation.operands))):
            inner = change if new.holds_code else lambda same: [same]
            operations.append(replace(new, regions=tuple(rewritten(r, inner, renamed) for r in new.regions)))
    return Region(region.arguments, tuple(operations), named(region.results))


def _only(values: Sequence[int], kept: Sequence[bool]) -> tuple[int, ...]:
    return tuple(value for value, is_kept in zip(values, kept, strict=True) if is_kept)


def _carrying(loop: Operation, kept: Sequence[bool]) -> Operation:
    """Return the loop with only these of its carried values."""
    *tests, body = (replace(region, arguments=_only(region.arguments, kept)) for region in loop.regions)
    regions = (*tests, replace(body, results=_only(body.results, kept)))
    return replace(
        loop, operands=_only(loop.operands, kept), results=_only(loop.results, kept), regions=regions
    )


def _loop_without_dead_code(loop: Operation, needed: set[int]) -> Operation:
    """A carried value stays if a needed result or the loop's test depends on it, in any number of passes."""
    kept = [result in needed for result in loop.results]
    while True:
        cut = _carrying(loop, kept)
        regions = tuple(map(without_dead_code, cut.regions))
        read = {value for region in regions for value in uses(region)}
        wanted = [
            is_kept or any(r.arguments[i] in read for r in loop.regions) for i, is_kept in enumerate(kept)
        ]
        if wanted == kept:
            return replace(cut, regions=regions)
        kept = wanted


def without_dead_code(region: Region) -> Region:
    needed, operations = set(region.results), []
    for operation in reversed(region.operations):
        if not any(kept := [result in needed for result in operation.results]):
            continue
        if operation.name == "case":
            branches = (
                without_dead_code(replace(r, results=_only(r.results, kept))) for r in operation.regions
            )
            operation = replace(operation, results=_only(operation.results, kept), regions=tuple(branches))
        elif operation.holds_code:
            operation = _loop_without_dead_code(operation, needed)
        needed.update(uses(Region((), (operation,), ())))
        operations.append(operation)
    return replace(region, operations=tuple(reversed(operations)))


def tidied(region: Region) -> Region:
    """Without dead code, unused inputs, and values that a loop carries unchanged."""
    renamed: dict[int, int] = {}

    def hoist(loop: Operation) -> list[Operation]:
        if loop.name not in ("while", "repeat"):
            return [loop]
        body = loop.regions[-1]
        varies = [given != returned for given, returned in zip(body.arguments, body.results, strict=True)]
        for index, operand in enumerate(loop.operands):
            same = [loop.results[index], *(region.arguments[index] for region in loop.regions)]
            renamed.update(dict.fromkeys([] if varies[index] else same, operand))
        return [_carrying(loop, varies)]

    live = without_dead_code(rewritten(region, hoist, renamed))
    read = set(uses(live))
    return replace(live, arguments=tuple(value for value in live.arguments if value in read))
