"""Sorts measured commits into lines of history. A curve follows one of them."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from jaxperf.records.ancestry import Ancestry


@dataclass(frozen=True)
class Branch:
    first: str
    """Its first commit that no other line has. It is empty for the tracked branch."""
    commits: list[str]
    """Oldest first, measured or not."""


def branches(measured: Collection[str], ancestry: Ancestry) -> Iterator[Branch]:
    """Yield the tracked branch, and then each line that leaves it, from the measured commit before it does."""
    main = list(ancestry.back_from(ancestry.tip))[::-1]
    if own := [index for index, name in enumerate(main) if name in measured]:
        yield Branch("", main[own[0] :])
    taken, lines = set(main), {}
    for tip in (name for name in measured if name not in taken):
        line = []
        for name in ancestry.back_from(tip):
            line.append(name)
            if name in taken and name in measured:
                break
        lines[tip] = line[::-1] or [tip]
    inner = {name for line in lines.values() for name in line[:-1]}
    for line in (line for tip, line in lines.items() if tip not in inner):
        first = next(name for name in line if name not in taken)
        taken.update(line)
        yield Branch(first, line[next(index for index, name in enumerate(line) if name in measured) :])
