"""How long the sides sample one benchmark in one round."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median

from jaxperf.probe.protocol import Turn
from jaxperf.stats.intervals import log_ratio

# A leak must not take the machine down before it is reported.
_MOST_GROWTH_BYTES = 500_000_000
_SHARP = 0.02
_USUAL_SPREAD = 0.04
_PLAIN = math.log(2)
_AGREEMENT = math.log(1.25)


@dataclass
class Progress:
    """What one side has sampled so far."""

    turns: list[Turn] = field(default_factory=list)
    seconds: float = 0.0
    calls: int = 0
    """Counted only during a watch."""
    set_up: float = math.inf
    """The seconds that it took to get ready, which a new pair would cost again."""

    @property
    def typical(self) -> float:
        return median(turn["value"] for turn in self.turns[-9:])


def _log_ratios(base: Progress, head: Progress) -> list[float]:
    return [log_ratio(a["value"], b["value"]) for a, b in zip(base.turns, head.turns, strict=False)]


def _is_sharp(base: Progress, head: Progress) -> bool:
    """Whether the turns so far pin the pair's ratio down so well that time is better spent on a new pair."""
    middle = median(ratios := _log_ratios(base, head))
    # The standard error of a median, from the median deviation.
    error = 1.86 * median(abs(ratio - middle) for ratio in ratios) / math.sqrt(len(ratios))
    # At this error, a second of turns and a second of new pairs take the same variance off the estimate.
    balanced = _USUAL_SPREAD * math.sqrt((base.seconds + head.seconds) / max(base.set_up, head.set_up, 1e-3))
    return not error > max(_SHARP, balanced, abs(middle) / 10)


@dataclass(frozen=True)
class ShortRun:
    """A few short turns, which give the time of a typical call."""

    seconds: float = 0.03
    min_turns: int = 6
    slow_seconds: float = 0.4
    """Slow calls stop here, even short of `min_turns`."""
    noisy_seconds: float = 0.2
    """A pair whose turns disagree goes on for up to this long."""
    expected: float = 0.0
    """The log ratio that earlier pairs have shown."""

    def next_calls(self, sides: Sequence[Progress]) -> int | None:
        return None

    def _repeats_a_plain_change(self, sides: Sequence[Progress]) -> bool:
        """Earlier pairs must have shown it too, as a side's first calls alone may be slow."""
        if len(sides) != 2 or abs(self.expected) < _PLAIN:
            return False
        sizes = [ratio * math.copysign(1, self.expected) for ratio in _log_ratios(*sides)]
        # The median of so few turns would not leave out one that a burst has hit.
        return min(sizes) >= _PLAIN and max(sizes) - min(sizes) <= _AGREEMENT

    def is_enough(self, sides: Sequence[Progress]) -> bool:
        turns, seconds = len(sides[0].turns), sum(side.seconds for side in sides) / len(sides)
        if turns % 2 or seconds < self.seconds:
            return seconds >= self.slow_seconds
        if turns < self.min_turns:
            return seconds >= self.slow_seconds or self._repeats_a_plain_change(sides)
        return len(sides) != 2 or seconds >= self.noisy_seconds or _is_sharp(*sides)


@dataclass(frozen=True)
class Watch:
    """A long run of calls, which gives a watch. The sides make the same calls, so they meet the same stalls."""

    calls: float
    least_seconds: float
    most_seconds: float
    """For the faster side. The slower may take three times as long."""

    def next_calls(self, sides: Sequence[Progress]) -> int | None:
        """Turns are short enough that the least watch has some forty of them."""
        if not (made := sides[0].calls):
            return 1
        spent = max(side.seconds for side in sides)
        by_time = max(0.004, self.least_seconds / 40, spent / 40) / max(
            1e-8, *(side.typical for side in sides)
        )
        # Untimed set-ups between the calls take their time too.
        return max(1, round(min(by_time, 0.25 * made / spent, 4 * made)))

    def is_enough(self, sides: Sequence[Progress]) -> bool:
        fastest, slowest = min(side.seconds for side in sides), max(side.seconds for side in sides)
        if any(side.turns[-1]["resident"] - side.turns[0]["resident"] > _MOST_GROWTH_BYTES for side in sides):
            return len(sides[0].turns) >= 4
        if fastest >= self.most_seconds or slowest >= 3 * self.most_seconds:
            return True
        # Where every call of head is three times as slow, a rare cost would add little to the answer.
        is_plain = len(sides) == 2 and sides[-1].typical > 3 * sides[0].typical
        return slowest >= self.least_seconds and (sides[0].calls >= self.calls or is_plain)


Effort = ShortRun | Watch
