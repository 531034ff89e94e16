"""How long the sides sample one benchmark in one round: a short run, or a watch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median

from jaxperf.probe.protocol import TURN_SECONDS, Turn
from jaxperf.stats.intervals import log_ratio, median_deviation, turn_log_ratios

# Two turns of each order. The median of fewer would not leave out one that a burst has hit.
_LEAST_TURNS = 4
# Two turns that agree are enough to show again a change of this size.
_PLAIN_CHANGE = math.log(2)
# By then a side's turns have cost about as much as a new process.
_MOST_SECONDS = 0.2
# Code that is not on the harness may still be warming up in its first turns. It gets this many times as many.
_WARMING_UP = 2
# The pairs that a verdict needs at the least are enough if each lies this many errors from what the test must exclude.
_ERRORS_TO_ZERO, _ERRORS_TO_THE_THRESHOLD = 10, 4
# The standard error of a median, in median deviations over the root of their number.
_ERROR_OF_A_MEDIAN = 1.86
# The processes of a point differ by about this much however many turns they take. Fewer turns than these often
# agree by luck.
_ERROR_OF_A_POINT, _LEAST_TURNS_OF_A_POINT = 0.04, 8
# A leak must not take the machine down before it is reported.
_MOST_GROWTH_BYTES = 500_000_000
# A watch has at least so many turns, so that drift cancels and a trend shows.
_TURNS_OF_A_WATCH = 40
# Where one side is this much slower in every call, a rare cost would add little to the answer.
_PLAINLY_SLOWER = 3
# A turn of a loop is long enough for its loader and its device to overlap as they do in the program.
_SECONDS_OF_PASSES, _LEAST_PASSES_OF_A_TURN = 0.025, 4


@dataclass
class Progress:
    """What one side has sampled so far."""

    turns: list[Turn] = field(default_factory=list)
    seconds: float = 0.0
    calls: int = 0
    """Counted only during a watch, and for a loop."""
    set_up: float = 1.0
    """The seconds that it took to get ready, which a new pair would cost again."""

    @property
    def values(self) -> list[float]:
        return [turn["value"] for turn in self.turns]

    @property
    def typical(self) -> float:
        return median(self.values)


@dataclass(frozen=True)
class ShortRun:
    """A few short turns, which give the time of a typical call."""

    limit: float
    """The log of the threshold."""
    spread: float
    """How far this benchmark's pairs differ however many turns they take."""
    expected: float | None = None
    """The log ratio that earlier pairs have shown."""
    is_warm: bool = True

    def next_calls(self, sides: Sequence[Progress]) -> int | None:
        return None

    def _is_sharp(self, base: Progress, head: Progress) -> bool:
        """Whether more turns would be wasted: the verdict does not need them, or a new pair would tell more."""
        ratios = turn_log_ratios(base.values, head.values)
        size = abs(median(ratios) if self.expected is None else self.expected)
        needed = (
            size / _ERRORS_TO_ZERO if size > self.limit else (self.limit - size) / _ERRORS_TO_THE_THRESHOLD
        )
        # At this error, a second of turns and a second of new pairs take the same variance off the estimate.
        balanced = self.spread * math.sqrt((base.seconds + head.seconds) / max(base.set_up, head.set_up))
        return not error_of_a_pair(ratios) > max(needed, balanced)

    def is_enough(self, sides: Sequence[Progress]) -> bool:
        patience = 1 if self.is_warm else _WARMING_UP
        if sum(side.seconds for side in sides) >= patience * _MOST_SECONDS * len(sides):
            return True
        return len(sides[0].turns) % 2 == 0 and self._are_sharp(sides, patience)

    def _are_sharp(self, sides: Sequence[Progress], patience: int) -> bool:
        if len(sides[0].turns) < patience * _LEAST_TURNS and abs(self.expected or 0) < _PLAIN_CHANGE:
            return False
        return all(self._is_sharp(sides[0], other) for other in sides[1:])


@dataclass(frozen=True)
class PointRun(ShortRun):
    """The turns of a curve's points. One that lies far from the reference must be as sharp as any other."""

    def _are_sharp(self, sides: Sequence[Progress], patience: int) -> bool:
        if len(sides[0].turns) < patience * _LEAST_TURNS_OF_A_POINT:
            return False
        # A point is the median of its own turns, so the order of the turns is part of its error.
        errors = [error_of_a_pair(list(map(log_ratio, sides[0].values, other.values))) for other in sides[1:]]
        return not median(errors or [0]) > _ERROR_OF_A_POINT


def error_of_a_pair(log_ratios: Sequence[float]) -> float:
    """Return the standard error that a pair's turns leave in its observation."""
    return _ERROR_OF_A_MEDIAN * median_deviation(log_ratios) / math.sqrt(len(log_ratios))


@dataclass(frozen=True)
class Watch:
    """A long run of calls. The sides make the same calls, so they meet the same stalls."""

    calls: float
    least_seconds: float
    most_seconds: float
    """For the fastest side."""

    def next_calls(self, sides: Sequence[Progress]) -> int | None:
        if not (made := sides[0].calls):
            return 1
        return max(1, round(min(self._fitting_calls(sides, made), _LEAST_TURNS * made)))

    def _fitting_calls(self, sides: Sequence[Progress], made: int) -> float:
        spent = max(side.seconds for side in sides)
        # By the time spent so far as well, since untimed set-ups between the calls take their time too.
        each = max(spent / made, *(side.typical for side in sides))
        return max(self.least_seconds, spent) / _TURNS_OF_A_WATCH / each

    def is_enough(self, sides: Sequence[Progress]) -> bool:
        fastest, slowest = min(side.seconds for side in sides), max(side.seconds for side in sides)
        if any(side.turns[-1]["resident"] - side.turns[0]["resident"] > _MOST_GROWTH_BYTES for side in sides):
            return len(sides[0].turns) >= _LEAST_TURNS
        if fastest >= self.most_seconds or slowest >= _PLAINLY_SLOWER * self.most_seconds:
            return True
        return self._has_seen_enough(sides, slowest)

    def _has_seen_enough(self, sides: Sequence[Progress], slowest: float) -> bool:
        is_plain = len(sides) == 2 and sides[1].typical > _PLAINLY_SLOWER * sides[0].typical
        return slowest >= self.least_seconds / (1 + is_plain) and (sides[0].calls >= self.calls or is_plain)


@dataclass(frozen=True)
class PointWatch(Watch):
    """It is one of the few rounds of a curve's points, so a point far faster than the rest must get warm in it."""

    def _fitting_calls(self, sides: Sequence[Progress], made: int) -> float:
        spent = [side.seconds for side in sides]
        affordable = _PLAINLY_SLOWER * self.most_seconds / _LEAST_TURNS_OF_A_POINT / max(spent)
        return max(super()._fitting_calls(sides, made), made * min(TURN_SECONDS / min(spent), affordable))

    def _has_seen_enough(self, sides: Sequence[Progress], slowest: float) -> bool:
        return len(sides[0].turns) >= _LEAST_TURNS_OF_A_POINT and super()._has_seen_enough(sides, slowest)


@dataclass(frozen=True)
class Untimed(ShortRun):
    """One more run with other clocks, which shows whether a printed difference is only in a time, or by chance."""

    passes: int = 0
    """For a step: repeat so many passes, to see whether each side's results after them repeat."""


def passes_of_a_turn(wanted: int | None, sides: Sequence[Progress], estimates: Sequence[float] = ()) -> int:
    """Return how many passes of a loop every side makes next.

    `wanted` is what a watch asks for, and `estimates` are the times of a pass in the rehearsal.
    """
    if not wanted and sides[0].turns:
        wanted = round(
            min(_SECONDS_OF_PASSES / max(side.typical for side in sides), _LEAST_TURNS * sides[0].calls)
        )
    # A loader's overlap with the device can at most halve a pass, so it cannot account for a change this large.
    is_plain = len(estimates) == 2 and max(estimates) > 2 * _PLAINLY_SLOWER * min(estimates)
    return max(wanted or 0, 1 if is_plain else _LEAST_PASSES_OF_A_TURN)


Effort = ShortRun | Watch
