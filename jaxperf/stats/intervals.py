"""Estimates of a ratio from process pairs. Everything here is in natural logarithms."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean, median

LONE_PAIR_SPREAD = 0.05
"""One pair has no spread of its own. Few benchmarks' pairs differ by more than this."""

# The median of fewer turns could follow one or two that a burst has hit.
_LEAST_TURNS_OF_AN_ORDER = 4


def log_ratio(base: float, head: float) -> float:
    """Positive where head is the greater. Infinite where the value leaves or crosses zero."""
    if base == head:
        return 0.0
    if min(base, head) > 0:
        return math.log(head) - math.log(base)
    if max(base, head) < 0:
        return math.log(-base) - math.log(-head)
    return math.copysign(math.inf, head - base)


def median_deviation(values: Sequence[float]) -> float:
    middle = median(values)
    return median(abs(value - middle) for value in values)


def turn_log_ratios(base: Sequence[float], head: Sequence[float]) -> list[float]:
    """Return the log ratio of each turn, less what a side gains by going first.

    The turns go AB BA AB, so the side that goes first has just run, and its caches are warm. That can make it 15%
    faster. The ratios then fall into two groups, and their median could lie anywhere between those.
    """
    ratios = list(map(log_ratio, base, head))
    if len(ratios) < 2 * _LEAST_TURNS_OF_AN_ORDER or not all(map(math.isfinite, ratios)):
        return ratios
    gain = (median(ratios[::2]) - median(ratios[1::2])) / 2
    levelled = [ratio + (gain if turn % 2 else -gain) for turn, ratio in enumerate(ratios)]
    # Groups that overlap have a sharp median as they are, and the noise in `gain` would only blur it.
    return levelled if abs(gain) > median_deviation(levelled) else ratios


def pair_log_ratio(base: Sequence[float], head: Sequence[float]) -> float:
    """One pair's observation. Samples taken back to back share the machine's drift, which cancels."""
    middle = median(turn_log_ratios(base, head))
    return 0.0 if math.isnan(middle) else middle


@cache
def _t_quantile(freedom: int, alpha: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 1 - alpha / 2))


@dataclass(frozen=True)
class Estimate:
    centre: float
    error: float
    freedom: int

    def reach(self, alpha: float) -> float:
        """Half the width of the interval that misses the truth with chance `alpha`."""
        return _t_quantile(self.freedom, alpha) * self.error

    def interval(self, alpha: float = 0.1) -> tuple[float, float]:
        return self.centre - self.reach(alpha), self.centre + self.reach(alpha)


def _trimmed_at_each_end(count: int) -> int:
    # Trimming more would hide the second speed of a program that has two.
    return (count + 12) // 20


def trimmed_estimate(observations: Sequence[float]) -> Estimate:
    """Return the trimmed mean, with Tukey and McLaughlin's standard error."""
    ordered = sorted(observations)
    if len(ordered) == 1:
        return Estimate(ordered[0], LONE_PAIR_SPREAD, 1)
    cut = _trimmed_at_each_end(len(ordered))
    kept = ordered[cut : len(ordered) - cut]
    if kept[0] == kept[-1] or not all(map(math.isfinite, kept)):
        return Estimate(kept[0], 0.0, 1) if kept[0] == kept[-1] else Estimate(0.0, math.inf, 1)
    winsorized = [kept[0]] * cut + kept + [kept[-1]] * cut
    middle = fmean(winsorized)
    squares = sum((value - middle) ** 2 for value in winsorized)
    freedom = len(kept) - 1
    return Estimate(fmean(kept), math.sqrt(squares / freedom / len(kept)), freedom)
