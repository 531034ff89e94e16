"""The one test behind every verdict: Wang and Ramdas's t e-process (arXiv 2310.03722), with e-BH across rows.

An e-value is a bet against a hypothesis. If that is true, the bet reaches 100 at most one time in 100, however often
one looks and whenever one stops. The paper proves this for normal values as they are. We first clip the values by their
own median, which the proof does not cover, so our error rates rest on simulation: see `scripts/error_rates.py`.

All values here are log ratios of pairs, positive where head is worse.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count, cycle, islice
from statistics import median
from typing import Literal

from jaxperf.stats.intervals import trimmed_estimate

Verdict = Literal["slower", "faster", "same", "unsure"]

ERROR_RATE = 0.01
"""The aim: how often at most a run raises a false alarm, and a change of `Rule.guarded` is called `same`."""
MOST_PAIRS = 100

# The precision of the prior on the effect. Where processes have two speeds, n pairs split the same way 2 times in
# 4**n. With this value even pairs that agree exactly give less evidence than that, up to nine of them.
_PRIOR_PRECISION = 0.5
# One wild pair counts as no more than this many typical ones, so that it cannot block a verdict for good.
_WILDEST = 2.0
# The guarded change is the threshold to this power: 1.15 for 1.1.
_GUARD = 1.45
# A value that leaves zero has an infinite ratio, and counts as this one.
_LARGEST = 50.0


def _evidence(values: Sequence[float]) -> float:
    """Return the log of the e-value against the hypothesis that the values are centred on zero."""
    if not (limit := values and min(_LARGEST, _WILDEST * median(map(abs, values)))):
        return -math.inf
    tamed = [max(-1.0, min(value / limit, 1.0)) for value in values]
    weight = len(tamed) + _PRIOR_PRECISION
    explained = sum(tamed) ** 2 / (weight * sum(value * value for value in tamed))
    return (math.log(_PRIOR_PRECISION / weight) - len(tamed) * math.log1p(-explained)) / 2


def _is_below(values: Sequence[float], bound: float) -> bool:
    """Whether the values are shown to be centred below the bound. A bet on one side only wins twice as much."""
    gaps = [bound - value for value in values]
    return median(gaps) > 0 and _evidence(gaps) >= math.log(1 + 1 / (2 * ERROR_RATE))


def allowed_after_fix(ratio: float | None) -> float:
    """A regression is fixed once within 10%, or a quarter of its size on a log scale, but at most 1.5x."""
    return min(1.5, max(1.1, math.pow(ratio or 1, 0.25)))


@dataclass(frozen=True)
class Rule:
    threshold: float
    rows: float = 1
    """How many ways the rate of false alarms is split."""

    @property
    def limit(self) -> float:
        return math.log(self.threshold)

    @property
    def guarded(self) -> float:
        """The log of a change so large that it is almost never called `same`."""
        return _GUARD * self.limit

    @property
    def least_pairs(self) -> int:
        """The pairs that a change needs if they all agree exactly."""
        return next(pairs for pairs in count(1) if self._is_real([1.0] * pairs))

    def _is_real(self, values: Sequence[float]) -> bool:
        return _evidence(values) >= math.log(self.rows / ERROR_RATE)

    def decide(self, values: Sequence[float]) -> Verdict:
        if not values:
            return "unsure"
        estimate = trimmed_estimate(values)
        if abs(estimate.centre) > self.limit:
            is_real = self._is_real(values) and median(values) * estimate.centre > 0
            return "unsure" if not is_real else "slower" if estimate.centre > 0 else "faster"
        sides = (values, [-value for value in values])
        return "same" if all(_is_below(side, self.guarded) for side in sides) else "unsure"

    def accepts(self, values: Sequence[float], ratio: float) -> bool | None:
        """Whether a slowdown stays within a tolerated ratio, by the same two tests. None until one of them decides."""
        excess = [value - math.log(ratio) for value in values]
        if trimmed_estimate(excess).centre > 0:
            return False if self._is_real(excess) else None
        return _is_below(excess, self.guarded) or None

    def among(self, rows: Iterable[Sequence[float]]) -> "Rule":
        """Return the rule for a run with these rows. By e-BH, k changes together each need a kth of the evidence."""
        changed = (values for values in rows if values and abs(trimmed_estimate(values).centre) > self.limit)
        ranked = enumerate(sorted(map(_evidence, changed), reverse=True), 1)
        found = max(
            (k for k, evidence in ranked if evidence >= math.log(self.rows / ERROR_RATE / k)), default=1
        )
        return replace(self, rows=max(1, self.rows / found))

    def pairs_to_settle(self, values: Sequence[float], is_hopeful: bool = False) -> int | None:
        """Return about how many pairs like these would give a verdict, or None if twice the most would not.

        With `is_hopeful` the estimate may move by its standard error, towards a quicker verdict.
        """
        error = trimmed_estimate(values).error
        pairs = len(values)
        while math.isfinite(error) and (pairs := math.ceil(1.2 * pairs)) <= 2 * MOST_PAIRS:
            for shift in (-error, error) if is_hopeful else (0.0,):
                if self.decide([value + shift for value in islice(cycle(values), pairs)]) != "unsure":
                    return pairs
        return None
