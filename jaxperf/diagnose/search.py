"""Finds the steps in an ordered history, given a way to compare two of its points.

It knows nothing of releases or commits: points are numbers.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from jaxperf.records.model import Result


@dataclass(frozen=True)
class Probe:
    result: Result
    unable: frozenset[int] = frozenset()
    """Those of the two points that cannot run the benchmark."""


# (earlier point, later point, attempt). The same question may get a stored answer; a new attempt measures afresh.
Prober = Callable[[int, int, int], Probe]


@dataclass(frozen=True)
class Finding:
    before: int
    after: int
    result: Result

    @property
    def exact(self) -> bool:
        return self.after == self.before + 1


def size(result: Result) -> float:
    """The signed log ratio."""
    if result.ratio:
        return math.log(result.ratio)
    return {"slower": math.inf, "faster": -math.inf}.get(result.verdict, 0.0)


@dataclass
class Search:
    prober: Prober
    threshold: float = 1.1
    on_narrow: Callable[[int, int], None] = lambda low, high: None
    unable: set[int] = field(default_factory=set)
    undecided: list[Finding] = field(default_factory=list)
    """Ranges that may hold a change which could not be confirmed."""

    def probe(self, low: int, high: int, attempt: int = 0) -> Result:
        probe = self.prober(low, high, attempt)
        self.unable |= probe.unable
        return probe.result

    def _halves(self, low: int, high: int) -> list[Finding]:
        """Split at the point nearest the middle that runs. Empty if none does."""
        for middle in sorted(range(low + 1, high), key=lambda point: abs(2 * point - low - high)):
            halves = []
            for ends in ((low, middle), (middle, high)):
                if middle in self.unable or (result := self.probe(*ends)).verdict in ("failed", "skipped"):
                    break
                halves.append(Finding(*ends, result))
            else:
                return halves
        return []

    def _holds_change(self, half: Finding) -> bool:
        result = half.result
        return result.changed or (result.verdict == "unsure" and abs(size(result)) > math.log(self.threshold))

    def confirm(self, found: Finding) -> list[Finding]:
        """A search picks out whatever looked largest, so only a fresh comparison can be believed."""
        for attempt in (1, 2):
            fresh = self.probe(found.before, found.after, attempt)
            if fresh.changed and (size(fresh) > 0) == (size(found.result) > 0):
                return [Finding(found.before, found.after, fresh)]
            if fresh.verdict != "unsure":
                return []
        self.undecided.append(Finding(found.before, found.after, fresh))
        return []

    def narrow(self, whole: Finding) -> list[Finding]:
        """The steps within a range that holds a change. Where none can be placed, the range itself."""
        self.on_narrow(whole.before, whole.after)
        halves = self._halves(whole.before, whole.after)
        followed = [half for half in halves if self._holds_change(half)]
        if halves and not any(size(half.result) * size(whole.result) > 0 for half in followed):
            # The change is in neither half: it is gradual, or one probe erred. Ask again.
            again = (
                Finding(half.before, half.after, self.probe(half.before, half.after, 3)) for half in halves
            )
            followed = [half for half in again if self._holds_change(half)]
        steps = [step for half in followed for step in self.narrow(half)]
        if any(size(step.result) * size(whole.result) > 0 for step in steps):
            return steps
        return steps + self.confirm(whole)

    def bisect(self, last: int) -> tuple[Result, list[Finding]]:
        """The verdict on the two ends, and the steps between them."""
        ends = self.probe(0, last)
        if ends.verdict == "unsure":
            ends = self.probe(0, last, 3)
        return ends, self.narrow(Finding(0, last, ends)) if ends.changed else []

    def _neighbours(self, last: int) -> Iterator[Finding]:
        low = 0
        for high in range(1, last + 1):
            self.on_narrow(low, last)
            result = self.probe(low, high)
            if result.verdict not in ("failed", "skipped"):
                yield Finding(low, high, result)
            if high not in self.unable:
                low = high

    def scan(self, last: int) -> list[Finding]:
        """Every point against its neighbour, for a change that came and went."""
        return [
            step for pair in self._neighbours(last) if self._holds_change(pair) for step in self.confirm(pair)
        ]

    def narrow_to_one(self, whole: Finding) -> Finding | None:
        """The narrowest range that holds most of the change, confirmed afresh. For commits, which are many."""
        direction = math.copysign(1, size(whole.result))
        least = min(abs(size(whole.result)), 50) / 2
        trail = [whole]
        while halves := self._halves(trail[-1].before, trail[-1].after):
            best = max(halves, key=lambda half: direction * size(half.result))
            if direction * size(best.result) < least:
                break
            trail.append(best)
            self.on_narrow(best.before, best.after)
        for candidate in reversed(trail):
            for confirmed in self.confirm(candidate):
                if direction * size(confirmed.result) >= least:
                    return confirmed
        return None
