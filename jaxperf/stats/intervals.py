"""Estimates of a ratio from process pairs. Everything here is in natural logarithms."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean, median

LONE_PAIR_SPREAD = 0.05
"""One pair has no spread of its own. Few benchmarks' pairs differ by more than this."""


def log_ratio(base: float, head: float) -> float:
    """Positive where head is the greater. Infinite where the value leaves or crosses zero."""
    if base == head:
        return 0.0
    if min(base, head) > 0:
        return math.log(head) - math.log(base)
    if max(base, head) < 0:
        return math.log(-base) - math.log(-head)
    return math.copysign(math.inf, head - base)


def pair_log_ratio(base: Sequence[float], head: Sequence[float]) -> float:
    """One pair's observation. Samples taken back to back share the machine's drift, which cancels."""
    middle = median(log_ratio(a, b) for a, b in zip(base, head, strict=False))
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
