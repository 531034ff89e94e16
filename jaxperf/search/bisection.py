"""Finds the steps in an ordered history, given a way to compare two of its points.

It knows nothing of releases or commits: points are numbers.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import filterfalse, pairwise

from jaxperf.deadline import or_leave_open
from jaxperf.records.model import Result


class Attempt(StrEnum):
    """The same question may get a stored answer. Each attempt at it is measured afresh."""

    FIRST = ""
    SECOND_OPINION = "second opinion"
    CONFIRMATION = "confirmation"
    LAST_CONFIRMATION = "last confirmation"


@dataclass(frozen=True)
class Answer:
    result: Result
    unable: frozenset[int] = frozenset()
    """Those of the two points that cannot run the benchmark."""


@dataclass(frozen=True)
class Finding:
    before: int
    after: int
    result: Result

    @property
    def exact(self) -> bool:
        return self.after == self.before + 1


def shows(result: Result, change: Result) -> bool:
    """Whether the result has the change's direction and at least half of its size, on a log scale."""
    return result.verdict == change.verdict and abs(result.worsening) >= abs(change.worsening) / 2


def lacks(result: Result, change: Result) -> bool:
    """Whether the result lies below half of the change: its estimate if it is `same`, or else its whole interval."""
    if result.verdict == "same":  # Just under the threshold, that may be nearly all of a change just over it.
        return math.copysign(1, change.worsening) * result.worsening < abs(change.worsening) / 2
    if not result.interval or not change.ratio:
        return False
    return all(math.log(end) / math.log(change.ratio) < 0.5 for end in result.interval)


def _middles(low: int, high: int) -> list[int]:
    """The points within a range, those nearest to its middle first."""
    return sorted(range(low + 1, high), key=lambda point: abs(2 * point - low - high))


def _nested_halves(low: int, high: int) -> Iterator[tuple[int, int]]:
    """The halves of a range, then its quarters, and so on."""
    ranges = [(low, high)]
    for first, last in ranges:
        if last - first > 1:
            ranges += (halves := [(first, (first + last) // 2), ((first + last) // 2, last)])
            yield from halves


@dataclass
class Search:
    ask: Callable[[int, int, Attempt], Answer]
    """Compares an earlier point with a later one."""
    glance: Callable[[int, int, float], Answer]
    """Compares them in a pair or a few: just enough to tell on which side of a log ratio they lie."""
    plain_change: Callable[[int, int], Result | None]
    """Compares them in a few pairs, and returns the result only if it shows a change far beyond the threshold."""
    threshold: float = 1.1
    on_narrow: Callable[[int, int], None] = lambda low, high: None
    anticipate: Callable[[Iterator[tuple[int, int]]], None] = lambda ranges: None
    """Is told which comparisons may come next, the likeliest first."""
    on_step: Callable[[Finding], None] = lambda found: None
    """Is told of each step as soon as it is confirmed."""
    unable: set[int] = field(default_factory=set)
    undecided: list[Finding] = field(default_factory=list)
    """Ranges in which a change was neither confirmed nor ruled out."""
    unsearched: list[Finding] = field(default_factory=list)
    """Ranges that the time limit left open."""

    def compare(self, low: int, high: int, attempt: Attempt = Attempt.FIRST) -> Result:
        answer = self.ask(low, high, attempt)
        self.unable |= answer.unable
        return answer.result

    def _halves(self, low: int, high: int) -> list[Finding]:
        """Split at the point nearest the middle that runs. Empty if none does."""
        self.anticipate(_nested_halves(low, high))
        for middle in _middles(low, high):
            halves = []
            for ends in ((low, middle), (middle, high)):
                if middle in self.unable or (result := self.compare(*ends)).verdict in ("failed", "skipped"):
                    break
                halves.append(Finding(*ends, result))
            else:
                return halves
        return []

    def _split_at_a_glance(self, whole: Finding) -> list[Finding]:
        """Return two halves, the one with most of the change first, or nothing if no point between the ends runs.

        Only the first half is measured, as the second has the rest of the change. Their figures are only guesses.
        """
        low, high, change = whole.before, whole.after, whole.result
        self.anticipate(_nested_halves(low, high))
        for middle in (point for point in _middles(low, high) if point not in self.unable):
            answer = self.glance(low, middle, change.worsening / 2)
            self.unable |= answer.unable
            if answer.result.verdict in ("failed", "skipped"):
                continue
            if not (change.ratio and (first := answer.result.ratio)):
                break
            halves = [
                Finding(*ends, replace(change, verdict="unsure", ratio=ratio, interval=None))
                for ends, ratio in (((low, middle), first), ((middle, high), change.ratio / first))
            ]
            return sorted(halves, key=lambda half: -half.result.worsening * change.worsening)
        return []

    def _likeliest_step(self, whole: Finding) -> tuple[Finding, list[Finding]]:
        """Follow the larger half down by glances. Returns where that ends, and the halves that it passed over."""
        step, passed_over = whole, list[Finding]()
        with or_leave_open([]):  # The confirmation that follows names what is open.
            while step.result.ratio and (halves := self._split_at_a_glance(step)):
                step = halves[0]
                passed_over.append(halves[1])
                self.on_narrow(step.before, step.after)
        return step, passed_over

    def _joined(self, halves: list[Finding]) -> list[Finding]:
        """Neighbours that both seemed unchanged can be cleared by one comparison."""
        joined: list[Finding] = []
        for half in sorted(halves, key=lambda half: half.before):
            last = joined[-1] if joined else None
            if (
                last
                and last.after == half.before
                and not (self._holds_change(last) or self._holds_change(half))
            ):
                joined[-1] = replace(last, after=half.after)
            else:
                joined.append(half)
        return joined

    def _holds_change(self, half: Finding) -> bool:
        result = half.result
        return result.changed or (
            result.verdict == "unsure" and abs(result.worsening) > math.log(self.threshold)
        )

    def _pass_over(self, found: Finding) -> None:
        """Leave a range unsearched. Only `same` rules out a change, so any other verdict makes it undecided."""
        if found.result.verdict != "same":
            self.undecided.append(found)

    def confirm(self, found: Finding) -> list[Finding]:
        """A search picks out whatever looked largest, so only a fresh comparison can be believed."""
        for attempt in (Attempt.CONFIRMATION, Attempt.LAST_CONFIRMATION):
            fresh = self.compare(found.before, found.after, attempt)
            if fresh.changed and (fresh.worsening > 0) == (found.result.worsening > 0):
                return [Finding(found.before, found.after, fresh)]
            if fresh.verdict != "unsure":
                break
        self._pass_over(Finding(found.before, found.after, fresh))
        return []

    def _judged_halves(self, whole: Finding) -> list[Finding]:
        halves = self._halves(whole.before, whole.after)
        followed = [half for half in halves if self._holds_change(half)]
        if not halves or any(half.result.worsening * whole.result.worsening > 0 for half in followed):
            return halves
        # The change is in neither half: it is gradual, or one comparison erred. Ask again.
        return [
            Finding(h.before, h.after, self.compare(h.before, h.after, Attempt.SECOND_OPINION))
            for h in halves
        ]

    def _confirmed_step(self, found: Finding) -> list[Finding]:
        steps = self.confirm(found)
        for step in steps:
            self.on_step(step)
        return steps

    def _narrow_by_verdicts(self, whole: Finding) -> list[Finding]:
        """Every half gets a verdict. This is slow, but it copes with a gradual change and with a glance that erred."""
        self.on_narrow(whole.before, whole.after)
        steps: list[Finding] = []
        left_open = len(self.unsearched)
        with or_leave_open(self.unsearched, whole):
            halves = self._judged_halves(whole)
            for half in filter(self._holds_change, halves):
                steps += self._narrow_by_verdicts(half)
            placed = [*steps, *self.unsearched[left_open:]]
            if not any(step.result.worsening * whole.result.worsening > 0 for step in placed):
                return steps + self._confirmed_step(whole)  # This verdict covers both halves.
            for half in filterfalse(self._holds_change, halves):
                self._pass_over(half)
        return steps

    def narrow(self, whole: Finding) -> list[Finding]:
        """The steps within a range that holds a change. Where none can be placed, the range itself.

        Glances only choose where to look. Each step gets a full comparison, and so does each part beside the steps.
        """
        self.on_narrow(whole.before, whole.after)
        likeliest, passed_over = self._likeliest_step(whole)
        if not passed_over or not self._holds_change(likeliest):
            return self._narrow_by_verdicts(whole)
        steps, undecided = list[Finding](), len(self.undecided)
        with or_leave_open(self.unsearched, replace(likeliest, result=whole.result)):
            if not (steps := self._confirmed_step(likeliest)):
                del self.undecided[undecided:]  # The search by verdicts comes to this range again.
                return self._narrow_by_verdicts(whole)
        for part in self._joined(passed_over):
            with or_leave_open(self.unsearched, part):
                # A plain change needs no verdict here, as each step within it gets one from fresh pairs.
                plain = self.plain_change(part.before, part.after) if self._holds_change(part) else None
                measured = replace(part, result=plain or self.compare(part.before, part.after))
                if self._holds_change(measured):
                    steps += self.narrow(measured)
                else:
                    self._pass_over(measured)
        return steps

    def bisect(
        self, last: int, ends: Result | None = None, ask_again: Callable[[], Result] | None = None
    ) -> tuple[Result, list[Finding]]:
        """The verdict on the two ends, and the steps between them.

        `ends` is a first verdict, if there is one. If that is `unsure`, `ask_again` gives the second opinion.
        """
        ends = ends or self.compare(0, last)
        if ends.verdict == "unsure":
            with or_leave_open(self.unsearched, Finding(0, last, ends)):
                ends = ask_again() if ask_again else self.compare(0, last, Attempt.SECOND_OPINION)
        return ends, self.narrow(Finding(0, last, ends)) if ends.changed else []

    def _neighbours(self, last: int) -> Iterator[Finding]:
        """Yield comparisons that cover the whole range. Points that cannot run at either end make a failed one."""
        low = 0
        for high in range(1, last + 1):
            self.anticipate(pairwise([low, *range(high, last + 1)]))
            self.on_narrow(low, last)
            result = self.compare(low, high)
            if high not in self.unable or high == last:
                yield Finding(low, high, result)
                low = high

    def scan(self, last: int) -> list[Finding]:
        """Every point against its neighbour, for a change that came and went."""
        steps, reached, stopped = [], 0, list[bool]()
        with or_leave_open(stopped, True):
            for pair in self._neighbours(last):
                # A noisy benchmark seems to change at most points. With so many tries, one verdict can be chance.
                if self._holds_change(pair) and not pair.result.changed:
                    pair = replace(pair, result=self.compare(pair.before, pair.after, Attempt.SECOND_OPINION))
                if pair.result.changed:
                    steps += self._confirmed_step(pair)
                else:
                    self._pass_over(pair)
                reached = pair.after
        if stopped:
            self.unsearched.append(Finding(reached, last, Result("", "unsure", "")))
        return steps

    def narrow_to_one(self, whole: Finding) -> Finding | None:
        """The narrowest range that holds most of the change, confirmed afresh. For commits, which are many."""
        direction = math.copysign(1, whole.result.worsening)
        least = min(abs(whole.result.worsening), 50) / 2

        def holds_most(found: Finding) -> bool:
            return direction * found.result.worsening >= least

        likeliest, _ = self._likeliest_step(whole)
        if holds_most(likeliest) and (found := next(filter(holds_most, self.confirm(likeliest)), None)):
            return found
        trail = [whole]
        while halves := self._halves(trail[-1].before, trail[-1].after):
            best = max(halves, key=lambda half: direction * half.result.worsening)
            if not holds_most(best):
                self.undecided += [
                    half
                    for half in halves
                    if half.result.verdict == "unsure" and not lacks(half.result, whole.result)
                ]
                break
            trail.append(best)
            self.on_narrow(best.before, best.after)
        return next(
            (found for one in reversed(trail) for found in self.confirm(one) if holds_most(found)), None
        )
