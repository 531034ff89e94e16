"""Which points a sweep measures together."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from jaxperf.suites.case import Case

T = TypeVar("T")
Block = tuple[str, ...]

_CASES_PER_RECORD = 30
# Three points of a full block then tie it to the others, for under half of what the block cost.
_STRIDE = 3


def _chunks(items: Sequence[T], most: int) -> list[tuple[T, ...]]:
    count = -(-len(items) // most)
    return [tuple(items[len(items) * i // count : len(items) * (i + 1) // count]) for i in range(count)]


def _across(blocks: Sequence[Block], size: int) -> list[Block]:
    """The points of a block share its error against the reference. Blocks of distant points take that out."""
    if len(blocks) < 2 or size < 2:
        return []
    return _chunks([block[i] for i in range(0, size, _STRIDE) for block in blocks if i < len(block)], size)


def _of_size(names: Block, size: int) -> list[Block]:
    return [names[start : start + size] for start in range(0, len(names) or 1, size)]


def trials_for(
    missing: Mapping[str, set[str]],
    beside: Mapping[str, str],
    reference: str,
    cases: Sequence[Case],
    size: int,
) -> list[tuple[str, Block, tuple[Case, ...]]]:
    """Return blocks of up to `size` points, each with the point beside them and some of the cases that they lack.

    `beside` has the missing points in order, each with the reference or with the point that stands in for it.
    """
    groups: dict[str, Block] = {reference: ()}
    for name, anchor in beside.items():
        groups[anchor] = (*groups.get(anchor, ()), name)
    blocks = [(anchor, block) for anchor, names in groups.items() for block in _of_size(names, size)]
    blocks += [(reference, block) for block in _across(_of_size(groups[reference], size), size)]
    trials = []
    for index, (anchor, block) in enumerate(blocks):
        names = {
            name for point in (block if index else (*block, reference)) for name in missing.get(point, ())
        }
        lacking = [case for case in cases if case.name in names]
        trials += [(anchor, block, chunk) for chunk in _chunks(lacking, _CASES_PER_RECORD)]
    return trials


def left_from(index: int, blocks: Sequence[Block]) -> str:
    """Say what a sweep lacks if it ends before this block."""
    first = {name: block for block in reversed(blocks) for name in block}
    unmeasured = dict.fromkeys(name for block in blocks[index:] for name in block if first[name] == block)
    return f"the points of {', '.join(unmeasured)}" if unmeasured else "the rounds of distant points"
