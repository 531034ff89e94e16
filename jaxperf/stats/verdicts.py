"""The rule that turns process pairs into a verdict. docs/verdicts.md gives the reasons."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from jaxperf.stats.intervals import trimmed_estimate

Verdict = Literal["slower", "faster", "same", "unsure"]

FALSE_ALARM_RATE = 0.01
PAIRS_FOR_SAME = 3
# Some programs settle into one of two speeds for a whole process. Three pairs that all split the same
# way look certain and happen one time in thirty, so a change needs more pairs than its interval asks for.
PAIRS_FOR_CHANGE = 6
PAIRS_FOR_DOUBLING = 4


@dataclass(frozen=True)
class Rule:
    threshold: float = 1.1
    benchmarks: int = 1
    max_pairs: int = 16

    @property
    def alpha(self) -> float:
        """The chance of a false alarm, shared out over every benchmark and every look at it."""
        return FALSE_ALARM_RATE / self.benchmarks / max(1, self.max_pairs - PAIRS_FOR_DOUBLING + 1)

    def decide(self, log_ratios: Sequence[float]) -> Verdict:
        if len(log_ratios) < PAIRS_FOR_SAME:
            return "unsure"
        limit = math.log(self.threshold)
        estimate = trimmed_estimate(log_ratios)
        needed = PAIRS_FOR_DOUBLING if abs(estimate.centre) >= math.log(2) else PAIRS_FOR_CHANGE
        low, high = estimate.interval(self.alpha)
        if len(log_ratios) >= needed and abs(estimate.centre) > limit and (low > 0 or high < 0):
            return "slower" if estimate.centre > 0 else "faster"
        low, high = estimate.interval()
        return "same" if -limit <= low and high <= limit else "unsure"

    def pairs_to_settle(self, log_ratios: Sequence[float]) -> int | None:
        """About how many pairs like these would give a verdict, or None if 200 would not."""
        estimate = trimmed_estimate(log_ratios)
        limit = math.log(self.threshold)
        for pairs in range(max(len(log_ratios) + 1, PAIRS_FOR_CHANGE), 201):
            error = estimate.error * math.sqrt(len(log_ratios) / pairs)
            expected = type(estimate)(abs(estimate.centre), error, pairs * 3 // 4 + 1)
            if expected.interval()[1] <= limit or (
                expected.centre > limit and expected.interval(self.alpha)[0] > 0
            ):
                return pairs
        return None
